/* The origin's side of an operation that outlasts its post. */
#include "rma/internal.h"

#include "device/completion.h"
#include "message/sizes.h"

#include <stdlib.h>

enum { SPARES_MAX = 256 };

static bool fetches(const cp_rma_operation *operation)
{
    return operation->rma.result != nullptr;
}

static bool is_large_get(const cp_rma_operation *operation)
{
    return operation->way == CP_WAY_LARGE && fetches(operation);
}

static void let_go(cp_rma_operation *operation)
{
    if (--operation->keepers)
        return;
    cp_one_sided *one_sided = operation->target->peer->device->one_sided;
    operation->target->flow->bytes -= sizeof *operation;
    if (one_sided->spare_count == SPARES_MAX) {
        free(operation);
        return;
    }
    one_sided->spare_count++;
    cp_list_insert(&one_sided->spare_operations, nullptr, &operation->node);
}

void cp_operations_free_spares(cp_one_sided *one_sided)
{
    for (cp_node *node; (node = cp_list_pop(&one_sided->spare_operations));)
        free(CP_CONTAINER(node, cp_rma_operation, node));
}

void cp_operations_count_settled(cp_target *target)
{
    if (cp_brief_fetches_wait(target))
        return;
    while (target->operations.first && CP_CONTAINER(target->operations.first, cp_rma_operation, node)->settled) {
        target->settled++;
        let_go(CP_CONTAINER(cp_list_pop(&target->operations), cp_rma_operation, node));
    }
}

static void settle(cp_rma_operation *operation)
{
    operation->settled = true;
    operation->target->writes_outside_flow -= operation->outside_flow;
    cp_operations_count_settled(operation->target);
}

static cp_event event_of(const cp_rma_operation *operation, cp_status status)
{
    return (cp_event){.status = status,
                      .rank = operation->target->peer->rank,
                      .size = operation->event_size,
                      .context = operation->rma.context};
}

static void finish(cp_task *task)
{
    cp_rma_operation *operation = CP_CONTAINER(task, cp_rma_operation, whole.returned);
    cp_peer *peer = operation->target->peer;
    cp_completion *completion = operation->rma.remote_completion;
    const cp_event event = event_of(operation, operation->whole.status);
    peer->device->outstanding -= !(operation->rma.flags & CP_POST_ADMITTED);
    peer->operations--;
    cp_remote_let_go(operation->rma.remote);
    let_go(operation);
    if (completion)
        cp_completion_signal(completion, &event);
}

static bool has_last_record(const cp_rma_operation *operation)
{
    return operation->header.signal.region || (operation->rma.remote_completion && operation->way == CP_WAY_LARGE);
}

void cp_operation_delivered(cp_rma_operation *operation, cp_status status)
{
    if (status == CP_OK && operation->target->peer->failed)
        status = CP_ERR_PEER;
    if (status == CP_OK && has_last_record(operation)) {
        operation->in_last_record = true;
        operation->whole.holders++;
        cp_operation_send_records(operation, 0);
    }
    cp_target_note_error(operation->target, status);
    settle(operation);
    cp_operation_release(operation, &operation->whole, status);
}

static void buffers_returned(cp_task *task)
{
    cp_rma_operation *operation = CP_CONTAINER(task, cp_rma_operation, buffers.returned);
    const cp_rma *rma = &operation->rma;
    const cp_status status = operation->buffers.status;
    if (operation->way == CP_WAY_NATIVE && rma->local_region)
        rma->local_region->pins--;
    if (rma->local_completion) {
        const cp_event event = event_of(operation, status);
        cp_completion_signal(rma->local_completion, &event);
    }
    if (status != CP_OK || fetches(operation) || operation->way == CP_WAY_RECORDS) {
        cp_target_note_error(operation->target, status);
        settle(operation);
        /* Most operations end here, and need no second task. */
        if (operation->whole.status == CP_OK)
            operation->whole.status = status;
        if (--operation->whole.holders == 0)
            finish(&operation->whole.returned);
    } else if (operation->way == CP_WAY_LARGE) {
        cp_target_note_write(operation->target);
        cp_operation_delivered(operation, CP_OK);
    } else if (rma->remote_completion || operation->header.signal.region) {
        cp_native_await_delivery(operation);
    } else {
        cp_operation_delivered(operation, CP_OK);
    }
}

/* The place in a caller's buffer of a position among the bytes of all blocks. */
static size_t local_offset(const cp_rma *rma, size_t position)
{
    return rma->blocks == 1 ? position : position / rma->size * rma->local_stride + position % rma->size;
}

static void expect_answers(cp_rma_operation *operation, cp_list *list, cp_loan *loan)
{
    if (operation->asked)
        return;
    operation->asked = true;
    loan->holders++;
    cp_list_push(list, &operation->waiting_node);
}

/* Emits the record for the next `size` bytes, which lie in one block. */
static bool emit_part(cp_rma_operation *operation, cp_peer *peer, uint64_t offset, size_t size, bool last)
{
    const cp_rma *rma = &operation->rma;
    const bool carries_data = size && rma->kind != CP_GET && !(rma->kind == CP_ACCUMULATE && rma->op == CP_NO_OP);
    const bool reports = last && rma->remote_completion && !fetches(operation);
    const unsigned id =
        is_large_get(operation) ? CP_ACCESS_LARGE_GET : cp_access_id_of(rma) | (reports ? CP_ACCESS_REPORT : 0);
    cp_access_header *header = &operation->header;
    header->offset = offset;
    if (!carries_data)
        header->extra = size;
    const size_t header_size = last && header->signal.region ? sizeof *header
                               : fetches(operation)          ? CP_ACCESS_MEDIUM
                                                             : CP_ACCESS_SHORT;
    const char *data = carries_data ? (const char *)rma->source + local_offset(rma, operation->emitted) : nullptr;
    if (!cp_channel_emit(peer, cp_access_record(id), header, header_size, data, data ? size : 0, &operation->buffers))
        return false;
    if (is_large_get(operation)) {
        expect_answers(operation, &operation->target->awaiting_payloads, &operation->buffers);
    } else if (fetches(operation)) {
        peer->credit[CP_LANE_ONE_SIDED] -= (int64_t)size;
        expect_answers(operation, &operation->target->awaiting_answers, &operation->buffers);
    } else if (reports) {
        expect_answers(operation, &operation->target->awaiting_answers, &operation->whole);
    }
    return true;
}

/* How many blocks from this one on share a record. A signal or a report needs a last record of the usual kind. */
static size_t blocks_in_record(const cp_rma_operation *operation, const cp_peer *peer, size_t block)
{
    const cp_rma *rma = &operation->rma;
    if (rma->blocks == 1 || (rma->kind != CP_PUT && rma->kind != CP_GET))
        return 1;
    const bool last_is_apart = rma->kind == CP_PUT && (rma->remote_completion || operation->header.signal.region);
    return cp_min(cp_min(peer->fragment_max, CP_BUFFERED_FETCH_MAX) / rma->size, rma->blocks - block - last_is_apart);
}

static bool emit_blocks(cp_rma_operation *operation, cp_peer *peer, size_t first, size_t count)
{
    const cp_rma *rma = &operation->rma;
    const size_t size = count * rma->size, carried = fetches(operation) ? 0 : size;
    const cp_blocks_header header = {rma->remote->name, rma->offset + first * rma->remote_stride, rma->remote_stride,
                                     (uint32_t)rma->size, (uint32_t)count};
    const cp_record record =
        cp_record_sized(cp_access_record(CP_ACCESS_BLOCKS | (carried ? 0 : CP_ACCESS_FETCH)), sizeof header, carried);
    char *room = cp_channel_claim(peer, CP_LANE_ONE_SIDED, cp_record_span(record), true);
    if (!room)
        return false;
    char *payload = cp_record_begin(room, record, &header, sizeof header);
    if (carried) {
        cp_copy_blocks(payload, rma->size, (const char *)rma->source + first * rma->local_stride, rma->local_stride,
                       rma->size, count);
    } else {
        peer->credit[CP_LANE_ONE_SIDED] -= (int64_t)size;
        expect_answers(operation, &operation->target->awaiting_answers, &operation->buffers);
    }
    operation->emitted += size;
    return true;
}

static bool emit(cp_source *source, cp_peer *peer)
{
    cp_rma_operation *operation = CP_CONTAINER(source, cp_rma_operation, source);
    const cp_rma *rma = &operation->rma;
    if (operation->in_last_record || !operation->total)
        return emit_part(operation, peer, 0, 0, true);
    if (is_large_get(operation))
        return emit_part(operation, peer, rma->offset, rma->size, true);
    const size_t part_max = fetches(operation) && rma->kind != CP_GET
                                ? cp_min(peer->fragment_max, CP_BUFFERED_FETCH_MAX)
                                : peer->fragment_max;
    while (operation->emitted < operation->total) {
        const size_t block = rma->blocks == 1 ? 0 : operation->emitted / rma->size;
        const size_t count = blocks_in_record(operation, peer, block);
        if (count > 1) {
            if (!emit_blocks(operation, peer, block, count))
                return false;
            continue;
        }
        const size_t within = operation->emitted - block * rma->size;
        const size_t size = cp_min(rma->size - within, part_max);
        if (!emit_part(operation, peer, rma->offset + block * rma->remote_stride + within, size,
                       operation->emitted + size == operation->total))
            return false;
        operation->emitted += size;
    }
    return true;
}

static void retire(cp_source *source, cp_peer *, cp_status status)
{
    cp_rma_operation *operation = CP_CONTAINER(source, cp_rma_operation, source);
    cp_operation_release(operation, operation->in_last_record ? &operation->whole : &operation->buffers, status);
}

void cp_operation_send_records(cp_rma_operation *operation, unsigned flags)
{
    cp_target *target = operation->target;
    if (!fetches(operation))
        cp_target_note_write(target);
    cp_channel_submit(target->peer, target->flow, &operation->source, flags);
}

static cp_rma_way choose_way(const cp_rma *rma)
{
    const cp_peer *peer = rma->remote->target->peer;
    if ((rma->kind != CP_PUT && rma->kind != CP_GET) || rma->blocks != 1 || !rma->size)
        return CP_WAY_RECORDS;
    if (rma->size >= rma->remote->native_min)
        return CP_WAY_NATIVE;
    return peer->ops->transfer_in && rma->size >= cp_large_min(peer) ? CP_WAY_LARGE : CP_WAY_RECORDS;
}

static void enlist(cp_rma_operation *operation, const cp_rma *rma)
{
    cp_target *target = rma->remote->target;
    cp_one_sided *one_sided = rma->remote->device->one_sided;
    operation->source = (cp_source){.emit = emit, .retire = retire};
    operation->target = target;
    operation->rma = *rma;
    operation->header = cp_access_header_of(rma);
    operation->way = choose_way(rma);
    operation->total = rma->size * rma->blocks;
    operation->emitted = operation->answered = 0;
    operation->buffers = (cp_loan){.returned.run = buffers_returned, .holders = 1};
    operation->whole = (cp_loan){.returned.run = finish, .holders = 1};
    operation->in_last_record = operation->asked = operation->settled = false;
    operation->outside_flow = operation->way != CP_WAY_RECORDS && !fetches(operation);
    operation->keepers = 2;
    rma->remote->holders++;
    /* A put that was admitted as part of a message counts as that message. */
    if (!(rma->flags & CP_POST_ADMITTED))
        cp_device_count_outstanding(one_sided->device);
    target->peer->operations++;
    target->posted++;
    target->writes_outside_flow += operation->outside_flow;
    cp_list_push(&target->operations, &operation->node);
    cp_flush_set_add(&one_sided->active, &target->entry);
    cp_channel_charge(target->peer, target->flow, sizeof *operation);
}

cp_status cp_operation_start(const cp_rma *rma, size_t size)
{
    cp_target *target = rma->remote->target;
    cp_device *device = rma->remote->device;
    cp_status status = cp_channel_admit_operation(target->peer, target->flow, rma->flags);
    if (status != CP_OK)
        return status;
    cp_node *spare = cp_list_pop(&device->one_sided->spare_operations);
    device->one_sided->spare_count -= spare != nullptr;
    cp_rma_operation *operation = spare ? CP_CONTAINER(spare, cp_rma_operation, node) : malloc(sizeof *operation);
    if (!operation)
        return cp_fail_memory("a one-sided operation");
    status = cp_completions_expect(rma->local_completion, rma->remote_completion);
    if (status != CP_OK) {
        free(operation);
        return status;
    }
    enlist(operation, rma);
    operation->event_size = size;
    device->stats.rma_emulated += operation->way == CP_WAY_RECORDS;
    device->stats.rma_transfers += operation->way == CP_WAY_LARGE;
    device->stats.rma_native += operation->way == CP_WAY_NATIVE;
    if (operation->way == CP_WAY_NATIVE)
        cp_native_start(operation);
    else if (operation->outside_flow)
        cp_large_put(operation);
    else
        cp_operation_send_records(operation, operation->way == CP_WAY_LARGE ? 0 : rma->flags);
    return CP_POSTED;
}

/* An answer may begin and end anywhere among the blocks. */
static CP_NOINLINE void scatter(const cp_rma *rma, size_t position, const char *data, size_t size)
{
    char *to = (char *)rma->result + local_offset(rma, position);
    size_t part = rma->size - position % rma->size;
    for (; size > part; part = rma->size) {
        cp_copy(to, data, part);
        to += part + rma->local_stride - rma->size;
        data += part;
        size -= part;
    }
    cp_copy(to, data, size);
}

static cp_receipt take_answer(cp_target *target, cp_status status, const char *data, uint64_t size)
{
    if (cp_brief_fetches_wait(target))
        return cp_brief_fetch_answer(target, status, data, size);
    cp_rma_operation *operation = cp_waiting_operation(target->awaiting_answers.first);
    if (!operation)
        return CP_MALFORMED;
    const cp_rma *rma = &operation->rma;
    if (!fetches(operation)) {
        cp_list_pop(&target->awaiting_answers);
        cp_operation_release(operation, &operation->whole, status);
        return CP_CONSUMED;
    }
    if (size > operation->total - operation->answered)
        return CP_MALFORMED;
    if (status != CP_OK)
        operation->buffers.status = status;
    else if (rma->blocks == 1)
        cp_copy((char *)rma->result + operation->answered, data, size);
    else
        scatter(rma, operation->answered, data, size);
    operation->answered += size;
    if (operation->answered == operation->total) {
        cp_list_pop(&target->awaiting_answers);
        cp_operation_release(operation, &operation->buffers, CP_OK);
    }
    return CP_CONSUMED;
}

cp_receipt cp_answer_receive(cp_peer *peer, cp_record record, const char *body)
{
    cp_target *target = peer->target;
    const unsigned id = cp_record_id(record);
    uint64_t count;
    if (!target || cp_record_header_size(record) != (id ? sizeof count : 0))
        return CP_MALFORMED;
    if (CP_LIKELY(!id))
        return take_answer(target, CP_OK, body, cp_record_size(record));
    memcpy(&count, body, sizeof count);
    if (!(id & CP_ANSWER_FLUSHED))
        return take_answer(target, CP_ERR_STALE, nullptr, count);
    if (count > target->emulated.written)
        return CP_MALFORMED;
    if (count > target->emulated.confirmed)
        target->emulated.confirmed = count;
    if (id & CP_ANSWER_REFUSED)
        cp_target_note_error(target, CP_ERR_STALE);
    return CP_CONSUMED;
}

void cp_operations_abandon(cp_target *target)
{
    cp_brief_fetches_abandon(target);
    for (cp_rma_operation *operation; (operation = cp_waiting_operation(cp_list_pop(&target->awaiting_answers)));)
        cp_operation_release(operation, fetches(operation) ? &operation->buffers : &operation->whole, CP_ERR_PEER);
    for (cp_rma_operation *operation; (operation = cp_waiting_operation(cp_list_pop(&target->awaiting_payloads)));)
        cp_operation_release(operation, &operation->buffers, CP_ERR_PEER);
}
