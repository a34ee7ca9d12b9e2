/* What shm concludes from its timings, on a clock that the test sets. */
#include "../../components/shm/shm.h"
#include "../harness/tap.h"

enum { FRAME = 16 << 10, FAST = FRAME / 30, SLOW = FRAME / 6, NEAR = 20, FAR = 200, PLENTY = 100 };

static int64_t clock_reading;
static bool can_cross;
static shm_transport transport;
static shm_link lane;

static int64_t read_clock(void)
{
    return clock_reading;
}

bool shm_may_cross(shm_link *, bool)
{
    return can_cross;
}

static void start(int64_t distance)
{
    static const cp_services services = {.now = read_clock};
    static const cp_context context = {.services = &services};
    clock_reading = 1;
    can_cross = true;
    transport = (shm_transport){.context = &context, .laned = &lane};
    lane = (shm_link){.base.rendezvous_min = SHM_RENDEZVOUS_MIN, .transport = &transport};
    for (int reading = 0; reading < 8; reading++)
        shm_pace_note_reading(&lane, distance);
}

static void write_frames(int count, int64_t each)
{
    while (count--) {
        shm_pace_begin_frame(&lane);
        clock_reading += each;
        shm_pace_end_frame(&lane, FRAME);
    }
}

static void check_verdict(bool is_slow)
{
    shm_pace_end_old_verdicts(&transport);
    CHECK_EQUAL(shm_pace_is_slow(&lane), is_slow);
    CHECK_EQUAL(lane.base.rendezvous_min, is_slow ? 24 << 10 : SHM_RENDEZVOUS_MIN);
}

static void a_slow_lane_is_avoided_for_a_time(void)
{
    start(FAR);
    write_frames(PLENTY, SLOW);
    check_verdict(true);
    clock_reading += 50 * SHM_MILLISECOND;
    check_verdict(false);
    write_frames(3, SLOW);
    check_verdict(true);
    CHECK_EQUAL(transport.stats[SHM_STAT_found_slow], 2);
    clock_reading += 49 * SHM_MILLISECOND;
    check_verdict(true);
    clock_reading += 2 * SHM_MILLISECOND;
    check_verdict(false);
    write_frames(PLENTY, FAST);
    check_verdict(false);
}

static void a_few_slow_frames_mean_nothing(void)
{
    start(FAR);
    for (int round = 0; round < PLENTY; round++) {
        write_frames(3, SLOW);
        write_frames(2, FAST);
    }
    CHECK_EQUAL(transport.stats[SHM_STAT_found_slow], 0);
}

static void a_lane_is_kept_where_there_is_no_better_way(void)
{
    start(NEAR);
    write_frames(PLENTY, SLOW);
    check_verdict(false);
    start(FAR);
    can_cross = false;
    write_frames(PLENTY, SLOW);
    check_verdict(false);
    start(FAR);
    transport.staging = SHM_STAGING_ALWAYS;
    write_frames(PLENTY, SLOW);
    check_verdict(false);
    start(FAR);
    cp_context thronged = *transport.context;
    thronged.thronged = true;
    transport.context = &thronged;
    write_frames(PLENTY, SLOW);
    check_verdict(false);
}

/* The delay after many answers that each come after `needed`, for a caller that takes `gap` between polls. */
static unsigned settled_delay(unsigned needed, int64_t gap)
{
    for (int exchange = 0; exchange < 10000; exchange++) {
        transport.look = SHM_LOOK_FIRST;
        const bool misses = transport.look_delay < needed;
        shm_pace_before_look(&transport);
        if (misses)
            shm_pace_note_miss(&transport);
        clock_reading += gap;
        if (transport.look != SHM_LOOK_PLAIN)
            shm_pace_before_look(&transport);
    }
    return transport.look_delay;
}

static void the_first_look_follows_the_answers(void)
{
    static const unsigned needs[] = {2000, 300, 0};
    start(NEAR);
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++) {
        const unsigned delay = settled_delay(needs[i], NEAR);
        CHECK_THAT(delay + 1 >= needs[i] && delay < needs[i] + 4, "%u for %u", delay, needs[i]);
    }
    const unsigned longest = settled_delay(UINT32_MAX, NEAR);
    CHECK_EQUAL(longest, 4096);
    CHECK_COMPARE(settled_delay(UINT32_MAX, SHM_MILLISECOND), <=, longest / 8 + 8);
}

int main(void)
{
    TAP_CASE(a_slow_lane_is_avoided_for_a_time);
    TAP_CASE(a_few_slow_frames_mean_nothing);
    TAP_CASE(a_lane_is_kept_where_there_is_no_better_way);
    TAP_CASE(the_first_look_follows_the_answers);
    return tap_done();
}
