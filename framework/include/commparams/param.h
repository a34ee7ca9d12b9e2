/* commparams: the parameter registry. Included by commparams.h, and usable with no job at all. */
#ifndef COMMPARAMS_PARAM_H
#define COMMPARAMS_PARAM_H

#include <commparams/status.h>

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
    CP_PARAM_WIRE = 1 << 0 /* All ranks must agree on the value. */
};

/* One row of a parameter table. A table is static and ends with a row whose name is NULL. */
typedef struct cp_param_spec {
    const char *name;
    cp_param_type type;
    cp_param_level level;
    unsigned flags;
    const char *default_value; /* Parsed like user input, as are min and max. */
    const char *min, *max;     /* NULL for no bound. */
    const char *unit;          /* What an integer counts. May be NULL. */
    const char *choices;       /* Comma-separated, for enums and flag lists. */
    const char *synonyms;      /* Comma-separated other names. May be NULL. */
    const char *help;
} cp_param_spec;

typedef struct cp_params cp_params;

/* The effective value of a parameter. Text stays valid as long as the registry is unchanged. */
CP_API cp_status cp_params_get_number(const cp_params *params, const char *name, int64_t *value);
CP_API cp_status cp_params_get_real(const cp_params *params, const char *name, double *value);
CP_API cp_status cp_params_get_text(const cp_params *params, const char *name, const char **value);

#ifdef __cplusplus
}
#endif
#endif
