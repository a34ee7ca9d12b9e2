/* What the window layer's files share with each other.
 *
 * Beside its data, each member has a control region of the library's, which its neighbours map whatever the window's
 * flavor. It holds the lock, and for each other member the counts by which fences, posts and completes are signalled.
 */
#ifndef CP_WINDOW_INTERNAL_H
#define CP_WINDOW_INTERNAL_H

#include "collective/collective.h"
#include "rma/rma.h"
#include "window/claims.h"
#include "window/window.h"

#include <commparams/window.h>

typedef struct cp_signals {
    _Atomic uint64_t fences, posts, completes, knocks;
    atomic_bool is_visiting;
    atomic_bool is_given_up; /* The owner has settled with that member, and serves it no more. */
} cp_signals;

typedef struct cp_control {
    cp_claims lock;
    alignas(128) _Atomic uint64_t failed_rank; /* One more than a rank because of which fences fail, or 0. */
    atomic_bool takes_visits;
    cp_signals from[];
} cp_control;

/* What every member tells all others. */
typedef struct cp_part {
    uint64_t size, disp_unit;
    uint64_t start; /* In a shared window's one region. */
} cp_part;

/* A member that this one has dealt with. */
typedef struct cp_window_target {
    cp_epoch access;
    char *mapped; /* Its part. */
    cp_part part;
    cp_remote *data, *control;
    cp_flush_entry entry;
    int member;
    cp_peer *peer;

    cp_claims *lock; /* NULL if the member has to be asked. */
    cp_seat *seat;
    enum { CP_UNLOCKED, CP_LOCKING, CP_LOCKED, CP_LOCK_ASSUMED } lock_state;
    cp_status grant; /* CP_RETRY until the member has answered. */
    cp_node locked_node;

    bool exposed;
    uint64_t posts_sent, posts_taken, completes_sent, completes_taken, knocks;

    cp_remote segment; /* A shared window's `data`: a copy that names this member's rank, as its events must. */
} cp_window_target;

typedef struct cp_attached {
    uintptr_t base;
    size_t size;
} cp_attached;

struct cp_window {
    cp_device *device;
    cp_window_target **targets; /* By member; NULL until touched. */
    int members;
    bool fenced, fence_used; /* An epoch of a fence begins with its first operation. */
    bool started, posted, locked_all, assumes_all;
    bool abandoned; /* Under lock-all. */
    unsigned asserts;
    size_t locks;
    uint8_t synchronisations; /* Wraps. */
    cp_list locked;           /* Under lock-all. */
    cp_flush_set used;
    uint64_t fences;

    cp_group *group, *post_group, *start_group;
    cp_window_flavor flavor;
    char *base;
    cp_region *data, *control_region;
    cp_control *control;
    cp_remote *segment; /* A shared window's one region. */
    cp_part *parts;
    char *keys; /* For each member its control key and its data key, each of key_stride bytes. */
    size_t key_stride;

    /* The claims that this member keeps for others, by mode and in order of ticket. */
    cp_list proxies[CP_PROXY_SEATS];
    cp_task serve_again;
    bool serving;

    cp_attached *attached; /* In order of address. */
    size_t attached_count, attached_capacity;

    char *name;
    char segment_label[48];
    cp_chain *hints, *attributes;
    bool no_locks, ordered_lock_all;
    cp_window_error_fn *on_error;
    void *on_error_arg;
    cp_chain chain;
};

static inline cp_status cp_window_enter(cp_window *window)
{
    return CP_LIKELY(window) ? cp_device_enter(window->device) : cp_fail(CP_ERR_ARGUMENT, "the window is NULL");
}

/* Hands an error to the window's handler. The lock is not held, and `window` may be NULL. */
cp_status cp_window_raise(cp_window *window, cp_status status);

static inline cp_status cp_window_result(cp_window *window, cp_status status)
{
    return CP_LIKELY(status >= 0) ? status : cp_window_raise(window, status);
}

static inline cp_status cp_window_leave(cp_window *window, cp_status status)
{
    cp_device_leave(window->device);
    return cp_window_result(window, status);
}

/* Runs the expression under the device's lock, as a call that may block, and returns its result. */
#define CP_WINDOW_RETURN_BLOCKING(window, expression) CP_WINDOW_RETURN_BLOCKING_AS(__func__, window, expression)
#define CP_WINDOW_RETURN_BLOCKING_AS(call, window, expression)                                                         \
    do {                                                                                                               \
        const cp_status entered = CP_LIKELY(window) ? cp_device_enter_to_block((window)->device, call)                 \
                                                    : cp_fail(CP_ERR_ARGUMENT, "the window is NULL");                  \
        return entered == CP_OK && (window) ? cp_window_leave(window, expression) : cp_window_raise(window, entered);  \
    } while (0)

/* The same for a call that a handler may make. */
#define CP_WINDOW_RETURN(window, expression)                                                                           \
    do {                                                                                                               \
        const cp_status entered = cp_window_enter(window);                                                             \
        return entered == CP_OK && (window) ? cp_window_leave(window, expression) : cp_window_raise(window, entered);  \
    } while (0)

/* open.c */
cp_status cp_window_touch(cp_window *window, int member, cp_window_target **target);
cp_status cp_window_check_member(const cp_window *window, int member);

static inline cp_status cp_window_target_of(cp_window *window, int member, cp_window_target **target)
{
    *target = (unsigned)member < (unsigned)window->members ? window->targets[member] : nullptr;
    return CP_LIKELY(*target) ? CP_OK : cp_window_touch(window, member, target);
}

/* active.c */
cp_status cp_window_refuse_epoch(unsigned asserts, unsigned allowed);

/* CP_OK if the asserts are among `allowed` and no fence's epoch has operations, which then ends. */
static inline cp_status cp_window_begin_epoch(cp_window *window, unsigned asserts, unsigned allowed)
{
    if (CP_UNLIKELY((asserts & ~allowed) || window->fence_used))
        return cp_window_refuse_epoch(asserts, allowed);
    window->fenced = false;
    window->asserts = asserts;
    return CP_OK;
}

/* passive.c */
void cp_window_poll(cp_window *window);
cp_status cp_window_lock_lazily(cp_window *window, cp_window_target *target);
cp_receipt cp_lock_receive(cp_peer *peer, cp_record record, const char *body);

/* The id of a LOCK record. UNLOCK and ABANDON travel behind the operations, and the others as control records. */
typedef enum cp_lock_word {
    CP_LOCK_WANT_SHARED = CP_LOCK_SHARED,
    CP_LOCK_WANT_EXCLUSIVE = CP_LOCK_EXCLUSIVE,
    CP_LOCK_JOIN,
    CP_LOCK_UNLOCK,
    CP_LOCK_ABANDON,
    CP_LOCK_GRANT
} cp_lock_word;

/* Windows are named by their control regions. */
typedef struct cp_lock_header {
    uint64_t receivers_window, senders_window;
    int64_t status; /* Of a grant. */
} cp_lock_header;

/* proxy.c: `window` is NULL if it has been closed. */
void cp_proxy_receive(cp_window *window, cp_peer *peer, cp_lock_word word, const cp_lock_header *header);
void cp_proxies_forget_peer(cp_window *window, const cp_peer *peer);
void cp_proxies_free(cp_window *window);
cp_epoch cp_proxies_hold_of(const cp_window *window, int rank);

/* visit.c: does a prepared operation on a target that is away, or returns false. */
bool cp_window_visit(const cp_window *window, cp_window_target *target, const cp_rma *rma);
/* Once this returns, no neighbour reaches this member's memory without its help. May block. */
void cp_window_end_visits(cp_window *window);

/* dynamic.c */
bool cp_window_covers(void *window, uint64_t address, uint64_t size);

/* properties.c */
cp_status cp_window_add_hints(cp_window *window, const char *const *hints);
bool cp_window_hint_is_true(const cp_window *window, const char *name);
void cp_window_free_properties(cp_window *window);

#endif
