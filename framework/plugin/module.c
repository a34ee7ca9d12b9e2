#include "plugin/module.h"

#include "plugin/shortage.h"
#include "util/error.h"

#include <dlfcn.h>
#include <ltdl.h>
#include <pthread.h>
#include <sys/stat.h>

/* libltdl has no lock of its own. It is never shut down, as resident modules outlive every job. */
static pthread_mutex_t ltdl_lock = PTHREAD_MUTEX_INITIALIZER;
static bool ltdl_started;

static lt_dlhandle open_with_ltdl(const char *path, bool resident)
{
    ltdl_started = ltdl_started || !lt_dlinit();
    lt_dladvise advice;
    if (!ltdl_started || lt_dladvise_init(&advice))
        return nullptr;
    lt_dladvise_local(&advice);
    if (resident)
        lt_dladvise_resident(&advice);
    lt_dlhandle handle = lt_dlopenadvise(path, advice);
    lt_dladvise_destroy(&advice);
    return handle;
}

static cp_status status_for(int error)
{
    return cp_is_shortage(error) ? CP_ERR_MEMORY : CP_ERR_SYSTEM;
}

/* glibc's dlerror also sets errno, if the cause has a number. */
static cp_status fail_to_load(void)
{
    errno = 0;
    const char *cause = dlerror();
    return cp_fail(status_for(errno), "%s", cause);
}

cp_status cp_module_open(const char *path, const char *symbol, bool resident, cp_module **module, const void **address)
{
    struct stat file;
    if (stat(path, &file))
        return cp_fail(status_for(errno), "%s: %m", path);
    if (!S_ISREG(file.st_mode))
        return cp_fail(CP_ERR_SYSTEM, "%s: not a regular file", path);

    /* Left to itself, libltdl calls every failure "file not found", and binds lazily, so that a missing function would
     * end the process at its first call. */
    void *bound = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!bound)
        return fail_to_load();

    cp_status status = CP_OK;
    pthread_mutex_lock(&ltdl_lock);
    *module = open_with_ltdl(path, resident);
    if (!*module)
        status = cp_fail(CP_ERR_SYSTEM, "%s: libltdl: %s", path, lt_dlerror());
    else if (!(*address = lt_dlsym(*module, symbol)))
        status = cp_fail(CP_ERR_SYSTEM, "%s: it does not export %s", path, symbol);
    pthread_mutex_unlock(&ltdl_lock);
    if (status < 0) {
        cp_module_close(*module);
        *module = nullptr;
    }
    dlclose(bound);
    return status;
}

void cp_module_close(cp_module *module)
{
    pthread_mutex_lock(&ltdl_lock);
    if (module && !lt_dlisresident(module))
        lt_dlclose(module);
    pthread_mutex_unlock(&ltdl_lock);
}
