/* Killing a rank, and timing the others from that moment. The time lies in a file of TMPDIR, so jobs that run at once
 * need a TMPDIR each. */
#ifndef FAULTS_DEATH_H
#define FAULTS_DEATH_H

#include "../conformance/fixture.h"

#define SECOND (1000 * MILLISECOND)

/* Notes the time and raises SIGKILL. A signal handler may call it. */
[[noreturn]] void die_now(void);

/* Notes the time of a fault of another kind, and gives the time that has passed since either. */
void note_fault(void);
int64_t time_since_fault(void);

/* Checks that the death lies at most 2 s back, beyond any time for which a busy machine gave this rank no core. */
void check_prompt(void);

/* Checks that `status` is CP_ERR_PEER, that cp_last_error() names the rank, and check_prompt. */
#define CHECK_BLAMES(call, rank)                                                                                       \
    do {                                                                                                               \
        CHECK_STATUS(call, CP_ERR_PEER);                                                                               \
        check_error_names(rank);                                                                                       \
        check_prompt();                                                                                                \
    } while (0)
void check_error_names(int rank);

/* Holds that rank until all others have called this, so that what it does next disturbs no collective of theirs. Makes
 * no progress on here.device. Once a job. */
void let_go_last(int rank);

/* Sets here.device's failure callback, which checks the rank and check_prompt, and counts in `failures`. */
void expect_failure_of(int rank);
extern uint64_t failures;

/* Places the handler's payloads in the buffer, checks that each is from rank 0 and broken, and counts them. */
void expect_broken_payloads(unsigned handler, void *buffer);
extern uint64_t broken_payloads;

/* As await_count on here.device, whose waits may still have a failure to report. */
void await_despite_failure(const uint64_t *count, uint64_t wanted);

/* Every rank but the lost one sends each of them a large message on here.endpoint, and waits for theirs. */
void talk_without(int lost);

#endif
