/* Regions, their registrations with the transports, and their keys. The device's lock is held. */
#ifndef CP_MEMORY_MEMORY_H
#define CP_MEMORY_MEMORY_H

#include "device/device.h"

#include <commparams/rma.h>

/* Allocated memory starts with a page whose first word holds the region's name while it lives. An origin that has
 * mapped the memory looks there to notice a stale key. */
typedef _Atomic uint64_t cp_label;

/* A range as the transports know it. With use_reg_cache several regions may share one. */
typedef struct cp_binding {
    cp_node node;
    char *base;
    size_t size;
    size_t users;
    bool reusable; /* In the cache. */
    bool bound;
    bool allocated;
    int allocator;                          /* The transport that owns the memory, or -1. */
    void *registrations[CP_TRANSPORTS_MAX]; /* By transport. NULL where there is none, which emulation makes up for. */
} cp_binding;

struct cp_region {
    cp_device *device;
    char *base;
    size_t size;
    uint64_t name;       /* Its slot in the table and a generation. Never 0. */
    cp_label live_name;  /* 0 once freed. */
    cp_label *label;     /* NULL unless it was allocated. */
    cp_binding *binding; /* NULL if it has no memory of its own. */
    size_t pins;         /* Transfers that touch it. Freeing waits for them. */
    size_t holders;      /* The table, and remotes on this rank. */
    void *owner;         /* For the layer that made it. */
    /* If set, offsets are addresses, and only the ranges that this accepts exist. */
    bool (*covers)(void *owner, uint64_t address, uint64_t size);
};

typedef struct cp_region_slot {
    cp_region *region;
    uint32_t next_free; /* One more than the index, or 0. */
} cp_region_slot;

enum { CP_SHARED_BINDINGS_MAX = 64 };

typedef struct cp_memory {
    cp_region_slot *slots;
    uint32_t slot_count, slot_capacity, first_free;
    uint64_t last_generation;
    size_t page_size;
    bool binds_at_once, caches, withdrawn;
    cp_list cache; /* Least recently used first. */
    size_t idle_count, idle_bytes, idle_bytes_max;
    /* The first of the bindings that a transport has allocated. */
    size_t shared_count;
    const cp_binding *shared[CP_SHARED_BINDINGS_MAX];
} cp_memory;

enum { CP_SLOT_BITS = 24 };

cp_status cp_memory_create(cp_device *device);

/* Gives up every registration and allocation, before the transports close. */
void cp_memory_withdraw(cp_device *device);
void cp_memory_destroy(cp_device *device);

/* ---- region.c ---- */

/* cp_region_allocate if `allocate`, otherwise cp_region_register. */
cp_status cp_region_make(cp_device *device, bool allocate, void *base, size_t size, unsigned flags, cp_region **made);

/* Blocks unless `pins` is 0. */
void cp_region_wait_for_pins(cp_region *region);
void cp_region_end(cp_region *region);
void cp_region_let_go(cp_region *region);

/* The region in that name's slot, which may have ended or be another. */
static inline cp_region *cp_region_in_slot(const cp_memory *memory, uint64_t name)
{
    const uint32_t index = name & ((1U << CP_SLOT_BITS) - 1);
    return index < memory->slot_count ? memory->slots[index].region : nullptr;
}

static inline cp_region *cp_region_named(const cp_memory *memory, uint64_t name)
{
    cp_region *region = cp_region_in_slot(memory, name);
    return region && atomic_load_explicit(&region->live_name, memory_order_relaxed) == name && name ? region : nullptr;
}

static inline bool cp_range_fits(uint64_t offset, uint64_t size, uint64_t limit)
{
    return size <= limit && offset <= limit - size;
}

/* Where a range lies, or NULL if the region does not hold it. `size` is not 0. */
static inline char *cp_region_at(const cp_region *region, uint64_t offset, uint64_t size)
{
    if (CP_UNLIKELY(region->covers))
        return region->covers(region->owner, offset, size) ? (char *)(uintptr_t)offset : nullptr;
    return cp_range_fits(offset, size, region->size) ? region->base + offset : nullptr;
}

/* ---- binding.c ---- Each binding that is returned has one more user. NULL means that memory ran out. */

cp_binding *cp_binding_allocate(cp_device *device, size_t size);
cp_binding *cp_binding_for(cp_device *device, void *base, size_t size, bool cacheable);
/* Whether the range is known to lie in memory that a transport has allocated, which peers can map. */
bool cp_memory_is_shared(const cp_memory *memory, const void *base, size_t size);
void cp_binding_bind(cp_device *device, cp_binding *binding);
void cp_binding_release(cp_device *device, cp_binding *binding);
void cp_bindings_invalidate(cp_device *device, uintptr_t start, size_t size);

/* ---- key.c ---- */

enum {
    CP_KEY_LABELLED = 1 << 0,    /* A label lies at the start of the binding. */
    CP_KEY_OWN_BINDING = 1 << 1, /* The transports' keys go stale with the region. */
    CP_KEY_ADDRESSES = 1 << 2    /* The region has `covers`. */
};

/* Parts follow, each a component's own key. */
typedef struct cp_key_head {
    uint64_t check; /* Of all that follows, and of the device's id. */
    uint64_t name, size, address;
    uint64_t offset_in_binding;
    int32_t rank;
    uint16_t key_size, flags;
} cp_key_head;

/* Returns the size. */
size_t cp_key_pack(cp_region *region, char key[CP_KEY_MAX]);
cp_status cp_key_read(const cp_device *device, const char *key, size_t size, cp_key_head *head);

/* A checked key's part for that component, or NULL. */
const char *cp_key_part(const char *key, const cp_key_head *head, const char *component, size_t *size);

#endif
