#include "plugin/plugin.h"

#include "param/registry.h"
#include "plugin/guard.h"
#include "util/base.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>

enum { SCORE_MAX = 100 };

typedef struct param_name {
    char text[CP_NAME_MAX + sizeof "_priority"];
} param_name;

static param_name name_of(const cp_plugin *plugin, const char *suffix)
{
    param_name name;
    snprintf(name.text, sizeof name.text, "%s_%s", plugin->name, suffix);
    return name;
}

static cp_status check_ops(const char *file, const cp_component_ops *ops)
{
    const cp_endpoint_ops *endpoint = &ops->endpoint;
    const cp_window_ops *window = &ops->window;
    const struct {
        const char *name;
        bool present, required;
    } entries[] = {
        {"open", ops->device.open != nullptr, true},
        {"close", ops->device.close != nullptr, true},
        {"address", ops->device.address != nullptr, true},
        {"progress", ops->device.progress != nullptr, true},
        {"arm", ops->device.arm != nullptr, true},
        {"connect", endpoint->connect != nullptr, true},
        {"disconnect", endpoint->disconnect != nullptr, true},
        {"send", endpoint->send != nullptr, true},
        {"commit", endpoint->commit != nullptr, endpoint->reserve != nullptr},
        {"deregister", window->deregister != nullptr, window->allocate || window->register_memory},
        {"detach", window->detach != nullptr, window->attach != nullptr},
    };
    for (size_t i = 0; i < CP_COUNT(entries); i++)
        if (entries[i].required && !entries[i].present)
            return cp_fail(CP_ERR_SYSTEM, "%s: the required entry `%s` is missing", file, entries[i].name);
    return CP_OK;
}

static cp_status check_descriptor(const cp_plugin *plugin, const cp_component *descriptor)
{
    if (descriptor->abi < 1 || descriptor->abi > CP_COMPONENT_ABI)
        return cp_fail(CP_ERR_SYSTEM, "%s: it has plugin ABI %u, and this library has %d; rebuild it", plugin->file,
                       descriptor->abi, CP_COMPONENT_ABI);
    if (!descriptor->name || strcmp(descriptor->name, plugin->name) != 0)
        return cp_fail(CP_ERR_SYSTEM, "%s: it calls itself \"%s\", which is not its file's name", plugin->file,
                       descriptor->name ? descriptor->name : "");
    if (descriptor->max_score < 1 || descriptor->max_score > SCORE_MAX)
        return cp_fail(CP_ERR_SYSTEM, "%s: its max_score is %d, not 1 to %d", plugin->file, descriptor->max_score,
                       SCORE_MAX);
    return descriptor->ops ? check_ops(plugin->file, descriptor->ops) : CP_OK;
}

static cp_status register_params(const cp_plugin *plugin, const cp_component *descriptor, cp_params *params)
{
    const param_name enable = name_of(plugin, "enable");
    const param_name priority = name_of(plugin, "priority");
    char max_score[16];
    snprintf(max_score, sizeof max_score, "%d", descriptor->max_score);
    const cp_param_spec common[] = {
        {.name = enable.text,
         .type = CP_PARAM_BOOLEAN,
         .level = CP_LEVEL_USER,
         .default_value = "true",
         .help = "Offers this component."},
        {.name = priority.text,
         .type = CP_PARAM_INTEGER,
         .level = CP_LEVEL_USER,
         .default_value = max_score,
         .min = "0",
         .max = "1000000",
         .help = "This component's score at its best. For each pair of ranks, the highest score wins."},
        {.name = nullptr},
    };
    cp_status status = descriptor->params ? cp_params_register(params, plugin->name, descriptor->params) : CP_OK;
    if (status == CP_OK)
        status = cp_params_register(params, plugin->name, common);
    return status < 0 ? cp_fail(status, "%s: %s", plugin->file, cp_last_error()) : CP_OK;
}

cp_status cp_plugin_load(cp_plugin *plugin, cp_params *params)
{
    const void *descriptor;
    cp_status status = cp_module_open(plugin->file, "cp_component_descriptor", false, &plugin->module, &descriptor);
    if (status == CP_OK)
        status = check_descriptor(plugin, descriptor);
    if (status == CP_OK)
        status = register_params(plugin, descriptor, params);
    if (status == CP_OK) {
        plugin->descriptor = descriptor;
        plugin->ops = plugin->descriptor->ops;
    }
    if (status == CP_OK || status == CP_ERR_MEMORY)
        return status;
    cp_module_close(plugin->module);
    plugin->module = nullptr;
    plugin->load_error = strdup(cp_last_error());
    return plugin->load_error ? CP_OK : cp_fail_memory("a plugin's error");
}

void cp_plugin_free(cp_plugin *plugin)
{
    cp_module_close(plugin->module);
    free(plugin->file);
    free(plugin->load_error);
}

bool cp_plugin_enabled(const cp_plugin *plugin, const cp_params *params)
{
    const param_name name = name_of(plugin, "enable");
    return cp_param_number(params, name.text);
}

int cp_plugin_priority(const cp_plugin *plugin, const cp_params *params)
{
    const param_name name = name_of(plugin, "priority");
    return (int)cp_param_number(params, name.text);
}

cp_status cp_plugin_load_backend(cp_plugin *plugin)
{
    if (plugin->ops)
        return CP_OK;
    const char *base = strrchr(plugin->file, '/');
    char *path;
    if (asprintf(&path, "%.*s/backends%s", (int)(base - plugin->file), plugin->file, base) < 0)
        return cp_fail_memory("a backend's path");
    cp_guard *guard = nullptr;
    cp_module *resident;
    const void *ops;
    cp_status status = cp_guard_begin(plugin->descriptor->backend_environment, &guard);
    if (status == CP_OK)
        status = cp_module_open(path, "cp_component_backend", true, &resident, &ops);
    cp_guard_end(guard);
    if (status == CP_OK)
        status = check_ops(path, ops);
    if (status == CP_OK)
        plugin->ops = ops;
    free(path);
    return status;
}

cp_status cp_plugin_open(const cp_plugin *plugin, const cp_context *context, cp_transport **transport)
{
    const cp_component *descriptor = plugin->descriptor;
    cp_guard *guard = nullptr;
    cp_status status = CP_OK;
    if (!descriptor->ops || descriptor->backend_environment)
        status = cp_guard_begin(descriptor->backend_environment, &guard);
    if (status == CP_OK) {
        cp_fail(CP_OK, "it gave no reason");
        status = plugin->ops->device.open(context, transport);
    }
    cp_guard_end(guard);
    if (status < 0) {
        *transport = nullptr;
        return status;
    }
    return *transport ? CP_OK : cp_fail(CP_ERR_SYSTEM, "its `open` made no transport");
}
