/* Each stream keeps its order through a random mix of eager, fragmented and rendezvous messages, on several endpoints
 * and priorities, while busy pairs are promoted. */
#include "traffic.h"

enum { MESSAGES = 3000 };

static void mix(const char *const *settings)
{
    open_device(settings);
    traffic_start(mixed_parcel);
    traffic_scatter(MESSAGES);
    traffic_finish();
}

static void with_the_defaults(void)
{
    mix(nullptr);
    close_device();
}

static void across_all_three_protocols(void)
{
    mix(SETTINGS("rendezvous_min=200K", "num_priorities=4"));
    CHECK_COMPARE(sum_aside(statistic("sends_fragmented")), >, 0);
    CHECK_COMPARE(sum_aside(statistic("sends_rendezvous")), >, 0);
    close_device();
}

static void with_one_priority_and_frequent_rendezvous(void)
{
    mix(SETTINGS("num_priorities=1", "eager_max=100", "rendezvous_min=1", "rendezvous_buffer_max=64K"));
    CHECK_COMPARE(sum_aside(statistic("sends_rendezvous")), >, MESSAGES / 10);
    close_device();
}

static void across_promotion(void)
{
    mix(SETTINGS("shm_lanes_max=1", "shm_lane_threshold=1500"));
    uint64_t lane_frames = 0;
    const bool has_lanes = cp_device_stat(here.device, "shm_lane_frames", &lane_frames) == CP_OK;
    const uint64_t ring_frames = has_lanes ? statistic("shm_ring_frames") : 0;
    if (sum_aside(ring_frames) > 0)
        CHECK_COMPARE(sum_aside(lane_frames), >, 0);
    close_device();
}

int main(void)
{
    fixture_join(2);
    here.takes_progress_thread = true;
    CASE(with_the_defaults);
    CASE(across_all_three_protocols);
    TAP_CASE(with_one_priority_and_frequent_rendezvous);
    TAP_CASE(across_promotion);
    return fixture_leave();
}
