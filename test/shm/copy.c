/* Payloads and their parts are copied exactly, whichever way their size chooses. */
#include "../../components/shm/shm.h"
#include "../harness/tap.h"
#include "util/base.h"

#include <string.h>

enum { LINE = 64, PART_MAX = 5 * LINE, ROOM = PART_MAX + 3 * LINE };

static void check_every_part_of(size_t whole_size)
{
    alignas(LINE) char source[ROOM], target[ROOM], expected[ROOM];
    tap_generator generator = tap_generator_for(whole_size);
    for (size_t size = 0; size <= PART_MAX; size++) {
        for (size_t to = LINE; to < (size_t)2 * LINE; to++) {
            const size_t from = tap_random_below(&generator, LINE);
            tap_random_fill(&generator, source, sizeof source);
            tap_random_fill(&generator, target, sizeof target);
            memcpy(expected, target, sizeof target);
            memcpy(expected + to, source + from, size);
            shm_copy_part(target + to, source + from, size, whole_size);
            CHECK_BYTES(target, expected, sizeof target);
        }
    }
}

static void parts_of_a_payload_that_fits_the_caches(void)
{
    check_every_part_of(PART_MAX);
}

static void parts_of_one_that_does_not(void)
{
    check_every_part_of(SIZE_MAX);
}

static void long_copies_around_every_threshold(void)
{
    enum { LARGEST = 512 << 10 };
    static const size_t thresholds[] = {CP_COPY_PART, (size_t)2 * CP_COPY_PART, (size_t)31 * CP_COPY_PART, LARGEST};
    static char source[LARGEST + ROOM], target[LARGEST + ROOM], expected[LARGEST + ROOM];
    tap_generator generator = tap_generator_for(0);
    for (size_t i = 0; i < CP_COUNT(thresholds); i++) {
        for (size_t size = thresholds[i] - 2; size <= thresholds[i] + 2; size++) {
            const size_t from = tap_random_below(&generator, LINE), to = tap_random_below(&generator, LINE);
            tap_random_fill(&generator, source, from + size + LINE);
            memcpy(expected + to, source + from, size);
            cp_copy(target + to, source + from, size);
            CHECK_BYTES(target, expected, sizeof target);
        }
    }
}

static void blocks_of_every_small_size(void)
{
    enum { BLOCKS = 3, BLOCK_MAX = 2 * LINE, GAP_MAX = 9, SPAN = BLOCKS * (BLOCK_MAX + GAP_MAX) + GAP_MAX };
    char source[SPAN], target[SPAN], expected[SPAN];
    tap_generator generator = tap_generator_for(1);
    for (size_t size = 1; size <= BLOCK_MAX; size++) {
        const size_t from_stride = size + tap_random_below(&generator, GAP_MAX);
        const size_t to_stride = size + tap_random_below(&generator, GAP_MAX), to = size % GAP_MAX;
        tap_random_fill(&generator, source, sizeof source);
        tap_random_fill(&generator, target, sizeof target);
        memcpy(expected, target, sizeof target);
        for (size_t block = 0; block < BLOCKS; block++)
            memcpy(expected + to + block * to_stride, source + block * from_stride, size);
        cp_copy_blocks(target + to, to_stride, source, from_stride, size, BLOCKS);
        CHECK_BYTES(target, expected, sizeof target);
    }
}

int main(void)
{
    TAP_CASE(parts_of_a_payload_that_fits_the_caches);
    TAP_CASE(parts_of_one_that_does_not);
    TAP_CASE(long_copies_around_every_threshold);
    TAP_CASE(blocks_of_every_small_size);
    return tap_done();
}
