#include "message/sizes.h"

#include "memory/memory.h"

/* A stream's rendezvous do not overlap, so between neighbours they pay only from these sizes: in allocated memory,
 * which is copied once, and in any other. */
enum { STREAMED_MAPPED_MIN = 24 << 10, STREAMED_MIN = 256 << 10 };

/* When ranks take turns on a core, a rendezvous costs two turns, and fragments one whenever the link fills. */
enum { CROWDED_MIN = 256 << 10 };

static bool is_neighbour(const cp_peer *peer)
{
    return peer->port->transport->flags & CP_TRANSPORT_ADDRESSED;
}

/* Whether rendezvous_min leaves the choice to the rules for neighbours. */
static bool adapts(const cp_peer *peer)
{
    return is_neighbour(peer) && !peer->device->messages->rendezvous_min;
}

bool cp_prefers_fragments(const cp_peer *peer, size_t size)
{
    return !peer->device->messages->rendezvous_min && size < peer->link->rendezvous_min * (is_neighbour(peer) ? 4 : 1);
}

size_t cp_large_min(const cp_peer *peer)
{
    const cp_messages *messages = peer->device->messages;
    const size_t advised = peer->device->crowded && is_neighbour(peer) ? CROWDED_MIN : peer->link->rendezvous_min;
    return cp_max(messages->rendezvous_min ? messages->rendezvous_min : advised, messages->eager_max + 1);
}

bool cp_is_large(const cp_peer *peer, const void *payload, size_t size, unsigned flags)
{
    if (!adapts(peer))
        return size >= cp_large_min(peer);
    const bool streams = cp_is_streaming(peer, flags);
    return (size >= cp_large_min(peer) && (!streams || size >= STREAMED_MIN)) ||
           (size > peer->device->messages->eager_max && (!streams || size >= STREAMED_MAPPED_MIN) &&
            cp_memory_is_shared(peer->device->memory, payload, size));
}

bool cp_is_worth_fetching(const cp_peer *peer, size_t size)
{
    return size >= STREAMED_MIN && adapts(peer);
}

bool cp_is_better_fetched(const cp_peer *peer, unsigned lane, size_t size, bool may_leave)
{
    /* Behind an announcement, fragments would be copied once more to wait. */
    return cp_is_worth_fetching(peer, size) &&
           (peer->announced.first || (may_leave && (peer->obstacles || peer->credit[lane] < (int64_t)size)));
}

void cp_widen_unless_large(cp_peer *peer, cp_record record, size_t size)
{
    if (cp_peer_ready(peer) == CP_OK && size < cp_large_min(peer))
        cp_channel_widen_for(peer, cp_record_lane(record), size);
}
