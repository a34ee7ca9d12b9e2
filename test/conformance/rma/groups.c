/* Groups of ranks, and collectives on them. */
#include "cases.h"

#include <stdlib.h>
#include <string.h>

/* Ranks from `first` down, `step` apart. */
static cp_group *descending(int first, int step)
{
    int ranks[RANKS_MAX];
    int count = 0;
    for (int rank = first; rank >= 0; rank -= step)
        ranks[count++] = rank;
    cp_group *group;
    CHECK_OK(cp_group_create(here.device, ranks, count, &group));
    CHECK_EQUAL(cp_group_size(group), count);
    return group;
}

static void members_and_ranks_map_to_each_other(void)
{
    const int last = here.ranks - 1;
    cp_group *all = cp_device_group(here.device);
    cp_group *alternate = descending(last, 2);
    cp_group *empty = descending(-1, 1);
    CHECK_EQUAL(cp_group_size(all), here.ranks);
    for (int i = -1; i <= here.ranks; i++) {
        const bool exists = i >= 0 && i <= last;
        CHECK_EQUAL(cp_group_rank(all, i), exists ? i : -1);
        CHECK_EQUAL(cp_group_member(all, i), exists ? i : -1);
        CHECK_EQUAL(cp_group_rank(alternate, i), exists && 2 * i <= last ? last - 2 * i : -1);
        CHECK_EQUAL(cp_group_member(alternate, i), exists && (last - i) % 2 == 0 ? (last - i) / 2 : -1);
        CHECK_EQUAL(cp_group_member(empty, i), -1);
    }
    CHECK_STATUS(cp_group_free(alternate), CP_OK); /* The device frees the other. */
}

static void bad_groups_are_refused(void)
{
    cp_group *group;
    CHECK_STATUS(cp_group_create(here.device, (int[]){0, 0}, 2, &group), CP_ERR_ARGUMENT);
    CHECK_CONTAINS(cp_last_error(), "twice");
    CHECK_STATUS(cp_group_create(here.device, &here.ranks, 1, &group), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_group_create(here.device, (int[]){-1}, 1, &group), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_group_create(here.device, nullptr, 1, &group), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_group_create(here.device, &here.rank, -1, &group), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_group_free(cp_device_group(here.device)), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_group_free(nullptr), CP_OK);
    CHECK_OK(cp_group_create(here.device, &here.rank, 1, &group));
    CHECK_STATUS(cp_group_broadcast(group, nullptr, 0, 1), CP_ERR_ARGUMENT);
    CHECK_OK(cp_group_free(group));
}

static void check_collectives(cp_group *group, size_t broadcast_size)
{
    const int size = cp_group_size(group);
    int ranks[RANKS_MAX];
    int sum = here.rank;
    CHECK_OK(cp_group_allgather(group, &here.rank, ranks, sizeof *ranks));
    CHECK_OK(cp_group_allreduce(group, &sum, &sum, 1, CP_INT32, CP_SUM));
    for (int member = 0; member < size; member++) {
        CHECK_EQUAL(ranks[member], cp_group_rank(group, member));
        sum -= ranks[member];
    }
    CHECK_EQUAL(sum, 0);

    const int root = size / 2;
    const unsigned char *sent = sample_bytes((uint64_t)ranks[root]);
    unsigned char *buffer = memcpy(allocate(broadcast_size), sample_bytes((uint64_t)here.rank), broadcast_size);
    CHECK_OK(cp_group_broadcast(group, buffer, broadcast_size, root));
    CHECK_BYTES(buffer, sent, broadcast_size);
    CHECK_OK(cp_group_barrier(group));
    free(buffer);
}

/* Ranks that are no members run ahead to the next group. */
static void overlapping_groups_have_their_own_collectives(void)
{
    for (int step = 1; step <= 2; step++)
        for (int first = 0; first < here.ranks; first++) {
            cp_group *group = descending(first, step);
            if (cp_group_member(group, here.rank) >= 0)
                check_collectives(group, first == here.ranks - 1 ? 600 * KIB : 100);
            else
                CHECK_STATUS(cp_group_barrier(group), CP_ERR_ARGUMENT);
            CHECK_OK(cp_group_free(group));
        }
    check_collectives(cp_device_group(here.device), 100);
}

static void a_barrier_waits_for_every_member(void)
{
    cp_group *group = descending(here.ranks - 1, 1);
    exposed memory = expose(REGISTERED, 1);
    for (int late = 0; late < here.ranks; late++) {
        const unsigned char mark = (unsigned char)(late + 1);
        if (here.rank == late) {
            pause_for(MILLISECOND);
            for (int rank = 0; rank < here.ranks; rank++)
                CHECK_OK(cp_put(memory.of[rank], 0, &mark, 1, 0));
            CHECK_OK(cp_rma_flush(here.device, CP_ALL_RANKS));
        }
        CHECK_OK(cp_group_barrier(group));
        CHECK_COMPARE(memory.base[0], >=, mark);
    }
    conceal(&memory);
    CHECK_OK(cp_group_free(group));
}

static void members_that_list_the_group_differently_are_told(void)
{
    if (here.rank < 2) {
        cp_group *group;
        CHECK_OK(cp_group_create(here.device, (int[]){here.rank, 1 - here.rank}, 2, &group));
        CHECK_STATUS(cp_group_barrier(group), CP_ERR_ARGUMENT);
        CHECK_OK(cp_group_free(group));
    }
    check_collectives(cp_device_group(here.device), 100);
}

void group_cases(void)
{
    ONCE(members_and_ranks_map_to_each_other);
    ONCE(bad_groups_are_refused);
    ONCE(overlapping_groups_have_their_own_collectives);
    ONCE(a_barrier_waits_for_every_member);
    if (here.ranks > 2) /* On two, one of the lists would be the group of all ranks. */
        ONCE(members_that_list_the_group_differently_are_told);
}
