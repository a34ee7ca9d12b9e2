/* VMI's adaptive eager protocol. A receiver promotes its busy senders: it reads them without asking epoll, and offers
 * them short slots and long buffers. The core's credit, which grows by the size of those, is what bounds memory. */
#include "vmi.h"

vmi_ring vmi_ring_in(const vmi_peer *peer, vmi_ring_kind kind)
{
    vmi_ring ring = peer->in[kind];
    if (kind == VMI_LONG)
        ring.freed = peer->link.pregranted.freed;
    return ring;
}

vmi_ring vmi_ring_out(const vmi_peer *peer, vmi_ring_kind kind)
{
    vmi_ring ring = peer->out[kind];
    if (kind == VMI_LONG)
        ring.taken = peer->link.pregranted.taken;
    return ring;
}

static uint64_t owed(const vmi_peer *peer, vmi_ring_kind kind)
{
    const vmi_ring ring = vmi_ring_in(peer, kind);
    return ring.freed - ring.credited;
}

void vmi_rings_stamp(vmi_peer *peer, vmi_segment *head)
{
    for (vmi_ring_kind kind = 0; kind < VMI_RING_KINDS; kind++) {
        head->credits[kind] = (uint8_t)MIN(owed(peer, kind), UINT8_MAX);
        peer->in[kind].credited += head->credits[kind];
    }
    vmi_ring *slots = &peer->out[VMI_SHORT];
    head->in_slot = head->kind == VMI_FRAME && slots->taken - slots->credited < slots->count;
    slots->taken += head->in_slot;
    if (head->kind == VMI_OFFER) {
        head->value = peer->in[VMI_SHORT].count | peer->in[VMI_LONG].count << 8;
        head->extra = (uint32_t)peer->transport->long_buffer_size;
    }
}

bool vmi_rings_accept(vmi_peer *peer, const vmi_segment *head)
{
    for (vmi_ring_kind kind = 0; kind < VMI_RING_KINDS; kind++) {
        const vmi_ring ring = vmi_ring_out(peer, kind);
        if (head->credits[kind] > ring.taken - ring.credited)
            return false;
        peer->out[kind].credited += head->credits[kind];
    }
    if (head->kind == VMI_OFFER) {
        peer->out[VMI_SHORT].count = head->value & UINT8_MAX;
        peer->out[VMI_LONG].count = head->value >> 8 & UINT8_MAX;
        peer->link.pregranted.size = head->extra;
    }
    peer->link.pregranted.limit = peer->out[VMI_LONG].credited + peer->out[VMI_LONG].count;
    return head->in_slot <= (head->kind == VMI_FRAME);
}

void vmi_rings_settle(vmi_peer *peer)
{
    for (vmi_ring_kind kind = 0; kind < VMI_RING_KINDS; kind++)
        if (peer->in[kind].count && 4 * owed(peer, kind) >= 3 * peer->in[kind].count &&
            !(peer->controls_wanted & 1U << VMI_CREDIT)) {
            peer->transport->stats[VMI_STAT_credits_sent_alone]++;
            vmi_send_control(peer, VMI_CREDIT);
        }
}

/* Brings the loan as near to `wanted` as the core allows. What a demoted peer still holds counts towards its next. */
static void lend(vmi_peer *peer, int64_t wanted)
{
    vmi_transport *self = peer->transport;
    const int64_t asked = MIN(wanted - peer->credit_lent, self->lendable);
    const int64_t lent = self->services->lend_credit(self->context, peer->rank, asked);
    peer->credit_lent += lent;
    self->lendable -= lent;
}

static void collect_debt(vmi_peer *peer)
{
    if (!peer->promoted && peer->credit_lent)
        lend(peer, 0);
}

/* A long buffer with no credit behind it would be slower than the handshake, so only those that have it are offered. */
static void offer(vmi_peer *peer)
{
    const vmi_transport *self = peer->transport;
    const unsigned slots = peer->promoted && !vmi_is_distant(self, peer->rank) ? self->ring_sizes[VMI_SHORT] : 0;
    const unsigned wanted = peer->promoted ? self->ring_sizes[VMI_LONG] : 0;
    const int64_t for_slots = (int64_t)(slots * MIN(self->medium_boundary, CP_FRAME_MAX));
    const int64_t for_one_buffer = (int64_t)self->long_buffer_size;
    lend(peer, for_slots + wanted * for_one_buffer);
    const unsigned buffers = (unsigned)MIN(MAX(peer->credit_lent - for_slots, 0) / for_one_buffer, (int64_t)wanted);
    if (slots == peer->in[VMI_SHORT].count && buffers == peer->in[VMI_LONG].count)
        return;
    peer->in[VMI_SHORT].count = slots;
    peer->in[VMI_LONG].count = buffers;
    vmi_send_control(peer, VMI_OFFER);
}

static void promote(vmi_peer *peer)
{
    vmi_transport *self = peer->transport;
    peer->promoted = true;
    TAILQ_INSERT_TAIL(&self->promoted, peer, promoted_node);
    self->promoted_count++;
    self->stats[VMI_STAT_promotions]++;
    offer(peer);
}

void vmi_demote(vmi_peer *peer)
{
    vmi_transport *self = peer->transport;
    if (!peer->promoted)
        return;
    peer->promoted = false;
    TAILQ_REMOVE(&self->promoted, peer, promoted_node);
    self->promoted_count--;
    self->stats[VMI_STAT_demotions]++;
    offer(peer);
}

cp_status vmi_promote_on_request(cp_link *link)
{
    vmi_peer *peer = vmi_peer_of(link);
    const vmi_transport *self = peer->transport;
    if (peer->ended)
        return vmi_peer_error(peer);
    if (!self->may_promote)
        return self->services->fail(CP_ERR_UNSUPPORTED, "vmi_eager_protocol is false");
    if (!peer->promoted && self->promoted_count == self->promoted_max)
        return self->services->fail(CP_ERR_STATE, "vmi_eager_short_pollset_size_maximum allows only %u promoted peers",
                                    self->promoted_max);
    peer->promoted_by_request = true;
    if (!peer->promoted)
        promote(peer);
    return CP_OK;
}

/* The quiet make room before the busy are let in. */
static void review(vmi_transport *self)
{
    vmi_peer *peer;
    LIST_FOREACH (peer, &self->peers, node) {
        collect_debt(peer);
        if (peer->receives <= self->threshold && !peer->promoted_by_request)
            vmi_demote(peer);
    }
    LIST_FOREACH (peer, &self->peers, node) {
        if (peer->promoted)
            offer(peer);
        else if (peer->receives > self->threshold && !peer->ended && self->promoted_count < self->promoted_max)
            promote(peer);
        peer->receives = 0;
    }
    self->receives = 0;
}

void vmi_deliver(vmi_peer *peer, const vmi_segment *head, const void *frame)
{
    vmi_transport *self = peer->transport;
    const cp_census census = self->services->census(frame, head->size);
    *(head->in_slot ? &peer->eager_short : &peer->normal_short) += census.unannounced;
    peer->normal_long += census.announced;
    peer->in[VMI_LONG].taken += census.pregranted;
    peer->in[VMI_SHORT].taken += head->in_slot;
    self->services->deliver(self->context, peer->rank, frame, head->size);
    peer->in[VMI_SHORT].freed += head->in_slot;
    collect_debt(peer);

    const uint64_t receives = (uint64_t)census.unannounced + census.announced + census.pregranted + census.others;
    peer->receives += receives;
    self->receives += receives;
    if (self->may_promote && self->receives >= self->interval)
        review(self);
}
