/* What the suites of commparams_bench share. A suite is one function, and one row of the table in main.c. */
#ifndef BENCH_H
#define BENCH_H

#include "sweep/sweep.h"

#include <commparams.h>

#define BENCH_BURST 64              /* Operations in flight in a row that streams. */
#define BENCH_SIZE_MAX (4UL << 20U) /* The size of both buffers. */

typedef struct bench_state {
    cp_job *job;
    cp_device *device;
    cp_endpoint *endpoint;
    int rank, ranks;
    int peer; /* The other rank, in a job of two. */
    unsigned char *outgoing, *incoming;
    bool brief;
    sweep_format format;
    double start_seconds; /* What cp_init and cp_device_open took. */
} bench_state;

extern bench_state bench;

/* Ends the process with the library's explanation. */
[[noreturn]] void bench_fail(void);

static inline cp_status bench_check(cp_status status)
{
    if (__builtin_expect(status < 0, 0))
        bench_fail();
    return status;
}

/* Endpoint 0, which is opened if the device came without it. */
cp_endpoint *bench_first_endpoint(cp_device *device);

/* Seconds for one call of `step`, which all ranks repeat until the time is long enough to trust. Collective. */
typedef void bench_step_fn(size_t size);
double bench_measure(bench_step_fn *step, size_t size);

/* bench_prepare allocates the buffers on first use, gives the outgoing one contents that no earlier row had and clears
 * the incoming one. bench_verify ends the process unless the incoming one then holds the peer's first `size` bytes. */
void bench_prepare(size_t size);
void bench_verify(const char *row, size_t size);

/* Rank 0 calls these before the first row and after the last. */
void bench_report_begin(const sweep_results *job);
void bench_report_end(const sweep_results *job);

/* Each prints one row on rank 0, given the seconds that one operation took. */
void bench_report_time(const char *row, const char *description, double seconds);
void bench_report_rate(const char *row, const char *description, double seconds);
void bench_report_bandwidth(const char *row, const char *description, double seconds, size_t size);

void bench_messages(void);
void bench_tags(void);
void bench_threads(void);
void bench_windows(void);
void bench_barrier(void);
void bench_init(void);

#endif
