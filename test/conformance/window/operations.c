/* Operations on windows, and what a flush promises. */
#include "common.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { TYPES = CP_DOUBLE + 1, OPS = CP_NO_OP + 1 };

typedef union element {
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    float f;
    double d;
    unsigned char bytes[WORD];
} element;

/* The bytes beyond the type's size are a pattern that no operation may change. */
static element element_of(cp_type type, int value)
{
    element made;
    memset(&made, 0x5a, sizeof made);
    if (type <= CP_UINT8)
        made.i8 = (int8_t)value;
    else if (type <= CP_UINT16)
        made.i16 = (int16_t)value;
    else if (type <= CP_UINT32)
        made.i32 = value;
    else if (type <= CP_UINT64)
        made.i64 = value;
    else if (type == CP_FLOAT)
        made.f = (float)value;
    else
        made.d = value;
    return made;
}

/* Of 6 and -3. */
static int outcome_of(cp_type type, cp_op op)
{
    static const int outcomes[OPS] = {[CP_SUM] = 3, [CP_PROD] = -18, [CP_MIN] = -3,     [CP_MAX] = 6,  [CP_AND] = 4,
                                      [CP_OR] = -1, [CP_XOR] = -5,   [CP_REPLACE] = -3, [CP_NO_OP] = 6};
    const bool is_unsigned = type == CP_UINT8 || type == CP_UINT16 || type == CP_UINT32 || type == CP_UINT64;
    return outcomes[is_unsigned && op == CP_MIN ? CP_MAX : is_unsigned && op == CP_MAX ? CP_MIN : op];
}

static bool is_defined(cp_type type, cp_op op)
{
    return type < CP_FLOAT || op < CP_AND || op > CP_XOR;
}

static void check_every_atomic(cp_window_flavor flavor)
{
    enum { ACCUMULATED, FETCHED, SWAPPED, FORMS };
    typedef element table[TYPES][OPS][FORMS];
    static table results;
    const test_window window = open_window(flavor, sizeof(table));
    element(*own)[OPS][FORMS] = window.base;
    element operands[TYPES][2];
    for (cp_type type = 0; type < (cp_type)TYPES; type++) {
        operands[type][0] = element_of(type, -3);
        operands[type][1] = element_of(type, 6);
        for (int i = 0; i < OPS * FORMS; i++) {
            own[type][i / FORMS][i % FORMS] = element_of(type, 6);
            results[type][i / FORMS][i % FORMS] = element_of(type, 0);
        }
    }
    CHECK_OK(cp_window_fence(window.handle, 0));
    for (int i = 0; i < TYPES * OPS; i++) {
        const cp_type type = (cp_type)(i / OPS);
        const cp_op op = (cp_op)(i % OPS);
        const uint64_t at = window.start[here.next] + (uint64_t)i * FORMS * WORD;
        const cp_status status =
            cp_window_accumulate(window.handle, here.next, at, operands[type], nullptr, op != CP_NO_OP, type, op);
        CHECK(is_defined(type, op) ? status >= 0 : status == CP_ERR_ARGUMENT);
        if (!is_defined(type, op))
            continue;
        CHECK_OK(cp_window_fetch_op(window.handle, here.next, at + FETCHED * WORD, operands[type],
                                    &results[type][op][FETCHED], type, op));
        /* Every other comparison matches. */
        CHECK_OK(cp_window_compare_swap(window.handle, here.next, at + SWAPPED * WORD, &operands[type][op % 2],
                                        operands[type], &results[type][op][SWAPPED], type));
    }
    CHECK_STATUS(
        cp_window_fetch_op(window.handle, here.next, window.start[here.next] + 4, operands, nullptr, CP_INT64, CP_SUM),
        CP_ERR_ARGUMENT);
    CHECK_OK(cp_window_fence(window.handle, CP_NO_SUCCEED));
    for (int i = 0; i < TYPES * OPS; i++) {
        const cp_type type = (cp_type)(i / OPS);
        const cp_op op = (cp_op)(i % OPS);
        if (!is_defined(type, op))
            continue;
        const element outcome = element_of(type, outcome_of(type, op));
        CHECK_BYTES(&own[type][op][ACCUMULATED], &outcome, WORD);
        CHECK_BYTES(&own[type][op][FETCHED], &outcome, WORD);
        CHECK_BYTES(&own[type][op][SWAPPED], &operands[type][op % 2 == 0], WORD);
        CHECK_BYTES(&results[type][op][FETCHED], &operands[type][1], WORD);
        CHECK_BYTES(&results[type][op][SWAPPED], &operands[type][1], WORD);
    }
    close_window(&window);
}

static void every_atomic_works_on_every_type(void)
{
    for_each_flavor(check_every_atomic);
}

/* The local completion must come first. */
static void run_request(const test_window *window, cp_rma rma)
{
    cp_completion *queue;
    cp_completion *counter;
    CHECK_OK(cp_queue_create(here.device, &queue));
    CHECK_OK(cp_counter_create(here.device, &counter));
    rma.struct_size = sizeof rma;
    rma.flags = CP_SIGNAL;
    rma.local_completion = counter;
    rma.remote_completion = queue;
    rma.context = &rma;
    CHECK_STATUS(cp_window_access(window->handle, here.next, window->start[here.next], &rma), CP_POSTED);
    cp_event event;
    CHECK_OK(cp_queue_wait(queue, &event, PATIENCE));
    CHECK_EQUAL(event.status, CP_OK);
    CHECK_EQUAL(event.rank, here.next);
    CHECK(event.context == &rma);
    CHECK_EQUAL(cp_counter_value(counter), 1);
    CHECK_OK(cp_completion_destroy(queue));
    CHECK_OK(cp_completion_destroy(counter));
}

static void check_strided_requests(cp_window_flavor flavor)
{
    const test_window window = open_window(flavor, 7 * WORD);
    const uint64_t source[] = {1, 9, 2, 9, 3};
    uint64_t result[5] = {};
    cp_rma rma = {.kind = CP_PUT,
                  .source = source,
                  .size = WORD,
                  .blocks = 3,
                  .local_stride = 2 * WORD,
                  .remote_stride = 3 * WORD,
                  .type = CP_UINT64,
                  .op = CP_SUM};
    CHECK_OK(cp_window_lock_all(window.handle, 0));
    run_request(&window, rma);
    rma.kind = CP_ACCUMULATE;
    run_request(&window, rma);
    rma.result = result;
    run_request(&window, rma);
    CHECK_BYTES(result, ((const uint64_t[]){2, 0, 4, 0, 6}), sizeof result);
    rma.kind = CP_GET;
    run_request(&window, rma);
    CHECK_BYTES(result, ((const uint64_t[]){3, 0, 6, 0, 9}), sizeof result);
    barrier();
    CHECK_OK(cp_window_sync(window.handle));
    CHECK_BYTES(window.base, ((const uint64_t[]){3, 0, 0, 6, 0, 0, 9}), 7 * WORD);
    rma.struct_size = sizeof rma;
    if (flavor != CP_WINDOW_DYNAMIC)
        CHECK_STATUS(cp_window_access(window.handle, here.next, WORD, &rma), CP_ERR_ARGUMENT);
    rma.offset = WORD;
    CHECK_STATUS(cp_window_access(window.handle, here.next, window.start[here.next], &rma), CP_ERR_ARGUMENT);
    CHECK_OK(cp_window_unlock_all(window.handle));
    close_window(&window);
}

static void strided_operations_signal_their_completions(void)
{
    for_each_flavor(check_strided_requests);
}

/* The target learns of the flush through the board, and looks at its memory without another call. */
static void flushes_free_the_buffer_and_then_show_the_data(void)
{
    const size_t size = 600 * KIB;
    const test_window window = open_window(CP_WINDOW_CREATE, size);
    unsigned char *buffer = allocate(size);
    CHECK_OK(cp_window_lock_all(window.handle, 0));
    for (uint64_t step = 1; step <= 4; step++) {
        const size_t length = step <= 2 ? size : 100;
        const int member = step % 2 ? here.next : CP_ALL_RANKS;
        memcpy(buffer, sample_bytes(step), length);
        CHECK_OK(cp_window_put(window.handle, here.next, 0, buffer, length));
        CHECK_OK(cp_window_flush_local(window.handle, member));
        memset(buffer, 0, length);
        CHECK_OK(cp_window_flush(window.handle, member));
        board->step[here.next] = step;
        await_board(&board->step[here.rank], step);
        CHECK_BYTES(window.base, sample_bytes(step), length);
        CHECK_OK(cp_window_get(window.handle, here.next, 0, buffer, length));
        CHECK_OK(cp_window_flush_local(window.handle, member));
        CHECK_BYTES(buffer, sample_bytes(step), length);
        barrier();
    }
    CHECK_OK(cp_window_unlock_all(window.handle));
    close_window(&window);
    free(buffer);
}

/* The target's own C11 atomics take part. Every value is fetched once, so their sum is known too. */
static void additions_from_all_origins_sum_exactly(void)
{
    enum { BURSTS = 20, BURST = 100, TARGET = 1 };
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    const uint64_t one = 1;
    uint64_t fetched = 0;
    CHECK_OK(cp_window_lock_all(window.handle, 0));
    for (int burst = 0; burst < BURSTS; burst++) {
        uint64_t old[BURST];
        for (int i = 0; i < BURST; i++) {
            CHECK_OK(cp_window_fetch_op(window.handle, TARGET, 0, &one, &old[i], CP_UINT64, CP_SUM));
            if (here.rank == TARGET)
                fetched += atomic_fetch_add((_Atomic uint64_t *)window.base, 1);
        }
        CHECK_OK(cp_window_flush(window.handle, TARGET));
        for (int i = 0; i < BURST; i++) {
            CHECK(i == 0 || old[i] > old[i - 1]);
            fetched += old[i];
        }
        barrier();
    }
    const uint64_t total = ((uint64_t)here.ranks + 1) * BURSTS * BURST;
    CHECK_EQUAL(sum_of_all(fetched), total * (total - 1) / 2);
    CHECK_EQUAL(read_word(&window, TARGET, 0), total);
    CHECK_OK(cp_window_unlock_all(window.handle));
    close_window(&window);
}

/* Two ranks each write the other's word, flush, and read their own. At least one must see the other's write. */
static void check_store_buffering(int first, int second)
{
    enum { TRIALS_MAX = 2000 };
    if (here.rank != first && here.rank != second)
        return;
    const int own = here.rank == second;
    const int other = own ? first : second;
    const size_t trials = maps(other) ? TRIALS_MAX : 50;
    cp_group *pair = GROUP(first, second);
    const test_window window = open_window_on(pair, CP_WINDOW_ALLOCATE, trials * WORD);
    uint8_t seen[TRIALS_MAX];
    CHECK_OK(cp_window_lock_all(window.handle, CP_NO_CHECK));
    for (size_t trial = 0; trial < trials; trial++) {
        const uint64_t step = ++board->step[here.rank];
        for (int spins = 0; spins < 1000 && board->step[other] < step; spins++)
            continue;
        await_board(&board->step[other], step);
        write_word(&window, !own, trial, 1);
        seen[trial] = (uint8_t)atomic_load_explicit((_Atomic uint64_t *)window.base + trial, memory_order_relaxed);
    }
    CHECK_OK(cp_window_unlock_all(window.handle));
    CHECK_OK(cp_group_allreduce(pair, seen, seen, trials, CP_UINT8, CP_SUM));
    CHECK(!memchr(seen, 0, trials));
    close_window(&window);
    board->step[here.rank] = 0;
}

static void no_load_passes_a_flushed_store(void)
{
    check_store_buffering(1, 3);
    barrier();
    check_store_buffering(0, 1);
}

static void a_flood_of_gets_in_one_epoch_returns_each_value(void)
{
    enum { ORIGIN, TARGET };
    /* A network library's own gets are slow over TCP. mocknet_passive takes the full number the native way. */
    const size_t count = strcmp(round_name, "rma_mode=native") == 0 ? 4000 : 200000;
    const test_window window = open_window(CP_WINDOW_CREATE, here.rank == TARGET ? count * WORD : 0);
    if (here.rank == TARGET)
        memcpy(window.base, sample_bytes(0), count * WORD);
    uint64_t *results = allocate(count * WORD);
    CHECK_OK(cp_window_fence(window.handle, 0));
    for (size_t i = 0; here.rank == ORIGIN && i < count; i++)
        CHECK_OK(cp_window_get(window.handle, TARGET, i * WORD, &results[i], WORD));
    CHECK_OK(cp_window_fence(window.handle, 0));
    if (here.rank == ORIGIN)
        CHECK_BYTES(results, sample_bytes(0), count * WORD);
    close_window(&window);
    free(results);
}

/* The target's only calls are on its own memory, which never has to wait. */
static void a_rank_that_polls_its_own_memory_serves_the_others(void)
{
    enum { TARGET = 1, FLUSH, UNLOCK, UNLOCK_ALL, SYNC };
    const test_window window = open_window(CP_WINDOW_CREATE, WORD);
    cp_window *handle = window.handle;
    for (uint64_t way = FLUSH; way <= SYNC; way++) {
        const bool stays_locked = here.rank != TARGET || way == FLUSH;
        if (stays_locked)
            CHECK_OK(cp_window_lock(handle, TARGET, CP_LOCK_SHARED, 0));
        if (here.rank == 0)
            write_word(&window, TARGET, 0, way);
        for (const int64_t began = now(); here.rank == TARGET && *(_Atomic uint64_t *)window.base != way;) {
            if (way == UNLOCK || way == UNLOCK_ALL)
                CHECK_OK(way == UNLOCK ? cp_window_lock(handle, TARGET, CP_LOCK_SHARED, 0)
                                       : cp_window_lock_all(handle, 0));
            CHECK_OK(way == FLUSH        ? cp_window_flush(handle, TARGET)
                     : way == UNLOCK     ? cp_window_unlock(handle, TARGET)
                     : way == UNLOCK_ALL ? cp_window_unlock_all(handle)
                                         : cp_window_sync(handle));
            CHECK(now() - began < PATIENCE);
            if (now() / (MILLISECOND / 100) % 8 == 0)
                sched_yield();
        }
        if (stays_locked)
            CHECK_OK(cp_window_unlock(handle, TARGET));
        barrier();
    }
    close_window(&window);
}

void operation_cases(void)
{
    WINDOW_CASE(every_atomic_works_on_every_type);
    WINDOW_CASE(strided_operations_signal_their_completions);
    WINDOW_CASE(flushes_free_the_buffer_and_then_show_the_data);
    WINDOW_CASE(additions_from_all_origins_sum_exactly);
    WINDOW_CASE(no_load_passes_a_flushed_store);
    WINDOW_CASE(a_flood_of_gets_in_one_epoch_returns_each_value);
    WINDOW_CASE(a_rank_that_polls_its_own_memory_serves_the_others);
}
