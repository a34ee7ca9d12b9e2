/* commparams: one-sided access to memory that a rank has registered, with keys that the program passes around.
 *
 *     target:  cp_region_allocate(device, size, &region);  cp_region_key(region, key, &key_size);  ...send the key...
 *     origin:  cp_remote_open(device, key, key_size, &remote);
 *              cp_put(remote, 0, data, size, 0);
 *              cp_rma_flush(device, cp_remote_rank(remote));
 *
 * The rules at the top of commparams.h hold here too. Operations are not ordered, except that one origin's atomic
 * operations on one remote take effect in the order posted. */
#ifndef COMMPARAMS_RMA_H
#define COMMPARAMS_RMA_H

#include <commparams.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cp_region cp_region; /* Memory of this rank's that others may reach. */

/* ---- Regions ---- All calls are local. Closing the device frees its regions and remotes. */

typedef enum cp_memory_type { CP_MEMORY_HOST } cp_memory_type;

enum {
    /* With use_reg_cache, the registration may outlive the region and serve later ones. The caller undertakes to call
     * cp_memory_invalidate before it frees or unmaps the memory. */
    CP_REGION_CACHED = 1 << 0
};

typedef struct cp_region_options {
    size_t struct_size;
    unsigned flags;
    cp_memory_type memory_type;
} cp_region_options;

/* Any memory, of any size and alignment, and writable unless it is only ever the target of gets. Regions may overlap.
 * `options` may be NULL. */
CP_API cp_status cp_region_register(cp_device *device, void *base, size_t size, const cp_region_options *options,
                                    cp_region **region);

/* Zeroed, page-aligned memory. Ranks that shm joins to this one map it, and so reach it with plain instructions.
 * CP_ERR_MEMORY if the host or the cgroup has no room for its pages (see alloc_check). */
CP_API cp_status cp_region_allocate(cp_device *device, size_t size, const cp_region_options *options,
                                    cp_region **region);

/* Makes the region's keys stale, and frees memory that was allocated with it. Blocks while a large transfer is moving
 * to or from it; a handler or callback then gets CP_RETRY, and the region stays as it was. Takes NULL. */
CP_API cp_status cp_region_free(cp_region *region);

CP_API void *cp_region_base(const cp_region *region);
CP_API size_t cp_region_size(const cp_region *region);

/* Drops the cached registrations that overlap the range. */
CP_API cp_status cp_memory_invalidate(cp_device *device, const void *base, size_t size);

#define CP_KEY_MAX 1024

/* Writes up to CP_KEY_MAX plain bytes with which any rank, this one included, opens the region on the same device. */
CP_API cp_status cp_region_key(cp_region *region, void *key, size_t *size);

#define CP_SHORT_KEY_SIZE 48

/* The same in exactly CP_SHORT_KEY_SIZE bytes, for a host with little room. It holds nothing of any component's, so
 * the region need not be registered with one (see bind_hostmem), and other ranks reach it only through its owner. */
CP_API cp_status cp_region_short_key(cp_region *region, void *key);

/* `size` is the key's, or more. CP_ERR_ARGUMENT: the bytes are no key of this device. A stale key is CP_ERR_STALE,
 * here or from its operations. */
CP_API cp_status cp_remote_open(cp_device *device, const void *key, size_t size, cp_remote **remote);

/* Operations under way go on. Takes NULL. */
CP_API cp_status cp_remote_close(cp_remote *remote);

CP_API int cp_remote_rank(const cp_remote *remote);
CP_API uint64_t cp_remote_size(const cp_remote *remote);

/* Where the region lies in this process while it lives and the remote is open, or NULL if it is not mapped here. */
CP_API void *cp_remote_pointer(const cp_remote *remote);

/* Whether operations finish only if the target makes progress, by its own calls or by progress_thread. */
CP_API bool cp_remote_needs_progress(const cp_remote *remote);

/* ---- Operations ----
 * CP_OK: the caller's buffers are free, and hold any result. CP_POSTED: they are in use until the local completion, or
 * else until a flush. Either way, a write is visible at the target only after the remote completion or cp_rma_flush.
 *
 * A range that overflows the region, or a misaligned atomic, is CP_ERR_ARGUMENT from the post. A region that has been
 * freed is CP_ERR_STALE, from the post or else from the completion and the next flush. None touches the target,
 * except that a put may write its data though its signal is stale or gets CP_RETRY.
 *
 * The flags are CP_MORE, CP_TRY and CP_SIGNAL, and a post blocks and retries as cp_am_post does at a full backlog. An
 * operation on mapped memory sends nothing that CP_MORE held, and does not notice that the rank has failed. */

typedef enum cp_rma_kind {
    CP_PUT,         /* target = source */
    CP_GET,         /* result = target */
    CP_ACCUMULATE,  /* result = target, unless it is NULL; target = target `op` source. Atomic for each element. */
    CP_COMPARE_SWAP /* result = target; if (target == *compare) target = source. Atomic, on one element's bits. */
} cp_rma_kind;

typedef struct cp_rma {
    size_t struct_size;
    cp_rma_kind kind;
    unsigned flags;
    cp_remote *remote;
    uint64_t offset;
    const void *source; /* Not read for CP_NO_OP. */
    void *result;
    size_t size; /* Bytes, of each block if there are several. For atomics a multiple of the type's size. */

    /* Strided access: this many blocks, whose starts lie these many bytes apart. A stride of 0 means `size`, and so
     * does no gap; any other is at least `size`. `blocks` 0 means 1. `source` and `result` share local_stride. */
    size_t blocks, local_stride;
    uint64_t remote_stride;

    /* Atomics. They are the CPU's, so they hold against every origin and against the target's own C11 atomics. The
     * target's elements are aligned to their size; the caller's need not be. */
    cp_type type;
    cp_op op;
    const void *compare;

    /* For CP_PUT: once all the data is visible, an aligned 64-bit word in a region of the same rank is updated with
     * CP_REPLACE or CP_SUM, and that rank's waits wake. The target reads the word with an acquire load. */
    struct {
        cp_remote *remote; /* NULL for none. */
        uint64_t offset, value;
        cp_op op;
    } signal;

    cp_region *local_region; /* If the caller's buffer lies in a region, naming it spares a registration. */

    /* After CP_POSTED, each that is not NULL is signalled once, the local one first. CP_OK means that both are due. */
    cp_completion *local_completion;
    cp_completion *remote_completion;
    void *context;
} cp_rma;

CP_API cp_status cp_rma_post(const cp_rma *rma);

/* Short forms. */
CP_API cp_status cp_put(cp_remote *remote, uint64_t offset, const void *source, size_t size, unsigned flags);
CP_API cp_status cp_get(cp_remote *remote, uint64_t offset, void *result, size_t size, unsigned flags);
CP_API cp_status cp_fetch_op(cp_remote *remote, uint64_t offset, const void *operand, void *result, cp_type type,
                             cp_op op, unsigned flags);
CP_API cp_status cp_compare_swap(cp_remote *remote, uint64_t offset, const void *compare, const void *value,
                                 void *result, cp_type type, unsigned flags);

#define CP_ALL_RANKS (-1)

/* Blocks until this device's earlier operations on that rank are complete at both ends, and is a sequentially
 * consistent fence. Returns the first error among them that no flush has returned yet. Their
 * completions may still be due. A rank that has failed is CP_ERR_PEER: always if it is named, and once with
 * CP_ALL_RANKS if operations on it were unflushed. */
CP_API cp_status cp_rma_flush(cp_device *device, int rank);

/* The same, but only until the caller's buffers are free. */
CP_API cp_status cp_rma_flush_local(cp_device *device, int rank);

#ifdef __cplusplus
}
#endif
#endif
