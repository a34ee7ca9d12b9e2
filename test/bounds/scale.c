/* All-to-all on many ranks, and the memory that the job has afterwards: after one small message to each peer, and with
 * an argument also after that much to each, and a rest. Rank 0 prints lines such as "light pss 412 heap 180 shared 90
 * descriptors 7", in KiB a rank but for the last, which is the most of any rank.
 *
 * usage: scale [KIB_FOR_EACH_PEER] */
#include "bounds.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#define REST (200 * MILLISECOND)

enum { HANDLER = 1, HEAVY_SIZE = 2000 };

static uint64_t handled, due, *handled_from;

static void handle(const cp_message *message, void *)
{
    CHECK_EQUAL(message->status, CP_OK);
    CHECK_BYTES(message->payload, payload_of(handled_from[message->source]++ + (uint64_t)message->source),
                message->size);
    handled++;
}

static uint64_t combined(uint64_t mine, cp_op op)
{
    CHECK_OK(cp_allreduce(here.device, &mine, &mine, 1, CP_UINT64, op));
    return mine;
}

static uint64_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    uint64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1;
}

/* A page's share depends on who else has touched it, so nobody moves on until all have read theirs. */
static void report(const char *name)
{
    static const char *const labels[] = {"Pss:", "Pss_Anon:", "Pss_Shmem:"};
    uint64_t sums[LENGTH(labels)];
    CHECK_OK(cp_barrier(here.device));
    for (size_t i = 0; i < LENGTH(labels); i++)
        sums[i] = memory_figure("/proc/self/smaps_rollup", labels[i]);
    CHECK_OK(cp_allreduce(here.device, sums, sums, LENGTH(sums), CP_UINT64, CP_SUM));
    const uint64_t descriptors = combined(count_descriptors(), CP_MAX);
    const uint64_t unit = (uint64_t)here.ranks * KIB;
    if (here.rank == 0)
        printf("%s pss %ju heap %ju shared %ju descriptors %ju\n", name, (uintmax_t)(sums[0] / unit),
               (uintmax_t)(sums[1] / unit), (uintmax_t)(sums[2] / unit), (uintmax_t)descriptors);
}

/* Taking the peers in turn with CP_MORE keeps a frame open for each of them at once. */
static void all_to_all(uint64_t rounds, size_t size, unsigned flags)
{
    static uint64_t sequence;
    for (uint64_t round = 0; round < rounds; round++, sequence++)
        for (int step = 1; step < here.ranks; step++)
            CHECK_OK(cp_am_send(here.endpoint, (here.rank + step) % here.ranks, HANDLER,
                                payload_of(sequence + (uint64_t)here.rank), size, flags));
    due += rounds * (uint64_t)(here.ranks - 1);
    while (handled < due)
        await_count(&handled, handled + 1);
}

static void light(void)
{
    all_to_all(1, 8, 0);
    report("light");
}

static void heavy(const void *bytes)
{
    all_to_all(*(const uint64_t *)bytes / HEAVY_SIZE, HEAVY_SIZE, CP_MORE);
    report("heavy");
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, REST), CP_ERR_TIMEOUT);
    report("rested");
    /* Or the figures would leave lanes out. */
    uint64_t lanes;
    if (cp_device_stat(here.device, "shm_lanes", &lanes) == CP_OK)
        CHECK_EQUAL(lanes, parameter("shm_lanes_max"));
}

int main(int argc, char **argv)
{
    CHECK_THAT(argc <= 2, "see the usage at the top of scale.c");
    const uint64_t bytes = argc == 2 ? count_from(argv[1]) * KIB : 0;
    prepare_payloads(HEAVY_SIZE);
    join_job();
    open_default_device();
    handled_from = allocate((size_t)here.ranks * sizeof *handled_from);
    CHECK_OK(cp_am_register(here.endpoint, HANDLER, handle, nullptr));
    TAP_CASE(light);
    if (bytes)
        tap_case_with(heavy, &bytes, "heavy");
    close_device();
    CHECK_EQUAL(handled, due);
    free(handled_from);
    return fixture_leave();
}
