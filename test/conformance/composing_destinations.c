/* Payloads that land in a region of the target's. */
#include "composing.h"

#include <string.h>

enum { FREEING = FIRST_FREE_HANDLER };

static bool is(const char *mode, const char *name)
{
    return strcmp(mode, name) == 0;
}

static void check_way(size_t size, area target, unsigned flags, cp_strategy expected)
{
    letter text = letter_of(size);
    CHECK(letter_aim(&text, target));
    check_strategy(&text, false, flags, expected);
    letters_settle();
}

static void check_auto_for_a_large_payload(void)
{
    letter text = letter_of(LARGE);
    CHECK(letter_aim(&text, AREA_REGISTERED));
    if (!cp_remote_needs_progress(letter_message(&text, here.next).destination))
        check_strategy(&text, false, 0, CP_STRATEGY_PUT_IMMEDIATE);
    else if (reaches_by(here.next, "mocknet"))
        check_strategy(&text, false, 0, CP_STRATEGY_LONG_IMMEDIATE);
    else if (is_known_to_transfer(here.next))
        check_strategy(&text, false, 0, CP_STRATEGY_RGET_IMMEDIATE);
    letters_settle();
}

static void the_mode_chooses_the_strategy(const void *mode)
{
    if (is(mode, "put")) {
        check_way(100, AREA_REGISTERED, 0, CP_STRATEGY_PUT_IMMEDIATE);
        check_way(LARGE, AREA_ALLOCATED, CP_MORE, CP_STRATEGY_PUT_PBUF);
    } else if (is(mode, "rget")) {
        const uint64_t fetched = statistic("sends_rendezvous");
        check_way(100, AREA_REGISTERED, 0, CP_STRATEGY_RGET_IMMEDIATE);
        check_way(LARGE, AREA_ALLOCATED, CP_MORE, CP_STRATEGY_RGET_PBUF);
        CHECK_EQUAL(statistic("sends_rendezvous") - fetched, 2);
    } else if (is(mode, "am")) {
        check_way(100, AREA_REGISTERED, 0, CP_STRATEGY_LONG_IMMEDIATE);
        check_way(LARGE, AREA_ALLOCATED, CP_MORE, CP_STRATEGY_LONG_PBUF);
        CHECK_EQUAL(statistic("sends_rendezvous"), 0);
    } else {
        check_way(100, AREA_ALLOCATED, 0, CP_STRATEGY_LONG_IMMEDIATE);
        letter text = letter_of(4 * KIB);
        CHECK(letter_aim(&text, AREA_ALLOCATED));
        const bool is_mapped = cp_remote_pointer(letter_message(&text, here.next).destination);
        check_strategy(&text, true, 0, is_mapped ? CP_STRATEGY_PUT_IMMEDIATE : CP_STRATEGY_LONG_IMMEDIATE);
        letters_settle();
        check_auto_for_a_large_payload();
    }
    CHECK_EQUAL(statistic("rma_emulated") + statistic("rma_native") > 0, is(mode, "put"));
}

static void they_land_in_order_with_other_messages(const void *)
{
    static const size_t sizes[] = {LARGE, 0, 1, 1025, 70 * KIB + 3};
    static unsigned char source[LARGE];
    for (area target = AREA_ALLOCATED; target < AREAS; target++) {
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            letter text = letter_of(sizes[i]);
            CHECK(letter_aim(&text, target));
            cp_am am = letter_message(&text, here.next);
            am.payload = memcpy(source, am.payload, am.size);
            CHECK_STATUS(letter_post(&am), CP_OK);
            memset(source, 0, am.size);

            text = letter_of(sizes[i]);
            CHECK(letter_aim(&text, target));
            am = letter_message(&text, here.next);
            am.completion = new_counter();
            CHECK_OK(letter_post(&am));
            CHECK_STATUS(letter_send(here.next, 8, 0), CP_OK);
        }
    }
    letters_settle();
}

static void free_region(const cp_message *message, void *region)
{
    CHECK_BYTES(message->payload, sample_bytes(0), message->size);
    CHECK_STATUS(cp_region_free(region), CP_OK);
}

/* A sender that has mapped the region sees at once that it is gone. */
static cp_status post_and_await_handler(cp_remote *destination, size_t size)
{
    const cp_am am = {CP_STRUCT(cp_am),
                      .rank = here.next,
                      .handler = FREEING,
                      .payload = sample_bytes(0),
                      .size = size,
                      .destination = destination,
                      .remote_completion = new_counter()};
    const cp_status status = cp_am_post(here.endpoint, &am);
    CHECK(status != CP_OK);
    return status == CP_POSTED ? cp_counter_wait(am.remote_completion, 1, PATIENCE) : status;
}

static void a_freed_region_drops_only_its_own_messages(const void *)
{
    static unsigned char memory[LARGE];
    for (area kind = AREA_ALLOCATED; kind < AREAS; kind++) {
        cp_region *region;
        CHECK_OK(kind == AREA_ALLOCATED ? cp_region_allocate(here.device, LARGE, nullptr, &region)
                                        : cp_region_register(here.device, memory, LARGE, nullptr, &region));
        CHECK_OK(cp_am_register(here.endpoint, FREEING, free_region, region));
        memset(memory, 0, sizeof memory);
        cp_remote *remote = exchange_regions(region);
        CHECK_STATUS(post_and_await_handler(remote, LARGE + 1), CP_ERR_ARGUMENT);
        CHECK_STATUS(post_and_await_handler(remote, 8), CP_OK);
        CHECK_STATUS(post_and_await_handler(remote, 100), CP_ERR_STALE);
        CHECK_STATUS(post_and_await_handler(remote, LARGE), CP_ERR_STALE);
        CHECK_STATUS(letter_send(here.next, 8, 0), CP_OK);
        letters_settle();
        CHECK_OK(cp_remote_close(remote));
        for (size_t i = 8; i < LARGE; i++)
            CHECK_EQUAL(memory[i], 0);
    }
    CHECK_COMPARE(statistic("messages_dropped"), >=, 2);
}

void destination_cases(const char *mode)
{
    tap_case_with(the_mode_chooses_the_strategy, mode, "the_mode_chooses_the_strategy, %s", mode);
    tap_case_with(they_land_in_order_with_other_messages, nullptr, "they_land_in_order_with_other_messages, %s", mode);
    tap_case_with(a_freed_region_drops_only_its_own_messages, nullptr, "a_freed_region_drops_only_its_own_messages, %s",
                  mode);
}
