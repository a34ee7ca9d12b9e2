/* Puts and gets by the component, and the flushes of its link that make the puts visible. */
#include "rma/internal.h"

static void pump(cp_target *target);

static cp_status outcome(cp_peer *peer, cp_status status)
{
    if (status == CP_OK)
        return CP_OK;
    cp_peer_fail(peer, cp_last_error());
    return CP_ERR_PEER;
}

static void access_completed(cp_operation *completed, cp_status status)
{
    cp_rma_operation *operation = CP_CONTAINER(completed, cp_rma_operation, access.operation);
    cp_target *target = operation->target;
    if (operation->outside_flow)
        operation->native_write = ++target->native.counts.written;
    cp_operation_release(operation, &operation->buffers,
                         status == CP_ERR_STALE ? status : outcome(target->peer, status));
}

static void after_flush(cp_task *task)
{
    cp_target *target = CP_CONTAINER(task, cp_target, native.flushed);
    cp_write_counts *counts = &target->native.counts;
    target->native.flushing = false;
    counts->confirmed = counts->asked;
    for (cp_rma_operation *operation; (operation = cp_waiting_operation(target->native.awaiting_flush.first)) &&
                                      operation->native_write <= counts->confirmed;) {
        cp_list_pop(&target->native.awaiting_flush);
        cp_operation_delivered(operation, CP_OK);
    }
    pump(target);
}

static void end_flush(cp_target *target, cp_status status)
{
    outcome(target->peer, status);
    target->native.flushed.run = after_flush;
    cp_device_defer(target->peer->device, &target->native.flushed);
}

static void flush_completed(cp_operation *completed, cp_status status)
{
    end_flush(CP_CONTAINER(completed, cp_target, native.flush), status);
}

static void retry(cp_task *task)
{
    cp_target *target = CP_CONTAINER(task, cp_target, native.retry);
    target->native.retrying = false;
    pump(target);
}

/* Returns false if the component has no room. */
static bool try_access(cp_rma_operation *operation)
{
    cp_target *target = operation->target;
    cp_peer *peer = target->peer;
    const cp_window_ops *ops = &peer->port->ops->window;
    const cp_status status =
        peer->failed ? CP_ERR_PEER : (operation->outside_flow ? ops->put : ops->get)(peer->link, &operation->access);
    if (status == CP_RETRY)
        return false;
    cp_list_pop(&target->native.refused);
    if (status == CP_ERR_UNSUPPORTED) {
        if (operation->rma.local_region)
            operation->rma.local_region->pins--;
        operation->way = CP_WAY_RECORDS;
        cp_operation_send_records(operation, 0);
    } else if (status != CP_POSTED) {
        access_completed(&operation->access.operation, status);
    }
    return true;
}

static bool try_flush(cp_target *target)
{
    cp_peer *peer = target->peer;
    cp_write_counts *counts = &target->native.counts;
    if (target->native.flushing || target->native.wanted <= counts->confirmed)
        return true;
    target->native.flush = (cp_operation){.complete = flush_completed};
    const cp_status status = peer->failed ? CP_ERR_PEER : peer->ops->flush(peer->link, &target->native.flush);
    if (status == CP_RETRY)
        return false;
    counts->asked = counts->written;
    target->native.flushing = true;
    if (status != CP_POSTED)
        end_flush(target, status);
    return true;
}

static void pump(cp_target *target)
{
    if (target->native.retrying)
        return;
    bool has_room = try_flush(target);
    while (has_room && target->native.refused.first)
        has_room = try_access(cp_waiting_operation(target->native.refused.first));
    if (!has_room) {
        target->native.retrying = true;
        target->native.retry.run = retry;
        cp_device_retry(target->peer->device, &target->native.retry);
    }
    cp_device_rouse(target->peer->device);
}

static void *registration_of(cp_region *region, const cp_peer *peer)
{
    if (!region)
        return nullptr;
    region->pins++;
    cp_binding_bind(region->device, region->binding);
    return region->binding->registrations[peer->port - peer->port->channel->ports];
}

void cp_native_start(cp_rma_operation *operation)
{
    const cp_rma *rma = &operation->rma;
    cp_target *target = operation->target;
    operation->access = (cp_access){
        .operation = {.complete = access_completed, .registration = registration_of(rma->local_region, target->peer)},
        .buffer = rma->result ? rma->result : (void *)rma->source,
        .size = rma->size,
        .remote = rma->remote->attachment,
        .offset = rma->remote->offset_in_attachment + rma->offset,
    };
    cp_list_push(&target->native.refused, &operation->waiting_node);
    pump(target);
}

bool cp_rma_run_by_address(const cp_rma *rma)
{
    const cp_peer *peer = rma->remote->target->peer;
    const cp_window_ops *ops = &peer->port->ops->window;
    cp_access access = {.buffer = rma->kind == CP_GET ? rma->result : (void *)rma->source,
                        .size = rma->size,
                        .offset = rma->remote->address + rma->offset};
    const bool done = (rma->kind == CP_GET ? ops->get : ops->put)(peer->link, &access) == CP_OK;
    peer->device->stats.rma_visits += done;
    return done;
}

void cp_native_flush(cp_target *target)
{
    target->native.wanted = target->native.counts.written;
    if (target->native.wanted > target->native.counts.confirmed)
        pump(target);
}

void cp_native_await_delivery(cp_rma_operation *operation)
{
    cp_target *target = operation->target;
    if (operation->native_write <= target->native.counts.confirmed) {
        cp_operation_delivered(operation, CP_OK);
        return;
    }
    cp_list_push(&target->native.awaiting_flush, &operation->waiting_node);
    cp_native_flush(target);
}
