/* An MPI program that knows nothing of commparams. Usage: scenes NAME...  Rank 0 prints the name of each that passed.
 */
#include "scenes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int rank, ranks, next, previous;

static const struct {
    const char *name;
    void (*play)(void);
} scenes[] = {
    {"sizes", scene_sizes},     {"types", scene_types},         {"truncation", scene_truncation},
    {"flood", scene_flood},     {"departure", scene_departure}, {"burst", scene_burst},
    {"large", scene_large},     {"threads", scene_threads},     {"windows", scene_windows},
    {"atomics", scene_atomics}, {"puts", scene_puts},           {"gets", scene_gets},
    {"dynamic", scene_dynamic},
};

[[noreturn]] void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: rank %d: %s is false\n", file, line, rank, condition);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void *allocate(size_t size)
{
    void *bytes = calloc(1, size + 1);
    CHECK(bytes);
    return bytes;
}

static unsigned char byte_at(size_t index, int seed)
{
    return (unsigned char)(((unsigned)index + (unsigned)seed * 40503U + 1) * 2654435761U >> 24);
}

void fill(void *bytes, size_t size, int seed)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = byte_at(i, seed);
}

void check_filled(const void *bytes, size_t size, int seed)
{
    for (size_t i = 0; i < size; i++)
        CHECK(((const unsigned char *)bytes)[i] == byte_at(i, seed));
}

static void play(const char *name)
{
    size_t i = 0;
    while (strcmp(scenes[i].name, name) != 0)
        CHECK(++i < LENGTH(scenes));
    scenes[i].play();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts(name);
}

int main(int argc, char **argv)
{
    int wanted = MPI_THREAD_SINGLE, provided;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "threads") == 0)
            wanted = MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(provided == wanted);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    for (int i = 1; i < argc; i++)
        play(argv[i]);
    return MPI_Finalize();
}
