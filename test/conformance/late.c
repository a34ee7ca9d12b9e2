/* A message that comes before its handler or its endpoint waits, with those behind it, and holds up no other stream. */
#include "fixture.h"

#include <commparams/rma.h>

enum { EARLY, LATE, BYSTANDER, LAST_ID = 65535 };

/* All the messages are posted before any is handled, and other streams still need credit to pass. */
#define ROOMY SETTINGS("backlog_max=1M", "credit_initial=64K", "num_priorities=2")

static const size_t sizes[] = {8, 0, 3 * KIB, 20 * KIB, 1, MIB, 100};
static uint64_t handled;

static void on_numbered(const cp_message *message, void *)
{
    CHECK_COMPARE(handled, <, LENGTH(sizes));
    CHECK_EQUAL(message->size, sizes[handled]);
    CHECK_BYTES(message->payload, sample_bytes(handled), message->size);
    handled++;
}

/* Sends `sizes` to the next rank without blocking: message `late_one` to `late_id`, and the others to EARLY. */
static void post_numbered(int endpoint, size_t late_one, unsigned late_id)
{
    handled = 0;
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    for (size_t number = 0; number < LENGTH(sizes); number++) {
        const cp_am am = {CP_STRUCT(cp_am),
                          .rank = here.next,
                          .endpoint = endpoint,
                          .handler = number == late_one ? late_id : EARLY,
                          .payload = sample_bytes(number),
                          .size = sizes[number],
                          .completion = counter};
        CHECK_OK(cp_am_post(here.endpoint, &am));
    }
}

static void expect_to_stop_at(uint64_t count)
{
    await_count(&handled, count);
    CHECK_OK(cp_barrier(here.device));
    linger();
    CHECK_EQUAL(handled, count);
    meet_aside();
}

static void expect_the_rest(void)
{
    await_count(&handled, LENGTH(sizes));
    close_device();
}

static void later_messages_wait_behind_one_of_any_size(void)
{
    for (size_t late_one = 0; late_one < LENGTH(sizes); late_one++) {
        open_device(ROOMY);
        CHECK_OK(cp_am_register(here.endpoint, EARLY, on_numbered, nullptr));
        post_numbered(0, late_one, LAST_ID);
        expect_to_stop_at(late_one);
        CHECK_OK(cp_am_register(here.endpoint, LAST_ID, on_numbered, nullptr));
        CHECK_EQUAL(handled, late_one); /* Registering is not progress. */
        expect_the_rest();
    }
}

static void *place(const cp_message *message, void *placements)
{
    static unsigned char buffer[MIB];
    CHECK_EQUAL(message->size, sizes[handled]);
    ++*(uint64_t *)placements;
    return buffer;
}

static void a_late_handler_still_places(void)
{
    open_device(ROOMY);
    post_numbered(0, 0, EARLY);
    expect_to_stop_at(0);
    uint64_t placements = 0;
    CHECK_OK(cp_am_register_placed(here.endpoint, EARLY, place, on_numbered, &placements));
    expect_the_rest();
    CHECK_EQUAL(placements, LENGTH(sizes) - 1);
}

static void messages_wait_for_their_endpoint(void)
{
    open_device(ROOMY);
    post_numbered(CP_ENDPOINTS_MAX - 1, 0, EARLY);
    expect_to_stop_at(0);
    cp_endpoint *last;
    CHECK_OK(cp_endpoint_open(here.device, CP_ENDPOINTS_MAX - 1, &last));
    expect_to_stop_at(0);
    CHECK_OK(cp_am_register(last, EARLY, on_numbered, nullptr));
    expect_the_rest();
}

static void handle_and_unregister(const cp_message *message, void *unused)
{
    on_numbered(message, unused);
    CHECK_OK(cp_am_register(message->endpoint, EARLY, nullptr, nullptr));
}

static void a_handler_that_removes_itself_runs_once(void)
{
    open_device(ROOMY);
    post_numbered(0, 0, EARLY);
    for (uint64_t count = 1; count < LENGTH(sizes); count++) {
        CHECK_OK(cp_am_register(here.endpoint, EARLY, handle_and_unregister, nullptr));
        expect_to_stop_at(count);
    }
    CHECK_OK(cp_am_register(here.endpoint, EARLY, on_numbered, nullptr));
    expect_the_rest();
}

static void register_the_late_one(const cp_message *message, void *bystanders)
{
    count_message(message, bystanders);
    if (*(uint64_t *)bystanders == 3)
        CHECK_OK(cp_am_register(here.endpoint, LATE, on_numbered, nullptr));
}

static void other_streams_pass_and_may_register_the_handler(void)
{
    open_device(ROOMY);
    uint64_t bystanders = 0;
    cp_endpoint *other;
    CHECK_OK(cp_endpoint_open(here.device, 1, &other));
    CHECK_OK(cp_am_register(here.endpoint, EARLY, on_numbered, nullptr));
    CHECK_OK(cp_am_register(here.endpoint, BYSTANDER, register_the_late_one, &bystanders));
    CHECK_OK(cp_am_register(other, BYSTANDER, register_the_late_one, &bystanders));
    post_numbered(0, 0, LATE);
    expect_to_stop_at(0);

    const cp_am plain = {CP_STRUCT(cp_am), .rank = here.next, .handler = BYSTANDER};
    cp_am urgent = plain;
    urgent.priority = 1;
    cp_am elsewhere = plain;
    elsewhere.endpoint = 1;
    CHECK_OK(cp_am_post(other, &plain));
    CHECK_OK(cp_am_post(here.endpoint, &urgent));
    CHECK_OK(cp_am_post(here.endpoint, &elsewhere));
    expect_the_rest();
}

static void register_the_counter(const cp_message *, void *count)
{
    CHECK_OK(cp_am_register(here.endpoint, LATE, count_message, count));
}

static void another_endpoint_passes_more_than_the_credit(void)
{
    enum { COUNT = 2048 };
    open_device(SETTINGS("unhandled_max=8M", "credit_initial=64K", "eager_max=8K", "backlog_max=1M"));
    uint64_t count = 0;
    cp_endpoint *other;
    CHECK_OK(cp_endpoint_open(here.device, 1, &other));
    CHECK_OK(cp_am_register(other, BYSTANDER, register_the_counter, &count));
    for (int i = 0; i < COUNT; i++)
        CHECK_OK(cp_am_send(here.endpoint, here.next, LATE, sample_bytes(0), KIB, 0));
    CHECK_OK(cp_am_send(other, here.next, BYSTANDER, nullptr, 0, 0));
    await_count(&count, COUNT);
    close_device();
}

/* Priority 0 stalls first, and priority 1 then takes all of unhandled_max, so that the rest of 0 uses up its credit. */
static void room_that_one_stream_frees_serves_another(void)
{
    enum { FILLING = 64, WAITING = 16 };
    open_device(SETTINGS("unhandled_max=32K", "credit_initial=4K", "credit_max=0", "num_priorities=2", "eager_max=8K",
                         "backlog_max=1M"));
    uint64_t early = 0, late = 0;
    cp_endpoint *other;
    CHECK_OK(cp_endpoint_open(here.device, 1, &other));
    CHECK_OK(cp_am_register(other, BYSTANDER, register_the_counter, &late));
    cp_am am = {CP_STRUCT(cp_am), .rank = here.next,          .handler = EARLY,
                .priority = 1,    .payload = sample_bytes(0), .size = KIB};
    CHECK_OK(cp_am_send(here.endpoint, here.next, LATE, nullptr, 0, 0));
    for (int i = 0; i < FILLING; i++)
        CHECK_OK(cp_am_post(here.endpoint, &am));
    await_standstill();
    for (int i = 0; i < WAITING; i++)
        CHECK_OK(cp_am_send(here.endpoint, here.next, LATE, am.payload, am.size, 0));
    await_standstill();
    CHECK_OK(cp_am_send(other, here.next, BYSTANDER, nullptr, 0, 0));
    meet_aside();
    CHECK_OK(cp_am_register(here.endpoint, EARLY, count_message, &early));
    await_count(&late, 1 + WAITING);
    close_device();
    CHECK_EQUAL(early, FILLING);
}

static void a_payload_for_a_destination_waits_for_credit(void)
{
    open_device(SETTINGS("am_wra_mode=am", "unhandled_max=0", "credit_initial=4K", "credit_max=0"));
    static char keys[RANKS_MAX][CP_SHORT_KEY_SIZE];
    uint64_t count = 0;
    cp_region *region;
    cp_am am = {CP_STRUCT(cp_am), .rank = here.next, .handler = LATE, .payload = sample_bytes(0), .size = MIB};
    CHECK_OK(cp_region_allocate(here.device, MIB, nullptr, &region));
    CHECK_OK(cp_region_short_key(region, keys[here.rank]));
    CHECK_OK(cp_allgather(here.device, keys[here.rank], keys, sizeof *keys));
    CHECK_OK(cp_remote_open(here.device, keys[here.next], sizeof *keys, &am.destination));
    CHECK_OK(cp_counter_create(here.device, &am.completion));
    CHECK_OK(cp_am_post(here.endpoint, &am));
    await_standstill();
    CHECK_COMPARE(statistic("records_held"), <=, 4 * KIB / 256);
    CHECK_OK(cp_am_register(here.endpoint, LATE, count_message, &count));
    await_count(&count, 1);
    CHECK_BYTES(cp_region_base(region), sample_bytes(0), MIB);
    close_device();
}

static void never_to_run(const cp_message *message, void *)
{
    CHECK_THAT(false, "a removed handler ran for %zu bytes", message->size);
}

static void *decline(const cp_message *message, void *asked)
{
    count_message(message, asked);
    CHECK_OK(cp_am_register(message->endpoint, LATE, nullptr, nullptr));
    return nullptr;
}

static void a_handler_removed_in_mid_message_does_not_run(void)
{
    open_device(ROOMY);
    uint64_t asked = 0;
    CHECK_OK(cp_am_register(here.endpoint, EARLY, on_numbered, nullptr));
    CHECK_OK(cp_am_register_placed(here.endpoint, LATE, decline, never_to_run, &asked));
    post_numbered(0, 5, LATE);
    await_count(&asked, 1);
    expect_to_stop_at(5);
    CHECK_OK(cp_am_register(here.endpoint, LATE, on_numbered, nullptr));
    expect_the_rest();
}

int main(void)
{
    fixture_join(1);
    TAP_CASE(later_messages_wait_behind_one_of_any_size);
    CASE(a_late_handler_still_places);
    CASE(messages_wait_for_their_endpoint);
    TAP_CASE(a_handler_that_removes_itself_runs_once);
    CASE(other_streams_pass_and_may_register_the_handler);
    TAP_CASE(another_endpoint_passes_more_than_the_credit);
    TAP_CASE(room_that_one_stream_frees_serves_another);
    TAP_CASE(a_payload_for_a_destination_waits_for_credit);
    TAP_CASE(a_handler_removed_in_mid_message_does_not_run);
    return fixture_leave();
}
