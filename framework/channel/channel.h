/* Records between ranks: in order, batched into frames, under credit, and queued while they cannot leave. */
#ifndef CP_CHANNEL_CHANNEL_H
#define CP_CHANNEL_CHANNEL_H

#include "channel/record.h"
#include "device/device.h"

typedef struct cp_channel cp_channel;
typedef struct cp_peer cp_peer;

/* The channel's state for one transport. */
typedef struct cp_port {
    cp_channel *channel;
    cp_transport *transport;
    const cp_component_ops *ops;
    size_t envelope_size;
    bool checksums;
    /* Frames in flight and their limits, ordinary ones at index 0 and urgent ones at 1. */
    size_t in_flight[2], in_flight_max[2], total_in_flight_max;
    cp_list spare_frames;
    cp_chain *frames; /* All of them. */
    size_t frame_count;
} cp_port;

/* Memory of the user's that the channel or a component still reads. The task runs when the last holder lets go. */
typedef struct cp_loan {
    cp_task returned;
    unsigned holders;
    cp_status status; /* The first error. */
} cp_loan;

/* An entry of a backlog. */
typedef struct cp_source {
    cp_node node;
    /* Puts records into frames, and returns true once there is none left; false when room or credit runs out. */
    bool (*emit)(struct cp_source *source, cp_peer *peer);
    /* Called when the entry has left the backlog: CP_OK if it was all emitted. */
    void (*retire)(struct cp_source *source, cp_peer *peer, cp_status status);
} cp_source;

/* The backlog of one endpoint and lane, towards one peer. It lasts as long as the peer. */
typedef struct cp_flow {
    cp_node node;
    cp_list sources;
    size_t bytes; /* Charged against backlog_max. */
    unsigned lane, endpoint;
} cp_flow;

/* The flow of a lane that belongs to no endpoint. */
#define CP_NO_ENDPOINT 256

struct cp_peer {
    /* The free part of the frame that is being built. */
    char *cursor, *limit;
    /* Backlog entries, plus one each for no link, a refused frame and failure. Zero opens the fast path. */
    size_t obstacles;
    /* A record may leave while its lane's credit is positive, so no record is too large for the credit. */
    int64_t credit[CP_LANES];
    cp_peer_counts stats;
    char *frame_start;
    struct cp_frame *staged;  /* The frame being built, unless the component lent the memory. */
    struct cp_frame *refused; /* A sealed frame that the link has not taken yet. */
    cp_link *link;
    const cp_endpoint_ops *ops;
    cp_port *port;
    cp_device *device;
    int rank;
    bool lends_bare_frames; /* The link has `reserve`, and its frames have no envelope. */
    bool is_unsent;         /* In the device's list. */
    uint8_t large_batches_expected;
    bool failed;
    bool said_farewell, heard_farewell;
    int32_t blamed; /* The rank that its farewell named. */
    cp_node unsent_node;

    /* For each lane: the charge still to be consumed before credit goes back, and the sender's whole allowance. */
    int64_t until_return[CP_LANES];
    uint32_t window[CP_LANES];
    int64_t withheld[CP_LANES];

    size_t operations; /* Of the layers above, not yet ended. A failure is announced after the last. */

    /* The one-sided layer's: this rank as an origin, and whether a write of the peer's was refused since its flush. */
    struct cp_target *target;
    bool write_refused;

    /* The message layer's. */
    cp_list streams, announced, receipts;
    cp_chain *tagged_sends;
    size_t tagged_copies; /* The bytes of those that are copies. */
    cp_list tagged_receives, tagged_landing;
    bool receives_late; /* Its last offer had to wait for a receive. */
    uint64_t last_token;
    uint64_t next_frame_after_medium;   /* The number of its first frame since a medium payload left for it. */
    size_t medium_kept;                 /* Bytes of its unmatched tagged payloads that came whole in place of offers. */
    bool must_offer, was_told_to_offer; /* For such payloads: this rank to the peer, and the peer to this rank. */

    cp_list flows;               /* Highest lane first. */
    size_t fragment_max;         /* The largest payload of one record, unless it is part of a stream. */
    size_t record_max;           /* The same in a stream. */
    size_t first_rendezvous_min; /* The link's, before any advice since. */
    size_t in_flight;
    uint32_t next_sequence_out, next_sequence_in;
    cp_list early_frames;
    struct cp_link_flush *last_flush;
    cp_node node;
    cp_task failure_task;
    char *failure_reason;

    /* The collective layer's. */
    size_t losses_told, losses_told_finally;
    bool is_reported_lost; /* This rank passes on a report of its loss. */
    bool needs_no_step;    /* What has yet to leave for it is news of a loss, or of a collective that has failed. */
};

typedef enum cp_receipt {
    CP_CONSUMED,
    CP_KEPT,     /* The receiver made a copy, and calls cp_channel_consumed when it is done with that. */
    CP_MALFORMED /* Fails the peer. */
} cp_receipt;

/* `body` is the header, then the payload; it is borrowed for the call. */
typedef cp_receipt cp_receiver_fn(cp_peer *peer, cp_record record, const char *body);

/* A short cut for records in a row that have the same head. Returns how many it consumed, which may be none. A body
 * that starts after `last_body` would not fit the frame. */
typedef size_t cp_run_receiver_fn(cp_peer *peer, cp_record record, const char *first_body, const char *last_body);

/* Whether the run has a record with its body there. */
CP_HOT_INLINE bool cp_run_reaches(cp_record record, const char *body, const char *last_body)
{
    return body <= last_body && cp_record_read(body - sizeof record) == record;
}

/* Ends a layer's operations with a peer that has failed, after its link and backlog are gone. */
typedef struct cp_peer_watcher {
    cp_node node;
    void (*failed)(cp_peer *peer);
    /* Or, if this is set instead, comes once all layers' operations have ended and nothing of the peer's can land. */
    void (*settled)(cp_peer *peer);
} cp_peer_watcher;

struct cp_channel {
    cp_device *device;
    cp_peer **peers; /* By rank; NULL until touched. */
    cp_receiver_fn *receivers[CP_RECORD_KINDS];
    cp_run_receiver_fn *run_receivers[CP_RECORD_KINDS]; /* Each may be NULL. */
    cp_list touched, watchers;
    size_t staged_frames;
    size_t held_max;
    void (*uncharged)(cp_device *device); /* Called when a sender is charged no longer for what is held. */
    bool in_collective;
    cp_list awaited_frames; /* In flight, with a record of that collective. */
    size_t backlog_max, handler_backlog_max;
    int64_t credit_initial, credit_max, credit_budget;
    bool closing;       /* All is handled, so a rank that goes now has not failed the user. */
    bool all_have_met;  /* Some rank has passed the last fence. */
    unsigned farewells; /* Ranks that have given up closing together. */
    int32_t blamed;     /* The rank for whose failure this one has. */
    int port_count;
    cp_port ports[CP_TRANSPORTS_MAX], self_port;
    cp_transport *self;
    char *aligned_copy; /* For frames that arrive misaligned. */
    cp_peer lost;       /* Stands in the table for each rank that could not be given memory. */
};

/* ---- Life cycle ---- */

cp_status cp_channel_create(cp_device *device);
cp_selection_owner cp_channel_owner(cp_device *device);

/* After cp_device_attach. */
void cp_channel_attach(cp_device *device);

/* Sends all that is queued and flushes the links. Returns false if the deadline came first. */
bool cp_channel_drain(cp_device *device, int64_t deadline);

/* Tells the linked ranks that a rank has passed the last fence, as far as it can without waiting. */
void cp_channel_report_meeting(cp_device *device);

/* For closing after a failure: the first tells every rank that this rank is leaving, as far as it can without
 * waiting. The second finishes that, and serves the peer until it says the same or the deadline comes. */
void cp_channel_start_parting(cp_device *device, int blamed);
void cp_channel_part(cp_device *device, int64_t deadline);

/* Each ends whatever is still pending. The first closes the links, and the second the transports. */
void cp_channel_disconnect(cp_device *device);
void cp_channel_shut_down(cp_device *device);
void cp_channel_destroy(cp_device *device);

cp_peer_counts cp_channel_sum(const cp_channel *channel);

/* As print_stats asks. */
void cp_channel_print_stats(cp_device *device);

/* ---- Peers ---- */

cp_peer *cp_channel_touch(cp_channel *channel, int rank);

/* Never NULL. */
static inline cp_peer *cp_channel_peer(cp_channel *channel, int rank)
{
    cp_peer *peer = channel->peers[rank];
    return CP_LIKELY(peer) ? peer : cp_channel_touch(channel, rank);
}

cp_status cp_peer_connect(cp_peer *peer);

/* CP_OK once the peer has a link, or CP_ERR_PEER with the reason in cp_last_error. */
static inline cp_status cp_peer_ready(cp_peer *peer)
{
    return CP_LIKELY(peer->link && !peer->failed) ? CP_OK : cp_peer_connect(peer);
}

/* Whether nothing more will come from the peer. */
static inline bool cp_peer_is_gone(const cp_peer *peer)
{
    return peer->failed || peer->heard_farewell;
}

/* The rank whose failure keeps the peer from doing its part. */
static inline int cp_peer_culprit(const cp_peer *peer)
{
    return peer->heard_farewell ? peer->blamed : peer->rank;
}

/* Wakes the rank's waits, after a store to its mapped memory. */
void cp_peer_notify(cp_peer *peer);

/* Marks the peer as failed. Its operations end in a later task. */
void cp_peer_fail(cp_peer *peer, const char *reason);

/* Returns CP_ERR_PEER, with the rank and the reason in cp_last_error. */
cp_status cp_peer_error(const cp_peer *peer);

/* ---- Sending ---- */

bool cp_channel_open_frame(cp_peer *peer, size_t span, bool hold);
void cp_channel_send_frame(cp_peer *peer);

/* Opens a frame of that size in the component's own memory, or returns false. No other is open. */
CP_HOT_INLINE bool cp_channel_borrow_frame(cp_peer *peer, size_t size)
{
    char *lent = peer->ops->reserve ? peer->ops->reserve(peer->link, size) : nullptr;
    if (!lent)
        return false;
    peer->frame_start = lent;
    peer->cursor = lent + peer->port->envelope_size;
    peer->limit = lent + size;
    return true;
}

CP_HOT_INLINE bool cp_channel_has_room(const cp_peer *peer, size_t span)
{
    return span <= (uintptr_t)peer->limit - (uintptr_t)peer->cursor;
}

/* Room for a record in the frame being built, with its credit taken; or NULL. Passes the backlog. `hold` says that the
 * frame will wait for more records; otherwise the caller sends it. */
CP_HOT_INLINE char *cp_channel_claim(cp_peer *peer, unsigned lane, size_t span, bool hold)
{
    if (CP_UNLIKELY(peer->credit[lane] <= 0))
        return nullptr;
    if (!cp_channel_has_room(peer, span) && !cp_channel_open_frame(peer, span, hold))
        return nullptr;
    char *room = peer->cursor;
    if (!room)
        unreachable(); /* A frame with room is open. */
    peer->cursor = room + span;
    peer->credit[lane] -= (int64_t)(span + CP_RECORD_CHARGE);
    return room;
}

/* Whether the frame of a record with those flags waits for more. */
CP_HOT_INLINE bool cp_peer_holds(const cp_peer *peer, unsigned flags)
{
    return (flags & CP_MORE) || peer->device->dispatching;
}

CP_HOT_INLINE bool cp_peer_takes_bulk(const cp_peer *peer, size_t size)
{
    return size >= CP_FRAME_MIN && size >= peer->link->gather_min &&
           (peer->port->transport->flags & CP_TRANSPORT_ADDRESSED);
}

/* Copies a record straight into a frame that the component lends, or returns false. */
bool cp_channel_put_bulk(cp_peer *peer, cp_record record, const void *header, const void *payload, bool hold);

CP_HOT_INLINE void cp_peer_count_frame(cp_peer *peer)
{
    peer->stats.frames_sent++;
    peer->device->frames_moved++;
}

/* Sends a record now, as a frame of its own in the component's memory, or returns false. This is the way of a lone
 * small message, so the frame is never opened and what can wait is done after it has left. */
CP_HOT_INLINE bool cp_channel_put_alone(cp_peer *peer, unsigned lane, cp_record record, const void *header,
                                        size_t header_size, const void *payload, size_t size)
{
    if (!peer->lends_bare_frames || peer->cursor || peer->obstacles || peer->credit[lane] <= 0)
        return false;
    const size_t span = sizeof record + cp_align8(header_size) + cp_align8(size);
    char *room = peer->ops->reserve(peer->link, span);
    if (CP_UNLIKELY(!room))
        return false;
    cp_record_write(room, cp_record_sized(record, header_size, size), header, header_size, payload, size);
    peer->ops->commit(peer->link, span);
    peer->credit[lane] -= (int64_t)(span + CP_RECORD_CHARGE);
    cp_peer_count_frame(peer);
    return true;
}

/* A smaller payload that is alone in its frame gains less from being aligned than that costs. */
enum { CP_LONE_BULK_MIN = 8 << 10 };

/* Puts a record into a frame if room and credit allow. `record` has no sizes yet. */
CP_HOT_INLINE bool cp_channel_put(cp_peer *peer, unsigned lane, cp_record record, const void *header,
                                  size_t header_size, const void *payload, size_t size, unsigned flags)
{
    const bool hold = cp_peer_holds(peer, flags);
    if (CP_UNLIKELY(cp_peer_takes_bulk(peer, size)) && (hold || peer->cursor || size >= CP_LONE_BULK_MIN) &&
        cp_channel_put_bulk(peer, cp_record_sized(record, header_size, size), header, payload, hold))
        return true;
    if (!hold && cp_channel_put_alone(peer, lane, record, header, header_size, payload, size))
        return true;
    char *room = cp_channel_claim(peer, lane, sizeof record + cp_align8(header_size) + cp_align8(size), hold);
    if (CP_UNLIKELY(!room))
        return false;
    cp_record_write(room, cp_record_sized(record, header_size, size), header, header_size, payload, size);
    if (!hold)
        cp_channel_send_frame(peer);
    return true;
}

/* Whether an open frame takes a record now. For constant, small sizes, putting it with CP_MORE then calls nothing. */
CP_HOT_INLINE bool cp_channel_can_append(const cp_peer *peer, size_t header_size, size_t size)
{
    return !peer->obstacles && cp_channel_has_room(peer, sizeof(cp_record) + cp_align8(header_size) + cp_align8(size));
}

/* Sends a copy of one record, or queues it under the backlog's rules, which express records are free of. The peer is
 * ready, and `size` is at most its fragment_max. */
cp_status cp_channel_post(cp_peer *peer, cp_record record, const void *header, size_t header_size, const void *payload,
                          size_t size, unsigned flags);

/* Sends a control record. Whatever goes wrong fails the peer. */
void cp_channel_control_with(cp_peer *peer, cp_record_kind kind, unsigned id, const void *header, size_t header_size,
                             unsigned flags);

static inline void cp_channel_control(cp_peer *peer, cp_record_kind kind, unsigned id, const void *header,
                                      size_t header_size)
{
    cp_channel_control_with(peer, kind, id, header, header_size, 0);
}

/* Whether a record of that lane or a higher one is still waiting to leave for a live peer. */
bool cp_peer_has_queued(const cp_peer *peer, unsigned lowest_lane);

/* Whether a component still has to send a frame of a collective to a live peer, which may take further progress.
 * Those to a peer that needs no step count only `with_news`. */
bool cp_channel_has_awaited_frames(const cp_channel *channel, bool with_news);
bool cp_peer_has_awaited_frames(const cp_peer *peer);

/* NULL if memory runs out. */
cp_flow *cp_channel_flow(cp_peer *peer, unsigned lane, unsigned endpoint);

/* A flag for a post whose room has been seen to already. It neither blocks nor gets retry. */
enum { CP_POST_ADMITTED = 1 << 16 };

/* Whether a record of that flow would go straight into a frame. */
static inline bool cp_flow_is_clear(const cp_peer *peer, const cp_flow *flow)
{
    return !flow->sources.first && !peer->refused && peer->credit[flow->lane] > 0;
}

/* Each waits until the flow may take another entry, or returns CP_RETRY or an error. The first is for one that will
 * count as outstanding. */
cp_status cp_channel_admit_operation(cp_peer *peer, cp_flow *flow, unsigned flags);
cp_status cp_channel_admit(cp_peer *peer, cp_flow *flow, unsigned flags);
void cp_channel_charge(cp_peer *peer, cp_flow *flow, size_t bytes);

/* Emits the source as far as it can go now, and queues the rest. The peer is ready. */
void cp_channel_submit(cp_peer *peer, cp_flow *flow, cp_source *source, unsigned flags);

/* For a source: emits one record, whose payload may be read until the loan is returned. */
bool cp_channel_emit(cp_peer *peer, cp_record record, const void *header, size_t header_size, const void *payload,
                     size_t size, cp_loan *loan);

/* The same, but the caller writes the payload at the place returned and sends the frame. NULL if it cannot leave. */
char *cp_channel_emit_head(cp_peer *peer, cp_record sized, const void *header);

/* Has the open frame hold the loan until it has left, unless the component lent it. A frame holds one loan, so the
 * caller takes over the hold on an earlier one, which is returned. */
cp_loan *cp_channel_watch_frame(cp_peer *peer, cp_loan *loan);

/* A frame in which one record is built at leisure: its header and payload go at `*body`. NULL if the link gains nothing
 * by that. It goes back by the second call, or by the third, which returns false if it cannot leave now. */
struct cp_frame *cp_channel_lend_frame(cp_peer *peer, char **body);
void cp_channel_return_frame(struct cp_frame *frame);
bool cp_channel_send_lent(struct cp_frame *frame, cp_record record);

static inline void cp_loan_release(cp_device *device, cp_loan *loan, cp_status status)
{
    if (loan->status == CP_OK)
        loan->status = status;
    if (--loan->holders == 0)
        cp_device_defer(device, &loan->returned);
}

/* ---- Receiving ---- */

/* Says that a record from the peer has ended a blocking receive. Its caller may post the next at once, which spares the
 * peer's later frames from being copied and kept. */
static inline void cp_peer_ended_wait(const cp_peer *peer)
{
    peer->port->transport->wait_is_over = true;
}

void cp_channel_return_credit(cp_peer *peer, unsigned lane);

/* Just before a submit. Credit that will soon be due goes in the same frame, and needs no system call of its own. */
void cp_channel_send_credit_along(cp_peer *peer, unsigned lane);

/* For a payload that took the long way, perhaps for lack of credit, and so used none: lets the sender's window grow
 * towards one that always has room for two like it. */
void cp_channel_widen_for(cp_peer *peer, unsigned lane, size_t size);

/* Memory that is kept for the user, after its record has been consumed. Past held_max it is charged to its sender,
 * until it is given up or the total is within held_max again. */
typedef struct cp_hold {
    size_t bytes;
    unsigned lane;
    bool charged;
} cp_hold;

cp_hold cp_channel_hold(cp_peer *peer, unsigned lane, size_t bytes);
void cp_channel_unhold(cp_peer *peer, cp_hold hold);

/* Gives back what has been charged so, and charges no more. */
void cp_channel_stop_charging(cp_channel *channel);

CP_HOT_INLINE void cp_channel_consumed(cp_peer *peer, cp_record record, size_t count)
{
    const unsigned lane = cp_record_lane(record);
    peer->until_return[lane] -= (int64_t)(count * (cp_record_span(record) + CP_RECORD_CHARGE));
    if (CP_UNLIKELY(peer->until_return[lane] <= 0))
        cp_channel_return_credit(peer, lane);
}

#endif
