/* Waits spin, yield and sleep as their parameters say, wake for whatever they wait for, and keep to their timeouts. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define SLEEPY "wait_spin=0", "wait_yield=0"
#define IDLE_TIME (20 * MILLISECOND)

enum { DATA };

static void a_timeout_is_never_early(void)
{
    open_device(nullptr);
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, 0), CP_ERR_TIMEOUT);
    for (int64_t timeout = 1; timeout <= IDLE_TIME; timeout *= 10) {
        const int64_t began = now();
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, timeout), CP_ERR_TIMEOUT);
        CHECK_COMPARE(now() - began, >=, timeout);
    }
    close_device();
}

static void send_again(const cp_message *message, void *stop)
{
    if (!*(const bool *)stop)
        CHECK_OK(cp_am_send(message->endpoint, here.next, DATA, nullptr, 0, 0));
}

static void endless_traffic_does_not_defer_a_timeout(void)
{
    open_device(nullptr);
    bool stop = false;
    CHECK_OK(cp_am_register(here.endpoint, DATA, send_again, &stop));
    CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, nullptr, 0, 0));
    CHECK_COMPARE(cp_progress(here.device), >=, 0);
    linger();
    stop = true;
    close_device();
}

static void check_idling(const char *const *settings, bool yields, bool sleeps)
{
    open_device(settings);
    /* On a busy machine a wait may lose the processor for the whole of a phase. */
    for (int tries = 0;
         tries == 0 || (tries < 100 && ((yields && !statistic("yields")) || (sleeps && !statistic("sleeps")))); tries++)
        linger();
    CHECK_EQUAL(statistic("yields") > 0, yields);
    CHECK_EQUAL(statistic("sleeps") > 0, sleeps);
    close_device();
}

static void wait_yield_and_use_wakeup_decide_on_sleep(void)
{
    check_idling(nullptr, true, true);
    check_idling(SETTINGS(SLEEPY), false, true);
    check_idling(SETTINGS("wait_spin=0", "wait_yield=100s"), true, false);

    open_device(SETTINGS(SLEEPY, "use_wakeup=false"));
    linger();
    CHECK_EQUAL(statistic("sleeps"), 0);
    close_device();
}

static void wait_spin_holds_unless_ranks_outnumber_cores(void)
{
    const bool crowded = here.ranks > sysconf(_SC_NPROCESSORS_ONLN);
    if (here.ranks > 1 && !crowded)
        tap_skip("the job may be confined to fewer cores than the machine has");
    check_idling(SETTINGS("wait_spin=100s"), crowded, crowded);
}

static void a_long_wait_does_not_keep_waking(void)
{
    open_connected_device(SETTINGS(SLEEPY));
    const uint64_t before = statistic("polls");
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, 5 * IDLE_TIME), CP_ERR_TIMEOUT);
    CHECK_COMPARE(statistic("polls") - before, <, 1000);
    meet_aside();
    close_device();
}

/* Pauses of every length meet the receiver at every stage of falling asleep. */
static void a_message_wakes_a_sleeper(void)
{
    open_device(SETTINGS(SLEEPY));
    uint64_t received = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &received));
    uint64_t laps = 0;
    for (int64_t pause = 1000; pause < IDLE_TIME; pause += pause / 3) {
        if (here.rank != 0)
            await_count(&received, laps + 1);
        else
            pause_for(pause);
        CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, nullptr, 0, 0));
        await_count(&received, ++laps);
    }
    if (here.rank != 0)
        CHECK_COMPARE(statistic("sleeps"), >, 0);
    close_device();
}

static void send_to_a_late_receiver(const char *const *settings, size_t size, uint64_t count)
{
    open_connected_device(settings);
    uint64_t received = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &received));
    for (uint64_t sent = 0; here.rank == 0 && sent < count; sent++)
        CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, sample_bytes(0), size, 0));
    if (here.previous == 0) {
        pause_for(IDLE_TIME);
        await_count(&received, count);
    }
    close_device();
}

static void room_wakes_a_blocked_sender(void)
{
    send_to_a_late_receiver(SETTINGS(SLEEPY, SMALLEST_QUEUES), 64, 200);
    send_to_a_late_receiver(SETTINGS(SLEEPY, SMALLEST_QUEUES, "credit_initial=64M"), 64, 2000);
    send_to_a_late_receiver(SETTINGS(SLEEPY), 4 * MIB, 2);
}

static atomic_bool raised;

static bool is_raised(void *)
{
    return atomic_load(&raised);
}

static void *raise_then_count(void *counter)
{
    pause_for(IDLE_TIME);
    atomic_store(&raised, true);
    CHECK_OK(cp_wake(here.device));
    while (atomic_load(&raised))
        pause_for(IDLE_TIME);
    CHECK_OK(cp_counter_add(counter, 1));
    return nullptr;
}

/* With no timeout, so that nothing else can end the sleep. */
static void another_thread_wakes_a_sleeper(void)
{
    open_device(SETTINGS(SLEEPY));
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, nullptr, raise_then_count, counter), 0);
    CHECK_STATUS(cp_wait_until(here.device, is_raised, nullptr, CP_FOREVER), CP_OK);
    atomic_store(&raised, false);
    CHECK_STATUS(cp_counter_wait(counter, 1, CP_FOREVER), CP_OK);
    CHECK_EQUAL(pthread_join(thread, nullptr), 0);
    meet_aside();
    close_device();
}

int main(void)
{
    fixture_join(1);
    CASE(a_timeout_is_never_early);
    CASE(endless_traffic_does_not_defer_a_timeout);
    TAP_CASE(wait_yield_and_use_wakeup_decide_on_sleep);
    TAP_CASE(wait_spin_holds_unless_ranks_outnumber_cores);
    TAP_CASE(a_long_wait_does_not_keep_waking);
    CASE(a_message_wakes_a_sleeper);
    TAP_CASE(room_wakes_a_blocked_sender);
    TAP_CASE(another_thread_wakes_a_sleeper);
    return fixture_leave();
}
