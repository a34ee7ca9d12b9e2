#include "common.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *round_name;
shared_board *board;

void window_case(const char *name, void (*body)(void))
{
    char full_name[160];
    snprintf(full_name, sizeof full_name, "%s, %s", name, round_name);
    barrier();
    if (here.rank == 0)
        memset(board, 0, sizeof *board);
    barrier();
    tap_case(full_name, body);
}

void open_board(void)
{
    char path[PATH_MAX] = "";
    int file = -1;
    if (here.rank == 0) {
        snprintf(path, sizeof path, "%s/board.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        file = mkostemp(path, O_CLOEXEC);
        CHECK(file >= 0 && ftruncate(file, sizeof *board) == 0);
    }
    CHECK_OK(cp_broadcast(here.aside, path, sizeof path, 0));
    if (here.rank != 0)
        file = open(path, O_RDWR | O_CLOEXEC);
    CHECK_THAT(file >= 0, "cannot open %s", path);
    board = mmap(nullptr, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(board != MAP_FAILED);
    close(file);
    meet_aside();
    if (here.rank == 0)
        unlink(path);
}

void await_board(const _Atomic uint64_t *counter, uint64_t wanted)
{
    for (const int64_t began = now(); *counter < wanted; sched_yield()) {
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
        CHECK_THAT(now() - began < PATIENCE, "the board shows %ju of %ju", (uintmax_t)*counter, (uintmax_t)wanted);
    }
}

void compute_until(const _Atomic uint64_t *counter, uint64_t wanted)
{
    for (const int64_t began = now(); *counter < wanted; pause_for(MILLISECOND / 10))
        CHECK_THAT(now() - began < PATIENCE, "the others do not finish while this rank makes no call");
}

test_window open_window_on(cp_group *group, cp_window_flavor flavor, size_t size)
{
    const bool is_dynamic = flavor == CP_WINDOW_DYNAMIC;
    test_window window = {.flavor = flavor,
                          .base = is_dynamic || flavor == CP_WINDOW_CREATE ? allocate(size) : nullptr};
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = flavor,
                                       .base = is_dynamic ? nullptr : window.base, .size = is_dynamic ? 0 : size};
    CHECK_OK(cp_window_open(group, &options, &window.handle));
    if (is_dynamic) {
        const uint64_t address = (uintptr_t)window.base;
        CHECK_OK(cp_window_attach(window.handle, window.base, size));
        CHECK_OK(cp_group_allgather(group, &address, window.start, sizeof address));
    } else if (!window.base) {
        window.base = info_of(window.handle).base;
    }
    return window;
}

test_window open_window(cp_window_flavor flavor, size_t size)
{
    return open_window_on(cp_device_group(here.device), flavor, size);
}

void close_window(const test_window *window)
{
    CHECK_STATUS(cp_window_close(window->handle), CP_OK);
    if (window->flavor == CP_WINDOW_CREATE || window->flavor == CP_WINDOW_DYNAMIC)
        free(window->base);
}

void for_each_flavor(void (*body)(cp_window_flavor flavor))
{
    body(CP_WINDOW_CREATE);
    body(CP_WINDOW_ALLOCATE);
    body(CP_WINDOW_DYNAMIC);
    for (int rank = 1; rank < here.ranks; rank++)
        if (!is_joined_by(0, rank, "shm"))
            return;
    body(CP_WINDOW_SHARED);
}

cp_group *group_of(const int *ranks, int count)
{
    cp_group *group;
    CHECK_OK(cp_group_create(here.device, ranks, count, &group));
    return group;
}

bool is_joined_by(int from, int to, const char *component)
{
    cp_route route;
    CHECK_COMPARE(cp_device_routes(here.aside, from, to, &route, 1), >=, 1);
    return strcmp(route.component, component) == 0;
}

bool any_pair_uses(const char *component)
{
    for (int pair = 0; pair < here.ranks * here.ranks; pair++)
        if (is_joined_by(pair / here.ranks, pair % here.ranks, component))
            return true;
    return false;
}

bool is_emulated(void)
{
    return strcmp(round_name, "rma_mode=emulated") == 0;
}

bool maps(int rank)
{
    return !is_emulated() && (rank == here.rank || is_joined_by(here.rank, rank, "shm"));
}

void barrier(void)
{
    CHECK_OK(cp_barrier(here.device));
}

uint64_t sum_of_all(uint64_t mine)
{
    CHECK_OK(cp_allreduce(here.device, &mine, &mine, 1, CP_UINT64, CP_SUM));
    return mine;
}

cp_window_info info_of(cp_window *window)
{
    cp_window_info info = {CP_STRUCT(cp_window_info)};
    CHECK_OK(cp_window_query(window, &info));
    return info;
}

cp_member_info member_info_of(cp_window *window, int member)
{
    cp_member_info info = {CP_STRUCT(cp_member_info)};
    CHECK_OK(cp_window_query_member(window, member, &info));
    return info;
}

uint64_t read_word(const test_window *window, int member, size_t index)
{
    uint64_t value = UINT64_MAX;
    CHECK_OK(cp_window_get(window->handle, member, window->start[member] + index * WORD, &value, WORD));
    CHECK_OK(cp_window_flush(window->handle, member));
    return value;
}

void write_word(const test_window *window, int member, size_t index, uint64_t value)
{
    CHECK_OK(cp_window_put(window->handle, member, window->start[member] + index * WORD, &value, WORD));
    CHECK_OK(cp_window_flush(window->handle, member));
}

uint64_t add_to_word(const test_window *window, int member, size_t index, uint64_t amount)
{
    uint64_t old = UINT64_MAX;
    CHECK_OK(cp_window_fetch_op(window->handle, member, window->start[member] + index * WORD, &amount, &old, CP_UINT64,
                                CP_SUM));
    CHECK_OK(cp_window_flush(window->handle, member));
    return old;
}
