/* The core's parameters for networks each have their effect. Rank 0 sends to rank 1. It runs on mocknet, and
 * in part on the components that use sockets. */
#include "fixture.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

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

static atomic_bool damage_is_due;
static atomic_size_t longest_write;

static void note_write(size_t size)
{
    if (size > longest_write)
        longest_write = size;
}

/* Flips one bit in the middle of the payload, if that is among these bytes. */
static void damage(const void *bytes, size_t size)
{
    unsigned char *middle = damage_is_due && size ? memmem(bytes, size, sample_bytes(0) + SIZE / 2, 16) : nullptr;
    if (middle && atomic_exchange(&damage_is_due, false))
        *middle ^= 1;
}

/* Components and their libraries call these in place of libc's.
 * NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t send(int socket, const void *bytes, size_t size, int flags)
{
    damage(bytes, size);
    note_write(size);
    return ((typeof(send) *)dlsym(RTLD_NEXT, "send"))(socket, bytes, size, flags);
}

__attribute__((visibility("default"))) ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
    size_t size = 0;
    for (size_t i = 0; i < message->msg_iovlen; size += message->msg_iov[i++].iov_len)
        damage(message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);
    note_write(size);
    return ((typeof(sendmsg) *)dlsym(RTLD_NEXT, "sendmsg"))(socket, message, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void send_one_to_be_damaged(const char *setting)
{
    static unsigned char copy[SIZE]; /* A frame may refer to it, and so have it damaged. */
    start(SETTINGS(setting));
    damage_is_due = here.rank == 0;
    if (here.rank == 0)
        CHECK_OK(cp_am_send(here.endpoint, 1, DATA, memcpy(copy, sample_bytes(0), SIZE), SIZE, 0));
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
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, PATIENCE), CP_ERR_PEER);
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

/* vmi_compat has one frame in flight to a rank whose socket is full, and none to any other. */
static uint64_t count_sends_to_stalled_ranks(const char *most, const char *reserved)
{
    start(SETTINGS("credit_initial=64M", most, reserved));
    uint64_t sent = 0;
    for (int rank = 1; here.rank == 0 && rank < here.ranks; rank++)
        sent += send_until_refused(rank, DATA, SIZE);
    const uint64_t peak = sum_aside(here.rank == 0 ? statistic("frames_in_flight_peak") : 0);
    close_device();
    CHECK_EQUAL(sum_aside(handled), sum_aside(sent));
    CHECK_EQUAL(damaged, 0);
    return peak;
}

static void stalled_ranks_take_only_the_unreserved_slots(void)
{
    CHECK_EQUAL(count_sends_to_stalled_ranks("net_max_sends=2", "net_send_reserved_pct=0"), 1);
    CHECK_EQUAL(count_sends_to_stalled_ranks("net_max_sends=64", "net_send_reserved_pct=1"), 1);
    CHECK_EQUAL(count_sends_to_stalled_ranks("net_max_sends=64", "net_send_reserved_pct=0"), here.ranks - 1);
}

static void early_frames_wait_for_their_turn(void)
{
    start(nullptr);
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

static void pieces_of_a_payload_fit_a_packet(void)
{
    enum { ETHERNET_SEGMENT = 1448, PACKET = 45 * ETHERNET_SEGMENT };
    start(SETTINGS("rendezvous_min=1M"));
    longest_write = 0;
    if (here.rank == 0) {
        CHECK_OK(cp_am_send(here.endpoint, 1, DATA, sample_bytes(0), 300 * KIB, 0));
        CHECK_THAT(longest_write > 60 * KIB && longest_write <= PACKET, "%zu bytes", (size_t)longest_write);
    }
    await_count(&handled, here.rank == 1);
    close_device();
    CHECK_EQUAL(damaged, 0);
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(net_max_sends_and_its_reserved_share_bound_the_sends);
    if (here.ranks > 2)
        TAP_CASE(stalled_ranks_take_only_the_unreserved_slots);
    TAP_CASE(early_frames_wait_for_their_turn);
    TAP_CASE(pieces_of_a_payload_fit_a_packet);
    TAP_CASE(without_crc_check_damage_gets_through);
    TAP_CASE(with_crc_check_damage_fails_the_peer);
    return fixture_leave();
}
