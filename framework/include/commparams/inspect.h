/* commparams: which components are installed, and why one was chosen. Included by commparams.h. */
#ifndef COMMPARAMS_INSPECT_H
#define COMMPARAMS_INSPECT_H

#include <commparams/param.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CP_NAME_MAX 32
#define CP_DETAIL_MAX 64
#define CP_REASON_MAX 256

/* One candidate for joining two ranks. A rank reaches itself through "self", which is part of the core. */
typedef struct cp_route {
    char component[CP_NAME_MAX];
    char detail[CP_DETAIL_MAX]; /* What is underneath, such as the provider. */
    char reason[CP_REASON_MAX]; /* Why it lost. Empty for the chosen one. */
    int score;                  /* Negative if it cannot join the two. */
    bool chosen;
    long long reserved[4];
} cp_route;

/* ---- A component's state for one peer ---- */

struct cp_device;

/* Borrowed for the visit. */
typedef struct cp_fact {
    const char *name;
    const char *text; /* NULL for a number. */
    int64_t number;
} cp_fact;

typedef void cp_fact_fn(const cp_fact *fact, void *arg);

/* Calls `visit`, which may not use the device, for each thing that the component in use for that rank tells of it. Most
 * tell nothing; a component's page lists its facts. Local, and makes no connection. */
CP_API cp_status cp_peer_facts(struct cp_device *device, int rank, cp_fact_fn *visit, void *arg);

/* Favours what that rank sends to this one from now on, as its component would once it was busy. Local.
 * CP_ERR_UNSUPPORTED: the component takes no such request. CP_ERR_STATE: it has promoted as many as it may. */
CP_API cp_status cp_peer_promote(struct cp_device *device, int rank);

/* ---- The installed components, seen with no job ---- */

typedef struct cp_components cp_components;

typedef enum cp_component_state {
    CP_COMPONENT_AVAILABLE,
    CP_COMPONENT_DISABLED, /* NAME_enable is false. */
    CP_COMPONENT_EXCLUDED, /* `components` leaves it out, so its file was not loaded. */
    CP_COMPONENT_BROKEN,   /* Its file did not load, or does not hold a valid component. */
    CP_COMPONENT_MISSING   /* `components` asks for it, but there is no such file. */
} cp_component_state;

/* No text is NULL; what is not known is empty or 0. */
typedef struct cp_component_info {
    const char *name;
    const char *file;
    const char *summary;
    cp_component_state state;
    const char *reason; /* Why it is not available, such as the loader's message. */
    int max_score;
    bool neighbours_only;
    bool has_backend;
} cp_component_info;

/* Completes a registry exactly as a job does: reads the usual layers (cp_params_load), loads the components that they
 * allow, and registers their parameters. Give the registry any further settings and files first. Fails only for lack
 * of resources: a user's mistakes are left to cp_components_check. `params` must outlive `components`. */
CP_API cp_status cp_components_load(cp_params *params, cp_components **components);

/* CP_ERR_PARAMETER if a job would refuse to start. Runs cp_params_check, so cp_params_problem then lists the problems
 * in settings, and cp_components_problem those in `components` and the plugins (NULL past the end). */
CP_API cp_status cp_components_check(cp_components *components);
CP_API const cp_param_problem *cp_components_problem(const cp_components *components, size_t index);

/* Takes NULL. */
CP_API void cp_components_destroy(cp_components *components);

/* In order of name, counting from 0. NULL past the end. */
CP_API const cp_component_info *cp_components_at(const cp_components *components, size_t index);

/* The folders that were searched, in order and colon-separated. */
CP_API const char *cp_components_path(const cp_components *components);

typedef struct cp_probe {
    int score; /* After NAME_priority and the distance to the interface. */
    char fabric[CP_DETAIL_MAX];
    char detail[CP_DETAIL_MAX];
    char nic[CP_NAME_MAX];
    long long reserved[4];
} cp_probe;

/* Loads an available component's backend, opens it as a job of one rank, and closes it. Values that it rounds or
 * clamps become the registry's effective ones. On failure cp_last_error has the component's reason. */
CP_API cp_status cp_components_probe(cp_components *components, const char *name, cp_probe *probe);

/* The bytes that one device of one rank needs for an available component, with `ranks` ranks on its host. Opens
 * nothing. CP_ERR_UNSUPPORTED: the component gives no estimate. */
CP_API cp_status cp_components_memory(cp_components *components, const char *name, int ranks, size_t *bytes);

/* "available", "disabled", "excluded", "broken" or "missing". */
CP_API const char *cp_component_state_text(cp_component_state state);

#ifdef __cplusplus
}
#endif
#endif
