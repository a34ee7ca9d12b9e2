/* Reading and printing counters. */
#include "channel/channel.h"

#include "param/registry.h"

#include <inttypes.h>
#include <stdio.h>

/* In the place of a rank. */
enum { WHOLE_DEVICE = -1 };

typedef struct stat_query {
    const char *name;
    uint64_t value;
    bool found;
} stat_query;

const char *cp_strategy_name(cp_strategy strategy)
{
    static const char *const names[CP_STRATEGIES] = {
        "unknown",     "short_immediate",  "short_pbuf",     "medium_prep", "medium_immediate",
        "medium_pbuf", "medium_mallocsrc", "long_immediate", "long_pbuf",   "put_immediate",
        "put_pbuf",    "rget_immediate",   "rget_pbuf"};
    return names[(unsigned)strategy < CP_STRATEGIES ? strategy : CP_STRATEGY_UNKNOWN];
}

cp_peer_counts cp_channel_sum(const cp_channel *channel)
{
    cp_peer_counts sum = {};
    CP_LIST_EACH (node, &channel->touched) {
        const cp_peer_counts *counts = &CP_CONTAINER(node, cp_peer, node)->stats;
#define ADD(name) sum.name += counts->name;
        CP_PEER_STATS(ADD)
#undef ADD
        for (size_t i = 0; i < CP_STRATEGIES; i++)
            sum.strategies[i] += counts->strategies[i];
    }
    return sum;
}

static void visit_all(cp_device *device, int rank, cp_stat_fn *visit, void *arg)
{
    const cp_peer *peer = rank == WHOLE_DEVICE ? nullptr : device->channel->peers[rank];
    const cp_peer_counts counts = peer                   ? peer->stats
                                  : rank == WHOLE_DEVICE ? cp_channel_sum(device->channel)
                                                         : (cp_peer_counts){};
#define VISIT(name) visit(#name, counts.name, arg);
    CP_PEER_STATS(VISIT)
#undef VISIT
    for (unsigned strategy = CP_STRATEGY_UNKNOWN + 1; strategy < CP_STRATEGIES; strategy++) {
        char name[CP_NAME_MAX];
        snprintf(name, sizeof name, "strategy_%s", cp_strategy_name((cp_strategy)strategy));
        visit(name, counts.strategies[strategy], arg);
    }
    if (rank != WHOLE_DEVICE)
        return;
#define VISIT(name) visit(#name, device->stats.name, arg);
    CP_STATS(VISIT)
#undef VISIT
    visit("outstanding", device->outstanding, arg);
    visit("progress_tries", atomic_load_explicit(&device->failed_tries, memory_order_relaxed), arg);
    visit("progress_backoffs", atomic_load_explicit(&device->backoffs, memory_order_relaxed), arg);
    for (int i = 0; i < device->transport_count; i++) {
        const cp_transport *transport = device->transports[i].transport;
        for (size_t stat = 0; transport->stat_names && transport->stat_names[stat]; stat++)
            visit(transport->stat_names[stat], transport->stats[stat], arg);
    }
}

/* `rank` is NULL for the whole device. */
static cp_status visit_for_user(cp_device *device, const int *rank, cp_stat_fn *visit, void *arg)
{
    if (!visit)
        return cp_fail(CP_ERR_ARGUMENT, "visiting counters needs a function to call");
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = rank ? cp_device_check_rank(device, *rank) : CP_OK;
    if (status == CP_OK)
        visit_all(device, rank ? *rank : WHOLE_DEVICE, visit, arg);
    cp_device_leave(device);
    return status;
}

static void match(const char *name, uint64_t value, void *arg)
{
    stat_query *query = arg;
    if (strcmp(name, query->name) == 0) {
        query->value = value;
        query->found = true;
    }
}

static cp_status read_one(cp_device *device, const int *rank, const char *name, uint64_t *value)
{
    if (!name || !value)
        return cp_fail(CP_ERR_ARGUMENT, "reading a counter needs a name and a place for the value");
    stat_query query = {.name = name};
    const cp_status status = visit_for_user(device, rank, match, &query);
    if (status != CP_OK)
        return status;
    if (!query.found)
        return cp_fail(CP_ERR_ARGUMENT, "%s has no counter named '%s'", rank ? "a peer" : "this device", name);
    *value = query.value;
    return CP_OK;
}

cp_status cp_device_stats(cp_device *device, cp_stat_fn *visit, void *arg)
{
    return visit_for_user(device, nullptr, visit, arg);
}

cp_status cp_device_stat(cp_device *device, const char *name, uint64_t *value)
{
    return read_one(device, nullptr, name, value);
}

cp_status cp_peer_stats(cp_device *device, int rank, cp_stat_fn *visit, void *arg)
{
    return visit_for_user(device, &rank, visit, arg);
}

cp_status cp_peer_stat(cp_device *device, int rank, const char *name, uint64_t *value)
{
    return read_one(device, &rank, name, value);
}

static void print(const char *name, uint64_t value, void *subject)
{
    if (value)
        fprintf(stderr, "commparams: %s: %s %" PRIu64 "\n", (const char *)subject, name, value);
}

void cp_channel_print_stats(cp_device *device)
{
    enum { NONE, DEVICE, PEERS };
    const int64_t detail = cp_param_number(device->params, "print_stats");
    char subject[96];
    const int length = snprintf(subject, sizeof subject, "rank %d, device %" PRIu64, device->rank, device->uid);
    if (detail >= DEVICE)
        visit_all(device, WHOLE_DEVICE, print, subject);
    for (int rank = 0; detail == PEERS && rank < device->size; rank++) {
        snprintf(subject + length, sizeof subject - (size_t)length, ", peer %d", rank);
        if (device->channel->peers[rank])
            visit_all(device, rank, print, subject);
    }
}
