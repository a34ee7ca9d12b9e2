/* Endpoints and active messages, as the layers above see them. */
#ifndef CP_MESSAGE_MESSAGE_H
#define CP_MESSAGE_MESSAGE_H

#include "channel/channel.h"

#define CP_HANDLERS 65536

/* The endpoint that the layers above use. Each of its handler ids has an order of its own. */
#define CP_INTERNAL_ENDPOINT CP_ENDPOINTS_MAX

/* The service of that name. */
cp_census cp_message_census(const void *frame, size_t size);
enum { CP_HANDLER_COLLECTIVE, CP_HANDLER_LARGE_PUT, CP_HANDLER_LARGE_GOT };

/* A flag for cp_message_post with a completion: go by rendezvous, with no copy and whatever the backlog holds. */
enum { CP_POST_LARGE = 1 << 16 };

typedef struct cp_handler {
    cp_handler_fn *function;
    cp_place_fn *place;
    void *arg;
} cp_handler;

struct cp_endpoint {
    cp_device *device; /* NULL in a forked child. */
    cp_peer **peers;
    unsigned index;
    size_t eager_max;
    cp_handler handlers[CP_HANDLERS]; /* Pages that hold no handler are never touched. */
};

typedef struct cp_messages {
    cp_device *device;
    const cp_message *answerable; /* The message whose handler is running and may still reply. */
    cp_endpoint *_Atomic endpoints[CP_INTERNAL_ENDPOINT + 1]; /* Atomic, so that a look-up takes no lock. */
    size_t eager_max, rendezvous_min;
    unsigned priorities;
    size_t open_requests; /* Sends whose payload is still needed, or whose completion is still to be signalled. */
    cp_list spare_requests;
    size_t spare_request_count;

    uint64_t bytes_in_parts;       /* Received so far, of payloads that come in several records. */
    size_t buffered, buffered_max; /* Bytes of the library's buffers for rendezvous payloads. */
    cp_list stalled;               /* Streams that wait for a handler or for a buffer. */
    cp_task resume;
    bool resume_pending;
    struct {
        enum { CP_UNHANDLED_KEPT, CP_UNHANDLED_KEPT_A_WHILE, CP_UNHANDLED_DROPPED } fate;
        cp_task patience_ended;
        char first_dropped[96]; /* For people. */
    } unhandled;
    cp_peer_watcher watcher;
} cp_messages;

cp_status cp_messages_create(cp_device *device);
void cp_messages_destroy(cp_device *device);

/* Looks again, in a task, at the messages that wait for a handler or a buffer. */
void cp_messages_resume(cp_messages *messages);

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

/* cp_am_post, on any lane, for arguments that are known to be good. */
cp_status cp_message_post(cp_endpoint *endpoint, const cp_am *am, unsigned lane);

#endif
