/* Allreduce agrees with a plain loop for every type and operation, and gives all ranks the same bits. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

static const size_t widths[] = {[CP_INT8] = 1,   [CP_UINT8] = 1, [CP_INT16] = 2,  [CP_UINT16] = 2, [CP_INT32] = 4,
                                [CP_UINT32] = 4, [CP_INT64] = 8, [CP_UINT64] = 8, [CP_FLOAT] = 4,  [CP_DOUBLE] = 8};

static bool is_real(cp_type type)
{
    return type == CP_FLOAT || type == CP_DOUBLE;
}

static bool is_unsigned(cp_type type)
{
    return type == CP_UINT8 || type == CP_UINT16 || type == CP_UINT32 || type == CP_UINT64;
}

/* A rank's operand, widened to 64 bits. Reals are small whole numbers, on which every order of work is exact. */
static uint64_t operand(int rank, size_t index, cp_type type)
{
    uint64_t bits;
    memcpy(&bits, sample_bytes(1000 * (uint64_t)rank) + index * sizeof bits, sizeof bits);
    if (is_real(type))
        return (uint64_t)((int64_t)(bits % 2 + 1) * (bits & 2U ? 1 : -1));
    const uint64_t sign = UINT64_C(1) << (8 * widths[type] - 1);
    bits &= sign | (sign - 1);
    return is_unsigned(type) ? bits : (bits ^ sign) - sign;
}

static uint64_t combine(uint64_t left, uint64_t right, cp_type type, cp_op op)
{
    const bool less = is_unsigned(type) ? left < right : (int64_t)left < (int64_t)right;
    const uint64_t results[] = {[CP_SUM] = left + right,        [CP_PROD] = left * right,
                                [CP_MIN] = less ? left : right, [CP_MAX] = less ? right : left,
                                [CP_AND] = left & right,        [CP_OR] = left | right,
                                [CP_XOR] = left ^ right};
    return results[op];
}

static void store(void *array, size_t index, cp_type type, uint64_t value)
{
    if (type == CP_FLOAT)
        ((float *)array)[index] = (float)(int64_t)value;
    else if (type == CP_DOUBLE)
        ((double *)array)[index] = (double)(int64_t)value;
    else if (widths[type] == 1)
        ((uint8_t *)array)[index] = (uint8_t)value;
    else if (widths[type] == 2)
        ((uint16_t *)array)[index] = (uint16_t)value;
    else if (widths[type] == 4)
        ((uint32_t *)array)[index] = (uint32_t)value;
    else
        ((uint64_t *)array)[index] = value;
}

static void check_allreduce(size_t count, cp_type type, cp_op op, bool in_place)
{
    const size_t size = count * widths[type];
    unsigned char *original = allocate(size);
    unsigned char *expected = allocate(size);
    for (size_t index = 0; index < count; index++) {
        store(original, index, type, operand(here.rank, index, type));
        uint64_t result = operand(0, index, type);
        for (int rank = 1; rank < here.ranks; rank++)
            result = combine(result, operand(rank, index, type), type, op);
        store(expected, index, type, result);
    }
    unsigned char *in = memcpy(allocate(size + 1), original, size);
    unsigned char *out = allocate(size + 1);
    unsigned char *result = in_place ? in : out;
    CHECK_STATUS(cp_allreduce(here.device, in, result, count, type, op), CP_OK);
    CHECK_THAT(memcmp(result, expected, size) == 0, "%zu of type %u under operation %u are wrong", count, type, op);
    CHECK_EQUAL(result[size], 0);
    if (!in_place)
        CHECK_BYTES(in, original, size);
    free(out);
    free(in);
    free(expected);
    free(original);
}

static void every_type_and_operation(void)
{
    static const size_t counts[] = {0, 1, 67, 1100};
    open_device(nullptr);
    for (cp_type type = CP_INT8; type <= CP_DOUBLE; type++)
        for (cp_op op = CP_SUM; op <= (is_real(type) ? CP_MAX : CP_XOR); op++)
            for (size_t index = 0; index < LENGTH(counts); index++)
                check_allreduce(counts[index], type, op, (index + op) % 2);
    close_device();
}

static void megabytes(void)
{
    open_device(nullptr);
    check_allreduce(2 * MIB / sizeof(double) + 3, CP_DOUBLE, CP_SUM, false);
    check_allreduce(100003, CP_INT16, CP_MIN, true);
    close_device();
}

static void on_the_smallest_queues(void)
{
    open_device(SETTINGS(SMALLEST_QUEUES));
    for (size_t count = 1; count < 10000; count *= 3)
        check_allreduce(count, CP_UINT32, CP_SUM, count % 2);
    close_device();
}

static void rounding_is_the_same_on_every_rank(void)
{
    enum { COUNT_MAX = 50000 };
    static double values[COUNT_MAX];
    static double on_rank_zero[COUNT_MAX];
    open_device(nullptr);
    tap_generator generator = tap_generator_for((uint64_t)here.rank);
    for (size_t count = 5; count <= COUNT_MAX; count *= 100) {
        for (cp_op op = CP_SUM; op <= CP_MAX; op++) {
            for (size_t index = 0; index < count; index++)
                values[index] = (double)(int64_t)tap_random(&generator) / (double)(tap_random(&generator) | 1U);
            /* These compare equal or not at all, so the result depends on which operand comes first. */
            values[0] = here.rank % 2 ? 0.0 : -0.0;
            values[1] = here.rank % 2 ? 1.0 : __builtin_nan("");
            CHECK_OK(cp_allreduce(here.device, values, values, count, CP_DOUBLE, op));
            memcpy(on_rank_zero, values, count * sizeof *values);
            CHECK_OK(cp_broadcast(here.device, on_rank_zero, count * sizeof *values, 0));
            CHECK_BYTES(values, on_rank_zero, count * sizeof *values);
        }
    }
    close_device();
}

static void check_disagreement(size_t common, size_t odd, int odd_rank)
{
    const size_t count = here.rank == odd_rank ? odd : common;
    unsigned char *vector = allocate(count);
    CHECK_STATUS(cp_allreduce(here.device, vector, vector, count, CP_UINT8, CP_SUM), CP_ERR_ARGUMENT);
    free(vector);
    check_allreduce(1, CP_UINT32, CP_SUM, false);
}

/* From HALVED bytes on, partners exchange halves, which can be equal where the counts are not. */
static void ranks_that_disagree_on_the_count_all_get_an_error(void)
{
    enum { HALVED = 32 * 1024 };
    static const size_t pairs[][2] = {{100, 101},           {0, HALVED},          {HALVED - 1, HALVED},
                                      {HALVED, HALVED + 1}, {HALVED, 9 * HALVED}, {HALVED / 2, HALVED}};
    open_device(nullptr);
    for (size_t i = 0; i < LENGTH(pairs) && here.ranks > 1; i++) {
        check_disagreement(pairs[i][0], pairs[i][1], (int)i % here.ranks);
        check_disagreement(pairs[i][1], pairs[i][0], here.ranks - 1);
    }
    for (size_t count = HALVED / 8 - 1; count <= HALVED / 8 + 1; count++)
        check_allreduce(count, CP_INT64, CP_SUM, count % 2);
    close_device();
}

int main(void)
{
    fixture_join(1);
    TAP_CASE(every_type_and_operation);
    TAP_CASE(megabytes);
    TAP_CASE(on_the_smallest_queues);
    TAP_CASE(rounding_is_the_same_on_every_rank);
    TAP_CASE(ranks_that_disagree_on_the_count_all_get_an_error);
    return fixture_leave();
}
