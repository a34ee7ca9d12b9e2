/* Collectives, as the job sees them. The device's lock is held. */
#ifndef CP_COLLECTIVE_COLLECTIVE_H
#define CP_COLLECTIVE_COLLECTIVE_H

#include "message/message.h"

cp_status cp_collectives_create(cp_device *device);
void cp_collectives_destroy(cp_device *device);

/* From now on a collective ends as soon as any failure is known, so it can be the last one. */
void cp_collectives_begin_closing(cp_device *device);

/* cp_allreduce, for arguments that are known to be good. */
cp_status cp_collective_allreduce(cp_device *device, const void *in, void *out, size_t count, cp_type type, cp_op op);

#endif
