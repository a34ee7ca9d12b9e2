/* Puts the tuned parameters on disk, where jobs may be reading the earlier ones. */
#include "tune.h"

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW_FILE_MODE 0666

static bool is_signed(const char *path)
{
    char line[sizeof TUNE_SIGNATURE];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool found = fgets(line, sizeof line, file) && strcmp(line, TUNE_SIGNATURE) == 0;
    fclose(file);
    return found;
}

/* The permissions that the new file is to have, or -1 if what is there now must stay. */
static int mode_for(const char *path)
{
    struct stat present;
    if (lstat(path, &present) != 0) {
        const mode_t mask = umask(0);
        umask(mask);
        return (int)(NEW_FILE_MODE & ~mask);
    }
    if (S_ISREG(present.st_mode) && (present.st_size == 0 || is_signed(path)))
        return (int)(present.st_mode & ACCESSPERMS);
    warnx("%s is not a file from an earlier --tune, so it stays; name a new file", path);
    return -1;
}

/* With no text, only finds out whether the file could be written. */
static bool replace(const char *path, const char *text)
{
    const int mode = mode_for(path);
    if (mode < 0)
        return false;
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    errno = ENOENT;
    const int descriptor = *path ? mkstemp(draft) : -1;
    const bool done =
        descriptor >= 0 && (!text || (dprintf(descriptor, "%s", text) >= 0 && fchmod(descriptor, (mode_t)mode) == 0 &&
                                      fsync(descriptor) == 0 && rename(draft, path) == 0));
    if (!done)
        warn("cannot write %s", path);
    if (descriptor >= 0) {
        close(descriptor);
        if (!done || !text)
            unlink(draft);
    }
    return done;
}

bool tune_may_write(const char *path)
{
    return replace(path, nullptr);
}

bool tune_write(const char *path, const char *text)
{
    return replace(path, text);
}
