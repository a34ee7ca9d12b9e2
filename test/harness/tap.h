/* Test cases in C, reported in the Test Anything Protocol. Makefile.inc beside this file says how to add a test.
 *
 *     static void sum_of_nothing_is_zero(void)
 *     {
 *         CHECK_EQUAL(sum(NULL, 0), 0);
 *     }
 *
 *     int main(void)
 *     {
 *         TAP_CASE(sum_of_nothing_is_zero);
 *         return tap_done();
 *     }
 *
 * Every rank runs every case, and rank 0 alone reports. The harness never synchronises the ranks.
 *
 * A failed check prints its place and values, and does not return. In a test of one process the next case follows.
 * On several ranks, or in another thread or a forked child, the process exits with status 1, since its partners would
 * wait for it for ever; the launcher then ends them, and the test has failed.
 *
 * TEST_CASE=TEXT runs only the cases whose name contains TEXT. TEST_SEED=N replaces the seed. */
#ifndef COMMPARAMS_TEST_TAP_H
#define COMMPARAMS_TEST_TAP_H

#include <commparams/status.h>

#include <stddef.h>
#include <stdint.h>

#define TAP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Runs a case named after its function. */
#define TAP_CASE(function) tap_case(#function, function)
void tap_case(const char *name, void (*body)(void));

/* Runs one of a family of cases, such as one for each size. */
TAP_PRINTF(3) void tap_case_with(void (*body)(const void *argument), const void *argument, const char *name, ...);

/* Prints the plan and returns main's exit status. */
int tap_done(void);

/* Leaves the current case as skipped; outside a case, before the first, skips the whole test. All ranks must agree. */
[[noreturn]] TAP_PRINTF(1) void tap_skip(const char *reason, ...);

/* Adds a line to the log, from any rank. */
TAP_PRINTF(1) void tap_note(const char *format, ...);

/* As the launcher's variables give them; 0 and 1 without a launcher. */
int tap_rank(void);
int tap_size(void);

/* A generator is a plain value: two with equal state give equal numbers. */
typedef struct tap_generator {
    uint64_t state;
} tap_generator;

/* A generator that depends only on the seed and on `stream`, so ranks can reproduce each other's numbers. */
tap_generator tap_generator_for(uint64_t stream);
uint64_t tap_random(tap_generator *generator);
uint64_t tap_random_below(tap_generator *generator, uint64_t bound); /* `bound` is at least 1. */
void tap_random_fill(tap_generator *generator, void *bytes, size_t length);

#define FAIL(...) tap_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

/* Integers of any type, compared as intmax_t. Each argument is evaluated once. */
#define CHECK_COMPARE(left, relation, right)                                                                           \
    do {                                                                                                               \
        const intmax_t tap_left = (intmax_t)(left);                                                                    \
        const intmax_t tap_right = (intmax_t)(right);                                                                  \
        CHECK_THAT(tap_left relation tap_right, "%s %s %s is false: %jd against %jd", #left, #relation, #right,        \
                   tap_left, tap_right);                                                                               \
    } while (0)
#define CHECK_EQUAL(actual, expected) CHECK_COMPARE(actual, ==, expected)

#define CHECK_TEXT(actual, expected) tap_check_text(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_CONTAINS(text, part) tap_check_contains(__FILE__, __LINE__, #text, text, part)
#define CHECK_BYTES(actual, expected, length) tap_check_bytes(__FILE__, __LINE__, #actual, actual, expected, length)

/* For calls that return a cp_status; a failure shows cp_last_error(). CHECK_OK accepts whatever is not an error. */
#define TAP_CHECK_STATUS(call, text, relation, expected)                                                               \
    do {                                                                                                               \
        const cp_status tap_status = (call);                                                                           \
        CHECK_THAT(tap_status relation(expected), "%s gave %d, not %s %s (last error: %s)", text, (int)tap_status,     \
                   #relation, #expected, cp_last_error());                                                             \
    } while (0)
#define CHECK_STATUS(call, expected) TAP_CHECK_STATUS(call, #call, ==, expected)
#define CHECK_OK(call) TAP_CHECK_STATUS(call, #call, >=, CP_OK)

/* Behind the macros above. */
[[noreturn]] TAP_PRINTF(3) void tap_fail(const char *file, int line, const char *format, ...);
void tap_check_text(const char *file, int line, const char *what, const char *actual, const char *expected);
void tap_check_contains(const char *file, int line, const char *what, const char *text, const char *part);
void tap_check_bytes(const char *file, int line, const char *what, const void *actual, const void *expected,
                     size_t length);

#endif
