/* Strided copies. For a small block, a call of memcpy costs more than the copy. */
#include "util/base.h"

/* Each block is two pieces of a constant size, which may overlap. */
CP_HOT_INLINE void copy_in_pairs(char *to, size_t to_stride, const char *from, size_t from_stride, size_t size,
                                 size_t count, size_t piece)
{
    for (size_t block = 0; block < count; block++) {
        memcpy(to + block * to_stride, from + block * from_stride, piece);
        memcpy(to + block * to_stride + size - piece, from + block * from_stride + size - piece, piece);
    }
}

void cp_copy_blocks(void *to, size_t to_stride, const void *from, size_t from_stride, size_t size, size_t count)
{
    if (size > 16 && size <= 32)
        copy_in_pairs(to, to_stride, from, from_stride, size, count, 16);
    else if (size > 32 && size <= 64)
        copy_in_pairs(to, to_stride, from, from_stride, size, count, 32);
    else
        for (size_t block = 0; block < count; block++)
            cp_copy((char *)to + block * to_stride, (const char *)from + block * from_stride, size);
}
