/* Starts the ranks' processes. */
#ifndef COMMPARAMS_RUN_SPAWN_H
#define COMMPARAMS_RUN_SPAWN_H

#include "options.h"

#include <signal.h>
#include <sys/types.h>

struct spawner;

/* Ranks get `signal_mask`, and the limit on open files that holds now; this process's own is raised to fit the job. */
struct spawner *spawner_create(const struct options *options, const sigset_t *signal_mask);
void spawner_destroy(struct spawner *spawner);

/* Starts a rank, without waiting for its program to load, and gives our end of its PMI socket. Returns -1 and sets
 * errno on failure. The rank is killed if this process dies. */
pid_t spawner_start(const struct spawner *spawner, int rank, int *pmi_socket);

/* The errno with which some rank could not execute the program, or 0. It is set before that rank exits. */
int spawner_execute_error(const struct spawner *spawner);

#endif
