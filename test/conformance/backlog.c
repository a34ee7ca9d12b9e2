/* What a sender meets when rank 1 takes nothing: CP_TRY, the bounded backlog, and the allowance of handlers. */
#include "fixture.h"

#include <string.h>

enum { DATA, TRIGGER, OTHER, SIZE = 1000, SIZE_WITH_OVERHEAD = SIZE + 256 };

static uint64_t sent, handled, others;

static void on_data(const cp_message *message, void *count)
{
    CHECK_BYTES(message->payload, sample_bytes(handled), message->size);
    count_message(message, count);
}

static cp_status send_next(size_t size, unsigned flags)
{
    static unsigned char copy[MIB];
    const cp_status status = cp_am_send(here.endpoint, 1, DATA, memcpy(copy, sample_bytes(sent), size), size, flags);
    memset(copy, 0, size);
    CHECK(status == CP_OK || status == CP_RETRY);
    sent += status == CP_OK;
    return status;
}

/* Rank 0 returns with its way to rank 1 full. The others must make no progress before they meet it aside. */
static void start_stalled(const char *const *settings)
{
    open_connected_device(settings);
    handled = others = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, on_data, &handled));
    CHECK_OK(cp_am_register(here.endpoint, OTHER, count_message, &others));
    sent = here.rank == 0 ? send_until_refused(1, DATA, SIZE) : 0;
    /* A network also refuses for lack of send slots, which progress gives back. */
    for (uint64_t before = 0; sent != before;) {
        before = sent;
        linger();
        while (send_next(SIZE, CP_TRY) == CP_OK)
            continue;
    }
}

static void finish(void)
{
    close_device();
    CHECK_EQUAL(sum_aside(handled), sum_aside(sent));
}

static void a_refused_try_leaves_no_trace(void)
{
    start_stalled(nullptr);
    if (here.rank == 0) {
        CHECK_COMPARE(sent, >, 0);
        cp_completion *counter;
        CHECK_OK(cp_counter_create(here.device, &counter));
        const cp_am am = {CP_STRUCT(cp_am),           .rank = 1,    .handler = OTHER,     .flags = CP_TRY,
                          .payload = sample_bytes(0), .size = SIZE, .completion = counter};
        const uint64_t accepted = statistic("messages_sent");
        const uint64_t retries = statistic("retries");
        CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_RETRY);
        CHECK_STATUS(cp_completion_destroy(counter), CP_OK);
        CHECK_EQUAL(statistic("messages_sent"), accepted);
        CHECK_EQUAL(statistic("retries"), retries + 1);
    }
    meet_aside();
    finish();
    CHECK_EQUAL(others, 0);
}

static void trying_again_succeeds_at_every_size(void)
{
    start_stalled(nullptr);
    meet_aside();
    for (size_t size = 1; here.rank == 0 && size <= MIB; size *= 2)
        while (send_next(size, CP_TRY) == CP_RETRY)
            CHECK_STATUS(cp_wait_until(here.device, never, nullptr, MILLISECOND / 10), CP_ERR_TIMEOUT);
    finish();
}

static void fill_backlog(const char *setting)
{
    start_stalled(SETTINGS(setting));
    const size_t bound = parameter("backlog_max");
    for (size_t bytes = 0; here.rank == 0 && bytes < bound / 2; bytes += SIZE)
        CHECK_STATUS(send_next(SIZE, 0), CP_OK);
    if (here.rank == 0)
        CHECK_STATUS(send_next(1, CP_TRY), CP_RETRY); /* It would fit, but may not pass the backlog. */
    meet_aside();

    if (here.rank == 0) {
        for (size_t bytes = 0; bytes < 2 * bound; bytes += SIZE)
            CHECK_STATUS(send_next(SIZE, 0), CP_OK);
        CHECK_COMPARE(statistic("backlog_bytes_peak"), >=, bound / 2);
        CHECK_COMPARE(statistic("backlog_bytes_peak"), <=, bound + SIZE_WITH_OVERHEAD);
    } else {
        pause_for(10 * MILLISECOND);
    }
    finish();
}

static void sends_queue_up_to_backlog_max_and_then_block(void)
{
    fill_backlog("backlog_max=20K");
    fill_backlog("backlog_max=3M");
}

static void send_until_retry(const cp_message *message, void *size)
{
    while (send_next(*(const size_t *)size, 0) == CP_OK)
        CHECK_THAT(sent < 100000, "nothing bounds the posts of a handler");
    count_message(message, &others);
}

static void fill_from_a_handler(const char *setting, size_t size)
{
    start_stalled(SETTINGS("backlog_max=20K", setting));
    if (here.rank == 0) {
        const uint64_t sent_before = sent;
        CHECK_OK(cp_am_register(here.endpoint, TRIGGER, send_until_retry, &size));
        CHECK_OK(cp_am_send(here.endpoint, 0, TRIGGER, nullptr, 0, 0));
        await_count(&others, 1);
        const size_t bound = parameter("backlog_max") + parameter("handler_backlog_max");
        CHECK_COMPARE((sent - sent_before) * size, >=, bound / 2);
        CHECK_COMPARE(statistic("backlog_bytes_peak"), <=, bound + size + SIZE_WITH_OVERHEAD);
    }
    meet_aside();
    finish();
}

static void handlers_get_retry_past_their_allowance(void)
{
    fill_from_a_handler("handler_backlog_max=0", SIZE);
    fill_from_a_handler("handler_backlog_max=200K", SIZE);
}

static void handlers_send_large_payloads_without_blocking(void)
{
    fill_from_a_handler("handler_backlog_max=9M", MIB);
}

static void a_stalled_peer_holds_up_no_other(void)
{
    enum { MESSAGES = 2000 };
    start_stalled(SETTINGS("backlog_max=1"));
    if (here.rank == 0)
        CHECK_STATUS(send_next(SIZE, 0), CP_OK);
    /* Rank 2 speaks last, and once: a longer tail could stay in its backlog when it goes aside. */
    if (here.rank == 0) {
        for (int count = 0; count < MESSAGES; count++)
            CHECK_STATUS(cp_am_send(here.endpoint, 2, OTHER, sample_bytes(0), SIZE, 0), CP_OK);
        await_count(&others, 1);
    } else if (here.rank == 2) {
        await_count(&others, MESSAGES);
        CHECK_STATUS(cp_am_send(here.endpoint, 0, OTHER, nullptr, 0, 0), CP_OK);
    }
    meet_aside();
    finish();
}

static void register_data(const cp_message *message, void *count)
{
    CHECK_EQUAL(handled, 0);
    CHECK_OK(cp_am_register(here.endpoint, DATA, on_data, &handled));
    count_message(message, count);
}

static void a_higher_priority_passes_a_blocked_lower_one(void)
{
    start_stalled(SETTINGS("num_priorities=4", "credit_initial=4K", "credit_max=4K", "unhandled_max=0"));
    CHECK_OK(cp_am_register(here.endpoint, DATA, nullptr, nullptr));
    CHECK_OK(cp_am_register(here.endpoint, OTHER, register_data, &others));
    if (here.rank == 0) {
        for (int count = 0; count < 100; count++)
            CHECK_STATUS(send_next(SIZE, 0), CP_OK);
        CHECK_OK(cp_am_post(here.endpoint, &(cp_am){CP_STRUCT(cp_am), .rank = 1, .handler = OTHER, .priority = 3}));
    }
    meet_aside();
    if (here.rank == 1)
        await_count(&others, 1);
    finish();
}

int main(void)
{
    fixture_join(3);
    CASE(a_refused_try_leaves_no_trace);
    CASE(trying_again_succeeds_at_every_size);
    CASE(sends_queue_up_to_backlog_max_and_then_block);
    CASE(handlers_get_retry_past_their_allowance);
    CASE(handlers_send_large_payloads_without_blocking);
    CASE(a_stalled_peer_holds_up_no_other);
    CASE(a_higher_priority_passes_a_blocked_lower_one);
    return fixture_leave();
}
