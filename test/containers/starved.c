/* Fails the allocations or system calls of cp_init or cp_device_open in turn, on one rank. Each time all ranks must get
 * an error or all a working job, and none may hold more afterwards.
 *
 *     starved init|device allocations|exhaustion|calls VICTIM MOST [allgather]
 *
 * With `exhaustion`, every later allocation fails too. Of the calls that have the same stack one is drawn, and of those
 * at most MOST; with TEST_THOROUGH, all are taken.
 *
 *     starved first VICTIM CALL
 *
 * fails one system call of a process's first cp_init, which connects to the launcher, and prints the outcome. */
#include "holdings.h"
#include "shim.h"
#include "workload.h"

#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

/* An attempt that takes this long has waited for a timeout, where it should have been told. */
enum { SECONDS_MAX = 20 };

enum { RANKS_MAX = 8, NOTE_MAX = 8192, REPEATS = 8 };

static struct {
    bool of_init, lasting;
    shim_kind kind;
    int victim;
    size_t most;
} plan;

/* The ranks compare notes in a mapped file, which no failed call can disturb. */
static struct {
    pthread_barrier_t barrier;
    unsigned char notes[RANKS_MAX][NOTE_MAX];
    size_t count, chosen[SHIM_CALLS_MAX];
} *aside;

static cp_job_options job_options = {CP_STRUCT(cp_job_options)};
static cp_job *job; /* For the whole run, unless init is what fails. */

static void open_aside(void)
{
    const int file = open("aside", O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0 && ftruncate(file, sizeof *aside) == 0 && tap_size() <= RANKS_MAX);
    aside = mmap(nullptr, sizeof *aside, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(aside != MAP_FAILED);
    close(file);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    if (tap_rank() == 0)
        pthread_barrier_init(&aside->barrier, &shared, (unsigned)tap_size());
    /* Nobody passes this before rank 0 has come. */
    CHECK_OK(cp_init(nullptr, &job));
    CHECK_OK(cp_close(job));
}

static int allgather_aside(const void *mine, void *all, size_t bytes, void *)
{
    CHECK_COMPARE(bytes, <=, NOTE_MAX);
    memcpy(aside->notes[tap_rank()], mine, bytes);
    pthread_barrier_wait(&aside->barrier);
    for (int rank = 0; rank < tap_size(); rank++)
        memcpy((char *)all + (size_t)rank * bytes, aside->notes[rank], bytes);
    pthread_barrier_wait(&aside->barrier);
    return 0;
}

static bool all_say(bool mine)
{
    bool all[RANKS_MAX];
    allgather_aside(&mine, all, sizeof mine, nullptr);
    return !memchr(all, !mine, (size_t)tap_size());
}

/* Returns whether it opened. `call` is SIZE_MAX to fail none. */
static bool attempt(size_t call, uint64_t *stacks)
{
    cp_device *device = nullptr;
    const time_t start = time(nullptr);
    shim = (shim_state){.armed = tap_rank() == plan.victim,
                        .kind = plan.kind,
                        .first = call,
                        .last = plan.lasting ? SIZE_MAX : call,
                        .stacks = stacks};
    const cp_status status = plan.of_init ? cp_init(&job_options, &job) : cp_device_open(job, nullptr, &device);
    shim.armed = false;

    char moment[512];
    snprintf(moment, sizeof moment, "call %zu (%s) gave %d, \"%.400s\"", call, shim.failed ? shim.failed : "none here",
             status, status < 0 ? cp_last_error() : "");
    CHECK_THAT(time(nullptr) - start < SECONDS_MAX, "%s late", moment);
    CHECK_THAT(status == CP_OK || (call != SIZE_MAX && *cp_last_error()), "%s", moment);
    if (status < 0 && plan.kind == SHIM_ALLOCATION)
        CHECK_THAT(strstr(cp_last_error(), "memory"), "%s, which hides the cause", moment);
    CHECK_THAT(all_say(status < 0), "%s, unlike another rank", moment);
    if (status < 0)
        return false;

    const cp_status opened = plan.of_init ? cp_device_open(job, nullptr, &device) : CP_OK;
    CHECK_THAT(opened == CP_OK, "after %s: %s", moment, cp_last_error());
    workload work;
    workload_start(&work, job, device);
    workload_post(&work, 8);
    workload_finish(&work);
    CHECK_STATUS(plan.of_init ? cp_close(job) : cp_device_close(device), CP_OK);
    return true;
}

/* A heap that has grown is no leak yet: a thread keeps the room for its first error's text. A leak grows again. */
static bool attempt_without_leak(size_t call)
{
    holdings before = holdings_now();
    const bool opened = attempt(call, nullptr);
    char moment[64];
    snprintf(moment, sizeof moment, "call %zu (%s)", call, shim.failed ? shim.failed : "none here");

    const int64_t heap = holdings_now().heap;
    const bool grew = heap > before.heap;
    const bool any_grew = !all_say(grew) || grew;
    before.heap = heap;
    for (int repeat = 0; any_grew && repeat < REPEATS; repeat++)
        attempt(call, nullptr);
    holdings_check(&before, REPEATS, moment);
    return opened;
}

/* Puts the numbers of the calls to fail in `chosen`, and returns how many there are. */
static size_t choose(const uint64_t *stacks, size_t calls, size_t *chosen)
{
    const bool all = getenv("TEST_THOROUGH");
    tap_generator generator = tap_generator_for(0);
    for (size_t call = 0; call < calls; call++) {
        const size_t other = tap_random_below(&generator, call + 1);
        chosen[call] = chosen[other];
        chosen[other] = call;
    }
    size_t count = 0;
    for (size_t next = 0; next < calls && (all || count < plan.most); next++) {
        bool repeats = false;
        for (size_t i = 0; !all && i < count; i++)
            repeats |= stacks[chosen[i]] == stacks[chosen[next]];
        if (!repeats)
            chosen[count++] = chosen[next];
    }
    return count;
}

/* The leak checker excuses the loader's own allocations, but does not recognise them through the shim. */
static void load_the_unwinder(void)
{
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable();
#endif
    backtrace(&(void *){nullptr}, 1);
#ifdef __SANITIZE_ADDRESS__
    __lsan_enable();
#endif
}

static void sweep(void)
{
    static uint64_t stacks[SHIM_CALLS_MAX];
    load_the_unwinder();
    attempt(SIZE_MAX, nullptr);
    attempt(SIZE_MAX, stacks);
    const size_t calls = shim.calls;
    CHECK_COMPARE(calls, <=, SHIM_CALLS_MAX);
    if (tap_rank() == plan.victim)
        aside->count = choose(stacks, calls, aside->chosen);
    attempt(SIZE_MAX, nullptr);

    size_t errors = 0;
    for (size_t i = 0; i < aside->count; i++)
        errors += !attempt_without_leak(aside->chosen[i]);
    attempt(SIZE_MAX, nullptr);
    if (tap_rank() == plan.victim)
        tap_note("failed %zu of %zu calls, of which %zu gave an error", aside->count, calls, errors);
    CHECK_COMPARE(errors, >, 0);
}

static int fail_the_first_init(int victim, size_t call)
{
    shim = (shim_state){.armed = tap_rank() == victim, .kind = SHIM_SYSTEM_CALL, .first = call, .last = call};
    const cp_status status = cp_init(nullptr, &job);
    shim.armed = false;
    if (tap_rank() == victim)
        printf("failed %s\n", shim.failed ? shim.failed : "nothing");
    printf("%s\n", status < 0 ? "error" : "joined");
    return status == CP_OK && cp_close(job) != CP_OK;
}

int main(int argc, char **argv)
{
    if (argc == 4 && !strcmp(argv[1], "first"))
        return fail_the_first_init((int)strtol(argv[2], nullptr, 10), strtoul(argv[3], nullptr, 10));
    CHECK_COMPARE(argc, >=, 5);
    plan.of_init = !strcmp(argv[1], "init");
    plan.kind = strcmp(argv[2], "calls") != 0 ? SHIM_ALLOCATION : SHIM_SYSTEM_CALL;
    plan.lasting = !strcmp(argv[2], "exhaustion");
    plan.victim = (int)strtol(argv[3], nullptr, 10);
    plan.most = strtoul(argv[4], nullptr, 10);

    open_aside();
    const cp_bootstrap bootstrap = {CP_STRUCT(cp_bootstrap), tap_rank(), tap_size(), allgather_aside, nullptr};
    job_options.bootstrap = argc > 5 ? &bootstrap : nullptr;
    if (!plan.of_init)
        CHECK_OK(cp_init(&job_options, &job));
    TAP_CASE(sweep);
    if (!plan.of_init)
        CHECK_OK(cp_close(job));
    return tap_done();
}
