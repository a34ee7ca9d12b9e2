/* Allocations on a host whose free memory they use up. Usage: room FILE, which memory.sh has mounted on /proc/meminfo.
 */
#include "topology/room.h"
#include "../harness/tap.h"

#include <stdio.h>

#define MIB INT64_C(1048576)

static const char *meminfo;
static int64_t available;

static void set_available(int64_t bytes)
{
    available = bytes;
    CHECK_COMPARE(available, >=, 0);
    FILE *file = fopen(meminfo, "we");
    CHECK(file);
    fprintf(file, "MemAvailable: %jd kB\n", (intmax_t)available / 1024);
    CHECK_EQUAL(fclose(file), 0);
}

static bool take_in_step_with_others(void *ranks, size_t, size_t size)
{
    set_available(available - (int64_t)size * *(int *)ranks);
    return true;
}

static void parts_that_fit_alone_but_not_together_are_refused_in_time(void)
{
    for (int ranks = 2; ranks <= 16; ranks *= 2) {
        set_available(1000 * MIB);
        CHECK_STATUS(cp_room_take((size_t)(1010 * MIB / ranks), ranks, true, take_in_step_with_others, &ranks),
                     CP_ERR_MEMORY);
        set_available(1000 * MIB);
        CHECK_OK(cp_room_take((size_t)(850 * MIB / ranks), ranks, true, take_in_step_with_others, &ranks));
    }
}

static void many_small_allocations_are_refused_too(void)
{
    int ranks = 1;
    set_available(10 * MIB);
    while (cp_room_take(MIB / 16, ranks, true, take_in_step_with_others, &ranks) == CP_OK)
        continue;
    CHECK_COMPARE(available, <, 4 * MIB);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    meminfo = argv[1];
    TAP_CASE(parts_that_fit_alone_but_not_together_are_refused_in_time);
    TAP_CASE(many_small_allocations_are_refused_too);
    return tap_done();
}
