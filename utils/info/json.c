/* The views for scripts. */
#include "info.h"

#include <math.h>
#include <string.h>

json_t *json_value(const cp_params *params, const cp_param_info *info)
{
    const cp_param_type type = info->spec->type;
    const bool is_number = type == CP_PARAM_INTEGER || type == CP_PARAM_SIZE || type == CP_PARAM_DURATION;
    int64_t number;
    double real;
    if (type == CP_PARAM_BOOLEAN)
        return json_boolean(!strcmp(info->value, "true"));
    if (is_number && cp_params_get_number(params, info->spec->name, &number) == CP_OK && number != INT64_MAX)
        return json_integer(number);
    if (type == CP_PARAM_FRACTION && cp_params_get_real(params, info->spec->name, &real) == CP_OK && isfinite(real))
        return json_real(real);
    return json_text(info->value);
}

static void set(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value))
        must_have(nullptr);
}

static void append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value))
        must_have(nullptr);
}

static json_t *json_list(const char *commas)
{
    json_t *items = json_array();
    while (commas && *(commas += strspn(commas, ", "))) {
        const size_t length = strcspn(commas, ", ");
        json_array_append_new(items, json_stringn(commas, length));
        commas += length;
    }
    return items;
}

static json_t *json_source(const cp_param_source *source)
{
    return json_pack("{so so ss so}", "name", json_text(source->name), "value", json_text(source->value), "layer",
                     layer_name(source->layer), "origin", json_text(source->origin));
}

static json_t *json_parameter(const cp_params *params, const cp_param_info *info)
{
    const cp_param_spec *spec = info->spec;
    char range[RANGE_TEXT_MAX];
    cp_param_describe_range(spec, range, sizeof range);
    const char *const texts[][2] = {{"text", info->value},
                                    {"requested", info->requested},
                                    {"default", info->default_value},
                                    {"layer", layer_name(info->source->layer)},
                                    {"origin", info->source->origin},
                                    {"owner", info->owner},
                                    {"inactive", info->inactive},
                                    {"type", type_name(spec->type)},
                                    {"level", level_name(spec->level)},
                                    {"range", range},
                                    {"min", spec->min},
                                    {"max", spec->max},
                                    {"unit", spec->unit},
                                    {"help", spec->help}};
    json_t *object = json_pack("{ss so sb sb sb sb so so}", "name", spec->name, "value", json_value(params, info),
                               "changed", is_changed(info), "locked", is_locked(info), "wire",
                               (spec->flags & CP_PARAM_WIRE) != 0, "job_only", (spec->flags & CP_PARAM_JOB) != 0,
                               "choices", json_list(spec->choices), "synonyms", json_list(spec->synonyms));
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++)
        set(object, texts[i][0], json_text(texts[i][1]));
    json_t *chain = json_array();
    for (const cp_param_source *source = info->source; source; source = source->shadows)
        append(chain, json_source(source));
    set(object, "chain", chain);
    return object;
}

static json_t *json_component(const component_report *report)
{
    const cp_component_info *info = report->info;
    const cp_probe *probe = &report->probe;
    json_t *object = json_pack("{so ss so so so si}", "name", json_text(info->name), "state",
                               cp_component_state_text(info->state), "reason", json_text(info->reason), "summary",
                               json_text(info->summary), "file", json_text(info->file), "max_score", info->max_score);
    if (report->failure)
        set(object, "probe", json_pack("{so}", "error", json_text(report->failure)));
    else if (report->probed)
        set(object, "probe",
            json_pack("{si so so so}", "score", probe->score, "fabric", json_text(probe->fabric), "detail",
                      json_text(probe->detail), "nic", json_text(probe->nic)));
    return object;
}

static json_t *add_array(json_t *document, const char *key)
{
    json_t *array = json_array();
    set(document, key, array);
    return array;
}

static void add_settings(json_t *document, const survey *found)
{
    json_t *files = add_array(document, "files"), *parameters = add_array(document, "parameters");
    json_t *inactive = add_array(document, "inactive_settings");
    const cp_param_file *file;
    for (size_t i = 0; (file = cp_params_file(found->params, i)); i++)
        append(files, json_pack("{so ss sb}", "path", json_text(file->path), "layer", layer_name(file->layer), "read",
                                file->read));
    for (const cp_param_info **next = found->selected; *next; next++)
        append(parameters, json_parameter(found->params, *next));
    const cp_param_source *absent;
    for (size_t i = 0; (absent = cp_params_absent_setting(found->params, i)); i++)
        append(inactive, json_source(absent));
}

void show_json(const survey *found, view shown)
{
    json_t *document = json_pack("{ss}", "version", cp_version());
    if (shown != VIEW_CHECK) {
        set(document, "component_path", json_text(cp_components_path(found->components)));
        json_t *components = add_array(document, "components");
        for (size_t i = 0; i < found->report_count; i++)
            append(components, json_component(&found->reports[i]));
    }
    if (shown != VIEW_CHECK && shown != VIEW_COMPONENTS)
        add_settings(document, found);
    json_t *problems = add_array(document, "problems");
    for (size_t i = 0; i < found->problem_count; i++)
        append(problems, json_pack("{ss so}", "severity", severity_name(found->problems[i].severity), "text",
                                   json_text(found->problems[i].text)));
    print_json(document, JSON_INDENT(2));
    putchar('\n');
}
