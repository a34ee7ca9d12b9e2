#include "message/sizes.h"

#include "memory/memory.h"

/* A stream's rendezvous do not overlap, so they pay only from this size. */
enum { STREAMED_MAPPED_MIN = 24 << 10 };

size_t cp_large_min(const cp_peer *peer)
{
    const cp_messages *messages = peer->device->messages;
    return cp_max(messages->rendezvous_min ? messages->rendezvous_min : peer->link->rendezvous_min,
                  messages->eager_max + 1);
}

bool cp_is_large(const cp_peer *peer, const void *payload, size_t size, unsigned flags)
{
    const cp_messages *messages = peer->device->messages;
    return size >= cp_large_min(peer) ||
           ((peer->port->transport->flags & CP_TRANSPORT_ADDRESSED) && !messages->rendezvous_min &&
            size > messages->eager_max && (size >= STREAMED_MAPPED_MIN || !cp_is_streaming(peer, flags)) &&
            cp_memory_is_shared(peer->device->memory, payload, size));
}
