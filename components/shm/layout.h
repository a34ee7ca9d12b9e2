/* The memory that the ranks of a domain share: one segment, with one area for each member.
 *
 *   area = mailbox | cut bits | ring claims | ring bytes | lane 0 | lane 1 | ...
 *
 * A member is a rank's index among the neighbours. All zeros is the initial state of everything. A frame that starts
 * near the end of a ring or lane runs on into an overhang, so frames are never split; it counts as occupying the start.
 */
#ifndef SHM_LAYOUT_H
#define SHM_LAYOUT_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Two cache lines, since processors fetch them in pairs. */
#define SHM_LINE_PAIR 128
#define SHM_APART alignas(SHM_LINE_PAIR)

enum { SHM_MEMBERS_MAX = 1 << 15, SHM_LANES_MAX = 64, SHM_TRANSFERS_MAX = 16, SHM_LISTED_MAX = 64 };

#define SHM_PIECE (UINT32_C(1) << 31)

typedef enum shm_sleep { SHM_AWAKE, SHM_ASLEEP, SHM_ASLEEP_FOR_ROOM } shm_sleep;

/* One large copy that both sides work on. They claim units of it from opposite ends. */
typedef struct shm_transfer_slot {
    SHM_APART _Atomic uint64_t unclaimed; /* See transfer.c. */
    _Atomic uint64_t generation;
    atomic_uint helped;        /* Units that the sender has written, or given up. */
    _Atomic uint64_t given_up; /* The range that the sender could not write, or 0. */
} shm_transfer_slot;

/* Where a member has one of its allocations. The offset in the file is written last, is never used twice, and is 0
 * while the entry is free. */
typedef struct shm_listing {
    _Atomic uint64_t offset, address, size;
} shm_listing;

typedef struct shm_mailbox {
    /* Read on every send and rarely written. */
    SHM_APART atomic_uint sleep;
    atomic_uint lanes_offered;
    atomic_uint room_wanted; /* A sender sleeps until this member consumes something. */
    uint16_t lane_owner[SHM_LANES_MAX];

    SHM_APART _Atomic uint64_t ring_tail; /* In slots. A hint: the start of some frame, and never ahead. */
    SHM_APART _Atomic uint64_t ring_head; /* In slots. All before it is consumed. */
    SHM_APART _Atomic uint64_t allocated; /* The leader's: bytes of the file that members have taken, ever. */
    shm_transfer_slot transfers[SHM_TRANSFERS_MAX];
    SHM_APART atomic_uint listed; /* No entry from here on has ever been used. */
    shm_listing directory[SHM_LISTED_MAX];
    SHM_APART _Atomic uint64_t cut[]; /* A bit for each member that has dropped its link to this one. */
} shm_mailbox;

/* One producer and one consumer. A frame is a 64-bit mark, written last, and its bytes. The mark's low half is
 * the size, with SHM_PIECE if it belongs to a transfer, and its high half says how far the producer has read the lane
 * in the other direction. */
typedef struct shm_lane {
    SHM_APART _Atomic uint64_t consumed; /* In bytes. Published now and then. */
    /* One more than the ring position that the consumer must reach first; 0 until the producer has moved over. */
    SHM_APART _Atomic uint64_t opens_at;
    SHM_APART char bytes[];
} shm_lane;

/* The same on all members, since it follows from parameters that affect the wire. */
typedef struct shm_geometry {
    size_t frame_max;
    size_t slot_size, slot_count;
    size_t lane_size, lane_count;
    size_t claims_offset, ring_offset, lanes_offset, lane_stride, area_size;
} shm_geometry;

#endif
