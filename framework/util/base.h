/* Small things that every folder uses. */
#ifndef CP_UTIL_BASE_H
#define CP_UTIL_BASE_H

#include <stddef.h>
#include <string.h>

#define CP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define CP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define CP_HOT_INLINE static inline __attribute__((always_inline))
#define CP_NOINLINE __attribute__((noinline))
#define CP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CP_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

static inline size_t cp_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t cp_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t cp_align8(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

/* `count` blocks of `size` bytes, whose starts are a stride apart on each side. */
void cp_copy_blocks(void *to, size_t to_stride, const void *from, size_t from_stride, size_t size, size_t count);

/* memcpy for bytes that another core may have written. */
enum { CP_COPY_PART = 2048 };
void cp_copy_long(void *to, const void *from, size_t size);

/* memcpy that takes NULL with size 0, and copies up to 16 bytes without a call. */
CP_HOT_INLINE void cp_copy(void *to, const void *from, size_t size)
{
    if (__builtin_constant_p(size) && size == 8) {
        memcpy(to, from, 8);
    } else if (CP_LIKELY(size - 8 <= 8)) {
        memcpy(to, from, 8);
        memcpy((char *)to + size - 8, (const char *)from + size - 8, 8);
    } else if (size > CP_COPY_PART) {
        cp_copy_long(to, from, size);
    } else if (size > 16) {
        memcpy(to, from, size);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy((char *)to + size - 4, (const char *)from + size - 4, 4);
    } else if (size) {
        memcpy(to, from, 1);
        memcpy((char *)to + size / 2, (const char *)from + size / 2, 1);
        memcpy((char *)to + size - 1, (const char *)from + size - 1, 1);
    }
}

#endif
