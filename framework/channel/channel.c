/* The channel and its peers: their making, failure and end. */
#include "channel/internal.h"

#include "param/registry.h"
#include "util/pages.h"

#include <stdlib.h>

static const char *failure_reason(const cp_peer *peer)
{
    return peer->failure_reason ? peer->failure_reason : "this rank ran out of memory";
}

static cp_receipt reject(cp_peer *, cp_record, const char *)
{
    return CP_MALFORMED;
}

cp_status cp_channel_create(cp_device *device)
{
    cp_channel *channel = cp_lines_allocate(sizeof *channel);
    if (!channel)
        return cp_fail_memory("a channel");
    device->channel = channel;
    device->send_unsent = cp_backlog_send_unsent;
    channel->device = device;
    channel->peers = calloc((size_t)device->size, sizeof(cp_peer *));
    channel->self = cp_self_create(device);
    if (!channel->peers || !channel->self)
        return cp_fail_memory("a channel");
    channel->backlog_max = (size_t)cp_param_number(device->params, "backlog_max");
    channel->handler_backlog_max = (size_t)cp_param_number(device->params, "handler_backlog_max");
    channel->held_max = (size_t)cp_param_number(device->params, "held_max");
    channel->credit_initial = cp_param_number(device->params, "credit_initial");
    channel->credit_max = cp_param_number(device->params, "credit_max");
    channel->credit_budget = cp_param_number(device->params, "credit_budget");
    channel->lost = (cp_peer){.device = device, .rank = -1, .failed = true, .obstacles = 1};
    for (size_t kind = 0; kind < CP_RECORD_KINDS; kind++)
        channel->receivers[kind] = reject;
    channel->receivers[CP_RECORD_CREDIT] = cp_credit_receive;
    channel->receivers[CP_RECORD_FAREWELL] = cp_farewell_receive;
    cp_port_open(&channel->self_port, channel, channel->self, &cp_self_ops);
    return CP_OK;
}

static void report_failure(const cp_context *context, int rank, const char *reason)
{
    const cp_opened *opened = (const cp_opened *)context;
    cp_device *device = opened->device;
    /* A transport has no say over a rank that is reached through another. */
    if (opened->channel && rank >= 0 && rank < device->size && rank != device->rank &&
        cp_selection_choice(device->selection, rank) == opened)
        cp_peer_fail(cp_channel_peer(device->channel, rank), reason);
}

cp_selection_owner cp_channel_owner(cp_device *device)
{
    return (cp_selection_owner){
        .device = device, .deliver = cp_channel_deliver, .peer_failed = report_failure, .lend_credit = cp_credit_lend};
}

void cp_channel_attach(cp_device *device)
{
    cp_channel *channel = device->channel;
    channel->port_count = cp_selection_count(device->selection);
    for (int i = 0; i < channel->port_count; i++) {
        cp_opened *opened = cp_selection_at(device->selection, i);
        cp_port_open(&channel->ports[i], channel, opened->transport, opened->ops);
        opened->channel = &channel->ports[i];
    }
}

cp_peer *cp_channel_touch(cp_channel *channel, int rank)
{
    cp_device *device = channel->device;
    cp_peer *peer = cp_lines_allocate(sizeof *peer);
    if (!peer) {
        cp_log(&device->logger, CP_LOG_ERROR, "out of memory: rank %d is given up", rank);
        device->failures++;
        channel->peers[rank] = &channel->lost;
        return &channel->lost;
    }
    peer->device = device;
    peer->rank = rank;
    peer->port = rank == device->rank ? &channel->self_port : cp_selection_choice(device->selection, rank)->channel;
    peer->ops = &peer->port->ops->endpoint;
    peer->obstacles = 1; /* Until it has a link. */
    cp_credit_start(peer);
    cp_list_push(&channel->touched, &peer->node);
    channel->peers[rank] = peer;
    device->stats.peers_touched += rank != device->rank;
    return peer;
}

cp_status cp_peer_connect(cp_peer *peer)
{
    if (peer->failed)
        return cp_peer_error(peer);
    cp_device *device = peer->device;
    cp_link *link = nullptr;
    const cp_status status = peer->rank == device->rank
                                 ? peer->ops->connect(peer->port->transport, peer->rank, nullptr, 0, &link)
                                 : cp_selection_connect(device->selection, peer->rank, &link);
    if (status != CP_OK) {
        cp_peer_fail(peer, cp_last_error());
        return cp_peer_error(peer);
    }
    peer->link = link;
    peer->lends_bare_frames = peer->ops->reserve && !peer->port->envelope_size;
    const size_t fitting = (link->frame_max - CP_RECORD_OVERHEAD) & ~(size_t)63;
    peer->fragment_max = link->fragment_max ? cp_min(fitting, link->fragment_max & ~(size_t)63) : fitting;
    peer->record_max = peer->port->transport->flags & CP_TRANSPORT_ADDRESSED ? fitting : peer->fragment_max;
    peer->first_rendezvous_min = peer->link->rendezvous_min;
    peer->obstacles--;
    return peer->failed ? cp_peer_error(peer) : CP_OK;
}

void cp_peer_notify(cp_peer *peer)
{
    if (peer->rank == peer->device->rank)
        cp_device_rouse(peer->device);
    else if (cp_peer_ready(peer) == CP_OK && peer->port->ops->window.notify)
        peer->port->ops->window.notify(peer->link);
}

cp_status cp_peer_error(const cp_peer *peer)
{
    if (peer->rank < 0)
        return cp_fail(CP_ERR_PEER, "a peer was given up: %s", failure_reason(peer));
    return cp_fail(CP_ERR_PEER, "rank %d failed: %s", peer->rank, failure_reason(peer));
}

static void announce_failure(cp_task *task)
{
    cp_peer *peer = CP_CONTAINER(task, cp_peer, failure_task);
    const bool is_expected = peer->device->channel->closing || (peer->said_farewell && peer->heard_farewell);
    if (!is_expected && peer->operations) {
        cp_device_retry(peer->device, task);
        return;
    }
    CP_LIST_EACH (node, &peer->device->channel->watchers)
        if (CP_CONTAINER(node, cp_peer_watcher, node)->settled)
            CP_CONTAINER(node, cp_peer_watcher, node)->settled(peer);
    if (is_expected)
        peer->device->failures++;
    else
        cp_device_announce_failure(peer->device, peer->rank, failure_reason(peer));
}

static void end_operations(cp_task *task)
{
    cp_peer *peer = CP_CONTAINER(task, cp_peer, failure_task);
    cp_frames_abandon(peer);
    cp_backlog_abandon(peer);
    cp_early_frames_free(peer);
    CP_LIST_EACH (node, &peer->device->channel->watchers)
        if (CP_CONTAINER(node, cp_peer_watcher, node)->failed)
            CP_CONTAINER(node, cp_peer_watcher, node)->failed(peer);
    if (peer->link)
        peer->ops->disconnect(peer->link);
    peer->link = nullptr;
    task->run = announce_failure;
    cp_device_defer(peer->device, task);
}

void cp_peer_fail(cp_peer *peer, const char *reason)
{
    if (peer->failed)
        return;
    peer->failed = true;
    peer->obstacles++;
    peer->failure_reason = strdup(reason);
    peer->failure_task.run = end_operations;
    cp_device_defer(peer->device, &peer->failure_task);
}

cp_status cp_peer_status(cp_device *device, int rank)
{
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_device_check_rank(device, rank);
    const cp_peer *peer = status == CP_OK ? device->channel->peers[rank] : nullptr;
    if (peer && peer->failed)
        status = cp_peer_error(peer);
    cp_device_leave(device);
    return status;
}

void cp_channel_disconnect(cp_device *device)
{
    cp_channel *channel = device->channel;
    channel->closing = true;
    for (int rank = 0; rank < device->size; rank++) {
        /* The last callbacks must not make new links. */
        if (channel->peers[rank])
            cp_peer_fail(channel->peers[rank], "the device is closing");
        else
            channel->peers[rank] = &channel->lost;
    }
    cp_device_finish_tasks(device);
}

void cp_channel_shut_down(cp_device *device)
{
    cp_channel *channel = device->channel;
    for (int i = 0; i < channel->port_count; i++)
        cp_port_deregister(&channel->ports[i]);
    device->transport_count = 0;
    cp_selection_close(device->selection);
    cp_device_finish_tasks(device);
}

void cp_channel_destroy(cp_device *device)
{
    cp_channel *channel = device->channel;
    if (!channel)
        return;
    for (cp_node *node; (node = cp_list_pop(&channel->touched));) {
        cp_peer *peer = CP_CONTAINER(node, cp_peer, node);
        for (cp_node *flow; (flow = cp_list_pop(&peer->flows));)
            free(CP_CONTAINER(flow, cp_flow, node));
        free(peer->last_flush);
        free(peer->failure_reason);
        free(peer);
    }
    for (int i = 0; i < channel->port_count; i++)
        cp_port_free(&channel->ports[i]);
    cp_port_free(&channel->self_port);
    if (channel->self)
        cp_self_ops.device.close(channel->self);
    free(channel->aligned_copy);
    free(channel->peers);
    free(channel);
}
