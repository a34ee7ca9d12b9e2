/* A stream is the receiver's state of one order: (sender, its endpoint, our endpoint, lane). It exists only while it
 * has something in hand, so that a peer with no stream takes the fast path. */
#ifndef CP_MESSAGE_STREAM_H
#define CP_MESSAGE_STREAM_H

#include "memory/memory.h"
#include "message/internal.h"

typedef enum cp_stream_state {
    CP_BETWEEN_MESSAGES,
    CP_AWAITING_FRAGMENTS,
    CP_AWAITING_BUFFER,   /* Stalled by rendezvous_buffer_max or held_max. */
    CP_AWAITING_TRANSFER, /* The component, or `transfer_task`, has the stream. */
    CP_AWAITING_DATA,
    CP_AWAITING_HANDLER /* The payload is whole, but its handler was removed meanwhile. */
} cp_stream_state;

typedef struct cp_stream {
    cp_node node, stalled_node;
    cp_peer *peer;
    cp_messages *messages;
    cp_record key;
    cp_list kept;
    cp_node *first_charged; /* Those before it count against unhandled_max instead of the sender's credit. */
    cp_stream_state state;
    bool stalled; /* In the device's list. */

    /* The message that is arriving, or is next. */
    bool marked;
    cp_mark mark;
    cp_region *pinned;
    cp_record record;
    cp_handler handler;
    cp_message message;
    cp_announcement announcement;
    alignas(8) char header[CP_HEADER_MAX];
    char *buffer; /* NULL while a payload is being dropped. */
    bool owns_buffer;
    size_t buffered; /* What its own buffer counts against rendezvous_buffer_max. */
    size_t received;
    cp_status transfer_status;
    cp_task transfer_task;
    cp_transfer transfer;
} cp_stream;

static inline bool cp_stream_has_destination(const cp_stream *in)
{
    return in->marked && in->mark.region;
}

/* stream.c */

/* Has the stream looked at again on the next cp_messages_resume. */
void cp_stream_stall(cp_stream *in);

/* The first record that waits, or the stream's key. */
cp_record cp_stream_next_record(const cp_stream *in);
bool cp_stream_lacks_handler(const cp_stream *in);

/* Uses kept records as far as possible, and frees the stream once it has nothing in hand. */
void cp_stream_advance(cp_stream *in);

/* arrival.c */

/* Starts on a FIRST or ANNOUNCE record, or a MESSAGE with a destination. CP_KEPT means that it has to wait. */
cp_receipt cp_arrival_begin(cp_stream *in, cp_record record, const char *body);

/* Asks for an announced payload, unless it has to wait for a buffer. */
void cp_arrival_begin_rendezvous(cp_stream *in);

/* Takes the record's part of the payload, and ends the message after the last. */
cp_receipt cp_arrival_take(cp_stream *in, cp_record record, const char *body);

/* Runs the handler, unless the payload was dropped, or is broken and was not placed by the user. */
void cp_arrival_end(cp_stream *in, cp_status status);

/* Sends the receipt, if the message's mark asked for one. */
void cp_arrival_conclude_mark(cp_stream *in, cp_status status);

#endif
