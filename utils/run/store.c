#include "store.h"

#include "report.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 64 };

struct store_entry {
    const char *value; /* Follows the key in the same allocation. */
    char key[];
};

/* FNV-1a, folded because its low bits mix poorly. */
static size_t hash_of(const char *key)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *key; key++)
        hash = (hash ^ (unsigned char)*key) * UINT64_C(0x100000001b3);
    return (size_t)(hash ^ (hash >> 32));
}

/* The key's slot, or the empty one where it belongs. */
static struct store_entry **slot_for(const struct store *store, const char *key)
{
    for (size_t index = hash_of(key);; index++) {
        struct store_entry **slot = &store->slots[index & (store->capacity - 1)];
        if (!*slot || strcmp((*slot)->key, key) == 0)
            return slot;
    }
}

static void grow(struct store *store)
{
    const struct store old = *store;
    store->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    store->slots = allocate(store->capacity, sizeof(struct store_entry *));
    for (size_t index = 0; index < old.capacity; index++)
        if (old.slots[index])
            *slot_for(store, old.slots[index]->key) = old.slots[index];
    free(old.slots);
}

void store_put(struct store *store, const char *key, const char *value)
{
    if (store->count >= store->capacity / 2)
        grow(store);
    const size_t key_size = strlen(key) + 1;
    const size_t value_size = strlen(value) + 1;
    struct store_entry *entry = allocate(1, sizeof *entry + key_size + value_size);
    memcpy(entry->key, key, key_size);
    entry->value = memcpy(entry->key + key_size, value, value_size);

    struct store_entry **slot = slot_for(store, key);
    if (!*slot)
        store->count++;
    free(*slot);
    *slot = entry;
}

const char *store_get(const struct store *store, const char *key)
{
    const struct store_entry *entry = store->capacity ? *slot_for(store, key) : nullptr;
    return entry ? entry->value : nullptr;
}

void store_clear(struct store *store)
{
    for (size_t index = 0; index < store->capacity; index++)
        free(store->slots[index]);
    free(store->slots);
    *store = (struct store){};
}
