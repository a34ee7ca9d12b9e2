/* Which way a payload of a given size takes to a peer, which is ready: one record, fragments, or a rendezvous. */
#ifndef CP_MESSAGE_SIZES_H
#define CP_MESSAGE_SIZES_H

#include "message/message.h"

/* From this size a payload is worth asking for first. */
size_t cp_large_min(const cp_peer *peer);

/* The same for one payload, posted with those flags. A neighbour takes allocated memory in one copy. */
bool cp_is_large(const cp_peer *peer, const void *payload, size_t size, unsigned flags);

/* Among ranks that take turns on the cores, about half of the payloads come before their receives. Above this size a
 * rendezvous costs less than keeping one meanwhile. */
enum { CP_EARLY_MAX = 32 << 10 };

/* Whether a payload may be left with its sender for that reason, given that this pays from such a crowd. */
bool cp_waits_in_crowd(const cp_peer *peer, size_t size, int crowd);

/* A stream is a batch, or payloads with no frame from the peer between them. cp_note_medium follows each. */
static inline bool cp_is_streaming(const cp_peer *peer, unsigned flags)
{
    return (flags & CP_MORE) || peer->next_frame_after_medium > peer->stats.frames_received;
}

static inline void cp_note_medium(cp_peer *peer)
{
    peer->next_frame_after_medium = peer->stats.frames_received + 1;
}

/* Small fragments let the two copies of one payload overlap. In a stream those of successive payloads do, and fewer
 * records cost less. */
static inline size_t cp_uncut_max(const cp_peer *peer, unsigned flags)
{
    return (flags & CP_POST_UNCUT) || cp_is_streaming(peer, flags) ? peer->record_max : peer->fragment_max;
}

/* Linux hands a network up to 64 KiB at a time, less headers. A frame just above that costs a second packet, which on
 * TCP is a third more time. */
enum { CP_PACKET_PAYLOAD = 63 << 10 };

/* The size of the pieces of a payload that does not fit one. */
static inline size_t cp_cut_size(const cp_peer *peer, unsigned flags)
{
    const size_t most = cp_uncut_max(peer, flags);
    return peer->port->transport->flags & CP_TRANSPORT_NETWORK ? cp_min(most, CP_PACKET_PAYLOAD) : most;
}

/* The largest payload that is not cut. Two fragments overlap too little to pay for the second. */
static inline size_t cp_whole_max(const cp_peer *peer, unsigned flags)
{
    return cp_min(cp_max(cp_uncut_max(peer, flags), peer->fragment_max / 2 * 3), peer->record_max);
}

#endif
