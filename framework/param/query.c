/* Reads a registry. */
#include "param/store.h"
#include "util/error.h"

static const cp_value *value_of(const cp_entry *entry)
{
    static char no_text[] = "";
    static const cp_value nothing = {.text = no_text};
    if (!entry)
        return &nothing;
    return entry->effective.text ? &entry->effective : &cp_setting_of(entry->info.source)->value;
}

int64_t cp_param_number(const cp_params *params, const char *name)
{
    return value_of(cp_names_find(params, name))->number;
}

double cp_param_real(const cp_params *params, const char *name)
{
    return value_of(cp_names_find(params, name))->real;
}

const char *cp_param_text(const cp_params *params, const char *name)
{
    return value_of(cp_names_find(params, name))->text;
}

bool cp_param_exists(const cp_params *params, const char *name)
{
    return cp_names_find(params, name);
}

/* A program that skips cp_params_check still must not get a default in place of a bad setting. */
static const cp_entry *find_sound(const cp_params *params, const char *name)
{
    const cp_entry *entry = cp_names_require(params, name);
    const cp_setting *refused = entry && !entry->info.inactive ? entry->refused : nullptr;
    if (!refused)
        return entry;
    cp_params_refuse(&entry->spec, refused->source.value, refused->source.origin, refused->fault);
    return nullptr;
}

cp_status cp_params_get_number(const cp_params *params, const char *name, int64_t *value)
{
    const cp_entry *entry = find_sound(params, name);
    if (!entry)
        return CP_ERR_PARAMETER;
    if (cp_type_is_text(entry->spec.type) || entry->spec.type == CP_PARAM_FRACTION)
        return cp_fail(CP_ERR_ARGUMENT, "%s cannot be read as a whole number", entry->spec.name);
    *value = value_of(entry)->number;
    return CP_OK;
}

cp_status cp_params_get_real(const cp_params *params, const char *name, double *value)
{
    const cp_entry *entry = find_sound(params, name);
    if (!entry)
        return CP_ERR_PARAMETER;
    if (entry->spec.type != CP_PARAM_FRACTION)
        return cp_fail(CP_ERR_ARGUMENT, "%s is not a fraction", entry->spec.name);
    *value = value_of(entry)->real;
    return CP_OK;
}

cp_status cp_params_get_text(const cp_params *params, const char *name, const char **value)
{
    const cp_entry *entry = find_sound(params, name);
    if (!entry)
        return CP_ERR_PARAMETER;
    *value = value_of(entry)->text;
    return CP_OK;
}

cp_status cp_params_set_effective_number(cp_params *params, const char *name, int64_t value)
{
    const cp_entry *entry = cp_names_require(params, name);
    if (!entry)
        return CP_ERR_PARAMETER;
    char text[CP_PARAM_VALUE_MAX + 1];
    cp_value_format(&entry->spec, &(cp_value){.number = value, .real = (double)value}, text, sizeof text);
    return cp_params_set_effective(params, name, text);
}

static const void *item_at(const cp_blocks *blocks, size_t index)
{
    return index < blocks->count ? blocks->items[index] : nullptr;
}

const cp_param_info *cp_params_at(const cp_params *params, size_t index)
{
    return item_at(&params->entries, index);
}

const cp_param_info *cp_params_find(const cp_params *params, const char *name)
{
    return (const cp_param_info *)cp_names_require(params, name);
}

const cp_param_file *cp_params_file(const cp_params *params, size_t index)
{
    return item_at(&params->files, index);
}

const cp_param_problem *cp_params_problem(const cp_params *params, size_t index)
{
    return item_at(&params->problems, index);
}

const cp_param_source *cp_params_absent_setting(const cp_params *params, size_t index)
{
    for (size_t i = 0; i < params->settings.count; i++) {
        const cp_setting *setting = params->settings.items[i];
        if (setting->absent && !index--)
            return &setting->source;
    }
    return nullptr;
}
