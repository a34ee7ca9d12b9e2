#include "holdings.h"

#include "../harness/tap.h"

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_BLOCK = 32 };

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* A sanitizer's own mappings grow, so there only the shared ones count. */
static int64_t mapped_bytes(void)
{
#ifdef __SANITIZE_ADDRESS__
    const char *wanted = "s ";
#else
    const char *wanted = " ";
#endif
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    int64_t total = 0;
    for (char line[1024]; fgets(line, sizeof line, maps);) {
        char *rest;
        const uint64_t start = strtoull(line, &rest, 16);
        const uint64_t end = strtoull(rest + 1, &rest, 16);
        if (strstr(line, "[heap]") || strstr(line, "[stack]"))
            continue;
        if (memmem(rest, sizeof " rwxp", wanted, strlen(wanted)))
            total += (int64_t)(end - start);
    }
    fclose(maps);
    return total;
}

holdings holdings_now(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (holdings){.heap = (int64_t)(heap.uordblks + heap.hblkhd),
                      .mapped = mapped_bytes() - (int64_t)heap.hblkhd,
                      .descriptors = count_descriptors()};
}

void holdings_check(const holdings *before, long repeats, const char *moment)
{
    const holdings now = holdings_now();
    const bool heap_leaks = now.heap - before->heap > repeats * SMALLEST_BLOCK / 2;
    CHECK_THAT(!heap_leaks && now.mapped <= before->mapped && now.descriptors == before->descriptors,
               "%s: %+" PRId64 " bytes of heap, %+" PRId64 " mapped, %+d descriptors", moment, now.heap - before->heap,
               now.mapped - before->mapped, now.descriptors - before->descriptors);
}
