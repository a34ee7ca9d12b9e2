/* A launcher's key-value store: all that a bootstrap protocol has to provide. There is at most one in a process, shared
 * by its jobs. Entries may be called from any thread, but only one fence runs at a time. */
#ifndef CP_BOOTSTRAP_STORE_H
#define CP_BOOTSTRAP_STORE_H

#include "bootstrap/exchange.h"

#define CP_OBJECTION_MAX 256

typedef struct cp_store {
    const char *name;
    bool fence_blocks_get; /* A get waits for a pending fence, so what may be needed meanwhile is fetched before. */

    /* Once in a process. A protocol that needs a module looks for it where components are. */
    cp_status (*connect)(const char *component_path, int64_t timeout, int *rank, int *size);

    /* From an exit handler, after a successful connect. Other threads may still be inside the store. */
    void (*finalize)(int exit_status);

    /* A rank puts each key at most once, and the next fence makes it visible. `get` appends to `value`. */
    cp_status (*put)(uint64_t key, cp_bytes value, int64_t timeout);
    cp_status (*get)(int rank, uint64_t key, cp_writer *value, int64_t timeout);
    cp_status (*fence)(const cp_patience *patience);

    /* As put and get, but under a key that belongs to no rank, and without allocating. Any ranks may object, or none.
     * `hear` gives one of the texts, perhaps cut short, or an empty one. NULL if the protocol has no such keys. */
    cp_status (*object)(uint64_t key, const char *text, int64_t timeout);
    cp_status (*hear)(uint64_t key, char text[CP_OBJECTION_MAX], int64_t timeout);
} cp_store;

extern const cp_store cp_pmi1_store, cp_pmix_store;

#define CP_FINALIZE_TIMEOUT (2 * CP_SECOND)

/* The errors of a fence that timed out, and of a get that found nothing for the reason in cp_last_error. */
cp_status cp_fail_late_fence(int size, int64_t timeout);
cp_status cp_fail_unpublished(int rank);

#endif
