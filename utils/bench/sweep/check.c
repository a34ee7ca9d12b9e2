/* Finds where a curve misbehaves. A flaw counts only if the medians and the best samples both show it, and unaligned
 * points are compared only with each other. */
#include "sweep.h"

#define DROP_MAX 0.2
#define RESOLUTION 2e-9 /* A branch or two in memcpy. */

/* The fraction by which `fast` takes less time than `slow` times `scale`. */
static double saving(const sweep_point *fast, const sweep_point *slow, double scale)
{
    if (slow->best * scale - fast->best < RESOLUTION)
        return 0;
    const double of_medians = 1 - fast->median / (slow->median * scale);
    const double of_bests = 1 - fast->best / (slow->best * scale);
    return of_medians < of_bests ? of_medians : of_bests;
}

static void check_point(sweep_results *results, const sweep_series *series, size_t index, double noise)
{
    const sweep_point *point = &series->points[index], *next = nullptr;
    sweep_finding inversion = {.curve = series->name, .flaw = SWEEP_INVERSION, .smaller = *point, .fraction = noise};
    for (const sweep_point *larger = point + 1; larger < series->points + series->count; larger++) {
        if (larger->unaligned != point->unaligned)
            continue;
        next = next ? next : larger;
        const double saved = saving(larger, point, 1);
        if (saved > inversion.fraction) {
            inversion.larger = *larger;
            inversion.fraction = saved;
        }
    }
    if (inversion.fraction > noise)
        results->findings[results->finding_count++] = inversion;
    if (!next || point->size == 0)
        return;
    const double lost = saving(point, next, (double)point->size / (double)next->size);
    if (lost > DROP_MAX)
        results->findings[results->finding_count++] = (sweep_finding){series->name, SWEEP_DROP, *point, *next, lost};
}

void sweep_check(sweep_results *results, double noise)
{
    size_t points = 0;
    for (size_t index = 0; index < results->count; index++)
        points += results->series[index].count;
    results->findings = sweep_allocate(2 * points, sizeof *results->findings);
    for (const sweep_series *series = results->series; series < results->series + results->count; series++)
        for (size_t index = 0; index < series->count; index++)
            check_point(results, series, index, noise);
}
