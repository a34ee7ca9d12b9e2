/* The process's one connection to whoever started it. From any thread. */
#ifndef CP_BOOTSTRAP_LAUNCHER_H
#define CP_BOOTSTRAP_LAUNCHER_H

#include "bootstrap/store.h"

/* Gives the store that the environment points to, and connects on first use. For a process that was started alone,
 * gives NULL and leaves `rank` and `size`. An error if a launcher started several ranks but no protocol of ours reaches
 * it. Each join that gives a store is followed by one leave. */
cp_status cp_launcher_join(const char *component_path, int64_t timeout, const cp_store **store, int *rank, int *size);
void cp_launcher_leave(void);

/* Whether `text`, which may be NULL, is a whole decimal number from 0 to INT_MAX. */
bool cp_launcher_number(const char *text, int *number);

#endif
