/* The parameters of the protocols and of credit each change what the counters show. Rank 0 sends to rank 1. */
#include "fixture.h"

enum { DATA };

static uint64_t handled;

static void start(const char *const *settings)
{
    open_connected_device(settings);
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
}

static void check_protocol(size_t size, bool rendezvous)
{
    if (here.rank != 0)
        return;
    const uint64_t before = statistic("sends_rendezvous");
    CHECK_OK(cp_am_send(here.endpoint, 1, DATA, sample_bytes(0), size, 0));
    CHECK_EQUAL(statistic("sends_rendezvous") - before, rendezvous);
}

static void eager_max_and_rendezvous_min_choose_the_protocol(void)
{
    start(SETTINGS("eager_max=100", "rendezvous_min=1"));
    check_protocol(100, false);
    check_protocol(101, true);
    close_device();

    start(SETTINGS("eager_max=64K", "rendezvous_min=1"));
    check_protocol(64 * KIB, false);
    check_protocol(64 * KIB + 1, true);
    close_device();

    start(SETTINGS("rendezvous_min=3M"));
    check_protocol(3 * MIB - 1, false);
    CHECK_EQUAL(statistic("sends_fragmented"), here.rank == 0);
    check_protocol(3 * MIB, true);
    close_device();
}

static void a_payload_up_to_eager_max_needs_no_receiver(void)
{
    start(SETTINGS("eager_max=64K", "credit_initial=256"));
    for (int count = 0; count < 3; count++)
        check_protocol(64 * KIB, false);
    meet_aside();
    close_device();
    CHECK_EQUAL(handled, here.rank == 1 ? 3 : 0);
}

/* Payloads come on several streams at once, and cannot be finished while their sender stands still. */
static uint64_t count_rendezvous_waits(const char *setting)
{
    enum { STREAMS = 4 };
    start(SETTINGS(setting, "shm_cross_memory=false"));
    for (int index = 1; here.rank == 0 && index <= STREAMS; index++) {
        cp_endpoint *endpoint;
        cp_am am = {CP_STRUCT(cp_am), .rank = 1, .handler = DATA, .payload = sample_bytes(0), .size = 4 * MIB};
        CHECK_OK(cp_endpoint_open(here.device, index, &endpoint));
        CHECK_OK(cp_counter_create(here.device, &am.completion));
        CHECK_STATUS(cp_am_post(endpoint, &am), CP_POSTED);
    }
    meet_aside();
    if (here.rank == 1)
        linger();
    meet_aside();
    if (here.rank == 1)
        await_count(&handled, STREAMS);
    const uint64_t waits = statistic("rendezvous_waits");
    close_device();
    return sum_aside(waits);
}

static void rendezvous_buffer_max_admits_payloads_in_turn(void)
{
    CHECK_COMPARE(count_rendezvous_waits("rendezvous_buffer_max=1"), >, 0);
    CHECK_EQUAL(count_rendezvous_waits("rendezvous_buffer_max=16M"), 0);
}

/* The receiver drains its links but handles nothing, so only credit can stop the sender. */
static void check_what_is_kept(const char *credit, const char *unhandled)
{
    enum { SIZE = 500 };
    start(SETTINGS(credit, unhandled, "credit_max=0"));
    CHECK_OK(cp_am_register(here.endpoint, DATA, nullptr, nullptr));
    const size_t bound = parameter("credit_initial") + parameter("unhandled_max");
    uint64_t accepted = 0;
    /* Credit may leave after the receiver's signal, and so come in the next round's barrier. */
    for (int idle_rounds = 0; idle_rounds < 2;) {
        const uint64_t more = sum_aside(here.rank == 0 ? send_until_refused(1, DATA, SIZE) : 0);
        accepted += more;
        idle_rounds = more ? 0 : idle_rounds + 1;
        CHECK_OK(cp_barrier(here.device));
    }
    CHECK_COMPARE(accepted * SIZE, >=, bound / 2);
    CHECK_COMPARE(accepted * SIZE, <=, bound + SIZE);
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    close_device();
    CHECK_EQUAL(sum_aside(handled), accepted);
}

static void credit_initial_bounds_what_a_receiver_keeps(void)
{
    check_what_is_kept("credit_initial=4K", "unhandled_max=0");
    check_what_is_kept("credit_initial=300K", "unhandled_max=0");
}

static void unhandled_max_adds_to_that_bound(void)
{
    check_what_is_kept("credit_initial=16K", "unhandled_max=100K");
}

static uint64_t measure_credit_growth(const char *most, const char *budget)
{
    enum { MESSAGES = 4000 };
    start(SETTINGS("credit_initial=4K", most, budget));
    for (int count = 0; count < MESSAGES; count++)
        check_protocol(KIB, false);
    if (here.rank == 1) {
        await_count(&handled, MESSAGES);
        CHECK_COMPARE(statistic("credit_returns"), >, 0);
    }
    const uint64_t growth = statistic("credit_growth");
    close_device();
    return sum_aside(growth);
}

static void credit_grows_within_credit_max_and_credit_budget(void)
{
    CHECK_EQUAL(measure_credit_growth("credit_max=4K", "credit_budget=16M"), 0);
    CHECK_EQUAL(measure_credit_growth("credit_max=1M", "credit_budget=0"), 0);
    CHECK_COMPARE(measure_credit_growth("credit_max=16K", "credit_budget=16M"), <=, 12 * KIB);
    CHECK_COMPARE(measure_credit_growth("credit_max=1M", "credit_budget=12K"), <=, 12 * KIB);
    CHECK_COMPARE(measure_credit_growth("credit_max=1M", "credit_budget=16M"), >, 12 * KIB);
}

static void an_untouched_peer_stays_untouched(void)
{
    open_device(nullptr);
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    CHECK_EQUAL(statistic("peers_touched"), 0);
    check_protocol(8, false);
    CHECK_EQUAL(statistic("peers_touched"), here.rank == 0);
    close_device();
}

int main(void)
{
    fixture_join(2);
    CASE(eager_max_and_rendezvous_min_choose_the_protocol);
    TAP_CASE(a_payload_up_to_eager_max_needs_no_receiver);
    TAP_CASE(rendezvous_buffer_max_admits_payloads_in_turn);
    CASE(credit_initial_bounds_what_a_receiver_keeps);
    TAP_CASE(unhandled_max_adds_to_that_bound);
    CASE(credit_grows_within_credit_max_and_credit_budget);
    TAP_CASE(an_untouched_peer_stays_untouched);
    return fixture_leave();
}
