/* The core's parameters for networks each have their effect. Runs on mocknet, and rank 0 sends to rank 1. */
#include "fixture.h"

#include <string.h>

enum { DATA, URGENT, SIZE = 4000 };

static uint64_t handled, damaged;

static void on_data(const cp_message *message, void *count)
{
    damaged += memcmp(message->payload, sample_bytes(handled), message->size) != 0;
    count_message(message, count);
}

static void start(const char *const *settings)
{
    open_connected_device(settings);
    handled = damaged = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, on_data, &handled));
    linger(); /* For earlier sends to complete. */
    meet_aside();
}

static void send_one_to_be_damaged(const char *setting)
{
    start(SETTINGS("mocknet_damage_from=4000", setting));
    if (here.rank == 0)
        CHECK_OK(cp_am_send(here.endpoint, 1, DATA, sample_bytes(0), SIZE, 0));
}

static void without_crc_check_damage_gets_through(void)
{
    send_one_to_be_damaged("crc_check=false");
    close_device();
    CHECK_EQUAL(damaged, here.rank == 1);
}

static void with_crc_check_damage_fails_the_peer(void)
{
    send_one_to_be_damaged("crc_check=true");
    if (here.rank == 1) {
        CHECK_STATUS(cp_wait_until(here.device, never, NULL, PATIENCE), CP_ERR_PEER);
        CHECK_CONTAINS(cp_last_error(), "checksum");
    }
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_PEER);
    CHECK_EQUAL(handled, 0);
}

/* mocknet completes a send only in progress, so a sender that makes none runs out of slots. */
static uint64_t count_sends_in_flight(const char *most, const char *reserved)
{
    start(SETTINGS(most, reserved));
    uint64_t sent = 0;
    if (here.rank == 0) {
        sent = send_until_refused(1, DATA, 8);
        const uint64_t frames = statistic("frames_sent");
        CHECK_OK(cp_am_post(here.endpoint, &(cp_am){CP_STRUCT(cp_am), .rank = 1, .handler = URGENT, .priority = 1}));
        CHECK_OK(cp_flush(here.device));
        CHECK_COMPARE(statistic("frames_sent"), >, frames); /* A slot was kept for it. */
        CHECK_COMPARE(statistic("frames_in_flight_peak"), <=, parameter("net_max_sends"));
    }
    uint64_t urgent = 0;
    CHECK_OK(cp_am_register(here.endpoint, URGENT, count_message, &urgent));
    meet_aside();
    close_device();
    CHECK_EQUAL(damaged, 0);
    return sum_aside(sent);
}

static void net_max_sends_and_its_reserved_share_bound_the_sends(void)
{
    const uint64_t few = count_sends_in_flight("net_max_sends=2", "net_send_reserved_pct=0");
    const uint64_t many = count_sends_in_flight("net_max_sends=64", "net_send_reserved_pct=0");
    const uint64_t unreserved = count_sends_in_flight("net_max_sends=64", "net_send_reserved_pct=0.75");
    CHECK_COMPARE(few, <, unreserved);
    CHECK_COMPARE(unreserved, <, many);
}

static void early_frames_wait_for_their_turn(void)
{
    start(NULL);
    if (here.rank == 0)
        send_until_refused(1, DATA, 8);
    meet_aside();
    if (here.rank == 1) {
        await_count(&handled, 2);
        CHECK_COMPARE(statistic("frames_reordered"), >, 0);
    }
    close_device();
    CHECK_EQUAL(damaged, 0);
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(net_max_sends_and_its_reserved_share_bound_the_sends);
    TAP_CASE(early_frames_wait_for_their_turn);
    TAP_CASE(without_crc_check_damage_gets_through);
    TAP_CASE(with_crc_check_damage_fails_the_peer);
    return fixture_leave();
}
