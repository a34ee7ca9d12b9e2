/* A hash table of words and their counts. Running out of memory ends the process. */
#ifndef WORDCOUNT_TABLE_H
#define WORDCOUNT_TABLE_H

#include <stddef.h>
#include <stdint.h>

typedef struct word_count {
    uint64_t count;
    size_t size;
    char word[]; /* Any bytes, with no terminator. */
} word_count;

/* All zero is an empty table. */
typedef struct word_table {
    struct word_slot *slots;
    size_t capacity, used;
} word_table;

uint64_t word_hash(const char *word, size_t size);

/* Counts the word once more. `hash` is its word_hash. */
void word_table_add(word_table *table, const char *word, size_t size, uint64_t hash);

/* The next word, or NULL after the last. `*cursor` starts at 0. */
const word_count *word_table_next(const word_table *table, size_t *cursor);

void word_table_clear(word_table *table);

#endif
