/* Regions, and the table in which a target finds them. */
#include "memory/memory.h"

#include "param/registry.h"
#include "util/clock.h"
#include "util/options.h"

#include <stdlib.h>
#include <unistd.h>

cp_status cp_memory_create(cp_device *device)
{
    device->memory = malloc(sizeof *device->memory);
    if (!device->memory)
        return cp_fail_memory("the table of regions");
    *device->memory = (cp_memory){
        .page_size = (size_t)sysconf(_SC_PAGESIZE),
        .binds_at_once = cp_param_number(device->params, "bind_hostmem"),
        .caches = cp_param_number(device->params, "use_reg_cache"),
        .idle_bytes_max = (size_t)cp_param_number(device->params, "reg_cache_max"),
    };
    return CP_OK;
}

static void go_stale(cp_region *region)
{
    atomic_store(&region->live_name, 0);
    if (region->label)
        atomic_store(region->label, 0);
    region->label = nullptr;
}

static void unbind(cp_region *region)
{
    if (region->binding)
        cp_binding_release(region->device, region->binding);
    region->binding = nullptr;
}

static bool none_is_pinned(void *arg)
{
    const cp_memory *memory = arg;
    for (uint32_t i = 0; i < memory->slot_count; i++)
        if (memory->slots[i].region && memory->slots[i].region->pins)
            return false;
    return true;
}

void cp_memory_withdraw(cp_device *device)
{
    cp_memory *memory = device->memory;
    memory->withdrawn = true;
    /* A transfer whose link was cut may touch its region until the component ends it. */
    cp_device_wait(device, none_is_pinned, memory,
                   cp_deadline(cp_now(), cp_param_number(device->params, "peer_timeout")),
                   CP_AWAIT("transfers to let go of their regions"));
    for (uint32_t i = 0; i < memory->slot_count; i++)
        if (memory->slots[i].region) {
            go_stale(memory->slots[i].region);
            unbind(memory->slots[i].region);
        }
    cp_bindings_invalidate(device, 0, SIZE_MAX);
}

void cp_memory_destroy(cp_device *device)
{
    cp_memory *memory = device->memory;
    if (!memory)
        return;
    for (uint32_t i = 0; i < memory->slot_count; i++)
        free(memory->slots[i].region);
    free(memory->slots);
    free(memory);
}

static cp_status have_free_slot(cp_memory *memory)
{
    if (memory->withdrawn)
        return cp_fail(CP_ERR_STATE, "the device is closing");
    if (memory->first_free)
        return CP_OK;
    if (memory->slot_count == 1U << CP_SLOT_BITS)
        return cp_fail(CP_ERR_MEMORY, "a device holds at most %u regions", memory->slot_count);
    if (memory->slot_count == memory->slot_capacity) {
        const uint32_t capacity = memory->slot_capacity ? 2 * memory->slot_capacity : 16;
        cp_region_slot *slots = reallocarray(memory->slots, capacity, sizeof *slots);
        if (!slots)
            return cp_fail_memory("the table of regions");
        memory->slots = slots;
        memory->slot_capacity = capacity;
    }
    memory->slots[memory->slot_count] = (cp_region_slot){.region = nullptr};
    memory->first_free = ++memory->slot_count;
    return CP_OK;
}

cp_status cp_region_make(cp_device *device, bool allocate, void *base, size_t size, unsigned flags, cp_region **made)
{
    cp_memory *memory = device->memory;
    if (size > PTRDIFF_MAX - memory->page_size || (uintptr_t)base > UINTPTR_MAX - size)
        return cp_fail(allocate ? CP_ERR_MEMORY : CP_ERR_ARGUMENT, "%zu bytes are more than any object holds", size);
    if (!allocate && size && !base)
        return cp_fail(CP_ERR_ARGUMENT, "the memory to register is NULL but has a size");
    const cp_status status = have_free_slot(memory);
    if (status != CP_OK)
        return status;
    cp_region *region = malloc(sizeof *region);
    if (!region)
        return cp_fail_memory("a region");
    const uint32_t index = memory->first_free - 1;
    const uint64_t name = ++memory->last_generation << CP_SLOT_BITS | index;
    *region = (cp_region){.device = device, .base = base, .size = size, .name = name, .live_name = name, .holders = 1};
    if (allocate || size) {
        region->binding = allocate ? cp_binding_allocate(device, memory->page_size + size)
                                   : cp_binding_for(device, base, size, flags & CP_REGION_CACHED);
        if (!region->binding) {
            free(region);
            return CP_ERR_MEMORY;
        }
        if (allocate) {
            region->base = region->binding->base + memory->page_size;
            region->label = (cp_label *)(void *)region->binding->base;
            atomic_store(region->label, name);
        }
        if (memory->binds_at_once)
            cp_binding_bind(device, region->binding);
    }
    memory->first_free = memory->slots[index].next_free;
    memory->slots[index].region = region;
    *made = region;
    return CP_OK;
}

static cp_status make_for_user(cp_device *device, bool allocate, void *base, size_t size,
                               const cp_region_options *given, cp_region **region)
{
    if (!region)
        return cp_fail(CP_ERR_ARGUMENT, "a new region needs a place to be stored");
    *region = nullptr;
    cp_region_options options;
    cp_status status = cp_options_read(&options, sizeof options, given, "cp_region_options");
    if (status != CP_OK)
        return status;
    if (options.flags & ~(unsigned)CP_REGION_CACHED)
        return cp_fail(CP_ERR_ARGUMENT, "unknown region flags 0x%x", options.flags);
    if (options.memory_type != CP_MEMORY_HOST)
        return cp_fail(CP_ERR_UNSUPPORTED, "memory type %d is not host memory", (int)options.memory_type);
    status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_region_make(device, allocate, base, size, options.flags, region);
    cp_device_leave(device);
    return status;
}

cp_status cp_region_register(cp_device *device, void *base, size_t size, const cp_region_options *options,
                             cp_region **region)
{
    return make_for_user(device, false, base, size, options, region);
}

cp_status cp_region_allocate(cp_device *device, size_t size, const cp_region_options *options, cp_region **region)
{
    return make_for_user(device, true, nullptr, size, options, region);
}

void cp_region_let_go(cp_region *region)
{
    if (--region->holders == 0)
        free(region);
}

static bool is_unpinned(void *arg)
{
    const cp_region *region = arg;
    return !region->pins;
}

void cp_region_wait_for_pins(cp_region *region)
{
    if (region->pins)
        cp_device_wait(region->device, is_unpinned, region, INT64_MAX, CP_AWAIT("a transfer to let go of a region"));
}

void cp_region_end(cp_region *region)
{
    cp_memory *memory = region->device->memory;
    go_stale(region);
    cp_region_wait_for_pins(region);
    unbind(region);
    const uint32_t index = region->name & ((1U << CP_SLOT_BITS) - 1);
    memory->slots[index] = (cp_region_slot){.next_free = memory->first_free};
    memory->first_free = index + 1;
    cp_region_let_go(region);
}

cp_status cp_region_free(cp_region *region)
{
    if (!region)
        return CP_OK;
    cp_device *device = region->device;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    if (region->pins && cp_in_callback())
        status = cp_fail(CP_RETRY, "a transfer is using the region, and a handler or callback cannot wait for it");
    else
        cp_region_end(region);
    cp_device_leave(device);
    return status;
}

void *cp_region_base(const cp_region *region)
{
    return region->base;
}

size_t cp_region_size(const cp_region *region)
{
    return region->size;
}
