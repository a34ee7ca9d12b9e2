/* The target's side of ACCESS records: checking, executing and answering them. */
#include "rma/internal.h"

#include "util/reduce.h"

#include <stdckdint.h>

static void answer(cp_peer *peer, unsigned id, uint64_t count, const void *data, size_t size)
{
    if (cp_peer_ready(peer) == CP_OK && cp_channel_post(peer, cp_record_make(CP_RECORD_ANSWER, CP_LANE_EXPRESS, id),
                                                        &count, id ? sizeof count : 0, data, size, 0) != CP_OK)
        cp_peer_fail(peer, cp_last_error());
}

static char *locate(const cp_device *device, uint64_t name, uint64_t offset, uint64_t size, size_t alignment)
{
    const cp_region *region = cp_region_named(device->memory, name);
    char *there = region ? cp_region_at(region, offset, size) : nullptr;
    return (uintptr_t)there & (alignment - 1) ? nullptr : there;
}

static bool count_outcome(cp_device *device, bool served)
{
    device->stats.rma_served += served;
    device->stats.rma_refused += !served;
    return served;
}

static void conclude_write(cp_peer *peer, unsigned id, bool served)
{
    peer->write_refused |= !count_outcome(peer->device, served);
    if (id & CP_ACCESS_REPORT)
        answer(peer, served ? 0 : CP_ANSWER_REFUSED, 0, nullptr, 0);
}

/* `data` is NULL to refuse. The link back may have smaller frames than the one that asked. */
static void conclude_fetch(cp_peer *peer, const char *data, size_t size)
{
    if (count_outcome(peer->device, data != nullptr))
        for (size_t at = 0; at < size; at += peer->fragment_max)
            answer(peer, 0, 0, data + at, cp_min(size - at, peer->fragment_max));
    else
        answer(peer, CP_ANSWER_REFUSED, size, nullptr, 0);
    peer->until_return[CP_LANE_ONE_SIDED] -= (int64_t)size;
}

static bool put(const cp_device *device, const cp_access_header *header, const char *data, size_t size)
{
    char *there = size ? locate(device, header->region, header->offset, size, 1) : nullptr;
    char *word = header->signal.region
                     ? locate(device, header->signal.region, header->signal.offset, sizeof(uint64_t), sizeof(uint64_t))
                     : nullptr;
    if ((size && !there) || (header->signal.region && !word))
        return false;
    if (there)
        cp_copy(there, data, size);
    if (word)
        cp_atomic_signal(word, header->signal.value, (cp_op)header->signal.op);
    return true;
}

static CP_NOINLINE cp_receipt serve_atomic(cp_peer *peer, unsigned id, const cp_access_header *header, const char *data,
                                           uint64_t size)
{
    const bool swaps = (id & CP_ACCESS_KIND_MASK) == CP_ACCESS_COMPARE_SWAP;
    const bool fetches = id & CP_ACCESS_FETCH;
    const cp_type type = (cp_type)(id >> CP_ACCESS_TYPE_SHIFT & 15);
    const cp_op op = (cp_op)(id >> CP_ACCESS_OP_SHIFT);
    const size_t width = cp_type_size(type);
    if (op == CP_NO_OP)
        size = header->extra;
    if (cp_reduce_check(type, op, CP_NO_OP) != CP_OK || !size || (size & (width - 1)) ||
        (swaps && (size != width || !fetches || op == CP_NO_OP)) ||
        ((fetches || op == CP_NO_OP) && size > CP_BUFFERED_FETCH_MAX))
        return CP_MALFORMED;
    char old[CP_BUFFERED_FETCH_MAX];
    char *there = locate(peer->device, header->region, header->offset, size, width);
    if (there && swaps)
        cp_atomic_compare_swap(there, (const char *)&header->extra, data, old, size);
    else if (there)
        cp_atomic_apply(there, data, fetches ? old : nullptr, size, type, op);
    if (fetches)
        conclude_fetch(peer, there ? old : nullptr, size);
    else
        conclude_write(peer, id, there != nullptr);
    return CP_CONSUMED;
}

static CP_NOINLINE cp_receipt serve_blocks(cp_peer *peer, cp_record record, const char *body)
{
    const bool fetches = cp_record_id(record) & CP_ACCESS_FETCH;
    cp_blocks_header header;
    if (cp_record_header_size(record) != sizeof header)
        return CP_MALFORMED;
    memcpy(&header, body, sizeof header);
    const uint64_t size = (uint64_t)header.size * header.count;
    if (!size || size > CP_BUFFERED_FETCH_MAX || cp_record_size(record) != (fetches ? 0 : size))
        return CP_MALFORMED;
    char packed[CP_BUFFERED_FETCH_MAX];
    bool served = true;
    /* A dynamic window may have holes between the blocks, so each is looked up unless all lie in one range. */
    uint64_t extent;
    char *all = ckd_mul(&extent, header.stride, header.count - 1) || extent > PTRDIFF_MAX
                    ? nullptr
                    : locate(peer->device, header.region, header.offset, extent + header.size, 1);
    for (size_t block = 0; block < header.count; block++) {
        char *there = all ? all + block * header.stride
                          : locate(peer->device, header.region, header.offset + block * header.stride, header.size, 1);
        served = served && there;
        if (there && fetches)
            cp_copy(packed + block * header.size, there, header.size);
        else if (there)
            cp_copy(there, body + sizeof header + block * header.size, header.size);
    }
    if (fetches)
        conclude_fetch(peer, served ? packed : nullptr, size);
    else
        conclude_write(peer, 0, served);
    return CP_CONSUMED;
}

/* The origin waits for this answer, so it is not held for others. */
static cp_receipt serve_flush(cp_peer *peer, uint64_t count)
{
    const unsigned id = CP_ANSWER_FLUSHED | (peer->write_refused ? CP_ANSWER_REFUSED : 0);
    peer->write_refused = false;
    /* The origin may tell a third rank, which may read the memory through a mapping. */
    atomic_thread_fence(memory_order_release);
    if (!cp_channel_put_alone(peer, CP_LANE_EXPRESS, cp_record_make(CP_RECORD_ANSWER, CP_LANE_EXPRESS, id), &count,
                              sizeof count, nullptr, 0))
        answer(peer, id, count, nullptr, 0);
    return CP_CONSUMED;
}

static cp_receipt serve_large_get(cp_peer *peer, const cp_access_header *header)
{
    if (!header->extra)
        return CP_MALFORMED;
    const char *there = locate(peer->device, header->region, header->offset, header->extra, 1);
    count_outcome(peer->device, there != nullptr);
    cp_large_serve_get(peer, cp_region_named(peer->device->memory, header->region), there, header->extra);
    return CP_CONSUMED;
}

static CP_NOINLINE cp_receipt serve(cp_peer *peer, cp_record record, const char *body)
{
    const unsigned id = cp_record_id(record);
    const size_t header_size = cp_record_header_size(record);
    const char *data = body + cp_record_payload_offset(record);
    cp_access_header header = {};
    if (header_size > sizeof header || cp_record_lane(record) != CP_LANE_ONE_SIDED)
        return CP_MALFORMED;
    cp_copy(&header, body, header_size);
    const cp_access_kind kind = (cp_access_kind)(id & CP_ACCESS_KIND_MASK);
    /* Answers are measured against the link. */
    if (kind != CP_ACCESS_PUT && cp_peer_ready(peer) != CP_OK)
        return CP_CONSUMED;
    switch (kind) {
    case CP_ACCESS_PUT:
        conclude_write(peer, id, put(peer->device, &header, data, cp_record_size(record)));
        return CP_CONSUMED;
    case CP_ACCESS_GET:
        if (!header.extra || header.extra > CP_FRAME_MAX)
            return CP_MALFORMED;
        conclude_fetch(peer, locate(peer->device, header.region, header.offset, header.extra, 1), header.extra);
        return CP_CONSUMED;
    case CP_ACCESS_ACCUMULATE:
    case CP_ACCESS_COMPARE_SWAP:
        return serve_atomic(peer, id, &header, data, cp_record_size(record));
    case CP_ACCESS_BLOCKS:
        return serve_blocks(peer, record, body);
    case CP_ACCESS_LARGE_GET:
        return serve_large_get(peer, &header);
    case CP_ACCESS_FLUSH:
        return serve_flush(peer, header.region);
    }
    return CP_MALFORMED;
}

/* The commonest records have short ways, which leave whatever is wrong to the general one. */
CP_HOT_INLINE bool has_head(cp_record record, unsigned id, size_t header_size, size_t size)
{
    return record == cp_record_sized(cp_access_record(id), header_size, size);
}

CP_HOT_INLINE uint64_t word_at(const char *body, size_t offset)
{
    uint64_t word;
    memcpy(&word, body + offset, sizeof word);
    return word;
}

#define WORD_PUT cp_record_sized(cp_access_record(CP_ACCESS_PUT), CP_ACCESS_SHORT, sizeof(uint64_t))

static bool is_plain_put(cp_record record)
{
    return cp_record_size(record) && has_head(record, CP_ACCESS_PUT, CP_ACCESS_SHORT, cp_record_size(record));
}

CP_HOT_INLINE size_t serve_plain_puts(cp_peer *peer, cp_record record, const char *body, const char *last_body)
{
    const uint64_t name = is_plain_put(record) ? word_at(body, offsetof(cp_access_header, region)) : 0;
    const cp_region *region = cp_region_named(peer->device->memory, name);
    size_t done = 0;
    for (;
         region && cp_run_reaches(record, body, last_body) && word_at(body, offsetof(cp_access_header, region)) == name;
         done++) {
        char *there = cp_region_at(region, word_at(body, offsetof(cp_access_header, offset)), cp_record_size(record));
        if (CP_UNLIKELY(!there))
            break;
        cp_copy(there, body + CP_ACCESS_SHORT, cp_record_size(record));
        body += cp_record_span(record);
    }
    peer->device->stats.rma_served += done;
    return done;
}

size_t cp_access_receive_run(cp_peer *peer, cp_record record, const char *body, const char *last_body)
{
    return record == WORD_PUT ? serve_plain_puts(peer, WORD_PUT, body, last_body)
                              : serve_plain_puts(peer, record, body, last_body);
}

static CP_NOINLINE cp_receipt serve_word_fetch(cp_peer *peer, cp_record record, const char *body, bool adds)
{
    char *there =
        locate(peer->device, word_at(body, offsetof(cp_access_header, region)),
               word_at(body, offsetof(cp_access_header, offset)), sizeof(uint64_t), adds ? sizeof(uint64_t) : 1);
    if (CP_UNLIKELY(!there || peer->obstacles))
        return serve(peer, record, body);
    uint64_t word;
    if (adds)
        cp_atomic_add_word(there, body + CP_ACCESS_MEDIUM, &word);
    else
        memcpy(&word, there, sizeof word);
    conclude_fetch(peer, (const char *)&word, sizeof word);
    return CP_CONSUMED;
}

cp_receipt cp_access_receive(cp_peer *peer, cp_record record, const char *body)
{
    if (is_plain_put(record) && CP_LIKELY(cp_access_receive_run(peer, record, body, body)))
        return CP_CONSUMED;
    if (has_head(record, CP_ACCESS_FLUSH, sizeof(uint64_t), 0))
        return serve_flush(peer, word_at(body, 0));
    const bool adds = has_head(record, CP_ACCESS_FETCH_ADD, CP_ACCESS_MEDIUM, sizeof(uint64_t));
    if (adds || (has_head(record, CP_ACCESS_GET | CP_ACCESS_FETCH, CP_ACCESS_MEDIUM, 0) &&
                 word_at(body, offsetof(cp_access_header, extra)) == sizeof(uint64_t)))
        return serve_word_fetch(peer, record, body, adds);
    return serve(peer, record, body);
}
