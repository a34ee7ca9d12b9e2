/* The last of four ranks is killed inside a fence, while it holds locks and has epochs open on other windows. Each
 * survivor is blocked on something else then, and goes on to meet the rest. Each that passes prints "survived". */
#include "../../faults/death.h"
#include "common.h"

#include <stdio.h>

enum { VICTIM = 3, BLOCKED = 0, DIE };

static test_window locked, fenced, half_fenced, read_from, grouped, untouched;

static void on_blocked(const cp_message *, void *)
{
    board->queued++;
}

static void die(const cp_message *, void *)
{
    compute_until(&board->queued, VICTIM);
    die_now();
}

static void play_victim(void)
{
    CHECK_OK(cp_window_lock(locked.handle, 0, CP_LOCK_EXCLUSIVE, 0));
    CHECK_OK(cp_window_lock(locked.handle, 1, CP_LOCK_EXCLUSIVE, 0));
    CHECK_OK(cp_window_lock(locked.handle, 2, CP_LOCK_SHARED, 0));
    CHECK_OK(cp_window_start(grouped.handle, GROUP(0, 1, 2), 0));
    CHECK_OK(cp_am_register(here.endpoint, DIE, die, nullptr));
    board->turn = 1;
    CHECK_OK(cp_am_send(here.endpoint, VICTIM, DIE, nullptr, 0, 0));
    cp_window_fence(half_fenced.handle, 0);
    FAIL("the fence has ended without the others");
}

/* Of all who take a lock that the victim held exclusively, one is told. */
static void outlive_locks(void)
{
    for (int member = 0; member < VICTIM; member++) {
        const cp_status status = cp_window_lock(locked.handle, member, CP_LOCK_EXCLUSIVE, 0);
        CHECK_OK(status);
        check_prompt();
        board->step[member] += status == CP_ABANDONED;
        CHECK_STATUS(cp_window_unlock(locked.handle, member), CP_OK);
    }
}

static void outlive_fence(void)
{
    CHECK_BLAMES(cp_window_fence(fenced.handle, 0), VICTIM);
}

static void outlive_exposure(void)
{
    CHECK_BLAMES(cp_window_wait(grouped.handle), VICTIM);
}

/* The survivors' part of an epoch still takes place, and later ones without the victim succeed. */
static void check_group_epoch(const test_window *window, cp_group *group, cp_status expected)
{
    const uint64_t one = 1;
    const uint64_t before = *(const uint64_t *)window->base;
    CHECK_OK(cp_window_post(window->handle, group, 0));
    CHECK_OK(cp_window_start(window->handle, group, 0));
    for (int member = 0; member < VICTIM; member++)
        CHECK_OK(cp_window_accumulate(window->handle, member, 0, &one, nullptr, 1, CP_UINT64, CP_SUM));
    if (expected != CP_OK)
        CHECK_COMPARE(cp_window_put(window->handle, VICTIM, 0, &one, WORD), <, 0);
    CHECK_STATUS(cp_window_complete(window->handle), expected);
    CHECK_STATUS(cp_window_wait(window->handle), expected);
    CHECK_EQUAL(*(const uint64_t *)window->base, before + VICTIM);
}

static void play_survivor(void)
{
    static void (*const scenes[VICTIM])(void) = {outlive_locks, outlive_fence, outlive_exposure};
    cp_group *survivors = GROUP(0, 1, 2);
    CHECK_OK(cp_am_register(here.endpoint, BLOCKED, on_blocked, nullptr));
    CHECK_OK(cp_window_post(grouped.handle, GROUP(VICTIM), 0));
    await_board(&board->turn, 1);
    CHECK_OK(cp_am_send(here.endpoint, here.rank, BLOCKED, nullptr, 0, 0));
    for (int i = 0; i < VICTIM; i++)
        scenes[(here.rank + i) % VICTIM]();
    CHECK_OK(cp_group_barrier(survivors));
    CHECK(board->step[0] == 1 && board->step[1] == 1 && board->step[2] == 0);

    /* The victim's first signal left, so some may pass the fence that it was in. */
    const cp_status status = cp_window_fence(half_fenced.handle, 0);
    CHECK(status == CP_OK || status == CP_ERR_PEER);
    CHECK_BLAMES(cp_window_fence(half_fenced.handle, 0), VICTIM);
    await_despite_failure(&failures, 1);
    CHECK_BLAMES(cp_window_flush(read_from.handle, VICTIM), VICTIM);
    CHECK_BLAMES(cp_window_unlock_all(read_from.handle), VICTIM);
    CHECK_BLAMES(cp_window_lock(locked.handle, VICTIM, CP_LOCK_SHARED, 0), VICTIM);
    for (int i = 0; i < 2; i++) {
        check_group_epoch(i ? &grouped : &untouched, cp_device_group(here.device), CP_ERR_PEER);
        check_group_epoch(i ? &grouped : &untouched, survivors, CP_OK);
    }
    const test_window fresh = open_window_on(survivors, CP_WINDOW_ALLOCATE, WORD);
    CHECK_OK(cp_window_fence(fresh.handle, 0));
    close_window(&fresh);
    CHECK_STATUS(cp_window_close(locked.handle), CP_ERR_PEER);
}

int main(void)
{
    static uint64_t memory[2];
    fixture_join(VICTIM + 1);
    CHECK_EQUAL(here.ranks, VICTIM + 1);
    open_board();
    here.device = here.aside;
    here.endpoint = cp_device_endpoint(here.device, 0);
    locked = open_window(CP_WINDOW_ALLOCATE, WORD);
    fenced = open_window(CP_WINDOW_ALLOCATE, WORD);
    half_fenced = open_window(CP_WINDOW_ALLOCATE, WORD);
    grouped.base = &memory[0];
    untouched.base = &memory[1];
    for (int i = 0; i < 2; i++) {
        const cp_window_options options = {CP_STRUCT(cp_window_options), .base = &memory[i], .size = WORD};
        CHECK_OK(cp_window_open(cp_device_group(here.device), &options, i ? &untouched.handle : &grouped.handle));
    }
    read_from = open_window(CP_WINDOW_ALLOCATE, WORD);
    CHECK_OK(cp_window_lock_all(read_from.handle, 0));
    read_word(&read_from, VICTIM, 0);
    barrier();
    if (here.rank == VICTIM)
        play_victim();
    expect_failure_of(VICTIM);
    play_survivor();
    talk_without(VICTIM);
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
    puts("survived");
    return 0;
}
