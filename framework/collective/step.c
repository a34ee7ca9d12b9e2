#include "collective/internal.h"

#include "message/sizes.h"
#include "param/registry.h"
#include "util/clock.h"

#include <stdlib.h>

/* For news of a loss to leave, over links that may be new and to ranks that may be computing. */
#define TELLING_TIME (250 * CP_MILLISECOND)

enum { EARLY_BROADCAST_MAX = 3 * CP_EARLY_MAX };

enum { KIND_BITS = 2, KIND_MASK = (1 << KIND_BITS) - 1 };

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

bool cp_collective_abandon_if_due(cp_collectives *collectives)
{
    cp_group *group = collectives->group;
    if (!cp_group_is_broken(group))
        return false;
    if (group->state == CP_GROUP_IN_GRACE) {
        if (cp_collective_is_receiving(collectives) ||
            (collectives->trouble.status != CP_ERR_PEER && !cp_group_gives_up(group)))
            return false;
        group->state = CP_GROUP_ABANDONED;
    }
    cp_collective_trouble(collectives, CP_ERR_PEER, group->culprit);
    return true;
}

void cp_collective_lose(cp_collectives *collectives, int rank)
{
    const cp_peer *peer = cp_channel_peer(collectives->device->channel, rank);
    /* A rank that has skipped a broken group's collective, and closed, may have done its part in another. */
    if (!cp_group_is_broken(collectives->group))
        cp_losses_witness(&collectives->losses, rank, cp_peer_culprit(peer));
    cp_collective_trouble(collectives, CP_ERR_PEER, cp_peer_culprit(peer));
    cp_losses_spread(&collectives->losses);
}

/* Takes a message only when its receive is waiting. Until then it is kept, at the sender's cost in credit. */
static void *place(const cp_message *message, void *arg)
{
    cp_collectives *collectives = arg;
    const bool after_loss = collectives->losses.count != 0;
    if (!collectives->receive.peer || collectives->receive.peer->rank != message->source ||
        collectives->receive.begun || cp_collective_is_abandoned(collectives))
        return after_loss && collectives->closing ? &cp_place_nowhere : &cp_place_later;
    step_header header = {.trouble = {CP_ERR_PEER, message->source}};
    if (message->header_size == sizeof header)
        memcpy(&header, message->header, sizeof header);
    /* A sender that had skipped this collective would have told why, so in a whole group this step is stale. */
    if (CP_UNLIKELY(after_loss) && header.signature >> 32 != collectives->group->signature)
        return collectives->group->state == CP_GROUP_WHOLE ? &cp_place_nowhere : &cp_place_later;
    collectives->receive.begun = true;
    collectives->receive.has_same_signature = header.signature == collectives->signature;
    if (header.trouble.status != CP_OK)
        cp_collective_trouble(collectives, (cp_status)header.trouble.status, header.trouble.rank);
    else if (header.signature != collectives->signature || message->size != collectives->receive.size)
        cp_collective_trouble(collectives, CP_ERR_ARGUMENT, message->source);
    if (collectives->trouble.status == CP_OK && message->size)
        return collectives->receive.buffer;
    /* Nobody reads this payload, so there is no need to wait for it. */
    collectives->receive.done = true;
    return nullptr;
}

static void received(const cp_message *message, void *arg)
{
    cp_collectives *collectives = arg;
    if (!cp_collective_is_receiving(collectives) || message->payload != collectives->receive.buffer)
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
    if (CP_LIKELY(event->status == CP_OK) || cp_collective_is_abandoned(collectives))
        return;
    /* A rank that closes after a loss refuses every step. */
    const bool refused = event->status == CP_ERR_UNDELIVERED && collectives->losses.count;
    cp_collective_trouble(collectives, refused ? CP_ERR_PEER : event->status,
                          refused ? collectives->losses.reports[0].loss.culprit : event->rank);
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
    cp_losses_setup(&collectives->losses, device);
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
    if (!device->collectives)
        return;
    cp_groups_destroy(device);
    cp_losses_free(&device->collectives->losses);
    free(device->collectives);
}

cp_status cp_collective_enter(cp_group *group, const char *call)
{
    cp_device *device = group ? group->device : nullptr;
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
    /* A failure that the caller has met, and has skipped a collective for, may have yet to count as a loss. */
    if (CP_UNLIKELY(device->tasks.first))
        cp_device_poll(device);
    return CP_OK;
}

cp_status cp_collective_leave(cp_device *device, cp_status status)
{
    device->channel->in_collective = false;
    cp_device_leave(device);
    return status;
}

cp_collectives *cp_step_begin(cp_group *group, cp_collective_kind kind, unsigned detail)
{
    cp_collectives *collectives = group->device->collectives;
    cp_collective_begin(collectives, group);
    collectives->signature = (uint64_t)group->signature << 32 | (detail << KIND_BITS | kind);
    return collectives;
}

/* Partners in an exchange are both busy, so fragments would not overlap. A broadcast's root gains by running ahead. */
static unsigned way_of_medium(const cp_collectives *collectives, int rank, size_t size)
{
    const bool is_broadcast = (collectives->signature & KIND_MASK) == CP_BROADCAST;
    cp_peer *peer = cp_channel_peer(collectives->device->channel, rank);
    if (size > (is_broadcast ? EARLY_BROADCAST_MAX : CP_EARLY_MAX) && cp_peer_ready(peer) == CP_OK &&
        cp_waits_in_crowd(peer, size, CP_CROWD_FOR_STEPS))
        return CP_POST_RENDEZVOUS;
    return is_broadcast ? 0 : CP_POST_UNCUT;
}

void cp_step_send(cp_collectives *collectives, int member, const void *data, size_t size)
{
    const int rank = cp_group_rank_at(collectives->group, member);
    cp_device *device = collectives->device;
    if (CP_UNLIKELY(collectives->losses.count)) {
        if (cp_collective_is_abandoned(collectives) && collectives->group->state == CP_GROUP_REFUSED)
            return;
        cp_peer *peer = cp_channel_peer(device->channel, rank);
        cp_losses_tell(&collectives->losses, peer);
        peer->needs_no_step = false;
    }
    const step_header header = {collectives->signature, collectives->trouble};
    if (header.trouble.status != CP_OK)
        size = 0;
    const cp_am am = {
        .rank = rank,
        .endpoint = CP_INTERNAL_ENDPOINT,
        .handler = CP_HANDLER_COLLECTIVE,
        /* The collective's end waits for the backlog, and can give up. */
        .flags = CP_POST_ADMITTED | (size > device->messages->eager_max ? way_of_medium(collectives, rank, size) : 0),
        .header = &header,
        .header_size = sizeof header,
        .payload = data,
        .size = size,
        .completion = collectives->send_callback,
    };
    const cp_status status =
        cp_message_post(device->messages->endpoints[CP_INTERNAL_ENDPOINT], &am, CP_LANE_COLLECTIVE);
    if (status == CP_POSTED) {
        collectives->pending_sends++;
    } else if (status != CP_OK) {
        /* The receiver would otherwise wait for a message that never left. */
        cp_peer_fail(cp_channel_peer(device->channel, rank), cp_last_error());
        cp_collective_lose(collectives, rank);
    }
}

void cp_collectives_begin_closing(cp_device *device)
{
    device->collectives->closing = true;
    device->collectives->trouble = device->collectives->failure;
    cp_messages_resume(device->messages);
}

int cp_collectives_culprit(const cp_device *device)
{
    const cp_trouble *failure = &device->collectives->failure;
    return failure->status != CP_OK ? failure->rank : device->failures ? device->last_failed_rank : device->rank;
}

static bool gives_up(cp_collectives *collectives)
{
    if (cp_collective_is_abandoned(collectives))
        return true;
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
    collectives->receive.has_same_signature = false;
    if (cp_collective_is_abandoned(collectives))
        return;
    cp_peer *peer = cp_channel_peer(device->channel, rank);
    /* A link lets the component notice the peer's death. A failure shows in `peer`. */
    (void)cp_peer_ready(peer);
    collectives->receive.peer = peer;
    collectives->receive.buffer = buffer;
    collectives->receive.size = size;
    collectives->receive.begun = collectives->receive.done = false;
    cp_messages_resume(device->messages);
    cp_device_wait(device, receive_is_over, collectives, INT64_MAX,
                   CP_AWAIT_RANK(rank, collectives->closing ? "to close the device" : "to reach a collective"));
    if (CP_UNLIKELY(!collectives->receive.begun) && !gives_up(collectives))
        cp_collective_lose(collectives, rank);
    collectives->receive.peer = nullptr;
}

/* A rank whose report of the group's loss is final will not ask for a payload, so none needs to wait for its refusal.
 */
static CP_NOINLINE void withdraw_sends(cp_collectives *collectives)
{
    const cp_device *device = collectives->device;
    for (size_t i = 0; i < collectives->losses.count; i++) {
        const cp_loss_report *report = &collectives->losses.reports[i];
        if (report->is_final && cp_loss_breaks(&report->loss, collectives->group))
            collectives->pending_sends -=
                cp_messages_withdraw(device->channel->peers[report->teller], collectives->send_callback);
    }
}

static bool no_send_is_pending(void *arg)
{
    cp_collectives *collectives = arg;
    if (collectives->pending_sends && cp_collective_is_abandoned(collectives))
        withdraw_sends(collectives);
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

static bool has_left(const cp_device *device, bool news)
{
    CP_LIST_EACH (node, &device->unsent) {
        const cp_peer *peer = CP_CONTAINER(node, cp_peer, unsent_node);
        if ((news || !peer->needs_no_step) && cp_peer_has_queued(peer, news ? CP_LANE_EXPRESS : CP_LANE_COLLECTIVE))
            return false;
    }
    return !cp_channel_has_awaited_frames(device->channel, news);
}

static bool nothing_is_queued(void *arg)
{
    const cp_device *device = arg;
    return has_left(device, false) || gives_up(device->collectives);
}

static bool news_has_left(void *device)
{
    return has_left(device, true);
}

static void see_news_off(cp_collectives *collectives)
{
    cp_device *device = collectives->device;
    cp_losses *losses = &collectives->losses;
    cp_losses_spread(losses);
    if (losses->has_told)
        cp_device_wait(device, news_has_left, device, cp_deadline(cp_now(), TELLING_TIME), nullptr);
    losses->has_told = false;
    /* Stale steps may hold all the credit until their receiver next waits for this rank. */
    CP_LIST_EACH (node, &device->channel->touched)
        CP_CONTAINER(node, cp_peer, node)->needs_no_step = true;
}

void cp_collective_wait_until_sent(cp_collectives *collectives)
{
    if (collectives->device->unsent.first || collectives->device->channel->awaited_frames.first)
        cp_device_wait(collectives->device, nothing_is_queued, collectives->device, INT64_MAX,
                       CP_AWAIT("its part of a collective to leave"));
}

cp_status cp_collective_result(cp_collectives *collectives)
{
    const cp_trouble trouble = collectives->trouble;
    const cp_device *device = collectives->device;
    cp_group *group = collectives->group;
    collectives->group = nullptr;
    collectives->trouble.status = CP_OK;
    if (CP_LIKELY(trouble.status == CP_OK))
        return CP_OK;
    if (trouble.status == CP_ERR_PEER && collectives->failure.status == CP_OK)
        collectives->failure = trouble;
    if (trouble.status == CP_ERR_PEER && !collectives->closing) {
        /* The caller may now skip the group's collectives, so the others must know, whoever has told this rank. */
        if (!cp_group_is_broken(group))
            cp_losses_give_up_group(&collectives->losses, group, trouble.rank);
        see_news_off(collectives);
    }
    if (trouble.status == CP_ERR_ARGUMENT)
        return cp_fail(CP_ERR_ARGUMENT,
                       "rank %d differs from another rank in the collective that it called, or in its arguments",
                       trouble.rank);
    const cp_peer *peer =
        cp_device_check_rank(device, trouble.rank) == CP_OK ? device->channel->peers[trouble.rank] : nullptr;
    if (peer && peer->failed)
        return cp_peer_error(peer);
    return cp_fail((cp_status)trouble.status, "a collective failed because of rank %d: %s", trouble.rank,
                   cp_status_text((cp_status)trouble.status));
}
