/* A test that goes wrong on purpose, for harness.sh to examine. */
#include "tap.h"

#include <inttypes.h>

static void passes(void)
{
    CHECK_TEXT("same", "same");
}

static void wrong_number(void)
{
    CHECK_EQUAL(tap_size() + 40, 7);
}

static void wrong_bytes(void)
{
    CHECK_BYTES("abc", "abd", 3);
}

static void skips(void)
{
    tap_skip("no %s", "hardware");
}

static void fails_on_rank_one(void)
{
    CHECK(tap_rank() != 1);
}

static void draws(void)
{
    tap_generator generator = tap_generator_for(0);
    tap_note("drew %" PRIu64, tap_random(&generator));
}

int main(void)
{
    TAP_CASE(passes);
    TAP_CASE(wrong_number);
    TAP_CASE(wrong_bytes);
    TAP_CASE(skips);
    TAP_CASE(fails_on_rank_one);
    TAP_CASE(draws);
    return tap_done();
}
