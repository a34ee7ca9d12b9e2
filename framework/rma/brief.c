/* Fetches that are one record and have no completion. Each needs no operation, only a note of where its answer goes.
 *
 * One is posted only while the target has no operation under way, so the answers to these come before any others. */
#include "rma/internal.h"

#include <stdlib.h>

enum { BRIEF_FETCHES_MAX = 128 };

typedef struct cp_brief_fetch {
    char *result;
    size_t size; /* Both are of what has yet to come. */
} cp_brief_fetch;

CP_HOT_INLINE bool fetch(cp_target *target, unsigned id, const cp_access_header *header, const void *operand,
                         void *result, size_t size, unsigned flags)
{
    cp_peer *peer = target->peer;
    cp_device *device = peer->device;
    const unsigned pending = target->brief.asked - target->brief.answered;
    if (peer->obstacles || target->operations.first || target->awaiting_answers.first || pending == BRIEF_FETCHES_MAX ||
        device->outstanding >= device->outstanding_max)
        return false;
    if (CP_UNLIKELY(!target->brief.ring) && !(target->brief.ring = calloc(BRIEF_FETCHES_MAX, sizeof(cp_brief_fetch))))
        return false;
    /* Where a frame costs no system call, a lone fetch travels while its caller gets to the flush. */
    if (!pending && !peer->cursor && (peer->port->transport->flags & CP_TRANSPORT_LOCAL))
        flags &= ~(unsigned)CP_MORE;
    if (!cp_channel_put(peer, CP_LANE_ONE_SIDED, cp_access_record(id), header, CP_ACCESS_MEDIUM, operand,
                        operand ? size : 0, flags))
        return false;
    target->brief.ring[target->brief.asked++ % BRIEF_FETCHES_MAX] = (cp_brief_fetch){result, size};
    target->posted++;
    peer->credit[CP_LANE_ONE_SIDED] -= (int64_t)size;
    device->stats.rma_emulated++;
    cp_device_count_outstanding(device);
    cp_flush_set_add(&device->one_sided->active, &target->entry);
    return true;
}

bool cp_get_at_once(const cp_remote *remote, uint64_t offset, void *result, size_t size, unsigned flags)
{
    const cp_access_header header = {.region = remote->name, .offset = offset, .extra = size};
    return cp_remote_takes_in_one(remote, size) &&
           fetch(remote->target, CP_ACCESS_GET | CP_ACCESS_FETCH, &header, nullptr, result, size, flags);
}

bool cp_fetch_add_at_once(const cp_remote *remote, uint64_t offset, const void *operand, void *result, unsigned flags)
{
    const cp_access_header header = {.region = remote->name, .offset = offset};
    return result && (remote->address + offset) % sizeof(uint64_t) == 0 &&
           fetch(remote->target, CP_ACCESS_FETCH_ADD, &header, operand, result, sizeof(uint64_t), flags);
}

bool cp_brief_fetch_post(const cp_rma *rma)
{
    if (rma->kind == CP_GET)
        return cp_get_at_once(rma->remote, rma->offset, rma->result, rma->size, rma->flags);
    const bool only_reads = rma->kind == CP_ACCUMULATE && rma->op == CP_NO_OP;
    cp_access_header header = cp_access_header_of(rma);
    if (only_reads)
        header.extra = rma->size;
    return rma->size <= CP_BUFFERED_FETCH_MAX &&
           fetch(rma->remote->target, cp_access_id_of(rma), &header, only_reads ? nullptr : rma->source, rma->result,
                 rma->size, rma->flags);
}

static void end_oldest(cp_target *target)
{
    target->brief.answered++;
    target->settled++;
    target->peer->device->outstanding--;
    if (CP_UNLIKELY(target->operations.first))
        cp_operations_count_settled(target);
}

cp_receipt cp_brief_fetch_answer(cp_target *target, cp_status status, const char *data, uint64_t size)
{
    cp_brief_fetch *oldest = &target->brief.ring[target->brief.answered % BRIEF_FETCHES_MAX];
    if (size > oldest->size)
        return CP_MALFORMED;
    if (CP_LIKELY(status == CP_OK))
        cp_copy(oldest->result, data, size);
    else
        cp_target_note_error(target, status);
    oldest->result += size;
    oldest->size -= size;
    if (!oldest->size)
        end_oldest(target);
    return CP_CONSUMED;
}

void cp_brief_fetches_abandon(cp_target *target)
{
    while (cp_brief_fetches_wait(target)) {
        cp_target_note_error(target, CP_ERR_PEER);
        end_oldest(target);
    }
}
