/* Large payloads arrive whole where process_vm_readv and process_vm_writev are switched off or denied.
 * Usage: shm_denied parameter | before_init RANK | after_use RANK, where RANK, or `all`, gets the seccomp filter. */
#include "cross_memory.h"
#include "traffic.h"

#include <stdlib.h>
#include <string.h>

enum { MESSAGES = 24 };

static bool filtered;

static parcel large_parcel(uint64_t sequence, tap_generator *generator)
{
    parcel large = mixed_parcel(sequence, generator);
    large.size = sequence % 2 ? large.size : 100 * KIB + tap_random_below(generator, 4 * MIB);
    return large;
}

static void start(const char *setting)
{
    open_device(SETTINGS(setting));
    traffic_start(large_parcel);
}

/* Returns the bytes that this rank copied across processes. */
static uint64_t exchange(void)
{
    const uint64_t before = statistic("shm_bytes_read") + statistic("shm_bytes_written");
    for (int sender = 0; sender < here.ranks; sender++) {
        for (int sent = 0; here.rank == sender && sent < MESSAGES; sent++)
            traffic_send((stream){.peer = here.next});
        traffic_finish();
    }
    return statistic("shm_bytes_read") + statistic("shm_bytes_written") - before;
}

static void start_with_cross_memory(void)
{
    const bool allowed = system_allows_cross_memory();
    start("shm_cross_memory=true");
    CHECK_EQUAL(sum_aside(exchange()) > 0, allowed);
}

static void switched_off_by_the_parameter(void)
{
    start_with_cross_memory();
    close_device();

    start("shm_cross_memory=false");
    CHECK_EQUAL(exchange(), 0);
    CHECK_COMPARE(statistic("sends_rendezvous"), >, 0);
    close_device();
}

static void check_fallback(void)
{
    const uint64_t copied = exchange();
    if (filtered)
        CHECK_EQUAL(copied, 0);
    close_device();
}

static void denied_before_init(void)
{
    start("shm_cross_memory=true");
    check_fallback();
}

static void denied_after_use(void)
{
    start_with_cross_memory();
    if (filtered)
        deny_cross_memory();
    check_fallback();
}

int main(int argc, char **argv)
{
    CHECK_COMPARE(argc, >=, 2);
    filtered = argc > 2 && (strcmp(argv[2], "all") == 0 || strtol(argv[2], nullptr, 10) == tap_rank());
    const bool before_init = strcmp(argv[1], "before_init") == 0;
    if (before_init && filtered)
        deny_cross_memory();

    fixture_join(2);
    if (before_init)
        TAP_CASE(denied_before_init);
    else if (strcmp(argv[1], "after_use") == 0)
        TAP_CASE(denied_after_use);
    else
        TAP_CASE(switched_off_by_the_parameter);
    return fixture_leave();
}
