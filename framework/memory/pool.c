#include "memory/pool.h"

#include "param/registry.h"
#include "util/pages.h"

#include <malloc.h>
#include <sys/mman.h>

enum { SMALL_CHUNK = 64 << 10, LINE = 64 };

/* malloc gives large blocks back to the kernel, and faulting them in again costs three times the copy into them.
 * Aligning a smaller one costs about as much as that copy. */
enum { SPARE_MIN = CP_COPY_PART + 1, SPARE_BYTES_MAX = 17 << 20 };

typedef struct chunk {
    cp_node node;
    char *bytes;
    size_t objects, carved;
    cp_region *region;
} chunk;

static size_t whole_lines(size_t size)
{
    return (size + LINE - 1) / LINE * LINE;
}

cp_pool cp_pool_of_small_objects(size_t object_size)
{
    const size_t size = whole_lines(object_size);
    return (cp_pool){.object_size = size, .objects_in_chunk = cp_max(SMALL_CHUNK / size, 1), .count_max = SIZE_MAX};
}

cp_status cp_pools_create(cp_device *device)
{
    cp_pools *pools = device->pools = cp_lines_allocate(sizeof *pools);
    if (!pools)
        return cp_fail_memory("the pools");
    const cp_params *params = device->params;
    const size_t payload_max = (size_t)cp_param_number(params, "pbuf_max_size");
    *pools = (cp_pools){
        .payloads = {.object_size = whole_lines(payload_max),
                     .objects_in_chunk =
                         cp_max((size_t)cp_param_number(params, "pbuf_max_chunk_size") / whole_lines(payload_max), 1),
                     .first_count = (size_t)cp_param_number(params, "pbuf_init_count"),
                     .count_max = (size_t)cp_param_number(params, "pbuf_max_count"),
                     .registered = true},
        .payload_max = payload_max,
        .small_limit = cp_min((size_t)cp_param_number(params, "pbuf_mp_thresh"),
                              (size_t)cp_param_number(params, "mmp_max_obj_size") + 1),
        .uses_malloc = cp_param_number(params, "pbuf_malloc"),
    };
    for (size_t i = 0; i < CP_SMALL_CLASSES; i++)
        pools->small[i] = cp_pool_of_small_objects((size_t)CP_SMALL_OBJECT_MIN << i);
    return CP_OK;
}

static void free_chunks(cp_list *chunks)
{
    for (cp_node *node; (node = cp_list_pop(chunks));) {
        free(CP_CONTAINER(node, chunk, node)->bytes);
        free(CP_CONTAINER(node, chunk, node));
    }
}

/* The chunks' regions go with the device. */
void cp_pool_free(cp_pool *pool)
{
    free_chunks(&pool->chunks);
    free_chunks(&pool->unused_chunks);
}

void cp_pools_destroy(cp_device *device)
{
    cp_pools *pools = device->pools;
    if (!pools)
        return;
    cp_pool_free(&pools->payloads);
    for (size_t i = 0; i < CP_SMALL_CLASSES; i++)
        cp_pool_free(&pools->small[i]);
    for (size_t i = 0; i < CP_SPARE_BUFFERS; i++)
        free(pools->spares[i].bytes);
    free(pools);
}

static cp_status grow(cp_device *device, cp_pool *pool)
{
    const size_t wanted = pool->count < pool->first_count ? pool->first_count - pool->count : SIZE_MAX;
    const size_t objects = cp_min(cp_min(pool->objects_in_chunk, wanted), pool->count_max - pool->count);
    chunk *made = malloc(sizeof *made);
    char *bytes = made ? aligned_alloc(LINE, objects * pool->object_size) : nullptr;
    cp_region *region = nullptr;
    cp_status status = bytes ? CP_OK : cp_fail_memory("a pool of buffers");
    if (status == CP_OK && pool->registered)
        status = cp_region_make(device, false, bytes, objects * pool->object_size, 0, &region);
    if (status != CP_OK || !made) {
        free(bytes);
        free(made);
        return status;
    }
    *made = (chunk){.bytes = bytes, .objects = objects, .region = region};
    cp_list_push(&pool->unused_chunks, &made->node);
    pool->count += objects;
    device->stats.pbuf_buffers += pool->registered ? objects : 0;
    device->stats.pbuf_chunks += pool->registered;
    return CP_OK;
}

cp_status cp_pool_carve(cp_device *device, cp_pool *pool, cp_buffer *buffer)
{
    cp_status status = CP_OK;
    while (status == CP_OK && pool->count < pool->count_max &&
           (!pool->unused_chunks.first || pool->count < pool->first_count))
        status = grow(device, pool);
    if (!pool->unused_chunks.first)
        return status == CP_OK ? cp_fail(CP_RETRY, "all pbuf_max_count payload buffers are in use") : status;
    /* What could not be had at first is not asked for again. */
    pool->first_count = 0;
    chunk *from = CP_CONTAINER(pool->unused_chunks.first, chunk, node);
    *buffer = (cp_buffer){from->bytes + from->carved++ * pool->object_size, pool, from->region};
    if (from->carved == from->objects)
        cp_list_push(&pool->chunks, cp_list_pop(&pool->unused_chunks));
    return CP_OK;
}

static char *remove_spare(cp_pools *pools, size_t index)
{
    const cp_spare spare = pools->spares[index];
    pools->spares[index] = (cp_spare){};
    pools->spare_bytes -= spare.capacity;
    return spare.bytes;
}

/* A spare that is much too large would be held up for the messages that need it. */
static char *take_spare(cp_pools *pools, size_t size)
{
    for (size_t i = 0; i < CP_SPARE_BUFFERS; i++)
        if (pools->spares[i].capacity >= size && pools->spares[i].capacity / 2 < size)
            return remove_spare(pools, i);
    return nullptr;
}

/* malloc keeps the pages of a block that lies below one in use. */
static void shed_spares(cp_device *device)
{
    const size_t page = device->memory->page_size;
    device->shed[CP_SPARE_PAYLOADS] = nullptr;
    for (size_t i = 0; i < CP_SPARE_BUFFERS; i++) {
        const cp_spare spare = device->pools->spares[i];
        const size_t lead = -(uintptr_t)spare.bytes % page;
        if (spare.capacity > lead)
            madvise(spare.bytes + lead, (spare.capacity - lead) / page * page, MADV_DONTNEED);
        free(remove_spare(device->pools, i));
    }
}

/* The newest come first, and the oldest make way. */
static void keep_spare(cp_device *device, cp_spare spare)
{
    cp_pools *pools = device->pools;
    device->shed[CP_SPARE_PAYLOADS] = shed_spares;
    pools->spare_bytes += spare.capacity;
    for (size_t i = CP_SPARE_BUFFERS; pools->spare_bytes > SPARE_BYTES_MAX;)
        free(remove_spare(pools, --i));
    size_t gap = 0;
    while (gap < CP_SPARE_BUFFERS && pools->spares[gap].bytes)
        gap++;
    if (gap == CP_SPARE_BUFFERS)
        free(remove_spare(pools, --gap));
    for (; gap; gap--)
        pools->spares[gap] = pools->spares[gap - 1];
    pools->spares[0] = spare;
}

/* malloc puts a large block 16 bytes into a page. On AMD's processors memcpy fills that from the start of a page at a
 * tenth of its speed. */
char *cp_heap_take(cp_device *device, size_t size)
{
    if (size < SPARE_MIN || device->pools->uses_malloc)
        return malloc(size);
    char *spare = take_spare(device->pools, size);
    return spare ? spare : aligned_alloc(LINE, whole_lines(size));
}

size_t cp_heap_cost(const cp_device *device, char *bytes, size_t size)
{
    const size_t capacity = malloc_usable_size(bytes), rounding = 2 * device->memory->page_size;
    return capacity - size > rounding ? capacity : size;
}

void cp_heap_give(cp_device *device, char *bytes)
{
    const size_t capacity = malloc_usable_size(bytes);
    /* A block just under SPARE_MIN may have that capacity, but not the alignment. */
    if (!device->pools->uses_malloc && capacity >= SPARE_MIN + LINE && capacity <= SPARE_BYTES_MAX)
        keep_spare(device, (cp_spare){bytes, capacity});
    else
        free(bytes);
}

cp_status cp_payload_take_from_heap(cp_device *device, size_t size, cp_buffer *buffer)
{
    *buffer = (cp_buffer){.bytes = cp_heap_take(device, size)};
    if (!buffer->bytes)
        return cp_fail_memory("a message");
    device->stats.borrowed_heap++;
    return CP_OK;
}

cp_status cp_payload_take(cp_device *device, size_t size, cp_buffer *buffer)
{
    cp_pools *pools = device->pools;
    if (pools->uses_malloc || !cp_pools_serve(pools, size))
        return cp_payload_take_from_heap(device, size, buffer);
    cp_pool *pool = &pools->payloads;
    if (size < pools->small_limit)
        for (pool = pools->small; pool->object_size < size;)
            pool++;
    const cp_status status = cp_pool_take(device, pool, size, buffer);
    if (status != CP_OK)
        return status;
    device->stats.borrowed_data++;
    ++*(pool == &pools->payloads ? &device->stats.pbuf_takes : &device->stats.mmp_takes);
    return CP_OK;
}

void cp_payload_give(cp_device *device, const cp_buffer *buffer)
{
    if (!buffer->bytes)
        return;
    --*(buffer->pool ? &device->stats.borrowed_data : &device->stats.borrowed_heap);
    if (buffer->pool)
        cp_pool_give(buffer);
    else
        cp_heap_give(device, buffer->bytes);
    /* Another thread may be asleep, waiting for it. */
    if (buffer->pool && buffer->pool->registered)
        cp_device_rouse(device);
}
