#include "topology/room.h"

#include "util/base.h"
#include "util/error.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
    STEP = 8 << 20,
    UNCHECKED_MAX = 1 << 20, /* Looking costs more than a small allocation, so those share a look. */
    TEXT_MAX = 4096
};

/* Larger than any memory, and small enough that a few can be added up. */
#define UNLIMITED (INT64_MAX / 4)

typedef struct hierarchy {
    const char *entry; /* What precedes the process's path in /proc/self/cgroup. */
    const char *mount;
    const char *limit, *usage, *swap_limit, *swap_usage;
    const char *cache[2]; /* In memory.stat. */
    bool swap_includes_memory;
} hierarchy;

static const hierarchy hierarchies[] = {
    {.entry = "0::",
     .mount = "/sys/fs/cgroup",
     .limit = "memory.max",
     .usage = "memory.current",
     .swap_limit = "memory.swap.max",
     .swap_usage = "memory.swap.current",
     .cache = {"\nactive_file ", "\ninactive_file "}},
    {.entry = ":memory:",
     .mount = "/sys/fs/cgroup/memory",
     .limit = "memory.limit_in_bytes",
     .usage = "memory.usage_in_bytes",
     .swap_limit = "memory.memsw.limit_in_bytes",
     .swap_usage = "memory.memsw.usage_in_bytes",
     .cache = {"\ntotal_active_file ", "\ntotal_inactive_file "},
     .swap_includes_memory = true},
};

typedef struct room {
    int64_t bytes, free_swap;
    const char *judge;
} room;

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* A file that cannot be read is empty. */
static const char *read_text(const char *folder, const char *name, char text[TEXT_MAX])
{
    char path[PATH_MAX];
    const bool named = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    const int fd = named ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    const ssize_t length = fd < 0 ? 0 : read(fd, text, TEXT_MAX - 1);
    if (fd >= 0)
        close(fd);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

static int64_t number_after(const char *text, const char *label, int64_t otherwise)
{
    const char *found = strstr(text, label);
    if (!found)
        return otherwise;
    char *end;
    const int64_t number = strtoll(found + strlen(label), &end, 10);
    return end == found + strlen(label) ? otherwise : least(number, UNLIMITED);
}

static int64_t unused(const char *folder, const char *limit_file, const char *usage_file)
{
    char text[TEXT_MAX];
    const int64_t limit = number_after(read_text(folder, limit_file, text), "", UNLIMITED);
    return limit == UNLIMITED ? limit : limit - number_after(read_text(folder, usage_file, text), "", 0);
}

static void narrow_to_group(room *left, const hierarchy *kind, const char *folder)
{
    int64_t bytes = unused(folder, kind->limit, kind->usage);
    if (bytes >= left->bytes)
        return;
    const int64_t swap = unused(folder, kind->swap_limit, kind->swap_usage);
    bytes = least(bytes + left->free_swap, kind->swap_includes_memory ? swap : bytes + swap);
    char text[TEXT_MAX];
    read_text(folder, "memory.stat", text);
    for (size_t i = 0; i < CP_COUNT(kind->cache); i++)
        bytes += number_after(text, kind->cache[i], 0);
    if (bytes < left->bytes) {
        left->bytes = bytes;
        left->judge = "this process's cgroup";
    }
}

/* The limit of every ancestor holds too. A container may see only the last levels, mounted as the root. */
static void narrow_to_groups(room *left, const hierarchy *kind, const char *memberships)
{
    const char *entry = strstr(memberships, kind->entry);
    if (!entry)
        return;
    entry += strlen(kind->entry);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%.*s", kind->mount, (int)strcspn(entry, "\n"), entry);
    for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + strlen(kind->mount), '/')) {
        *end = '\0';
        narrow_to_group(left, kind, folder);
    }
}

static room room_in_all(void)
{
    struct sysinfo host;
    return (room){.bytes = sysinfo(&host) ? UNLIMITED : (int64_t)(host.totalram + host.totalswap) * host.mem_unit,
                  .judge = "this host"};
}

static room room_now(void)
{
    char text[TEXT_MAX];
    room left = room_in_all();
    read_text("/proc", "meminfo", text);
    left.free_swap = number_after(text, "SwapFree:", 0) * 1024;
    left.bytes = number_after(text, "MemAvailable:", left.bytes / 1024) * 1024 + left.free_swap;
    read_text("/proc/self", "cgroup", text);
    for (size_t i = 0; i < CP_COUNT(hierarchies); i++)
        narrow_to_groups(&left, &hierarchies[i], text);
    return left;
}

static bool deserves_a_look(size_t size)
{
    static atomic_size_t unchecked;
    if (size < UNCHECKED_MAX && atomic_fetch_add(&unchecked, size) + size < UNCHECKED_MAX)
        return false;
    unchecked = 0;
    return true;
}

cp_status cp_room_take(size_t size, int sharers, bool careful, cp_take_fn *take, void *arg)
{
    careful = careful && deserves_a_look(size);
    /* Each sharer may take a step that this rank does not see. The caller's own share is left for page tables. */
    const int64_t margin = careful ? (int64_t)cp_min(size, STEP) * sharers : 0;
    for (size_t done = 0; done < size; done += STEP) {
        const room left = careful ? room_now() : room_in_all();
        const size_t spare = left.bytes > margin ? (size_t)(left.bytes - margin) : 0;
        if (size - done > spare)
            return cp_fail(CP_ERR_MEMORY, "cannot allocate %zu bytes, as %s has room for %zu%s", size, left.judge,
                           done + spare, careful ? " (see alloc_check)" : "");
        if (!take(arg, done, cp_min(size - done, STEP)))
            return cp_fail(CP_ERR_MEMORY, "cannot reserve %zu bytes: %m", size);
    }
    return CP_OK;
}
