#include "bootstrap/column.h"

#include "util/base.h"
#include "util/error.h"

#include <stdlib.h>

/* The bucket that holds the value, or the empty one where it belongs. */
static uint32_t *find_bucket(const cp_column *column, cp_bytes value)
{
    for (uint64_t probe = cp_bytes_hash(value) >> 32;; probe++) {
        uint32_t *bucket = &column->buckets[probe % column->bucket_count];
        if (!*bucket)
            return bucket;
        const cp_bytes held = cp_column_value(column, *bucket - 1);
        if (held.size == value.size && (!value.size || !memcmp(held.data, value.data, value.size)))
            return bucket;
    }
}

static bool make_room(cp_column *column)
{
    if (column->count < column->bucket_count / 2)
        return true;
    const uint32_t capacity = 2 * column->count + 2;
    cp_distinct *distinct = reallocarray(column->distinct, capacity, sizeof *distinct);
    if (!distinct)
        return false;
    column->distinct = distinct;
    uint32_t *buckets = calloc(2 * (size_t)capacity, sizeof *buckets);
    if (!buckets)
        return false;
    free(column->buckets);
    column->buckets = buckets;
    column->bucket_count = 2 * capacity;
    for (uint32_t index = 0; index < column->count; index++)
        *find_bucket(column, cp_column_value(column, index)) = index + 1;
    return true;
}

cp_status cp_column_add(cp_column *column, cp_bytes value)
{
    if (!make_room(column))
        return cp_fail_memory("the ranks' records");
    uint32_t *bucket = find_bucket(column, value);
    if (!*bucket) {
        const size_t offset = column->storage.size;
        cp_write_raw(&column->storage, value.data, value.size);
        cp_write_space(&column->storage, sizeof(uint32_t) - value.size % sizeof(uint32_t));
        if (column->storage.failed || column->storage.size > UINT32_MAX)
            return cp_fail_memory("the ranks' records");
        column->distinct[column->count] = (cp_distinct){(uint32_t)offset, (uint32_t)value.size, column->ranks, 0};
        *bucket = ++column->count;
        if (column->count == 2)
            cp_write_space(&column->index_of_rank, (size_t)column->ranks * sizeof(uint32_t));
    }
    const uint32_t index = *bucket - 1;
    if (column->count > 1)
        cp_write_raw(&column->index_of_rank, &index, sizeof index);
    column->distinct[index].ranks++;
    column->ranks++;
    return cp_writer_status(&column->index_of_rank);
}

static void *shrink(void *memory, size_t size)
{
    void *smaller = memory && size ? realloc(memory, size) : nullptr;
    return smaller ? smaller : memory;
}

static void shrink_writer(cp_writer *writer)
{
    if (!writer->data)
        return;
    writer->capacity = writer->size + 1;
    writer->data = shrink(writer->data, writer->capacity);
}

void cp_column_seal(cp_column *column)
{
    free(column->buckets);
    column->buckets = nullptr;
    column->bucket_count = 0;
    column->distinct = shrink(column->distinct, column->count * sizeof *column->distinct);
    shrink_writer(&column->storage);
    shrink_writer(&column->index_of_rank);
}

void cp_column_forget_ranks(cp_column *column)
{
    cp_writer_free(&column->index_of_rank);
    cp_column_seal(column);
}

void cp_column_free(cp_column *column)
{
    free(column->distinct);
    free(column->buckets);
    cp_writer_free(&column->storage);
    cp_writer_free(&column->index_of_rank);
    *column = (cp_column){};
}

void cp_columns_free(cp_column *columns, int count)
{
    for (int i = 0; i < count; i++)
        cp_column_free(&columns[i]);
}

/* Runs of ranks that agree: the length, the value's index, and the value itself where it is new. */
void cp_column_write(const cp_column *column, cp_writer *writer)
{
    for (int start = 0, end = 0; start < column->ranks; start = end) {
        const uint32_t index = cp_column_index(column, start);
        while (end < column->ranks && cp_column_index(column, end) == index)
            end++;
        cp_write_number(writer, (uint64_t)(end - start));
        cp_write_number(writer, index);
        if (column->distinct[index].first_rank == start)
            cp_write_sized(writer, cp_column_value(column, index));
    }
}

cp_status cp_column_read(cp_column *column, int ranks, cp_reader *reader)
{
    cp_status status = CP_OK;
    while (status == CP_OK && column->ranks < ranks) {
        const uint64_t length = cp_read_number(reader);
        const uint64_t index = cp_read_number(reader);
        if (!length || length > (uint64_t)(ranks - column->ranks) || index > column->count)
            return cp_fail_malformed();
        /* Adding a value that is already there does not move it. */
        const cp_bytes value =
            index == column->count ? cp_read_sized(reader) : cp_column_value(column, (uint32_t)index);
        for (uint64_t i = 0; status == CP_OK && i < length; i++)
            status = cp_column_add(column, value);
    }
    return reader->failed ? cp_fail_malformed() : status;
}
