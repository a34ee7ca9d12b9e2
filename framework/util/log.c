#include "util/log.h"

#include "util/error.h"

#include <stdio.h>

void cp_vlog(const cp_logger *logger, cp_log_level level, const char *format, va_list arguments)
{
    static const char *const level_names[] = {"error", "warning", "info", "debug"};
    if (level > logger->level)
        return;
    char text[CP_ERROR_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    /* One call a line, so that the lines of different ranks do not mix. */
    if (logger->rank < 0)
        fprintf(stderr, "commparams: %s: %s\n", level_names[level], text);
    else
        fprintf(stderr, "commparams: rank %d: %s: %s\n", logger->rank, level_names[level], text);
}

void cp_log(const cp_logger *logger, cp_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cp_vlog(logger, level, format, arguments);
    va_end(arguments);
}
