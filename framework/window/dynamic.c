/* The memory attached to a dynamic window. Only its owner knows it, so every operation is the owner's to check. */
#include "window/internal.h"

#include <stdlib.h>

/* How many ranges start at or before the address. */
static size_t count_up_to(const cp_window *window, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = window->attached_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (window->attached[middle].base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool cp_window_covers(void *window, uint64_t address, uint64_t size)
{
    const size_t count = count_up_to(window, address);
    const cp_attached *range = count ? &((const cp_window *)window)->attached[count - 1] : nullptr;
    return range && cp_range_fits(address - range->base, size, range->size);
}

static cp_status check_flavor(const cp_window *window)
{
    return window->flavor == CP_WINDOW_DYNAMIC ? CP_OK : cp_fail(CP_ERR_STATE, "the window is not dynamic");
}

static cp_status attach(cp_window *window, uintptr_t base, size_t size)
{
    if (check_flavor(window) != CP_OK)
        return CP_ERR_STATE;
    if (!base || size > UINTPTR_MAX - base)
        return cp_fail(CP_ERR_ARGUMENT, "the memory to attach is NULL, or its size overflows");
    const size_t at = count_up_to(window, base);
    if ((at && base - window->attached[at - 1].base < cp_max(window->attached[at - 1].size, 1)) ||
        (at < window->attached_count && window->attached[at].base - base < size))
        return cp_fail(CP_ERR_ARGUMENT, "the memory overlaps some that is attached already");
    if (window->attached_count == window->attached_capacity) {
        const size_t capacity = cp_max(16, 2 * window->attached_capacity);
        cp_attached *grown = reallocarray(window->attached, capacity, sizeof *grown);
        if (!grown)
            return cp_fail_memory("a window's list of ranges");
        window->attached = grown;
        window->attached_capacity = capacity;
    }
    memmove(&window->attached[at + 1], &window->attached[at], (window->attached_count++ - at) * sizeof(cp_attached));
    window->attached[at] = (cp_attached){base, size};
    return CP_OK;
}

cp_status cp_window_attach(cp_window *window, void *base, size_t size)
{
    CP_WINDOW_RETURN(window, attach(window, (uintptr_t)base, size));
}

static cp_status detach(cp_window *window, uintptr_t base)
{
    if (check_flavor(window) != CP_OK)
        return CP_ERR_STATE;
    const size_t after = count_up_to(window, base);
    if (!after || window->attached[after - 1].base != base)
        return cp_fail(CP_ERR_ARGUMENT, "no memory is attached at that address");
    memmove(&window->attached[after - 1], &window->attached[after],
            (window->attached_count-- - after) * sizeof(cp_attached));
    cp_region_wait_for_pins(window->data);
    return CP_OK;
}

cp_status cp_window_detach(cp_window *window, const void *base)
{
    CP_WINDOW_RETURN_BLOCKING(window, detach(window, (uintptr_t)base));
}
