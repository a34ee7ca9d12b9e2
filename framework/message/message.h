/* Endpoints and active messages, as the layers above see them. */
#ifndef CP_MESSAGE_MESSAGE_H
#define CP_MESSAGE_MESSAGE_H

#include "channel/channel.h"
#include "device/completion.h"
#include "message/packer.h"

#define CP_HANDLERS 65536

/* The endpoint that the layers above use. Each of its handler ids has an order of its own. */
#define CP_INTERNAL_ENDPOINT CP_ENDPOINTS_MAX
enum {
    CP_HANDLER_COLLECTIVE,
    CP_HANDLER_LARGE_PUT,
    CP_HANDLER_LARGE_GOT,
    CP_HANDLER_TAGGED_PAYLOAD,
    CP_HANDLER_TAGGED_AHEAD,
    CP_HANDLER_TAGGED_FETCHED,
    CP_HANDLER_BOARD
};

/* Flags for cp_message_post. */
enum {
    CP_POST_RENDEZVOUS = 1 << 17, /* At any size above 0, and with no copy. Needs a completion. */
    CP_POST_AT_ONCE = 1 << 18,    /* Never by rendezvous. */
    CP_POST_CHARGED = 1 << 19,    /* The payload is the library's memory, and so counts against backlog_max. */
    CP_POST_NEVER_KEPT = 1 << 20, /* Its receiver takes it as it comes, so only its first record waits for credit. */
    CP_POST_HELD = 1 << 21,       /* Its frame is left open, though no batch follows. */
    CP_POST_UNCUT = 1 << 22,      /* Its records may be as large as those of a stream. */
    CP_POST_FETCHED = 1 << 23,    /* A rendezvous that cp_message_fetch has begun. The header is its token. */
    CP_POST_FRESH = 1 << 24,      /* It has just been written, or is read as soon as it is whole. */
    CP_POST_AWAITED = 1 << 25,    /* The post blocks until it has left. */
    CP_POST_LARGE = CP_POST_RENDEZVOUS | CP_POST_ADMITTED
};

/* The header of a MARK record whose id is CP_MARK_NEXT, which stands just before its message in the flow. The answer,
 * CP_MARK_RECEIPT, has the token and a status. */
enum { CP_MARK_NEXT, CP_MARK_RECEIPT };
typedef struct cp_mark {
    uint64_t token; /* Not 0 to ask for a receipt once the handler has returned. */
    int64_t status;
    uint64_t region, offset; /* The payload's destination, if `region` is not 0. */
    uint64_t size_there;     /* Not 0 if it has been put there already. */
} cp_mark;

/* Stands before the user's header in a FIRST or ANNOUNCE record. */
typedef struct cp_announcement {
    uint64_t size;
    uint64_t token;   /* Names the payload in later records. Unique for the sender and this receiver. */
    uint64_t address; /* 0 if the payload can come only in records. */
} cp_announcement;

typedef struct cp_handler {
    cp_handler_fn *function;
    cp_place_fn *place;
    void *arg;
} cp_handler;

struct cp_endpoint {
    cp_device *device; /* NULL in a forked child. */
    cp_peer **peers;
    unsigned index;
    unsigned implied_flags;
    unsigned word_ranks; /* The device's size if one or two words may take the shortest way, and otherwise 0. */
    size_t short_limit;  /* Payloads under this size may take cp_am_send's short way. */
    size_t eager_max;
    cp_record plain_record;           /* cp_am_send's, for handler 0. */
    cp_handler handlers[CP_HANDLERS]; /* Pages that hold no handler are never touched. */
};

/* The message whose handler is running. */
typedef struct cp_delivery {
    const cp_message *message;
    cp_record record;
    bool in_frame; /* Its payload goes with the frame. */
    char **buffer; /* Or, if this is set, is the library's; a keeper takes it. */
} cp_delivery;

typedef struct cp_messages {
    cp_device *device;
    const cp_message *answerable; /* The message whose handler is running and may still reply. */
    cp_delivery delivery;
    cp_endpoint *_Atomic endpoints[CP_INTERNAL_ENDPOINT + 1]; /* Atomic, so that a look-up takes no lock. */
    size_t eager_max, rendezvous_min, fp_max, unrequested_max, priority_size_max;
    bool has_progress_lane;
    unsigned priorities;
    cp_list spare_requests;
    size_t spare_request_count;

    uint64_t bytes_in_parts;       /* Received so far, of payloads that come in several records. */
    size_t buffered, buffered_max; /* Bytes of the library's buffers for rendezvous payloads. */
    cp_list stalled;               /* Streams that wait for a handler or for a buffer. */
    cp_task resume;
    bool resume_pending;
    struct {
        enum { CP_UNHANDLED_KEPT, CP_UNHANDLED_KEPT_A_WHILE, CP_UNHANDLED_DROPPED } fate;
        size_t room; /* What is left of unhandled_max. */
        cp_task patience_ended;
        char first_dropped[128]; /* For people. */
    } unhandled;
    cp_peer_watcher watcher;

    cp_chain *kept;
    cp_list released;
    size_t releases_max, releases_left; /* In one progress call. */
    cp_task hand_back;

    /* The layers above. */
    cp_receiver_fn *receive_receipt;
    void (*drop_unmatched)(cp_device *device);
} cp_messages;

static inline cp_status cp_endpoint_check_index(int index)
{
    if (index < 0 || index >= CP_ENDPOINTS_MAX)
        return cp_fail(CP_ERR_ARGUMENT, "endpoint %d is not from 0 to %d", index, CP_ENDPOINTS_MAX - 1);
    return CP_OK;
}

/* Sends a payload of up to fp_max in one record if that can leave now, and else does nothing. The peer is ready. */
bool cp_put_medium(cp_peer *peer, cp_record record, const void *header, size_t header_size, const void *payload,
                   size_t size, unsigned flags);

/* The same for a message, which is counted. */
bool cp_message_put_medium(cp_peer *peer, cp_record record, const cp_am *am, unsigned flags);

/* Begins a rendezvous whose token and address the layer above has carried, as if it had just been announced to that
 * handler of the internal endpoint. For use while dispatching. The caller has first sent the control record on which
 * the peer posts the payload with CP_POST_FETCHED. */
void cp_message_fetch(cp_peer *peer, unsigned handler, cp_announcement announcement, const void *header,
                      size_t header_size);

/* The service of that name. */
cp_census cp_message_census(const void *frame, size_t size);

cp_status cp_messages_create(cp_device *device);
void cp_messages_destroy(cp_device *device);

cp_totals cp_messages_totals(const cp_device *device);

/* Looks again, in a task, at the messages that wait for a handler or a buffer. */
void cp_messages_resume(cp_messages *messages);

/* Ends the sends with that completion to a peer that is known never to ask for their payloads, without signalling it.
 * Returns how many. Those that a component is reading go on. */
size_t cp_messages_withdraw(cp_peer *peer, cp_completion *completion);

/* How many payloads this rank has asked for and is still receiving. */
size_t cp_messages_granted(const cp_messages *messages);

/* A closing rank's missing handler can only come from another handler, while its sender may be blocked on it and never
 * reach the close. After the first call a message waits for its handler for peer_timeout, after the second not at all.
 */
void cp_messages_begin_closing(cp_messages *messages);
void cp_messages_drop_unhandled(cp_messages *messages);

/* What the `place` of the internal endpoint returns to keep a message waiting until cp_messages_resume. That `place`
 * is asked about empty payloads too. */
extern char cp_place_later;

/* What it returns to refuse a CP_POST_LARGE payload, whose sender then gets CP_ERR_UNDELIVERED. */
extern char cp_place_nowhere;

/* Says that something is waiting for the user, so that a closing rank does not wait for ever. Returns whether it is to
 * be dropped instead. */
bool cp_messages_is_out_of_patience(cp_messages *messages);

/* Notes the first message that was dropped, for the error that close returns. */
void cp_messages_note_dropped(cp_messages *messages, const char *format, ...) __attribute__((format(printf, 2, 3)));

enum { CP_MESSAGE_FLAGS = CP_MORE | CP_TRY | CP_SIGNAL | CP_UNORDERED };

typedef enum cp_flaw {
    CP_FLAW_NONE,
    CP_FLAW_ENDPOINT,
    CP_FLAW_COMPLETION,
    CP_FLAW_HANDLER,
    CP_FLAW_FLAGS,
    CP_FLAW_PRIORITY,
    CP_FLAW_HEADER_SIZE,
    CP_FLAW_NULL,
    CP_FLAW_SIZE
} cp_flaw;

/* Checks the fields of `am` up to `context`, but for its rank. Header and payload may be NULL if `is_lent`. */
CP_HOT_INLINE cp_flaw cp_message_flaw(const cp_device *device, const cp_am *am, bool is_lent)
{
    if ((unsigned)am->endpoint >= CP_ENDPOINTS_MAX)
        return CP_FLAW_ENDPOINT;
    if (!cp_completion_suits(device, am->completion ? am->completion : am->remote_completion, am->flags))
        return CP_FLAW_COMPLETION;
    if (am->handler >= CP_HANDLERS)
        return CP_FLAW_HANDLER;
    if (am->flags & ~(unsigned)CP_MESSAGE_FLAGS)
        return CP_FLAW_FLAGS;
    if (am->priority >= device->messages->priorities)
        return CP_FLAW_PRIORITY;
    if (am->header_size > CP_HEADER_MAX)
        return CP_FLAW_HEADER_SIZE;
    if (!is_lent && ((am->header_size && !am->header) || (am->size && !am->payload)))
        return CP_FLAW_NULL;
    return am->size > PTRDIFF_MAX ? CP_FLAW_SIZE : CP_FLAW_NONE;
}

/* The same as a status, with its words. */
cp_status cp_message_check(const cp_device *device, const cp_am *am, bool is_lent);

static inline bool cp_is_expedited(const cp_messages *messages, const cp_am *am)
{
    return (am->flags & CP_UNORDERED) && am->size <= messages->priority_size_max;
}

unsigned cp_message_lane(const cp_messages *messages, const cp_am *am);

CP_HOT_INLINE cp_record cp_message_record(const cp_endpoint *endpoint, unsigned target, unsigned handler, unsigned lane)
{
    return cp_record_between(cp_record_make(CP_RECORD_MESSAGE, lane, handler), endpoint->index, target);
}

CP_HOT_INLINE void cp_count_sent(cp_peer *peer, size_t size)
{
    peer->stats.messages_sent++;
    peer->stats.bytes_sent += size;
}

CP_HOT_INLINE void cp_count_handled(cp_peer *peer, size_t size)
{
    peer->stats.messages_handled++;
    peer->stats.bytes_handled += size;
}

/* cp_am_post with the fields up to `context`, which are known to be good. The second takes no CP_SIGNAL. */
cp_status cp_message_post_for_user(cp_endpoint *endpoint, cp_am *am);
cp_status cp_message_post(cp_endpoint *endpoint, const cp_am *am, unsigned lane);

/* The same for a payload above eager_max that has yet to be packed, with a completion and to a peer that is ready.
 * Parts that can leave during the call are packed straight into frames, and the others into `am->payload`. It polls, so
 * is not for callbacks.
 */
cp_status cp_message_post_packing(cp_endpoint *endpoint, const cp_am *am, unsigned lane, cp_packer *packer);

#endif
