/* The commonest operations have short ways, many of which open only on a single-threaded device, in a batch that has
 * begun, or in a lane of shm. Each must do and refuse what the general way does. */
#include "cases.h"

#include <stdio.h>

void short_case(const char *name, void (*body)(void))
{
    char full_name[160];
    snprintf(full_name, sizeof full_name, "%s, %s", name, round_name);
    barrier();
    tap_case(full_name, body);
}

static void with_default_bounds(const char *name, unsigned flags)
{
    round_name = name;
    here.device_flags = flags;
    open_connected_device(SETTINGS("shm_lane_threshold=1", "shm_staging=always"));
    lane_cases();
    fetch_cases();
    word_cases();
    tag_cases();
    window_word_cases();
    payload_cases();
    SHORT_CASE(close_answers_unflushed_fetches);
    if (here.device)
        close_device();
}

/* On mocknet only rank 1 has small frames, so its answers come in parts. */
static void with_short_queues(void)
{
    int64_t unused;
    const bool has_mocknet = cp_params_get_number(cp_job_params(here.job), "mocknet_small_frames", &unused) == CP_OK;
    round_name = "short queues";
    here.device_flags = CP_DEVICE_SINGLE_THREADED;
    open_connected_device(SETTINGS("shm_lane_threshold=1", "shm_lane_size=32K", "outstanding_reqs_limit=16",
                                   "credit_initial=64K", "credit_max=0",
                                   has_mocknet && here.rank == 1 ? "mocknet_small_frames=true" : nullptr));
    cramped_fetch_cases();
    cramped_payload_cases();
}

int main(void)
{
    fixture_join(2);
    CHECK_EQUAL(here.ranks, 2);
    with_default_bounds("thread-safe", 0);
    with_default_bounds("single-threaded", CP_DEVICE_SINGLE_THREADED);
    with_short_queues();
    return fixture_leave();
}
