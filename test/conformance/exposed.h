/* A region on every rank of here.device, with all of them open everywhere. */
#ifndef CONFORMANCE_EXPOSED_H
#define CONFORMANCE_EXPOSED_H

#include "fixture.h"

#include <commparams/rma.h>

typedef enum memory_kind { REGISTERED, ALLOCATED } memory_kind;

typedef struct exposed {
    cp_region *region;
    unsigned char *base; /* This rank's, zeroed at first. */
    cp_remote *of[RANKS_MAX];
    cp_remote *next; /* That of here.next. */
    void *heap;      /* What conceal frees. */
} exposed;

/* All three are collective. conceal begins with flush_and_meet. */
exposed expose(memory_kind kind, size_t size);
exposed expose_region(cp_region *region);
void conceal(exposed *memory);

/* After this, all ranks' operations are complete. */
void flush_and_meet(void);

#endif
