/* Blocking: spin, then yield, then sleep on the transports' descriptors. */
#include "device/device.h"

#include "util/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Reading the clock costs more than an idle poll of shared memory. */
enum { POLLS_BETWEEN_CLOCKS = 32 };

#define LONGEST_SLEEP (3600 * CP_SECOND)

/* Long beside the time that it takes to get the memory back. */
#define SHED_AFTER (20 * CP_MILLISECOND)

/* UCX's descriptor stays readable while a peer has yet to accept a connection. After this many wakings in a row that
 * found no work, a network is looked at between naps instead. */
enum { FALSE_ALARMS_MAX = 64 };

typedef struct user_wait {
    cp_device *device;
    cp_ready_fn *ready;
    void *arg;
    uint64_t failures_known;
    bool satisfied;
} user_wait;

/* Since when a wait has seen no thread move a frame on its device. */
typedef struct stall_watch {
    const cp_awaited *awaited; /* NULL once reported. */
    uint64_t frames_moved;
    int64_t due;
} stall_watch;

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static void release(cp_device *device)
{
    if (device->shared)
        cp_lock_release(&device->lock);
}

static void reacquire(cp_device *device)
{
    if (device->shared)
        cp_lock_acquire(&device->lock);
}

void cp_device_wake_sleepers(cp_device *device)
{
    if (!atomic_exchange(&device->sleepers, 0))
        return;
    atomic_fetch_add(&device->wake_epoch, 1);
    eventfd_write(device->wake_fd, 1);
    if (atomic_exchange(&device->host.armed, false))
        eventfd_write(device->host.wake, 1);
    if (device->shared)
        syscall(SYS_futex, &device->wake_epoch, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

cp_status cp_wake(cp_device *device)
{
    if (!device || !device->open)
        return cp_device_enter_slowly(device);
    cp_device_wake_sleepers(device);
    return CP_OK;
}

static bool distrusts_networks(cp_device *device)
{
    if (device->false_alarms.busy_polls != device->busy_polls) {
        device->false_alarms.busy_polls = device->busy_polls;
        device->false_alarms.count = 0;
    }
    return device->false_alarms.count >= FALSE_ALARMS_MAX;
}

static bool is_network(const cp_device *device, int index)
{
    return device->transports[index].transport->flags & CP_TRANSPORT_NETWORK;
}

static void poll_descriptors(cp_device *device, int64_t idle_time, int64_t longest)
{
    const bool napping = distrusts_networks(device);
    const struct timespec timeout = cp_timespec(napping ? earlier(longest, cp_nap_after(idle_time)) : longest);
    struct pollfd descriptors[CP_TRANSPORTS_MAX + 1] = {{.fd = device->wake_fd, .events = POLLIN}};
    const int count = device->transport_count;
    for (int i = 0; i < count; i++)
        descriptors[i + 1] = (struct pollfd){
            .fd = napping && is_network(device, i) ? -1 : device->transports[i].transport->wait_fd, .events = POLLIN};
    device->has_poller = true;
    release(device);
    const int readable = ppoll(descriptors, (nfds_t)count + 1, &timeout, nullptr);
    if (descriptors[0].revents) {
        eventfd_t ignored;
        eventfd_read(device->wake_fd, &ignored);
    }
    reacquire(device);
    device->has_poller = false;
    for (int i = 0; i < count; i++)
        device->false_alarms.count += descriptors[i + 1].revents && is_network(device, i);
    /* A peer may have changed mapped memory that another thread waits on, which no poll would find. */
    if (device->followers && readable > (descriptors[0].revents != 0))
        cp_device_wake_sleepers(device);
}

int64_t cp_device_arm_transports(cp_device *device, int64_t idle_time, int64_t longest)
{
    if (device->tasks.first)
        return 0;
    longest = earlier(longest, device->retries.first || device->while_idle ? cp_nap_after(idle_time) : LONGEST_SLEEP);
    for (int i = 0; i < device->transport_count && longest > 0; i++)
        longest = earlier(longest, device->transports[i].arm(device->transports[i].transport));
    return longest;
}

static void sleep_once(cp_device *device, cp_ready_fn *ready, void *arg, int64_t idle_time, int64_t longest)
{
    for (size_t kind = 0; kind < CP_SPARE_KINDS; kind++) {
        if (device->shed[kind] && idle_time >= SHED_AFTER)
            device->shed[kind](device);
        else if (device->shed[kind])
            longest = earlier(longest, SHED_AFTER - idle_time);
    }
    longest = cp_device_arm_transports(device, idle_time, longest);
    if (longest <= 0)
        return;
    /* A waker changes the condition and then exchanges `sleepers`, so either it sees us or we see its change. */
    const unsigned epoch = atomic_load(&device->wake_epoch);
    atomic_exchange(&device->sleepers, 1);
    if (ready(arg))
        return;
    device->stats.sleeps++;
    if (!device->has_poller) {
        poll_descriptors(device, idle_time, longest);
        return;
    }
    const struct timespec timeout = cp_timespec(longest);
    device->followers++;
    release(device);
    syscall(SYS_futex, &device->wake_epoch, FUTEX_WAIT_PRIVATE, epoch, &timeout, nullptr, 0);
    reacquire(device);
    device->followers--;
}

static void rest(cp_device *device, cp_ready_fn *ready, void *arg, int64_t idle_time, int64_t time_left)
{
    /* A progress thread may share its core with a thread that computes, which a yield would hand a whole time slice. */
    const bool eager_to_sleep = cp_this_thread.is_background;
    const bool sleeps = device->may_sleep && (eager_to_sleep || idle_time - device->spin_time >= device->yield_time);
    if (device->while_idle)
        device->while_idle(device->while_idle_arg, sleeps);
    if (idle_time < device->spin_time && !eager_to_sleep)
        return;
    if (sleeps) {
        sleep_once(device, ready, arg, idle_time, time_left);
        return;
    }
    device->stats.yields++;
    release(device);
    sched_yield();
    reacquire(device);
}

void cp_device_check_alarm(cp_device *device, int64_t now)
{
    cp_task *alarm = device->alarm;
    if (alarm && now >= device->alarm_time) {
        device->alarm = nullptr;
        alarm->run(alarm);
    }
}

static CP_NOINLINE void report_stall(const cp_device *device, const cp_awaited *awaited)
{
    char whom[32] = "";
    if (awaited->rank >= 0)
        snprintf(whom, sizeof whom, "rank %d ", awaited->rank);
    cp_log(&device->logger, CP_LOG_WARNING, "no progress for %g s while waiting for %s%s",
           (double)device->stall_time / CP_SECOND, whom, awaited->what);
    device->explain_stall(device);
}

/* Returns when to look again. */
static int64_t check_stall(const cp_device *device, stall_watch *watch, int64_t now)
{
    if (!watch->awaited || !device->stall_time)
        return INT64_MAX;
    if (!watch->due || watch->frames_moved != device->frames_moved) {
        watch->frames_moved = device->frames_moved;
        watch->due = cp_deadline(now, device->stall_time);
    }
    if (now < watch->due)
        return watch->due;
    report_stall(device, watch->awaited);
    watch->awaited = nullptr;
    return INT64_MAX;
}

/* Inlined where `ready` is known, since the time from an arrival to the return counts towards every latency. */
CP_HOT_INLINE bool wait_for(cp_device *device, cp_ready_fn *ready, void *arg, int64_t deadline,
                            const cp_awaited *awaited)
{
    stall_watch watch = {.awaited = awaited};
    int64_t idle_since = 0;
    unsigned unclocked = 0;
    bool spinning = device->spin_time != 0;
    bool in_time = true;
    cp_device_flush(device);
    while (!ready(arg)) {
        if (CP_UNLIKELY(device->shared && cp_lock_is_wanted(&device->lock)))
            cp_lock_step_aside(&device->lock);
        const bool worked = cp_device_poll(device) != 0;
        if (worked) {
            idle_since = 0;
            spinning = device->spin_time != 0;
        }
        if ((worked || spinning) && ++unclocked < POLLS_BETWEEN_CLOCKS)
            continue;
        unclocked = 0;
        const int64_t now = cp_now();
        if (now >= deadline) {
            in_time = ready(arg);
            break;
        }
        cp_device_check_alarm(device, now);
        const int64_t until = earlier(deadline, check_stall(device, &watch, now));
        if (worked)
            continue;
        if (!idle_since)
            idle_since = now;
        spinning = now - idle_since < device->spin_time;
        rest(device, ready, arg, now - idle_since, (device->alarm ? earlier(until, device->alarm_time) : until) - now);
    }
    /* This thread may have been the one that watched the descriptors. */
    cp_device_rouse(device);
    return in_time;
}

bool cp_device_wait(cp_device *device, cp_ready_fn *ready, void *arg, int64_t deadline, const cp_awaited *awaited)
{
    return wait_for(device, ready, arg, deadline, awaited);
}

static inline bool ready_or_failed(void *arg)
{
    user_wait *wait = arg;
    wait->satisfied = wait->satisfied || wait->ready(wait->arg);
    return wait->satisfied || wait->device->failures > wait->failures_known;
}

/* For a condition that is the user's code, and so is run as a callback is. */
static inline bool callback_ready_or_failed(void *arg)
{
    const user_wait *wait = arg;
    cp_device *device = wait->device;
    cp_device_begin_dispatch(device);
    const bool is_over = ready_or_failed(arg);
    cp_device_end_dispatch(device);
    cp_device_flush(device);
    return is_over;
}

CP_HOT_INLINE cp_status wait_for_user(cp_device *device, cp_ready_fn *is_over, cp_ready_fn *ready, void *arg,
                                      int64_t timeout, const cp_awaited *awaited)
{
    if (cp_check_timeout(timeout) != CP_OK)
        return CP_ERR_ARGUMENT;
    /* Every thread that is waiting when a rank fails is told, and so is the next to wait if none was. */
    user_wait wait = {.device = device, .ready = ready, .arg = arg, .failures_known = device->failures_reported};
    if (!wait_for(device, is_over, &wait, timeout == CP_FOREVER ? INT64_MAX : cp_deadline(cp_now(), timeout), awaited))
        return cp_fail(CP_ERR_TIMEOUT, "the wait timed out after %g s", (double)timeout / CP_SECOND);
    if (wait.satisfied)
        return CP_OK;
    if (device->failures_reported == wait.failures_known)
        device->failures_reported++;
    return cp_fail(CP_ERR_PEER, "%s", device->last_failure);
}

cp_status cp_device_wait_for_user(cp_device *device, cp_ready_fn *ready, void *arg, int64_t timeout,
                                  const cp_awaited *awaited)
{
    return wait_for_user(device, ready_or_failed, ready, arg, timeout, awaited);
}

cp_status cp_wait_until(cp_device *device, bool (*ready)(void *arg), void *arg, int64_t timeout)
{
    if (!ready)
        return cp_fail(CP_ERR_ARGUMENT, "cp_wait_until needs a condition");
    cp_status status = cp_device_enter_to_block(device, "cp_wait_until");
    if (status != CP_OK)
        return status;
    status = wait_for_user(device, callback_ready_or_failed, ready, arg, timeout,
                           CP_AWAIT("the condition of cp_wait_until"));
    cp_device_leave(device);
    return status;
}
