/* Making windows: flavors, groups, sizes, and failing together. */
#include "common.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t unit_of(int member)
{
    return 2 * (size_t)member + 3;
}

static size_t units_of(int member)
{
    return 10 * ((size_t)member + 1);
}

/* Each member writes the last unit of the next. */
static void check_sizes_and_units(cp_group *group, cp_window_flavor flavor)
{
    const int members = cp_group_size(group);
    const int own = cp_group_member(group, here.rank);
    const int next = (own + 1) % members;
    const size_t size = units_of(own) * unit_of(own);
    unsigned char *memory = flavor == CP_WINDOW_CREATE ? allocate(size) : nullptr;
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = flavor, .base = memory, .size = size,
                                       .disp_unit = unit_of(own)};
    cp_window *window;
    CHECK_OK(cp_window_open(group, &options, &window));
    const cp_window_info info = info_of(window);
    CHECK(info.member == own && info.members == members && info.group == group && info.flavor == flavor);
    CHECK(info.size == size && info.disp_unit == unit_of(own) && info.model == CP_MODEL_UNIFIED);
    CHECK(!memory || info.base == memory);
    CHECK_EQUAL(*info.segment != '\0', flavor == CP_WINDOW_SHARED);
    const cp_member_info theirs = member_info_of(window, next);
    CHECK_EQUAL(theirs.rank, cp_group_rank(group, next));
    CHECK(theirs.size == units_of(next) * unit_of(next) && theirs.disp_unit == unit_of(next));
    if (flavor != CP_WINDOW_SHARED && next != own) {
        CHECK_EQUAL(theirs.base != nullptr, flavor == CP_WINDOW_ALLOCATE && maps(theirs.rank));
        CHECK_EQUAL(theirs.needs_progress, theirs.base == nullptr);
    }

    CHECK_OK(cp_window_fence(window, CP_NO_PRECEDE));
    const unsigned char *data = sample_bytes((uint64_t)next);
    CHECK_STATUS(cp_window_put(window, next, units_of(next) - 1, data, unit_of(next) + 1), CP_ERR_ARGUMENT);
    CHECK_CONTAINS(cp_last_error(), "overflow");
    CHECK_STATUS(cp_window_put(window, next, UINT64_MAX / unit_of(next) + 1, data, 1), CP_ERR_ARGUMENT);
    CHECK_OK(cp_window_put(window, next, units_of(next), data, 0));
    CHECK_OK(cp_window_put(window, next, units_of(next) - 1, data, unit_of(next)));
    CHECK_OK(cp_window_fence(window, CP_NO_SUCCEED));
    unsigned char *expected = allocate(size);
    memcpy(expected + size - unit_of(own), sample_bytes((uint64_t)own), unit_of(own));
    CHECK_BYTES(info.base, expected, size);
    CHECK_STATUS(cp_window_close(window), CP_OK);
    free(expected);
    free(memory);
}

/* This rank and those that shm joins to it, from the highest down. */
static cp_group *neighbours(void)
{
    int ranks[RANKS_MAX];
    int count = 0;
    for (int rank = here.ranks - 1; rank >= 0; rank--)
        if (rank == here.rank || is_joined_by(here.rank, rank, "shm"))
            ranks[count++] = rank;
    return group_of(ranks, count);
}

static void each_member_of_any_group_has_its_own_size_and_unit(void)
{
    cp_group *group = GROUP(3, 0, 2);
    if (cp_group_member(group, here.rank) >= 0) {
        check_sizes_and_units(group, CP_WINDOW_CREATE);
        check_sizes_and_units(group, CP_WINDOW_ALLOCATE);
    } else {
        cp_window *window;
        CHECK_STATUS(cp_window_open(group, nullptr, &window), CP_ERR_ARGUMENT);
        check_sizes_and_units(GROUP(here.rank), CP_WINDOW_CREATE);
    }
    check_sizes_and_units(neighbours(), CP_WINDOW_SHARED);
}

static void a_member_may_expose_nothing(void)
{
    for (cp_window_flavor flavor = CP_WINDOW_CREATE; flavor <= CP_WINDOW_ALLOCATE; flavor++) {
        const test_window window = open_window(flavor, here.rank == 1 ? WORD : 0);
        CHECK_OK(cp_window_lock_all(window.handle, 0));
        CHECK_STATUS(cp_window_put(window.handle, 0, 0, "", 1), CP_ERR_ARGUMENT);
        CHECK_COMPARE(add_to_word(&window, 1, 0, 1), <, here.ranks);
        CHECK_OK(cp_window_unlock_all(window.handle));
        close_window(&window);
    }
}

static void check_shared_layout(const char *const *hints, size_t distance)
{
    cp_group *group = neighbours();
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_SHARED, .size = 3,
                                       .hints = hints};
    cp_window *window;
    CHECK_OK(cp_window_open(group, &options, &window));
    const cp_window_info info = info_of(window);
    *(char *)info.base = (char)(info.member + 1);
    CHECK_OK(cp_window_fence(window, 0));
    const char *first = member_info_of(window, 0).base;
    for (int member = 0; member < info.members; member++) {
        CHECK(member_info_of(window, member).base == first + (size_t)member * distance);
        CHECK_EQUAL(first[(size_t)member * distance], member + 1);
    }
    char label[128] = "";
    strncpy(label, info.segment, sizeof label - 1);
    CHECK_OK(cp_group_broadcast(group, label, sizeof label, 0));
    CHECK_TEXT(info.segment, label);
    CHECK_STATUS(cp_window_close(window), CP_OK);
}

static void a_shared_window_is_one_range_for_loads_and_stores(void)
{
    check_shared_layout(nullptr, 3);
    check_shared_layout(SETTINGS("alloc_shared_noncontig=true"), (size_t)sysconf(_SC_PAGESIZE));
    if (cp_group_size(neighbours()) == here.ranks)
        return;
    cp_window *window;
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_SHARED, .size = 1};
    CHECK_STATUS(cp_window_open(cp_device_group(here.device), &options, &window), CP_ERR_UNSUPPORTED);
}

static void a_dynamic_window_reaches_only_what_is_attached(void)
{
    const test_window window = open_window(CP_WINDOW_DYNAMIC, 4 * WORD);
    cp_window *handle = window.handle;
    uint64_t *words = window.base;
    CHECK_STATUS(cp_window_attach(handle, words + 3, 2 * WORD), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_detach(handle, words + 1), CP_ERR_ARGUMENT);
    CHECK_OK(cp_window_detach(handle, words));
    CHECK_OK(cp_window_attach(handle, words + 2, WORD));
    CHECK_OK(cp_window_attach(handle, words, WORD));
    barrier();

    const uint64_t start = window.start[here.next];
    uint64_t fetched = 9;
    CHECK_OK(cp_window_lock(handle, here.next, CP_LOCK_SHARED, 0));
    write_word(&window, here.next, 0, 5);
    write_word(&window, here.next, 2, 7);
    CHECK_OK(cp_window_get(handle, here.next, start + WORD, &fetched, WORD));
    CHECK_STATUS(cp_window_flush(handle, here.next), CP_ERR_STALE);
    CHECK_EQUAL(fetched, 9);
    CHECK_OK(cp_window_put(handle, here.next, start, sample_bytes(0), WORD + 1));
    CHECK_STATUS(cp_window_unlock(handle, here.next), CP_ERR_STALE);

    CHECK_OK(cp_window_fence(handle, 0));
    CHECK_OK(cp_window_put(handle, here.next, start + 3 * WORD, sample_bytes(0), WORD));
    CHECK_STATUS(cp_window_fence(handle, 0), CP_ERR_STALE);
    CHECK_STATUS(cp_window_fence(handle, 0), CP_OK);
    CHECK(words[0] == 5 && words[1] == 0 && words[2] == 7 && words[3] == 0);
    close_window(&window);
}

/* Only rank 2 gives the bad options. */
static void check_open_fails(cp_window_flavor flavor, cp_window_options bad, cp_status expected, const char *cause)
{
    const cp_window_options good = {CP_STRUCT(cp_window_options), .flavor = flavor};
    bad.struct_size = sizeof bad;
    cp_window *window;
    CHECK_STATUS(cp_window_open(cp_device_group(here.device), here.rank == 2 ? &bad : &good, &window), expected);
    CHECK(!window);
    if (here.rank != 2)
        CHECK_CONTAINS(cp_last_error(), cause);
}

static void what_one_member_cannot_make_fails_on_all(void)
{
    check_open_fails(CP_WINDOW_ALLOCATE, (cp_window_options){.flavor = CP_WINDOW_ALLOCATE, .size = SIZE_MAX / 4},
                     CP_ERR_MEMORY, "rank 2");
    check_open_fails(CP_WINDOW_SHARED, (cp_window_options){.flavor = CP_WINDOW_SHARED, .size = SIZE_MAX}, CP_ERR_MEMORY,
                     "");
    check_open_fails(CP_WINDOW_CREATE, (cp_window_options){.size = 1}, CP_ERR_ARGUMENT, "rank 2");
    check_open_fails(CP_WINDOW_CREATE, (cp_window_options){.hints = SETTINGS("bare")}, CP_ERR_ARGUMENT, "rank 2");
    check_open_fails(CP_WINDOW_DYNAMIC, (cp_window_options){.flavor = CP_WINDOW_DYNAMIC, .size = 1}, CP_ERR_ARGUMENT,
                     "rank 2");
    check_open_fails(CP_WINDOW_ALLOCATE, (cp_window_options){.flavor = CP_WINDOW_CREATE}, CP_ERR_ARGUMENT, "flavors");
}

void flavor_cases(void)
{
    WINDOW_CASE(each_member_of_any_group_has_its_own_size_and_unit);
    WINDOW_CASE(a_member_may_expose_nothing);
    WINDOW_CASE(a_shared_window_is_one_range_for_loads_and_stores);
    WINDOW_CASE(a_dynamic_window_reaches_only_what_is_attached);
    WINDOW_CASE(what_one_member_cannot_make_fails_on_all);
}
