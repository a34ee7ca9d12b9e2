/* A hash table of first-in, first-out queues, by source and tag. A zeroed one is empty. */
#ifndef CP_TAG_BINS_H
#define CP_TAG_BINS_H

#include "util/base.h"

#include <stdint.h>

/* A member of a queue, which is a ring. */
typedef struct cp_place {
    struct cp_place *next, *previous;
} cp_place;

typedef struct cp_bin {
    uint64_t tag;
    int64_t source;
    cp_place *first; /* NULL in a free slot. */
} cp_bin;

typedef struct cp_bins {
    cp_bin *slots;
    size_t capacity; /* 0, or a power of two that is well above `count`. */
    size_t count;
} cp_bins;

static inline size_t cp_bins_home(const cp_bins *bins, int64_t source, uint64_t tag)
{
    /* The high half of the product depends on every bit, so tags that differ only in their top bits spread too. */
    const uint64_t key = tag + (uint64_t)source * UINT64_C(0xc2b2ae3d27d4eb4f);
    const uint64_t mixed = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)(mixed >> 32) & (bins->capacity - 1);
}

/* The key's slot, or the free one where it would go. The table has a capacity. */
static inline cp_bin *cp_bins_slot(const cp_bins *bins, int64_t source, uint64_t tag)
{
    size_t index = cp_bins_home(bins, source, tag);
    while (bins->slots[index].first && (bins->slots[index].tag != tag || bins->slots[index].source != source))
        index = (index + 1) & (bins->capacity - 1);
    return &bins->slots[index];
}

/* NULL if the queue is empty. Holds until the table changes. */
static inline cp_bin *cp_bins_find(const cp_bins *bins, int64_t source, uint64_t tag)
{
    cp_bin *bin = bins->count ? cp_bins_slot(bins, source, tag) : nullptr;
    return bin && bin->first ? bin : nullptr;
}

bool cp_bins_grow(cp_bins *bins);

static inline bool cp_bins_have_room(const cp_bins *bins)
{
    return 2 * (bins->count + 4) <= bins->capacity;
}

/* Makes sure that up to four appends will find room. */
static inline bool cp_bins_reserve(cp_bins *bins)
{
    return cp_bins_have_room(bins) || cp_bins_grow(bins);
}

static inline void cp_bins_append(cp_bins *bins, int64_t source, uint64_t tag, cp_place *place)
{
    cp_bin *bin = cp_bins_slot(bins, source, tag);
    if (bin->first) {
        *place = (cp_place){bin->first, bin->first->previous};
        place->previous->next = place;
        place->next->previous = place;
    } else {
        *place = (cp_place){place, place};
        *bin = (cp_bin){tag, source, place};
        bins->count++;
    }
}

void cp_bins_vacate(cp_bins *bins, cp_bin *bin);

static inline void cp_bins_remove(cp_bins *bins, cp_bin *bin, cp_place *place)
{
    if (place->next == place) {
        cp_bins_vacate(bins, bin);
        return;
    }
    place->previous->next = place->next;
    place->next->previous = place->previous;
    if (bin->first == place)
        bin->first = place->next;
}

#endif
