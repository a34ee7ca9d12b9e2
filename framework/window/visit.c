/* Puts and gets that a neighbour makes itself in a member's heap, while that member does not poll.
 *
 * A visit is a system call, and so costs ten times a record that is served at once. It is made only after a flush has
 * found the member away. Each goes with a knock, a record that stores a count in the member's control region. If that
 * is served by the end of the visit, the member is back. */
#include "window/internal.h"

typedef struct visitor {
    const cp_signals *signals;
    const cp_peer *peer;
} visitor;

static bool has_left(void *arg)
{
    const visitor *awaited = arg;
    return !atomic_load(&awaited->signals->is_visiting) || awaited->peer->failed;
}

void cp_window_end_visits(cp_window *window)
{
    if (!window->control || !atomic_exchange(&window->control->takes_visits, false))
        return;
    for (int member = 0; member < window->members; member++) {
        const cp_signals *signals = &window->control->from[member];
        if (!atomic_load(&signals->is_visiting))
            continue;
        cp_peer *peer = cp_channel_peer(window->device->channel, cp_group_rank_at(window->group, member));
        /* A link lets the component notice the visitor's death. */
        (void)cp_peer_ready(peer);
        cp_device_wait(window->device, has_left, &(visitor){signals, peer}, INT64_MAX,
                       CP_AWAIT_RANK(peer->rank, "to finish a put or get"));
    }
}

static bool knocks_are_served(const cp_window_target *target, const cp_signals *signals)
{
    return atomic_load_explicit(&signals->knocks, memory_order_relaxed) == target->knocks;
}

bool cp_window_visit(const cp_window *window, cp_window_target *target, const cp_rma *rma)
{
    cp_control *control = (cp_control *)(void *)target->control->mapped;
    cp_target *way = target->entry.target;
    way->is_away = false;
    /* Records of an earlier epoch may be still to be served, and must not be passed. */
    if (!control || !atomic_load(&control->takes_visits) || (rma->kind != CP_PUT && rma->kind != CP_GET) ||
        rma->blocks != 1 || !rma->size || rma->local_completion || rma->remote_completion || !cp_target_is_clean(way) ||
        target->peer->failed)
        return false;
    cp_signals *signals = &control->from[window->group->member];
    const bool knocks =
        knocks_are_served(target, signals) &&
        cp_rma_knock(target->control, (uint64_t)((char *)&signals->knocks - (char *)control), target->knocks + 1);
    target->knocks += knocks;
    /* Either the member sees this and waits before its memory goes, or this rank sees that it is too late. */
    atomic_store(&signals->is_visiting, true);
    const bool done = atomic_load(&control->takes_visits) && cp_rma_run_by_address(rma);
    atomic_store(&signals->is_visiting, false);
    if (!atomic_load(&control->takes_visits))
        cp_peer_notify(target->peer);
    way->is_away = done && !(knocks && knocks_are_served(target, signals));
    return done;
}
