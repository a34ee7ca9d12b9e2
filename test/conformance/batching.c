/* CP_MORE batches, and strands nothing. After the one call under test, the sender leaves its device alone. */
#include "fixture.h"

enum { DATA, TRIGGER, HELD = 10 };

static uint64_t handled;

static void send_held(int count)
{
    for (int sent = 0; sent < count; sent++)
        CHECK_STATUS(cp_am_send(here.endpoint, 1, DATA, sample_bytes(0), 8, CP_MORE), CP_OK);
}

static void expect_delivery(void (*sender)(void), uint64_t count)
{
    open_connected_device(nullptr);
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    if (here.rank == 0) {
        send_held(HELD);
        sender();
    } else if (here.rank == 1) {
        await_count(&handled, count);
    }
    meet_aside();
    close_device();
}

static void send_unflagged(void)
{
    CHECK_OK(cp_am_send(here.endpoint, 1, DATA, nullptr, 0, 0));
}

static void post_unflagged_elsewhere(void)
{
    cp_endpoint *other;
    CHECK_OK(cp_endpoint_open(here.device, 1, &other));
    CHECK_OK(cp_am_post(other, &(cp_am){CP_STRUCT(cp_am), .rank = 1, .handler = DATA, .priority = 1}));
}

static void flush(void)
{
    CHECK_OK(cp_flush(here.device));
}

static void progress(void)
{
    CHECK_COMPARE(cp_progress(here.device), >=, 0);
}

static bool always(void *unused)
{
    return !never(unused);
}

static void wait_for_nothing(void)
{
    CHECK_OK(cp_wait_until(here.device, always, nullptr, CP_FOREVER));
}

static void wait_for_a_reached_counter(void)
{
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_OK(cp_counter_wait(counter, 0, CP_FOREVER));
}

static void on_trigger(const cp_message *message, void *count)
{
    send_held(HELD);
    count_message(message, count);
}

static void send_more_from_a_handler(void)
{
    static uint64_t triggered;
    triggered = 0;
    CHECK_OK(cp_am_register(here.endpoint, TRIGGER, on_trigger, &triggered));
    CHECK_OK(cp_am_send(here.endpoint, 0, TRIGGER, nullptr, 0, CP_MORE));
    while (!triggered)
        progress();
}

static bool send_more_and_be_ready(void *unused)
{
    send_held(HELD);
    return always(unused);
}

static void send_more_from_a_condition(void)
{
    CHECK_OK(cp_wait_until(here.device, send_more_and_be_ready, nullptr, CP_FOREVER));
}

static void an_unflagged_post_sends_them(void)
{
    expect_delivery(send_unflagged, HELD + 1);
    expect_delivery(post_unflagged_elsewhere, HELD + 1);
}

static void flush_and_progress_send_them(void)
{
    expect_delivery(flush, HELD);
    expect_delivery(progress, HELD);
}

static void a_wait_sends_them_even_if_it_is_over_at_once(void)
{
    expect_delivery(wait_for_nothing, HELD);
    expect_delivery(wait_for_a_reached_counter, HELD);
}

static void those_posted_inside_progress_leave_before_it_returns(void)
{
    expect_delivery(send_more_from_a_handler, HELD + HELD);
    expect_delivery(send_more_from_a_condition, HELD + HELD);
}

static void they_share_frames_and_close_sends_the_last(void)
{
    enum { BURST = 200 };
    open_connected_device(nullptr);
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    if (here.rank == 0) {
        const uint64_t frames_before = statistic("frames_sent");
        send_held(BURST);
        flush();
        CHECK_COMPARE(statistic("frames_sent") - frames_before, <=, BURST / 2);
        send_held(1);
    }
    close_device();
    CHECK_EQUAL(handled, here.rank == 1 ? BURST + 1 : 0);
}

int main(void)
{
    fixture_join(2);
    CASE(an_unflagged_post_sends_them);
    CASE(flush_and_progress_send_them);
    CASE(a_wait_sends_them_even_if_it_is_over_at_once);
    CASE(those_posted_inside_progress_leave_before_it_returns);
    CASE(they_share_frames_and_close_sends_the_last);
    return fixture_leave();
}
