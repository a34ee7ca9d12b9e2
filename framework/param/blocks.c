#include "param/store.h"
#include "util/error.h"

#include <stdlib.h>
#include <string.h>

cp_status cp_blocks_add(cp_blocks *blocks, void *block)
{
    if (block && blocks->count == blocks->capacity) {
        const size_t capacity = 2 * blocks->capacity + 16;
        void **items = reallocarray(blocks->items, capacity, sizeof *items);
        if (items)
            *blocks = (cp_blocks){items, blocks->count, capacity};
    }
    if (!block || blocks->count == blocks->capacity) {
        free(block);
        return cp_fail_memory("the parameter registry");
    }
    blocks->items[blocks->count++] = block;
    return CP_OK;
}

void cp_blocks_clear(cp_blocks *blocks)
{
    for (size_t i = 0; i < blocks->count; i++)
        free(blocks->items[i]);
    free(blocks->items);
    *blocks = (cp_blocks){};
}

void *cp_block_with_strings(size_t head, const char **strings, size_t count)
{
    size_t size = head;
    for (size_t i = 0; i < count; i++)
        size += strings[i] ? strlen(strings[i]) + 1 : 0;
    char *block = calloc(1, size);
    if (!block)
        return nullptr;
    char *next = block + head;
    for (size_t i = 0; i < count; i++) {
        if (!strings[i])
            continue;
        const char *original = strings[i];
        strings[i] = next;
        next = stpcpy(next, original) + 1;
    }
    return block;
}
