#include "plugin/discover.h"

#include "param/registry.h"
#include "plugin/shortage.h"
#include "util/base.h"
#include "util/error.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

bool cp_component_name_valid(const char *name, size_t length)
{
    return length && length < CP_NAME_MAX && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") >= length;
}

cp_status cp_discover_add(cp_components *components, const char *name, size_t length)
{
    cp_plugin *plugins = reallocarray(components->plugins, components->count + 1, sizeof *plugins);
    if (!plugins)
        return cp_fail_memory("the list of components");
    components->plugins = plugins;
    cp_plugin *added = &plugins[components->count++];
    *added = (cp_plugin){};
    memcpy(added->name, name, length);
    return CP_OK;
}

static cp_status consider(cp_components *components, const char *folder, const char *entry)
{
    const char *suffix = strrchr(entry, '.');
    if (strncmp(entry, CP_PLUGIN_PREFIX, strlen(CP_PLUGIN_PREFIX)) != 0 || !suffix ||
        strcmp(suffix, CP_PLUGIN_SUFFIX) != 0)
        return CP_OK;
    const char *name = entry + strlen(CP_PLUGIN_PREFIX);
    const size_t length = (size_t)(suffix - name);
    if (!cp_component_name_valid(name, length) || !strcmp(name, "self" CP_PLUGIN_SUFFIX))
        return cp_components_complain(components, CP_PROBLEM_WARNING,
                                      "skipping %s/%s: a component's name is 1 to %d lower-case letters, digits and "
                                      "underscores, and is not \"self\"",
                                      folder, entry, CP_NAME_MAX - 1);
    if (cp_components_named(components, name, length))
        return CP_OK;
    char *file;
    if (asprintf(&file, "%s/%s", folder, entry) < 0)
        return cp_fail_memory("a component's path");
    const cp_status status = cp_discover_add(components, name, length);
    if (status == CP_OK)
        components->plugins[components->count - 1].file = file;
    else
        free(file);
    return status;
}

static cp_status note_searched(cp_components *components, const char *folder)
{
    char *path;
    if (asprintf(&path, "%s%s%s", components->path ? components->path : "", components->path ? ":" : "", folder) < 0)
        return cp_fail_memory("the component path");
    free(components->path);
    components->path = path;
    return CP_OK;
}

static cp_status search(void *arg, const char *given, bool optional)
{
    cp_components *components = arg;
    char folder[PATH_MAX];
    DIR *listing = realpath(given, folder) ? opendir(folder) : nullptr;
    cp_status status = CP_OK;
    if (!listing && cp_is_shortage(errno))
        status = cp_fail(CP_ERR_SYSTEM, "cannot search %s for components: %m", given);
    else if (!listing && (!optional || errno != ENOENT))
        status = cp_components_complain(components, CP_PROBLEM_WARNING, "cannot search %s for components: %m", given);
    if (status == CP_OK)
        status = note_searched(components, listing ? folder : given);
    for (const struct dirent *entry; listing && status == CP_OK && (entry = readdir(listing));)
        status = consider(components, folder, entry->d_name);
    if (listing)
        closedir(listing);
    return status;
}

typedef cp_status visit_fn(void *arg, const char *folder, bool optional);

/* The folder is `length` bytes of `start`, and then `tail`. */
static cp_status visit_folder(visit_fn *visit, void *arg, const char *start, size_t length, const char *tail,
                              bool optional)
{
    char *folder;
    if (asprintf(&folder, "%.*s%s", (int)length, start, tail) < 0)
        return cp_fail_memory("the component path");
    const cp_status status = visit(arg, folder, optional);
    free(folder);
    return status;
}

static cp_status visit_folders(const char *component_path, visit_fn *visit, void *arg)
{
    cp_status status = CP_OK;
    for (const char *rest = component_path; status == CP_OK && *rest;) {
        const size_t length = strcspn(rest, ":");
        if (length)
            status = visit_folder(visit, arg, rest, length, "", false);
        rest += length + (rest[length] == ':');
    }
    /* Any object of the library's tells where the library is. */
    static const char landmark;
    Dl_info library;
    const char *base = dladdr(&landmark, &library) ? strrchr(library.dli_fname, '/') : nullptr;
    if (status == CP_OK && base)
        status = visit_folder(visit, arg, library.dli_fname, (size_t)(base - library.dli_fname), "/commparams", true);
    return status;
}

cp_status cp_discover(cp_components *components)
{
    return visit_folders(cp_param_text(components->params, "component_path"), search, components);
}

typedef struct wanted_file {
    const char *name;
    char *path;
} wanted_file;

static cp_status look_for_file(void *arg, const char *folder, bool)
{
    wanted_file *wanted = arg;
    char path[PATH_MAX];
    if (wanted->path || snprintf(path, sizeof path, "%s/%s", folder, wanted->name) >= (int)sizeof path)
        return CP_OK;
    wanted->path = realpath(path, nullptr);
    return !wanted->path && errno == ENOMEM ? cp_fail_memory("a module's path") : CP_OK;
}

cp_status cp_discover_file(const char *component_path, const char *name, char **path)
{
    wanted_file wanted = {.name = name};
    const cp_status status = visit_folders(component_path, look_for_file, &wanted);
    if (status < 0)
        free(wanted.path);
    *path = status < 0 ? nullptr : wanted.path;
    return status;
}
