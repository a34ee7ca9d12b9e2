/* Payloads above eager_max that go whole. Each rank sends to the next. */
#include "tags.h"

#include <commparams/tag.h>

enum { SIZE = 1500, WINDOW = 32 << 10, FRAME = 65 << 10, COUNT = 1000 };

static cp_completion *ended;

static void post(uint64_t tag, size_t size)
{
    const cp_tagged tagged = {CP_STRUCT(cp_tagged),         .rank = here.next, .tag = tag,
                              .payload = sample_bytes(tag), .size = size,      .completion = ended};
    CHECK_STATUS(cp_tag_post(here.endpoint, &tagged), size ? CP_POSTED : CP_OK);
}

static void receive(uint64_t wanted, uint64_t tag, size_t size)
{
    unsigned char buffer[SIZE + 1];
    cp_event event;
    CHECK_OK(cp_tag_receive(here.endpoint, here.previous, wanted, buffer, sizeof buffer, &event, PATIENCE));
    CHECK_EQUAL(event.tag, tag);
    CHECK_EQUAL(event.size, size);
    CHECK_BYTES(buffer, sample_bytes(tag), size);
}

static uint64_t ended_unreceived(void)
{
    CHECK_OK(cp_barrier(here.device));
    await_standstill();
    const uint64_t count = cp_counter_value(ended);
    meet_aside();
    return count;
}

static void up_to_fp_max_a_send_needs_no_receive(void)
{
    await_standstill();
    post(0, SIZE);
    post(1, SIZE + 1);
    CHECK_EQUAL(ended_unreceived(), 1);
    receive(1, 1, SIZE + 1);
    receive(0, 0, SIZE);
    CHECK_OK(cp_counter_wait(ended, 2, PATIENCE));
}

/* Their bytes are three times held_max, and their offers within it. */
static void unmatched_ones_are_bounded_and_hold_up_no_other(void)
{
    CHECK_OK(cp_counter_create(here.device, &ended));
    for (uint64_t tag = 0; tag < COUNT; tag++) {
        post(tag, SIZE);
        /* So that the way would stay open, were it not shut. */
        if (tag % 10 == 0 && tag < COUNT / 5)
            await_standstill();
    }
    post(COUNT, 0);
    receive(COUNT, COUNT, 0);
    const uint64_t whole = ended_unreceived();
    CHECK_COMPARE(whole, >, 0);
    CHECK_COMPARE(whole * SIZE, <=, FRAME + WINDOW + 2 * SIZE);
    for (uint64_t tag = 0; tag < COUNT; tag++)
        receive(CP_ANY_TAG, tag, SIZE);
    CHECK_OK(cp_counter_wait(ended, COUNT, PATIENCE));
    await_standstill();
    post(0, SIZE);
    CHECK_EQUAL(ended_unreceived(), COUNT + 1);
    receive(0, 0, SIZE);
}

/* The first sends over a new link, after which the sender makes no progress. */
static void a_send_that_has_ended_needs_no_more_progress(void)
{
    open_device(SETTINGS("eager_max=256", "fp_max=1500"));
    CHECK_OK(cp_counter_create(here.device, &ended));
    if (here.rank == 0)
        CHECK_OK(cp_tag_send(here.endpoint, 1, 0, sample_bytes(0), SIZE, 0));
    else if (here.rank == 1)
        receive(0, 0, SIZE);
    meet_aside();
    if (here.rank == 1) {
        post(1, SIZE);
        CHECK_OK(cp_counter_wait(ended, 1, PATIENCE));
    } else if (here.previous == 1) {
        receive(1, 1, SIZE);
    }
    meet_aside();
    close_device();
}

void medium_cases(void)
{
    TAP_CASE(a_send_that_has_ended_needs_no_more_progress);
    open_connected_device(SETTINGS("eager_max=256", "fp_max=1500", "rendezvous_min=128K", "held_max=500K",
                                   "credit_initial=32K", "credit_max=0", "backlog_max=8M",
                                   "outstanding_reqs_limit=2000"));
    CHECK_OK(cp_counter_create(here.device, &ended));
    TAP_CASE(up_to_fp_max_a_send_needs_no_receive);
    TAP_CASE(unmatched_ones_are_bounded_and_hold_up_no_other);
    close_device();
}
