/* What the rest of the core needs of the registry, beyond commparams/param.h.
 *
 * A job calls cp_params_create or cp_params_copy; cp_params_load, cp_params_parse_arguments and cp_params_apply; reads
 * `components` and `component_path`; calls cp_params_register and cp_params_deactivate for the plugins; and ends with
 * cp_params_check, whose warnings cp_params_problem lists. Only the check fails for a user's mistake. */
#ifndef CP_PARAM_REGISTRY_H
#define CP_PARAM_REGISTRY_H

#include <commparams/param.h>

/* The effective value of a registered parameter, passing over settings that the check would refuse. A name that is not
 * registered gives 0 or "". Each call searches by name, so keep the result off hot paths. */
int64_t cp_param_number(const cp_params *params, const char *name);
double cp_param_real(const cp_params *params, const char *name);
const char *cp_param_text(const cp_params *params, const char *name);

/* Whether there is such a parameter. Leaves cp_last_error alone. */
bool cp_param_exists(const cp_params *params, const char *name);

/* Marks a component as not in use, before or after its table is registered, or with no table at all; a NULL `reason`
 * takes the mark off. Its settings cause no warning or error and do not count for the wire. Without a table, that goes
 * for every name that begins with the owner's. The components shipped with commparams need no call when they are
 * absent: the registry knows their names, and tells them from typos. */
cp_status cp_params_deactivate(cp_params *params, const char *owner, const char *reason);

/* A checked copy with one device's "NAME=VALUE" settings (may be NULL) on top. A name flagged CP_PARAM_JOB is an error.
 * The copy's problems are only those that the job's registry did not have. On failure *device_params is NULL. */
cp_status cp_params_for_device(const cp_params *params, const char *const *settings, cp_params **device_params);

/* Records the value really in use, after rounding or clamping. It must parse, but may lie outside the range. It stands
 * until the parameter is set again. */
cp_status cp_params_set_effective(cp_params *params, const char *name, const char *value);
cp_status cp_params_set_effective_number(cp_params *params, const char *name, int64_t value);

/* Covers the names and requested values of the active CP_PARAM_WIRE parameters, in any order. Ranks with equal hashes
 * agree. Ranks with different ones may merely have different components, which cp_params_wire_compare settles. */
uint64_t cp_params_wire_hash(const cp_params *params);

/* The same parameters with values and origins, as a string that the caller frees. */
cp_status cp_params_wire_pack(const cp_params *params, char **packed);

/* CP_ERR_PARAMETER if two ranks differ on a parameter that both have; cp_last_error then names the parameters, ranks,
 * values and origins. Agreement is not transitive, so compare each pair of distinct hashes. */
cp_status cp_params_wire_compare(int rank_a, const char *packed_a, int rank_b, const char *packed_b);

#endif
