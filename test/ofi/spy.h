/* Stands between the ofi backend and libfabric, in the test program that is linked with it: watches the calls, and can
 * make the provider look like another or misbehave. Set the fields while no other thread uses a device. */
#ifndef TEST_OFI_SPY_H
#define TEST_OFI_SPY_H

#include <stdatomic.h>
#include <stddef.h>

typedef enum spy_call { SPY_SEND, SPY_RECV, SPY_POLL, SPY_MR, SPY_CALLS } spy_call;

typedef struct spy_state {
    /* How the provider behaves. */
    const char *alias; /* Its name. */
    int extra_mr_modes;
    bool thread_unsafe;
    bool refuses_sends;
    /* Unless NULL, called at the start of each call of these kinds. */
    void (*on_call)(spy_call call);

    /* What was seen. */
    size_t queue_size;
    bool provider_locks; /* The last domain was opened as FI_THREAD_SAFE. */
    atomic_size_t receives_posted;
    atomic_size_t descriptors_checked; /* Under FI_MR_LOCAL, a buffer outside its registration fails the test. */
    atomic_size_t regions_enabled;     /* Under FI_MR_ENDPOINT, so does one that is not bound and enabled. */
} spy_state;

extern spy_state spy;

#endif
