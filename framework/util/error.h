/* The text behind cp_last_error. */
#ifndef CP_UTIL_ERROR_H
#define CP_UTIL_ERROR_H

#include <commparams/status.h>

#define CP_ERROR_MAX 2048

/* Records the cause for this thread and returns `status`. Formats are printf's, with %m. An argument may be
 * cp_last_error(), to add context to it. Keeps errno. */
cp_status cp_fail(cp_status status, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* The same for a failed allocation of `what`. */
static inline cp_status cp_fail_memory(const char *what)
{
    cp_fail(CP_ERR_MEMORY, "out of memory for %s", what);
    return CP_ERR_MEMORY;
}

#endif
