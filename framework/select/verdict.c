#include "select/verdict.h"

#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CANNOT_JOIN (-1)

static bool shared(uint32_t a, uint32_t b)
{
    return a == b && a != CP_ALONE;
}

static bool too_far(cp_standing a, cp_standing b, const cp_stance *one, const cp_stance *other)
{
    return (one->flags | other->flags) & CP_STANCE_LOCAL && !shared(a.place.network, b.place.network);
}

/* The pair's score if both have the component in that state and it reaches, as far as that state can tell. */
static int pair_score(const cp_table *table, cp_standing a, cp_standing b, int row, cp_stance_state state)
{
    const cp_stance *one = cp_table_stance(table, a, row);
    const cp_stance *other = cp_table_stance(table, b, row);
    if (one->state != state || other->state != state || too_far(a, b, one, other) ||
        strcmp(one->text, other->text) != 0)
        return CANNOT_JOIN;
    const int score = one->score < other->score ? one->score : other->score;
    if (!one->site || !other->site || one->site == other->site)
        return score;
    const int penalty =
        one->distance_penalty > other->distance_penalty ? one->distance_penalty : other->distance_penalty;
    return score > penalty ? score - penalty : 0;
}

typedef struct candidate {
    int row, score;
} candidate;

static const candidate nobody = {CP_NO_ROW, CANNOT_JOIN};

/* Rows are in order of name, which breaks ties. */
static bool beats(candidate challenger, candidate holder)
{
    return challenger.score != CANNOT_JOIN &&
           (challenger.score > holder.score || (challenger.score == holder.score && challenger.row < holder.row));
}

static candidate best_in_state(const cp_table *table, cp_standing a, cp_standing b, cp_stance_state state)
{
    candidate best = nobody;
    for (int row = 0; row < table->row_count; row++) {
        if (state == CP_STANCE_OFFERED && table->rows[row].tried)
            continue;
        const candidate next = {row, pair_score(table, a, b, row, state)};
        if (beats(next, best))
            best = next;
    }
    return best;
}

int cp_verdict_choice(const cp_table *table, cp_standing a, cp_standing b)
{
    return best_in_state(table, a, b, CP_STANCE_OPENED).row;
}

/* ---- All pairs ---- */

static bool offers_locally(const cp_stance *stance)
{
    return stance->state != CP_STANCE_ABSENT && stance->flags & CP_STANCE_LOCAL;
}

/* A component for neighbours that both offer and that failed them. One that is merely outscored does not count. */
static int failed_local_row(const cp_table *table, cp_standing a, cp_standing b, candidate chosen)
{
    if (!shared(a.place.host, b.place.host) || !(cp_table_stance(table, a, chosen.row)->flags & CP_STANCE_NETWORK))
        return CP_NO_ROW;
    for (int row = 0; row < table->row_count; row++)
        if (offers_locally(cp_table_stance(table, a, row)) && offers_locally(cp_table_stance(table, b, row)) &&
            pair_score(table, a, b, row, CP_STANCE_OPENED) == CANNOT_JOIN &&
            pair_score(table, a, b, row, CP_STANCE_OFFERED) == CANNOT_JOIN)
            return row;
    return CP_NO_ROW;
}

typedef struct surveyor {
    const cp_table *table;
    cp_survey found;
    candidate next;
} surveyor;

static bool comes_before(cp_rank_pair pair, cp_rank_pair holder)
{
    return holder.a == holder.b || pair.a < holder.a || (pair.a == holder.a && pair.b < holder.b);
}

static void examine(surveyor *self, int one, int other)
{
    if (one == other)
        return;
    const cp_rank_pair pair = {one < other ? one : other, one < other ? other : one};
    const cp_standing a = cp_table_standing(self->table, pair.a);
    const cp_standing b = cp_table_standing(self->table, pair.b);
    const candidate cover = best_in_state(self->table, a, b, CP_STANCE_OPENED);
    const candidate hope = best_in_state(self->table, a, b, CP_STANCE_OFFERED);
    if (beats(hope, cover)) {
        self->next = beats(hope, self->next) ? hope : self->next;
    } else if (cover.row == CP_NO_ROW) {
        if (comes_before(pair, self->found.uncovered))
            self->found.uncovered = pair;
    } else if (comes_before(pair, self->found.fallen)) {
        const int row = failed_local_row(self->table, a, b, cover);
        if (row != CP_NO_ROW) {
            self->found.fallen = pair;
            self->found.fallen_row = row;
        }
    }
}

/* The ranks of one class in one place, for which the lowest two stand. */
typedef struct seat {
    cp_place place;
    uint32_t class;
    int rank, second; /* Equal if it has only one. */
} seat;

/* Numbers the seats in order of their lowest ranks. */
static cp_status find_seats(const cp_table *table, cp_writer *seats)
{
    cp_column known = {};
    cp_status status = CP_OK;
    for (int rank = 0; rank < table->classes.ranks && status == CP_OK; rank++) {
        const seat own = {cp_table_standing(table, rank).place, cp_column_index(&table->classes, rank), rank, rank};
        status = cp_column_add(&known, (cp_bytes){&own, offsetof(seat, rank)});
        if (status < 0)
            break;
        const uint32_t index = cp_column_index(&known, rank);
        if (index >= seats->size / sizeof own)
            cp_write_raw(seats, &own, sizeof own);
        else if (known.distinct[index].ranks == 2)
            ((seat *)(void *)seats->data)[index].second = rank;
        status = cp_writer_status(seats);
    }
    cp_column_free(&known);
    return status;
}

/* Between networks, only the classes matter. So two ranks stand for a class: its lowest, and its lowest in another
 * network than that. */
static cp_status examine_distant_pairs(surveyor *self, const seat *seats, size_t count)
{
    const cp_column *classes = &self->table->classes;
    int *elsewhere = calloc(classes->count, sizeof *elsewhere);
    if (!elsewhere)
        return cp_fail_memory("the ranks' classes");
    for (const seat *own = seats; own < seats + count; own++) {
        for (uint32_t class = 0; class < classes->count && classes->distinct[class].first_rank < own->rank; class++) {
            const int lowest = classes->distinct[class].first_rank;
            if (!shared(cp_table_standing(self->table, lowest).place.network, own->place.network)) {
                examine(self, lowest, own->rank);
                if (class == own->class && !elsewhere[class])
                    elsewhere[class] = own->rank;
            } else if (elsewhere[class]) {
                examine(self, elsewhere[class], own->rank);
            }
        }
    }
    free(elsewhere);
    return CP_OK;
}

static int by_network(const void *a, const void *b)
{
    const uint32_t one = ((const seat *)a)->place.network;
    const uint32_t other = ((const seat *)b)->place.network;
    return (one > other) - (one < other);
}

static int by_host(const void *a, const void *b)
{
    const uint32_t one = ((const seat *)a)->place.host;
    const uint32_t other = ((const seat *)b)->place.host;
    return (one > other) - (one < other);
}

static void examine_near_pairs(surveyor *self, seat *seats, size_t count, int (*order)(const void *, const void *))
{
    qsort(seats, count, sizeof *seats, order);
    const seat alone = {.place = {CP_ALONE, CP_ALONE}};
    for (size_t i = 0; i < count && order(&seats[i], &alone) != 0; i++)
        for (size_t j = i + 1; j < count && order(&seats[i], &seats[j]) == 0; j++)
            examine(self, seats[i].rank, seats[j].rank);
}

cp_status cp_verdict_survey(const cp_table *table, cp_survey *survey)
{
    surveyor self = {.table = table, .found.fallen_row = CP_NO_ROW, .next = nobody};
    cp_writer list = {};
    cp_status status = find_seats(table, &list);
    seat *seats = (seat *)(void *)list.data;
    const size_t count = list.size / sizeof *seats;
    if (status == CP_OK && count)
        status = examine_distant_pairs(&self, seats, count);
    if (status == CP_OK && count) {
        for (size_t i = 0; i < count; i++)
            examine(&self, seats[i].rank, seats[i].second);
        examine_near_pairs(&self, seats, count, by_network);
        examine_near_pairs(&self, seats, count, by_host);
    }
    cp_writer_free(&list);
    *survey = self.found;
    /* Nothing that is still unopened can help an uncovered pair, so there is no point in going on. */
    survey->next_row = survey->uncovered.a == survey->uncovered.b ? self.next.row : CP_NO_ROW;
    return status;
}

/* ---- Explanations ---- */

static bool explain_own_lack(const cp_stance *stance, int rank, cp_route *route)
{
    if (stance->state != CP_STANCE_ABSENT && stance->state != CP_STANCE_FAILED)
        return false;
    snprintf(route->reason, sizeof route->reason, "rank %d %s: %s", rank,
             stance->state == CP_STANCE_ABSENT ? "does not offer it" : "could not open it", stance->text);
    return true;
}

static void explain_loss(const cp_table *table, candidate loser, candidate winner, bool opened, cp_route *route)
{
    const char *which = opened ? "its score" : "not opened, as its best possible score";
    if (winner.row == CP_NO_ROW || beats(loser, winner))
        snprintf(route->reason, sizeof route->reason, "not opened");
    else if (loser.score == winner.score)
        snprintf(route->reason, sizeof route->reason, "%s, %d, ties with that of %s, which comes first by name", which,
                 loser.score, table->rows[winner.row].name);
    else
        snprintf(route->reason, sizeof route->reason, "%s, %d, is below the %d of %s", which, loser.score, winner.score,
                 table->rows[winner.row].name);
}

void cp_verdict_route(const cp_table *table, int from, int to, int row, cp_route *route)
{
    cp_standing a = cp_table_standing(table, from);
    cp_standing b = cp_table_standing(table, to);
    const cp_stance *one = cp_table_stance(table, a, row);
    const cp_stance *other = cp_table_stance(table, b, row);
    const candidate winner = best_in_state(table, a, b, CP_STANCE_OPENED);
    const bool opened = one->state == CP_STANCE_OPENED;
    *route = (cp_route){
        .score = pair_score(table, a, b, row, opened ? CP_STANCE_OPENED : CP_STANCE_OFFERED),
        .chosen = row == winner.row,
    };
    memcpy(route->component, table->rows[row].name, sizeof route->component);
    snprintf(route->detail, sizeof route->detail, "%s", one->text + one->detail_offset);

    if (route->chosen || explain_own_lack(one, from, route) || explain_own_lack(other, to, route))
        return;
    if (too_far(a, b, one, other))
        snprintf(route->reason, sizeof route->reason, "it reaches neighbours only, and the ranks are %s",
                 shared(a.place.host, b.place.host) ? "in different network namespaces" : "on different hosts");
    else if (route->score == CANNOT_JOIN)
        snprintf(route->reason, sizeof route->reason, "rank %d is on the fabric \"%s\", and rank %d on \"%s\"", from,
                 one->text, to, other->text);
    else
        explain_loss(table, (candidate){row, route->score}, winner, opened, route);
}

static bool offered_by(const cp_table *table, int rank, int row)
{
    return cp_table_stance(table, cp_table_standing(table, rank), row)->state != CP_STANCE_ABSENT;
}

int cp_verdict_routes(const cp_table *table, int from, int to, cp_route *routes, int capacity)
{
    if (from == to) {
        if (capacity > 0)
            routes[0] = (cp_route){.component = "self", .detail = "within the process", .score = 100, .chosen = true};
        return 1;
    }
    const int chosen = cp_verdict_choice(table, cp_table_standing(table, from), cp_table_standing(table, to));
    int count = chosen != CP_NO_ROW;
    if (count && capacity > 0)
        cp_verdict_route(table, from, to, chosen, &routes[0]);
    for (int row = 0; row < table->row_count; row++) {
        if (row == chosen || (!offered_by(table, from, row) && !offered_by(table, to, row)))
            continue;
        if (count < capacity)
            cp_verdict_route(table, from, to, row, &routes[count]);
        count++;
    }
    return count;
}

static void append_offer(const cp_table *table, int rank)
{
    int count = 0;
    cp_fail(CP_ERR_UNREACHABLE, "%s. Rank %d offers", cp_last_error(), rank);
    for (int row = 0; row < table->row_count; row++)
        if (offered_by(table, rank, row))
            cp_fail(CP_ERR_UNREACHABLE, "%s%s %s", cp_last_error(), count++ ? "," : "", table->rows[row].name);
    if (!count)
        cp_fail(CP_ERR_UNREACHABLE, "%s nothing", cp_last_error());
}

cp_status cp_verdict_fail_uncovered(const cp_table *table, cp_rank_pair pair)
{
    cp_fail(CP_ERR_UNREACHABLE, "no component joins ranks %d and %d", pair.a, pair.b);
    append_offer(table, pair.a);
    append_offer(table, pair.b);
    for (int row = 0; row < table->row_count; row++) {
        cp_route route;
        cp_verdict_route(table, pair.a, pair.b, row, &route);
        cp_fail(CP_ERR_UNREACHABLE, "%s. %s: %s", cp_last_error(), route.component, route.reason);
    }
    return cp_fail(CP_ERR_UNREACHABLE, "%s. `commparams_info --components` shows what a host has", cp_last_error());
}
