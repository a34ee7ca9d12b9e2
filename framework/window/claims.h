/* A fair reader-writer lock that ranks work through a mapping, with no help from its owner.
 *
 * Each rank that comes takes a seat, and writes its claim there: a ticket and a mode. It holds the lock once no
 * conflicting claim has a lower ticket, and lets go by clearing its seat. So a rank that dies at any instruction leaves
 * one word behind, which anybody can clear. Ranks with no mapping ask the owner, which keeps their lowest shared and
 * lowest exclusive claim in the first two seats. */
#ifndef CP_WINDOW_CLAIMS_H
#define CP_WINDOW_CLAIMS_H

#include "channel/channel.h"

/* 0 for none. Otherwise, from the top: a ticket, the number of joins through which it came by that, and flags. */
typedef uint64_t cp_claim;
enum {
    CP_CLAIM_EXCLUSIVE = 1 << 0,
    CP_CLAIM_HELD = 1 << 1,
    CP_CLAIM_TENTATIVE = 1 << 2,
    CP_CLAIM_ONE_JOIN = 1 << 3,
    CP_CLAIM_BITS = 8
};

enum { CP_PROXY_SEATS = 2, CP_OWNER_SEAT = CP_PROXY_SEATS, CP_SEATS = 200 };

typedef struct cp_seat {
    _Atomic cp_claim claim;
    atomic_int rank;
    atomic_bool sends_records; /* The owner may have its operations to serve, so its hold outlasts its failure. */
} cp_seat;

/* All zeros is a free lock. */
typedef struct cp_claims {
    _Atomic uint64_t tickets;
    _Atomic uint64_t joins;
    _Atomic cp_claim abandoned; /* The last exclusive holder that failed. CP_CLAIM_HELD until somebody is told. */
    atomic_uint guests;         /* Seats taken beyond the owner's. */
    cp_seat seats[CP_SEATS];
} cp_claims;

void cp_claims_init(cp_claims *claims, int owner);

/* NULL if all are taken. */
cp_seat *cp_claims_take_seat(cp_claims *claims, int rank, bool sends_records);

/* The owner's word that it has served or dropped all that a rank which has failed had sent. */
void cp_claims_settle(cp_claims *claims, int rank, cp_device *device);

/* Draws a ticket. The claim stands in the seat, unless that is NULL because a lower one stands for it already. */
cp_claim cp_claims_draw(cp_claims *claims, cp_seat *seat, bool exclusive);

/* Whether the claim has the lock. Clears the claims of ranks that have failed and left nothing to serve. */
bool cp_claims_grant(cp_claims *claims, cp_claim claim, cp_device *device);

/* Gives a waiting shared claim the ticket of the earliest shared one, so that it passes the writers between them.
 * `attempt` counts from 1. Joining a claim that has joined takes twice as many attempts as that one needed, so readers
 * cannot hand a ticket on for ever. Returns the claim, new or not, and leaves the lower of it and the seat's there. */
cp_claim cp_claims_join(cp_claims *claims, cp_seat *seat, cp_claim claim, uint64_t attempt);

/* Notes that the rank which held the lock by this claim has gone. Several ranks may, and only one is told. */
void cp_claims_abandon(cp_claims *claims, cp_claim claim);

/* Wakes the ranks that wait, but for the one in `own`. */
void cp_claims_wake(cp_claims *claims, const cp_seat *own, cp_device *device);

/* How that rank holds the lock from a seat of its own, or 0. */
cp_claim cp_claims_held_by(cp_claims *claims, int rank);

static inline bool cp_claims_take_abandoned(cp_claims *claims)
{
    return (atomic_load_explicit(&claims->abandoned, memory_order_relaxed) & CP_CLAIM_HELD) &&
           (atomic_fetch_and(&claims->abandoned, ~(cp_claim)CP_CLAIM_HELD) & CP_CLAIM_HELD);
}

#endif
