/* Writing and reading the records that ranks exchange. */
#ifndef CP_BOOTSTRAP_BYTES_H
#define CP_BOOTSTRAP_BYTES_H

#include <commparams/status.h>

#include <stddef.h>
#include <stdint.h>

typedef struct cp_bytes {
    const void *data;
    size_t size;
} cp_bytes;

/* Grows as needed; a zeroed one is empty. After a failed allocation it ignores writes, so one check at the end does. */
typedef struct cp_writer {
    char *data;
    size_t size, capacity;
    bool failed;
} cp_writer;

/* Appends `size` zeroed bytes and returns them, or NULL. A NUL that is not counted always follows the content. */
void *cp_write_space(cp_writer *writer, size_t size);
void cp_write_raw(cp_writer *writer, const void *data, size_t size);
void cp_write_text(cp_writer *writer, const char *text);
void cp_write_number(cp_writer *writer, uint64_t number);
void cp_write_sized(cp_writer *writer, cp_bytes bytes);
cp_status cp_writer_status(const cp_writer *writer);
void cp_writer_free(cp_writer *writer);

static inline cp_bytes cp_written(const cp_writer *writer)
{
    return (cp_bytes){writer->data, writer->size};
}

/* Reading past the end sets `failed`, and gives 0 or no bytes. */
typedef struct cp_reader {
    cp_bytes rest;
    bool failed;
} cp_reader;

uint64_t cp_read_number(cp_reader *reader);
cp_bytes cp_read_sized(cp_reader *reader);

/* The error for a record that does not parse. */
cp_status cp_fail_malformed(void);

uint64_t cp_bytes_hash(cp_bytes bytes);

#endif
