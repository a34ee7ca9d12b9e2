/* Keeps tables and settings, and matches the two. */
#include "param/core_params.h"
#include "param/store.h"
#include "param/text.h"
#include "util/base.h"
#include "util/error.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Matching ---- */

static int precedence(const cp_param_source *source)
{
    return 2 * (int)source->layer + cp_setting_of(source)->place.upper;
}

static void publish(cp_entry *entry)
{
    entry->info.requested = cp_setting_of(entry->info.source)->value.text;
    entry->info.value = entry->effective.text ? entry->effective.text : entry->info.requested;
}

static void clear_chain(cp_entry *entry)
{
    entry->refused = nullptr;
    entry->info.source = &entry->built_in.source;
    entry->info.default_value = entry->built_in.value.text;
    publish(entry);
}

/* Settings are bound in the order of arrival, so the later of two equals goes on top. */
static cp_status bind_setting(cp_params *params, cp_setting *setting)
{
    cp_entry *entry = cp_names_find(params, setting->source.name);
    if (!entry)
        return CP_OK;
    if (entry != setting->entry) {
        free(setting->value.text);
        const cp_status status =
            cp_value_parse(&entry->spec, setting->source.value, true, &setting->value, &setting->fault);
        setting->entry = status == CP_ERR_MEMORY ? nullptr : entry;
        if (!setting->entry)
            return status;
    }
    if (setting->place.other_host)
        return CP_OK;
    if (setting->fault) {
        entry->refused = setting;
        return CP_OK;
    }
    const cp_param_source **link = &entry->info.source;
    while (precedence(*link) > precedence(&setting->source))
        link = &((cp_param_source *)*link)->shadows;
    setting->source.shadows = *link;
    *link = &setting->source;
    if (setting->source.layer == CP_LAYER_DEFAULT)
        entry->info.default_value = setting->value.text;
    publish(entry);
    return CP_OK;
}

cp_status cp_params_resolve(cp_params *params)
{
    for (size_t i = 0; i < params->entries.count; i++)
        clear_chain(params->entries.items[i]);
    cp_status status = CP_OK;
    for (size_t i = 0; i < params->settings.count && status == CP_OK; i++)
        status = bind_setting(params, params->settings.items[i]);
    return status;
}

/* ---- Settings ---- */

cp_status cp_params_add_fault(cp_params *params, const char *format, ...)
{
    if (params->faults.count > CP_PARAM_FAULTS_MAX)
        return CP_OK;
    char text[CP_ERROR_MAX];
    if (params->faults.count == CP_PARAM_FAULTS_MAX) {
        snprintf(text, sizeof text, "stopped reading after %d errors", CP_PARAM_FAULTS_MAX);
    } else {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
    }
    return cp_blocks_add(&params->faults, strdup(text));
}

bool cp_params_is_full(const cp_params *params)
{
    return params->faults.count > CP_PARAM_FAULTS_MAX ||
           (params->faults.count && params->settings.count == CP_PARAM_SETTINGS_MAX);
}

/* Lets a program set one name any number of times in constant memory. */
static cp_status drop_superseded(cp_params *params, const char *name, const char *origin)
{
    cp_blocks *settings = &params->settings;
    for (size_t i = 0; i + 1 < settings->count; i++) {
        cp_setting *setting = settings->items[i];
        if (strcmp(setting->source.name, name) != 0 || strcmp(setting->source.origin, origin) != 0)
            continue;
        free(setting->value.text);
        free(setting);
        memmove(&settings->items[i], &settings->items[i + 1], (--settings->count - i) * sizeof settings->items[i]);
        return cp_params_resolve(params);
    }
    return CP_OK;
}

cp_status cp_params_add_setting(cp_params *params, const char *name, const char *value, const char *origin,
                                cp_place place)
{
    if (strlen(name) > (size_t)2 * CP_PARAM_NAME_MAX)
        return cp_params_add_fault(params, "%s: the name %s is too long", origin, cp_excerpt_of(name).text);
    if (params->settings.count == CP_PARAM_SETTINGS_MAX)
        return cp_params_add_fault(params, "%s: more than %d settings", origin, CP_PARAM_SETTINGS_MAX);
    const char *bare = cp_after_prefix(name, CP_PARAM_PREFIX);
    const char *strings[] = {bare ? bare : name, value, origin};
    cp_setting *setting = cp_block_with_strings(sizeof *setting, strings, CP_COUNT(strings));
    cp_status status = cp_blocks_add(&params->settings, setting);
    if (status < 0)
        return status;
    for (char *letter = (char *)strings[0]; *letter; letter++)
        *letter = cp_name_fold(*letter);
    cp_make_printable((char *)strings[2]);
    setting->source = (cp_param_source){strings[0], strings[1], strings[2], place.layer, nullptr};
    setting->place = place;
    status = bind_setting(params, setting);
    cp_entry *entry = setting->entry;
    if (entry && entry->info.source == &setting->source) {
        free(entry->effective.text);
        entry->effective.text = nullptr;
        publish(entry);
    }
    if (status == CP_OK && (place.layer == CP_LAYER_API || place.layer == CP_LAYER_DEFAULT))
        status = drop_superseded(params, strings[0], strings[2]);
    return status;
}

static cp_status set_now(cp_params *params, const char *name, const char *value, const char *origin,
                         cp_param_layer layer)
{
    if (!name || !value)
        return cp_fail(CP_ERR_ARGUMENT, "a parameter's name or value is NULL");
    const cp_entry *entry = cp_names_find(params, name);
    if (entry) {
        cp_value parsed;
        const char *fault;
        const cp_status status = cp_value_parse(&entry->spec, value, true, &parsed, &fault);
        if (status < 0)
            return fault ? cp_params_refuse(&entry->spec, value, origin, fault) : status;
        free(parsed.text);
    }
    return cp_params_add_setting(params, name, value, origin, (cp_place){.layer = layer});
}

cp_status cp_params_set(cp_params *params, const char *name, const char *value)
{
    return set_now(params, name, value, CP_ORIGIN_API, CP_LAYER_API);
}

cp_status cp_params_set_default(cp_params *params, const char *name, const char *value)
{
    return set_now(params, name, value, "the application's default", CP_LAYER_DEFAULT);
}

cp_status cp_params_set_effective(cp_params *params, const char *name, const char *value)
{
    cp_entry *entry = cp_names_require(params, name);
    if (!entry)
        return CP_ERR_PARAMETER;
    cp_value parsed;
    const char *fault;
    const cp_status status = cp_value_parse(&entry->spec, value, false, &parsed, &fault);
    if (status < 0)
        return fault ? cp_params_refuse(&entry->spec, value, "the value in effect", fault) : status;
    free(entry->effective.text);
    entry->effective = parsed;
    publish(entry);
    return CP_OK;
}

cp_status cp_params_add_file(cp_params *params, cp_param_file file)
{
    cp_param_file *kept = cp_block_with_strings(sizeof *kept, &file.path, 1);
    if (kept)
        *kept = file;
    return cp_blocks_add(&params->files, kept);
}

/* ---- Tables ---- */

static cp_entry *copy_row(const char *owner, const cp_param_spec *row)
{
    const char *strings[] = {row->name,     row->default_value ? row->default_value : "",
                             row->min,      row->max,
                             row->unit,     row->choices,
                             row->synonyms, row->help ? row->help : "",
                             owner};
    cp_entry *entry = cp_block_with_strings(sizeof *entry, strings, CP_COUNT(strings));
    if (!entry)
        return nullptr;
    entry->spec = (cp_param_spec){strings[0], row->type,  row->level, row->flags, strings[1], strings[2],
                                  strings[3], strings[4], strings[5], strings[6], strings[7], {nullptr}};
    entry->info = (cp_param_info){.spec = &entry->spec, .owner = strings[8]};
    entry->built_in.source = (cp_param_source){entry->spec.name, entry->spec.default_value, "default", 0, nullptr};
    return entry;
}

static cp_status add_row(cp_params *params, const char *owner, const cp_param_spec *row)
{
    const cp_entry *known = cp_names_find_exact(params, row->name);
    if (known && !strcmp(known->info.owner, owner) && !strcmp(known->spec.name, row->name))
        return CP_OK;
    const char *fault = cp_name_is_valid(row->name) ? cp_value_spec_fault(row) : "has a malformed name";
    if (fault)
        return cp_fail(CP_ERR_ARGUMENT, "the parameter %s of %s %s", cp_excerpt_of(row->name).text, owner, fault);
    cp_entry *entry = copy_row(owner, row);
    cp_status status = cp_blocks_add(&params->entries, entry);
    if (status < 0)
        return status;
    status = cp_value_parse(&entry->spec, entry->spec.default_value, true, &entry->built_in.value, &fault);
    if (fault)
        status = cp_fail(CP_ERR_ARGUMENT, "the default of the parameter %s of %s %s", row->name, owner, fault);
    if (status == CP_OK)
        status = cp_names_add(params, entry);
    if (status < 0) {
        params->entries.count--;
        free(entry->built_in.value.text);
        free(entry);
        return status;
    }
    entry->info.inactive = cp_names_inactive(params, owner);
    clear_chain(entry);
    return params->loaded ? cp_layers_read_synonyms(params, entry) : CP_OK;
}

cp_status cp_params_register(cp_params *params, const char *owner, const cp_param_spec *table)
{
    if (!owner || !*owner)
        return cp_fail(CP_ERR_ARGUMENT, "a parameter table needs an owner");
    cp_status status = CP_OK;
    for (const cp_param_spec *row = table; row && row->name && status == CP_OK; row++)
        status = add_row(params, owner, row);
    const cp_status resolved = cp_params_resolve(params);
    return status < 0 ? status : resolved;
}

cp_status cp_params_deactivate(cp_params *params, const char *owner, const char *reason)
{
    const char *strings[] = {owner, reason};
    cp_inactive *mark = cp_block_with_strings(sizeof *mark, strings, CP_COUNT(strings));
    const cp_status status = cp_blocks_add(&params->inactive, mark);
    if (status < 0)
        return status;
    *mark = (cp_inactive){strings[0], strings[1]};
    for (size_t i = 0; i < params->entries.count; i++) {
        cp_entry *entry = params->entries.items[i];
        if (!strcmp(entry->info.owner, owner))
            entry->info.inactive = mark->reason;
    }
    return CP_OK;
}

/* ---- Whole registries ---- */

static cp_status fill_new(cp_params *params)
{
    const cp_status status = cp_blocks_add(&params->prefixes, strdup(CP_PARAM_PREFIX));
    return status < 0 ? status : cp_params_register(params, "core", cp_core_params);
}

static cp_status fill_copy(cp_params *copy, const cp_params *params)
{
    cp_status status = CP_OK;
    for (size_t i = 0; i < params->prefixes.count && status == CP_OK; i++)
        status = cp_blocks_add(&copy->prefixes, strdup(params->prefixes.items[i]));
    for (size_t i = 0; i < params->inactive.count && status == CP_OK; i++) {
        const cp_inactive *mark = params->inactive.items[i];
        status = cp_params_deactivate(copy, mark->owner, mark->reason);
    }
    for (size_t i = 0; i < params->entries.count && status == CP_OK; i++) {
        const cp_entry *entry = params->entries.items[i];
        status = add_row(copy, entry->info.owner, &entry->spec);
    }
    for (size_t i = 0; i < params->settings.count && status == CP_OK; i++) {
        const cp_setting *setting = params->settings.items[i];
        const cp_param_source *source = &setting->source;
        status = cp_params_add_setting(copy, source->name, source->value, source->origin, setting->place);
    }
    for (size_t i = 0; i < params->entries.count && status == CP_OK; i++) {
        const cp_entry *entry = params->entries.items[i];
        if (entry->effective.text)
            status = cp_params_set_effective(copy, entry->spec.name, entry->effective.text);
    }
    for (size_t i = 0; i < params->files.count && status == CP_OK; i++)
        status = cp_params_add_file(copy, *(const cp_param_file *)params->files.items[i]);
    for (size_t i = 0; i < params->faults.count && status == CP_OK; i++)
        status = cp_blocks_add(&copy->faults, strdup(params->faults.items[i]));
    copy->loaded = params->loaded;
    return status;
}

static cp_status make(const cp_params *original, cp_params **result)
{
    *result = calloc(1, sizeof **result);
    if (!*result)
        return cp_fail_memory("the parameter registry");
    const cp_status status = original ? fill_copy(*result, original) : fill_new(*result);
    if (status < 0) {
        cp_params_destroy(*result);
        *result = nullptr;
    }
    return status;
}

cp_status cp_params_create(cp_params **params)
{
    return make(nullptr, params);
}

cp_status cp_params_copy(const cp_params *params, cp_params **copy)
{
    return params ? make(params, copy) : cp_fail(CP_ERR_ARGUMENT, "the registry to copy is NULL");
}

static void keep_key(void *)
{
}

void cp_params_destroy(cp_params *params)
{
    if (!params)
        return;
    for (size_t i = 0; i < params->entries.count; i++) {
        cp_entry *entry = params->entries.items[i];
        free(entry->built_in.value.text);
        free(entry->effective.text);
    }
    for (size_t i = 0; i < params->settings.count; i++)
        free(((cp_setting *)params->settings.items[i])->value.text);
    tdestroy(params->key_tree, keep_key);
    cp_blocks *const lists[] = {&params->entries,  &params->keys,  &params->settings, &params->prefixes,
                                &params->inactive, &params->files, &params->faults,   &params->problems};
    for (size_t i = 0; i < CP_COUNT(lists); i++)
        cp_blocks_clear(lists[i]);
    free(params);
}
