/* Estimates the memory of one device a rank, with a given number of ranks on the host. */
#include "info.h"

#include <math.h>
#include <stdlib.h>

/* Bytes are doubles here, so that a parameter set to inf stays infinite. */
typedef struct part {
    const char *name, *what;
    double bytes; /* For one rank. NAN where it is not known. */
    bool under_load;
} part;

enum { CORE_PARTS = 3, TOTALS = 2 };

static double core_value(const cp_params *params, const char *name)
{
    int64_t number;
    must_succeed(cp_params_get_number(params, name, &number));
    return number == INT64_MAX ? INFINITY : (double)number;
}

static void core_parts(const cp_params *params, int ranks, part parts[CORE_PARTS])
{
    const double queues = ranks * core_value(params, "num_priorities");
    const double initial = core_value(params, "credit_initial"), most = core_value(params, "credit_max");
    const double budget = core_value(params, "credit_budget"), growth = most > initial ? queues * (most - initial) : 0;
    const double backlog = core_value(params, "backlog_max") + core_value(params, "handler_backlog_max");
    parts[0] =
        (part){"credit", "received, not yet handled", queues * initial + (growth < budget ? growth : budget), true};
    parts[1] = (part){"backlog", "waiting to be sent, an endpoint", queues * backlog, true};
    parts[2] =
        (part){"rendezvous", "large payloads on their way in", core_value(params, "rendezvous_buffer_max"), true};
}

static void print_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < sizeof units / sizeof units[0]; unit++)
        bytes /= 1024;
    if (isfinite(bytes))
        printf(" %8.1f %-3s", bytes, units[unit]);
    else
        printf(" %12s", isnan(bytes) ? "unknown" : "unbounded");
}

static void print_parts(const part *parts, size_t count, int ranks)
{
    print_styled(STYLE_HEADING, "Memory for %d rank%s a host, with one device each", ranks, ranks == 1 ? "" : "s");
    printf("\n  %-12s %12s %12s\n", "", "a rank", "the host");
    for (size_t i = 0; i < count; i++) {
        print_plain("  %-12s", parts[i].name);
        print_bytes(parts[i].bytes);
        print_bytes(parts[i].bytes * ranks);
        printf("  %s%s\n", parts[i].under_load ? "at most: " : "", parts[i].what);
    }
}

static json_t *json_bytes(double bytes)
{
    return isnan(bytes)                ? json_null()
           : bytes < (double)INT64_MAX ? json_integer((json_int_t)bytes)
                                       : json_string("inf");
}

static void print_parts_as_json(const part *parts, size_t count, int ranks)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            rows, must_have(json_pack("{so so so sb}", "name", json_text(parts[i].name), "rank_bytes",
                                      json_bytes(parts[i].bytes), "host_bytes", json_bytes(parts[i].bytes * ranks),
                                      "under_load", parts[i].under_load)));
    print_json(json_pack("{si so}", "ranks", ranks, "memory", rows), JSON_INDENT(2));
    putchar('\n');
}

static part sum(const char *name, const char *what, const part *parts, size_t count, bool under_load)
{
    part total = {name, what, 0, under_load};
    for (size_t i = 0; i < count; i++)
        if (!isnan(parts[i].bytes))
            total.bytes += parts[i].bytes;
    return total;
}

void show_memory(const survey *found, int ranks, bool json)
{
    part *parts = must_have(calloc(found->report_count + CORE_PARTS + TOTALS, sizeof *parts));
    size_t count = 0;
    for (size_t i = 0; i < found->report_count; i++) {
        const cp_component_info *info = found->reports[i].info;
        if (info->state != CP_COMPONENT_AVAILABLE)
            continue;
        size_t bytes = 0;
        const cp_status status = cp_components_memory(found->components, info->name, ranks, &bytes);
        if (status != CP_ERR_UNSUPPORTED)
            must_succeed(status);
        parts[count++] = (part){info->name, "the component, if it is opened", status < 0 ? NAN : (double)bytes, false};
    }
    const size_t component_count = count;
    parts[count++] = sum("total", "the components that give an estimate", parts, component_count, false);
    core_parts(found->params, ranks, &parts[count]);
    count += CORE_PARTS;
    parts[count++] =
        sum("worst_case", "all of it, with every queue full", &parts[component_count], 1 + CORE_PARTS, true);
    (json ? print_parts_as_json : print_parts)(parts, count, ranks);
    free(parts);
}
