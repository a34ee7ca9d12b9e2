/* What the scenes of the MPI test program share. Any failed check ends the job. */
#ifndef OPENMPI_SCENES_H
#define OPENMPI_SCENES_H

#include <mpi.h>

#include <stddef.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

enum { KIB = 1024, MIB = KIB * KIB };

extern int rank, ranks, next, previous; /* In a ring. */

[[noreturn]] void fail(const char *file, int line, const char *condition);

/* Zeroed, and never NULL. */
void *allocate(size_t size);

/* Each seed gives other bytes. */
void fill(void *bytes, size_t size, int seed);
void check_filled(const void *bytes, size_t size, int seed);

void scene_sizes(void);
void scene_types(void);
void scene_truncation(void);
void scene_flood(void);
void scene_departure(void);
void scene_burst(void);
void scene_large(void);
void scene_threads(void);

void scene_windows(void);
void scene_dynamic(void);
void scene_atomics(void);
void scene_puts(void);
void scene_gets(void);

#endif
