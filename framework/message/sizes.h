/* Which way a payload of a given size takes to a peer, which is ready: one record, fragments, or a rendezvous. */
#ifndef CP_MESSAGE_SIZES_H
#define CP_MESSAGE_SIZES_H

#include "message/message.h"

/* For a buffer of the library's. One that goes to a neighbour in fragments is free again for the next message while it
 * is still in cache. */
bool cp_prefers_fragments(const cp_peer *peer, size_t size);

/* From this size a payload is worth asking for first. */
size_t cp_large_min(const cp_peer *peer);

/* The same for one payload, posted with those flags. */
bool cp_is_large(const cp_peer *peer, const void *payload, size_t size, unsigned flags);

/* Whether a payload that is not large should still be announced if it cannot all leave now, so that a neighbour can
 * take it while this rank computes. */
bool cp_is_worth_fetching(const cp_peer *peer, size_t size);

/* The same for a message that is posted now. `may_leave` says that its sender need not wait for it. */
bool cp_is_better_fetched(const cp_peer *peer, unsigned lane, size_t size, bool may_leave);

/* At the receiver of an offer or announcement, whose sender may have lacked the credit for a shorter way. */
void cp_widen_unless_large(cp_peer *peer, cp_record record, size_t size);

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
static inline size_t cp_piece_max(const cp_peer *peer, unsigned flags)
{
    return cp_is_streaming(peer, flags) ? peer->record_max : peer->fragment_max;
}

/* The largest payload that is not cut. Two fragments overlap too little to pay for the second. */
static inline size_t cp_whole_max(const cp_peer *peer, unsigned flags)
{
    return cp_min(cp_max(cp_piece_max(peer, flags), peer->fragment_max / 2 * 3), peer->record_max);
}

#endif
