/* The calls that send a message. */
#include "message/internal.h"

#include "device/completion.h"

bool cp_put_medium(cp_peer *peer, cp_record record, const void *header, size_t header_size, const void *payload,
                   size_t size, unsigned flags)
{
    if (peer->obstacles || size > cp_min(peer->device->messages->fp_max, cp_whole_max(peer, flags)) ||
        (!(flags & CP_POST_AT_ONCE) && cp_is_large(peer, payload, size, flags)))
        return false;
    cp_channel_send_credit_along(peer, cp_record_lane(record));
    flags |= flags & CP_POST_HELD ? CP_MORE : 0;
    const bool is_put =
        cp_peer_takes_bulk(peer, size)
            ? cp_channel_put_bulk(peer, cp_record_sized(record, header_size, size), header, payload,
                                  cp_peer_holds(peer, flags))
            : cp_channel_put(peer, cp_record_lane(record), record, header, header_size, payload, size, flags);
    if (is_put)
        cp_note_medium(peer);
    return is_put;
}

/* Fragments for a handler that does not place them cost a third copy. Ranks mostly register alike, so this rank's own
 * handler serves as a guess at the receiver's. */
bool cp_seems_not_to_place(const cp_peer *peer, cp_record record)
{
    const cp_handler *own = cp_handler_of(peer->device->messages, record);
    return own && !own->place;
}

/* A network sends a piece from gather_min without a copy, which takes a request. */
bool cp_message_put_medium(cp_peer *peer, cp_record record, const cp_am *am, unsigned flags)
{
    flags |= cp_seems_not_to_place(peer, record) ? CP_POST_UNCUT | CP_POST_FRESH : 0;
    if ((am->size >= peer->link->gather_min && !cp_peer_takes_bulk(peer, am->size)) ||
        !cp_put_medium(peer, record, am->header, am->header_size, am->payload, am->size, flags))
        return false;
    if (cp_is_counted(record))
        cp_count_sent(peer, am->size);
    return true;
}

cp_status cp_message_post(cp_endpoint *endpoint, const cp_am *am, unsigned lane)
{
    cp_device *device = endpoint->device;
    cp_peer *peer = cp_channel_peer(device->channel, am->rank);
    const cp_status status = cp_peer_ready(peer);
    if (status != CP_OK)
        return status;
    const cp_record record = cp_message_record(endpoint, (unsigned)am->endpoint, am->handler, lane);
    if (am->size > device->messages->unrequested_max || am->size > peer->fragment_max ||
        (am->flags & CP_POST_RENDEZVOUS))
        return !(am->flags & CP_POST_RENDEZVOUS) && cp_message_put_medium(peer, record, am, am->flags)
                   ? CP_OK
                   : cp_request_post(device->messages, peer, record, am, nullptr);
    const cp_status posted =
        cp_channel_post(peer, record, am->header, am->header_size, am->payload, am->size, am->flags);
    if (posted == CP_OK && cp_is_counted(record))
        cp_count_sent(peer, am->size);
    return posted;
}

cp_status cp_message_post_packing(cp_endpoint *endpoint, const cp_am *am, unsigned lane, cp_packer *packer)
{
    return cp_request_post(endpoint->device->messages, endpoint->peers[am->rank],
                           cp_message_record(endpoint, (unsigned)am->endpoint, am->handler, lane), am, packer);
}

unsigned cp_message_lane(const cp_messages *messages, const cp_am *am)
{
    if (CP_UNLIKELY(messages->has_progress_lane) && cp_in_callback())
        return CP_LANE_PROGRESS;
    return CP_LANE_USER + (cp_is_expedited(messages, am) ? messages->priorities - 1 : am->priority);
}

cp_status cp_message_check(const cp_device *device, const cp_am *am, bool is_lent)
{
    switch (cp_message_flaw(device, am, is_lent)) {
    case CP_FLAW_NONE:
        break;
    case CP_FLAW_ENDPOINT:
        return cp_endpoint_check_index(am->endpoint);
    case CP_FLAW_COMPLETION:
        return cp_completion_check(device, am->completion ? am->completion : am->remote_completion, am->flags);
    case CP_FLAW_HANDLER:
        return cp_fail(CP_ERR_ARGUMENT, "handler id %u is above %d", am->handler, CP_HANDLERS - 1);
    case CP_FLAW_FLAGS:
        return cp_fail(CP_ERR_ARGUMENT, "unknown flags 0x%x", am->flags & ~(unsigned)CP_MESSAGE_FLAGS);
    case CP_FLAW_PRIORITY:
        return cp_fail(CP_ERR_ARGUMENT, "priority %u is not below num_priorities, which is %u", am->priority,
                       device->messages->priorities);
    case CP_FLAW_HEADER_SIZE:
        return cp_fail(CP_ERR_ARGUMENT, "a header of %zu bytes is above the limit of %d", am->header_size,
                       CP_HEADER_MAX);
    case CP_FLAW_NULL:
        return cp_fail(CP_ERR_ARGUMENT, "a header or payload is NULL but has a size");
    case CP_FLAW_SIZE:
        return cp_fail(CP_ERR_ARGUMENT, "a payload of %zu bytes is larger than any object", am->size);
    }
    return CP_OK;
}

static cp_status post_signalling(cp_endpoint *endpoint, const cp_am *am, unsigned lane)
{
    const cp_status status = cp_completion_promise(am->completion);
    if (status != CP_OK)
        return status;
    const cp_event event = {.rank = am->rank, .size = am->size, .context = am->context};
    return cp_completion_keep_promise(am->completion, cp_message_post(endpoint, am, lane), &event);
}

cp_status cp_message_post_for_user(cp_endpoint *endpoint, cp_am *am)
{
    const unsigned lane = cp_message_lane(endpoint->device->messages, am);
    am->flags |= endpoint->implied_flags;
    if (CP_LIKELY(!(am->flags & (CP_SIGNAL | CP_UNORDERED))))
        return cp_message_post(endpoint, am, lane);
    const cp_status status = (am->flags & CP_SIGNAL ? post_signalling : cp_message_post)(endpoint, am, lane);
    endpoint->device->stats.sends_expedited += status >= 0 && cp_is_expedited(endpoint->device->messages, am);
    return status;
}

static CP_NOINLINE cp_status send_in_general(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload,
                                             size_t size, unsigned flags)
{
    if (!endpoint)
        return cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
    cp_device *device = endpoint->device;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    cp_am am = {.rank = rank,
                .endpoint = (int)endpoint->index,
                .handler = handler,
                .flags = flags,
                .payload = payload,
                .size = size};
    status = cp_device_check_rank(device, rank);
    if (status == CP_OK)
        status = cp_message_check(device, &am, false);
    if (status == CP_OK)
        status = cp_message_post_for_user(endpoint, &am);
    cp_device_leave(device);
    return status;
}

/* The device is entered and the arguments are good. */
CP_HOT_INLINE bool put_at_once(cp_endpoint *endpoint, cp_peer *peer, unsigned handler, const void *payload, size_t size,
                               unsigned flags)
{
    const cp_record record = endpoint->plain_record | cp_record_with_id(0, handler);
    if (CP_UNLIKELY(!cp_channel_put(peer, CP_LANE_USER, record, nullptr, 0, payload, size, flags)))
        return false;
    cp_count_sent(peer, size);
    return true;
}

CP_HOT_INLINE bool is_words(size_t size)
{
    return CP_LIKELY(size == 8) || size == 16;
}

CP_HOT_INLINE bool add_to_batch(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload, size_t size)
{
    cp_peer *peer = endpoint->peers[(unsigned)rank];
    return CP_LIKELY(peer && cp_channel_can_append(peer, 0, size)) &&
           put_at_once(endpoint, peer, handler, payload, size, CP_MORE);
}

CP_HOT_INLINE bool add_words(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload, size_t size)
{
    return CP_LIKELY(size == 8) ? add_to_batch(endpoint, rank, handler, payload, 8)
                                : add_to_batch(endpoint, rank, handler, payload, 16);
}

static CP_NOINLINE cp_status send_small(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload,
                                        size_t size, unsigned flags)
{
    cp_device *device = endpoint->device;
    if (CP_LIKELY(cp_device_enter(device) == CP_OK)) {
        cp_peer *peer = endpoint->peers[rank];
        const bool sent = peer && !peer->obstacles && size <= peer->fragment_max &&
                          put_at_once(endpoint, peer, handler, payload, size, flags | endpoint->implied_flags);
        cp_device_leave(device);
        if (CP_LIKELY(sent))
            return CP_OK;
    }
    return send_in_general(endpoint, rank, handler, payload, size, flags);
}

static CP_NOINLINE cp_status add_under_lock(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload,
                                            size_t size)
{
    if (CP_LIKELY(cp_lock_try(&endpoint->device->lock))) {
        const bool added = add_words(endpoint, rank, handler, payload, size);
        cp_lock_release(&endpoint->device->lock);
        if (CP_LIKELY(added))
            return CP_OK;
    }
    return send_small(endpoint, rank, handler, payload, size, CP_MORE);
}

static CP_NOINLINE cp_status check_and_send(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload,
                                            size_t size, unsigned flags)
{
    const cp_device *device = endpoint ? endpoint->device : nullptr;
    if (CP_UNLIKELY(!device || (unsigned)rank >= (unsigned)device->size || handler >= CP_HANDLERS ||
                    flags > (CP_MORE | CP_TRY) || size >= endpoint->short_limit || (size && !payload)))
        return send_in_general(endpoint, rank, handler, payload, size, flags);
    if (flags == CP_MORE && is_words(size) && device->shared)
        return add_under_lock(endpoint, rank, handler, payload, size);
    return send_small(endpoint, rank, handler, payload, size, flags);
}

/* The arguments are good, and the device has no lock. */
static CP_NOINLINE cp_status send_words(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload,
                                        size_t size)
{
    cp_peer *peer = endpoint->peers[(unsigned)rank];
    if (!is_words(size))
        unreachable();
    if (CP_UNLIKELY(!peer || cp_peer_holds(peer, endpoint->implied_flags) ||
                    !cp_channel_put_alone(peer, CP_LANE_USER, endpoint->plain_record | cp_record_with_id(0, handler),
                                          nullptr, 0, payload, size)))
        return send_small(endpoint, rank, handler, payload, size, 0);
    cp_count_sent(peer, size);
    return CP_OK;
}

cp_status cp_am_send(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload, size_t size,
                     unsigned flags)
{
    /* Adding a word or two to an open batch needs no call, and so saves no registers. */
    if (CP_LIKELY(endpoint && (unsigned)rank < endpoint->word_ranks && handler < CP_HANDLERS && payload)) {
        if (CP_LIKELY(flags == CP_MORE && is_words(size) && add_words(endpoint, rank, handler, payload, size)))
            return CP_OK;
        if (!flags && is_words(size))
            return send_words(endpoint, rank, handler, payload, size);
    }
    return check_and_send(endpoint, rank, handler, payload, size, flags);
}

cp_status cp_am_reply(const cp_message *request, unsigned handler, const void *header, size_t header_size,
                      const void *payload, size_t size)
{
    if (!request)
        return cp_fail(CP_ERR_ARGUMENT, "cp_am_reply needs the message to answer");
    const cp_device *device = cp_this_thread.dispatching;
    if (!device || !device->open || device->messages->answerable != request)
        return cp_fail(CP_ERR_STATE, "only the running handler of a message can reply to it, once, and not to a reply");
    cp_messages *messages = device->messages;
    if (size > messages->eager_max)
        return cp_fail(CP_ERR_ARGUMENT, "a reply of %zu bytes is above eager_max, which is %zu", size,
                       messages->eager_max);
    const cp_am am = {.rank = request->source,
                      .endpoint = request->source_endpoint,
                      .handler = handler,
                      .header = header,
                      .header_size = header_size,
                      .payload = payload,
                      .size = size};
    cp_status status = cp_message_check(device, &am, false);
    if (status == CP_OK)
        status = cp_message_post(request->endpoint, &am, CP_LANE_EXPRESS);
    if (status == CP_OK)
        messages->answerable = nullptr;
    return status;
}
