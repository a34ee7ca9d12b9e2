/* What could not leave at once: its queues, their bounds, and the order in which they empty. */
#include "channel/internal.h"

#include "util/pages.h"

#include <stdlib.h>

enum { PACKET_MIN = 256, PACKET_MAX = 32 << 10 };

/* Copies of consecutive records. */
typedef struct packet {
    cp_source source;
    cp_flow *flow;
    size_t emitted, used, capacity;
    alignas(8) char bytes[];
} packet;

typedef struct room_wait {
    const cp_peer *peer;
    const cp_flow *flow;
} room_wait;

/* Traffic of the lanes below priority 0 takes turns with it rather than starving. */
static unsigned precedence(const cp_flow *flow)
{
    return flow->lane < CP_LANE_USER ? CP_LANE_USER : flow->lane;
}

/* Behind all flows of the same precedence. */
static void insert_flow(cp_peer *peer, cp_flow *flow)
{
    cp_node *previous = nullptr;
    CP_LIST_EACH (node, &peer->flows) {
        if (precedence(CP_CONTAINER(node, cp_flow, node)) < precedence(flow))
            break;
        previous = node;
    }
    cp_list_insert(&peer->flows, previous, &flow->node);
}

cp_flow *cp_channel_flow(cp_peer *peer, unsigned lane, unsigned endpoint)
{
    /* One express queue, so that credit goes back only after the replies that it paid for. */
    if (lane == CP_LANE_EXPRESS)
        endpoint = CP_NO_ENDPOINT;
    CP_LIST_EACH (node, &peer->flows) {
        cp_flow *flow = CP_CONTAINER(node, cp_flow, node);
        if (flow->lane == lane && flow->endpoint == endpoint)
            return flow;
    }
    cp_flow *flow = cp_lines_allocate(sizeof *flow);
    if (flow) {
        *flow = (cp_flow){.lane = lane, .endpoint = endpoint};
        insert_flow(peer, flow);
    }
    return flow;
}

void cp_channel_charge(cp_peer *peer, cp_flow *flow, size_t bytes)
{
    flow->bytes += bytes;
    cp_stat_raise(&peer->device->stats.backlog_bytes_peak, flow->bytes);
}

static bool has_room(void *arg)
{
    const room_wait *wait = arg;
    return wait->flow->bytes < wait->peer->port->channel->backlog_max || wait->peer->failed;
}

static cp_status refuse(cp_peer *peer)
{
    peer->stats.retries++;
    return CP_RETRY;
}

cp_status cp_channel_admit(cp_peer *peer, cp_flow *flow, unsigned flags)
{
    const cp_channel *channel = peer->port->channel;
    if (flow->lane == CP_LANE_EXPRESS || (flags & CP_POST_ADMITTED))
        return CP_OK;
    room_wait wait = {peer, flow};
    if ((flags & CP_TRY) && !(cp_flow_is_clear(peer, flow) && has_room(&wait)))
        return refuse(peer);
    if (cp_in_callback() && flow->bytes < channel->backlog_max + channel->handler_backlog_max)
        return CP_OK;
    if (cp_in_callback())
        return cp_fail(refuse(peer), "posts from handlers have filled the backlog to rank %d by handler_backlog_max",
                       peer->rank);
    /* Credit comes only through a poll, which a loop of sends would otherwise not reach before the backlog is full. */
    if (!cp_flow_is_clear(peer, flow) && !((flags & CP_MORE) && flow->sources.first)) {
        cp_device_poll(peer->device);
        cp_device_rouse(peer->device);
    }
    if (!has_room(&wait))
        cp_device_wait(peer->device, has_room, &wait, INT64_MAX,
                       CP_AWAIT_RANK(peer->rank, "to take from a backlog that has reached backlog_max"));
    return peer->failed ? cp_peer_error(peer) : CP_OK;
}

static bool is_under_limit(void *arg)
{
    const cp_device *device = arg;
    return device->outstanding < device->outstanding_max;
}

cp_status cp_channel_admit_operation(cp_peer *peer, cp_flow *flow, unsigned flags)
{
    for (;;) {
        const cp_status status = cp_channel_admit(peer, flow, flags);
        if (status != CP_OK || is_under_limit(peer->device) || flow->lane >= CP_LANE_COLLECTIVE ||
            (flags & CP_POST_ADMITTED))
            return status;
        if ((flags & CP_TRY) || cp_in_callback())
            return cp_fail(refuse(peer), "the device has outstanding_reqs_limit operations pending");
        cp_device_wait(peer->device, is_under_limit, peer->device, INT64_MAX,
                       CP_AWAIT("one of outstanding_reqs_limit operations to end"));
        if (peer->failed)
            return cp_peer_error(peer);
    }
}

static void enqueue(cp_peer *peer, cp_flow *flow, cp_source *source)
{
    cp_list_push(&flow->sources, &source->node);
    peer->obstacles++;
    cp_peer_mark_unsent(peer);
    cp_device_rouse(peer->device);
}

void cp_channel_submit(cp_peer *peer, cp_flow *flow, cp_source *source, unsigned flags)
{
    if (!flow->sources.first && source->emit(source, peer)) {
        source->retire(source, peer, CP_OK);
    } else {
        peer->device->stats.backlog_entries++;
        enqueue(peer, flow, source);
    }
    if (!cp_peer_holds(peer, flags))
        cp_channel_send_frame(peer);
}

static bool emit_packet(cp_source *source, cp_peer *peer)
{
    packet *queued = CP_CONTAINER(source, packet, source);
    while (queued->emitted < queued->used) {
        const char *bytes = queued->bytes + queued->emitted;
        const size_t span = cp_record_span(cp_record_read(bytes));
        char *room = cp_channel_claim(peer, queued->flow->lane, span, true);
        if (!room)
            return false;
        cp_copy(room, bytes, span);
        queued->emitted += span;
    }
    return true;
}

static void retire_packet(cp_source *source, cp_peer *peer, cp_status)
{
    packet *queued = CP_CONTAINER(source, packet, source);
    peer->device->stats.borrowed_packets--;
    queued->flow->bytes -= sizeof *queued + queued->capacity;
    free(queued);
}

/* Under backlog_max, or, for a flow that is past it, under the bound for handlers. */
static size_t room_under_bound(const cp_channel *channel, const cp_flow *flow)
{
    const size_t bound = channel->backlog_max + (flow->bytes < channel->backlog_max ? 0 : channel->handler_backlog_max);
    return bound - cp_min(flow->bytes, bound);
}

/* Room for a record at the end of the flow, or NULL. Packets grow with the backlog. */
static char *append(cp_peer *peer, cp_flow *flow, size_t span)
{
    packet *queued = nullptr;
    if (flow->sources.first && CP_CONTAINER(flow->sources.last, cp_source, node)->emit == emit_packet)
        queued = CP_CONTAINER(flow->sources.last, packet, source.node);
    if (!queued || queued->capacity - queued->used < span) {
        const size_t wanted = queued ? cp_min(2 * queued->capacity, PACKET_MAX) : PACKET_MIN;
        const size_t capacity = cp_max(span, cp_min(wanted, room_under_bound(peer->port->channel, flow)));
        queued = malloc(sizeof *queued + capacity);
        if (!queued)
            return nullptr;
        *queued =
            (packet){.source = {.emit = emit_packet, .retire = retire_packet}, .flow = flow, .capacity = capacity};
        cp_channel_charge(peer, flow, sizeof *queued + capacity);
        peer->device->stats.borrowed_packets++;
        enqueue(peer, flow, &queued->source);
    }
    peer->device->stats.backlog_entries++;
    queued->used += span;
    return queued->bytes + queued->used - span;
}

cp_status cp_channel_post(cp_peer *peer, cp_record record, const void *header, size_t header_size, const void *payload,
                          size_t size, unsigned flags)
{
    const unsigned lane = cp_record_lane(record);
    if (!peer->obstacles && cp_channel_put(peer, lane, record, header, header_size, payload, size, flags))
        return CP_OK;
    cp_flow *flow = cp_channel_flow(peer, lane, cp_record_source(record));
    if (!flow)
        return cp_fail_memory("a backlog");
    const cp_status status = cp_flow_is_clear(peer, flow) ? CP_OK : cp_channel_admit(peer, flow, flags);
    if (status == CP_OK && !peer->failed && cp_flow_is_clear(peer, flow) &&
        cp_channel_put(peer, lane, record, header, header_size, payload, size, flags))
        return CP_OK;
    if (peer->failed)
        return cp_peer_error(peer);
    /* What was held for this post must not wait for one that is refused or queued. */
    if (!cp_peer_holds(peer, flags))
        cp_channel_send_frame(peer);
    if (status != CP_OK)
        return status;
    if ((flags & CP_TRY) && !(flags & CP_POST_ADMITTED))
        return refuse(peer);
    record = cp_record_sized(record, header_size, size);
    char *room = append(peer, flow, cp_record_span(record));
    if (!room)
        return cp_fail_memory("a backlog");
    cp_record_write(room, record, header, header_size, payload, size);
    return CP_OK;
}

void cp_channel_control_with(cp_peer *peer, cp_record_kind kind, unsigned id, const void *header, size_t header_size,
                             unsigned flags)
{
    if (cp_peer_ready(peer) == CP_OK && cp_channel_post(peer, cp_record_make(kind, CP_LANE_EXPRESS, id), header,
                                                        header_size, nullptr, 0, flags) != CP_OK)
        cp_peer_fail(peer, cp_last_error());
}

static void retire_first(cp_peer *peer, cp_flow *flow, cp_status status)
{
    cp_source *source = CP_CONTAINER(cp_list_pop(&flow->sources), cp_source, node);
    peer->obstacles--;
    source->retire(source, peer, status);
}

static void empty_flows(cp_peer *peer)
{
    cp_flow *turn_over = nullptr;
    CP_LIST_EACH (node, &peer->flows) {
        cp_flow *flow = CP_CONTAINER(node, cp_flow, node);
        const bool could_send = peer->credit[flow->lane] > 0 || flow->endpoint == CP_NO_ENDPOINT;
        while (flow->sources.first) {
            cp_source *source = CP_CONTAINER(flow->sources.first, cp_source, node);
            if (!source->emit(source, peer))
                break;
            retire_first(peer, flow, CP_OK);
        }
        if (flow->sources.first && could_send)
            turn_over = flow;
        if (peer->refused)
            break;
    }
    /* The flow that used up the room or the credit lets its equals go first next time. */
    if (turn_over) {
        cp_list_remove(&peer->flows, &turn_over->node);
        insert_flow(peer, turn_over);
    }
}

int cp_backlog_send_unsent(cp_device *device)
{
    const uint64_t frames_before = device->frames_moved;
    cp_list due = cp_list_take(&device->unsent);
    for (cp_node *node; (node = cp_list_pop(&due));) {
        cp_peer *peer = CP_CONTAINER(node, cp_peer, unsent_node);
        if (!peer->failed) {
            if (peer->obstacles && (!peer->refused || cp_frame_resend(peer)) && peer->obstacles)
                empty_flows(peer);
            cp_channel_send_frame(peer);
        }
        peer->is_unsent = false;
        if (peer->obstacles && !peer->failed)
            cp_peer_mark_unsent(peer);
    }
    return (int)cp_min(device->frames_moved - frames_before, UINT16_MAX);
}

void cp_backlog_abandon(cp_peer *peer)
{
    CP_LIST_EACH (node, &peer->flows) {
        cp_flow *flow = CP_CONTAINER(node, cp_flow, node);
        while (flow->sources.first)
            retire_first(peer, flow, CP_ERR_PEER);
    }
}
