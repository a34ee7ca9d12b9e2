/* Collectives, as the job sees them. The device's lock is held. */
#ifndef CP_COLLECTIVE_COLLECTIVE_H
#define CP_COLLECTIVE_COLLECTIVE_H

#include "collective/group.h"
#include "message/message.h"

cp_status cp_collectives_create(cp_device *device);
void cp_collectives_destroy(cp_device *device);

/* From now on a collective ends as soon as any failure is known, so it can be the last one. */
void cp_collectives_begin_closing(cp_device *device);

/* The rank that was the first to fail a collective, or else one that has failed, or else this one. */
int cp_collectives_culprit(const cp_device *device);

/* Takes the device's lock for a public collective on the group, and gives it back with the result. */
cp_status cp_collective_enter(cp_group *group, const char *call);
cp_status cp_collective_leave(cp_device *device, cp_status status);

/* The public ones, for arguments that are known to be good. */
cp_status cp_collective_barrier(cp_group *group);
cp_status cp_collective_allgather(cp_group *group, const void *mine, void *gathered, size_t size);
cp_status cp_collective_allreduce(cp_group *group, const void *in, void *out, size_t count, cp_type type, cp_op op);

#endif
