/* Atomic operations, and what a flush orders. */
#include "cases.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { TYPES = CP_DOUBLE + 1, OPS = CP_NO_OP + 1, ELEMENTS = 3, SLOT = 32 };

static const size_t widths[TYPES] = {1, 1, 2, 2, 4, 4, 8, 8, sizeof(float), sizeof(double)};

/* Unsigned types hold these wrapped, so that they tell signed comparison from unsigned. */
static const int64_t initial[ELEMENTS] = {6, -3, 100};
static const int64_t operands[ELEMENTS] = {11, 5, -100};

static void store(unsigned char *at, cp_type type, int64_t value)
{
    const union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f;
        double d;
    } forms[] = {{.u8 = (uint8_t)value},   {.u16 = (uint16_t)value}, {.u32 = (uint32_t)value},
                 {.u64 = (uint64_t)value}, {.f = (float)value},      {.d = (double)value}};
    memcpy(at, &forms[type < CP_FLOAT ? type / 2 : type - CP_FLOAT + 4], widths[type]);
}

static int64_t outcome(cp_type type, cp_op op, int64_t a, int64_t b)
{
    const bool is_less = type < CP_FLOAT && type % 2 ? (uint64_t)a < (uint64_t)b : a < b;
    const int64_t by_op[OPS] = {a + b, a * b, is_less ? a : b, is_less ? b : a, a & b, a | b, a ^ b, b, a};
    return by_op[op];
}

static bool exists(cp_type type, cp_op op)
{
    return type < CP_FLOAT || op < CP_AND || op > CP_XOR;
}

/* The caller's elements lie one byte off their alignment. */
static void check_every_operation(bool fetching)
{
    unsigned char before[TYPES][OPS][SLOT] = {{{0}}};
    unsigned char after[TYPES][OPS][SLOT] = {{{0}}};
    alignas(8) unsigned char sources[TYPES][OPS][SLOT];
    alignas(8) unsigned char results[TYPES][OPS][SLOT] = {{{0}}};
    for (cp_type type = CP_INT8; type <= CP_DOUBLE; type++)
        for (cp_op op = CP_SUM; op <= CP_NO_OP; op++)
            for (size_t i = 0; i < ELEMENTS && exists(type, op); i++) {
                store(before[type][op] + i * widths[type], type, initial[i]);
                store(after[type][op] + i * widths[type], type, outcome(type, op, initial[i], operands[i]));
                store(sources[type][op] + 1 + i * widths[type], type, operands[i]);
            }
    exposed memory = expose(now_playing.kind, sizeof before);
    memcpy(memory.base, before, sizeof before);
    CHECK_OK(cp_barrier(here.device));
    for (cp_type type = CP_INT8; type <= CP_DOUBLE; type++)
        for (cp_op op = CP_SUM; op <= CP_NO_OP; op++) {
            const cp_status status = cp_rma_post(RMA(.kind = CP_ACCUMULATE, .flags = CP_MORE, .remote = memory.next,
                                                     .offset = (uint64_t)(type * OPS + op) * SLOT,
                                                     .source = op == CP_NO_OP ? nullptr : sources[type][op] + 1,
                                                     .result = fetching ? results[type][op] + 1 : nullptr,
                                                     .size = ELEMENTS * widths[type], .type = type, .op = op));
            CHECK_EQUAL(status < 0 ? status : CP_OK,
                        exists(type, op) && (fetching || op != CP_NO_OP) ? CP_OK : CP_ERR_ARGUMENT);
        }
    flush_and_meet();
    CHECK_BYTES(memory.base, after, sizeof after);
    if (fetching)
        CHECK_BYTES((unsigned char *)results + 1, before, sizeof before - 1);
    conceal(&memory);
}

static void every_operation_on_every_type(void)
{
    check_every_operation(true);
    check_every_operation(false);
}

static void compare_swap_swaps_only_on_a_match(void)
{
    exposed memory = expose(now_playing.kind, sizeof(uint64_t[TYPES]));
    unsigned char values[TYPES][3][8] = {{{0}}};
    unsigned char results[TYPES][3][8] = {{{0}}};
    for (cp_type type = CP_INT8; type <= CP_DOUBLE; type++) {
        unsigned char (*value)[8] = values[type];
        const uint64_t offset = type * sizeof(uint64_t);
        store(value[1], type, -5);
        store(value[2], type, 9);
        CHECK_OK(cp_compare_swap(memory.next, offset, value[0], value[1], results[type][0], type, 0));
        CHECK_OK(cp_compare_swap(memory.next, offset, value[0], value[2], results[type][1], type, 0));
        CHECK_OK(cp_compare_swap(memory.next, offset, value[1], value[2], results[type][2], type, 0));
    }
    flush_and_meet();
    for (cp_type type = CP_INT8; type <= CP_DOUBLE; type++) {
        CHECK_BYTES(results[type][0], values[type][0], 8);
        CHECK_BYTES(results[type][1], values[type][1], 8);
        CHECK_BYTES(results[type][2], values[type][1], 8);
        CHECK_BYTES(memory.base + type * sizeof(uint64_t), values[type][2], 8);
    }
    conceal(&memory);
}

/* Each takes several records, and the small one must not overtake them. */
static void long_strided_atomics_keep_their_order(void)
{
    const size_t count = now_playing.large / 28;
    const size_t size = count * sizeof(uint32_t);
    exposed memory = expose(now_playing.kind, 2 * size + sizeof(uint32_t));
    uint32_t *source = allocate(2 * size);
    uint32_t *result = allocate(2 * size);
    for (size_t i = 0; i < 2 * count; i++)
        source[i] = (uint32_t)i;
    cp_rma rma = {CP_STRUCT(cp_rma),
                  .kind = CP_ACCUMULATE,
                  .remote = memory.next,
                  .source = source,
                  .size = size,
                  .blocks = 2,
                  .remote_stride = size + sizeof(uint32_t),
                  .type = CP_UINT32,
                  .op = CP_REPLACE};
    CHECK_OK(cp_rma_post(&rma));
    rma.op = CP_SUM;
    rma.result = result;
    CHECK_OK(cp_rma_post(&rma));
    CHECK_OK(cp_fetch_op(memory.next, 2 * size, &source[3], nullptr, CP_UINT32, CP_PROD, 0));
    flush_and_meet();
    CHECK_BYTES(result, source, 2 * size);
    const uint32_t *words = (void *)memory.base;
    CHECK_EQUAL(words[count], 0);
    for (size_t i = 0; i < 2 * count; i++)
        CHECK_EQUAL(words[i + (i >= count)], (i == 2 * count - 1 ? 6 : 2) * i);
    conceal(&memory);
    free(source);
    free(result);
}

void atomic_cases(void)
{
    ON_EACH_KIND(every_operation_on_every_type);
    ON_EACH_KIND(compare_swap_swaps_only_on_a_match);
    ON_EACH_KIND(long_strided_atomics_keep_their_order);
}

/* Origins that map the word go on for as long as the others do, so that all really meet. */
static void fetch_and_add_from_everywhere_sums_exactly(void)
{
    enum { BURST = 50, BURSTS_MIN = 3 };
    const uint64_t one = 1;
    const int owner = here.ranks - 1;
    exposed memory = expose(now_playing.kind, sizeof(uint64_t[2]));
    cp_remote *remote = memory.of[owner];
    uint64_t totals[2] = {}; /* Additions, and the sum of what they fetched. */
    uint64_t finished = 0;
    for (int burst = 0; finished < (uint64_t)here.ranks; burst++) {
        uint64_t fetched[BURST];
        for (int i = 0; i < BURST; i++)
            if (here.rank == owner && i % 2)
                fetched[i] = atomic_fetch_add((_Atomic uint64_t *)(void *)memory.base, 1);
            else
                CHECK_OK(cp_fetch_op(remote, 0, &one, &fetched[i], CP_UINT64, CP_SUM, CP_MORE));
        CHECK_OK(
            cp_fetch_op(remote, sizeof one, &one, &finished, CP_UINT64, burst == BURSTS_MIN ? CP_SUM : CP_NO_OP, 0));
        CHECK_OK(cp_rma_flush(here.device, owner));
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
        totals[0] += BURST;
        for (int i = 0; i < BURST; i++)
            totals[1] += fetched[i];
    }
    CHECK_OK(cp_allreduce(here.device, totals, totals, 2, CP_UINT64, CP_SUM));
    if (here.rank == owner)
        CHECK_BYTES(memory.base, &totals[0], sizeof *totals);
    CHECK_EQUAL(totals[1], totals[0] * (totals[0] - 1) / 2);
    conceal(&memory);
}

/* Two ranks each set the other's flag, flush, and read their own. They cannot both read 0. */
static void check_store_buffering(int first)
{
    enum { ROUNDS_MAX = 8192, ROUNDS_UNMAPPED = 24 };
    const uint64_t one = 1;
    exposed memory = expose(now_playing.kind, ROUNDS_MAX * sizeof one);
    unsigned char *saw = allocate(ROUNDS_MAX);
    int rounds = 0;
    if (here.rank == first || here.rank == first + 1) {
        const int other = 2 * first + 1 - here.rank;
        const bool mapped = cp_remote_pointer(memory.of[other]);
        const _Atomic uint64_t *flags = (void *)memory.base;
        rounds = mapped ? ROUNDS_MAX : ROUNDS_UNMAPPED;
        for (int round = 0; round < rounds; round++) {
            CHECK_OK(cp_put(memory.of[other], (uint64_t)round * sizeof one, &one, sizeof one, 0));
            CHECK_OK(cp_rma_flush(here.device, other));
            saw[round] = (unsigned char)atomic_load_explicit(&flags[round], memory_order_relaxed);
            /* Keeping in step makes the race close. The spin is bounded, since the two may share a core. */
            for (int spin = 0; spin < 2000 && mapped && !atomic_load(&flags[round]); spin++)
                continue;
        }
    }
    flush_and_meet();
    CHECK_OK(cp_allreduce(here.device, saw, saw, ROUNDS_MAX, CP_UINT8, CP_OR));
    for (int round = 0; round < rounds; round++)
        CHECK_THAT(saw[round], "neither rank saw the other's store in round %d", round);
    conceal(&memory);
    free(saw);
}

static void a_flush_orders_a_put_before_a_later_load(void)
{
    for (int first = 0; first + 1 < here.ranks; first++)
        check_store_buffering(first);
}

void ordering_cases(void)
{
    ON_EACH_KIND(fetch_and_add_from_everywhere_sums_exactly);
    if (here.ranks > 1)
        ON_EACH_KIND(a_flush_orders_a_put_before_a_later_load);
}

/* ---- Long runs, which are updated a wide word at a time ---- */

enum { WIDE_WORD = 16, RUN_SLOT = 1152 };

/* Never 0, whose product with a negative real has another sign than with an integer. */
static int64_t small_number(tap_generator *generator)
{
    const int64_t number = (int64_t)tap_random_below(generator, 200) - 100;
    return number ? number : 100;
}

/* One run starts at each element of a wide word. All ranks draw the same numbers. */
static void check_runs(const exposed *memory, cp_type type, cp_op op, size_t size, bool fetching)
{
    static unsigned char before[WIDE_WORD * RUN_SLOT], after[sizeof before];
    static unsigned char sources[sizeof before + 1], results[sizeof before + 1], fetched[sizeof before];
    const size_t width = widths[type];
    tap_generator generator = tap_generator_for(size + op);
    memcpy(after, memcpy(before, sample_bytes(size), sizeof before), sizeof after);
    memset(results, 0, sizeof results);
    memset(fetched, 0, sizeof fetched);
    for (size_t start = 0; start < sizeof before; start += (RUN_SLOT + 1) * width) {
        for (size_t at = start; at < start + size; at += width) {
            const int64_t old = small_number(&generator), operand = small_number(&generator);
            store(before + at, type, old);
            store(sources + 1 + at, type, operand);
            store(after + at, type, outcome(type, op, old, operand));
        }
        memcpy(fetched + start, before + start, fetching ? size : 0);
    }
    memcpy(memory->base, before, sizeof before);
    CHECK_OK(cp_barrier(here.device));
    for (size_t start = 0; start < sizeof before; start += (RUN_SLOT + 1) * width)
        CHECK_OK(cp_rma_post(RMA(.kind = CP_ACCUMULATE, .flags = CP_MORE, .remote = memory->next, .offset = start,
                                 .source = sources + 1 + start, .result = fetching ? results + 1 + start : nullptr,
                                 .size = size, .type = type, .op = op)));
    flush_and_meet();
    CHECK_BYTES(memory->base, after, sizeof after);
    CHECK_BYTES(results + 1, fetched, sizeof fetched);
}

static void every_operation_on_runs_at_every_alignment(void)
{
    exposed memory = expose(now_playing.kind, (size_t)WIDE_WORD * RUN_SLOT);
    for (cp_type type = CP_INT8; type <= CP_DOUBLE; type++)
        for (cp_op op = CP_SUM; op <= CP_NO_OP; op++) {
            if (!exists(type, op))
                continue;
            check_runs(&memory, type, op, 64, true);
            check_runs(&memory, type, op, 1096 + widths[type], op == CP_NO_OP || (op + type) % 2);
        }
    conceal(&memory);
}

/* Every addition is of 1, so those of one element fetch each number below its total once. */
static void runs_and_single_elements_sum_exactly_together(void)
{
    enum { COUNT = 301, BURST = 20 };
    static uint32_t ones[COUNT], fetched[BURST][COUNT];
    uint64_t additions[COUNT] = {}, fetched_sum = 0;
    const int owner = here.ranks - 1;
    for (size_t i = 0; i < COUNT; i++)
        ones[i] = 1;
    exposed memory = expose(now_playing.kind, sizeof ones);
    _Atomic uint32_t *elements = (void *)memory.base;
    size_t single = 0;
    CHECK_OK(cp_barrier(here.device));
    for (const int64_t end = now() + 100 * MILLISECOND; now() < end;) {
        memset(fetched, 0, sizeof fetched);
        for (int turn = 0; turn < BURST; turn++) {
            single = (single + 7) % COUNT;
            const size_t first = turn % 2 ? single : 1, count = turn % 2 ? 1 : COUNT - 1;
            if (here.rank == owner && count == 1)
                fetched[turn][0] = atomic_fetch_add(&elements[first], 1);
            else
                CHECK_OK(cp_rma_post(RMA(.kind = CP_ACCUMULATE, .remote = memory.of[owner],
                                         .offset = first * sizeof *ones, .source = ones, .result = fetched[turn],
                                         .size = count * sizeof *ones, .type = CP_UINT32, .op = CP_SUM)));
            for (size_t i = first; i < first + count; i++)
                additions[i]++;
        }
        CHECK_OK(cp_rma_flush(here.device, owner));
        CHECK_OK(cp_progress(here.device));
        for (int turn = 0; turn < BURST; turn++)
            for (size_t i = 0; i < COUNT; i++)
                fetched_sum += fetched[turn][i];
    }
    CHECK_OK(cp_allreduce(here.device, additions, additions, COUNT, CP_UINT64, CP_SUM));
    uint64_t expected_sum = 0;
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_EQUAL(elements[i], here.rank == owner ? additions[i] : 0);
        expected_sum += additions[i] * (additions[i] - 1) / 2;
    }
    CHECK_EQUAL(sum_aside(fetched_sum), expected_sum);
    conceal(&memory);
}

void run_cases(void)
{
    ON_EACH_KIND(every_operation_on_runs_at_every_alignment);
    ON_EACH_KIND(runs_and_single_elements_sum_exactly_together);
}
