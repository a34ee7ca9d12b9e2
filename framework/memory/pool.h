/* Buffers for payloads that the library builds or lends. The device's lock is held. */
#ifndef CP_MEMORY_POOL_H
#define CP_MEMORY_POOL_H

#include "memory/memory.h"

#include <stdlib.h>

typedef struct cp_free_object {
    struct cp_free_object *next;
    cp_region *region;
} cp_free_object;

/* Objects of one size, carved from chunks that last as long as the pool. */
typedef struct cp_pool {
    size_t object_size, objects_in_chunk;
    size_t count, first_count, count_max;
    bool registered;
    cp_free_object *free;
    cp_list chunks, unused_chunks;
} cp_pool;

typedef struct cp_buffer {
    char *bytes;       /* NULL for none. Aligned as by malloc. */
    cp_pool *pool;     /* NULL if it is from the heap. */
    cp_region *region; /* That it lies in, or NULL. */
} cp_buffer;

enum { CP_SMALL_OBJECT_MIN = 64, CP_SMALL_CLASSES = 11, CP_SPARE_BUFFERS = 16 };

typedef struct cp_spare {
    char *bytes;
    size_t capacity;
} cp_spare;

typedef struct cp_pools {
    cp_pool payloads, small[CP_SMALL_CLASSES];
    size_t payload_max, small_limit;
    bool uses_malloc;
    cp_spare spares[CP_SPARE_BUFFERS]; /* Large buffers of the heap, or zeros. */
    size_t spare_bytes;
} cp_pools;

/* Of device->pools. */
cp_status cp_pools_create(cp_device *device);
void cp_pools_destroy(cp_device *device);

static inline bool cp_pools_serve(const cp_pools *pools, size_t size)
{
    return size < pools->small_limit || size <= pools->payload_max;
}

cp_pool cp_pool_of_small_objects(size_t object_size);
void cp_pool_free(cp_pool *pool);

/* malloc and free for payloads, which keep large blocks for the next. `free` takes such a block too. */
char *cp_heap_take(cp_device *device, size_t size);
void cp_heap_give(cp_device *device, char *bytes);

/* What a block that was taken for `size` bytes counts against a bound: more, if it is a reused and larger one. */
size_t cp_heap_cost(const cp_device *device, char *bytes, size_t size);

cp_status cp_pool_carve(cp_device *device, cp_pool *pool, cp_buffer *buffer);

/* This and the next return CP_RETRY if the pool is at its limit. `pool` may be NULL, for the heap. */
CP_HOT_INLINE cp_status cp_pool_take(cp_device *device, cp_pool *pool, size_t size, cp_buffer *buffer)
{
    if (!pool) {
        *buffer = (cp_buffer){.bytes = malloc(size)};
        return buffer->bytes ? CP_OK : cp_fail_memory("a message");
    }
    cp_free_object *object = pool->free;
    if (CP_UNLIKELY(!object))
        return cp_pool_carve(device, pool, buffer);
    pool->free = object->next;
    *buffer = (cp_buffer){(char *)object, pool, object->region};
    return CP_OK;
}

cp_status cp_payload_take(cp_device *device, size_t size, cp_buffer *buffer);
cp_status cp_payload_take_from_heap(cp_device *device, size_t size, cp_buffer *buffer);

/* This and the next take a buffer that is none. */
CP_HOT_INLINE void cp_pool_give(const cp_buffer *buffer)
{
    if (!buffer->pool) {
        free(buffer->bytes);
        return;
    }
    cp_free_object *object = (cp_free_object *)(void *)buffer->bytes;
    *object = (cp_free_object){buffer->pool->free, buffer->region};
    buffer->pool->free = object;
}

void cp_payload_give(cp_device *device, const cp_buffer *buffer);

#endif
