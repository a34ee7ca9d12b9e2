/* Locks. The owner and its neighbours claim directly and the other ranks by request, so most jobs mix the two. */
#include "common.h"

enum { WAITING, QUEUED, CAST = 4 };

static void on_waiting(const cp_message *message, void *)
{
    CHECK_OK(cp_am_send(here.endpoint, *(const int *)message->payload, QUEUED, nullptr, 0, 0));
}

static void on_queued(const cp_message *, void *)
{
    board->queued++;
}

/* Adds to board->queued once the claim stands: the first message is handled while the lock is awaited, and the second
 * follows the request to the owner. */
static void queue_for_lock(cp_window *window, int owner, cp_lock_mode mode)
{
    CHECK_OK(cp_am_send(here.endpoint, here.rank, WAITING, &owner, sizeof owner, 0));
    CHECK_STATUS(cp_window_lock(window, owner, mode, 0), CP_OK);
}

static void check_exclusion(cp_window_flavor flavor)
{
    enum { OWNER = 1, TURNS = 25 };
    const test_window window = open_window(flavor, 2 * WORD);
    tap_generator generator = tap_generator_for((uint64_t)here.rank);
    const char *counter = here.rank == OWNER || maps(OWNER) ? "locks_direct" : "locks_requested";
    const uint64_t locks_before = statistic(counter);
    uint64_t writes = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        const bool exclusive = tap_random_below(&generator, 2);
        _Atomic uint64_t *holders = exclusive ? &board->writers : &board->readers;
        CHECK_STATUS(cp_window_lock(window.handle, OWNER, exclusive ? CP_LOCK_EXCLUSIVE : CP_LOCK_SHARED, 0), CP_OK);
        ++*holders;
        const uint64_t next = read_word(&window, OWNER, 0) + 1;
        if (exclusive)
            CHECK_OK(cp_window_put(window.handle, OWNER, window.start[OWNER], &next, WORD));
        CHECK_OK(cp_window_sync(window.handle));
        CHECK(exclusive ? board->writers == 1 && !board->readers : !board->writers);
        --*holders;
        CHECK_STATUS(cp_window_unlock(window.handle, OWNER), CP_OK);
        writes += exclusive;
    }
    CHECK_EQUAL(statistic(counter) - locks_before, TURNS);
    writes = sum_of_all(writes);
    CHECK(here.rank != OWNER || *(const uint64_t *)window.base == writes);
    close_window(&window);
}

static void locks_exclude(void)
{
    for_each_flavor(check_exclusion);
}

/* Readers and writers come in turn. A reader that passed a writer, or the reverse, could starve it. */
static void waiters_are_served_in_order(void)
{
    enum { OWNER = 1 };
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    for (uint64_t round = 0; round < 2 * (uint64_t)CAST; round++) {
        const uint64_t place = ((uint64_t)here.rank + round) % CAST;
        const cp_lock_mode mode = (place + round / CAST) % 2 ? CP_LOCK_EXCLUSIVE : CP_LOCK_SHARED;
        if (here.rank < CAST) {
            await_board(&board->queued, round * CAST + place);
            queue_for_lock(window.handle, OWNER, mode);
            CHECK_EQUAL(board->turn++, round * CAST + place);
            await_board(&board->queued, (round + 1) * CAST);
            CHECK_OK(cp_window_unlock(window.handle, OWNER));
        }
        barrier();
    }
    close_window(&window);
}

static void both_ends_can_ask_who_holds_a_lock(void)
{
    const test_window window = open_window(CP_WINDOW_CREATE, WORD);
    for (cp_lock_mode mode = CP_LOCK_SHARED; mode <= CP_LOCK_EXCLUSIVE; mode++) {
        const cp_epoch epoch = mode == CP_LOCK_SHARED ? CP_EPOCH_SHARED : CP_EPOCH_EXCLUSIVE;
        CHECK_OK(cp_window_lock(window.handle, here.next, mode, 0));
        barrier();
        CHECK_EQUAL(member_info_of(window.handle, here.next).access, epoch);
        CHECK_EQUAL(member_info_of(window.handle, here.next).exposure, CP_EPOCH_NONE);
        CHECK_EQUAL(member_info_of(window.handle, here.previous).exposure, epoch);
        barrier();
        CHECK_OK(cp_window_unlock(window.handle, here.next));
    }
    barrier();
    CHECK_EQUAL(member_info_of(window.handle, here.previous).exposure, CP_EPOCH_NONE);
    close_window(&window);
}

static uint64_t locks_taken(void)
{
    return statistic("locks_direct") + statistic("locks_requested");
}

static void lock_all_takes_only_the_locks_that_it_uses(void)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    cp_window *handle = window.handle;
    const uint64_t before = locks_taken();
    CHECK_OK(cp_window_lock_all(handle, 0));
    CHECK_OK(cp_window_flush(handle, here.previous));
    CHECK_EQUAL(locks_taken() - before, 1);
    write_word(&window, here.next, 0, 1);
    write_word(&window, here.next, 0, 2);
    CHECK_EQUAL(locks_taken() - before, 2);
    barrier();
    CHECK_EQUAL(member_info_of(handle, here.previous).access, CP_EPOCH_LOCK_ALL);
    CHECK_EQUAL(member_info_of(handle, here.previous).exposure, CP_EPOCH_SHARED);
    CHECK_EQUAL(member_info_of(handle, here.next).exposure, CP_EPOCH_NONE);
    barrier();
    CHECK_OK(cp_window_unlock_all(handle));

    CHECK_OK(cp_window_lock_all(handle, CP_NO_CHECK));
    CHECK_EQUAL(read_word(&window, here.next, 0), 2);
    CHECK_OK(cp_window_unlock_all(handle));
    CHECK_OK(cp_window_lock(handle, here.next, CP_LOCK_EXCLUSIVE, CP_NO_CHECK));
    CHECK_EQUAL(read_word(&window, here.next, 0), 2);
    CHECK_OK(cp_window_unlock(handle, here.next));
    CHECK_EQUAL(locks_taken() - before, 2);
    close_window(&window);
}

/* Ranks 0 and 1 each hold their own lock, for which a writer waits, and then want the other's. */
static void check_cycle_is_broken(bool with_lock_all)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    cp_window *handle = window.handle;
    const uint64_t queued = board->queued;
    const uint64_t joins = statistic("locks_joined");
    if (here.rank < 2)
        CHECK_OK(with_lock_all ? cp_window_lock_all(handle, 0) : cp_window_lock(handle, here.rank, CP_LOCK_SHARED, 0));
    barrier();
    if (here.rank < 2) {
        await_board(&board->queued, queued + 2);
        if (!with_lock_all)
            CHECK_OK(cp_window_lock(handle, !here.rank, CP_LOCK_SHARED, 0));
        read_word(&window, !here.rank, 0);
        CHECK_EQUAL(read_word(&window, here.rank, 0), 0);
        if (!with_lock_all)
            CHECK_OK(cp_window_unlock(handle, !here.rank));
        CHECK_OK(with_lock_all ? cp_window_unlock_all(handle) : cp_window_unlock(handle, here.rank));
    } else if (here.rank < CAST) {
        queue_for_lock(handle, here.rank - 2, CP_LOCK_EXCLUSIVE);
        write_word(&window, here.rank - 2, 0, 1);
        CHECK_OK(cp_window_unlock(handle, here.rank - 2));
    }
    CHECK_COMPARE(sum_of_all(statistic("locks_joined") - joins), >, 0);
    close_window(&window);
}

static void two_readers_behind_two_writers_do_not_deadlock(void)
{
    check_cycle_is_broken(true);
    check_cycle_is_broken(false);
}

/* The writer holds member 0 and then wants member 1, whose own lock a lazy lock-all would have taken first. */
static void an_ordered_lock_all_does_not_deadlock_with_a_writer_of_two(void)
{
    enum { READER = 1, WRITER = 2 };
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    cp_window *handle = window.handle;
    CHECK_OK(cp_window_set_hint(handle, "ordered_lock_all", "true"));
    if (here.rank == WRITER)
        CHECK_OK(cp_window_lock(handle, 0, CP_LOCK_EXCLUSIVE, 0));
    barrier();
    if (here.rank == READER) {
        CHECK_OK(cp_am_send(here.endpoint, here.rank, WAITING, &(int){0}, sizeof(int), 0));
        CHECK_OK(cp_window_lock_all(handle, 0));
        for (int member = 0; member < 2; member++)
            CHECK_EQUAL(read_word(&window, member, 0), 1);
        CHECK_OK(cp_window_unlock_all(handle));
    } else if (here.rank == WRITER) {
        await_board(&board->queued, 1);
        CHECK_OK(cp_window_lock(handle, 1, CP_LOCK_EXCLUSIVE, 0));
        for (int member = 0; member < 2; member++) {
            write_word(&window, member, 0, 1);
            CHECK_OK(cp_window_unlock(handle, member));
        }
    }
    close_window(&window);
}

/* Each of two readers keeps the lock until the other has joined it, for longer than a first join takes. */
static void readers_that_join_each_other_do_not_starve_a_writer(void)
{
    enum { WRITER = 2, OWNER = 3, HANDOVERS_MAX = 10 };
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    if (here.rank == WRITER) {
        await_board(&board->turn, 1);
        queue_for_lock(window.handle, OWNER, CP_LOCK_EXCLUSIVE);
        board->done = 1;
        CHECK_OK(cp_window_unlock(window.handle, OWNER));
    }
    if (here.rank == 1)
        await_board(&board->queued, 1);
    while (here.rank < WRITER && !board->done) {
        CHECK_OK(cp_window_lock_all(window.handle, 0));
        read_word(&window, OWNER, 0);
        const uint64_t turn = ++board->turn;
        CHECK_COMPARE(turn, <, HANDOVERS_MAX);
        await_board(&board->queued, 1);
        for (const int64_t began = now(); board->turn == turn && !board->done && now() - began < 30 * MILLISECOND;)
            pause_for(MILLISECOND);
        CHECK_OK(cp_window_unlock_all(window.handle));
    }
    close_window(&window);
}

void lock_cases(void)
{
    CHECK_OK(cp_am_register(here.endpoint, WAITING, on_waiting, nullptr));
    CHECK_OK(cp_am_register(here.endpoint, QUEUED, on_queued, nullptr));
    WINDOW_CASE(locks_exclude);
    WINDOW_CASE(waiters_are_served_in_order);
    WINDOW_CASE(both_ends_can_ask_who_holds_a_lock);
    WINDOW_CASE(lock_all_takes_only_the_locks_that_it_uses);
    WINDOW_CASE(two_readers_behind_two_writers_do_not_deadlock);
    WINDOW_CASE(an_ordered_lock_all_does_not_deadlock_with_a_writer_of_two);
    WINDOW_CASE(readers_that_join_each_other_do_not_starve_a_writer);
}
