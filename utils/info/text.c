/* The views for people, and the dump. */
#include "info.h"

#include <stdlib.h>
#include <string.h>

static void print_heading(const char *heading)
{
    print_styled(STYLE_HEADING, "%s", heading);
    putchar('\n');
}

static void print_component(const component_report *report)
{
    const cp_component_info *info = report->info;
    const bool available = info->state == CP_COMPONENT_AVAILABLE;
    const bool failed = report->failure || info->state == CP_COMPONENT_BROKEN || info->state == CP_COMPONENT_MISSING;
    print_plain("  %-12s", info->name);
    print_styled(failed      ? STYLE_BAD
                 : available ? STYLE_GOOD
                             : STYLE_FAINT,
                 " %-11s", report->failure ? "unusable" : cp_component_state_text(info->state));
    print_plain("%s", report->failure ? report->failure : available ? info->summary : info->reason);
    putchar('\n');
    if (!report->probed)
        return;
    const cp_probe *probe = &report->probe;
    print_plain("%26sopens with score %d%s%s%s%s", "", probe->score, *probe->detail ? ", over " : "", probe->detail,
                *probe->nic ? ", on " : "", probe->nic);
    putchar('\n');
}

static void print_components(const survey *found, bool detailed)
{
    print_heading("Components");
    for (size_t i = 0; i < found->report_count; i++) {
        const cp_component_info *info = found->reports[i].info;
        print_component(&found->reports[i]);
        if (!detailed || !*info->file)
            continue;
        print_styled(STYLE_FAINT, "%26s%s", "", info->file);
        if (info->max_score)
            print_styled(STYLE_FAINT, ", score up to %d", info->max_score);
        putchar('\n');
    }
    if (detailed || !found->report_count) {
        print_plain("  %s %s", found->report_count ? "searched" : "none in", cp_components_path(found->components));
        putchar('\n');
    }
}

void show_components(const survey *found)
{
    print_components(found, true);
}

static void print_files(const cp_params *params)
{
    print_heading("Files");
    const cp_param_file *file;
    for (size_t i = 0; (file = cp_params_file(params, i)); i++) {
        print_plain("  %-14s", layer_name(file->layer));
        print_styled(file->read ? STYLE_GOOD : STYLE_FAINT, "%-10s", file->read ? "read" : "not read");
        print_plain("%s", file->path);
        putchar('\n');
    }
}

static void print_assignment(const cp_param_info *info)
{
    print_styled(STYLE_HEADING, "%s", info->spec->name);
    fputs(" = ", stdout);
    print_value(info->value);
    if (strcmp(info->value, info->requested) != 0) {
        fputs(", requested ", stdout);
        print_value(info->requested);
    }
    if (is_locked(info))
        print_styled(STYLE_BAD, ", locked");
    if (info->inactive)
        print_styled(STYLE_FAINT, ", inactive: %s", info->inactive);
}

static void print_changes(const survey *found)
{
    print_heading("Values that differ from the default");
    bool any = false;
    for (const cp_param_info **next = found->selected; *next; next++) {
        if (!is_changed(*next) && !is_locked(*next))
            continue;
        any = true;
        fputs("  ", stdout);
        print_assignment(*next);
        print_styled(STYLE_FAINT, "  (%s)", (*next)->source->origin);
        putchar('\n');
    }
    const cp_param_source *absent;
    for (size_t i = 0; (absent = cp_params_absent_setting(found->params, i)); i++) {
        any = true;
        print_plain("  %s = ", absent->name);
        print_value(absent->value);
        print_styled(STYLE_FAINT, ", inactive: its component is not loaded  (%s)", absent->origin);
        putchar('\n');
    }
    if (!any)
        puts("  none");
}

void show_summary(const survey *found)
{
    print_styled(STYLE_HEADING, "commparams %s", cp_version());
    puts("\n");
    print_components(found, false);
    putchar('\n');
    print_files(found->params);
    putchar('\n');
    print_changes(found);
    puts("\nName a parameter to see its help and layers; --all shows every one, and --help the other views.");
}

static void print_description(const char *indent, const cp_param_info *info)
{
    const cp_param_spec *spec = info->spec;
    char range[RANGE_TEXT_MAX];
    cp_param_describe_range(spec, range, sizeof range);
    const bool counts = spec->unit && spec->type == CP_PARAM_INTEGER;
    print_wrapped(indent, spec->help);
    print_plain("%sTakes %s%s%s. Type %s, level %s, owner %s.", indent, range, counts ? " " : "",
                counts ? spec->unit : "", type_name(spec->type), level_name(spec->level), info->owner);
    putchar('\n');
    if (spec->flags & CP_PARAM_WIRE)
        printf("%sAll ranks must agree on it.\n", indent);
    if (spec->flags & CP_PARAM_JOB)
        printf("%sCannot be set for one device.\n", indent);
    if (spec->synonyms) {
        print_plain("%sAlso called %s.", indent, spec->synonyms);
        putchar('\n');
    }
}

void show_parameters(const survey *found)
{
    for (const cp_param_info **next = found->selected; *next; next++) {
        const cp_param_info *info = *next;
        if (next != found->selected)
            putchar('\n');
        print_assignment(info);
        putchar('\n');
        print_description("    ", info);
        for (const cp_param_source *source = info->source; source; source = source->shadows) {
            const bool won = source == info->source;
            print_styled(won ? STYLE_GOOD : STYLE_FAINT, "    %-9s %-14s", won ? "in force" : "shadowed",
                         layer_name(source->layer));
            print_value(source->value);
            if (source->shadows)
                print_styled(STYLE_FAINT, "  (%s)", source->origin);
            putchar('\n');
        }
    }
}

static void dump_setting(const char *name, const char *value, bool applies)
{
    print_plain("%s%s = ", applies ? "" : "#", name);
    print_value(value);
    putchar('\n');
}

/* By name, and then so that the one that would win comes last. */
typedef struct absent_setting {
    const cp_param_source *source;
    size_t arrival;
} absent_setting;

static int compare_absent(const void *left, const void *right)
{
    const absent_setting *a = left, *b = right;
    int order = strcmp(a->source->name, b->source->name);
    order = order ? order : (int)a->source->layer - (int)b->source->layer;
    return order ? order : (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

static void dump_absent(const cp_params *params)
{
    absent_setting *settings = nullptr;
    size_t count = 0;
    for (const cp_param_source *source; (source = cp_params_absent_setting(params, count)); count++) {
        settings = must_have(reallocarray(settings, count + 1, sizeof *settings));
        settings[count] = (absent_setting){source, count};
    }
    if (count)
        qsort(settings, count, sizeof *settings, compare_absent);
    for (size_t i = 0; i < count; i++) {
        const cp_param_source *source = settings[i].source;
        if (i + 1 < count && !strcmp(source->name, settings[i + 1].source->name))
            continue;
        printf("\n# For a component that is not loaded. From %s.\n", source->origin);
        const bool is_name = !source->name[strspn(source->name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
        dump_setting(source->name, source->value, is_name);
    }
    free(settings);
}

void show_dump(const survey *found, bool with_absent)
{
    printf("# Written by commparams_info %s. Parameters at their defaults are commented out.\n", cp_version());
    for (const cp_param_info **next = found->selected; *next; next++) {
        const cp_param_info *info = *next;
        const bool is_set = info->source->shadows;
        putchar('\n');
        print_description("# ", info);
        if (is_set)
            printf("# From %s.\n", info->source->origin);
        dump_setting(info->spec->name, info->requested, is_set);
    }
    if (with_absent)
        dump_absent(found->params);
}
