#include "plugin/guard.h"

#include "plugin/children.h"
#include "plugin/inheritable.h"
#include "topology/cpus.h"
#include "util/error.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { VARIABLE_NAME_MAX = 1024 };

struct cp_guard {
    struct sigaction actions[NSIG];
    sigset_t mask;
    stack_t alternate_stack;
    cp_cpus affinity;
    int *inheritable; /* The program's descriptors that survive exec, ascending. */
    size_t inheritable_count, inheritable_capacity;
    bool out_of_memory;
    size_t variable_count;
    char *variables[]; /* Copies of "NAME=VALUE". */
};

static pthread_mutex_t guard_lock = PTHREAD_MUTEX_INITIALIZER;

/* Gives the variable of a "NAME=VALUE" text that value, or removes it. */
typedef enum { SET_IF_UNSET, SET, UNSET } change;

static bool change_variable(const char *assignment, change how)
{
    /* On the stack, so that what was added is removed even when memory has run out. */
    char name[VARIABLE_NAME_MAX];
    const size_t length = strcspn(assignment, "=");
    if (!assignment[length] || length >= sizeof name) {
        errno = EINVAL;
        return false;
    }
    *(char *)mempcpy(name, assignment, length) = '\0';
    if (how == UNSET)
        return !unsetenv(name);
    const char *wanted = assignment + length + 1;
    const char *value = getenv(name);
    return (value && (how == SET_IF_UNSET || !strcmp(value, wanted))) || !setenv(name, wanted, 1);
}

static bool was_set(const cp_guard *guard, const char *assignment)
{
    const size_t length = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < guard->variable_count; i++)
        if (!strncmp(guard->variables[i], assignment, length))
            return true;
    return false;
}

static void restore_environment(const cp_guard *guard)
{
    /* Removing a variable moves the later ones up. */
    for (size_t i = 0; environ && environ[i];)
        if (was_set(guard, environ[i]) || !change_variable(environ[i], UNSET))
            i++;
    /* Of two entries with one name, the first counts. */
    for (size_t i = guard->variable_count; i-- > 0;)
        change_variable(guard->variables[i], SET);
}

static void restore_signals(const cp_guard *guard)
{
    for (int number = 1; number < NSIG; number++) {
        const struct sigaction *saved = &guard->actions[number];
        struct sigaction now;
        /* Setting an action again is not harmless: it may discard a pending signal. */
        if (!sigaction(number, nullptr, &now) &&
            (now.sa_handler != saved->sa_handler || now.sa_flags != saved->sa_flags))
            sigaction(number, saved, nullptr);
    }
    sigaltstack(&guard->alternate_stack, nullptr);
    pthread_sigmask(SIG_SETMASK, &guard->mask, nullptr);
}

static bool note_descriptor(void *arg, int descriptor)
{
    cp_guard *guard = arg;
    if (guard->inheritable_count == guard->inheritable_capacity) {
        const size_t capacity = 2 * guard->inheritable_capacity + 1;
        int *grown = reallocarray(guard->inheritable, capacity, sizeof *grown);
        if (!grown) {
            guard->out_of_memory = true;
            return false;
        }
        guard->inheritable = grown;
        guard->inheritable_capacity = capacity;
    }
    guard->inheritable[guard->inheritable_count++] = descriptor;
    return false;
}

static cp_status note_descriptors(cp_guard *guard)
{
    if (!cp_seal_descriptors(note_descriptor, guard))
        return cp_fail(CP_ERR_SYSTEM, "cannot list /proc/self/fd: %m");
    return guard->out_of_memory ? cp_fail_memory("a list of descriptors") : CP_OK;
}

static int compare_descriptors(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

/* A library's listener that lived on in a child would take calls for a dead rank. */
static bool adopt_if_new(void *arg, int descriptor)
{
    const cp_guard *guard = arg;
    if (guard->inheritable &&
        bsearch(&descriptor, guard->inheritable, guard->inheritable_count, sizeof descriptor, compare_descriptors))
        return false;
    int listens = 0;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) == 0 && listens)
        cp_keep_from_children(descriptor);
    return true;
}

static void release(cp_guard *guard)
{
    for (size_t i = 0; guard && i < guard->variable_count; i++)
        free(guard->variables[i]);
    if (guard)
        free(guard->inheritable);
    free(guard);
    pthread_mutex_unlock(&guard_lock);
}

cp_status cp_guard_begin(const char *const *defaults, cp_guard **guard)
{
    pthread_mutex_lock(&guard_lock);
    size_t count = 0;
    while (environ && environ[count])
        count++;
    cp_guard *made = calloc(1, sizeof *made + count * sizeof made->variables[0]);
    while (made && made->variable_count < count &&
           (made->variables[made->variable_count] = strdup(environ[made->variable_count])))
        made->variable_count++;
    if (!made || made->variable_count < count) {
        release(made);
        return cp_fail_memory("a copy of the environment");
    }
    cp_status status = cp_cpus_allowed(&made->affinity);
    if (status == CP_OK)
        status = note_descriptors(made);
    if (status < 0) {
        release(made);
        return status;
    }
    for (int number = 1; number < NSIG; number++)
        sigaction(number, nullptr, &made->actions[number]);
    sigaltstack(nullptr, &made->alternate_stack);
    pthread_sigmask(SIG_SETMASK, nullptr, &made->mask);

    for (; defaults && *defaults; defaults++) {
        if (!change_variable(*defaults, SET_IF_UNSET)) {
            status = cp_fail(errno == ENOMEM ? CP_ERR_MEMORY : CP_ERR_SYSTEM,
                             "cannot put \"%s\" into the environment: %m", *defaults);
            cp_guard_end(made);
            return status;
        }
    }
    *guard = made;
    return CP_OK;
}

void cp_guard_end(cp_guard *guard)
{
    if (!guard)
        return;
    restore_environment(guard);
    restore_signals(guard);
    cp_seal_descriptors(adopt_if_new, guard);
    sched_setaffinity(0, sizeof guard->affinity.set, guard->affinity.set);
    release(guard);
}
