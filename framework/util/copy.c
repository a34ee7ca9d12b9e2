/* Copies for which a plain call of memcpy is slow. */
#include "util/base.h"

/* Above this, glibc does not use `rep movsb` on AMD's processors. */
enum { STRING_COPY_MAX = 512 << 10 };

/* On them that instruction at times reads what another core wrote at a third of the speed of vector loads. glibc uses
 * it only above CP_COPY_PART bytes. */
void cp_copy_long(void *to, const void *from, size_t size)
{
    size_t part = size;
#ifdef __x86_64__
    if (__builtin_cpu_is("amd") && size <= STRING_COPY_MAX)
        part = CP_COPY_PART;
    /* A compiler that knows the size may choose that instruction itself. */
    __asm__("" : "+r"(part));
#endif
    for (size_t at = 0; at < size; at += part)
        memcpy((char *)to + at, (const char *)from + at, cp_min(part, size - at));
}

/* For a small block, a call of memcpy costs more than the copy. Each is two pieces of a constant size, which may
 * overlap. */
CP_HOT_INLINE void copy_in_pairs(char *to, size_t to_stride, const char *from, size_t from_stride, size_t size,
                                 size_t count, size_t piece)
{
    for (size_t block = 0; block < count; block++) {
        memcpy(to + block * to_stride, from + block * from_stride, piece);
        memcpy(to + block * to_stride + size - piece, from + block * from_stride + size - piece, piece);
    }
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) void copy_in_wide_pairs(char *to, size_t to_stride, const char *from,
                                                               size_t from_stride, size_t size, size_t count)
{
    typedef char piece __attribute__((vector_size(32), aligned(1), may_alias));
    for (size_t block = 0; block < count; block++) {
        *(piece *)(to + block * to_stride) = *(const piece *)(from + block * from_stride);
        *(piece *)(to + block * to_stride + size - sizeof(piece)) =
            *(const piece *)(from + block * from_stride + size - sizeof(piece));
    }
}
#endif

void cp_copy_blocks(void *to, size_t to_stride, const void *from, size_t from_stride, size_t size, size_t count)
{
#ifdef __x86_64__
    if (size > 32 && size <= 64 && __builtin_cpu_supports("avx2")) {
        copy_in_wide_pairs(to, to_stride, from, from_stride, size, count);
        return;
    }
#endif
    if (size > 16 && size <= 32)
        copy_in_pairs(to, to_stride, from, from_stride, size, count, 16);
    else if (size > 32 && size <= 64)
        copy_in_pairs(to, to_stride, from, from_stride, size, count, 32);
    else
        for (size_t block = 0; block < count; block++)
            cp_copy((char *)to + block * to_stride, (const char *)from + block * from_stride, size);
}
