/* Taking memory only while the host and the cgroup have it. Linux would rather kill a process than refuse it pages. */
#ifndef CP_TOPOLOGY_ROOM_H
#define CP_TOPOLOGY_ROOM_H

#include <commparams/status.h>

#include <stddef.h>

/* Gives pages to a part of the memory. False with errno. */
typedef bool cp_take_fn(void *arg, size_t offset, size_t size);

/* Takes `size` bytes in steps, and gives CP_ERR_MEMORY as soon as the rest would not fit. `sharers` ranks of this host,
 * the caller included, may be doing the same. Unless `careful`, only more than the whole host has is refused. After a
 * failure the caller gives back what was taken. */
cp_status cp_room_take(size_t size, int sharers, bool careful, cp_take_fn *take, void *arg);

#endif
