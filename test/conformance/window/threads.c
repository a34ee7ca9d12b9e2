/* Several threads on one device's windows. */
#include "common.h"

#include <pthread.h>

enum { THREADS = 3, TURNS = 8 };

static test_window windows[THREADS];

static void run_threads(void *(*body)(void *index))
{
    pthread_t threads[THREADS];
    int indices[THREADS];
    for (int i = 0; i < THREADS; i++) {
        indices[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], nullptr, body, &indices[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], nullptr), 0);
}

/* The threads race to take the same lazy locks. */
static void *add_everywhere(void *)
{
    for (int turn = 0; turn < TURNS; turn++) {
        uint64_t old[RANKS_MAX] = {};
        const uint64_t one = 1;
        for (int member = 0; member < here.ranks; member++) {
            old[member] = UINT64_MAX;
            CHECK_OK(cp_window_fetch_op(windows->handle, member, 0, &one, &old[member], CP_UINT64, CP_SUM));
        }
        CHECK_OK(cp_window_flush(windows->handle, CP_ALL_RANKS));
        for (int member = 0; member < here.ranks; member++)
            CHECK(old[member] != UINT64_MAX);
    }
    return nullptr;
}

static void *increment_under_lock(void *index)
{
    const int member = *(const int *)index;
    for (int turn = 0; turn < TURNS; turn++) {
        CHECK_OK(cp_window_lock(windows->handle, member, CP_LOCK_EXCLUSIVE, 0));
        write_word(windows, member, 1, read_word(windows, member, 1) + 1);
        CHECK_OK(cp_window_unlock(windows->handle, member));
    }
    return nullptr;
}

static void threads_share_a_window(void)
{
    windows[0] = open_window(CP_WINDOW_CREATE, 2 * WORD);
    CHECK_OK(cp_window_lock_all(windows->handle, 0));
    run_threads(add_everywhere);
    CHECK_OK(cp_window_unlock_all(windows->handle));
    run_threads(increment_under_lock);
    barrier();
    const uint64_t *own = windows->base;
    CHECK_EQUAL(own[0], here.ranks * THREADS * TURNS);
    CHECK_EQUAL(own[1], here.rank < THREADS ? here.ranks * TURNS : 0);
    close_window(windows);
}

static void *pass_round_the_ring(void *index)
{
    const test_window *window = &windows[*(const int *)index];
    CHECK_OK(cp_window_fence(window->handle, 0));
    for (uint64_t turn = 1; turn <= TURNS; turn++) {
        CHECK_OK(cp_window_put(window->handle, here.next, turn % 2 * WORD, &turn, WORD));
        CHECK_OK(cp_window_fence(window->handle, 0));
        CHECK_EQUAL(((const uint64_t *)window->base)[turn % 2], turn);
    }
    return nullptr;
}

static void threads_fence_their_own_windows_at_once(void)
{
    for (int i = 0; i < THREADS; i++)
        windows[i] = open_window(i ? CP_WINDOW_ALLOCATE : CP_WINDOW_CREATE, 2 * WORD);
    run_threads(pass_round_the_ring);
    for (int i = 0; i < THREADS; i++)
        close_window(&windows[i]);
}

void thread_cases(void)
{
    WINDOW_CASE(threads_share_a_window);
    WINDOW_CASE(threads_fence_their_own_windows_at_once);
}
