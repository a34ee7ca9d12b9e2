/* Close delivers all that is in flight, with what handlers send meanwhile, and reports what it could not deliver. */
#include "fixture.h"

#include <stdlib.h>
#include <unistd.h>

enum { HOP, UNREGISTERED = 4242, CHAINS = 4, HOPS = 150 };

static uint64_t hops;

static void send_hop(cp_endpoint *endpoint, uint64_t left)
{
    const size_t size = left % 50 == 0 ? 100 * KIB : left;
    const cp_am am = {CP_STRUCT(cp_am),
                      .rank = (here.rank + (int)left) % here.ranks,
                      .handler = HOP,
                      .flags = CP_MORE,
                      .header = &left,
                      .header_size = sizeof left,
                      .payload = sample_bytes(left),
                      .size = size};
    CHECK_STATUS(cp_am_post(endpoint, &am), CP_OK);
}

static void on_hop(const cp_message *message, void *onward_endpoint)
{
    const uint64_t left = *(const uint64_t *)message->header;
    CHECK_BYTES(message->payload, sample_bytes(left), message->size);
    hops++;
    if (left > 1)
        send_hop(onward_endpoint, left - 1);
}

static void close_amid_chains(const char *const *settings, int starters, int chains)
{
    open_device(settings);
    hops = 0;
    CHECK_OK(cp_am_register(here.endpoint, HOP, on_hop, here.endpoint));
    for (int chain = 0; here.rank < starters && chain < chains; chain++)
        send_hop(here.endpoint, HOPS);
    close_device();
    CHECK_EQUAL(sum_aside(hops), starters * chains * HOPS);
}

static void chains_from_every_rank_run_to_their_end(void)
{
    close_amid_chains(SETTINGS("handler_backlog_max=4M"), here.ranks, CHAINS);
    close_amid_chains(SETTINGS(SMALLEST_QUEUES, "handler_backlog_max=inf"), here.ranks, 1);
}

/* With one message in the whole job, totals that are read at different times agree most easily by chance. */
static void a_lone_chain_runs_to_its_end(void)
{
    for (int round = 0; round < 5; round++)
        close_amid_chains(SETTINGS("handler_backlog_max=4M"), 1, 1);
}

static void closing_the_job_follows_chains_across_its_devices(void)
{
    cp_job *job;
    CHECK_OK(cp_init(nullptr, &job));
    const char *const *settings = SETTINGS("handler_backlog_max=4M");
    cp_endpoint *first = cp_device_endpoint(open_checked_device(job, here.device_flags, settings), 0);
    cp_endpoint *second = cp_device_endpoint(open_checked_device(job, here.device_flags, settings), 0);
    hops = 0;
    CHECK_OK(cp_am_register(first, HOP, on_hop, second));
    CHECK_OK(cp_am_register(second, HOP, on_hop, first));
    send_hop(first, HOPS - 1);
    CHECK_STATUS(cp_close(job), CP_OK);
    CHECK_EQUAL(sum_aside(hops), here.ranks * (HOPS - 1));
}

typedef struct relay {
    cp_endpoint *onward;
    cp_device *second;
    uint64_t polls;
} relay;

static void on_relay(const cp_message *, void *arg)
{
    relay *leg = arg;
    if (leg->second)
        CHECK_OK(cp_device_stat(leg->second, "polls", &leg->polls));
    if (++hops < HOPS)
        CHECK_OK(cp_am_send(leg->onward, here.rank, HOP, nullptr, 0, 0));
}

static void close_does_not_linger_on_a_device_that_has_passed_a_chain_on(void)
{
    cp_job *job;
    CHECK_OK(cp_init(nullptr, &job));
    const char *const *settings = SETTINGS("handler_backlog_max=4M", "wait_yield=1s");
    cp_endpoint *first = cp_device_endpoint(open_checked_device(job, 0, settings), 0);
    cp_device *second = open_checked_device(job, 0, settings);
    relay there = {.onward = cp_device_endpoint(second, 0)};
    relay back = {.onward = first, .second = second};
    hops = 0;
    CHECK_OK(cp_am_register(first, HOP, on_relay, &there));
    CHECK_OK(cp_am_register(there.onward, HOP, on_relay, &back));
    uint64_t polls_before;
    CHECK_OK(cp_device_stat(second, "polls", &polls_before));
    if (here.rank == 0)
        CHECK_OK(cp_am_send(first, 0, HOP, nullptr, 0, 0));
    else
        pause_for(20 * MILLISECOND); /* So that the chain runs while rank 0 waits. */
    CHECK_STATUS(cp_close(job), CP_OK);
    CHECK_EQUAL(hops, here.rank == 0 ? HOPS : 0);
    CHECK_COMPARE(back.polls, <, polls_before + 4 * (uint64_t)HOPS);
}

static void count_event(const cp_event *event, void *count)
{
    CHECK(event->status == CP_OK || event->status == CP_ERR_UNDELIVERED);
    ++*(uint64_t *)count;
}

static void close_with_undeliverable(int endpoint, size_t size, int count)
{
    open_device(SETTINGS("eager_max=8K", "backlog_max=1M", "outstanding_reqs_limit=1000"));
    uint64_t posted = 0;
    uint64_t ended = 0;
    cp_am am = {CP_STRUCT(cp_am),        .rank = here.ranks - 1,     .endpoint = endpoint,
                .handler = UNREGISTERED, .payload = sample_bytes(0), .size = size};
    CHECK_OK(cp_callback_create(here.device, count_event, &ended, &am.completion));
    for (int sent = 0; here.rank == 0 && sent < count; sent++) {
        const cp_status status = cp_am_post(here.endpoint, &am);
        CHECK_OK(status);
        posted += status == CP_POSTED;
    }
    const cp_status status = cp_device_close(here.device);
    CHECK_THAT(status == CP_ERR_UNDELIVERED || (status == CP_OK && here.rank != am.rank), "close gave %d", status);
    if (here.rank == am.rank)
        CHECK_CONTAINS(cp_last_error(), "4242");
    CHECK_EQUAL(ended, posted);
}

static void a_handler_that_never_comes_is_reported(void)
{
    close_with_undeliverable(0, 8, 1);
    close_with_undeliverable(0, KIB, 500); /* More than the sender has credit for. */
    close_with_undeliverable(0, 20 * KIB, 3);
    close_with_undeliverable(0, MIB, 3);
}

static void an_endpoint_that_never_opens_is_reported(void)
{
    close_with_undeliverable(7, 8, 1);
}

/* The receiver is closing, so the handler will never come, and the sender must not wait for it for ever. */
static void a_sender_blocked_on_a_closing_rank_is_released(void)
{
    if (here.ranks == 1)
        tap_skip("it takes two ranks");
    open_device(SETTINGS("peer_timeout=100ms"));
    alarm(20); /* Neither call below takes a timeout. */
    if (here.rank == 0) {
        const cp_status status = cp_am_send(here.endpoint, 1, UNREGISTERED, sample_bytes(0), MIB, 0);
        CHECK(status == CP_OK || status == CP_ERR_UNDELIVERED);
    }
    const cp_status status = cp_device_close(here.device);
    CHECK_THAT(status == CP_ERR_UNDELIVERED || (status == CP_OK && here.rank != 1), "close gave %d", status);
    alarm(0);
}

static void register_the_other(const cp_message *message, void *count)
{
    CHECK_OK(cp_am_register(message->endpoint, UNREGISTERED, count_message, count));
}

static void a_handler_may_come_from_a_long_transfer(void)
{
    const size_t size = 128 * MIB;
    void *payload = allocate(size);
    uint64_t handled = 0;
    open_device(SETTINGS("num_priorities=2"));
    CHECK_OK(cp_am_register(here.endpoint, HOP, register_the_other, &handled));
    cp_am slow = {CP_STRUCT(cp_am), .rank = here.next, .handler = HOP, .payload = payload, .size = size};
    const cp_am early = {CP_STRUCT(cp_am), .rank = here.next, .handler = UNREGISTERED, .priority = 1};
    CHECK_OK(cp_counter_create(here.device, &slow.completion));
    if (here.rank == 0) {
        CHECK_OK(cp_am_post(here.endpoint, &slow));
        CHECK_OK(cp_am_post(here.endpoint, &early));
    }
    close_device();
    CHECK_EQUAL(sum_aside(handled), 1);
    free(payload);
}

int main(void)
{
    fixture_join(1);
    CASE(chains_from_every_rank_run_to_their_end);
    TAP_CASE(a_lone_chain_runs_to_its_end);
    CASE(closing_the_job_follows_chains_across_its_devices);
    TAP_CASE(close_does_not_linger_on_a_device_that_has_passed_a_chain_on);
    CASE(a_handler_that_never_comes_is_reported);
    TAP_CASE(an_endpoint_that_never_opens_is_reported);
    TAP_CASE(a_sender_blocked_on_a_closing_rank_is_released);
    TAP_CASE(a_handler_may_come_from_a_long_transfer);
    return fixture_leave();
}
