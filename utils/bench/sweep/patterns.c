/* Who sends when, what is timed, and who must hold what afterwards. */
#include "sweep.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>

#define BURST_BYTES (8UL << 20U)
#define IDLE_SECONDS 3e-3 /* Well past the default wait_spin and wait_yield. */
#define THREADS 4

enum { ORIGIN, TARGET };

/* Rounded to the nearest, so that the sizes on either side of a power of two have equal bursts. */
static int burst(void)
{
    const size_t bytes = sweep.size * (size_t)(sweep.ranks - 1);
    if (bytes <= BURST_BYTES / SWEEP_BURST_MAX)
        return SWEEP_BURST_MAX;
    return bytes >= BURST_BYTES ? 1 : (int)((BURST_BYTES + bytes / 2) / bytes);
}

static void compute(double seconds)
{
    for (const double end = sweep_now() + seconds; sweep_now() < end;)
        continue;
}

/* Longer than a transfer through memory takes, so that one which has to wait for this rank stands out. */
static void compute_past_transfer(void)
{
    compute(100e-6 + (double)sweep.size / 4e9);
}

/* ---- Messages ---- */

static void round_trip(const sweep_driver *driver)
{
    if (sweep.rank == ORIGIN)
        driver->send(TARGET);
    driver->receive(!sweep.rank);
    if (sweep.rank == TARGET)
        driver->send(ORIGIN);
}

static double run_round_trips(uint64_t steps)
{
    const sweep_driver *driver = sweep.curve->driver;
    while (steps--)
        round_trip(driver);
    return SWEEP_ALL_OF_IT;
}

static double run_wake_ups(uint64_t steps)
{
    double seconds = 0;
    while (steps--) {
        if (sweep.rank == ORIGIN)
            compute(IDLE_SECONDS);
        const double began = sweep_now();
        round_trip(sweep.curve->driver);
        seconds += sweep_now() - began;
    }
    return sweep.rank == ORIGIN ? seconds : 0;
}

/* The last rank takes a burst from each other one, and then answers them all. */
static double run_bursts(uint64_t steps)
{
    const sweep_driver *driver = sweep.curve->driver;
    const int count = burst(), last = sweep.ranks - 1;
    while (steps--) {
        if (sweep.rank != last) {
            driver->post(last, count);
            driver->finish();
            sweep.library->await(last);
            continue;
        }
        for (int source = 0; source < last; source++)
            driver->post_receives(source, count);
        driver->finish();
        for (int source = 0; source < last; source++)
            sweep.library->notify(source);
    }
    return SWEEP_ALL_OF_IT;
}

static double run_all_to_all(uint64_t steps)
{
    const sweep_driver *driver = sweep.curve->driver;
    while (steps--) {
        for (int distance = 1; distance < sweep.ranks; distance++)
            driver->post_receives((sweep.rank + sweep.ranks - distance) % sweep.ranks, 1);
        for (int distance = 1; distance < sweep.ranks; distance++)
            driver->post((sweep.rank + distance) % sweep.ranks, 1);
        driver->finish();
    }
    return SWEEP_ALL_OF_IT;
}

/* The receiver asks for the message and times its arrival, so that no two clocks are compared. */
static double run_busy_sender(uint64_t steps)
{
    const sweep_driver *driver = sweep.curve->driver;
    double seconds = 0;
    while (steps--) {
        if (sweep.rank == ORIGIN) {
            sweep.library->notify(TARGET);
            sweep.library->await(TARGET);
            driver->post(TARGET, 1);
            compute_past_transfer();
            driver->finish();
            continue;
        }
        sweep.library->await(ORIGIN);
        const double began = sweep_now();
        sweep.library->notify(ORIGIN);
        driver->receive(ORIGIN);
        seconds += sweep_now() - began;
    }
    return seconds;
}

typedef struct crew {
    pthread_barrier_t started;
    uint64_t messages; /* For each thread. */
} crew;

static void *send_share(void *shared)
{
    crew *senders = shared;
    pthread_barrier_wait(&senders->started);
    for (uint64_t sent = 0; sent < senders->messages; sent++)
        sweep.curve->driver->send(TARGET);
    return nullptr;
}

static double run_threads(uint64_t steps)
{
    if (sweep.rank == TARGET) {
        while (steps--) {
            sweep.curve->driver->post_receives(ORIGIN, THREADS * burst());
            sweep.curve->driver->finish();
        }
        sweep.library->notify(ORIGIN);
        return 0;
    }
    crew senders = {.messages = steps * (uint64_t)burst()};
    pthread_t threads[THREADS];
    pthread_barrier_init(&senders.started, nullptr, THREADS + 1);
    for (int index = 0; index < THREADS; index++)
        if (pthread_create(&threads[index], nullptr, send_share, &senders) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    const double began = sweep_now();
    pthread_barrier_wait(&senders.started);
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], nullptr);
    sweep.library->await(TARGET);
    const double seconds = sweep_now() - began;
    pthread_barrier_destroy(&senders.started);
    return seconds;
}

/* ---- One-sided access ---- The target waits in the collective that ends the sample. */

static double access_in_bursts(uint64_t steps, int count)
{
    const sweep_driver *driver = sweep.curve->driver;
    while (sweep.rank == ORIGIN && steps--) {
        driver->post(TARGET, count);
        driver->finish();
    }
    return SWEEP_ALL_OF_IT;
}

static double run_accesses(uint64_t steps)
{
    return access_in_bursts(steps, 1);
}

static double run_access_bursts(uint64_t steps)
{
    return access_in_bursts(steps, burst());
}

static double run_busy_target(uint64_t steps)
{
    double seconds = 0;
    while (steps--) {
        if (sweep.rank == TARGET) {
            sweep.library->notify(ORIGIN);
            compute_past_transfer();
            sweep.library->await(ORIGIN);
            continue;
        }
        sweep.library->await(TARGET);
        const double began = sweep_now();
        run_accesses(1);
        seconds += sweep_now() - began;
        sweep.library->notify(TARGET);
    }
    return seconds;
}

/* ---- Collectives ---- */

static double run_collectives(uint64_t steps)
{
    const sweep_driver *driver = sweep.curve->driver;
    while (steps--)
        driver->send(ORIGIN);
    return SWEEP_ALL_OF_IT;
}

/* ---- Operations in a step ---- */

static double both_ways(void)
{
    return 2;
}

static double other_ranks(void)
{
    return sweep.ranks - 1;
}

static double all_bursts(void)
{
    return burst() * other_ranks();
}

static double bursts_of_threads(void)
{
    return burst() * THREADS;
}

/* ---- What must have arrived ---- */

static void verify_from_others(void)
{
    for (int source = 0; source < sweep.ranks; source++)
        if (source != sweep.rank)
            sweep_expect(source, false);
}

static void verify_at_last(void)
{
    if (sweep.rank == sweep.ranks - 1)
        verify_from_others();
}

static void verify_broadcast(void)
{
    if (sweep.rank != ORIGIN)
        sweep_expect(ORIGIN, false);
}

static void verify_allgather(void)
{
    verify_from_others();
    sweep_expect(sweep.rank, false);
}

static void verify_allreduce(void)
{
    sweep_expect_sum(sweep.ranks, 1);
}

static void verify_accesses_of(int count)
{
    if (sweep.rank != (sweep_has(SWEEP_GET) ? ORIGIN : TARGET))
        return;
    if (sweep_has(SWEEP_SUM))
        sweep_expect_sum(1, sweep.steps * (uint64_t)count);
    else
        sweep_expect(!sweep.rank, sweep_has(SWEEP_STRIDED));
}

static void verify_accesses(void)
{
    verify_accesses_of(1);
}

static void verify_access_bursts(void)
{
    verify_accesses_of(burst());
}

const sweep_pattern sweep_round_trips = {.run = run_round_trips, .operations = both_ways, .verify = verify_from_others};
const sweep_pattern sweep_wake_up = {.run = run_wake_ups, .verify = verify_from_others, .sparse = true};
const sweep_pattern sweep_bursts = {.run = run_bursts, .operations = all_bursts, .verify = verify_at_last};
const sweep_pattern sweep_many_to_one = {
    .run = run_bursts, .operations = all_bursts, .verify = verify_at_last, .any_ranks = true, .gathers = true};
const sweep_pattern sweep_all_to_all = {
    .run = run_all_to_all, .operations = other_ranks, .verify = verify_from_others, .any_ranks = true, .gathers = true};
const sweep_pattern sweep_busy_sender = {.run = run_busy_sender, .verify = verify_at_last};
const sweep_pattern sweep_threads = {.run = run_threads, .operations = bursts_of_threads, .verify = verify_at_last};
const sweep_pattern sweep_accesses = {.run = run_accesses, .verify = verify_accesses};
const sweep_pattern sweep_access_bursts = {
    .run = run_access_bursts, .operations = all_bursts, .verify = verify_access_bursts};
const sweep_pattern sweep_busy_target = {.run = run_busy_target, .verify = verify_accesses};
const sweep_pattern sweep_barriers = {.run = run_collectives, .any_ranks = true, .sizeless = true};
const sweep_pattern sweep_broadcasts = {.run = run_collectives, .verify = verify_broadcast, .any_ranks = true};
const sweep_pattern sweep_allgathers = {
    .run = run_collectives, .verify = verify_allgather, .any_ranks = true, .gathers = true};
const sweep_pattern sweep_allreduces = {.run = run_collectives, .verify = verify_allreduce, .any_ranks = true};
