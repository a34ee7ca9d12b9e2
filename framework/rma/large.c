/* Large puts and gets as messages, so that the target checks the range and the component then moves the payload
 * between the two buffers. The region is pinned meanwhile. */
#include "rma/internal.h"

static cp_status post_message(cp_peer *peer, unsigned lane, cp_am *am)
{
    am->rank = peer->rank;
    am->endpoint = CP_INTERNAL_ENDPOINT;
    am->flags = am->size ? CP_POST_LARGE : 0;
    return cp_message_post(peer->device->messages->endpoints[CP_INTERNAL_ENDPOINT], am, lane);
}

static void put_ended(const cp_event *event, void *)
{
    cp_rma_operation *operation = event->context;
    cp_operation_release(operation, &operation->buffers,
                         event->status == CP_ERR_UNDELIVERED ? CP_ERR_STALE : event->status);
}

void cp_large_put(cp_rma_operation *operation)
{
    cp_peer *peer = operation->target->peer;
    cp_am am = {.handler = CP_HANDLER_LARGE_PUT,
                .header = &operation->header,
                .header_size = CP_ACCESS_SHORT,
                .payload = operation->rma.source,
                .size = operation->total,
                .completion = peer->device->one_sided->large_put_ended,
                .context = operation};
    const cp_status status = post_message(peer, CP_LANE_ONE_SIDED, &am);
    if (status != CP_POSTED)
        cp_operation_release(operation, &operation->buffers, status);
}

static void *place_put(const cp_message *message, void *arg)
{
    cp_device *device = arg;
    const cp_access_header *header = message->header;
    cp_region *region = message->header_size == CP_ACCESS_SHORT && message->size
                            ? cp_region_named(device->memory, header->region)
                            : nullptr;
    char *there = region ? cp_region_at(region, header->offset, message->size) : nullptr;
    if (!there) {
        device->stats.rma_refused++;
        return &cp_place_nowhere;
    }
    device->stats.rma_served++;
    region->pins++;
    return there;
}

static void put_landed(const cp_message *message, void *arg)
{
    const cp_device *device = arg;
    cp_region_in_slot(device->memory, ((const cp_access_header *)message->header)->region)->pins--;
}

static void get_served(const cp_event *event, void *)
{
    ((cp_region *)event->context)->pins--;
}

void cp_large_serve_get(cp_peer *peer, cp_region *region, const char *from, size_t size)
{
    cp_am am = {.handler = CP_HANDLER_LARGE_GOT,
                .payload = from,
                .size = from ? size : 0,
                .completion = peer->device->one_sided->large_get_served,
                .context = region};
    const cp_status status = post_message(peer, CP_LANE_EXPRESS, &am);
    if (status == CP_POSTED)
        region->pins++;
    else if (status != CP_OK)
        cp_peer_fail(peer, cp_last_error());
}

/* Payloads come in the order asked. An empty one is a refusal. */
static void *place_got(const cp_message *message, void *arg)
{
    const cp_device *device = arg;
    cp_peer *peer = device->channel->peers[message->source];
    cp_target *target = peer->target;
    cp_rma_operation *operation = target ? cp_waiting_operation(target->awaiting_payloads.first) : nullptr;
    if (!operation || (message->size && message->size != operation->total)) {
        cp_peer_fail(peer, "it sent a payload that was not asked for");
        return &cp_place_nowhere;
    }
    cp_list_pop(&target->awaiting_payloads);
    target->receiving = operation;
    return operation->rma.result;
}

static void got(const cp_message *message, void *arg)
{
    const cp_device *device = arg;
    cp_rma_operation *operation = device->channel->peers[message->source]->target->receiving;
    cp_operation_release(operation, &operation->buffers, message->size ? message->status : CP_ERR_STALE);
}

cp_status cp_large_setup(cp_one_sided *one_sided)
{
    cp_device *device = one_sided->device;
    cp_endpoint *endpoint = device->messages->endpoints[CP_INTERNAL_ENDPOINT];
    endpoint->handlers[CP_HANDLER_LARGE_PUT] = (cp_handler){put_landed, place_put, device};
    endpoint->handlers[CP_HANDLER_LARGE_GOT] = (cp_handler){got, place_got, device};
    const cp_status status = cp_callback_create(device, put_ended, nullptr, &one_sided->large_put_ended);
    return status == CP_OK ? cp_callback_create(device, get_served, nullptr, &one_sided->large_get_served) : status;
}
