/* Keys: a head, then for each transport that has one its name, a 16-bit size and its own key. */
#include "memory/memory.h"

#include <isa-l/crc64.h>

static uint64_t check_of(const cp_device *device, const char *key, size_t size)
{
    return crc64_ecma_refl(cp_selection_id(device->selection), (const unsigned char *)key + sizeof(uint64_t),
                           size - sizeof(uint64_t));
}

/* A part that cannot be had, or does not fit, is left out, and that transport emulates. */
static size_t append_part(const cp_opened *opened, void *registration, char *key, size_t used)
{
    char part[CP_COMPONENT_KEY_MAX];
    size_t size = 0;
    if (opened->ops->window.pack_key(opened->transport, registration, part, &size) != CP_OK)
        return used;
    const size_t name_size = strlen(opened->name) + 1;
    const uint16_t short_size = (uint16_t)size;
    if (name_size + sizeof short_size + size > CP_KEY_MAX - used)
        return used;
    char *end = mempcpy(key + used, opened->name, name_size);
    end = mempcpy(end, &short_size, sizeof short_size);
    return (size_t)((char *)mempcpy(end, part, size) - key);
}

static_assert(sizeof(cp_key_head) == CP_SHORT_KEY_SIZE, "a short key is a head alone");

/* With no binding, the key has no parts. */
static size_t pack(const cp_region *region, cp_binding *binding, char *key)
{
    cp_device *device = region->device;
    cp_key_head head = {
        .name = region->name,
        .size = region->size,
        .address = (uintptr_t)region->base,
        .rank = device->rank,
        .flags = (region->label ? CP_KEY_LABELLED : 0) | (region->covers ? CP_KEY_ADDRESSES : 0),
    };
    size_t used = sizeof head;
    if (binding) {
        cp_binding_bind(device, binding);
        head.offset_in_binding = (uint64_t)(region->base - binding->base);
        head.flags |= !binding->reusable && binding->users == 1 ? CP_KEY_OWN_BINDING : 0;
        for (int i = 0; i < device->transport_count; i++) {
            const cp_opened *opened = cp_selection_at(device->selection, i);
            if (binding->registrations[i] && opened->ops->window.pack_key)
                used = append_part(opened, binding->registrations[i], key, used);
        }
    }
    head.key_size = (uint16_t)used;
    memcpy(key, &head, sizeof head);
    head.check = check_of(device, key, used);
    memcpy(key, &head.check, sizeof head.check);
    return used;
}

size_t cp_key_pack(cp_region *region, char key[CP_KEY_MAX])
{
    return pack(region, region->binding, key);
}

cp_status cp_region_short_key(cp_region *region, void *key)
{
    if (!region || !key)
        return cp_fail(CP_ERR_ARGUMENT, "cp_region_short_key needs a region, and a place for the key");
    const cp_status status = cp_device_enter(region->device);
    if (status != CP_OK)
        return status;
    pack(region, nullptr, key);
    cp_device_leave(region->device);
    return CP_OK;
}

cp_status cp_region_key(cp_region *region, void *key, size_t *size)
{
    if (!region || !key || !size)
        return cp_fail(CP_ERR_ARGUMENT, "cp_region_key needs a region, and places for the key and its size");
    const cp_status status = cp_device_enter(region->device);
    if (status != CP_OK)
        return status;
    *size = cp_key_pack(region, key);
    cp_device_leave(region->device);
    return CP_OK;
}

cp_status cp_key_read(const cp_device *device, const char *key, size_t size, cp_key_head *head)
{
    if (key && size >= sizeof *head) {
        memcpy(head, key, sizeof *head);
        if (head->key_size >= sizeof *head && head->key_size <= size &&
            head->check == check_of(device, key, head->key_size) && head->rank >= 0 && head->rank < device->size)
            return CP_OK;
    }
    return cp_fail(CP_ERR_ARGUMENT, "these %zu bytes are not a whole key of this device", size);
}

const char *cp_key_part(const char *key, const cp_key_head *head, const char *component, size_t *size)
{
    for (size_t at = sizeof *head; at < head->key_size; at += *size) {
        const char *name = key + at;
        uint16_t short_size;
        at += strnlen(name, head->key_size - at) + 1 + sizeof short_size;
        if (at > head->key_size)
            break;
        memcpy(&short_size, key + at - sizeof short_size, sizeof short_size);
        *size = short_size;
        if (*size <= head->key_size - at && strcmp(name, component) == 0)
            return key + at;
    }
    return nullptr;
}
