#include "bootstrap/launcher.h"

#include "util/base.h"
#include "util/error.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN_ALONE "To run this process as a job of its own, set COMMPARAMS_BOOTSTRAP=single"

/* Variables that hold the number of ranks. Slurm's is the step's, as SLURM_NTASKS is set in batch scripts too. */
static const struct {
    const char *variable, *advice;
} rank_counts[] = {
    {"OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE is not set; a wrapper script must pass the PMIX_* variables on"},
    {"PMI_SIZE", "Neither PMI_FD nor PMI_PORT is set; a wrapper script must pass them on"},
    {"MV2_COMM_WORLD_SIZE", "Start the job with mpiexec.hydra"},
    {"SLURM_STEP_NUM_TASKS", "Start the job with `srun --mpi=pmix` or `srun --mpi=pmi2`"},
};

static struct {
    _Atomic pid_t owner; /* 0 until the first attempt to connect. */
    atomic_int jobs;

    pthread_mutex_t lock;
    const cp_store *store;
    int rank, size;
    cp_outcome failure; /* Of that attempt, which cannot be repeated. */
} launcher = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool cp_launcher_number(const char *text, int *number)
{
    if (!text || !isdigit((unsigned char)*text))
        return false;
    char *end;
    const long long value = strtoll(text, &end, 10);
    *number = (int)value;
    return !*end && value <= INT_MAX;
}

static bool names_a_socket(const char *descriptor)
{
    int fd;
    struct stat file;
    return cp_launcher_number(descriptor, &fd) && !fstat(fd, &file) && S_ISSOCK(file.st_mode);
}

/* Under any other PMIx launcher, Slurm's count is of that launcher's daemons. */
static bool pmix_job_has_one_rank(const char *space)
{
    const bool slurm = !strncmp(space, "slurm.", strlen("slurm."));
    int size;
    return cp_launcher_number(getenv(slurm ? "SLURM_STEP_NUM_TASKS" : "OMPI_COMM_WORLD_SIZE"), &size) && size == 1;
}

static cp_status check_started_alone(void)
{
    for (size_t i = 0; i < CP_COUNT(rank_counts); i++) {
        int size;
        if (!cp_launcher_number(getenv(rank_counts[i].variable), &size))
            continue;
        if (size <= 1)
            break;
        return cp_fail(CP_ERR_BOOTSTRAP, "%s says that there are %d ranks, but no bootstrap answers. %s. " RUN_ALONE,
                       rank_counts[i].variable, size, rank_counts[i].advice);
    }
    return CP_OK;
}

/* Launchers nest, and a rank sees the variables of all. PMI-1's descriptor is open only if its launcher is the nearer
 * one, since PMIx launchers close what they inherit. */
static cp_status choose_store(const cp_store **store)
{
    const char *descriptor = getenv("PMI_FD");
    const char *space = getenv("PMIX_NAMESPACE");
    *store = nullptr;
    if (descriptor ? !space || names_a_socket(descriptor) : getenv("PMI_PORT") != nullptr)
        *store = &cp_pmi1_store;
    else if (!space)
        return check_started_alone();
    else if (!pmix_job_has_one_rank(space))
        *store = &cp_pmix_store;
    return CP_OK;
}

/* A launcher ends the whole job when a rank leaves without finalizing. That is wanted when the rank gives up in the
 * middle of a job, since the others may be waiting for it in the bootstrap. */
static void finalize(int exit_status, void *)
{
    if (getpid() == launcher.owner && !(exit_status && launcher.jobs))
        launcher.store->finalize(exit_status);
}

static cp_status connect_to_store(const char *component_path, int64_t timeout)
{
    const cp_status status = launcher.store->connect(component_path, timeout, &launcher.rank, &launcher.size);
    if (status < 0 && launcher.store == &cp_pmix_store)
        return cp_fail(status,
                       "PMIX_NAMESPACE says that a PMIx launcher started this process, but no bootstrap answers: %s. "
                       "commparams_run, MPICH's mpiexec and `srun --mpi=pmi2` need no PMIx. " RUN_ALONE,
                       cp_last_error());
    return status == CP_OK && on_exit(finalize, nullptr) ? cp_fail_memory("an exit handler") : status;
}

static cp_status connect_once(const char *component_path, int64_t timeout)
{
    if (launcher.failure.status < 0)
        return cp_fail(launcher.failure.status, "the connection to the launcher failed earlier: %s",
                       launcher.failure.cause);
    if (launcher.store)
        return CP_OK;
    const cp_status status = choose_store(&launcher.store);
    if (!launcher.store)
        return status;
    launcher.owner = getpid();
    cp_outcome_note(&launcher.failure, connect_to_store(component_path, timeout));
    return launcher.failure.status;
}

cp_status cp_launcher_join(const char *component_path, int64_t timeout, const cp_store **store, int *rank, int *size)
{
    *store = nullptr;
    if (launcher.owner && launcher.owner != getpid())
        return cp_fail(CP_ERR_STATE, "a forked child cannot use its parent's connection to the launcher");
    pthread_mutex_lock(&launcher.lock);
    const cp_status status = connect_once(component_path, timeout);
    if (status == CP_OK && launcher.store) {
        *store = launcher.store;
        *rank = launcher.rank;
        *size = launcher.size;
        launcher.jobs++;
    }
    pthread_mutex_unlock(&launcher.lock);
    return status;
}

void cp_launcher_leave(void)
{
    launcher.jobs--;
}
