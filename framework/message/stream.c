/* The receiver's side of messages that take more than one step: those in fragments, those by rendezvous, and those
 * that wait for a handler or behind one of these.
 *
 * A stream is the state of one order: (sender, its endpoint, our endpoint, lane). It exists only while it has
 * something in hand, so that a peer with no stream takes the fast path. */
#include "message/internal.h"

#include <stdlib.h>

/* The copy of a record that waits. Its credit goes back only when it is used. */
typedef struct kept_record {
    cp_node node;
    cp_record record;
    char body[];
} kept_record;

typedef enum stream_state {
    BETWEEN_MESSAGES,
    AWAITING_FRAGMENTS,
    AWAITING_BUFFER,   /* Stalled by rendezvous_buffer_max. */
    AWAITING_TRANSFER, /* The component, or `transfer_task`, has the stream. */
    AWAITING_DATA,
    AWAITING_HANDLER /* The payload is whole, but its handler was removed meanwhile. */
} stream_state;

typedef struct stream {
    cp_node node, stalled_node;
    cp_peer *peer;
    cp_messages *messages;
    cp_record key;
    cp_list kept;
    stream_state state;
    bool stalled; /* In the device's list. */

    /* The message that is arriving. */
    cp_record record;
    cp_handler handler;
    cp_message message;
    cp_announcement announcement;
    _Alignas(8) char header[CP_HEADER_MAX];
    char *buffer; /* NULL while a payload is being dropped. */
    bool owns_buffer;
    size_t received;
    cp_status transfer_status;
    cp_task transfer_task;
    cp_transfer transfer;
} stream;

static void advance(stream *in);

static cp_record key_of(cp_record record)
{
    const unsigned id = cp_is_counted(record) ? 0 : cp_record_id(record);
    return cp_record_between(cp_record_make(CP_RECORD_MESSAGE, cp_record_lane(record), id), cp_record_source(record),
                             cp_record_target(record));
}

static bool is_rendezvous(const stream *in)
{
    return cp_record_kind_of(in->record) == CP_RECORD_ANNOUNCE;
}

static void stall(stream *in)
{
    if (!in->stalled)
        cp_list_push(&in->messages->stalled, &in->stalled_node);
    in->stalled = true;
}

static void tell_finished(stream *in, bool dropped)
{
    cp_channel_control(in->peer, CP_RECORD_FINISH, dropped, &in->announcement.token, sizeof in->announcement.token);
}

/* The user has not been told of a payload in the library's buffer, and so may have changed its handler. */
static bool follow_registration(stream *in)
{
    const cp_handler *registered = cp_handler_of(in->messages, in->record);
    if (!registered)
        return false;
    const bool was_asked = registered->place == in->handler.place && registered->arg == in->handler.arg;
    in->handler = *registered;
    void *placed = in->handler.place && !was_asked ? in->handler.place(&in->message, in->handler.arg) : NULL;
    in->message.payload = placed ? memcpy(placed, in->buffer, in->message.size) : in->buffer;
    return true;
}

/* Runs the handler, unless the payload was dropped, or is broken and was not placed by the user. */
static void end_message(stream *in, cp_status status)
{
    cp_messages *messages = in->messages;
    if (!in->owns_buffer) {
        in->message.payload = in->buffer;
    } else if (status == CP_OK && !follow_registration(in)) {
        status = CP_ERR_UNDELIVERED;
        if (!cp_unhandled_is_dropped(messages, in->peer, in->record)) {
            in->state = AWAITING_HANDLER;
            stall(in);
            return;
        }
    }
    if (cp_record_kind_of(in->record) == CP_RECORD_FIRST && (in->announcement.token & CP_TOKEN_PREGRANTED) &&
        in->peer->link)
        in->peer->link->pregranted.freed++;
    in->state = BETWEEN_MESSAGES;
    in->message.status = status;
    if (in->buffer && (status == CP_OK || !in->owns_buffer))
        cp_handler_run(messages, in->handler.function, in->handler.arg, &in->message, in->record);
    else
        messages->device->stats.messages_dropped += cp_is_counted(in->record);
    if (!in->owns_buffer)
        return;
    free(in->buffer);
    if (is_rendezvous(in)) {
        messages->buffered -= in->message.size;
        cp_messages_resume(messages);
    }
}

static void allocate_buffer(stream *in)
{
    in->buffer = malloc(in->message.size);
    in->owns_buffer = in->buffer != NULL;
    if (!in->buffer)
        cp_log(&in->peer->device->logger, CP_LOG_ERROR, "out of memory: a message of %zu bytes from rank %d is dropped",
               in->message.size, in->peer->rank);
    else if (is_rendezvous(in))
        in->messages->buffered += in->message.size;
}

static void grant(stream *in, cp_grant_kind kind)
{
    cp_grant header = {.token = in->announcement.token, .address = (uintptr_t)in->buffer};
    if (kind == CP_GRANT_TRANSFER)
        memcpy(header.ticket, in->transfer.ticket, sizeof header.ticket);
    cp_channel_control(in->peer, CP_RECORD_GRANT, kind, &header, sizeof header);
}

static void end_transfer(stream *in, cp_status status)
{
    if (status == CP_ERR_UNSUPPORTED && !in->peer->failed) {
        in->state = AWAITING_DATA;
        grant(in, CP_GRANT_STREAM);
        return;
    }
    if (status == CP_OK)
        tell_finished(in, false);
    end_message(in, status == CP_OK ? CP_OK : CP_ERR_PEER);
}

static void after_transfer(cp_task *task)
{
    stream *in = CP_CONTAINER(task, stream, transfer_task);
    end_transfer(in, in->transfer_status);
    advance(in);
}

static void note_transfer_result(stream *in, cp_status status)
{
    if (status != CP_OK && status != CP_ERR_UNSUPPORTED)
        cp_peer_fail(in->peer, cp_last_error());
    in->transfer_status = status;
}

static void transfer_completed(cp_operation *operation, cp_status status)
{
    stream *in = CP_CONTAINER(operation, stream, transfer.operation);
    note_transfer_result(in, status);
    in->transfer_task.run = after_transfer;
    cp_device_defer(in->peer->device, &in->transfer_task);
}

static void retry_transfer(cp_task *task);

static void start_transfer(stream *in)
{
    cp_peer *peer = in->peer;
    in->state = AWAITING_TRANSFER;
    in->transfer = (cp_transfer){.operation.complete = transfer_completed,
                                 .buffer = in->buffer,
                                 .size = in->message.size,
                                 .remote_address = in->announcement.address};
    cp_status status = cp_peer_ready(peer);
    if (status == CP_OK)
        status = peer->ops->transfer_in ? peer->ops->transfer_in(peer->link, &in->transfer) : CP_ERR_UNSUPPORTED;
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
    stream *in = CP_CONTAINER(task, stream, transfer_task);
    start_transfer(in);
    advance(in);
}

static void begin_rendezvous(stream *in)
{
    const cp_messages *messages = in->messages;
    if (!in->buffer && in->handler.function) {
        if (messages->buffered && (messages->buffered > messages->buffered_max ||
                                   in->message.size > messages->buffered_max - messages->buffered)) {
            messages->device->stats.rendezvous_waits += in->state != AWAITING_BUFFER;
            in->state = AWAITING_BUFFER;
            stall(in);
            return;
        }
        allocate_buffer(in);
    }
    if (in->buffer) {
        start_transfer(in);
        return;
    }
    tell_finished(in, true);
    end_message(in, CP_ERR_UNDELIVERED);
}

static cp_receipt take_data(stream *in, cp_record record, const char *body)
{
    const size_t size = cp_record_size(record);
    if (size > in->message.size - in->received)
        return CP_MALFORMED;
    if (in->buffer)
        memcpy(in->buffer + in->received, body + cp_record_payload_offset(record), size);
    in->received += size;
    in->messages->bytes_in_parts += size;
    if (in->received == in->message.size)
        end_message(in, CP_OK);
    return CP_CONSUMED;
}

/* Starts on a FIRST or ANNOUNCE record. CP_KEPT means that it has to wait. */
static cp_receipt begin_message(stream *in, cp_record record, const char *body)
{
    const cp_handler *handler = cp_handler_of(in->messages, record);
    const size_t header_size = cp_record_header_size(record) - sizeof in->announcement;
    if (header_size > CP_HEADER_MAX)
        return CP_MALFORMED;
    if (!handler && !cp_unhandled_is_dropped(in->messages, in->peer, record))
        return CP_KEPT;
    memcpy(&in->announcement, body, sizeof in->announcement);
    if (in->announcement.size == 0 || in->announcement.size > PTRDIFF_MAX)
        return CP_MALFORMED;
    cp_copy(in->header, body + sizeof in->announcement, header_size);
    in->record = record;
    in->handler = handler ? *handler : (cp_handler){.function = NULL};
    in->message = cp_message_of(in->messages, in->peer, record);
    in->message.header = in->header;
    in->message.header_size = header_size;
    in->message.size = in->announcement.size;
    in->received = 0;
    in->owns_buffer = false;
    in->buffer = in->handler.place ? in->handler.place(&in->message, in->handler.arg) : NULL;
    if (in->buffer == &cp_place_later)
        return CP_KEPT;
    if (in->buffer == &cp_place_nowhere) {
        in->buffer = NULL;
        in->handler.function = NULL;
    }
    if (is_rendezvous(in)) {
        begin_rendezvous(in);
        return CP_CONSUMED;
    }
    if (!in->buffer && in->handler.function)
        allocate_buffer(in);
    in->state = AWAITING_FRAGMENTS;
    return take_data(in, record, body);
}

/* Uses the stream's next record, or returns CP_KEPT if it has to wait. */
static cp_receipt step(stream *in, cp_record record, const char *body)
{
    const cp_record_kind kind = cp_record_kind_of(record);
    if (in->state == AWAITING_FRAGMENTS)
        return kind == CP_RECORD_FRAGMENT ? take_data(in, record, body) : CP_MALFORMED;
    if (in->state != BETWEEN_MESSAGES)
        return CP_KEPT;
    if (kind == CP_RECORD_FRAGMENT)
        return CP_MALFORMED;
    cp_receipt receipt = CP_CONSUMED;
    if (kind != CP_RECORD_MESSAGE)
        receipt = begin_message(in, record, body);
    else if (!cp_handler_of(in->messages, record) && cp_unhandled_is_dropped(in->messages, in->peer, record))
        in->messages->device->stats.messages_dropped++;
    else if (!cp_message_deliver(in->peer, record, body))
        receipt = CP_KEPT;
    if (receipt == CP_KEPT)
        stall(in);
    return receipt;
}

static void free_stream(stream *in)
{
    for (cp_node *node; (node = cp_list_pop(&in->kept));)
        free(CP_CONTAINER(node, kept_record, node));
    if (in->stalled)
        cp_list_remove(&in->messages->stalled, &in->stalled_node);
    cp_list_remove(&in->peer->streams, &in->node);
    in->peer->operations--;
    free(in);
}

/* Uses kept records as far as possible, and frees the stream once it has nothing in hand. */
static void advance(stream *in)
{
    cp_peer *peer = in->peer;
    while (in->kept.first && !peer->failed) {
        kept_record *kept = CP_CONTAINER(in->kept.first, kept_record, node);
        const cp_receipt receipt = step(in, kept->record, kept->body);
        if (receipt == CP_KEPT)
            return;
        if (receipt == CP_MALFORMED)
            cp_peer_fail(peer, "it sent a malformed message");
        cp_list_pop(&in->kept);
        cp_channel_consumed(peer, kept->record, 1);
        free(kept);
    }
    if (peer->failed && in->state != BETWEEN_MESSAGES && in->state != AWAITING_TRANSFER)
        end_message(in, CP_ERR_PEER);
    if (in->state == BETWEEN_MESSAGES)
        free_stream(in);
}

static stream *stream_of(cp_peer *peer, cp_record record)
{
    const cp_record key = key_of(record);
    CP_LIST_EACH (node, &peer->streams) {
        stream *in = CP_CONTAINER(node, stream, node);
        if (in->key == key)
            return in;
    }
    stream *in = malloc(sizeof *in);
    if (!in)
        return NULL;
    in->peer = peer;
    in->messages = peer->device->messages;
    in->key = key;
    in->kept = (cp_list){.first = NULL};
    in->state = BETWEEN_MESSAGES;
    in->stalled = false;
    cp_list_push(&peer->streams, &in->node);
    peer->operations++;
    return in;
}

static bool keep(stream *in, cp_record record, const char *body)
{
    const size_t size = cp_record_span(record) - sizeof record;
    kept_record *kept = malloc(sizeof *kept + size);
    if (!kept)
        return false;
    kept->record = record;
    cp_copy(kept->body, body, size);
    cp_list_push(&in->kept, &kept->node);
    in->peer->device->stats.records_held++;
    return true;
}

cp_receipt cp_stream_receive(cp_peer *peer, cp_record record, const char *body)
{
    stream *in = stream_of(peer, record);
    const cp_receipt receipt = !in || in->kept.first ? CP_KEPT : step(in, record, body);
    if (receipt != CP_KEPT)
        advance(in);
    else if (!in || !keep(in, record, body))
        cp_peer_fail(peer, "this rank ran out of memory for a message that had to wait");
    return receipt;
}

cp_receipt cp_data_receive(cp_peer *peer, cp_record record, const char *body)
{
    uint64_t token;
    if (cp_record_header_size(record) != sizeof token)
        return CP_MALFORMED;
    memcpy(&token, body, sizeof token);
    CP_LIST_EACH (node, &peer->streams) {
        stream *in = CP_CONTAINER(node, stream, node);
        if (in->state == AWAITING_DATA && in->announcement.token == token) {
            const cp_receipt receipt = take_data(in, record, body);
            advance(in);
            return receipt;
        }
    }
    return CP_MALFORMED;
}

void cp_streams_resume(cp_task *task)
{
    cp_messages *messages = CP_CONTAINER(task, cp_messages, resume);
    messages->resume_pending = false;
    /* No stream but the one in hand is freed meanwhile, so the rest can stay marked while off the list. */
    cp_list stalled = cp_list_take(&messages->stalled);
    for (cp_node *node; (node = cp_list_pop(&stalled));) {
        stream *in = CP_CONTAINER(node, stream, stalled_node);
        in->stalled = false;
        if (in->state == AWAITING_BUFFER && !in->peer->failed)
            begin_rendezvous(in);
        else if (in->state == AWAITING_HANDLER)
            end_message(in, CP_OK);
        advance(in);
    }
}

size_t cp_messages_granted(const cp_messages *messages)
{
    size_t count = 0;
    CP_LIST_EACH (peer, &messages->device->channel->touched)
        CP_LIST_EACH (node, &CP_CONTAINER(peer, cp_peer, node)->streams) {
            const stream_state state = CP_CONTAINER(node, stream, node)->state;
            count += state == AWAITING_TRANSFER || state == AWAITING_DATA;
        }
    return count;
}

void cp_streams_abandon(cp_peer *peer)
{
    for (cp_node *node = peer->streams.first, *next; node; node = next) {
        next = node->next;
        advance(CP_CONTAINER(node, stream, node));
    }
}
