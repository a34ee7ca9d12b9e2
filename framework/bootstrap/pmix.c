/* The store of Open MPI's mpirun and `srun --mpi=pmix`.
 *
 * PMIx_Init and PMIx_Commit have no form that returns before the launcher answers, and PMIX_TIMEOUT is the launcher's
 * to honour. So each call runs on a thread of its own, which the caller can walk away from. */
#include "bootstrap/pmix_module.h"
#include "bootstrap/store.h"
#include "plugin/discover.h"
#include "plugin/guard.h"
#include "plugin/module.h"
#include "util/clock.h"
#include "util/error.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct errand {
    cp_pmix_fn *function;
    cp_pmix_call call;
    const char *error;
    sem_t done;
    atomic_int holders; /* The caller and the thread. */
} errand;

static const cp_pmix_module *pmix;
static int job_size;

static void release(errand *task)
{
    if (atomic_fetch_sub(&task->holders, 1) > 1)
        return;
    sem_destroy(&task->done);
    free(task->call.value);
    free(task);
}

static void *run_errand(void *arg)
{
    errand *task = arg;
    task->error = task->function(&task->call);
    sem_post(&task->done);
    release(task);
    return nullptr;
}

/* The program's signals go neither to this thread nor to those that PMIx starts from it. */
static cp_status start_errand(errand *task, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    task->holders++;
    const int error = pthread_create(thread, nullptr, run_errand, task);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (!error)
        return CP_OK;
    task->holders--;
    errno = error;
    return cp_fail(CP_ERR_SYSTEM, "cannot start a thread for PMIx: %m");
}

static cp_status await_errand(errand *task, const char *name, const cp_patience *patience)
{
    const int64_t start = cp_now(), deadline = cp_deadline(start, patience->timeout);
    for (;;) {
        const cp_status status = cp_patience_idle(patience);
        const int64_t wake = cp_now() + cp_nap_after(cp_now() - start);
        const struct timespec until = cp_timespec(wake);
        if (!sem_clockwait(&task->done, CLOCK_MONOTONIC, &until))
            return CP_OK;
        if (status < 0)
            return status;
        if (wake >= deadline)
            return cp_fail(CP_ERR_TIMEOUT, "the launcher did not answer %s within bootstrap_timeout", name);
    }
}

/* Takes over `call->value`. The caller frees what is there afterwards. */
static cp_status perform(cp_pmix_fn *function, const char *name, cp_pmix_call *call, const cp_patience *patience)
{
    errand *task = malloc(sizeof *task);
    if (!task)
        return cp_fail_memory("a call of PMIx");
    *task = (errand){.function = function, .call = *call, .holders = 1};
    call->value = nullptr;
    sem_init(&task->done, 0, 0);

    pthread_t thread;
    cp_status status = start_errand(task, &thread);
    if (status == CP_OK && (status = await_errand(task, name, patience)) < 0)
        pthread_detach(thread);
    if (status == CP_OK) {
        pthread_join(thread, nullptr);
        *call = task->call;
        task->call.value = nullptr;
        if (task->error)
            status = cp_fail(CP_ERR_BOOTSTRAP, "%s failed with %s", name, task->error);
    }
    release(task);
    return status;
}

static cp_status load(const char *component_path)
{
    char *path;
    cp_status status = cp_discover_file(component_path, CP_PMIX_MODULE_FILE, &path);
    if (status < 0)
        return status;
    if (!path)
        return cp_fail(CP_ERR_BOOTSTRAP,
                       "this installation has no " CP_PMIX_MODULE_FILE "; configure commparams --with-pmix to get it");
    cp_module *resident;
    const void *entries;
    if (cp_module_open(path, "cp_pmix_entries", true, &resident, &entries) < 0)
        status = CP_ERR_BOOTSTRAP;
    else if ((pmix = entries)->abi != CP_PMIX_MODULE_ABI)
        status = cp_fail(CP_ERR_BOOTSTRAP, "%s belongs to another version of commparams", path);
    free(path);
    return status;
}

static cp_status connect_to_launcher(const char *component_path, int64_t timeout, int *rank, int *size)
{
    cp_pmix_call call = {};
    cp_guard *guard = nullptr;
    cp_status status = cp_guard_begin(nullptr, &guard);
    if (status == CP_OK)
        status = load(component_path);
    if (status == CP_OK)
        status = perform(pmix->init, "PMIx_Init", &call, &(cp_patience){.timeout = timeout});
    cp_guard_end(guard);
    *rank = call.rank;
    *size = job_size = call.ranks;
    return status;
}

static void finalize(int)
{
    perform(pmix->finalize, "PMIx_Finalize", &(cp_pmix_call){}, &(cp_patience){.timeout = CP_FINALIZE_TIMEOUT});
}

static cp_pmix_call call_for(uint64_t key)
{
    cp_pmix_call call = {};
    snprintf(call.key, sizeof call.key, "commparams.%" PRIx64, key);
    return call;
}

static cp_status put(uint64_t key, cp_bytes value, int64_t timeout)
{
    cp_writer copy = {};
    cp_write_raw(&copy, value.data, value.size);
    cp_pmix_call call = call_for(key);
    call.value = copy.data;
    call.size = copy.size;
    cp_status status = cp_writer_status(&copy);
    if (status == CP_OK)
        status = perform(pmix->put, "PMIx_Put", &call, &(cp_patience){.timeout = timeout});
    free(call.value);
    return status;
}

static cp_status get(int rank, uint64_t key, cp_writer *value, int64_t timeout)
{
    cp_pmix_call call = call_for(key);
    call.rank = rank;
    const cp_status status = perform(pmix->get, "PMIx_Get", &call, &(cp_patience){.timeout = timeout});
    if (status < 0)
        return status == CP_ERR_BOOTSTRAP ? cp_fail_unpublished(rank) : status;
    cp_write_raw(value, call.value, call.size);
    free(call.value);
    return cp_writer_status(value);
}

static cp_status fence(const cp_patience *patience)
{
    const cp_status status = perform(pmix->fence, "PMIx_Fence", &(cp_pmix_call){}, patience);
    if (status == CP_ERR_BOOTSTRAP)
        return cp_fail(CP_ERR_PEER, "not all ranks can meet in the bootstrap: %s", cp_last_error());
    return status == CP_ERR_TIMEOUT ? cp_fail_late_fence(job_size, patience->timeout) : status;
}

const cp_store cp_pmix_store = {
    .name = "PMIx",
    .connect = connect_to_launcher,
    .finalize = finalize,
    .put = put,
    .get = get,
    .fence = fence,
};
