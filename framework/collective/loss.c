/* News of a loss goes to the ranks that this one has dealt with, and to those at a distance of a power of two, who pass
 * it on. So it gets round ranks that compute, and needs few new links. */
#include "collective/internal.h"

#include "util/clock.h"

#include <stdlib.h>

/* A rank that dies just after a collective should not fail it for those that are a little behind. */
#define GRACE (750 * CP_MILLISECOND)

static bool is_of_one_group(const cp_loss *loss)
{
    return loss->witness == loss->lost;
}

bool cp_loss_breaks(const cp_loss *loss, const cp_group *group)
{
    return (!is_of_one_group(loss) || loss->group == group->signature) && cp_group_member(group, loss->witness) >= 0 &&
           cp_group_member(group, loss->lost) >= 0;
}

static bool break_the_same(const cp_loss *a, const cp_loss *b)
{
    return is_of_one_group(a) && is_of_one_group(b) ? a->group == b->group
                                                    : a->witness == b->witness && a->lost == b->lost;
}

static bool grow(cp_losses *losses)
{
    const size_t capacity = 2 * losses->capacity + 8;
    cp_loss_report *reports = realloc(losses->reports, capacity * sizeof *reports);
    if (!reports)
        return false;
    losses->reports = reports;
    cp_loss *passed_on = realloc(losses->passed_on, capacity * sizeof *passed_on);
    if (!passed_on)
        return false;
    losses->passed_on = passed_on;
    losses->capacity = capacity;
    return true;
}

static bool add(cp_losses *losses, cp_loss loss, int teller, bool is_final)
{
    cp_device *device = losses->device;
    if (losses->count == losses->capacity && !grow(losses)) {
        cp_log(&device->logger, CP_LOG_ERROR, "out of memory: collectives may miss the loss of rank %d", loss.lost);
        return false;
    }
    losses->reports[losses->count++] = (cp_loss_report){loss, teller, is_final, cp_now() + GRACE};
    device->knows_of_loss = true;
    cp_messages_resume(device->messages);
    if (!losses->is_spreading) {
        losses->is_spreading = true;
        cp_device_defer(device, &losses->spread);
    }
    return true;
}

static void pass_on(cp_losses *losses, cp_loss loss)
{
    for (size_t i = 0; i < losses->passed_count; i++)
        if (break_the_same(&losses->passed_on[i], &loss))
            return;
    if (!add(losses, loss, losses->device->rank, false))
        return;
    losses->passed_on[losses->passed_count++] = loss;
    if (!is_of_one_group(&loss))
        cp_channel_peer(losses->device->channel, loss.lost)->is_reported_lost = true;
}

void cp_losses_witness(cp_losses *losses, int rank, int culprit)
{
    if (rank != losses->device->rank)
        pass_on(losses, (cp_loss){losses->device->rank, rank, culprit < 0 ? rank : culprit, 0});
}

void cp_losses_give_up_group(cp_losses *losses, const cp_group *group, int culprit)
{
    pass_on(losses, (cp_loss){losses->device->rank, losses->device->rank, culprit, group->signature});
}

bool cp_group_is_broken(cp_group *group)
{
    cp_losses *losses = &group->device->collectives->losses;
    for (; group->losses_checked < losses->count && group->state == CP_GROUP_WHOLE; group->losses_checked++) {
        const cp_loss_report report = losses->reports[group->losses_checked];
        if (cp_loss_breaks(&report.loss, group)) {
            group->state = CP_GROUP_IN_GRACE;
            group->culprit = report.loss.culprit;
            group->grace_end = report.grace_end;
            pass_on(losses, report.loss);
        }
    }
    return group->state != CP_GROUP_WHOLE;
}

bool cp_group_refuses(cp_group *group)
{
    if (cp_group_is_broken(group))
        group->state = CP_GROUP_REFUSED;
    return group->state == CP_GROUP_REFUSED;
}

bool cp_group_gives_up(cp_group *group)
{
    return cp_group_is_broken(group) && (group->state != CP_GROUP_IN_GRACE || cp_now() >= group->grace_end);
}

static bool may_take_steps_despite_loss(const cp_losses *losses)
{
    const cp_collectives *collectives = losses->device->collectives;
    cp_group *running = collectives->group;
    /* Another thread's fence can end the grace while a payload has yet to be asked for. */
    return running && cp_group_is_broken(running) &&
           (running->state == CP_GROUP_IN_GRACE || cp_collective_is_receiving(collectives));
}

void cp_losses_tell(cp_losses *losses, cp_peer *peer)
{
    if (peer->rank == losses->device->rank || cp_peer_is_gone(peer) || peer->said_farewell)
        return;
    const bool is_final = !may_take_steps_despite_loss(losses);
    for (size_t i = is_final ? peer->losses_told_finally : peer->losses_told; i < losses->passed_count; i++) {
        peer->needs_no_step |= !cp_peer_has_awaited_frames(peer) && !cp_peer_has_queued(peer, CP_LANE_COLLECTIVE);
        cp_channel_control(peer, CP_RECORD_LOSS, is_final, &losses->passed_on[i], sizeof(cp_loss));
        losses->has_told = true;
    }
    peer->losses_told = losses->passed_count;
    if (is_final)
        peer->losses_told_finally = losses->passed_count;
}

void cp_losses_spread(cp_losses *losses)
{
    cp_device *device = losses->device;
    const cp_group *world = &device->collectives->world;
    for (int64_t span = 1; span < device->size; span *= 2) {
        cp_channel_peer(device->channel, cp_group_wrap(world, device->rank + span));
        cp_channel_peer(device->channel, cp_group_wrap(world, device->rank - span));
    }
    CP_LIST_EACH (node, &device->channel->touched)
        cp_losses_tell(losses, CP_CONTAINER(node, cp_peer, node));
}

/* Waits only nap while a task is to be retried, and so see the end of a grace. */
static void keep_spreading(cp_task *task)
{
    cp_losses *losses = CP_CONTAINER(task, cp_losses, spread);
    if (losses->device->channel->closing) {
        losses->is_spreading = false;
        return;
    }
    cp_losses_spread(losses);
    losses->is_spreading =
        may_take_steps_despite_loss(losses) || cp_now() < losses->reports[losses->count - 1].grace_end;
    if (losses->is_spreading)
        cp_device_retry(losses->device, task);
}

static cp_receipt receive(cp_peer *peer, cp_record record, const char *body)
{
    cp_device *device = peer->device;
    cp_losses *losses = &device->collectives->losses;
    cp_loss loss;
    if (cp_record_header_size(record) != sizeof loss)
        return CP_MALFORMED;
    memcpy(&loss, body, sizeof loss);
    if (loss.lost < 0 || loss.lost >= device->size)
        return CP_MALFORMED;
    add(losses, loss, peer->rank, cp_record_id(record));
    /* One report of a rank is enough to pass on, since each rank that hears it looks for itself: it is then told to
     * the rank in question too, over a link that shows whether that lives. */
    if (is_of_one_group(&loss) || !cp_channel_peer(device->channel, loss.lost)->is_reported_lost)
        pass_on(losses, loss);
    return CP_CONSUMED;
}

static void peer_failed(cp_peer *peer)
{
    if (!peer->device->channel->closing)
        cp_losses_witness(&peer->device->collectives->losses, peer->rank, cp_peer_culprit(peer));
}

void cp_losses_setup(cp_losses *losses, cp_device *device)
{
    *losses = (cp_losses){.device = device, .spread.run = keep_spreading, .watcher.failed = peer_failed};
    device->channel->receivers[CP_RECORD_LOSS] = receive;
    cp_list_push(&device->channel->watchers, &losses->watcher.node);
}

void cp_losses_free(cp_losses *losses)
{
    free(losses->reports);
    free(losses->passed_on);
}
