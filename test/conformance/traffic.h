/* Messages that check themselves. Sender and receiver each derive the n-th message of a stream from the seed, so one
 * that is lost, doubled, damaged or out of order fails the test. Sources are overwritten as soon as that is allowed. */
#ifndef CONFORMANCE_TRAFFIC_H
#define CONFORMANCE_TRAFFIC_H

#include "fixture.h"

#define TRAFFIC_ENDPOINTS 3
#define TRAFFIC_PRIORITIES 4

typedef enum landing {
    LANDS_UNPLACED,
    LANDS_PLACED,
    LANDS_DECLINED, /* The handler has a `place`, which returns NULL. */
    LANDINGS
} landing;

typedef struct parcel {
    size_t size, header_size;
    landing landing;
    unsigned flags;
    bool with_completion;
    bool answered; /* The handler replies. */
} parcel;

/* What keeps order, seen from this rank. */
typedef struct stream {
    int peer;
    int source_endpoint, target_endpoint;
    unsigned priority;
} stream;

/* Describes a stream's message number `sequence`, from its arguments and the device's parameters alone. */
typedef parcel parcel_fn(uint64_t sequence, tap_generator *generator);

/* Mostly small messages, and now and then one that takes fragments or rendezvous. Every option is drawn at random. */
parcel mixed_parcel(uint64_t sequence, tap_generator *generator);

/* Opens the endpoints on here.device, and registers the handlers. */
void traffic_start(parcel_fn *describe);

/* Sends the stream's next message. */
void traffic_send(stream route);

/* Sends `count` messages on streams drawn at random, to all ranks, with progress only where a send blocks. */
void traffic_scatter(unsigned count);

/* Waits until all that any rank sent has been handled, answered and completed. Collective. */
void traffic_finish(void);

#endif
