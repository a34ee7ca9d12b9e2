/* Reading the caller's structures, which may come from an older or newer header. */
#ifndef CP_UTIL_OPTIONS_H
#define CP_UTIL_OPTIONS_H

#include <commparams/status.h>

#include <stddef.h>

/* Copies a structure that begins with struct_size into `ours`. Fields that the caller does not know become zero, and
 * so does everything if `theirs` is NULL. Fields that we do not know must be zero. */
cp_status cp_options_read(void *ours, size_t our_size, const void *theirs, const char *type_name);

/* The other way: fills as much of a caller's structure as it knows, and zeroes the rest. */
cp_status cp_options_write(void *theirs, const void *ours, size_t our_size, const char *type_name);

#endif
