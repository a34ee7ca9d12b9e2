/* Registrations with the transports, and the cache of them. */
#include "memory/memory.h"

#include "param/registry.h"
#include "topology/room.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { IDLE_COUNT_MAX = 256 };

static cp_binding *new_binding(cp_device *device, void *base, size_t size, bool reusable)
{
    cp_binding *binding = malloc(sizeof *binding);
    if (!binding)
        return nullptr;
    *binding = (cp_binding){.base = base, .size = size, .users = 1, .reusable = reusable, .allocator = -1};
    if (reusable)
        cp_list_push(&device->memory->cache, &binding->node);
    return binding;
}

static bool holds(const cp_binding *binding, const void *base, size_t size)
{
    return cp_range_fits((uintptr_t)base - (uintptr_t)binding->base, size, binding->size);
}

bool cp_memory_is_shared(const cp_memory *memory, const void *base, size_t size)
{
    for (size_t i = 0; i < memory->shared_count; i++)
        if (holds(memory->shared[i], base, size))
            return true;
    return false;
}

static void forget_shared(cp_memory *memory, const cp_binding *binding)
{
    for (size_t i = 0; i < memory->shared_count; i++)
        if (memory->shared[i] == binding)
            memory->shared[i] = memory->shared[--memory->shared_count];
}

static void destroy(cp_device *device, cp_binding *binding)
{
    for (int i = 0; i < CP_TRANSPORTS_MAX; i++) {
        const cp_opened *opened = binding->registrations[i] ? cp_selection_at(device->selection, i) : nullptr;
        if (opened && i != binding->allocator)
            opened->ops->window.deregister(opened->transport, binding->registrations[i]);
    }
    if (binding->allocator >= 0) {
        forget_shared(device->memory, binding);
        const cp_opened *opened = cp_selection_at(device->selection, binding->allocator);
        opened->ops->window.deregister(opened->transport, binding->registrations[binding->allocator]);
    } else if (binding->allocated) {
        munmap(binding->base, binding->size);
    }
    free(binding);
}

static void uncache(cp_device *device, cp_binding *binding)
{
    cp_memory *memory = device->memory;
    cp_list_remove(&memory->cache, &binding->node);
    binding->reusable = false;
    if (binding->users)
        return;
    memory->idle_count--;
    memory->idle_bytes -= binding->size;
    destroy(device, binding);
}

static bool touch(void *base, size_t offset, size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t at = 0; at < size; at += page)
        ((volatile char *)base)[offset + at] = 0;
    return true;
}

static cp_status allocate_privately(cp_device *device, size_t size, void **base)
{
    *base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*base == MAP_FAILED)
        return cp_fail(CP_ERR_MEMORY, "cannot allocate %zu bytes: %m", size);
    if (!cp_param_number(device->params, "alloc_check"))
        return CP_OK;
    const cp_status status = cp_room_take(size, cp_selection_neighbour_count(device->selection), true, touch, *base);
    if (status != CP_OK)
        munmap(*base, size);
    return status;
}

cp_binding *cp_binding_allocate(cp_device *device, size_t size)
{
    cp_binding *binding = new_binding(device, nullptr, size, device->memory->caches);
    if (!binding) {
        cp_fail_memory("a region");
        return nullptr;
    }
    void *base = nullptr;
    cp_status status = CP_ERR_UNSUPPORTED;
    for (int i = 0; i < device->transport_count && status == CP_ERR_UNSUPPORTED; i++) {
        const cp_opened *opened = cp_selection_at(device->selection, i);
        if (opened->ops->window.allocate)
            status = opened->ops->window.allocate(opened->transport, size, &base, &binding->registrations[i]);
        if (status == CP_OK)
            binding->allocator = i;
    }
    if (status == CP_ERR_UNSUPPORTED)
        status = allocate_privately(device, size, &base);
    if (status != CP_OK) {
        if (binding->reusable)
            uncache(device, binding);
        free(binding);
        return nullptr;
    }
    binding->base = base;
    binding->allocated = true;
    if (binding->allocator >= 0 && device->memory->shared_count < CP_SHARED_BINDINGS_MAX)
        device->memory->shared[device->memory->shared_count++] = binding;
    return binding;
}

cp_binding *cp_binding_for(cp_device *device, void *base, size_t size, bool cacheable)
{
    cp_memory *memory = device->memory;
    CP_LIST_EACH (node, &memory->cache) {
        cp_binding *binding = CP_CONTAINER(node, cp_binding, node);
        if (!(cacheable || binding->allocated) || !holds(binding, base, size))
            continue;
        if (binding->users++ == 0) {
            memory->idle_count--;
            memory->idle_bytes -= binding->size;
        }
        cp_list_remove(&memory->cache, node);
        cp_list_push(&memory->cache, node);
        device->stats.reg_cache_hits++;
        return binding;
    }
    cp_binding *binding = new_binding(device, base, size, cacheable && memory->caches);
    if (!binding)
        cp_fail_memory("a region");
    return binding;
}

void cp_binding_bind(cp_device *device, cp_binding *binding)
{
    if (binding->bound)
        return;
    binding->bound = true;
    device->stats.registrations++;
    for (int i = 0; i < device->transport_count; i++) {
        const cp_opened *opened = cp_selection_at(device->selection, i);
        if (i == binding->allocator || !opened->ops->window.register_memory)
            continue;
        if (opened->ops->window.register_memory(opened->transport, binding->base, binding->size,
                                                &binding->registrations[i]) != CP_OK) {
            binding->registrations[i] = nullptr;
            cp_log(&device->logger, CP_LOG_INFO, "%s reaches a region of %zu bytes by emulation: %s", opened->name,
                   binding->size, cp_last_error());
        }
    }
}

void cp_binding_release(cp_device *device, cp_binding *binding)
{
    cp_memory *memory = device->memory;
    if (binding->reusable && binding->allocated && binding->users == 1)
        uncache(device, binding);
    if (--binding->users)
        return;
    if (!binding->reusable) {
        /* The next allocation may come at the same address. */
        if (binding->allocated)
            cp_bindings_invalidate(device, (uintptr_t)binding->base, binding->size);
        destroy(device, binding);
        return;
    }
    memory->idle_count++;
    memory->idle_bytes += binding->size;
    for (cp_node *node = memory->cache.first, *next;
         node && (memory->idle_count > IDLE_COUNT_MAX || memory->idle_bytes > memory->idle_bytes_max); node = next) {
        next = node->next;
        if (!CP_CONTAINER(node, cp_binding, node)->users) {
            device->stats.reg_cache_evictions++;
            uncache(device, CP_CONTAINER(node, cp_binding, node));
        }
    }
}

void cp_bindings_invalidate(cp_device *device, uintptr_t start, size_t size)
{
    for (cp_node *node = device->memory->cache.first, *next; node; node = next) {
        next = node->next;
        cp_binding *binding = CP_CONTAINER(node, cp_binding, node);
        const uintptr_t base = (uintptr_t)binding->base;
        if (base >= start ? base - start < size : size && start - base < binding->size)
            uncache(device, binding);
    }
}

cp_status cp_memory_invalidate(cp_device *device, const void *base, size_t size)
{
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    cp_bindings_invalidate(device, (uintptr_t)base, size);
    cp_device_leave(device);
    return CP_OK;
}
