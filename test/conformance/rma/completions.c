/* Completions, flags, flushes, callbacks and closing. */
#include "cases.h"

#include <stdlib.h>
#include <string.h>

typedef struct tracked {
    uint64_t local, remote;
    size_t size;
    unsigned char *buffer;
} tracked;

static tracked *checked(const cp_event *event)
{
    tracked *operation = event->context;
    CHECK_EQUAL(event->status, CP_OK);
    CHECK_EQUAL(event->rank, here.next);
    CHECK_EQUAL(event->size, operation->size);
    return operation;
}

static void spoil_buffer(const cp_event *event, void *)
{
    tracked *operation = checked(event);
    CHECK_EQUAL(operation->remote, 0);
    operation->local++;
    memset(operation->buffer, 0, operation->size);
}

static void note_remote(const cp_event *event, void *)
{
    checked(event)->remote++;
}

/* Nothing is flushed before the target looks. A put that has only a remote completion goes just ahead. */
static void check_completions(const exposed *memory, cp_rma rma, uint64_t variant)
{
    tracked ahead = {.size = 0};
    tracked put = {.size = rma.size, .buffer = memcpy(allocate(rma.size), sample_bytes(variant), rma.size)};
    CHECK_STATUS(cp_rma_post(RMA(.remote = rma.remote, .flags = CP_SIGNAL, .remote_completion = rma.remote_completion,
                                 .context = &ahead)),
                 CP_POSTED);
    rma.source = put.buffer;
    rma.context = &put;
    const cp_status status = cp_rma_post(&rma);
    CHECK(status == CP_POSTED || (status == CP_OK && !(rma.flags & CP_SIGNAL)));
    CHECK_EQUAL(put.local + put.remote, 0);
    await_count(&ahead.remote, 1);
    await_count(&put.remote, status == CP_POSTED);
    CHECK_OK(cp_barrier(here.device));
    CHECK_BYTES(memory->base, sample_bytes(variant), rma.size);
    flush_and_meet();
    CHECK_EQUAL(put.local, status == CP_POSTED);
    CHECK_EQUAL(put.remote, status == CP_POSTED);
    free(put.buffer);
}

static void the_local_completion_frees_and_the_remote_one_shows(void)
{
    const size_t sizes[] = {8, now_playing.large / 7, now_playing.large};
    exposed memory = expose(now_playing.kind, now_playing.large);
    exposed signals = expose(REGISTERED, sizeof(uint64_t));
    cp_rma rma = {CP_STRUCT(cp_rma), .remote = memory.next};
    CHECK_OK(cp_callback_create(here.device, spoil_buffer, nullptr, &rma.local_completion));
    CHECK_OK(cp_callback_create(here.device, note_remote, nullptr, &rma.remote_completion));
    for (size_t i = 0; i < 3 * LENGTH(sizes); i++) {
        rma.size = sizes[i / 3];
        rma.flags = i % 3 == 1 ? CP_SIGNAL : 0;
        rma.signal.remote = i % 3 == 2 ? signals.next : nullptr;
        check_completions(&memory, rma, i);
    }
    CHECK_STATUS(cp_completion_destroy(rma.local_completion), CP_OK);
    CHECK_STATUS(cp_completion_destroy(rma.remote_completion), CP_OK);
    conceal(&signals);
    conceal(&memory);
}

static void a_get_outlives_its_remote_and_ends_in_a_queue(void)
{
    const size_t sizes[] = {8, now_playing.large};
    exposed memory = expose(now_playing.kind, now_playing.large);
    memcpy(memory.base, sample_bytes(0), now_playing.large);
    CHECK_OK(cp_barrier(here.device));
    cp_completion *queue;
    CHECK_OK(cp_queue_create(here.device, &queue));
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        void *result = allocate(sizes[i]);
        CHECK_STATUS(cp_rma_post(RMA(.kind = CP_GET, .flags = CP_SIGNAL, .remote = memory.next, .result = result,
                                     .size = sizes[i], .local_completion = queue, .context = result)),
                     CP_POSTED);
    }
    CHECK_STATUS(cp_completion_destroy(queue), CP_ERR_STATE);
    CHECK_OK(cp_remote_close(memory.next));
    memory.of[here.next] = nullptr;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        cp_event event;
        CHECK_STATUS(cp_queue_wait(queue, &event, PATIENCE), CP_OK);
        CHECK_EQUAL(event.status, CP_OK);
        CHECK_BYTES(event.context, sample_bytes(0), event.size);
        free(event.context);
    }
    CHECK_STATUS(cp_completion_destroy(queue), CP_OK);
    conceal(&memory);
}

static void a_local_flush_frees_the_source(void)
{
    const size_t size = now_playing.large;
    exposed memory = expose(now_playing.kind, size);
    unsigned char *source = memcpy(allocate(size), sample_bytes(0), size);
    CHECK_OK(cp_put(memory.next, 0, source, size, 0));
    CHECK_STATUS(cp_rma_flush_local(here.device, CP_ALL_RANKS), CP_OK);
    explicit_bzero(source, size);
    flush_and_meet();
    CHECK_BYTES(memory.base, sample_bytes(0), size);
    conceal(&memory);
    free(source);
}

/* Rank 0 is the origin, and the last rank stands still. */
static void a_stalled_target_gives_retry_and_holds_up_no_other(void)
{
    const uint64_t one = 1;
    const int stalled = here.ranks - 1;
    exposed memory = expose(REGISTERED, sizeof one);
    uint64_t accepted = 0;
    uint64_t fetched = 0;
    meet_aside();
    if (here.rank == 0) {
        cp_status status;
        while ((status = cp_fetch_op(memory.of[stalled], 0, &one, nullptr, CP_UINT64, CP_SUM, CP_TRY | CP_MORE)) ==
               CP_OK)
            CHECK_COMPARE(++accepted, <, 64 * MIB);
        CHECK_STATUS(status, CP_RETRY);
        CHECK_STATUS(cp_fetch_op(memory.of[stalled], 0, &one, &fetched, CP_UINT64, CP_SUM, CP_TRY), CP_RETRY);
        CHECK_OK(cp_put(memory.of[1], 0, &one, sizeof one, 0));
        CHECK_STATUS(cp_rma_flush(here.device, 1), CP_OK);
    }
    if (here.rank == 1)
        await_count((const uint64_t *)(void *)memory.base, 1);
    const int pair[] = {0, 1};
    cp_group *group;
    CHECK_OK(cp_group_create(here.device, pair, 2, &group));
    if (here.rank < 2)
        CHECK_OK(cp_group_barrier(group));
    CHECK_OK(cp_group_free(group));
    accepted = sum_aside(accepted);
    flush_and_meet();
    if (here.rank == stalled)
        CHECK_BYTES(memory.base, &accepted, sizeof accepted);
    CHECK_EQUAL(fetched, 0);
    conceal(&memory);
}

static void cp_more_batches_and_strands_nothing(void)
{
    enum { ADDITIONS = 20 };
    const uint64_t one = 1;
    exposed memory = expose(REGISTERED, sizeof one);
    const uint64_t frames = statistic("frames_sent");
    for (int i = 0; i < ADDITIONS; i++)
        CHECK_STATUS(cp_fetch_op(memory.next, 0, &one, nullptr, CP_UINT64, CP_SUM, CP_MORE), CP_OK);
    CHECK_COMPARE(statistic("frames_sent") - frames, <, ADDITIONS / 2);
    CHECK_OK(cp_flush(here.device));
    await_count((const uint64_t *)(void *)memory.base, ADDITIONS);
    conceal(&memory);
}

typedef struct relay {
    cp_rma rma;
    uint64_t legs, fetched;
    bool due;
} relay;

enum { LEGS = 20 };

static bool run_next_leg(void *arg)
{
    relay *chain = arg;
    if (chain->due) {
        const cp_status status = cp_rma_post(&chain->rma);
        CHECK(status == CP_POSTED || status == CP_RETRY);
        chain->due = status == CP_RETRY;
    }
    return chain->legs == LEGS;
}

static void end_leg(const cp_event *event, void *arg)
{
    relay *chain = arg;
    CHECK_EQUAL(event->status, CP_OK);
    CHECK_EQUAL(chain->fetched, chain->legs);
    CHECK_STATUS(cp_rma_flush(here.device, CP_ALL_RANKS), CP_ERR_STATE);
    chain->due = ++chain->legs < LEGS;
    run_next_leg(chain);
}

static void a_callback_may_post_but_not_flush(void)
{
    const uint64_t one = 1;
    exposed memory = expose(now_playing.kind, sizeof one);
    relay chain = {.rma = {CP_STRUCT(cp_rma), .kind = CP_ACCUMULATE, .flags = CP_SIGNAL, .remote = memory.next,
                           .source = &one, .result = &chain.fetched, .size = sizeof one, .type = CP_UINT64},
                   .due = true};
    CHECK_OK(cp_callback_create(here.device, end_leg, &chain, &chain.rma.remote_completion));
    CHECK_STATUS(cp_wait_until(here.device, run_next_leg, &chain, PATIENCE), CP_OK);
    conceal(&memory);
}

static bool try_to_free(void *region)
{
    if (statistic("rma_served") == *(const uint64_t *)cp_region_base(region))
        return false;
    CHECK_STATUS(cp_region_free(region), CP_RETRY);
    return true;
}

/* The target's count of operations served lies in the region's first word, ahead of what the origin gets. */
static void freeing_waits_for_a_large_get(void)
{
    const size_t size = now_playing.large;
    const int target = here.ranks - 1;
    exposed memory = expose(REGISTERED, sizeof(uint64_t) + size);
    unsigned char *result = allocate(size);
    memcpy(memory.base, &(uint64_t){statistic("rma_served")}, sizeof(uint64_t));
    memcpy(memory.base + sizeof(uint64_t), sample_bytes(0), size);
    meet_aside();
    const uint64_t transfers = statistic("rma_transfers");
    if (here.next == target)
        CHECK_OK(cp_get(memory.next, sizeof(uint64_t), result, size, 0));
    if (sum_aside(statistic("rma_transfers") - transfers)) {
        if (here.rank == target)
            CHECK_OK(cp_wait_until(here.device, try_to_free, memory.region, PATIENCE));
        meet_aside();
        if (here.rank == target) {
            CHECK_STATUS(cp_region_free(memory.region), CP_OK);
            memory.region = nullptr;
            explicit_bzero(memory.base, size);
        }
    }
    conceal(&memory);
    if (here.next == target)
        CHECK_BYTES(result, sample_bytes(0), size);
    free(result);
}

static void count_event(const cp_event *event, void *count)
{
    CHECK_EQUAL(event->status, CP_OK);
    ++*(uint64_t *)count;
}

void close_completes_unflushed_operations(void)
{
    const size_t size = now_playing.large;
    exposed memory = expose(REGISTERED, 3 * size);
    const exposed allocated = expose(ALLOCATED, size);
    unsigned char *result = allocate(size);
    uint64_t ended = 0;
    cp_completion *callback;
    CHECK_OK(cp_callback_create(here.device, count_event, &ended, &callback));
    memcpy(allocated.base, sample_bytes(1), size);
    CHECK_OK(cp_barrier(here.device));
    CHECK_OK(cp_rma_post(RMA(.kind = CP_GET, .flags = CP_SIGNAL, .remote = allocated.next, .result = result,
                             .size = size, .local_completion = callback)));
    CHECK_OK(cp_rma_post(RMA(.flags = CP_SIGNAL, .remote = memory.next, .source = sample_bytes(0), .size = size,
                             .remote_completion = callback)));
    CHECK_OK(cp_put(memory.next, size, sample_bytes(0) + size, size, 0));
    CHECK_OK(cp_put(memory.next, 2 * size, sample_bytes(0) + 2 * size, 8, CP_MORE));
    close_device();
    CHECK_EQUAL(ended, 2);
    CHECK_BYTES(memory.base, sample_bytes(0), 2 * size + 8);
    CHECK_BYTES(result, sample_bytes(1), size);
    free(memory.heap);
    free(result);
}

void completion_cases(void)
{
    ON_EACH_KIND(the_local_completion_frees_and_the_remote_one_shows);
    ON_EACH_KIND(a_get_outlives_its_remote_and_ends_in_a_queue);
    ONCE(a_local_flush_frees_the_source);
    ON_EACH_KIND(a_callback_may_post_but_not_flush);
    if (here.device_flags)
        return; /* With the smallest queues, a post may need progress to leave. */
    ONCE(cp_more_batches_and_strands_nothing);
    if (here.ranks > 1)
        ONCE(freeing_waits_for_a_large_get);
    if (here.ranks > 2)
        ONCE(a_stalled_target_gives_retry_and_holds_up_no_other);
}
