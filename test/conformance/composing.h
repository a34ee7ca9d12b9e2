/* The parts of the program `composing`. Its cases share the device that letters_open made, and each leaves it settled.
 */
#ifndef CONFORMANCE_COMPOSING_H
#define CONFORMANCE_COMPOSING_H

#include "letters.h"

/* Large enough for rendezvous on every component. */
#define LARGE (512 * KIB)

void prepared_cases(void);
void delivery_cases(void);
void destination_cases(const char *mode); /* The device's am_wra_mode. */

/* Prepares and commits a letter to here.next, with a lent payload or its own, and checks how it is said to go. */
void check_strategy(const letter *text, bool is_lent, unsigned flags, cp_strategy expected);

#endif
