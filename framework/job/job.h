/* A job and its devices. */
#ifndef CP_JOB_JOB_H
#define CP_JOB_JOB_H

#include "device/device.h"
#include "job/session.h"

struct cp_job {
    bool open; /* False in a forked child. */
    cp_session session;
    cp_list devices, pollers;
    /* The devices that are being closed, and when one of them first saw that a rank will not reach the last fence. */
    cp_list closing;
    int64_t trouble_since;
};

/* Frees a device that has no transports, or none any more. */
void cp_job_free_device(cp_device *device);

/* CP_OK if the job's collective calls may be made now. */
cp_status cp_job_check(const cp_job *job, const char *call);

/* What the job does while it waits in the bootstrap: a cp_idle_fn. */
bool cp_job_idle(void *arg);

#endif
