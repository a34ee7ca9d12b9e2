#include "util/pages.h"

#include <sys/mman.h>

void *cp_pages_allocate(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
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
