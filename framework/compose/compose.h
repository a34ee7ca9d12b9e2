/* Active messages that are more than one plain send: packed, prepared, multicast, with a destination or a receipt. */
#ifndef CP_COMPOSE_COMPOSE_H
#define CP_COMPOSE_COMPOSE_H

#include "device/device.h"

cp_status cp_composer_create(cp_device *device);

/* Before the channel is destroyed. */
void cp_composer_destroy(cp_device *device);

#endif
