/* The line that tells a terminal how far the run is. */
#include "sweep.h"

#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static bool is_watched(void)
{
    return sweep.rank == 0 && isatty(STDERR_FILENO);
}

void sweep_progress(const char *what, size_t done, size_t total)
{
    if (is_watched())
        fprintf(stderr, ERASE_LINE "[%zu/%zu] %s", done + 1, total, what);
}

void sweep_progress_clear(void)
{
    if (is_watched())
        fputs(ERASE_LINE, stderr);
}
