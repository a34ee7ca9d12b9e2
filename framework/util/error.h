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

/* The first error of several steps, kept with its text while later steps run. Starts with `status` CP_OK. */
typedef struct cp_outcome {
    cp_status status;
    char cause[CP_ERROR_MAX];
} cp_outcome;

void cp_outcome_keep(cp_outcome *first, cp_status status) __attribute__((cold));

/* Takes a step's result, and returns whether it was no error. */
static inline bool cp_outcome_note(cp_outcome *first, cp_status status)
{
    if (status < 0 && first->status == CP_OK)
        cp_outcome_keep(first, status);
    return status >= 0;
}

/* CP_OK, or the first error with its text in cp_last_error again. */
static inline cp_status cp_outcome_raise(const cp_outcome *first)
{
    return first->status == CP_OK ? CP_OK : cp_fail(first->status, "%s", first->cause);
}

#endif
