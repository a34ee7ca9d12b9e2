/* One message of a stream, from its first record to its handler: where its payload lands, and how it gets there. */
#include "message/stream.h"

#include "memory/pool.h"

static bool is_rendezvous(const cp_stream *in)
{
    return cp_record_kind_of(in->record) == CP_RECORD_ANNOUNCE;
}

static void tell_finished(cp_stream *in, bool dropped)
{
    cp_channel_control(in->peer, CP_RECORD_FINISH, dropped, &in->announcement.token, sizeof in->announcement.token);
}

void cp_arrival_conclude_mark(cp_stream *in, cp_status status)
{
    if (!in->marked)
        return;
    in->marked = false;
    if (in->mark.status == CP_OK)
        in->mark.status = status;
    if (in->mark.token)
        cp_channel_control(in->peer, CP_RECORD_MARK, CP_MARK_RECEIPT, &in->mark, offsetof(cp_mark, region));
}

/* The user has not been told of a payload that it did not place, and so may have changed its handler. */
static bool follow_registration(cp_stream *in)
{
    const cp_handler *registered = cp_handler_of(in->messages, in->record);
    if (!registered)
        return false;
    const bool was_asked = in->pinned || (registered->place == in->handler.place && registered->arg == in->handler.arg);
    in->handler = *registered;
    void *placed = in->handler.place && !was_asked ? in->handler.place(&in->message, in->handler.arg) : nullptr;
    in->message.payload = placed ? memcpy(placed, in->buffer, in->message.size) : in->buffer;
    return true;
}

void cp_arrival_end(cp_stream *in, cp_status status)
{
    cp_messages *messages = in->messages;
    in->message.payload = in->buffer;
    if ((in->owns_buffer || in->pinned) && status == CP_OK && !follow_registration(in)) {
        status = CP_ERR_UNDELIVERED;
        if (!cp_unhandled_is_dropped(messages, in->peer, in->record)) {
            in->state = CP_AWAITING_HANDLER;
            cp_stream_stall(in);
            return;
        }
    }
    if (cp_record_kind_of(in->record) == CP_RECORD_FIRST && (in->announcement.token & CP_TOKEN_PREGRANTED) &&
        in->peer->link)
        in->peer->link->pregranted.freed++;
    in->state = CP_BETWEEN_MESSAGES;
    in->message.status = status;
    const bool handled = in->buffer && (status == CP_OK || (!in->owns_buffer && !in->pinned));
    /* The handler may free the region. No other thread can before it has returned. */
    if (in->pinned)
        in->pinned->pins--;
    in->pinned = nullptr;
    if (handled) {
        if (cp_is_counted(in->record))
            cp_count_handled(in->peer, in->message.size);
        const bool in_own_buffer = in->owns_buffer && in->message.payload == in->buffer;
        messages->delivery = (cp_delivery){&in->message, in->record, false, in_own_buffer ? &in->buffer : nullptr};
        cp_handler_run(messages, in->handler.function, in->handler.arg, &in->message, in->record);
        messages->delivery.message = nullptr;
    } else {
        messages->device->stats.messages_dropped += cp_is_counted(in->record);
    }
    cp_arrival_conclude_mark(in, handled ? CP_OK : CP_ERR_UNDELIVERED);
    if (!in->owns_buffer)
        return;
    cp_heap_give(messages->device, in->buffer);
    if (is_rendezvous(in)) {
        messages->buffered -= in->buffered;
        cp_messages_resume(messages);
    }
}

static void allocate_buffer(cp_stream *in)
{
    in->buffer = cp_heap_take(in->peer->device, in->message.size);
    in->owns_buffer = in->buffer != nullptr;
    if (!in->buffer)
        cp_log(&in->peer->device->logger, CP_LOG_ERROR, "out of memory: a message of %zu bytes from rank %d is dropped",
               in->message.size, in->peer->rank);
    in->buffered = in->buffer && is_rendezvous(in) ? cp_heap_cost(in->peer->device, in->buffer, in->message.size) : 0;
    in->messages->buffered += in->buffered;
}

static void grant(cp_stream *in, cp_grant_kind kind)
{
    cp_grant header = {.token = in->announcement.token, .address = (uintptr_t)in->buffer};
    if (kind == CP_GRANT_TRANSFER)
        memcpy(header.ticket, in->transfer.ticket, sizeof header.ticket);
    cp_channel_control(in->peer, CP_RECORD_GRANT, kind, &header, sizeof header);
}

static void end_transfer(cp_stream *in, cp_status status)
{
    if (status == CP_ERR_UNSUPPORTED && !in->peer->failed) {
        in->state = CP_AWAITING_DATA;
        grant(in, CP_GRANT_STREAM);
        return;
    }
    if (status == CP_OK)
        tell_finished(in, false);
    cp_arrival_end(in, status == CP_OK ? CP_OK : CP_ERR_PEER);
}

static void after_transfer(cp_task *task)
{
    cp_stream *in = CP_CONTAINER(task, cp_stream, transfer_task);
    end_transfer(in, in->transfer_status);
    cp_stream_advance(in);
}

static void note_transfer_result(cp_stream *in, cp_status status)
{
    if (status != CP_OK && status != CP_ERR_UNSUPPORTED)
        cp_peer_fail(in->peer, cp_last_error());
    in->transfer_status = status;
}

static void transfer_completed(cp_operation *operation, cp_status status)
{
    cp_stream *in = CP_CONTAINER(operation, cp_stream, transfer.operation);
    note_transfer_result(in, status);
    in->transfer_task.run = after_transfer;
    cp_device_defer(in->peer->device, &in->transfer_task);
}

static void retry_transfer(cp_task *task);

static void start_transfer(cp_stream *in)
{
    cp_peer *peer = in->peer;
    in->state = CP_AWAITING_TRANSFER;
    in->transfer = (cp_transfer){.operation.complete = transfer_completed,
                                 .buffer = in->buffer,
                                 .size = in->message.size,
                                 .remote_address = in->announcement.address};
    cp_status status = cp_peer_ready(peer);
    if (status == CP_OK)
        status = peer->ops->transfer_in && in->announcement.address ? peer->ops->transfer_in(peer->link, &in->transfer)
                                                                    : CP_ERR_UNSUPPORTED;
    if (status == CP_POSTED) {
        grant(in, CP_GRANT_TRANSFER);
    } else if (status == CP_RETRY) {
        in->transfer_task.run = retry_transfer;
        cp_device_retry(peer->device, &in->transfer_task);
    } else {
        note_transfer_result(in, status);
        end_transfer(in, status);
    }
}

static void retry_transfer(cp_task *task)
{
    cp_stream *in = CP_CONTAINER(task, cp_stream, transfer_task);
    start_transfer(in);
    cp_stream_advance(in);
}

static bool may_allocate(const cp_stream *in)
{
    /* An announcement costs so little credit that withholding some would not stop its sender. */
    if (cp_is_counted(in->record) && in->peer->withheld[cp_record_lane(in->record)])
        return false;
    const size_t used = in->messages->buffered;
    const size_t most = in->messages->buffered_max;
    return !used || (used <= most && in->message.size <= most - used);
}

/* A collective reads only what it has placed. Asking for the rest might have to wait for a buffer until after the
 * collective, when a failure lets the sender withdraw it. */
static bool needs_no_buffer(const cp_stream *in)
{
    return in->handler.function && !cp_is_counted(in->record) && cp_record_id(in->record) == CP_HANDLER_COLLECTIVE;
}

void cp_arrival_begin_rendezvous(cp_stream *in)
{
    if (!in->buffer && in->handler.function && !needs_no_buffer(in)) {
        if (!may_allocate(in)) {
            in->peer->device->stats.rendezvous_waits += in->state != CP_AWAITING_BUFFER;
            in->state = CP_AWAITING_BUFFER;
            cp_stream_stall(in);
            return;
        }
        allocate_buffer(in);
    }
    if (in->buffer) {
        start_transfer(in);
        return;
    }
    tell_finished(in, !needs_no_buffer(in));
    cp_arrival_end(in, CP_ERR_UNDELIVERED);
}

cp_receipt cp_arrival_take(cp_stream *in, cp_record record, const char *body)
{
    const size_t size = cp_record_size(record);
    if (size > in->message.size - in->received)
        return CP_MALFORMED;
    if (in->buffer)
        cp_copy(in->buffer + in->received, body + cp_record_payload_offset(record), size);
    in->received += size;
    in->messages->bytes_in_parts += size;
    if (in->received == in->message.size)
        cp_arrival_end(in, CP_OK);
    return CP_CONSUMED;
}

static char *find_destination(cp_stream *in)
{
    cp_device *device = in->peer->device;
    cp_region *region = cp_region_named(device->memory, in->mark.region);
    char *there = region ? cp_region_at(region, in->mark.offset, in->message.size) : nullptr;
    if (!there) {
        in->mark.status = CP_ERR_STALE;
        cp_messages_note_dropped(in->messages, "rank %d sent to a region that rank %d had freed", in->peer->rank,
                                 device->rank);
        return &cp_place_nowhere;
    }
    in->pinned = region;
    region->pins++;
    return there;
}

cp_receipt cp_arrival_begin(cp_stream *in, cp_record record, const char *body)
{
    const cp_handler *handler = cp_handler_of(in->messages, record);
    const bool is_whole = cp_record_kind_of(record) == CP_RECORD_MESSAGE;
    const size_t announcement_size = is_whole ? 0 : sizeof in->announcement;
    const size_t header_size = cp_record_header_size(record) - announcement_size;
    if (header_size > CP_HEADER_MAX)
        return CP_MALFORMED;
    if (!handler && !cp_unhandled_is_dropped(in->messages, in->peer, record))
        return CP_KEPT;
    if (is_whole)
        in->announcement.size = in->mark.size_there + cp_record_size(record);
    else
        memcpy(&in->announcement, body, sizeof in->announcement);
    if (in->announcement.size == 0 || in->announcement.size > PTRDIFF_MAX)
        return CP_MALFORMED;
    cp_copy(in->header, body + announcement_size, header_size);
    in->record = record;
    in->handler = handler ? *handler : (cp_handler){.function = nullptr};
    in->message = cp_message_of(in->messages, in->peer, record);
    in->message.header = in->header;
    in->message.header_size = header_size;
    in->message.size = in->announcement.size;
    in->received = is_whole ? in->mark.size_there : 0;
    in->owns_buffer = false;
    if (cp_stream_has_destination(in) && handler)
        in->buffer = find_destination(in);
    else
        in->buffer = in->handler.place ? in->handler.place(&in->message, in->handler.arg) : nullptr;
    if (in->buffer == &cp_place_later)
        return CP_KEPT;
    if (in->buffer == &cp_place_nowhere) {
        in->buffer = nullptr;
        in->handler.function = nullptr;
    }
    if (is_rendezvous(in)) {
        cp_arrival_begin_rendezvous(in);
        return CP_CONSUMED;
    }
    if (!in->buffer && in->handler.function)
        allocate_buffer(in);
    in->state = CP_AWAITING_FRAGMENTS;
    return cp_arrival_take(in, record, body);
}
