/* A peer dies while UCX is busy with it. Usage: peers SCENE. Prints "passed". */
#include "../faults/death.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DATA, BURST = 400 };

static unsigned char large[64 * MIB];

static void post(size_t size, cp_completion *counter)
{
    const cp_am am = {CP_STRUCT(cp_am), .rank = here.next, .handler = DATA,
                      .payload = large, .size = size,      .completion = counter};
    CHECK_OK(cp_am_post(here.endpoint, &am));
}

static cp_completion *new_counter(void)
{
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    return counter;
}

/* Rank 0 sends, and the victim dies once the payload's first byte has arrived and long before its last. */
static void kill_in_transfer(int victim)
{
    open_connected_device(nullptr);
    const pid_t doomed = (pid_t)sum_aside(here.rank == victim ? (uint64_t)getpid() : 0);
    if (here.rank == 0) {
        large[0] = 1;
        cp_completion *counter = new_counter();
        post(sizeof large, counter);
        CHECK_STATUS(cp_counter_wait(counter, 1, PATIENCE), CP_ERR_PEER);
    } else {
        expect_broken_payloads(DATA, large);
        while (!large[0])
            CHECK_COMPARE(cp_progress(here.device), >=, 0);
        CHECK_EQUAL(kill(doomed, SIGKILL), 0);
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, 2 * SECOND), CP_ERR_PEER);
        CHECK_EQUAL(broken_payloads, 1);
    }
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
}

static void sender_killed(void)
{
    kill_in_transfer(0);
}

static void receiver_killed(void)
{
    kill_in_transfer(1);
}

static void die(const cp_message *, void *)
{
    raise(SIGKILL);
}

/* The last rank dies of its first message, while all ranks fill their links. */
static void killed_in_a_flood(void)
{
    open_connected_device(SETTINGS("credit_initial=64M", "backlog_max=1G"));
    const int victim = here.ranks - 1;
    uint64_t received = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, here.rank == victim ? die : count_message, &received));
    cp_completion *counter = new_counter();
    tap_generator generator = tap_generator_for((uint64_t)here.rank);
    for (int i = 0; i < BURST; i++) {
        const cp_am am = {CP_STRUCT(cp_am),
                          .rank = (int)tap_random_below(&generator, (uint64_t)here.ranks),
                          .handler = DATA,
                          .payload = large,
                          .size = tap_random_below(&generator, 40 * KIB),
                          .completion = counter};
        const cp_status status = cp_am_post(here.endpoint, &am);
        CHECK(status >= 0 || (status == CP_ERR_PEER && am.rank == victim));
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
    }
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, PATIENCE), CP_ERR_PEER);
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"sender_killed", sender_killed},
                  {"receiver_killed", receiver_killed},
                  {"killed_in_a_flood", killed_in_a_flood}};
    CHECK_EQUAL(argc, 2);
    fixture_join(2);
    for (size_t scene = 0; scene < LENGTH(scenes); scene++) {
        if (strcmp(scenes[scene].name, argv[1]) == 0) {
            scenes[scene].play();
            puts("passed");
        }
    }
    return 0;
}
