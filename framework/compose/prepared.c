/* Messages between prepare and commit. They are in no queue, so they hold nobody up. */
#include "compose/internal.h"

#include "param/registry.h"

/* A smaller payload costs less to copy than a frame of its own. */
enum { LENT_FRAME_MIN = 1024 };

typedef struct open_message {
    cp_chain chain;
    cp_buffer self;
    cp_parcel parcel;
    size_t size_max;
    struct cp_frame *frame; /* If the payload is built in one. */
    char *frame_body;
    alignas(8) char header[CP_HEADER_MAX];
} open_message;

size_t cp_open_message_size(void)
{
    return sizeof(open_message);
}

static void free_message(cp_device *device, open_message *message)
{
    if (message->frame)
        cp_channel_return_frame(message->frame);
    cp_payload_give(device, &message->parcel.buffer);
    if (message->parcel.am.destination)
        cp_remote_let_go(message->parcel.am.destination);
    cp_chain_remove(&message->chain);
    device->stats.borrowed_headers--;
    const cp_buffer self = message->self;
    cp_pool_give(&self);
}

void cp_open_messages_free(cp_composer *composer)
{
    cp_device *device = composer->device;
    if (composer->open_messages && cp_param_number(device->params, "mpool_leakcheck"))
        cp_log(&device->logger, CP_LOG_WARNING, "%zu prepared messages were neither committed nor cancelled",
               (size_t)device->stats.borrowed_headers);
    CP_CHAIN_EACH (member, composer->open_messages)
        free_message(device, CP_CONTAINER(member, open_message, chain));
}

static bool suits_a_frame(const open_message *message, const cp_peer *peer)
{
    const cp_am *am = &message->parcel.am;
    return am->size >= LENT_FRAME_MIN && am->size <= cp_min(peer->fragment_max, message->parcel.endpoint->eager_max) &&
           !am->destination && !am->remote_completion && !peer->device->pools->uses_malloc &&
           !((am->flags | message->parcel.endpoint->implied_flags) & (CP_MORE | CP_SIGNAL | CP_UNORDERED));
}

static cp_status lend_payload(open_message *message, cp_peer *peer, cp_prepared *prepared)
{
    cp_am *am = &message->parcel.am;
    if (suits_a_frame(message, peer))
        message->frame = cp_channel_lend_frame(peer, &message->frame_body);
    const cp_status status =
        message->frame ? CP_OK
                       : cp_compose_take_buffer(peer->device->composer, am->size, am->flags, &message->parcel.buffer);
    am->payload = prepared->payload =
        message->frame ? message->frame_body + cp_align8(am->header_size) : message->parcel.buffer.bytes;
    return status;
}

static cp_status prepare(cp_endpoint *endpoint, const cp_am *am, cp_prepared *prepared)
{
    cp_device *device = endpoint->device;
    cp_composer *composer = device->composer;
    size_t size = 0;
    cp_status status = cp_device_check_rank(device, am->rank);
    if (status == CP_OK)
        status = cp_compose_check(device, am, true, &size);
    if (status != CP_OK)
        return status;
    cp_peer *peer = cp_channel_peer(device->channel, am->rank);
    cp_buffer self;
    status = cp_peer_ready(peer);
    if (status == CP_OK)
        status = cp_pool_take(device, composer->headers_use_malloc ? nullptr : &composer->headers, sizeof(open_message),
                              &self);
    if (status != CP_OK)
        return status;
    open_message *message = (open_message *)(void *)self.bytes;
    message->self = self;
    message->parcel.endpoint = endpoint;
    message->parcel.am = *am;
    message->parcel.ranks = &message->parcel.am.rank;
    message->parcel.count = 1;
    message->parcel.packer = nullptr;
    message->parcel.buffer = (cp_buffer){.bytes = nullptr};
    message->parcel.am.header = message->header;
    message->size_max = size;
    message->frame = nullptr;
    if (am->header)
        cp_copy(message->header, am->header, am->header_size);
    if (am->destination)
        am->destination->holders++;
    cp_chain_add(&composer->open_messages, &message->chain);
    device->stats.borrowed_headers++;
    device->stats.hbuf_takes += self.pool != nullptr;
    if (size && !am->payload && !am->piece_count)
        status = lend_payload(message, peer, prepared);
    if (status == CP_OK)
        status = cp_peer_ready(peer);
    if (status != CP_OK) {
        prepared->payload = nullptr;
        free_message(device, message);
        return status;
    }
    prepared->header = message->header;
    prepared->state = message;
    prepared->strategy = message->frame
                             ? CP_STRATEGY_MEDIUM_PREP
                             : cp_strategy_for(&message->parcel, peer, size, cp_message_lane(device->messages, am));
    return CP_OK;
}

cp_status cp_am_prepare(cp_endpoint *endpoint, const cp_am *given, cp_prepared *prepared)
{
    if (!endpoint || !prepared)
        return cp_fail(CP_ERR_ARGUMENT, "cp_am_prepare needs an endpoint, and a place for the message");
    *prepared = (cp_prepared){.strategy = CP_STRATEGY_UNKNOWN};
    cp_am am;
    const bool is_current = given && given->struct_size == sizeof am;
    cp_status status = is_current ? CP_OK : cp_compose_read(given, &am);
    if (status == CP_OK)
        status = cp_device_enter(endpoint->device);
    if (status != CP_OK)
        return status;
    status = prepare(endpoint, is_current ? given : &am, prepared);
    cp_device_leave(endpoint->device);
    return status;
}

static bool send_in_own_frame(open_message *message, size_t size)
{
    const cp_am *am = &message->parcel.am;
    cp_endpoint *endpoint = message->parcel.endpoint;
    const unsigned lane = cp_message_lane(endpoint->device->messages, am);
    const cp_record record = cp_message_record(endpoint, (unsigned)am->endpoint, am->handler, lane);
    cp_copy(message->frame_body, message->header, am->header_size);
    if (!cp_channel_send_lent(message->frame, cp_record_sized(record, am->header_size, size)))
        return false;
    message->frame = nullptr;
    cp_count_sent(endpoint->peers[am->rank], size);
    endpoint->peers[am->rank]->stats.strategies[CP_STRATEGY_MEDIUM_PREP]++;
    return true;
}

static bool put_at_once(const cp_parcel *parcel, size_t size, cp_strategy *strategy)
{
    cp_peer *peer = parcel->endpoint->peers[parcel->am.rank];
    if (peer->obstacles)
        return false;
    const cp_strategy taken = cp_strategy_for(parcel, peer, size, CP_LANE_USER + parcel->am.priority);
    if (!cp_compose_put_at_once(parcel->endpoint, &parcel->am, size))
        return false;
    peer->stats.strategies[taken]++;
    *strategy = taken;
    return true;
}

/* Works on a copy of the parcel, so that the message is as it was after a retry. */
static cp_status commit(open_message *message, size_t size, cp_strategy *strategy)
{
    if (size > message->size_max)
        return cp_fail(CP_ERR_ARGUMENT, "%zu bytes are committed of a message prepared for %zu", size,
                       message->size_max);
    if (message->frame && send_in_own_frame(message, size))
        return CP_OK;
    if (put_at_once(&message->parcel, size, strategy))
        return CP_OK;
    cp_parcel parcel = message->parcel;
    const cp_status status = cp_compose_pack_and_post(&parcel, size);
    if (!message->parcel.buffer.bytes)
        cp_payload_give(parcel.endpoint->device, &parcel.buffer);
    else
        message->parcel.buffer = parcel.buffer;
    if (status >= 0)
        *strategy = parcel.strategy;
    return status;
}

/* Commits, or cancels if `size` is NULL. */
static cp_status conclude(cp_prepared *prepared, const size_t *size)
{
    open_message *message = prepared ? prepared->state : nullptr;
    if (!message)
        return cp_fail(CP_ERR_STATE, "the message is not open: it was never prepared, or is committed or cancelled");
    cp_device *device = message->parcel.endpoint->device;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    cp_strategy strategy = size ? prepared->strategy : CP_STRATEGY_UNKNOWN;
    status = size ? commit(message, *size, &strategy) : CP_OK;
    if (status != CP_RETRY && status != CP_ERR_ARGUMENT) {
        free_message(device, message);
        *prepared = (cp_prepared){.strategy = strategy};
    }
    cp_device_leave(device);
    return status;
}

cp_status cp_am_commit(cp_prepared *prepared, size_t size)
{
    return conclude(prepared, &size);
}

cp_status cp_am_cancel(cp_prepared *prepared)
{
    return conclude(prepared, nullptr);
}
