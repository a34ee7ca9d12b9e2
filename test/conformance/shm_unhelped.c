/* Large payloads over shm whose sender cannot help: too many at once, or in a crowd of 16 ranks on two
 * cores. Rank 0 sends to rank 1, and the two poll in turn. */
#include "cross_memory.h"
#include "fixture.h"

#include <stdlib.h>

enum { PAYLOAD = 1000, SENDER = 0, RECEIVER = 1, BYSTANDER = 2, HELPED_MAX = 16, ORDERS = HELPED_MAX + 4, THRONG = 16 };

/* Each endpoint has an order of its own, and so a payload under way. */
static cp_endpoint *endpoints[ORDERS];
static unsigned char *targets[ORDERS];
static cp_completion *ended;
static uint64_t landed, expected, posted;

static void *place(const cp_message *message, void *)
{
    return targets[message->source_endpoint] = allocate(message->size);
}

static void check_landed(const cp_message *message, void *)
{
    CHECK_EQUAL(message->status, CP_OK);
    CHECK_BYTES(message->payload, sample_bytes((uint64_t)message->source_endpoint), message->size);
    free(targets[message->source_endpoint]);
    landed++;
}

static void start(const char *staging)
{
    open_connected_device(
        SETTINGS(staging, "shm_lane_threshold=1", "shm_lanes_max=16", "shm_lane_size=256K", "prog_itr_max=1"));
    endpoints[0] = here.endpoint;
    for (int index = 1; index < ORDERS; index++)
        CHECK_OK(cp_endpoint_open(here.device, index, &endpoints[index]));
    CHECK_OK(cp_am_register_placed(here.endpoint, PAYLOAD, place, check_landed, nullptr));
    CHECK_OK(cp_counter_create(here.device, &ended));
    landed = expected = posted = 0;
    meet_aside();
}

static void post_to(int rank, int order, size_t size)
{
    expected += here.rank == rank;
    if (here.rank != SENDER)
        return;
    const cp_am am = {CP_STRUCT(cp_am),   .rank = rank,
                      .handler = PAYLOAD, .payload = sample_bytes((uint64_t)order),
                      .size = size,       .completion = ended};
    const cp_status status = cp_am_post(endpoints[order], &am);
    CHECK_OK(status);
    posted += status == CP_POSTED;
}

static void post(int order, size_t size)
{
    post_to(RECEIVER, order, size);
}

static void let_the_receiver_poll_once(void)
{
    meet_aside();
    if (here.rank == RECEIVER)
        CHECK_OK(cp_progress(here.device));
    meet_aside();
}

static void finish(void)
{
    await_count(&landed, expected);
    CHECK_OK(cp_counter_wait(ended, posted, PATIENCE));
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
}

static void check_more_than_can_be_helped(size_t size, uint64_t at_once, uint64_t streamed)
{
    start("shm_staging=never");
    for (int order = 0; order < ORDERS; order++)
        post(order, size);
    let_the_receiver_poll_once();
    CHECK_EQUAL(sum_aside(landed), at_once);
    finish();
    CHECK_EQUAL(sum_aside(statistic("sends_streamed")), streamed);
    close_device();
}

static void further_payloads_are_copied_at_once_or_if_long_come_in_frames(void)
{
    check_more_than_can_be_helped(MIB, ORDERS - HELPED_MAX, 0);
    check_more_than_can_be_helped(MIB + 1, 0, ORDERS - HELPED_MAX);
}

static void a_payload_asks_early_if_others_are_under_way_and_is_copied_at_once(void)
{
    start("shm_staging=auto");
    post(0, 48 * KIB);
    finish();
    CHECK_EQUAL(sum_aside(statistic("sends_rendezvous")), 0);
    post_to(BYSTANDER, 0, 224 * KIB);
    post_to(BYSTANDER, 1, 224 * KIB);
    post(0, 48 * KIB);
    post(1, 224 * KIB - 1);
    let_the_receiver_poll_once();
    CHECK_EQUAL(sum_aside(landed), 1 + 2);
    finish();
    CHECK_EQUAL(sum_aside(statistic("sends_rendezvous")), 4);
    close_device();
}

static void a_lone_payload_with_a_remote_completion_is_not_taken_for_a_stream(void)
{
    start("shm_staging=auto");
    const cp_am am = {CP_STRUCT(cp_am),           .rank = RECEIVER, .handler = PAYLOAD,
                      .payload = sample_bytes(0), .size = 48 * KIB, .remote_completion = ended};
    expected += here.rank == RECEIVER;
    posted += here.rank == SENDER;
    if (here.rank == SENDER)
        CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_POSTED);
    finish();
    CHECK_EQUAL(sum_aside(statistic("sends_rendezvous")), 0);
    close_device();
}

static uint64_t staged_with(const char *staging)
{
    start(staging);
    for (int round = 0; round < 12; round++) {
        post(0, 300 * KIB);
        let_the_receiver_poll_once();
        if (here.rank == SENDER)
            linger();
        meet_aside();
        finish();
    }
    const uint64_t staged = sum_aside(statistic("shm_bytes_staged"));
    close_device();
    return staged;
}

static void nothing_is_staged_unless_asked_for(void)
{
    CHECK_EQUAL(staged_with("shm_staging=auto"), 0);
    CHECK_COMPARE(staged_with("shm_staging=always"), >, 0);
}

int main(void)
{
    fixture_join(2);
    if (!system_allows_cross_memory()) {
        CHECK_OK(cp_close(here.job));
        tap_skip("this system denies process_vm_readv");
    }
    if (here.ranks < THRONG) {
        TAP_CASE(further_payloads_are_copied_at_once_or_if_long_come_in_frames);
    } else {
        TAP_CASE(a_payload_asks_early_if_others_are_under_way_and_is_copied_at_once);
        TAP_CASE(a_lone_payload_with_a_remote_completion_is_not_taken_for_a_stream);
        TAP_CASE(nothing_is_staged_unless_asked_for);
    }
    return fixture_leave();
}
