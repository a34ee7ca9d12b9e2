/* Memory for a device's lasting objects. */
#ifndef CP_UTIL_PAGES_H
#define CP_UTIL_PAGES_H

#include <stddef.h>

/* Zeroed pages that cost nothing until touched and share no cache line with anything. A forked child sees zeros in
 * them, which is how calls there are refused without a check of the process id or a fork handler. NULL on failure. */
void *cp_pages_allocate(size_t size);
void cp_pages_free(void *pages, size_t size);

/* Zeroed cache lines of the heap, so that threads with a device each never write to the same one. Goes back by `free`.
 * NULL on failure. */
void *cp_lines_allocate(size_t size);

#endif
