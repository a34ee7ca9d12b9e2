/* The driver for put, get and accumulate: from rank 0's heap to rank 1's window, under lock-all. */
#include "curves.h"

#include <commparams/window.h>

enum { TARGET = 1 };

static cp_window *window;

static unsigned char *open_window(unsigned char *heap, size_t bytes)
{
    const bool allocated = sweep_has(SWEEP_ALLOCATED), exposes = sweep.rank == TARGET;
    const cp_window_options options = {CP_STRUCT(cp_window_options),
                                       .flavor = allocated ? CP_WINDOW_ALLOCATE : CP_WINDOW_CREATE,
                                       .base = allocated ? nullptr : heap, .size = exposes ? bytes : 0};
    cp_window_info info = {CP_STRUCT(cp_window_info)};
    curve_open(heap, bytes);
    bench_check(cp_window_open(cp_device_group(curve.device), &options, &window));
    bench_check(cp_window_query(window, &info));
    bench_check(cp_window_lock_all(window, 0));
    return exposes ? info.base : heap;
}

static void close_window(void)
{
    bench_check(cp_window_unlock_all(window));
    bench_check(cp_window_close(window));
    curve_close();
}

static void post_strided(int rank, uint64_t displacement, int count)
{
    const bool gets = sweep_has(SWEEP_GET);
    const cp_rma rma = {CP_STRUCT(cp_rma),
                        .kind = gets ? CP_GET : CP_PUT,
                        .flags = CP_MORE,
                        .source = gets ? nullptr : sweep.out,
                        .result = gets ? sweep.in : nullptr,
                        .size = SWEEP_BLOCK,
                        .blocks = sweep.size / SWEEP_BLOCK,
                        .local_stride = SWEEP_STRIDE,
                        .remote_stride = SWEEP_STRIDE};
    while (count--)
        bench_check(cp_window_access(window, rank, displacement, &rma));
}

static void post(int rank, int count)
{
    const uint64_t displacement = (uint64_t)((sweep_has(SWEEP_GET) ? sweep.out : sweep.in) - sweep.home);
    if (sweep_has(SWEEP_STRIDED) && sweep.size)
        post_strided(rank, displacement, count);
    else if (sweep_has(SWEEP_GET))
        while (count--)
            bench_check(cp_window_get(window, rank, displacement, sweep.in, sweep.size));
    else if (sweep_has(SWEEP_SUM))
        while (count--)
            bench_check(cp_window_accumulate(window, rank, displacement, sweep.out, nullptr, sweep.size / SWEEP_WORD,
                                             CP_UINT64, CP_SUM));
    else
        while (count--)
            bench_check(cp_window_put(window, rank, displacement, sweep.out, sweep.size));
}

static void flush(void)
{
    bench_check(cp_window_flush(window, TARGET));
}

const sweep_driver curve_window = {.open = open_window, .close = close_window, .post = post, .finish = flush};
