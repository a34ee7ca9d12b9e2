#include "message/sizes.h"

#include "memory/memory.h"

/* From these sizes a rendezvous pays for allocated memory. Those of a stream do not overlap. */
enum { MAPPED_MIN = 12 << 10, STREAMED_MAPPED_MIN = 24 << 10 };

/* When many neighbours take turns on the cores, each that finds a shared queue full has wasted a turn. */
enum { CROWDED_STREAM_MIN = 48 << 10 };

size_t cp_large_min(const cp_peer *peer)
{
    const cp_messages *messages = peer->device->messages;
    return cp_max(messages->rendezvous_min ? messages->rendezvous_min : peer->link->rendezvous_min,
                  messages->eager_max + 1);
}

/* Whether size alone does not decide, since the peer can take a payload in one copy and no size is prescribed. */
static bool may_be_large(const cp_peer *peer, size_t size)
{
    const cp_messages *messages = peer->device->messages;
    return (peer->port->transport->flags & CP_TRANSPORT_ADDRESSED) && !messages->rendezvous_min &&
           size > messages->eager_max;
}

bool cp_waits_in_crowd(const cp_peer *peer, size_t size, int crowd)
{
    return may_be_large(peer, size) && cp_selection_crowd(peer->device->selection) >= crowd;
}

/* The payload itself may count as outstanding already. */
static bool streams_into_a_crowd(const cp_peer *peer, size_t size, unsigned flags)
{
    return size >= CROWDED_STREAM_MIN &&
           ((flags & CP_MORE) || peer->obstacles || peer->announced.first || peer->device->outstanding > 1) &&
           cp_waits_in_crowd(peer, size, CP_CROWD_FOR_STREAMS);
}

/* A rendezvous with a neighbour gains most on bytes that stay in the caches where they are. So fresh ones disregard a
 * link's advice to start it sooner. They start it later if their sender is not about to compute, and has so few
 * neighbours that a buffer for each is little memory. */
static bool is_better_cut(const cp_peer *peer, size_t size, unsigned flags)
{
    enum { FEW = 16, LATER = 4 };
    if (!(flags & CP_POST_FRESH) || !may_be_large(peer, size))
        return false;
    const bool is_later =
        (flags & (CP_MORE | CP_POST_AWAITED)) && cp_selection_neighbour_count(peer->device->selection) <= FEW;
    return size / (is_later ? LATER : 1) < peer->first_rendezvous_min;
}

bool cp_is_large(const cp_peer *peer, const void *payload, size_t size, unsigned flags)
{
    return (size >= cp_large_min(peer) && !is_better_cut(peer, size, flags)) ||
           streams_into_a_crowd(peer, size, flags) ||
           (may_be_large(peer, size) && size >= (cp_is_streaming(peer, flags) ? STREAMED_MAPPED_MIN : MAPPED_MIN) &&
            cp_memory_is_shared(peer->device->memory, payload, size));
}
