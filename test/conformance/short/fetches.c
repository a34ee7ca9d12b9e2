/* Small fetches with no completion need no operation object, and their answers share a queue with all others. */
#include "cases.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BRIEF_MAX = 128, BURST_MAX = 3 * BRIEF_MAX, WORDS = 4, PUT_SIZE = 24, UNTOUCHED = 0xa5 };

static const uint64_t one = 1;

static void post_additions(const exposed *memory, uint64_t *old, size_t count, unsigned flags)
{
    for (size_t i = 0; i < count; i++)
        CHECK_STATUS(cp_fetch_op(memory->next, 0, &one, &old[i], CP_UINT64, CP_SUM, flags), CP_POSTED);
}

static void check_count_up(const uint64_t *old, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(old[i], i);
}

/* The target stands still meanwhile. An operation object is charged to the backlog, and takes over 8 words. */
static void fetches_beyond_the_brief_ones_keep_their_order(void)
{
    exposed memory = expose(REGISTERED, WORD);
    uint64_t old[2 * BRIEF_MAX];
    meet_aside();
    if (here.rank == 0) {
        post_additions(&memory, old, BRIEF_MAX, CP_MORE);
        CHECK_COMPARE(statistic("backlog_bytes_peak"), <, 8 * WORD * BRIEF_MAX);
        post_additions(&memory, old + BRIEF_MAX, BRIEF_MAX, CP_MORE);
        CHECK_COMPARE(statistic("backlog_bytes_peak"), >, 8 * WORD * BRIEF_MAX);
        CHECK_EQUAL(statistic("outstanding"), LENGTH(old));
    }
    meet_aside();
    CHECK_STATUS(cp_rma_flush_local(here.device, here.next), CP_OK);
    CHECK_EQUAL(statistic("outstanding"), 0);
    check_count_up(old, here.rank == 0 ? LENGTH(old) : 0);
    conceal(&memory);
}

/* The target stands still until the origin is at its limit. */
static void brief_fetches_count_against_outstanding_reqs_limit(void)
{
    exposed memory = expose(REGISTERED, WORD);
    const size_t limit = parameter("outstanding_reqs_limit");
    uint64_t old[BRIEF_MAX];
    meet_aside();
    if (here.rank == 0) {
        post_additions(&memory, old, limit, CP_TRY | CP_MORE);
        CHECK_STATUS(cp_fetch_op(memory.next, 0, &one, &old[limit], CP_UINT64, CP_SUM, CP_TRY), CP_RETRY);
        CHECK_STATUS(cp_get(memory.next, 0, &old[limit], WORD, CP_TRY), CP_RETRY);
    }
    meet_aside();
    if (here.rank == 0)
        post_additions(&memory, old + limit, LENGTH(old) - limit, CP_MORE);
    conceal(&memory);
    CHECK_COMPARE(statistic("outstanding_peak"), <=, limit);
    check_count_up(old, here.rank == 0 ? LENGTH(old) : 0);
}

/* What the model's target has. Each put of a burst has a slot of its own, and nobody writes what gets read. */
typedef struct layout {
    uint64_t words[WORDS];
    unsigned char slots[BURST_MAX][PUT_SIZE];
    unsigned char constant[600 * KIB];
} layout;

typedef struct fetched {
    unsigned char *result;
    const void *expected; /* NULL if the result must stay untouched. */
    size_t size;
    uint64_t old[WORDS];
} fetched;

typedef struct model {
    tap_generator random;
    cp_remote *remote, *stale;
    cp_completion *ended;
    uint64_t completions;
    bool met_stale;
    layout *target;
    fetched fetches[BURST_MAX];
} model;

/* Those up to STALE_GET may be brief. */
typedef enum step_kind {
    WORD_GET,
    SMALL_GET,
    FETCH_ADD,
    FETCH_XOR,
    ATOMIC_READ,
    COMPARE_SWAP,
    STALE_GET,
    GET_WITH_COMPLETION,
    PUT_WITH_COMPLETION,
    LARGE_GET,
    STEP_KINDS
} step_kind;

static size_t below(model *state, size_t bound)
{
    return tap_random_below(&state->random, bound);
}

static cp_rma plan_get(model *state, step_kind kind, fetched *note)
{
    const size_t most = kind == LARGE_GET ? sizeof state->target->constant : 8 * KIB;
    const size_t size = kind == WORD_GET ? WORD : 1 + below(state, most >> below(state, 8));
    const size_t at = below(state, sizeof state->target->constant - size + 1);
    note->expected = kind == STALE_GET ? nullptr : state->target->constant + at;
    state->met_stale |= kind == STALE_GET;
    return (cp_rma){.kind = CP_GET,
                    .offset = offsetof(layout, constant) + at,
                    .size = size,
                    .local_completion = kind == GET_WITH_COMPLETION ? state->ended : nullptr};
}

static cp_rma plan_atomic(model *state, step_kind kind, fetched *note)
{
    const size_t first = below(state, WORDS);
    const size_t count = kind == FETCH_ADD || kind == COMPARE_SWAP ? 1 : WORDS - first;
    uint64_t *words = state->target->words + first;
    const unsigned char *source = sample_bytes(tap_random(&state->random));
    const void *compare = below(state, 2) ? (const void *)note->old : sample_bytes(0);
    note->expected = memcpy(note->old, words, count * WORD);
    for (size_t i = 0; i < count; i++) {
        uint64_t operand;
        memcpy(&operand, source + i * WORD, WORD);
        if (kind == FETCH_ADD)
            words[i] += operand;
        else if (kind == FETCH_XOR)
            words[i] ^= operand;
        else if (kind == COMPARE_SWAP && memcmp(compare, words, WORD) == 0)
            words[i] = operand;
    }
    return (cp_rma){.kind = kind == COMPARE_SWAP ? CP_COMPARE_SWAP : CP_ACCUMULATE,
                    .offset = first * WORD,
                    .source = source,
                    .size = count * WORD,
                    .type = CP_UINT64,
                    .op = kind == FETCH_ADD   ? CP_SUM
                          : kind == FETCH_XOR ? CP_XOR
                                              : CP_NO_OP,
                    .compare = compare};
}

static cp_rma plan_put(model *state, size_t slot)
{
    return (cp_rma){.offset = offsetof(layout, slots) + slot * PUT_SIZE,
                    .source = memcpy(state->target->slots[slot], sample_bytes(tap_random(&state->random)), PUT_SIZE),
                    .size = PUT_SIZE,
                    .remote_completion = state->ended};
}

static void step(model *state, step_kind kind, size_t index)
{
    fetched *note = &state->fetches[index];
    cp_rma rma = kind == PUT_WITH_COMPLETION                 ? plan_put(state, index)
                 : kind >= FETCH_ADD && kind <= COMPARE_SWAP ? plan_atomic(state, kind, note)
                                                             : plan_get(state, kind, note);
    note->size = rma.kind == CP_PUT ? 0 : rma.size;
    note->result = memset(allocate(note->size + 1), UNTOUCHED, note->size + 1);
    rma.struct_size = sizeof rma;
    rma.remote = kind == STALE_GET ? state->stale : state->remote;
    rma.result = note->result;
    rma.flags = (below(state, 4) ? CP_MORE : 0) | (below(state, 4) ? 0 : CP_TRY);
    cp_status status;
    while ((status = cp_rma_post(&rma)) == CP_RETRY)
        rma.flags = 0;
    CHECK_STATUS(status, CP_POSTED);
    state->completions += rma.local_completion || rma.remote_completion;
}

static void check_fetched(const fetched *note)
{
    if (note->expected)
        CHECK_BYTES(note->result, note->expected, note->size);
    for (size_t at = note->expected ? note->size : 0; at <= note->size; at++)
        CHECK_EQUAL(note->result[at], UNTOUCHED);
    free(note->result);
}

/* Brief fetches come first, since none is brief while another operation is under way. */
static void run_burst(model *state, size_t length)
{
    const size_t brief = below(state, length + 1);
    const bool has_stale = below(state, 4) == 0, polls = below(state, 2);
    state->met_stale = false;
    for (size_t i = 0; i < length; i++) {
        const step_kind kind = (step_kind)below(state, i < brief ? STALE_GET + 1 : STEP_KINDS);
        step(state, kind == STALE_GET && !has_stale ? WORD_GET : kind, i);
        if (polls && below(state, 4) == 0)
            CHECK_OK(cp_progress(here.device));
    }
    CHECK_STATUS(cp_rma_flush(here.device, below(state, 2) ? here.next : CP_ALL_RANKS),
                 state->met_stale ? CP_ERR_STALE : CP_OK);
    for (size_t i = 0; i < length; i++)
        check_fetched(&state->fetches[i]);
}

static void a_mix_of_brief_and_other_operations_agrees_with_a_model(void)
{
    enum { BURSTS = 40 };
    exposed freed = expose(REGISTERED, sizeof(layout));
    CHECK_OK(cp_region_free(freed.region));
    freed.region = nullptr;
    exposed memory = expose(REGISTERED, sizeof(layout));
    model *state = allocate(sizeof *state);
    state->random = tap_generator_for(200 + (uint64_t)here.rank + 2 * (uint64_t)here.device_flags);
    state->remote = memory.next;
    state->stale = freed.next;
    state->target = allocate(sizeof(layout));
    memcpy(state->target->constant, sample_bytes(0), sizeof state->target->constant);
    memcpy(memory.base, state->target, sizeof(layout));
    CHECK_OK(cp_counter_create(here.device, &state->ended));
    barrier();
    for (int burst = 0; burst < BURSTS; burst++)
        run_burst(state, burst % 4 ? 1 + below(state, 12) : BURST_MAX);
    CHECK_STATUS(cp_counter_wait(state->ended, state->completions, PATIENCE), CP_OK);
    CHECK_STATUS(cp_completion_destroy(state->ended), CP_OK);
    CHECK_EQUAL(statistic("outstanding"), 0);
    layout *actual = allocate(sizeof *actual);
    CHECK_OK(cp_get(memory.next, 0, actual, sizeof *actual, 0));
    conceal(&memory);
    CHECK_BYTES(actual, state->target, sizeof *actual);
    conceal(&freed);
    free(actual);
    free(state->target);
    free(state);
}

enum { THREADS = 3, ROUNDS = 20 };

static void *add_and_flush(void *memory)
{
    uint64_t last = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        uint64_t old[BRIEF_MAX / 2];
        memset(old, UNTOUCHED, sizeof old);
        post_additions(memory, old, LENGTH(old), round % 2 ? CP_MORE : 0);
        CHECK_STATUS(cp_rma_flush(here.device, round % 3 ? here.next : CP_ALL_RANKS), CP_OK);
        for (size_t i = 0; i < LENGTH(old); last = old[i++] + 1)
            CHECK(old[i] >= last && old[i] < LENGTH(old) * THREADS * ROUNDS);
    }
    return nullptr;
}

static void each_threads_flush_brings_its_own_answers(void)
{
    exposed memory = expose(REGISTERED, WORD);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], nullptr, add_and_flush, &memory), 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], nullptr), 0);
    barrier();
    CHECK_BYTES(memory.base, &(uint64_t){(uint64_t)BRIEF_MAX / 2 * THREADS * ROUNDS}, WORD);
    conceal(&memory);
}

void close_answers_unflushed_fetches(void)
{
    const exposed memory = expose(REGISTERED, WORD);
    uint64_t old[BRIEF_MAX / 2];
    post_additions(&memory, old, LENGTH(old), CP_MORE);
    close_device();
    check_count_up(old, LENGTH(old));
    free(memory.heap);
}

void fetch_cases(void)
{
    SHORT_CASE(fetches_beyond_the_brief_ones_keep_their_order);
    SHORT_CASE(a_mix_of_brief_and_other_operations_agrees_with_a_model);
    if (!here.device_flags)
        SHORT_CASE(each_threads_flush_brings_its_own_answers);
}

void cramped_fetch_cases(void)
{
    SHORT_CASE(brief_fetches_count_against_outstanding_reqs_limit);
    SHORT_CASE(a_mix_of_brief_and_other_operations_agrees_with_a_model);
}
