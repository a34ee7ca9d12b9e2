/* Ranks start at random moments, send a random burst, and close at once. Close alone must get it all handled, with the
 * replies and the messages that handlers pass on. Every rank can work out every rank's burst from the seed.
 *
 * usage: burst RUNS */
#include "bounds.h"

#include <unistd.h>

#define SIZE_MAX_SENT (512 * KIB)

enum { PLAIN, ANSWERED, PASSED_ON, KINDS };
enum { BURST_BITS = 9, SECONDS_MAX = 60 };

typedef struct letter {
    int target;
    unsigned kind, flags;
    size_t size;
} letter;

typedef struct tally {
    uint64_t messages, bytes;
} tally;

static tally handled[RANKS_MAX]; /* By source. */

static uint64_t up_to_bits(tap_generator *generator, unsigned bits)
{
    return tap_random_below(generator, UINT64_C(1) << tap_random_below(generator, bits + 1));
}

static letter next_letter(tap_generator *generator)
{
    letter next;
    next.target = (int)tap_random_below(generator, (uint64_t)here.ranks);
    next.kind = (unsigned)tap_random_below(generator, KINDS);
    next.flags = tap_random_below(generator, 2) ? CP_MORE : 0;
    next.size =
        tap_random_below(generator, 50) ? up_to_bits(generator, 14) : tap_random_below(generator, SIZE_MAX_SENT);
    return next;
}

static int after(int rank)
{
    return (rank + 1) % here.ranks;
}

static void handle(const cp_message *message, void *)
{
    CHECK_EQUAL(message->status, CP_OK);
    CHECK_BYTES(message->payload, payload_of(message->size), message->size);
    handled[message->source].messages++;
    handled[message->source].bytes += message->size;
    if (message->handler == ANSWERED)
        CHECK_OK(cp_am_reply(message, PLAIN, nullptr, 0, nullptr, 0));
    if (message->handler == PASSED_ON)
        CHECK_STATUS(cp_am_send(here.endpoint, after(here.rank), PLAIN, nullptr, 0, 0), CP_OK);
}

/* From nothing to 4 ms, which is past the times for which a wait spins, yields and first sleeps. */
static void skew(tap_generator *generator)
{
    if (tap_random_below(generator, 2))
        pause_for((int64_t)tap_random_below(generator, UINT64_C(4000000) >> tap_random_below(generator, 6)));
}

static tap_generator burst_of(uint64_t run, int rank, uint64_t *length)
{
    tap_generator generator = tap_generator_for(2 * (run * RANKS_MAX + (uint64_t)rank));
    *length = up_to_bits(&generator, BURST_BITS);
    return generator;
}

static void check_all_was_handled(uint64_t run)
{
    tally due[RANKS_MAX] = {{0}};
    for (int source = 0; source < here.ranks; source++) {
        uint64_t length;
        for (tap_generator burst = burst_of(run, source, &length); length; length--) {
            const letter sent = next_letter(&burst);
            due[source].messages += sent.target == here.rank;
            due[source].bytes += sent.target == here.rank ? sent.size : 0;
            due[sent.target].messages += sent.kind == ANSWERED && source == here.rank;
            due[sent.target].messages += sent.kind == PASSED_ON && after(sent.target) == here.rank;
        }
    }
    for (int source = 0; source < here.ranks; source++) {
        CHECK_EQUAL(handled[source].messages, due[source].messages);
        CHECK_EQUAL(handled[source].bytes, due[source].bytes);
        handled[source] = (tally){};
    }
}

static void burst_and_close(const void *number)
{
    const uint64_t run = *(const uint64_t *)number;
    tap_generator timing = tap_generator_for(2 * (run * RANKS_MAX + (uint64_t)tap_rank()) + 1);
    alarm(SECONDS_MAX);
    skew(&timing);
    join_job();
    open_default_device();
    for (unsigned kind = 0; kind < KINDS; kind++)
        CHECK_OK(cp_am_register(here.endpoint, kind, handle, nullptr));
    skew(&timing);
    uint64_t length;
    for (tap_generator burst = burst_of(run, here.rank, &length); length; length--) {
        const letter next = next_letter(&burst);
        CHECK_STATUS(cp_am_send(here.endpoint, next.target, next.kind, payload_of(next.size), next.size, next.flags),
                     CP_OK);
    }
    skew(&timing);
    CHECK_STATUS(cp_close(here.job), CP_OK);
    check_all_was_handled(run);
}

int main(int argc, char **argv)
{
    CHECK_THAT(argc == 2 && tap_size() <= RANKS_MAX, "see the usage at the top of burst.c");
    prepare_payloads(SIZE_MAX_SENT);
    for (uint64_t run = 0, runs = count_from(argv[1]); run < runs; run++)
        tap_case_with(burst_and_close, &run, "burst_and_close %ju", (uintmax_t)run);
    return tap_done();
}
