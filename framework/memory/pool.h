/* Buffers for payloads that the library builds or lends. The device's lock is held. */
#ifndef CP_MEMORY_POOL_H
#define CP_MEMORY_POOL_H

#include "memory/memory.h"

/* Objects of one size, carved from chunks that last as long as the pool. */
typedef struct cp_pool {
    size_t object_size, objects_in_chunk;
    size_t count, first_count, count_max;
    bool registered;
    struct cp_free_object *free;
    cp_list chunks, unused_chunks;
} cp_pool;

typedef struct cp_buffer {
    char *bytes;       /* NULL for none. Aligned as by malloc. */
    cp_pool *pool;     /* NULL if it is from the heap. */
    cp_region *region; /* That it lies in, or NULL. */
} cp_buffer;

enum { CP_SMALL_OBJECT_MIN = 64, CP_SMALL_CLASSES = 11 };

typedef struct cp_pools {
    cp_pool payloads, small[CP_SMALL_CLASSES];
    size_t payload_max, small_limit;
    bool uses_malloc;
} cp_pools;

void cp_pools_init(cp_pools *pools, const cp_params *params);
void cp_pools_free(cp_pools *pools);

static inline bool cp_pools_serve(const cp_pools *pools, size_t size)
{
    return size < pools->small_limit || size <= pools->payload_max;
}

cp_pool cp_pool_of_small_objects(size_t object_size);
void cp_pool_free(cp_pool *pool);

/* Each returns CP_RETRY if the pool is at its limit. `pool` may be NULL, for the heap. */
cp_status cp_pool_take(cp_device *device, cp_pool *pool, size_t size, cp_buffer *buffer);
cp_status cp_payload_take(cp_device *device, cp_pools *pools, size_t size, cp_buffer *buffer);

cp_status cp_payload_take_from_heap(cp_device *device, size_t size, cp_buffer *buffer);

/* Both take a buffer that is none. */
void cp_pool_give(const cp_buffer *buffer);
void cp_payload_give(cp_device *device, const cp_buffer *buffer);

#endif
