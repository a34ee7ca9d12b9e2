/* Between the core and the module that alone links libpmix. Both come from one build. */
#ifndef CP_BOOTSTRAP_PMIX_MODULE_H
#define CP_BOOTSTRAP_PMIX_MODULE_H

#include <stddef.h>

#define CP_PMIX_MODULE_FILE "bootstrap/commparams_pmix.so"
#define CP_PMIX_MODULE_ABI 2

/* The arguments and results of any one call. */
typedef struct cp_pmix_call {
    int rank, ranks;
    char key[32];
    void *value; /* From malloc, and freed by the core. */
    size_t size;
} cp_pmix_call;

/* Blocks for as long as the launcher likes. Returns NULL, or the name of PMIx's error, which is static. */
typedef const char *cp_pmix_fn(cp_pmix_call *call);

/* The module exports one, as cp_pmix_entries. */
typedef struct cp_pmix_module {
    int abi;
    cp_pmix_fn *init; /* Gives rank and ranks. */
    cp_pmix_fn *put;  /* Takes key, value and size. */
    cp_pmix_fn *get;  /* Takes rank and key, and gives value and size. */
    cp_pmix_fn *fence;
    cp_pmix_fn *finalize;
} cp_pmix_module;

#endif
