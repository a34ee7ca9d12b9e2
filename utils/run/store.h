/* The job's keys and values: a hash table of texts. A zeroed store is empty. */
#ifndef COMMPARAMS_RUN_STORE_H
#define COMMPARAMS_RUN_STORE_H

#include <stddef.h>

struct store {
    struct store_entry **slots;
    size_t capacity; /* 0 or a power of two. */
    size_t count;
};

/* Copies both texts, and replaces an earlier value. */
void store_put(struct store *store, const char *key, const char *value);

/* NULL if the key was never put. Valid until it is put again. */
const char *store_get(const struct store *store, const char *key);

void store_clear(struct store *store);

#endif
