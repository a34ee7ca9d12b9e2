/* Scenes of two-sided MPI. */
#include "scenes.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int start_fn(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                     MPI_Request *request);

static void pass_around(start_fn *start, int size, int expected, int tag)
{
    char *out = allocate((size_t)size), *in = allocate((size_t)size);
    fill(out, (size_t)size, rank + size + tag);
    MPI_Request requests[2];
    if (expected)
        MPI_Irecv(in, size, MPI_BYTE, previous, tag, MPI_COMM_WORLD, &requests[0]);
    start(out, size, MPI_BYTE, next, tag, MPI_COMM_WORLD, &requests[1]);
    if (!expected) {
        MPI_Probe(previous, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in, size, MPI_BYTE, previous, tag, MPI_COMM_WORLD, &requests[0]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check_filled(in, (size_t)size, previous + size + tag);
    CHECK(in[size] == 0);
    free(out);
    free(in);
}

static void pass_read_only_memory_around(void)
{
    char *out = mmap(nullptr, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *in = allocate(MIB);
    CHECK(out != MAP_FAILED);
    fill(out, MIB, rank);
    CHECK(mprotect(out, MIB, PROT_READ) == 0);
    MPI_Sendrecv(out, MIB, MPI_BYTE, next, 0, in, MIB, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_filled(in, MIB, previous);
    munmap(out, MIB);
    free(in);
}

/* Each send mode, on both sides of each limit. */
void scene_sizes(void)
{
    static const int sizes[] = {0,     1,     256,   257,   498,    499,    8178,   8179, 16 * KIB - 64,
                                16384, 65536, 65664, 70001, 262143, 262144, MIB + 3};
    start_fn *const starts[] = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    int buffer_size = 8 * MIB;
    void *buffer = allocate((size_t)buffer_size);
    MPI_Buffer_attach(buffer, buffer_size);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        for (size_t way = 0; way < 2 * LENGTH(starts); way++)
            pass_around(starts[way / 2], sizes[i], way % 2 == 1, 0);
    MPI_Buffer_detach(&buffer, &buffer_size);
    free(buffer);
    pass_read_only_memory_around();
}

/* `count` ints, that lie `out_step` apart at the sender and `in_step` apart at the receiver. */
static void pass_strided_around(int count, int out_step, int in_step)
{
    MPI_Datatype out_type, in_type;
    MPI_Type_vector(count, 1, out_step, MPI_INT, &out_type);
    MPI_Type_vector(count, 1, in_step, MPI_INT, &in_type);
    MPI_Type_commit(&out_type);
    MPI_Type_commit(&in_type);
    int *out = allocate(sizeof *out * (size_t)count * (size_t)out_step);
    int *in = allocate(sizeof *in * (size_t)count * (size_t)in_step);
    for (int i = 0; i < count * out_step; i++)
        out[i] = i % out_step ? -1 : i / out_step + rank + 1;
    MPI_Sendrecv(out, 1, out_type, next, 0, in, 1, in_type, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count * in_step; i++)
        CHECK(in[i] == (i % in_step ? 0 : i / in_step + previous + 1));
    MPI_Type_free(&out_type);
    MPI_Type_free(&in_type);
    free(out);
    free(in);
}

void scene_types(void)
{
    for (int count = 3; count < MIB / 2; count *= 9) {
        pass_strided_around(count, 2, 1);
        pass_strided_around(count, 1, 3);
        pass_strided_around(count, 2, 3);
    }
}

void scene_truncation(void)
{
    static char out[8 * KIB], in[8 * KIB];
    memset(out, 1, sizeof out);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int size = 8; size <= (int)sizeof out; size *= 32) {
        MPI_Request request;
        MPI_Irecv(in, size / 2, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Send(out, size, MPI_BYTE, next, 0, MPI_COMM_WORLD);
        CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_ERR_TRUNCATE);
        CHECK(in[size / 2] == 0);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* Far more than rings and credit hold, all started before any receive. */
void scene_flood(void)
{
    enum { COUNT = 6000 };
    static MPI_Request requests[COUNT];
    static const int sizes[] = {8, 8, 8, 600, 8, 8, 8, 5000, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 70000};
    char *out = allocate(COUNT + 70000), *in = allocate(70000);
    fill(out, COUNT + 70000, 0);
    for (size_t i = 0; i < COUNT; i++)
        MPI_Isend(out + i, sizes[i % LENGTH(sizes)], MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[i]);
    for (size_t i = 0; i < COUNT; i++) {
        MPI_Recv(in, 70000, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(memcmp(in, out + i, (size_t)sizes[i % LENGTH(sizes)]) == 0);
    }
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    free(out);
    free(in);
}

/* Ranks 0 and 1 tell each other through a file in the working directory, with no MPI call, whose turn it is. */
typedef struct turns {
    atomic_int taken, completed;
} turns;

static turns *map_turns(void)
{
    const int file = open("turns", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK(file >= 0 && ftruncate(file, sizeof(turns)) == 0);
    turns *shared = mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(shared != MAP_FAILED);
    close(file);
    return shared;
}

static void await_turn(turns *shared, int turn)
{
    for (int naps = 0; shared->taken != turn; naps++) {
        CHECK(naps < 20000);
        usleep(1000);
    }
}

static void send_until_one_stays_incomplete(turns *shared, int turn, int size)
{
    static const char out[8 * KIB];
    MPI_Request request;
    int count = 0, complete = 1;
    await_turn(shared, turn);
    for (; complete; count += complete) {
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know that a test ends a request. */
        MPI_Isend(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        complete = 0;
        for (int tries = 0; tries < 5 && !complete; tries++)
            MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
    }
    shared->completed = count;
    shared->taken++;
    await_turn(shared, turn + 2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_what_completed(turns *shared, int turn, int size)
{
    static char in[8 * KIB];
    await_turn(shared, turn + 1);
    for (int i = shared->completed; i > 0; i--)
        MPI_Recv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    shared->taken++;
    MPI_Recv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    shared->taken++;
}

/* A send that has completed arrives though its sender makes no more MPI calls: at first contact, and at a full link. */
void scene_departure(void)
{
    static const int sizes[] = {8, 8, 8, 1000, 8 * KIB, 8 * KIB, 8 * KIB, 8 * KIB, 8 * KIB};
    if (rank > 1)
        return;
    turns *shared = map_turns();
    for (size_t i = 0; i < LENGTH(sizes); i++)
        (rank ? receive_what_completed : send_until_one_stays_incomplete)(shared, 3 * (int)i, sizes[i]);
    if (rank == 1)
        unlink("turns");
    munmap(shared, sizeof *shared);
}

/* 100 bursts of 50 small messages from rank 0 to rank 1. */
void scene_burst(void)
{
    enum { BURSTS = 100, BURST = 50 };
    MPI_Request requests[BURST];
    int values[BURST];
    for (int burst = 0; burst < BURSTS && rank < 2; burst++) {
        for (int i = 0; i < BURST; i++) {
            values[i] = rank ? -1 : burst + i;
            if (rank)
                MPI_Irecv(&values[i], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Isend(&values[i], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < BURST; i++)
            CHECK(values[i] == burst + i);
        MPI_Sendrecv(nullptr, 0, MPI_INT, !rank, 1, nullptr, 0, MPI_INT, !rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Five messages of 1 MiB from rank 0 to rank 1. */
void scene_large(void)
{
    char *bytes = allocate(MIB);
    for (int i = 0; i < 5; i++) {
        if (rank == 0) {
            fill(bytes, MIB, i);
            MPI_Send(bytes, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else if (rank == 1) {
            MPI_Recv(bytes, MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            check_filled(bytes, MIB, i);
        }
    }
    free(bytes);
}

enum { THREADS = 4, THREAD_ROUNDS = 40 };

typedef struct worker {
    pthread_t thread;
    int tag;
    MPI_Win window;
} worker;

static void *work(void *arg)
{
    static const int sizes[] = {8, 3000, 8, 40000, 300000};
    const worker *self = arg;
    for (size_t round = 0; round < THREAD_ROUNDS; round++) {
        pass_around(round % 3 ? MPI_Isend : MPI_Issend, sizes[round % LENGTH(sizes)], round % 2 == 1, self->tag);
        long before;
        MPI_Fetch_and_op(&(long){1}, &before, MPI_LONG, next, 0, MPI_SUM, self->window);
        MPI_Win_flush(next, self->window);
        CHECK(before >= (long)round);
    }
    return nullptr;
}

void scene_threads(void)
{
    worker workers[THREADS];
    long sum = 0;
    MPI_Win window;
    MPI_Win_create(&sum, sizeof sum, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.tag = i + 1, .window = window};
        CHECK(pthread_create(&workers[i].thread, nullptr, work, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, nullptr);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    CHECK(sum == (long)THREADS * THREAD_ROUNDS);
}
