/* A thread's devices change only while it is stopped, so it needs no lock of its own. */
#include "job/poller.h"

#include "job/job.h"
#include "param/registry.h"
#include "topology/topology.h"
#include "util/clock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

typedef struct cp_poller {
    cp_node node;
    cp_list devices;
    size_t device_count;
    unsigned place; /* Counts cores from the last. */
    cp_cpus cpus;
    pthread_t thread;
    bool running;
    atomic_bool stopping;
} cp_poller;

static cp_device *device_at(cp_node *node)
{
    return CP_CONTAINER(node, cp_device, poller_node);
}

static bool is_stopping(void *arg)
{
    cp_poller *poller = arg;
    return atomic_load(&poller->stopping);
}

static void *run(void *arg)
{
    cp_poller *poller = arg;
    cp_this_thread.is_background = true;
    if (poller->device_count == 1) {
        cp_device *device = device_at(poller->devices.first);
        cp_device_enter(device);
        cp_device_wait(device, is_stopping, poller, INT64_MAX, nullptr);
        cp_device_leave(device);
    }
    while (!is_stopping(poller)) {
        bool worked = false;
        CP_LIST_EACH (node, &poller->devices)
            worked |= cp_progress(device_at(node)) > 0;
        const struct timespec nap = cp_timespec(CP_MILLISECOND);
        if (!worked)
            nanosleep(&nap, nullptr);
    }
    return nullptr;
}

/* The thread takes none of the program's signals. */
static cp_status start(cp_poller *poller)
{
    sigset_t all;
    sigfillset(&all);
    atomic_store(&poller->stopping, false);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setsigmask_np(&attributes, &all);
    if (!error)
        error = pthread_create(&poller->thread, &attributes, run, poller);
    pthread_attr_destroy(&attributes);
    poller->running = !error;
    if (error) {
        errno = error;
        return cp_fail(CP_ERR_SYSTEM, "cannot start a progress thread: %m");
    }
    pthread_setname_np(poller->thread, "cp_progress");
    /* It works anywhere, so a core that has been taken away meanwhile is no error. */
    pthread_setaffinity_np(poller->thread, sizeof poller->cpus.set, poller->cpus.set);
    return CP_OK;
}

static void stop(cp_poller *poller)
{
    if (!poller->running)
        return;
    atomic_store(&poller->stopping, true);
    cp_wake(device_at(poller->devices.first));
    pthread_join(poller->thread, nullptr);
    poller->running = false;
}

/* A new one while pollers_max allows, and then the one with the fewest devices. NULL on failure. */
static cp_poller *choose(cp_job *job)
{
    cp_poller *idlest = nullptr;
    unsigned count = 0;
    uint64_t places = 0; /* pollers_max is at most 64. */
    CP_LIST_EACH (node, &job->pollers) {
        cp_poller *poller = CP_CONTAINER(node, cp_poller, node);
        if (!idlest || poller->device_count < idlest->device_count)
            idlest = poller;
        count++;
        places |= UINT64_C(1) << poller->place;
    }
    if (count >= cp_param_number(job->session.params, "pollers_max"))
        return idlest;
    cp_poller *poller = calloc(1, sizeof *poller);
    if (!poller) {
        cp_fail_memory("a progress thread");
        return nullptr;
    }
    poller->place = (unsigned)__builtin_ctzll(~places);
    cp_topology topology = {nullptr};
    const cp_status status = cp_topology_core_from_end(&topology, poller->place, &poller->cpus);
    cp_topology_free(&topology);
    if (status != CP_OK)
        cp_log(&job->session.logger, CP_LOG_INFO, "a progress thread is not placed: %s", cp_last_error());
    cp_list_push(&job->pollers, &poller->node);
    return poller;
}

cp_status cp_pollers_add(cp_job *job, cp_device *device)
{
    if (!device->shared || !cp_param_number(device->params, "progress_thread"))
        return CP_OK;
    cp_poller *poller = choose(job);
    if (!poller)
        return CP_ERR_MEMORY;
    stop(poller);
    device->poller = poller;
    cp_list_push(&poller->devices, &device->poller_node);
    poller->device_count++;
    return start(poller);
}

void cp_pollers_remove(cp_job *job, cp_device *device)
{
    cp_poller *poller = device->poller;
    if (!poller)
        return;
    stop(poller);
    device->poller = nullptr;
    cp_list_remove(&poller->devices, &device->poller_node);
    if (--poller->device_count == 0) {
        cp_list_remove(&job->pollers, &poller->node);
        free(poller);
    } else if (start(poller) != CP_OK) {
        cp_log(&job->session.logger, CP_LOG_ERROR, "%s", cp_last_error());
    }
}
