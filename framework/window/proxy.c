/* The owner's side of a lock: it claims on behalf of the ranks that have no seat. */
#include "window/internal.h"

#include <stdlib.h>

typedef struct proxy {
    cp_node node;
    cp_peer *peer;
    uint64_t origins_window;
    cp_claim claim;
    uint64_t join_attempts;
    bool granted;
} proxy;

static proxy *proxy_at(cp_node *node)
{
    return node ? CP_CONTAINER(node, proxy, node) : nullptr;
}

static cp_lock_mode mode_of(const proxy *waiter)
{
    return waiter->claim & CP_CLAIM_EXCLUSIVE ? CP_LOCK_EXCLUSIVE : CP_LOCK_SHARED;
}

static proxy *proxy_of(const cp_window *window, int rank)
{
    for (size_t mode = 0; mode < CP_COUNT(window->proxies); mode++)
        CP_LIST_EACH (node, &window->proxies[mode])
            if (proxy_at(node)->peer->rank == rank)
                return proxy_at(node);
    return nullptr;
}

static void answer(cp_peer *peer, uint64_t origins_window, cp_status status)
{
    const cp_lock_header header = {.receivers_window = origins_window, .status = status};
    cp_channel_control(peer, CP_RECORD_LOCK, CP_LOCK_GRANT, &header, sizeof header);
}

static void serve_again(cp_task *task);

static void serve(cp_window *window)
{
    cp_claims *lock = &window->control->lock;
    bool waiting = false;
    for (size_t mode = 0; mode < CP_COUNT(window->proxies); mode++)
        CP_LIST_EACH (node, &window->proxies[mode]) {
            proxy *waiter = proxy_at(node);
            if (waiter->granted)
                continue;
            /* Those behind it have later tickets. */
            if (!cp_claims_grant(lock, waiter->claim, window->device)) {
                waiting = true;
                break;
            }
            waiter->granted = true;
            answer(waiter->peer, waiter->origins_window, cp_claims_take_abandoned(lock) ? CP_ABANDONED : CP_OK);
        }
    /* A rank that leaves a seat sends no record, so every poll looks. */
    if (waiting && !window->serving) {
        window->serving = true;
        window->serve_again.run = serve_again;
        cp_device_retry(window->device, &window->serve_again);
    }
}

static void serve_again(cp_task *task)
{
    cp_window *window = CP_CONTAINER(task, cp_window, serve_again);
    window->serving = false;
    /* Nothing is granted any more, and the lock's memory may have gone. */
    if (!window->device->channel->closing && !window->device->memory->withdrawn)
        serve(window);
}

static void after_change(cp_window *window)
{
    cp_claims_wake(&window->control->lock, nullptr, window->device);
    serve(window);
}

static void add(cp_window *window, cp_peer *peer, cp_lock_mode mode, uint64_t origins_window)
{
    proxy *waiter = malloc(sizeof *waiter);
    if (!waiter) {
        cp_peer_fail(peer, "this rank ran out of memory for a lock request");
        return;
    }
    cp_claims *lock = &window->control->lock;
    cp_list *queue = &window->proxies[mode];
    *waiter =
        (proxy){.peer = peer,
                .origins_window = origins_window,
                .claim = cp_claims_draw(lock, queue->first ? nullptr : &lock->seats[mode], mode == CP_LOCK_EXCLUSIVE)};
    cp_list_push(queue, &waiter->node);
    after_change(window);
}

static void drop(cp_window *window, proxy *holder)
{
    const cp_lock_mode mode = mode_of(holder);
    cp_list_remove(&window->proxies[mode], &holder->node);
    free(holder);
    const proxy *next = proxy_at(window->proxies[mode].first);
    atomic_store(&window->control->lock.seats[mode].claim, next ? next->claim : 0);
    after_change(window);
}

static void join(cp_window *window, proxy *waiter)
{
    cp_claims *lock = &window->control->lock;
    const cp_claim joined = cp_claims_join(lock, &lock->seats[CP_LOCK_SHARED], waiter->claim, ++waiter->join_attempts);
    if (joined != waiter->claim) {
        waiter->claim = joined;
        cp_list *queue = &window->proxies[CP_LOCK_SHARED];
        cp_list_remove(queue, &waiter->node);
        cp_node *previous = nullptr;
        for (cp_node *node = queue->first; node && proxy_at(node)->claim < joined; node = node->next)
            previous = node;
        cp_list_insert(queue, previous, &waiter->node);
    }
    after_change(window);
}

void cp_proxy_receive(cp_window *window, cp_peer *peer, cp_lock_word word, const cp_lock_header *header)
{
    if (word == CP_LOCK_WANT_SHARED || word == CP_LOCK_WANT_EXCLUSIVE) {
        if (window)
            add(window, peer, (cp_lock_mode)word, header->senders_window);
        else
            answer(peer, header->senders_window, CP_ERR_STALE);
        return;
    }
    proxy *known = window ? proxy_of(window, peer->rank) : nullptr;
    if (known && word == CP_LOCK_UNLOCK)
        drop(window, known);
    else if (known && word == CP_LOCK_ABANDON)
        cp_proxies_forget_peer(window, peer);
    else if (known && !known->granted && mode_of(known) == CP_LOCK_SHARED)
        join(window, known);
}

void cp_proxies_forget_peer(cp_window *window, const cp_peer *peer)
{
    proxy *known = proxy_of(window, peer->rank);
    if (!known || window->device->memory->withdrawn)
        return;
    if (known->granted)
        cp_claims_abandon(&window->control->lock, known->claim);
    drop(window, known);
}

void cp_proxies_free(cp_window *window)
{
    if (window->serving)
        cp_list_remove(&window->device->retries, &window->serve_again.node);
    for (size_t mode = 0; mode < CP_COUNT(window->proxies); mode++)
        for (proxy *left; (left = proxy_at(cp_list_pop(&window->proxies[mode])));) {
            if (!left->granted)
                answer(left->peer, left->origins_window, CP_ERR_STALE);
            free(left);
        }
}

cp_epoch cp_proxies_hold_of(const cp_window *window, int rank)
{
    const proxy *known = proxy_of(window, rank);
    if (!known || !known->granted)
        return CP_EPOCH_NONE;
    return mode_of(known) == CP_LOCK_EXCLUSIVE ? CP_EPOCH_EXCLUSIVE : CP_EPOCH_SHARED;
}
