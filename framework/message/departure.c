/* For a host that has to know that a message needs no more progress from its sender. */
#include "message/internal.h"

#include <stdckdint.h>

CP_HOT_INLINE cp_status measure(const struct iovec *pieces, size_t count, size_t *size)
{
    if (CP_UNLIKELY(count && !pieces))
        return cp_fail(CP_ERR_ARGUMENT, "cp_am_send_now has no list of %zu pieces", count);
    for (size_t i = 0; i < count; i++) {
        if (CP_UNLIKELY(pieces[i].iov_len && !pieces[i].iov_base))
            return cp_fail(CP_ERR_ARGUMENT, "piece %zu is NULL but has a size", i);
        if (CP_UNLIKELY(ckd_add(size, *size, pieces[i].iov_len)))
            return cp_fail(CP_ERR_ARGUMENT, "the payload is larger than any object");
    }
    return CP_OK;
}

/* Only a frame in the component's own memory is sure to leave once it is built. */
CP_HOT_INLINE char *claim_lent(cp_peer *peer, unsigned lane, size_t span)
{
    if (CP_UNLIKELY(peer->cursor))
        cp_channel_send_frame(peer);
    if (CP_UNLIKELY(peer->obstacles || peer->credit[lane] <= 0 ||
                    !cp_channel_borrow_frame(peer, peer->port->envelope_size + span)))
        return nullptr;
    return cp_channel_claim(peer, lane, span, false);
}

CP_HOT_INLINE cp_status send_now(cp_endpoint *endpoint, cp_peer *peer, unsigned handler, const struct iovec *pieces,
                                 size_t count)
{
    size_t size = 0;
    cp_status status = measure(pieces, count, &size);
    if (CP_LIKELY(status == CP_OK))
        status = cp_peer_ready(peer);
    if (CP_UNLIKELY(status != CP_OK))
        return status;
    if (CP_UNLIKELY(!peer->ops->reserve))
        return cp_fail(CP_ERR_UNSUPPORTED, "the link to rank %d cannot promise that a message leaves", peer->rank);
    const cp_messages *messages = endpoint->device->messages;
    const unsigned lane =
        CP_UNLIKELY(messages->has_progress_lane) ? cp_message_lane(messages, &(cp_am){}) : CP_LANE_USER;
    char *room = size <= peer->fragment_max ? claim_lent(peer, lane, sizeof(cp_record) + cp_align8(size)) : nullptr;
    if (CP_UNLIKELY(!room))
        return CP_RETRY;
    const cp_record record = cp_record_sized(cp_message_record(endpoint, endpoint->index, handler, lane), 0, size);
    room = cp_record_begin(room, record, nullptr, 0);
    for (size_t i = 0; i < count; room += pieces[i++].iov_len)
        cp_copy(room, pieces[i].iov_base, pieces[i].iov_len);
    cp_channel_send_frame(peer);
    cp_count_sent(peer, size);
    return CP_OK;
}

cp_status cp_am_send_now(cp_endpoint *endpoint, int rank, unsigned handler, const struct iovec *pieces, size_t count)
{
    if (CP_UNLIKELY(!endpoint))
        return cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
    if (CP_UNLIKELY(handler >= CP_HANDLERS))
        return cp_fail(CP_ERR_ARGUMENT, "handler id %u is above %d", handler, CP_HANDLERS - 1);
    cp_device *device = endpoint->device;
    cp_status status = cp_device_enter(device);
    if (CP_UNLIKELY(status != CP_OK))
        return status;
    status = CP_LIKELY((unsigned)rank < (unsigned)device->size)
                 ? send_now(endpoint, cp_channel_peer(device->channel, rank), handler, pieces, count)
                 : cp_device_check_rank(device, rank);
    cp_device_leave(device);
    return status;
}

static cp_status peer_sent(const cp_peer *peer)
{
    if (peer && peer->failed)
        return cp_peer_error(peer);
    if (!peer || !peer->link)
        return CP_OK;
    const bool is_here = peer->obstacles || peer->cursor || peer->in_flight;
    return is_here || peer->tagged_copies || cp_requests_hold_a_copy(peer) ? CP_RETRY : CP_OK;
}

cp_status cp_peer_sent(cp_device *device, int rank)
{
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_device_check_rank(device, rank);
    if (status == CP_OK)
        status = peer_sent(device->channel->peers[rank]);
    cp_device_leave(device);
    return status;
}
