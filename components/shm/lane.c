/* Lanes: a busy sender's own way to one receiver, with no locked instruction on either side.
 *
 * A frame's size is its ready mark, and shares a cache line with its first bytes. The producer zeroes the place of the
 * next size before it publishes a frame, so the consumer never mistakes old data for one. */
#include "shm.h"

enum {
    MARK_SIZE = sizeof(uint64_t),
    LINE = 64,
    ALIGNMENT = 32, /* A frame of one small message never straddles two cache lines. */
    /* After a small frame the producer clears this far ahead, so that the next one need not wait for a second line. */
    CLEAR_AHEAD = 512,
    FETCH_AHEAD = CLEAR_AHEAD + 256,
    SMALL_FRAME = 128,
    /* In a stream of frames up to this size, the producer asks for the next frame's lines, but for those that the
     * consumer reads ahead. Stores would ask for them one after another. */
    FETCHED_FRAME = 1100,
    CONSUMERS_LEAD = 192,
    PUBLICATIONS_A_LAP = 8
};

/* A frame that needs most of a line ends on one, so that the next like it takes one line and not two. */
static inline uint64_t end_of(uint64_t start, size_t size)
{
    const size_t span = shm_round_up(MARK_SIZE + size, ALIGNMENT);
    return span == LINE ? shm_round_up(start + span, LINE) : start + span;
}

static inline _Atomic uint64_t *mark_at(shm_lane *lane, size_t mask, uint64_t position)
{
    return (_Atomic uint64_t *)(void *)(lane->bytes + (position & mask));
}

static inline void prefetch_to_write(const void *line)
{
#ifdef __x86_64__
    /* The builtin fetches for reading unless the whole build assumes an instruction that is harmless everywhere. */
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static void find_ways_back(shm_transport *transport)
{
    for (unsigned i = 0; i < transport->offered_lanes; i++) {
        shm_link *link = transport->laned;
        while (link && transport->context->neighbours[link->member] != transport->lanes[i].rank)
            link = link->next_laned;
        transport->lanes[i].way_back = link;
    }
}

void shm_lane_forget(shm_link *link)
{
    if (!link->lane)
        return;
    shm_link **place = &link->transport->laned;
    while (*place != link)
        place = &(*place)->next_laned;
    *place = link->next_laned;
    find_ways_back(link->transport);
}

/* Page faults make the first lap several times slower. The consumer's call clears the pages, after which reading maps
 * many at once, and for writing too. A kernel that refuses leaves them to be faulted in, as are those of later lanes: a
 * rank with many senders may use little of each. */
static void map_first_lane(shm_lane *lane, unsigned index, const shm_geometry *geometry, int advice)
{
    if (index == 0)
        madvise(lane, shm_min(geometry->lane_size, SHM_MAPPED_AHEAD_MAX), advice);
}

void shm_lane_offer(shm_transport *transport, unsigned member)
{
    const unsigned index = transport->offered_lanes;
    shm_lane *lane = shm_lane_of(&transport->geometry, transport->mailbox, index);
    if (!shm_domain_reserve(transport, lane, transport->geometry.lane_stride))
        return;
    map_first_lane(lane, index, &transport->geometry, MADV_POPULATE_WRITE);
    transport->members[member].has_lane = true;
    transport->stats[SHM_STAT_lanes]++;
    transport->lanes[index] = (shm_inbound_lane){.next_mark = mark_at(lane, 0, 0),
                                                 .lane = lane,
                                                 .publish_at = transport->geometry.lane_size / PUBLICATIONS_A_LAP,
                                                 .rank = transport->context->neighbours[member]};
    transport->mailbox->lane_owner[index] = (uint16_t)member;
    atomic_store_explicit(&transport->mailbox->lanes_offered, ++transport->offered_lanes, memory_order_release);
    find_ways_back(transport);
}

/* Moves to a lane if the receiver has offered one. It opens once the receiver has passed our last frame in the ring. */
static __attribute__((noinline)) bool accept_offer(shm_link *link)
{
    const shm_geometry *geometry = &link->transport->geometry;
    shm_ring_prefetch(link);
    const unsigned offered = atomic_load_explicit(&link->mailbox->lanes_offered, memory_order_acquire);
    for (; link->lanes_seen < offered; link->lanes_seen++) {
        if (link->mailbox->lane_owner[link->lanes_seen] != link->transport->me)
            continue;
        link->lane = shm_lane_of(geometry, link->mailbox, link->lanes_seen);
        map_first_lane(link->lane, link->lanes_seen, geometry, MADV_POPULATE_READ);
        link->lane_mask = geometry->lane_size - 1;
        link->lane_limit = geometry->lane_size;
        link->lane_cleared = ALIGNMENT;
        link->base.gather_min = SHM_GATHER_MIN_NEAR;
        atomic_store_explicit(&link->lane->opens_at, link->ring_end + 1, memory_order_release);
        link->next_laned = link->transport->laned;
        link->transport->laned = link;
        find_ways_back(link->transport);
        return true;
    }
    return false;
}

/* The consumer has written its position since it was last read, so reading it shows how far away the consumer is. */
static __attribute__((noinline)) void renew_limit(shm_link *link)
{
    int64_t (*const now)(void) = link->transport->context->services->now;
    const int64_t before = now(), start = now();
    const uint64_t limit = atomic_load_explicit(&link->lane->consumed, memory_order_acquire) + link->lane_mask + 1;
    if (limit == link->lane_limit)
        return;
    link->lane_limit = limit;
    shm_pace_note_reading(link, now() - start - (start - before));
}

static inline bool has_room(shm_link *link, size_t size)
{
    const uint64_t end = end_of(link->lane_tail, size) + ALIGNMENT;
    if (SHM_UNLIKELY(end > link->lane_limit))
        renew_limit(link);
    return end <= link->lane_limit;
}

bool shm_lane_has_room(shm_link *link, size_t size)
{
    return has_room(link, size);
}

void *shm_reserve(cp_link *base, size_t size)
{
    shm_link *link = (shm_link *)base;
    if ((SHM_UNLIKELY(!link->lane) && !accept_offer(link)) || !has_room(link, size))
        return nullptr;
    link->lane_is_lent = true;
    if (SHM_UNLIKELY(size >= SHM_PACED_FRAME))
        shm_pace_begin_frame(link);
    return link->lane->bytes + (link->lane_tail & link->lane_mask) + MARK_SIZE;
}

static inline __attribute__((always_inline)) void publish(shm_link *link, size_t size, uint32_t kind)
{
    shm_lane *lane = link->lane;
    const size_t mask = link->lane_mask;
    const uint64_t end = end_of(link->lane_tail, size);
    uint64_t cleared = link->lane_cleared;
    if (end >= cleared) {
        atomic_store_explicit(mark_at(lane, mask, end), 0, memory_order_relaxed);
        cleared = end + ALIGNMENT;
    }
    atomic_store_explicit(mark_at(lane, mask, link->lane_tail), (uint64_t)link->seen_of_peer << 32 | kind | size,
                          memory_order_release);
    link->lane_tail = end;
    if ((++link->frames_since_seen > 2 || SHM_UNLIKELY(size > SMALL_FRAME)) && size <= FETCHED_FRAME) {
        const uint64_t from = shm_round_up(end + (size > SMALL_FRAME ? LINE : CONSUMERS_LEAD), LINE);
        for (uint64_t at = from; at < shm_min(from + size, link->lane_limit); at += LINE)
            prefetch_to_write(mark_at(lane, mask, at));
    }
    if (size <= SMALL_FRAME)
        for (const uint64_t goal = shm_min(end + CLEAR_AHEAD, link->lane_limit); cleared < goal; cleared += ALIGNMENT)
            atomic_store_explicit(mark_at(lane, mask, cleared), 0, memory_order_relaxed);
    /* Stores complete in order, so in a stream of small frames each would wait for a line that is to be cleared. */
    if (size <= SMALL_FRAME && link->frames_since_seen > 2 && end + FETCH_AHEAD < link->lane_limit)
        prefetch_to_write(mark_at(lane, mask, end + FETCH_AHEAD));
    link->lane_cleared = cleared;
    link->transport->look = link->frames_since_seen == 1 && size <= SMALL_FRAME ? SHM_LOOK_FIRST : SHM_LOOK_PLAIN;
    if (SHM_UNLIKELY(size >= SHM_PACED_FRAME))
        shm_pace_end_frame(link, size);
    shm_wake(link);
}

void shm_commit(cp_link *base, size_t size)
{
    shm_link *link = (shm_link *)base;
    link->lane_is_lent = false;
    if (SHM_LIKELY(size))
        publish(link, size, 0);
    else
        link->lane_cleared = link->lane_tail + ALIGNMENT;
}

/* Frames that wait for room go first. */
char *shm_lane_room_for_piece(shm_link *link, size_t size)
{
    if (link->lane_is_lent || link->refused_size)
        return nullptr;
    char *room = shm_reserve(&link->base, size);
    link->lane_is_lent = false;
    return room;
}

void shm_lane_send_piece(shm_link *link, size_t size)
{
    publish(link, size, SHM_PIECE);
}

static __attribute__((noinline)) void open_accepted_lanes(shm_transport *transport)
{
    for (unsigned i = transport->open_lanes; i < transport->offered_lanes; i++) {
        const shm_inbound_lane inbound = transport->lanes[i];
        const uint64_t opens_at = atomic_load_explicit(&inbound.lane->opens_at, memory_order_acquire);
        if (opens_at && transport->ring_head >= opens_at - 1) {
            transport->lanes[i] = transport->lanes[transport->open_lanes];
            transport->lanes[transport->open_lanes++] = inbound;
        }
    }
}

bool shm_lanes_have_work(shm_transport *transport)
{
    open_accepted_lanes(transport);
    for (unsigned i = 0; i < transport->open_lanes; i++)
        if (atomic_load_explicit(transport->lanes[i].next_mark, memory_order_relaxed))
            return true;
    return false;
}

/* Asks for all lines of a batch at once. What follows one is left alone, since its producer is about to write there. */
static inline void read_ahead(const char *frame, size_t size, const void *next_mark, const void *later_mark)
{
    if (SHM_UNLIKELY(size > SMALL_FRAME) && size <= FETCHED_FRAME) {
        for (size_t at = LINE - MARK_SIZE; at < size; at += LINE)
            __builtin_prefetch(frame + at);
        return;
    }
    __builtin_prefetch(next_mark);
    __builtin_prefetch(later_mark);
}

static __attribute__((noinline)) void publish_position(shm_transport *transport, shm_inbound_lane *inbound)
{
    inbound->publish_at = inbound->position + transport->geometry.lane_size / PUBLICATIONS_A_LAP;
    atomic_store_explicit(&inbound->lane->consumed, inbound->position, memory_order_release);
    shm_made_room(transport);
}

static inline __attribute__((always_inline)) void take_frame(shm_transport *transport, shm_inbound_lane *inbound,
                                                             uint32_t kind_and_size)
{
    const size_t size = kind_and_size & ~SHM_PIECE, mask = transport->geometry.lane_size - 1;
    const char *frame = (const char *)inbound->next_mark + MARK_SIZE;
    const uint64_t position = inbound->position = end_of(inbound->position, size);
    inbound->next_mark = mark_at(inbound->lane, mask, position);
    if (SHM_LIKELY(inbound->way_back)) {
        inbound->way_back->seen_of_peer = (uint32_t)position;
        inbound->way_back->frames_since_seen = 0;
    }
    read_ahead(frame, size, inbound->next_mark, mark_at(inbound->lane, mask, position + 128));
    if (SHM_UNLIKELY(kind_and_size & SHM_PIECE))
        shm_transfer_take_piece(transport, frame, size);
    else
        transport->deliver(transport->context, inbound->rank, frame, size);
    transport->stats[SHM_STAT_lane_frames]++;
    if (SHM_UNLIKELY(inbound->position >= inbound->publish_at))
        publish_position(transport, inbound);
}

/* The mark of the lane's next frame, or 0 if it has none or the poll is to end. */
static inline uint64_t next_to_take(const shm_transport *transport, const shm_inbound_lane *inbound)
{
    return transport->base.wait_is_over && !transport->takes_last_frames
               ? 0
               : atomic_load_explicit(inbound->next_mark, memory_order_acquire);
}

/* Takes the frame with that mark and those after it, until `frames` reaches the limit, and returns that count. */
static __attribute__((noinline)) int take_frames(shm_transport *transport, shm_inbound_lane *inbound, uint64_t mark,
                                                 int frames)
{
    for (; mark && (size_t)frames < transport->max_polls; frames++, mark = next_to_take(transport, inbound))
        take_frame(transport, inbound, (uint32_t)mark);
    return frames;
}

/* A lone small frame, as in an exchange, takes no loop. */
static inline int drain(shm_transport *transport, shm_inbound_lane *inbound, uint64_t mark)
{
    transport->base.wait_is_over = false;
    if ((uint32_t)mark > SMALL_FRAME)
        return take_frames(transport, inbound, mark, 0);
    /* The answer's line takes as long to come as this frame does to be handled. But the peer must not lose that line
     * while it has yet to read our last frame there. */
    const shm_link *back = inbound->way_back;
    if (SHM_LIKELY(back && back->frames_since_seen == 1 && mark >> 32 == (uint32_t)back->lane_tail))
        prefetch_to_write(mark_at(back->lane, back->lane_mask, back->lane_tail));
    take_frame(transport, inbound, (uint32_t)mark);
    mark = next_to_take(transport, inbound);
    return mark ? take_frames(transport, inbound, mark, 1) : 1;
}

int shm_lanes_poll(shm_transport *transport)
{
    if (SHM_UNLIKELY(transport->open_lanes != transport->offered_lanes))
        open_accepted_lanes(transport);
    const shm_look look = transport->look;
    if (look != SHM_LOOK_PLAIN)
        shm_pace_before_look(transport);
    int frames = 0;
    for (shm_inbound_lane *inbound = transport->lanes; inbound < transport->lanes + transport->open_lanes; inbound++) {
        const uint64_t mark = atomic_load_explicit(inbound->next_mark, memory_order_acquire);
        if (mark)
            frames += drain(transport, inbound, mark);
    }
    if (!frames && look == SHM_LOOK_FIRST)
        shm_pace_note_miss(transport);
    return frames;
}
