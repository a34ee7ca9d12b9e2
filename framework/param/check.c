/* Finds and words what is wrong with a registry's settings. */
#include "param/store.h"
#include "param/text.h"
#include "util/error.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RANGE_TEXT_MAX 512
#define ERRORS_QUOTED_MAX 4
#define SUGGESTIONS_MAX 200 /* Each costs a pass over all names. */

typedef struct checker {
    cp_params *params;
    void *texts; /* A tree of the problems so far, since one file may be read twice. */
    size_t suggestions;
    cp_status status;
} checker;

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void keep_text(void *)
{
}

__attribute__((format(printf, 3, 4))) static void report(checker *check, cp_param_severity severity, const char *format,
                                                         ...)
{
    char line[CP_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    cp_make_printable(line);
    if (check->status < 0 || tfind(line, &check->texts, compare_texts))
        return;
    const char *text = line;
    cp_param_problem *problem = cp_block_with_strings(sizeof *problem, &text, 1);
    check->status = cp_blocks_add(&check->params->problems, problem);
    if (check->status < 0)
        return;
    *problem = (cp_param_problem){severity, text};
    if (!tsearch(text, &check->texts, compare_texts))
        check->status = cp_fail_memory("the list of problems");
}

cp_status cp_params_refuse(const cp_param_spec *spec, const char *value, const char *origin, const char *fault)
{
    char range[RANGE_TEXT_MAX];
    cp_param_describe_range(spec, range, sizeof range);
    return cp_fail(CP_ERR_PARAMETER, "%s: %s = %s %s; it takes %s", origin, spec->name, cp_excerpt_of(value).text,
                   fault, range);
}

static cp_param_severity severity_of(const cp_setting *setting, cp_param_severity in_use)
{
    return setting->place.other_host || (setting->entry && setting->entry->info.inactive) ? CP_PROBLEM_DORMANT : in_use;
}

static void check_unknown(checker *check, cp_setting *setting)
{
    const cp_params *params = check->params;
    const char *name = setting->source.name;
    if (cp_names_absent_owner(params, name)) {
        setting->absent = !setting->place.other_host;
        return;
    }
    if (setting->place.layer == CP_LAYER_ENVIRONMENT && cp_names_is_conventional(params, name))
        return;
    const bool suggest = check->suggestions++ < SUGGESTIONS_MAX;
    report(check, severity_of(setting, cp_param_number(params, "strict") ? CP_PROBLEM_ERROR : CP_PROBLEM_WARNING),
           "%s: unknown parameter %s%s%s", setting->source.origin, cp_excerpt_of(name).text,
           suggest ? "; the nearest valid name is " : "", suggest ? cp_names_nearest(params, name) : "");
}

static bool same_value(const cp_param_source *a, const cp_param_source *b)
{
    return !strcmp(cp_setting_of(a)->value.text, cp_setting_of(b)->value.text);
}

/* A host section is meant to replace the general value above it, and a file to replace what it includes. */
static bool repeats(const cp_setting *later, const cp_setting *earlier)
{
    if (later->place.file)
        return later->place.file == earlier->place.file &&
               (!later->place.section || later->place.section == earlier->place.section);
    return later->place.layer == CP_LAYER_ENVIRONMENT && !same_value(&later->source, &earlier->source);
}

static void report_repeat(checker *check, const cp_setting *later, const cp_param_source *earlier)
{
    report(check, severity_of(later, CP_PROBLEM_WARNING), "%s: %s is set again; %s replaces %s from %s",
           later->source.origin, later->entry->spec.name, cp_excerpt_of(later->source.value).text,
           cp_excerpt_of(earlier->value).text, earlier->origin);
}

static void check_repeat(checker *check, const cp_setting *setting)
{
    const cp_param_source *later = &setting->source, *earlier = later->shadows;
    while (earlier && earlier->layer == later->layer && !repeats(setting, cp_setting_of(earlier)))
        earlier = earlier->shadows;
    if (earlier && earlier->layer == later->layer)
        report_repeat(check, setting, earlier);
}

/* Another host's settings are in no chain, but those of one section arrived together. */
static void check_repeat_elsewhere(checker *check, size_t index)
{
    void *const *settings = check->params->settings.items;
    const cp_setting *later = settings[index];
    while (index--) {
        const cp_setting *earlier = settings[index];
        if (earlier->place.file != later->place.file || earlier->place.section != later->place.section)
            return;
        if (earlier->entry == later->entry) {
            report_repeat(check, later, &earlier->source);
            return;
        }
    }
}

/* Text from a shell keeps every byte, also what a script with CRLF line ends or a container's file of variables left.
 */
static void check_leftovers(checker *check, const cp_setting *setting)
{
    const cp_param_source *source = &setting->source;
    const size_t length = strlen(source->value);
    if ((source->layer != CP_LAYER_ENVIRONMENT && source->layer != CP_LAYER_COMMAND_LINE) ||
        !cp_type_is_text(setting->entry->spec.type) || !length)
        return;
    const bool carriage_return = source->value[length - 1] == '\r';
    if (carriage_return || cp_is_quoted(source->value))
        report(check, severity_of(setting, CP_PROBLEM_WARNING), "%s: %s = %s keeps its %s as part of the value",
               source->origin, setting->entry->spec.name, cp_excerpt_of(source->value).text,
               carriage_return ? "carriage return" : "quotes");
}

static void check_setting(checker *check, size_t index)
{
    cp_setting *setting = check->params->settings.items[index];
    const cp_entry *entry = setting->entry;
    setting->absent = false;
    if (!entry) {
        check_unknown(check, setting);
    } else if (setting->fault) {
        cp_params_refuse(&entry->spec, setting->source.value, setting->source.origin, setting->fault);
        report(check, severity_of(setting, CP_PROBLEM_ERROR), "%s", cp_last_error());
    } else if (setting->place.for_device && (entry->spec.flags & CP_PARAM_JOB)) {
        report(check, CP_PROBLEM_ERROR, "%s: %s holds for the whole job, so set it before or in cp_init",
               setting->source.origin, entry->spec.name);
    } else if (setting->place.other_host) {
        check_repeat_elsewhere(check, index);
    } else {
        check_repeat(check, setting);
        check_leftovers(check, setting);
    }
}

/* One warning a parameter, about the highest setting that the lock defeats. */
static void check_lock(checker *check, const cp_entry *entry, bool device_only)
{
    const cp_param_source *lock = entry->info.source, *defeated = nullptr;
    if (lock->layer != CP_LAYER_OVERRIDE)
        return;
    for (const cp_param_source *source = lock; source->layer != CP_LAYER_DEFAULT; source = source->shadows) {
        if (source->layer == CP_LAYER_OVERRIDE || same_value(source, lock))
            continue;
        if (device_only && !cp_setting_of(source)->place.for_device)
            return;
        defeated = defeated ? defeated : source;
    }
    if (defeated)
        report(check, severity_of(cp_setting_of(defeated), CP_PROBLEM_WARNING),
               "%s: %s = %s is ignored; the administrator locked it to %s at %s", defeated->origin, entry->spec.name,
               cp_excerpt_of(defeated->value).text, cp_excerpt_of(lock->value).text, lock->origin);
}

static cp_status sum_up(const cp_params *params)
{
    size_t errors = 0;
    for (size_t i = 0; i < params->problems.count; i++) {
        const cp_param_problem *problem = params->problems.items[i];
        if (problem->severity == CP_PROBLEM_ERROR && ++errors <= ERRORS_QUOTED_MAX)
            cp_fail(CP_ERR_PARAMETER, "%s%s%s", errors > 1 ? cp_last_error() : "", errors > 1 ? "\n" : "",
                    problem->text);
    }
    if (errors > ERRORS_QUOTED_MAX)
        cp_fail(CP_ERR_PARAMETER, "%s\nand %zu more, which commparams_info --check lists", cp_last_error(),
                errors - ERRORS_QUOTED_MAX);
    return errors ? CP_ERR_PARAMETER : CP_OK;
}

cp_status cp_params_check_some(cp_params *params, bool device_only)
{
    checker check = {.params = params};
    cp_blocks_clear(&params->problems);
    for (size_t i = 0; i < params->faults.count; i++)
        report(&check, CP_PROBLEM_ERROR, "%s", (const char *)params->faults.items[i]);
    for (size_t i = 0; i < params->settings.count; i++) {
        const cp_setting *setting = params->settings.items[i];
        if (!device_only || setting->place.for_device)
            check_setting(&check, i);
    }
    for (size_t i = 0; i < params->entries.count; i++)
        check_lock(&check, params->entries.items[i], device_only);
    tdestroy(check.texts, keep_text);
    return check.status < 0 ? check.status : sum_up(params);
}

cp_status cp_params_check(cp_params *params)
{
    return cp_params_check_some(params, false);
}
