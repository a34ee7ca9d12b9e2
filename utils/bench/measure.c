/* Timing, checking and printing a row. */
#include "bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ENOUGH_SECONDS 0.025
#define BUFFER_ALIGNMENT 4096

bench_state bench;
static unsigned rows_prepared;

void bench_fail(void)
{
    errx(EXIT_FAILURE, "%s", cp_last_error());
}

double bench_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double bench_measure(bench_step_fn *step, size_t size)
{
    /* The rounds that prove too short warm up the one that counts. */
    for (uint64_t steps = 2;; steps *= 2) {
        bench_check(cp_barrier(bench.device));
        const double began = bench_now();
        for (uint64_t done = 0; done < steps; done++)
            step(size);
        double seconds = bench_now() - began;
        bench_check(cp_broadcast(bench.device, &seconds, sizeof seconds, 0));
        if (seconds > ENOUGH_SECONDS)
            return seconds / (double)steps;
    }
}

/* Never 0, and its period divides no chunk size, so that bytes that are missing or misplaced both show. */
static unsigned char pattern_byte(int rank, size_t offset)
{
    return (unsigned char)(1 + (offset + 2 * (size_t)rows_prepared + (size_t)rank) % 251);
}

unsigned char *bench_allocate_buffer(void)
{
    unsigned char *buffer = aligned_alloc(BUFFER_ALIGNMENT, BENCH_SIZE_MAX);
    if (!buffer)
        err(EXIT_FAILURE, "cannot allocate a buffer of %lu bytes", BENCH_SIZE_MAX);
    return buffer;
}

void bench_prepare(size_t size)
{
    if (!bench.outgoing) {
        bench.outgoing = bench_allocate_buffer();
        bench.incoming = bench_allocate_buffer();
    }
    rows_prepared++;
    for (size_t offset = 0; offset < size; offset++)
        bench.outgoing[offset] = pattern_byte(bench.rank, offset);
    memset(bench.incoming, 0, size);
}

void bench_verify(const char *row, size_t size)
{
    for (size_t offset = 0; offset < size; offset++)
        if (bench.incoming[offset] != pattern_byte(bench.peer, offset))
            errx(EXIT_FAILURE, "%s: byte %zu of %zu reached rank %d wrong", row, offset, size, bench.rank);
}

static void report(const char *row, const char *description, double value, const char *unit)
{
    if (bench.rank != 0)
        return;
    if (bench.brief)
        printf("%s %.4g %s\n", row, value, unit);
    else
        printf("%-18s %12.1f %-5s %s\n", row, value, unit, description);
    if (fflush(stdout) != 0)
        err(EXIT_FAILURE, "standard output");
}

void bench_report_time(const char *row, const char *description, double seconds)
{
    report(row, description, seconds * 1e9, "ns");
}

void bench_report_rate(const char *row, const char *description, double seconds)
{
    report(row, description, 1e-6 / seconds, "M/s");
}

void bench_report_bandwidth(const char *row, const char *description, double seconds, size_t size)
{
    report(row, description, (double)size * 1e-9 / seconds, "GB/s");
}
