#include "exposed.h"

#include <stdlib.h>

exposed expose_region(cp_region *region)
{
    exposed memory = {.region = region, .base = cp_region_base(region)};
    char keys[RANKS_MAX][CP_KEY_MAX] = {{0}};
    size_t size;
    CHECK_OK(cp_region_key(region, keys[here.rank], &size));
    CHECK_COMPARE(size, <=, CP_KEY_MAX);
    CHECK_OK(cp_allgather(here.device, keys[here.rank], keys, CP_KEY_MAX));
    for (int rank = 0; rank < here.ranks; rank++) {
        CHECK_OK(cp_remote_open(here.device, keys[rank], CP_KEY_MAX, &memory.of[rank]));
        CHECK_EQUAL(cp_remote_rank(memory.of[rank]), rank);
    }
    memory.next = memory.of[here.next];
    return memory;
}

exposed expose(memory_kind kind, size_t size)
{
    void *heap = kind == REGISTERED ? allocate(size) : nullptr;
    cp_region *region;
    CHECK_OK(heap ? cp_region_register(here.device, heap, size, nullptr, &region)
                  : cp_region_allocate(here.device, size, nullptr, &region));
    exposed memory = expose_region(region);
    memory.heap = heap;
    return memory;
}

void conceal(exposed *memory)
{
    flush_and_meet();
    for (int rank = 0; rank < here.ranks; rank++)
        CHECK_STATUS(cp_remote_close(memory->of[rank]), CP_OK);
    CHECK_STATUS(cp_region_free(memory->region), CP_OK);
    free(memory->heap);
}

void flush_and_meet(void)
{
    CHECK_STATUS(cp_rma_flush(here.device, CP_ALL_RANKS), CP_OK);
    CHECK_OK(cp_barrier(here.device));
}
