/* Groups of ranks. The device's lock is held. */
#ifndef CP_COLLECTIVE_GROUP_H
#define CP_COLLECTIVE_GROUP_H

#include "device/device.h"

typedef struct cp_member {
    int rank, position;
} cp_member;

struct cp_group {
    cp_device *device;
    int size;
    int member;         /* This rank's position, or -1. */
    uint32_t signature; /* Of the list, to notice ranks that disagree on it. */
    int *ranks;         /* By position. NULL for all ranks in order. */
    cp_member *by_rank;
    size_t holders;
    cp_chain chain;
};

static inline int cp_group_rank_at(const cp_group *group, int64_t position)
{
    return group->ranks ? group->ranks[position] : (int)position;
}

/* `position` may be off by up to the size, either way. */
static inline int cp_group_wrap(const cp_group *group, int64_t position)
{
    return (int)(position < 0 ? position + group->size : position >= group->size ? position - group->size : position);
}

static inline cp_group *cp_group_hold(cp_group *group)
{
    group->holders++;
    return group;
}

/* Takes NULL. */
void cp_group_let_go(cp_group *group);

void cp_groups_destroy(cp_device *device);

#endif
