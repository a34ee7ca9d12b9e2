#include "event_loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    BALL = 60001,
    /* In nanoseconds. Short gaps meet the peer while it is arming, and long ones once its first sleep is over. */
    SHORT_GAP = 5000,
    LONG_GAP = 3000000,
    MARGIN = 1000, /* By which the clocks of two cores may differ. */
    /* A send that overlaps the arming may go unseen for one brief sleep, which is far shorter than this, while a long
     * sleep of shm's is far longer. */
    BRIEF_SLEEP_BOUND_MS = 100
};

typedef struct span {
    int64_t began, ended;
} span;

typedef struct testimony {
    uint64_t number;
    span send;
} testimony;

static struct {
    int set, device;
    int heard, told; /* The pipes from and to the peer, or -1. */
    tap_generator generator;
    uint64_t received, sleeps, retries, overlaps_unseen;
} loop;

bool is_readable(int descriptor, int milliseconds)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, milliseconds) == 1;
}

static bool by_chance(uint64_t one_in)
{
    return tap_random_below(&loop.generator, one_in) == 0;
}

static void leave_gap(uint64_t longest)
{
    for (const int64_t end = now() + (int64_t)tap_random_below(&loop.generator, longest); now() < end;)
        continue;
}

/* Once what was stored before is visible to the peer. */
static int64_t fenced_now(void)
{
    static atomic_int fence;
    atomic_fetch_add(&fence, 1);
    return now();
}

static void send_ball(uint64_t number)
{
    testimony said = {number, {.began = now()}};
    CHECK_STATUS(cp_am_send(here.endpoint, 1 - here.rank, BALL, nullptr, 0, 0), CP_OK);
    said.send.ended = fenced_now();
    if (loop.told >= 0)
        CHECK_EQUAL(write(loop.told, &said, sizeof said), sizeof said);
}

static void hear_witness(span arming)
{
    testimony said[8];
    const ssize_t size = read(loop.heard, said, sizeof said);
    CHECK_COMPARE(size, >=, sizeof *said);
    const testimony *last = &said[(size_t)size / sizeof *said - 1];
    if (last->number <= loop.received || is_readable(loop.device, 0))
        return;
    const bool overlaps = last->send.began < arming.ended + MARGIN && arming.began < last->send.ended + MARGIN;
    CHECK_THAT(overlaps && is_readable(loop.device, BRIEF_SLEEP_BOUND_MS), "message %ju did not wake its receiver",
               (uintmax_t)last->number);
    loop.overlaps_unseen++;
}

static void sleep_in_epoll(span arming)
{
    loop.sleeps++;
    /* Waking an idle core takes many times longer than an exchange, so most waits ask for a while before they block. */
    const int64_t block_from = by_chance(16) ? 0 : now() + 10 * (int64_t)SHORT_GAP;
    for (bool woken = false; !woken;) {
        const bool blocks = now() >= block_from;
        struct epoll_event events[2];
        const int count = epoll_wait(loop.set, events, LENGTH(events), blocks ? (int)(PATIENCE / MILLISECOND) : 0);
        if (count < 0 && errno == EINTR) /* The process was stopped or frozen for a while. */
            continue;
        if (count == 0)
            sched_yield();
        CHECK_THAT(count > 0 || !blocks, "nothing ended the sleep after message %ju", (uintmax_t)loop.received);
        for (int index = 0; index < count; index++) {
            if (events[index].data.fd == loop.device)
                woken = true;
            else
                hear_witness(arming);
        }
    }
}

static void await_ball(uint64_t number)
{
    for (;;) {
        while (cp_progress(here.device) > 0)
            continue;
        if (loop.received >= number)
            return;
        leave_gap(SHORT_GAP);
        span arming = {.began = now()};
        const cp_status status = cp_device_arm(here.device);
        arming.ended = now();
        CHECK(status == CP_OK || status == CP_RETRY);
        loop.retries += status == CP_RETRY;
        if (status == CP_OK)
            sleep_in_epoll(arming);
    }
}

static void watch(int descriptor)
{
    CHECK_EQUAL(epoll_ctl(loop.set, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){EPOLLIN, {.fd = descriptor}}), 0);
}

static void open_pipes(int ends[2])
{
    CHECK_EQUAL(here.ranks, 2);
    CHECK_EQUAL(pipe2(ends, O_CLOEXEC), 0);
    char paths[2][64] = {""};
    snprintf(paths[here.rank], sizeof *paths, "/proc/%d/fd/%d", (int)getpid(), ends[1]);
    CHECK_OK(cp_allgather(here.aside, paths[here.rank], paths, sizeof *paths));
    loop.heard = ends[0];
    loop.told = open(paths[1 - here.rank], O_WRONLY | O_CLOEXEC);
    CHECK_COMPARE(loop.told, >=, 0);
    watch(loop.heard);
}

void exchange_in_event_loops(uint64_t exchanges, bool witnessed)
{
    int ends[2] = {-1, -1};
    loop.set = epoll_create1(EPOLL_CLOEXEC);
    loop.heard = loop.told = -1;
    loop.generator = tap_generator_for((uint64_t)here.rank);
    loop.received = loop.sleeps = loop.retries = loop.overlaps_unseen = 0;
    CHECK_OK(cp_device_descriptor(here.device, &loop.device));
    CHECK_OK(cp_am_register(here.endpoint, BALL, count_message, &loop.received));
    watch(loop.device);
    if (witnessed)
        open_pipes(ends);
    for (uint64_t number = 1; here.rank < 2 && number <= exchanges; number++) {
        if (here.rank == 1)
            await_ball(number);
        leave_gap(by_chance(exchanges / 20) ? LONG_GAP : by_chance(64) ? 10 * SHORT_GAP : SHORT_GAP / 4);
        send_ball(number);
        if (here.rank == 0)
            await_ball(number);
    }
    CHECK_OK(cp_barrier(here.device));
    CHECK_COMPARE(sum_aside(loop.sleeps), >, 0);
    if (witnessed) {
        tap_note("%ju retries and %ju sleeps, of which %ju began during a send and ended by the timer",
                 (uintmax_t)loop.retries, (uintmax_t)loop.sleeps, (uintmax_t)loop.overlaps_unseen);
        close(ends[0]);
        close(ends[1]);
        close(loop.told);
    }
    close(loop.set);
}
