/* What the process holds. The heap's figure is exact only with GLIBC_TUNABLES=glibc.malloc.tcache_count=0, and is 0
 * under a sanitizer, which looks for leaks itself. */
#ifndef CONTAINERS_HOLDINGS_H
#define CONTAINERS_HOLDINGS_H

#include <stdint.h>

typedef struct holdings {
    int64_t heap, mapped; /* Bytes. What malloc maps counts as heap. */
    int descriptors;
} holdings;

holdings holdings_now(void);

/* Fails, naming `moment`, if something that was done `repeats` times has leaked. The heap may grow by less than a block
 * each time, because malloc can hand out a little more for the same request. */
void holdings_check(const holdings *before, long repeats, const char *moment);

#endif
