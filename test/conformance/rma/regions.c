/* Making regions, their keys, and their registrations. */
#include "cases.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static cp_region *registered(void *base, size_t size, unsigned flags)
{
    const cp_region_options options = {CP_STRUCT(cp_region_options), .flags = flags};
    cp_region *region;
    CHECK_OK(cp_region_register(here.device, base, size, &options, &region));
    CHECK(cp_region_base(region) == base);
    CHECK_EQUAL(cp_region_size(region), size);
    return region;
}

static void check_can_be_filled(exposed *memory, size_t size, uint64_t variant)
{
    CHECK_EQUAL(cp_remote_size(memory->next), size);
    CHECK_OK(cp_put(memory->next, 0, sample_bytes(variant), size, 0));
    flush_and_meet();
    CHECK_BYTES(memory->base, sample_bytes(variant), size);
}

static void any_memory_can_be_registered(void)
{
    static unsigned char in_data[301];
    unsigned char on_stack[301];
    unsigned char *on_heap = allocate(302);
    unsigned char *const places[] = {in_data, on_stack, on_heap + 1};
    for (size_t i = 0; i < LENGTH(places); i++) {
        exposed memory = expose_region(registered(places[i], 301, 0));
        check_can_be_filled(&memory, 301, i + now_playing.large);
        conceal(&memory);
    }
    free(on_heap);
}

static void overlapping_regions_are_independent(void)
{
    exposed outer = expose(now_playing.kind, 300);
    exposed inner = expose_region(registered(outer.base + 100, 50, 0));
    exposed twin = expose_region(registered(outer.base + 100, 50, 0));
    check_can_be_filled(&inner, 50, 1);
    conceal(&inner);
    unsigned char seen[2][50];
    CHECK_OK(cp_get(outer.next, 100, seen[0], 50, 0));
    CHECK_OK(cp_get(twin.next, 0, seen[1], 50, 0));
    conceal(&twin);
    CHECK_BYTES(seen[0], sample_bytes(1), 50);
    CHECK_BYTES(seen[1], sample_bytes(1), 50);
    check_can_be_filled(&outer, 300, 2);
    conceal(&outer);
}

static void a_region_may_be_empty(void)
{
    exposed memory = now_playing.kind == ALLOCATED ? expose(ALLOCATED, 0) : expose_region(registered(nullptr, 0, 0));
    char byte = 0;
    CHECK_EQUAL(cp_remote_size(memory.next), 0);
    CHECK_STATUS(cp_put(memory.next, 0, nullptr, 0, 0), CP_OK);
    CHECK_STATUS(cp_get(memory.next, 0, &byte, 0, 0), CP_OK);
    CHECK_STATUS(cp_put(memory.next, 0, &byte, 1, 0), CP_ERR_ARGUMENT);
    conceal(&memory);
}

static void allocated_memory_is_zeroed_and_aligned(void)
{
    static const unsigned char zeros[5000];
    for (int round = 0; round < 2; round++) {
        cp_region *region;
        CHECK_OK(cp_region_allocate(here.device, sizeof zeros, nullptr, &region));
        CHECK_EQUAL((uintptr_t)cp_region_base(region) % (uintptr_t)sysconf(_SC_PAGESIZE), 0);
        CHECK_BYTES(cp_region_base(region), zeros, sizeof zeros);
        memset(cp_region_base(region), 1, sizeof zeros);
        CHECK_STATUS(cp_region_free(region), CP_OK);
    }
}

static void bad_regions_are_refused(void)
{
    char byte;
    cp_region *region;
    CHECK_STATUS(cp_region_register(here.device, nullptr, 1, nullptr, &region), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_region_register(here.device, &byte, SIZE_MAX, nullptr, &region), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_region_register(here.device, &byte, 1, nullptr, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_region_allocate(here.device, SIZE_MAX, nullptr, &region), CP_ERR_MEMORY);
    CHECK_STATUS(cp_region_allocate(here.device, PTRDIFF_MAX / 2, nullptr, &region), CP_ERR_MEMORY);
    cp_region_options options = {CP_STRUCT(cp_region_options), .flags = 2};
    CHECK_STATUS(cp_region_register(here.device, &byte, 1, &options, &region), CP_ERR_ARGUMENT);
    options = (cp_region_options){CP_STRUCT(cp_region_options), .memory_type = CP_MEMORY_HOST + 1};
    CHECK_STATUS(cp_region_register(here.device, &byte, 1, &options, &region), CP_ERR_UNSUPPORTED);
    CHECK(!region);
    CHECK_STATUS(cp_region_free(nullptr), CP_OK);
    CHECK_STATUS(cp_remote_close(nullptr), CP_OK);
}

static void only_a_whole_key_of_this_device_opens(void)
{
    exposed memory = expose(now_playing.kind, 8);
    char keys[RANKS_MAX][CP_KEY_MAX + 1] = {{0}};
    size_t sizes[RANKS_MAX];
    CHECK_OK(cp_region_key(memory.region, keys[here.rank] + 1, &sizes[here.rank]));
    CHECK_OK(cp_allgather(here.device, keys[here.rank], keys, sizeof *keys));
    CHECK_OK(cp_allgather(here.device, &sizes[here.rank], sizes, sizeof *sizes));
    char *key = keys[here.next] + 1;
    const size_t size = sizes[here.next];
    cp_remote *remote;
    for (size_t at = 0; at < size; at++) {
        CHECK_STATUS(cp_remote_open(here.device, key, at, &remote), CP_ERR_ARGUMENT);
        key[at] = (char)(key[at] ^ 1 << at % 8);
        CHECK_STATUS(cp_remote_open(here.device, key, CP_KEY_MAX, &remote), CP_ERR_ARGUMENT);
        key[at] = (char)(key[at] ^ 1 << at % 8);
    }
    CHECK_STATUS(cp_remote_open(here.aside, key, size, &remote), CP_ERR_ARGUMENT);
    CHECK_CONTAINS(cp_last_error(), "key of this device");
    CHECK_STATUS(cp_remote_open(here.device, nullptr, size, &remote), CP_ERR_ARGUMENT);
    CHECK(!remote);

    CHECK_OK(cp_remote_open(here.device, key, size, &remote));
    CHECK_OK(cp_put(remote, 0, "it opens", 8, 0));
    CHECK_OK(cp_remote_close(remote));
    flush_and_meet();
    CHECK_BYTES(memory.base, "it opens", 8);
    conceal(&memory);
}

static void bind_hostmem_says_when_to_register(void)
{
    char bytes[64];
    char key[CP_KEY_MAX];
    size_t size;
    const uint64_t before = statistic("registrations");
    cp_region *region = registered(bytes, sizeof bytes, 0);
    CHECK_EQUAL(statistic("registrations") - before, parameter("bind_hostmem"));
    for (int round = 0; round < 2; round++) {
        CHECK_OK(cp_region_key(region, key, &size));
        CHECK_EQUAL(statistic("registrations") - before, 1);
    }
    CHECK_OK(cp_region_free(region));
}

/* Makes a region and its key, frees it, and says whether that took no new registration. */
static bool reuses(void *base, size_t size, unsigned flags)
{
    const uint64_t registrations = statistic("registrations");
    const uint64_t hits = statistic("reg_cache_hits");
    char key[CP_KEY_MAX];
    cp_region *region = registered(base, size, flags);
    CHECK_OK(cp_region_key(region, key, &size));
    CHECK_OK(cp_region_free(region));
    CHECK_EQUAL(statistic("registrations") - registrations + statistic("reg_cache_hits") - hits, 1);
    return statistic("registrations") == registrations;
}

static void the_cache_serves_only_memory_that_is_vouched_for(void)
{
    static unsigned char bytes[4 * KIB];
    const bool caches = parameter("use_reg_cache");
    CHECK(!reuses(bytes, 2 * KIB, 0));
    CHECK(!reuses(bytes, 2 * KIB, CP_REGION_CACHED));
    CHECK(!reuses(bytes, 2 * KIB, 0));
    CHECK_EQUAL(reuses(bytes + KIB, KIB, CP_REGION_CACHED), caches);
    CHECK_OK(cp_memory_invalidate(here.device, bytes + 2 * KIB, KIB));
    CHECK_EQUAL(reuses(bytes, 2 * KIB, CP_REGION_CACHED), caches);

    exposed part = expose_region(registered(bytes + 100, 50, CP_REGION_CACHED));
    check_can_be_filled(&part, 50, 3);
    conceal(&part);

    CHECK_OK(cp_memory_invalidate(here.device, bytes + 2 * KIB - 1, 1));
    CHECK(!reuses(bytes, 2 * KIB, CP_REGION_CACHED));
    CHECK(!reuses(bytes, 2 * KIB + 1, CP_REGION_CACHED));
    CHECK_OK(cp_memory_invalidate(here.device, bytes, sizeof bytes));
}

static void the_cache_follows_allocated_memory(void)
{
    exposed memory = expose(ALLOCATED, KIB);
    unsigned char *base = memory.base;
    CHECK_EQUAL(reuses(base + 8, 64, 0), parameter("use_reg_cache"));
    CHECK_OK(cp_memory_invalidate(here.device, base, KIB));
    CHECK(!reuses(base, KIB, CP_REGION_CACHED));
    conceal(&memory);

    /* No key is packed, so this does not register what is no longer there. */
    if (!parameter("bind_hostmem")) {
        const uint64_t hits = statistic("reg_cache_hits");
        CHECK_OK(cp_region_free(registered(base, KIB, CP_REGION_CACHED)));
        CHECK_EQUAL(statistic("reg_cache_hits"), hits);
        CHECK_OK(cp_memory_invalidate(here.device, base, KIB));
    }
}

static void the_cache_evicts_what_was_used_longest_ago(void)
{
    static unsigned char blocks[3][4 * KIB];
    static unsigned char singles[257];
    const uint64_t before = statistic("reg_cache_evictions");
    CHECK_COMPARE(parameter("reg_cache_max") / sizeof *blocks, ==, 2);
    CHECK(!reuses(blocks[0], sizeof *blocks, CP_REGION_CACHED));
    CHECK(!reuses(blocks[1], sizeof *blocks, CP_REGION_CACHED));
    CHECK(reuses(blocks[0], sizeof *blocks, CP_REGION_CACHED));
    CHECK(!reuses(blocks[2], sizeof *blocks, CP_REGION_CACHED));
    CHECK_EQUAL(statistic("reg_cache_evictions") - before, 1);
    CHECK(reuses(blocks[0], sizeof *blocks, CP_REGION_CACHED));
    CHECK(!reuses(blocks[1], sizeof *blocks, CP_REGION_CACHED));
    CHECK_OK(cp_memory_invalidate(here.device, blocks, sizeof blocks));

    for (size_t i = 0; i < LENGTH(singles); i++)
        CHECK(!reuses(&singles[i], 1, CP_REGION_CACHED));
    CHECK(reuses(&singles[1], 1, CP_REGION_CACHED));
    CHECK(!reuses(&singles[0], 1, CP_REGION_CACHED));
}

void region_cases(void)
{
    ONCE(any_memory_can_be_registered);
    ON_EACH_KIND(overlapping_regions_are_independent);
    ON_EACH_KIND(a_region_may_be_empty);
    ONCE(allocated_memory_is_zeroed_and_aligned);
    ONCE(bad_regions_are_refused);
    ON_EACH_KIND(only_a_whole_key_of_this_device_opens);
    ONCE(bind_hostmem_says_when_to_register);
    ONCE(the_cache_serves_only_memory_that_is_vouched_for);
    ONCE(the_cache_follows_allocated_memory);
    if (parameter("use_reg_cache"))
        ONCE(the_cache_evicts_what_was_used_longest_ago);
}
