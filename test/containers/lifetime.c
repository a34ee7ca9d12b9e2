/* What a long-lived process does around its jobs. Usage: lifetime CYCLES. resources.sh runs this. */
#include "holdings.h"
#include "workload.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM_UP_CYCLES = 3, FORK_ROUNDS = 6, LARGE = 1 << 20 };

static long cycles;

static cp_job *start(workload *work)
{
    cp_job *job;
    cp_device *device;
    CHECK_OK(cp_init(nullptr, &job));
    CHECK_OK(cp_device_open(job, nullptr, &device));
    workload_start(work, job, device);
    return job;
}

static void run_cycles(long count)
{
    for (long cycle = 0; cycle < count; cycle++) {
        workload work;
        cp_job *job = start(&work);
        workload_exchange(&work);
        CHECK_OK(workload_window(&work, 4096));
        CHECK_STATUS(cp_close(job), CP_OK);
    }
}

static void cycles_leak_nothing(void)
{
    run_cycles(WARM_UP_CYCLES);
    const holdings before = holdings_now();
    run_cycles(cycles);
    holdings_check(&before, cycles, "after the cycles");
}

/* The child waits for the pipe to close, and then leaves through the exit handlers, those of libraries included. */
static pid_t fork_child(int *release)
{
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    const pid_t child = fork();
    CHECK_COMPARE(child, >=, 0);
    if (!child) {
        close(ends[1]);
        CHECK_EQUAL(read(ends[0], &(char){0}, 1), 0);
#ifdef __SANITIZE_ADDRESS__
        _exit(0); /* The job is not mapped here, so its memory would count as leaked. */
#endif
        exit(0);
    }
    close(ends[0]);
    *release = ends[1];
    return child;
}

static void end_child(pid_t child, int release)
{
    int status;
    close(release);
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static void fork_and_system_during_traffic_harm_nothing(void)
{
    workload work;
    cp_job *job = start(&work);
    int release;
    for (int round = 0; round < FORK_ROUNDS; round++) {
        for (size_t size = 8; size <= LARGE; size *= 2)
            workload_post(&work, size);
        for (int polls = 0; polls < round; polls++)
            CHECK_OK(cp_progress(work.device));
        const pid_t child = fork_child(&release);
        CHECK_EQUAL(WEXITSTATUS(system("exit 3")), 3); /* NOLINT(bugprone-command-processor,cert-env33-c) */
        workload_post(&work, LARGE);
        if (round % 2)
            end_child(child, release);
        workload_finish(&work);
        CHECK_OK(workload_window(&work, LARGE));
        if (round % 2 == 0)
            end_child(child, release);
    }

    /* A child that holds copies of all descriptors delays neither the close nor the next job. */
    const pid_t child = fork_child(&release);
    CHECK_STATUS(cp_close(job), CP_OK);
    run_cycles(1);
    end_child(child, release);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    cycles = strtol(argv[1], nullptr, 10);
    TAP_CASE(fork_and_system_during_traffic_harm_nothing);
    TAP_CASE(cycles_leak_nothing);
    return tap_done();
}
