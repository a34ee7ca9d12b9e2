/* The inbound ring, which any member may write.
 *
 * Positions count slots and never wrap. A frame takes consecutive slots, and the claim word of the first describes it.
 * A position at which a frame starts is free exactly while its word is from an earlier lap, so one compare-and-swap
 * both wins the slots and says who has them and how many. A sender that dies after it blocks nobody: others step over
 * its claim, and so does the consumer once the death is certain. */
#include "shm.h"

/* A ring that gets no further, as in a job that only starts and ends, keeps its other pages untouched. */
enum { MAPPED_FROM_SLOT = 64 };

typedef enum claim_state { UNUSED, CLAIMED, FILLED } claim_state;

/* Bits, lowest first: state 2, size in units of 8 bytes 15, member 15, lap 32. Laps count from 1. */
static uint64_t make_claim(uint32_t lap, unsigned member, size_t size, claim_state state)
{
    return (uint64_t)lap << 32 | (uint64_t)member << 17 | size / 8 << 2 | state;
}

static claim_state state_of(uint64_t claim)
{
    return (claim_state)(claim & 3);
}

static size_t size_of(uint64_t claim)
{
    return (claim >> 2 & 0x7fff) * 8;
}

static unsigned member_of(uint64_t claim)
{
    return claim >> 17 & 0x7fff;
}

static uint32_t lap_at(const shm_geometry *geometry, uint64_t position)
{
    return (uint32_t)(position >> __builtin_ctzll(geometry->slot_count)) + 1;
}

/* How many laps the claim is ahead of the position. */
static int32_t lead_of(const shm_geometry *geometry, uint64_t claim, uint64_t position)
{
    return (int32_t)((uint32_t)(claim >> 32) - lap_at(geometry, position));
}

static uint32_t slots_for(const shm_geometry *geometry, size_t size)
{
    return (uint32_t)(size + geometry->slot_size - 1) / (uint32_t)geometry->slot_size;
}

static _Atomic uint64_t *claim_at(const shm_geometry *geometry, shm_mailbox *mailbox, uint64_t position)
{
    return (_Atomic uint64_t *)(void *)((char *)mailbox + geometry->claims_offset) +
           (position & (geometry->slot_count - 1));
}

static char *bytes_at(const shm_geometry *geometry, shm_mailbox *mailbox, uint64_t position)
{
    return (char *)mailbox + geometry->ring_offset + (position & (geometry->slot_count - 1)) * geometry->slot_size;
}

/* The first position with no claim, and the old word there. */
static uint64_t find_tail(const shm_link *link, uint64_t *old)
{
    const shm_geometry *geometry = &link->transport->geometry;
    uint64_t position = atomic_load_explicit(&link->mailbox->ring_tail, memory_order_acquire);
    for (;;) {
        *old = atomic_load_explicit(claim_at(geometry, link->mailbox, position), memory_order_acquire);
        const int32_t lead = lead_of(geometry, *old, position);
        if (lead < 0)
            return position;
        /* A hint that the ring has lapped is of no use, but the head is the start of a frame too. */
        position = lead == 0 ? position + slots_for(geometry, size_of(*old))
                             : atomic_load_explicit(&link->mailbox->ring_head, memory_order_acquire);
    }
}

static bool has_room_up_to(shm_link *link, uint64_t end)
{
    if (end > link->ring_limit)
        link->ring_limit = atomic_load_explicit(&link->mailbox->ring_head, memory_order_acquire) +
                           link->transport->geometry.slot_count;
    return end <= link->ring_limit;
}

/* A sender to many finds none of these in its caches or its TLB. The tail is mostly on the same pages as last time. */
void shm_ring_prefetch(const shm_link *link)
{
    const shm_geometry *geometry = &link->transport->geometry;
    __builtin_prefetch(&link->mailbox->ring_tail);
    __builtin_prefetch(claim_at(geometry, link->mailbox, link->ring_end));
    __builtin_prefetch(bytes_at(geometry, link->mailbox, link->ring_end));
}

bool shm_ring_has_room(shm_link *link, size_t size)
{
    uint64_t old;
    return has_room_up_to(link, find_tail(link, &old) + slots_for(&link->transport->geometry, size));
}

cp_status shm_ring_send(shm_link *link, const struct iovec *pieces, int count, size_t size)
{
    shm_transport *transport = link->transport;
    const shm_geometry *geometry = &transport->geometry;
    const uint32_t slots = slots_for(geometry, size);
    for (uint64_t attempt = 0; attempt < transport->claim_attempts; attempt++) {
        uint64_t old;
        const uint64_t position = find_tail(link, &old);
        if (!has_room_up_to(link, position + slots)) {
            transport->stats[SHM_STAT_full]++;
            return CP_RETRY;
        }
        _Atomic uint64_t *claim = claim_at(geometry, link->mailbox, position);
        const uint32_t lap = lap_at(geometry, position);
        if (!atomic_compare_exchange_strong(claim, &old, make_claim(lap, transport->me, size, CLAIMED))) {
            transport->stats[SHM_STAT_claims_lost]++;
            continue;
        }
        /* Every sender would fault on every page. A read maps the cleared ones around it too. */
        if (link->ring_end < geometry->slot_count && position > MAPPED_FROM_SLOT)
            (void)*(const volatile char *)bytes_at(geometry, link->mailbox, position);
        link->ring_end = position + slots;
        atomic_store_explicit(&link->mailbox->ring_tail, link->ring_end, memory_order_release);
        /* No word may grow so old that its lap seems new again. */
        for (uint64_t inner = position + 1; inner < link->ring_end; inner++)
            atomic_store_explicit(claim_at(geometry, link->mailbox, inner),
                                  make_claim(lap_at(geometry, inner), 0, 0, UNUSED), memory_order_release);
        shm_gather(bytes_at(geometry, link->mailbox, position), pieces, count);
        atomic_store_explicit(claim, make_claim(lap, transport->me, size, FILLED), memory_order_release);
        shm_wake(link);
        return CP_OK;
    }
    transport->stats[SHM_STAT_claims_given_up]++;
    return CP_RETRY;
}

/* The claim at the head if it can be passed: filled, or its sender dead. Otherwise 0. */
static inline uint64_t next_claim(const shm_transport *transport)
{
    const shm_geometry *geometry = &transport->geometry;
    const uint64_t claim =
        atomic_load_explicit(claim_at(geometry, transport->mailbox, transport->ring_head), memory_order_acquire);
    if (SHM_LIKELY(lead_of(geometry, claim, transport->ring_head) != 0))
        return 0;
    return state_of(claim) == FILLED || transport->members[member_of(claim)].dead ? claim : 0;
}

bool shm_ring_has_work(const shm_transport *transport)
{
    return next_claim(transport) != 0;
}

static void count_towards_lane(shm_transport *transport, unsigned index, uint32_t slots)
{
    shm_member *member = &transport->members[index];
    if (member->has_lane || transport->offered_lanes == transport->geometry.lane_count)
        return;
    if (member->ring_slots + slots < transport->lane_threshold) {
        member->ring_slots += slots;
        return;
    }
    member->ring_slots = 0;
    shm_lane_offer(transport, index);
}

static __attribute__((noinline)) int drain(shm_transport *transport)
{
    const shm_geometry *geometry = &transport->geometry;
    const uint64_t stop = transport->ring_head + transport->max_polls;
    int frames = 0;
    for (uint64_t claim; transport->ring_head < stop && (claim = next_claim(transport)); frames++) {
        const uint32_t slots = slots_for(geometry, size_of(claim));
        if (state_of(claim) == FILLED) {
            transport->stats[SHM_STAT_ring_frames]++;
            transport->stats[SHM_STAT_ring_slots] += slots;
            count_towards_lane(transport, member_of(claim), slots);
            transport->deliver(transport->context, transport->context->neighbours[member_of(claim)],
                               bytes_at(geometry, transport->mailbox, transport->ring_head), size_of(claim));
        } else {
            transport->stats[SHM_STAT_slots_reclaimed] += slots;
        }
        if (transport->ring_head < MAPPED_FROM_SLOT && transport->ring_head + slots >= MAPPED_FROM_SLOT)
            madvise(transport->mailbox, shm_min(geometry->lanes_offset, SHM_MAPPED_AHEAD_MAX), MADV_POPULATE_WRITE);
        transport->ring_head += slots;
        atomic_store_explicit(&transport->mailbox->ring_head, transport->ring_head, memory_order_release);
    }
    if (frames)
        shm_made_room(transport);
    return frames;
}

int shm_ring_poll(shm_transport *transport)
{
    return SHM_UNLIKELY(next_claim(transport)) ? drain(transport) : 0;
}
