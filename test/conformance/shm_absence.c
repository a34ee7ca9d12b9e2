/* What finishes over shm while the other rank makes no call on the device. It waits on here.aside meanwhile.
 * Usage: shm_absence [killed] */
#include "cross_memory.h"
#include "fixture.h"

#include <commparams/tag.h>
#include <commparams/window.h>

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { ORIGIN, TARGET };

#define SIZE (300 * KIB)

static cp_window *window;
static unsigned char *exposed, *fetched;

static void open_window(void)
{
    open_connected_device(SETTINGS("rma_mode=auto"));
    exposed = allocate(SIZE);
    fetched = allocate(SIZE);
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_CREATE, .base = exposed,
                                       .size = SIZE};
    CHECK_OK(cp_window_open(cp_device_group(here.device), &options, &window));
    CHECK_OK(cp_window_lock_all(window, CP_NO_CHECK));
}

static void close_window(void)
{
    CHECK_OK(cp_window_unlock_all(window));
    CHECK_OK(cp_window_close(window));
    free(exposed);
    free(fetched);
    close_device();
}

static void put_and_get(size_t offset, size_t size, uint64_t variant)
{
    CHECK_OK(cp_window_put(window, TARGET, offset, sample_bytes(variant), size));
    CHECK_OK(cp_window_flush(window, TARGET));
    CHECK_OK(cp_window_get(window, TARGET, offset, fetched, size));
    CHECK_OK(cp_window_flush(window, TARGET));
    CHECK_BYTES(fetched, sample_bytes(variant), size);
}

/* The target serves a put only after the origin's flush has gone to sleep. The origin makes sure of that by trying
 * again, since it may be without a core for longer than the target pauses. */
static void keep_the_origin_waiting(void)
{
    for (uint64_t slept = 0; !slept; slept = sum_aside(slept)) {
        const uint64_t sleeps = statistic("sleeps"), served = statistic("rma_served"), visits = statistic("rma_visits");
        if (here.rank == ORIGIN)
            CHECK_OK(cp_window_put(window, TARGET, 0, "", 1));
        const bool was_known = sum_aside(statistic("rma_visits") > visits);
        if (here.rank == ORIGIN) {
            CHECK_OK(cp_window_flush(window, TARGET));
            slept = was_known || statistic("sleeps") > sleeps;
        } else if (!was_known) {
            pause_for(10 * MILLISECOND);
            while (statistic("rma_served") == served)
                CHECK_OK(cp_progress(here.device));
        }
    }
}

static void a_window_on_the_heap_is_reached_while_its_rank_is_away(void)
{
    static const size_t sizes[] = {1, 8, 65, 9 * KIB, SIZE - 3};
    open_window();
    keep_the_origin_waiting();
    const uint64_t visits = statistic("rma_visits");
    for (size_t i = 0; here.rank == ORIGIN && i < LENGTH(sizes); i++)
        put_and_get(3, sizes[i], i);
    meet_aside();
    if (here.rank == ORIGIN)
        CHECK_EQUAL(statistic("rma_visits") - visits, 2 * LENGTH(sizes));
    else
        CHECK_BYTES(exposed + 3, sample_bytes(LENGTH(sizes) - 1), SIZE - 3);
    close_window();
}

static void records_take_over_when_it_is_back(void)
{
    open_window();
    keep_the_origin_waiting();
    const uint64_t records = statistic("rma_emulated");
    for (const int64_t deadline = now() + PATIENCE; here.rank == ORIGIN && statistic("rma_emulated") == records;) {
        put_and_get(0, 64 * KIB, 1);
        CHECK(now() < deadline);
    }
    CHECK_OK(cp_barrier(here.device));
    close_window();
}

static void a_rank_that_closes_takes_no_visit(void)
{
    open_window();
    keep_the_origin_waiting();
    if (here.rank == TARGET) {
        meet_aside();
        CHECK_OK(cp_window_unlock_all(window));
        CHECK_OK(cp_window_close(window));
        CHECK_BYTES(exposed, sample_bytes(2), KIB);
    } else {
        put_and_get(0, KIB, 1);
        const uint64_t frames = statistic("frames_received");
        meet_aside();
        /* The first that comes is the barrier of the target's close. */
        while (statistic("frames_received") == frames)
            CHECK_OK(cp_progress(here.device));
        const uint64_t visits = statistic("rma_visits");
        CHECK_OK(cp_window_put(window, TARGET, 0, sample_bytes(2), KIB));
        CHECK_EQUAL(statistic("rma_visits"), visits);
        CHECK_OK(cp_window_unlock_all(window));
        CHECK_OK(cp_window_close(window));
    }
    free(exposed);
    free(fetched);
    close_device();
}

static void a_large_tagged_message_arrives_while_its_sender_is_away(void)
{
    open_connected_device(SETTINGS("rendezvous_min=128K"));
    cp_completion *ended;
    CHECK_OK(cp_counter_create(here.device, &ended));
    unsigned char *buffer = allocate(SIZE);
    const cp_tagged tagged = {CP_STRUCT(cp_tagged), .rank = TARGET, .payload = sample_bytes(0), .size = SIZE,
                              .completion = ended};
    if (here.rank == ORIGIN) {
        CHECK_STATUS(cp_tag_post(here.endpoint, &tagged), CP_POSTED);
    } else {
        CHECK_OK(cp_tag_receive(here.endpoint, ORIGIN, 0, buffer, SIZE, nullptr, PATIENCE));
        CHECK_BYTES(buffer, sample_bytes(0), SIZE);
    }
    meet_aside();
    CHECK_OK(cp_counter_wait(ended, here.rank == ORIGIN, PATIENCE));
    free(buffer);
    close_device();
}

/* Frames that wait behind the awaited one stay in the lane, instead of being copied and kept. */
static void blocking_receives_take_a_stream_one_by_one(void)
{
    enum { COUNT = 50 };
    open_connected_device(SETTINGS("shm_lane_threshold=1", "shm_lane_size=64K"));
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
    for (uint64_t tag = 0; here.rank == ORIGIN && tag < COUNT; tag++)
        CHECK_OK(cp_tag_send(here.endpoint, TARGET, tag, nullptr, 0, 0));
    meet_aside();
    for (uint64_t tag = 0; here.rank == TARGET && tag < COUNT; tag++) {
        CHECK_OK(cp_tag_receive(here.endpoint, ORIGIN, tag, nullptr, 0, nullptr, PATIENCE));
        CHECK_EQUAL(statistic("tags_unexpected"), 0);
    }
    close_device();
}

static void records_serve_once_the_system_denies_visits(void)
{
    open_window();
    keep_the_origin_waiting();
    deny_cross_memory();
    const uint64_t visits = statistic("rma_visits");
    if (here.rank == ORIGIN)
        put_and_get(0, SIZE, 1);
    CHECK_OK(cp_barrier(here.device));
    CHECK_EQUAL(statistic("rma_visits"), visits);
    close_window();
}

static void *receive_one(void *unused)
{
    CHECK_OK(cp_tag_receive(here.endpoint, ORIGIN, 0, nullptr, 0, nullptr, PATIENCE));
    return unused;
}

static bool keep_others_from_polling(void *)
{
    pause_for(600 * MILLISECOND);
    return true;
}

/* The poll that finds these messages also finds their sender dead, and each of them ends a blocking receive. */
static int receive_last_messages_in_threads(void)
{
    pthread_t threads[8] = {};
    open_connected_device(SETTINGS("shm_lane_threshold=1", "shm_max_polls=65536"));
    CHECK_OK(cp_barrier(here.device));
    for (size_t i = 0; here.rank == TARGET && i < LENGTH(threads); i++)
        CHECK_EQUAL(pthread_create(&threads[i], nullptr, receive_one, nullptr), 0);
    meet_aside();
    pause_for((here.rank == TARGET ? 50 : 150) * MILLISECOND);
    if (here.rank == ORIGIN) {
        for (size_t i = 0; i < LENGTH(threads); i++)
            CHECK_OK(cp_tag_send(here.endpoint, TARGET, 0, nullptr, 0, 0));
        raise(SIGKILL);
    }
    (void)cp_wait_until(here.device, keep_others_from_polling, nullptr, PATIENCE);
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], nullptr);
    return fixture_survive();
}

int main(int argc, char **argv)
{
    fixture_join(2);
    if (argc == 2 && strcmp(argv[1], "killed") == 0)
        return receive_last_messages_in_threads();
    if (!system_allows_cross_memory()) {
        CHECK_OK(cp_close(here.job));
        tap_skip("this system denies process_vm_readv");
    }
    CASE(a_window_on_the_heap_is_reached_while_its_rank_is_away);
    TAP_CASE(records_take_over_when_it_is_back);
    TAP_CASE(a_rank_that_closes_takes_no_visit);
    TAP_CASE(a_large_tagged_message_arrives_while_its_sender_is_away);
    TAP_CASE(blocking_receives_take_a_stream_one_by_one);
    TAP_CASE(records_serve_once_the_system_denies_visits);
    return fixture_leave();
}
