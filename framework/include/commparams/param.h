/* commparams: the parameter registry. Included by commparams.h, and usable with no job at all. */
#ifndef COMMPARAMS_PARAM_H
#define COMMPARAMS_PARAM_H

#include <commparams/status.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum cp_param_type {
    CP_PARAM_BOOLEAN,  /* read as a number, 0 or 1 */
    CP_PARAM_INTEGER,  /* read as a number; `inf` is INT64_MAX */
    CP_PARAM_SIZE,     /* read as a number of bytes; `inf` is INT64_MAX */
    CP_PARAM_FRACTION, /* read as a real */
    CP_PARAM_DURATION, /* read as a number of nanoseconds; `inf` is INT64_MAX */
    CP_PARAM_ENUM,     /* read as a number, the index into `choices` */
    CP_PARAM_FLAGS,    /* read as a number with bit i set for choice i; `none` and `all` are understood */
    CP_PARAM_STRING,   /* read as text */
    CP_PARAM_PATHS     /* read as text, colon-separated */
} cp_param_type;

typedef enum cp_param_level { CP_LEVEL_USER, CP_LEVEL_TUNER, CP_LEVEL_DEVELOPER } cp_param_level;

enum {
    CP_PARAM_WIRE = 1 << 0, /* All ranks must agree on the value. */
    CP_PARAM_JOB = 1 << 1   /* Read once for the whole job, so it cannot be set for one device. */
};

/* One row of a parameter table. A table is static and ends with a row whose name is NULL. */
typedef struct cp_param_spec {
    const char *name;
    cp_param_type type;
    cp_param_level level;
    unsigned flags;
    const char *default_value; /* Parsed like user input, as are min and max. */
    const char *min, *max;     /* NULL for no bound. */
    const char *unit;          /* What an integer counts, or the unit of a bare duration ("s"). May be NULL. */
    const char *choices;       /* Comma-separated, for enums and flag lists. */
    const char *synonyms;      /* Comma-separated other names; one in capitals is also a variable. May be NULL. */
    const char *help;
    const void *reserved[2]; /* NULL. */
} cp_param_spec;

/* A registry keeps every setting that it is given, and matches them with tables whenever either arrives, so the calls
 * that fill it may come in any order. Mistakes in settings are collected, and cp_params_check reports them.
 * Any number of threads may read a registry while none changes it. */
typedef struct cp_params cp_params;

/* The effective value of a parameter. Text stays valid as long as the registry is unchanged. */
CP_API cp_status cp_params_get_number(const cp_params *params, const char *name, int64_t *value);
CP_API cp_status cp_params_get_real(const cp_params *params, const char *name, double *value);
CP_API cp_status cp_params_get_text(const cp_params *params, const char *name, const char **value);

/* ---- Building a registry ---- */

/* A registry with the core's parameters at their defaults. */
CP_API cp_status cp_params_create(cp_params **params);

/* The copy shares nothing with the original. */
CP_API cp_status cp_params_copy(const cp_params *params, cp_params **copy);

/* Takes NULL. */
CP_API void cp_params_destroy(cp_params *params);

/* Adds a table, which is copied. Names are lower-case letters, digits and underscores. An owner may add several tables;
 * a row that it has added before is left as it is. CP_ERR_ARGUMENT: a row is malformed, or its name is another's; the
 * rows before it stay. */
CP_API cp_status cp_params_register(cp_params *params, const char *owner, const cp_param_spec *table);

/* Gives an embedding runtime the spellings that "commparams" has. With "myrt", the variable MYRT_X sets the parameter
 * myrt_x if there is one and otherwise x, and a later cp_params_parse_arguments also takes `--myrt NAME=VALUE`. */
CP_API cp_status cp_params_add_prefix(cp_params *params, const char *prefix);

/* Reads the system's, the user's and the named files, the environment, the launcher's arguments and the
 * administrator's override file. Does nothing the second time. This call and the next three return CP_OK for a missing
 * file or a bad setting too: only cp_params_check tells of those. */
CP_API cp_status cp_params_load(cp_params *params);

/* Reads one more file, above those in COMMPARAMS_FILES and the launcher's. */
CP_API cp_status cp_params_load_file(cp_params *params, const char *path);

/* Takes each `--commparams NAME=VALUE` or `--commparams=NAME=VALUE` before any `--` out of a command line. */
CP_API cp_status cp_params_parse_arguments(cp_params *params, int *argc, char **argv);

/* Applies NULL-terminated "NAME=VALUE" texts in the API layer. `settings` may be NULL. */
CP_API cp_status cp_params_apply(cp_params *params, const char *const *settings);

/* These set one value in the API layer, and replace a default. A value that a registered parameter cannot take is
 * refused at once with CP_ERR_PARAMETER, and changes nothing. */
CP_API cp_status cp_params_set(cp_params *params, const char *name, const char *value);
CP_API cp_status cp_params_set_default(cp_params *params, const char *name, const char *value);

/* ---- Problems ---- */

typedef enum cp_param_severity {
    CP_PROBLEM_DORMANT, /* In a setting for another host or an inactive component. A job says nothing of it. */
    CP_PROBLEM_WARNING,
    CP_PROBLEM_ERROR
} cp_param_severity;

typedef struct cp_param_problem {
    cp_param_severity severity;
    const char *text; /* One line, with the origin. */
} cp_param_problem;

/* Lists the problems afresh; call it after the last table and setting. CP_ERR_PARAMETER: at least one is an error, and
 * cp_last_error has the first few. */
CP_API cp_status cp_params_check(cp_params *params);

/* What the last check found, counting from 0. NULL past the end. */
CP_API const cp_param_problem *cp_params_problem(const cp_params *params, size_t index);

/* ---- Listing. Pointers stay valid as long as the registry is unchanged. ---- */

/* Lowest first. */
typedef enum cp_param_layer {
    CP_LAYER_DEFAULT,
    CP_LAYER_SYSTEM_FILE,
    CP_LAYER_USER_FILE,
    CP_LAYER_NAMED_FILE,
    CP_LAYER_ENVIRONMENT,
    CP_LAYER_COMMAND_LINE,
    CP_LAYER_API,
    CP_LAYER_OVERRIDE
} cp_param_layer;

/* One setting. */
typedef struct cp_param_source {
    const char *name, *value; /* The value is as it was written. */
    const char *origin;       /* "/etc/commparams.conf:12", "environment variable COMMPARAMS_STRICT" and so on. */
    cp_param_layer layer;
    const struct cp_param_source *shadows; /* The next lower setting of the parameter. NULL after the default. */
} cp_param_source;

/* Values are in one standard spelling, which parses back to the same value. */
typedef struct cp_param_info {
    const cp_param_spec *spec;
    const char *owner;
    const char *inactive;          /* Why its component is not in use, or NULL. */
    const char *value;             /* In effect. */
    const char *requested;         /* Differs from `value` where that was rounded or clamped. */
    const char *default_value;     /* The table's, or the one that replaced it. */
    const cp_param_source *source; /* The setting that won. In CP_LAYER_OVERRIDE, the parameter is locked. */
} cp_param_info;

/* Parameters in the order of registration, counting from 0. NULL past the end. */
CP_API const cp_param_info *cp_params_at(const cp_params *params, size_t index);

/* By name or synonym, in any spelling that a setting may use. If NULL, cp_last_error gives the nearest name, or says
 * that the component is absent. */
CP_API const cp_param_info *cp_params_find(const cp_params *params, const char *name);

/* The settings for components that are absent, and so have no table, as of the last check. NULL past the end. */
CP_API const cp_param_source *cp_params_absent_setting(const cp_params *params, size_t index);

typedef struct cp_param_file {
    const char *path;
    cp_param_layer layer;
    bool read; /* False for one that is missing or was refused. */
} cp_param_file;

/* The files that were looked for, included ones too. NULL past the end. */
CP_API const cp_param_file *cp_params_file(const cp_params *params, size_t index);

/* Words the values that a parameter takes, such as "a size from 4KiB to 1GiB". Cuts the text to fit. */
CP_API void cp_param_describe_range(const cp_param_spec *spec, char *text, size_t size);

/* A value as a parameter file must spell it, whatever its bytes: one line of ASCII. The caller frees it. NULL when out
 * of memory. */
CP_API char *cp_param_quote(const char *value);

/* ---- For launchers ---- */

/* Carries a launcher's --param and --param-file arguments to its ranks, where they keep their layer and origin. */
#define CP_LAUNCHER_VARIABLE "COMMPARAMS_COMMAND_LINE"

/* These append "NAME=VALUE", or a file's path made absolute, to that variable in this process's environment, for
 * children to inherit and for cp_params_load to find. Like setenv, they are not thread-safe.
 * CP_ERR_PARAMETER: the setting is not of that form. */
CP_API cp_status cp_params_export_setting(const char *setting);
CP_API cp_status cp_params_export_file(const char *path);

#ifdef __cplusplus
}
#endif
#endif
