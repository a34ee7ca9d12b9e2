/* From frames to records: checks, order, and dispatch by kind. */
#include "channel/internal.h"

#include <stdlib.h>

typedef struct early_frame {
    cp_node node;
    uint32_t sequence;
    size_t size;
    alignas(8) char records[];
} early_frame;

/* Returns the bytes used. */
static CP_NOINLINE size_t read_run(cp_peer *peer, cp_record record, const char *records, size_t size)
{
    cp_run_receiver_fn *receiver = peer->port->channel->run_receivers[cp_record_kind_of(record)];
    if (!receiver)
        return 0;
    const size_t span = cp_record_span(record);
    const size_t count = receiver(peer, record, records + sizeof record, records + size - span + sizeof record);
    cp_channel_consumed(peer, record, count);
    return count * span;
}

/* Returns false if the record is malformed. */
CP_HOT_INLINE bool read_record(const cp_channel *channel, cp_peer *peer, cp_record record, const char *at)
{
    const cp_receipt receipt = channel->receivers[cp_record_kind_of(record)](peer, record, at + sizeof record);
    if (CP_LIKELY(receipt == CP_CONSUMED))
        cp_channel_consumed(peer, record, 1);
    return receipt != CP_MALFORMED;
}

static CP_NOINLINE void fail_for_malformed(cp_peer *peer)
{
    cp_peer_fail(peer, "it sent a malformed frame");
}

static CP_NOINLINE void read_several(const cp_channel *channel, cp_peer *peer, const char *records, size_t size)
{
    while (size >= sizeof(cp_record)) {
        const cp_record record = cp_record_read(records);
        const size_t span = cp_record_span(record);
        if (CP_UNLIKELY(span > size))
            break;
        if (2 * span <= size && cp_record_read(records + span) == record) {
            const size_t used = read_run(peer, record, records, size);
            records += used;
            size -= used;
            if (used)
                continue;
        }
        if (CP_UNLIKELY(!read_record(channel, peer, record, records)))
            break;
        records += span;
        size -= span;
    }
    if (CP_UNLIKELY(size))
        fail_for_malformed(peer);
}

CP_HOT_INLINE void read_records(const cp_channel *channel, cp_peer *peer, const char *records, size_t size)
{
    if (CP_UNLIKELY(peer->failed))
        return;
    peer->stats.frames_received++;
    peer->device->frames_moved++;
    if (size < sizeof(cp_record) || cp_record_span(cp_record_read(records)) != size)
        read_several(channel, peer, records, size);
    else if (CP_UNLIKELY(!read_record(channel, peer, cp_record_read(records), records)))
        fail_for_malformed(peer);
}

void cp_channel_read_records(cp_peer *peer, const char *records, size_t size)
{
    read_records(peer->port->channel, peer, records, size);
}

static void keep_early(cp_peer *peer, uint32_t sequence, const char *records, size_t size)
{
    early_frame *early = malloc(sizeof *early + size);
    if (!early) {
        cp_peer_fail(peer, "this rank ran out of memory for a frame that came early");
        return;
    }
    *early = (early_frame){.sequence = sequence, .size = size};
    memcpy(early->records, records, size);
    peer->device->stats.frames_reordered++;
    /* Most early frames are later than all that came before them. */
    cp_list *list = &peer->early_frames;
    cp_node *previous = list->first ? list->last : nullptr;
    if (previous && (int32_t)(CP_CONTAINER(previous, early_frame, node)->sequence - sequence) > 0) {
        previous = nullptr;
        for (cp_node *node = list->first; (int32_t)(CP_CONTAINER(node, early_frame, node)->sequence - sequence) < 0;
             node = node->next)
            previous = node;
    }
    cp_list_insert(list, previous, &early->node);
}

static void read_in_sequence(cp_peer *peer, uint32_t sequence, const char *records, size_t size)
{
    const int32_t lead = (int32_t)(sequence - peer->next_sequence_in);
    if (lead < 0) {
        cp_peer_fail(peer, "a frame from it came twice");
        return;
    }
    if (lead > 0) {
        keep_early(peer, sequence, records, size);
        return;
    }
    peer->next_sequence_in++;
    cp_channel_read_records(peer, records, size);
    while (peer->early_frames.first) {
        early_frame *early = CP_CONTAINER(peer->early_frames.first, early_frame, node);
        if (early->sequence != peer->next_sequence_in)
            break;
        cp_list_pop(&peer->early_frames);
        peer->next_sequence_in++;
        cp_channel_read_records(peer, early->records, early->size);
        free(early);
    }
}

void cp_early_frames_free(cp_peer *peer)
{
    for (cp_node *node; (node = cp_list_pop(&peer->early_frames));)
        free(CP_CONTAINER(node, early_frame, node));
}

/* The peer of that rank if this port is the way to it. */
static cp_peer *peer_behind(const cp_port *port, uint32_t rank)
{
    cp_peer *peer = rank < (uint32_t)port->channel->device->size ? cp_channel_peer(port->channel, (int)rank) : nullptr;
    return peer && peer->port == port ? peer : nullptr;
}

/* A lost frame would leave its sender's later frames waiting for ever. With no sender to blame, all are. */
static void blame(const cp_port *port, cp_peer *suspect, const char *reason)
{
    if (suspect) {
        cp_peer_fail(suspect, reason);
        return;
    }
    for (uint32_t rank = 0; rank < (uint32_t)port->channel->device->size; rank++) {
        cp_peer *peer = peer_behind(port, rank);
        if (peer)
            cp_peer_fail(peer, reason);
    }
}

static CP_NOINLINE void deliver_checked(const cp_port *port, int source, const char *frame, size_t size)
{
    cp_channel *channel = port->channel;
    cp_envelope envelope = {.source = UINT32_MAX};
    if (port->envelope_size && size >= sizeof envelope)
        memcpy(&envelope, frame, sizeof envelope);
    cp_peer *peer = peer_behind(port, source == CP_SOURCE_UNKNOWN ? envelope.source : (uint32_t)source);
    if (port->checksums && size >= sizeof envelope &&
        envelope.checksum != cp_frame_checksum(&(struct iovec){(void *)frame, size}, 1)) {
        blame(port, peer, "a frame failed its checksum");
        return;
    }
    if (!peer || size > CP_FRAME_MAX || (port->envelope_size && (size < sizeof envelope || envelope.size != size))) {
        blame(port, peer, "a frame was malformed");
        return;
    }
    if (peer->failed)
        return;
    if ((uintptr_t)frame % 8) {
        if (!channel->aligned_copy)
            channel->aligned_copy = malloc(CP_FRAME_MAX);
        if (!channel->aligned_copy) {
            cp_peer_fail(peer, "this rank ran out of memory for a frame");
            return;
        }
        frame = memcpy(channel->aligned_copy, frame, size);
    }
    if (port->envelope_size)
        read_in_sequence(peer, envelope.sequence, frame + sizeof envelope, size - sizeof envelope);
    else
        cp_channel_read_records(peer, frame, size);
}

void cp_channel_deliver(const cp_context *context, int source, const void *frame, size_t size)
{
    const cp_port *port = ((const cp_opened *)context)->channel;
    if (CP_LIKELY(!port->envelope_size && (uintptr_t)frame % 8 == 0))
        read_records(port->channel, cp_channel_peer(port->channel, source), frame, size);
    else
        deliver_checked(port, source, frame, size);
}
