/* The drivers that run the sweeps on commparams. Each curve has a device of its own, so none inherits another's state.
 */
#ifndef CURVES_H
#define CURVES_H

#include "../bench.h"

enum {
    CURVE_THREAD_SAFE = SWEEP_OWN_TRAIT << 0,
    CURVE_NO_MORE = SWEEP_OWN_TRAIT << 1,
    /* With one of these, every send signals a completion of that kind. */
    CURVE_COUNTER = SWEEP_OWN_TRAIT << 2,
    CURVE_CALLBACK = SWEEP_OWN_TRAIT << 3,
    CURVE_QUEUE = SWEEP_OWN_TRAIT << 4,
    CURVE_REMOTE = SWEEP_OWN_TRAIT << 5
};

enum { CURVE_NOTICE_HANDLER, CURVE_DATA_HANDLER };

/* Something that handlers or callbacks count. */
typedef struct curve_tally {
    uint64_t happened, awaited;
} curve_tally;

typedef struct curve_state {
    const char *const *settings; /* For the devices that are opened from now on. May be NULL. */
    cp_device *device;
    cp_endpoint *endpoint;
} curve_state;

extern curve_state curve;

/* A driver's open and close, for buffers on the heap. Closing frees all that was made on the device. */
unsigned char *curve_open(unsigned char *heap, size_t bytes);
void curve_close(void);

void curve_wait(curve_tally *tally); /* Until all that is awaited has happened. */

void curve_barrier(void);
void curve_maximum(double *values, int count);
void curve_notify(int rank);
void curve_await(int rank);

extern const sweep_driver curve_posted, curve_plain, curve_prepared, curve_tagged, curve_window, curve_barriers,
    curve_broadcasts, curve_allgathers, curve_allreduces;

extern const sweep_library curve_library;

#endif
