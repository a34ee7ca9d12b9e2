/* Allreduce among the largest power of two of ranks, each of which stands in for one of the rest.
 *
 * Partners exchange and reduce the whole of a small vector. Of a large one each keeps half of what it had, and the
 * halves are put together again by the same steps in reverse, so a rank moves and reduces it once in all. */
#include "collective/internal.h"

#include "memory/pool.h"
#include "util/reduce.h"

enum { HALVING_MIN = 32 << 10, ROUNDS_MAX = 31 };

/* In elements. */
typedef struct part {
    size_t first, count;
} part;

typedef struct reduction {
    cp_collectives *collectives;
    const char *mine; /* The input at first, then `out`. */
    char *out;
    size_t width;
    cp_type type;
    cp_op op;
    char *scratch;
    alignas(8) char small[256];
} reduction;

/* Where a partner's operands land. No later part is larger than the first that needs scratch space. */
static char *landing_for(reduction *work, part kept)
{
    const size_t size = kept.count * work->width;
    if (work->mine != work->out)
        return work->out + kept.first * work->width;
    if (size <= sizeof work->small)
        return work->small;
    if (!work->scratch)
        work->scratch = cp_heap_take(work->collectives->device, size);
    if (!work->scratch)
        cp_collective_trouble(work->collectives, CP_ERR_MEMORY, work->collectives->device->rank);
    return work->scratch;
}

/* The lower rank's operand is on the left for both partners, so they get the same bits. */
static void combine_with(reduction *work, int partner, part kept)
{
    cp_collectives *collectives = work->collectives;
    const size_t at = kept.first * work->width;
    char *theirs = landing_for(work, kept);
    cp_step_receive(collectives, partner, theirs, kept.count * work->width);
    cp_step_wait_for_sends(collectives);
    if (collectives->trouble.status != CP_OK)
        return;
    const bool lower = collectives->group->member < partner;
    cp_reduce(work->out + at, lower ? work->mine + at : theirs, lower ? theirs : work->mine + at, kept.count,
              work->type, work->op);
    work->mine = work->out;
}

static void send_part(const reduction *work, int partner, const char *vector, part sent)
{
    cp_step_send(work->collectives, partner, vector + sent.first * work->width, sent.count * work->width);
}

static void reduce_by_halves(reduction *work, int core, part whole)
{
    cp_collectives *collectives = work->collectives;
    const int rank = collectives->group->member;
    part kept[ROUNDS_MAX];
    part given[ROUNDS_MAX];
    /* A partner that was called with a small vector takes no step back, so neither may this rank. */
    bool returns[ROUNDS_MAX];
    int round = 0;
    for (; 1 << round < core; whole = kept[round++]) {
        const int partner = rank ^ 1 << round;
        const part low = {whole.first, whole.count / 2};
        const part high = {whole.first + low.count, whole.count - low.count};
        kept[round] = rank < partner ? low : high;
        given[round] = rank < partner ? high : low;
        send_part(work, partner, work->mine, given[round]);
        combine_with(work, partner, kept[round]);
        returns[round] = collectives->receive.has_same_signature;
    }
    while (round-- > 0) {
        if (!returns[round])
            continue;
        const int partner = rank ^ 1 << round;
        send_part(work, partner, work->out, kept[round]);
        cp_step_receive(collectives, partner, work->out + given[round].first * work->width,
                        given[round].count * work->width);
    }
}

cp_status cp_collective_allreduce(cp_group *group, const void *in, void *out, size_t count, cp_type type, cp_op op)
{
    char nothing;
    reduction work;
    work.width = cp_type_size(type);
    const size_t size = count * work.width;
    const bool halves = size >= HALVING_MIN;
    /* Halves can be equal where the counts are not, so the signature has the count's low bits. */
    cp_collectives *collectives = work.collectives =
        cp_step_begin(group, CP_ALLREDUCE, (unsigned)count << 9 | (unsigned)halves << 8 | (unsigned)type << 4 | op);
    work.mine = count ? in : &nothing;
    work.out = count ? out : &nothing;
    work.type = type;
    work.op = op;
    work.scratch = nullptr;
    const part whole = {0, count};
    const int rank = group->member;
    int core = 1;
    while (core <= group->size / 2)
        core *= 2;
    if (group->size == 1)
        memmove(work.out, work.mine, size);
    if (rank >= core) {
        cp_step_send(collectives, rank - core, in, size);
        cp_step_wait_for_sends(collectives);
        cp_step_receive(collectives, rank - core, out, size);
        return cp_step_end(collectives);
    }
    const bool stands_in = rank < group->size - core;
    if (stands_in)
        combine_with(&work, rank + core, whole);
    if (halves)
        reduce_by_halves(&work, core, whole);
    for (int bit = 1; bit < core && !halves; bit *= 2) {
        send_part(&work, rank ^ bit, work.mine, whole);
        combine_with(&work, rank ^ bit, whole);
    }
    if (stands_in)
        send_part(&work, rank + core, work.out, whole);
    if (work.scratch)
        cp_heap_give(group->device, work.scratch);
    return cp_step_end(collectives);
}
