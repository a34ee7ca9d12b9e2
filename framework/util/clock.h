/* Monotonic time in nanoseconds. */
#ifndef CP_UTIL_CLOCK_H
#define CP_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

#define CP_MICROSECOND INT64_C(1000)
#define CP_MILLISECOND INT64_C(1000000)
#define CP_SECOND INT64_C(1000000000)

static inline int64_t cp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * CP_SECOND + now.tv_nsec;
}

/* `timeout` after `start`, or INT64_MAX if that is too far away. */
static inline int64_t cp_deadline(int64_t start, int64_t timeout)
{
    return timeout > INT64_MAX - start ? INT64_MAX : start + timeout;
}

/* How long to sleep when work may come without a signal. A wake-up can take 150 us on a busy virtual machine, so the
 * naps of a wait that has lasted grow to 40 ms. */
static inline int64_t cp_nap_after(int64_t waited)
{
    const int64_t shortest = 900 * CP_MICROSECOND, longest = 40 * CP_MILLISECOND, share = waited / 16;
    return share < shortest ? shortest : share < longest ? share : longest;
}

static inline struct timespec cp_timespec(int64_t nanoseconds)
{
    return (struct timespec){.tv_sec = nanoseconds / CP_SECOND, .tv_nsec = nanoseconds % CP_SECOND};
}

#endif
