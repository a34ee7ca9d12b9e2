/* The curves that commparams and MPI have under the same names, as rows for a table of sweep_curve. */
#ifndef SWEEP_COMMON_H
#define SWEEP_COMMON_H

#include "sweep.h"

// clang-format off
#define SWEEP_COMMON(name, pattern, driver, traits, summary) {name, name, &(pattern), &(driver), (traits), summary}

#define SWEEP_WINDOW_CURVES(flavor, driver, traits, memory) \
    SWEEP_COMMON(flavor "_put_latency", sweep_accesses, driver, traits, "put and flush, " memory), \
    SWEEP_COMMON(flavor "_put_bandwidth", sweep_access_bursts, driver, traits, "bursts of puts, " memory), \
    SWEEP_COMMON(flavor "_put_strided", sweep_accesses, driver, (traits) | SWEEP_STRIDED, \
                 "strided put and flush, " memory), \
    SWEEP_COMMON(flavor "_put_busy_target", sweep_busy_target, driver, traits, \
                 "put and flush while the target computes, " memory), \
    SWEEP_COMMON(flavor "_get_latency", sweep_accesses, driver, (traits) | SWEEP_GET, "get and flush, " memory), \
    SWEEP_COMMON(flavor "_get_bandwidth", sweep_access_bursts, driver, (traits) | SWEEP_GET, \
                 "bursts of gets, " memory), \
    SWEEP_COMMON(flavor "_get_strided", sweep_accesses, driver, (traits) | SWEEP_GET | SWEEP_STRIDED, \
                 "strided get and flush, " memory), \
    SWEEP_COMMON(flavor "_get_busy_target", sweep_busy_target, driver, (traits) | SWEEP_GET, \
                 "get and flush while the target computes, " memory), \
    SWEEP_COMMON(flavor "_accumulate_latency", sweep_accesses, driver, (traits) | SWEEP_SUM, \
                 "add 64-bit words and flush, " memory), \
    SWEEP_COMMON(flavor "_accumulate_bandwidth", sweep_access_bursts, driver, (traits) | SWEEP_SUM, \
                 "bursts of such additions, " memory)

#define SWEEP_COMMON_CURVES(window, barrier, broadcast, allgather, allreduce) \
    SWEEP_WINDOW_CURVES("alloc", window, SWEEP_ALLOCATED, "on the library's memory"), \
    SWEEP_WINDOW_CURVES("create", window, 0, "on registered memory"), \
    SWEEP_COMMON("barrier", sweep_barriers, barrier, 0, "one barrier"), \
    SWEEP_COMMON("broadcast", sweep_broadcasts, broadcast, 0, "one of a series of broadcasts from rank 0"), \
    SWEEP_COMMON("allgather", sweep_allgathers, allgather, 0, "one allgather, of this size from each rank"), \
    SWEEP_COMMON("allreduce", sweep_allreduces, allreduce, SWEEP_SUM, "one sum of 64-bit words")
// clang-format on

#endif
