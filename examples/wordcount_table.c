#include "wordcount_table.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 1024

/* The hash stands beside the pointer, so that probing and growing need not visit the words. */
typedef struct word_slot {
    uint64_t hash;
    word_count *entry;
} word_slot;

static uint64_t mix(uint64_t bits)
{
    bits *= 0x9e3779b97f4a7c15U; /* 2^64 over the golden ratio */
    return bits ^ bits >> 32U;
}

uint64_t word_hash(const char *word, size_t size)
{
    uint64_t hash = mix(size);
    uint64_t piece;
    for (; size >= sizeof piece; word += sizeof piece, size -= sizeof piece) {
        memcpy(&piece, word, sizeof piece);
        hash = mix(hash ^ piece);
    }
    for (piece = 0; size > 0; size--)
        piece = piece << 8U | (unsigned char)*word++;
    return mix(mix(hash ^ piece));
}

static void grow(word_table *table)
{
    const size_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
    word_slot *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        err(EXIT_FAILURE, "cannot hold %zu different words", table->used);

    for (size_t old = 0; old < table->capacity; old++) {
        if (!table->slots[old].entry)
            continue;
        size_t index = table->slots[old].hash & (capacity - 1);
        while (slots[index].entry)
            index = (index + 1) & (capacity - 1);
        slots[index] = table->slots[old];
    }
    free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
}

void word_table_add(word_table *table, const char *word, size_t size, uint64_t hash)
{
    if (table->used >= table->capacity / 2)
        grow(table);

    const size_t mask = table->capacity - 1;
    size_t index = hash & mask;
    for (word_count *seen; (seen = table->slots[index].entry); index = (index + 1) & mask) {
        if (table->slots[index].hash == hash && seen->size == size && memcmp(seen->word, word, size) == 0) {
            seen->count++;
            return;
        }
    }

    word_count *entry = malloc(sizeof *entry + size);
    if (!entry)
        err(EXIT_FAILURE, "cannot hold a word of %zu bytes", size);
    entry->count = 1;
    entry->size = size;
    memcpy(entry->word, word, size);
    table->slots[index] = (word_slot){hash, entry};
    table->used++;
}

const word_count *word_table_next(const word_table *table, size_t *cursor)
{
    while (*cursor < table->capacity) {
        const word_count *entry = table->slots[(*cursor)++].entry;
        if (entry)
            return entry;
    }
    return nullptr;
}

void word_table_clear(word_table *table)
{
    for (size_t index = 0; index < table->capacity; index++)
        free(table->slots[index].entry);
    free(table->slots);
    *table = (word_table){};
}
