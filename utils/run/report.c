#include "report.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void report(const char *format, ...)
{
    char message[PIPE_BUF];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "commparams_run: %s\n", message);
}

void give_up(const char *action)
{
    report("cannot %s: %s", action, strerror(errno));
    _exit(STATUS_LAUNCHER_FAILED);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        give_up("allocate memory");
    return memory;
}
