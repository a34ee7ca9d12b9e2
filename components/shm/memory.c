/* Memory that peers map: ranges of the domain's file, beyond the segment.
 *
 * No range is ever handed out twice, so a store through a stale mapping reaches nobody's data. */
#include "shm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct file_range {
    uint64_t offset, size;
} file_range;

typedef struct mapping {
    file_range range;
    void *base;
} mapping;

static cp_status map(const shm_transport *transport, file_range range, int flags, void **base, void **handle)
{
    mapping *made = malloc(sizeof *made);
    /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): an empty range fails as any other. */
    void *mapped = made ? mmap(nullptr, range.size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, transport->segment_fd,
                               (off_t)range.offset)
                        : MAP_FAILED;
    if (mapped == MAP_FAILED) {
        free(made);
        return transport->context->services->fail(CP_ERR_MEMORY, "cannot map %zu bytes of shared memory: %m",
                                                  (size_t)range.size);
    }
    (void)madvise(mapped, range.size, MADV_DONTFORK);
    *made = (mapping){range, mapped};
    *base = mapped;
    *handle = made;
    return CP_OK;
}

static void give_back(const shm_transport *transport, file_range range)
{
    (void)fallocate(transport->segment_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)range.offset,
                    (off_t)range.size);
}

typedef struct reservation {
    shm_transport *transport;
    file_range range;
    bool too_long; /* The file cannot grow that far. */
} reservation;

/* The range is drawn only once there is room for it, so that a refused size does not use up the file's offsets. */
static bool reserve_part(void *arg, size_t offset, size_t size)
{
    reservation *wanted = arg;
    const shm_transport *transport = wanted->transport;
    file_range *range = &wanted->range;
    if (!offset) {
        range->offset =
            transport->segment_size + atomic_fetch_add(&shm_mailbox_of(transport, 0)->allocated, range->size);
        wanted->too_long = !shm_file_may_grow_to(range->offset + range->size);
    }
    return !wanted->too_long && shm_file_reserve(transport, range->offset + offset, size);
}

cp_status shm_allocate(cp_transport *base, size_t size, void **memory, void **registration)
{
    reservation wanted = {(shm_transport *)base, {.size = shm_round_up(size, (size_t)sysconf(_SC_PAGESIZE))}, false};
    const cp_context *context = wanted.transport->context;
    cp_status status = context->services->take_memory(context, wanted.range.size, reserve_part, &wanted);
    if (wanted.too_long)
        return CP_ERR_UNSUPPORTED;
    if (status == CP_OK)
        status = map(wanted.transport, wanted.range, MAP_POPULATE, memory, registration);
    if (status == CP_OK)
        shm_directory_add(wanted.transport, *memory, wanted.range.size, wanted.range.offset);
    else if (wanted.range.offset)
        give_back(wanted.transport, wanted.range);
    return status;
}

void shm_detach(cp_link *, void *remote)
{
    mapping *made = remote;
    munmap(made->base, made->range.size);
    free(made);
}

void shm_deregister(cp_transport *base, void *registration)
{
    shm_directory_remove((shm_transport *)base, ((const mapping *)registration)->base);
    give_back((shm_transport *)base, ((const mapping *)registration)->range);
    shm_detach(nullptr, registration);
}

cp_status shm_pack_key(cp_transport *, void *registration, void *key, size_t *size)
{
    *size = sizeof(file_range);
    memcpy(key, &((const mapping *)registration)->range, *size);
    return CP_OK;
}

cp_status shm_attach(cp_link *base, const void *key, size_t size, void **remote, void **mapped)
{
    const shm_transport *transport = ((const shm_link *)base)->transport;
    file_range range = {};
    struct stat file;
    if (size == sizeof range)
        memcpy(&range, key, size);
    if (fstat(transport->segment_fd, &file) != 0 || range.offset < transport->segment_size ||
        range.offset > (uint64_t)file.st_size || range.size > (uint64_t)file.st_size - range.offset)
        return transport->context->services->fail(CP_ERR_ARGUMENT, "these %zu bytes are not a key of shm", size);
    return map(transport, range, 0, mapped, remote);
}

void shm_notify(cp_link *base)
{
    shm_wake((shm_link *)base);
}
