#include "plugin/inheritable.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>

bool cp_seal_descriptors(bool (*wanted)(void *arg, int descriptor), void *arg)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const int descriptor = (int)strtol(entry->d_name, nullptr, 10);
        if (entry->d_name[0] != '.' && fcntl(descriptor, F_GETFD) == 0 && wanted(arg, descriptor))
            fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    closedir(folder);
    return true;
}
