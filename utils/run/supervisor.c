#include "supervisor.h"

#include "descendants.h"
#include "pmi_server.h"
#include "report.h"
#include "spawn.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    /* A dying rank's socket closes just before its status is known. Failing the others' barrier at once would have
     * them exit first, and take the blame. */
    HANG_UP_MILLISECONDS = 250,
    /* What the ranks leave behind, such as a filter on their output, gets this long to end by itself. */
    LINGER_MILLISECONDS = 1000,
    EVENT_BATCH = 64,
    SIGNAL_EVENT = -1, /* Other events carry a rank. */
};
#define NEVER INT64_MAX

struct rank {
    pid_t process; /* 0 unless it is running. */
    bool hung_up;
};

struct job {
    const struct options *options;
    struct spawner *spawner;
    struct pmi_server *server;
    struct rank *ranks;
    int running;
    int events, signals; /* An epoll descriptor and a signalfd. */
    int exit_status;
    enum { RUNNING, LINGERING, ENDING, OVER } phase;
    int ending_signal;
    int64_t phase_deadline, hang_up_deadline;
};

static int64_t now_milliseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

bool signal_is_from_keyboard(int signal_number, int code)
{
    return code == SI_KERNEL && (signal_number == SIGINT || signal_number == SIGQUIT);
}

static void signal_ranks(const struct job *job, int signal_number)
{
    for (int rank = 0; rank < job->options->ranks; rank++)
        if (job->ranks[rank].process)
            kill(job->ranks[rank].process, signal_number);
}

static void signal_everything(const struct job *job, int signal_number, pid_t spared_group)
{
    if (descendants_signal(signal_number, spared_group) == 0 && !spared_group)
        signal_ranks(job, signal_number);
}

static void end_job(struct job *job, int signal_number, pid_t spared_group)
{
    if (job->phase >= ENDING)
        return;
    job->phase = ENDING;
    job->ending_signal = signal_number;
    job->phase_deadline = now_milliseconds() + job->options->grace_milliseconds;
    signal_everything(job, signal_number, spared_group);
    signal_everything(job, SIGCONT, 0); /* A stopped process acts on nothing else. */
}

static void record_failure(struct job *job, int exit_status)
{
    if (job->exit_status == 0)
        job->exit_status = exit_status;
}

static void fail_job(struct job *job, int exit_status)
{
    record_failure(job, exit_status);
    end_job(job, SIGTERM, 0);
}

static void serve_rank(struct job *job, int rank)
{
    const struct pmi_outcome outcome = pmi_server_serve(job->server, rank);
    if (outcome.kind == PMI_HUNG_UP) {
        job->ranks[rank].hung_up = true;
        job->hang_up_deadline = now_milliseconds() + HANG_UP_MILLISECONDS;
    } else if (outcome.kind == PMI_ABORTED && job->phase == RUNNING) {
        report("rank %d aborted the job with status %d", rank, outcome.exit_status);
        fail_job(job, outcome.exit_status);
    } else if (outcome.kind == PMI_VIOLATED && job->phase == RUNNING) {
        report("rank %d broke the PMI-1 protocol: it %s", rank, outcome.violation);
        fail_job(job, EXIT_FAILURE);
    }
}

static void report_failed_rank(const struct job *job, int rank, pid_t process, int wait_status)
{
    const char *consequence = "";
    if (job->phase == RUNNING && job->running > 0)
        consequence = job->options->keep_going ? "; the other ranks go on" : "; ending the other ranks";
    if (WIFSIGNALED(wait_status))
        report("rank %d (pid %d) was killed by signal %d (%s)%s%s", rank, (int)process, WTERMSIG(wait_status),
               strsignal(WTERMSIG(wait_status)), WCOREDUMP(wait_status) ? ", core dumped" : "", consequence);
    else
        report("rank %d (pid %d) exited with status %d%s", rank, (int)process, WEXITSTATUS(wait_status), consequence);
}

static void rank_failed(struct job *job, int rank, pid_t process, int wait_status)
{
    const bool killed = WIFSIGNALED(wait_status);
    const int exit_status = killed ? STATUS_SIGNAL_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    const int execute_error = spawner_execute_error(job->spawner);
    if (job->phase != RUNNING) {
        /* A crash is news even now: it may be the cause of the failure that was seen first. */
        if (killed && WTERMSIG(wait_status) != job->ending_signal)
            report_failed_rank(job, rank, process, wait_status);
    } else if (execute_error) {
        const char *program = job->options->command[0];
        const bool only_here = execute_error == ENOENT && !strchr(program, '/') && access(program, F_OK) == 0;
        report("cannot run '%s': %s", program,
               only_here ? "it is not in PATH; put ./ before a program in this folder" : strerror(execute_error));
        fail_job(job, exit_status);
    } else {
        report_failed_rank(job, rank, process, wait_status);
        if (job->options->keep_going)
            record_failure(job, exit_status);
        else
            fail_job(job, exit_status);
    }
}

/* Collects one child that has ended, or with -1 any. False if there is none. */
static bool reap(struct job *job, pid_t wanted)
{
    int wait_status;
    const pid_t process = waitpid(wanted, &wait_status, WNOHANG);
    if (process <= 0)
        return false;
    for (int rank = 0; rank < job->options->ranks; rank++) {
        if (job->ranks[rank].process != process)
            continue;
        job->ranks[rank].process = 0;
        job->running--;
        serve_rank(job, rank); /* Its last words may be an abort. */
        if (wait_status != 0)
            rank_failed(job, rank, process, wait_status);
        pmi_server_rank_gone(job->server, rank);
        break;
    }
    return true;
}

static void reap_all(struct job *job, pid_t first_to_end)
{
    /* Pending SIGCHLDs merge into the earliest, whereas waitpid goes by order of birth. */
    if (first_to_end > 0)
        reap(job, first_to_end);
    while (reap(job, -1))
        continue;
    if (job->running == 0 && job->phase == RUNNING) {
        job->phase = LINGERING;
        job->phase_deadline = now_milliseconds() + LINGER_MILLISECONDS;
    }
}

static void interrupt(struct job *job, int signal_number, bool from_keyboard)
{
    if (job->phase < ENDING) {
        report("ending the job on signal %d (%s)", signal_number, strsignal(signal_number));
        job->exit_status = STATUS_SIGNAL_BASE + signal_number;
        end_job(job, signal_number, from_keyboard ? getpgrp() : 0);
    } else if (from_keyboard) {
        job->phase = OVER;
    }
}

static void take_signals(struct job *job)
{
    struct signalfd_siginfo signal;
    while (read(job->signals, &signal, sizeof signal) == sizeof signal) {
        const int number = (int)signal.ssi_signo;
        if (number == SIGCHLD) {
            reap_all(job, (pid_t)signal.ssi_pid);
        } else if (number == SIGNAL_LAUNCHER_DIED) {
            record_failure(job, STATUS_LAUNCHER_FAILED);
            job->phase = OVER;
        } else if (number == SIGUSR1 || number == SIGUSR2) {
            signal_ranks(job, number);
        } else {
            interrupt(job, number, signal_is_from_keyboard(number, signal.ssi_code));
        }
    }
}

static void meet_deadlines(struct job *job)
{
    const int64_t now = now_milliseconds();
    if (now >= job->hang_up_deadline) {
        job->hang_up_deadline = NEVER;
        take_signals(job); /* The time may have passed while this process had no core. */
        for (int rank = 0; rank < job->options->ranks; rank++)
            if (job->ranks[rank].hung_up)
                pmi_server_rank_gone(job->server, rank);
    }
    if (now < job->phase_deadline)
        return;
    if (job->phase == LINGERING) {
        report("ending processes that the ranks left behind");
        end_job(job, SIGTERM, 0);
    } else if (job->phase == ENDING) {
        report("killing what has not ended within %g s", job->options->grace_milliseconds / 1000.0);
        job->phase = OVER;
    }
}

static int milliseconds_to_deadline(const struct job *job)
{
    const int64_t deadline = job->phase_deadline < job->hang_up_deadline ? job->phase_deadline : job->hang_up_deadline;
    if (deadline == NEVER)
        return -1;
    const int64_t left = deadline - now_milliseconds();
    return left > 0 ? (int)left : 0;
}

static void handle_events(struct job *job)
{
    struct epoll_event events[EVENT_BATCH];
    const int count = epoll_wait(job->events, events, EVENT_BATCH, milliseconds_to_deadline(job));
    if (count < 0 && errno != EINTR)
        give_up("wait for the ranks");
    for (int index = 0; index < count; index++) {
        if (events[index].data.fd == SIGNAL_EVENT)
            take_signals(job);
        else
            serve_rank(job, events[index].data.fd);
    }
    meet_deadlines(job);
}

static bool watch(const struct job *job, int descriptor, int label)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = label};
    return epoll_ctl(job->events, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

static bool start_rank(struct job *job, int rank)
{
    int socket;
    const pid_t process = spawner_start(job->spawner, rank, &socket);
    if (process < 0)
        return false;
    job->ranks[rank].process = process;
    job->running++;
    pmi_server_attach(job->server, rank, socket);
    return watch(job, socket, rank);
}

int supervise(const struct options *options, const struct signal_sets *signals)
{
    descendants_adopt();
    struct spawner *spawner = spawner_create(options, &signals->original);
    struct job job = {
        .options = options,
        .spawner = spawner,
        .server = pmi_server_create(options->ranks),
        .ranks = allocate((size_t)options->ranks, sizeof(struct rank)),
        .events = epoll_create1(EPOLL_CLOEXEC),
        .signals = signalfd(-1, &signals->watched, SFD_CLOEXEC | SFD_NONBLOCK),
        .phase_deadline = NEVER,
        .hang_up_deadline = NEVER,
    };
    if (job.events < 0 || job.signals < 0 || !watch(&job, job.signals, SIGNAL_EVENT))
        give_up("watch for signals");

    for (int rank = 0; rank < options->ranks && job.phase == RUNNING && !spawner_execute_error(spawner); rank++) {
        if (!start_rank(&job, rank)) {
            report("cannot start rank %d: %s", rank, strerror(errno));
            fail_job(&job, STATUS_LAUNCHER_FAILED);
        }
    }
    while (job.phase != OVER && (job.running > 0 || descendants_exist()))
        handle_events(&job);
    signal_ranks(&job, SIGKILL);
    descendants_kill();

    close(job.signals);
    close(job.events);
    free(job.ranks);
    pmi_server_destroy(job.server);
    spawner_destroy(spawner);
    return job.exit_status;
}
