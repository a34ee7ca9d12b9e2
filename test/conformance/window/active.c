/* Fences, epochs between groups, and calls in the wrong epoch. */
#include "common.h"

#include <sched.h>

enum { STEPS = 12 };

static void check_fences(cp_window_flavor flavor)
{
    const test_window window = open_window(flavor, WORD);
    uint64_t *own = window.base;
    for (uint64_t step = 1; step <= STEPS; step++) {
        *own = 100 * step;
        CHECK_OK(cp_window_fence(window.handle, step % 2 ? CP_NO_PRECEDE : 0));
        for (int member = 0; member < here.ranks; member++)
            CHECK_OK(cp_window_accumulate(window.handle, member, window.start[member], &step, nullptr, 1, CP_UINT64,
                                          CP_SUM));
        const unsigned asserts = step % 3 ? 0 : CP_NO_STORE | CP_NO_PUT | CP_NO_SUCCEED;
        CHECK_OK(cp_window_fence(window.handle, asserts));
        CHECK_EQUAL(*own, (100 + (uint64_t)here.ranks) * step);
        CHECK_EQUAL(info_of(window.handle).asserts, asserts);
        const cp_member_info next = member_info_of(window.handle, here.next);
        CHECK_EQUAL(next.access, asserts ? CP_EPOCH_NONE : CP_EPOCH_FENCE);
        CHECK_EQUAL(next.exposure, next.access);
    }
    CHECK_OK(cp_window_fence(window.handle, CP_NO_PRECEDE | CP_NO_SUCCEED));
    close_window(&window);
}

static void a_fence_parts_operations_from_loads_and_stores(void)
{
    for_each_flavor(check_fences);
}

static void test_until_done(cp_window *window)
{
    cp_status status;
    for (const int64_t began = now(); (status = cp_window_test(window)) == CP_RETRY; sched_yield())
        CHECK(now() - began < PATIENCE);
    CHECK_STATUS(status, CP_OK);
}

/* Each rank adds to itself and the next. */
static void check_group_epochs(cp_window_flavor flavor)
{
    const test_window window = open_window(flavor, WORD);
    cp_window *handle = window.handle;
    uint64_t *own = window.base;
    cp_group *origins = GROUP(here.previous, here.rank);
    cp_group *targets = GROUP(here.rank, here.next);
    for (uint64_t step = 1; step <= STEPS; step++) {
        const unsigned unchecked = step % 3 ? 0 : CP_NO_CHECK;
        *own = 100 * step;
        CHECK_OK(cp_window_post(handle, origins, unchecked));
        CHECK_STATUS(cp_window_test(handle), CP_RETRY);
        if (unchecked)
            barrier();
        CHECK_OK(cp_window_start(handle, targets, unchecked));
        CHECK_EQUAL(member_info_of(handle, here.next).access, CP_EPOCH_GROUP);
        CHECK_EQUAL(member_info_of(handle, here.next).exposure, CP_EPOCH_NONE);
        CHECK_EQUAL(member_info_of(handle, here.previous).exposure, CP_EPOCH_GROUP);
        CHECK_STATUS(cp_window_put(handle, here.previous, window.start[here.previous], &step, WORD), CP_ERR_STATE);
        for (int i = 0; i < 2; i++) {
            const int member = cp_group_rank(targets, i);
            CHECK_OK(cp_window_accumulate(handle, member, window.start[member], &step, nullptr, 1, CP_UINT64, CP_SUM));
        }
        CHECK_OK(cp_window_complete(handle));
        if (step % 2)
            CHECK_OK(cp_window_wait(handle));
        else
            test_until_done(handle);
        CHECK_EQUAL(*own, 102 * step);
    }
    CHECK_OK(cp_group_free(origins));
    CHECK_EQUAL(cp_group_rank(info_of(handle).post_group, 0), here.previous);
    CHECK(info_of(handle).start_group == targets);

    cp_group *nobody = group_of(nullptr, 0);
    CHECK_OK(cp_window_post(handle, nobody, CP_NO_STORE | CP_NO_PUT));
    CHECK_OK(cp_window_start(handle, nobody, 0));
    CHECK_OK(cp_window_complete(handle));
    CHECK_STATUS(cp_window_test(handle), CP_OK);
    close_window(&window);
}

static void post_and_wait_enclose_the_operations_of_their_group(void)
{
    for_each_flavor(check_group_epochs);
}

static void check_refuses_other_epochs(cp_window *window)
{
    CHECK_STATUS(cp_window_lock_all(window, 0), CP_ERR_STATE);
    CHECK_STATUS(cp_window_lock(window, 0, CP_LOCK_SHARED, 0), CP_ERR_STATE);
    CHECK_STATUS(cp_window_start(window, GROUP(0), 0), CP_ERR_STATE);
    CHECK_STATUS(cp_window_fence(window, CP_NO_PRECEDE), CP_ERR_STATE);
    CHECK_STATUS(cp_window_close(window), CP_ERR_STATE);
}

static void check_is_in_no_epoch(cp_window *window)
{
    uint64_t word = 0;
    CHECK_STATUS(cp_window_put(window, 0, 0, &word, WORD), CP_ERR_STATE);
    CHECK_CONTAINS(cp_last_error(), "epoch");
    CHECK_STATUS(cp_window_get(window, 0, 0, &word, WORD), CP_ERR_STATE);
    CHECK_STATUS(cp_window_fetch_op(window, 0, 0, &word, &word, CP_UINT64, CP_SUM), CP_ERR_STATE);
    CHECK_STATUS(cp_window_flush(window, 0), CP_ERR_STATE);
    CHECK_STATUS(cp_window_flush_local(window, CP_ALL_RANKS), CP_ERR_STATE);
    CHECK_STATUS(cp_window_unlock(window, 0), CP_ERR_STATE);
    CHECK_STATUS(cp_window_unlock_all(window), CP_ERR_STATE);
    CHECK_STATUS(cp_window_complete(window), CP_ERR_STATE);
    CHECK_STATUS(cp_window_wait(window), CP_ERR_STATE);
    CHECK_STATUS(cp_window_test(window), CP_ERR_STATE);
}

static void a_call_in_the_wrong_epoch_is_refused_and_changes_nothing(void)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    cp_window *handle = window.handle;
    cp_group *all = cp_device_group(here.device);
    uint64_t word;
    check_is_in_no_epoch(handle);

    CHECK_OK(cp_window_fence(handle, 0));
    CHECK_STATUS(cp_window_fence(handle, CP_NO_CHECK), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_post(handle, nullptr, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_start(handle, cp_device_group(here.aside), 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_lock(handle, here.ranks, CP_LOCK_SHARED, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_lock(handle, 0, CP_LOCK_SHARED, CP_NO_PUT), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_get(handle, -1, 0, &word, WORD), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_get(handle, 0, 0, nullptr, WORD), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_attach(handle, &word, WORD), CP_ERR_STATE);
    CHECK_OK(cp_window_get(handle, 0, 0, &word, WORD));
    check_refuses_other_epochs(handle);
    CHECK_OK(cp_window_fence(handle, CP_NO_SUCCEED));
    check_is_in_no_epoch(handle);

    CHECK_OK(cp_window_post(handle, all, 0));
    CHECK_STATUS(cp_window_post(handle, all, 0), CP_ERR_STATE);
    CHECK_OK(cp_window_start(handle, all, 0));
    check_refuses_other_epochs(handle);
    CHECK_OK(cp_window_complete(handle));
    CHECK_OK(cp_window_wait(handle));
    check_is_in_no_epoch(handle);

    CHECK_OK(cp_window_lock(handle, 0, CP_LOCK_SHARED, 0));
    check_refuses_other_epochs(handle);
    CHECK_STATUS(cp_window_get(handle, 1, 0, &word, WORD), CP_ERR_STATE);
    CHECK_OK(cp_window_unlock(handle, 0));
    check_is_in_no_epoch(handle);

    CHECK_OK(cp_window_lock_all(handle, 0));
    check_refuses_other_epochs(handle);
    CHECK_STATUS(cp_window_unlock(handle, here.rank), CP_ERR_STATE);
    CHECK_OK(cp_window_unlock_all(handle));
    check_is_in_no_epoch(handle);
    close_window(&window);

    CHECK_STATUS(cp_window_put(nullptr, 0, 0, &word, WORD), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_fence(nullptr, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_close(nullptr), CP_ERR_ARGUMENT);
}

static cp_status status_in_callback;

static void put_from_callback(const cp_event *event, void *window)
{
    CHECK_STATUS(cp_window_flush(window, event->rank), CP_ERR_STATE);
    CHECK_STATUS(cp_window_close(window), CP_ERR_STATE);
    CHECK(cp_window_put(window, here.previous, 0, "", 1) == CP_ERR_STATE);
    status_in_callback = cp_window_put(window, event->rank, WORD, "", 1);
    board->step[here.rank]++;
}

/* Nothing maps the window, so the callback runs in the next call that waits. */
static void get_with_callback(cp_window *window, cp_completion *callback)
{
    static uint64_t word;
    const cp_rma rma = {CP_STRUCT(cp_rma), .kind = CP_GET, .result = &word, .size = WORD, .local_completion = callback};
    status_in_callback = CP_RETRY;
    CHECK_STATUS(cp_window_access(window, here.next, 0, &rma), CP_POSTED);
}

static void a_callback_may_post_until_the_epoch_begins_to_close(void)
{
    const test_window window = open_window(CP_WINDOW_CREATE, 2 * WORD);
    cp_window *handle = window.handle;
    cp_completion *callback;
    CHECK_OK(cp_callback_create(here.device, put_from_callback, handle, &callback));
    CHECK_OK(cp_window_lock_all(handle, 0));
    get_with_callback(handle, callback);
    await_board(&board->step[here.rank], 1);
    CHECK_OK(status_in_callback);
    get_with_callback(handle, callback);
    CHECK_OK(cp_window_unlock_all(handle));
    CHECK_EQUAL(status_in_callback, CP_ERR_STATE);

    CHECK_OK(cp_window_lock(handle, here.next, CP_LOCK_SHARED, 0));
    get_with_callback(handle, callback);
    CHECK_OK(cp_window_unlock(handle, here.next));
    CHECK_EQUAL(status_in_callback, CP_ERR_STATE);

    CHECK_OK(cp_window_fence(handle, 0));
    get_with_callback(handle, callback);
    CHECK_OK(cp_window_fence(handle, 0));
    CHECK_EQUAL(status_in_callback, CP_ERR_STATE);

    CHECK_OK(cp_window_post(handle, GROUP(here.previous), 0));
    CHECK_OK(cp_window_start(handle, GROUP(here.next), 0));
    get_with_callback(handle, callback);
    CHECK_OK(cp_window_complete(handle));
    CHECK_EQUAL(status_in_callback, CP_ERR_STATE);
    CHECK_OK(cp_window_wait(handle));
    close_window(&window);
}

void active_cases(void)
{
    WINDOW_CASE(a_fence_parts_operations_from_loads_and_stores);
    WINDOW_CASE(post_and_wait_enclose_the_operations_of_their_group);
    WINDOW_CASE(a_call_in_the_wrong_epoch_is_refused_and_changes_nothing);
    WINDOW_CASE(a_callback_may_post_until_the_epoch_begins_to_close);
}
