/* A launcher's key-value store: all that a bootstrap protocol has to provide. There is at most one in a process, shared
 * by its jobs. Entries may be called from any thread, but only one fence runs at a time. */
#ifndef CP_BOOTSTRAP_STORE_H
#define CP_BOOTSTRAP_STORE_H

#include "bootstrap/exchange.h"

typedef struct cp_store {
    const char *name;
    bool fence_blocks_get; /* A get waits for a pending fence, so what may be needed meanwhile is fetched before. */

    /* Connects on first use. Each successful join is followed by one leave. */
    cp_status (*join)(int64_t timeout, int *rank, int *size);
    void (*leave)(void);

    /* A rank puts each key at most once, and the next fence publishes it. `get` appends to `value`. */
    cp_status (*put)(uint64_t key, cp_bytes value, int64_t timeout);
    cp_status (*get)(int rank, uint64_t key, cp_writer *value, int64_t timeout);
    cp_status (*fence)(const cp_patience *patience);
} cp_store;

extern const cp_store cp_pmi1_store;

/* The store that the environment points to, or NULL for a process that was started alone. An error if a launcher
 * started several ranks but speaks no protocol of ours. */
cp_status cp_launcher_store(const cp_store **store);

/* Whether `text`, which may be NULL, is a whole decimal number from 0 to INT_MAX. */
bool cp_launcher_number(const char *text, int *number);

#endif
