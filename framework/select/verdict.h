/* The choice itself: pure functions of the table, so that every rank reaches the same verdict on every pair. */
#ifndef CP_SELECT_VERDICT_H
#define CP_SELECT_VERDICT_H

#include "select/table.h"

#define CP_NO_ROW (-1)

/* The row of the opened component that joins two different ranks best, or CP_NO_ROW. */
int cp_verdict_choice(const cp_table *table, cp_standing a, cp_standing b);

typedef struct cp_rank_pair {
    int a, b; /* Both 0 for no pair. */
} cp_rank_pair;

typedef struct cp_survey {
    int next_row;           /* The unopened component with the best chance of winning some pair, or CP_NO_ROW. */
    cp_rank_pair uncovered; /* No opened component joins these. */
    cp_rank_pair fallen;    /* These are on one host, but use a network because `fallen_row` cannot join them. */
    int fallen_row;
} cp_survey;

/* Each pair that it names is the lowest of its kind. The time grows with the hosts times the classes. */
cp_status cp_verdict_survey(const cp_table *table, cp_survey *survey);

/* One component's case for joining two different ranks. */
void cp_verdict_route(const cp_table *table, int from, int to, int row, cp_route *route);

/* As cp_device_routes. */
int cp_verdict_routes(const cp_table *table, int from, int to, cp_route *routes, int capacity);

/* CP_ERR_UNREACHABLE, with both ranks' offers and what is wrong with each. */
cp_status cp_verdict_fail_uncovered(const cp_table *table, cp_rank_pair pair);

#endif
