/* Which groups have lost a member, and how all ranks come to know it.
 *
 * A loss is a pair of ranks of which one has given the other up. It breaks every group that holds both, for good, so a
 * cut link spares the groups on either side. A rank whose collective fails on another's word has not seen the blamed
 * rank fail, so it gives up that group alone. A rank tells a peer of its losses before any further step, so the peer
 * knows which collectives it may have skipped. */
#ifndef CP_COLLECTIVE_LOSS_H
#define CP_COLLECTIVE_LOSS_H

#include "channel/channel.h"
#include "collective/group.h"

/* The header of a LOSS record, whose id is the report's `is_final`. */
typedef struct cp_loss {
    int32_t witness, lost;
    int32_t culprit; /* The lost rank, or the one for whose failure that has closed. */
    uint32_t group;  /* If the witness names itself as lost, the signature of the one group that it has given up. */
} cp_loss;

typedef struct cp_loss_report {
    cp_loss loss;
    int teller;    /* This rank, for those that it passes on. */
    bool is_final; /* The teller takes no more steps of the groups that the loss breaks. */
    int64_t grace_end;
} cp_loss_report;

typedef struct cp_losses {
    cp_loss_report *reports;
    size_t count, capacity;
    cp_loss *passed_on; /* A few for each lost rank, whereas every peer adds to the reports. Of the same capacity. */
    size_t passed_count;
    bool is_spreading; /* The task is pending, as it is throughout a grace. */
    bool has_told;     /* Since a collective last saw the records off. */
    cp_task spread;
    cp_peer_watcher watcher;
    cp_device *device;
} cp_losses;

void cp_losses_setup(cp_losses *losses, cp_device *device);
void cp_losses_free(cp_losses *losses);

/* Notes that this rank expects nothing more from that one. */
void cp_losses_witness(cp_losses *losses, int rank, int culprit);

/* Notes that this rank takes no more steps of that group, and leaves its other groups whole. */
void cp_losses_give_up_group(cp_losses *losses, const cp_group *group, int culprit);

/* Tells what is new to one peer, or to all that are to hear it from this rank. */
void cp_losses_tell(cp_losses *losses, cp_peer *peer);
void cp_losses_spread(cp_losses *losses);

bool cp_loss_breaks(const cp_loss *loss, const cp_group *group);

#endif
