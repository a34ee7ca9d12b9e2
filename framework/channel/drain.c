/* Getting the last frames out before the links go. */
#include "channel/internal.h"

#include <stdlib.h>

/* The id of a farewell. */
enum { AFTER_FAILURE, AFTER_MEETING };

typedef struct cp_link_flush {
    cp_operation operation;
    enum { FLUSH_WANTED, FLUSH_PENDING, FLUSH_DONE } state;
} cp_link_flush;

static bool is_empty(const cp_peer *peer)
{
    return !peer->link || (!peer->obstacles && !peer->cursor && !peer->in_flight);
}

static void link_flushed(cp_operation *operation, cp_status)
{
    CP_CONTAINER(operation, cp_link_flush, operation)->state = FLUSH_DONE;
}

static bool is_flushed(cp_peer *peer)
{
    if (!peer->link || !peer->ops->flush)
        return true;
    if (!peer->last_flush)
        peer->last_flush = calloc(1, sizeof *peer->last_flush);
    cp_link_flush *flush = peer->last_flush;
    if (!flush)
        return true;
    if (flush->state == FLUSH_WANTED) {
        flush->operation.complete = link_flushed;
        const cp_status status = peer->ops->flush(peer->link, &flush->operation);
        if (status != CP_RETRY)
            flush->state = status == CP_POSTED ? FLUSH_PENDING : FLUSH_DONE;
    }
    return flush->state == FLUSH_DONE;
}

static bool all_drained(void *arg)
{
    const cp_channel *channel = arg;
    bool drained = true;
    CP_LIST_EACH (node, &channel->touched) {
        cp_peer *peer = CP_CONTAINER(node, cp_peer, node);
        if (!peer->failed && !(is_empty(peer) && is_flushed(peer)))
            drained = false;
    }
    return drained;
}

bool cp_channel_drain(cp_device *device, int64_t deadline)
{
    CP_LIST_EACH (node, &device->channel->touched) {
        cp_link_flush *flush = CP_CONTAINER(node, cp_peer, node)->last_flush;
        if (flush && flush->state == FLUSH_DONE)
            flush->state = FLUSH_WANTED;
    }
    return cp_device_wait(device, all_drained, device->channel, deadline, CP_AWAIT("its last frames to leave"));
}

void cp_channel_report_meeting(cp_device *device)
{
    device->channel->all_have_met = true;
    CP_LIST_EACH (node, &device->channel->touched) {
        cp_peer *peer = CP_CONTAINER(node, cp_peer, node);
        if (peer->link && !peer->failed && peer->rank != device->rank)
            cp_channel_control(peer, CP_RECORD_FAREWELL, AFTER_MEETING, nullptr, 0);
    }
}

cp_receipt cp_farewell_receive(cp_peer *peer, cp_record record, const char *body)
{
    if (cp_record_id(record) == AFTER_MEETING) {
        /* A rank may notice the exit of one to which it has no link. */
        if (!peer->port->channel->all_have_met)
            cp_channel_report_meeting(peer->device);
        return CP_CONSUMED;
    }
    if (cp_record_header_size(record) != sizeof peer->blamed)
        return CP_MALFORMED;
    memcpy(&peer->blamed, body, sizeof peer->blamed);
    peer->heard_farewell = true;
    peer->port->channel->farewells++;
    return CP_CONSUMED;
}

/* An offer does not hold back the farewell, since only a rank that closes is sure to take or decline it. */
static bool has_payloads_under_way(const cp_peer *peer)
{
    return peer->tagged_sends || peer->announced.first || peer->tagged_receives.first || peer->tagged_landing.first;
}

static bool all_parted(void *arg)
{
    const cp_channel *channel = arg;
    bool parted = true;
    CP_LIST_EACH (node, &channel->touched) {
        cp_peer *peer = CP_CONTAINER(node, cp_peer, node);
        if (peer->failed)
            continue;
        if (!peer->said_farewell && is_empty(peer) && !peer->announced.first) {
            peer->said_farewell = true;
            cp_channel_control(peer, CP_RECORD_FAREWELL, AFTER_FAILURE, &channel->blamed, sizeof channel->blamed);
        }
        if (!peer->said_farewell || !peer->heard_farewell || has_payloads_under_way(peer))
            parted = false;
    }
    return parted;
}

void cp_channel_start_parting(cp_device *device, int blamed)
{
    device->channel->blamed = blamed;
    for (int rank = 0; rank < device->size; rank++)
        cp_channel_peer(device->channel, rank);
    all_parted(device->channel);
}

void cp_channel_part(cp_device *device, int64_t deadline)
{
    cp_device_wait(device, all_parted, device->channel, deadline, CP_AWAIT("the other survivors to close the device"));
    cp_channel_drain(device, deadline);
}
