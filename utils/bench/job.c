/* The barrier and init suites, which run on any number of ranks. */
#include "bench.h"

static void barrier(size_t)
{
    bench_check(cp_barrier(bench.device));
}

void bench_barrier(void)
{
    bench_report_time("barrier", "one barrier of all ranks", bench_measure(barrier, 0));
}

void bench_init(void)
{
    barrier(0);
    /* A script times the whole command instead, since the launcher's share cannot be seen from here. */
    if (!bench.brief)
        bench_report_time("init", "cp_init and cp_device_open on rank 0", bench.start_seconds);
}
