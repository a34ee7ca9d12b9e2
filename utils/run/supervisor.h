/* Runs a job: starts the ranks, serves them, and sees that all of them end. */
#ifndef COMMPARAMS_RUN_SUPERVISOR_H
#define COMMPARAMS_RUN_SUPERVISOR_H

#include "options.h"

#include <signal.h>

/* Tells the supervisor that the process which the user started has died. */
#define SIGNAL_LAUNCHER_DIED SIGRTMIN

struct signal_sets {
    sigset_t watched;  /* Blocked by the caller. Holds SIGCHLD and SIGNAL_LAUNCHER_DIED. */
    sigset_t original; /* The mask that the launcher was started with. */
};

/* Whether the terminal sent this signal, and so sent it to our whole process group. */
bool signal_is_from_keyboard(int signal_number, int code);

/* Returns the job's exit status, once no descendant is left. */
int supervise(const struct options *options, const struct signal_sets *signals);

#endif
