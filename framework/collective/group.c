#include "collective/internal.h"

#include <isa-l/crc.h>
#include <stdlib.h>

static int compare_ranks(const void *a, const void *b)
{
    return ((const cp_member *)a)->rank - ((const cp_member *)b)->rank;
}

cp_group *cp_device_group(cp_device *device)
{
    return device && device->open ? &device->collectives->world : nullptr;
}

static cp_status fill(cp_group *group, const int *ranks)
{
    bool is_world = group->size == group->device->size;
    for (int i = 0; i < group->size; i++) {
        if (cp_device_check_rank(group->device, ranks[i]) != CP_OK)
            return CP_ERR_ARGUMENT;
        group->ranks[i] = ranks[i];
        group->by_rank[i] = (cp_member){ranks[i], i};
        is_world = is_world && ranks[i] == i;
    }
    qsort(group->by_rank, (size_t)group->size, sizeof(cp_member), compare_ranks);
    for (int i = 1; i < group->size; i++)
        if (group->by_rank[i].rank == group->by_rank[i - 1].rank)
            return cp_fail(CP_ERR_ARGUMENT, "rank %d is in the group twice", group->by_rank[i].rank);
    group->member = cp_group_member(group, group->device->rank);
    if (is_world)
        group->ranks = nullptr;
    else
        group->signature = crc32_gzip_refl(1, (const unsigned char *)ranks, (size_t)group->size * sizeof *ranks);
    return CP_OK;
}

cp_status cp_group_create(cp_device *device, const int *ranks, int count, cp_group **group)
{
    if (!group || count < 0 || (count && !ranks))
        return cp_fail(CP_ERR_ARGUMENT, "cp_group_create needs a list of %d ranks, and a place for the group", count);
    *group = nullptr;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK || !device)
        return status;
    cp_group *made = malloc(sizeof *made + (size_t)count * (sizeof(cp_member) + sizeof(int)));
    if (made) {
        *made = (cp_group){.device = device, .size = count, .by_rank = (cp_member *)(made + 1), .holders = 1};
        made->ranks = (int *)(made->by_rank + count);
    }
    status = made ? fill(made, ranks) : cp_fail_memory("a group");
    if (made && status == CP_OK) {
        cp_chain_add(&device->collectives->groups, &made->chain);
        *group = made;
    } else {
        free(made);
    }
    cp_device_leave(device);
    return status;
}

void cp_group_let_go(cp_group *group)
{
    if (!group || --group->holders)
        return;
    cp_chain_remove(&group->chain);
    free(group);
}

cp_status cp_group_free(cp_group *group)
{
    if (!group)
        return CP_OK;
    cp_device *device = group->device;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    if (group == &device->collectives->world)
        status = cp_fail(CP_ERR_ARGUMENT, "the group of all ranks belongs to the device");
    else
        cp_group_let_go(group);
    cp_device_leave(device);
    return status;
}

void cp_groups_destroy(cp_device *device)
{
    CP_CHAIN_EACH (member, device->collectives->groups)
        free(CP_CONTAINER(member, cp_group, chain));
}

int cp_group_size(const cp_group *group)
{
    return group->size;
}

int cp_group_rank(const cp_group *group, int member)
{
    return member >= 0 && member < group->size ? cp_group_rank_at(group, member) : -1;
}

int cp_group_member(const cp_group *group, int rank)
{
    if (rank < 0)
        return -1;
    if (!group->ranks)
        return rank < group->size ? rank : -1;
    const cp_member *found =
        bsearch(&(cp_member){.rank = rank}, group->by_rank, (size_t)group->size, sizeof(cp_member), compare_ranks);
    return found ? found->position : -1;
}
