#include "device/device.h"

#include "device/completion.h"
#include "param/registry.h"
#include "util/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

cp_status cp_device_create(const cp_device_options *options, cp_params *params, int rank, int size, bool crowded,
                           cp_device **created)
{
    static _Atomic uint64_t last_uid;
    cp_device *device = cp_pages_allocate(sizeof *device);
    if (!device) {
        cp_params_destroy(params);
        return cp_fail_memory("a device");
    }
    device->open = true;
    device->shared = !(options->flags & CP_DEVICE_SINGLE_THREADED);
    device->rank = rank;
    device->size = size;
    device->params = params;
    device->logger = (cp_logger){.level = (cp_log_level)cp_param_number(params, "log_level"), .rank = rank};
    device->uid = atomic_fetch_add(&last_uid, 1) + 1;
    device->user_context = options->user_context;
    device->crowded = crowded;
    device->spin_time = crowded ? 0 : cp_param_number(params, "wait_spin");
    device->yield_time = cp_param_number(params, "wait_yield");
    device->stall_time = cp_param_number(params, "stall_report");
    device->polls_max = cp_param_number(params, "prog_itr_max");
    device->may_sleep = cp_param_number(params, "use_wakeup");
    device->outstanding_max = (size_t)cp_param_number(params, "outstanding_reqs_limit");
    device->consumer_attempts = 1;
    device->backoffs_max = (unsigned)cp_param_number(params, "prog_boff_max");
    device->host.set = device->host.wake = device->host.timer = -1;
    device->name = strdup(options->name ? options->name : "");
    device->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (device->wake_fd < 0 || !device->name) {
        const cp_status status = device->name ? cp_fail(CP_ERR_SYSTEM, "cannot make a device's eventfd: %m")
                                              : cp_fail_memory("a device's name");
        cp_device_destroy(device);
        return status;
    }
    *created = device;
    return CP_OK;
}

void cp_device_attach(cp_device *device, cp_selection *selection)
{
    device->selection = selection;
    device->transport_count = cp_selection_count(selection);
    for (int i = 0; i < device->transport_count; i++) {
        const cp_opened *opened = cp_selection_at(selection, i);
        device->transports[i] = (cp_polled){opened->transport, opened->ops->device.progress, opened->ops->device.arm};
        device->consumer_attempts = (unsigned)cp_max(device->consumer_attempts, opened->transport->consumer_attempts);
    }
}

void cp_device_destroy(cp_device *device)
{
    cp_completions_free(device);
    cp_device_close_host_descriptors(device);
    if (device->wake_fd >= 0)
        close(device->wake_fd);
    free(device->name);
    cp_params_destroy(device->params);
    cp_pages_free(device, sizeof *device);
}

cp_status cp_device_enter_slowly(cp_device *device)
{
    /* The objects of a forked child are zeroed, so the device that one of them names is NULL there. */
    if (!device || !device->open)
        return cp_fail(CP_ERR_STATE, "the handle is NULL, or was made by the parent of this forked process");
    if (cp_lock_is_mine(&device->lock)) {
        device->nesting++;
        return CP_OK;
    }
    /* Two handlers that each waited for the other's device would wait for ever. */
    if (cp_in_callback())
        return cp_lock_acquire_briefly(&device->lock)
                   ? CP_OK
                   : cp_fail(CP_RETRY, "a callback of one device called another that is in use");
    cp_lock_acquire(&device->lock);
    return CP_OK;
}

cp_status cp_device_check_rank(const cp_device *device, int rank)
{
    if (rank < 0 || rank >= device->size)
        return cp_fail(CP_ERR_ARGUMENT, "there is no rank %d in a job of %d", rank, device->size);
    return CP_OK;
}

int cp_tasks_run(cp_list *tasks)
{
    /* Tasks that these tasks add wait for the next poll, which keeps a poll bounded. */
    cp_list due = cp_list_take(tasks);
    int count = 0;
    for (cp_node *node; (node = cp_list_pop(&due)); count++) {
        cp_task *task = CP_CONTAINER(node, cp_task, node);
        task->run(task);
    }
    return count;
}

void cp_device_finish_tasks(cp_device *device)
{
    cp_device_begin_dispatch(device);
    while (device->tasks.first || device->retries.first) {
        cp_tasks_run(&device->retries);
        cp_tasks_run(&device->tasks);
    }
    cp_device_end_dispatch(device);
}

void cp_device_announce_failure(cp_device *device, int rank, const char *reason)
{
    device->failures++;
    device->stats.peers_failed++;
    device->last_failed_rank = rank;
    snprintf(device->last_failure, sizeof device->last_failure, "rank %d failed: %s", rank, reason);
    cp_log(&device->logger, CP_LOG_INFO, "%s", device->last_failure);
    if (device->on_failure)
        device->on_failure(rank, reason, device->on_failure_arg);
    cp_device_rouse(device);
}

cp_status cp_on_failure(cp_device *device, cp_failure_fn *callback, void *arg)
{
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    device->on_failure = callback;
    device->on_failure_arg = arg;
    cp_device_leave(device);
    return CP_OK;
}

/* Takes a shared device's lock, unless progress should step aside this time. */
static bool take_turn(cp_device *device)
{
    const unsigned attempts = atomic_load_explicit(&device->consumer_attempts, memory_order_relaxed);
    unsigned failed = 0;
    while (failed < attempts && (cp_lock_is_wanted(&device->lock) || !cp_lock_try(&device->lock)))
        failed++;
    if (CP_UNLIKELY(failed))
        atomic_fetch_add_explicit(&device->failed_tries, failed, memory_order_relaxed);
    if (CP_UNLIKELY(failed == attempts)) {
        if (atomic_fetch_add_explicit(&device->backoffs_running, 1, memory_order_relaxed) < device->backoffs_max) {
            atomic_fetch_add_explicit(&device->backoffs, 1, memory_order_relaxed);
            return false;
        }
        cp_lock_acquire(&device->lock);
    }
    atomic_store_explicit(&device->backoffs_running, 0, memory_order_relaxed);
    return true;
}

int cp_progress(cp_device *device)
{
    if (device && device->shared && !cp_in_callback()) {
        if (!take_turn(device))
            return 0;
    } else {
        const cp_status status = cp_device_enter_to_block(device, "cp_progress");
        if (status != CP_OK || !device)
            return status;
    }
    int total = 0;
    for (int64_t polls = 0; polls < device->polls_max && total < INT32_MAX / 2; polls++) {
        const int work = cp_device_poll(device);
        if (!work)
            break;
        total += work;
        device->repolling = true;
    }
    device->repolling = false;
    /* Even an idle poll may have disarmed a transport that a sleeper counts on. */
    cp_device_rouse(device);
    cp_device_leave(device);
    return total;
}

cp_status cp_flush(cp_device *device)
{
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    cp_device_flush(device);
    cp_device_leave(device);
    return CP_OK;
}

int cp_device_routes(cp_device *device, int from, int to, cp_route *routes, int capacity)
{
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_device_check_rank(device, from);
    if (status == CP_OK)
        status = cp_device_check_rank(device, to);
    if (status == CP_OK && (capacity < 0 || (capacity && !routes)))
        status = cp_fail(CP_ERR_ARGUMENT, "cp_device_routes has no array of %d routes to fill", capacity);
    const int count = status == CP_OK ? cp_selection_routes(device->selection, from, to, routes, capacity) : status;
    cp_device_leave(device);
    return count;
}

uint64_t cp_device_uid(const cp_device *device)
{
    return device->uid;
}

const char *cp_device_name(const cp_device *device)
{
    return device->name;
}

void *cp_device_user_context(const cp_device *device)
{
    return device->user_context;
}

const cp_params *cp_device_params(const cp_device *device)
{
    return device->params;
}
