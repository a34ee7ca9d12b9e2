/* One component's files: loading them, and checking them against the plugin ABI. */
#ifndef CP_PLUGIN_PLUGIN_H
#define CP_PLUGIN_PLUGIN_H

#include "plugin/module.h"

#include <commparams/component.h>

#define CP_PLUGIN_PREFIX "commparams_"
#define CP_PLUGIN_SUFFIX ".so"

typedef struct cp_plugin {
    cp_component_info info; /* Under the job's parameters. */
    char name[CP_NAME_MAX];
    char *file;       /* Absolute. NULL if it is missing. */
    char *load_error; /* NULL unless it is broken. */
    cp_module *module;
    const cp_component *descriptor; /* NULL unless it is loaded and valid. */
    const cp_component_ops *ops;    /* NULL while a backend is not loaded. */
} cp_plugin;

/* Loads the descriptor and registers its parameters. A broken plugin gets a load_error, which is no failure here. */
cp_status cp_plugin_load(cp_plugin *plugin, cp_params *params);
void cp_plugin_free(cp_plugin *plugin);

/* The rest need a descriptor. */

bool cp_plugin_enabled(const cp_plugin *plugin, const cp_params *params);
int cp_plugin_priority(const cp_plugin *plugin, const cp_params *params);

/* Sets `ops`, loading the backend if need be. */
cp_status cp_plugin_load_backend(cp_plugin *plugin);

/* Calls `open`. If there is a backend, or an environment for one, the process is then put back as it was. */
cp_status cp_plugin_open(const cp_plugin *plugin, const cp_context *context, cp_transport **transport);

#endif
