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

static void apply_to_each(char *target, const char *operand, char *old, size_t size, cp_type type, cp_op op)
{
    widths[__builtin_ctzl(cp_type_size(type))].apply(target, operand, old, size, type, op);
}

/* The most that one instruction swaps. A locked instruction costs the same whatever it covers. */
#if defined __x86_64__
__extension__ typedef unsigned __int128 wide_word;
#define SWAPS_WIDE_WORDS __attribute__((target("cx16")))
#else
typedef uint64_t wide_word;
#define SWAPS_WIDE_WORDS
#endif

enum { WORDS_AT_ONCE = 32, RUN_MIN = 4 * sizeof(wide_word) };

/* Works on a copy, and swaps in each word that has not changed meanwhile. */
static SWAPS_WIDE_WORDS void apply_to_words(wide_word *target, const char *operand, char *old, size_t count,
                                            cp_type type, cp_op op)
{
    uint64_t halves[WORDS_AT_ONCE * sizeof(wide_word) / sizeof(uint64_t)];
    wide_word after[WORDS_AT_ONCE];
    const size_t size = count * sizeof *target;
    for (size_t i = 0; i < size / sizeof *halves; i++)
        halves[i] = __atomic_load_n((uint64_t *)target + i, __ATOMIC_RELAXED);
    if (op == CP_REPLACE)
        memcpy(after, operand, size);
    else
        cp_reduce(after, halves, operand, size / cp_type_size(type), type, op);
    for (size_t i = 0, at = 0; i < count; i++, at += sizeof *target) {
        wide_word before;
        memcpy(&before, (char *)halves + at, sizeof before);
        if (CP_UNLIKELY(!__sync_bool_compare_and_swap(&target[i], before, after[i])))
            apply_to_each((char *)&target[i], operand + at, (char *)halves + at, sizeof *target, type, op);
    }
    if (old)
        memcpy(old, halves, size);
}

void cp_atomic_apply(char *target, const char *operand, char *old, size_t size, cp_type type, cp_op op)
{
    if (size < RUN_MIN || op == CP_NO_OP) {
        apply_to_each(target, operand, old, size, type, op);
        return;
    }
    size_t at = -(uintptr_t)target % sizeof(wide_word);
    apply_to_each(target, operand, old, at, type, op);
    for (size_t count; (count = cp_min((size - at) / sizeof(wide_word), WORDS_AT_ONCE));
         at += count * sizeof(wide_word))
        apply_to_words((wide_word *)(void *)(target + at), operand + at, old ? old + at : nullptr, count, type, op);
    apply_to_each(target + at, operand + at, old ? old + at : nullptr, size - at, type, op);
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
