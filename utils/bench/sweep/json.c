/* Results as JSON, and back. */
#include "sweep.h"

#include <err.h>
#include <jansson.h>
#include <stdlib.h>

void sweep_dump(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
    putchar('\n');
    sweep_flush();
}

void sweep_print_document(const sweep_results *job, json_t *body)
{
    json_t *document = json_pack("{s:s, s:s, s:i}", "library", job->library, "route", job->route, "ranks", job->ranks);
    if (json_object_update(document, body) != 0)
        errx(EXIT_FAILURE, "cannot build the JSON document");
    sweep_dump(document);
    json_decref(document);
    json_decref(body);
}

static json_t *pack_point(const sweep_point *point)
{
    return json_pack("{s:I, s:b, s:f, s:f}", "bytes", (json_int_t)point->size, "aligned", !point->unaligned,
                     "median_ns", point->median * 1e9, "best_ns", point->best * 1e9);
}

static json_t *pack_series(const sweep_series *series)
{
    json_t *points = json_array();
    for (size_t index = 0; index < series->count; index++)
        json_array_append_new(points, pack_point(&series->points[index]));
    return json_pack("{s:s, s:s*, s:o}", "name", series->name, "twin", series->twin, "points", points);
}

static json_t *pack_finding(const sweep_finding *finding)
{
    return json_pack("{s:s, s:s, s:f, s:o, s:o}", "curve", finding->curve, "kind",
                     finding->flaw == SWEEP_DROP ? "drop" : "inversion", "percent", finding->fraction * 100, "smaller",
                     pack_point(&finding->smaller), "larger", pack_point(&finding->larger));
}

void sweep_print_json(const sweep_results *results)
{
    json_t *curves = json_array(), *findings = results->findings ? json_array() : nullptr;
    for (size_t index = 0; index < results->count; index++)
        json_array_append_new(curves, pack_series(&results->series[index]));
    for (size_t index = 0; findings && index < results->finding_count; index++)
        json_array_append_new(findings, pack_finding(&results->findings[index]));
    sweep_print_document(results, json_pack("{s:o, s:o*}", "curves", curves, "findings", findings));
}

[[noreturn]] static void refuse(const char *path, const char *reason)
{
    errx(EXIT_FAILURE, "cannot read results from %s: %s", path, reason);
}

static sweep_point unpack_point(const char *path, json_t *object)
{
    json_error_t error;
    json_int_t size;
    int aligned;
    double median, best;
    if (json_unpack_ex(object, &error, 0, "{s:I, s:b, s:F, s:F}", "bytes", &size, "aligned", &aligned, "median_ns",
                       &median, "best_ns", &best) != 0)
        refuse(path, error.text);
    if (size < 0 || median <= 0 || best <= 0)
        refuse(path, "a size is negative, or a time is not positive");
    return (sweep_point){.size = (size_t)size, .unaligned = !aligned, .median = median / 1e9, .best = best / 1e9};
}

static sweep_series unpack_series(const char *path, json_t *object)
{
    json_error_t error;
    json_t *points;
    sweep_series series = {};
    if (json_unpack_ex(object, &error, 0, "{s:s, s?s, s:o}", "name", &series.name, "twin", &series.twin, "points",
                       &points) != 0)
        refuse(path, error.text);
    if (!json_is_array(points))
        refuse(path, "'points' is not an array");
    series.count = json_array_size(points);
    series.points = sweep_allocate(series.count, sizeof *series.points);
    for (size_t index = 0; index < series.count; index++) {
        series.points[index] = unpack_point(path, json_array_get(points, index));
        if (index > 0 && series.points[index].size < series.points[index - 1].size)
            refuse(path, "the sizes of a curve do not rise");
    }
    return series;
}

json_t *sweep_read_json(const char *path, sweep_results *results)
{
    json_error_t error;
    json_t *curves, *document = json_load_file(path, 0, &error);
    if (!document || json_unpack_ex(document, &error, 0, "{s:s, s:s, s:i, s:o}", "library", &results->library, "route",
                                    &results->route, "ranks", &results->ranks, "curves", &curves) != 0)
        refuse(path, error.text);
    if (!json_is_array(curves))
        refuse(path, "'curves' is not an array");
    results->count = json_array_size(curves);
    results->series = sweep_allocate(results->count, sizeof *results->series);
    for (size_t index = 0; index < results->count; index++)
        results->series[index] = unpack_series(path, json_array_get(curves, index));
    return document;
}
