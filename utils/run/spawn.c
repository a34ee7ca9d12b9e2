#include "spawn.h"

#include "binding.h"
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* Open files that the launcher needs besides one for each rank. */
enum { SPARE_FILES = 16 };

struct spawner {
    char **command;
    pid_t parent;
    sigset_t signal_mask;
    struct rlimit file_limit;
    struct binding *binding;
    atomic_int *execute_error; /* Shared with the ranks until they execute the program. */
};

static void export_number(const char *name, int number)
{
    char text[sizeof "-2147483648"];
    snprintf(text, sizeof text, "%d", number);
    if (setenv(name, text, true) != 0)
        give_up("set the ranks' environment");
}

static void make_room_for_sockets(int ranks, struct rlimit *original)
{
    if (getrlimit(RLIMIT_NOFILE, original) != 0)
        give_up("read the limit on open files");
    if (original->rlim_max < (rlim_t)ranks + SPARE_FILES) {
        report("%d ranks need %d open files, but the limit is %ju (see ulimit -n)", ranks, ranks + SPARE_FILES,
               (uintmax_t)original->rlim_max);
        exit(STATUS_LAUNCHER_FAILED);
    }
    /* If this is refused, the job may fit all the same, and otherwise the rank that does not is reported. */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original->rlim_max, original->rlim_max});
}

struct spawner *spawner_create(const struct options *options, const sigset_t *signal_mask)
{
    struct rlimit file_limit;
    make_room_for_sockets(options->ranks, &file_limit);

    /* Inside another launcher's job, these would lead our ranks to that launcher. */
    static const char *const foreign[] = {"PMI_PORT", "PMI_ID", "PMI_JOBID", "PMIX_NAMESPACE", "PMIX_RANK"};
    for (size_t index = 0; index < sizeof foreign / sizeof *foreign; index++)
        unsetenv(foreign[index]);
    export_number("PMI_SIZE", options->ranks);

    struct spawner *spawner = allocate(1, sizeof *spawner);
    *spawner = (struct spawner){
        .command = options->command,
        .parent = getpid(),
        .signal_mask = *signal_mask,
        .file_limit = file_limit,
        .binding = binding_plan(options),
        .execute_error = mmap(nullptr, sizeof(atomic_int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
    };
    if (spawner->execute_error == MAP_FAILED)
        give_up("allocate memory");
    return spawner;
}

void spawner_destroy(struct spawner *spawner)
{
    munmap(spawner->execute_error, sizeof(atomic_int));
    binding_destroy(spawner->binding);
    free(spawner);
}

[[noreturn]] static void become_rank(const struct spawner *spawner, int rank, int pmi_socket)
{
    binding_apply(spawner->binding, rank);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != spawner->parent)
        give_up("tie a rank's life to the launcher's");
    if (rank > 0) {
        const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0)
            give_up("open /dev/null");
    }
    if (fcntl(pmi_socket, F_SETFD, 0) != 0)
        give_up("hand a rank its socket");
    export_number("PMI_FD", pmi_socket);
    export_number("PMI_RANK", rank);
    setrlimit(RLIMIT_NOFILE, &spawner->file_limit);
    sigprocmask(SIG_SETMASK, &spawner->signal_mask, nullptr);

    execvp(spawner->command[0], spawner->command);
    const int error = errno;
    atomic_store(spawner->execute_error, error);
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
}

pid_t spawner_start(const struct spawner *spawner, int rank, int *pmi_socket)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    const pid_t process = fork();
    if (process == 0)
        become_rank(spawner, rank, ends[0]);
    close(ends[0]);
    if (process < 0)
        close(ends[1]);
    else
        *pmi_socket = ends[1];
    return process;
}

int spawner_execute_error(const struct spawner *spawner)
{
    return atomic_load(spawner->execute_error);
}
