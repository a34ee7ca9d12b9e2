/* Making and ending links. */
#include "ofi.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static cp_link advice_for(const ofi_transport *self)
{
    /* Measured on tcp and shm. Over TCP, asking first costs about as much as copying a few hundred KiB. */
    static const size_t rendezvous_min[] = {[OFI_FAMILY_OTHER] = 128 << 10,
                                            [OFI_FAMILY_TCP] = 384 << 10,
                                            [OFI_FAMILY_SHM] = 16 << 10,
                                            [OFI_FAMILY_RDMA] = 128 << 10};
    const bool gathers = self->frame_max > self->inject_max && self->info->tx_attr->iov_limit >= CP_GATHER_MAX;
    return (cp_link){
        .frame_max = self->frame_max,
        .batch_max = self->frame_max,
        .gather_min = gathers ? 32 << 10 : SIZE_MAX,
        .rendezvous_min = rendezvous_min[self->family],
    };
}

cp_status ofi_link_create(ofi_transport *self, int rank, const void *name, ofi_lifeline *line, ofi_link **link)
{
    ofi_link *made = malloc(sizeof *made);
    if (!made)
        return self->services->fail(CP_ERR_MEMORY, "ofi has no memory for a link");
    *made = (ofi_link){.base = advice_for(self), .transport = self, .rank = rank};
    TAILQ_INIT(&made->requests);
    ofi_enter(self, OFI_CALL_ANY);
    const int inserted = fi_av_insert(self->addresses, name, 1, &made->address, 0, nullptr);
    ofi_leave(self, OFI_CALL_ANY);
    if (inserted != 1) {
        free(made);
        return ofi_fail(self, CP_ERR_PEER, "take the rank's address", inserted < 0 ? inserted : -FI_EADDRNOTAVAIL);
    }
    LIST_INSERT_HEAD(&self->links, made, node);
    ofi_lifeline_attach(made, line);
    *link = made;
    return CP_OK;
}

static cp_status find_neighbour(const ofi_transport *self, int rank, ofi_link **link)
{
    LIST_FOREACH (*link, &self->links, node)
        if ((*link)->rank == rank)
            return CP_OK;
    return self->services->fail(CP_ERR_PEER, "libfabric's provider shm does not reach it");
}

static cp_status reach(ofi_transport *self, int rank, const ofi_address *peer, ofi_link **link)
{
    ofi_lifeline *line;
    errno = ofi_lifeline_open(self, rank, peer, &line);
    return errno ? self->services->fail(CP_ERR_PEER, "ofi cannot connect to it: %m")
                 : ofi_link_create(self, rank, peer->name, line, link);
}

cp_status ofi_connect(cp_transport *transport, int rank, const void *address, size_t address_size, cp_link **link)
{
    ofi_transport *self = (ofi_transport *)transport;
    ofi_address peer = {};
    memcpy(&peer, address, MIN(address_size, sizeof peer));
    if (address_size <= offsetof(ofi_address, name) || address_size > sizeof peer ||
        peer.lifeline_size > sizeof peer.lifeline)
        return self->services->fail(CP_ERR_PEER, "its ofi address of %zu bytes is malformed", address_size);

    ofi_link *made = nullptr;
    const cp_status status =
        self->family == OFI_FAMILY_SHM ? find_neighbour(self, rank, &made) : reach(self, rank, &peer, &made);
    if (!made)
        return status;
    made->doorstep = peer.doorstep;
    memcpy(&made->ip_address, peer.name, sizeof made->ip_address);
    *link = &made->base;
    return CP_OK;
}

void ofi_disconnect(cp_link *base)
{
    ofi_link *link = (ofi_link *)base;
    ofi_transport *self = link->transport;
    LIST_REMOVE(link, node);
    ofi_lifeline_cut(link);
    /* The shm provider would unmap the peer's memory, which messages still in our queue refer to. And ofi_rxm
     * crashes on the address of a connection that it could not start, which has nothing to stop anyway. */
    if (self->family != OFI_FAMILY_SHM && link->connected) {
        ofi_enter(self, OFI_CALL_ANY);
        fi_av_remove(self->addresses, &link->address, 1, 0);
        ofi_leave(self, OFI_CALL_ANY);
    }
    ofi_transfers_abandon(link);
    ofi_requests_abandon(link);
    free(link);
}
