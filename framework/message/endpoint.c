/* The message layer of a device, its endpoints and their handler tables. */
#include "message/internal.h"

#include "param/registry.h"
#include "util/pages.h"

#include <stdlib.h>

char cp_place_later, cp_place_nowhere;

static cp_status open_endpoint(cp_messages *messages, unsigned index)
{
    cp_endpoint *endpoint = cp_pages_allocate(sizeof *endpoint);
    if (!endpoint)
        return cp_fail_memory("an endpoint");
    endpoint->device = messages->device;
    endpoint->peers = messages->device->channel->peers;
    endpoint->index = index;
    endpoint->plain_record = cp_message_record(endpoint, endpoint->index, 0, CP_LANE_USER);
    endpoint->short_limit = messages->has_progress_lane ? 0 : messages->unrequested_max + 1;
    if (!messages->device->shared && endpoint->short_limit > 2 * sizeof(uint64_t))
        endpoint->word_ranks = (unsigned)messages->device->size;
    endpoint->eager_max = messages->eager_max;
    messages->endpoints[index] = endpoint;
    return CP_OK;
}

static void peer_failed(cp_peer *peer)
{
    cp_requests_abandon(peer);
    cp_streams_abandon(peer);
}

static void uncharged(cp_device *device)
{
    cp_messages_resume(device->messages);
}

cp_status cp_messages_create(cp_device *device)
{
    cp_messages *messages = cp_lines_allocate(sizeof *messages);
    if (!messages)
        return cp_fail_memory("the message layer");
    *messages = (cp_messages){
        .device = device,
        .eager_max = (size_t)cp_param_number(device->params, "eager_max"),
        .fp_max = (size_t)cp_param_number(device->params, "fp_max"),
        .rendezvous_min = (size_t)cp_param_number(device->params, "rendezvous_min"),
        .priorities = (unsigned)cp_param_number(device->params, "num_priorities"),
        .buffered_max = (size_t)cp_param_number(device->params, "rendezvous_buffer_max"),
        .priority_size_max = (size_t)cp_param_number(device->params, "priority_size_max"),
        .has_progress_lane = cp_param_number(device->params, "alloc_progress_endpoint"),
        .releases_max = (size_t)cp_param_number(device->params, "rdesc_rel_max"),
        .unhandled.room = (size_t)cp_param_number(device->params, "unhandled_max"),
        .hand_back.run = cp_kept_hand_back,
        .resume.run = cp_streams_resume,
        .watcher.failed = peer_failed,
    };
    messages->unrequested_max = cp_min(messages->eager_max, messages->fp_max);
    device->messages = messages;
    device->explain_stall = cp_messages_explain_stall;
    cp_receiver_fn **receivers = device->channel->receivers;
    receivers[CP_RECORD_MESSAGE] = cp_message_receive;
    device->channel->run_receivers[CP_RECORD_MESSAGE] = cp_message_receive_run;
    receivers[CP_RECORD_FIRST] = receivers[CP_RECORD_FRAGMENT] = receivers[CP_RECORD_ANNOUNCE] = cp_stream_receive;
    receivers[CP_RECORD_MARK] = cp_mark_receive;
    receivers[CP_RECORD_DATA] = cp_data_receive;
    receivers[CP_RECORD_GRANT] = cp_grant_receive;
    receivers[CP_RECORD_FINISH] = cp_finish_receive;
    device->channel->uncharged = uncharged;
    cp_list_push(&device->channel->watchers, &messages->watcher.node);
    const cp_status status = open_endpoint(messages, CP_INTERNAL_ENDPOINT);
    if (status != CP_OK || !cp_param_number(device->params, "alloc_default_endpoint"))
        return status;
    return open_endpoint(messages, 0);
}

void cp_messages_destroy(cp_device *device)
{
    cp_messages *messages = device->messages;
    if (!messages)
        return;
    for (size_t i = 0; i < CP_COUNT(messages->endpoints); i++)
        cp_pages_free(messages->endpoints[i], sizeof(cp_endpoint));
    cp_requests_free_spares(messages);
    cp_kept_free_all(messages);
    free(messages);
}

void cp_messages_resume(cp_messages *messages)
{
    if (messages->stalled.first && !messages->resume_pending) {
        messages->resume_pending = true;
        cp_device_defer(messages->device, &messages->resume);
    }
}

cp_status cp_endpoint_open(cp_device *device, int index, cp_endpoint **endpoint)
{
    if (cp_endpoint_check_index(index) != CP_OK)
        return CP_ERR_ARGUMENT;
    if (!endpoint)
        return cp_fail(CP_ERR_ARGUMENT, "cp_endpoint_open needs a place for the endpoint");
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    cp_messages *messages = device->messages;
    status = messages->endpoints[index] ? cp_fail(CP_ERR_STATE, "endpoint %d is open already", index)
                                        : open_endpoint(messages, (unsigned)index);
    if (status == CP_OK)
        *endpoint = messages->endpoints[index];
    cp_device_leave(device);
    return status;
}

cp_endpoint *cp_device_endpoint(cp_device *device, int index)
{
    if (index < 0 || index >= CP_ENDPOINTS_MAX || !device || !device->open)
        return nullptr;
    return device->messages->endpoints[index];
}

cp_status cp_endpoint_aggregate(cp_endpoint *endpoint, bool aggregating)
{
    if (!endpoint)
        return cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
    const cp_status status = cp_device_enter(endpoint->device);
    if (status != CP_OK)
        return status;
    endpoint->implied_flags = aggregating ? CP_MORE : 0;
    cp_device_leave(endpoint->device);
    return CP_OK;
}

cp_totals cp_messages_totals(const cp_device *device)
{
    cp_totals totals = {.settled = device->stats.messages_dropped, .pending = device->outstanding};
    CP_LIST_EACH (node, &device->channel->touched) {
        totals.sent += CP_CONTAINER(node, cp_peer, node)->stats.messages_sent;
        totals.settled += CP_CONTAINER(node, cp_peer, node)->stats.messages_handled;
    }
    return totals;
}

cp_status cp_device_totals(cp_device *device, cp_totals *totals)
{
    if (!totals)
        return cp_fail(CP_ERR_ARGUMENT, "cp_device_totals needs a place for the totals");
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    *totals = cp_messages_totals(device);
    cp_device_leave(device);
    return CP_OK;
}

size_t cp_eager_max(const cp_endpoint *endpoint)
{
    return endpoint->eager_max;
}

cp_status cp_am_register_placed(cp_endpoint *endpoint, unsigned id, cp_place_fn *place, cp_handler_fn *handler,
                                void *arg)
{
    if (!endpoint)
        return cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
    if (id >= CP_HANDLERS)
        return cp_fail(CP_ERR_ARGUMENT, "handler id %u is above %d", id, CP_HANDLERS - 1);
    cp_device *device = endpoint->device;
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    endpoint->handlers[id] = (cp_handler){.function = handler, .place = place, .arg = arg};
    cp_unhandled_reconsider(device->messages);
    cp_device_leave(device);
    return CP_OK;
}

cp_status cp_am_register(cp_endpoint *endpoint, unsigned id, cp_handler_fn *handler, void *arg)
{
    return cp_am_register_placed(endpoint, id, nullptr, handler, arg);
}
