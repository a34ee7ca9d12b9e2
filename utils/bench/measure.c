/* Timing, checking and printing a row. */
#include "bench.h"

#include <err.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#define ENOUGH_SECONDS 0.025

bench_state bench;
static json_t *rows;

void bench_fail(void)
{
    errx(EXIT_FAILURE, "%s", cp_last_error());
}

cp_endpoint *bench_first_endpoint(cp_device *device)
{
    cp_endpoint *endpoint = cp_device_endpoint(device, 0);
    if (!endpoint)
        bench_check(cp_endpoint_open(device, 0, &endpoint));
    return endpoint;
}

double bench_measure(bench_step_fn *step, size_t size)
{
    /* The rounds that prove too short warm up the one that counts. */
    for (uint64_t steps = 2;; steps *= 2) {
        bench_check(cp_barrier(bench.device));
        const double began = sweep_now();
        for (uint64_t done = 0; done < steps; done++)
            step(size);
        double seconds = sweep_now() - began;
        bench_check(cp_broadcast(bench.device, &seconds, sizeof seconds, 0));
        if (seconds > ENOUGH_SECONDS)
            return seconds / (double)steps;
    }
}

void bench_prepare(size_t size)
{
    if (!bench.outgoing) {
        bench.outgoing = sweep_allocate_pages(BENCH_SIZE_MAX);
        bench.incoming = sweep_allocate_pages(BENCH_SIZE_MAX);
    }
    sweep_renew(bench.outgoing, size, bench.incoming, size);
}

void bench_verify(const char *row, size_t size)
{
    const size_t good = sweep_mismatch(bench.incoming, size, bench.peer);
    if (good < size)
        errx(EXIT_FAILURE, "%s: byte %zu of %zu reached rank %d wrong", row, good, size, bench.rank);
}

void bench_report_begin(const sweep_results *job)
{
    if (bench.format == SWEEP_JSON) {
        rows = json_array();
    } else if (bench.format == SWEEP_CSV) {
        puts("row,ranks,value,unit");
    } else if (!bench.brief) {
        sweep_print_heading(job, SWEEP_TABLE);
        putchar('\n');
    }
}

void bench_report_end(const sweep_results *job)
{
    if (bench.format == SWEEP_JSON)
        sweep_print_document(job, json_pack("{s:o}", "rows", rows));
}

static void report(const char *row, const char *description, double value, const char *unit)
{
    if (bench.rank != 0)
        return;
    if (bench.format == SWEEP_JSON)
        json_array_append_new(rows, json_pack("{s:s, s:f, s:s}", "name", row, "value", value, "unit", unit));
    else if (bench.format == SWEEP_CSV)
        printf("%s,%d,%.6g,%s\n", row, bench.ranks, value, unit);
    else if (bench.brief)
        printf("%s %.4g %s\n", row, value, unit);
    else
        printf("%-18s %12.1f %-5s %s\n", row, value, unit, description);
    sweep_flush();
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
