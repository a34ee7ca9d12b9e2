/* The cases of one_sided. They share a device, since opening one is slow on a network. */
#ifndef CONFORMANCE_RMA_CASES_H
#define CONFORMANCE_RMA_CASES_H

#include "../exposed.h"

typedef struct stage {
    const char *name;
    size_t large;     /* A size that goes by the component's transfer, if it has one. */
    memory_kind kind; /* For the running case. */
} stage;

extern stage now_playing;

/* Runs a case once, or once for each memory_kind. */
#define ONCE(function) play(#function, function, false)
#define ON_EACH_KIND(function) play(#function, function, true)
void play(const char *name, void (*body)(void), bool on_each_kind);

#define RMA(...) (&(const cp_rma){CP_STRUCT(cp_rma), __VA_ARGS__})

/* ways.c */
bool is_passive(int rank); /* Whether the component's own put and get serve keys of that rank. */

void region_cases(void);
void way_cases(void);
void transfer_cases(void);
void atomic_cases(void);
void ordering_cases(void);
void run_cases(void);
void completion_cases(void);
void error_cases(void);
void model_cases(void);
void thread_cases(void);
void group_cases(void);

/* Closes here.device. */
void close_completes_unflushed_operations(void);

#endif
