/* Lets ranks compare the parameters that they must agree on. */
#include "param/store.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_on_wire(const cp_param_info *info)
{
    return (info->spec->flags & CP_PARAM_WIRE) && !info->inactive;
}

/* FNV-1a, over the terminator too. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

uint64_t cp_params_wire_hash(const cp_params *params)
{
    uint64_t sum = 0;
    const cp_param_info *info;
    for (size_t i = 0; (info = cp_params_at(params, i)); i++) {
        if (!is_on_wire(info))
            continue;
        /* FNV is nearly linear in its last bytes, so without the mixing two changes could cancel in the sum. */
        uint64_t hash = hash_text(hash_text(UINT64_C(0xcbf29ce484222325), info->spec->name), info->requested);
        hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
        sum += hash ^ hash >> 29;
    }
    return sum;
}

/* A line a parameter: name, quoted value and origin, with tabs between. None of them holds a control character. */
cp_status cp_params_wire_pack(const cp_params *params, char **packed)
{
    size_t size;
    *packed = nullptr;
    FILE *stream = open_memstream(packed, &size);
    bool failed = !stream;
    const cp_param_info *info;
    for (size_t i = 0; !failed && (info = cp_params_at(params, i)); i++) {
        if (!is_on_wire(info))
            continue;
        char *value = cp_param_quote(info->requested);
        failed = !value || fprintf(stream, "%s\t%s\t%s\n", info->spec->name, value, info->source->origin) < 0;
        free(value);
    }
    if (stream && !fclose(stream) && !failed)
        return CP_OK;
    free(*packed);
    *packed = nullptr;
    return cp_fail_memory("the wire parameters");
}

typedef struct field {
    const char *text;
    int length;
} field;

typedef struct record {
    field name, value, origin;
} record;

static field next_field(const char **cursor)
{
    const field next = {*cursor, (int)strcspn(*cursor, "\t\n")};
    *cursor += next.length + (next.text[next.length] != '\0');
    return next;
}

static bool next_record(const char **cursor, record *next)
{
    next->name = next_field(cursor);
    next->value = next_field(cursor);
    next->origin = next_field(cursor);
    return next->name.length;
}

static bool same_field(field a, field b)
{
    return a.length == b.length && !memcmp(a.text, b.text, (size_t)a.length);
}

cp_status cp_params_wire_compare(int rank_a, const char *packed_a, int rank_b, const char *packed_b)
{
    cp_status status = CP_OK;
    record a, b;
    while (next_record(&packed_a, &a)) {
        for (const char *cursor = packed_b; next_record(&cursor, &b);) {
            if (!same_field(a.name, b.name) || same_field(a.value, b.value))
                continue;
            status = cp_fail(CP_ERR_PARAMETER,
                             "%s%sranks must agree on %.*s, but rank %d has %.*s (%.*s) and rank %d has %.*s (%.*s)",
                             status < 0 ? cp_last_error() : "", status < 0 ? "\n" : "", a.name.length, a.name.text,
                             rank_a, a.value.length, a.value.text, a.origin.length, a.origin.text, rank_b,
                             b.value.length, b.value.text, b.origin.length, b.origin.text);
        }
    }
    return status;
}
