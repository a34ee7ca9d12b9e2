/* Keeping order among messages that take more than one step, and those that wait for a handler or behind one. */
#include "message/stream.h"

#include <stdlib.h>

/* The copy of a record that waits. Its credit goes back only when it is used, unless it has been excused. */
typedef struct kept_record {
    cp_node node;
    cp_record record;
    char body[];
} kept_record;

static cp_record key_of(cp_record record)
{
    const unsigned id = cp_is_counted(record) ? 0 : cp_record_id(record);
    return cp_record_between(cp_record_make(CP_RECORD_MESSAGE, cp_record_lane(record), id), cp_record_source(record),
                             cp_record_target(record));
}

static size_t cost_of(cp_record record)
{
    return cp_record_span(record) + CP_RECORD_CHARGE;
}

cp_record cp_stream_next_record(const cp_stream *in)
{
    return in->kept.first ? CP_CONTAINER(in->kept.first, kept_record, node)->record : in->key;
}

bool cp_stream_lacks_handler(const cp_stream *in)
{
    return in->stalled && in->state != CP_AWAITING_BUFFER && cp_is_counted(in->key);
}

/* Endpoints share their priority's credit, so records that wait for a handler give theirs back while there is room. */
static void excuse(cp_stream *in)
{
    size_t *room = &in->messages->unhandled.room;
    for (; in->first_charged && cp_stream_lacks_handler(in); in->first_charged = in->first_charged->next) {
        const cp_record record = CP_CONTAINER(in->first_charged, kept_record, node)->record;
        if (cost_of(record) > *room)
            break;
        *room -= cost_of(record);
        cp_channel_consumed(in->peer, record, 1);
    }
}

static void drop_first_kept(cp_stream *in)
{
    kept_record *kept = CP_CONTAINER(cp_list_pop(&in->kept), kept_record, node);
    if (&kept->node != in->first_charged) {
        in->messages->unhandled.room += cost_of(kept->record);
        /* Another stream may have found no room. */
        cp_messages_resume(in->messages);
    } else {
        in->first_charged = in->kept.first;
        cp_channel_consumed(in->peer, kept->record, 1);
    }
    free(kept);
}

void cp_stream_stall(cp_stream *in)
{
    if (!in->stalled)
        cp_list_push(&in->messages->stalled, &in->stalled_node);
    in->stalled = true;
    excuse(in);
}

/* Uses the stream's next record, or returns CP_KEPT if it has to wait. */
static cp_receipt step(cp_stream *in, cp_record record, const char *body)
{
    const cp_record_kind kind = cp_record_kind_of(record);
    if (in->state == CP_AWAITING_FRAGMENTS)
        return kind == CP_RECORD_FRAGMENT ? cp_arrival_take(in, record, body) : CP_MALFORMED;
    if (in->state != CP_BETWEEN_MESSAGES)
        return CP_KEPT;
    if (kind == CP_RECORD_FRAGMENT)
        return CP_MALFORMED;
    if (kind == CP_RECORD_MARK) {
        if (in->marked || cp_record_header_size(record) != sizeof in->mark)
            return CP_MALFORMED;
        memcpy(&in->mark, body, sizeof in->mark);
        in->marked = true;
        return CP_CONSUMED;
    }
    cp_receipt receipt = CP_CONSUMED;
    if (kind != CP_RECORD_MESSAGE || cp_stream_has_destination(in)) {
        receipt = cp_arrival_begin(in, record, body);
    } else if (!cp_handler_of(in->messages, record) && cp_unhandled_is_dropped(in->messages, in->peer, record)) {
        in->messages->device->stats.messages_dropped++;
        cp_arrival_conclude_mark(in, CP_ERR_UNDELIVERED);
    } else if (cp_message_deliver(in->peer, record, body)) {
        cp_arrival_conclude_mark(in, CP_OK);
    } else {
        receipt = CP_KEPT;
    }
    if (receipt == CP_KEPT)
        cp_stream_stall(in);
    return receipt;
}

static void free_stream(cp_stream *in)
{
    while (in->kept.first)
        drop_first_kept(in);
    if (in->stalled)
        cp_list_remove(&in->messages->stalled, &in->stalled_node);
    cp_list_remove(&in->peer->streams, &in->node);
    in->peer->operations--;
    free(in);
}

void cp_stream_advance(cp_stream *in)
{
    cp_peer *peer = in->peer;
    while (in->kept.first && !peer->failed) {
        kept_record *kept = CP_CONTAINER(in->kept.first, kept_record, node);
        const cp_receipt receipt = step(in, kept->record, kept->body);
        if (receipt == CP_KEPT)
            return;
        if (receipt == CP_MALFORMED)
            cp_peer_fail(peer, "it sent a malformed message");
        drop_first_kept(in);
    }
    if (peer->failed && in->state != CP_BETWEEN_MESSAGES && in->state != CP_AWAITING_TRANSFER)
        cp_arrival_end(in, CP_ERR_PEER);
    if (in->state == CP_BETWEEN_MESSAGES && (!in->marked || peer->failed))
        free_stream(in);
}

static cp_stream *stream_of(cp_peer *peer, cp_record record)
{
    const cp_record key = key_of(record);
    CP_LIST_EACH (node, &peer->streams) {
        cp_stream *in = CP_CONTAINER(node, cp_stream, node);
        if (in->key == key)
            return in;
    }
    cp_stream *in = malloc(sizeof *in);
    if (!in)
        return nullptr;
    in->peer = peer;
    in->messages = peer->device->messages;
    in->key = key;
    in->kept = (cp_list){.first = nullptr};
    in->first_charged = nullptr;
    in->state = CP_BETWEEN_MESSAGES;
    in->stalled = in->marked = false;
    in->pinned = nullptr;
    cp_list_push(&peer->streams, &in->node);
    peer->operations++;
    return in;
}

static bool keep(cp_stream *in, cp_record record, const char *body)
{
    const size_t size = cp_record_span(record) - sizeof record;
    kept_record *kept = malloc(sizeof *kept + size);
    if (!kept)
        return false;
    kept->record = record;
    cp_copy(kept->body, body, size);
    cp_list_push(&in->kept, &kept->node);
    in->peer->device->stats.records_held++;
    if (!in->first_charged)
        in->first_charged = &kept->node;
    excuse(in);
    return true;
}

cp_receipt cp_stream_receive(cp_peer *peer, cp_record record, const char *body)
{
    cp_stream *in = stream_of(peer, record);
    const cp_receipt receipt = !in || in->kept.first ? CP_KEPT : step(in, record, body);
    if (receipt != CP_KEPT)
        cp_stream_advance(in);
    else if (!in || !keep(in, record, body))
        cp_peer_fail(peer, "this rank ran out of memory for a message that had to wait");
    return receipt;
}

void cp_message_fetch(cp_peer *peer, unsigned handler, cp_announcement announcement, const void *header,
                      size_t header_size)
{
    struct {
        cp_announcement announcement;
        char header[CP_HEADER_MAX];
    } body = {announcement, {}};
    memcpy(body.header, header, header_size);
    const cp_record record = cp_record_between(cp_record_make(CP_RECORD_ANNOUNCE, CP_LANE_GRANTED, handler),
                                               CP_INTERNAL_ENDPOINT, CP_INTERNAL_ENDPOINT);
    if (cp_stream_receive(peer, cp_record_sized(record, sizeof announcement + header_size, 0), (const char *)&body) ==
        CP_MALFORMED)
        cp_peer_fail(peer, "it sent a malformed message");
}

cp_receipt cp_mark_receive(cp_peer *peer, cp_record record, const char *body)
{
    return (cp_record_id(record) == CP_MARK_NEXT ? cp_stream_receive
                                                 : peer->device->messages->receive_receipt)(peer, record, body);
}

cp_receipt cp_data_receive(cp_peer *peer, cp_record record, const char *body)
{
    uint64_t token;
    if (cp_record_header_size(record) != sizeof token)
        return CP_MALFORMED;
    memcpy(&token, body, sizeof token);
    CP_LIST_EACH (node, &peer->streams) {
        cp_stream *in = CP_CONTAINER(node, cp_stream, node);
        if (in->state == CP_AWAITING_DATA && in->announcement.token == token) {
            const cp_receipt receipt = cp_arrival_take(in, record, body);
            cp_stream_advance(in);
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
        cp_stream *in = CP_CONTAINER(node, cp_stream, stalled_node);
        in->stalled = false;
        if (in->state == CP_AWAITING_BUFFER && !in->peer->failed)
            cp_arrival_begin_rendezvous(in);
        else if (in->state == CP_AWAITING_HANDLER)
            cp_arrival_end(in, CP_OK);
        cp_stream_advance(in);
    }
}

size_t cp_messages_granted(const cp_messages *messages)
{
    size_t count = 0;
    CP_LIST_EACH (peer, &messages->device->channel->touched)
        CP_LIST_EACH (node, &CP_CONTAINER(peer, cp_peer, node)->streams) {
            const cp_stream_state state = CP_CONTAINER(node, cp_stream, node)->state;
            count += state == CP_AWAITING_TRANSFER || state == CP_AWAITING_DATA;
        }
    return count;
}

void cp_streams_abandon(cp_peer *peer)
{
    for (cp_node *node = peer->streams.first, *next; node; node = next) {
        next = node->next;
        cp_stream_advance(CP_CONTAINER(node, cp_stream, node));
    }
}
