/* The library is a polite guest: a forked child is refused, jobs leave nothing behind, and signals stay the host's. */
#include "fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DATA, JOBS_MAX = 3, DESCRIPTORS_MAX = 1024 };

static bool inherited[DESCRIPTORS_MAX];
static struct sigaction original_actions[NSIG];

static void check_child_is_refused(void *counter)
{
    cp_device *device;
    cp_endpoint *endpoint;
    CHECK_STATUS(cp_am_send(here.endpoint, here.next, DATA, nullptr, 0, CP_MORE), CP_ERR_STATE);
    CHECK_CONTAINS(cp_last_error(), "fork");
    CHECK_STATUS(cp_am_post(here.endpoint, &(cp_am){CP_STRUCT(cp_am), .rank = here.next}), CP_ERR_STATE);
    CHECK_STATUS(cp_am_register(here.endpoint, DATA, nullptr, nullptr), CP_ERR_STATE);
    CHECK_STATUS(cp_endpoint_open(here.device, 1, &endpoint), CP_ERR_STATE);
    CHECK_EQUAL(cp_progress(here.device), CP_ERR_STATE);
    CHECK_STATUS(cp_flush(here.device), CP_ERR_STATE);
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, CP_FOREVER), CP_ERR_STATE);
    CHECK_STATUS(cp_counter_wait(counter, 1, CP_FOREVER), CP_ERR_STATE);
    CHECK_STATUS(cp_barrier(here.device), CP_ERR_STATE);
    CHECK_STATUS(cp_device_open(here.job, nullptr, &device), CP_ERR_STATE);
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_STATE);
    CHECK_STATUS(cp_close(here.job), CP_ERR_STATE);
}

static void a_forked_child_is_refused_and_harms_nobody(void)
{
    open_connected_device(nullptr);
    uint64_t handled = 0;
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, nullptr, 0, CP_MORE));

    check_in_child(check_child_is_refused, counter);

    CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, sample_bytes(0), MIB, 0));
    close_device();
    CHECK_EQUAL(handled, 2);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTORS_MAX; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    int count = 0;
    for (char access[5]; fscanf(maps, "%*s %4s%*[^\n]", access) == 1;)
        count += access[3] == 's';
    fclose(maps);
    return count;
}

static cp_job *start_busy_job(uint64_t *handled)
{
    cp_job *job;
    CHECK_OK(cp_init(nullptr, &job));
    cp_device *device = open_checked_device(job, 0, SETTINGS("shm_lane_threshold=1"));
    cp_endpoint *endpoint = cp_device_endpoint(device, 0);
    CHECK_OK(cp_am_register(endpoint, DATA, count_message, handled));
    for (int rank = 0; rank < here.ranks; rank++)
        CHECK_OK(cp_am_send(endpoint, rank, DATA, sample_bytes(0), MIB, 0));
    CHECK_OK(cp_barrier(device));
    return job;
}

static void run_jobs_at_once(size_t count)
{
    cp_job *jobs[JOBS_MAX];
    uint64_t handled[JOBS_MAX] = {};
    for (size_t index = 0; index < count; index++)
        jobs[index] = start_busy_job(&handled[index]);
    for (size_t index = 0; index < count; index++) {
        CHECK_STATUS(cp_close(jobs[index]), CP_OK);
        CHECK_EQUAL(handled[index], here.ranks);
    }
}

static void jobs_in_turn_and_at_once_leave_nothing_behind(void)
{
    run_jobs_at_once(1); /* Whatever is made once for the process is made now. */
    const int descriptors = count_descriptors();
    const int mappings = count_shared_mappings();
    for (size_t count = 1; count <= JOBS_MAX; count++)
        run_jobs_at_once(count);
    CHECK_EQUAL(count_descriptors(), descriptors);
    CHECK_EQUAL(count_shared_mappings(), mappings);
}

static void descriptors_close_on_exec_and_signals_are_untouched(void)
{
    open_connected_device(nullptr);
    linger();
    for (int descriptor = 0; descriptor < DESCRIPTORS_MAX; descriptor++)
        CHECK_THAT(inherited[descriptor] || fcntl(descriptor, F_GETFD) != 0, "descriptor %d survives exec", descriptor);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, nullptr, &action) == 0)
            CHECK_THAT(action.sa_handler == original_actions[number].sa_handler, "signal %d was taken", number);
    }
    close_device();
}

int main(void)
{
    for (int descriptor = 0; descriptor < DESCRIPTORS_MAX; descriptor++)
        inherited[descriptor] = fcntl(descriptor, F_GETFD) >= 0;
    for (int number = 1; number < NSIG; number++)
        sigaction(number, nullptr, &original_actions[number]);

    fixture_join(1);
    CASE(a_forked_child_is_refused_and_harms_nobody);
    TAP_CASE(jobs_in_turn_and_at_once_leave_nothing_behind);
    TAP_CASE(descriptors_close_on_exec_and_signals_are_untouched);
    return fixture_leave();
}
