/* The registry's insides, for this folder alone. */
#ifndef CP_PARAM_STORE_H
#define CP_PARAM_STORE_H

#include "param/registry.h"
#include "param/value.h"

#define CP_PARAM_NAME_MAX 64
#define CP_PARAM_SETTINGS_MAX 10000
#define CP_PARAM_FAULTS_MAX 1000
#define CP_PARAM_PREFIX "commparams"
#define CP_FILES_VARIABLE "COMMPARAMS_FILES"
#define CP_ORIGIN_API "the API"
#define CP_ORIGIN_DEVICE "the API, for one device"

/* Pointers to blocks from malloc, which it owns. */
typedef struct cp_blocks {
    void **items;
    size_t count, capacity;
} cp_blocks;

/* Takes the block, and frees it on failure. A NULL block counts as a failed allocation. */
cp_status cp_blocks_add(cp_blocks *blocks, void *block);
void cp_blocks_clear(cp_blocks *blocks);

/* One block of `head` zeroed bytes, followed by copies of `count` strings. Each strings[i] that is not NULL is pointed
 * at its copy. */
void *cp_block_with_strings(size_t head, const char **strings, size_t count);

/* Where a setting stands among the others. */
typedef struct cp_place {
    cp_param_layer layer;
    bool upper;       /* Above the rest of its layer, whichever came first. */
    bool other_host;  /* Checked, but not applied. */
    bool for_device;  /* Added by cp_params_for_device. */
    unsigned file;    /* Which reading of a file it comes from, or 0. */
    unsigned section; /* The line of its host section, or 0. */
} cp_place;

typedef struct cp_setting {
    cp_param_source source; /* First, so that a chain of sources is a chain of settings. */
    cp_place place;
    struct cp_entry *entry; /* NULL while no parameter has its name. */
    const char *fault;      /* Why the entry cannot take the value, or NULL. */
    bool absent;            /* The last check found it to be an absent component's. */
    cp_value value;
} cp_setting;

/* A registered parameter. */
typedef struct cp_entry {
    cp_param_info info; /* First. */
    cp_param_spec spec;
    cp_setting built_in;
    const cp_setting *refused; /* A setting for this host with a fault, or NULL. */
    cp_value effective;        /* Its text is NULL unless one was recorded. */
} cp_entry;

/* A name or synonym. */
typedef struct cp_key {
    const char *name;
    cp_entry *entry;
} cp_key;

typedef struct cp_inactive {
    const char *owner, *reason;
} cp_inactive;

struct cp_params {
    cp_blocks entries;  /* cp_entry */
    cp_blocks keys;     /* cp_key */
    void *key_tree;     /* The keys, for tfind. */
    cp_blocks settings; /* cp_setting, in the order of arrival */
    cp_blocks prefixes; /* char, the library's own first */
    cp_blocks inactive; /* cp_inactive; the last for an owner counts */
    cp_blocks files;    /* cp_param_file */
    cp_blocks faults;   /* char: errors in input that gave no setting */
    cp_blocks problems; /* cp_param_problem */
    bool loaded;
};

static inline const cp_setting *cp_setting_of(const cp_param_source *source)
{
    return (const cp_setting *)source;
}

/* ---- registry.c ---- */

/* Keeps a setting, or a fault if it is past a limit. */
cp_status cp_params_add_setting(cp_params *params, const char *name, const char *value, const char *origin,
                                cp_place place);
cp_status cp_params_add_fault(cp_params *params, const char *format, ...) __attribute__((format(printf, 2, 3)));
cp_status cp_params_add_file(cp_params *params, cp_param_file file);

/* Whether a limit on settings or faults has been passed, so that reading on is useless. */
bool cp_params_is_full(const cp_params *params);

/* Matches every setting with its parameter again. */
cp_status cp_params_resolve(cp_params *params);

/* ---- names.c ---- */

/* Indexes the name and synonyms of an entry. Changes nothing if one of them is taken or malformed. */
cp_status cp_names_add(cp_params *params, cp_entry *entry);
bool cp_name_is_valid(const char *name);
cp_entry *cp_names_find_exact(const cp_params *params, const char *name);

/* In any spelling, and with or without a prefix. */
cp_entry *cp_names_find(const cp_params *params, const char *name);

/* The same, but says why not in cp_last_error. */
cp_entry *cp_names_require(const cp_params *params, const char *name);

/* For a name that is not registered: the absent component that it belongs to, or NULL; and the nearest valid name. */
const char *cp_names_absent_owner(const cp_params *params, const char *name);
const char *cp_names_nearest(const cp_params *params, const char *name);

/* Whether it is a name such as ROOT, under which a module system or a build says where a package is. */
bool cp_names_is_conventional(const cp_params *params, const char *name);

/* Why an owner is not in use, or NULL. */
const char *cp_names_inactive(const cp_params *params, const char *owner);

/* ---- check.c ---- */

/* Says in cp_last_error why a parameter cannot take a value, and returns CP_ERR_PARAMETER. */
cp_status cp_params_refuse(const cp_param_spec *spec, const char *value, const char *origin, const char *fault);

/* cp_params_check, or with `device_only` its part about the device's settings. */
cp_status cp_params_check_some(cp_params *params, bool device_only);

/* ---- layers.c and file.c ---- */

/* Reads the variables that an entry's synonyms in capitals name. */
cp_status cp_layers_read_synonyms(cp_params *params, const cp_entry *entry);

/* Reads a file. One that is not `required` may be missing. */
cp_status cp_file_read(cp_params *params, const char *path, cp_place place, bool required);

#endif
