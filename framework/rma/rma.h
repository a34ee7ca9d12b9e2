/* One-sided access, as windows and the job see it. The device's lock is held unless a function says otherwise. */
#ifndef CP_RMA_RMA_H
#define CP_RMA_RMA_H

#include "memory/memory.h"
#include "message/message.h"
#include "rma/wire.h"

typedef struct cp_target cp_target;

typedef enum cp_flush_depth {
    CP_FLUSH_LOCAL,   /* The caller's buffers are free. */
    CP_FLUSH_ORDERED, /* Also, a record that is posted now is executed after the operations. */
    CP_FLUSH_REMOTE   /* They are complete. */
} cp_flush_depth;

/* The targets that may have something to flush, so that flushing all visits no other. */
typedef struct cp_flush_set {
    cp_list entries;
    bool busy; /* A thread is going through it. */
} cp_flush_set;

typedef struct cp_flush_entry {
    cp_node node;
    cp_target *target;
    bool listed;
} cp_flush_entry;

/* Writes so far, those that a flush under way covers, and those known to be visible. */
typedef struct cp_write_counts {
    uint64_t written, asked, confirmed;
} cp_write_counts;

/* This rank's state as the origin of operations on one peer. */
struct cp_target {
    cp_peer *peer;
    cp_flow *flow;
    cp_flush_entry entry;
    cp_write_counts emulated;
    cp_status error; /* The first that no flush has returned. */
    bool is_away;    /* It kept a flush waiting, and the component can reach its memory by address. */

    /* An operation is settled once its buffers are free and its last record is in the flow. */
    cp_list operations; /* In posting order. Settled ones leave from the front. */
    uint64_t posted, settled;
    size_t writes_outside_flow; /* Unsettled large and native puts. */
    cp_list awaiting_answers, awaiting_payloads;
    struct cp_rma_operation *receiving; /* The large get whose buffer has been handed out. */

    /* Fetches of one record with no completion. All are older than the operations above, and count as posted. */
    struct {
        struct cp_brief_fetch *ring; /* Made on first use. */
        unsigned asked, answered;
    } brief;

    struct {
        cp_write_counts counts;
        uint64_t wanted;
        cp_list refused, awaiting_flush;
        cp_task retry, flushed;
        bool retrying, flushing;
        cp_operation flush;
    } native;

    cp_chain *remotes;
};

struct cp_remote {
    cp_device *device;
    char *mapped;
    uint64_t size;
    const cp_label *label; /* With `mapped`. */
    uint64_t name, address;
    cp_target *target;
    size_t native_min; /* From this size, the component's put and get are used. SIZE_MAX if never. */
    void *attachment;  /* The component's. */
    uint64_t offset_in_attachment;
    cp_region *own; /* The region, if it is mapped because it is this rank's. */
    size_t holders; /* Whoever opened it, and each operation. */
    cp_chain chain;
};

typedef enum cp_rma_mode { CP_RMA_AUTO, CP_RMA_NATIVE, CP_RMA_EMULATED } cp_rma_mode;

typedef struct cp_one_sided {
    cp_device *device;
    cp_flush_set active;
    cp_rma_mode mode;
    cp_list spare_operations;
    size_t spare_count;
    cp_completion *large_put_ended, *large_get_served;
    cp_peer_watcher watcher, window_watcher;
} cp_one_sided;

/* ---- Life cycle ---- */

cp_status cp_one_sided_create(cp_device *device);

/* Starts flushing whatever it can without blocking, and returns how many targets are not flushed yet. */
size_t cp_one_sided_unfinished(cp_device *device);

/* Between cp_channel_disconnect and cp_memory_withdraw. */
void cp_one_sided_detach(cp_device *device);
void cp_one_sided_destroy(cp_device *device);

/* ---- Remotes ---- */

enum {
    CP_REMOTE_OUTLIVES_USE = 1 << 0, /* The region is not freed before its users have finished with it. */
    CP_REMOTE_MAP_ALWAYS = 1 << 1    /* Whatever rma_mode says. */
};

cp_status cp_remote_make(cp_device *device, const char *key, size_t size, unsigned flags, cp_remote **made);
void cp_remote_let_go(cp_remote *remote);

/* Whether the region of a mapped remote has not been freed. */
static inline bool cp_remote_is_live(const cp_remote *remote)
{
    return atomic_load_explicit(remote->label, memory_order_relaxed) == remote->name;
}

/* ---- Posting ---- */

/* Fills in the defaults of blocks and strides, checks all but the remote's range, and gives the bytes from the first
 * block's start to the last one's end. Needs no lock. */
cp_status cp_rma_prepare(cp_rma *rma, const cp_device *device, uint64_t *extent);

/* Whether the operation is plain instructions that need no lock. */
static inline bool cp_rma_is_direct(const cp_rma *rma)
{
    return rma->remote->mapped && !rma->signal.remote && !(rma->flags & CP_SIGNAL);
}

/* cp_rma_post for a prepared operation that lies within the remote: a direct one, and any. */
cp_status cp_rma_run_direct(const cp_rma *rma);
cp_status cp_rma_submit(const cp_rma *rma);

/* Stores a word behind all that has been flushed to CP_FLUSH_ORDERED, and wakes its rank. May block. */
cp_status cp_rma_signal(cp_remote *remote, uint64_t offset, uint64_t value);

/* Has the remote's rank store a word when it next polls. No flush waits for that. Returns false if the link is busy. */
bool cp_rma_knock(const cp_remote *remote, uint64_t offset, uint64_t value);

/* Does a contiguous put or get on a target that is away, in memory that is sure to stay. Returns false if it cannot. */
bool cp_rma_run_by_address(const cp_rma *rma);

/* Posts a record of another layer's in the flow, as if it were a write. May block. */
cp_status cp_target_post(cp_target *target, cp_record record, const void *header, size_t header_size);

/* Whether all that was posted has left, or never will. */
static inline bool cp_target_is_sent(const cp_target *target)
{
    return target->peer->failed || (!target->flow->sources.first && !target->peer->refused && !target->peer->in_flight);
}

static inline void cp_flush_set_add(cp_flush_set *set, cp_flush_entry *entry)
{
    if (CP_UNLIKELY(!entry->listed)) {
        entry->listed = true;
        cp_list_push(&set->entries, &entry->node);
    }
}

static inline void cp_target_note_write(cp_target *target)
{
    target->emulated.written++;
    cp_flush_set_add(&target->peer->device->one_sided->active, &target->entry);
}

/* Whether a put or get of that size is one record. */
CP_HOT_INLINE bool cp_remote_takes_in_one(const cp_remote *remote, size_t size)
{
    return size - 1 < remote->target->peer->fragment_max && size < remote->native_min;
}

/* The short ways of small emulated operations that lie within the remote. Each returns false, having done nothing, if
 * it is shut. A put is then done, and the others are posted. */
CP_HOT_INLINE bool cp_put_at_once(const cp_remote *remote, uint64_t offset, const void *source, size_t size,
                                  unsigned flags)
{
    cp_peer *peer = remote->target->peer;
    const uint64_t header[] = {remote->name, offset};
    if (size > remote->device->messages->eager_max || !cp_remote_takes_in_one(remote, size) || peer->obstacles ||
        !cp_channel_put(peer, CP_LANE_ONE_SIDED, cp_access_record(CP_ACCESS_PUT), header, sizeof header, source, size,
                        flags))
        return false;
    remote->device->stats.rma_emulated++;
    cp_target_note_write(remote->target);
    return true;
}

CP_HOT_INLINE bool cp_put_word_in_batch(const cp_remote *remote, uint64_t offset, const void *source)
{
    return cp_channel_can_append(remote->target->peer, CP_ACCESS_SHORT, sizeof(uint64_t)) &&
           cp_put_at_once(remote, offset, source, sizeof(uint64_t), CP_MORE);
}

bool cp_get_at_once(const cp_remote *remote, uint64_t offset, void *result, size_t size, unsigned flags);
bool cp_fetch_add_at_once(const cp_remote *remote, uint64_t offset, const void *operand, void *result, unsigned flags);

/* memmove that moves one word without a call. */
CP_HOT_INLINE void cp_move(void *to, const void *from, size_t size)
{
    if (CP_LIKELY(size == sizeof(uint64_t)))
        memmove(to, from, sizeof(uint64_t));
    else if (size)
        memmove(to, from, size);
}

/* The commonest atomic has a short way. */
static inline bool cp_is_word_sum(cp_type type, cp_op op)
{
    return op == CP_SUM && (type == CP_INT64 || type == CP_UINT64);
}

CP_HOT_INLINE void cp_atomic_add_word(char *word, const void *operand, void *old)
{
    uint64_t value;
    memcpy(&value, operand, sizeof value);
    value = __atomic_fetch_add((uint64_t *)(void *)word, value, __ATOMIC_SEQ_CST);
    if (old)
        memcpy(old, &value, sizeof value);
}

/* ---- Flushing ---- These block, and include a sequentially consistent fence unless the depth is local. */

static inline bool cp_target_is_clean(const cp_target *target)
{
    return target->settled == target->posted && target->emulated.confirmed == target->emulated.written &&
           target->native.counts.confirmed == target->native.counts.written && target->error == CP_OK;
}

cp_status cp_target_flush_slowly(cp_target *target, cp_flush_depth depth);

static inline cp_status cp_target_flush(cp_target *target, cp_flush_depth depth)
{
    if (!cp_target_is_clean(target) || target->peer->failed)
        return cp_target_flush_slowly(target, depth);
    if (depth != CP_FLUSH_LOCAL)
        atomic_thread_fence(memory_order_seq_cst);
    return CP_OK;
}

cp_status cp_flush_set_flush(cp_device *device, cp_flush_set *set, cp_flush_depth depth);

#endif
