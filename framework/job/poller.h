/* Progress threads. Only the thread that opens and closes devices calls these. */
#ifndef CP_JOB_POLLER_H
#define CP_JOB_POLLER_H

#include "device/device.h"

/* Gives the device to a thread if its parameters ask for one. cp_pollers_remove follows, on failure too. */
cp_status cp_pollers_add(cp_job *job, cp_device *device);

/* No progress thread touches the device after this. */
void cp_pollers_remove(cp_job *job, cp_device *device);

#endif
