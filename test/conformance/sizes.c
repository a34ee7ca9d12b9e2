/* Every size around every threshold arrives whole: with and without a header, placed or not, from and to any
 * alignment, at a peer and at the sender itself. */
#include "traffic.h"

#include <commparams/component.h>

enum { PLAN_MAX = 1 << 16, EVERY_SIZE_TO = 600, OVERHEAD_MAX = 64 };

#define DENSE_THRESHOLD_MAX (66 * KIB)

static parcel plan[PLAN_MAX];
static size_t plan_length;

static void plan_size(size_t size, size_t header_size)
{
    for (landing where = LANDS_UNPLACED; where <= LANDS_PLACED; where++) {
        CHECK_COMPARE(plan_length, <, PLAN_MAX);
        plan[plan_length++] = (parcel){.size = size, .header_size = header_size, .landing = where};
    }
}

static void plan_around(size_t threshold)
{
    if (threshold < 2 || threshold >= SAMPLE_SIZE_MAX)
        return;
    for (size_t size = threshold - 1; size <= threshold + 1; size++) {
        plan_size(size, 0);
        if (threshold <= MIB)
            plan_size(size, CP_HEADER_MAX);
    }
    if (threshold <= EVERY_SIZE_TO || threshold > DENSE_THRESHOLD_MAX)
        return;
    /* A threshold may apply to the frame, which adds the header and bytes of its own to the payload. */
    for (size_t size = threshold - OVERHEAD_MAX; size < threshold - 1; size++) {
        plan_size(size, 0);
        plan_size(size - CP_HEADER_MAX, CP_HEADER_MAX);
    }
}

static void make_plan(void)
{
    plan_length = 0;
    for (size_t size = 0; size <= EVERY_SIZE_TO; size++) {
        plan_size(size, 0);
        plan_size(size, 1 + size % CP_HEADER_MAX);
    }
    for (size_t header_size = 1; header_size <= CP_HEADER_MAX; header_size++)
        plan_size(0, header_size);

    /* A component's own thresholds are not parameters, but lie at or just below a power of two. */
    for (size_t power = KIB; power <= 4 * MIB; power *= 2)
        plan_around(power);
    plan_around(CP_FRAME_MAX);
    static const char *const names[] = {"eager_max",  "rendezvous_min", "rendezvous_buffer_max",
                                        "credit_max", "credit_initial", "backlog_max"};
    for (size_t index = 0; index < LENGTH(names); index++) {
        const size_t threshold = parameter(names[index]);
        if (threshold & (threshold - 1))
            plan_around(threshold);
    }
}

static parcel planned_parcel(uint64_t sequence, tap_generator *generator)
{
    parcel planned = plan[sequence];
    planned.with_completion = tap_random_below(generator, 2);
    planned.answered = tap_random_below(generator, 4) == 0;
    return planned;
}

static void send_plan(int peer, const char *const *settings)
{
    open_device(settings);
    make_plan();
    traffic_start(planned_parcel);
    for (size_t sent = 0; here.rank == 0 && sent < plan_length; sent++)
        traffic_send((stream){.peer = peer});
    traffic_finish();
    close_device();
}

static void to_a_peer(void)
{
    send_plan(1, nullptr);
}

static void to_self(void)
{
    send_plan(0, nullptr);
}

static void with_odd_thresholds(void)
{
    send_plan(1, SETTINGS("eager_max=1001", "rendezvous_min=100003", "rendezvous_buffer_max=200001",
                          "credit_initial=5003", "credit_max=20011", "backlog_max=3001"));
}

static void with_the_largest_eager_size(void)
{
    send_plan(1, SETTINGS("eager_max=64K", "rendezvous_min=16M"));
}

static void with_rendezvous_for_all_but_the_smallest(void)
{
    send_plan(1, SETTINGS("eager_max=64", "rendezvous_min=1"));
}

int main(void)
{
    fixture_join(2);
    here.takes_progress_thread = true;
    CASE(to_a_peer);
    TAP_CASE(to_self);
    TAP_CASE(with_odd_thresholds);
    TAP_CASE(with_the_largest_eager_size);
    TAP_CASE(with_rendezvous_for_all_but_the_smallest);
    return fixture_leave();
}
