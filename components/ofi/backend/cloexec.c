/* The provider leaves the sockets of its connections open across exec, and does not say which they are. */
#include "ofi.h"

#include <string.h>

/* Both are an IP address and port, of `size` bytes. */
static bool same_address(const void *one, const void *other, socklen_t size)
{
    return size <= sizeof(struct sockaddr_in6) && memcmp(one, other, size) == 0;
}

/* An accepted socket has the endpoint's own address, and a connected one leads to a peer's. */
static bool is_connection(void *transport, int descriptor)
{
    const ofi_transport *self = transport;
    struct sockaddr_storage address = {};
    socklen_t size = sizeof address;
    if (getsockname(descriptor, (struct sockaddr *)&address, &size) != 0 ||
        address.ss_family != ofi_ip_address(self->info)->sa_family)
        return false;
    if (same_address(&address, self->address.name, size))
        return true;
    if (getpeername(descriptor, (struct sockaddr *)&address, &size) != 0)
        return false;
    const ofi_link *link;
    LIST_FOREACH (link, &self->links, node)
        if (same_address(&address, &link->ip_address, size))
            return true;
    return false;
}

void ofi_seal_connections(ofi_transport *self)
{
    if (ofi_ip_address(self->info) && self->family != OFI_FAMILY_RDMA)
        self->services->seal_descriptors(is_connection, self);
}
