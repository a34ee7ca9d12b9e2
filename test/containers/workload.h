/* Traffic that shows whether a job works. Every byte is checked, and depends on the job's WORKLOAD_SALT. */
#ifndef CONTAINERS_WORKLOAD_H
#define CONTAINERS_WORKLOAD_H

#include "../harness/tap.h"

#include <commparams.h>

typedef struct workload {
    cp_device *device;
    int rank, ranks;
    uint64_t sent, received; /* From each rank, and from all. */
    cp_completion *sends;
} workload;

/* Fails unless the component in the variable ROUTE, if that is set, joins all pairs. `self` must not move. */
void workload_start(workload *self, const cp_job *job, cp_device *device);

/* Posts a message to each other rank, and returns with the large ones still under way. */
void workload_post(workload *self, size_t size);

/* Collective. Waits for all that was posted, which must be the same on all ranks. */
void workload_finish(workload *self);

/* Collective. Messages on both sides of every protocol's bounds. */
void workload_exchange(workload *self);

/* Collective. Opens an allocated window, fills it, and puts into the next rank's part. Returns the opening's
 * status. */
cp_status workload_window(const workload *self, size_t size);

#endif
