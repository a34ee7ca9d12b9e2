/* Stands between commparams, its components included, and libc, and makes their calls fail. Calls from other libraries
 * and other threads pass. */
#ifndef CONTAINERS_SHIM_H
#define CONTAINERS_SHIM_H

#include <stddef.h>
#include <stdint.h>

#define SHIM_CALLS_MAX 8192

typedef enum shim_kind { SHIM_ALLOCATION, SHIM_SYSTEM_CALL } shim_kind;

typedef struct shim_state {
    bool armed;
    shim_kind kind;
    size_t first, last; /* The calls of that kind to fail, counted from 0. */
    uint64_t *stacks;   /* Unless NULL, takes a hash of each call's stack. */
    size_t calls;
    const char *failed; /* The first function that did. */
} shim_state;

extern thread_local shim_state shim;

#endif
