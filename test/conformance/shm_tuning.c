/* Each parameter of shm changes what the counters show. Rank 0 receives. */
#include "fixture.h"

#define AMPLE_CREDIT "credit_initial=64M"
#define NO_LANES "shm_lanes_max=0"

enum { DATA, SIZE = 400 };

static uint64_t handled;

static void start(const char *const *settings)
{
    open_connected_device(settings);
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
}

/* Ranks 1 to `senders` send to rank 0. Each frame holds one message, if it found room. */
static void exchange(int senders, uint64_t count)
{
    const uint64_t before = handled;
    meet_aside();
    for (uint64_t sent = 0; here.rank > 0 && here.rank <= senders && sent < count; sent++)
        CHECK_OK(cp_am_send(here.endpoint, 0, DATA, sample_bytes(0), SIZE, 0));
    if (here.rank == 0)
        await_count(&handled, before + (uint64_t)senders * count);
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
}

static uint64_t at_receiver(const char *name)
{
    return sum_aside(here.rank == 0 ? statistic(name) : 0);
}

static void check_unreachable(const char *setting)
{
    const cp_device_options options = {CP_STRUCT(cp_device_options), .settings = SETTINGS(setting)};
    cp_device *device;
    CHECK_STATUS(cp_device_open(here.job, &options, &device), CP_ERR_UNREACHABLE);
    CHECK_CONTAINS(cp_last_error(), "shm");
}

static void shm_enable_withdraws_the_offer(void)
{
    check_unreachable("shm_enable=false");
    check_unreachable(here.rank == 1 ? "shm_enable=false" : "shm_enable=true");
}

/* Rank 1 sends until the stalled receiver's ring or lane is full. */
static void check_capacity(size_t bytes)
{
    if (here.rank == 1) {
        const uint64_t refusals = statistic("shm_full");
        const uint64_t accepted = send_until_refused(0, DATA, SIZE);
        CHECK_COMPARE(accepted * SIZE, >=, bytes / 4);
        CHECK_COMPARE(accepted * SIZE, <=, bytes + SIZE);
        CHECK_COMPARE(statistic("shm_full"), >, refusals);
    }
    meet_aside();
    close_device();
}

static void shm_ring_size_is_what_the_ring_holds(void)
{
    start(SETTINGS(AMPLE_CREDIT, NO_LANES, "shm_ring_size=12K"));
    CHECK_EQUAL(parameter("shm_ring_size"), 8 * KIB);
    check_capacity(8 * KIB);
    start(SETTINGS(AMPLE_CREDIT, NO_LANES, "shm_ring_size=1M"));
    check_capacity(MIB);
}

static void check_lane_capacity(const char *setting, size_t bytes)
{
    start(SETTINGS(AMPLE_CREDIT, "shm_lanes_max=4", "shm_lane_threshold=50", setting));
    CHECK_EQUAL(parameter("shm_lane_size"), bytes);
    exchange(1, 100);
    exchange(1, 100);
    CHECK_COMPARE(at_receiver("shm_lane_frames"), >, 0);
    check_capacity(bytes);
}

static void shm_lane_size_is_what_a_lane_holds(void)
{
    check_lane_capacity("shm_lane_size=12K", 8 * KIB);
    check_lane_capacity("shm_lane_size=4M", 4 * MIB);
}

static uint64_t count_slots_of_ten_messages(const char *setting, size_t effective)
{
    start(SETTINGS(NO_LANES, setting));
    CHECK_EQUAL(parameter("shm_slot_size"), effective);
    const uint64_t before = at_receiver("shm_ring_slots");
    exchange(1, 10);
    const uint64_t slots = at_receiver("shm_ring_slots") - before;
    close_device();
    return slots;
}

static void shm_slot_size_decides_how_many_a_frame_takes(void)
{
    CHECK_COMPARE(count_slots_of_ten_messages("shm_slot_size=64", 64), >=, 10 * SIZE / 64);
    CHECK_COMPARE(count_slots_of_ten_messages("shm_slot_size=1000", KIB), <, 20);
}

static uint64_t count_lanes(const char *most, const char *threshold, uint64_t messages)
{
    start(SETTINGS(most, threshold));
    exchange(3, messages);
    exchange(3, 1);
    const uint64_t lanes = at_receiver("shm_lanes");
    CHECK_EQUAL(at_receiver("shm_lane_frames") > 0, lanes > 0);
    close_device();
    return lanes;
}

static void shm_lanes_max_caps_promotion(void)
{
    CHECK_EQUAL(count_lanes(NO_LANES, "shm_lane_threshold=256", 500), 0);
    CHECK_EQUAL(count_lanes("shm_lanes_max=2", "shm_lane_threshold=256", 500), 2);
    CHECK_EQUAL(count_lanes("shm_lanes_max=64", "shm_lane_threshold=256", 500), 3);
}

static void shm_lane_threshold_times_promotion(void)
{
    CHECK_EQUAL(count_lanes("shm_lanes_max=4", "shm_lane_threshold=1", 3), 3);
    CHECK_EQUAL(count_lanes("shm_lanes_max=4", "shm_lane_threshold=100000", 500), 0);
}

/* How many of 100 waiting messages one cp_progress handles. Each is a frame of one slot. */
static uint64_t count_handled_at_once(const char *polls, const char *iterations, bool on_lane)
{
    start(SETTINGS(polls, iterations, on_lane ? "shm_lanes_max=4" : NO_LANES, "shm_lane_threshold=50"));
    exchange(1, 100);
    exchange(1, 1);
    if (here.rank == 0)
        linger();
    meet_aside();
    for (int count = 0; here.rank == 1 && count < 100; count++)
        CHECK_STATUS(cp_am_send(here.endpoint, 0, DATA, nullptr, 0, CP_TRY), CP_OK);
    meet_aside();
    handled = 0;
    if (here.rank == 0)
        CHECK_COMPARE(cp_progress(here.device), >, 0);
    const uint64_t at_once = sum_aside(handled);
    close_device();
    return at_once;
}

static void shm_max_polls_and_prog_itr_max_bound_one_progress(void)
{
    for (int on_lane = 0; on_lane <= 1; on_lane++) {
        CHECK_EQUAL(count_handled_at_once("shm_max_polls=1", "prog_itr_max=1", on_lane), 1);
        CHECK_EQUAL(count_handled_at_once("shm_max_polls=7", "prog_itr_max=1", on_lane), 7);
        CHECK_EQUAL(count_handled_at_once("shm_max_polls=7", "prog_itr_max=5", on_lane), 35);
    }
}

/* Returns whether senders ever met at a slot, which takes two of them running at the same moment. */
static bool contend(const char *attempts, bool gives_up)
{
    start(SETTINGS(AMPLE_CREDIT, NO_LANES, "shm_ring_size=16M", attempts));
    uint64_t lost = 0;
    for (int round = 0; round < 30 && lost < 20; round++) {
        exchange(here.ranks - 1, 5000);
        lost = sum_aside(statistic("shm_claims_lost"));
    }
    CHECK_EQUAL(sum_aside(statistic("shm_claims_given_up")), gives_up ? lost : 0);
    close_device();
    return lost > 0;
}

static void shm_producer_cas_attempts_decides_when_to_give_up(void)
{
    contend("shm_producer_cas_attempts=65536", false);
    if (!contend("shm_producer_cas_attempts=1", true))
        tap_skip("no two senders ever met at a slot");
}

int main(void)
{
    fixture_join(4);
    TAP_CASE(shm_enable_withdraws_the_offer);
    TAP_CASE(shm_ring_size_is_what_the_ring_holds);
    TAP_CASE(shm_lane_size_is_what_a_lane_holds);
    TAP_CASE(shm_slot_size_decides_how_many_a_frame_takes);
    TAP_CASE(shm_lanes_max_caps_promotion);
    TAP_CASE(shm_lane_threshold_times_promotion);
    TAP_CASE(shm_max_polls_and_prog_itr_max_bound_one_progress);
    TAP_CASE(shm_producer_cas_attempts_decides_when_to_give_up);
    return fixture_leave();
}
