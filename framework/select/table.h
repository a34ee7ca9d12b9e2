/* What every rank has published about every component, with ranks that said the same folded into classes. */
#ifndef CP_SELECT_TABLE_H
#define CP_SELECT_TABLE_H

#include "select/offers.h"

typedef enum cp_stance_state {
    CP_STANCE_ABSENT,  /* Not offered. */
    CP_STANCE_OFFERED, /* Not opened yet; the score is the best possible. */
    CP_STANCE_OPENED,
    CP_STANCE_FAILED
} cp_stance_state;

enum {
    CP_STANCE_LOCAL = 1 << 0,   /* Reaches neighbours only. */
    CP_STANCE_NETWORK = 1 << 1, /* Of an opened one. */
    CP_STANCE_BACKEND = 1 << 2, /* Has a backend, which may fail to load. */
    CP_STANCE_CONFERS = 1 << 3  /* Has opened, and asks for further rounds. */
};

/* One rank's word on one component, as it travels. */
typedef struct cp_stance {
    int32_t score;
    int32_t site, distance_penalty;
    uint8_t state;
    uint8_t flags;
    uint16_t detail_offset; /* In `text`. */
    char text[];            /* The fabric, or why it is absent or failed; then, after a NUL, the detail. */
} cp_stance;

/* Room for any stance. */
typedef union cp_stance_buffer {
    cp_stance stance;
    char bytes[sizeof(cp_stance) + CP_REASON_MAX + CP_DETAIL_MAX];
} cp_stance_buffer;

/* Texts are cut to fit. */
cp_bytes cp_stance_make(cp_stance_buffer *buffer, cp_stance_state state, int score, unsigned flags, const char *text,
                        const char *detail);

typedef struct cp_table_row {
    char name[CP_NAME_MAX];
    cp_column stances;
    bool tried; /* Its round is over. */
} cp_table_row;

typedef struct cp_class {
    cp_place place;
    uint32_t stance[]; /* For each row, an index into its stances. */
} cp_class;

/* A zeroed one is empty. */
typedef struct cp_table {
    cp_table_row *rows; /* The components that any rank knows of, in order of name. */
    int row_count;
    cp_column classes;
} cp_table;

/* A rank's offer is one of these for each component that it knows of. */
void cp_offer_write(cp_writer *offer, const char *name, cp_bytes stance);

/* `places` is a column of cp_place. */
cp_status cp_table_build(cp_table *table, const cp_column *offers, const cp_column *places);

/* Replaces one row's stances, which it takes over whatever it returns. */
cp_status cp_table_update(cp_table *table, int row, cp_column *stances, const cp_column *places);

/* The flags that any rank has. */
unsigned cp_table_row_flags(const cp_table_row *row);

/* Gives back the memory that only updates need. */
void cp_table_seal(cp_table *table);
void cp_table_free(cp_table *table);

static inline const cp_class *cp_table_class(const cp_table *table, uint32_t index)
{
    return cp_column_value(&table->classes, index).data;
}

static inline const cp_class *cp_table_class_of(const cp_table *table, int rank)
{
    return cp_column_of(&table->classes, rank).data;
}

static inline const cp_stance *cp_table_stance(const cp_table *table, const cp_class *class, int row)
{
    return cp_column_value(&table->rows[row].stances, class->stance[row]).data;
}

#endif
