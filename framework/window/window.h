/* Windows, as the job sees them. The device's lock is held. */
#ifndef CP_WINDOW_WINDOW_H
#define CP_WINDOW_WINDOW_H

#include "device/device.h"

/* After the layers below have been made. */
void cp_windows_setup(cp_device *device);

/* Gives up the locks that the user still holds, for which other ranks may be waiting. May block. */
void cp_windows_begin_closing(cp_device *device);

/* Frees what is left of the windows that the user did not close, but not their regions, remotes and groups. */
void cp_windows_destroy(cp_device *device);

#endif
