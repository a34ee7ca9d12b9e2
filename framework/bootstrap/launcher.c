/* Works out from the environment who started this process. */
#include "bootstrap/store.h"

#include "util/base.h"
#include "util/error.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#define RUN_ALONE "To run this process as a job of its own, set COMMPARAMS_BOOTSTRAP=single"

/* Variables that hold the number of ranks. Slurm's is the step's, as SLURM_NTASKS is set in batch scripts too. */
static const struct {
    const char *variable, *advice;
} rank_counts[] = {
    {"OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun offers only PMIx; use commparams_run or MPICH's mpiexec"},
    {"PMI_SIZE", "Neither PMI_FD nor PMI_PORT is set; a wrapper script must pass them on"},
    {"MV2_COMM_WORLD_SIZE", "Start the job with mpiexec.hydra"},
    {"SLURM_STEP_NUM_TASKS", "Start the job with `srun --mpi=pmi2`"},
};

bool cp_launcher_number(const char *text, int *number)
{
    if (!text || !isdigit((unsigned char)*text))
        return false;
    char *end;
    const long long value = strtoll(text, &end, 10);
    *number = (int)value;
    return !*end && value <= INT_MAX;
}

cp_status cp_launcher_store(const cp_store **store)
{
    *store = getenv("PMI_FD") || getenv("PMI_PORT") ? &cp_pmi1_store : NULL;
    if (*store)
        return CP_OK;

    bool alone = false;
    for (size_t i = 0; i < CP_COUNT(rank_counts) && !alone; i++) {
        int size;
        if (!cp_launcher_number(getenv(rank_counts[i].variable), &size))
            continue;
        if (size > 1)
            return cp_fail(CP_ERR_BOOTSTRAP,
                           "%s says that there are %d ranks, but no bootstrap answers. %s. " RUN_ALONE,
                           rank_counts[i].variable, size, rank_counts[i].advice);
        alone = true;
    }
    if (!alone && getenv("PMIX_NAMESPACE"))
        return cp_fail(CP_ERR_BOOTSTRAP,
                       "PMIX_NAMESPACE says that a PMIx launcher started this process, but no bootstrap "
                       "answers. Use commparams_run, MPICH's mpiexec or `srun --mpi=pmi2`. " RUN_ALONE);
    return CP_OK;
}
