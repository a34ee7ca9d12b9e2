/* Finding plugin files. */
#ifndef CP_PLUGIN_DISCOVER_H
#define CP_PLUGIN_DISCOVER_H

#include "plugin/components.h"

/* Lists the plugins in component_path and then in the folder commparams/ beside the library; the first of a name
 * counts. Loads none. */
cp_status cp_discover(cp_components *components);

/* The absolute path of the first file `name` in the same folders, which the caller frees, or NULL if there is none. */
cp_status cp_discover_file(const char *component_path, const char *name, char **path);

/* Appends an entry with no file yet, whose name is `length` bytes for which cp_component_name_valid holds. */
cp_status cp_discover_add(cp_components *components, const char *name, size_t length);

bool cp_component_name_valid(const char *name, size_t length);

#endif
