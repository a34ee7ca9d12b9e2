/* The collective part of selection. Every branch that leads to a round depends on the table alone. */
#include "bootstrap/store.h"
#include "select/agree.h"
#include "select/presence.h"
#include "select/selection.h"
#include "util/base.h"
#include "util/error.h"

#include <stdlib.h>
#include <sys/random.h>

cp_status cp_device_identity_draw(cp_device_identity *identity)
{
    return getentropy(identity, sizeof *identity) ? cp_fail(CP_ERR_SYSTEM, "cannot draw a device's key: %m") : CP_OK;
}

void cp_device_identity_apply(const cp_device_identity *identity, cp_context *context)
{
    context->public_id = identity->public_id;
    memcpy(context->key, identity->key, sizeof context->key);
}

cp_candidate *cp_selection_candidate(cp_selection *selection, int row)
{
    for (int i = 0; i < selection->candidate_count; i++)
        if (selection->candidates[i].row == row)
            return &selection->candidates[i];
    return nullptr;
}

/* ---- Offers ---- */

static cp_bytes offered_stance(cp_stance_buffer *buffer, const cp_plugin *plugin, const cp_params *params)
{
    const char *withheld = cp_plugin_withheld(plugin, params);
    if (withheld)
        return cp_stance_make(buffer, CP_STANCE_ABSENT, 0, 0, withheld, "");
    const unsigned flags =
        (plugin->info.neighbours_only ? CP_STANCE_LOCAL : 0) | (plugin->info.has_backend ? CP_STANCE_BACKEND : 0);
    return cp_stance_make(buffer, CP_STANCE_OFFERED, cp_plugin_priority(plugin, params), flags, "", "");
}

static cp_status exchange_offers(cp_selection *selection, cp_status local)
{
    enum { FIELD_OFFER, FIELD_IDENTITY, FIELD_COUNT };
    cp_offers *offers = selection->offers;
    cp_writer offer = {};
    for (size_t i = 0; local == CP_OK && i < offers->components->count; i++) {
        const cp_plugin *plugin = &offers->components->plugins[i];
        cp_stance_buffer buffer;
        cp_offer_write(&offer, plugin->name, offered_stance(&buffer, plugin, selection->params));
        local = cp_writer_status(&offer);
    }
    cp_device_identity identity = {};
    const bool draws = offers->exchange->rank == 0;
    if (local == CP_OK && draws)
        local = cp_device_identity_draw(&identity);

    const cp_bytes fields[FIELD_COUNT] = {cp_written(&offer), {&identity, draws ? sizeof identity : 0}};
    cp_column columns[FIELD_COUNT];
    cp_status status = cp_agree(offers, selection->params, local, fields, FIELD_COUNT, columns);
    cp_writer_free(&offer);
    if (status < 0)
        return status;
    const cp_bytes drawn = cp_column_of(&columns[FIELD_IDENTITY], 0);
    memcpy(&identity, drawn.data, cp_min(drawn.size, sizeof identity));
    status = drawn.size == sizeof identity ? cp_table_build(&selection->table, &columns[FIELD_OFFER], &offers->places)
                                           : cp_fail_malformed();
    cp_columns_free(columns, FIELD_COUNT);
    selection->public_id = identity.public_id;

    for (int i = 0; i < selection->candidate_count && status == CP_OK; i++) {
        cp_candidate *candidate = &selection->candidates[i];
        cp_device_identity_apply(&identity, &candidate->opened.context);
        for (int row = 0; row < selection->table.row_count; row++)
            if (!strcmp(selection->table.rows[row].name, candidate->plugin->name))
                candidate->row = row;
        if (candidate->row == CP_NO_ROW)
            status = cp_fail_malformed();
    }
    return status;
}

/* ---- One component's rounds ---- */

/* What this rank is about to publish. */
typedef struct report {
    cp_status fatal; /* An error that ends the selection, as opposed to one that rules out a component. */
    cp_bytes stance, address;
    cp_stance_buffer buffer;
} report;

static const cp_stance *stance_of(const cp_selection *selection, int rank, int row)
{
    return cp_column_of(&selection->table.rows[row].stances, rank).data;
}

static void report_no_change(report *out, const cp_selection *selection, int row)
{
    *out = (report){.stance = cp_column_of(&selection->table.rows[row].stances, selection->offers->exchange->rank)};
}

static void report_failure(report *out, const cp_selection *selection, const cp_candidate *candidate, cp_status status,
                           bool fatal)
{
    const char *name = candidate->plugin->name;
    const unsigned flags = candidate->plugin->info.neighbours_only ? CP_STANCE_LOCAL : 0;
    out->stance = cp_stance_make(&out->buffer, CP_STANCE_FAILED, 0, flags, cp_last_error(), "");
    if (fatal || status == CP_ERR_PARAMETER || status == CP_ERR_MEMORY)
        out->fatal = cp_fail(status, "cannot open the component %s: %s", name, cp_last_error());
    else
        cp_log(&selection->logger, CP_LOG_INFO, "cannot open the component %s: %s", name, cp_last_error());
}

/* `candidate` takes the addresses, unless it is NULL. */
static cp_status publish(cp_selection *selection, int row, const report *own, cp_candidate *candidate)
{
    enum { FIELD_STANCE, FIELD_ADDRESS, FIELD_COUNT };
    const cp_bytes fields[FIELD_COUNT] = {own->stance, own->address};
    cp_column columns[FIELD_COUNT];
    const cp_status status = cp_agree(selection->offers, nullptr, own->fatal, fields, FIELD_COUNT, columns);
    if (status < 0)
        return status;
    if (candidate)
        candidate->addresses = columns[FIELD_ADDRESS];
    else
        cp_column_free(&columns[FIELD_ADDRESS]);
    return cp_table_update(&selection->table, row, &columns[FIELD_STANCE]);
}

/* Fills in the neighbours that still offer the component, and returns whether this rank is to open it. */
static bool find_partners(const cp_selection *selection, cp_candidate *candidate)
{
    const cp_offers *offers = selection->offers;
    if (!candidate || stance_of(selection, offers->exchange->rank, candidate->row)->state != CP_STANCE_OFFERED)
        return false;
    cp_context *context = &candidate->opened.context;
    context->neighbours = candidate->neighbours;
    context->neighbour_count = 0;
    for (int i = 0; i < offers->neighbour_count; i++)
        if (stance_of(selection, offers->neighbours[i], candidate->row)->state == CP_STANCE_OFFERED)
            candidate->neighbours[context->neighbour_count++] = offers->neighbours[i];
    return context->neighbour_count > 1 || !candidate->plugin->info.neighbours_only;
}

/* A round of its own, so that no rank waits inside `open` for one whose backend did not load. */
static cp_status load_backends(cp_selection *selection, int row)
{
    cp_candidate *candidate = cp_selection_candidate(selection, row);
    report own;
    report_no_change(&own, selection, row);
    const cp_status status = find_partners(selection, candidate) ? cp_plugin_load_backend(candidate->plugin) : CP_OK;
    if (status < 0)
        report_failure(&own, selection, candidate, status, cp_plugin_demanded(candidate->plugin, selection->params));
    return publish(selection, row, &own, nullptr);
}

static void report_site(report *out, const cp_transport *transport)
{
    out->buffer.stance.site = transport->site;
    out->buffer.stance.distance_penalty = transport->distance_penalty > 0 ? transport->distance_penalty : 0;
}

static cp_status open_candidate(cp_selection *selection, cp_candidate *candidate, report *out)
{
    cp_offers *offers = selection->offers;
    cp_opened *opened = &candidate->opened;
    if (opened->context.neighbour_count == offers->neighbour_count) {
        opened->context.neighbours = offers->neighbours;
        free(candidate->neighbours);
        candidate->neighbours = nullptr;
    }
    int score;
    const cp_status status = cp_opened_open(opened, candidate->plugin, &offers->topology, &score);
    if (status < 0)
        return status;

    cp_bytes address = {};
    address.data = opened->ops->device.address(opened->transport, &address.size);
    if (address.size > CP_ADDRESS_MAX || (address.size && !address.data)) {
        cp_opened_close(opened);
        return cp_fail(CP_ERR_SYSTEM, "its address of %zu bytes is NULL or longer than %d", address.size,
                       CP_ADDRESS_MAX);
    }
    const cp_transport *transport = opened->transport;
    const bool local = transport->flags & CP_TRANSPORT_LOCAL || candidate->plugin->info.neighbours_only;
    const unsigned flags = (local ? CP_STANCE_LOCAL : 0) |
                           (transport->flags & CP_TRANSPORT_NETWORK ? CP_STANCE_NETWORK : 0) |
                           (transport->flags & CP_TRANSPORT_CONFERS ? CP_STANCE_CONFERS : 0);
    out->stance = cp_stance_make(&out->buffer, CP_STANCE_OPENED, score, flags, transport->fabric, transport->detail);
    report_site(out, transport);
    out->address = address;
    return CP_OK;
}

static cp_status take_turn(const cp_opened *opened, int round, const cp_column *before, cp_bytes *words)
{
    struct iovec *heard = round ? calloc((size_t)before->ranks, sizeof *heard) : nullptr;
    if (round && !heard)
        return cp_fail_memory("what the ranks said");
    for (int rank = 0; round && rank < before->ranks; rank++)
        heard[rank] = (struct iovec){(void *)cp_column_of(before, rank).data, cp_column_of(before, rank).size};
    struct iovec said = {};
    const cp_status status = opened->ops->device.confer(opened->transport, round, heard, &said);
    free(heard);
    *words = (cp_bytes){said.iov_base, said.iov_len};
    return status;
}

/* Ranks that have not opened the component take part in silence. */
static cp_status confer(cp_selection *selection, int row, report *own)
{
    const cp_candidate *candidate = cp_selection_candidate(selection, row);
    const cp_opened *opened =
        candidate && candidate->opened.transport && candidate->opened.ops->device.confer ? &candidate->opened : nullptr;
    cp_column heard = {};
    for (int round = 0; round == 0 || heard.count > 1 || cp_column_value(&heard, 0).size; round++) {
        cp_bytes said = {};
        cp_status status = cp_exchange_confirm(selection->offers->exchange, CP_OK);
        const cp_status turn = status == CP_OK && opened ? take_turn(opened, round, &heard, &said) : CP_OK;
        cp_column_free(&heard);
        if (status == CP_OK)
            status = cp_agree(selection->offers, nullptr, turn, &said, 1, &heard);
        if (status < 0)
            return status;
    }
    cp_column_free(&heard);
    if (opened)
        report_site(own, opened->transport);
    own->address = (cp_bytes){};
    return publish(selection, row, own, nullptr);
}

static cp_status open_row(cp_selection *selection, int row)
{
    cp_exchange *exchange = selection->offers->exchange;
    cp_table_row *entry = &selection->table.rows[row];
    entry->tried = true;
    const unsigned flags = cp_table_row_flags(entry);
    cp_status status = flags & CP_STANCE_BACKEND ? load_backends(selection, row) : CP_OK;
    int presence = -1;
    if (status == CP_OK && selection->offers->neighbour_count > 1)
        status = cp_presence_show(selection->public_id, exchange->rank, &presence);
    /* Before each step in which a component may wait for other ranks, all confirm that they have come this far. */
    status = cp_exchange_confirm(exchange, status);
    if (status < 0) {
        cp_presence_hide(&presence);
        return status;
    }

    cp_candidate *candidate = cp_selection_candidate(selection, row);
    report own;
    report_no_change(&own, selection, row);
    status = find_partners(selection, candidate) ? open_candidate(selection, candidate, &own) : CP_OK;
    if (status < 0) {
        cp_presence_hide(&presence);
        report_failure(&own, selection, candidate, status, false);
    }

    /* Neighbours are few and nearly always talk, so their addresses come with the round. */
    const bool with_round = !exchange->store || flags & CP_STANCE_LOCAL;
    const uint64_t key = with_round ? 0 : cp_exchange_new_key(exchange);
    if (!with_round && candidate && candidate->opened.transport) {
        candidate->address_key = key;
        own.fatal = exchange->store->put(key, own.address, exchange->patience.timeout);
        own.address = (cp_bytes){};
    }
    status = publish(selection, row, &own, with_round ? candidate : nullptr);
    cp_presence_hide(&presence);
    if (status < 0 || !(cp_table_row_flags(entry) & CP_STANCE_CONFERS))
        return status;
    if (!candidate || !candidate->opened.transport)
        report_no_change(&own, selection, row);
    return confer(selection, row, &own);
}

/* ---- The whole ---- */

static void warn_of_fallback(const cp_selection *selection, const cp_survey *survey)
{
    cp_offers *offers = selection->offers;
    if (survey->fallen_row == CP_NO_ROW || offers->warned_of_fallback)
        return;
    offers->warned_of_fallback = true;
    const cp_rank_pair pair = survey->fallen;
    if (pair.a != offers->exchange->rank)
        return;
    cp_route chosen;
    cp_route lost;
    cp_verdict_routes(&selection->table, pair.a, pair.b, &chosen, 1);
    cp_verdict_route(&selection->table, pair.a, pair.b, survey->fallen_row, &lost);
    cp_log(&selection->logger, CP_LOG_WARNING,
           "ranks %d and %d are on one host but use %s, which is slower than %s: %s. `commparams_info --peers` shows "
           "every pair",
           pair.a, pair.b, chosen.component, lost.component, lost.reason);
}

cp_status cp_selection_negotiate(cp_selection *selection, cp_status local)
{
    cp_status status = exchange_offers(selection, local);
    while (status == CP_OK) {
        cp_survey survey;
        status = cp_verdict_survey(&selection->table, &survey);
        if (status < 0)
            break;
        if (survey.uncovered.a != survey.uncovered.b)
            return cp_verdict_fail_uncovered(&selection->table, survey.uncovered);
        if (survey.next_row == CP_NO_ROW) {
            warn_of_fallback(selection, &survey);
            break;
        }
        status = open_row(selection, survey.next_row);
    }
    return status;
}
