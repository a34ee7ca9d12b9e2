/* No rank leaves a barrier early, whether its signals are records or, later, marks on a board in shared memory. */
#include "barriers.h"

#include "fixture.h"

#include <stdio.h>
#include <string.h>

enum { BOARD_FROM = 256, ROUNDS_MAX = 200, NOTE = 0 };

/* Each rank is late once, from round `late_from` on. Ranks read one clock: the suite's jobs run under one kernel. */
static void check_barriers(int rounds, int late_from)
{
    int64_t entered[ROUNDS_MAX] = {};
    int64_t left[ROUNDS_MAX];
    for (int round = 0; round < rounds; round++) {
        if (round == late_from + here.rank)
            pause_for(MILLISECOND);
        entered[round] = now();
        CHECK_STATUS(cp_barrier(here.device), CP_OK);
        left[round] = now();
    }
    CHECK_OK(cp_allreduce(here.aside, entered, entered, (size_t)rounds, CP_INT64, CP_MAX));
    for (int round = 0; round < rounds; round++)
        CHECK_COMPARE(left[round], >=, entered[round]);
}

static uint64_t count_rounds(const char *const *settings)
{
    open_device(settings);
    check_barriers(ROUNDS_MAX, 0);
    const uint64_t rounds = statistic("barrier_rounds");
    close_device();
    return sum_aside(rounds);
}

static void no_rank_leaves_a_barrier_early(void)
{
    count_rounds(nullptr);
}

static void a_smaller_radix_takes_more_rounds(void)
{
    const uint64_t narrow = count_rounds(SETTINGS("barrier_radix=2"));
    const uint64_t middle = count_rounds(SETTINGS("barrier_radix=4"));
    const uint64_t wide = count_rounds(SETTINGS("barrier_radix=64"));
    CHECK_EQUAL(narrow > wide, here.ranks > 2);
    CHECK_EQUAL(middle > wide, here.ranks > 4);
}

void barrier_cases(void)
{
    CASE(no_rank_leaves_a_barrier_early);
    TAP_CASE(a_smaller_radix_takes_more_rounds);
}

/* ---- The board ---- */

static void pass_barriers(int count)
{
    while (count-- > 0)
        CHECK_STATUS(cp_barrier(here.device), CP_OK);
}

static bool shares_memory(int from, int to)
{
    cp_route route;
    CHECK_OK(cp_device_routes(here.device, from, to, &route, 1));
    return strcmp(route.component, "shm") == 0;
}

static int count_neighbours(int rank)
{
    int count = 0;
    for (int other = 0; other < here.ranks; other++)
        count += shares_memory(rank, other);
    return count;
}

static void open_with_board(const char *const *settings)
{
    open_device(settings);
    pass_barriers(BOARD_FROM + 4);
    CHECK_COMPARE(sum_aside(statistic("barrier_marks")), >, 0);
}

/* A rank gets the board while it waits in a barrier, or after it, depending on who is late at that moment. */
static void nobody_leaves_early_across_the_change(void)
{
    static const char *const radices[] = {"barrier_radix=2", "barrier_radix=3", "barrier_radix=4", "barrier_radix=8"};
    for (int i = 0; i < (int)LENGTH(radices); i++) {
        open_device(SETTINGS(radices[i]));
        pass_barriers(BOARD_FROM - 1 - RANKS_MAX);
        CHECK_EQUAL(statistic("barrier_marks"), 0);
        check_barriers(3 * RANKS_MAX, RANKS_MAX - i % here.ranks);
        check_barriers(here.ranks, 0);
        CHECK_COMPARE(sum_aside(statistic("barrier_marks")), >, 0);
        close_device();
    }
}

/* No other component could wake a rank for a mark. */
static void marks_replace_the_records_that_shm_would_carry(void)
{
    enum { COUNT = 10 };
    open_with_board(SETTINGS("barrier_radix=64"));
    const uint64_t marks = statistic("barrier_marks"), frames = statistic("frames_sent");
    const int neighbours = count_neighbours(here.rank);
    pass_barriers(COUNT);
    CHECK_EQUAL(statistic("barrier_marks") - marks, COUNT * neighbours);
    CHECK_COMPARE(statistic("frames_sent") - frames, <=, COUNT * (here.ranks - 1 - neighbours));
    close_device();
}

/* A sleeper that nobody woke would still get on in the end, so the doorbells are counted. */
static void a_mark_wakes_those_who_sleep(void)
{
    open_with_board(SETTINGS("barrier_radix=64", "use_wakeup=true", "wait_spin=0", "wait_yield=0"));
    const bool is_late = here.rank == here.ranks - 1;
    const uint64_t doorbells = is_late ? statistic("shm_doorbells") : 0;
    const int64_t deadline = now() + PATIENCE;
    do {
        CHECK_COMPARE(now(), <, deadline);
        pause_for(is_late ? 3 * MILLISECOND : 0);
        pass_barriers(1);
    } while (!sum_aside(is_late && statistic("shm_doorbells") > doorbells));
    close_device();
}

static void handlers_run_on_a_rank_that_always_comes_last(void)
{
    enum { TRIES = 20 };
    open_with_board(SETTINGS("barrier_radix=64"));
    const int last = here.ranks - 1;
    uint64_t notes = 0;
    CHECK_OK(cp_am_register(here.endpoint, NOTE, count_message, &notes));
    meet_aside();
    if (here.rank == last - 1)
        CHECK_OK(cp_am_send(here.endpoint, last, NOTE, nullptr, 0, 0));
    for (int tries = 0; !sum_aside(notes); tries++) {
        CHECK_COMPARE(tries, <, TRIES);
        pause_for(here.rank == last ? 5 * MILLISECOND : 0);
        pass_barriers(1);
    }
    close_device();
}

static void the_board_works_beside_a_progress_thread(void)
{
    open_with_board(SETTINGS("progress_thread=true", "barrier_radix=3"));
    check_barriers(2 * RANKS_MAX, 0);
    close_device();
}

void board_cases(void)
{
    TAP_CASE(nobody_leaves_early_across_the_change);
    TAP_CASE(marks_replace_the_records_that_shm_would_carry);
    TAP_CASE(a_mark_wakes_those_who_sleep);
    TAP_CASE(handlers_run_on_a_rank_that_always_comes_last);
    TAP_CASE(the_board_works_beside_a_progress_thread);
}

/* At this radix some survivors never wait for the victim, and learn of it from the others' marks. */
int outlive_on_the_board(int victim)
{
    char name[32];
    snprintf(name, sizeof name, "rank %d", victim);
    open_with_board(SETTINGS("barrier_radix=2"));
    kill_rank(victim);
    for (int count = 0; count < 3; count++) {
        CHECK_STATUS(cp_barrier(here.device), CP_ERR_PEER);
        CHECK_CONTAINS(cp_last_error(), name);
    }
    return fixture_survive();
}
