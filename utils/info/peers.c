/* Shows who reaches whom over what. */
#include "info.h"

#include <stdlib.h>
#include <string.h>

#define ROUTES_MAX 32
#define LOSERS_SHOWN_MAX 8
#define MATRIX_RANKS_MAX 12
#define SELF (-1)

typedef struct loser {
    cp_route route;
    int from, to; /* The first pair for which it lost in this way. */
} loser;

/* The pairs that chose one component, with one provider and score. */
typedef struct way {
    cp_route chosen;
    size_t pairs, loser_count;
    loser losers[LOSERS_SHOWN_MAX];
    bool more_losers;
} way;

/* Ranks that reach every other rank alike. */
typedef struct group {
    int first;
    int *row; /* For each rank, an index into the ways. At `first`, SELF until the group has a second member. */
} group;

typedef struct chart {
    cp_device *device;
    int size, way_count, group_count;
    way *ways;
    group *groups;
    int *group_of;
} chart;

static int routes_between(cp_device *device, int from, int to, cp_route routes[ROUTES_MAX])
{
    const int count = cp_device_routes(device, from, to, routes, ROUTES_MAX);
    must_succeed((cp_status)(count < 0 ? count : CP_OK));
    return count < ROUTES_MAX ? count : ROUTES_MAX;
}

static json_t *json_route(const cp_route *route)
{
    return must_have(json_pack("{so so si}", "component", json_text(route->component), "provider",
                               json_text(route->detail), "score", route->score));
}

static void add_fact_to_json(const cp_fact *fact, void *facts)
{
    json_object_set_new(facts, fact->name, fact->text ? json_text(fact->text) : json_integer(fact->number));
}

static void add_facts(json_t *pair, cp_device *device, int rank)
{
    json_t *facts = must_have(json_object());
    must_succeed(cp_peer_facts(device, rank, add_fact_to_json, facts));
    if (json_object_size(facts))
        json_object_set(pair, "facts", facts);
    json_decref(facts);
}

/* A pair at a time, since the whole document grows with the square of the ranks. */
static void print_peers_as_json(cp_device *device, int size)
{
    const char *separator = "\n";
    printf("{\"size\": %d, \"peers\": [", size);
    for (int from = 0; from < size; from++) {
        for (int to = 0; to < size; to++) {
            if (to == from)
                continue;
            cp_route routes[ROUTES_MAX];
            const int count = routes_between(device, from, to, routes);
            json_t *pair = json_pack("{si si}", "from", from, "to", to), *losers = json_array();
            json_t *chosen = json_route(&routes[0]);
            json_object_update(pair, chosen);
            json_decref(chosen);
            for (int i = 1; i < count; i++) {
                json_t *route = json_route(&routes[i]);
                json_object_set_new(route, "reason", json_text(routes[i].reason));
                json_array_append_new(losers, route);
            }
            json_object_set_new(pair, "losers", losers);
            if (from == 0)
                add_facts(pair, device, to);
            fputs(separator, stdout);
            print_json(pair, 0);
            separator = ",\n";
        }
    }
    puts("\n]}");
}

static bool same_route(const cp_route *a, const cp_route *b)
{
    return a->score == b->score && !strcmp(a->component, b->component) && !strcmp(a->detail, b->detail) &&
           !strcmp(a->reason, b->reason);
}

static void note_loser(way *taken, const cp_route *route, int from, int to)
{
    for (size_t i = 0; i < taken->loser_count; i++)
        if (same_route(&taken->losers[i].route, route))
            return;
    if (taken->loser_count < LOSERS_SHOWN_MAX)
        taken->losers[taken->loser_count++] = (loser){*route, from, to};
    else
        taken->more_losers = true;
}

static int note_pair(chart *map, int from, int to)
{
    cp_route routes[ROUTES_MAX];
    const int count = routes_between(map->device, from, to, routes);
    int index = 0;
    while (index < map->way_count && !same_route(&map->ways[index].chosen, &routes[0]))
        index++;
    if (index == map->way_count) {
        map->ways = must_have(reallocarray(map->ways, (size_t)++map->way_count, sizeof *map->ways));
        map->ways[index] = (way){.chosen = routes[0]};
    }
    map->ways[index].pairs++;
    for (int i = 1; i < count; i++)
        note_loser(&map->ways[index], &routes[i], from, to);
    return index;
}

/* Starts at the group's own ranks, where a stranger's row differs soonest. */
static bool fits(const group *candidate, const int *row, int size)
{
    for (int step = 0; step < size; step++) {
        const int to = (candidate->first + step) % size;
        if (row[to] != candidate->row[to] && row[to] != SELF && candidate->row[to] != SELF)
            return false;
    }
    return true;
}

static void note_rank(chart *map, int from, bool fold)
{
    int *row = must_have(calloc((size_t)map->size, sizeof *row));
    for (int to = 0; to < map->size; to++)
        row[to] = to == from ? SELF : note_pair(map, from, to);
    int index = fold ? 0 : map->group_count;
    while (index < map->group_count && !fits(&map->groups[index], row, map->size))
        index++;
    map->group_of[from] = index;
    group *joined = &map->groups[index];
    if (index == map->group_count) {
        *joined = (group){from, row};
        map->group_count++;
    } else {
        joined->row[joined->first] = row[joined->first];
        free(row);
    }
}

/* Prints the ranks at which `values` holds `wanted`, as in 0-3,8. */
static void print_ranges(const int *values, int size, int wanted)
{
    const char *separator = "";
    for (int rank = 0; rank < size; rank++) {
        if (values[rank] != wanted)
            continue;
        const int first = rank;
        while (rank + 1 < size && values[rank + 1] == wanted)
            rank++;
        printf("%s%d", separator, first);
        if (rank > first)
            printf("-%d", rank);
        separator = ",";
    }
}

static void print_way_name(const chart *map, int index, int width)
{
    char name[2 * CP_NAME_MAX] = "self";
    if (index != SELF)
        snprintf(name, sizeof name, "%s[%d]", map->ways[index].chosen.component, index + 1);
    print_plain("%*s", width, name);
}

static void print_matrix(const chart *map)
{
    int width = 0;
    for (int i = 0; i < map->way_count; i++)
        if ((int)strlen(map->ways[i].chosen.component) > width)
            width = (int)strlen(map->ways[i].chosen.component);
    width += (int)strlen(" [10]");
    fputs("  from \\ to", stdout);
    for (int to = 0; to < map->size; to++)
        printf("%*d", width, to);
    for (int from = 0; from < map->size; from++) {
        printf("\n  %9d", from);
        for (int to = 0; to < map->size; to++)
            print_way_name(map, map->groups[from].row[to], width);
    }
    putchar('\n');
}

static void print_folded(const chart *map)
{
    for (int from = 0; from < map->group_count; from++) {
        const int *row = map->groups[from].row;
        for (int index = 0; index < map->way_count; index++) {
            int to = 0;
            while (to < map->size && row[to] != index)
                to++;
            if (to == map->size)
                continue;
            fputs("  ", stdout);
            print_ranges(map->group_of, map->size, from);
            fputs(" -> ", stdout);
            print_ranges(row, map->size, index);
            fputs(": ", stdout);
            print_way_name(map, index, 0);
            putchar('\n');
        }
    }
    puts("  Each rank reaches itself through self.");
}

static void print_route(const cp_route *route)
{
    print_plain("%s%s%s", route->component, *route->detail ? " over " : "", route->detail);
    if (route->score >= 0)
        printf(", score %d", route->score);
}

static void print_way(const way *taken, int index)
{
    print_styled(STYLE_GOOD, "[%d] ", index + 1);
    print_route(&taken->chosen);
    printf(", for %zu ordered pairs\n", taken->pairs);
    for (size_t i = 0; i < taken->loser_count; i++) {
        const loser *lost = &taken->losers[i];
        fputs("      not ", stdout);
        print_route(&lost->route);
        print_plain(": %s", lost->route.reason);
        print_styled(STYLE_FAINT, "  (first at %d -> %d)", lost->from, lost->to);
        putchar('\n');
    }
    if (taken->more_losers)
        puts("      and other reasons, which --json gives for every pair");
}

/* Zeros and empty texts, which most are in so short a job, are left to --json. */
static void print_fact(const cp_fact *fact, void *line)
{
    if (fact->text && *fact->text)
        fprintf(line, "%s=%s ", fact->name, fact->text);
    else if (!fact->text && (fact->number || !strcmp(fact->name, "cluster")))
        fprintf(line, "%s=%lld ", fact->name, (long long)fact->number);
}

static void print_facts(cp_device *device, int size)
{
    for (int rank = 1, shown = 0; rank < size && shown <= MATRIX_RANKS_MAX; rank++) {
        char *text = nullptr;
        size_t length = 0;
        FILE *line = must_have(open_memstream(&text, &length));
        must_succeed(cp_peer_facts(device, rank, print_fact, line));
        fclose(line);
        if (length && !shown++) {
            print_styled(STYLE_HEADING, "\nRank 0's view of its peers, after two barriers");
            putchar('\n');
        }
        if (length)
            print_wrapped("  ", shown > MATRIX_RANKS_MAX ? "and more, which --json gives" : text);
        free(text);
    }
}

void show_peers(cp_device *device, int size, bool json)
{
    if (json) {
        print_peers_as_json(device, size);
        return;
    }
    const bool fold = size > MATRIX_RANKS_MAX;
    chart map = {.device = device, .size = size};
    map.groups = must_have(calloc((size_t)size, sizeof *map.groups));
    map.group_of = must_have(calloc((size_t)size, sizeof *map.group_of));
    for (int from = 0; from < size; from++)
        note_rank(&map, from, fold);
    print_styled(STYLE_HEADING, "Who reaches whom among %d rank%s", size, size == 1 ? "" : "s");
    putchar('\n');
    (fold ? print_folded : print_matrix)(&map);
    putchar('\n');
    for (int index = 0; index < map.way_count; index++)
        print_way(&map.ways[index], index);
    print_facts(device, size);
    if (size == 1)
        puts("Run it under a launcher to see more: commparams_run -n 4 commparams_info --peers");
    for (int i = 0; i < map.group_count; i++)
        free(map.groups[i].row);
    free(map.groups);
    free(map.group_of);
    free(map.ways);
}
