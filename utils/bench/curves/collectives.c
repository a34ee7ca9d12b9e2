/* A driver for each collective. */
#include "curves.h"

static void barrier(int)
{
    curve_barrier();
}

static void broadcast(int root)
{
    bench_check(cp_broadcast(curve.device, sweep.rank == root ? sweep.out : sweep.in, sweep.size, root));
}

static void allgather(int)
{
    bench_check(cp_allgather(curve.device, sweep.out, sweep.in, sweep.size));
}

static void allreduce(int)
{
    bench_check(cp_allreduce(curve.device, sweep.out, sweep.in, sweep.size / SWEEP_WORD, CP_UINT64, CP_SUM));
}

const sweep_driver curve_barriers = {.open = curve_open, .close = curve_close, .send = barrier};
const sweep_driver curve_broadcasts = {.open = curve_open, .close = curve_close, .send = broadcast};
const sweep_driver curve_allgathers = {.open = curve_open, .close = curve_close, .send = allgather};
const sweep_driver curve_allreduces = {.open = curve_open, .close = curve_close, .send = allreduce};
