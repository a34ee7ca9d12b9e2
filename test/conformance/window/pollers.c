/* Progress threads: how many there are, where they run, and that each serves all its devices. */
#include "../fixture.h"

#include <glob.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEVICES = 4 };

static cp_job *job;

static void join(const char *const *settings)
{
    CHECK_OK(cp_init(&(cp_job_options){CP_STRUCT(cp_job_options), .settings = settings}, &job));
}

static cp_device *open_with(unsigned flags, const char *const *settings)
{
    return open_checked_device(job, flags, settings);
}

/* Counts the threads beside this one, which must all be progress threads. `places` may be NULL. */
static size_t list_threads(cpu_set_t *places)
{
    glob_t names;
    CHECK_EQUAL(glob("/proc/self/task/*/comm", 0, nullptr, &names), 0);
    size_t count = 0;
    for (size_t i = 0; i < names.gl_pathc; i++) {
        const pid_t thread = (pid_t)strtol(names.gl_pathv[i] + strlen("/proc/self/task/"), nullptr, 10);
        FILE *file = thread == getpid() ? nullptr : fopen(names.gl_pathv[i], "re");
        if (!file)
            continue;
        char name[32];
        if (fgets(name, sizeof name, file))
            CHECK_TEXT(name, "cp_progress\n");
        fclose(file);
        if (places && count < DEVICES)
            sched_getaffinity(thread, sizeof *places, &places[count]);
        count++;
    }
    globfree(&names);
    return count;
}

/* The kernel lists a thread for a moment after it has been joined. */
static void check_thread_count(size_t expected)
{
    for (const int64_t began = now(); list_threads(nullptr) > expected; pause_for(MILLISECOND))
        CHECK_THAT(now() - began < PATIENCE, "there are more than %zu threads", expected);
    CHECK_EQUAL(list_threads(nullptr), expected);
}

static void set_flag(const cp_message *, void *flag)
{
    *(atomic_bool *)flag = true;
}

static void check_is_served(cp_device *device)
{
    static atomic_bool handled;
    handled = false;
    cp_endpoint *endpoint = cp_device_endpoint(device, 0);
    CHECK_OK(cp_am_register(endpoint, 0, set_flag, &handled));
    CHECK_OK(cp_am_send(endpoint, 0, 0, nullptr, 0, 0));
    for (const int64_t began = now(); !handled; pause_for(MILLISECOND / 10))
        CHECK(now() - began < PATIENCE);
}

static void there_is_no_thread_unless_one_is_asked_for(void)
{
    join(nullptr);
    open_with(0, nullptr);
    open_with(CP_DEVICE_SINGLE_THREADED, SETTINGS("progress_thread=true"));
    check_thread_count(0);
    cp_device *served = open_with(0, SETTINGS("progress_thread=true"));
    check_thread_count(1);
    CHECK_OK(cp_device_close(served));
    check_thread_count(0);
    CHECK_OK(cp_close(job));
}

static void pollers_max_threads_serve_all_devices(void)
{
    const char *const bounds[] = {"pollers_max=1", nullptr, "pollers_max=3"};
    for (size_t bound = 1; bound <= LENGTH(bounds); bound++) {
        join(SETTINGS("progress_thread=true", bounds[bound - 1]));
        cp_device *devices[DEVICES];
        for (size_t i = 0; i < DEVICES; i++) {
            devices[i] = open_with(0, nullptr);
            check_thread_count(i < bound ? i + 1 : bound);
        }
        for (size_t closed = 0; closed < DEVICES - 1; closed++) {
            for (size_t i = closed; i < DEVICES; i++)
                check_is_served(devices[i]);
            CHECK_OK(cp_device_close(devices[closed]));
        }
        check_is_served(devices[DEVICES - 1]);
        CHECK_OK(cp_close(job));
        check_thread_count(0);
    }
}

static void check_places_differ(void)
{
    cpu_set_t places[DEVICES];
    check_thread_count(2);
    list_threads(places);
    CHECK(CPU_COUNT(&places[0]) == 1 && CPU_COUNT(&places[1]) == 1 && !CPU_EQUAL(&places[0], &places[1]));
}

static void threads_take_different_cores_from_the_last(void)
{
    cpu_set_t allowed;
    CHECK_EQUAL(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed))
        tap_skip("it needs processors 0 and 1");
    /* Whatever this machine is, hwloc takes them for two cores. */
    setenv("HWLOC_SYNTHETIC", "core:2 pu:1", 1);
    join(SETTINGS("progress_thread=true"));
    cp_device *first = open_with(0, nullptr);
    cpu_set_t places[DEVICES];
    CHECK_EQUAL(list_threads(places), 1);
    CHECK(CPU_COUNT(&places[0]) == 1 && CPU_ISSET(1, &places[0]));
    open_with(0, nullptr);
    check_places_differ();
    CHECK_OK(cp_device_close(first));
    open_with(0, nullptr);
    check_places_differ();
    CHECK_EQUAL(sched_getaffinity(0, sizeof places[0], &places[0]), 0);
    CHECK(CPU_EQUAL(&places[0], &allowed));
    CHECK_OK(cp_close(job));
}

int main(void)
{
    here.takes_progress_thread = true;
    TAP_CASE(there_is_no_thread_unless_one_is_asked_for);
    TAP_CASE(pollers_max_threads_serve_all_devices);
    TAP_CASE(threads_take_different_cores_from_the_last);
    return tap_done();
}
