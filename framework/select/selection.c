#include "select/selection.h"

#include "param/registry.h"
#include "util/base.h"
#include "util/error.h"

#include <stdlib.h>

static cp_candidate *candidate_for(cp_selection *selection, int rank)
{
    const cp_table *table = &selection->table;
    const cp_standing own = cp_table_standing(table, selection->offers->exchange->rank);
    return cp_selection_candidate(selection, cp_verdict_choice(table, own, cp_table_standing(table, rank)));
}

static uint64_t address_key(void *selection, int rank)
{
    return candidate_for(selection, rank)->address_key;
}

static cp_status add_candidate(cp_selection *selection, cp_plugin *plugin, void *device)
{
    const cp_offers *offers = selection->offers;
    if (selection->candidate_count == CP_TRANSPORTS_MAX)
        return cp_fail(CP_ERR_PARAMETER, "a device can offer at most %d components; leave some out with `components`",
                       CP_TRANSPORTS_MAX);
    cp_candidate *candidate = &selection->candidates[selection->candidate_count++];
    *candidate = (cp_candidate){
        .opened = {.context = {.services = &selection->services,
                               .rank = offers->exchange->rank,
                               .size = offers->exchange->size,
                               .loopback_only = offers->neighbour_count == offers->exchange->size,
                               .thronged = cp_selection_crowd(selection) >= CP_CROWD_FOR_STEPS},
                   .device = device,
                   .name = plugin->name,
                   .params = selection->params,
                   .logger = &selection->logger},
        .plugin = plugin,
        .row = CP_NO_ROW,
        .neighbours = calloc((size_t)offers->neighbour_count, sizeof *candidate->neighbours),
    };
    return candidate->neighbours ? CP_OK : cp_fail_memory("the list of neighbours");
}

/* Does what can fail on one rank alone before the first round, which tells the others. */
static cp_status prepare(cp_selection *selection, const cp_selection_owner *owner)
{
    const cp_components *components = selection->offers->components;
    selection->services = cp_services_for(owner);
    selection->logger = (cp_logger){.level = (cp_log_level)cp_param_number(selection->params, "log_level"),
                                    .rank = selection->offers->exchange->rank};
    cp_status status = cp_components_check_device(components, selection->params);
    for (size_t i = 0; i < components->count && status == CP_OK; i++)
        if (!cp_plugin_withheld(&components->plugins[i], selection->params))
            status = add_candidate(selection, &components->plugins[i], owner->device);
    if (status == CP_OK)
        status = cp_addresses_create(selection->offers->exchange, address_key, selection, &selection->addresses);
    return status;
}

/* Keeps the transports and addresses that this rank's own pairs need, and lets the rest go. */
static cp_status settle(cp_selection *selection)
{
    const cp_exchange *exchange = selection->offers->exchange;
    int peers[CP_TRANSPORTS_MAX] = {};
    cp_status status = CP_OK;
    for (int rank = 0; rank < exchange->size && status == CP_OK; rank++) {
        if (rank == exchange->rank)
            continue;
        const cp_candidate *candidate = candidate_for(selection, rank);
        if (!candidate || !candidate->opened.transport)
            return cp_fail_malformed();
        peers[candidate - selection->candidates]++;
        if (candidate->addresses.ranks)
            status = cp_addresses_set(selection->addresses, rank, cp_column_of(&candidate->addresses, rank));
    }
    for (int i = 0; i < selection->candidate_count && status == CP_OK; i++) {
        cp_candidate *candidate = &selection->candidates[i];
        cp_column_free(&candidate->addresses);
        if (peers[i]) {
            selection->used[selection->used_count++] = &candidate->opened;
            cp_log(&selection->logger, CP_LOG_INFO, "%s (%.*s) reaches %d of the other ranks", candidate->opened.name,
                   CP_DETAIL_MAX, candidate->opened.transport->detail, peers[i]);
        } else {
            cp_opened_close(&candidate->opened);
            free(candidate->neighbours);
            candidate->neighbours = nullptr;
        }
    }
    cp_table_seal(&selection->table);
    return status;
}

cp_status cp_selection_open(cp_offers *offers, cp_params *params, cp_status local, const cp_selection_owner *owner,
                            cp_selection **selection)
{
    cp_selection *made = local < 0 ? nullptr : calloc(1, sizeof *made);
    if (!made) {
        cp_selection bystander = {.offers = offers};
        const cp_status failure = local < 0 ? local : cp_fail_memory("a device's components");
        return cp_exchange_confirm(offers->exchange, cp_selection_negotiate(&bystander, failure));
    }
    made->offers = offers;
    made->params = params;
    cp_status status = cp_selection_negotiate(made, prepare(made, owner));
    if (status == CP_OK)
        status = settle(made);
    /* A transport may record an error of its own as it closes. */
    cp_outcome outcome = {.status = CP_OK};
    if (!cp_outcome_note(&outcome, cp_exchange_confirm(offers->exchange, status))) {
        cp_selection_close(made);
        return cp_outcome_raise(&outcome);
    }
    cp_addresses_enlist(made->addresses);
    *selection = made;
    return CP_OK;
}

int cp_selection_crowd(const cp_selection *selection)
{
    return selection->offers->crowded ? selection->offers->neighbour_count : 0;
}

int cp_selection_neighbour_count(const cp_selection *selection)
{
    return selection->offers->neighbour_count;
}

uint64_t cp_selection_id(const cp_selection *selection)
{
    return selection->public_id;
}

void cp_selection_retire(cp_selection *selection)
{
    cp_addresses_retire(selection->addresses);
}

void cp_selection_close(cp_selection *selection)
{
    if (!selection)
        return;
    cp_addresses_destroy(selection->addresses);
    for (int i = 0; i < selection->candidate_count; i++) {
        cp_candidate *candidate = &selection->candidates[i];
        cp_opened_close(&candidate->opened);
        cp_column_free(&candidate->addresses);
        free(candidate->neighbours);
    }
    cp_table_free(&selection->table);
    free(selection);
}

int cp_selection_count(const cp_selection *selection)
{
    return selection->used_count;
}

cp_opened *cp_selection_at(cp_selection *selection, int index)
{
    return selection->used[index];
}

cp_opened *cp_selection_choice(cp_selection *selection, int rank)
{
    return &candidate_for(selection, rank)->opened;
}

cp_status cp_selection_connect(cp_selection *selection, int rank, cp_link **link)
{
    const cp_opened *opened = cp_selection_choice(selection, rank);
    cp_writer address = {};
    cp_status status = cp_addresses_get(selection->addresses, rank, &address);
    if (status == CP_OK)
        status = opened->ops->endpoint.connect(opened->transport, rank, address.data, address.size, link);
    cp_writer_free(&address);
    if (status < 0)
        return cp_fail(status, "cannot connect to rank %d over %s: %s", rank, opened->name, cp_last_error());
    return status;
}

int cp_selection_routes(const cp_selection *selection, int from, int to, cp_route *routes, int capacity)
{
    return cp_verdict_routes(&selection->table, from, to, routes, capacity);
}
