#include "message/packer.h"

#include "util/base.h"

static struct iovec part_at(const cp_am *source, size_t index)
{
    return source->piece_count ? source->pieces[index]
                               : (struct iovec){(char *)source->payload + index * source->stride, source->size};
}

void cp_pack_next(cp_packer *packer, char *to, size_t size)
{
    const cp_am *source = packer->source;
    const char *const end = to + size;
    packer->packed += size;
    while (to < end) {
        const struct iovec part = part_at(source, packer->index);
        const size_t left = (size_t)(end - to);
        if (!source->piece_count && !packer->offset && left >= part.iov_len) {
            const size_t count = left / part.iov_len;
            cp_copy_blocks(to, part.iov_len, part.iov_base, source->stride, part.iov_len, count);
            to += count * part.iov_len;
            packer->index += count;
            continue;
        }
        const size_t taken = cp_min(part.iov_len - packer->offset, left);
        if (taken)
            cp_copy(to, (const char *)part.iov_base + packer->offset, taken);
        to += taken;
        packer->offset += taken;
        if (packer->offset == part.iov_len) {
            packer->index++;
            packer->offset = 0;
        }
    }
}
