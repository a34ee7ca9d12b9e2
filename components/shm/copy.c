/* Copying a part of a payload. memcpy sees only the part, so it cannot know that the whole will not fit the caches. */
#include "shm.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

enum { LINE = 64, UNCACHED_MIN = 16 << 20 };

/* These stores do not read the lines that they replace, which saves a third of the traffic to memory. */
static void copy_past_caches(char *to, const char *from, size_t size)
{
    const size_t head = shm_min(-(uintptr_t)to % LINE, size), end = head + (size - head) / LINE * LINE;
    memcpy(to, from, head);
    for (size_t line = head; line < end; line += LINE)
        for (size_t at = line; at < line + LINE; at += sizeof(__m128i))
            _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
    memcpy(to + end, from + end, size - end);
    /* A release store does not wait for them. */
    _mm_sfence();
}
#endif

void shm_copy_part(char *to, const char *from, size_t size, [[maybe_unused]] size_t whole_size)
{
#ifdef __SSE2__
    if (whole_size >= UNCACHED_MIN) {
        copy_past_caches(to, from, size);
        return;
    }
#endif
    memcpy(to, from, size);
}
