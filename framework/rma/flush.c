/* Waiting for a target's operations. Flushing many asks them all before it waits for any. */
#include "rma/internal.h"

#include "util/clock.h"

/* A rank that polls answers in a small part of this. */
#define AWAY_AFTER (20 * CP_MICROSECOND)

typedef struct flush_goal {
    cp_target *target;
    uint64_t settled, emulated, native;
} flush_goal;

static bool is_reached(void *arg)
{
    const flush_goal *goal = arg;
    const cp_target *target = goal->target;
    /* An operation of a peer that has failed still touches the caller's buffer until it ends. */
    return target->settled >= goal->settled &&
           (target->peer->failed ||
            (target->emulated.confirmed >= goal->emulated && target->native.counts.confirmed >= goal->native));
}

static void see_if_away(flush_goal *goal)
{
    const cp_peer *peer = goal->target->peer;
    const uint64_t frames = peer->stats.frames_received;
    /* The clock is read while the request travels. */
    cp_device_flush(peer->device);
    if (!cp_device_wait(peer->device, is_reached, goal, cp_now() + AWAY_AFTER, nullptr) &&
        peer->stats.frames_received == frames)
        goal->target->is_away = true;
}

static void reach(flush_goal *goal)
{
    const cp_peer *peer = goal->target->peer;
    if (!is_reached(goal) && (peer->port->transport->flags & CP_TRANSPORT_ADDRESSED))
        see_if_away(goal);
    if (!is_reached(goal))
        cp_device_wait(goal->target->peer->device, is_reached, goal, INT64_MAX,
                       CP_AWAIT_RANK(goal->target->peer->rank, "to make progress and complete one-sided operations"));
}

CP_HOT_INLINE void ask_for_confirmation(cp_target *target, unsigned flags)
{
    cp_peer *peer = target->peer;
    const uint64_t written = target->emulated.written;
    if (written <= target->emulated.asked || peer->failed)
        return;
    const cp_record record = cp_access_record(CP_ACCESS_FLUSH);
    /* Mostly it ends the frame that holds the writes. */
    const cp_status status =
        cp_channel_can_append(peer, sizeof written, 0) &&
                cp_channel_put(peer, CP_LANE_ONE_SIDED, record, &written, sizeof written, nullptr, 0, flags)
            ? CP_OK
            : cp_channel_post(peer, record, &written, sizeof written, nullptr, 0, flags);
    if (status == CP_OK && written > target->emulated.asked)
        target->emulated.asked = written;
    else if (status != CP_OK && status != CP_RETRY)
        cp_peer_fail(peer, cp_last_error());
}

static inline void start(cp_target *target, cp_flush_depth depth)
{
    if (depth == CP_FLUSH_LOCAL)
        return;
    if (target->writes_outside_flow)
        reach(&(flush_goal){target, .settled = target->posted});
    cp_native_flush(target);
    if (depth == CP_FLUSH_REMOTE)
        ask_for_confirmation(target, 0);
}

static cp_status finish(cp_target *target, cp_flush_depth depth)
{
    reach(&(flush_goal){
        .target = target,
        .settled = target->posted,
        .emulated = depth == CP_FLUSH_REMOTE ? target->emulated.asked : 0,
        .native = depth == CP_FLUSH_LOCAL ? 0 : target->native.wanted,
    });
    const cp_status error = target->error;
    target->error = CP_OK;
    if (target->peer->failed)
        return cp_peer_error(target->peer);
    if (error == CP_OK)
        return CP_OK;
    return cp_fail(error, "a one-sided operation on rank %d ended with: %s", target->peer->rank, cp_status_text(error));
}

cp_status cp_target_flush_slowly(cp_target *target, cp_flush_depth depth)
{
    start(target, depth);
    const cp_status status = finish(target, depth);
    if (depth != CP_FLUSH_LOCAL)
        atomic_thread_fence(memory_order_seq_cst);
    return status;
}

static bool is_free(void *arg)
{
    const cp_flush_set *set = arg;
    return !set->busy;
}

static cp_target *target_at(cp_node *node)
{
    return CP_CONTAINER(node, cp_flush_entry, node)->target;
}

/* A failure is reported once: by the flush that takes the target out. */
static void drop_finished(cp_flush_set *set, cp_flush_depth depth)
{
    cp_list entries = cp_list_take(&set->entries);
    for (cp_node *node; (node = cp_list_pop(&entries));) {
        const cp_target *target = target_at(node);
        const bool lost = depth == CP_FLUSH_REMOTE && target->peer->failed && target->settled == target->posted;
        if (cp_target_is_clean(target) || lost)
            CP_CONTAINER(node, cp_flush_entry, node)->listed = false;
        else
            cp_list_push(&set->entries, node);
    }
}

static CP_NOINLINE cp_status flush_entries(cp_device *device, cp_flush_set *set, cp_flush_depth depth)
{
    if (set->busy)
        cp_device_wait(device, is_free, set, INT64_MAX, CP_AWAIT("another thread's flush"));
    set->busy = true;
    CP_LIST_EACH (node, &set->entries)
        start(target_at(node), depth);
    cp_status status = CP_OK;
    CP_LIST_EACH (node, &set->entries) {
        const cp_status own = finish(target_at(node), depth);
        status = own == CP_OK ? status : own;
    }
    /* A rank that failed after its turn has not been reported yet. */
    CP_LIST_EACH (node, &set->entries)
        if (target_at(node)->peer->failed)
            status = cp_peer_error(target_at(node)->peer);
    drop_finished(set, depth);
    set->busy = false;
    cp_device_rouse(device);
    return status;
}

cp_status cp_flush_set_flush(cp_device *device, cp_flush_set *set, cp_flush_depth depth)
{
    const cp_status status = set->entries.first ? flush_entries(device, set, depth) : CP_OK;
    if (depth != CP_FLUSH_LOCAL)
        atomic_thread_fence(memory_order_seq_cst);
    return status;
}

size_t cp_one_sided_unfinished(cp_device *device)
{
    size_t count = 0;
    CP_LIST_EACH (node, &device->one_sided->active.entries) {
        cp_target *target = target_at(node);
        cp_native_flush(target);
        ask_for_confirmation(target, CP_TRY);
        count += !is_reached(&(flush_goal){target, target->posted, target->emulated.written, target->native.wanted});
    }
    return count;
}

static cp_status flush(cp_device *device, int rank, cp_flush_depth depth, const char *call)
{
    cp_status status = cp_device_enter_to_block(device, call);
    if (status != CP_OK)
        return status;
    status = rank == CP_ALL_RANKS ? CP_OK : cp_device_check_rank(device, rank);
    if (status == CP_OK) {
        const cp_peer *peer = rank == CP_ALL_RANKS ? nullptr : device->channel->peers[rank];
        cp_flush_set none = {.busy = false};
        status = peer && peer->target
                     ? cp_target_flush(peer->target, depth)
                     : cp_flush_set_flush(device, rank == CP_ALL_RANKS ? &device->one_sided->active : &none, depth);
        cp_device_flush(device);
    }
    cp_device_leave(device);
    return status;
}

cp_status cp_rma_flush(cp_device *device, int rank)
{
    return flush(device, rank, CP_FLUSH_REMOTE, "cp_rma_flush");
}

cp_status cp_rma_flush_local(cp_device *device, int rank)
{
    return flush(device, rank, CP_FLUSH_LOCAL, "cp_rma_flush_local");
}
