/* The bytes that are sent, and the check that they arrived. */
#include "sweep.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* A prime, which divides no chunk size, so that bytes that are missing or misplaced both show. None is 0. */
#define PERIOD 251UL
#define TILE (PERIOD * SWEEP_WORD)
#define PAGE 4096

static size_t renewals;

void *sweep_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        err(EXIT_FAILURE, "cannot allocate %zu times %zu bytes", count, size);
    return memory;
}

unsigned char *sweep_allocate_pages(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, PAGE, bytes) != 0)
        errx(EXIT_FAILURE, "cannot allocate a buffer of %zu bytes", bytes);
    return memory;
}

/* TILE bytes of that rank's data, from the offset on. */
static const unsigned char *tile(int rank, size_t offset)
{
    static unsigned char cycle[TILE + PERIOD];
    if (!cycle[0])
        for (size_t index = 0; index < sizeof cycle; index++)
            cycle[index] = (unsigned char)(1 + index % PERIOD);
    return cycle + (offset + 67 * renewals + (size_t)rank) % PERIOD;
}

static size_t tile_part(size_t left)
{
    return left < TILE ? left : TILE;
}

void sweep_renew(unsigned char *out, size_t out_size, unsigned char *in, size_t in_size)
{
    renewals++;
    for (size_t done = 0; done < out_size; done += TILE)
        memcpy(out + done, tile(sweep.rank, 0), tile_part(out_size - done));
    memset(in, 0, in_size);
}

static size_t first_difference(const unsigned char *data, size_t size, const unsigned char *repeated)
{
    for (size_t done = 0; done < size; done += TILE)
        if (memcmp(data + done, repeated, tile_part(size - done)) != 0)
            for (size_t index = 0;; index++)
                if (data[done + index] != repeated[index])
                    return done + index;
    return size;
}

size_t sweep_mismatch(const unsigned char *data, size_t size, int source)
{
    return first_difference(data, size, tile(source, 0));
}

static void require(const unsigned char *data, size_t size, const unsigned char *repeated)
{
    const size_t good = first_difference(data, size, repeated);
    if (good < size)
        errx(EXIT_FAILURE, "%s at %zu bytes: byte %td of rank %d's buffer is wrong", sweep.curve->name, sweep.size,
             data + good - sweep.in, sweep.rank);
}

static void require_untouched(const unsigned char *data, size_t size)
{
    static const unsigned char zeros[TILE];
    require(data, size, zeros);
}

static void require_no_overrun(void)
{
    require_untouched(sweep.in + sweep_span(sweep.curve, sweep.size), 1);
}

void sweep_expect(int source, bool strided_here)
{
    const unsigned char *data = sweep_slot(source);
    require_no_overrun();
    if (!sweep_has(SWEEP_STRIDED)) {
        require(data, sweep.size, tile(source, 0));
        return;
    }
    const size_t stride = strided_here ? SWEEP_STRIDE : SWEEP_BLOCK;
    for (size_t block = 0; block < sweep.size / SWEEP_BLOCK; block++, data += stride) {
        require(data, SWEEP_BLOCK, tile(source, block * SWEEP_STRIDE));
        require_untouched(data + SWEEP_BLOCK, stride - SWEEP_BLOCK);
    }
}

void sweep_expect_sum(int sources, uint64_t times)
{
    uint64_t sums[PERIOD] = {}, words[PERIOD];
    for (int source = 0; source < sources; source++) {
        memcpy(words, tile(source, 0), sizeof words);
        for (size_t index = 0; index < PERIOD; index++)
            sums[index] += words[index] * times;
    }
    require(sweep.in, sweep.size, (const unsigned char *)sums);
    require_no_overrun();
}
