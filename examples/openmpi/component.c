/* What Open MPI loads: the parameters, starting and ending the job, and which ranks we reach. */
#include "btl.h"

#include <opal/mca/btl/base/base.h>
#include <opal/util/output.h>
#include <opal/util/proc.h>

/* A message up to shm's largest record is read where it arrived. Over a network a handshake costs more than a copy of
 * 64 KiB does. Each limit includes ob1's header. */
enum { SHM_FRAGMENT = 16 << 10, NETWORK_FRAGMENT = (64 << 10) + 128 };

btl_state btl = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

static void complain(const char *what, const char *cause)
{
    opal_output(0, "btl commparams: %s: %s", what, cause);
}

[[noreturn]] void btl_abort(const char *what, const char *cause)
{
    static char summary[] = "btl commparams cannot go on"; /* ob1 takes this as a format. */
    complain(what, cause);
    if (btl.on_error)
        btl.on_error(&btl.module, MCA_BTL_ERROR_FLAGS_FATAL, nullptr, summary);
    abort();
}

static void rank_failed(int rank, const char *reason, void *)
{
    char what[32];
    snprintf(what, sizeof what, "rank %d failed", rank);
    if (!btl.closing)
        btl_abort(what, reason);
}

static int register_error(mca_btl_base_module_t *, mca_btl_base_module_error_cb_fn_t callback)
{
    btl.on_error = callback;
    return OPAL_SUCCESS;
}

/* NULL if memory runs out. A peer lasts until the job ends. */
static btl_peer *peer_of(int rank)
{
    btl_lock();
    btl_peer *peer = btl.peers[rank];
    if (!peer && (peer = malloc(sizeof *peer))) {
        *peer = (btl_peer){.rank = rank};
        STAILQ_INIT(&peer->refused);
        STAILQ_INIT(&peer->leaving);
        btl.peers[rank] = peer;
    }
    btl_unlock();
    return peer;
}

/* This rank is among those that we reach, because the one-sided component sends it atomics too. */
static int add_processes(mca_btl_base_module_t *, size_t count, opal_proc_t **processes, btl_peer **peers,
                         opal_bitmap_t *reachable)
{
    for (size_t i = 0; i < count; i++) {
        const opal_process_name_t name = processes[i]->proc_name;
        peers[i] = nullptr;
        if (name.jobid != OPAL_PROC_MY_NAME.jobid || name.vpid >= (opal_vpid_t)cp_size(btl.job))
            continue;
        peers[i] = peer_of((int)name.vpid);
        if (!peers[i] || (reachable && opal_bitmap_set_bit(reachable, (int)i) != OPAL_SUCCESS))
            return OPAL_ERR_OUT_OF_RESOURCE;
    }
    return OPAL_SUCCESS;
}

static int delete_processes(mca_btl_base_module_t *, size_t, opal_proc_t **, btl_peer **)
{
    return OPAL_SUCCESS;
}

static int finalize(mca_btl_base_module_t *)
{
    const int ranks = btl.peers ? cp_size(btl.job) : 0;
    btl.closing = true;
    btl_rma_free_retired();
    if (btl.job && cp_close(btl.job) != CP_OK)
        complain("the job did not close cleanly", cp_last_error());
    for (int rank = 0; rank < ranks; rank++)
        free(btl.peers[rank]);
    free(btl.peers);
    btl_rma_close();
    btl_send_close();
    return OPAL_SUCCESS;
}

static cp_status open_job(void)
{
    cp_bootstrap bootstrap;
    if (!btl_bootstrap(&bootstrap))
        btl_abort("cannot start", "Open MPI does not know the job's size");
    cp_params *params = nullptr;
    cp_status status = cp_params_create(&params);
    /* Open MPI polls in a loop of its own, and a second poll would only delay the call that the first has completed. */
    if (status == CP_OK)
        status = cp_params_set_default(params, "prog_itr_max", "1");
    if (status == CP_OK)
        status =
            cp_init(&(cp_job_options){CP_STRUCT(cp_job_options), .params = params, .bootstrap = &bootstrap}, &btl.job);
    cp_params_destroy(params);
    return status;
}

static cp_status join(void)
{
    cp_status status = open_job();
    /* ob1 registers every large message, and short keys have no use for a component's registration. */
    const char *const settings[] = {"bind_hostmem=false", "alloc_default_endpoint=true", nullptr};
    const cp_device_options options = {CP_STRUCT(cp_device_options), .flags = CP_DEVICE_SINGLE_THREADED,
                                       .settings = settings, .name = "openmpi"};
    if (status == CP_OK)
        status = cp_device_open(btl.job, &options, &btl.device);
    if (status == CP_OK)
        status = cp_callback_create(btl.device, btl_work_completed, nullptr, &btl.completion);
    if (status == CP_OK)
        status = cp_on_failure(btl.device, rank_failed, nullptr);
    if (status == CP_OK)
        btl.endpoint = cp_device_endpoint(btl.device, 0);
    return status;
}

static bool shm_reaches_all(void)
{
    const int rank = cp_rank(btl.job);
    for (int other = 0; other < cp_size(btl.job); other++) {
        cp_route route;
        if (other != rank &&
            (cp_device_routes(btl.device, rank, other, &route, 1) < 1 || strcmp(route.component, "shm") != 0))
            return false;
    }
    return true;
}

/* Open MPI has one set of limits for all peers. */
static void choose_limits(mca_btl_base_module_t *module)
{
    const size_t fragment = shm_reaches_all() ? SHM_FRAGMENT : NETWORK_FRAGMENT;
    size_t *const limits[] = {&module->btl_eager_limit, &module->btl_rndv_eager_limit, &module->btl_max_send_size};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (!*limits[i])
            *limits[i] = fragment;
    mca_btl_base_param_verify(module);
}

static mca_btl_base_module_t **start(int *count, bool, bool mpi_threads)
{
    *count = 0;
    btl.threaded = mpi_threads || opal_using_threads();
    if (join() != CP_OK) {
        complain("cannot start", cp_last_error());
        finalize(&btl.module);
        return nullptr;
    }
    choose_limits(&btl.module);
    btl_send_open();
    btl.peers = calloc((size_t)cp_size(btl.job), sizeof(btl_peer *));
    mca_btl_base_module_t **modules = malloc(sizeof(mca_btl_base_module_t *));
    /* The other ranks count on this one by now. */
    if (!btl.peers || !modules)
        btl_abort("cannot start", "out of memory");
    modules[(*count)++] = &btl.module;
    return modules;
}

static int register_parameters(void);

/* Open MPI finds this by the file's name. */
__attribute__((visibility("default"))) mca_btl_base_component_t mca_btl_commparams_component = {
    .btl_version = {MCA_BTL_DEFAULT_VERSION("commparams"), .mca_register_component_params = register_parameters},
    .btl_init = start,
    .btl_progress = btl_progress,
};

static int register_parameters(void)
{
    mca_base_component_t *component = &mca_btl_commparams_component.btl_version;
    btl.module = (mca_btl_base_module_t){
        .btl_component = &mca_btl_commparams_component,
        .btl_exclusivity = MCA_BTL_EXCLUSIVITY_HIGH - 1, /* Below self and vader, and above tcp. */
        /* Not vader's 1: in a tie, the ranks of one window would choose different BTLs for it. */
        .btl_latency = 2,
        .btl_bandwidth = 40000,
        .btl_add_procs = add_processes,
        .btl_del_procs = delete_processes,
        .btl_finalize = finalize,
        .btl_register_error = register_error,
        .btl_dump = mca_btl_base_dump,
    };
    btl_send_describe(&btl.module);
    btl_rma_describe(&btl.module);
    btl.batch_after = 4;
    const int index = mca_base_component_var_register(
        component, "batch_after",
        "Sends to one rank over a network that leave at once before further ones wait for the next progress, and so "
        "share a frame. Small puts and gets always wait. 0 holds nothing back.",
        MCA_BASE_VAR_TYPE_UNSIGNED_INT, nullptr, 0, 0, OPAL_INFO_LVL_4, MCA_BASE_VAR_SCOPE_READONLY, &btl.batch_after);
    return index < 0 ? index : mca_btl_base_param_register(component, &btl.module);
}
