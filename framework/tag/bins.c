#include "tag/bins.h"

#include "util/pages.h"

#include <stdlib.h>

/* From this many slots memory counts for more than short searches, and a table fills to three quarters. */
enum { LARGE = 1 << 16 };

bool cp_bins_grow(cp_bins *bins)
{
    if (bins->capacity >= LARGE && bins->count + 4 <= bins->capacity / 4 * 3)
        return true;
    const size_t capacity = cp_max(2 * bins->capacity, 32);
    const cp_bins grown = {cp_lines_allocate(capacity * sizeof(cp_bin)), capacity, bins->count};
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < bins->capacity; i++)
        if (bins->slots[i].first)
            *cp_bins_slot(&grown, bins->slots[i].source, bins->slots[i].tag) = bins->slots[i];
    free(bins->slots);
    *bins = grown;
    return true;
}

/* Later slots of the same run move up, so that a search can stop at the first free one. */
void cp_bins_vacate(cp_bins *bins, cp_bin *bin)
{
    const size_t mask = bins->capacity - 1;
    size_t hole = (size_t)(bin - bins->slots);
    for (size_t next = (hole + 1) & mask; bins->slots[next].first; next = (next + 1) & mask) {
        const size_t home = cp_bins_home(bins, bins->slots[next].source, bins->slots[next].tag);
        if (((next - home) & mask) >= ((next - hole) & mask)) {
            bins->slots[hole] = bins->slots[next];
            hole = next;
        }
    }
    bins->slots[hole].first = nullptr;
    bins->count--;
}
