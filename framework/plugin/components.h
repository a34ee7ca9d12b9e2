/* The components that a job, or a tool with no job, has found and loaded. Extends commparams/inspect.h. */
#ifndef CP_PLUGIN_COMPONENTS_H
#define CP_PLUGIN_COMPONENTS_H

#include "plugin/plugin.h"

struct cp_components {
    cp_params *params;
    char *path;
    cp_plugin *plugins; /* In order of name. */
    size_t count;
    cp_param_problem *problems;
    size_t problem_count;
};

/* Adds to cp_components_problem. */
cp_status cp_components_complain(cp_components *components, cp_param_severity severity, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* NULL if there is none of that name, of which `length` bytes count. */
cp_plugin *cp_components_named(const cp_components *components, const char *name, size_t length);

/* Applies a device's NAME_enable to its registry, and checks that. */
cp_status cp_components_check_device(const cp_components *components, cp_params *params);

/* Why the job's or a device's parameters do not offer it, or NULL if they do. */
const char *cp_plugin_withheld(const cp_plugin *plugin, const cp_params *params);

/* Whether `components` asks for it by name, which makes a failure to load it an error. */
bool cp_plugin_demanded(const cp_plugin *plugin, const cp_params *params);

#endif
