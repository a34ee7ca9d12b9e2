#include "tap.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SEED = 1, NAME_SIZE = 256, MESSAGE_SIZE = 4096 };

static struct {
    int count;
    bool any_failed;
    pid_t thread; /* The thread that is inside a case, or 0. */
    char name[NAME_SIZE];
    jmp_buf leave;
} cases;

#define FORMAT_ARGUMENTS(buffer, format)                                                                               \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        vsnprintf(buffer, sizeof(buffer), format, arguments);                                                          \
        va_end(arguments);                                                                                             \
    } while (0)

static uint64_t number_from_environment(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return otherwise;
    char *end;
    const uint64_t number = strtoull(text, &end, 0);
    if (*end) {
        printf("Bail out! %s=%s is not a number\n", name, text);
        exit(EXIT_FAILURE);
    }
    return number;
}

static int rank;
static int size;
static uint64_t seed;

/* Read before main, because tests of the bootstrap change these variables. */
__attribute__((constructor)) static void read_environment(void)
{
    rank = (int)number_from_environment("PMI_RANK", number_from_environment("PMIX_RANK", 0));
    const uint64_t slurm_size = number_from_environment("SLURM_STEP_NUM_TASKS", 1);
    size = (int)number_from_environment("PMI_SIZE", number_from_environment("OMPI_COMM_WORLD_SIZE", slurm_size));
    seed = number_from_environment("TEST_SEED", DEFAULT_SEED);
}

int tap_rank(void)
{
    return rank;
}

int tap_size(void)
{
    return size;
}

TAP_PRINTF(1) static void report(const char *format, ...)
{
    if (rank != 0)
        return;
    char line[MESSAGE_SIZE];
    FORMAT_ARGUMENTS(line, format);
    puts(line);
    fflush(stdout);
}

void tap_note(const char *format, ...)
{
    char note[MESSAGE_SIZE];
    FORMAT_ARGUMENTS(note, format);
    fprintf(stderr, "# rank %d: %s\n", rank, note);
}

void tap_case_with(void (*body)(const void *argument), const void *argument, const char *name, ...)
{
    FORMAT_ARGUMENTS(cases.name, name);
    const char *wanted = getenv("TEST_CASE");
    if (wanted && !strstr(cases.name, wanted))
        return;
    if (cases.count++ == 0)
        report("# TEST_SEED=%" PRIu64 ", ranks: %d", seed, size);
    cases.thread = gettid();
    if (setjmp(cases.leave) == 0) {
        body(argument);
        report("ok %d - %s", cases.count, cases.name);
    }
    cases.thread = 0;
}

static void call_plain_body(const void *body)
{
    (*(void (*const *)(void))body)();
}

void tap_case(const char *name, void (*body)(void))
{
    tap_case_with(call_plain_body, &body, "%s", name);
}

int tap_done(void)
{
    report("1..%d", cases.count);
    return cases.any_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

void tap_skip(const char *reason, ...)
{
    char text[MESSAGE_SIZE];
    FORMAT_ARGUMENTS(text, reason);
    if (cases.thread) {
        report("ok %d - %s # SKIP %s", cases.count, cases.name, text);
        longjmp(cases.leave, 1);
    }
    report("1..0 # SKIP %s", text);
    exit(EXIT_SUCCESS);
}

void tap_fail(const char *file, int line, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    FORMAT_ARGUMENTS(message, format);
    tap_note("%s:%d: in %s: %s", file, line, cases.thread ? cases.name : "no case", message);
    cases.any_failed = true;
    if (cases.thread == gettid()) {
        report("not ok %d - %s", cases.count, cases.name);
        if (size == 1)
            longjmp(cases.leave, 1);
    }
    _exit(EXIT_FAILURE);
}

void tap_check_text(const char *file, int line, const char *what, const char *actual, const char *expected)
{
    if (!actual || strcmp(actual, expected) != 0)
        tap_fail(file, line, "%s is \"%s\", not \"%s\"", what, actual ? actual : "(null)", expected);
}

void tap_check_contains(const char *file, int line, const char *what, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        tap_fail(file, line, "%s is \"%s\", which lacks \"%s\"", what, text ? text : "(null)", part);
}

void tap_check_bytes(const char *file, int line, const char *what, const void *actual, const void *expected,
                     size_t length)
{
    if (length == 0 || memcmp(actual, expected, length) == 0)
        return;
    const unsigned char *left = actual;
    const unsigned char *right = expected;
    size_t offset = 0;
    while (offset < length - 1 && left[offset] == right[offset])
        offset++;
    tap_fail(file, line, "byte %zu of %zu in %s is 0x%02x, not 0x%02x", offset, length, what, left[offset],
             right[offset]);
}

/* SplitMix64. */
uint64_t tap_random(tap_generator *generator)
{
    uint64_t value = generator->state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

tap_generator tap_generator_for(uint64_t stream)
{
    tap_generator mixer = {seed};
    mixer.state = tap_random(&mixer) ^ stream;
    return (tap_generator){tap_random(&mixer)};
}

uint64_t tap_random_below(tap_generator *generator, uint64_t bound)
{
    return tap_random(generator) % bound;
}

void tap_random_fill(tap_generator *generator, void *bytes, size_t length)
{
    for (size_t offset = 0; offset < length; offset += sizeof(uint64_t)) {
        const uint64_t value = tap_random(generator);
        const size_t left = length - offset;
        memcpy((char *)bytes + offset, &value, left < sizeof value ? left : sizeof value);
    }
}
