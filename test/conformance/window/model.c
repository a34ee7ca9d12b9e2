/* Random epochs and operations, which every rank also plays in order on a model of all memory.
 *
 * A member's memory has a cell for each origin, and the cells change hands in every epoch. So no two operations of one
 * epoch conflict, and any that leaks into the next one does. */
#include "common.h"

#include <stdlib.h>
#include <string.h>

enum { MEMBERS_MAX = 4, EPOCHS = 24, SMALL_WORDS = 40, CELL_WORDS = 36 * 1024, BLOCKS_MAX = 3 };

typedef enum epoch_kind { BY_FENCE, BY_GROUP, BY_LOCKS, BY_LOCK_ALL, EPOCH_KINDS } epoch_kind;

/* This rank's operation on one target. */
typedef struct planned {
    cp_rma rma;
    uint64_t displacement, compare;
    uint64_t *result, *expected;
} planned;

static struct {
    test_window window;
    cp_group *group;
    int member, members;
    tap_generator generator;
    uint64_t *memory;
    planned accesses[MEMBERS_MAX];
} play;

static size_t below(size_t bound)
{
    return (size_t)tap_random_below(&play.generator, bound);
}

static void apply(const cp_rma *rma, uint64_t *words, uint64_t *old)
{
    const size_t length = rma->size / WORD;
    for (size_t i = 0; i < rma->blocks * length; i++) {
        uint64_t *word = words + i / length * (rma->remote_stride / WORD) + i % length;
        uint64_t operand;
        memcpy(&operand, (const char *)rma->source + i * WORD, WORD);
        if (old)
            old[i] = *word;
        if (rma->kind == CP_PUT || (rma->kind == CP_COMPARE_SWAP && *word == *(const uint64_t *)rma->compare))
            *word = operand;
        else if (rma->kind == CP_ACCUMULATE)
            *word = rma->op == CP_SUM ? *word + operand : *word ^ operand;
    }
}

static void plan(int origin, int target, size_t cell)
{
    planned foreign;
    planned *made = origin == play.member ? &play.accesses[target] : &foreign;
    const cp_rma_kind kind = (cp_rma_kind)below(CP_COMPARE_SWAP + 1);
    const bool is_large = kind <= CP_GET && below(24) == 0;
    const size_t length = kind == CP_COMPARE_SWAP ? 1 : is_large ? CELL_WORDS - SMALL_WORDS : 1 + below(SMALL_WORDS);
    const size_t first = cell * CELL_WORDS + below(SMALL_WORDS);
    uint64_t *words = play.memory + (size_t)target * (size_t)play.members * CELL_WORDS + first;
    *made = (planned){.rma = {CP_STRUCT(cp_rma), .kind = kind, .size = length * WORD, .blocks = 1, .type = CP_UINT64},
                      .displacement = play.window.start[target] + first * WORD};
    cp_rma *rma = &made->rma;
    made->compare = *words + below(2);
    rma->compare = &made->compare;
    rma->source = sample_bytes(tap_random(&play.generator));
    rma->flags = below(2) ? CP_MORE : 0;
    rma->op = below(2) ? CP_SUM : CP_XOR;
    rma->remote_stride = (length + below(3)) * WORD;
    if (kind != CP_COMPARE_SWAP && !is_large)
        rma->blocks += below(BLOCKS_MAX);
    const bool fetches = kind == CP_ACCUMULATE ? below(2) : kind != CP_PUT;
    if (fetches && origin == play.member) {
        rma->result = made->result = allocate(rma->blocks * rma->size);
        made->expected = allocate(rma->blocks * rma->size);
    }
    apply(rma, words, made->expected);
}

static void post_all(epoch_kind kind)
{
    cp_window *window = play.window.handle;
    for (int target = 0; target < play.members; target++) {
        if (kind == BY_LOCKS)
            CHECK_OK(
                cp_window_lock(window, target, (target + play.member) % 2 ? CP_LOCK_SHARED : CP_LOCK_EXCLUSIVE, 0));
        CHECK_OK(cp_window_access(window, target, play.accesses[target].displacement, &play.accesses[target].rma));
        if (kind == BY_LOCKS)
            CHECK_OK(cp_window_unlock(window, target));
    }
}

static void run_epoch(epoch_kind kind, epoch_kind previous)
{
    cp_window *window = play.window.handle;
    /* A fence, and a post, order an epoch after one of their own kind. */
    if (kind != previous || kind >= BY_LOCKS)
        CHECK_OK(kind == BY_FENCE ? cp_window_fence(window, CP_NO_PRECEDE) : cp_group_barrier(play.group));
    if (kind == BY_GROUP) {
        CHECK_OK(cp_window_post(window, play.group, 0));
        CHECK_OK(cp_window_start(window, play.group, 0));
    } else if (kind == BY_LOCK_ALL) {
        CHECK_OK(cp_window_lock_all(window, 0));
    }
    post_all(kind);
    if (kind == BY_GROUP) {
        CHECK_OK(cp_window_complete(window));
        CHECK_OK(cp_window_wait(window));
    } else if (kind != BY_LOCKS) {
        CHECK_OK(kind == BY_FENCE ? cp_window_fence(window, 0) : cp_window_unlock_all(window));
    }
}

static void check_against_model(cp_group *group, cp_window_flavor flavor)
{
    play.group = group;
    play.members = cp_group_size(group);
    play.member = cp_group_member(group, here.rank);
    if (play.member < 0)
        return;
    const size_t words = (size_t)play.members * CELL_WORDS;
    play.window = open_window_on(group, flavor, words * WORD);
    play.generator = tap_generator_for(100 * (uint64_t)play.members + flavor);
    play.memory = allocate((size_t)play.members * words * WORD);
    epoch_kind previous = EPOCH_KINDS;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        const epoch_kind kind = epoch && below(2) ? previous : (epoch_kind)below(EPOCH_KINDS);
        for (int origin = 0; origin < play.members; origin++)
            for (int target = 0; target < play.members; target++)
                plan(origin, target, (size_t)((origin + epoch) % play.members));
        run_epoch(kind, previous);
        for (planned *done = play.accesses; done < play.accesses + play.members; done++) {
            if (done->result)
                CHECK_BYTES(done->result, done->expected, done->rma.blocks * done->rma.size);
            free(done->result);
            free(done->expected);
        }
        previous = kind;
    }
    CHECK_OK(cp_window_fence(play.window.handle, 0));
    CHECK_BYTES(play.window.base, play.memory + (size_t)play.member * words, words * WORD);
    close_window(&play.window);
    free(play.memory);
}

static void check_four_members(cp_window_flavor flavor)
{
    check_against_model(GROUP(2, 0, 3, 1), flavor);
}

static void random_epochs_agree_with_a_sequential_model(void)
{
    for_each_flavor(check_four_members);
    /* A fence of two has a short way. */
    check_against_model(here.rank < 2 ? GROUP(0, 1) : GROUP(3, 2), CP_WINDOW_CREATE);
}

void model_cases(void)
{
    WINDOW_CASE(random_epochs_agree_with_a_sequential_model);
}
