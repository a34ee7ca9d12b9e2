/* A message from its post until its last completion.
 *
 * Room is seen to first, for every rank. What follows neither blocks nor is refused, so a MARK and its message stay
 * side by side in their flow, and a multicast goes to all or to none. */
#include "compose/internal.h"

#include "device/completion.h"
#include "message/sizes.h"

#include <stdlib.h>

/* Up to this size a payload travels faster beside its header than ahead of it. */
enum { CARRIED_MAX = 1024 };

enum { POLLED_FOR_MIN = 16 << 10 };

typedef struct receipt {
    cp_node node;
    uint64_t token;
    struct outgoing *message;
} receipt;

typedef struct outgoing {
    cp_composer *composer;
    cp_loan payload; /* Held while the payload is read. */
    cp_loan whole;   /* Held by `payload`, the receipts and the gate. */
    cp_buffer buffer;
    cp_completion *local, *remote;
    cp_event event;
    cp_peer *peer; /* The only one, or NULL. */
    /* Stands in the flow before the header of a payload that is being put, so that later messages do not pass. */
    cp_source gate;
    bool is_put;
    cp_flow *gate_flow;
    size_t gate_charge;
    receipt receipts[];
} outgoing;

static void release(outgoing *message, cp_loan *loan, cp_status status)
{
    cp_loan_release(message->composer->device, loan, status);
}

static void give_buffer(outgoing *message)
{
    cp_composer *composer = message->composer;
    composer->pooled_in_flight -= message->buffer.pool == &composer->device->pools->payloads;
    cp_payload_give(composer->device, &message->buffer);
    message->buffer = (cp_buffer){};
}

static void end(outgoing *message)
{
    message->composer->device->outstanding--;
    if (message->peer)
        message->peer->operations--;
    free(message);
}

static void signal_with(cp_completion *completion, cp_event event, cp_status status)
{
    event.status = status;
    if (completion)
        cp_completion_signal(completion, &event);
}

static void whole_returned(cp_task *task)
{
    outgoing *message = CP_CONTAINER(task, outgoing, whole.returned);
    cp_completion *completion = message->remote;
    const cp_event event = message->event;
    const cp_status status = message->whole.status;
    end(message);
    signal_with(completion, event, status);
}

static void payload_returned(cp_task *task)
{
    outgoing *message = CP_CONTAINER(task, outgoing, payload.returned);
    give_buffer(message);
    signal_with(message->local, message->event, message->payload.status);
    /* A receipt has the better reason. */
    const bool is_told = message->remote && message->payload.status == CP_ERR_UNDELIVERED;
    release(message, &message->whole, is_told ? CP_OK : message->payload.status);
}

static void send_ended(const cp_event *event, void *)
{
    outgoing *message = event->context;
    release(message, &message->payload, event->status);
}

static void put_ended(const cp_event *event, void *unused)
{
    outgoing *message = event->context;
    message->is_put = true;
    message->gate_flow->bytes -= message->gate_charge;
    message->composer->device->stats.borrowed_puts--;
    send_ended(event, unused);
}

static bool gate_is_open(cp_source *source, cp_peer *)
{
    return CP_CONTAINER(source, outgoing, gate)->is_put;
}

static void retire_gate(cp_source *source, cp_peer *, cp_status status)
{
    outgoing *message = CP_CONTAINER(source, outgoing, gate);
    release(message, &message->whole, status);
}

static cp_receipt receive_receipt(cp_peer *peer, cp_record record, const char *body)
{
    cp_mark mark;
    if (cp_record_header_size(record) != offsetof(cp_mark, region))
        return CP_MALFORMED;
    memcpy(&mark, body, offsetof(cp_mark, region));
    CP_LIST_EACH (node, &peer->receipts) {
        const receipt *awaited = CP_CONTAINER(node, receipt, node);
        if (awaited->token == mark.token) {
            cp_list_remove(&peer->receipts, node);
            release(awaited->message, &awaited->message->whole, (cp_status)mark.status);
            return CP_CONSUMED;
        }
    }
    return CP_MALFORMED;
}

static void peer_failed(cp_peer *peer)
{
    for (cp_node *node; (node = cp_list_pop(&peer->receipts));) {
        outgoing *message = CP_CONTAINER(node, receipt, node)->message;
        release(message, &message->whole, CP_ERR_PEER);
    }
}

cp_status cp_outgoing_setup(cp_composer *composer)
{
    cp_device *device = composer->device;
    device->messages->receive_receipt = receive_receipt;
    composer->watcher.failed = peer_failed;
    cp_list_push(&device->channel->watchers, &composer->watcher.node);
    const cp_status status = cp_callback_create(device, send_ended, nullptr, &composer->send_ended);
    return status == CP_OK ? cp_callback_create(device, put_ended, nullptr, &composer->put_ended) : status;
}

static cp_strategy way_to_destination(const cp_am *am, const cp_peer *peer, size_t size)
{
    switch (peer->device->composer->wra_mode) {
    case CP_WRA_AM:
        return CP_STRATEGY_LONG_IMMEDIATE;
    case CP_WRA_PUT:
        return CP_STRATEGY_PUT_IMMEDIATE;
    case CP_WRA_RGET:
        return CP_STRATEGY_RGET_IMMEDIATE;
    case CP_WRA_AUTO:
        break;
    }
    if (size > CARRIED_MAX && (am->destination->mapped || size >= am->destination->native_min))
        return CP_STRATEGY_PUT_IMMEDIATE;
    return peer->ops->transfer_in && size >= cp_large_min(peer) ? CP_STRATEGY_RGET_IMMEDIATE
                                                                : CP_STRATEGY_LONG_IMMEDIATE;
}

/* pbuf_malloc changes where buffers come from, and not the strategy. */
static bool is_built_on_heap(const cp_parcel *parcel, size_t size)
{
    const cp_pools *pools = parcel->endpoint->device->pools;
    return parcel->buffer.bytes && !pools->uses_malloc ? !parcel->buffer.pool : !cp_pools_serve(pools, size);
}

cp_strategy cp_strategy_for(const cp_parcel *parcel, cp_peer *peer, size_t size, unsigned lane)
{
    const cp_am *am = &parcel->am;
    const cp_flow *flow = peer->obstacles ? cp_channel_flow(peer, lane, parcel->endpoint->index) : nullptr;
    const bool is_clear = flow ? cp_flow_is_clear(peer, flow) : peer->credit[lane] > 0;
    const bool is_queued = !is_clear || cp_peer_holds(peer, am->flags | parcel->endpoint->implied_flags);
    if (size && !am->destination && (parcel->buffer.bytes || cp_am_is_scattered(am)))
        return is_built_on_heap(parcel, size) ? CP_STRATEGY_MEDIUM_MALLOCSRC : CP_STRATEGY_MEDIUM_PBUF;
    const cp_strategy immediate =
        size && am->destination ? way_to_destination(am, peer, size) : cp_strategy_carried(size);
    return (cp_strategy)(immediate + is_queued);
}

/* Ranks that have failed are passed over, and found again when they are posted to. */
static cp_status admit(const cp_parcel *parcel, unsigned lane)
{
    /* Unlike a batch of small messages, a large one is worth a poll that may spare it the backlog. */
    const unsigned flags = parcel->am.flags & ~(parcel->am.size >= POLLED_FOR_MIN ? (unsigned)CP_MORE : 0);
    for (int i = 0; i < parcel->count; i++) {
        cp_peer *peer = cp_channel_peer(parcel->endpoint->device->channel, parcel->ranks[i]);
        cp_status status = cp_peer_ready(peer);
        if (status == CP_OK) {
            cp_flow *flow = cp_channel_flow(peer, lane, parcel->endpoint->index);
            status = flow ? cp_channel_admit_operation(peer, flow, flags) : cp_fail_memory("a backlog");
        }
        if (status != CP_OK && (status != CP_ERR_PEER || parcel->count == 1))
            return status;
    }
    return CP_OK;
}

static cp_status put_ahead(outgoing *message, const cp_parcel *parcel, cp_peer *peer, unsigned lane)
{
    cp_rma put = {.kind = CP_PUT,
                  .remote = parcel->am.destination,
                  .offset = parcel->am.destination_offset,
                  .source = parcel->am.payload,
                  .size = parcel->am.size,
                  .local_region = message->buffer.region,
                  .remote_completion = message->composer->put_ended,
                  .context = message};
    uint64_t extent;
    cp_status status = cp_rma_prepare(&put, peer->device, &extent);
    put.flags = CP_POST_ADMITTED;
    if (status == CP_OK)
        status = cp_rma_submit(&put);
    if (status != CP_POSTED)
        return status;
    peer->device->stats.borrowed_puts++;
    message->payload.holders++;
    message->whole.holders++;
    message->gate = (cp_source){.emit = gate_is_open, .retire = retire_gate};
    message->gate_flow = cp_channel_flow(peer, lane, parcel->endpoint->index);
    message->gate_charge = message->buffer.bytes ? parcel->am.size : 0;
    cp_channel_charge(peer, message->gate_flow, message->gate_charge);
    cp_channel_submit(peer, message->gate_flow, &message->gate, 0);
    return CP_OK;
}

static cp_status post_mark(const cp_parcel *parcel, cp_peer *peer, unsigned lane, const cp_mark *mark)
{
    const cp_record record = cp_message_record(parcel->endpoint, (unsigned)parcel->am.endpoint, CP_MARK_NEXT, lane);
    return cp_channel_post(peer, cp_record_as(record, CP_RECORD_MARK), mark, sizeof *mark, nullptr, 0,
                           CP_MORE | CP_POST_ADMITTED);
}

static cp_status post_to(outgoing *message, cp_parcel *parcel, int index, unsigned lane)
{
    cp_peer *peer = cp_channel_peer(message->composer->device->channel, parcel->ranks[index]);
    cp_status status = cp_peer_ready(peer);
    if (status != CP_OK)
        return status;
    cp_am am = parcel->am;
    const cp_strategy strategy = parcel->strategy = cp_strategy_for(parcel, peer, am.size, lane);
    cp_mark mark = {.token = message->remote ? ++peer->last_token : 0};
    am.rank = peer->rank;
    am.flags = ((am.flags | parcel->endpoint->implied_flags) & CP_MORE) | CP_POST_ADMITTED |
               (message->buffer.bytes ? CP_POST_CHARGED | CP_POST_FRESH : 0);
    am.completion = message->composer->send_ended;
    am.context = message;
    if (strategy >= CP_STRATEGY_LONG_IMMEDIATE) {
        mark.region = am.destination->name;
        mark.offset = am.destination_offset;
        am.flags |= strategy >= CP_STRATEGY_RGET_IMMEDIATE ? CP_POST_RENDEZVOUS : CP_POST_AT_ONCE;
    }
    if (strategy == CP_STRATEGY_PUT_IMMEDIATE || strategy == CP_STRATEGY_PUT_PBUF) {
        status = put_ahead(message, parcel, peer, lane);
        mark.size_there = am.size;
        am.size = 0;
    }
    if (status == CP_OK && (mark.token || mark.region))
        status = post_mark(parcel, peer, lane, &mark);
    if (status != CP_OK)
        return status;
    status = parcel->packer ? cp_message_post_packing(parcel->endpoint, &am, lane, parcel->packer)
                            : cp_message_post(parcel->endpoint, &am, lane);
    if (status < 0) {
        /* The mark would be taken for that of the next message. */
        if (mark.token || mark.region)
            cp_peer_fail(peer, cp_last_error());
        return status;
    }
    peer->stats.bytes_sent += mark.size_there;
    peer->stats.strategies[strategy]++;
    peer->device->stats.sends_expedited += cp_is_expedited(peer->device->messages, &parcel->am);
    message->payload.holders += status == CP_POSTED;
    if (mark.token) {
        message->receipts[index] = (receipt){.token = mark.token, .message = message};
        message->whole.holders++;
        cp_list_push(&peer->receipts, &message->receipts[index].node);
    }
    return CP_OK;
}

static bool only_the_post_holds(void *arg)
{
    const outgoing *message = arg;
    return message->payload.holders == 1;
}

/* Gives the post's result, and lets go of the message. `status` is the first error of the ranks. */
static cp_status conclude(outgoing *message, const cp_parcel *parcel, cp_status status)
{
    const bool is_borrowed = !message->local && !message->buffer.bytes;
    if (is_borrowed && !only_the_post_holds(message))
        cp_device_wait(message->composer->device, only_the_post_holds, message, INT64_MAX,
                       message->peer ? CP_AWAIT_RANK(message->peer->rank, "to take a message")
                                     : CP_AWAIT("a multicast to be taken"));
    /* A remote completion is signalled for a dropped message too, however soon that is known. */
    if (status == CP_OK && !message->remote && message->payload.status != CP_OK)
        status = cp_fail(message->payload.status, "a message could not be sent: %s",
                         cp_device_explain(message->composer->device, message->payload.status));
    const bool is_over = only_the_post_holds(message) && message->whole.holders == 1;
    const bool signals = message->local || message->remote;
    if (!is_over || (status == CP_OK && ((parcel->am.flags & CP_SIGNAL) || message->remote))) {
        release(message, &message->payload, status);
        return signals ? CP_POSTED : status;
    }
    if (message->local)
        cp_completion_forget(message->local);
    if (message->remote)
        cp_completion_forget(message->remote);
    give_buffer(message);
    end(message);
    return status;
}

/* A post that cannot wait, and has no completion to say when the payload is free, sends a copy. */
static cp_status own_payload_if_need_be(cp_parcel *parcel)
{
    cp_am *am = &parcel->am;
    if (!am->size || parcel->buffer.bytes || am->completion || !((am->flags & CP_TRY) || cp_in_callback()))
        return CP_OK;
    const cp_status status = cp_compose_take_for_copy(parcel, am->size);
    if (status == CP_OK)
        am->payload = memcpy(parcel->buffer.bytes, am->payload, am->size);
    return status;
}

static CP_NOINLINE cp_status post_in_general(cp_parcel *parcel)
{
    cp_device *device = parcel->endpoint->device;
    const cp_am *am = &parcel->am;
    const unsigned lane = cp_message_lane(device->messages, am);
    cp_status status = admit(parcel, lane);
    if (status == CP_OK)
        status = own_payload_if_need_be(parcel);
    if (status != CP_OK)
        return status;
    outgoing *message = malloc(sizeof *message + (am->remote_completion ? (size_t)parcel->count * sizeof(receipt) : 0));
    status = message ? cp_completions_expect(am->completion, am->remote_completion) : cp_fail_memory("a message");
    if (status != CP_OK || !message) {
        free(message);
        return status;
    }
    *message = (outgoing){
        .composer = device->composer,
        .payload = {.returned.run = payload_returned, .holders = 1},
        .whole = {.returned.run = whole_returned, .holders = 1},
        .buffer = parcel->buffer,
        .local = am->completion,
        .remote = am->remote_completion,
        .event = {.rank = parcel->count == 1 ? parcel->ranks[0] : -1, .size = am->size, .context = am->context},
        .peer = parcel->count == 1 ? device->channel->peers[parcel->ranks[0]] : nullptr,
    };
    cp_device_count_outstanding(device);
    if (message->peer)
        message->peer->operations++;
    device->composer->pooled_in_flight += message->buffer.pool == &device->pools->payloads;
    for (int i = 0; i < parcel->count; i++) {
        const cp_status own = post_to(message, parcel, i, lane);
        status = own == CP_OK ? status : own;
    }
    parcel->buffer = (cp_buffer){};
    return conclude(message, parcel, status);
}

cp_status cp_parcel_post(cp_parcel *parcel)
{
    cp_am *am = &parcel->am;
    cp_endpoint *endpoint = parcel->endpoint;
    if (parcel->count != 1 || parcel->packer || am->remote_completion || (am->destination && am->size))
        return post_in_general(parcel);
    am->rank = parcel->ranks[0];
    cp_peer *peer = cp_channel_peer(endpoint->device->channel, am->rank);
    cp_status status = cp_peer_ready(peer);
    if (status != CP_OK)
        return status;
    const unsigned lane = cp_message_lane(endpoint->device->messages, am);
    parcel->strategy = cp_strategy_for(parcel, peer, am->size, lane);
    /* A buffer of the library's that is not copied has to outlast the post. */
    if (!parcel->buffer.bytes || am->size <= endpoint->eager_max)
        status = cp_message_post_for_user(endpoint, am);
    else if (am->flags > (CP_MORE | CP_TRY) ||
             !cp_message_put_medium(peer, cp_message_record(endpoint, (unsigned)am->endpoint, am->handler, lane), am,
                                    am->flags | endpoint->implied_flags | CP_POST_FRESH))
        return post_in_general(parcel);
    peer->stats.strategies[parcel->strategy] += status >= 0;
    return status;
}
