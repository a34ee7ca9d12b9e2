/* A device: its lock, its progress, and the work that waits for progress.
 *
 * Everything that hangs off a device is guarded by its one lock, which a public call takes with cp_device_enter.
 * Internal functions expect it held. User code runs only in cp_device_poll: from a transport's delivery or a task. */
#ifndef CP_DEVICE_DEVICE_H
#define CP_DEVICE_DEVICE_H

#include "device/stats.h"
#include "select/select.h"
#include "util/base.h"
#include "util/error.h"
#include "util/list.h"
#include "util/lock.h"

#include <commparams.h>

/* Work put off until progress, where user code may run and no queue is half changed. */
typedef struct cp_task {
    cp_node node;
    void (*run)(struct cp_task *task);
} cp_task;

typedef struct cp_polled {
    cp_transport *transport;
    int (*progress)(cp_transport *transport);
    int64_t (*arm)(cp_transport *transport);
} cp_polled;

enum { CP_SPARE_FRAMES, CP_SPARE_PAYLOADS, CP_SPARE_KINDS };

struct cp_device {
    bool open;        /* False in a forked child. */
    bool shared;      /* Takes the lock. */
    bool dispatching; /* Inside cp_device_poll. */
    bool repolling;   /* Inside cp_progress, past its first poll. */
    bool crowded;     /* The host has more ranks than cores. */
    int rank, size;
    unsigned nesting; /* Calls entered by the lock's holder, beyond the first. */
    cp_lock lock;

    cp_list tasks;
    cp_list retries;
    /* The peers that have something to send, and the channel's function that sends it and returns the work done. */
    cp_list unsent;
    int (*send_unsent)(cp_device *device);
    int transport_count;
    cp_polled transports[CP_TRANSPORTS_MAX];

    struct cp_memory *memory;
    struct cp_channel *channel;
    struct cp_messages *messages;
    struct cp_one_sided *one_sided;
    struct cp_collectives *collectives;
    cp_chain *windows;
    struct cp_composer *composer;
    struct cp_pools *pools;
    struct cp_tags *tags;
    cp_stats stats;
    size_t outstanding, outstanding_max; /* The user's sends and one-sided operations that have not ended. */

    /* How cp_progress gives way to other threads. It has no lock when it counts. */
    unsigned backoffs_max;
    atomic_uint consumer_attempts, backoffs_running;
    _Atomic uint64_t failed_tries, backoffs;

    /* Waiting. One sleeper polls the descriptors, and any others sleep on wake_epoch. */
    int64_t spin_time, yield_time, polls_max;
    bool may_sleep, has_poller;
    unsigned followers; /* The sleepers on wake_epoch. */
    atomic_uint sleepers, wake_epoch;
    int wake_fd;
    struct {
        unsigned count; /* Sleeps that a network has ended since busy_polls had this value. */
        uint64_t busy_polls;
    } false_alarms;
    uint64_t busy_polls;
    /* Each is set while there may be memory to give back. A wait that has been idle for a while calls it. */
    void (*shed[CP_SPARE_KINDS])(cp_device *device);
    /* For a host's own loop: an epoll descriptor, and the two of ours in it. */
    struct {
        int set, wake, timer;
        atomic_bool armed;
    } host;
    /* If set, a wait calls this whenever it is idle, and sleeps only briefly. */
    void (*while_idle)(void *arg, bool before_nap);
    void *while_idle_arg;
    /* If set, a wait calls this task once, at that time. */
    cp_task *alarm;
    int64_t alarm_time;
    /* For stall_report. The function logs what is stuck in the layers above. */
    int64_t stall_time;
    uint64_t frames_moved; /* Either way. A transport's count of work may include the upkeep of its links. */
    void (*explain_stall)(const cp_device *device);

    /* Failures, of which the first `failures_reported` have ended a wait. */
    uint64_t failures, failures_reported;
    int last_failed_rank;
    bool knows_of_loss; /* Its own or another rank's, so a group may be broken. */
    char last_failure[CP_REASON_MAX + 32];
    cp_failure_fn *on_failure;
    void *on_failure_arg;

    cp_chain *completions;
    uint64_t uid;
    char *name;
    void *user_context;
    cp_params *params;
    cp_selection *selection;
    cp_logger logger;
    cp_job *job;
    cp_node job_node;
    struct cp_poller *poller; /* The progress thread that serves it, if any. */
    cp_node poller_node;
};

/* Takes over `params`, also on failure. */
cp_status cp_device_create(const cp_device_options *options, cp_params *params, int rank, int size, bool crowded,
                           cp_device **created);

/* Starts polling the selection's transports. The caller closes the selection before the device is destroyed. */
void cp_device_attach(cp_device *device, cp_selection *selection);
void cp_device_destroy(cp_device *device);

cp_status cp_device_enter_slowly(cp_device *device);

/* CP_OK, an error for a handle that cannot be used, or CP_RETRY in a callback of another device. */
CP_HOT_INLINE cp_status cp_device_enter(cp_device *device)
{
    if (CP_LIKELY(device && device->open && (!device->shared || cp_lock_try(&device->lock))))
        return CP_OK;
    return cp_device_enter_slowly(device);
}

CP_HOT_INLINE void cp_device_leave(cp_device *device)
{
    if (!device->shared)
        return;
    if (device->nesting)
        device->nesting--;
    else
        cp_lock_release(&device->lock);
}

/* Whether entering and leaving would do nothing. A call that then calls nothing else has no registers to save. */
CP_HOT_INLINE bool cp_device_is_unguarded(const cp_device *device)
{
    return device && device->open && !device->shared;
}

static inline bool cp_in_callback(void)
{
    return cp_this_thread.dispatching != nullptr;
}

/* cp_device_enter for a call that runs handlers or blocks, which a callback may not make. */
CP_HOT_INLINE cp_status cp_device_enter_to_block(cp_device *device, const char *call)
{
    if (CP_UNLIKELY(cp_in_callback())) {
        cp_fail(CP_ERR_STATE, "%s was called from a handler or callback", call);
        return CP_ERR_STATE;
    }
    return cp_device_enter(device);
}

/* Wakes every sleeping thread. Needs no lock. */
void cp_device_wake_sleepers(cp_device *device);

/* Called after a change that a sleeping thread did not plan for. */
static inline void cp_device_rouse(cp_device *device)
{
    if (CP_UNLIKELY(atomic_load_explicit(&device->sleepers, memory_order_relaxed)))
        cp_device_wake_sleepers(device);
}

static inline void cp_device_count_outstanding(cp_device *device)
{
    cp_stat_raise(&device->stats.outstanding_peak, ++device->outstanding);
}

/* Arms the transports, and returns for how long a sleep may last: at most `longest`, and 0 if there is work. */
int64_t cp_device_arm_transports(cp_device *device, int64_t idle_time, int64_t longest);
void cp_device_close_host_descriptors(cp_device *device);

/* Runs the task once, in this poll or the next. It must not be pending already. */
static inline void cp_device_defer(cp_device *device, cp_task *task)
{
    cp_list_push(&device->tasks, &task->node);
    cp_device_rouse(device);
}

/* The same for a task that repeats a refused call. It does not count as work, so waits still yield and nap. */
static inline void cp_device_retry(cp_device *device, cp_task *task)
{
    cp_list_push(&device->retries, &task->node);
}

/* Marks the time in which user code may run. */
CP_HOT_INLINE void cp_device_begin_dispatch(cp_device *device)
{
    device->dispatching = true;
    cp_this_thread.dispatching = device;
}

CP_HOT_INLINE void cp_device_end_dispatch(cp_device *device)
{
    device->dispatching = false;
    cp_this_thread.dispatching = nullptr;
}

/* Sends what was held, as far as the links take it. */
CP_HOT_INLINE int cp_device_flush(cp_device *device)
{
    return device->unsent.first ? device->send_unsent(device) : 0;
}

/* Runs and empties a list of tasks, and returns how many there were. */
int cp_tasks_run(cp_list *tasks);

/* One round over transports, tasks and unsent peers. Returns the work done. */
CP_HOT_INLINE int cp_device_poll(cp_device *device)
{
    int work = cp_device_flush(device);
    device->stats.polls++;
    cp_device_begin_dispatch(device);
    for (int i = 0; i < device->transport_count; i++)
        work += device->transports[i].progress(device->transports[i].transport);
    if (CP_UNLIKELY(device->retries.first))
        cp_tasks_run(&device->retries);
    if (device->tasks.first)
        work += cp_tasks_run(&device->tasks);
    cp_device_end_dispatch(device);
    work += cp_device_flush(device);
    if (work) {
        device->busy_polls++;
        cp_device_rouse(device);
    }
    return work;
}

/* Runs tasks until none is left, without touching a transport. For tearing down. */
void cp_device_finish_tasks(cp_device *device);

/* Calls the alarm's task, which runs no user code, if its time has come. */
void cp_device_check_alarm(cp_device *device, int64_t now);

/* Tells the user that a rank has failed. Called from a task. */
void cp_device_announce_failure(cp_device *device, int rank, const char *reason);

typedef bool cp_ready_fn(void *arg);

/* What a wait is for, to end the sentence "waiting for": `what` alone if `rank` is negative, otherwise "rank N" and
 * `what`. It is read only for stall_report, so `ready` may keep it up to date. */
typedef struct cp_awaited {
    int rank;
    const char *what;
} cp_awaited;

#define CP_AWAIT_RANK(rank, what) (&(const cp_awaited){rank, what})
#define CP_AWAIT(what) CP_AWAIT_RANK(-1, what)

/* Polls until `ready`, which the caller has made sure that any failure also satisfies. Returns false at the deadline.
 * Other threads get the lock meanwhile. `awaited` is NULL for a wait that is idle by nature. */
bool cp_device_wait(cp_device *device, cp_ready_fn *ready, void *arg, int64_t deadline, const cp_awaited *awaited);

/* The same for a user's wait: CP_OK, CP_ERR_TIMEOUT, or CP_ERR_PEER once for each failure. */
cp_status cp_device_wait_for_user(cp_device *device, cp_ready_fn *ready, void *arg, int64_t timeout,
                                  const cp_awaited *awaited);

static inline cp_status cp_check_timeout(int64_t timeout)
{
    return timeout >= 0 ? CP_OK
                        : cp_fail(CP_ERR_ARGUMENT, "a timeout cannot be negative; CP_FOREVER waits without one");
}

cp_status cp_device_check_rank(const cp_device *device, int rank);

/* Words for a status that has come without a rank: the last failure, if that may be its cause. */
static inline const char *cp_device_explain(const cp_device *device, cp_status status)
{
    return status == CP_ERR_PEER && device->failures ? device->last_failure : cp_status_text(status);
}

#endif
