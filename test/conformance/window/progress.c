/* Passive targets that really are passive: the target makes no call until the board says that all origins are done. */
#include "common.h"

enum { TARGET = 1 };

static void check_target_is_not_needed(const test_window *window, bool takes_part, size_t size)
{
    const uint64_t done = board->done;
    const uint64_t origins = sum_of_all(takes_part);
    if (here.rank == TARGET) {
        board->turn = done + origins;
        compute_until(&board->done, done + origins);
        CHECK_OK(
            cp_flush(here.device)); /* Orders the progress thread's writes before these reads, and serves nothing. */
        CHECK_EQUAL(*(const uint64_t *)window->base, 2 * origins);
        if (origins)
            CHECK_BYTES((const char *)window->base + WORD, sample_bytes(0), size);
    } else if (takes_part) {
        await_board(&board->turn, done + origins);
        CHECK_OK(cp_window_lock(window->handle, TARGET, CP_LOCK_EXCLUSIVE, 0));
        CHECK_OK(cp_window_put(window->handle, TARGET, window->start[TARGET] + WORD, sample_bytes(0), size));
        add_to_word(window, TARGET, 0, 1);
        CHECK_OK(cp_window_unlock(window->handle, TARGET));
        CHECK_OK(cp_window_lock_all(window->handle, 0));
        add_to_word(window, TARGET, 0, 1);
        CHECK_OK(cp_window_unlock_all(window->handle));
        board->done++;
    }
}

/* Meanwhile a put to another window does need the target, and must hold nothing up. */
static void an_allocated_window_needs_nothing_of_a_neighbour(void)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, KIB);
    const test_window other = open_window(CP_WINDOW_CREATE, RANKS_MAX);
    CHECK_OK(cp_window_fence(other.handle, 0));
    CHECK_OK(cp_window_put(other.handle, TARGET, (uint64_t)here.rank, "", 1));
    check_target_is_not_needed(&window, here.rank != TARGET && maps(TARGET), KIB - WORD);
    CHECK_OK(cp_window_fence(other.handle, 0));
    close_window(&other);
    close_window(&window);
}

static void check_thread_serves(cp_window_flavor flavor)
{
    const size_t size = 300 * KIB;
    const test_window window = open_window(flavor, here.rank == TARGET ? size : 0);
    check_target_is_not_needed(&window, here.rank != TARGET, size - WORD);
    close_window(&window);
}

static void the_progress_thread_serves_any_window(void)
{
    for_each_flavor(check_thread_serves);
}

void cases_without_progress(void)
{
    WINDOW_CASE(an_allocated_window_needs_nothing_of_a_neighbour);
}

void cases_with_progress_thread(void)
{
    WINDOW_CASE(the_progress_thread_serves_any_window);
}
