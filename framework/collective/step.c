#include "collective/internal.h"

#include "param/registry.h"

#include <stdlib.h>

/* Two whole words, which are copied without waiting for the stores that made them. */
typedef struct step_header {
    uint64_t signature;
    cp_trouble trouble;
} step_header;

void cp_collective_trouble(cp_collectives *collectives, cp_status status, int rank)
{
    if (collectives->trouble.status == CP_OK)
        collectives->trouble = (cp_trouble){status, rank};
}

/* Takes a message only when its receive is waiting. Until then it is kept, at the sender's cost in credit. */
static void *place(const cp_message *message, void *arg)
{
    cp_collectives *collectives = arg;
    if (!collectives->receive.peer || collectives->receive.peer->rank != message->source || collectives->receive.begun)
        return &cp_place_later;
    collectives->receive.begun = true;
    step_header header = {.trouble = {CP_ERR_PEER, message->source}};
    if (message->header_size == sizeof header)
        memcpy(&header, message->header, sizeof header);
    collectives->receive.has_same_signature = header.signature == collectives->signature;
    if (header.trouble.status != CP_OK)
        cp_collective_trouble(collectives, (cp_status)header.trouble.status, header.trouble.rank);
    else if (header.signature != collectives->signature || message->size != collectives->receive.size)
        cp_collective_trouble(collectives, CP_ERR_ARGUMENT, message->source);
    if (collectives->trouble.status == CP_OK && message->size)
        return collectives->receive.buffer;
    /* Nobody reads this payload, so there is no need to wait for it. */
    collectives->receive.done = true;
    return NULL;
}

static void received(const cp_message *message, void *arg)
{
    cp_collectives *collectives = arg;
    if (!collectives->receive.begun || collectives->receive.done || message->payload != collectives->receive.buffer)
        return;
    if (message->status != CP_OK)
        cp_collective_trouble(collectives, message->status, message->source);
    collectives->receive.done = true;
    cp_peer_ended_wait(collectives->receive.peer);
}

static void sent(const cp_event *event, void *arg)
{
    cp_collectives *collectives = arg;
    collectives->pending_sends--;
    if (event->status != CP_OK)
        cp_collective_trouble(collectives, event->status, event->rank);
}

cp_status cp_collectives_create(cp_device *device)
{
    const unsigned radix = (unsigned)cp_param_number(device->params, "barrier_radix");
    const size_t slot_count = cp_barrier_slot_count(device->size, radix);
    cp_collectives *collectives = calloc(1, sizeof *collectives + slot_count * sizeof(cp_barrier_slot));
    if (!collectives)
        return cp_fail_memory("collectives");
    collectives->device = device;
    collectives->world = (cp_group){.device = device, .size = device->size, .member = device->rank, .holders = 1};
    collectives->radix = radix;
    collectives->slot_count = slot_count;
    device->collectives = collectives;
    cp_board_expect(&collectives->board, device, cp_barrier_round_count(device->size, radix));
    device->channel->receivers[CP_RECORD_BARRIER] = cp_barrier_receive;
    const cp_status status = cp_callback_create(device, sent, collectives, &collectives->send_callback);
    if (status != CP_OK)
        return status;
    return cp_am_register_placed(device->messages->endpoints[CP_INTERNAL_ENDPOINT], CP_HANDLER_COLLECTIVE, place,
                                 received, collectives);
}

void cp_collectives_destroy(cp_device *device)
{
    if (device->collectives)
        cp_groups_destroy(device);
    free(device->collectives);
}

cp_status cp_collective_enter(cp_group *group, const char *call)
{
    cp_device *device = group ? group->device : NULL;
    if (group && group->member < 0)
        return cp_fail(CP_ERR_ARGUMENT, "%s was called by a rank that is not in the group", call);
    const cp_status status = cp_device_enter_to_block(device, call);
    if (status != CP_OK || !device)
        return status;
    if (device->channel->in_collective) {
        cp_device_leave(device);
        return cp_fail(CP_ERR_STATE, "%s was called while another thread is in a collective on the same device", call);
    }
    device->channel->in_collective = true;
    return CP_OK;
}

cp_status cp_collective_leave(cp_device *device, cp_status status)
{
    device->channel->in_collective = false;
    cp_device_leave(device);
    return status;
}

cp_status cp_collective_result(cp_collectives *collectives)
{
    const cp_trouble trouble = collectives->trouble;
    const cp_device *device = collectives->device;
    collectives->trouble.status = CP_OK;
    if (CP_LIKELY(trouble.status == CP_OK))
        return CP_OK;
    if (trouble.status == CP_ERR_PEER && collectives->failure.status == CP_OK)
        collectives->failure = trouble;
    if (trouble.status == CP_ERR_ARGUMENT)
        return cp_fail(CP_ERR_ARGUMENT,
                       "rank %d differs from another rank in the collective that it called, or in its arguments",
                       trouble.rank);
    const cp_peer *peer =
        cp_device_check_rank(device, trouble.rank) == CP_OK ? device->channel->peers[trouble.rank] : NULL;
    if (peer && peer->failed)
        return cp_peer_error(peer);
    return cp_fail((cp_status)trouble.status, "a collective failed because of rank %d: %s", trouble.rank,
                   cp_status_text((cp_status)trouble.status));
}

cp_collectives *cp_step_begin(const cp_group *group, cp_collective_kind kind, unsigned detail)
{
    cp_collectives *collectives = group->device->collectives;
    collectives->group = group;
    collectives->signature = group->signature ^ (detail << 2 | kind);
    return collectives;
}

void cp_step_send(cp_collectives *collectives, int member, const void *data, size_t size)
{
    const int rank = cp_group_rank_at(collectives->group, member);
    cp_device *device = collectives->device;
    const step_header header = {collectives->signature, collectives->trouble};
    const cp_am am = {
        .rank = rank,
        .endpoint = CP_INTERNAL_ENDPOINT,
        .handler = CP_HANDLER_COLLECTIVE,
        .header = &header,
        .header_size = sizeof header,
        .payload = data,
        .size = header.trouble.status == CP_OK ? size : 0,
        .completion = collectives->send_callback,
    };
    const cp_status status =
        cp_message_post(device->messages->endpoints[CP_INTERNAL_ENDPOINT], &am, CP_LANE_COLLECTIVE);
    if (status == CP_POSTED) {
        collectives->pending_sends++;
    } else if (status != CP_OK) {
        /* The receiver would otherwise wait for a message that never left. */
        cp_peer_fail(cp_channel_peer(device->channel, rank), cp_last_error());
        cp_collective_trouble(collectives, CP_ERR_PEER, rank);
    }
}

void cp_collectives_begin_closing(cp_device *device)
{
    device->collectives->closing = true;
    device->collectives->trouble = device->collectives->failure;
}

int cp_collectives_culprit(const cp_device *device)
{
    const cp_trouble *failure = &device->collectives->failure;
    return failure->status != CP_OK ? failure->rank : device->failures ? device->last_failed_rank : device->rank;
}

static bool gives_up(cp_collectives *collectives)
{
    if (!collectives->closing)
        return false;
    if (collectives->device->failures)
        cp_collective_trouble(collectives, CP_ERR_PEER, collectives->device->last_failed_rank);
    return collectives->trouble.status == CP_ERR_PEER;
}

static bool receive_is_over(void *arg)
{
    cp_collectives *collectives = arg;
    if (collectives->receive.begun)
        return collectives->receive.done;
    if (gives_up(collectives))
        return true;
    /* A message that came before the peer left is still to be used. */
    return cp_peer_is_gone(collectives->receive.peer) && !collectives->device->messages->resume_pending;
}

void cp_step_receive(cp_collectives *collectives, int member, void *buffer, size_t size)
{
    const int rank = cp_group_rank_at(collectives->group, member);
    cp_device *device = collectives->device;
    cp_peer *peer = cp_channel_peer(device->channel, rank);
    /* A link lets the component notice the peer's death. A failure shows in `peer`. */
    (void)cp_peer_ready(peer);
    collectives->receive.peer = peer;
    collectives->receive.buffer = buffer;
    collectives->receive.size = size;
    collectives->receive.begun = collectives->receive.done = collectives->receive.has_same_signature = false;
    cp_messages_resume(device->messages);
    cp_device_wait(device, receive_is_over, collectives, INT64_MAX,
                   CP_AWAIT_RANK(rank, collectives->closing ? "to close the device" : "to reach a collective"));
    if (!collectives->receive.begun)
        cp_collective_trouble(collectives, CP_ERR_PEER, cp_peer_culprit(peer));
    collectives->receive.peer = NULL;
}

static bool no_send_is_pending(void *arg)
{
    const cp_collectives *collectives = arg;
    return collectives->pending_sends == 0;
}

void cp_step_wait_for_sends(cp_collectives *collectives)
{
    cp_device_wait(collectives->device, no_send_is_pending, collectives, INT64_MAX,
                   CP_AWAIT("its data of a collective to be taken"));
}

cp_status cp_step_end(cp_collectives *collectives)
{
    cp_step_wait_for_sends(collectives);
    cp_collective_wait_until_sent(collectives);
    return cp_collective_result(collectives);
}

static bool nothing_is_queued(void *arg)
{
    const cp_device *device = arg;
    if (gives_up(device->collectives))
        return true;
    CP_LIST_EACH (node, &device->unsent)
        if (cp_peer_has_queued(CP_CONTAINER(node, cp_peer, unsent_node), CP_LANE_COLLECTIVE))
            return false;
    return !cp_channel_has_awaited_frames(device->channel);
}

void cp_collective_wait_until_sent(cp_collectives *collectives)
{
    if (collectives->device->unsent.first || collectives->device->channel->awaited_frames.first)
        cp_device_wait(collectives->device, nothing_is_queued, collectives->device, INT64_MAX,
                       CP_AWAIT("its part of a collective to leave"));
}
