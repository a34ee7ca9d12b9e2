/* Building frames and handing them to a link. */
#include "channel/internal.h"

#include "param/registry.h"

#include <isa-l/crc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* With more frames than this held open, new ones are not held, so that a burst to many peers takes bounded memory. */
enum { STAGED_FRAMES_MAX = 256 };

/* A burst to many peers takes a frame for each. An idle port keeps this many. */
enum { FRAMES_KEPT = 2 };

enum { PAGE = 4096 };

/* Each frame has a fixed cost, so a held one has room for several records like its first even past batch_max, and for a
 * smaller one that ends them, such as a flush. */
enum { BATCH_RECORDS_MIN = 32 };

/* Past this size a batch of them no longer makes that cost smaller. */
enum { BATCH_BYTES_MAX = 32 << 10 };

/* A record up to this size is worth building where the component wants it, even if it is held. */
enum { SMALL_RECORD = 128 };

/* Held payloads that are copied straight into a component's frame are sent once there are this many bytes of them. */
enum { BULK_FRAME = 16 << 10 };

/* A batch that fits this is one cache line in a lane. After one that does not, this many more are taken to be larger.
 */
enum { BRIEF_BATCH = 56, BATCHES_TAKEN_FOR_LARGE = 64 };

enum { LINE = 64 };

/* A frame in the channel's own memory, which may end in a piece of the user's. */
typedef struct cp_frame {
    union {
        struct {
            cp_operation operation;
            cp_node node;
            cp_chain of_port;
            cp_peer *peer;
            cp_loan *loan;
            struct iovec pieces[CP_GATHER_MAX];
            int piece_count;
            bool urgent;
            bool awaited; /* In the channel's list. */
        };
        /* A copy is slow to a place just after its source's in a page, and users' buffers often start one. It is
         * fastest between places that lie alike in a line, and a lane has its frames 8 bytes into one. */
        char skew[PAGE / 2 + 8];
    };
    char bytes[CP_FRAME_MAX];
} cp_frame;

#define FRAME_SPAN ((sizeof(cp_frame) + PAGE - 1) / PAGE * PAGE)

void cp_port_open(cp_port *port, cp_channel *channel, cp_transport *transport, const cp_component_ops *ops)
{
    const cp_params *params = channel->device->params;
    const bool network = transport->flags & CP_TRANSPORT_NETWORK;
    *port = (cp_port){
        .channel = channel,
        .transport = transport,
        .ops = ops,
        .envelope_size = network || !(transport->flags & CP_TRANSPORT_ORDERED) ? sizeof(cp_envelope) : 0,
        .checksums = network && cp_param_number(params, "crc_check"),
    };
    const size_t slots = (size_t)cp_param_number(params, "net_max_sends");
    const size_t reserved = (size_t)((double)slots * cp_param_real(params, "net_send_reserved_pct"));
    port->total_in_flight_max = slots;
    port->in_flight_max[false] = slots - cp_min(cp_max(reserved, 1), slots - 1);
    port->in_flight_max[true] = slots - 1;
}

static void deregister_frame(const cp_port *port, const cp_frame *frame)
{
    if (port->transport->flags & CP_TRANSPORT_REGISTERED)
        port->ops->window.deregister(port->transport, frame->operation.registration);
}

static void free_frame(cp_port *port, cp_frame *frame)
{
    cp_chain_remove(&frame->of_port);
    port->frame_count--;
    /* A frame lies between small blocks that last, so freeing it gives nothing back by itself. With larger pages the
     * range would be rounded up, into those blocks. */
    if (getpagesize() == PAGE)
        madvise(frame, FRAME_SPAN, MADV_DONTNEED);
    free(frame);
}

void cp_port_deregister(cp_port *port)
{
    CP_CHAIN_EACH (member, port->frames)
        deregister_frame(port, CP_CONTAINER(member, cp_frame, of_port));
}

void cp_port_free(cp_port *port)
{
    CP_CHAIN_EACH (member, port->frames)
        free_frame(port, CP_CONTAINER(member, cp_frame, of_port));
}

/* Frames that are in use now are left for a later time. */
static void shed_frames(cp_device *device)
{
    device->shed[CP_SPARE_FRAMES] = nullptr;
    for (int i = 0; i < device->channel->port_count; i++) {
        cp_port *port = &device->channel->ports[i];
        while (port->frame_count > FRAMES_KEPT && port->spare_frames.first) {
            cp_frame *frame = CP_CONTAINER(cp_list_pop(&port->spare_frames), cp_frame, node);
            deregister_frame(port, frame);
            free_frame(port, frame);
        }
        if (port->frame_count > FRAMES_KEPT)
            device->shed[CP_SPARE_FRAMES] = shed_frames;
    }
}

static void recycle(cp_frame *frame, cp_status status)
{
    if (frame->loan)
        cp_loan_release(frame->peer->device, frame->loan, status);
    cp_list_insert(&frame->peer->port->spare_frames, nullptr, &frame->node);
}

static void frame_completed(cp_operation *operation, cp_status status)
{
    cp_frame *frame = CP_CONTAINER(operation, cp_frame, operation);
    if (frame->awaited)
        cp_list_remove(&frame->peer->port->channel->awaited_frames, &frame->node);
    frame->peer->in_flight--;
    frame->peer->port->in_flight[frame->urgent]--;
    if (status != CP_OK)
        cp_peer_fail(frame->peer, cp_last_error());
    recycle(frame, status == CP_OK ? CP_OK : CP_ERR_PEER);
}

static cp_frame *new_frame(cp_port *port)
{
    cp_frame *frame = aligned_alloc(PAGE, FRAME_SPAN);
    if (!frame) {
        cp_fail_memory("a frame");
        return nullptr;
    }
    frame->operation = (cp_operation){.complete = frame_completed};
    if ((port->transport->flags & CP_TRANSPORT_REGISTERED) &&
        port->ops->window.register_memory(port->transport, frame->bytes, sizeof frame->bytes,
                                          &frame->operation.registration) != CP_OK) {
        free(frame);
        return nullptr;
    }
    cp_chain_add(&port->frames, &frame->of_port);
    if (++port->frame_count > FRAMES_KEPT)
        port->channel->device->shed[CP_SPARE_FRAMES] = shed_frames;
    return frame;
}

static cp_frame *take_frame(cp_peer *peer)
{
    cp_node *spare = cp_list_pop(&peer->port->spare_frames);
    cp_frame *frame = spare ? CP_CONTAINER(spare, cp_frame, node) : new_frame(peer->port);
    if (frame) {
        frame->peer = peer;
        frame->loan = nullptr;
        frame->piece_count = 1;
    }
    return frame;
}

static void stage(cp_frame *frame, size_t size)
{
    cp_peer *peer = frame->peer;
    peer->port->channel->staged_frames++;
    peer->staged = frame;
    peer->frame_start = frame->bytes;
    peer->cursor = frame->bytes + peer->port->envelope_size;
    peer->limit = frame->bytes + size;
}

static CP_NOINLINE bool stage_frame(cp_peer *peer, size_t size)
{
    cp_frame *frame = take_frame(peer);
    if (frame)
        stage(frame, size);
    else
        cp_peer_fail(peer, cp_last_error());
    return frame != nullptr;
}

static CP_NOINLINE void send_oldest_held(cp_device *device)
{
    CP_LIST_EACH (node, &device->unsent) {
        cp_channel_send_frame(CP_CONTAINER(node, cp_peer, unsent_node));
        if (device->channel->staged_frames < STAGED_FRAMES_MAX / 2)
            break;
    }
}

static void hold_frame(cp_peer *peer)
{
    peer->stats.batches++;
    cp_peer_mark_unsent(peer);
}

static bool expects_brief_batch(cp_peer *peer, size_t span, bool overflowed)
{
    if (overflowed)
        peer->large_batches_expected = BATCHES_TAKEN_FOR_LARGE;
    else if (peer->large_batches_expected)
        peer->large_batches_expected--;
    return !peer->large_batches_expected && span < BRIEF_BATCH;
}

bool cp_channel_open_frame(cp_peer *peer, size_t span, bool hold)
{
    const bool overflowed = peer->cursor;
    if (overflowed)
        cp_channel_send_frame(peer);
    if (CP_UNLIKELY(peer->refused || peer->failed))
        return false;
    const size_t envelope_size = peer->port->envelope_size;
    size_t size = envelope_size + span;
    bool may_borrow = true;
    if (hold) {
        /* Taking the device's lock waits for the last frame's stores, so there frames are fewer and larger. */
        const size_t records = peer->device->shared ? 2 * BATCH_RECORDS_MIN : BATCH_RECORDS_MIN;
        const size_t most = cp_min(cp_max(BATCH_BYTES_MAX, size), peer->link->frame_max);
        size = cp_max(cp_min(envelope_size + (records + 1) * span - 8, most), peer->link->batch_max);
        hold_frame(peer);
        /* Each write to memory that another core has read waits for that core, so a batch is built apart and goes in
         * one copy. But what a handler sends is more often one small answer, and a put is often alone with its flush.
         */
        may_borrow = peer->device->dispatching && span <= SMALL_RECORD;
        if (!may_borrow && expects_brief_batch(peer, span, overflowed) &&
            cp_channel_borrow_frame(peer, envelope_size + BRIEF_BATCH))
            return true;
    }
    if (may_borrow && cp_channel_borrow_frame(peer, size))
        return true;
    if (CP_UNLIKELY(peer->port->channel->staged_frames >= STAGED_FRAMES_MAX))
        send_oldest_held(peer->device);
    return stage_frame(peer, size);
}

bool cp_channel_put_bulk(cp_peer *peer, cp_record record, const void *header, const void *payload, bool hold)
{
    const unsigned lane = cp_record_lane(record);
    const size_t span = cp_record_span(record), size = cp_record_size(record), filled_span = span + LINE - 8;
    const size_t envelope_size = peer->port->envelope_size, frame_room = peer->link->frame_max - envelope_size;
    if (peer->credit[lane] <= 0 || filled_span > frame_room)
        return false;
    if (peer->staged || !cp_channel_has_room(peer, filled_span)) {
        cp_channel_send_frame(peer);
        const size_t wanted = hold && size < BULK_FRAME ? (BULK_FRAME + size - 1) / size * filled_span : filled_span;
        if (peer->refused || peer->failed || !cp_channel_borrow_frame(peer, envelope_size + cp_min(wanted, frame_room)))
            return false;
        if (hold)
            hold_frame(peer);
    }
    /* A copy is fastest between places that lie alike in a line. */
    const uintptr_t unfilled = (uintptr_t)peer->cursor + sizeof record + cp_record_payload_offset(record);
    const size_t gap = ((uintptr_t)payload - unfilled) & (LINE - 8);
    /* Filler and padding keep their old bytes. The receiver can read those anyway, and each store waits for its core.
     */
    if (gap)
        cp_record_write(peer->cursor, cp_filler(gap), nullptr, 0, nullptr, 0);
    cp_record_write(peer->cursor + gap, record, header, cp_record_header_size(record), nullptr, 0);
    cp_copy(peer->cursor + gap + sizeof record + cp_record_payload_offset(record), payload, size);
    peer->cursor += gap + span;
    peer->credit[lane] -= (int64_t)(span + CP_RECORD_CHARGE);
    if (!hold || !cp_channel_has_room(peer, filled_span))
        cp_channel_send_frame(peer);
    return true;
}

uint32_t cp_frame_checksum(const struct iovec *pieces, int count)
{
    uint32_t checksum = UINT32_MAX;
    size_t skipped = sizeof checksum;
    for (int i = 0; i < count; i++, skipped = 0)
        checksum =
            crc32_iscsi((unsigned char *)pieces[i].iov_base + skipped, (int)(pieces[i].iov_len - skipped), checksum);
    return ~checksum;
}

static CP_NOINLINE void seal(cp_peer *peer, const struct iovec *pieces, int count)
{
    cp_envelope *envelope = pieces[0].iov_base;
    *envelope = (cp_envelope){.source = (uint32_t)peer->device->rank, .sequence = peer->next_sequence_out++};
    for (int i = 0; i < count; i++)
        envelope->size += (uint32_t)pieces[i].iov_len;
    if (peer->port->checksums)
        envelope->checksum = cp_frame_checksum(pieces, count);
}

/* Whether the frame, or the backlog behind it, holds a record of that lane or a higher one. */
static bool holds_lane(const cp_peer *peer, const cp_frame *frame, unsigned lowest_lane)
{
    for (size_t at = peer->port->envelope_size; frame && at < frame->pieces[0].iov_len;) {
        const cp_record record = cp_record_read(frame->bytes + at);
        if (cp_record_lane(record) >= lowest_lane)
            return true;
        at += cp_record_span(record);
    }
    CP_LIST_EACH (node, &peer->flows) {
        const cp_flow *flow = CP_CONTAINER(node, cp_flow, node);
        if (flow->lane >= lowest_lane && flow->sources.first)
            return true;
    }
    return false;
}

bool cp_peer_has_queued(const cp_peer *peer, unsigned lowest_lane)
{
    return !peer->failed && holds_lane(peer, peer->refused, lowest_lane);
}

bool cp_peer_has_awaited_frames(const cp_peer *peer)
{
    CP_LIST_EACH (node, &peer->device->channel->awaited_frames)
        if (CP_CONTAINER(node, cp_frame, node)->peer == peer)
            return true;
    return false;
}

bool cp_channel_has_awaited_frames(const cp_channel *channel, bool with_news)
{
    CP_LIST_EACH (node, &channel->awaited_frames) {
        const cp_peer *peer = CP_CONTAINER(node, cp_frame, node)->peer;
        if (!peer->failed && (with_news || !peer->needs_no_step))
            return true;
    }
    return false;
}

/* A peer's share shrinks with the free slots, so that peers that take nothing do not use them all up. */
static bool has_slot(const cp_peer *peer, bool urgent)
{
    const cp_port *port = peer->port;
    const size_t free_slots = cp_min(port->in_flight_max[urgent] - port->in_flight[urgent],
                                     port->total_in_flight_max - port->in_flight[false] - port->in_flight[true]);
    return urgent ? free_slots > 0 : free_slots > 2 * peer->in_flight;
}

static bool offer(cp_peer *peer, cp_frame *frame)
{
    cp_port *port = peer->port;
    cp_stats *stats = &peer->device->stats;
    frame->urgent = false;
    if (!has_slot(peer, false)) {
        frame->urgent = true;
        if (!has_slot(peer, true) || !holds_lane(peer, frame, CP_LANE_USER + 1))
            return false;
    }
    const cp_status status = peer->ops->send(peer->link, frame->pieces, frame->piece_count, &frame->operation);
    if (status == CP_RETRY)
        return false;
    cp_peer_count_frame(peer);
    if (status == CP_POSTED) {
        frame->awaited = port->channel->in_collective && holds_lane(peer, frame, CP_LANE_COLLECTIVE);
        if (frame->awaited)
            cp_list_push(&port->channel->awaited_frames, &frame->node);
        peer->in_flight++;
        port->in_flight[frame->urgent]++;
        cp_stat_raise(&stats->frames_in_flight_peak, port->in_flight[false] + port->in_flight[true]);
        if (!peer->device->dispatching)
            cp_device_rouse(peer->device);
        return true;
    }
    if (status != CP_OK)
        cp_peer_fail(peer, cp_last_error());
    recycle(frame, status == CP_OK ? CP_OK : CP_ERR_PEER);
    return true;
}

static CP_NOINLINE void send_staged(cp_peer *peer, size_t size)
{
    cp_frame *frame = peer->staged;
    peer->staged = nullptr;
    peer->port->channel->staged_frames--;
    frame->pieces[0] = (struct iovec){frame->bytes, size};
    if (peer->port->envelope_size)
        seal(peer, frame->pieces, frame->piece_count);
    if (offer(peer, frame))
        return;
    peer->refused = frame;
    peer->obstacles++;
    peer->device->stats.frames_refused++;
    cp_peer_mark_unsent(peer);
    cp_device_rouse(peer->device);
}

void cp_channel_send_frame(cp_peer *peer)
{
    if (!peer->cursor)
        return;
    const size_t size = (size_t)(peer->cursor - peer->frame_start);
    peer->cursor = peer->limit = nullptr;
    if (peer->staged) {
        send_staged(peer, size);
        return;
    }
    if (CP_UNLIKELY(peer->port->envelope_size))
        seal(peer, &(struct iovec){peer->frame_start, size}, 1);
    cp_peer_count_frame(peer);
    peer->ops->commit(peer->link, size);
}

bool cp_frame_resend(cp_peer *peer)
{
    if (!offer(peer, peer->refused))
        return false;
    peer->refused = nullptr;
    peer->obstacles--;
    return true;
}

/* Ends a staged frame with a payload that stays where it is. Records already in the frame ride along. */
static bool emit_gathered(cp_peer *peer, cp_record record, const void *header, const void *payload, cp_loan *loan)
{
    static const char padding[8];
    const unsigned lane = cp_record_lane(record);
    const size_t size = cp_record_size(record);
    const size_t span = cp_record_span(record);
    if (peer->credit[lane] <= 0)
        return false;
    if (peer->cursor && (!peer->staged || peer->staged->loan ||
                         (size_t)(peer->cursor - peer->frame_start) + span > peer->link->frame_max))
        cp_channel_send_frame(peer);
    if (peer->refused || peer->failed || (!peer->cursor && !stage_frame(peer, peer->link->frame_max)))
        return false;
    cp_frame *frame = peer->staged;
    cp_record_write(peer->cursor, record, header, cp_record_header_size(record), nullptr, 0);
    peer->cursor += span - cp_align8(size);
    peer->credit[lane] -= (int64_t)(span + CP_RECORD_CHARGE);
    frame->pieces[frame->piece_count++] = (struct iovec){(void *)payload, size};
    if (size % 8)
        frame->pieces[frame->piece_count++] = (struct iovec){(void *)padding, 8 - size % 8};
    frame->loan = loan;
    loan->holders++;
    cp_channel_send_frame(peer);
    return true;
}

bool cp_channel_emit(cp_peer *peer, cp_record record, const void *header, size_t header_size, const void *payload,
                     size_t size, cp_loan *loan)
{
    const cp_record sized = cp_record_sized(record, header_size, size);
    if (size && size >= peer->link->gather_min && !(peer->port->transport->flags & CP_TRANSPORT_REGISTERED))
        return (cp_peer_takes_bulk(peer, size) && cp_channel_put_bulk(peer, sized, header, payload, true)) ||
               emit_gathered(peer, sized, header, payload, loan);
    return cp_channel_put(peer, cp_record_lane(record), record, header, header_size, payload, size, CP_MORE);
}

char *cp_channel_emit_head(cp_peer *peer, cp_record sized, const void *header)
{
    char *room = cp_channel_claim(peer, cp_record_lane(sized), cp_record_span(sized), false);
    return room ? cp_record_begin(room, sized, header, cp_record_header_size(sized)) : nullptr;
}

cp_loan *cp_channel_watch_frame(cp_peer *peer, cp_loan *loan)
{
    if (!peer->staged)
        return nullptr;
    cp_loan *earlier = peer->staged->loan;
    peer->staged->loan = loan;
    loan->holders++;
    return earlier;
}

cp_frame *cp_channel_lend_frame(cp_peer *peer, char **body)
{
    const cp_port *port = peer->port;
    uint64_t *lent = &peer->device->stats.borrowed_frames;
    cp_frame *frame = (port->transport->flags & CP_TRANSPORT_NETWORK) && *lent < port->total_in_flight_max
                          ? take_frame(peer)
                          : nullptr;
    if (frame) {
        ++*lent;
        *body = frame->bytes + port->envelope_size + sizeof(cp_record);
    }
    return frame;
}

void cp_channel_return_frame(cp_frame *frame)
{
    frame->peer->device->stats.borrowed_frames--;
    recycle(frame, CP_OK);
}

bool cp_channel_send_lent(cp_frame *frame, cp_record record)
{
    cp_peer *peer = frame->peer;
    const unsigned lane = cp_record_lane(record);
    if (!peer->obstacles)
        cp_channel_send_frame(peer);
    if (peer->obstacles || peer->credit[lane] <= 0)
        return false;
    peer->device->stats.borrowed_frames--;
    stage(frame, sizeof frame->bytes);
    char *body = mempcpy(peer->cursor, &record, sizeof record);
    char *payload = body + cp_record_payload_offset(record);
    const size_t size = cp_record_size(record);
    memset(body + cp_record_header_size(record), 0, cp_record_payload_offset(record) - cp_record_header_size(record));
    memset(payload + size, 0, cp_align8(size) - size);
    peer->cursor += cp_record_span(record);
    peer->credit[lane] -= (int64_t)(cp_record_span(record) + CP_RECORD_CHARGE);
    cp_channel_send_frame(peer);
    return true;
}

void cp_frames_abandon(cp_peer *peer)
{
    if (peer->staged) {
        peer->port->channel->staged_frames--;
        recycle(peer->staged, CP_ERR_PEER);
    } else if (peer->cursor) {
        peer->ops->commit(peer->link, 0);
    }
    if (peer->refused)
        recycle(peer->refused, CP_ERR_PEER);
    peer->staged = peer->refused = nullptr;
    peer->cursor = peer->limit = nullptr;
}
