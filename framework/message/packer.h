/* Reading a payload that is in blocks or pieces, from its start and a part at a time. */
#ifndef CP_MESSAGE_PACKER_H
#define CP_MESSAGE_PACKER_H

#include <commparams.h>

typedef struct cp_packer {
    const cp_am *source;  /* Checked. */
    size_t index, offset; /* The next block or piece, and the bytes of it that have been read. */
    size_t packed;
} cp_packer;

/* The payload has at least `size` more bytes. */
void cp_pack_next(cp_packer *packer, char *to, size_t size);

#endif
