/* The launcher's messages and exit statuses. */
#ifndef COMMPARAMS_RUN_REPORT_H
#define COMMPARAMS_RUN_REPORT_H

#include <stddef.h>

/* As the shell and env(1) have them. */
enum {
    STATUS_USAGE = 2,
    STATUS_LAUNCHER_FAILED = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128
};

/* One line on standard error, in one write, so that the ranks' output cannot split it. */
__attribute__((format(printf, 1, 2))) void report(const char *format, ...);

/* Reports "cannot ACTION" with errno's text, and exits. Ranks that were started are then ended as orphans. */
[[noreturn]] void give_up(const char *action);

/* Zeroed memory. Gives up when there is none. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);

#endif
