/* Measures one curve. A machine's speed drifts, and a virtual one's cores move, so the samples are taken in passes over
 * all sizes: a slow second then costs every size one sample, and not a few sizes all of theirs. */
#include "sweep.h"

#include <stdlib.h>
#include <time.h>

#define PAGE 4096UL
#define UNALIGNED_OUT 1 /* Different, so that no head of a copy aligns both. */
#define UNALIGNED_IN 3

sweep_state sweep;

typedef struct timing {
    double elapsed, counted; /* Seconds, on the slowest rank. */
} timing;

double sweep_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare_doubles(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double sweep_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* The barrier that starts the next timing keeps all traffic away until every rank has done this. */
static void move_to(const sweep_point *point, size_t capacity)
{
    sweep.size = point->size;
    sweep.out = sweep.home + (point->unaligned ? UNALIGNED_OUT : 0);
    sweep.in = sweep.home + capacity + (point->unaligned ? UNALIGNED_IN : 0);
    sweep.slot = sweep.curve->pattern->gathers ? point->size : 0;
}

static timing time_steps(uint64_t steps)
{
    sweep.library->barrier();
    const double began = sweep_now();
    const double counted = sweep.curve->pattern->run(steps);
    const double elapsed = sweep_now() - began;
    double seconds[] = {elapsed, counted < 0 ? elapsed : counted};
    sweep.library->maximum(seconds, SWEEP_COUNT(seconds));
    sweep.steps += steps;
    return (timing){seconds[0], seconds[1]};
}

static uint64_t steps_that_fill(double seconds, uint64_t steps, double elapsed)
{
    return 1 + (uint64_t)((double)steps * seconds / elapsed);
}

static uint64_t calibrate(double seconds)
{
    for (uint64_t steps = 1;; steps *= 4) {
        const double elapsed = time_steps(steps).elapsed;
        if (elapsed > seconds / 8)
            return steps_that_fill(seconds, steps, elapsed);
    }
}

/* Seconds for one operation. `*steps` is 0 at first, and is corrected by each sample, since any estimate of it may
 * have met a stall. */
static double take_sample(uint64_t *steps, double seconds, bool verified)
{
    const sweep_pattern *pattern = sweep.curve->pattern;
    if (verified) {
        const size_t span = sweep_span(sweep.curve, sweep.size);
        sweep_renew(sweep.out, pattern->gathers ? sweep.size : span, sweep.in, span + 1);
        sweep.steps = 0;
    }
    /* Either one warms the caches for this size. */
    if (*steps == 0)
        *steps = calibrate(seconds);
    else
        time_steps(1 + *steps / 16);

    const timing taken = time_steps(*steps);
    const double operations = (double)*steps * (pattern->operations ? pattern->operations() : 1);
    *steps = steps_that_fill(seconds, *steps, taken.elapsed);
    if (verified && pattern->verify)
        pattern->verify();
    return taken.counted / operations;
}

void sweep_measure(const sweep_curve *curve, sweep_series *series, const sweep_options *options)
{
    const size_t passes = (size_t)options->samples;
    const size_t capacity = (sweep_span(curve, series->points[series->count - 1].size) / PAGE + 2) * PAGE;
    unsigned char *heap = sweep_allocate_pages(2 * capacity);
    uint64_t *steps = sweep_allocate(series->count, sizeof *steps);
    double *samples = sweep_allocate(series->count * passes, sizeof *samples);

    sweep.curve = curve;
    sweep.home = curve->driver->open(heap, 2 * capacity);
    sweep_renew(sweep.home, capacity, sweep.home + capacity, capacity);
    for (size_t pass = 0; pass < passes; pass++) {
        for (size_t index = 0; index < series->count; index++) {
            move_to(&series->points[index], capacity);
            samples[index * passes + pass] =
                take_sample(&steps[index], options->seconds / (double)passes, pass == passes - 1);
        }
    }
    curve->driver->close();

    for (size_t index = 0; index < series->count; index++) {
        series->points[index].median = sweep_median(&samples[index * passes], passes);
        series->points[index].best = samples[index * passes];
    }
    free(samples);
    free(steps);
    free(heap);
}
