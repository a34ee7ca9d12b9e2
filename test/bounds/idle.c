/* Rank 0 is late for each blocking call, and meanwhile reads the CPU clocks of the other ranks and of the launcher.
 *
 * usage: idle MILLISECONDS */
#include "bounds.h"

#include <commparams/window.h>

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#define SETTLING (20 * MILLISECOND)

/* A call has work to do before it blocks, and on a busy machine that may reach into the first readings. */
enum { READINGS_MAX = 6 };

enum { LATE = 0, HANDLER = 1, FLOOD_MESSAGES = 1000, FLOOD_SIZE = 4096 };

typedef struct rank_board {
    _Atomic pid_t pid;
    atomic_int entered, left; /* The number of the last blocking call. */
} rank_board;

static rank_board *board;
static int64_t reading_time;
static int calls;
static uint64_t handled;

static int64_t cpu_time_of(int rank)
{
    clockid_t clock;
    struct timespec time;
    CHECK(clock_getcpuclockid(rank == LATE ? getppid() : board[rank].pid, &clock) == 0);
    CHECK(clock_gettime(clock, &time) == 0);
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

/* Of the process that uses most, in per cent of a core. */
static double read_load(void)
{
    int64_t before[RANKS_MAX], most = 0;
    const int ranks = tap_size();
    const int64_t start = now();
    for (int rank = 0; rank < ranks; rank++)
        before[rank] = cpu_time_of(rank);
    pause_for(reading_time);
    for (int rank = 0; rank < ranks; rank++) {
        const int64_t used = cpu_time_of(rank) - before[rank];
        most = used > most ? used : most;
    }
    return 100.0 * (double)most / (double)(now() - start);
}

/* Every rank calls this just before the call that blocks, and the next one just after it. */
static void enter(const char *call)
{
    board[tap_rank()].entered = ++calls;
    if (tap_rank() != LATE)
        return;
    for (int rank = 0; rank < tap_size(); rank++)
        while (board[rank].entered < calls)
            if (here.device)
                CHECK_OK(cp_progress(here.device));
            else
                pause_for(MILLISECOND);
    pause_for(SETTLING);
    double load = read_load();
    for (int readings = 1; load >= 1 && readings < READINGS_MAX; readings++)
        load = read_load();
    tap_note("%s: %.2f%% of a core", call, load);
    CHECK_THAT(load < 1, "a process uses %.2f%% of a core in %s", load, call);
    for (int rank = 0; rank < tap_size(); rank++)
        CHECK_THAT(board[rank].left < calls, "%s did not block rank %d", call, rank);
}

static void leave(void)
{
    board[tap_rank()].left = calls;
}

/* So that the late rank has no need of progress in `enter`, which would let the others' calls end. */
static void enter_unattended(const char *call)
{
    cp_device *device = here.device;
    CHECK_OK(cp_barrier(device));
    here.device = nullptr;
    enter(call);
    here.device = device;
}

static void in_init(void)
{
    enter("init");
    join_job();
    leave();
}

static void in_opening_a_device(void)
{
    enter("opening a device");
    open_default_device();
    leave();
    CHECK_OK(cp_am_register(here.endpoint, HANDLER, count_message, &handled));
}

static void in_a_barrier_before_any_contact(void)
{
    enter("a first barrier");
    CHECK_OK(cp_barrier(here.device));
    leave();
}

static void in_a_wait(void)
{
    enter("a wait");
    for (int rank = 0; here.rank == LATE && rank < here.ranks; rank++)
        CHECK_OK(cp_am_send(here.endpoint, rank, HANDLER, nullptr, 0, 0));
    await_count(&handled, 1);
    leave();
}

static void in_a_barrier(void)
{
    enter("a barrier");
    CHECK_OK(cp_barrier(here.device));
    leave();
}

static void send_to_the_late_rank(const char *call, uint64_t messages, size_t size)
{
    handled = 0;
    enter_unattended(call);
    if (here.rank == LATE)
        await_count(&handled, messages * (uint64_t)(here.ranks - 1));
    else
        for (uint64_t i = 0; i < messages; i++)
            CHECK_OK(cp_am_send(here.endpoint, LATE, HANDLER, payload_of(i), size, 0));
    leave();
    CHECK_OK(cp_barrier(here.device));
}

static void on_a_full_backlog(void)
{
    send_to_the_late_rank("a full backlog", FLOOD_MESSAGES, FLOOD_SIZE);
}

static void in_a_large_send(void)
{
    send_to_the_late_rank("a large send", 4, PAYLOAD_MAX);
}

/* The lock is the late rank's own, or that of a rank which waits for it too. */
static void on_a_lock(const void *home)
{
    const int member = *(const int *)home;
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_ALLOCATE, .size = 8};
    cp_window *window;
    CHECK_OK(cp_window_open(cp_device_group(here.device), &options, &window));
    if (here.rank == LATE)
        CHECK_OK(cp_window_lock(window, member, CP_LOCK_EXCLUSIVE, 0));
    enter_unattended("a lock");
    if (here.rank != LATE)
        CHECK_OK(cp_window_lock(window, member, CP_LOCK_EXCLUSIVE, 0));
    leave();
    CHECK_OK(cp_window_unlock(window, member));
    CHECK_OK(cp_window_close(window));
}

static void in_close(void)
{
    enter("close");
    CHECK_OK(cp_close(here.job));
    leave();
}

int main(int argc, char **argv)
{
    CHECK_THAT(argc == 2 && tap_size() >= 2 && tap_size() <= RANKS_MAX, "see the usage at the top of idle.c");
    reading_time = (int64_t)count_from(argv[1]) * MILLISECOND;
    board = open_board(RANKS_MAX * sizeof *board);
    board[tap_rank()].pid = getpid();
    TAP_CASE(in_init);
    TAP_CASE(in_opening_a_device);
    TAP_CASE(in_a_barrier_before_any_contact);
    TAP_CASE(in_a_wait);
    TAP_CASE(in_a_barrier);
    TAP_CASE(on_a_full_backlog);
    TAP_CASE(in_a_large_send);
    for (int home = 0; home < 2; home++)
        tap_case_with(on_a_lock, &home, "on_a_lock of rank %d", home);
    TAP_CASE(in_close);
    return tap_done();
}
