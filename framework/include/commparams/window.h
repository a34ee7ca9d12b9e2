/* commparams: windows, which are the memory of a group of ranks, reached in epochs, with the semantics of MPI-3.
 *
 * `member` is a position in the window's group. A displacement counts in the target's disp_unit. Every call here may
 * block, except in a handler or callback, where operations are allowed only on a member that the epoch has already
 * reached. Operations may be held until the epoch's next synchronisation or any progress. docs/windows.md has more. */
#ifndef COMMPARAMS_WINDOW_H
#define COMMPARAMS_WINDOW_H

#include <commparams/rma.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cp_window cp_window;

/* ---- Making and freeing ---- Collective over the group, and counted among the device's collectives. */

typedef enum cp_window_flavor {
    CP_WINDOW_CREATE,   /* The caller's memory. */
    CP_WINDOW_ALLOCATE, /* Zeroed memory of the library's. */
    CP_WINDOW_SHARED,   /* The same, mapped by all members and contiguous in their order. */
    CP_WINDOW_DYNAMIC   /* Memory attached later. A displacement is an address. */
} cp_window_flavor;

typedef struct cp_window_options {
    size_t struct_size;
    cp_window_flavor flavor;  /* The same on all members. */
    void *base;               /* For CP_WINDOW_CREATE. */
    size_t size;              /* Each member's own. */
    size_t disp_unit;         /* Default 1. */
    const char *const *hints; /* NULL-terminated "NAME=VALUE" texts. */
} cp_window_options;

/* Fails on all members or none. CP_ERR_UNSUPPORTED: a shared window's members cannot map each other's memory. */
CP_API cp_status cp_window_open(cp_group *group, const cp_window_options *options, cp_window **window);

/* CP_ERR_STATE, with nothing done, inside an epoch. Otherwise frees the window, whatever it returns. Closing the
 * device frees its windows too, and abandons the locks that are still held. */
CP_API cp_status cp_window_close(cp_window *window);

/* Local, for a dynamic window. Ranges may not overlap, and an operation must lie within one. One that does not is
 * CP_ERR_STALE from the synchronisation that completes it. */
CP_API cp_status cp_window_attach(cp_window *window, void *base, size_t size);
CP_API cp_status cp_window_detach(cp_window *window, const void *base);

/* ---- Operations ----
 * Outside an access epoch that covers the member they are CP_ERR_STATE. They return CP_OK or CP_POSTED as those of
 * rma.h do; a caller that waits for the synchronisation need not tell the two apart. */

CP_API cp_status cp_window_put(cp_window *window, int member, uint64_t displacement, const void *source, size_t size);
CP_API cp_status cp_window_get(cp_window *window, int member, uint64_t displacement, void *result, size_t size);

/* `result` may be NULL. */
CP_API cp_status cp_window_accumulate(cp_window *window, int member, uint64_t displacement, const void *source,
                                      void *result, size_t count, cp_type type, cp_op op);
CP_API cp_status cp_window_fetch_op(cp_window *window, int member, uint64_t displacement, const void *operand,
                                    void *result, cp_type type, cp_op op);
CP_API cp_status cp_window_compare_swap(cp_window *window, int member, uint64_t displacement, const void *compare,
                                        const void *value, void *result, cp_type type);

/* Any operation, with strides, flags and completions. Its `remote`, `offset` and `signal` are left zero. */
CP_API cp_status cp_window_access(cp_window *window, int member, uint64_t displacement, const cp_rma *rma);

/* ---- Epochs ---- */

enum {
    CP_NO_CHECK = 1 << 0,   /* Post, start and locks: the program has synchronised already. Post and start agree. */
    CP_NO_STORE = 1 << 1,   /* Fence and post: no local store since the last synchronisation. */
    CP_NO_PUT = 1 << 2,     /* Fence and post: nobody will write to this member in the epoch. */
    CP_NO_PRECEDE = 1 << 3, /* Fence, on all members: it completes no operation. */
    CP_NO_SUCCEED = 1 << 4  /* Fence, on all members: it starts no epoch. */
};

/* Collective over the window, and independent of other windows and of the device's collectives. */
CP_API cp_status cp_window_fence(cp_window *window, unsigned asserts);

/* Groups list ranks of the job that belong to the window. Start blocks until its targets have posted. */
CP_API cp_status cp_window_post(cp_window *window, cp_group *origins, unsigned asserts);
CP_API cp_status cp_window_start(cp_window *window, cp_group *targets, unsigned asserts);
CP_API cp_status cp_window_complete(cp_window *window);
CP_API cp_status cp_window_wait(cp_window *window);

/* Makes progress, and then is cp_window_wait if that would not block, and CP_RETRY otherwise. */
CP_API cp_status cp_window_test(cp_window *window);

typedef enum cp_lock_mode { CP_LOCK_SHARED, CP_LOCK_EXCLUSIVE } cp_lock_mode;

/* Blocks until the lock is held. Waiters are served in order. CP_ABANDONED: it is held, but its last exclusive holder
 * failed or closed its device, and may have left the memory half written. One rank is told. */
CP_API cp_status cp_window_lock(cp_window *window, int member, cp_lock_mode mode, unsigned asserts);
CP_API cp_status cp_window_unlock(cp_window *window, int member);

/* A shared lock on every member. Except in a shared window, another member's is taken by the first operation on it,
 * which waits for it even with CP_TRY. CP_ABANDONED comes from cp_window_unlock_all. */
CP_API cp_status cp_window_lock_all(cp_window *window, unsigned asserts);
CP_API cp_status cp_window_unlock_all(cp_window *window);

/* Under a lock: as cp_rma_flush and cp_rma_flush_local. `member` may be CP_ALL_RANKS. */
CP_API cp_status cp_window_flush(cp_window *window, int member);
CP_API cp_status cp_window_flush_local(cp_window *window, int member);

/* Makes progress once, and is a sequentially consistent fence. For a loop that polls this member's own memory. */
CP_API cp_status cp_window_sync(cp_window *window);

/* ---- Queries ---- The caller sets struct_size. Pointers hold until the state that they show changes. */

typedef enum cp_memory_model { CP_MODEL_UNIFIED } cp_memory_model;

typedef struct cp_window_info {
    size_t struct_size;
    uint64_t id; /* Unique on this rank's device. Other members have other ones. */
    int member, members;
    void *base;
    size_t size, disp_unit;
    cp_window_flavor flavor;
    cp_memory_model model;
    unsigned asserts;                   /* Of the last call that took any. */
    cp_group *group;                    /* The window's own. These three are not to be freed. */
    cp_group *post_group, *start_group; /* The last ones, or NULL. */
    const char *name;
    const char *segment; /* A shared window's label, which is the same on all members. Otherwise empty. */
} cp_window_info;

CP_API cp_status cp_window_query(cp_window *window, cp_window_info *info);

typedef enum cp_epoch {
    CP_EPOCH_NONE,
    CP_EPOCH_FENCE,
    CP_EPOCH_GROUP, /* Start, or post. */
    CP_EPOCH_SHARED,
    CP_EPOCH_EXCLUSIVE,
    CP_EPOCH_LOCK_ALL
} cp_epoch;

typedef struct cp_member_info {
    size_t struct_size;
    int rank; /* In the job. */
    size_t size, disp_unit;
    void *base;          /* Where its memory lies in this process, or NULL. Never NULL in a shared window. */
    bool needs_progress; /* As cp_remote_needs_progress. */
    cp_epoch access;     /* Of this rank to that member. */
    cp_epoch exposure;   /* Of this rank's memory to that member: none, fence, group, shared or exclusive. */
} cp_member_info;

CP_API cp_status cp_window_query_member(cp_window *window, int member, cp_member_info *info);

/* ---- Names, hints, attributes and errors ---- All local. */

CP_API cp_status cp_window_set_name(cp_window *window, const char *name);

/* Any hint is kept. Three have an effect, with the value "true": no_locks makes locking an error;
 * ordered_lock_all makes cp_window_lock_all take every member's lock at once, in ascending order; and
 * alloc_shared_noncontig, given at open on all members, starts each part of a shared window on a page. */
CP_API cp_status cp_window_set_hint(cp_window *window, const char *name, const char *value);
CP_API const char *cp_window_hint(cp_window *window, const char *name); /* NULL if it is not set. */

/* Runs when a value is replaced or deleted, or its window is freed. It may not use the window or its device. */
typedef void cp_attribute_delete_fn(const void *key, void *value);

/* A key is any address that the caller owns. `on_delete` may be NULL. */
CP_API cp_status cp_window_set_attribute(cp_window *window, const void *key, void *value,
                                         cp_attribute_delete_fn *on_delete);
CP_API bool cp_window_attribute(cp_window *window, const void *key, void **value);
CP_API cp_status cp_window_delete_attribute(cp_window *window, const void *key);

/* Runs in a call on the window that is about to return an error other than CP_RETRY, with cp_last_error set. The
 * default, NULL, only returns the error. It may do whatever that call's caller may, except close the window. Not to be
 * set while another thread uses the window. */
typedef void cp_window_error_fn(cp_window *window, cp_status status, void *arg);
CP_API cp_status cp_window_on_error(cp_window *window, cp_window_error_fn *handler, void *arg);

#ifdef __cplusplus
}
#endif
#endif
