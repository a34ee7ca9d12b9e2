/* What the cases on windows share. They need four ranks or more, and all run on one device, here.device. */
#ifndef CONFORMANCE_WINDOW_COMMON_H
#define CONFORMANCE_WINDOW_COMMON_H

#include "../fixture.h"

#include <commparams/window.h>

#include <stdatomic.h>

#define WORD sizeof(uint64_t)

/* Runs a case under a name that includes `round_name`, with a clean board. */
#define WINDOW_CASE(function) window_case(#function, function)
void window_case(const char *name, void (*body)(void));
extern const char *round_name;

/* Each file's cases. */
void flavor_cases(void);
void operation_cases(void);
void active_cases(void);
void lock_cases(void);
void model_cases(void);
void property_cases(void);
void thread_cases(void);
void cases_without_progress(void);
void cases_with_progress_thread(void);

/* Counters in a file that all ranks map, through which they see each other's steps without the library. */
typedef struct shared_board {
    _Atomic uint64_t queued, turn, done, readers, writers, step[RANKS_MAX];
} shared_board;

extern shared_board *board;
void open_board(void);

/* Until the counter is at least `wanted`. The first makes progress, and the second no call into the library. */
void await_board(const _Atomic uint64_t *counter, uint64_t wanted);
void compute_until(const _Atomic uint64_t *counter, uint64_t wanted);

/* A window of zeroed bytes, with a disp_unit of 1. */
typedef struct test_window {
    cp_window *handle;
    cp_window_flavor flavor;
    void *base;
    uint64_t start[RANKS_MAX]; /* The displacement of each member's first byte. */
} test_window;

test_window open_window_on(cp_group *group, cp_window_flavor flavor, size_t size);
test_window open_window(cp_window_flavor flavor, size_t size); /* On all ranks. */
void close_window(const test_window *window);

/* Runs the body for each flavor that all ranks can have. */
void for_each_flavor(void (*body)(cp_window_flavor flavor));

#define GROUP(...) group_of((const int[]){__VA_ARGS__}, (int)(sizeof((const int[]){__VA_ARGS__}) / sizeof(int)))
cp_group *group_of(const int *ranks, int count); /* Lasts as long as the device. */

bool is_joined_by(int from, int to, const char *component);
bool any_pair_uses(const char *component);
bool is_emulated(void);

/* Whether this rank maps the memory that the library allocates on that one. */
bool maps(int rank);

void barrier(void);
uint64_t sum_of_all(uint64_t mine);
cp_window_info info_of(cp_window *window);
cp_member_info member_info_of(cp_window *window, int member);

/* Each under a lock, and complete on return. */
uint64_t read_word(const test_window *window, int member, size_t index);
void write_word(const test_window *window, int member, size_t index, uint64_t value);
uint64_t add_to_word(const test_window *window, int member, size_t index, uint64_t amount);

#endif
