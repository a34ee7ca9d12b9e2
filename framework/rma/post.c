/* The calls that post an operation: their checks, mapped memory, and writes that fit one record. */
#include "rma/internal.h"

#include "device/completion.h"
#include "message/sizes.h"
#include "util/options.h"
#include "util/reduce.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>

enum { PLAIN_FLAGS = CP_MORE | CP_TRY };

static bool is_atomic(const cp_rma *rma)
{
    return rma->kind == CP_ACCUMULATE || rma->kind == CP_COMPARE_SWAP;
}

static bool reads_source(const cp_rma *rma)
{
    return rma->kind != CP_GET && !(rma->kind == CP_ACCUMULATE && rma->op == CP_NO_OP);
}

static cp_status check_atomic(const cp_rma *rma)
{
    const cp_status status = cp_reduce_check(rma->type, rma->kind == CP_ACCUMULATE ? rma->op : CP_REPLACE, CP_NO_OP);
    if (status != CP_OK)
        return status;
    const size_t width = cp_type_size(rma->type);
    if ((rma->size | rma->remote_stride) & (width - 1))
        return cp_fail(CP_ERR_ARGUMENT,
                       "a size of %zu or a stride of %" PRIu64 " is misaligned for elements of %zu bytes", rma->size,
                       rma->remote_stride, width);
    if (rma->kind == CP_COMPARE_SWAP && (rma->size != width || rma->blocks != 1 || !rma->compare))
        return cp_fail(CP_ERR_ARGUMENT, "CP_COMPARE_SWAP takes one element, and a value to compare with");
    return CP_OK;
}

static cp_status check_signal(const cp_rma *rma, const cp_device *device)
{
    const cp_remote *remote = rma->signal.remote;
    if (rma->kind != CP_PUT || (rma->signal.op != CP_SUM && rma->signal.op != CP_REPLACE))
        return cp_fail(CP_ERR_ARGUMENT, "only a put has a signal, which is CP_SUM or CP_REPLACE");
    if (remote->device != device || remote->target != rma->remote->target)
        return cp_fail(CP_ERR_ARGUMENT, "a put's signal must be on the same device and rank as its data");
    if (!cp_range_fits(rma->signal.offset, sizeof(uint64_t), remote->size) ||
        (remote->address + rma->signal.offset) % sizeof(uint64_t))
        return cp_fail(CP_ERR_ARGUMENT, "the signal at offset %" PRIu64 " is misaligned, or outside its region",
                       rma->signal.offset);
    return CP_OK;
}

static cp_status check_buffers(const cp_rma *rma, const cp_device *device, size_t local_extent)
{
    const bool needs_result = !reads_source(rma) || rma->kind == CP_COMPARE_SWAP;
    if (rma->size && ((reads_source(rma) && !rma->source) || (needs_result && !rma->result)))
        return cp_fail(CP_ERR_ARGUMENT, "the operation's source or result is NULL but has a size");
    const cp_region *region = rma->local_region;
    const uintptr_t buffer = (uintptr_t)(reads_source(rma) ? rma->source : rma->result);
    if (region && rma->size &&
        (region->device != device || !cp_range_fits(buffer - (uintptr_t)region->base, local_extent, region->size)))
        return cp_fail(CP_ERR_ARGUMENT, "the buffer does not lie in local_region, or that is of another device");
    return CP_OK;
}

static cp_status check_completions(const cp_rma *rma, const cp_device *device)
{
    const cp_completion *either = rma->local_completion ? rma->local_completion : rma->remote_completion;
    if (!either && !(rma->flags & CP_SIGNAL))
        return CP_OK;
    const cp_status status = cp_completion_check(device, either, rma->flags);
    return status == CP_OK ? cp_completion_check(device, rma->remote_completion, 0) : status;
}

cp_status cp_rma_prepare(cp_rma *rma, const cp_device *device, uint64_t *extent)
{
    if ((unsigned)rma->kind > CP_COMPARE_SWAP)
        return cp_fail(CP_ERR_ARGUMENT, "%d is not a cp_rma_kind", (int)rma->kind);
    if (rma->flags & ~(unsigned)(PLAIN_FLAGS | CP_SIGNAL))
        return cp_fail(CP_ERR_ARGUMENT, "unknown flags 0x%x", rma->flags & ~(unsigned)(PLAIN_FLAGS | CP_SIGNAL));
    if (rma->kind == CP_PUT)
        rma->result = nullptr;
    rma->blocks = cp_max(rma->blocks, 1);
    rma->local_stride = rma->local_stride && rma->blocks > 1 ? rma->local_stride : rma->size;
    rma->remote_stride = rma->remote_stride && rma->blocks > 1 ? rma->remote_stride : rma->size;
    if (rma->local_stride < rma->size || rma->remote_stride < rma->size)
        return cp_fail(CP_ERR_ARGUMENT, "a stride is less than the block size of %zu", rma->size);
    size_t local_extent;
    if (ckd_mul(&local_extent, rma->blocks - 1, rma->local_stride) || ckd_add(&local_extent, local_extent, rma->size) ||
        local_extent > PTRDIFF_MAX || ckd_mul(extent, rma->blocks - 1, rma->remote_stride) ||
        ckd_add(extent, *extent, rma->size))
        return cp_fail(CP_ERR_ARGUMENT, "%zu blocks of %zu bytes overflow at these strides", rma->blocks, rma->size);
    cp_status status = is_atomic(rma) ? check_atomic(rma) : CP_OK;
    if (status == CP_OK)
        status = check_buffers(rma, device, local_extent);
    if (status == CP_OK)
        status = check_completions(rma, device);
    if (status == CP_OK && rma->signal.remote)
        status = check_signal(rma, device);
    /* Blocks with no gap at either end are one block. */
    if (!rma->size || (rma->local_stride == rma->size && rma->remote_stride == rma->size)) {
        rma->size *= rma->blocks;
        rma->blocks = 1;
        *extent = rma->size;
    }
    return status;
}

static cp_status fail_stale(const cp_remote *remote)
{
    return cp_fail(CP_ERR_STALE, "rank %d has freed the region", cp_remote_rank(remote));
}

static cp_status check_alignment(const cp_rma *rma)
{
    if (is_atomic(rma) && ((rma->remote->address + rma->offset) & (cp_type_size(rma->type) - 1)))
        return cp_fail(CP_ERR_ARGUMENT, "offset %" PRIu64 " is misaligned for an atomic on elements of %zu bytes",
                       rma->offset, cp_type_size(rma->type));
    return CP_OK;
}

/* Returns false, having done nothing, if the two sides may overlap. */
static bool copy_blocks_apart(char *to, size_t to_stride, const char *from, size_t from_stride, const cp_rma *rma)
{
    const size_t last = rma->blocks - 1;
    if ((uintptr_t)to - (uintptr_t)from < last * from_stride + rma->size ||
        (uintptr_t)from - (uintptr_t)to < last * to_stride + rma->size)
        return false;
    cp_copy_blocks(to, to_stride, from, from_stride, rma->size, rma->blocks);
    return true;
}

static bool copy_strided(const cp_rma *rma)
{
    char *there = rma->remote->mapped + rma->offset;
    if (rma->kind == CP_PUT)
        return copy_blocks_apart(there, rma->remote_stride, rma->source, rma->local_stride, rma);
    return rma->kind == CP_GET && copy_blocks_apart(rma->result, rma->local_stride, there, rma->remote_stride, rma);
}

cp_status cp_rma_run_direct(const cp_rma *rma)
{
    if (check_alignment(rma) != CP_OK)
        return CP_ERR_ARGUMENT;
    if (!cp_remote_is_live(rma->remote))
        return fail_stale(rma->remote);
    if (rma->blocks > 1 && rma->size && copy_strided(rma))
        return CP_OK;
    for (size_t block = 0; block < rma->blocks && rma->size; block++) {
        char *there = rma->remote->mapped + rma->offset + block * rma->remote_stride;
        const char *source = rma->source ? (const char *)rma->source + block * rma->local_stride : nullptr;
        char *result = rma->result ? (char *)rma->result + block * rma->local_stride : nullptr;
        if (rma->kind == CP_PUT && source)
            cp_move(there, source, rma->size);
        else if (rma->kind == CP_GET && result)
            cp_move(result, there, rma->size);
        else if (rma->kind == CP_ACCUMULATE)
            cp_atomic_apply(there, source, result, rma->size, rma->type, rma->op);
        else
            cp_atomic_compare_swap(there, rma->compare, source, result, rma->size);
    }
    return CP_OK;
}

cp_access_header cp_access_header_of(const cp_rma *rma)
{
    cp_access_header header = {.region = rma->remote->name, .offset = rma->offset};
    if (rma->kind == CP_COMPARE_SWAP)
        memcpy(&header.extra, rma->compare, rma->size);
    if (rma->signal.remote) {
        header.signal.region = rma->signal.remote->name;
        header.signal.offset = rma->signal.offset;
        header.signal.value = rma->signal.value;
        header.signal.op = rma->signal.op;
    }
    return header;
}

unsigned cp_access_id_of(const cp_rma *rma)
{
    unsigned id = rma->kind | (rma->result ? CP_ACCESS_FETCH : 0);
    if (is_atomic(rma))
        id |= (unsigned)rma->type << CP_ACCESS_TYPE_SHIFT;
    if (rma->kind == CP_ACCUMULATE)
        id |= (unsigned)rma->op << CP_ACCESS_OP_SHIFT;
    return id;
}

static cp_status post_write(cp_target *target, cp_record record, const void *header, size_t header_size,
                            const void *payload, size_t size, unsigned flags)
{
    cp_status status = cp_peer_ready(target->peer);
    if (status == CP_OK)
        status = cp_channel_post(target->peer, record, header, header_size, payload, size, flags);
    if (status == CP_OK)
        cp_target_note_write(target);
    return status;
}

cp_status cp_target_post(cp_target *target, cp_record record, const void *header, size_t header_size)
{
    return post_write(target, record, header, header_size, nullptr, 0, CP_MORE);
}

static cp_status post_one_record(const cp_rma *rma)
{
    const cp_access_header header = cp_access_header_of(rma);
    const cp_status status =
        post_write(rma->remote->target, cp_access_record(cp_access_id_of(rma)), &header,
                   rma->signal.remote ? sizeof header : CP_ACCESS_SHORT, rma->source, rma->size, rma->flags);
    rma->remote->device->stats.rma_emulated += status == CP_OK;
    return status;
}

/* A neighbour's put above eager_max, unless it would have to wait. */
static bool put_medium(const cp_rma *rma)
{
    cp_target *target = rma->remote->target;
    const cp_access_header header = cp_access_header_of(rma);
    if (rma->kind != CP_PUT || rma->blocks != 1 || rma->remote_completion || rma->signal.remote ||
        rma->size >= rma->remote->native_min || target->peer->obstacles ||
        !cp_peer_takes_bulk(target->peer, rma->size) ||
        !cp_put_medium(target->peer, cp_access_record(CP_ACCESS_PUT), &header, CP_ACCESS_SHORT, rma->source, rma->size,
                       rma->flags))
        return false;
    cp_target_note_write(target);
    rma->remote->device->stats.rma_emulated++;
    return true;
}

static void signal_directly(const cp_remote *remote, uint64_t offset, uint64_t value, cp_op op)
{
    cp_atomic_signal(remote->mapped + offset, value, op);
    cp_peer_notify(remote->target->peer);
}

static cp_access_header header_to_store(const cp_remote *remote, uint64_t offset, uint64_t value)
{
    return (cp_access_header){.region = remote->name, .signal = {remote->name, offset, value, CP_REPLACE}};
}

bool cp_rma_knock(const cp_remote *remote, uint64_t offset, uint64_t value)
{
    const cp_access_header header = header_to_store(remote, offset, value);
    cp_peer *peer = remote->target->peer;
    return !peer->obstacles && cp_channel_put(peer, CP_LANE_ONE_SIDED, cp_access_record(CP_ACCESS_PUT), &header,
                                              sizeof header, nullptr, 0, 0);
}

cp_status cp_rma_signal(cp_remote *remote, uint64_t offset, uint64_t value)
{
    const cp_write_counts *counts = &remote->target->emulated;
    if (remote->mapped && counts->confirmed == counts->written) {
        signal_directly(remote, offset, value, CP_REPLACE);
        return CP_OK;
    }
    const cp_access_header header = header_to_store(remote, offset, value);
    return post_write(remote->target, cp_access_record(CP_ACCESS_PUT), &header, sizeof header, nullptr, 0, 0);
}

static cp_status post_unmapped(const cp_rma *rma, size_t event_size)
{
    const cp_remote *remote = rma->remote;
    const cp_peer *peer = remote->target->peer;
    if (peer->failed)
        return cp_peer_error(peer);
    if (!rma->size && !rma->signal.remote)
        return CP_OK;
    const bool fits = rma->blocks == 1 && rma->size <= cp_min(peer->fragment_max, remote->device->messages->eager_max);
    if (fits && !rma->result && !rma->remote_completion && (is_atomic(rma) || rma->size < remote->native_min))
        return post_one_record(rma);
    if (fits && rma->result && !rma->local_completion && !rma->remote_completion && cp_brief_fetch_post(rma))
        return CP_POSTED;
    return put_medium(rma) ? CP_OK : cp_operation_start(rma, event_size);
}

static cp_status post_mapped(const cp_rma *rma)
{
    const cp_remote *signal = rma->signal.remote;
    if (signal && signal->mapped && !cp_remote_is_live(signal))
        return fail_stale(signal);
    const cp_status status = cp_rma_run_direct(rma);
    if (status != CP_OK || !signal)
        return status;
    if (signal->mapped) {
        signal_directly(signal, rma->signal.offset, rma->signal.value, rma->signal.op);
        return CP_OK;
    }
    /* If this is refused, repeating the put does no harm. */
    cp_rma rest = *rma;
    rest.size = 0;
    rest.blocks = 1;
    return post_unmapped(&rest, rma->size * rma->blocks);
}

static cp_status post_checked(const cp_rma *rma)
{
    return rma->remote->mapped ? post_mapped(rma) : post_unmapped(rma, rma->size * rma->blocks);
}

/* One task signals both, because the local one has to come first. */
typedef struct due_completions {
    cp_task task;
    cp_completion *local, *remote;
    cp_event event;
} due_completions;

static void signal_due(cp_task *task)
{
    due_completions *due = CP_CONTAINER(task, due_completions, task);
    if (due->local)
        cp_completion_signal(due->local, &due->event);
    if (due->remote)
        cp_completion_signal(due->remote, &due->event);
    free(due);
}

static CP_NOINLINE cp_status post_signalling(const cp_rma *rma)
{
    due_completions *due = malloc(sizeof *due);
    if (!due)
        return cp_fail_memory("a completion's event");
    *due = (due_completions){
        .task.run = signal_due,
        .local = rma->local_completion,
        .remote = rma->remote_completion,
        .event = {.rank = cp_remote_rank(rma->remote), .size = rma->size * rma->blocks, .context = rma->context},
    };
    cp_status status = cp_completions_expect(rma->local_completion, rma->remote_completion);
    if (status == CP_OK) {
        status = post_checked(rma);
        if (status == CP_OK) {
            cp_device_defer(rma->remote->device, &due->task);
            return CP_POSTED;
        }
        if (due->local)
            cp_completion_forget(due->local);
        if (due->remote)
            cp_completion_forget(due->remote);
    }
    free(due);
    return status;
}

cp_status cp_rma_submit(const cp_rma *rma)
{
    if (check_alignment(rma) != CP_OK)
        return CP_ERR_ARGUMENT;
    return rma->flags & CP_SIGNAL ? post_signalling(rma) : post_checked(rma);
}

static cp_status post(cp_rma *rma)
{
    if (!rma->remote)
        return cp_fail(CP_ERR_ARGUMENT, "the remote is NULL");
    cp_device *device = rma->remote->device;
    if (!device->open)
        return cp_device_enter_slowly(device);
    uint64_t extent = 0;
    cp_status status = cp_rma_prepare(rma, device, &extent);
    if (status != CP_OK)
        return status;
    if (!cp_range_fits(rma->offset, extent, rma->remote->size))
        return cp_fail(CP_ERR_ARGUMENT,
                       "%" PRIu64 " bytes at offset %" PRIu64 " overflow a region of %" PRIu64 " bytes on rank %d",
                       extent, rma->offset, rma->remote->size, cp_remote_rank(rma->remote));
    if (cp_rma_is_direct(rma))
        return cp_rma_run_direct(rma);
    status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_rma_submit(rma);
    cp_device_leave(device);
    return status;
}

cp_status cp_rma_post(const cp_rma *rma)
{
    if (!rma)
        return cp_fail(CP_ERR_ARGUMENT, "cp_rma_post needs an operation");
    cp_rma complete;
    if (CP_LIKELY(rma->struct_size == sizeof complete)) {
        complete = *rma;
        return post(&complete);
    }
    const cp_status status = cp_options_read(&complete, sizeof complete, rma, "cp_rma");
    return status == CP_OK ? post(&complete) : status;
}

CP_HOT_INLINE bool is_plain(const cp_remote *remote, uint64_t offset, const void *buffer, size_t size, unsigned flags)
{
    return remote && buffer && flags <= PLAIN_FLAGS && cp_range_fits(offset, size, remote->size) &&
           remote->device->open;
}

static CP_NOINLINE cp_status put_unmapped(cp_remote *remote, uint64_t offset, const void *source, size_t size,
                                          unsigned flags)
{
    if (is_plain(remote, offset, source, size, flags) && !remote->mapped && cp_device_enter(remote->device) == CP_OK) {
        const bool sent = cp_put_at_once(remote, offset, source, size, flags);
        cp_device_leave(remote->device);
        if (sent)
            return CP_OK;
    }
    return post(
        &(cp_rma){.kind = CP_PUT, .flags = flags, .remote = remote, .offset = offset, .source = source, .size = size});
}

cp_status cp_put(cp_remote *remote, uint64_t offset, const void *source, size_t size, unsigned flags)
{
    if (!is_plain(remote, offset, source, size, flags) || !remote->mapped || !cp_remote_is_live(remote))
        return put_unmapped(remote, offset, source, size, flags);
    cp_move(remote->mapped + offset, source, size);
    return CP_OK;
}

cp_status cp_get(cp_remote *remote, uint64_t offset, void *result, size_t size, unsigned flags)
{
    if (!is_plain(remote, offset, result, size, flags) || !remote->mapped || !cp_remote_is_live(remote))
        return post(&(cp_rma){
            .kind = CP_GET, .flags = flags, .remote = remote, .offset = offset, .result = result, .size = size});
    cp_move(result, remote->mapped + offset, size);
    return CP_OK;
}

cp_status cp_fetch_op(cp_remote *remote, uint64_t offset, const void *operand, void *result, cp_type type, cp_op op,
                      unsigned flags)
{
    const size_t size = cp_type_size(type);
    if (cp_is_word_sum(type, op) && is_plain(remote, offset, operand, size, flags) && remote->mapped &&
        (uintptr_t)(remote->mapped + offset) % sizeof(uint64_t) == 0 && cp_remote_is_live(remote)) {
        cp_atomic_add_word(remote->mapped + offset, operand, result);
        return CP_OK;
    }
    return post(&(cp_rma){.kind = CP_ACCUMULATE,
                          .flags = flags,
                          .remote = remote,
                          .offset = offset,
                          .source = operand,
                          .result = result,
                          .size = size,
                          .type = type,
                          .op = op});
}

cp_status cp_compare_swap(cp_remote *remote, uint64_t offset, const void *compare, const void *value, void *result,
                          cp_type type, unsigned flags)
{
    return post(&(cp_rma){.kind = CP_COMPARE_SWAP,
                          .flags = flags,
                          .remote = remote,
                          .offset = offset,
                          .source = value,
                          .result = result,
                          .size = cp_type_size(type),
                          .type = type,
                          .compare = compare});
}
