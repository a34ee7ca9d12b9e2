/* Epochs in which the target takes part: fence, and post, start, complete and wait.
 *
 * Each step stores a count in the other member's control region. Where operations went as records, the count follows
 * them in the same flow, so it also says that they have been executed. */
#include "window/internal.h"

typedef struct count_wait {
    const cp_window *window;
    const _Atomic uint64_t *count;
    uint64_t wanted;
    const cp_peer *peer;
    bool is_fence;
} count_wait;

static cp_status check_asserts(unsigned asserts, unsigned allowed)
{
    if (asserts & ~allowed)
        return cp_fail(CP_ERR_ARGUMENT, "this call does not take the asserts 0x%x", asserts & ~allowed);
    return CP_OK;
}

cp_status cp_window_refuse_epoch(unsigned asserts, unsigned allowed)
{
    if (check_asserts(asserts, allowed) != CP_OK)
        return CP_ERR_ARGUMENT;
    return cp_fail(CP_ERR_STATE, "operations since the last fence need another fence first");
}

static bool has_count(const count_wait *wait)
{
    return atomic_load_explicit(wait->count, memory_order_acquire) >= wait->wanted;
}

static uint64_t failure_in(const cp_window *window)
{
    return atomic_load_explicit(&window->control->failed_rank, memory_order_relaxed);
}

static bool fence_is_lost(const cp_window *window)
{
    return failure_in(window) || (CP_UNLIKELY(window->device->knows_of_loss) && cp_group_gives_up(window->group));
}

static bool count_wait_is_over(void *arg)
{
    const count_wait *wait = arg;
    return has_count(wait) || cp_peer_is_gone(wait->peer) || (wait->is_fence && fence_is_lost(wait->window));
}

static cp_status await_count(count_wait *wait)
{
    cp_device_wait(wait->window->device, count_wait_is_over, wait, INT64_MAX,
                   CP_AWAIT_RANK(wait->peer->rank, wait->is_fence ? "to reach a window's fence"
                                                                  : "to post or complete a window's epoch"));
    if (has_count(wait))
        return CP_OK;
    if (wait->peer->failed)
        return cp_peer_error(wait->peer);
    return cp_fail(CP_ERR_PEER, "rank %d has left the window's epoch, after the failure of rank %d", wait->peer->rank,
                   cp_peer_culprit(wait->peer));
}

static cp_status send_count(const cp_window *window, const cp_window_target *target, size_t field, uint64_t count)
{
    return cp_rma_signal(target->control,
                         offsetof(cp_control, from) + (size_t)window->group->member * sizeof(cp_signals) + field,
                         count);
}

static bool is_sent(void *target)
{
    return cp_target_is_sent(target);
}

/* The other member must not wait for a count that lies in a backlog while this one computes. */
static void see_off(const cp_window *window, const cp_window_target *target)
{
    if (target && !cp_target_is_sent(target->entry.target))
        cp_device_wait(window->device, is_sent, target->entry.target, INT64_MAX,
                       CP_AWAIT_RANK(target->peer->rank, "to take the end of a window's epoch"));
}

/* ---- Fence ---- */

static int member_at(const cp_window *window, int64_t distance)
{
    return cp_group_wrap(window->group, window->group->member + distance);
}

static void blame(cp_window *window, int member)
{
    if (!failure_in(window))
        atomic_store(&window->control->failed_rank, (uint64_t)cp_group_rank_at(window->group, member) + 1);
}

/* Tells every member that might wait for this one, in this fence or a later one. They pass it on. Of a lost member
 * they hear anyway, and may have closed the window for it. */
static cp_status give_up_fences(cp_window *window)
{
    const bool is_known = cp_group_is_broken(window->group);
    const int rank = is_known ? window->group->culprit : (int)(failure_in(window) - 1);
    for (int64_t span = 1; span < window->members && !is_known; span *= 2) {
        cp_window_target *target;
        if (cp_window_target_of(window, member_at(window, span), &target) == CP_OK)
            cp_rma_signal(target->control, offsetof(cp_control, failed_rank), failure_in(window));
    }
    return cp_fail(CP_ERR_PEER, "a fence failed because of rank %d", rank);
}

static cp_status meet(cp_window *window)
{
    const uint64_t fence = ++window->fences;
    bool whole = CP_LIKELY(!window->device->knows_of_loss) || !cp_group_refuses(window->group);
    for (int64_t span = 1; span < window->members && whole; span *= 2) {
        const int next = member_at(window, span);
        const int previous = member_at(window, -span);
        cp_window_target *to;
        cp_window_target *from;
        if (cp_window_target_of(window, next, &to) != CP_OK ||
            send_count(window, to, offsetof(cp_signals, fences), fence) != CP_OK) {
            blame(window, next);
            whole = false;
        } else if (cp_window_target_of(window, previous, &from) != CP_OK ||
                   await_count(&(count_wait){window, &window->control->from[previous].fences, fence, from->peer,
                                             true}) != CP_OK) {
            blame(window, previous);
            whole = false;
        }
    }
    for (int64_t span = 1; span < window->members && whole; span *= 2)
        see_off(window, window->targets[member_at(window, span)]);
    return whole ? CP_OK : give_up_fences(window);
}

/* Operations need no answer from their target if nothing can overtake them, and it cannot refuse them. */
static cp_flush_depth depth_for_count(const cp_window *window)
{
    return window->flavor == CP_WINDOW_DYNAMIC ? CP_FLUSH_REMOTE : CP_FLUSH_ORDERED;
}

/* After a fence, a third member's operation could overtake them, and so could a native one or a load of our own. */
static cp_flush_depth depth_for_fence(const cp_window *window)
{
    const cp_window_target *other = window->members == 2 ? window->targets[member_at(window, 1)] : nullptr;
    const cp_window_target *self = window->targets[window->group->member];
    return other && other->data->native_min == SIZE_MAX && (!self || self->mapped) ? depth_for_count(window)
                                                                                   : CP_FLUSH_REMOTE;
}

static cp_status fence(cp_window *window, unsigned asserts)
{
    if (check_asserts(asserts, CP_NO_STORE | CP_NO_PUT | CP_NO_PRECEDE | CP_NO_SUCCEED) != CP_OK)
        return CP_ERR_ARGUMENT;
    if (window->started || window->posted || window->locked_all || window->locks)
        return cp_fail(CP_ERR_STATE, "a fence cannot come inside an epoch of another kind");
    if (window->fence_used && (asserts & CP_NO_PRECEDE))
        return cp_fail(CP_ERR_STATE, "the fence asserts CP_NO_PRECEDE, but operations precede it");
    cp_outcome first;
    first.status = CP_OK;
    window->fenced = window->fence_used = false;
    window->asserts = asserts;
    cp_outcome_note(&first, cp_flush_set_flush(window->device, &window->used, depth_for_fence(window)));
    if (!(asserts & CP_NO_PRECEDE) || !(asserts & CP_NO_SUCCEED))
        cp_outcome_note(&first, meet(window));
    window->fenced = !(asserts & CP_NO_SUCCEED);
    return cp_outcome_raise(&first);
}

cp_status cp_window_fence(cp_window *window, unsigned asserts)
{
    CP_WINDOW_RETURN_BLOCKING(window, fence(window, asserts));
}

/* ---- Post, start, complete and wait ---- */

static int member_of(const cp_window *window, const cp_group *group, int position)
{
    return cp_group_member(window->group, cp_group_rank_at(group, position));
}

/* NULL for a rank that failed before this one had dealt with it. */
static cp_window_target *touched(const cp_window *window, const cp_group *group, int position)
{
    return window->targets[member_of(window, group, position)];
}

static cp_peer *peer_at(const cp_window *window, const cp_group *group, int position)
{
    return cp_channel_peer(window->device->channel, cp_group_rank_at(group, position));
}

/* Opens an epoch's targets, and keeps its group. One that has failed stops nothing, since the others wait for us. */
static cp_status begin_with(cp_window *window, cp_group *group, cp_group **kept, unsigned asserts, unsigned allowed)
{
    if (!group || group->device != window->group->device)
        return cp_fail(CP_ERR_ARGUMENT, "the group is NULL, or of another device");
    for (int position = 0; position < group->size; position++) {
        if (member_of(window, group, position) < 0)
            return cp_fail(CP_ERR_ARGUMENT, "rank %d is not in the window", cp_group_rank_at(group, position));
        cp_window_target *target;
        const cp_status status = cp_window_target_of(window, member_of(window, group, position), &target);
        if (status != CP_OK && !peer_at(window, group, position)->failed)
            return status;
    }
    const cp_status status = cp_window_begin_epoch(window, asserts, allowed);
    if (status != CP_OK)
        return status;
    cp_group_hold(group);
    cp_group_let_go(*kept);
    *kept = group;
    return CP_OK;
}

static void see_all_off(const cp_window *window, const cp_group *group)
{
    for (int position = 0; position < group->size; position++)
        see_off(window, touched(window, group, position));
}

static cp_status post(cp_window *window, cp_group *origins, unsigned asserts)
{
    if (window->posted)
        return cp_fail(CP_ERR_STATE, "the window is posted already");
    const cp_status status =
        begin_with(window, origins, &window->post_group, asserts, CP_NO_CHECK | CP_NO_STORE | CP_NO_PUT);
    if (status != CP_OK)
        return status;
    window->posted = true;
    atomic_thread_fence(memory_order_seq_cst);
    for (int position = 0; position < origins->size; position++) {
        cp_window_target *origin = touched(window, origins, position);
        if (!origin)
            continue;
        origin->exposed = true;
        origin->completes_taken++;
        /* The wait reports an origin that has failed. */
        if (!(asserts & CP_NO_CHECK) &&
            send_count(window, origin, offsetof(cp_signals, posts), ++origin->posts_sent) != CP_OK)
            cp_peer_fail(origin->peer, cp_last_error());
    }
    see_all_off(window, origins);
    return CP_OK;
}

cp_status cp_window_post(cp_window *window, cp_group *origins, unsigned asserts)
{
    CP_WINDOW_RETURN_BLOCKING(window, post(window, origins, asserts));
}

static cp_status start(cp_window *window, cp_group *targets, unsigned asserts)
{
    if (window->started || window->locked_all || window->locks)
        return cp_fail(CP_ERR_STATE, "an access epoch is open already");
    const cp_status status = begin_with(window, targets, &window->start_group, asserts, CP_NO_CHECK);
    if (status != CP_OK)
        return status;
    window->started = true;
    for (int position = 0; position < targets->size; position++) {
        cp_window_target *target = touched(window, targets, position);
        /* The complete reports a target that has failed. */
        if (!target)
            continue;
        if (!(asserts & CP_NO_CHECK) && await_count(&(count_wait){window, &window->control->from[target->member].posts,
                                                                  ++target->posts_taken, target->peer, false}) != CP_OK)
            cp_peer_fail(target->peer, cp_last_error());
        target->access = CP_EPOCH_GROUP;
    }
    return CP_OK;
}

cp_status cp_window_start(cp_window *window, cp_group *targets, unsigned asserts)
{
    CP_WINDOW_RETURN_BLOCKING(window, start(window, targets, asserts));
}

static cp_status complete(cp_window *window)
{
    if (!window->started)
        return cp_fail(CP_ERR_STATE, "cp_window_complete has no cp_window_start before it");
    const cp_group *targets = window->start_group;
    cp_outcome first;
    first.status = CP_OK;
    /* Handlers run while this waits, and an operation of theirs would come too late. */
    for (int position = 0; position < targets->size; position++)
        if (touched(window, targets, position))
            touched(window, targets, position)->access = CP_EPOCH_NONE;
    /* Only the deepest flush forgets a rank that has failed, which would otherwise fail every later epoch. */
    if (!cp_outcome_note(&first, cp_flush_set_flush(window->device, &window->used, depth_for_count(window))))
        cp_flush_set_flush(window->device, &window->used, CP_FLUSH_REMOTE);
    for (int position = 0; position < targets->size; position++) {
        cp_window_target *target = touched(window, targets, position);
        if (cp_outcome_note(&first, cp_peer_ready(peer_at(window, targets, position))) && target)
            cp_outcome_note(&first,
                            send_count(window, target, offsetof(cp_signals, completes), ++target->completes_sent));
    }
    see_all_off(window, targets);
    window->started = false;
    return cp_outcome_raise(&first);
}

cp_status cp_window_complete(cp_window *window)
{
    CP_WINDOW_RETURN_BLOCKING(window, complete(window));
}

static count_wait completion_of(const cp_window *window, const cp_window_target *origin)
{
    return (count_wait){window, &window->control->from[origin->member].completes, origin->completes_taken, origin->peer,
                        false};
}

static cp_status end_exposure(cp_window *window, bool blocking)
{
    if (!window->posted)
        return cp_fail(CP_ERR_STATE, "there is no cp_window_post to wait for");
    const int count = window->post_group->size;
    if (!blocking)
        cp_window_poll(window);
    for (int position = 0; position < count && !blocking; position++) {
        const cp_window_target *origin = touched(window, window->post_group, position);
        if (!origin)
            continue;
        count_wait wait = completion_of(window, origin);
        if (!count_wait_is_over(&wait))
            return CP_RETRY;
    }
    cp_outcome first;
    first.status = CP_OK;
    for (int position = 0; position < count; position++) {
        cp_window_target *origin = touched(window, window->post_group, position);
        if (!origin) {
            cp_outcome_note(&first, cp_peer_ready(peer_at(window, window->post_group, position)));
            continue;
        }
        count_wait wait = completion_of(window, origin);
        cp_outcome_note(&first, await_count(&wait));
        origin->exposed = false;
    }
    window->posted = false;
    return cp_outcome_raise(&first);
}

cp_status cp_window_wait(cp_window *window)
{
    CP_WINDOW_RETURN_BLOCKING(window, end_exposure(window, true));
}

cp_status cp_window_test(cp_window *window)
{
    CP_WINDOW_RETURN_BLOCKING(window, end_exposure(window, false));
}
