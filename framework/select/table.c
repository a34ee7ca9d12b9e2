#include "select/table.h"

#include "util/base.h"
#include "util/error.h"

#include <stdlib.h>

cp_bytes cp_stance_make(cp_stance_buffer *buffer, cp_stance_state state, int score, unsigned flags, const char *text,
                        const char *detail)
{
    const size_t text_length = strnlen(text, (state == CP_STANCE_OPENED ? CP_DETAIL_MAX : CP_REASON_MAX) - 1);
    const size_t detail_length = strnlen(detail, CP_DETAIL_MAX - 1);
    memset(buffer, 0, sizeof *buffer);
    buffer->stance.score = score;
    buffer->stance.state = (uint8_t)state;
    buffer->stance.flags = (uint8_t)flags;
    buffer->stance.detail_offset = (uint16_t)(text_length + 1);
    memcpy(buffer->stance.text, text, text_length);
    memcpy(buffer->stance.text + text_length + 1, detail, detail_length);
    return (cp_bytes){buffer, sizeof(cp_stance) + text_length + 1 + detail_length};
}

void cp_offer_write(cp_writer *offer, const char *name, cp_bytes stance)
{
    cp_write_sized(offer, (cp_bytes){name, strlen(name) + 1});
    cp_write_sized(offer, stance);
}

/* False at the offer's end, or if it is malformed. */
static bool read_offer_entry(cp_reader *offer, const char **name, cp_bytes *stance)
{
    if (!offer->rest.size)
        return false;
    const cp_bytes text = cp_read_sized(offer);
    *name = text.data;
    *stance = cp_read_sized(offer);
    offer->failed |= !text.size || text.size > CP_NAME_MAX || (*name)[text.size - 1];
    return !offer->failed;
}

static cp_status add_row(cp_table *table, const char *name)
{
    int position = 0;
    while (position < table->row_count && strcmp(table->rows[position].name, name) < 0)
        position++;
    if (position < table->row_count && !strcmp(table->rows[position].name, name))
        return CP_OK;
    cp_table_row *rows = reallocarray(table->rows, (size_t)table->row_count + 1, sizeof *rows);
    if (!rows)
        return cp_fail_memory("the ranks' offers");
    table->rows = rows;
    memmove(rows + position + 1, rows + position, (size_t)(table->row_count++ - position) * sizeof *rows);
    rows[position] = (cp_table_row){};
    memcpy(rows[position].name, name, strlen(name));
    return CP_OK;
}

static cp_status check_stances(const cp_column *stances)
{
    for (uint32_t i = 0; i < stances->count; i++) {
        const cp_bytes value = cp_column_value(stances, i);
        const cp_stance *stance = value.data;
        if (value.size < sizeof *stance || stance->detail_offset > value.size - sizeof *stance || stance->score < 0 ||
            stance->state > CP_STANCE_FAILED)
            return cp_fail_malformed();
    }
    return CP_OK;
}

static cp_status fill_row(cp_table_row *row, const cp_column *offers)
{
    cp_stance_buffer buffer;
    const cp_bytes unknown = cp_stance_make(&buffer, CP_STANCE_ABSENT, 0, 0, "not installed", "");
    cp_status status = CP_OK;
    for (int rank = 0; rank < offers->ranks && status == CP_OK; rank++) {
        cp_reader offer = {.rest = cp_column_of(offers, rank)};
        const char *name;
        cp_bytes stance;
        bool found = false;
        while (!found && read_offer_entry(&offer, &name, &stance))
            found = !strcmp(name, row->name);
        status = cp_column_add(&row->stances, found ? stance : unknown);
    }
    return status < 0 ? status : check_stances(&row->stances);
}

unsigned cp_table_row_flags(const cp_table_row *row)
{
    unsigned flags = 0;
    for (uint32_t i = 0; i < row->stances.count; i++)
        flags |= ((const cp_stance *)cp_column_value(&row->stances, i).data)->flags;
    return flags;
}

static cp_status classify(cp_table *table)
{
    cp_writer class = {};
    uint32_t *stance = cp_write_space(&class, (size_t)table->row_count * sizeof *stance);
    cp_column_free(&table->classes);
    cp_status status = cp_writer_status(&class);
    for (int rank = 0; rank < table->places->ranks && status == CP_OK; rank++) {
        for (int row = 0; row < table->row_count; row++)
            stance[row] = cp_column_index(&table->rows[row].stances, rank);
        status = cp_column_add(&table->classes, cp_written(&class));
    }
    cp_writer_free(&class);
    return status;
}

cp_status cp_table_build(cp_table *table, const cp_column *offers, const cp_column *places)
{
    table->places = places;
    cp_status status = CP_OK;
    for (uint32_t i = 0; i < offers->count && status == CP_OK; i++) {
        cp_reader offer = {.rest = cp_column_value(offers, i)};
        const char *name;
        cp_bytes stance;
        while (status == CP_OK && read_offer_entry(&offer, &name, &stance))
            status = add_row(table, name);
        if (offer.failed)
            return cp_fail_malformed();
    }
    for (int row = 0; row < table->row_count && status == CP_OK; row++)
        status = fill_row(&table->rows[row], offers);
    return status < 0 ? status : classify(table);
}

cp_status cp_table_update(cp_table *table, int row, cp_column *stances)
{
    cp_column_free(&table->rows[row].stances);
    table->rows[row].stances = *stances;
    *stances = (cp_column){};
    const cp_status status = check_stances(&table->rows[row].stances);
    return status < 0 ? status : classify(table);
}

void cp_table_seal(cp_table *table)
{
    for (int row = 0; row < table->row_count; row++)
        cp_column_forget_ranks(&table->rows[row].stances);
    cp_column_seal(&table->classes);
}

void cp_table_free(cp_table *table)
{
    for (int row = 0; row < table->row_count; row++)
        cp_column_free(&table->rows[row].stances);
    free(table->rows);
    cp_column_free(&table->classes);
    *table = (cp_table){};
}
