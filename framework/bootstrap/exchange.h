/* How the ranks of a job talk before they have a transport. */
#ifndef CP_BOOTSTRAP_EXCHANGE_H
#define CP_BOOTSTRAP_EXCHANGE_H

#include "bootstrap/column.h"

#include <commparams.h>

/* How a collective step waits. */
typedef struct cp_patience {
    int64_t timeout;         /* For each step. */
    bool (*idle)(void *arg); /* Runs between the naps of cp_nap_after; false gives up. May be NULL. */
    void *idle_arg;
} cp_patience;

/* A job of one rank has neither a store nor an allgather. */
typedef struct cp_exchange {
    int rank, size;
    cp_patience patience;
    const struct cp_store *store; /* The launcher's. */
    cp_bootstrap caller;
    uint32_t job;      /* Tells this job's keys from those of the process's other jobs. */
    uint32_t next_key; /* Ranks count in step. */
    bool unconfirmed;  /* A gather has not been followed by cp_exchange_confirm yet. */
    bool witness;      /* It failed only because another rank had, which will say why. */
} cp_exchange;

/* Uses `caller` unless it is NULL; then the launcher, unless `ignore_launcher`; and otherwise is a job of one rank.
 * `component_path` is the value of that parameter. */
cp_status cp_exchange_open(const cp_bootstrap *caller, bool ignore_launcher, const char *component_path,
                           const cp_patience *patience, cp_exchange *exchange);

/* Local. Takes a zeroed one. */
void cp_exchange_close(cp_exchange *exchange);

/* "single process", "the caller's allgather" or the name of the launcher's protocol. */
const char *cp_exchange_name(const cp_exchange *exchange);

/* Collective. Each rank gives `count` fields, and gets as many columns, which it frees after success. It may
 * fail on some ranks only, so whatever it returns, cp_exchange_confirm follows. Another gather counts as that. */
cp_status cp_exchange_gather(cp_exchange *exchange, const cp_bytes *fields, int count, cp_column *columns);

/* Collective after a gather, and otherwise just returns `local`. If that is an error on any rank, with its cause in
 * cp_last_error, all fail. Except over PMIx it allocates nothing, so it tells of a rank that is out of memory. */
cp_status cp_exchange_confirm(cp_exchange *exchange, cp_status local);

/* Returns once every rank has called it. */
cp_status cp_exchange_fence(cp_exchange *exchange);

/* Collective, and only with a store: a new key, under which ranks may publish a value each. Others can fetch it after
 * the next gather. */
uint64_t cp_exchange_new_key(cp_exchange *exchange);

/* Runs the idle callback. CP_ERR_PEER if that gives up. */
cp_status cp_patience_idle(const cp_patience *patience);

#endif
