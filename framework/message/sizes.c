#include "message/sizes.h"

#include "memory/memory.h"

/* A stream's rendezvous do not overlap, so they pay only from this size. */
enum { STREAMED_MAPPED_MIN = 24 << 10 };

/* When many neighbours take turns on the cores, each that finds a shared queue full has wasted a turn. */
enum { THRONGED_MIN = 48 << 10 };

size_t cp_large_min(const cp_peer *peer)
{
    const cp_messages *messages = peer->device->messages;
    return cp_max(messages->rendezvous_min ? messages->rendezvous_min : peer->link->rendezvous_min,
                  messages->eager_max + 1);
}

/* The payload itself may count as outstanding already. */
static bool streams_into_a_throng(const cp_peer *peer, size_t size, unsigned flags)
{
    const cp_device *device = peer->device;
    return size >= THRONGED_MIN &&
           ((flags & CP_MORE) || peer->obstacles || peer->announced.first || device->outstanding > 1) &&
           cp_selection_is_thronged(device->selection);
}

bool cp_is_large(const cp_peer *peer, const void *payload, size_t size, unsigned flags)
{
    const cp_messages *messages = peer->device->messages;
    if (size >= cp_large_min(peer))
        return true;
    if (!(peer->port->transport->flags & CP_TRANSPORT_ADDRESSED) || messages->rendezvous_min ||
        size <= messages->eager_max)
        return false;
    return streams_into_a_throng(peer, size, flags) ||
           ((size >= STREAMED_MAPPED_MIN || !cp_is_streaming(peer, flags)) &&
            cp_memory_is_shared(peer->device->memory, payload, size));
}
