/* What travels on a connection: greetings until both ends are proved, and then segments. All ranks have one byte
 * order. */
#ifndef COMMPARAMS_VMI_WIRE_H
#define COMMPARAMS_VMI_WIRE_H

#include <netinet/in.h>
#include <stdint.h>

#define VMI_MAGIC UINT64_C(0x33696d765f7063) /* "cp_vmi3" */

enum { VMI_ADDRESSES_MAX = 16 };

/* With its head, a part fits four of the kernel's largest packets. */
enum { VMI_BULK_MAX = 252 << 10 };

/* A rank's address is an array of these. IPv4 is in its mapped form. */
typedef struct vmi_address {
    struct in6_addr ip;
    in_port_t port;
} vmi_address;

/* Of the four steps the dialler sends the odd ones. The lower rank takes its second on just one of the pair's sockets.
 * Until the listener has sent the last it may hang up, and the dialler then calls again. */
typedef struct vmi_greeting {
    uint64_t magic;
    uint64_t device;
    int32_t dialler, listener;
    uint32_t step;
    uint32_t refused;      /* The sender has given the other rank up. */
    uint64_t nonces[2][2]; /* The dialler's, and from step 2 the listener's. */
    uint64_t proof[2];     /* Of all the above, under the job's key. */
} vmi_greeting;

/* Only the first two have a body. */
typedef enum vmi_segment_kind {
    VMI_FRAME,
    VMI_BULK,    /* The next part of the transfer whose ticket is `value`. */
    VMI_OFFER,   /* The receiver's short slots, plus 256 times its long buffers; `extra` is the size of those. */
    VMI_CREDIT,  /* Nothing but the credits that every segment carries. */
    VMI_PONG,    /* Answers the next. */
    VMI_PING,    /* Times a round trip. */
    VMI_LATENCY, /* What the pings found, in nanoseconds. */
    VMI_GOODBYE
} vmi_segment_kind;

typedef struct vmi_segment {
    uint32_t size; /* Of the body that follows. */
    uint8_t kind;
    uint8_t in_slot;    /* The frame took one of the receiver's short slots. */
    uint8_t credits[2]; /* Short slots and long buffers that are free again. */
    uint32_t value;
    uint32_t extra; /* For bulk, its CRC32C. */
} vmi_segment;

#endif
