/* One value for each rank, with equal values stored once. Most ranks of a job say the same things. */
#ifndef CP_BOOTSTRAP_COLUMN_H
#define CP_BOOTSTRAP_COLUMN_H

#include "bootstrap/bytes.h"

typedef struct cp_distinct {
    uint32_t offset, size;
    int first_rank, ranks; /* Who has this value: the lowest, and how many. */
} cp_distinct;

/* A zeroed one is empty. Distinct values are numbered in order of their first rank. */
typedef struct cp_column {
    int ranks;
    uint32_t count;
    cp_distinct *distinct;
    cp_writer storage;
    cp_writer index_of_rank; /* A uint32_t for each rank; empty while all agree. */
    uint32_t *buckets;       /* Only while values are added: indexes plus one. */
    uint32_t bucket_count;
} cp_column;

/* Adds the next rank's value. */
cp_status cp_column_add(cp_column *column, cp_bytes value);

/* Gives back the memory that only adding needs. */
void cp_column_seal(cp_column *column);

/* Keeps the distinct values alone. */
void cp_column_forget_ranks(cp_column *column);
void cp_column_free(cp_column *column);
void cp_columns_free(cp_column *columns, int count);

static inline uint32_t cp_column_index(const cp_column *column, int rank)
{
    return column->count > 1 ? ((const uint32_t *)(const void *)column->index_of_rank.data)[rank] : 0;
}

/* A value is aligned to 4 bytes and followed by a NUL. It moves when another is added. */
static inline cp_bytes cp_column_value(const cp_column *column, uint32_t index)
{
    return (cp_bytes){column->storage.data + column->distinct[index].offset, column->distinct[index].size};
}

static inline cp_bytes cp_column_of(const cp_column *column, int rank)
{
    return cp_column_value(column, cp_column_index(column, rank));
}

void cp_column_write(const cp_column *column, cp_writer *writer);
cp_status cp_column_read(cp_column *column, int ranks, cp_reader *reader);

#endif
