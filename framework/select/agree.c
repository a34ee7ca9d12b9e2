#include "select/agree.h"

#include "param/registry.h"
#include "util/base.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>

enum { FIELD_ERROR, FIELD_WARNINGS, FIELD_WIRE, OWN_FIELDS };

/* An error travels as one byte, the negated status, and then its cause. */
typedef struct error_record {
    size_t size;
    char bytes[CP_ERROR_MAX];
} error_record;

static void record_error(error_record *record, cp_status status)
{
    record->size = 0;
    if (status < 0) {
        snprintf(record->bytes, sizeof record->bytes, "%c%s", -status, cp_last_error());
        record->size = strlen(record->bytes);
    }
}

/* This rank's own error, or else that of the lowest rank that has one. */
static cp_status shared_error(const error_record *own, const cp_column *errors)
{
    if (own->size)
        return cp_fail((cp_status)-own->bytes[0], "%s", own->bytes + 1);
    for (uint32_t i = 0; i < errors->count; i++) {
        const char *error = cp_column_value(errors, i).data;
        if (*error)
            return cp_fail((cp_status) - (*error & INT8_MAX), "rank %d: %s", errors->distinct[i].first_rank, error + 1);
    }
    return CP_OK;
}

static void write_warning(cp_writer *warnings, const cp_param_problem *problem)
{
    if (problem->severity == CP_PROBLEM_WARNING)
        cp_write_sized(warnings, (cp_bytes){problem->text, strlen(problem->text)});
}

static void write_warnings(const cp_offers *offers, const cp_params *params, cp_writer *warnings)
{
    /* A rank that would not print a warning leaves it to one that would. */
    if (!params || offers->logger->level < CP_LOG_WARNING)
        return;
    const cp_param_problem *problem;
    for (size_t i = 0; (problem = cp_params_problem(params, i)); i++)
        write_warning(warnings, problem);
    for (size_t i = 0; params == offers->components->params && (problem = cp_components_problem(offers->components, i));
         i++)
        write_warning(warnings, problem);
}

/* The lowest rank that has a warning prints it. Running out of memory here costs a repeated line at worst. */
static void print_new_warnings(cp_offers *offers, const cp_column *lists)
{
    for (uint32_t i = 0; i < lists->count; i++) {
        for (cp_reader reader = {.rest = cp_column_value(lists, i)}; reader.rest.size && !reader.failed;) {
            const cp_bytes warning = cp_read_sized(&reader);
            const uint32_t known = offers->warned.count;
            const bool fresh = cp_column_add(&offers->warned, warning) < 0 || offers->warned.count > known;
            if (fresh && lists->distinct[i].first_rank == offers->exchange->rank)
                cp_log(offers->logger, CP_LOG_WARNING, "%.*s", (int)warning.size, (const char *)warning.data);
        }
    }
}

static cp_status gather_unless_failed(cp_offers *offers, cp_status local, cp_bytes *fields, int count,
                                      cp_column *columns)
{
    error_record error;
    record_error(&error, local);
    fields[FIELD_ERROR] = (cp_bytes){error.bytes, error.size};
    cp_status status = cp_exchange_gather(offers->exchange, fields, count, columns);
    fields[FIELD_ERROR] = (cp_bytes){nullptr, 0};
    if (status < 0 && !error.size)
        return status;
    if (status == CP_OK)
        print_new_warnings(offers, &columns[FIELD_WARNINGS]);
    status = shared_error(&error, &columns[FIELD_ERROR]);
    if (status < 0)
        cp_columns_free(columns, count);
    return status;
}

/* The hashes differ, perhaps only because the ranks have different components. One rank speaks for each. */
static cp_status compare_wire_values(cp_offers *offers, const cp_params *params, const cp_column *hashes)
{
    const int rank = offers->exchange->rank;
    char *packed = nullptr;
    const bool speaker = hashes->distinct[cp_column_index(hashes, rank)].first_rank == rank;
    cp_status status = speaker ? cp_params_wire_pack(params, &packed) : CP_OK;
    cp_bytes fields[OWN_FIELDS] = {[FIELD_WIRE] = {packed, packed ? strlen(packed) : 0}};
    cp_column columns[OWN_FIELDS];
    status = gather_unless_failed(offers, status, fields, OWN_FIELDS, columns);
    free(packed);
    for (uint32_t a = 0; a < hashes->count && status == CP_OK; a++) {
        for (uint32_t b = a + 1; b < hashes->count && status == CP_OK; b++) {
            const int rank_a = hashes->distinct[a].first_rank;
            const int rank_b = hashes->distinct[b].first_rank;
            status = cp_params_wire_compare(rank_a, cp_column_of(&columns[FIELD_WIRE], rank_a).data, rank_b,
                                            cp_column_of(&columns[FIELD_WIRE], rank_b).data);
        }
    }
    cp_columns_free(columns, OWN_FIELDS);
    return status;
}

cp_status cp_agree(cp_offers *offers, const cp_params *params, cp_status local, const cp_bytes *fields, int count,
                   cp_column *columns)
{
    cp_writer warnings = {};
    write_warnings(offers, params, &warnings);
    if (local >= 0)
        local = cp_writer_status(&warnings);
    const uint64_t wire_hash = params ? cp_params_wire_hash(params) : 0;
    cp_bytes all_fields[OWN_FIELDS + CP_AGREE_FIELDS_MAX] = {
        [FIELD_WARNINGS] = cp_written(&warnings),
        [FIELD_WIRE] = {&wire_hash, params ? sizeof wire_hash : 0},
    };
    memcpy(all_fields + OWN_FIELDS, fields, (size_t)count * sizeof *fields);

    cp_column all_columns[OWN_FIELDS + CP_AGREE_FIELDS_MAX];
    cp_status status = gather_unless_failed(offers, local, all_fields, OWN_FIELDS + count, all_columns);
    cp_writer_free(&warnings);
    if (status == CP_OK && params && all_columns[FIELD_WIRE].count > 1)
        status = compare_wire_values(offers, params, &all_columns[FIELD_WIRE]);
    cp_columns_free(all_columns, status < 0 ? OWN_FIELDS + count : OWN_FIELDS);
    memcpy(columns, all_columns + OWN_FIELDS, (size_t)count * sizeof *columns);
    return status;
}
