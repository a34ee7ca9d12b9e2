/* The calls for a host that may stop making progress: sending all or nothing, knowing what has left, and short keys. */
#include "fixture.h"

#include <commparams/rma.h>
#include <commparams/tag.h>

#include <string.h>

enum { DATA, LONGEST = 200, WARM_UP = 3000, LARGE_EVERY = 1000 };

static uint64_t handled;

static size_t size_of(uint64_t number)
{
    return number < WARM_UP && number % LARGE_EVERY == LARGE_EVERY / 2 ? 300 * KIB : number % LONGEST;
}

static void check_numbered(const cp_message *message, void *)
{
    CHECK_EQUAL(message->size, size_of(handled));
    CHECK_BYTES(message->payload, sample_bytes(handled), message->size);
    handled++;
}

static cp_status send_numbered_now(uint64_t number)
{
    char *bytes = (char *)sample_bytes(number);
    const size_t size = size_of(number);
    const struct iovec pieces[] = {{bytes, size / 3}, {nullptr, 0}, {bytes + size / 3, size - size / 3}};
    return cp_am_send_now(here.endpoint, 1, DATA, pieces, LENGTH(pieces));
}

static void send_numbered(uint64_t number, unsigned flags)
{
    CHECK_OK(cp_am_send(here.endpoint, 1, DATA, sample_bytes(number), size_of(number), flags));
}

/* Rank 0 mixes the ways of sending to rank 1, which checks the order. */
static void open_and_warm_up(const char *const *settings)
{
    open_connected_device(settings);
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, check_numbered, nullptr));
    for (uint64_t number = 0; here.rank == 0 && number < WARM_UP; number++) {
        const cp_status status = number % 3 ? send_numbered_now(number) : CP_RETRY;
        CHECK(status == CP_OK || status == CP_RETRY || status == CP_ERR_UNSUPPORTED);
        if (status != CP_OK)
            send_numbered(number, CP_MORE);
    }
    if (here.rank == 1)
        await_count(&handled, WARM_UP);
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
}

/* Rank 0 makes no progress until rank 1 has had `count` messages. */
static void expect_without_help(uint64_t count)
{
    count = sum_aside(here.rank == 0 ? count : 0);
    if (here.rank == 1)
        await_count(&handled, count);
    meet_aside();
}

static bool has_lanes(void)
{
    cp_route route;
    CHECK_COMPARE(cp_device_routes(here.device, 0, 1, &route, 1), >=, 1);
    return strcmp(route.component, "shm") == 0 && parameter("shm_lanes_max") > 0;
}

static void send_now_until_refused(const char *const *settings)
{
    open_and_warm_up(settings);
    uint64_t sent = WARM_UP;
    if (here.rank == 0) {
        while (send_numbered_now(sent) == CP_OK)
            sent++;
        CHECK_EQUAL(sent > WARM_UP, has_lanes());
    }
    expect_without_help(sent);
    sent = sum_aside(here.rank == 0 ? sent : 0);
    close_device();
    CHECK_EQUAL(handled, here.rank == 1 ? sent : 0);
}

static void what_is_sent_now_has_left_and_keeps_its_order(void)
{
    send_now_until_refused(SETTINGS("shm_lane_threshold=1", "shm_lane_size=4K"));
    send_now_until_refused(SETTINGS("shm_lane_threshold=1", "eager_max=64", "credit_initial=16K", "credit_max=16K"));
}

static bool all_has_left(void *)
{
    return cp_peer_sent(here.device, 1) == CP_OK;
}

static void a_held_message_is_not_sent_yet(void)
{
    open_and_warm_up(nullptr);
    if (here.rank == 0) {
        send_numbered(WARM_UP, CP_MORE);
        CHECK_STATUS(cp_peer_sent(here.device, 1), CP_RETRY);
        CHECK_OK(cp_wait_until(here.device, all_has_left, nullptr, PATIENCE));
    }
    expect_without_help(WARM_UP + 1);
    close_device();
}

static void a_queued_message_is_not_sent_yet_and_is_not_passed(void)
{
    open_and_warm_up(SETTINGS("shm_lane_threshold=1", "credit_initial=4K", "credit_max=4K"));
    uint64_t sent = WARM_UP;
    if (here.rank == 0) {
        while (sent < WARM_UP + LONGEST)
            send_numbered(sent++, 0);
        linger();
        CHECK_STATUS(cp_peer_sent(here.device, 1), CP_RETRY);
        CHECK(send_numbered_now(sent) != CP_OK);
    }
    meet_aside();
    if (here.rank == 0)
        CHECK_OK(cp_wait_until(here.device, all_has_left, nullptr, PATIENCE));
    else if (here.rank == 1)
        await_count(&handled, WARM_UP + LONGEST);
    meet_aside();
    close_device();
}

/* Neither post leaves a completion to wait for. */
static void a_copy_that_awaits_its_receiver_is_not_sent_yet(void)
{
    open_connected_device(SETTINGS("eager_max=1K", "rendezvous_min=4K"));
    static char buffer[8 * KIB];
    for (int is_tagged = 0; is_tagged < 2; is_tagged++) {
        uint64_t count = 0;
        if (here.rank == 0) {
            CHECK_OK(is_tagged ? cp_tag_send(here.endpoint, 1, 0, sample_bytes(0), sizeof buffer, CP_TRY)
                               : cp_am_send(here.endpoint, 1, DATA, sample_bytes(0), sizeof buffer, CP_TRY));
            linger();
            CHECK_STATUS(cp_peer_sent(here.device, 1), CP_RETRY);
        }
        meet_aside();
        CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &count));
        if (here.rank == 0)
            CHECK_OK(cp_wait_until(here.device, all_has_left, nullptr, PATIENCE));
        else if (here.rank == 1 && is_tagged)
            CHECK_OK(cp_tag_receive(here.endpoint, 0, 0, buffer, sizeof buffer, nullptr, PATIENCE));
        else if (here.rank == 1)
            await_count(&count, 1);
        CHECK_OK(cp_barrier(here.device));
    }
    close_device();
}

static void sending_now_refuses_what_it_cannot_do(void)
{
    open_device(nullptr);
    char byte = 0;
    const struct iovec missing = {nullptr, 1}, endless[] = {{&byte, SIZE_MAX}, {&byte, 2}};
    CHECK_STATUS(cp_peer_sent(here.device, here.next), CP_OK);
    CHECK_STATUS(cp_am_send_now(here.endpoint, here.rank, DATA, nullptr, 0), CP_ERR_UNSUPPORTED);
    CHECK_STATUS(cp_am_send_now(nullptr, 0, DATA, nullptr, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_am_send_now(here.endpoint, here.ranks, DATA, nullptr, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_am_send_now(here.endpoint, 0, 65536, nullptr, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_am_send_now(here.endpoint, 0, DATA, nullptr, 1), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_am_send_now(here.endpoint, 0, DATA, &missing, 1), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_am_send_now(here.endpoint, 0, DATA, endless, 2), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_peer_sent(here.device, -1), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_peer_sent(nullptr, 0), CP_ERR_STATE);
    close_device();
}

static cp_remote *open_next_by_short_key(cp_region *region)
{
    unsigned char keys[RANKS_MAX][CP_SHORT_KEY_SIZE];
    cp_remote *remote;
    CHECK_STATUS(cp_region_short_key(region, nullptr), CP_ERR_ARGUMENT);
    CHECK_OK(cp_region_short_key(region, keys[here.rank]));
    CHECK_OK(cp_allgather(here.device, keys[here.rank], keys, sizeof *keys));
    CHECK_OK(cp_remote_open(here.device, keys[here.next], sizeof *keys, &remote));
    return remote;
}

static void a_short_key_opens_a_region_that_no_component_registered(void)
{
    open_device(SETTINGS("bind_hostmem=false"));
    uint64_t word = 0;
    cp_region *region;
    CHECK_OK(cp_region_register(here.device, &word, sizeof word, nullptr, &region));
    CHECK_OK(cp_put(open_next_by_short_key(region), 0, &(uint64_t){7}, sizeof word, 0));
    CHECK_OK(cp_rma_flush(here.device, here.next));
    CHECK_OK(cp_barrier(here.device));
    CHECK_EQUAL(word, 7);
    CHECK_EQUAL(statistic("registrations"), 0);
    close_device();
}

static void a_short_key_of_allocated_memory_goes_through_its_owner(void)
{
    open_device(nullptr);
    cp_region *region;
    uint64_t word = 0;
    CHECK_OK(cp_region_allocate(here.device, sizeof word, nullptr, &region));
    memset(cp_region_base(region), 0xff, sizeof word);
    cp_remote *remote = open_next_by_short_key(region);
    CHECK(cp_remote_needs_progress(remote));
    CHECK_OK(cp_get(remote, 0, &word, sizeof word, 0));
    CHECK_OK(cp_rma_flush(here.device, here.next));
    CHECK(word == UINT64_MAX);
    close_device();
}

int main(void)
{
    fixture_join(2);
    CASE(what_is_sent_now_has_left_and_keeps_its_order);
    CASE(a_held_message_is_not_sent_yet);
    CASE(a_queued_message_is_not_sent_yet_and_is_not_passed);
    TAP_CASE(a_copy_that_awaits_its_receiver_is_not_sent_yet);
    CASE(sending_now_refuses_what_it_cannot_do);
    CASE(a_short_key_opens_a_region_that_no_component_registered);
    CASE(a_short_key_of_allocated_memory_goes_through_its_owner);
    return fixture_leave();
}
