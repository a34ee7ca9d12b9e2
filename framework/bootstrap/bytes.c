#include "bootstrap/bytes.h"

#include "util/base.h"
#include "util/error.h"

#include <stdlib.h>

/* A number is written in digits of seven bits, lowest first. */
enum { DIGIT_BITS = 7, MORE_DIGITS = 1 << DIGIT_BITS };

void *cp_write_space(cp_writer *writer, size_t size)
{
    if (writer->failed)
        return nullptr;
    if (size >= writer->capacity - writer->size) {
        const size_t capacity = cp_max(writer->size + size + 1, 2 * writer->capacity);
        char *data = capacity > size ? realloc(writer->data, capacity) : nullptr;
        if (!data) {
            writer->failed = true;
            return nullptr;
        }
        writer->data = data;
        writer->capacity = capacity;
    }
    char *space = memset(writer->data + writer->size, 0, size + 1);
    writer->size += size;
    return space;
}

void cp_write_raw(cp_writer *writer, const void *data, size_t size)
{
    void *space = cp_write_space(writer, size);
    if (space && size)
        memcpy(space, data, size);
}

void cp_write_text(cp_writer *writer, const char *text)
{
    cp_write_raw(writer, text, strlen(text));
}

void cp_write_number(cp_writer *writer, uint64_t number)
{
    do {
        const unsigned char digit = (unsigned char)(number % MORE_DIGITS | (number >= MORE_DIGITS ? MORE_DIGITS : 0));
        cp_write_raw(writer, &digit, 1);
        number >>= DIGIT_BITS;
    } while (number);
}

void cp_write_sized(cp_writer *writer, cp_bytes bytes)
{
    cp_write_number(writer, bytes.size);
    cp_write_raw(writer, bytes.data, bytes.size);
}

cp_status cp_writer_status(const cp_writer *writer)
{
    return writer->failed ? cp_fail_memory("a bootstrap record") : CP_OK;
}

void cp_writer_free(cp_writer *writer)
{
    free(writer->data);
    *writer = (cp_writer){};
}

static cp_bytes take(cp_reader *reader, uint64_t size)
{
    reader->failed |= size > reader->rest.size;
    if (reader->failed)
        return (cp_bytes){"", 0};
    const cp_bytes taken = {reader->rest.data, size};
    reader->rest = (cp_bytes){(const char *)taken.data + size, reader->rest.size - size};
    return taken;
}

uint64_t cp_read_number(cp_reader *reader)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        const unsigned char digit = *(const unsigned char *)take(reader, 1).data;
        number |= (uint64_t)(digit % MORE_DIGITS) << shift;
        if (digit < MORE_DIGITS)
            return reader->failed ? 0 : number;
    }
    reader->failed = true;
    return 0;
}

cp_bytes cp_read_sized(cp_reader *reader)
{
    return take(reader, cp_read_number(reader));
}

cp_status cp_fail_malformed(void)
{
    cp_fail(CP_ERR_BOOTSTRAP,
            "another rank's bootstrap record makes no sense here; all ranks must run the same version "
            "of commparams, and make collective calls in the same order");
    return CP_ERR_BOOTSTRAP;
}

/* FNV-1a. */
uint64_t cp_bytes_hash(cp_bytes bytes)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ ((const unsigned char *)bytes.data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}
