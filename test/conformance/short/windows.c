/* Operations on one word of a window, and the flush of mapped memory. */
#include "cases.h"

#include <sched.h>

enum { WORDS = 100, TRIGGER = 0 };

typedef enum epoch { FENCE, LOCK, LOCK_ALL, GROUP_EPOCH, EPOCHS } epoch;

static void begin(const test_window *window, epoch kind)
{
    barrier();
    if (kind == FENCE) {
        CHECK_OK(cp_window_fence(window->handle, 0));
    } else if (kind == LOCK) {
        CHECK_OK(cp_window_lock(window->handle, here.next, CP_LOCK_EXCLUSIVE, 0));
    } else if (kind == LOCK_ALL) {
        CHECK_OK(cp_window_lock_all(window->handle, 0));
    } else {
        CHECK_OK(cp_window_post(window->handle, GROUP(here.previous), 0));
        CHECK_OK(cp_window_start(window->handle, GROUP(here.next), 0));
    }
}

static void end(const test_window *window, epoch kind)
{
    CHECK_STATUS(kind == FENCE      ? cp_window_fence(window->handle, CP_NO_SUCCEED)
                 : kind == LOCK     ? cp_window_unlock(window->handle, here.next)
                 : kind == LOCK_ALL ? cp_window_unlock_all(window->handle)
                                    : cp_window_complete(window->handle),
                 CP_OK);
    if (kind == GROUP_EPOCH)
        CHECK_OK(cp_window_wait(window->handle));
    barrier();
}

static uint64_t place_of(const test_window *window, size_t index)
{
    return window->start[here.next] + index * WORD;
}

static void check_each_is(cp_window *window, int member, uint64_t displacement, uint64_t *word, cp_status expected)
{
    CHECK_STATUS(cp_window_put(window, member, displacement, word, WORD), expected);
    CHECK_STATUS(cp_window_get(window, member, displacement, word, WORD), expected);
    CHECK_STATUS(cp_window_fetch_op(window, member, displacement, word, word, CP_UINT64, CP_SUM), expected);
}

static uint64_t value_of(int origin, epoch kind, size_t index)
{
    return ((uint64_t)origin * EPOCHS + kind) * WORDS + index;
}

static void check_words(const test_window *window, epoch kind)
{
    const int64_t minus_one = -1;
    uint64_t values[WORDS], got[WORDS];
    begin(window, kind);
    for (size_t i = 0; i < WORDS; i++) {
        values[i] = value_of(here.rank, kind, i) + 2;
        CHECK_OK(cp_window_put(window->handle, here.next, place_of(window, i), &values[i], WORD));
    }
    end(window, kind);
    begin(window, kind);
    for (size_t i = 0; i < 2 * (size_t)WORDS; i++)
        CHECK_OK(cp_window_fetch_op(window->handle, here.next, place_of(window, i % WORDS), &minus_one,
                                    i < WORDS ? &got[i] : nullptr, CP_INT64, CP_SUM));
    end(window, kind);
    CHECK_BYTES(got, values, sizeof got);
    begin(window, kind);
    for (size_t i = 0; i < WORDS; i++)
        CHECK_OK(cp_window_get(window->handle, here.next, place_of(window, i), &got[i], WORD));
    end(window, kind);
    for (size_t i = 0; i < WORDS; i++) {
        CHECK_EQUAL(got[i], value_of(here.rank, kind, i));
        CHECK_EQUAL(((const uint64_t *)window->base)[i], value_of(here.previous, kind, i));
    }
    check_each_is(window->handle, here.next, place_of(window, 0), got, CP_ERR_STATE);
    CHECK_STATUS(cp_window_flush(window->handle, here.next), CP_ERR_STATE);
}

static void check_words_in_each_epoch(cp_window_flavor flavor)
{
    const test_window window = open_window(flavor, WORDS * WORD);
    for (epoch kind = FENCE; kind < EPOCHS; kind++)
        check_words(&window, kind);
    close_window(&window);
}

static void words_are_put_added_to_and_got_inside_each_epoch_only(void)
{
    for_each_flavor(check_words_in_each_epoch);
}

static void check_child_is_refused(void *arg)
{
    const test_window *window = arg;
    uint64_t word = 1;
    check_each_is(window->handle, here.next, place_of(window, 1), &word, CP_ERR_STATE);
    CHECK_STATUS(cp_window_flush(window->handle, here.next), CP_ERR_STATE);
}

static void check_refusals(cp_window_flavor flavor)
{
    const test_window window = open_window(flavor, 2 * WORD);
    uint64_t word = 7;
    begin(&window, LOCK);
    CHECK_OK(cp_window_put(window.handle, here.next, place_of(&window, 0), &word, WORD));
    check_each_is(nullptr, here.next, place_of(&window, 1), &word, CP_ERR_ARGUMENT);
    check_each_is(window.handle, -1, place_of(&window, 1), &word, CP_ERR_ARGUMENT);
    check_each_is(window.handle, here.ranks, place_of(&window, 1), &word, CP_ERR_ARGUMENT);
    check_each_is(window.handle, here.rank, window.start[here.rank], &word, CP_ERR_STATE);
    check_each_is(window.handle, here.next, place_of(&window, 1), nullptr, CP_ERR_ARGUMENT);
    check_each_is(window.handle, here.next, UINT64_MAX - WORD + 1, &word, CP_ERR_ARGUMENT);
    if (flavor != CP_WINDOW_DYNAMIC)
        check_each_is(window.handle, here.next, 2 * WORD, &word, CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_fetch_op(window.handle, here.next, place_of(&window, 0) + 4, &word, &word, CP_INT64, CP_SUM),
                 CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_flush(nullptr, here.next), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_flush_local(window.handle, here.ranks), CP_ERR_ARGUMENT);
    check_in_child(check_child_is_refused, (void *)&window);
    CHECK_STATUS(cp_window_flush(window.handle, here.next), CP_OK);
    if (flavor == CP_WINDOW_DYNAMIC) {
        CHECK_OK(cp_window_put(window.handle, here.next, place_of(&window, 2), &word, WORD));
        CHECK_STATUS(cp_window_flush(window.handle, here.next), CP_ERR_STALE);
        CHECK_OK(cp_window_get(window.handle, here.next, place_of(&window, 2), &word, WORD));
        CHECK_STATUS(cp_window_flush(window.handle, here.next), CP_ERR_STALE);
        CHECK_OK(cp_window_fetch_op(window.handle, here.next, place_of(&window, 2), &word, &word, CP_INT64, CP_SUM));
        CHECK_STATUS(cp_window_flush(window.handle, here.next), CP_ERR_STALE);
    }
    end(&window, LOCK);
    CHECK_EQUAL(word, 7);
    CHECK_BYTES(window.base, ((const uint64_t[]){7, 0}), 2 * WORD);

    /* A fence's epoch begins with its first operation. */
    begin(&window, FENCE);
    CHECK_OK(cp_window_get(window.handle, here.next, place_of(&window, 1), &word, WORD));
    CHECK_STATUS(cp_window_lock_all(window.handle, 0), CP_ERR_STATE);
    end(&window, FENCE);
    close_window(&window);
}

static void bad_calls_and_a_forked_child_touch_nothing(void)
{
    for_each_flavor(check_refusals);
}

static void displacements_count_in_the_targets_unit(void)
{
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_ALLOCATE, .size = 3 * WORD,
                                       .disp_unit = WORD << here.rank};
    test_window window = {.flavor = options.flavor};
    uint64_t word = 7;
    CHECK_OK(cp_window_open(cp_device_group(here.device), &options, &window.handle));
    begin(&window, LOCK);
    CHECK_OK(cp_window_put(window.handle, here.next, 1, &word, WORD));
    check_each_is(window.handle, here.next, UINT64_C(1) << 61, &word, CP_ERR_ARGUMENT);
    end(&window, LOCK);
    CHECK_EQUAL(((const uint64_t *)info_of(window.handle).base)[1 << here.rank], 7);
    close_window(&window);
}

static bool flush_in_a_callback(void *window)
{
    CHECK_STATUS(cp_window_flush(window, here.rank), CP_ERR_STATE);
    return true;
}

/* Rank 0 makes one flush, and rank 1 makes no other call until it has been reached. */
static void flushing_mapped_memory_sends_what_is_held_and_polls_now_and_then(void)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    uint64_t handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, TRIGGER, count_message, &handled));
    CHECK_OK(cp_window_lock(window.handle, here.rank, CP_LOCK_SHARED, 0));
    CHECK_OK(cp_wait_until(here.device, flush_in_a_callback, window.handle, PATIENCE));
    meet_aside();
    if (here.rank == 0) {
        CHECK_OK(cp_am_send(here.endpoint, 1, TRIGGER, nullptr, 0, CP_MORE));
        CHECK_STATUS(cp_window_flush_local(window.handle, here.rank), CP_OK);
    }
    for (const int64_t began = now(); here.rank == 1 && !handled; sched_yield()) {
        for (int i = 0; i < WORDS; i++)
            CHECK_STATUS(cp_window_flush(window.handle, here.rank), CP_OK);
        CHECK(now() - began < PATIENCE);
    }
    meet_aside();
    CHECK_OK(cp_window_unlock(window.handle, here.rank));
    close_window(&window);
}

void window_word_cases(void)
{
    SHORT_CASE(words_are_put_added_to_and_got_inside_each_epoch_only);
    SHORT_CASE(bad_calls_and_a_forked_child_touch_nothing);
    SHORT_CASE(displacements_count_in_the_targets_unit);
    SHORT_CASE(flushing_mapped_memory_sends_what_is_held_and_polls_now_and_then);
}
