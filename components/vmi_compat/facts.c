/* What cp_peer_facts tells of a peer. docs/vmi_compat.md lists the names. */
#include "vmi.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct listener {
    cp_fact_fn *visit;
    void *arg;
} listener;

static void tell_number(const listener *to, const char *prefix, const char *name, int64_t number)
{
    char whole[2 * CP_NAME_MAX];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    to->visit(&(cp_fact){.name = whole, .number = number}, to->arg);
}

static void tell_text(const listener *to, const char *name, const char *text)
{
    to->visit(&(cp_fact){.name = name, .text = text}, to->arg);
}

static void tell_ring(const listener *to, const char *prefix, vmi_ring ring)
{
    const uint64_t uncredited = ring.taken - ring.credited;
    tell_number(to, prefix, "count", ring.count);
    tell_number(to, prefix, "in_use", (int64_t)(ring.taken - ring.freed));
    tell_number(to, prefix, "next", ring.count ? (int64_t)(ring.taken % ring.count) : 0);
    tell_number(to, prefix, "oldest", ring.count ? (int64_t)(ring.credited % ring.count) : 0);
    tell_number(to, prefix, "available", (int64_t)(ring.count - MIN(uncredited, ring.count)));
    tell_number(to, prefix, "owed", (int64_t)(ring.freed - ring.credited));
}

static void tell_rings(const listener *to, const vmi_peer *peer, vmi_ring_kind kind, const char *in, const char *out)
{
    tell_ring(to, in, vmi_ring_in(peer, kind));
    /* The sender learns that an entry is free only from its credit. */
    vmi_ring sent = vmi_ring_out(peer, kind);
    sent.freed = sent.credited;
    tell_ring(to, out, sent);
}

static cp_status tell_latencies(const listener *to, const vmi_transport *self, int rank)
{
    int hosts = 0;
    const uint32_t *latencies = vmi_latencies_of(self, rank, &hosts);
    const size_t room = (size_t)hosts * sizeof ",4294967295" + 1;
    char *text = calloc(room, 1);
    if (!text)
        return self->services->fail(CP_ERR_MEMORY, "out of memory for a latency vector");
    size_t used = 0;
    for (int host = 0; host < hosts; host++)
        used += (size_t)snprintf(text + used, room - used, "%s%u", host ? "," : "", latencies[host]);
    tell_text(to, "latency_vector", text);
    free(text);
    return CP_OK;
}

cp_status vmi_describe(cp_transport *transport, int rank, cp_fact_fn *visit, void *arg)
{
    static const char *const states[] = {"disconnected", "connecting", "connected", "disconnecting", "error"};
    static const vmi_peer untouched;
    const vmi_transport *self = vmi_transport_of(transport);
    const vmi_peer *found = vmi_peer_find(self, rank);
    const vmi_peer *peer = found ? found : &untouched;
    const listener to = {visit, arg};
    char address[VMI_ADDRESS_TEXT_MAX];
    tell_number(&to, "", "rank", rank);
    tell_text(&to, "address", peer->remote.port ? vmi_address_text(&peer->remote, address) : "");
    tell_text(&to, "state", states[peer->state]);
    tell_number(&to, "", "cluster", vmi_cluster_of(self, rank));
    const cp_status status = tell_latencies(&to, self, rank);
    tell_number(&to, "", "promoted", peer->promoted);
    tell_number(&to, "", "credit_lent", peer->credit_lent);
    tell_number(&to, "", "normal_short", (int64_t)peer->normal_short);
    tell_number(&to, "", "normal_long", (int64_t)peer->normal_long);
    tell_number(&to, "", "eager_short", (int64_t)peer->eager_short);
    tell_number(&to, "", "eager_long", (int64_t)peer->in[VMI_LONG].taken);
    tell_rings(&to, peer, VMI_SHORT, "short_in_", "short_out_");
    tell_rings(&to, peer, VMI_LONG, "long_in_", "long_out_");
    return status;
}
