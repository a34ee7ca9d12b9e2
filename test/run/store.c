#include "../../utils/run/store.h"
#include "../harness/tap.h"

#include <inttypes.h>
#include <stdio.h>

enum { KEYS = 20000, STEPS = 200000, TEXT_SIZE = 32 };

static void agrees_with_an_array_through_growth_and_replacement(void)
{
    static char expected[KEYS][TEXT_SIZE];
    struct store store = {};
    tap_generator generator = tap_generator_for(0);
    for (int step = 0; step < STEPS; step++) {
        const uint64_t index = tap_random_below(&generator, KEYS);
        char key[TEXT_SIZE];
        snprintf(key, sizeof key, "key%" PRIu64, index);
        if (expected[index][0])
            CHECK_TEXT(store_get(&store, key), expected[index]);
        else
            CHECK(store_get(&store, key) == nullptr);
        if (tap_random_below(&generator, 2)) {
            snprintf(expected[index], TEXT_SIZE, "%" PRIu64, tap_random(&generator));
            store_put(&store, key, expected[index]);
        }
    }
    store_clear(&store);
    CHECK(store_get(&store, "key0") == nullptr);
}

int main(void)
{
    TAP_CASE(agrees_with_an_array_through_growth_and_replacement);
    return tap_done();
}
