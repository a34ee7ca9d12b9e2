/* The sender's side of a payload that is not copied into one record. */
#include "message/internal.h"

#include "device/completion.h"
#include "memory/memory.h"

#include <stdlib.h>

enum { SPARE_REQUESTS_MAX = 256 };

typedef struct send_request {
    cp_source source;
    cp_node node; /* In the peer's `announced`, or among the spares. */
    /* Held by the post while it runs, by the backlog or the wait for the receiver's word, and by each frame or transfer
     * that reads the payload. */
    cp_loan loan;
    cp_messages *messages;
    cp_peer *peer;
    cp_flow *flow;
    size_t charge;
    cp_record record; /* Its kind is that of the next record to emit. */
    const char *payload;
    size_t emitted, piece_max;
    char *copy;        /* The payload, if the caller could not wait for it to leave. */
    cp_packer *packer; /* While the post runs, if the payload is not all packed. */
    cp_completion *completion;
    void *context;
    size_t header_size; /* The user's, which follows the announcement. */
    struct {
        cp_announcement announcement;
        char user[CP_HEADER_MAX];
    } header;
    bool is_outstanding; /* Unless a layer above counts it. */
    bool overdraws;      /* Its fragments do not wait for credit. */
    bool transferring, finished;
    cp_task transfer_retry;
    cp_transfer transfer;
} send_request;

static send_request *new_request(cp_messages *messages)
{
    cp_node *spare = cp_list_pop(&messages->spare_requests);
    messages->spare_request_count -= spare != nullptr;
    return spare ? CP_CONTAINER(spare, send_request, node) : malloc(sizeof(send_request));
}

static void end_request(send_request *request)
{
    cp_messages *messages = request->messages;
    request->flow->bytes -= request->charge;
    messages->device->outstanding -= request->is_outstanding;
    request->peer->operations--;
    free(request->copy);
    if (messages->spare_request_count == SPARE_REQUESTS_MAX) {
        free(request);
        return;
    }
    messages->spare_request_count++;
    cp_list_insert(&messages->spare_requests, nullptr, &request->node);
}

void cp_requests_free_spares(cp_messages *messages)
{
    for (cp_node *node; (node = cp_list_pop(&messages->spare_requests));)
        free(CP_CONTAINER(node, send_request, node));
}

static void loan_returned(cp_task *task)
{
    send_request *request = CP_CONTAINER(task, send_request, loan.returned);
    cp_completion *completion = request->completion;
    const cp_event event = {.status = request->loan.status,
                            .rank = request->peer->rank,
                            .size = request->header.announcement.size,
                            .context = request->context};
    end_request(request);
    if (completion)
        cp_completion_signal(completion, &event);
}

static void release(send_request *request, cp_status status)
{
    cp_loan_release(request->peer->device, &request->loan, status);
}

/* The credit is taken all the same, and comes back as any other. */
static bool emit_overdrawn(send_request *request, const char *data, size_t size)
{
    int64_t *credit = &request->peer->credit[request->flow->lane];
    const int64_t advance = *credit > 0 ? 0 : 1 - *credit;
    *credit += advance;
    const bool emitted = cp_channel_emit(request->peer, request->record, nullptr, 0, data, size, &request->loan);
    *credit -= advance;
    return emitted;
}

static bool emit_part(send_request *request, cp_record record, const void *header, size_t header_size, size_t size)
{
    cp_peer *peer = request->peer;
    if (!size || !request->packer || request->emitted < request->packer->packed)
        return cp_channel_emit(peer, record, header, header_size, request->payload + request->emitted, size,
                               &request->loan);
    char *room = cp_channel_emit_head(peer, cp_record_sized(record, header_size, size), header);
    if (!room)
        return false;
    cp_pack_next(request->packer, room, size);
    cp_channel_send_frame(peer);
    return true;
}

static bool emit_next(send_request *request, size_t size)
{
    const cp_record record = request->record;
    switch (cp_record_kind_of(record)) {
    case CP_RECORD_MESSAGE:
        return emit_part(request, record, request->header.user, request->header_size, size);
    case CP_RECORD_FIRST:
    case CP_RECORD_ANNOUNCE:
        return emit_part(request, record, &request->header, sizeof request->header.announcement + request->header_size,
                         size);
    case CP_RECORD_DATA:
        return emit_part(request, cp_record_make(CP_RECORD_DATA, CP_LANE_GRANTED, 0),
                         &request->header.announcement.token, sizeof(uint64_t), size);
    default:
        return request->overdraws ? emit_overdrawn(request, request->payload + request->emitted, size)
                                  : emit_part(request, record, nullptr, 0, size);
    }
}

static bool emit(cp_source *source, cp_peer *)
{
    send_request *request = CP_CONTAINER(source, send_request, source);
    if (cp_record_kind_of(request->record) == CP_RECORD_ANNOUNCE)
        return emit_next(request, 0);
    while (request->emitted < request->header.announcement.size) {
        const size_t size = cp_min(request->header.announcement.size - request->emitted, request->piece_max);
        if (!emit_next(request, size))
            return false;
        request->emitted += size;
        if (cp_record_kind_of(request->record) == CP_RECORD_FIRST)
            request->record = cp_record_as(request->record, CP_RECORD_FRAGMENT);
    }
    return true;
}

static void retire(cp_source *source, cp_peer *peer, cp_status status)
{
    send_request *request = CP_CONTAINER(source, send_request, source);
    if (status == CP_OK && cp_record_kind_of(request->record) == CP_RECORD_ANNOUNCE)
        cp_list_push(&peer->announced, &request->node);
    else
        release(request, status);
}

static cp_record_kind choose_way(const cp_peer *peer, const void *payload, size_t size, unsigned flags)
{
    if ((flags & CP_POST_RENDEZVOUS) || (!(flags & CP_POST_AT_ONCE) && cp_is_large(peer, payload, size, flags)))
        return CP_RECORD_ANNOUNCE;
    return size > cp_uncut_max(peer, flags) ? CP_RECORD_FIRST : CP_RECORD_MESSAGE;
}

/* Spares a rendezvous its handshake, if the receiver has granted a buffer ahead. Only one lane has credit for it. */
static void use_pregranted(send_request *request)
{
    cp_link *link = request->peer->link;
    if (request->flow->lane != CP_LANE_USER || link->pregranted.taken >= link->pregranted.limit ||
        request->header.announcement.size > link->pregranted.size)
        return;
    link->pregranted.taken++;
    request->record = cp_record_as(request->record, CP_RECORD_FIRST);
    request->header.announcement.token |= CP_TOKEN_PREGRANTED;
}

static bool only_the_post_holds(void *arg)
{
    const send_request *request = arg;
    return request->loan.holders == 1;
}

static void start(send_request *request, cp_record record, const cp_am *am)
{
    cp_peer *peer = request->peer;
    cp_stats *stats = &peer->device->stats;
    request->payload = request->copy ? memcpy(request->copy, am->payload, am->size) : am->payload;
    const unsigned flags = am->flags | (cp_seems_not_to_place(peer, record) ? CP_POST_FRESH : 0) |
                           (request->packer || !(request->completion || request->copy) ? CP_POST_AWAITED : 0);
    const cp_record_kind way = choose_way(peer, request->payload, am->size, flags);
    request->source = (cp_source){.emit = emit, .retire = retire};
    request->loan = (cp_loan){.returned.run = loan_returned, .holders = 2};
    request->charge = sizeof *request + (request->copy || (am->flags & CP_POST_CHARGED) ? am->size : 0);
    request->record = cp_record_as(record, way);
    request->emitted = 0;
    request->piece_max = way == CP_RECORD_MESSAGE ? am->size : cp_cut_size(peer, am->flags);
    cp_note_medium(peer);
    request->context = am->context;
    request->header_size = am->header_size;
    request->header.announcement =
        (cp_announcement){am->size, ++peer->last_token, request->packer ? 0 : (uintptr_t)request->payload};
    cp_copy(request->header.user, am->header, am->header_size);
    request->overdraws = am->flags & CP_POST_NEVER_KEPT;
    request->transferring = request->finished = false;
    request->is_outstanding = cp_is_counted(record) && !(am->flags & CP_POST_ADMITTED);
    if (request->is_outstanding)
        cp_device_count_outstanding(peer->device);
    peer->operations++;
    if (cp_is_counted(record))
        cp_count_sent(peer, am->size);
    stats->sends_with_request++;
    if (way == CP_RECORD_ANNOUNCE && cp_is_counted(record) && !(am->flags & CP_POST_RENDEZVOUS))
        use_pregranted(request);
    stats->sends_fragmented += cp_record_kind_of(request->record) == CP_RECORD_FIRST;
    stats->sends_rendezvous += cp_record_kind_of(request->record) == CP_RECORD_ANNOUNCE;
    cp_channel_charge(peer, request->flow, request->charge);
    if (am->flags & CP_POST_FETCHED) {
        memcpy(&request->header.announcement.token, am->header, sizeof request->header.announcement.token);
        retire(&request->source, peer, CP_OK);
        return;
    }
    cp_channel_send_credit_along(peer, request->flow->lane);
    cp_channel_submit(peer, request->flow, &request->source, am->flags);
}

/* Whenever no part can leave, one is packed to wait in the buffer, so this never waits for the peer. */
static void finish_packing(send_request *request)
{
    cp_packer *packer = request->packer;
    cp_device *device = request->peer->device;
    const size_t size = request->header.announcement.size;
    while (packer->packed < size && !only_the_post_holds(request)) {
        const size_t emitted = request->emitted;
        cp_device_poll(device);
        if (request->emitted == emitted)
            cp_pack_next(packer, (char *)request->payload + packer->packed,
                         cp_min(size - packer->packed, request->piece_max));
    }
    request->packer = nullptr;
    cp_device_rouse(device);
}

/* Gives the post's result, and lets go of the request. */
static cp_status conclude(send_request *request)
{
    cp_peer *peer = request->peer;
    cp_completion *completion = request->completion;
    if (!completion && !request->copy && !only_the_post_holds(request))
        cp_device_wait(peer->device, only_the_post_holds, request, INT64_MAX,
                       CP_AWAIT_RANK(peer->rank, "to take a message"));
    if (!only_the_post_holds(request)) {
        release(request, CP_OK);
        return completion ? CP_POSTED : CP_OK;
    }
    const cp_status status = request->loan.status;
    end_request(request);
    if (completion)
        cp_completion_forget(completion);
    if (status == CP_ERR_PEER)
        return cp_peer_error(peer);
    if (status != CP_OK)
        return cp_fail(status, "rank %d could not take the message: it has no handler for it, or no memory",
                       peer->rank);
    return CP_OK;
}

cp_status cp_request_post(cp_messages *messages, cp_peer *peer, cp_record record, const cp_am *am, cp_packer *packer)
{
    cp_flow *flow = cp_channel_flow(peer, cp_record_lane(record), cp_record_source(record));
    if (!flow)
        return cp_fail_memory("a backlog");
    const bool large = am->flags & CP_POST_RENDEZVOUS;
    cp_status status = cp_channel_admit_operation(peer, flow, am->flags);
    if (status != CP_OK)
        return status;
    const bool copied =
        !large && (am->size <= messages->eager_max || (!am->completion && ((am->flags & CP_TRY) || cp_in_callback())));
    cp_completion *completion = copied ? nullptr : am->completion;
    char *copy = copied ? malloc(am->size) : nullptr;
    send_request *request = copied && !copy ? nullptr : new_request(messages);
    if (!request)
        status = cp_fail_memory("a message");
    else if (completion)
        status = cp_completion_expect(completion);
    if (status != CP_OK) {
        free(copy);
        free(request);
        return status;
    }
    request->messages = messages;
    request->peer = peer;
    request->flow = flow;
    request->copy = copy;
    request->completion = completion;
    request->packer = packer;
    start(request, record, am);
    if (packer)
        finish_packing(request);
    return conclude(request);
}

static send_request *find_announced(const cp_peer *peer, cp_record record, const char *body, size_t header_size)
{
    uint64_t token;
    if (cp_record_header_size(record) != header_size)
        return nullptr;
    memcpy(&token, body, sizeof token);
    CP_LIST_EACH (node, &peer->announced) {
        send_request *request = CP_CONTAINER(node, send_request, node);
        if (request->header.announcement.token == token)
            return request;
    }
    return nullptr;
}

static void transfer_completed(cp_operation *operation, cp_status status)
{
    send_request *request = CP_CONTAINER(operation, send_request, transfer.operation);
    if (status != CP_OK)
        cp_peer_fail(request->peer, cp_last_error());
    release(request, status == CP_OK ? CP_OK : CP_ERR_PEER);
}

static void try_transfer(cp_task *task)
{
    send_request *request = CP_CONTAINER(task, send_request, transfer_retry);
    cp_peer *peer = request->peer;
    if (peer->failed || request->finished) {
        release(request, CP_OK);
        return;
    }
    const cp_status status = peer->ops->transfer_out(peer->link, &request->transfer);
    if (status == CP_RETRY)
        cp_device_retry(peer->device, task);
    else if (status != CP_POSTED)
        transfer_completed(&request->transfer.operation, status);
}

/* The receiver's last word has come: it has the payload, or wants it in frames. */
static void stop_waiting(send_request *request)
{
    cp_list_remove(&request->peer->announced, &request->node);
    request->finished = true;
}

cp_receipt cp_grant_receive(cp_peer *peer, cp_record record, const char *body)
{
    send_request *request = find_announced(peer, record, body, sizeof(cp_grant));
    if (!request)
        return CP_MALFORMED;
    if (cp_record_id(record) == CP_GRANT_STREAM) {
        /* Not the endpoint's own backlog, whose first entry may wait for credit that only this payload frees. */
        cp_flow *flow = cp_channel_flow(peer, request->flow->lane, CP_NO_ENDPOINT);
        if (!flow) {
            cp_peer_fail(peer, "this rank ran out of memory for a backlog");
            return CP_CONSUMED;
        }
        stop_waiting(request);
        peer->device->stats.sends_streamed++;
        request->record = cp_record_as(request->record, CP_RECORD_DATA);
        cp_channel_submit(peer, flow, &request->source, 0);
        return CP_CONSUMED;
    }
    if (request->transferring || !peer->ops->transfer_out)
        return CP_MALFORMED;
    cp_grant grant;
    memcpy(&grant, body, sizeof grant);
    request->transferring = true;
    request->loan.holders++;
    request->transfer_retry.run = try_transfer;
    request->transfer = (cp_transfer){.operation.complete = transfer_completed,
                                      .buffer = (void *)request->payload,
                                      .size = request->header.announcement.size,
                                      .remote_address = grant.address};
    memcpy(request->transfer.ticket, grant.ticket, sizeof grant.ticket);
    try_transfer(&request->transfer_retry);
    return CP_CONSUMED;
}

cp_receipt cp_finish_receive(cp_peer *peer, cp_record record, const char *body)
{
    send_request *request = find_announced(peer, record, body, sizeof(uint64_t));
    if (!request)
        return CP_MALFORMED;
    stop_waiting(request);
    release(request, cp_record_id(record) ? CP_ERR_UNDELIVERED : CP_OK);
    return CP_CONSUMED;
}

bool cp_requests_hold_a_copy(const cp_peer *peer)
{
    CP_LIST_EACH (node, &peer->announced)
        if (CP_CONTAINER(node, send_request, node)->charge > sizeof(send_request))
            return true;
    return false;
}

/* The request stays, so that the peer can still refuse it or skip its fragments. */
static bool withdraw(send_request *request, cp_completion *completion)
{
    if (request->completion != completion || request->transferring || request->loan.holders != 1)
        return false;
    if (cp_record_kind_of(request->record) != CP_RECORD_ANNOUNCE) {
        request->copy = malloc(request->header.announcement.size);
        if (!request->copy)
            return false;
        request->payload = memcpy(request->copy, request->payload, request->header.announcement.size);
    }
    cp_completion_forget(completion);
    request->completion = nullptr;
    return true;
}

size_t cp_messages_withdraw(cp_peer *peer, cp_completion *completion)
{
    size_t count = 0;
    CP_LIST_EACH (node, &peer->announced)
        count += withdraw(CP_CONTAINER(node, send_request, node), completion);
    CP_LIST_EACH (flow, &peer->flows)
        CP_LIST_EACH (node, &CP_CONTAINER(flow, cp_flow, node)->sources)
            if (CP_CONTAINER(node, cp_source, node)->emit == emit)
                count += withdraw(CP_CONTAINER(node, send_request, source.node), completion);
    return count;
}

void cp_requests_abandon(cp_peer *peer)
{
    for (cp_node *node; (node = cp_list_pop(&peer->announced));)
        release(CP_CONTAINER(node, send_request, node), CP_ERR_PEER);
}
