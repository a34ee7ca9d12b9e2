/* Messages that carry in their header what the receiver needs to check them, however they were composed. */
#ifndef CONFORMANCE_LETTERS_H
#define CONFORMANCE_LETTERS_H

#include "fixture.h"

#include <commparams/prepared.h>
#include <commparams/rma.h>

enum { LETTER, LETTERS_MEETING, FIRST_FREE_HANDLER };

/* Each rank has one region of each kind, for the rank before it to send to. */
typedef enum area { AREA_NONE, AREA_ALLOCATED, AREA_REGISTERED, AREAS } area;
#define AREA_SIZE (5 * MIB / 4)

typedef struct letter {
    uint64_t number; /* Grows with each that a rank writes. The payload is sample_bytes(number). */
    uint64_t size, offset;
    area area;
    unsigned priority;
} letter;

extern uint64_t letters_received;

/* Open and close here.device. Closing checks as letters_settle does. */
void letters_open(const char *const *settings);
void letters_close(void);

/* The next letter, and a message of it, which the caller may change. */
letter letter_of(size_t size);
cp_am letter_message(const letter *text, int rank);

/* Gives the letter an unused part of an area of here.next. Returns false, having done nothing, if there is none. */
bool letter_aim(letter *text, area target);

/* Says that the rank is to get one more. The next three do so themselves if they succeed. */
void letter_count(int rank);
cp_status letter_post(const cp_am *am);
cp_status letter_send(int rank, size_t size, unsigned flags);
cp_status letter_commit(cp_prepared *prepared, const letter *text, int rank); /* Fills in what was lent, too. */

/* Checks a message's header and payload, but not its order. */
const letter *letter_check(const cp_message *message);

/* The handler of LETTER, which also checks the order. It can be removed, to keep letters waiting, and put back. */
void letter_receive(const cp_message *message, void *unused);
void letters_accept(bool accepting);

/* Waits until every letter has come, nothing is pending or borrowed, and credit is back. Collective. */
void letters_settle(void);

/* The part of that which is local: nothing is pending or borrowed. */
void await_all_back(void);

/* Sends `count` letters of every kind, drawn at random, to all ranks, and settles. Collective. */
void letters_mix(unsigned count);

/* Opens a region of here.next, which has given its own. Collective. */
cp_remote *exchange_regions(cp_region *own);

uint64_t peer_statistic(int rank, const char *name);
uint64_t strategy_count(int rank, cp_strategy strategy);
cp_completion *new_counter(void);
cp_totals totals(void);

#endif
