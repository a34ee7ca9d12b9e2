/* Groups of ranks. The device's lock is held. */
#ifndef CP_COLLECTIVE_GROUP_H
#define CP_COLLECTIVE_GROUP_H

#include "device/device.h"

typedef struct cp_member {
    int rank, position;
} cp_member;

/* The states only advance. All but the first mean that a member is lost. */
typedef enum cp_group_state {
    CP_GROUP_WHOLE,
    CP_GROUP_IN_GRACE,  /* The running collective may still succeed, since the lost member may have done its part. */
    CP_GROUP_ABANDONED, /* It takes no more steps, and sends its trouble. */
    CP_GROUP_REFUSED    /* A later one does nothing. */
} cp_group_state;

struct cp_group {
    cp_device *device;
    int size;
    int member;         /* This rank's position, or -1. */
    uint32_t signature; /* Of the list, to notice ranks that disagree on it. */
    int *ranks;         /* By position. NULL for all ranks in order. */
    cp_member *by_rank;
    size_t holders;
    size_t losses_checked;
    cp_group_state state;
    int culprit;
    int64_t grace_end;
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

/* Whether it is known to have lost a member, for the failure of its `culprit`. That is final. */
bool cp_group_is_broken(cp_group *group);

/* The same, for a collective that is beginning, and for one that waits, whose sleep the grace's end interrupts. */
bool cp_group_refuses(cp_group *group);
bool cp_group_gives_up(cp_group *group);

/* Takes NULL. */
void cp_group_let_go(cp_group *group);

void cp_groups_destroy(cp_device *device);

#endif
