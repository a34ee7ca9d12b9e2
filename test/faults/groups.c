/* The last rank is killed, and the others part ways in a collective of a group that has lost it. Nobody waits there,
 * and a group of the survivors works. Usage: groups COLLECTIVE BYTES WAY. Each survivor that passes prints "survived".
 *
 * With the way "absent", rank 0 hears of the death by itself and never calls the collective. With "asleep", it then
 * makes no progress either until the others are out. With "ahead", all repeat the collective until it fails, and the
 * victim dies among them. */
#include "death.h"

#include <commparams/window.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { GREETING, OUT, ROUNDS = 3 };

static const char *collective;
static size_t size;
static int victim;
static cp_window *window;

static bool is(const char *name)
{
    return strcmp(collective, name) == 0;
}

static cp_status open_window(cp_group *group, cp_window **opened)
{
    return cp_window_open(
        group, &(cp_window_options){CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_ALLOCATE, .size = size}, opened);
}

static cp_status open_and_close(cp_group *group)
{
    cp_window *opened;
    const cp_status status = open_window(group, &opened);
    return status == CP_OK ? cp_window_close(opened) : status;
}

/* Each round has data of its own, so a stale step shows. The buffers are freed, so a sanitizer shows a late use. */
static cp_status move_data(cp_group *group, uint64_t round)
{
    const int members = cp_group_size(group);
    const int root = cp_group_member(group, 1);
    const unsigned char *expected = sample_bytes(round);
    unsigned char *mine = allocate(size);
    unsigned char *all = allocate(size * (size_t)members);
    if (here.rank == 1 || is("allgather"))
        memcpy(mine, expected, size);
    const cp_status status = is("broadcast")   ? cp_group_broadcast(group, mine, size, root)
                             : is("allgather") ? cp_group_allgather(group, mine, all, size)
                                               : cp_group_allreduce(group, mine, mine, size, CP_UINT8, CP_SUM);
    if (status == CP_OK)
        CHECK_BYTES(mine, expected, size);
    for (int member = 0; status == CP_OK && is("allgather") && member < members; member++)
        CHECK_BYTES(all + (size_t)member * size, expected, size);
    free(mine);
    free(all);
    return status;
}

static cp_status call(cp_group *group, uint64_t round)
{
    if (is("barrier") || is("world_barrier"))
        return cp_group_barrier(group);
    if (is("fence"))
        return cp_window_fence(window, 0);
    return is("window") ? open_and_close(group) : move_data(group, round);
}

/* In descending order, so that it is never the device's own. */
static cp_group *first_ranks(int count)
{
    int ranks[RANKS_MAX];
    for (int member = 0; member < count; member++)
        ranks[member] = count - 1 - member;
    cp_group *group;
    CHECK_OK(cp_group_create(here.device, ranks, count, &group));
    return group;
}

static void on_alarm(int)
{
    die_now(); // NOLINT(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): it makes system calls only.
}

static void die_soon(void)
{
    tap_generator generator = tap_generator_for(0);
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    const struct itimerval timer = {.it_value.tv_usec = 1000 + (long)tap_random_below(&generator, 20000)};
    CHECK_EQUAL(setitimer(ITIMER_REAL, &timer, nullptr), 0);
}

static void repeat_until_it_fails(cp_group *group)
{
    cp_status status;
    for (uint64_t round = 0; (status = call(group, ROUNDS + round % 2)) == CP_OK; round++)
        continue;
    CHECK_BLAMES(status, victim);
    CHECK_BLAMES(call(group, ROUNDS), victim);
}

/* Without a window, no other survivor has a link to the victim yet. */
static void link_rank_zero(void)
{
    static uint64_t greetings;
    CHECK_OK(cp_am_register(here.endpoint, GREETING, count_message, &greetings));
    if (here.rank != 0)
        CHECK_OK(cp_am_send(here.endpoint, 0, GREETING, nullptr, 0, 0));
    await_count(&greetings, here.rank ? 1 : (uint64_t)victim);
    for (int rank = 1; here.rank == 0 && rank < here.ranks; rank++)
        CHECK_OK(cp_am_send(here.endpoint, rank, GREETING, nullptr, 0, 0));
    linger();
}

static void wake_rank_zero(void)
{
    static uint64_t out;
    cp_endpoint *aside = cp_device_endpoint(here.aside, 0);
    if (here.rank != 0) {
        CHECK_OK(cp_am_send(aside, 0, OUT, nullptr, 0, 0));
        return;
    }
    CHECK_OK(cp_am_register(aside, OUT, count_message, &out));
    cp_device *device = here.device;
    here.device = here.aside;
    await_count_despite_failure(&out, (uint64_t)victim - 1);
    here.device = device;
}

static void go_on_without_victim(void)
{
    cp_group *survivors = first_ranks(victim);
    if (window) {
        CHECK_STATUS(cp_window_close(window), CP_ERR_PEER);
        CHECK_OK(open_window(survivors, &window));
    }
    for (uint64_t round = 0; round < ROUNDS; round++)
        CHECK_OK(call(survivors, round));
    if (window)
        CHECK_OK(cp_window_close(window));
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 4);
    collective = argv[1];
    size = strtoul(argv[2], nullptr, 10);
    const bool ahead = strcmp(argv[3], "ahead") == 0;
    fixture_join(3);
    victim = here.ranks - 1;
    open_device(nullptr);
    expect_failure_of(victim);
    cp_group *group = is("world_barrier") ? cp_device_group(here.device) : first_ranks(here.ranks);
    if (is("fence"))
        CHECK_OK(open_window(group, &window));
    link_rank_zero();
    meet_aside(); /* Connecting may need progress, and none follows the consent. */
    let_go_last(victim);
    if (here.rank == victim && ahead) {
        die_soon();
    } else if (here.rank == victim) {
        pause_for(20 * MILLISECOND); /* For the others to send their steps. */
        die_now();
    }
    if (here.rank == 0 && !ahead)
        await_despite_failure(&failures, 1);
    else
        repeat_until_it_fails(group);
    if (strcmp(argv[3], "asleep") == 0)
        wake_rank_zero();
    if (!is("world_barrier"))
        CHECK_OK(cp_group_free(group));
    go_on_without_victim();
    const int64_t began = now();
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
    check_error_names(victim);
    CHECK_COMPARE(now() - began, <, PATIENCE / 2); /* No stale step holds it for peer_timeout. */
    puts("survived");
    return 0;
}
