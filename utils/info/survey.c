/* Gathers what the views show, through the calls that a job itself makes. */
#include "info.h"

#include <ctype.h>
#include <err.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

bool is_changed(const cp_param_info *info)
{
    return strcmp(info->value, info->default_value) != 0 || strcmp(info->requested, info->default_value) != 0;
}

bool is_locked(const cp_param_info *info)
{
    return info->source->layer == CP_LAYER_OVERRIDE;
}

bool survey_has(const survey *found, cp_param_severity severity)
{
    for (size_t i = 0; i < found->problem_count; i++)
        if (found->problems[i].severity >= severity)
            return true;
    return false;
}

static void add_problem(survey *found, cp_param_severity severity, const char *text)
{
    found->problems = must_have(reallocarray(found->problems, found->problem_count + 1, sizeof *found->problems));
    found->problems[found->problem_count++] = (cp_param_problem){severity, must_have(strdup(text))};
}

static void gather_problems(survey *found)
{
    const cp_status status = cp_components_check(found->components);
    if (status != CP_ERR_PARAMETER)
        must_succeed(status);
    const cp_param_problem *problem;
    for (size_t i = 0; (problem = cp_params_problem(found->params, i)); i++)
        add_problem(found, problem->severity, problem->text);
    for (size_t i = 0; (problem = cp_components_problem(found->components, i)); i++)
        add_problem(found, problem->severity, problem->text);
}

static bool has_changes(const cp_params *params, const char *owner)
{
    const cp_param_info *info;
    for (size_t i = 0; (info = cp_params_at(params, i)); i++)
        if (!strcmp(info->owner, owner) && is_changed(info))
            return true;
    return false;
}

/* Only opening a component shows how it rounds a value. That is cheap unless it has a backend to load. */
static void probe(survey *found, component_report *report, bool asked)
{
    const cp_component_info *info = report->info;
    if (info->state != CP_COMPONENT_AVAILABLE ||
        (!asked && (info->has_backend || !has_changes(found->params, info->name))))
        return;
    if (cp_components_probe(found->components, info->name, &report->probe) >= 0) {
        report->probed = asked;
        return;
    }
    report->failure = must_have(strdup(cp_last_error()));
    char text[2 * CP_REASON_MAX];
    snprintf(text, sizeof text, "the component %s does not open: %s", info->name, report->failure);
    add_problem(found, CP_PROBLEM_WARNING, text);
}

static void gather_components(survey *found, bool probe_all)
{
    while (cp_components_at(found->components, found->report_count))
        found->report_count++;
    found->reports = must_have(calloc(found->report_count + 1, sizeof *found->reports));
    const bool settings_are_sound = !survey_has(found, CP_PROBLEM_ERROR);
    for (size_t i = 0; i < found->report_count; i++) {
        found->reports[i].info = cp_components_at(found->components, i);
        if (settings_are_sound)
            probe(found, &found->reports[i], probe_all);
    }
}

/* A pattern is a name in any spelling, the name of an owner, or a glob. */
static void select_matches(survey *found, const char *pattern, cp_param_level level)
{
    char *glob = must_have(strdup(pattern));
    bool in_brackets = false;
    for (char *letter = glob; *letter; letter++) {
        in_brackets = *letter == '[' || (in_brackets && *letter != ']');
        *letter = (char)(*letter == '-' && !in_brackets ? '_' : tolower((unsigned char)*letter));
    }
    const cp_param_info *named = cp_params_find(found->params, pattern), *info;
    bool matched = false;
    for (size_t i = 0; (info = cp_params_at(found->params, i)); i++) {
        if (info != named && fnmatch(glob, info->spec->name, 0) != 0 && strcmp(glob, info->owner) != 0)
            continue;
        matched = true;
        if (info == named || info->spec->level <= level)
            found->selected[i] = info;
    }
    free(glob);
    if (!matched && strpbrk(pattern, "*?["))
        errx(EXIT_PROBLEM, "no parameter matches %s", pattern);
    if (!matched)
        must_succeed(CP_ERR_PARAMETER);
}

static void select_parameters(survey *found, const request *asked)
{
    size_t count = 0, kept = 0;
    while (cp_params_at(found->params, count))
        count++;
    found->selected = must_have(calloc(count + 1, sizeof(const cp_param_info *)));
    if (!*asked->patterns)
        select_matches(found, "*", asked->level);
    for (char **pattern = asked->patterns; *pattern; pattern++)
        select_matches(found, *pattern, asked->level);
    for (size_t i = 0; i < count; i++)
        if (found->selected[i])
            found->selected[kept++] = found->selected[i];
    found->selected[kept] = nullptr;
}

void survey_open(survey *found, const request *asked)
{
    *found = (survey){};
    must_succeed(cp_params_create(&found->params));
    must_succeed(cp_components_load(found->params, &found->components));
    gather_problems(found);
    gather_components(found, asked->probe);
    select_parameters(found, asked);
}

void survey_close(survey *found)
{
    for (size_t i = 0; i < found->report_count; i++)
        free(found->reports[i].failure);
    for (size_t i = 0; i < found->problem_count; i++)
        free((char *)found->problems[i].text);
    free(found->reports);
    free(found->problems);
    free(found->selected);
    cp_components_destroy(found->components);
    cp_params_destroy(found->params);
}
