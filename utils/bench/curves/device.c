/* The device of the curve that is being measured, and the traffic that steers the measurement. */
#include "curves.h"

curve_state curve;
static curve_tally notices;

static void on_notice(const cp_message *, void *)
{
    notices.happened++;
}

unsigned char *curve_open(unsigned char *heap, size_t)
{
    const cp_device_options options = {CP_STRUCT(cp_device_options), .settings = curve.settings,
                                       .flags = sweep_has(CURVE_THREAD_SAFE) ? 0 : CP_DEVICE_SINGLE_THREADED};
    bench_check(cp_device_open(bench.job, &options, &curve.device));
    curve.endpoint = bench_first_endpoint(curve.device);
    bench_check(cp_am_register(curve.endpoint, CURVE_NOTICE_HANDLER, on_notice, nullptr));
    return heap;
}

void curve_close(void)
{
    bench_check(cp_device_close(curve.device));
}

static bool is_reached(void *tally)
{
    const curve_tally *counts = tally;
    return counts->happened >= counts->awaited;
}

void curve_wait(curve_tally *tally)
{
    bench_check(cp_wait_until(curve.device, is_reached, tally, CP_FOREVER));
}

void curve_barrier(void)
{
    bench_check(cp_barrier(curve.device));
}

void curve_maximum(double *values, int count)
{
    bench_check(cp_allreduce(curve.device, values, values, (size_t)count, CP_DOUBLE, CP_MAX));
}

void curve_notify(int rank)
{
    bench_check(cp_am_send(curve.endpoint, rank, CURVE_NOTICE_HANDLER, nullptr, 0, 0));
}

void curve_await(int)
{
    notices.awaited++;
    curve_wait(&notices);
}
