/* What every program of the conformance suite starts from: a job, a device for each case, and ways to look at it. */
#ifndef CONFORMANCE_FIXTURE_H
#define CONFORMANCE_FIXTURE_H

#include "../harness/tap.h"

#include <commparams.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define MILLISECOND INT64_C(1000000)
#define PATIENCE (40000 * MILLISECOND) /* A wait that lasts this long has hung. */
#define RANKS_MAX 16
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* A list for open_device. Settings of a component that is not installed are left out. */
#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* Every queue and every bound at the least that is legal. */
#define SMALLEST_QUEUES                                                                                                \
    "eager_max=64", "fp_max=64", "unhandled_max=0", "rendezvous_buffer_max=0", "backlog_max=1",                        \
        "handler_backlog_max=0", "credit_initial=256", "credit_max=0", "credit_budget=0", "prog_itr_max=1",            \
        "net_max_sends=2", "shm_ring_size=4K", "shm_slot_size=64", "shm_lane_size=4K", "shm_max_polls=1",              \
        "shm_producer_cas_attempts=1"

typedef struct fixture {
    cp_job *job;
    cp_device *device;     /* The case's, from open_device. */
    cp_endpoint *endpoint; /* Its endpoint 0. */
    cp_device *aside;      /* For ranks to agree on something while `device` stands still. */
    unsigned device_flags;
    /* Set by a program whose handlers may run at any time. Others get no progress thread unless a case asks for it. */
    bool takes_progress_thread;
    int rank, ranks;
    int next, previous; /* In a ring. */
} fixture;

extern fixture here;

/* The first and last call of main. fixture_leave returns the exit status. */
void fixture_join(int ranks_min);
int fixture_leave(void);

/* In a job that goes on without it, the victim is killed once all ranks have come here. Makes no progress on
 * here.device. The survivors' last call of main is fixture_survive, which closes the job and prints "survived". */
void kill_rank(int victim);
int fixture_survive(void);

/* Runs a case twice: open_device gives it a thread-safe device, and then a single-threaded one. */
#define CASE(function) fixture_case(#function, function)
void fixture_case(const char *name, void (*body)(void));

/* Opens a device, and checks that it uses the components that CONFORMANCE_ROUTES names, as suite.sh describes. */
cp_device *open_checked_device(cp_job *job, unsigned flags, const char *const *settings);

/* These open and close here.device. `settings` may be NULL. */
void open_device(const char *const *settings);
void close_device(void);

/* open_device, then an exchange between all pairs, so that no later send depends on connecting. */
void open_connected_device(const char *const *settings);

/* A barrier and a sum over all ranks that make no progress on here.device. */
void meet_aside(void);
uint64_t sum_aside(uint64_t mine);

/* Of here.device. */
uint64_t statistic(const char *name);
size_t parameter(const char *name);
bool reaches_by(int rank, const char *component);
bool is_known_to_transfer(int rank); /* Large payloads to that rank go outside frames. */

/* A handler that adds 1 to the uint64_t that is its argument, and a wait for that to reach `wanted`. */
void count_message(const cp_message *message, void *count);
void await_count(const uint64_t *count, uint64_t wanted);
void await_count_despite_failure(const uint64_t *count, uint64_t wanted); /* Of one rank. */

/* Makes progress for long enough that whatever could happen probably has. For showing that something does not. */
void linger(void);

/* Makes progress until no rank has sent or received a frame for a while. Collective. */
void await_standstill(void);

/* Sends messages with CP_TRY until one is refused, and returns how many were not. The target must not be taking any. */
uint64_t send_until_refused(int rank, unsigned handler, size_t size);

/* A condition for cp_wait_until. */
bool never(void *unused);

/* Random bytes, the same on all ranks. Each `variant` gives different ones. */
#define SAMPLE_SIZE_MAX (6 * MIB)
const unsigned char *sample_bytes(uint64_t variant);

void *allocate(size_t size); /* Zeroed, and never NULL. */
int64_t now(void);
void pause_for(int64_t nanoseconds);

/* Runs the body in a forked child, whose checks must hold. */
void check_in_child(void (*body)(void *arg), void *arg);

#endif
