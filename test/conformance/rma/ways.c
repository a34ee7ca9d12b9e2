/* Which way an operation takes, and what that asks of the target. */
#include "cases.h"

#include <commparams/window.h>
#include <stdlib.h>

enum { AUTO, NATIVE, EMULATED }; /* The choices of rma_mode. */

bool is_passive(int rank)
{
    return reaches_by(rank, "mocknet") && parameter("mocknet_passive") && parameter("rma_mode") != EMULATED &&
           !(now_playing.kind == ALLOCATED && parameter("use_reg_cache"));
}

static bool is_mapped(int rank)
{
    return parameter("rma_mode") != EMULATED &&
           (rank == here.rank || (now_playing.kind == ALLOCATED && reaches_by(rank, "shm")));
}

static void mapped_memory_needs_no_progress_at_the_target(void)
{
    exposed memory = expose(now_playing.kind, sizeof(uint64_t[RANKS_MAX][2]));
    meet_aside();
    for (int rank = 0; rank < here.ranks; rank++) {
        uint64_t (*words)[2] = cp_remote_pointer(memory.of[rank]);
        CHECK_EQUAL(words != nullptr, is_mapped(rank));
        CHECK_EQUAL(cp_remote_needs_progress(memory.of[rank]), !words);
        if (!words)
            continue;
        const uint64_t offset = (uint64_t)here.rank * sizeof *words;
        uint64_t seen;
        words[here.rank][0] = 7;
        CHECK_STATUS(cp_get(memory.of[rank], offset, &seen, sizeof seen, 0), CP_OK);
        CHECK_STATUS(cp_put(memory.of[rank], offset + sizeof seen, &seen, sizeof seen, 0), CP_OK);
        const uint64_t polls = statistic("polls");
        CHECK_STATUS(cp_rma_flush(here.device, rank), CP_OK);
        CHECK_EQUAL(statistic("polls"), polls);
    }
    meet_aside();
    uint64_t (*words)[2] = (void *)memory.base;
    for (int rank = 0; rank < here.ranks; rank++)
        CHECK_EQUAL(words[rank][1], is_mapped(rank) ? 7 : 0);
    conceal(&memory);
}

/* Transfers are optional, so of a component that was built elsewhere there is only what was `seen`. */
static bool has_transfers(int rank, bool seen)
{
    return is_known_to_transfer(rank) || (seen && !reaches_by(rank, "mocknet"));
}

static void counters_show_the_way(void)
{
    const size_t size = now_playing.large;
    unsigned char *result = allocate(size);
    const uint64_t served = statistic("rma_served");
    CHECK_OK(cp_barrier(here.device));
    exposed memory = expose(now_playing.kind, size + 8);
    const uint64_t emulated = statistic("rma_emulated");
    const uint64_t transfers = statistic("rma_transfers");
    const uint64_t native = statistic("rma_native");
    CHECK_OK(cp_put(memory.next, size, sample_bytes(0), 8, 0));
    CHECK_OK(cp_put(memory.next, 0, sample_bytes(0), size, 0));
    CHECK_OK(cp_rma_flush(here.device, here.next));
    CHECK_OK(cp_get(memory.next, 0, result, size, 0));
    flush_and_meet();
    const bool passive = is_passive(here.next);
    const bool by_core = !passive && !is_mapped(here.next);
    const unsigned large = by_core && has_transfers(here.next, statistic("rma_transfers") > transfers) ? 2 : 0;
    CHECK_EQUAL(statistic("rma_native") - native, passive ? 3 : 0);
    CHECK_EQUAL(statistic("rma_transfers") - transfers, large);
    CHECK_EQUAL(statistic("rma_emulated") - emulated, by_core ? 3 - large : 0);
    CHECK_EQUAL(statistic("rma_served") > served, !is_passive(here.previous) && !is_mapped(here.previous));
    conceal(&memory);
    free(result);
}

static void rma_mode_chooses_for_a_small_put_in_a_window(void)
{
    uint64_t word = 0;
    const cp_window_options options = {CP_STRUCT(cp_window_options), .base = &word, .size = sizeof word};
    cp_window *window;
    CHECK_OK(cp_window_open(cp_device_group(here.device), &options, &window));
    CHECK_OK(cp_window_fence(window, 0));
    const uint64_t before = statistic("rma_native");
    CHECK_OK(cp_window_put(window, here.next, 0, sample_bytes(0), sizeof word));
    const bool has_own_put = reaches_by(here.next, "ucx") || reaches_by(here.next, "ofi");
    CHECK_EQUAL(statistic("rma_native") - before,
                is_passive(here.next) || (has_own_put && parameter("rma_mode") == NATIVE));
    CHECK_OK(cp_window_fence(window, CP_NO_SUCCEED));
    CHECK_BYTES(&word, sample_bytes(0), sizeof word);
    CHECK_OK(cp_window_close(window));
}

static void a_passive_put_lands_while_the_target_stands_still(void)
{
    exposed memory = expose(REGISTERED, 100);
    unsigned char seen[100];
    meet_aside();
    CHECK_OK(cp_put(memory.next, 0, sample_bytes(0), sizeof seen, 0));
    for (int origin = 0; origin < here.ranks; origin++) {
        if (here.rank == origin) {
            CHECK_OK(cp_rma_flush(here.device, here.next));
            CHECK_OK(cp_get(memory.next, 0, seen, sizeof seen, 0));
            CHECK_OK(cp_rma_flush(here.device, here.next));
            CHECK_BYTES(seen, sample_bytes(0), sizeof seen);
        }
        meet_aside();
    }
    conceal(&memory);
}

static void a_local_region_is_registered_by_its_first_use(void)
{
    exposed memory = expose(REGISTERED, 100);
    unsigned char seen[100];
    cp_region *local;
    const uint64_t before = statistic("registrations");
    CHECK_OK(cp_region_register(here.device, seen, sizeof seen, nullptr, &local));
    CHECK_EQUAL(statistic("registrations") - before, parameter("bind_hostmem"));
    for (int use = 0; use < 2; use++) {
        CHECK_OK(cp_rma_post(
            RMA(.kind = CP_GET, .remote = memory.next, .result = seen, .size = sizeof seen, .local_region = local)));
        CHECK_OK(cp_rma_flush(here.device, here.next));
        CHECK_EQUAL(statistic("registrations") - before, 1);
    }
    CHECK_OK(cp_region_free(local));
    conceal(&memory);
}

void way_cases(void)
{
    ON_EACH_KIND(mapped_memory_needs_no_progress_at_the_target);
    ON_EACH_KIND(counters_show_the_way);
    ONCE(rma_mode_chooses_for_a_small_put_in_a_window);
    if (sum_aside(is_passive(here.next)) == (uint64_t)here.ranks) {
        ONCE(a_passive_put_lands_while_the_target_stands_still);
        ONCE(a_local_region_is_registered_by_its_first_use);
    }
}
