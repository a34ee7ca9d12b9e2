/* Results as a table and as CSV, a curve at a time. JSON is one document, so for it these print nothing. */
#include "sweep.h"

#include <err.h>
#include <stdlib.h>

void sweep_flush(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "standard output");
}

void sweep_print_heading(const sweep_results *results, sweep_format format)
{
    if (format == SWEEP_CSV)
        puts("curve,ranks,bytes,aligned,median_ns,best_ns,median_gb_s,best_gb_s");
    else if (format == SWEEP_TABLE)
        printf("%s, %d rank%s%s%s\n", results->library, results->ranks, results->ranks == 1 ? "" : "s",
               *results->route ? "; " : "", results->route);
    sweep_flush();
}

static const char *mark(const sweep_point *point)
{
    return point->unaligned ? "u" : "";
}

void sweep_print_series(const sweep_results *results, const sweep_series *series, sweep_format format)
{
    if (format == SWEEP_TABLE)
        printf("\n%s\n%10s  %13s %13s %12s %10s\n", series->name, "bytes", "median ns", "best ns", "median GB/s",
               "best GB/s");
    for (const sweep_point *point = series->points; point < series->points + series->count; point++) {
        const double median = point->median * 1e9, best = point->best * 1e9, size = (double)point->size;
        if (format == SWEEP_TABLE)
            printf("%10zu%1s %13.1f %13.1f %12.3f %10.3f\n", point->size, mark(point), median, best, size / median,
                   size / best);
        else if (format == SWEEP_CSV)
            printf("%s,%d,%zu,%s,%.2f,%.2f,%.5g,%.5g\n", series->name, results->ranks, point->size,
                   point->unaligned ? "false" : "true", median, best, size / median, size / best);
    }
    sweep_flush();
}

void sweep_print_findings(const sweep_results *results, FILE *stream)
{
    fprintf(stream, "\n%zu finding%s\n", results->finding_count, results->finding_count == 1 ? "" : "s");
    for (const sweep_finding *it = results->findings; it < results->findings + results->finding_count; it++)
        fprintf(stream, "%s: %s by %.0f%% from %zu%s to %zu%s bytes (%.1f to %.1f ns)\n", it->curve,
                it->flaw == SWEEP_DROP ? "throughput drops" : "time falls", it->fraction * 100, it->smaller.size,
                mark(&it->smaller), it->larger.size, mark(&it->larger), it->smaller.median * 1e9,
                it->larger.median * 1e9);
    sweep_flush();
}
