/* Bad operations and stale keys: errors at the origin that touch nothing. */
#include "cases.h"

#include <stdlib.h>
#include <string.h>

static void check_all_zero(const unsigned char *bytes, size_t size)
{
    CHECK_EQUAL(bytes[0], 0);
    CHECK_BYTES(bytes + 1, bytes, size - 1);
}

static void bad_operations_are_refused(void)
{
    enum { SIZE = 64 };
    exposed memory = expose(now_playing.kind, SIZE);
    cp_remote *remote = memory.next;
    const void *source = sample_bytes(0);
    unsigned char result[2 * SIZE] = {};
    cp_completion *foreign;
    CHECK_OK(cp_counter_create(here.aside, &foreign));
    const cp_rma bad[] = {
        {.size = SIZE + 1},
        {.offset = 1, .size = SIZE},
        {.offset = SIZE + 1},
        {.offset = UINT64_MAX, .size = 2},
        {.offset = UINT64_C(1) << 32, .size = 1},
        {.size = SIZE_MAX},
        {.kind = CP_GET, .offset = SIZE, .size = 1},
        {.size = 8, .blocks = 2, .remote_stride = SIZE - 7},
        {.size = 8, .blocks = 3, .remote_stride = UINT64_C(1) << 63},
        {.size = 2, .blocks = SIZE_MAX / 2 + 2},
        {.size = 8, .blocks = 2, .local_stride = 7},
        {.size = 8, .blocks = 2, .remote_stride = 7},
        {.kind = CP_COMPARE_SWAP + 1},
        {.flags = CP_SIGNAL},
        {.flags = CP_SIGNAL << 1},
        {.size = 8, .local_completion = foreign},
        {.size = 8, .remote_completion = foreign},
        {.size = 8, .local_region = memory.region},
        {.kind = CP_ACCUMULATE, .offset = 4, .size = 8, .type = CP_INT64},
        {.kind = CP_ACCUMULATE, .size = 6, .type = CP_INT32},
        {.kind = CP_ACCUMULATE, .size = 4, .blocks = 2, .remote_stride = 6, .type = CP_INT32},
        {.kind = CP_ACCUMULATE, .size = 8, .type = CP_DOUBLE + 1},
        {.kind = CP_ACCUMULATE, .size = 8, .op = CP_NO_OP + 1},
        {.kind = CP_COMPARE_SWAP, .size = 1},
        {.kind = CP_COMPARE_SWAP, .size = 2, .compare = result},
        {.size = 8, .signal = {remote, 4, 1, CP_SUM}},
        {.size = 8, .signal = {remote, SIZE, 1, CP_SUM}},
        {.size = 8, .signal = {remote, 8, 1, CP_MAX}},
        {.kind = CP_GET, .size = 8, .signal = {remote, 8, 1, CP_SUM}},
    };
    for (size_t i = 0; i < LENGTH(bad); i++) {
        cp_rma rma = bad[i];
        rma.struct_size = sizeof rma;
        rma.remote = remote;
        rma.source = source;
        rma.result = result;
        CHECK_THAT(cp_rma_post(&rma) == CP_ERR_ARGUMENT, "bad operation %zu was not refused", i);
    }
    if (here.ranks > 1)
        CHECK_STATUS(cp_rma_post(RMA(.remote = remote, .signal = {memory.of[here.rank], 0, 1, CP_SUM})),
                     CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_put(remote, SIZE - 7, source, 8, 0), CP_ERR_ARGUMENT);
    CHECK_CONTAINS(cp_last_error(), "8 bytes at offset 57 overflow a region of 64 bytes");
    CHECK_STATUS(cp_get(remote, UINT64_MAX - 3, result, 8, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_put(remote, 0, nullptr, 8, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_get(remote, 0, nullptr, 8, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_put(nullptr, 0, source, 8, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_fetch_op(remote, SIZE, source, result, CP_INT64, CP_SUM, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_fetch_op(remote, 4, source, result, CP_INT64, CP_SUM, 0), CP_ERR_ARGUMENT);
    CHECK_CONTAINS(cp_last_error(), "misaligned");
    CHECK_STATUS(cp_compare_swap(remote, 1, result, source, result, CP_INT16, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_rma_post(nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_rma_flush(here.device, here.ranks), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_rma_flush_local(here.device, -2), CP_ERR_ARGUMENT);
    flush_and_meet();
    check_all_zero(memory.base, SIZE);
    check_all_zero(result, sizeof result);
    CHECK_STATUS(cp_completion_destroy(foreign), CP_OK);
    conceal(&memory);
}

static void alignment_is_that_of_the_targets_address(void)
{
    uint64_t words[3] = {};
    cp_region *region;
    CHECK_OK(cp_region_register(here.device, (char *)words + 3, 16, nullptr, &region));
    exposed memory = expose_region(region);
    const uint64_t one = 1;
    CHECK_STATUS(cp_fetch_op(memory.next, 0, &one, nullptr, CP_UINT64, CP_SUM, 0), CP_ERR_ARGUMENT);
    CHECK_OK(cp_fetch_op(memory.next, 5, &one, nullptr, CP_UINT64, CP_SUM, 0));
    conceal(&memory);
    CHECK_BYTES(words, ((uint64_t[]){0, 1, 0}), sizeof words);
}

static void check_is_stale(cp_rma rma, cp_completion *queue)
{
    rma.struct_size = sizeof rma;
    rma.remote_completion = queue;
    const cp_status status = cp_rma_post(&rma);
    if (status == CP_POSTED && queue) {
        cp_event event;
        CHECK_OK(cp_queue_wait(queue, &event, PATIENCE));
        CHECK_EQUAL(event.status, CP_ERR_STALE);
    }
    CHECK_STATUS(status < 0 ? status : cp_rma_flush(here.device, queue ? here.next : CP_ALL_RANKS), CP_ERR_STALE);
    CHECK_STATUS(cp_rma_flush(here.device, here.next), CP_OK);
}

/* A new region takes the old one's place in the table, and its memory if that was registered. */
static void a_stale_key_touches_nothing(void)
{
    const size_t size = now_playing.large;
    exposed old = expose(now_playing.kind, size);
    CHECK_OK(cp_region_free(old.region));
    CHECK_OK(old.heap ? cp_region_register(here.device, old.heap, size, nullptr, &old.region)
                      : cp_region_allocate(here.device, size, nullptr, &old.region));
    exposed fresh = expose_region(old.region);
    old.region = nullptr;
    const void *source = sample_bytes(0);
    unsigned char *result = memcpy(allocate(size), source, size);
    const cp_rma operations[] = {
        {.size = 8},
        {.size = size / 7},
        {.size = size},
        {.size = 8, .blocks = 3, .remote_stride = 16},
        {.size = 8, .signal = {fresh.next, 0, 1, CP_SUM}},
        {.size = size, .signal = {fresh.next, 0, 1, CP_SUM}},
        {.kind = CP_GET, .result = result, .size = 8},
        {.kind = CP_GET, .result = result, .size = size / 7},
        {.kind = CP_GET, .result = result, .size = size},
        {.kind = CP_ACCUMULATE, .size = 8},
        {.kind = CP_ACCUMULATE, .result = result, .size = 8},
        {.kind = CP_COMPARE_SWAP, .result = result, .size = 1, .compare = ""},
    };
    cp_completion *queue;
    CHECK_OK(cp_queue_create(here.device, &queue));
    for (size_t i = 0; i < 2 * LENGTH(operations); i++) {
        cp_rma rma = operations[i / 2];
        rma.remote = old.next;
        rma.source = source;
        check_is_stale(rma, i % 2 ? queue : nullptr);
    }
    check_is_stale((cp_rma){.remote = fresh.next, .signal = {old.next, 0, 1, CP_SUM}}, queue);
    const cp_status statuses[] = {cp_put(old.next, 0, source, 8, 0), cp_get(old.next, 0, result, 8, 0),
                                  cp_fetch_op(old.next, 0, source, result, CP_INT64, CP_SUM, 0)};
    const bool is_mapped = cp_remote_pointer(old.next);
    for (size_t i = 0; i < LENGTH(statuses); i++)
        CHECK_EQUAL(statuses[i] == CP_ERR_STALE, is_mapped);
    CHECK_STATUS(cp_rma_flush(here.device, here.next), is_mapped ? CP_OK : CP_ERR_STALE);
    flush_and_meet();
    check_all_zero(fresh.base, size);
    CHECK_BYTES(result, source, size);
    CHECK_STATUS(cp_completion_destroy(queue), CP_OK);
    conceal(&fresh);
    conceal(&old);
    free(result);
}

static void a_key_may_be_stale_before_it_is_opened(void)
{
    exposed memory = expose(now_playing.kind, 8);
    char keys[RANKS_MAX][CP_KEY_MAX] = {{0}};
    size_t size;
    const uint64_t refused = statistic("rma_refused");
    CHECK_OK(cp_region_key(memory.region, keys[here.rank], &size));
    conceal(&memory);
    CHECK_OK(cp_allgather(here.device, keys[here.rank], keys, sizeof *keys));
    const uint64_t emulated = statistic("rma_emulated");
    cp_remote *remote;
    const cp_status status = cp_remote_open(here.device, keys[here.next], CP_KEY_MAX, &remote);
    CHECK(status == CP_OK || status == CP_ERR_STALE);
    if (status == CP_OK)
        check_is_stale((cp_rma){.remote = remote, .source = keys, .size = 8}, nullptr);
    CHECK_OK(cp_remote_close(remote));
    flush_and_meet();
    CHECK_EQUAL(sum_aside(statistic("rma_refused") - refused), sum_aside(statistic("rma_emulated") - emulated));
}

void error_cases(void)
{
    ON_EACH_KIND(bad_operations_are_refused);
    ONCE(alignment_is_that_of_the_targets_address);
    ON_EACH_KIND(a_stale_key_touches_nothing);
    ON_EACH_KIND(a_key_may_be_stale_before_it_is_opened);
}
