/* The process-wide connection to a launcher. bootstrap.sh and ../hosts/launchers.sh run this on several ranks. */
#include "bootstrap/exchange.h"
#include "member.h"
#include "util/error.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int gets, barriers; /* Of PMI-1. */
static bool over_pmix;

/* The linker sends the core's calls here. NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __real_send(int fd, const void *line, size_t size, int flags);
ssize_t __wrap_send(int fd, const void *line, size_t size, int flags);

ssize_t __wrap_send(int fd, const void *line, size_t size, int flags)
{
    gets += !strncmp(line, "cmd=get ", strlen("cmd=get "));
    barriers += !strcmp(line, "cmd=barrier_in\n");
    return __real_send(fd, line, size, flags);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void join(member *self, const char *components, cp_idle_fn *idle, void *idle_arg)
{
    const cp_job_options options = {CP_STRUCT(cp_job_options), .settings = (const char *[]){components, nullptr}};
    CHECK_OK(cp_session_open(&self->session, &options, idle, idle_arg));
    member_select(self);
}

static char *describe_process(void)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    cpu_set_t cpus;
    sigset_t mask;
    CHECK(stream && !sched_getaffinity(0, sizeof cpus, &cpus) && !pthread_sigmask(SIG_SETMASK, nullptr, &mask));
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus))
            fprintf(stream, "%d,", cpu);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {};
        sigaction(number, nullptr, &action);
        fprintf(stream, " %d/%jx", sigismember(&mask, number), (uintmax_t)(uintptr_t)action.sa_handler);
    }
    for (char **variable = environ; *variable; variable++)
        fprintf(stream, "\n%s", *variable);
    fclose(stream);
    return text;
}

static bool is_loaded(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle && !dlclose(handle);
}

static void first_join_leaves_the_process_as_it_was(void)
{
    member self;
    int own[2];
    CHECK(!pipe(own));
    char *before = describe_process();
    join(&self, "components=near", nullptr, nullptr);
    char *after = describe_process();
    CHECK_TEXT(after, before);
    CHECK_EQUAL(fcntl(own[0], F_GETFD), 0);
    CHECK_TEXT(cp_exchange_name(&self.session.exchange), over_pmix ? "PMIx" : "PMI-1");
    CHECK_EQUAL(is_loaded("libpmix.so.2"), over_pmix);
    CHECK_EQUAL(self.session.rank, tap_rank());
    CHECK_EQUAL(self.session.size, tap_size());

    /* Another thread that took this signal would end the process. */
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR2);
    CHECK(!pthread_sigmask(SIG_BLOCK, &awaited, nullptr) && !kill(getpid(), SIGUSR2));
    CHECK_OK(cp_session_fence(&self.session));
    CHECK_EQUAL(sigwaitinfo(&awaited, nullptr), SIGUSR2);

    free(before);
    free(after);
    member_close(&self);
}

static void jobs_in_turn_and_at_once_keep_apart(void)
{
    for (int round = 0; round < 3; round++) {
        member jobs[2];
        join(&jobs[0], "components=slow", nullptr, nullptr);
        join(&jobs[1], "components=near", nullptr, nullptr);
        CHECK_EQUAL(jobs[0].session.rank, jobs[1].session.rank);
        CHECK(memcmp(cp_selection_at(jobs[0].selection, 0)->context.key,
                     cp_selection_at(jobs[1].selection, 0)->context.key, CP_JOB_KEY_SIZE) != 0);
        member_connect_to_all(&jobs[0]);
        member_close(&jobs[0]);
        CHECK_OK(cp_session_fence(&jobs[1].session));
        member_connect_to_all(&jobs[1]);
        member_close(&jobs[1]);
    }
}

/* The last rank objects, then all but rank 0, and then none. */
static void error_after_an_exchange_reaches_every_rank(void)
{
    member self;
    join(&self, "components=near", nullptr, nullptr);
    cp_exchange *exchange = &self.session.exchange;
    const int lowest_objectors[] = {exchange->size - 1, 1, exchange->size};
    for (size_t round = 0; round < sizeof lowest_objectors / sizeof *lowest_objectors; round++) {
        const bool objects = exchange->rank >= lowest_objectors[round];
        const bool any = lowest_objectors[round] < exchange->size;
        cp_column column;
        CHECK_OK(cp_exchange_gather(exchange, &(cp_bytes){"", 0}, 1, &column));
        cp_column_free(&column);
        CHECK_STATUS(cp_exchange_confirm(exchange, objects ? cp_fail_memory("a test") : CP_OK),
                     any ? CP_ERR_MEMORY : CP_OK);
        if (any)
            CHECK_CONTAINS(cp_last_error(), objects ? "a test" : ": out of memory for a test");
    }
    member_close(&self);
}

static void start_takes_few_requests(void)
{
    member self;
    gets = barriers = 0;
    join(&self, "components=near,slow", nullptr, nullptr);
    member_connect_to_all(&self);
    const int size = self.session.size;
    const int votes = 3; /* One for each exchange, of one barrier and one get. */
    CHECK_COMPARE(barriers - votes, <=, size <= 4 ? 3 : 6);
    CHECK_COMPARE(gets - votes, <=, size <= 4 || self.session.rank == 0 ? 3 * (size - 1) : 4);
    member_close(&self);
}

static void network_addresses_are_fetched_on_first_use(void)
{
    member self;
    join(&self, "components=slow", nullptr, nullptr);
    gets = 0;
    cp_link *link;
    for (int again = 0; again < 2; again++)
        CHECK_OK(cp_selection_connect(self.selection, (self.session.rank + 1) % self.session.size, &link));
    CHECK_EQUAL(gets, 1);
    cp_selection_retire(self.selection);
    CHECK_OK(cp_session_fence(&self.session));
    CHECK_EQUAL(gets, 1);
    member_connect_to_all(&self);
    CHECK_EQUAL(gets, self.session.size - 1);
    member_close(&self);
}

/* Files in the working folder let rank 0 hold the others back. */
static void raise_flag(const char *flag)
{
    CHECK(!close(creat(flag, 0600)));
}

static void await_flag(const char *flag)
{
    while (access(flag, F_OK))
        usleep(2000);
}

/* The pause only gives a wrong fence the time to end. */
static void fence_waits_for_the_last_rank(void)
{
    member self;
    join(&self, "components=slow", nullptr, nullptr);
    if (self.session.rank == 1) {
        usleep(100000);
        raise_flag("late");
    }
    CHECK_OK(cp_session_fence(&self.session));
    CHECK_EQUAL(access("late", F_OK), 0);
    member_close(&self);
}

typedef struct errand {
    member *connector; /* NULL when there is nothing to do. */
    bool in_thread;
    const char *flag;
} errand;

static void *connect_to_all(void *connector)
{
    member_connect_to_all(connector);
    return nullptr;
}

static bool run_errand(void *arg)
{
    errand *task = arg;
    if (!task->connector || !(barriers || over_pmix))
        return true;
    pthread_t thread;
    if (task->in_thread)
        CHECK(!pthread_create(&thread, nullptr, connect_to_all, task->connector) && !pthread_join(thread, nullptr));
    else
        connect_to_all(task->connector);
    task->connector = nullptr;
    raise_flag(task->flag);
    return true;
}

/* The fence is another job's, and cannot end before rank 0 has connected. */
static void connect_during_a_fence(const void *in_thread)
{
    errand task = {.in_thread = *(const bool *)in_thread};
    task.flag = task.in_thread ? "connected-in-thread" : "connected";
    member fencer;
    member connector;
    join(&fencer, "components=near", run_errand, &task);
    join(&connector, "components=slow", nullptr, nullptr);
    barriers = 0;
    if (fencer.session.rank == 0)
        task.connector = &connector;
    else
        await_flag(task.flag);
    CHECK_OK(cp_session_fence(&fencer.session));
    CHECK(!task.connector);
    member_close(&connector);
    member_close(&fencer);
}

static void forked_child_neither_joins_nor_finalizes(void)
{
    member self;
    join(&self, "components=near", nullptr, nullptr);
    const char *descriptor = getenv("PMI_FD");
    CHECK(!descriptor || fcntl((int)strtol(descriptor, nullptr, 10), F_GETFD) == FD_CLOEXEC);
    const pid_t child = fork();
    if (!child) {
        cp_session session;
        CHECK_STATUS(cp_session_open(&session, &(cp_job_options){CP_STRUCT(cp_job_options)}, nullptr, nullptr),
                     CP_ERR_STATE);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_OK(cp_session_fence(&self.session));
    member_close(&self);
}

static bool go_on_unless(void *give_up)
{
    return !*(bool *)give_up;
}

/* Last, as no barrier can follow one that was abandoned. */
static void idle_callback_ends_a_fence(const void *when)
{
    member self;
    bool give_up = false;
    join(&self, "components=slow", go_on_unless, &give_up);
    if (!strcmp(when, "in-barrier"))
        CHECK_OK(cp_session_fence(&self.session));
    give_up = true;
    if (self.session.rank == 0) {
        CHECK_STATUS(cp_session_fence(&self.session), CP_ERR_PEER);
        CHECK_STATUS(cp_session_fence(&self.session), CP_ERR_PEER);
        CHECK_CONTAINS(cp_last_error(), "failed earlier");
        member_connect_to_all(&self);
        raise_flag("abandoned");
    }
    await_flag("abandoned");
    member_close(&self);
}

int main(int argc, char **argv)
{
    over_pmix = !getenv("PMI_FD");
    TAP_CASE(first_join_leaves_the_process_as_it_was);
    TAP_CASE(jobs_in_turn_and_at_once_keep_apart);
    TAP_CASE(error_after_an_exchange_reaches_every_rank);
    TAP_CASE(fence_waits_for_the_last_rank);
    if (!over_pmix) {
        TAP_CASE(start_takes_few_requests);
        TAP_CASE(network_addresses_are_fetched_on_first_use);
    }
    tap_case_with(connect_during_a_fence, &(bool){false}, "connect from the idle callback during a fence");
    tap_case_with(connect_during_a_fence, &(bool){true}, "connect from another thread during a fence");
    TAP_CASE(forked_child_neither_joins_nor_finalizes);
    if (argc > 1)
        tap_case_with(idle_callback_ends_a_fence, argv[1], "idle callback ends a fence %s", argv[1]);
    return tap_done();
}
