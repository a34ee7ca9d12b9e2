/* A host's own event loop sleeps on a device's descriptor, and misses nothing. On shm. */
#include "event_loop.h"
#include "exposed.h"

#include <fcntl.h>
#include <pthread.h>

enum { DATA, TRIALS = 50 };

static int descriptor;
static uint64_t received;

static void start(void)
{
    open_connected_device(nullptr);
    received = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &received));
    CHECK_OK(cp_device_descriptor(here.device, &descriptor));
}

static void arm(void)
{
    do
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
    while (cp_device_arm(here.device) != CP_OK);
}

static void no_wake_up_is_lost(void)
{
    open_connected_device(nullptr);
    exchange_in_event_loops(100000, true);
    close_device();
}

static void *wake(void *unused)
{
    CHECK_OK(cp_wake(here.device));
    return unused;
}

static void *send_to_self(void *unused)
{
    CHECK_OK(cp_am_send(here.endpoint, here.rank, DATA, nullptr, 0, 0));
    return unused;
}

/* This may take the doorbell that the sleeper counts on. */
static void *make_progress(void *unused)
{
    CHECK_COMPARE(cp_progress(here.device), >=, 0);
    return unused;
}

/* The descriptor is looked at long before the timer could make it readable, in most trials. */
static void another_thread_makes_it_readable(void)
{
    void *(*const acts[])(void *) = {wake, send_to_self, make_progress};
    start();
    for (size_t trial = 0; trial < TRIALS * LENGTH(acts); trial++) {
        pthread_t thread;
        arm();
        CHECK_EQUAL(pthread_create(&thread, nullptr, acts[trial % LENGTH(acts)], nullptr), 0);
        CHECK_EQUAL(pthread_join(thread, nullptr), 0);
        CHECK(is_readable(descriptor, 0));
    }
    meet_aside();
    close_device();
}

/* A signal in mapped memory sends only a doorbell. The poll that takes it must report work, which is what makes it
 * rouse the other threads. */
static void a_doorbell_alone_is_progress(void)
{
    start();
    exposed memory = expose(ALLOCATED, 2 * sizeof(uint64_t));
    for (int trial = 0; trial < 3; trial++) {
        meet_aside();
        if (here.rank == 0)
            arm();
        meet_aside();
        if (here.rank == 1)
            CHECK_OK(
                cp_rma_post(&(cp_rma){CP_STRUCT(cp_rma), .kind = CP_PUT, .remote = memory.of[0], .source = &trial,
                                      .size = sizeof trial, .signal = {memory.of[0], sizeof(uint64_t), 1, CP_SUM}}));
        meet_aside();
        if (here.rank == 0)
            CHECK_COMPARE(cp_progress(here.device), >, 0);
    }
    conceal(&memory);
    close_device();
}

static void an_idle_device_lets_the_loop_sleep(void)
{
    start();
    CHECK(fcntl(descriptor, F_GETFD) & FD_CLOEXEC);
    arm();
    CHECK_OK(cp_wake(here.device));
    int wakings = 0;
    for (const int64_t end = now() + 30 * MILLISECOND; now() < end; wakings += is_readable(descriptor, 10))
        arm();
    CHECK_COMPARE(wakings, <, 10);
    meet_aside();
    close_device();
}

static void arming_finds_work_and_sends_what_was_held(void)
{
    start();
    send_to_self(nullptr);
    CHECK_STATUS(cp_device_arm(here.device), CP_RETRY);
    await_count(&received, 1);
    meet_aside();
    if (here.rank == 0) {
        CHECK_OK(cp_am_send(here.endpoint, 1, DATA, nullptr, 0, CP_MORE));
        CHECK_STATUS(cp_device_arm(here.device), CP_RETRY);
    }
    meet_aside();
    if (here.rank == 1) {
        CHECK_STATUS(cp_device_arm(here.device), CP_RETRY);
        await_count(&received, 2);
    }
    meet_aside();
    close_device();
}

static bool try_to_arm(void *)
{
    CHECK_STATUS(cp_device_arm(here.device), CP_ERR_STATE);
    return true;
}

static void misuse_is_refused(void)
{
    start();
    CHECK_STATUS(cp_device_descriptor(here.device, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_device_arm(nullptr), CP_ERR_STATE);
    CHECK_OK(cp_wait_until(here.device, try_to_arm, nullptr, 0));
    close_device();
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(no_wake_up_is_lost);
    TAP_CASE(another_thread_makes_it_readable);
    TAP_CASE(a_doorbell_alone_is_progress);
    CASE(an_idle_device_lets_the_loop_sleep);
    CASE(arming_finds_work_and_sends_what_was_held);
    TAP_CASE(misuse_is_refused);
    return fixture_leave();
}
