#undef _FORTIFY_SOURCE
#include "shim.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <link.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { FRAMES_MAX = 32 };

thread_local shim_state shim;

static int holds_our_code(struct dl_phdr_info *object, size_t, void *address)
{
    const char *name = strrchr(object->dlpi_name, '/');
    if (!name || !strstr(name, "commparams"))
        return false;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && (uintptr_t)address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    return false;
}

static uint64_t hash_of_stack(void)
{
    void *frames[FRAMES_MAX];
    uint64_t hash = 0;
    for (int count = backtrace(frames, FRAMES_MAX); count-- > 0;)
        hash = hash * UINT64_C(1000003) + (uintptr_t)frames[count];
    return hash;
}

static bool is_due(const char *function, void *caller, int error)
{
    if (!dl_iterate_phdr(holds_our_code, caller))
        return false;
    const size_t call = shim.calls++;
    if (shim.stacks && call < SHIM_CALLS_MAX)
        shim.stacks[call] = hash_of_stack();
    if (call < shim.first || call > shim.last)
        return false;
    if (!shim.failed)
        shim.failed = function;
    errno = error;
    return true;
}

#define FAILS(wanted, error)                                                                                           \
    (shim.armed && shim.kind == (wanted) && is_due(__func__, __builtin_return_address(0), error))

/* A sanitizer calls some of these before it has started. */
#define EXPORTED __attribute__((visibility("default"), no_sanitize("address", "undefined")))
#define NEXT(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)
 */
#define STAND_IN(kind, error, failure, type, function, parameters, call)                                               \
    EXPORTED type function parameters                                                                                  \
    {                                                                                                                  \
        return FAILS(kind, error) ? (failure) : call;                                                                  \
    }
#define ALLOCATOR(failure, type, function, parameters, ...)                                                            \
    STAND_IN(SHIM_ALLOCATION, ENOMEM, failure, type, function, parameters, NEXT(function)(__VA_ARGS__))
#define OPENER(failure, type, function, parameters, ...)                                                               \
    STAND_IN(SHIM_SYSTEM_CALL, EMFILE, failure, type, function, parameters, NEXT(function)(__VA_ARGS__))
#define SYSTEM_CALL(failure, type, function, parameters, ...)                                                          \
    STAND_IN(SHIM_SYSTEM_CALL, ENOMEM, failure, type, function, parameters, NEXT(function)(__VA_ARGS__))

/* Only a real failure gives dlerror a message. The path is none that could be loaded already. */
static void *dlopen_without_descriptors(int flags)
{
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    void *none = NEXT(dlopen)("/dev/null/none", flags);
    setrlimit(RLIMIT_NOFILE, &usual);
    return none;
}

/* dlsym itself may use these three. */
#ifdef __SANITIZE_ADDRESS__
#define REAL(function) __interceptor_##function
#else
#define REAL(function) __libc_##function
#endif
void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *old, size_t size);

/* clang-format off */
STAND_IN(SHIM_ALLOCATION, ENOMEM, nullptr, void *, malloc, (size_t size), REAL(malloc)(size))
STAND_IN(SHIM_ALLOCATION, ENOMEM, nullptr, void *, calloc, (size_t count, size_t size), REAL(calloc)(count, size))
STAND_IN(SHIM_ALLOCATION, ENOMEM, nullptr, void *, realloc, (void *old, size_t size), REAL(realloc)(old, size))
ALLOCATOR(nullptr, void *, reallocarray, (void *old, size_t count, size_t size), old, count, size)
ALLOCATOR(nullptr, void *, aligned_alloc, (size_t alignment, size_t size), alignment, size)
ALLOCATOR(nullptr, char *, strdup, (const char *text), text)
ALLOCATOR(nullptr, char *, strndup, (const char *text, size_t size), text, size)
ALLOCATOR(-1, int, vasprintf, (char **text, const char *format, va_list values), text, format, values)
ALLOCATOR(nullptr, FILE *, open_memstream, (char **text, size_t *size), text, size)
ALLOCATOR(nullptr, locale_t, newlocale, (int mask, const char *name, locale_t base), mask, name, base)
ALLOCATOR(-1, int, setenv, (const char *name, const char *value, int replace), name, value, replace)
ALLOCATOR(nullptr, void *, tsearch, (const void *key, void **root, __compar_fn_t order), key, root, order)
ALLOCATOR(MAP_FAILED, void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
          at, size, access, flags, fd, offset)

OPENER(nullptr, FILE *, fopen, (const char *path, const char *mode), path, mode)
OPENER(nullptr, DIR *, opendir, (const char *path), path)
OPENER(-1, int, socket, (int domain, int type, int protocol), domain, type, protocol)
OPENER(-1, int, memfd_create, (const char *name, unsigned flags), name, flags)
OPENER(-1, int, epoll_create1, (int flags), flags)
OPENER(-1, int, eventfd, (unsigned count, int flags), count, flags)
OPENER(-1, int, timerfd_create, (clockid_t clock, int flags), clock, flags)
OPENER(-1, int, getifaddrs, (struct ifaddrs **list), list)
OPENER(dlopen_without_descriptors(flags), void *, dlopen, (const char *path, int flags), path, flags)

SYSTEM_CALL(-1, int, on_exit, (void (*handler)(int, void *), void *arg), handler, arg)
SYSTEM_CALL(nullptr, char *, realpath, (const char *path, char *resolved), path, resolved)
SYSTEM_CALL(nullptr, char *, getcwd, (char *path, size_t size), path, size)
SYSTEM_CALL(-1, int, access, (const char *path, int mode), path, mode)
SYSTEM_CALL(-1, int, stat, (const char *path, struct stat *file), path, file)
SYSTEM_CALL(-1, int, fstat, (int fd, struct stat *file), fd, file)
SYSTEM_CALL(-1, ssize_t, read, (int fd, void *bytes, size_t size), fd, bytes, size)
SYSTEM_CALL(-1, int, ftruncate, (int fd, off_t size), fd, size)
SYSTEM_CALL(-1, int, fallocate, (int fd, int mode, off_t offset, off_t size), fd, mode, offset, size)
SYSTEM_CALL(-1, int, madvise, (void *at, size_t size, int advice), at, size, advice)
SYSTEM_CALL(-1, int, getentropy, (void *bytes, size_t size), bytes, size)
SYSTEM_CALL(-1, int, gethostname, (char *name, size_t size), name, size)
SYSTEM_CALL(-1, int, getrlimit, (__rlimit_resource_t resource, struct rlimit *limit), resource, limit)
SYSTEM_CALL(-1, int, sched_getaffinity, (pid_t pid, size_t size, cpu_set_t *set), pid, size, set)
SYSTEM_CALL(-1, int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t *set), pid, size, set)
SYSTEM_CALL(-1, int, bind, (int fd, __CONST_SOCKADDR_ARG name, socklen_t size), fd, name, size)
SYSTEM_CALL(-1, int, connect, (int fd, __CONST_SOCKADDR_ARG name, socklen_t size), fd, name, size)
SYSTEM_CALL(-1, int, listen, (int fd, int backlog), fd, backlog)
SYSTEM_CALL(-1, int, getsockname, (int fd, __SOCKADDR_ARG name, socklen_t *size), fd, name, size)
SYSTEM_CALL(-1, int, setsockopt, (int fd, int level, int name, const void *value, socklen_t size),
            fd, level, name, value, size)
SYSTEM_CALL(-1, ssize_t, send, (int fd, const void *bytes, size_t size, int flags), fd, bytes, size, flags)
SYSTEM_CALL(-1, ssize_t, recv, (int fd, void *bytes, size_t size, int flags), fd, bytes, size, flags)
SYSTEM_CALL(-1, ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags), fd, message, flags)
SYSTEM_CALL(-1, ssize_t, recvmsg, (int fd, struct msghdr *message, int flags), fd, message, flags)
SYSTEM_CALL(-1, int, poll, (struct pollfd *fds, nfds_t count, int timeout), fds, count, timeout)
SYSTEM_CALL(-1, int, ppoll, (struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask),
            fds, count, timeout, mask)
SYSTEM_CALL(-1, int, epoll_ctl, (int set, int change, int fd, struct epoll_event *event), set, change, fd, event)
SYSTEM_CALL(EAGAIN, int, pthread_create,
            (pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *arg),
            thread, attributes, body, arg)
/* clang-format on */

EXPORTED int asprintf(char **text, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const int length = FAILS(SHIM_ALLOCATION, ENOMEM) ? -1 : vasprintf(text, format, values);
    va_end(values);
    return length;
}

EXPORTED int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return FAILS(SHIM_SYSTEM_CALL, EMFILE) ? -1 : NEXT(open)(path, flags, mode);
}

EXPORTED int fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return FAILS(SHIM_SYSTEM_CALL, ENOMEM) ? -1 : NEXT(fcntl)(fd, command, argument);
}
/* NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)
 */
