/* The steps that collectives are made of.
 *
 * A rank that meets an error goes through all its steps all the same, and sends the error in place of data. So nobody
 * waits for a rank that has given up, and the error reaches everyone who depends on it. That ends with the collective
 * in which a group is found to have lost a member: see loss.h. */
#ifndef CP_COLLECTIVE_INTERNAL_H
#define CP_COLLECTIVE_INTERNAL_H

#include "collective/board.h"
#include "collective/collective.h"
#include "collective/loss.h"

typedef enum cp_collective_kind { CP_BROADCAST, CP_ALLGATHER, CP_ALLREDUCE, CP_BARRIER } cp_collective_kind;

/* One of the ranks that signal this one in a barrier. It can be one barrier ahead, so troubles are kept for two. */
typedef struct cp_barrier_slot {
    uint64_t arrivals;
    cp_trouble trouble[2];
    bool target_reads_board; /* Of the rank that this one signals in the same place of the round. */
} cp_barrier_slot;

typedef struct cp_collectives {
    cp_device *device;
    bool closing; /* After a failure, nothing waits for a live rank. */

    cp_group world;
    cp_chain *groups;

    cp_group *group;    /* Of the running collective, or NULL. */
    uint64_t signature; /* Its group's, above its kind and arguments, to notice ranks that disagree. */
    cp_trouble trouble;
    cp_trouble failure; /* The first that ended a collective with CP_ERR_PEER. */
    cp_completion *send_callback;
    size_t pending_sends;
    cp_losses losses;
    struct {
        const cp_peer *peer; /* NULL unless a receive is waiting. */
        void *buffer;
        size_t size;
        bool begun, done, has_same_signature;
    } receive;

    unsigned radix;
    uint64_t barriers;
    cp_board board;
    size_t slot_count;
    cp_barrier_slot slots[];
} cp_collectives;

/* Notes a trouble unless there is one already. */
void cp_collective_trouble(cp_collectives *collectives, cp_status status, int rank);

/* Whether a payload is on its way into the caller's buffer, or has yet to be asked for. */
static inline bool cp_collective_is_receiving(const cp_collectives *collectives)
{
    return collectives->receive.begun && !collectives->receive.done;
}

bool cp_collective_abandon_if_due(cp_collectives *collectives);

/* Whether the running collective is given up for a lost member, which is then its trouble. */
static inline bool cp_collective_is_abandoned(cp_collectives *collectives)
{
    return CP_UNLIKELY(collectives->losses.count) && cp_collective_abandon_if_due(collectives);
}

/* Makes it the running collective's group. Returns false, with the trouble noted, if it has lost a member. */
static inline bool cp_collective_begin(cp_collectives *collectives, cp_group *group)
{
    collectives->group = group;
    return CP_LIKELY(!collectives->losses.count) || !cp_group_refuses(group) ||
           !cp_collective_abandon_if_due(collectives);
}

/* Notes that a member will not do its part, and tells the others. */
void cp_collective_lose(cp_collectives *collectives, int rank);

/* The result of the running collective, with its text. */
cp_status cp_collective_result(cp_collectives *collectives);

/* Other ranks wait for what this one has sent, which must not lie in a backlog while the caller goes off to compute. */
void cp_collective_wait_until_sent(cp_collectives *collectives);

/* Steps name ranks by their position in the group. */
cp_collectives *cp_step_begin(cp_group *group, cp_collective_kind kind, unsigned detail);
/* The data stays untouched until cp_step_wait_for_sends. */
void cp_step_send(cp_collectives *collectives, int member, const void *data, size_t size);
void cp_step_receive(cp_collectives *collectives, int member, void *buffer, size_t size);
void cp_step_wait_for_sends(cp_collectives *collectives);
cp_status cp_step_end(cp_collectives *collectives);

size_t cp_barrier_round_count(int ranks, unsigned radix);
size_t cp_barrier_slot_count(int ranks, unsigned radix);
cp_receipt cp_barrier_receive(cp_peer *peer, cp_record record, const char *body);

#endif
