/* libfabric leaves its descriptors open across exec, and does not say which they are. */
#include "ofi.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Ascending, as the kernel lists them. `numbers` is NULL if they cannot be listed. */
ofi_descriptors ofi_inheritable_descriptors(void)
{
    struct dirent **entries;
    const int count = scandir("/proc/self/fd", &entries, NULL, NULL);
    if (count < 0)
        return (ofi_descriptors){.numbers = NULL};
    ofi_descriptors found = {.numbers = calloc((size_t)count + 1, sizeof(int))};
    for (int i = 0; i < count; i++) {
        const int descriptor = (int)strtol(entries[i]->d_name, NULL, 10);
        if (found.numbers && entries[i]->d_name[0] != '.' && fcntl(descriptor, F_GETFD) == 0)
            found.numbers[found.count++] = descriptor;
        free(entries[i]);
    }
    free(entries);
    return found;
}

void ofi_seal_new_descriptors(ofi_descriptors *before)
{
    const ofi_descriptors after = ofi_inheritable_descriptors();
    for (size_t i = 0; before->numbers && i < after.count; i++)
        if (!bsearch(&after.numbers[i], before->numbers, before->count, sizeof(int), compare_numbers))
            fcntl(after.numbers[i], F_SETFD, FD_CLOEXEC);
    free(after.numbers);
    free(before->numbers);
}

/* Both are an IP address and port, of `size` bytes. */
static bool same_address(const void *one, const void *other, socklen_t size)
{
    return size <= sizeof(struct sockaddr_in6) && memcmp(one, other, size) == 0;
}

/* An accepted socket has the endpoint's own address, and a connected one leads to a peer's. */
static bool is_connection(const ofi_transport *self, int descriptor)
{
    struct sockaddr_storage address;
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
    if (!ofi_ip_address(self->info) || self->family == OFI_FAMILY_RDMA)
        return;
    const ofi_descriptors open = ofi_inheritable_descriptors();
    for (size_t i = 0; i < open.count; i++)
        if (is_connection(self, open.numbers[i]))
            fcntl(open.numbers[i], F_SETFD, FD_CLOEXEC);
    free(open.numbers);
}
