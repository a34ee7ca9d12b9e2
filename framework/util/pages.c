#include "util/pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Two lines, since processors fetch them in pairs. */
enum { LINE_PAIR = 128 };

void *cp_pages_allocate(size_t size)
{
    void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return nullptr;
    /* Both are advice that the memory works without. */
    (void)madvise(pages, size, MADV_WIPEONFORK);
    (void)madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

void cp_pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}

void *cp_lines_allocate(size_t size)
{
    const size_t whole = (size + LINE_PAIR - 1) / LINE_PAIR * LINE_PAIR;
    void *lines = aligned_alloc(LINE_PAIR, whole);
    return lines ? memset(lines, 0, whole) : nullptr;
}
