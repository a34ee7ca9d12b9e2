/* commparams_run: starts a job on one host.
 *
 * It is two processes, so that when one is killed the other can end the ranks and whatever they have started. The one
 * that the user started only relays signals; its child, the supervisor, runs the job. The ranks stay in the user's
 * process group, where reading the terminal, Ctrl-C and Ctrl-Z work as for any other program. */
#include "descendants.h"
#include "options.h"
#include "report.h"
#include "supervisor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Otherwise one of our sockets could become a rank's standard output. */
static void fill_closed_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            give_up("open /dev/null");
}

static struct signal_sets block_signals(void)
{
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    struct signal_sets signals;
    sigemptyset(&signals.watched);
    for (size_t index = 0; index < sizeof forwarded / sizeof *forwarded; index++) {
        /* What nohup or the shell has us ignore stays ignored. */
        struct sigaction action;
        if (sigaction(forwarded[index], nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals.watched, forwarded[index]);
    }
    sigaddset(&signals.watched, SIGNAL_LAUNCHER_DIED);
    sigaddset(&signals.watched, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, exit statuses would be lost. */

    sigset_t blocked = signals.watched;
    sigaddset(&blocked, SIGPIPE); /* A message that nobody reads must not end the supervision. */
    sigprocmask(SIG_BLOCK, &blocked, &signals.original);
    return signals;
}

/* Returns the supervisor's wait status. */
static int relay_signals(pid_t supervisor, const sigset_t *watched, sigset_t *received)
{
    int wait_status = 0;
    sigemptyset(received);
    while (waitpid(supervisor, &wait_status, WNOHANG) == 0) {
        siginfo_t signal;
        const int number = sigwaitinfo(watched, &signal);
        if (number < 0 || number == SIGCHLD)
            continue;
        sigaddset(received, number);
        if (!signal_is_from_keyboard(number, signal.si_code))
            kill(supervisor, number);
    }
    return wait_status;
}

/* A shell leaves its loop or script after Ctrl-C only if the command died of the signal. */
static void die_if_interrupted(int exit_status, const sigset_t *received)
{
    if (exit_status != STATUS_SIGNAL_BASE + SIGINT || !sigismember(received, SIGINT))
        return;
    raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, received, nullptr);
}

int main(int argc, char **argv)
{
    const struct options options = options_parse(argc, argv);
    fill_closed_standard_streams();
    const struct signal_sets signals = block_signals();

    /* Children inherited through exec, such as the shell's `> >(tee log)`, are not ours to kill. */
    const bool owns_all_descendants = !descendants_exist();
    if (owns_all_descendants)
        descendants_adopt();

    const pid_t launcher = getpid();
    const pid_t supervisor = fork();
    if (supervisor < 0)
        give_up("start the job's supervisor");
    if (supervisor == 0) {
        prctl(PR_SET_NAME, "cp_supervisor"); /* So that killing the launcher by name leaves one to clean up. */
        if (prctl(PR_SET_PDEATHSIG, SIGNAL_LAUNCHER_DIED) != 0 || getppid() != launcher)
            give_up("tie the job's life to the launcher's");
        return supervise(&options, &signals);
    }

    sigset_t received;
    const int wait_status = relay_signals(supervisor, &signals.watched, &received);
    if (owns_all_descendants)
        descendants_kill();
    if (WIFSIGNALED(wait_status)) {
        report("the job's supervisor was killed by signal %d (%s)", WTERMSIG(wait_status),
               strsignal(WTERMSIG(wait_status)));
        return STATUS_LAUNCHER_FAILED;
    }
    die_if_interrupted(WEXITSTATUS(wait_status), &received);
    return WEXITSTATUS(wait_status);
}
