#include "plugin/components.h"

#include "param/registry.h"
#include "param/text.h"
#include "plugin/discover.h"
#include "util/base.h"
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- The `components` parameter ---- */

#define SEPARATORS ", \t"

typedef struct name_list {
    bool excludes;
    const char *name; /* The current one, of `length` bytes. */
    size_t length;
} name_list;

static name_list listed_names(const cp_params *params)
{
    const char *text = cp_param_text(params, "components");
    text += strspn(text, " \t");
    return (name_list){.excludes = *text == '^', .name = text + strspn(text, "^")};
}

static bool next_name(name_list *list)
{
    list->name += list->length;
    list->name += strspn(list->name, SEPARATORS);
    list->length = strcspn(list->name, SEPARATORS);
    return list->length;
}

static bool same_name(const char *whole, const char *name, size_t length)
{
    size_t same = 0;
    while (same < length && whole[same] == cp_ascii_lower(name[same]))
        same++;
    return same == length && !whole[length];
}

/* In any letter case. */
static bool is_name(const name_list *list)
{
    char lower[CP_NAME_MAX] = "";
    for (size_t i = 0; i < list->length && i < sizeof lower - 1; i++)
        lower[i] = cp_ascii_lower(list->name[i]);
    return cp_component_name_valid(lower, list->length);
}

static bool list_has(name_list list, const char *name)
{
    while (next_name(&list))
        if (same_name(name, list.name, list.length))
            return true;
    return false;
}

bool cp_plugin_demanded(const cp_plugin *plugin, const cp_params *params)
{
    const name_list list = listed_names(params);
    return !list.excludes && list_has(list, plugin->name);
}

static bool allowed(const cp_plugin *plugin, const cp_params *params)
{
    name_list list = listed_names(params);
    return list_has(list, plugin->name) ? !list.excludes : list.excludes || !next_name(&list);
}

/* ---- States ---- */

static cp_component_state state_under(const cp_plugin *plugin, const cp_params *params, const char **reason)
{
    *reason = nullptr;
    if (!plugin->file) {
        *reason = "not installed";
        return CP_COMPONENT_MISSING;
    }
    if (!allowed(plugin, params)) {
        *reason = "left out by `components`";
        return CP_COMPONENT_EXCLUDED;
    }
    if (plugin->load_error) {
        *reason = plugin->load_error;
        return CP_COMPONENT_BROKEN;
    }
    if (!cp_plugin_enabled(plugin, params)) {
        *reason = "its `enable` parameter is false";
        return CP_COMPONENT_DISABLED;
    }
    return CP_COMPONENT_AVAILABLE;
}

const char *cp_plugin_withheld(const cp_plugin *plugin, const cp_params *params)
{
    const char *reason;
    state_under(plugin, params, &reason);
    return reason;
}

const char *cp_component_state_text(cp_component_state state)
{
    static const char *const texts[] = {"available", "disabled", "excluded", "broken", "missing"};
    return (size_t)state < CP_COUNT(texts) ? texts[state] : "unknown";
}

static void describe(cp_plugin *plugin, const cp_params *params)
{
    const cp_component *descriptor = plugin->descriptor;
    const char *reason;
    const cp_component_state state = state_under(plugin, params, &reason);
    plugin->info = (cp_component_info){
        .name = plugin->name,
        .file = plugin->file ? plugin->file : "",
        .summary = descriptor && descriptor->summary ? descriptor->summary : "",
        .state = state,
        .reason = reason ? reason : "",
        .max_score = descriptor ? descriptor->max_score : 0,
        .neighbours_only = descriptor && descriptor->neighbours_only,
        .has_backend = descriptor && !descriptor->ops,
    };
}

/* ---- Problems ---- */

cp_status cp_components_complain(cp_components *components, cp_param_severity severity, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return cp_fail_memory("a message");
    cp_param_problem *problems = reallocarray(components->problems, components->problem_count + 1, sizeof *problems);
    if (!problems) {
        free(text);
        return cp_fail_memory("a message");
    }
    components->problems = problems;
    problems[components->problem_count++] = (cp_param_problem){.severity = severity, .text = text};
    return CP_OK;
}

static cp_status fail_not_found(const cp_components *components, const name_list *list, const char *origin)
{
    char found[CP_ERROR_MAX / 4] = "";
    for (size_t i = 0, used = 0; i < components->count && used < sizeof found; i++)
        if (components->plugins[i].file)
            used += (size_t)snprintf(found + used, sizeof found - used, "%s%s", used ? ", " : "",
                                     components->plugins[i].name);
    return cp_fail(CP_ERR_PARAMETER,
                   "%s: components asks for %.*s, but there is no " CP_PLUGIN_PREFIX "%.*s" CP_PLUGIN_SUFFIX
                   " in %s (installed: %s)",
                   origin, (int)list->length, list->name, (int)list->length, list->name, cp_components_path(components),
                   found[0] ? found : "none");
}

/* Whether the list's current name can be honoured. */
static cp_status check_name(const cp_components *components, const name_list *list)
{
    const char *origin = cp_params_find(components->params, "components")->source->origin;
    if (!is_name(list))
        return cp_fail(CP_ERR_PARAMETER, "%s: \"%.*s\" in components is no component's name%s", origin,
                       (int)list->length, list->name,
                       memchr(list->name, '^', list->length) ? "; ^ negates the whole list, and must come first" : "");
    if (list->excludes || same_name("self", list->name, list->length))
        return CP_OK;
    const cp_plugin *plugin = cp_components_named(components, list->name, list->length);
    if (!plugin || !plugin->file)
        return fail_not_found(components, list, origin);
    if (plugin->descriptor)
        return CP_OK;
    return cp_fail(CP_ERR_PARAMETER, "%s: components asks for %s, which is broken: %s", origin, plugin->name,
                   plugin->load_error);
}

static cp_status list_problems(cp_components *components)
{
    const cp_params *params = components->params;
    cp_status status = CP_OK;
    for (name_list list = listed_names(params); status == CP_OK && next_name(&list);)
        if (check_name(components, &list) < 0)
            status = cp_components_complain(components, CP_PROBLEM_ERROR, "%s", cp_last_error());
    for (size_t i = 0; i < components->count && status == CP_OK; i++) {
        const cp_plugin *plugin = &components->plugins[i];
        if (plugin->load_error && !cp_plugin_demanded(plugin, params))
            status = cp_components_complain(components, CP_PROBLEM_WARNING, "skipping the component %s: %s",
                                            plugin->name, plugin->load_error);
    }
    return status;
}

cp_status cp_components_check(cp_components *components)
{
    if (!components)
        return cp_fail(CP_ERR_ARGUMENT, "cp_components_check: `components` is NULL");
    cp_status status = cp_params_check(components->params);
    for (size_t i = 0; i < components->problem_count; i++) {
        const cp_param_problem *problem = &components->problems[i];
        if (problem->severity == CP_PROBLEM_ERROR)
            status = status < 0 ? cp_fail(status, "%s; %s", cp_last_error(), problem->text)
                                : cp_fail(CP_ERR_PARAMETER, "%s", problem->text);
    }
    return status;
}

cp_status cp_components_check_device(const cp_components *components, cp_params *params)
{
    cp_status status = CP_OK;
    bool activated = false;
    for (size_t i = 0; i < components->count && status == CP_OK; i++) {
        const cp_plugin *plugin = &components->plugins[i];
        const char *reason = cp_plugin_withheld(plugin, params);
        const bool offered_by_job = plugin->info.state == CP_COMPONENT_AVAILABLE;
        if (offered_by_job != !reason)
            status = cp_params_deactivate(params, plugin->name, reason);
        activated |= !offered_by_job && !reason;
    }
    /* The job did not check the settings of a component that only this device uses. */
    return status == CP_OK && activated ? cp_params_check(params) : status;
}

/* ---- Loading ---- */

cp_plugin *cp_components_named(const cp_components *components, const char *name, size_t length)
{
    for (size_t i = 0; i < components->count; i++)
        if (same_name(components->plugins[i].name, name, length))
            return &components->plugins[i];
    return nullptr;
}

static cp_status add_missing(cp_components *components)
{
    cp_status status = CP_OK;
    for (name_list list = listed_names(components->params); status == CP_OK && !list.excludes && next_name(&list);)
        if (is_name(&list) && !same_name("self", list.name, list.length) &&
            !cp_components_named(components, list.name, list.length))
            status = cp_discover_add(components, list.name, list.length);
    return status;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const cp_plugin *)a)->name, ((const cp_plugin *)b)->name);
}

static cp_status load_allowed(cp_components *components)
{
    cp_params *params = components->params;
    if (components->count)
        qsort(components->plugins, components->count, sizeof *components->plugins, compare_names);
    cp_status status = CP_OK;
    for (size_t i = 0; i < components->count && status == CP_OK; i++) {
        cp_plugin *plugin = &components->plugins[i];
        if (plugin->file && allowed(plugin, params))
            status = cp_plugin_load(plugin, params);
        describe(plugin, params);
        if (status == CP_OK)
            status = cp_params_deactivate(params, plugin->name, cp_plugin_withheld(plugin, params));
    }
    return status;
}

cp_status cp_components_load(cp_params *params, cp_components **components)
{
    if (!params || !components)
        return cp_fail(CP_ERR_ARGUMENT, "cp_components_load: an argument is NULL");
    *components = nullptr;
    cp_components *made = calloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory("the list of components");
    made->params = params;
    cp_status status = cp_params_load(params);
    if (status == CP_OK)
        status = cp_discover(made);
    if (status == CP_OK)
        status = add_missing(made);
    if (status == CP_OK)
        status = load_allowed(made);
    if (status == CP_OK)
        status = list_problems(made);
    if (status == CP_OK)
        *components = made;
    else
        cp_components_destroy(made);
    return status;
}

void cp_components_destroy(cp_components *components)
{
    if (!components)
        return;
    for (size_t i = 0; i < components->count; i++)
        cp_plugin_free(&components->plugins[i]);
    for (size_t i = 0; i < components->problem_count; i++)
        free((char *)components->problems[i].text);
    free(components->plugins);
    free(components->problems);
    free(components->path);
    free(components);
}

const cp_component_info *cp_components_at(const cp_components *components, size_t index)
{
    return components && index < components->count ? &components->plugins[index].info : nullptr;
}

const cp_param_problem *cp_components_problem(const cp_components *components, size_t index)
{
    return components && index < components->problem_count ? &components->problems[index] : nullptr;
}

const char *cp_components_path(const cp_components *components)
{
    return components && components->path ? components->path : "";
}
