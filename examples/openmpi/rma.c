/* Registered memory, put, get and atomics, for ob1's large messages and for the rdma one-sided component. */
#include "btl.h"

enum {
    HELD_MAX = 1024,   /* The largest put or get that waits for others. Whatever completes it makes progress. */
    REFUSED_MAX = 4096 /* With this much queued for a peer, the caller has to make progress and try again. */
};

/* Open MPI sends other ranks the part before `region`, at any alignment. */
struct mca_btl_base_registration_handle_t {
    unsigned char key[CP_SHORT_KEY_SIZE];
    uint64_t base;
    cp_region *region;
    struct mca_btl_base_registration_handle_t *next_retired;
};
typedef mca_btl_base_registration_handle_t handle;

/* What every call has, and what its callback gets. */
typedef struct call {
    btl_peer *peer;
    void *local;
    handle *local_handle;
    uint64_t remote_address;
    const void *remote_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void *context, *data;
} call;

typedef union word {
    uint32_t narrow;
    uint64_t wide;
} word;

typedef struct operation {
    btl_work work;
    call call;
    unsigned char key[CP_SHORT_KEY_SIZE];
    cp_rma rma;
    word operand, expected;
} operation;

static btl_queue spares = STAILQ_HEAD_INITIALIZER(spares);

static handle *register_memory(mca_btl_base_module_t *, btl_peer *, void *base, size_t size, uint32_t)
{
    handle *made = malloc(sizeof *made);
    if (!made)
        return nullptr;
    made->base = (uintptr_t)base;
    btl_lock();
    const bool registered = cp_region_register(btl.device, base, size, nullptr, &made->region) == CP_OK &&
                            cp_region_short_key(made->region, made->key) == CP_OK;
    btl_unlock();
    if (registered)
        return made;
    free(made);
    return nullptr;
}

/* Freeing a region may wait for a transfer and run handlers, so that is left to progress. */
static int deregister_memory(mca_btl_base_module_t *, handle *given_up)
{
    btl_lock();
    given_up->next_retired = btl.retired;
    btl.retired = given_up;
    btl_unlock();
    return OPAL_SUCCESS;
}

void btl_rma_free_retired(void)
{
    for (handle *given_up; (given_up = btl.retired); free(given_up)) {
        btl.retired = given_up->next_retired;
        cp_region_free(given_up->region);
    }
}

static cp_status open_remote(btl_peer *peer, const unsigned char key[CP_SHORT_KEY_SIZE])
{
    if (peer->remote && memcmp(peer->remote_key, key, CP_SHORT_KEY_SIZE) == 0)
        return CP_OK;
    cp_remote_close(peer->remote);
    memcpy(peer->remote_key, key, CP_SHORT_KEY_SIZE);
    return cp_remote_open(btl.device, key, CP_SHORT_KEY_SIZE, &peer->remote);
}

static cp_status post(btl_work *work)
{
    operation *posted = (operation *)work;
    const cp_status status = open_remote(work->peer, posted->key);
    posted->rma.remote = work->peer->remote;
    return status == CP_OK ? cp_rma_post(&posted->rma) : status;
}

/* Open MPI 4.1 passes MPI_Compare_and_swap on even where it has mapped the target itself. There is no handle then, and
 * the address is this process's own. */
static cp_status swap_here(btl_work *work)
{
    operation *swap = (operation *)work;
    word *target = (word *)(uintptr_t)swap->call.remote_address, *found = &swap->expected;
    if (swap->rma.type == CP_UINT32)
        found->narrow = __sync_val_compare_and_swap(&target->narrow, found->narrow, swap->operand.narrow);
    else
        found->wide = __sync_val_compare_and_swap(&target->wide, found->wide, swap->operand.wide);
    memcpy(swap->rma.result, found, swap->rma.size);
    return CP_OK;
}

static void finish(btl_work *work)
{
    const call *made = &((operation *)work)->call;
    if (made->callback)
        made->callback(&btl.module, made->peer, made->local, made->local_handle, made->context, made->data,
                       OPAL_SUCCESS);
    STAILQ_INSERT_HEAD(&spares, work, next);
}

static operation *new_operation(const call *made)
{
    if (made->peer->refused_count >= REFUSED_MAX)
        return nullptr;
    btl_work *spare = btl_take_first(&spares);
    operation *fresh = spare ? (operation *)spare : malloc(sizeof *fresh);
    if (!fresh)
        return nullptr;
    uint64_t base = 0;
    if (made->remote_handle) {
        memcpy(&base, (const char *)made->remote_handle + offsetof(handle, base), sizeof base);
        memcpy(fresh->key, made->remote_handle, sizeof fresh->key);
    }
    fresh->work = (btl_work){.peer = made->peer, .post = post, .finish = finish};
    fresh->call = *made;
    fresh->rma = (cp_rma){CP_STRUCT(cp_rma), .flags = CP_TRY, .offset = made->remote_address - base,
                          .remote_completion = btl.completion, .context = &fresh->work};
    return fresh;
}

/* Open MPI's callers do not all expect a result of 1, so there is always a callback. */
static int start(operation *fresh)
{
    if (!fresh)
        return OPAL_ERR_OUT_OF_RESOURCE;
    if (btl_submit(&fresh->work))
        btl_finish_later(&fresh->work);
    return OPAL_SUCCESS;
}

static int copy(cp_rma_kind kind, const call *made, size_t size)
{
    btl_lock();
    operation *fresh = new_operation(made);
    if (fresh) {
        fresh->rma.kind = kind;
        fresh->rma.flags |= size <= HELD_MAX && btl.batch_after ? CP_MORE : 0;
        fresh->rma.source = kind == CP_PUT ? made->local : nullptr;
        fresh->rma.result = kind == CP_GET ? made->local : nullptr;
        fresh->rma.size = size;
    }
    const int result = start(fresh);
    btl_unlock();
    return result;
}

static int put(mca_btl_base_module_t *, btl_peer *peer, void *local, uint64_t address, handle *local_handle,
               handle *remote_handle, size_t size, int, int, mca_btl_base_rdma_completion_fn_t callback, void *context,
               void *data)
{
    return copy(CP_PUT, &(call){peer, local, local_handle, address, remote_handle, callback, context, data}, size);
}

static int get(mca_btl_base_module_t *, btl_peer *peer, void *local, uint64_t address, handle *local_handle,
               handle *remote_handle, size_t size, int, int, mca_btl_base_rdma_completion_fn_t callback, void *context,
               void *data)
{
    return copy(CP_GET, &(call){peer, local, local_handle, address, remote_handle, callback, context, data}, size);
}

/* On OPAL_ERR_NOT_SUPPORTED the one-sided component gets, computes and puts under its own lock. */
static int atomic(cp_rma_kind kind, cp_op op, const call *made, uint64_t operand, uint64_t expected, int flags)
{
    const bool narrow = flags & MCA_BTL_ATOMIC_FLAG_32BIT;
    const size_t size = narrow ? sizeof(uint32_t) : sizeof(uint64_t);
    if ((flags & MCA_BTL_ATOMIC_FLAG_FLOAT) || made->remote_address % size)
        return OPAL_ERR_NOT_SUPPORTED;
    btl_lock();
    operation *fresh = new_operation(made);
    if (fresh) {
        fresh->operand = narrow ? (word){.narrow = (uint32_t)operand} : (word){.wide = operand};
        fresh->expected = narrow ? (word){.narrow = (uint32_t)expected} : (word){.wide = expected};
        fresh->rma.kind = kind;
        fresh->rma.op = op;
        if (kind == CP_COMPARE_SWAP && !made->remote_handle)
            fresh->work.post = swap_here;
        fresh->rma.type = narrow ? CP_UINT32 : CP_UINT64;
        fresh->rma.source = &fresh->operand;
        fresh->rma.compare = &fresh->expected;
        fresh->rma.result = made->local;
        fresh->rma.size = size;
    }
    const int result = start(fresh);
    btl_unlock();
    return result;
}

static int fetch_and_operate(mca_btl_base_module_t *, btl_peer *peer, void *local, uint64_t address,
                             handle *local_handle, handle *remote_handle, mca_btl_base_atomic_op_t op, uint64_t operand,
                             int flags, int, mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    /* No minimum or maximum, since the call does not say whether the number has a sign. */
    static const struct {
        mca_btl_base_atomic_op_t theirs;
        cp_op ours;
    } ops[] = {{MCA_BTL_ATOMIC_ADD, CP_SUM},
               {MCA_BTL_ATOMIC_SWAP, CP_REPLACE},
               {MCA_BTL_ATOMIC_AND, CP_AND},
               {MCA_BTL_ATOMIC_OR, CP_OR},
               {MCA_BTL_ATOMIC_XOR, CP_XOR}};
    const call made = {peer, local, local_handle, address, remote_handle, callback, context, data};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
        if (ops[i].theirs == op)
            return atomic(CP_ACCUMULATE, ops[i].ours, &made, operand, 0, flags);
    return OPAL_ERR_NOT_SUPPORTED;
}

static int compare_and_swap(mca_btl_base_module_t *, btl_peer *peer, void *local, uint64_t address,
                            handle *local_handle, handle *remote_handle, uint64_t expected, uint64_t value, int flags,
                            int, mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    const call made = {peer, local, local_handle, address, remote_handle, callback, context, data};
    return atomic(CP_COMPARE_SWAP, CP_REPLACE, &made, value, expected, flags);
}

void btl_rma_describe(mca_btl_base_module_t *module)
{
    module->btl_flags |= MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS;
    module->btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_SWAP |
                               MCA_BTL_ATOMIC_SUPPORTS_AND | MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR |
                               MCA_BTL_ATOMIC_SUPPORTS_CSWAP | MCA_BTL_ATOMIC_SUPPORTS_32BIT |
                               MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    module->btl_registration_handle_size = offsetof(handle, region);
    /* The caller's own buffer needs no handle, and the library pipelines better than ob1 can. */
    module->btl_put_local_registration_threshold = module->btl_get_local_registration_threshold = SIZE_MAX;
    module->btl_min_rdma_pipeline_size = module->btl_rdma_pipeline_frag_size = INT_MAX;
    module->btl_register_mem = register_memory;
    module->btl_deregister_mem = deregister_memory;
    module->btl_put = put;
    module->btl_get = get;
    module->btl_atomic_fop = fetch_and_operate;
    module->btl_atomic_cswap = compare_and_swap;
}

void btl_rma_close(void)
{
    for (btl_work *spare; (spare = btl_take_first(&spares));)
        free(spare);
}
