/* Which site each rank is at: as declared, or from the latencies between one leader a host. Settled while the device
 * opens, in three rounds: ranks introduce themselves, leaders measure, and all group the hosts alike. */
#include "vmi.h"

#include <stdlib.h>
#include <string.h>

enum { PINGS = 12, NO_HOST = -1 };

typedef struct introduction {
    int32_t cluster, leader;
    vmi_address addresses[VMI_ADDRESSES_MAX]; /* Sent only by a leader that is to be probed, and as far as filled. */
} introduction;

typedef struct placing {
    int cluster, host;
} placing;

struct vmi_cluster_map {
    introduction own;
    int host_count;
    int *leaders;
    uint32_t *latencies; /* A row for each host; NULL unless probed. */
    placing of_rank[];
};

int vmi_cluster_of(const vmi_transport *self, int rank)
{
    return self->map ? self->map->of_rank[rank].cluster : VMI_NO_CLUSTER;
}

bool vmi_is_distant(const vmi_transport *self, int rank)
{
    const int own = vmi_cluster_of(self, self->context->rank);
    const int other = vmi_cluster_of(self, rank);
    return own != VMI_NO_CLUSTER && other != VMI_NO_CLUSTER && own != other;
}

static uint32_t *row_of(const vmi_cluster_map *map, int host)
{
    return map->latencies + (size_t)host * (size_t)map->host_count;
}

const uint32_t *vmi_latencies_of(const vmi_transport *self, int rank, int *host_count)
{
    const vmi_cluster_map *map = self->map;
    if (!map || !map->latencies || map->of_rank[rank].host == NO_HOST)
        return nullptr;
    *host_count = map->host_count;
    return row_of(map, map->of_rank[rank].host);
}

void vmi_cluster_map_free(vmi_cluster_map *map)
{
    if (map) {
        free(map->leaders);
        free(map->latencies);
    }
    free(map);
}

static cp_status lack_memory(const vmi_transport *self)
{
    return self->services->fail(CP_ERR_MEMORY, "out of memory for the map of clusters");
}

static bool probes(const vmi_transport *self)
{
    return self->services->param_number(self->context, "vmi_probe_clusters");
}

static cp_status introduce(vmi_transport *self, struct iovec *said)
{
    const cp_context *context = self->context;
    vmi_cluster_map *map = self->map = calloc(1, sizeof *map + (size_t)context->size * sizeof(placing));
    if (!map)
        return lack_memory(self);
    map->own.cluster = (int32_t)self->services->param_number(context, "vmi_cluster");
    map->own.leader = context->neighbours[0];
    const size_t size =
        probes(self) && map->own.leader == context->rank ? (size_t)self->address_count * sizeof(vmi_address) : 0;
    memcpy(map->own.addresses, self->addresses, size);
    *said = (struct iovec){&map->own, offsetof(introduction, addresses) + size};
    return CP_OK;
}

/* ---- Measuring: the lower rank of each pair of leaders pings, and tells the other the result ---- */

static void ping(vmi_peer *peer)
{
    peer->pinged_at = peer->transport->services->now();
    vmi_send_control(peer, VMI_PING);
}

void vmi_probe_receive(vmi_peer *peer, const vmi_segment *head)
{
    if (head->kind == VMI_PING) {
        vmi_send_control(peer, VMI_PONG);
    } else if (head->kind == VMI_LATENCY) {
        peer->latency = head->value;
        peer->probed = true;
    } else if (head->kind == VMI_PONG && peer->pinged_at && !peer->probed) {
        /* The fastest trip is the one that waited least for a processor. */
        const int64_t one_way = (peer->transport->services->now() - peer->pinged_at) / 2;
        peer->latency = (uint32_t)MIN(MAX(one_way, 1), peer->pings ? peer->latency : UINT32_MAX);
        peer->probed = ++peer->pings == PINGS;
        if (peer->probed)
            vmi_send_control(peer, VMI_LATENCY);
        else
            ping(peer);
    }
}

static bool all_probed(const vmi_transport *self)
{
    for (int host = 0; host < self->map->host_count; host++) {
        const int leader = self->map->leaders[host];
        const vmi_peer *peer = vmi_peer_find(self, leader);
        if (leader != self->context->rank && !(peer && (peer->ended || (peer->probed && !peer->control_queued))))
            return false;
    }
    return true;
}

static cp_status measure(vmi_transport *self, const struct iovec *heard, struct iovec *said)
{
    const vmi_cluster_map *map = self->map;
    const int own_host = map->of_rank[self->context->rank].host;
    for (int host = own_host + 1; host < map->host_count; host++) {
        const struct iovec *words = &heard[map->leaders[host]];
        const size_t offset = offsetof(introduction, addresses);
        cp_link *link;
        if (vmi_connect(&self->base, map->leaders[host], (char *)words->iov_base + offset, words->iov_len - offset,
                        &link) == CP_OK)
            ping(vmi_peer_of(link));
    }
    vmi_wait(self, all_probed, vmi_after(self, MIN(self->connection_timeout, self->peer_timeout)));
    uint32_t *row = row_of(map, own_host);
    for (int host = 0; host < map->host_count; host++) {
        const vmi_peer *peer = vmi_peer_find(self, map->leaders[host]);
        row[host] = peer ? peer->latency : 0;
        if (host > own_host && !row[host])
            self->services->log(self->context, CP_LOG_WARNING, "vmi_compat could not measure the latency to rank %d",
                                map->leaders[host]);
    }
    *said = (struct iovec){row, (size_t)map->host_count * sizeof *row};
    return CP_OK;
}

/* A leader is the lowest rank of its host, so it is met before the rest. */
static cp_status place_ranks(vmi_transport *self, const struct iovec *heard, struct iovec *said)
{
    const cp_context *context = self->context;
    vmi_cluster_map *map = self->map;
    for (int rank = 0; rank < context->size; rank++) {
        introduction words = {.cluster = VMI_NO_CLUSTER, .leader = rank};
        if (heard[rank].iov_len)
            memcpy(&words, heard[rank].iov_base, MIN(heard[rank].iov_len, sizeof words));
        int host = words.leader >= 0 && words.leader < rank ? map->of_rank[words.leader].host : NO_HOST;
        if (heard[rank].iov_len > offsetof(introduction, addresses))
            host = map->host_count++;
        map->of_rank[rank] = (placing){words.cluster, host};
    }
    const size_t hosts = (size_t)map->host_count;
    if (!hosts)
        return CP_OK;
    map->leaders = calloc(hosts, sizeof *map->leaders);
    map->latencies = calloc(hosts * hosts, sizeof *map->latencies);
    if (!map->leaders || !map->latencies)
        return lack_memory(self);
    for (int rank = context->size - 1; rank >= 0; rank--)
        if (map->of_rank[rank].host != NO_HOST)
            map->leaders[map->of_rank[rank].host] = rank;
    return map->own.leader == context->rank ? measure(self, heard, said) : CP_OK;
}

/* ---- Grouping ---- */

typedef struct group {
    int parent; /* A lower host of the same group, or itself. */
    int cluster;
} group;

static group *root_of(group *groups, int host)
{
    while (groups[host].parent != host)
        host = groups[host].parent = groups[groups[host].parent].parent;
    return &groups[host];
}

static void join_near_hosts(const vmi_transport *self, group *groups)
{
    const vmi_cluster_map *map = self->map;
    const int64_t wan_latency = self->services->param_number(self->context, "vmi_wan_latency");
    for (int host = 0; host < map->host_count; host++) {
        groups[host] = (group){host, VMI_NO_CLUSTER};
        for (int other = 0; other < host; other++) {
            const uint32_t latency = row_of(map, other)[host];
            if (!latency || latency >= wan_latency)
                continue;
            group *one = root_of(groups, host), *another = root_of(groups, other);
            one->parent = another->parent = MIN(one->parent, another->parent);
        }
    }
}

/* A rank that declared nothing takes the first declaration in its group, or a number above all that were declared. */
static cp_status group_hosts(vmi_transport *self, const struct iovec *heard)
{
    vmi_cluster_map *map = self->map;
    const size_t row_size = (size_t)map->host_count * sizeof *map->latencies;
    for (int host = 0; host < map->host_count; host++)
        if (heard[map->leaders[host]].iov_len == row_size)
            memcpy(row_of(map, host), heard[map->leaders[host]].iov_base, row_size);
    group *groups = calloc((size_t)map->host_count, sizeof *groups);
    if (!groups)
        return lack_memory(self);
    join_near_hosts(self, groups);
    int highest = VMI_NO_CLUSTER;
    placing *const end = map->of_rank + self->context->size;
    for (const placing *rank = map->of_rank; rank < end; rank++) {
        highest = MAX(highest, rank->cluster);
        if (rank->host != NO_HOST && root_of(groups, rank->host)->cluster == VMI_NO_CLUSTER)
            root_of(groups, rank->host)->cluster = rank->cluster;
    }
    for (placing *rank = map->of_rank; rank < end; rank++) {
        if (rank->host == NO_HOST || rank->cluster != VMI_NO_CLUSTER)
            continue;
        group *root = root_of(groups, rank->host);
        if (root->cluster == VMI_NO_CLUSTER)
            root->cluster = ++highest;
        rank->cluster = root->cluster;
    }
    free(groups);
    return CP_OK;
}

cp_status vmi_confer(cp_transport *transport, int round, const struct iovec *heard, struct iovec *said)
{
    vmi_transport *self = vmi_transport_of(transport);
    if (round == 0)
        return introduce(self, said);
    const cp_status status = round == 1 ? place_ranks(self, heard, said) : group_hosts(self, heard);
    transport->site = vmi_cluster_of(self, self->context->rank) + 1;
    return status;
}
