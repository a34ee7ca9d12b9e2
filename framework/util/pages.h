/* Memory for the objects that users hold handles to. */
#ifndef CP_UTIL_PAGES_H
#define CP_UTIL_PAGES_H

#include <stddef.h>

/* Zeroed pages that cost nothing until touched and share no cache line with anything. A forked child sees zeros in
 * them, which is how calls there are refused without a check of the process id or a fork handler. NULL on failure. */
void *cp_pages_allocate(size_t size);
void cp_pages_free(void *pages, size_t size);

#endif
