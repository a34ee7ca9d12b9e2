/* What this folder's files share with each other. The device's lock is held. */
#ifndef CP_COMPOSE_INTERNAL_H
#define CP_COMPOSE_INTERNAL_H

#include "compose/compose.h"
#include "memory/pool.h"
#include "rma/rma.h"

#include <commparams/prepared.h>

typedef enum cp_wra_mode { CP_WRA_AUTO, CP_WRA_AM, CP_WRA_PUT, CP_WRA_RGET } cp_wra_mode;

typedef struct cp_composer {
    cp_device *device;
    cp_wra_mode wra_mode;
    cp_pool headers;
    bool headers_use_malloc;
    size_t pooled_in_flight; /* Buffers of the payload pool that come back with no call of the user's. */
    cp_chain *open_messages;
    cp_completion *send_ended, *put_ended;
    cp_peer_watcher watcher;
} cp_composer;

/* A checked message with a contiguous payload, and where it goes. */
typedef struct cp_parcel {
    cp_endpoint *endpoint;
    cp_am am;
    const int *ranks;
    int count;
    cp_buffer buffer;     /* If the payload is the library's. A post that takes it over makes this none. */
    cp_packer *packer;    /* If that buffer has yet to be filled. */
    cp_strategy strategy; /* Set by the post. */
} cp_parcel;

/* post.c */

/* Checks all but the rank, and gives the payload's whole size. */
cp_status cp_compose_check(const cp_device *device, const cp_am *am, bool is_lent, size_t *size);

/* May block for a buffer. */
cp_status cp_compose_take_buffer(cp_composer *composer, size_t size, unsigned flags, cp_buffer *buffer);

/* The same for a copy that the library makes. If open messages have the whole pool, it goes on the heap. */
cp_status cp_compose_take_for_copy(cp_parcel *parcel, size_t size);

/* Packs the first `size` bytes of a payload that is not contiguous, and posts. */
cp_status cp_compose_pack_and_post(cp_parcel *parcel, size_t size);

/* Reads the caller's structure. */
cp_status cp_compose_read(const cp_am *given, cp_am *am);

static inline bool cp_am_is_scattered(const cp_am *am)
{
    return am->blocks > 1 || am->piece_count;
}

/* Of a message with no destination that leaves at once. The strategy after it is that of one that is queued. */
static inline cp_strategy cp_strategy_carried(size_t size)
{
    return size ? CP_STRATEGY_MEDIUM_IMMEDIATE : CP_STRATEGY_SHORT_IMMEDIATE;
}

/* The short way of a checked message that is small and contiguous, and asks for nothing but to be sent. Returns false,
 * having done nothing, if it is shut. The caller counts the strategy. */
CP_HOT_INLINE bool cp_compose_put_at_once(cp_endpoint *endpoint, const cp_am *am, size_t size)
{
    cp_peer *peer = endpoint->peers[am->rank];
    const unsigned lane = CP_LANE_USER + am->priority, flags = am->flags | endpoint->implied_flags;
    if (CP_UNLIKELY(am->flags > (CP_MORE | CP_TRY) || size >= endpoint->short_limit || am->remote_completion ||
                    am->blocks || am->piece_count || am->destination || !peer || peer->obstacles ||
                    size > peer->fragment_max ||
                    !cp_channel_put(peer, lane, cp_message_record(endpoint, (unsigned)am->endpoint, am->handler, lane),
                                    am->header, am->header_size, am->payload, size, flags)))
        return false;
    cp_count_sent(peer, size);
    return true;
}

/* outgoing.c */
cp_status cp_outgoing_setup(cp_composer *composer);
cp_status cp_parcel_post(cp_parcel *parcel);

/* What posting `size` bytes now would come to. The peer is ready. */
cp_strategy cp_strategy_for(const cp_parcel *parcel, cp_peer *peer, size_t size, unsigned lane);

/* prepared.c */
size_t cp_open_message_size(void);
void cp_open_messages_free(cp_composer *composer);

#endif
