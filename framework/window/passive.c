/* Epochs in which the target takes no part: locks and flushes, from the origin's side. */
#include "window/internal.h"

#include "util/clock.h"

/* Two readers that hold a lock each could both wait behind a writer that waits for the other. After this long, a reader
 * that holds a lock already therefore tries to join the readers that are ahead of the writers. */
#define PATIENCE_WITH_WRITERS (20 * CP_MILLISECOND)

typedef struct lock_wait {
    cp_window *window;
    cp_window_target *target;
    cp_claim claim;
} lock_wait;

static cp_lock_header header_for(const cp_window *window, const cp_window_target *target)
{
    return (cp_lock_header){target->control->name, window->control_region->name, 0};
}

static void tell(const cp_window *window, const cp_window_target *target, cp_lock_word word)
{
    const cp_lock_header header = header_for(window, target);
    cp_channel_control(target->peer, CP_RECORD_LOCK, word, &header, sizeof header);
}

cp_receipt cp_lock_receive(cp_peer *peer, cp_record record, const char *body)
{
    cp_lock_header header;
    if (cp_record_header_size(record) != sizeof header || cp_record_id(record) > CP_LOCK_GRANT)
        return CP_MALFORMED;
    memcpy(&header, body, sizeof header);
    const cp_region *region = cp_region_named(peer->device->memory, header.receivers_window);
    cp_window *window = region ? region->owner : nullptr;
    if (cp_record_id(record) != CP_LOCK_GRANT) {
        cp_proxy_receive(window, peer, (cp_lock_word)cp_record_id(record), &header);
        return CP_CONSUMED;
    }
    const int member = window ? cp_group_member(window->group, peer->rank) : -1;
    if (member >= 0 && window->targets[member])
        window->targets[member]->grant = (cp_status)header.status;
    return CP_CONSUMED;
}

static bool lock_wait_is_over(void *arg)
{
    const lock_wait *wait = arg;
    cp_window_target *target = wait->target;
    if (target->seat && target->grant == CP_RETRY && cp_claims_grant(target->lock, wait->claim, wait->window->device)) {
        atomic_store_explicit(&target->seat->claim, wait->claim | CP_CLAIM_HELD, memory_order_release);
        target->grant = cp_claims_take_abandoned(target->lock) ? CP_ABANDONED : CP_OK;
    }
    return target->grant != CP_RETRY || target->peer->failed;
}

static CP_NOINLINE void await_grant(lock_wait *wait, bool may_join)
{
    cp_window_target *target = wait->target;
    cp_device *device = wait->window->device;
    for (uint64_t attempt = 1;; attempt++) {
        /* Whoever saw this claim while it was changing waits for its last form. */
        if (target->seat)
            cp_claims_wake(target->lock, target->seat, device);
        if (cp_device_wait(device, lock_wait_is_over, wait, may_join ? cp_now() + PATIENCE_WITH_WRITERS : INT64_MAX,
                           CP_AWAIT_RANK(target->peer->rank, "to have a window's lock free, and grant it")))
            return;
        device->stats.locks_joined++;
        if (target->seat)
            wait->claim = cp_claims_join(target->lock, target->seat, wait->claim, attempt);
        else
            tell(wait->window, target, CP_LOCK_JOIN);
    }
}

static void leave_seat(cp_window *window, const cp_window_target *target)
{
    atomic_store(&target->seat->claim, 0);
    cp_claims_wake(target->lock, target->seat, window->device);
}

/* The owner settles with a rank once. Either it sees this seat then, or this rank sees that it has come too late. */
static CP_NOINLINE void take_seat(const cp_window *window, cp_window_target *target)
{
    const cp_control *control = CP_CONTAINER(target->lock, cp_control, lock);
    target->seat = cp_claims_take_seat(target->lock, window->device->rank, !target->mapped);
    if (!target->seat)
        target->lock = nullptr;
    else if (atomic_load(&control->from[window->group->member].is_given_up))
        cp_claims_settle(target->lock, window->device->rank, window->device);
}

CP_HOT_INLINE cp_status acquire(cp_window *window, cp_window_target *target, cp_lock_mode mode, bool may_join)
{
    cp_device *device = window->device;
    if (CP_UNLIKELY(target->lock && !target->seat))
        take_seat(window, target);
    lock_wait wait = {window, target, 0};
    target->lock_state = CP_LOCKING;
    target->grant = CP_RETRY;
    if (target->seat) {
        device->stats.locks_direct++;
        wait.claim = cp_claims_draw(target->lock, target->seat, mode == CP_LOCK_EXCLUSIVE);
    } else {
        device->stats.locks_requested++;
        tell(window, target, (cp_lock_word)mode);
    }
    if (!lock_wait_is_over(&wait))
        await_grant(&wait, may_join);
    if (CP_LIKELY(target->grant >= 0 && !target->peer->failed)) {
        target->lock_state = CP_LOCKED;
        return target->grant;
    }
    if (target->seat)
        leave_seat(window, target);
    target->lock_state = CP_UNLOCKED;
    return target->peer->failed ? cp_peer_error(target->peer)
                                : cp_fail(CP_ERR_STALE, "rank %d has closed the window", target->peer->rank);
}

/* Letting go has two halves: before the operations are flushed to the end, and after. */
static void send_unlock(cp_window *window, cp_window_target *target, cp_lock_word word)
{
    if (target->lock_state != CP_LOCKED || target->seat)
        return;
    const cp_lock_header header = header_for(window, target);
    if (cp_target_post(target->entry.target, cp_record_make(CP_RECORD_LOCK, CP_LANE_ONE_SIDED, word), &header,
                       sizeof header) != CP_OK)
        cp_peer_fail(target->peer, cp_last_error());
    cp_flush_set_add(&window->used, &target->entry);
}

static void end_lock(cp_window *window, cp_window_target *target)
{
    if (target->lock_state == CP_LOCKED && target->seat)
        leave_seat(window, target);
    target->lock_state = CP_UNLOCKED;
}

static void abandon(cp_window *window, cp_window_target *target)
{
    target->access = CP_EPOCH_NONE;
    /* An operation that is still under way must not reach the next holder. */
    if (!target->mapped)
        cp_target_flush(target->entry.target, target->seat ? CP_FLUSH_REMOTE : CP_FLUSH_ORDERED);
    if (target->seat)
        cp_claims_abandon(target->lock, atomic_load(&target->seat->claim));
    send_unlock(window, target, CP_LOCK_ABANDON);
    end_lock(window, target);
}

void cp_windows_begin_closing(cp_device *device)
{
    CP_CHAIN_EACH (link, device->windows) {
        cp_window *window = CP_CONTAINER(link, cp_window, chain);
        cp_window_end_visits(window);
        for (int member = 0; member < window->members; member++)
            if (window->targets[member] && window->targets[member]->lock_state == CP_LOCKED)
                abandon(window, window->targets[member]);
    }
}

/* Mapped memory has nothing under way. Asking its rank would wait for operations of other windows and regions. */
CP_HOT_INLINE cp_status flush_target(const cp_window_target *target, cp_flush_depth depth)
{
    if (!target->mapped)
        return cp_target_flush(target->entry.target, depth);
    if (depth != CP_FLUSH_LOCAL)
        atomic_thread_fence(memory_order_seq_cst);
    return CP_UNLIKELY(target->peer->failed) ? cp_peer_error(target->peer) : CP_OK;
}

/* A loop that polls mapped memory never waits, yet what it looks for may be an operation that this rank has to serve.
 */
CP_HOT_INLINE void poll_now_and_then(cp_window *window)
{
    if (CP_UNLIKELY(++window->synchronisations == 0))
        cp_window_poll(window);
}

CP_NOINLINE void cp_window_poll(cp_window *window)
{
    cp_device_poll(window->device);
    cp_device_rouse(window->device);
}

static inline cp_status begin_locking(cp_window *window, unsigned asserts)
{
    if (window->no_locks)
        return cp_fail(CP_ERR_STATE, "the window has the hint no_locks");
    if (window->started || window->locked_all)
        return cp_fail(CP_ERR_STATE, "an access epoch is open already");
    return cp_window_begin_epoch(window, asserts, CP_NO_CHECK);
}

static cp_status lock(cp_window *window, int member, cp_lock_mode mode, unsigned asserts)
{
    if ((unsigned)mode > CP_LOCK_EXCLUSIVE)
        return cp_fail(CP_ERR_ARGUMENT, "%d is not a cp_lock_mode", (int)mode);
    cp_window_target *target;
    cp_status status = cp_window_target_of(window, member, &target);
    if (status == CP_OK)
        status = begin_locking(window, asserts);
    if (status != CP_OK)
        return status;
    if (target->lock_state != CP_UNLOCKED)
        return cp_fail(CP_ERR_STATE, "this rank has locked member %d already", member);
    window->locks++;
    if (asserts & CP_NO_CHECK)
        target->lock_state = CP_LOCK_ASSUMED;
    else
        status = acquire(window, target, mode, mode == CP_LOCK_SHARED && window->locks > 1);
    if (status < 0)
        window->locks--;
    else
        target->access = mode == CP_LOCK_EXCLUSIVE ? CP_EPOCH_EXCLUSIVE : CP_EPOCH_SHARED;
    return status;
}

cp_status cp_window_lock(cp_window *window, int member, cp_lock_mode mode, unsigned asserts)
{
    CP_WINDOW_RETURN_BLOCKING(window, lock(window, member, mode, asserts));
}

static inline cp_window_target *locked_target(const cp_window *window, int member)
{
    cp_window_target *target = (unsigned)member < (unsigned)window->members ? window->targets[member] : nullptr;
    return target && target->access >= CP_EPOCH_SHARED ? target : nullptr;
}

static cp_status fail_not_locked(const cp_window *window, int member)
{
    const cp_status status = cp_window_check_member(window, member);
    return status == CP_OK ? cp_fail(CP_ERR_STATE, "this rank holds no such lock on member %d", member) : status;
}

static cp_status unlock(cp_window *window, int member)
{
    poll_now_and_then(window);
    cp_window_target *target = locked_target(window, member);
    if (!target || window->locked_all)
        return fail_not_locked(window, member);
    /* Handlers run while this waits, and an operation of theirs would come too late. */
    target->access = CP_EPOCH_NONE;
    cp_status status;
    if (target->lock_state != CP_LOCKED) {
        status = flush_target(target, CP_FLUSH_REMOTE);
    } else if (target->seat) {
        /* Leaving a seat is a fence too. */
        status = flush_target(target, target->mapped ? CP_FLUSH_LOCAL : CP_FLUSH_REMOTE);
    } else {
        const cp_status ordered = flush_target(target, CP_FLUSH_ORDERED);
        send_unlock(window, target, CP_LOCK_UNLOCK);
        status = cp_target_flush(target->entry.target, CP_FLUSH_REMOTE);
        status = status == CP_OK ? ordered : status;
    }
    end_lock(window, target);
    window->locks--;
    return status;
}

cp_status cp_window_unlock(cp_window *window, int member)
{
    CP_WINDOW_RETURN_BLOCKING(window, unlock(window, member));
}

static bool is_not_locking(void *arg)
{
    const cp_window_target *target = arg;
    return target->lock_state != CP_LOCKING;
}

cp_status cp_window_lock_lazily(cp_window *window, cp_window_target *target)
{
    if (window->assumes_all) {
        target->lock_state = CP_LOCK_ASSUMED;
    } else {
        if (cp_in_callback())
            return cp_fail(CP_ERR_STATE, "a handler or callback cannot wait for the lock on member %d", target->member);
        cp_device_wait(window->device, is_not_locking, target, INT64_MAX,
                       CP_AWAIT("another thread to get a window's lock"));
        if (target->access != CP_EPOCH_NONE)
            return CP_OK;
        const cp_status status = acquire(window, target, CP_LOCK_SHARED, window->locked.first != nullptr);
        cp_device_rouse(window->device);
        if (status < 0)
            return status;
        window->abandoned |= status == CP_ABANDONED;
    }
    target->access = CP_EPOCH_LOCK_ALL;
    cp_list_push(&window->locked, &target->locked_node);
    return CP_OK;
}

static cp_status unlock_all(cp_window *window)
{
    poll_now_and_then(window);
    if (!window->locked_all)
        return cp_fail(CP_ERR_STATE, "cp_window_unlock_all has no cp_window_lock_all before it");
    /* The epoch takes no more operations, and no other may begin yet. */
    window->locked_all = false;
    window->locks++;
    CP_LIST_EACH (node, &window->locked)
        CP_CONTAINER(node, cp_window_target, locked_node)->access = CP_EPOCH_NONE;
    const cp_status ordered = cp_flush_set_flush(window->device, &window->used, CP_FLUSH_ORDERED);
    CP_LIST_EACH (node, &window->locked)
        send_unlock(window, CP_CONTAINER(node, cp_window_target, locked_node), CP_LOCK_UNLOCK);
    cp_status flushed = cp_flush_set_flush(window->device, &window->used, CP_FLUSH_REMOTE);
    for (cp_node *node; (node = cp_list_pop(&window->locked));) {
        cp_window_target *target = CP_CONTAINER(node, cp_window_target, locked_node);
        end_lock(window, target);
        /* No flush visits a member whose memory is mapped. */
        if (CP_UNLIKELY(target->peer->failed))
            flushed = cp_peer_error(target->peer);
    }
    window->locks--;
    return flushed != CP_OK ? flushed : ordered != CP_OK ? ordered : window->abandoned ? CP_ABANDONED : CP_OK;
}

cp_status cp_window_unlock_all(cp_window *window)
{
    CP_WINDOW_RETURN_BLOCKING(window, unlock_all(window));
}

static cp_status lock_all(cp_window *window, unsigned asserts)
{
    cp_status status =
        window->locks ? cp_fail(CP_ERR_STATE, "this rank holds a lock already") : begin_locking(window, asserts);
    if (status != CP_OK)
        return status;
    window->locked_all = true;
    window->assumes_all = asserts & CP_NO_CHECK;
    window->abandoned = false;
    /* Loads and stores make no call in which a lock could be taken. */
    const bool all_now = window->flavor == CP_WINDOW_SHARED || window->ordered_lock_all;
    const int last = all_now ? window->members - 1 : window->group->member;
    for (int member = all_now ? 0 : last; member <= last && status == CP_OK; member++) {
        cp_window_target *target;
        status = cp_window_target_of(window, member, &target);
        if (status == CP_OK)
            status = cp_window_lock_lazily(window, target);
    }
    if (status == CP_OK)
        return CP_OK;
    cp_outcome first = {.status = CP_OK};
    cp_outcome_note(&first, status);
    unlock_all(window);
    return cp_outcome_raise(&first);
}

cp_status cp_window_lock_all(cp_window *window, unsigned asserts)
{
    CP_WINDOW_RETURN_BLOCKING(window, lock_all(window, asserts));
}

CP_HOT_INLINE cp_status flush(cp_window *window, int member, cp_flush_depth depth)
{
    poll_now_and_then(window);
    const cp_window_target *target = locked_target(window, member);
    cp_status status;
    if (CP_LIKELY(target))
        status = flush_target(target, depth);
    else if (member == CP_ALL_RANKS ? window->locked_all || window->locks
                                    : window->locked_all && cp_window_check_member(window, member) == CP_OK)
        status = cp_flush_set_flush(window->device, member == CP_ALL_RANKS ? &window->used : &(cp_flush_set){}, depth);
    else if (member == CP_ALL_RANKS)
        status = cp_fail(CP_ERR_STATE, "a flush needs a lock");
    else
        status = fail_not_locked(window, member);
    cp_device_flush(window->device);
    return status;
}

static CP_NOINLINE cp_status enter_and_flush(cp_window *window, int member, cp_flush_depth depth, const char *call)
{
    CP_WINDOW_RETURN_BLOCKING_AS(call, window, flush(window, member, depth));
}

/* The fence waits for every store before it, so a flush of mapped memory makes no call and saves no register. */
CP_HOT_INLINE cp_status flush_briefly(cp_window *window, int member, cp_flush_depth depth, const char *call)
{
    const cp_window_target *target =
        window && cp_device_is_unguarded(window->device) ? locked_target(window, member) : nullptr;
    if (CP_UNLIKELY(!target || !target->mapped || target->peer->failed || window->device->unsent.first ||
                    cp_in_callback() || window->synchronisations == UINT8_MAX))
        return enter_and_flush(window, member, depth, call);
    window->synchronisations++;
    if (depth != CP_FLUSH_LOCAL)
        atomic_thread_fence(memory_order_seq_cst);
    return CP_OK;
}

cp_status cp_window_flush(cp_window *window, int member)
{
    return flush_briefly(window, member, CP_FLUSH_REMOTE, __func__);
}

cp_status cp_window_flush_local(cp_window *window, int member)
{
    return flush_briefly(window, member, CP_FLUSH_LOCAL, __func__);
}

static cp_status synchronise(cp_window *window)
{
    cp_window_poll(window);
    atomic_thread_fence(memory_order_seq_cst);
    return CP_OK;
}

cp_status cp_window_sync(cp_window *window)
{
    CP_WINDOW_RETURN_BLOCKING(window, synchronise(window));
}
