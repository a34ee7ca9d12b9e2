/* Put and get: sizes, strides and signals. */
#include "cases.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { GAP = 3, FRAME_OVERHEAD = 256, SIZES_MAX = 128 };

/* Every threshold is a power of two, or a frame less its overhead. */
static size_t list_sizes(size_t sizes[SIZES_MAX])
{
    size_t count = 0;
    for (size_t power = 1; power < now_playing.large; power *= 2) {
        const size_t frame = power == 64 * KIB ? 65 * KIB : power;
        for (size_t above = 0; above < 3; above++) {
            sizes[count++] = power - 1 + above;
            if (frame > FRAME_OVERHEAD && frame <= 65 * KIB)
                sizes[count++] = frame - FRAME_OVERHEAD - 1 + above;
        }
    }
    sizes[count++] = now_playing.large;
    return count;
}

static void every_size_arrives_and_comes_back(void)
{
    size_t sizes[SIZES_MAX];
    const size_t count = list_sizes(sizes);
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += sizes[i] + GAP;
    exposed memory = expose(now_playing.kind, total);
    unsigned char *expected = allocate(total);
    unsigned char *result = allocate(total);
    for (size_t i = 0, at = 0; i < count; at += sizes[i++] + GAP) {
        memcpy(expected + at, sample_bytes(i), sizes[i]);
        CHECK_OK(cp_put(memory.next, at, sample_bytes(i), sizes[i], 0));
    }
    flush_and_meet();
    CHECK_BYTES(memory.base, expected, total);

    cp_region *local;
    CHECK_OK(cp_region_register(here.device, result, total, nullptr, &local));
    for (size_t i = 0, at = 0; i < count; at += sizes[i++] + GAP)
        CHECK_OK(i % 2 ? cp_get(memory.next, at, result + at, sizes[i], 0)
                       : cp_rma_post(RMA(.kind = CP_GET, .remote = memory.next, .offset = at, .result = result + at,
                                         .size = sizes[i], .local_region = local)));
    CHECK_STATUS(cp_rma_flush_local(here.device, here.next), CP_OK);
    CHECK_BYTES(result, expected, total);
    CHECK_OK(cp_region_free(local));
    conceal(&memory);
    free(expected);
    free(result);
}

static void blocks_may_move_over_themselves(void)
{
    enum { SIZE = 48, SHIFT = 8, STRIDE = 64, BLOCKS = 4, ROOM = BLOCKS * STRIDE };
    exposed memory = expose(now_playing.kind, ROOM);
    unsigned char expected[ROOM];
    memcpy(expected, memcpy(memory.base, sample_bytes(0), ROOM), ROOM);
    for (size_t at = 0; at < ROOM; at += STRIDE)
        memmove(expected + at + SHIFT, expected + at, SIZE);
    CHECK_OK(cp_rma_post(&(cp_rma){CP_STRUCT(cp_rma), .kind = CP_PUT, .remote = memory.of[here.rank], .offset = SHIFT,
                                   .source = memory.base, .size = SIZE, .blocks = BLOCKS, .local_stride = STRIDE,
                                   .remote_stride = STRIDE}));
    flush_and_meet();
    CHECK_BYTES(memory.base, expected, ROOM);
    conceal(&memory);
}

static void strided_blocks_leave_their_gaps_alone(void)
{
    const size_t big = now_playing.large / 7;
    const struct {
        size_t size, blocks, local_stride, remote_stride;
    } shapes[] = {{1, 40, 2, 3},
                  {8, 30, 0, 24},
                  {13, 7, 50, 0},
                  {16, 9, 16, 16},
                  {17, 9, 18, 20},
                  {63, 9, 70, 64},
                  {0, 5, 4, 4},
                  {5, 1, 1, 1},
                  {3, big / 4, 4, 7},
                  {100, big / 100, 101, 300},
                  {big, 3, big + 1, big + 9}};
    const size_t room = 4 * big;
    exposed memory = expose(now_playing.kind, room);
    unsigned char *expected = allocate(room);
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        const size_t size = shapes[i].size;
        cp_rma rma = {CP_STRUCT(cp_rma),
                      .remote = memory.next,
                      .offset = 5,
                      .source = sample_bytes(i),
                      .size = size,
                      .blocks = shapes[i].blocks,
                      .local_stride = shapes[i].local_stride,
                      .remote_stride = shapes[i].remote_stride};
        unsigned char *result = allocate(room);
        unsigned char *expected_result = allocate(room);
        for (size_t block = 0; block < rma.blocks; block++) {
            const size_t local = block * (rma.local_stride ? rma.local_stride : size);
            memcpy(expected + 5 + block * (rma.remote_stride ? rma.remote_stride : size), sample_bytes(i) + local,
                   size);
            memcpy(expected_result + local, sample_bytes(i) + local, size);
        }
        CHECK_OK(cp_rma_post(&rma));
        flush_and_meet();
        CHECK_BYTES(memory.base, expected, room);
        rma.kind = CP_GET;
        rma.result = result;
        CHECK_OK(cp_rma_post(&rma));
        flush_and_meet();
        CHECK_BYTES(result, expected_result, room);
        free(result);
        free(expected_result);
    }
    conceal(&memory);
    free(expected);
}

typedef struct awaited_signal {
    _Atomic uint64_t *word;
    uint64_t value;
} awaited_signal;

static bool is_signalled(void *arg)
{
    const awaited_signal *awaited = arg;
    return atomic_load_explicit(awaited->word, memory_order_acquire) >= awaited->value;
}

static void await_signal(const exposed *signals, uint64_t value)
{
    CHECK_STATUS(cp_wait_until(here.device, is_signalled, &(awaited_signal){(void *)signals->base, value}, PATIENCE),
                 CP_OK);
}

static void a_signal_comes_after_its_data(void)
{
    const size_t sizes[] = {0, 8, 3000, now_playing.large / 7, now_playing.large};
    exposed memory = expose(now_playing.kind, now_playing.large);
    for (memory_kind kind = REGISTERED; kind <= ALLOCATED; kind++) {
        exposed signals = expose(kind, sizeof(uint64_t));
        for (uint64_t i = 0; i < LENGTH(sizes); i++) {
            const unsigned char *data = sample_bytes(2 * i + kind);
            const cp_op op = i % 2 ? CP_SUM : CP_REPLACE;
            CHECK_OK(cp_rma_post(RMA(.remote = memory.next, .source = data, .size = sizes[i], .blocks = i == 2 ? 2 : 1,
                                     .local_stride = 3001, .remote_stride = 3001,
                                     .signal = {signals.next, 0, op == CP_SUM ? 10 : 10 * (i + 1), op})));
            await_signal(&signals, 10 * (i + 1));
            if (i == 2)
                CHECK_BYTES(memory.base + 3001, data + 3001, sizes[i]);
            CHECK_BYTES(memory.base, data, sizes[i]);
            CHECK_BYTES(signals.base, &(uint64_t){10 * (i + 1)}, sizeof(uint64_t));
            flush_and_meet();
        }
        conceal(&signals);
    }
    conceal(&memory);
}

static void a_signal_and_a_completion_follow_all_blocks(void)
{
    enum { SIZE = 5, STRIDE = 8, BLOCKS_MAX = 2000 };
    static const size_t counts[] = {2, 3, 820, BLOCKS_MAX};
    exposed memory = expose(now_playing.kind, (size_t)BLOCKS_MAX * STRIDE);
    exposed signals = expose(now_playing.kind, sizeof(uint64_t));
    cp_completion *delivered;
    CHECK_OK(cp_counter_create(here.device, &delivered));
    for (uint64_t i = 0; i < LENGTH(counts); i++) {
        const unsigned char *data = sample_bytes(i);
        CHECK_OK(cp_rma_post(RMA(.remote = memory.next, .source = data, .size = SIZE, .blocks = counts[i],
                                 .remote_stride = STRIDE, .flags = CP_SIGNAL, .remote_completion = delivered,
                                 .signal = {signals.next, 0, 1, CP_SUM})));
        await_signal(&signals, i + 1);
        for (size_t block = 0; block < counts[i]; block++)
            CHECK_BYTES(memory.base + block * STRIDE, data + block * SIZE, SIZE);
        CHECK_OK(cp_counter_wait(delivered, i + 1, PATIENCE));
        flush_and_meet();
    }
    CHECK_EQUAL(cp_counter_value(delivered), LENGTH(counts));
    CHECK_OK(cp_completion_destroy(delivered));
    conceal(&signals);
    conceal(&memory);
}

/* shm's sleepers wake now and then anyway, so there the doorbell is the proof. */
static void a_signal_wakes_a_sleeping_target(void)
{
    const uint64_t last = UINT64_C(1) << 40;
    exposed signals = expose(now_playing.kind, sizeof(uint64_t));
    meet_aside();
    if (here.rank == here.ranks - 1) {
        const bool over_shm = reaches_by(here.previous, "shm");
        const uint64_t doorbells = over_shm ? statistic("shm_doorbells") : 0;
        cp_rma rma = {CP_STRUCT(cp_rma), .remote = signals.of[here.previous]};
        rma.signal.remote = rma.remote;
        for (const int64_t began = now(); over_shm && statistic("shm_doorbells") == doorbells;) {
            CHECK_COMPARE(now() - began, <, PATIENCE / 2);
            pause_for(3 * MILLISECOND);
            CHECK_OK(cp_rma_post(&rma));
        }
        pause_for(5 * MILLISECOND);
        rma.signal.value = last;
        CHECK_OK(cp_rma_post(&rma));
    }
    if (here.next == here.ranks - 1)
        await_signal(&signals, last);
    meet_aside();
    conceal(&signals);
}

void transfer_cases(void)
{
    ON_EACH_KIND(every_size_arrives_and_comes_back);
    ON_EACH_KIND(strided_blocks_leave_their_gaps_alone);
    ON_EACH_KIND(blocks_may_move_over_themselves);
    ON_EACH_KIND(a_signal_comes_after_its_data);
    ON_EACH_KIND(a_signal_and_a_completion_follow_all_blocks);
    if (!here.device_flags)
        ON_EACH_KIND(a_signal_wakes_a_sleeping_target);
}
