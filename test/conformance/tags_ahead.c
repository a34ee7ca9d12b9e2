/* Payloads that go ahead with their offer keep the rules of those that wait to be asked. Each rank sends to the next.
 */
#include "tags.h"

#include <commparams/tag.h>

#include <stdlib.h>
#include <string.h>

#define ROOMY "eager_max=256", "fp_max=256", "backlog_max=8M", "outstanding_reqs_limit=1024", "num_priorities=2"
#define MEDIUM (70 * KIB)
#define LARGE (128 * KIB)

enum { GUARD = 0xa5, RECEIVES_MAX = 64 };

typedef struct inbound {
    unsigned char *buffer;
    size_t capacity;
    cp_event event;
    bool ended;
} inbound;

static inbound inbounds[RECEIVES_MAX];
static size_t inbound_count;
static uint64_t sends, sends_ended, receives_ended;
static cp_status last_send;
static cp_completion *send_callback, *receive_callback;

static void on_sent(const cp_event *event, void *)
{
    last_send = last_send == CP_OK ? event->status : last_send;
    sends_ended++;
}

/* A payload is sample_bytes of its tag. */
static void on_received(const cp_event *event, void *)
{
    inbound *in = event->context;
    CHECK(!in->ended);
    const size_t taken = event->size < in->capacity ? event->size : in->capacity;
    if (event->status == CP_OK || event->status == CP_ERR_TRUNCATED) {
        CHECK_BYTES(in->buffer, sample_bytes(event->tag), taken);
        CHECK_EQUAL(in->buffer[taken], GUARD);
    }
    free(in->buffer);
    *in = (inbound){.event = *event, .ended = true};
    receives_ended++;
}

static void forget_all(void)
{
    inbound_count = sends = sends_ended = receives_ended = 0;
    last_send = CP_OK;
}

static void start(const char *const *settings)
{
    open_connected_device(settings);
    forget_all();
    CHECK_OK(cp_callback_create(here.device, on_sent, nullptr, &send_callback));
    CHECK_OK(cp_callback_create(here.device, on_received, nullptr, &receive_callback));
}

static inbound *expect(cp_endpoint *endpoint, int source, uint64_t tag, size_t capacity)
{
    CHECK_COMPARE(inbound_count, <, RECEIVES_MAX);
    inbound *in = &inbounds[inbound_count++];
    *in = (inbound){.buffer = memset(allocate(capacity + 1), GUARD, capacity + 1), .capacity = capacity};
    CHECK_STATUS(cp_tag_post_receive(endpoint, source, tag, in->buffer, capacity, receive_callback, in), CP_POSTED);
    return in;
}

/* Returns whether the payload went ahead. */
static bool post_from(cp_endpoint *endpoint, int target, unsigned priority, uint64_t tag, size_t size)
{
    const uint64_t ahead = statistic("tags_ahead");
    const cp_tagged tagged = {CP_STRUCT(cp_tagged), .rank = here.next,          .endpoint = target,
                              .tag = tag,           .priority = priority,       .payload = sample_bytes(tag),
                              .size = size,         .completion = send_callback};
    const cp_status status = cp_tag_post(endpoint, &tagged);
    CHECK_OK(status);
    sends += status == CP_POSTED;
    return statistic("tags_ahead") > ahead;
}

static bool post(uint64_t tag, size_t size)
{
    return post_from(here.endpoint, 0, 0, tag, size);
}

/* The events stay in `inbounds` until the next receive. */
static void settle(void)
{
    await_count(&receives_ended, inbound_count);
    await_count(&sends_ended, sends);
    CHECK_OK(cp_barrier(here.device));
    CHECK_EQUAL(sends_ended, sends);
    CHECK_EQUAL(last_send, CP_OK);
    forget_all();
}

/* A tag is a message's number, and tells its source endpoint, priority and size. */
static void they_match_in_order_among_small_and_large(void)
{
    enum { STREAMS = 4 };
    static const size_t sizes[] = {MEDIUM, 8, LARGE, 257, MEDIUM + 1, 0, LARGE - 1, LARGE, 2 * KIB, 256};
    const size_t count = STREAMS * LENGTH(sizes);
    cp_endpoint *endpoints[] = {here.endpoint, nullptr};
    CHECK_OK(cp_endpoint_open(here.device, 1, &endpoints[1]));
    for (size_t i = 0; i < count; i++)
        expect(endpoints[1], i % 3 ? CP_ANY_SOURCE : here.previous, CP_ANY_TAG, LARGE);
    CHECK_OK(cp_barrier(here.device));
    for (uint64_t tag = 0; tag < count; tag++) {
        const size_t size = sizes[tag / STREAMS];
        CHECK_EQUAL(post_from(endpoints[tag % 2], 1, tag / 2 % 2, tag, size), size > 256 && size < LARGE);
    }
    settle();
    uint64_t matched[STREAMS] = {};
    for (size_t i = 0; i < count; i++) {
        const cp_event *event = &inbounds[i].event;
        CHECK_EQUAL(event->status, CP_OK);
        CHECK_EQUAL(event->tag / STREAMS, matched[event->tag % STREAMS]++);
        CHECK_EQUAL(event->size, sizes[event->tag / STREAMS]);
        CHECK_EQUAL(event->source_endpoint, event->tag % 2);
        CHECK_EQUAL(event->rank, here.previous);
    }
}

static void a_short_buffer_gets_the_first_bytes(void)
{
    static const size_t capacities[] = {0, MEDIUM, 1, MEDIUM - 1, MEDIUM + 1};
    for (uint64_t tag = 0; tag < LENGTH(capacities); tag++)
        expect(here.endpoint, here.previous, tag, capacities[tag]);
    CHECK_OK(cp_barrier(here.device));
    for (uint64_t tag = 0; tag < LENGTH(capacities); tag++)
        CHECK(post(tag, MEDIUM));
    settle();
    for (size_t i = 0; i < LENGTH(capacities); i++) {
        CHECK_EQUAL(inbounds[i].event.status, capacities[i] < MEDIUM ? CP_ERR_TRUNCATED : CP_OK);
        CHECK_EQUAL(inbounds[i].event.size, MEDIUM);
    }
}

static bool exchange_in_time(void)
{
    const inbound *in = expect(here.endpoint, here.previous, 0, MEDIUM);
    CHECK_OK(cp_barrier(here.device));
    const bool ahead = post(0, MEDIUM);
    settle();
    CHECK_EQUAL(in->event.status, CP_OK);
    return ahead;
}

static void a_late_receive_holds_the_sender_and_stops_them_for_a_while(void)
{
    enum { FIRST = 1, SECOND, LAST };
    CHECK(post(FIRST, MEDIUM) && post(SECOND, KIB));
    post(LAST, 0);
    CHECK_OK(cp_tag_receive(here.endpoint, here.previous, LAST, nullptr, 0, nullptr, PATIENCE));
    CHECK_OK(cp_barrier(here.device)); /* This rank's own LAST may still be queued. */
    await_standstill();
    CHECK_EQUAL(sends_ended, 0);
    CHECK_COMPARE(statistic("held_bytes"), <, KIB);
    meet_aside();
    const inbound *first = expect(here.endpoint, CP_ANY_SOURCE, CP_ANY_TAG, MEDIUM);
    const inbound *second = expect(here.endpoint, here.previous, CP_ANY_TAG, MEDIUM);
    settle();
    CHECK(first->event.status == CP_OK && first->event.tag == FIRST && first->event.size == MEDIUM);
    CHECK(second->event.status == CP_OK && second->event.tag == SECOND && second->event.size == KIB);
    CHECK(!exchange_in_time());
    CHECK(exchange_in_time());
}

static void close_reports_one_that_nothing_matched(void)
{
    CHECK(post(0, MEDIUM));
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_UNDELIVERED);
    here.device = nullptr;
    CHECK_EQUAL(sends_ended, 1);
    CHECK_EQUAL(last_send, CP_ERR_UNDELIVERED);
}

/* A blocking receive waits for a matched payload whatever its timeout. Here all is posted while the link is full, and
 * unmatched messages then use up the credit, most likely in the middle of a payload. */
static void a_matched_payload_needs_no_more_credit(void)
{
    enum { UNMATCHED = 1000, BETWEEN = 32, PAYLOADS = 24 };
    start(SETTINGS(ROOMY, "rendezvous_min=128K", "credit_initial=300K", "credit_max=0", "held_max=0"));
    for (uint64_t tag = 0; tag < PAYLOADS; tag++)
        expect(here.endpoint, here.previous, tag, MEDIUM);
    meet_aside();
    for (uint64_t tag = 0; here.rank == 0 && tag < PAYLOADS; tag++) {
        post(tag, MEDIUM);
        for (int i = 0; i < BETWEEN; i++)
            post(UNMATCHED, 256);
    }
    meet_aside();
    await_standstill();
    size_t cancelled_from = PAYLOADS;
    while (cancelled_from &&
           cp_tag_cancel(here.endpoint, here.previous, cancelled_from - 1, &inbounds[cancelled_from - 1]) == CP_OK)
        cancelled_from--;
    await_count(&receives_ended, PAYLOADS);
    CHECK_OK(cp_barrier(here.device));
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_UNDELIVERED);
}

/* Asked-for payloads use no credit, and so would never make it grow. */
static void the_credit_grows_until_they_go_ahead(void)
{
    start(SETTINGS(ROOMY, "rendezvous_min=128K", "credit_initial=16K", "credit_max=1M", "credit_budget=16M"));
    CHECK(!exchange_in_time());
    for (int doubling = 0; doubling < 5; doubling++)
        exchange_in_time();
    for (int round = 0; round < 10; round++)
        CHECK(exchange_in_time());
    close_device();
}

void ahead_cases(void)
{
    TAP_CASE(the_credit_grows_until_they_go_ahead);
    start(SETTINGS(ROOMY, "rendezvous_min=128K", "credit_initial=8M"));
    TAP_CASE(they_match_in_order_among_small_and_large);
    TAP_CASE(a_short_buffer_gets_the_first_bytes);
    TAP_CASE(a_late_receive_holds_the_sender_and_stops_them_for_a_while);
    TAP_CASE(close_reports_one_that_nothing_matched);
    if (here.device)
        close_device();
    TAP_CASE(a_matched_payload_needs_no_more_credit);
}

/* The victim's payload is more than most links hold, so only its first part has left. */
int outlive_payloads_sent_ahead(void)
{
    start(SETTINGS(ROOMY, "rendezvous_min=8M", "credit_initial=16M"));
    const inbound *in = expect(here.endpoint, here.previous, 0, SAMPLE_SIZE_MAX);
    meet_aside();
    CHECK(post(0, SAMPLE_SIZE_MAX));
    kill_rank(1);
    await_count_despite_failure(&receives_ended, 1);
    await_count_despite_failure(&sends_ended, 1);
    CHECK(in->event.status == CP_ERR_PEER || in->event.status == CP_OK);
    CHECK_EQUAL(last_send, CP_ERR_PEER);
    const int status = fixture_survive();
    CHECK_EQUAL(sends_ended, 1);
    return status;
}
