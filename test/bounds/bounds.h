/* What the tests of bounds share. They measure a process, so unlike the conformance suite's programs they open one
 * device, with default settings, and nothing else. */
#ifndef BOUNDS_H
#define BOUNDS_H

#include "../conformance/fixture.h"

/* These fill `here`, as fixture_join and open_device would. */
void join_job(void);
void open_default_device(void);

/* Zeroed memory that all ranks of this launch share behind the library's back. Called once, at any time. */
void *open_board(size_t size);

/* The bytes on a line such as "VmHWM:" of a file such as /proc/self/status. */
size_t memory_figure(const char *path, const char *label);

/* Up to PAYLOAD_MAX random bytes that are the same on all ranks, and differ between nearby values of `variant`. Only
 * the first `size_max` and a little more take memory. */
#define PAYLOAD_MAX MIB
void prepare_payloads(size_t size_max);
const unsigned char *payload_of(uint64_t variant);

/* A command line's argument, which must be a positive number. */
uint64_t count_from(const char *argument);

#endif
