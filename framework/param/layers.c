/* Where settings come from: the standard files, the environment, command lines and the API. */
#include "param/store.h"
#include "param/text.h"
#include "util/error.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ORIGIN_MAX 256

/* The launcher's variable is a run of records: a kind, a decimal length, a colon and that many bytes. */
enum { RECORD_SETTING = 'p', RECORD_FILE = 'f' };

static const char *equals_sign(const char *setting)
{
    const char *equals = strchr(setting, '=');
    return equals && equals > setting + strspn(setting, CP_BLANKS) ? equals : nullptr;
}

/* "NAME = VALUE" has spaces to either side, which go; in "NAME=VALUE" every byte of the value stays. */
static cp_status add_assignment(cp_params *params, const char *setting, const char *origin, cp_place place)
{
    const char *equals = equals_sign(setting);
    if (!equals)
        return cp_params_add_fault(params, "%s: %s is not NAME=VALUE", origin, cp_excerpt_of(setting).text);
    char *name = strndup(setting, (size_t)(equals - setting));
    if (!name)
        return cp_fail_memory("a setting");
    const char *value = equals + 1 + (cp_is_blank(equals[-1]) ? strspn(equals + 1, CP_BLANKS) : 0);
    const cp_status status = cp_params_add_setting(params, cp_trim(name), value, origin, place);
    free(name);
    return status;
}

static cp_status add_argument(cp_params *params, const char *option, const char *setting, bool upper)
{
    char origin[ORIGIN_MAX];
    snprintf(origin, sizeof origin, "argument --%s %.*s", option, (int)strcspn(setting, "="), setting);
    return add_assignment(params, setting, origin, (cp_place){.layer = CP_LAYER_COMMAND_LINE, .upper = upper});
}

/* ---- The environment ---- */

static bool is_variable(const char *variable, const char *name, size_t length)
{
    return !strncmp(variable, name, length) && variable[length] == '=';
}

static cp_status add_variable(cp_params *params, const char *variable, bool upper)
{
    char origin[ORIGIN_MAX];
    snprintf(origin, sizeof origin, "environment variable %.*s", (int)strcspn(variable, "="), variable);
    return add_assignment(params, variable, origin, (cp_place){.layer = CP_LAYER_ENVIRONMENT, .upper = upper});
}

/* The prefix must be in capitals: a shell script's own lower-case variables are not meant for us. */
static cp_status read_variables(cp_params *params, const char *prefix)
{
    cp_status status = CP_OK;
    for (char **next = environ; next && *next && status == CP_OK; next++) {
        const char *variable = *next;
        if (cp_after_prefix(variable, prefix) && strcspn(variable, CP_LOWER_CASE) > strlen(prefix) &&
            !is_variable(variable, CP_FILES_VARIABLE, strlen(CP_FILES_VARIABLE)) &&
            !is_variable(variable, CP_LAUNCHER_VARIABLE, strlen(CP_LAUNCHER_VARIABLE)))
            status = add_variable(params, variable, true);
    }
    return status;
}

cp_status cp_layers_read_synonyms(cp_params *params, const cp_entry *entry)
{
    cp_status status = CP_OK;
    const char *cursor = entry->spec.synonyms;
    size_t length;
    for (const char *synonym; (synonym = cp_next_item(&cursor, ", ", &length));) {
        if (strcspn(synonym, CP_LOWER_CASE) < length)
            continue;
        for (char **next = environ; next && *next && status == CP_OK; next++)
            if (is_variable(*next, synonym, length))
                status = add_variable(params, *next, false);
    }
    return status;
}

cp_status cp_params_add_prefix(cp_params *params, const char *prefix)
{
    char name[CP_PARAM_NAME_MAX + 2];
    snprintf(name, sizeof name, "%s", prefix ? prefix : "");
    for (char *letter = name; *letter; letter++)
        *letter = cp_ascii_lower(*letter);
    if (!cp_name_is_valid(name) || name[strlen(name) - 1] == '_')
        return cp_fail(CP_ERR_ARGUMENT, "%s is not a prefix: use letters, digits and inner underscores",
                       cp_excerpt_of(name).text);
    for (size_t i = 0; i < params->prefixes.count; i++)
        if (!strcmp(params->prefixes.items[i], name))
            return CP_OK;
    cp_status status = cp_blocks_add(&params->prefixes, strdup(name));
    if (status == CP_OK && params->loaded)
        status = read_variables(params, name);
    return status < 0 ? status : cp_params_resolve(params);
}

/* ---- The launcher's arguments ---- */

static cp_status export_record(char kind, const char *directory, const char *text)
{
    const char *before = getenv(CP_LAUNCHER_VARIABLE), *slash = *directory ? "/" : "";
    char *records;
    if (asprintf(&records, "%s%c%zu:%s%s%s", before ? before : "", kind,
                 strlen(directory) + strlen(slash) + strlen(text), directory, slash, text) < 0)
        return cp_fail_memory(CP_LAUNCHER_VARIABLE);
    const int failed = setenv(CP_LAUNCHER_VARIABLE, records, 1);
    free(records);
    return failed ? cp_fail_memory(CP_LAUNCHER_VARIABLE) : CP_OK;
}

cp_status cp_params_export_setting(const char *setting)
{
    if (!equals_sign(setting))
        return cp_fail(CP_ERR_PARAMETER, "%s is not NAME=VALUE", cp_excerpt_of(setting).text);
    return export_record(RECORD_SETTING, "", setting);
}

cp_status cp_params_export_file(const char *path)
{
    char directory[PATH_MAX] = "";
    if (!*path)
        return cp_fail(CP_ERR_PARAMETER, "the name of a parameter file is empty");
    if (path[0] != '/' && !getcwd(directory, sizeof directory))
        return cp_fail(CP_ERR_SYSTEM, "cannot find the working directory for %s: %m", path);
    return export_record(RECORD_FILE, directory, path);
}

static cp_status read_launcher_arguments(cp_params *params)
{
    cp_status status = CP_OK;
    for (const char *record = getenv(CP_LAUNCHER_VARIABLE); record && *record && status == CP_OK;) {
        char *colon;
        const size_t length = strtoul(record + 1, &colon, 10);
        if ((*record != RECORD_SETTING && *record != RECORD_FILE) || *colon != ':' ||
            strnlen(colon + 1, length) != length)
            return cp_params_add_fault(params, "environment variable %s is damaged at %s; only a launcher sets it",
                                       CP_LAUNCHER_VARIABLE, cp_excerpt_of(record).text);
        char *text = strndup(colon + 1, length);
        if (!text)
            return cp_fail_memory(CP_LAUNCHER_VARIABLE);
        status = *record == RECORD_FILE ? cp_file_read(params, text, (cp_place){.layer = CP_LAYER_NAMED_FILE}, true)
                                        : add_argument(params, "param", text, false);
        free(text);
        record = colon + 1 + length;
    }
    return status;
}

/* ---- Files ---- */

/* A relative directory would depend on the working directory, so it counts as unset. */
static cp_status read_user_file(cp_params *params)
{
    const char *directory = getenv("XDG_CONFIG_HOME"), *below = "";
    if (!directory || directory[0] != '/') {
        directory = getenv("HOME");
        below = "/.config";
    }
    if (!directory || directory[0] != '/')
        return CP_OK;
    char *path;
    if (asprintf(&path, "%s%s/commparams/commparams.conf", directory, below) < 0)
        return cp_fail_memory("a file name");
    const cp_status status = cp_file_read(params, path, (cp_place){.layer = CP_LAYER_USER_FILE}, false);
    free(path);
    return status;
}

static cp_status read_listed_files(cp_params *params)
{
    cp_status status = CP_OK;
    const char *cursor = getenv(CP_FILES_VARIABLE);
    size_t length;
    for (const char *item; status == CP_OK && (item = cp_next_item(&cursor, ":", &length));) {
        char path[PATH_MAX];
        if (cp_expand_home(item, length, path, sizeof path))
            status = cp_file_read(params, path, (cp_place){.layer = CP_LAYER_NAMED_FILE}, true);
        else
            status = cp_params_add_fault(params, "environment variable %s: the path %s is too long", CP_FILES_VARIABLE,
                                         cp_excerpt_of(item).text);
    }
    return status;
}

cp_status cp_params_load_file(cp_params *params, const char *path)
{
    if (!path)
        return cp_fail(CP_ERR_ARGUMENT, "the name of a parameter file is NULL");
    return cp_file_read(params, path, (cp_place){.layer = CP_LAYER_NAMED_FILE, .upper = true}, true);
}

cp_status cp_params_load(cp_params *params)
{
    if (params->loaded)
        return CP_OK;
    params->loaded = true;
    cp_status status =
        cp_file_read(params, CP_SYSCONFDIR "/commparams.conf", (cp_place){.layer = CP_LAYER_SYSTEM_FILE}, false);
    if (status == CP_OK)
        status = read_user_file(params);
    if (status == CP_OK)
        status = read_listed_files(params);
    for (size_t i = 0; i < params->prefixes.count && status == CP_OK; i++)
        status = read_variables(params, params->prefixes.items[i]);
    for (size_t i = 0; i < params->entries.count && status == CP_OK; i++)
        status = cp_layers_read_synonyms(params, params->entries.items[i]);
    if (status == CP_OK)
        status = read_launcher_arguments(params);
    if (status == CP_OK)
        status = cp_file_read(params, CP_SYSCONFDIR "/commparams-override.conf", (cp_place){.layer = CP_LAYER_OVERRIDE},
                              false);
    return status;
}

/* ---- The program's command line, and the API ---- */

static const char *option_prefix(const cp_params *params, const char *argument)
{
    for (size_t i = 0; i < params->prefixes.count && !strncmp(argument, "--", 2); i++) {
        const char *prefix = params->prefixes.items[i];
        if (strcspn(argument + 2, "=") == strlen(prefix) && cp_same_name(argument + 2, prefix, strlen(prefix)))
            return prefix;
    }
    return nullptr;
}

cp_status cp_params_parse_arguments(cp_params *params, int *argc, char **argv)
{
    if (!argc || !argv || *argc < 1)
        return CP_OK;
    cp_status status = CP_OK;
    bool options_ended = false;
    int kept = 1;
    for (int i = 1; i < *argc; i++) {
        options_ended |= !strcmp(argv[i], "--");
        const char *prefix = options_ended || status < 0 ? nullptr : option_prefix(params, argv[i]);
        const char *attached = strchr(argv[i], '=');
        if (!prefix)
            argv[kept++] = argv[i];
        else if (attached || i + 1 < *argc)
            status = add_argument(params, prefix, attached ? attached + 1 : argv[++i], true);
        else
            status = cp_params_add_fault(params, "argument --%s: NAME=VALUE must follow", prefix);
    }
    if (kept < *argc)
        argv[kept] = nullptr;
    *argc = kept;
    return status;
}

static cp_status apply(cp_params *params, const char *const *settings, bool for_device)
{
    cp_status status = CP_OK;
    for (; settings && *settings && status == CP_OK; settings++)
        status = add_assignment(params, *settings, for_device ? CP_ORIGIN_DEVICE : CP_ORIGIN_API,
                                (cp_place){.layer = CP_LAYER_API, .for_device = for_device});
    return status;
}

cp_status cp_params_apply(cp_params *params, const char *const *settings)
{
    return apply(params, settings, false);
}

cp_status cp_params_for_device(const cp_params *params, const char *const *settings, cp_params **device_params)
{
    cp_status status = cp_params_copy(params, device_params);
    if (status < 0)
        return status;
    status = apply(*device_params, settings, true);
    if (status == CP_OK)
        status = cp_params_check_some(*device_params, true);
    if (status < 0) {
        cp_params_destroy(*device_params);
        *device_params = nullptr;
    }
    return status;
}
