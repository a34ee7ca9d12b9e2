/* The rma suite: rank 0 works on rank 1's window, first on the library's memory and then on the caller's. */
#include "bench.h"

#include <commparams/window.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ORIGIN, TARGET, WORD = sizeof(uint64_t) };

static cp_window *window;
static unsigned char *exposed;
static const char *flavor_name;
static uint64_t additions;

static void put_and_flush(size_t size)
{
    if (bench.rank != ORIGIN)
        return;
    bench_check(cp_window_put(window, TARGET, 0, bench.outgoing, size));
    bench_check(cp_window_flush(window, TARGET));
}

static void get_and_flush(size_t size)
{
    if (bench.rank != ORIGIN)
        return;
    bench_check(cp_window_get(window, TARGET, 0, bench.incoming, size));
    bench_check(cp_window_flush(window, TARGET));
}

static void fetch_and_add(size_t)
{
    if (bench.rank != ORIGIN)
        return;
    const uint64_t one = 1;
    uint64_t old;
    bench_check(cp_window_fetch_op(window, TARGET, 0, &one, &old, CP_UINT64, CP_SUM));
    bench_check(cp_window_flush(window, TARGET));
    if (old != additions++)
        errx(EXIT_FAILURE, "a fetch-and-add returned a wrong value");
}

static void put_burst(size_t size)
{
    if (bench.rank != ORIGIN)
        return;
    for (size_t offset = 0; offset < BENCH_BURST * size; offset += size)
        bench_check(cp_window_put(window, TARGET, offset, bench.outgoing + offset, size));
    bench_check(cp_window_flush(window, TARGET));
}

static void put_under_lock(size_t size)
{
    if (bench.rank != ORIGIN)
        return;
    bench_check(cp_window_lock(window, TARGET, CP_LOCK_EXCLUSIVE, 0));
    bench_check(cp_window_put(window, TARGET, 0, bench.outgoing, size));
    bench_check(cp_window_unlock(window, TARGET));
}

static void put_and_fence(size_t size)
{
    bench_check(cp_window_put(window, bench.peer, 0, bench.outgoing, size));
    bench_check(cp_window_fence(window, 0));
}

static const char *row_name(const char *row)
{
    static char name[32];
    snprintf(name, sizeof name, "%s_%s", flavor_name, row);
    return name;
}

/* `written` is how much of the window a step fills. */
static double time_puts(const char *row, bench_step_fn *step, size_t size, size_t written)
{
    bench_prepare(written);
    memset(exposed, 0, written);
    const double seconds = bench_measure(step, size);
    if (bench.rank == TARGET) {
        memcpy(bench.incoming, exposed, written);
        bench_verify(row_name(row), written);
    }
    return seconds;
}

static void report_put(const char *row, const char *description, bench_step_fn *step)
{
    const double seconds = time_puts(row, step, WORD, WORD);
    bench_report_time(row_name(row), description, seconds);
}

static void under_lock_all(void)
{
    report_put("put_8B", "put 8 bytes and flush", put_and_flush);

    bench_prepare(WORD);
    memcpy(exposed, bench.outgoing, WORD);
    bench_report_time(row_name("get_8B"), "get 8 bytes and flush", bench_measure(get_and_flush, WORD));
    if (bench.rank == ORIGIN)
        bench_verify(row_name("get_8B"), WORD);

    memset(exposed, 0, WORD);
    additions = 0;
    bench_report_time(row_name("fadd"), "fetch-and-add and flush", bench_measure(fetch_and_add, WORD));

    double seconds = time_puts("put_rate_8B", put_burst, WORD, (size_t)BENCH_BURST * WORD);
    bench_report_rate(row_name("put_rate_8B"), "puts a second, 8 bytes", seconds / BENCH_BURST);
    seconds = time_puts("put_bw_4M", put_and_flush, BENCH_SIZE_MAX, BENCH_SIZE_MAX);
    bench_report_bandwidth(row_name("put_bw_4M"), "put 4 MiB and flush", seconds, BENCH_SIZE_MAX);
}

static void run_flavor(const char *name, cp_window_flavor flavor, void *base)
{
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = flavor, .base = base,
                                       .size = BENCH_SIZE_MAX};
    cp_window_info info = {CP_STRUCT(cp_window_info)};
    bench_check(cp_window_open(cp_device_group(bench.device), &options, &window));
    bench_check(cp_window_query(window, &info));
    exposed = memset(info.base, 0, BENCH_SIZE_MAX);
    flavor_name = name;

    bench_check(cp_window_lock_all(window, 0));
    under_lock_all();
    bench_check(cp_window_unlock_all(window));
    report_put("lock_put", "lock, put 8 bytes, unlock", put_under_lock);
    bench_check(cp_window_fence(window, 0));
    report_put("fence_put", "both put 8 bytes, then fence", put_and_fence);
    bench_check(cp_window_close(window));
}

void bench_windows(void)
{
    bench_prepare(BENCH_SIZE_MAX);
    run_flavor("alloc", CP_WINDOW_ALLOCATE, nullptr);
    unsigned char *own = sweep_allocate_pages(BENCH_SIZE_MAX);
    run_flavor("create", CP_WINDOW_CREATE, own);
    free(own);
}
