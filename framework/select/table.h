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

/* One rank, as the verdict sees it. */
typedef struct cp_standing {
    cp_place place;
    const uint32_t *stance; /* For each row, an index into its stances. Ranks of one class have the same pointer. */
} cp_standing;

/* A zeroed one is empty. */
typedef struct cp_table {
    cp_table_row *rows; /* The components that any rank knows of, in order of name. */
    int row_count;
    cp_column classes;       /* Of cp_standing's `stance`. */
    const cp_column *places; /* Of cp_place. */
} cp_table;

/* A rank's offer is one of these for each component that it knows of. */
void cp_offer_write(cp_writer *offer, const char *name, cp_bytes stance);

/* `places` outlives the table. */
cp_status cp_table_build(cp_table *table, const cp_column *offers, const cp_column *places);

/* Replaces one row's stances, which it takes over whatever it returns. */
cp_status cp_table_update(cp_table *table, int row, cp_column *stances);

/* The flags that any rank has. */
unsigned cp_table_row_flags(const cp_table_row *row);

/* Gives back the memory that only updates need. */
void cp_table_seal(cp_table *table);
void cp_table_free(cp_table *table);

static inline cp_standing cp_table_standing(const cp_table *table, int rank)
{
    return (cp_standing){*(const cp_place *)cp_column_of(table->places, rank).data,
                         cp_column_of(&table->classes, rank).data};
}

static inline const cp_stance *cp_table_stance(const cp_table *table, cp_standing rank, int row)
{
    return cp_column_value(&table->rows[row].stances, rank.stance[row]).data;
}

#endif
