#ifndef CONFORMANCE_BARRIERS_H
#define CONFORMANCE_BARRIERS_H

void barrier_cases(void);

/* For jobs in which some ranks share memory. */
void board_cases(void);
int outlive_on_the_board(int victim); /* Returns the exit status. */

#endif
