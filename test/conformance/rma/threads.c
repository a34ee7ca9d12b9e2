/* Several threads that post, flush, and make regions and remotes on one device. */
#include "cases.h"

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 3, ROUNDS = 12 };

typedef struct worker {
    pthread_t thread;
    const exposed *memory;
    size_t index;
} worker;

static void open_and_close_a_region(void *base, size_t size)
{
    cp_region *region;
    cp_remote *remote;
    char key[CP_KEY_MAX];
    CHECK_OK(cp_region_register(here.device, base, size, nullptr, &region));
    CHECK_OK(cp_region_key(region, key, &size));
    CHECK_OK(cp_remote_open(here.device, key, size, &remote));
    CHECK_OK(cp_region_free(region));
    CHECK_OK(cp_remote_close(remote));
}

static void *work(void *arg)
{
    const worker *self = arg;
    const uint64_t one = 1;
    const size_t offset = sizeof one + self->index * now_playing.large;
    unsigned char *result = allocate(now_playing.large);
    for (size_t round = 0; round < ROUNDS; round++) {
        const size_t size = now_playing.large >> round % 4 * 5;
        const unsigned char *source = sample_bytes(round * THREADS + self->index);
        CHECK_OK(cp_put(self->memory->next, offset, source, size, CP_MORE));
        for (int rank = 0; rank < here.ranks; rank++)
            CHECK_OK(cp_fetch_op(self->memory->of[rank], 0, &one, nullptr, CP_UINT64, CP_SUM, 0));
        CHECK_STATUS(cp_rma_flush(here.device, round % 3 ? CP_ALL_RANKS : here.next), CP_OK);
        CHECK_OK(cp_get(self->memory->next, offset, result, size, 0));
        open_and_close_a_region(result, size);
        CHECK_STATUS(cp_rma_flush_local(here.device, round % 2 ? CP_ALL_RANKS : here.next), CP_OK);
        CHECK_BYTES(result, source, size);
    }
    free(result);
    return nullptr;
}

static void threads_share_a_device(void)
{
    exposed memory = expose(now_playing.kind, sizeof(uint64_t) + THREADS * now_playing.large);
    worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){.memory = &memory, .index = i};
        CHECK_EQUAL(pthread_create(&workers[i].thread, nullptr, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(workers[i].thread, nullptr), 0);
    flush_and_meet();
    CHECK_BYTES(memory.base, &(uint64_t){(uint64_t)here.ranks * THREADS * ROUNDS}, sizeof(uint64_t));
    conceal(&memory);
}

void thread_cases(void)
{
    ON_EACH_KIND(threads_share_a_device);
}
