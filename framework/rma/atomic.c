/* The CPU's atomics on any element type. Origins that map a region and the owner that serves the others both use
 * these, which is why they hold across components. */
#include "rma/internal.h"

#include "util/reduce.h"

#define FOR_WIDTH(bits)                                                                                                \
    static uint##bits##_t update##bits(uint##bits##_t *element, uint##bits##_t operand, cp_type type, cp_op op)        \
    {                                                                                                                  \
        if (op == CP_SUM && type < CP_FLOAT)                                                                           \
            return __atomic_fetch_add(element, operand, __ATOMIC_SEQ_CST);                                             \
        if (op == CP_REPLACE)                                                                                          \
            return __atomic_exchange_n(element, operand, __ATOMIC_SEQ_CST);                                            \
        uint##bits##_t old = __atomic_load_n(element, __ATOMIC_SEQ_CST);                                               \
        for (uint##bits##_t updated; op != CP_NO_OP;) {                                                                \
            cp_reduce(&updated, &old, &operand, 1, type, op);                                                          \
            if (__atomic_compare_exchange_n(element, &old, updated, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))         \
                break;                                                                                                 \
        }                                                                                                              \
        return old;                                                                                                    \
    }                                                                                                                  \
                                                                                                                       \
    static void apply##bits(char *target, const char *operand, char *old, size_t size, cp_type type, cp_op op)         \
    {                                                                                                                  \
        for (size_t at = 0; at < size; at += (bits) / 8) {                                                             \
            uint##bits##_t value = 0;                                                                                  \
            if (op != CP_NO_OP)                                                                                        \
                memcpy(&value, operand + at, sizeof value);                                                            \
            value = update##bits((uint##bits##_t *)(void *)(target + at), value, type, op);                            \
            if (old)                                                                                                   \
                memcpy(old + at, &value, sizeof value);                                                                \
        }                                                                                                              \
    }                                                                                                                  \
                                                                                                                       \
    static void swap##bits(char *target, const char *compare, const char *value, char *old)                            \
    {                                                                                                                  \
        uint##bits##_t expected;                                                                                       \
        uint##bits##_t wanted;                                                                                         \
        memcpy(&expected, compare, sizeof expected);                                                                   \
        memcpy(&wanted, value, sizeof wanted);                                                                         \
        __atomic_compare_exchange_n((uint##bits##_t *)(void *)target, &expected, wanted, false, __ATOMIC_SEQ_CST,      \
                                    __ATOMIC_SEQ_CST);                                                                 \
        memcpy(old, &expected, sizeof expected);                                                                       \
    }

FOR_WIDTH(8)
FOR_WIDTH(16)
FOR_WIDTH(32)
FOR_WIDTH(64)

/* By the logarithm of an element's size. */
static const struct {
    void (*apply)(char *target, const char *operand, char *old, size_t size, cp_type type, cp_op op);
    void (*swap)(char *target, const char *compare, const char *value, char *old);
} widths[] = {{apply8, swap8}, {apply16, swap16}, {apply32, swap32}, {apply64, swap64}};

void cp_atomic_apply(char *target, const char *operand, char *old, size_t size, cp_type type, cp_op op)
{
    widths[__builtin_ctzl(cp_type_size(type))].apply(target, operand, old, size, type, op);
}

void cp_atomic_compare_swap(char *target, const char *compare, const char *value, char *old, size_t size)
{
    widths[__builtin_ctzl(size)].swap(target, compare, value, old);
}

void cp_atomic_signal(char *word, uint64_t value, cp_op op)
{
    if (op == CP_SUM)
        __atomic_fetch_add((uint64_t *)(void *)word, value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)(void *)word, value, __ATOMIC_RELEASE);
}
