/* Random operations against a sequential model. Each origin has a slice of its own in every rank's region. */
#include "cases.h"

#include <stdlib.h>
#include <string.h>

enum { STEPS = 200, PENDING_MAX = 16, WORD = sizeof(uint64_t) };

typedef struct pending {
    size_t start, end;
    bool is_atomic;
    unsigned char *result, *expected;
    size_t result_size;
} pending;

typedef struct slice {
    unsigned char *model;
    pending operations[PENDING_MAX];
    size_t count;
} slice;

static void check_results(slice *target)
{
    for (; target->count; target->count--) {
        const pending *done = &target->operations[target->count - 1];
        CHECK_BYTES(done->result, done->expected, done->result_size);
        free(done->result);
        free(done->expected);
    }
}

/* Only atomics keep their order without a flush between them. */
static bool must_flush(const slice *target, const pending *next)
{
    for (size_t i = 0; i < target->count; i++) {
        const pending *earlier = &target->operations[i];
        if (earlier->start < next->end && next->start < earlier->end && !(earlier->is_atomic && next->is_atomic))
            return true;
    }
    return target->count == PENDING_MAX;
}

static cp_rma random_operation(tap_generator *random, size_t room)
{
    static const cp_op ops[] = {CP_SUM, CP_XOR, CP_REPLACE};
    cp_rma rma = {CP_STRUCT(cp_rma), .type = CP_UINT64, .blocks = 1, .size = WORD};
    rma.kind = (cp_rma_kind)tap_random_below(random, CP_COMPARE_SWAP + 1);
    rma.op = ops[tap_random_below(random, LENGTH(ops))];
    rma.flags = tap_random_below(random, 2) ? CP_MORE : 0;
    rma.source = sample_bytes(tap_random(random));
    const size_t unit = rma.kind <= CP_GET ? 1 : WORD;
    if (rma.kind != CP_COMPARE_SWAP) {
        rma.blocks = tap_random_below(random, 4) ? 1 : 3;
        const size_t limit = (room / rma.blocks - WORD) / unit / unit >> tap_random_below(random, 16);
        rma.size = unit * (1 + tap_random_below(random, limit + 1) * 99 / 100);
    }
    rma.remote_stride = rma.size + unit;
    rma.offset = unit * tap_random_below(random, (room - rma.blocks * rma.remote_stride) / unit + 1);
    return rma;
}

static void run_on_model(const cp_rma *rma, unsigned char *model, unsigned char *old)
{
    for (size_t block = 0; block < rma->blocks; block++) {
        unsigned char *there = model + rma->offset + block * rma->remote_stride;
        const unsigned char *source = (const unsigned char *)rma->source + block * rma->size;
        memcpy(old + block * rma->size, there, rma->size);
        if (rma->kind == CP_PUT || (rma->kind == CP_COMPARE_SWAP && memcmp(there, rma->compare, WORD) == 0))
            memcpy(there, source, rma->size);
        for (size_t at = 0; rma->kind == CP_ACCUMULATE && at < rma->size; at += WORD) {
            uint64_t word;
            uint64_t operand;
            memcpy(&word, there + at, WORD);
            memcpy(&operand, source + at, WORD);
            word = rma->op == CP_SUM ? word + operand : rma->op == CP_XOR ? word ^ operand : operand;
            memcpy(there + at, &word, WORD);
        }
    }
}

static void step(tap_generator *random, slice *target, cp_remote *remote, size_t room)
{
    cp_rma rma = random_operation(random, room);
    pending next = {
        .start = rma.offset, .end = rma.offset + rma.blocks * rma.remote_stride, .is_atomic = rma.kind > CP_GET};
    if (must_flush(target, &next)) {
        CHECK_STATUS(cp_rma_flush(here.device, tap_random_below(random, 4) ? cp_remote_rank(remote) : CP_ALL_RANKS),
                     CP_OK);
        check_results(target);
    }
    if (rma.kind != CP_PUT && (rma.kind != CP_ACCUMULATE || tap_random_below(random, 2)))
        next.result_size = rma.size * rma.blocks;
    next.result = allocate(next.result_size);
    next.expected = allocate(rma.size * rma.blocks);
    rma.result = next.result_size ? next.result : nullptr;
    rma.compare = tap_random_below(random, 2) ? next.expected : sample_bytes(0); /* The old value, or another. */
    run_on_model(&rma, target->model, next.expected);
    target->operations[target->count++] = next;
    rma.remote = remote;
    rma.offset += (size_t)here.rank * room;
    CHECK_OK(cp_rma_post(&rma));
}

static void random_operations_agree_with_a_model(void)
{
    const size_t room = now_playing.large * 3 / 2;
    exposed memory = expose(now_playing.kind, (size_t)here.ranks * room);
    tap_generator random = tap_generator_for(100 + 2 * (uint64_t)here.rank + now_playing.kind);
    slice slices[RANKS_MAX];
    for (size_t rank = 0; rank < RANKS_MAX; rank++)
        slices[rank] = (slice){.model = allocate(rank < (size_t)here.ranks ? room : 0)};
    for (int i = 0; i < STEPS; i++) {
        const uint64_t rank = tap_random_below(&random, (uint64_t)here.ranks);
        step(&random, &slices[rank], memory.of[rank], room);
    }
    CHECK_STATUS(cp_rma_flush(here.device, CP_ALL_RANKS), CP_OK);
    unsigned char *actual = allocate(room);
    for (int rank = 0; rank < RANKS_MAX; rank++) {
        check_results(&slices[rank]);
        if (rank < here.ranks) {
            CHECK_OK(cp_get(memory.of[rank], (size_t)here.rank * room, actual, room, 0));
            CHECK_OK(cp_rma_flush(here.device, rank));
            CHECK_BYTES(actual, slices[rank].model, room);
        }
        free(slices[rank].model);
    }
    conceal(&memory);
    free(actual);
}

void model_cases(void)
{
    ON_EACH_KIND(random_operations_agree_with_a_model);
}
