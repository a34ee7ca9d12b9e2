/* Tunes one knob after another, each with the winners before it in force. Every rank sees the same times, and so makes
 * the same choices. */
#include "tune.h"

#include "../curves/curves.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define VALUES_MAX 10
#define SETTING_MAX 128
#define GAIN_MIN 0.02 /* Of the time, over all points of a knob. */

typedef struct knob {
    const char *name;
    const char *component; /* NULL for any. */
    const char *sizes;     /* Those that it decides. */
    const char *values[VALUES_MAX];
    bool only_rises;
} knob;

static const knob knobs[] = {
    {.name = "shm_staging", .component = "shm", .sizes = "256K,1M,4M", .values = {"auto", "never", "always"}},
    {.name = "vmi_small_message_boundary",
     .component = "vmi_compat",
     .sizes = "12K,24K,48K,96K",
     .values = {"8KiB", "16KiB", "32KiB", "64KiB", "128KiB"}},
    {.name = "rendezvous_min",
     .sizes = "24K,48K,96K,192K,384K,768K,1536K,3M",
     .values = {"0", "16KiB", "32KiB", "64KiB", "128KiB", "256KiB", "512KiB", "1MiB", "2MiB", "4MiB"}},
    /* A lower eager_max would refuse replies that programs send today. */
    {.name = "eager_max",
     .sizes = "3K,6K,12K,24K,48K",
     .values = {"4KiB", "8KiB", "16KiB", "32KiB", "64KiB"},
     .only_rises = true},
};

static const char *const judged_curves[] = {"am_latency", "am_bandwidth", "tag_latency", "tag_bandwidth"};

/* The winners so far, and after them the value on trial. */
static char settings[SWEEP_COUNT(knobs)][SETTING_MAX];
static const char *setting_list[SWEEP_COUNT(settings) + 1];
static size_t settled;

/* Rank 0's verdict holds for both, whose parameters and file systems may differ. */
static bool agree(bool verdict)
{
    bench_check(cp_broadcast(bench.device, &verdict, sizeof verdict, 0));
    return verdict;
}

static const cp_param_info *present(const char *name)
{
    const cp_param_info *info = cp_params_find(cp_device_params(bench.device), name);
    if (!info)
        bench_fail();
    return info;
}

/* NULL stands for the value that the job has now. */
static void put_on_trial(const knob *tuned, const char *value)
{
    snprintf(settings[settled], SETTING_MAX, "%s=%s", tuned->name, value ? value : present(tuned->name)->value);
    setting_list[settled] = settings[settled];
    setting_list[settled + 1] = nullptr;
    curve.settings = setting_list;
}

static const sweep_curve *find_curve(const char *name)
{
    const sweep_curve *found = curve_library.curves;
    while (strcmp(found->name, name) != 0)
        found++;
    return found;
}

/* The geometric mean of one sample of each point, so that small sizes weigh as much as large ones. */
static double try_value(const knob *tuned, const char *value, const sweep_options *options)
{
    const sweep_options one_pass = {.seconds = options->seconds / options->samples, .samples = 1};
    double logarithms = 0;
    size_t points = 0;
    put_on_trial(tuned, value);
    for (size_t index = 0; index < SWEEP_COUNT(judged_curves); index++) {
        const sweep_curve *judged = find_curve(judged_curves[index]);
        sweep_series series = sweep_plan(judged, tuned->sizes, SIZE_MAX);
        sweep_measure(judged, &series, &one_pass);
        for (size_t point = 0; point < series.count; point++, points++)
            logarithms += log(series.points[point].median);
        free(series.points);
    }
    return exp(logarithms / (double)points);
}

static bool is_candidate(const knob *tuned, const char *value)
{
    const char *name = tuned->name;
    if (!value || strcmp(value, present(name)->value) == 0)
        return false;
    if (!tuned->only_rises)
        return true;
    int64_t now;
    size_t size;
    bench_check(cp_params_get_number(cp_device_params(bench.device), name, &now));
    return sweep_parse_size(&value, &size) && size > (size_t)now;
}

/* The fraction of time that the value saves. Each sample is set against one of the present value taken just before, and
 * a value that loses more than one such pair in five saves nothing. */
static double gain_of(const knob *tuned, const char *value, const sweep_options *options)
{
    const size_t pairs = (size_t)options->samples;
    double *gains = sweep_allocate(pairs, sizeof *gains);
    size_t lost = 0;
    for (size_t pair = 0; pair < pairs && lost <= pairs / 5; pair++) {
        const double before = try_value(tuned, nullptr, options);
        gains[pair] = 1 - try_value(tuned, value, options) / before;
        lost += gains[pair] <= 0;
    }
    const double gain = lost <= pairs / 5 ? sweep_median(gains, pairs) : 0;
    free(gains);
    return gain;
}

static void tune_knob(const knob *tuned, const sweep_options *options, FILE *text)
{
    const char *winner = nullptr;
    double best_gain = GAIN_MIN;
    for (size_t index = 0; index < VALUES_MAX; index++) {
        const char *value = tuned->values[index];
        if (!agree(is_candidate(tuned, value)))
            continue;
        char trial[SETTING_MAX];
        snprintf(trial, sizeof trial, "%s = %s", tuned->name, value);
        sweep_progress(trial, (size_t)(tuned - knobs), SWEEP_COUNT(knobs));
        const double gain = gain_of(tuned, value, options);
        if (gain > best_gain) {
            best_gain = gain;
            winner = value;
        }
    }
    sweep_progress_clear();
    if (winner)
        fprintf(text, "\n# %.0f%% less time than with %s, at %s.\n", best_gain * 100, present(tuned->name)->value,
                tuned->sizes);
    else
        fprintf(text, "\n# No other value was reliably faster at %s.\n", tuned->sizes);
    fprintf(text, "%s = %s\n", tuned->name, winner ? winner : present(tuned->name)->value);
    put_on_trial(tuned, winner);
    settled++;
}

static char *search(const sweep_options *options, const sweep_results *job, const char *component)
{
    char *contents;
    size_t length;
    FILE *text = open_memstream(&contents, &length);
    if (!text)
        err(EXIT_FAILURE, "cannot allocate the parameter file");
    fprintf(text, TUNE_SIGNATURE "# %s; %s.\n", job->library, job->route);
    for (const knob *tuned = knobs; tuned < knobs + SWEEP_COUNT(knobs); tuned++) {
        if (tuned->component && strcmp(tuned->component, component) != 0)
            continue;
        if (agree(present(tuned->name)->source->layer == CP_LAYER_OVERRIDE))
            fprintf(text, "\n# The administrator has locked %s.\n", tuned->name);
        else
            tune_knob(tuned, options, text);
    }
    if (fclose(text) != 0)
        err(EXIT_FAILURE, "cannot allocate the parameter file");
    return contents;
}

int tune_run(const sweep_options *options, const sweep_results *job, const char *component)
{
    const char *path = options->word_count ? options->words[0] : nullptr;
    if (bench.ranks != 2) {
        if (bench.rank == 0)
            warnx("--tune needs 2 ranks, not %d: run `commparams_run -n 2 commparams_bench --tune`", bench.ranks);
        return SWEEP_EXIT_USAGE;
    }
    if (!agree(bench.rank != 0 || !path || tune_may_write(path)))
        return EXIT_FAILURE;
    char *contents = search(options, job, component);
    bool written = true;
    if (bench.rank == 0) {
        written = !path || tune_write(path, contents);
        fputs(contents, stdout);
        sweep_flush();
    }
    free(contents);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}
