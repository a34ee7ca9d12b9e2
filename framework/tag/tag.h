/* Tagged messages, as the job sees them. The device's lock is held. */
#ifndef CP_TAG_TAG_H
#define CP_TAG_TAG_H

#include "device/device.h"

cp_status cp_tags_create(cp_device *device);

/* Ends the receives that are left, and takes no more. After cp_channel_disconnect. */
void cp_tags_cancel_all(cp_device *device);
void cp_tags_destroy(cp_device *device);

#endif
