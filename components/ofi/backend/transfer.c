/* Large payloads: the receiver registers its buffer, and the sender writes into it and then says so. */
#include "ofi.h"

enum { TICKET_KEY, TICKET_ADDRESS, TICKET_NUMBER };

/* The receiver's side, which lives in the operation's scratch space. */
typedef struct ofi_arrival {
    LIST_ENTRY(ofi_arrival) node;
    const ofi_link *link;
    ofi_registration registration;
    uint64_t number;
} ofi_arrival;
static_assert(offsetof(cp_operation, scratch) == 0 && sizeof(ofi_arrival) <= offsetof(cp_operation, complete),
              "an arrival fits the scratch space");

cp_status ofi_transfer_in(cp_link *base, cp_transfer *transfer)
{
    const ofi_link *link = (const ofi_link *)base;
    ofi_transport *self = link->transport;
    ofi_arrival *arrival = (ofi_arrival *)transfer->operation.scratch;
    *arrival = (ofi_arrival){.link = link, .number = ++self->last_transfer};
    const int error = ofi_register(self, transfer->buffer, transfer->size, FI_REMOTE_WRITE, &arrival->registration);
    if (error)
        return ofi_fail(self, CP_ERR_UNSUPPORTED, "register a payload's buffer", error);
    transfer->ticket[TICKET_KEY] = arrival->registration.target.key;
    transfer->ticket[TICKET_ADDRESS] = arrival->registration.target.address;
    transfer->ticket[TICKET_NUMBER] = arrival->number;
    LIST_INSERT_HEAD(&self->arrivals, arrival, node);
    return CP_POSTED;
}

cp_status ofi_transfer_out(cp_link *base, cp_transfer *transfer)
{
    const ofi_target target = {.key = transfer->ticket[TICKET_KEY], .address = transfer->ticket[TICKET_ADDRESS]};
    return ofi_access((ofi_link *)base, OFI_STEP_WRITE, &transfer->operation, transfer->buffer, transfer->size, target,
                      transfer->ticket[TICKET_NUMBER]);
}

static void end_arrival(ofi_transport *self, ofi_arrival *arrival, cp_status status)
{
    cp_transfer *transfer = (cp_transfer *)arrival;
    LIST_REMOVE(arrival, node);
    ofi_deregister(self, &arrival->registration);
    if (status == CP_OK)
        self->stats[OFI_STAT_TRANSFER_BYTES] += transfer->size;
    transfer->operation.complete(&transfer->operation, status);
}

/* One that is not found came from a rank that has been given up. */
void ofi_transfer_landed(ofi_transport *self, uint64_t number)
{
    ofi_arrival *arrival = LIST_FIRST(&self->arrivals);
    while (arrival && arrival->number != number)
        arrival = LIST_NEXT(arrival, node);
    if (arrival)
        end_arrival(self, arrival, CP_OK);
}

void ofi_transfers_abandon(ofi_link *link)
{
    ofi_transport *self = link->transport;
    for (ofi_arrival *arrival = LIST_FIRST(&self->arrivals), *next; arrival; arrival = next) {
        next = LIST_NEXT(arrival, node);
        if (arrival->link == link)
            end_arrival(self, arrival, self->services->fail(CP_ERR_PEER, "the link to it was closed"));
    }
}
