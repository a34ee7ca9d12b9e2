/* Each of the net_* parameters has its effect on ucx. Rank 0 sends to rank 1. */
#include "../conformance/fixture.h"

#define AMPLE_CREDIT "credit_initial=64M"

enum { DATA, PAYLOADS = 24, POLLS_IN_A_TURN = 200 };

/* Rank 1 stands still, so sends stay in UCX's hands once the socket is full. */
static uint64_t count_sends_in_flight(const char *const *settings)
{
    open_connected_device(settings);
    uint64_t handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    const uint64_t sent = here.rank == 0 ? send_until_refused(1, DATA, 8 * KIB) : 0;
    const uint64_t in_flight = sum_aside(here.rank == 0 ? statistic("frames_in_flight_peak") : 0);
    close_device();
    CHECK_EQUAL(sum_aside(handled), sum_aside(sent));
    return in_flight;
}

static void net_max_sends_and_its_reserved_share_bound_the_sends(void)
{
    const uint64_t few = count_sends_in_flight(SETTINGS(AMPLE_CREDIT, "net_max_sends=2", "net_send_reserved_pct=0"));
    const uint64_t many = count_sends_in_flight(SETTINGS(AMPLE_CREDIT, "net_max_sends=64", "net_send_reserved_pct=0"));
    const uint64_t unreserved =
        count_sends_in_flight(SETTINGS(AMPLE_CREDIT, "net_max_sends=64", "net_send_reserved_pct=0.75"));
    CHECK_EQUAL(few, 1);
    CHECK_COMPARE(few, <, unreserved);
    CHECK_COMPARE(unreserved, <, many);
}

static void net_max_cqes_bounds_the_sends_and_loses_none(void)
{
    CHECK_EQUAL(count_sends_in_flight(SETTINGS(AMPLE_CREDIT, "net_max_cqes=4")), 4);
    CHECK_EQUAL(count_sends_in_flight(SETTINGS(AMPLE_CREDIT, "net_max_cqes=9")), 9);
}

/* The ranks make progress in turns. A payload takes some turns, which those that are received at once share. */
static uint64_t count_turns(const char *setting)
{
    open_connected_device(SETTINGS(setting, "rendezvous_min=9K"));
    uint64_t handled = 0;
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    /* Payloads for one endpoint would be received in order, whatever the limit. */
    for (int index = 1; index <= PAYLOADS; index++) {
        cp_endpoint *endpoint;
        CHECK_OK(cp_endpoint_open(here.device, index, &endpoint));
        CHECK_OK(cp_am_register(endpoint, DATA, count_message, &handled));
        const cp_am am = {CP_STRUCT(cp_am),           .rank = 1,       .endpoint = index,    .handler = DATA,
                          .payload = sample_bytes(0), .size = 9 * KIB, .completion = counter};
        if (here.rank == 0)
            CHECK_STATUS(cp_am_post(endpoint, &am), CP_POSTED);
    }
    uint64_t turns = 0;
    for (; sum_aside(handled) < PAYLOADS; turns++)
        for (int i = 0; (int)(turns % 2) == here.rank && i < POLLS_IN_A_TURN; i++)
            CHECK_COMPARE(cp_progress(here.device), >=, 0);
    close_device();
    return turns;
}

static void net_max_recvs_bounds_the_payloads_received_at_once(void)
{
    CHECK_COMPARE(count_turns("net_max_recvs=1"), >=, 2 * PAYLOADS);
    CHECK_COMPARE(count_turns("net_max_recvs=4096"), <, 2 * PAYLOADS);
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(net_max_sends_and_its_reserved_share_bound_the_sends);
    TAP_CASE(net_max_cqes_bounds_the_sends_and_loses_none);
    TAP_CASE(net_max_recvs_bounds_the_payloads_received_at_once);
    return fixture_leave();
}
