#include "util/reduce.h"

#include "util/base.h"
#include "util/error.h"

/* Runs of a fixed length, in arrays of their own, are what a compiler turns into vector instructions. */
#define RUNS_OF(length, type, expression)                                                                              \
    for (; count >= (length); count -= (length)) {                                                                     \
        type lefts[length], rights[length];                                                                            \
        memcpy(lefts, left, sizeof lefts);                                                                             \
        memcpy(rights, right, sizeof rights);                                                                          \
        for (size_t i = 0; i < (length); i++) {                                                                        \
            const type a = lefts[i], b = rights[i];                                                                    \
            lefts[i] = (type)(expression);                                                                             \
        }                                                                                                              \
        memcpy(out, lefts, sizeof lefts);                                                                              \
        left += sizeof lefts, right += sizeof rights, out += sizeof lefts;                                             \
    }

#define EACH(type, expression)                                                                                         \
    RUNS_OF(VECTOR_SIZE / sizeof(type), type, expression)                                                              \
    RUNS_OF(1, type, expression)                                                                                       \
    return

enum { VECTOR_SIZE = 16 };

/* `wide` is the type that sums and products are formed in: unsigned for integers, so that they wrap. */
#define ARITHMETIC(name, type, wide)                                                                                   \
    static void name(char *out, const char *left, const char *right, size_t count, cp_op op)                           \
    {                                                                                                                  \
        switch (op) {                                                                                                  \
        case CP_SUM:                                                                                                   \
            EACH(type, (wide)a + (wide)b);                                                                             \
        case CP_PROD:                                                                                                  \
            EACH(type, (wide)a * (wide)b);                                                                             \
        case CP_MIN:                                                                                                   \
            EACH(type, b < a ? b : a);                                                                                 \
        default:                                                                                                       \
            EACH(type, b > a ? b : a);                                                                                 \
        }                                                                                                              \
    }

ARITHMETIC(reduce_int8, int8_t, uint32_t)
ARITHMETIC(reduce_uint8, uint8_t, uint32_t)
ARITHMETIC(reduce_int16, int16_t, uint32_t)
ARITHMETIC(reduce_uint16, uint16_t, uint32_t)
ARITHMETIC(reduce_int32, int32_t, uint32_t)
ARITHMETIC(reduce_uint32, uint32_t, uint32_t)
ARITHMETIC(reduce_int64, int64_t, uint64_t)
ARITHMETIC(reduce_uint64, uint64_t, uint64_t)
ARITHMETIC(reduce_float, float, float)
ARITHMETIC(reduce_double, double, double)

static const struct {
    size_t size;
    void (*arithmetic)(char *out, const char *left, const char *right, size_t count, cp_op op);
} types[] = {
    [CP_INT8] = {1, reduce_int8},
    [CP_UINT8] = {1, reduce_uint8},
    [CP_INT16] = {2, reduce_int16},
    [CP_UINT16] = {2, reduce_uint16},
    [CP_INT32] = {4, reduce_int32},
    [CP_UINT32] = {4, reduce_uint32},
    [CP_INT64] = {8, reduce_int64},
    [CP_UINT64] = {8, reduce_uint64},
    [CP_FLOAT] = {sizeof(float), reduce_float},
    [CP_DOUBLE] = {sizeof(double), reduce_double},
};

static void reduce_bits(char *out, const char *left, const char *right, size_t count, cp_op op)
{
    switch (op) {
    case CP_AND:
        EACH(uint8_t, a &b);
    case CP_OR:
        EACH(uint8_t, a | b);
    default:
        EACH(uint8_t, a ^ b);
    }
}

static bool is_bitwise(cp_op op)
{
    return op == CP_AND || op == CP_OR || op == CP_XOR;
}

size_t cp_type_size(cp_type type)
{
    return (size_t)type < CP_COUNT(types) ? types[type].size : 0;
}

cp_status cp_reduce_check(cp_type type, cp_op op, cp_op last)
{
    if (!cp_type_size(type))
        return cp_fail(CP_ERR_ARGUMENT, "%d is not a cp_type", (int)type);
    if ((unsigned)op > last)
        return cp_fail(CP_ERR_ARGUMENT, "%d is not an operation to reduce with", (int)op);
    if (is_bitwise(op) && (type == CP_FLOAT || type == CP_DOUBLE))
        return cp_fail(CP_ERR_ARGUMENT, "CP_AND, CP_OR and CP_XOR take integers only");
    return CP_OK;
}

void cp_reduce(void *out, const void *left, const void *right, size_t count, cp_type type, cp_op op)
{
    if (is_bitwise(op))
        reduce_bits(out, left, right, count * types[type].size, op);
    else
        types[type].arithmetic(out, left, right, count, op);
}
