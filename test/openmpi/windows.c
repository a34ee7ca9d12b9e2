/* Scenes of one-sided MPI. */
#include "scenes.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum flavor { CREATED, ALLOCATED, DYNAMIC } flavor;
typedef enum epoch { FENCE, GENERAL, LOCK, LOCK_ALL, EPOCHS } epoch;

typedef struct window {
    MPI_Win handle;
    flavor flavor;
    char *base;
    MPI_Aint next_base; /* The displacement of the next rank's first byte. */
} window;

static window open_window(flavor kind, size_t size)
{
    window made = {.flavor = kind, .base = kind == ALLOCATED ? nullptr : allocate(size)};
    if (kind == CREATED) {
        MPI_Win_create(made.base, (MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.handle);
    } else if (kind == ALLOCATED) {
        MPI_Win_allocate((MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.base, &made.handle);
        memset(made.base, 0, size);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &made.handle);
        MPI_Win_attach(made.handle, made.base, (MPI_Aint)size);
        MPI_Sendrecv(&made.base, 1, MPI_AINT, previous, 0, &made.next_base, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return made;
}

static void close_window(window *open)
{
    if (open->flavor == DYNAMIC)
        MPI_Win_detach(open->handle, open->base);
    MPI_Win_free(&open->handle);
    if (open->flavor != ALLOCATED)
        free(open->base);
}

static void with_group_of(int member, int (*call)(MPI_Group group, int assertion, MPI_Win handle), MPI_Win handle)
{
    MPI_Group all, one;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    call(one, 0, handle);
    MPI_Group_free(&one);
    MPI_Group_free(&all);
}

/* An epoch in which each rank works on the next. */
static void begin(epoch kind, MPI_Win handle)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (kind == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, handle);
    } else if (kind == GENERAL) {
        with_group_of(previous, MPI_Win_post, handle);
        with_group_of(next, MPI_Win_start, handle);
    } else if (kind == LOCK) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, handle);
    } else {
        MPI_Win_lock_all(0, handle);
    }
}

static void end(epoch kind, MPI_Win handle)
{
    if (kind == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, handle);
    } else if (kind == GENERAL) {
        MPI_Win_complete(handle);
        MPI_Win_wait(handle);
    } else if (kind == LOCK) {
        MPI_Win_unlock(next, handle);
    } else {
        MPI_Win_unlock_all(handle);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void put_and_get(const window *open, epoch kind, int size)
{
    const int seed = size + (int)kind;
    char *bytes = allocate((size_t)size);
    fill(bytes, (size_t)size, seed + rank);
    begin(kind, open->handle);
    MPI_Put(bytes, size, MPI_BYTE, next, open->next_base + 3, size, MPI_BYTE, open->handle);
    end(kind, open->handle);
    check_filled(open->base + 3, (size_t)size, seed + previous);
    fill(open->base + 3, (size_t)size, -seed - rank);
    begin(kind, open->handle);
    MPI_Get(bytes, size, MPI_BYTE, next, open->next_base + 3, size, MPI_BYTE, open->handle);
    end(kind, open->handle);
    check_filled(bytes, (size_t)size, -seed - next);
    free(bytes);
}

/* Each element is an operation of its own, and there are more than the BTL queues. */
static void put_and_get_strided(const window *open)
{
    enum { COUNT = 20000 };
    static int out[COUNT], in[COUNT];
    int *own = (int *)(void *)open->base;
    MPI_Datatype type;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    memset(own, 0, 2 * sizeof out);
    for (int i = 0; i < COUNT; i++)
        out[i] = i + rank + 1;
    begin(LOCK_ALL, open->handle);
    MPI_Put(out, COUNT, MPI_INT, next, open->next_base, 1, type, open->handle);
    MPI_Win_flush(next, open->handle);
    MPI_Get(memset(in, 0, sizeof in), COUNT, MPI_INT, next, open->next_base, 1, type, open->handle);
    end(LOCK_ALL, open->handle);
    CHECK(memcmp(in, out, sizeof in) == 0);
    for (int i = 0; i < 2 * COUNT; i++)
        CHECK(own[i] == (i % 2 ? 0 : i / 2 + previous + 1));
    MPI_Type_free(&type);
}

static void copy_in_each_epoch(flavor kind)
{
    static const int sizes[] = {1, 20000, 600000};
    window open = open_window(kind, MIB);
    for (epoch sync = 0; sync < EPOCHS; sync++)
        for (size_t i = 0; i < LENGTH(sizes); i++)
            put_and_get(&open, sync, sizes[i]);
    put_and_get_strided(&open);
    close_window(&open);
}

void scene_windows(void)
{
    copy_in_each_epoch(CREATED);
    copy_in_each_epoch(ALLOCATED);
}

void scene_dynamic(void)
{
    copy_in_each_epoch(DYNAMIC);
}

typedef struct cells {
    int32_t narrow, guard;
    int64_t tickets, swapped, locked;
    uint64_t largest, bits, flipped, kept, truth;
    double real;
    int64_t array[100];
} cells;

static void accumulate(const void *value, int count, MPI_Datatype type, size_t offset, MPI_Op op, MPI_Win handle)
{
    MPI_Accumulate(value, count, type, 0, (MPI_Aint)offset, count, type, op, handle);
    MPI_Win_flush(0, handle);
}

static void increment_by_swapping(MPI_Win handle)
{
    for (int64_t expected = 0, found;; expected = found) {
        const int64_t value = expected + 1;
        MPI_Compare_and_swap(&value, &expected, &found, MPI_INT64_T, 0, offsetof(cells, swapped), handle);
        MPI_Win_flush(0, handle);
        if (found == expected)
            return;
    }
}

static void increment_under_lock(MPI_Win handle)
{
    int64_t value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, handle);
    MPI_Get(&value, 1, MPI_INT64_T, 0, offsetof(cells, locked), 1, MPI_INT64_T, handle);
    MPI_Win_flush(0, handle);
    value++;
    MPI_Put(&value, 1, MPI_INT64_T, 0, offsetof(cells, locked), 1, MPI_INT64_T, handle);
    MPI_Win_unlock(0, handle);
}

/* All ranks work on rank 0 at once. */
static void contend(flavor kind)
{
    enum { ROUNDS = 15 };
    const int64_t total = (int64_t)ROUNDS * ranks;
    const uint64_t bit = UINT64_C(1) << (63 - rank), all_bits = ~(UINT64_MAX >> ranks);
    window open = open_window(kind, sizeof(cells));
    cells *own = (cells *)(void *)open.base;
    int64_t ones[LENGTH(own->array)], tickets = 0;
    for (size_t i = 0; i < LENGTH(ones); i++)
        ones[i] = 1;
    own->kept = UINT64_MAX;
    begin(LOCK_ALL, open.handle);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t ticket;
        MPI_Fetch_and_op(ones, &ticket, MPI_INT64_T, 0, offsetof(cells, tickets), MPI_SUM, open.handle);
        accumulate(&(int32_t){-1}, 1, MPI_INT32_T, offsetof(cells, narrow), MPI_SUM, open.handle);
        accumulate(&bit, 1, MPI_UINT64_T, offsetof(cells, largest), MPI_MAX, open.handle);
        accumulate(&bit, 1, MPI_UINT64_T, offsetof(cells, bits), MPI_BOR, open.handle);
        accumulate(&bit, 1, MPI_UINT64_T, offsetof(cells, flipped), MPI_BXOR, open.handle);
        accumulate(&(uint64_t){~bit}, 1, MPI_UINT64_T, offsetof(cells, kept), MPI_BAND, open.handle);
        accumulate(&bit, 1, MPI_UINT64_T, offsetof(cells, truth), MPI_LOR, open.handle);
        accumulate(&(double){0.5}, 1, MPI_DOUBLE, offsetof(cells, real), MPI_SUM, open.handle);
        accumulate(ones, LENGTH(ones), MPI_INT64_T, offsetof(cells, array), MPI_SUM, open.handle);
        increment_by_swapping(open.handle);
        tickets += ticket;
    }
    end(LOCK_ALL, open.handle);
    for (int round = 0; round < ROUNDS; round++)
        increment_under_lock(open.handle);
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(tickets == total * (total - 1) / 2);
    if (rank == 0) {
        CHECK(own->tickets == total && own->swapped == total && own->locked == total);
        CHECK(own->narrow == -total && own->guard == 0 && own->real == 0.5 * (double)total);
        CHECK(own->largest == bit && own->bits == all_bits && own->flipped == all_bits && own->kept == ~all_bits);
        CHECK(own->truth == 1 && own->array[0] == total && own->array[LENGTH(ones) - 1] == total);
    }
    close_window(&open);
}

void scene_atomics(void)
{
    contend(CREATED);
    contend(ALLOCATED);
}

/* Rank 0 puts 1 MiB into rank 1 seven times, or gets it. */
static void copy_seven_times(int putting)
{
    window open = open_window(CREATED, MIB);
    for (int i = 0; i < 7; i++) {
        if (rank == !putting)
            fill(open.base, MIB, i);
        begin(FENCE, open.handle);
        if (rank == 0 && putting)
            MPI_Put(open.base, MIB, MPI_BYTE, 1, 0, MIB, MPI_BYTE, open.handle);
        else if (rank == 0)
            MPI_Get(open.base, MIB, MPI_BYTE, 1, 0, MIB, MPI_BYTE, open.handle);
        end(FENCE, open.handle);
        if (rank == putting)
            check_filled(open.base, MIB, i);
    }
    close_window(&open);
}

void scene_puts(void)
{
    copy_seven_times(1);
}

void scene_gets(void)
{
    copy_seven_times(0);
}
