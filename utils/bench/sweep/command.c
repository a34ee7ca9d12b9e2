/* From the options to the output: chooses the curves, and has them measured or read, checked and printed. */
#include "sweep.h"

#include <err.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdlib.h>

static bool is_named(const sweep_options *options, const char *name)
{
    for (size_t index = 0; index < options->word_count; index++)
        if (fnmatch(options->words[index], name, 0) == 0)
            return true;
    return options->word_count == 0;
}

static bool suits_rank_count(const sweep_curve *curve)
{
    return sweep.ranks == 2 || (sweep.ranks > 2 && curve->pattern->any_ranks);
}

static bool names_a_curve(const char *word, bool that_suits)
{
    for (size_t index = 0; index < sweep.library->curve_count; index++) {
        const sweep_curve *curve = &sweep.library->curves[index];
        if (fnmatch(word, curve->name, 0) == 0 && (!that_suits || suits_rank_count(curve)))
            return true;
    }
    return false;
}

/* Prints what follows the last curve, frees the results and returns the exit status. */
static int conclude(sweep_results *results, const sweep_options *options)
{
    if (options->check && sweep.rank == 0) {
        sweep_check(results, options->noise);
        sweep_print_findings(results, options->format == SWEEP_TABLE ? stdout : stderr);
    }
    if (options->format == SWEEP_JSON && sweep.rank == 0)
        sweep_print_json(results);
    for (size_t index = 0; index < results->count; index++)
        free(results->series[index].points);
    free(results->series);
    free(results->findings);
    return results->finding_count ? SWEEP_EXIT_FINDINGS : EXIT_SUCCESS;
}

static int print_saved(const sweep_options *options)
{
    sweep_results results = {};
    json_t *document = sweep_read_json(options->saved, &results);
    size_t kept = 0;
    for (size_t index = 0; index < results.count; index++) {
        if (is_named(options, results.series[index].name))
            results.series[kept++] = results.series[index];
        else
            free(results.series[index].points);
    }
    results.count = kept;
    if (kept == 0)
        errx(SWEEP_EXIT_USAGE, "%s has no such curve", options->saved);
    sweep_print_heading(&results, options->format);
    for (size_t index = 0; index < results.count; index++)
        sweep_print_series(&results, &results.series[index], options->format);
    const int status = conclude(&results, options);
    json_decref(document);
    return status;
}

static void print_list(const sweep_options *options)
{
    json_t *list = json_array();
    for (size_t index = 0; index < sweep.library->curve_count; index++) {
        const sweep_curve *curve = &sweep.library->curves[index];
        const bool any_ranks = curve->pattern->any_ranks;
        if (!is_named(options, curve->name))
            continue;
        if (options->format == SWEEP_JSON)
            json_array_append_new(list, json_pack("{s:s, s:s*, s:b, s:s}", "name", curve->name, "twin", curve->twin,
                                                  "any_ranks", any_ranks, "summary", curve->summary));
        else
            printf(options->format == SWEEP_CSV ? "%s,%s,\"%s\"\n" : "%-28s %-3s %s\n", curve->name,
                   any_ranks ? "2+" : "2", curve->summary);
    }
    if (options->format == SWEEP_JSON)
        sweep_dump(list);
    json_decref(list);
    sweep_flush();
}

void sweep_before_job(const sweep_options *options)
{
    if (options->saved)
        exit(print_saved(options));
    for (size_t index = 0; index < options->word_count; index++)
        if (!names_a_curve(options->words[index], false))
            errx(SWEEP_EXIT_USAGE, "there is no curve '%s'; --list prints them", options->words[index]);
    if (options->list) {
        print_list(options);
        exit(EXIT_SUCCESS);
    }
}

static bool can_run(const sweep_options *options)
{
    if (sweep.ranks < 2) {
        warnx("a sweep needs at least 2 ranks: start it with a launcher");
        return false;
    }
    for (size_t index = 0; index < options->word_count; index++) {
        if (names_a_curve(options->words[index], true))
            continue;
        if (sweep.rank == 0)
            warnx("the curve '%s' needs 2 ranks, not %d", options->words[index], sweep.ranks);
        return false;
    }
    return true;
}

/* Fills `chosen` and the series of `results` alike. */
static void plan_curves(const sweep_options *options, const sweep_curve **chosen, sweep_results *results)
{
    for (size_t index = 0; index < sweep.library->curve_count; index++) {
        const sweep_curve *curve = &sweep.library->curves[index];
        if (!is_named(options, curve->name) || !suits_rank_count(curve))
            continue;
        const sweep_series series = sweep_plan(curve, options->sizes, options->memory);
        if (series.count > 0) {
            chosen[results->count] = curve;
            results->series[results->count++] = series;
            continue;
        }
        if (sweep.rank == 0)
            warnx("%s is left out: --sizes has no size for it that fits --memory", curve->name);
        free(series.points);
    }
}

int sweep_run(const sweep_options *options, const char *library, const char *route)
{
    if (!can_run(options))
        return SWEEP_EXIT_USAGE;
    const size_t most = sweep.library->curve_count;
    const sweep_curve **chosen = (const sweep_curve **)sweep_allocate(most, sizeof(const sweep_curve *));
    sweep_results results = {
        .library = library, .route = route, .ranks = sweep.ranks, .series = sweep_allocate(most, sizeof(sweep_series))};
    plan_curves(options, chosen, &results);
    if (results.count == 0) {
        free(results.series);
        free((void *)chosen);
        return SWEEP_EXIT_USAGE;
    }
    if (sweep.rank == 0)
        sweep_print_heading(&results, options->format);
    for (size_t index = 0; index < results.count; index++) {
        sweep_progress(chosen[index]->name, index, results.count);
        sweep_measure(chosen[index], &results.series[index], options);
        sweep_progress_clear();
        if (sweep.rank == 0)
            sweep_print_series(&results, &results.series[index], options->format);
    }
    free((void *)chosen);
    return conclude(&results, options);
}
