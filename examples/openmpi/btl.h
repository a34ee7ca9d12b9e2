/* A byte transfer layer (BTL) for Open MPI 4.1, on the public API of commparams. docs/openmpi.md describes it.
 *
 * Open MPI expects that no call but progress blocks or calls back, so every post carries CP_TRY, and what is refused
 * waits here. */
#ifndef BTL_H
#define BTL_H

#include <opal_config.h>

#include <opal/mca/btl/btl.h>

#include <commparams.h>
#include <commparams/rma.h>

#include <pthread.h>
#include <sys/queue.h>

typedef struct mca_btl_base_endpoint_t btl_peer;

/* A send or a one-sided operation, from Open MPI's call until its callback. */
typedef struct btl_work {
    STAILQ_ENTRY(btl_work) next;
    btl_peer *peer;
    /* Gives the work to the library. After CP_POSTED, btl.completion is signalled with the work as its context. */
    cp_status (*post)(struct btl_work *work);
    /* Calls back, and frees the work. */
    void (*finish)(struct btl_work *work);
    bool must_leave; /* The library's completion does not say that the peer will get it without our help. */
} btl_work;

typedef STAILQ_HEAD(btl_queue, btl_work) btl_queue;

static inline btl_work *btl_take_first(btl_queue *queue)
{
    btl_work *work = STAILQ_FIRST(queue);
    if (work)
        STAILQ_REMOVE_HEAD(queue, next);
    return work;
}

struct mca_btl_base_endpoint_t {
    int rank;
    bool batches; /* A frame costs a system call or more, and cp_am_send_now does not work. */
    bool is_busy; /* In the list of peers whose queues may hold something. */
    STAILQ_ENTRY(mca_btl_base_endpoint_t) next_busy;
    btl_queue refused; /* Not posted yet. */
    btl_queue leaving; /* Posted, and to finish once cp_peer_sent says so. */
    size_t refused_count;

    /* The sends since progress was last made, which was its call number `burst_began`. */
    unsigned burst;
    uint64_t burst_began;

    /* The region that was last reached. */
    cp_remote *remote;
    unsigned char remote_key[CP_SHORT_KEY_SIZE];
};

typedef struct btl_state {
    mca_btl_base_module_t module;
    cp_job *job;
    cp_device *device; /* Single-threaded: `lock` has to cover the queues anyway. */
    cp_endpoint *endpoint;
    cp_completion *completion;
    btl_peer **peers;                            /* By rank. NULL until Open MPI adds it. */
    mca_btl_base_registration_handle_t *retired; /* Deregistered, and not freed yet. */
    uint64_t progress_calls;
    bool in_progress;
    bool closing; /* The layers that we call back are gone. */
    bool threaded;
    pthread_mutex_t lock; /* Recursive, since callbacks send. */
    unsigned batch_after;
    mca_btl_base_module_error_cb_fn_t on_error;
} btl_state;

extern __attribute__((visibility("hidden"))) btl_state btl;

static inline void btl_lock(void)
{
    if (btl.threaded)
        pthread_mutex_lock(&btl.lock);
}

static inline void btl_unlock(void)
{
    if (btl.threaded)
        pthread_mutex_unlock(&btl.lock);
}

/* ---- component.c ---- */

/* Says what failed and why, and ends the job, as Open MPI cannot go on without a rank. */
[[noreturn]] void btl_abort(const char *what, const char *cause);

/* ---- bootstrap.c ---- */

/* Describes the MPI job to the library. Returns false if Open MPI does not know its size. */
bool btl_bootstrap(cp_bootstrap *bootstrap);

/* ---- progress.c ---- The lock is held, except around btl_progress. */

cp_callback_fn btl_work_completed;

/* Posts the work, or queues it behind what the library has refused. Returns true if it is over already, and the caller
 * then finishes it or calls btl_finish_later. */
bool btl_submit(btl_work *work);
void btl_finish_later(btl_work *work);
int btl_progress(void);

/* ---- send.c and rma.c ---- Each describe call fills in its entries of the module. */

void btl_send_describe(mca_btl_base_module_t *module);
void btl_send_open(void); /* Once the limits are known. */
void btl_send_close(void);

void btl_rma_describe(mca_btl_base_module_t *module);
void btl_rma_close(void);
void btl_rma_free_retired(void);

#endif
