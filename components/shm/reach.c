/* Reaching a peer's own memory: through a mapping if the peer has listed it as allocated, or else through the kernel.
 */
#include "shm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A pid is trusted for this long after its process was seen alive, which is far less than it takes to be reused. */
#define PID_LIFETIME (10 * SHM_MILLISECOND)

typedef struct shm_view {
    uint64_t offset, size;
    char *base;
} shm_view;

typedef struct found_listing {
    unsigned index;
    uint64_t offset, address, size;
} found_listing;

void shm_directory_add(shm_transport *transport, const void *base, size_t size, uint64_t offset)
{
    shm_mailbox *mailbox = transport->mailbox;
    for (unsigned index = 0; index < SHM_LISTED_MAX; index++) {
        shm_listing *entry = &mailbox->directory[index];
        if (atomic_load(&entry->offset))
            continue;
        atomic_store(&entry->address, (uintptr_t)base);
        atomic_store(&entry->size, size);
        atomic_store(&entry->offset, offset);
        if (index >= atomic_load(&mailbox->listed))
            atomic_store(&mailbox->listed, index + 1);
        return;
    }
}

void shm_directory_remove(shm_transport *transport, const void *base)
{
    for (unsigned index = 0; index < SHM_LISTED_MAX; index++)
        if (atomic_load(&transport->mailbox->directory[index].address) == (uintptr_t)base)
            atomic_store(&transport->mailbox->directory[index].offset, 0);
}

/* The entry of a buffer that is in use stands still. Any other may be changing, which its offset then shows. */
static bool find(const shm_mailbox *owner, uint64_t address, size_t size, found_listing *found)
{
    const unsigned listed = (unsigned)shm_min(atomic_load(&owner->listed), SHM_LISTED_MAX);
    for (found->index = 0; found->index < listed; found->index++) {
        const shm_listing *entry = &owner->directory[found->index];
        found->offset = atomic_load(&entry->offset);
        found->address = atomic_load(&entry->address);
        found->size = atomic_load(&entry->size);
        if (found->offset && size <= found->size && address - found->address <= found->size - size &&
            found->offset == atomic_load(&entry->offset))
            return true;
    }
    return false;
}

bool shm_directory_holds(const shm_mailbox *owner, uint64_t address, size_t size)
{
    found_listing found;
    return find(owner, address, size, &found);
}

static void unmap(shm_view *view)
{
    if (view->base)
        munmap(view->base, view->size);
    *view = (shm_view){.base = nullptr};
}

char *shm_view_of(shm_link *link, uint64_t address, size_t size)
{
    found_listing found;
    if (!find(link->mailbox, address, size, &found))
        return nullptr;
    if (!link->views)
        link->views = calloc(SHM_LISTED_MAX, sizeof *link->views);
    if (!link->views)
        return nullptr;
    shm_view *view = &link->views[found.index];
    if (view->offset != found.offset) {
        unmap(view);
        void *base = mmap(nullptr, found.size, PROT_READ | PROT_WRITE, MAP_SHARED, link->transport->segment_fd,
                          (off_t)found.offset);
        if (base == MAP_FAILED)
            return nullptr;
        (void)madvise(base, found.size, MADV_DONTFORK);
        (void)madvise(base, found.size, MADV_DONTDUMP);
        *view = (shm_view){found.offset, found.size, base};
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): a listed offset is never 0, as an unused view's is. */
    return view->base + (address - found.address);
}

void shm_views_free(shm_link *link)
{
    for (size_t index = 0; link->views && index < SHM_LISTED_MAX; index++)
        unmap(&link->views[index]);
    free(link->views);
}

static pid_t pid_of(shm_link *link)
{
    const int64_t now = shm_coarse_now();
    if (now - link->pid_seen_at > PID_LIFETIME) {
        shm_member_is_alive(link->transport, link->member, &link->pid);
        link->pid_seen_at = now;
    }
    return link->pid;
}

bool shm_may_cross(shm_link *link, bool reading)
{
    return link->transport->cross_memory && !(reading ? link->cannot_read : link->cannot_write) && pid_of(link);
}

bool shm_cross(shm_link *link, bool reading, void *local, uint64_t remote, size_t size)
{
    const pid_t pid = pid_of(link);
    for (size_t at = 0; at < size;) {
        const struct iovec here = {(char *)local + at, size - at};
        const struct iovec there = {(void *)(uintptr_t)(remote + at), size - at};
        const ssize_t moved = (reading ? process_vm_readv : process_vm_writev)(pid, &here, 1, &there, 1, 0);
        if (moved <= 0) {
            /* A fault concerns this buffer alone: device memory, for one, cannot be reached this way. */
            if (errno != EFAULT)
                *(reading ? &link->cannot_read : &link->cannot_write) = true;
            const cp_context *context = link->transport->context;
            context->services->log(context, CP_LOG_INFO, "shm: %s on rank %d failed: %m",
                                   reading ? "process_vm_readv" : "process_vm_writev",
                                   context->neighbours[link->member]);
            return false;
        }
        at += (size_t)moved;
        link->transport->stats[reading ? SHM_STAT_bytes_read : SHM_STAT_bytes_written] += (uint64_t)moved;
    }
    return true;
}

static cp_status cross_for(shm_link *link, bool reading, const cp_access *access)
{
    return shm_may_cross(link, reading) && shm_cross(link, reading, access->buffer, access->offset, access->size)
               ? CP_OK
               : CP_ERR_UNSUPPORTED;
}

cp_status shm_put(cp_link *base, cp_access *access)
{
    return cross_for((shm_link *)base, false, access);
}

cp_status shm_get(cp_link *base, cp_access *access)
{
    return cross_for((shm_link *)base, true, access);
}
