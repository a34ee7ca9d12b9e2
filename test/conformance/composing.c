/* Messages that are more than a plain send: prepared, packed, multicast, kept, with a destination or a receipt. */
#include "composing.h"

#include <stdio.h>

/* The mix checks the order of what callbacks send against the rest. */
#define ONE_ORDER "alloc_progress_endpoint=false"

static void mix(const void *count)
{
    letters_mix(*(const unsigned *)count);
}

static void mix_case(const char *mode, unsigned count)
{
    tap_case_with(mix, &count, "a_random_mix_arrives_whole_and_in_order, %s", mode);
}

int main(void)
{
    fixture_join(2);
    letters_open(SETTINGS(ONE_ORDER));
    prepared_cases();
    delivery_cases();
    destination_cases("auto");
    mix_case("auto", 600);
    letters_close();

    static const char *const modes[] = {"am", "put", "rget"};
    for (size_t i = 0; i < LENGTH(modes); i++) {
        char setting[32];
        snprintf(setting, sizeof setting, "am_wra_mode=%s", modes[i]);
        here.device_flags = i % 2 ? 0 : CP_DEVICE_SINGLE_THREADED;
        letters_open(SETTINGS(ONE_ORDER, setting, "rendezvous_min=100K"));
        destination_cases(modes[i]);
        mix_case(modes[i], 150);
        letters_close();
    }
    return fixture_leave();
}
