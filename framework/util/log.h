/* Diagnostics, one line at a time on standard error. */
#ifndef CP_UTIL_LOG_H
#define CP_UTIL_LOG_H

#include <commparams/component.h>

#include <stdarg.h>

typedef struct cp_logger {
    cp_log_level level; /* The most detailed level that is printed. */
    int rank;           /* Negative when there is no job. */
} cp_logger;

void cp_log(const cp_logger *logger, cp_log_level level, const char *format, ...) __attribute__((format(printf, 3, 4)));
void cp_vlog(const cp_logger *logger, cp_log_level level, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

#endif
