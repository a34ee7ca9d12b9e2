/* Which sizes a curve is measured at. */
#include "sweep.h"

#include <ctype.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

#define SIZE_LIMIT (1UL << 30U) /* MPI counts in ints. */
#define DENSE_MAX (4UL << 20U)  /* Above it steps take milliseconds, so only powers of two are measured. */
#define RANGE_POINTS_MAX 128

typedef struct item {
    size_t least, most;
    bool is_range, unaligned;
} item;

bool sweep_parse_size(const char **text, size_t *size)
{
    static const char units[] = "KMG";
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    const unsigned long long number = strtoull(*text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : nullptr;
    const unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    if (unit)
        end += strncmp(end + 1, "iB", 2) == 0 ? 3 : 1;
    *text = end;
    *size = (size_t)number << shift;
    return number < SIZE_MAX >> shift;
}

/* Moves `*list` to the next item, or to NULL after the last. */
static item take_item(const char **list)
{
    const char *text = *list;
    const int length = (int)strcspn(text, ",");
    item taken = {};
    bool valid = sweep_parse_size(&text, &taken.least);
    taken.most = taken.least;
    taken.is_range = *text == '-';
    taken.unaligned = *text == 'u';
    text += taken.is_range || taken.unaligned;
    if (valid && taken.is_range)
        valid = sweep_parse_size(&text, &taken.most);
    if (!valid || text != *list + length || taken.least > taken.most || taken.most > SIZE_LIMIT)
        errx(SWEEP_EXIT_USAGE,
             "--sizes takes sizes up to 1G such as 8, 4K or 100u, and ranges such as 1K-1M, not '%.*s'", length, *list);
    *list = *text ? text + 1 : nullptr;
    return taken;
}

void sweep_check_sizes(const char *list)
{
    while (list)
        take_item(&list);
}

size_t sweep_span(const sweep_curve *curve, size_t size)
{
    if (curve->traits & SWEEP_STRIDED)
        return size / SWEEP_BLOCK * SWEEP_STRIDE;
    return curve->pattern->gathers ? size * (size_t)sweep.ranks : size;
}

typedef struct planner {
    const sweep_curve *curve;
    size_t granule, span_max;
    item item;
    sweep_series series;
} planner;

static void add(planner *plan, size_t size, bool unaligned)
{
    if (size < plan->item.least || size > plan->item.most)
        return;
    size -= size % plan->granule;
    if (sweep_span(plan->curve, size) <= plan->span_max)
        plan->series.points[plan->series.count++] =
            (sweep_point){.size = size, .unaligned = unaligned && size && !(plan->curve->traits & SWEEP_SUM)};
}

static void add_range(planner *plan)
{
    const bool sparse = plan->curve->pattern->sparse;
    add(plan, 0, false);
    for (size_t power = plan->granule; power <= plan->item.most; power *= sparse ? 8 : 2) {
        add(plan, power, false);
        if (sparse || power > DENSE_MAX)
            continue;
        add(plan, power - plan->granule, false);
        add(plan, power + plan->granule, false);
        if (power >= 8 * plan->granule)
            add(plan, power + power / 2 + plan->granule, true);
    }
}

static int compare_points(const void *left, const void *right)
{
    const sweep_point *a = left, *b = right;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size) : a->unaligned - b->unaligned;
}

static void sort_and_drop_repeats(sweep_series *series)
{
    size_t kept = 0;
    qsort(series->points, series->count, sizeof *series->points, compare_points);
    for (size_t index = 0; index < series->count; index++)
        if (kept == 0 || compare_points(&series->points[kept - 1], &series->points[index]) != 0)
            series->points[kept++] = series->points[index];
    series->count = kept;
}

sweep_series sweep_plan(const sweep_curve *curve, const char *list, size_t memory)
{
    planner plan = {.curve = curve,
                    .granule = curve->traits & SWEEP_STRIDED ? SWEEP_BLOCK
                               : curve->traits & SWEEP_SUM   ? SWEEP_WORD
                                                             : 1,
                    .span_max = memory / 2 / (size_t)sweep.ranks,
                    .series = {.name = curve->name, .twin = curve->twin}};
    if (curve->pattern->sizeless)
        list = "0";
    size_t items = 0;
    for (const char *rest = list; rest; items++)
        take_item(&rest);
    plan.series.points = sweep_allocate(items * RANGE_POINTS_MAX, sizeof(sweep_point));
    while (list) {
        plan.item = take_item(&list);
        if (plan.item.is_range)
            add_range(&plan);
        else
            add(&plan, plan.item.least, plan.item.unaligned);
    }
    sort_and_drop_repeats(&plan.series);
    return plan.series;
}
