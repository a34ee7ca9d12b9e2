/* Which way a payload takes over shm, between two ranks and in a crowd of 4, 6 or 16 on two cores. Rank 0 sends to
 * rank 1.
 */
#include "cross_memory.h"
#include "fixture.h"

#include <commparams/prepared.h>
#include <commparams/tag.h>

#include <string.h>

enum { SENDER = 0, RECEIVER = 1, COPYING = 1000, PLACING, TAG = 7, CROWD_FOR_TAGS = 6, CROWD_FOR_STREAMS = 16 };

typedef enum way { WHOLE, CUT, RENDEZVOUS } way;

static unsigned char buffer[2 * MIB];
static cp_completion *ended;
static uint64_t posted, handled, expected, cut_before, rendezvous_before;

static void *place(const cp_message *, void *)
{
    return buffer;
}

static void check_payload(const cp_message *message, void *)
{
    CHECK_BYTES(message->payload, sample_bytes(0), message->size);
    handled++;
}

static void count_post(cp_status status)
{
    CHECK_OK(status);
    posted += status == CP_POSTED;
}

/* Forced staging keeps the lanes from being timed, and so the thresholds from moving. */
static void start(void)
{
    open_connected_device(SETTINGS("shm_staging=always", "shm_lane_threshold=1", "shm_lanes_max=16",
                                   "shm_lane_size=256K", "credit_initial=4M"));
    CHECK_OK(cp_am_register(here.endpoint, COPYING, check_payload, nullptr));
    CHECK_OK(cp_am_register_placed(here.endpoint, PLACING, place, check_payload, nullptr));
    CHECK_OK(cp_counter_create(here.device, &ended));
    posted = handled = expected = cut_before = rendezvous_before = 0;
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
}

/* Of the sender's payloads since the last call, once they have all arrived. */
static void check_way(way wanted)
{
    await_count(&handled, expected);
    CHECK_OK(cp_counter_wait(ended, posted, PATIENCE));
    CHECK_OK(cp_barrier(here.device));
    const uint64_t cut = statistic("sends_fragmented"), rendezvous = statistic("sends_rendezvous");
    if (here.rank == SENDER)
        CHECK_EQUAL(rendezvous > rendezvous_before ? RENDEZVOUS : cut > cut_before ? CUT : WHOLE, wanted);
    cut_before = cut;
    rendezvous_before = rendezvous;
    /* A frame from the receiver ends a stream. */
    if (here.rank == RECEIVER)
        CHECK_OK(cp_am_send(here.endpoint, SENDER, COPYING, nullptr, 0, 0));
    expected += here.rank == SENDER;
    await_count(&handled, expected);
    meet_aside();
}

static void send_active(unsigned handler, size_t size, cp_completion *completion, unsigned flags, way wanted)
{
    const cp_am am = {CP_STRUCT(cp_am), .rank = RECEIVER,           .handler = handler,      .flags = flags,
                      .size = size,     .payload = sample_bytes(0), .completion = completion};
    if (here.rank == SENDER)
        count_post(cp_am_post(here.endpoint, &am));
    expected += here.rank == RECEIVER;
    check_way(wanted);
}

static void send_prepared(size_t size, unsigned flags, way wanted)
{
    const cp_am am = {CP_STRUCT(cp_am), .rank = RECEIVER, .handler = PLACING, .flags = flags, .size = size};
    cp_prepared prepared;
    if (here.rank == SENDER) {
        CHECK_OK(cp_am_prepare(here.endpoint, &am, &prepared));
        CHECK_EQUAL((uintptr_t)prepared.payload % 64, 0);
        memcpy(prepared.payload, sample_bytes(0), size);
        CHECK_OK(cp_am_commit(&prepared, size));
    }
    expected += here.rank == RECEIVER;
    check_way(wanted);
}

static void post_tagged(size_t size, unsigned flags)
{
    const cp_tagged tagged = {CP_STRUCT(cp_tagged),       .rank = !here.rank, .tag = TAG,         .flags = flags,
                              .payload = sample_bytes(0), .size = size,       .completion = ended};
    count_post(cp_tag_post(here.endpoint, &tagged));
}

static void post_receive(size_t capacity)
{
    memset(buffer, 0, capacity + 1);
    count_post(cp_tag_post_receive(here.endpoint, !here.rank, TAG, buffer, capacity, ended, nullptr));
}

static void send_tagged(size_t size, unsigned flags, bool both_ways, way wanted)
{
    const bool receives = here.rank == RECEIVER || (here.rank == SENDER && both_ways);
    if (receives)
        post_receive(size);
    meet_aside();
    if (here.rank == SENDER || (here.rank == RECEIVER && both_ways))
        post_tagged(size, flags);
    check_way(wanted);
    if (receives)
        CHECK_BYTES(buffer, sample_bytes(0), size);
}

static void fresh_bytes_are_cut_for_longer_unless_their_sender_may_compute(void)
{
    start();
    send_active(PLACING, 224 * KIB, nullptr, 0, RENDEZVOUS);
    send_active(COPYING, 224 * KIB, ended, 0, RENDEZVOUS);
    send_active(COPYING, 224 * KIB, ended, CP_MORE, CUT);
    send_active(COPYING, 896 * KIB - 1, nullptr, 0, CUT);
    send_active(COPYING, 896 * KIB, nullptr, 0, RENDEZVOUS);
    send_prepared(224 * KIB, 0, RENDEZVOUS);
    send_prepared(896 * KIB - 1, CP_MORE, CUT);
    send_prepared(896 * KIB, CP_MORE, RENDEZVOUS);
    close_device();
}

static void payloads_of_an_exchange_stay_whole(void)
{
    start();
    send_tagged(64 * KIB, 0, false, CUT);
    send_tagged(64 * KIB, 0, true, WHOLE);
    CHECK_OK(cp_broadcast(here.device, buffer, 64 * KIB, SENDER));
    check_way(CUT);
    CHECK_OK(cp_allgather(here.device, sample_bytes(0), buffer, 64 * KIB));
    check_way(WHOLE);
    CHECK_OK(cp_allreduce(here.device, sample_bytes(0), buffer, 128 * KIB, CP_UINT8, CP_SUM));
    check_way(WHOLE);
    close_device();
}

static void check_late_receive(size_t size, size_t capacity)
{
    if (here.rank == SENDER)
        post_tagged(size, 0);
    while (here.rank == RECEIVER && cp_tag_probe(here.endpoint, SENDER, TAG, nullptr) == CP_RETRY)
        CHECK_OK(cp_progress(here.device));
    if (here.rank == RECEIVER) {
        const uint64_t signalled = cp_counter_value(ended);
        post_receive(capacity);
        CHECK_EQUAL(cp_counter_value(ended), signalled);
        CHECK_STATUS(cp_counter_wait(ended, posted, PATIENCE), capacity < size ? CP_ERR_TRUNCATED : CP_OK);
        CHECK_BYTES(buffer, sample_bytes(0), capacity);
        CHECK_EQUAL(buffer[capacity], 0);
    }
    meet_aside();
}

static void a_late_receive_needs_nothing_of_the_sender(void)
{
    start();
    check_late_receive(224 * KIB, 224 * KIB);
    check_late_receive(MIB + 1, MIB + 1);
    check_late_receive(MIB, MIB - 1);
    check_late_receive(MIB, 1);
    close_device();
}

static void a_crowd_leaves_large_steps_with_their_senders(void)
{
    start();
    CHECK_OK(cp_broadcast(here.device, buffer, 96 * KIB, SENDER));
    check_way(CUT);
    CHECK_OK(cp_broadcast(here.device, buffer, 96 * KIB + 1, SENDER));
    check_way(RENDEZVOUS);
    const size_t parts_in_largest_step = here.ranks == CROWD_FOR_STREAMS ? 8 : 2,
                 part = 32 * KIB / parts_in_largest_step;
    CHECK_OK(cp_allgather(here.device, sample_bytes(0), buffer, part));
    check_way(WHOLE);
    CHECK_OK(cp_allgather(here.device, sample_bytes(0), buffer, part + 1));
    check_way(RENDEZVOUS);
    for (size_t rank = 0; rank < (size_t)here.ranks; rank++)
        CHECK_BYTES(buffer + rank * (part + 1), sample_bytes(0), part + 1);
    close_device();
}

static void a_larger_crowd_does_so_with_tagged_payloads(void)
{
    start();
    send_tagged(24 * KIB, 0, false, WHOLE);
    send_tagged(32 * KIB, 0, true, WHOLE);
    send_tagged(32 * KIB + 1, 0, true, here.ranks < CROWD_FOR_TAGS ? WHOLE : RENDEZVOUS);
    send_tagged(32 * KIB + 1, CP_MORE, false, here.ranks < CROWD_FOR_STREAMS ? WHOLE : RENDEZVOUS);
    close_device();
}

int main(void)
{
    fixture_join(2);
    if (!system_allows_cross_memory()) {
        CHECK_OK(cp_close(here.job));
        tap_skip("this system denies process_vm_readv");
    }
    if (here.ranks == 2) {
        TAP_CASE(fresh_bytes_are_cut_for_longer_unless_their_sender_may_compute);
        TAP_CASE(payloads_of_an_exchange_stay_whole);
    } else {
        TAP_CASE(a_crowd_leaves_large_steps_with_their_senders);
        TAP_CASE(a_larger_crowd_does_so_with_tagged_payloads);
    }
    TAP_CASE(a_late_receive_needs_nothing_of_the_sender);
    return fixture_leave();
}
