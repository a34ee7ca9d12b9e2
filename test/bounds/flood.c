/* Three senders flood a rank that takes nothing, until they stand still. Then it takes everything.
 *
 * usage: flood keeps|never_matches|sleeps|has_no_handler small|mixed|large MESSAGES */
#include "bounds.h"

#include <commparams/tag.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define RESIDENT_MAX (64 * MIB)
#define STANDSTILL (40 * MILLISECOND)

enum { RECEIVER = 0, SENDERS = 3, RANKS = 1 + SENDERS, HANDLER = 1 };

typedef enum stall { KEEPS, NEVER_MATCHES, SLEEPS, HAS_NO_HANDLER } stall;
static const char *const stall_names[] = {"keeps", "never_matches", "sleeps", "has_no_handler", nullptr};

typedef enum sizes { SMALL, MIXED, LARGE } sizes;
static const char *const size_names[] = {"small", "mixed", "large", nullptr};

typedef struct sender_board {
    alignas(128) _Atomic uint64_t posted;
    atomic_bool finished;
} sender_board;

static sender_board *board; /* By rank. */
static stall chosen_stall;
static sizes chosen_sizes;
static uint64_t messages_each, taken, taken_from[RANKS];

static bool keeping;
static const cp_message **kept;
static size_t kept_count, kept_capacity;

/* No two are alike, which costs the receiver's tables most. */
static uint64_t tag_of(int sender, uint64_t sequence)
{
    return sequence * RANKS + (uint64_t)sender;
}

static size_t size_of(int sender, uint64_t sequence)
{
    if (chosen_sizes == SMALL)
        return 8;
    tap_generator generator = {tag_of(sender, sequence)};
    if (chosen_sizes == LARGE)
        return PAYLOAD_MAX - tap_random_below(&generator, PAYLOAD_MAX * 3 / 4);
    /* Every order of magnitude up to 128 KiB is as likely, and a rare one is larger. */
    const uint64_t bits = tap_random_below(&generator, 18);
    return tap_random_below(&generator, tap_random_below(&generator, 500) ? UINT64_C(1) << bits : PAYLOAD_MAX);
}

static const unsigned char *bytes_of(int sender, uint64_t sequence)
{
    return payload_of(sequence + 1000 * (uint64_t)sender);
}

/* With a completion a post never waits for its payload to be taken, so only the library's bounds stop this loop. */
static void send_all(void)
{
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    uint64_t pending = 0;
    for (uint64_t sequence = 0; sequence < messages_each; sequence++) {
        const void *payload = bytes_of(here.rank, sequence);
        const size_t size = size_of(here.rank, sequence);
        const cp_status status =
            chosen_stall == NEVER_MATCHES
                ? cp_tag_post(here.endpoint,
                              &(cp_tagged){CP_STRUCT(cp_tagged), .rank = RECEIVER, .tag = tag_of(here.rank, sequence),
                                           .payload = payload, .size = size, .completion = counter})
                : cp_am_post(here.endpoint, &(cp_am){CP_STRUCT(cp_am), .rank = RECEIVER, .handler = HANDLER,
                                                     .payload = payload, .size = size, .completion = counter});
        CHECK_THAT(status == CP_OK || status == CP_POSTED, "a post gave %d: %s", (int)status, cp_last_error());
        pending += status == CP_POSTED;
        atomic_store_explicit(&board[here.rank].posted, sequence + 1, memory_order_relaxed);
    }
    CHECK_OK(cp_counter_wait(counter, pending, CP_FOREVER));
    board[here.rank].finished = true;
}

static void take(int sender, const void *payload, size_t size)
{
    const uint64_t sequence = taken_from[sender]++;
    CHECK_EQUAL(size, size_of(sender, sequence));
    CHECK_BYTES(payload, bytes_of(sender, sequence), size);
    taken++;
}

static void handle(const cp_message *message, void *)
{
    CHECK_EQUAL(message->status, CP_OK);
    if (!keeping) {
        take(message->source, message->payload, message->size);
        return;
    }
    if (kept_count == kept_capacity) {
        kept_capacity = 2 * kept_capacity + 1024;
        kept = reallocarray(kept, kept_capacity, sizeof(const cp_message *));
        CHECK(kept);
    }
    CHECK_OK(cp_message_keep(message, &kept[kept_count++]));
}

static void release_all(void)
{
    for (size_t i = 0; i < kept_count; i++) {
        take(kept[i]->source, kept[i]->payload, kept[i]->size);
        CHECK_OK(cp_message_release(kept[i]));
    }
    kept_count = 0;
}

/* Changes whenever anything moves. 0 until every sender has begun. */
static uint64_t movement(void)
{
    uint64_t sum = statistic("held_bytes");
    for (int sender = 1; sender < RANKS; sender++) {
        if (!board[sender].posted)
            return 0;
        sum += board[sender].posted;
    }
    return sum;
}

static void stall_until_all_stands_still(void)
{
    keeping = chosen_stall == KEEPS;
    if (chosen_stall == HAS_NO_HANDLER)
        CHECK_OK(cp_am_register(here.endpoint, HANDLER, nullptr, nullptr));
    for (uint64_t before = 0, after = 0; !after || after != before; before = after, after = movement()) {
        if (chosen_stall == SLEEPS)
            pause_for(STANDSTILL);
        else
            CHECK_STATUS(cp_wait_until(here.device, never, nullptr, STANDSTILL), CP_ERR_TIMEOUT);
    }
    keeping = false;
    release_all();
    CHECK_OK(cp_am_register(here.endpoint, HANDLER, handle, nullptr));
}

static void take_up_to(uint64_t count)
{
    static unsigned char buffer[PAYLOAD_MAX];
    while (chosen_stall == NEVER_MATCHES && taken < count) {
        cp_event event;
        CHECK_OK(cp_tag_receive(here.endpoint, CP_ANY_SOURCE, CP_ANY_TAG, buffer, sizeof buffer, &event, PATIENCE));
        CHECK_EQUAL(event.tag, tag_of(event.rank, taken_from[event.rank]));
        take(event.rank, buffer, event.size);
    }
    /* In steps, so that patience runs out only if nothing comes. */
    while (taken < count)
        await_count(&taken, taken + 1);
}

/* The second stall meets senders whose credit has grown, and a heap that has been used. */
static void receive_all(void)
{
    const uint64_t total = SENDERS * messages_each;
    stall_until_all_stands_still();
    CHECK_THAT(!(board[1].finished && board[2].finished && board[3].finished), "nothing held the senders back");
    take_up_to(total / 4);
    stall_until_all_stands_still();
    take_up_to(total);
}

static void memory_levels_off_and_nothing_is_lost(void)
{
    open_default_device();
    CHECK_OK(cp_am_register(here.endpoint, HANDLER, handle, nullptr));
    const size_t at_start = memory_figure("/proc/self/status", "VmRSS:");
    if (here.rank == RECEIVER)
        receive_all();
    else
        send_all();
    close_device();
    for (int sender = 1; here.rank == RECEIVER && sender < RANKS; sender++)
        CHECK_EQUAL(taken_from[sender], messages_each);
    const size_t peak = memory_figure("/proc/self/status", "VmHWM:");
    tap_note("resident: %.1f MiB at the start, %.1f at the peak", (double)at_start / MIB, (double)peak / MIB);
#ifndef __SANITIZE_ADDRESS__ /* It holds freed memory back. */
    CHECK_COMPARE(peak, <, RESIDENT_MAX);
#endif
}

static int index_of(const char *name, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    FAIL("there is no '%s'", name);
}

int main(int argc, char **argv)
{
    CHECK_THAT(argc == 4 && tap_size() == RANKS, "see the usage at the top of flood.c");
    chosen_stall = (stall)index_of(argv[1], stall_names);
    chosen_sizes = (sizes)index_of(argv[2], size_names);
    messages_each = (count_from(argv[3]) + SENDERS - 1) / SENDERS;
    board = open_board(RANKS * sizeof *board);
    prepare_payloads(PAYLOAD_MAX);
    join_job();
    TAP_CASE(memory_levels_off_and_nothing_is_lost);
    free(kept);
    return fixture_leave();
}
