/* What bounds tagged messages, and what the calls refuse. None of it depends on the component. Rank 0 sends to 1. */
#include "fixture.h"

#include <commparams/tag.h>

#include <stdlib.h>

enum { MANY = 100000, HELD_MAX = 256 * 1024 };

static uint64_t values[MANY];

static bool has_come(void *tag)
{
    return cp_tag_probe(here.endpoint, 0, *(const uint64_t *)tag, nullptr) == CP_OK;
}

static void await_unexpected(uint64_t tag)
{
    CHECK_STATUS(cp_wait_until(here.device, has_come, &tag, PATIENCE), CP_OK);
}

static void send_many(void)
{
    for (uint64_t tag = 0; here.rank == 0 && tag < MANY; tag++)
        CHECK_STATUS(cp_tag_send(here.endpoint, 1, tag, &(uint64_t){~tag}, sizeof tag, CP_MORE), CP_OK);
}

static void match_many_in_reverse(bool expected)
{
    open_device(nullptr);
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    if (!expected)
        send_many();
    if (!expected && here.rank == 1)
        await_unexpected(MANY - 1);
    for (uint64_t tag = MANY; here.rank == 1 && tag-- > 0;) {
        values[tag] = 0;
        CHECK_STATUS(cp_tag_post_receive(here.endpoint, tag % 2 ? 0 : CP_ANY_SOURCE, tag, &values[tag], sizeof *values,
                                         counter, nullptr),
                     CP_POSTED);
    }
    CHECK_OK(cp_barrier(here.device));
    if (expected)
        send_many();
    CHECK_STATUS(cp_counter_wait(counter, here.rank == 1 ? MANY : 0, PATIENCE), CP_OK);
    for (uint64_t tag = 0; here.rank == 1 && tag < MANY; tag++)
        CHECK(values[tag] == ~tag);
    CHECK_EQUAL(statistic("held_bytes"), 0);
    close_device();
}

static void many_receives_wait(void)
{
    match_many_in_reverse(true);
}

static void many_messages_wait(void)
{
    match_many_in_reverse(false);
}

/* Sends with both ranks in progress until nothing more is taken, and returns the next tag. */
static uint64_t send_until_stalled(uint64_t tag, size_t size)
{
    for (uint64_t before = UINT64_MAX; tag != before; tag = sum_aside(here.rank == 0 ? tag : 0)) {
        before = tag;
        for (int trip = 0; trip < 2; trip++)
            CHECK_OK(cp_barrier(here.device));
        while (here.rank == 0 && cp_tag_send(here.endpoint, 1, tag, sample_bytes(tag), size, CP_TRY) == CP_OK)
            CHECK_THAT(++tag * size < 16 * (size_t)HELD_MAX, "nothing bounds the messages that no receive matches");
    }
    return tag;
}

static void receive_range(uint64_t first, uint64_t end, size_t size)
{
    unsigned char *buffer = allocate(size);
    for (uint64_t tag = first; here.rank == 1 && tag < end; tag++) {
        CHECK_STATUS(cp_tag_receive(here.endpoint, 0, tag, buffer, size, nullptr, PATIENCE), CP_OK);
        CHECK_BYTES(buffer, sample_bytes(tag), size);
    }
    free(buffer);
    CHECK_OK(cp_barrier(here.device));
}

static void check_sender_waits(size_t size)
{
    open_device(SETTINGS("held_max=256K", "credit_initial=16K", "credit_max=16K"));
    const uint64_t first_stall = send_until_stalled(0, size);
    CHECK_COMPARE(first_stall * size, >, HELD_MAX / 2);
    CHECK_COMPARE(first_stall * size, <, 2 * HELD_MAX);
    /* These are the oldest, not those that came past the bound. */
    receive_range(0, first_stall / 2, size);
    const uint64_t second_stall = send_until_stalled(first_stall, size);
    CHECK_COMPARE(second_stall, >, first_stall);
    receive_range(first_stall / 2, second_stall, size);
    close_device();
}

static void a_sender_waits_only_while_past_held_max(void)
{
    check_sender_waits(KIB);
}

static void copies_of_large_payloads_are_bounded_too(void)
{
    check_sender_waits(32 * KIB);
}

/* Such a payload is larger than a frame, so it waits at the sender. */
static void past_held_max_an_eager_payload_is_not_copied(void)
{
    open_device(SETTINGS("held_max=0", "eager_max=64K", "shm_ring_size=4K"));
    cp_tagged tagged = {CP_STRUCT(cp_tagged), .rank = 1, .payload = sample_bytes(0), .size = 64 * KIB};
    CHECK_OK(cp_counter_create(here.device, &tagged.completion));
    for (; here.rank == 0 && tagged.tag < 2; tagged.payload = sample_bytes(++tagged.tag))
        CHECK_STATUS(cp_tag_post(here.endpoint, &tagged), tagged.tag ? CP_POSTED : CP_OK);
    meet_aside();
    receive_range(0, 2, tagged.size);
    close_device();
}

static void a_closing_rank_frees_a_blocked_sender(void)
{
    open_device(SETTINGS("peer_timeout=100ms"));
    if (here.rank == 0) {
        CHECK_STATUS(cp_tag_send(here.endpoint, 1, 0, sample_bytes(0), MIB, 0), CP_ERR_UNDELIVERED);
        CHECK_CONTAINS(cp_last_error(), "rank 1");
    }
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_UNDELIVERED);
}

typedef struct relay {
    cp_completion *completion;
    uint64_t laps;
    unsigned char buffer[64 * KIB];
} relay;

enum { LAPS = 20 };

static void await_lap(relay *state)
{
    CHECK_OK(cp_tag_post_receive(here.endpoint, here.previous, state->laps, state->buffer, sizeof state->buffer,
                                 state->completion, nullptr));
    CHECK_STATUS(
        cp_tag_send(here.endpoint, here.next, state->laps, sample_bytes(state->laps), state->laps * 2 * KIB, 0), CP_OK);
}

static void pass_on(const cp_event *event, void *arg)
{
    relay *state = arg;
    CHECK_EQUAL(event->size, state->laps * 2 * KIB);
    CHECK_BYTES(state->buffer, sample_bytes(state->laps), event->size);
    CHECK_STATUS(cp_tag_receive(here.endpoint, 0, 0, nullptr, 0, nullptr, 0), CP_ERR_STATE);
    if (++state->laps < LAPS)
        await_lap(state);
}

static void a_callback_posts_and_never_blocks(void)
{
    static relay state;
    open_device(nullptr);
    CHECK_OK(cp_callback_create(here.device, pass_on, &state, &state.completion));
    CHECK_OK(cp_tag_post_receive(here.endpoint, here.previous, 0, nullptr, 0, state.completion, nullptr));
    CHECK_OK(cp_tag_send(here.endpoint, here.next, 0, nullptr, 0, 0));
    close_device();
    CHECK_EQUAL(state.laps, LAPS);
}

#define CHECK_REFUSED(call, cause)                                                                                     \
    do {                                                                                                               \
        CHECK_STATUS(call, CP_ERR_ARGUMENT);                                                                           \
        CHECK_CONTAINS(cp_last_error(), cause);                                                                        \
    } while (0)

static void bad_sends_are_refused(void)
{
    open_device(nullptr);
    cp_endpoint *endpoint = here.endpoint;
    CHECK_REFUSED(cp_tag_send(nullptr, 0, 0, nullptr, 0, 0), "endpoint");
    CHECK_REFUSED(cp_tag_send(endpoint, here.ranks, 0, nullptr, 0, 0), "no rank");
    CHECK_REFUSED(cp_tag_send(endpoint, 0, CP_ANY_TAG, nullptr, 0, 0), "CP_ANY_TAG");
    CHECK_REFUSED(cp_tag_send(endpoint, 0, 0, nullptr, 1, 0), "NULL");
    CHECK_REFUSED(cp_tag_send(endpoint, 0, 0, nullptr, 0, CP_UNORDERED), "CP_UNORDERED");
    CHECK_REFUSED(cp_tag_send(endpoint, 0, 0, nullptr, 0, CP_SIGNAL), "completion");
    CHECK_REFUSED(cp_tag_send(endpoint, 0, 0, nullptr, 0, 1U << 16), "flags");
    CHECK_REFUSED(cp_tag_post(endpoint, nullptr), "message");
    CHECK_REFUSED(cp_tag_post(endpoint, &(cp_tagged){.rank = 0}), "struct_size");
    CHECK_REFUSED(cp_tag_post(endpoint, &(cp_tagged){CP_STRUCT(cp_tagged), .priority = 4}), "priorit");
    CHECK_REFUSED(cp_tag_post(endpoint, &(cp_tagged){CP_STRUCT(cp_tagged), .endpoint = CP_ENDPOINTS_MAX}), "endpoint");
    close_device();
}

static void bad_receives_are_refused_and_take_nothing(void)
{
    open_device(nullptr);
    cp_endpoint *endpoint = here.endpoint;
    cp_completion *foreign;
    CHECK_OK(cp_counter_create(here.aside, &foreign));
    if (here.rank == 0)
        CHECK_OK(cp_tag_send(endpoint, 1, 0, nullptr, 0, 0));
    else
        await_unexpected(0);
    CHECK_REFUSED(cp_tag_post_receive(endpoint, 0, 0, nullptr, 0, nullptr, nullptr), "completion");
    CHECK_REFUSED(cp_tag_post_receive(endpoint, 0, 0, nullptr, 0, foreign, nullptr), "another device");
    CHECK_REFUSED(cp_tag_receive(nullptr, 0, 0, nullptr, 0, nullptr, 0), "endpoint");
    CHECK_REFUSED(cp_tag_receive(endpoint, -2, 0, nullptr, 0, nullptr, 0), "no rank");
    CHECK_REFUSED(cp_tag_receive(endpoint, 0, 0, nullptr, 1, nullptr, 0), "NULL");
    CHECK_REFUSED(cp_tag_receive(endpoint, 0, 0, nullptr, 0, nullptr, -1), "negative");
    CHECK_REFUSED(cp_tag_probe(endpoint, here.ranks, 0, nullptr), "no rank");
    CHECK_REFUSED(cp_tag_cancel(endpoint, here.ranks, 0, nullptr), "no rank");
    receive_range(0, 1, 0);
    close_device();
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(many_receives_wait);
    TAP_CASE(many_messages_wait);
    TAP_CASE(a_sender_waits_only_while_past_held_max);
    TAP_CASE(copies_of_large_payloads_are_bounded_too);
    TAP_CASE(past_held_max_an_eager_payload_is_not_copied);
    TAP_CASE(a_closing_rank_frees_a_blocked_sender);
    TAP_CASE(a_callback_posts_and_never_blocks);
    TAP_CASE(bad_sends_are_refused);
    TAP_CASE(bad_receives_are_refused_and_take_nothing);
    return fixture_leave();
}
