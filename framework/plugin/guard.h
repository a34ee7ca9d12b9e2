/* Undoes what a backend's libraries do to the process while they load and open. */
#ifndef CP_PLUGIN_GUARD_H
#define CP_PLUGIN_GUARD_H

#include <commparams/status.h>

typedef struct cp_guard cp_guard;

/* Records the environment, the signal actions, and this thread's signal mask, alternate stack and affinity. Then adds
 * those of the NULL-terminated "NAME=VALUE" `defaults` (may be NULL) that are not set. One guard stands at a time. */
cp_status cp_guard_begin(const char *const *defaults, cp_guard **guard);

/* Puts all that back, on the same thread, and makes the descriptors that have appeared meanwhile close-on-exec. Takes
 * NULL, and leaves cp_last_error alone. */
void cp_guard_end(cp_guard *guard);

#endif
