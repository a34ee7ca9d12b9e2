/* What this folder's files share with each other.
 *
 * A TAG record is a whole message, or the offer of one. A receive that matches an offer asks for the payload,
 * which then comes as a message of the internal endpoint, with the offer's token for a header.
 *
 * The offer of a large payload gives its address. A receive that matches, however late, says that it fetches the
 * payload and begins the rendezvous itself, so over shm it needs nothing more of the sender.
 *
 * While a peer's receives are posted in time, an offer of medium size brings its payload ahead, as one such message. A
 * receive that matches takes it and says so. Otherwise the payload is thrown away, and the offer waits like any other.
 *
 * Up to fp_max, a payload that would be offered goes whole instead, as MEDIUM, if it can leave at once. Unmatched, it
 * must hold up later messages no more than its offer would, so it is not charged. Its receiver asks for only offers
 * once it keeps a frame's worth, ahead of any credit, and so keeps at most that and the sender's window.
 *
 * A receive waits in the one queue of its source and tag, either of which may be a wildcard. A message waits in all
 * four that could name it. So an arrival looks at the heads of four queues, and a receive at the head of one. */
#ifndef CP_TAG_INTERNAL_H
#define CP_TAG_INTERNAL_H

#include "memory/pool.h"
#include "message/sizes.h"
#include "tag/bins.h"
#include "tag/tag.h"

#include <commparams/tag.h>

/* The id of a TAG record. The header of WHOLE and MEDIUM is the tag alone. */
enum {
    CP_TAG_WHOLE,
    CP_TAG_MEDIUM,
    CP_TAG_OFFER,
    CP_TAG_LARGE_OFFER, /* Its record's payload is the address. */
    CP_TAG_FETCH,
    CP_TAG_ASK,
    CP_TAG_ASK_LATE,
    CP_TAG_TAKEN,
    CP_TAG_DECLINE,
    CP_TAG_ONLY_OFFERS,
    CP_TAG_NOT_ONLY_OFFERS
};

typedef struct cp_tag_header {
    uint64_t tag, token, size;
} cp_tag_header;

typedef struct cp_ahead_header {
    cp_tag_header offer;
    cp_record record; /* As the offer alone would have had. */
} cp_ahead_header;

/* Which of source and tag are wildcards. */
enum { CP_WILD_SOURCE = 1, CP_WILD_TAG = 2, CP_PATTERNS = 4 };

typedef struct cp_receive {
    cp_place place;
    union {
        uint64_t number;  /* In posting order, while it waits. */
        uint64_t address; /* Of the large payload that it has matched. */
    };
    char *buffer;
    size_t capacity;
    cp_completion *completion; /* NULL for a blocking receive, which is its caller's to free. */
    enum { CP_RECEIVE_WAITING, CP_RECEIVE_MATCHED, CP_RECEIVE_DONE } stage;
    cp_event event;
    struct cp_tags *tags;
    uint64_t token; /* Of the offer that it matched. */
    union {
        cp_node node; /* In its peer's `tagged_receives` or `tagged_landing`. */
        cp_task task;
    };
} cp_receive;

typedef struct cp_unexpected {
    cp_place places[CP_PATTERNS];
    cp_peer *peer;
    cp_tag_header header; /* The token is 0 unless it is an offer. */
    cp_hold hold;
    cp_record record;
    char payload[];
} cp_unexpected;

/* One endpoint's queues. */
typedef struct cp_mailbox {
    cp_bins receives, messages;
    size_t wild_receives;
} cp_mailbox;

typedef struct cp_tags {
    cp_device *device;
    cp_pool receives;
    uint64_t last_number;
    bool closed;
    cp_bins offers; /* By rank and token. */
    cp_completion *payload_sent;
    cp_peer_watcher watcher;
    cp_mailbox mailboxes[CP_ENDPOINTS_MAX];
} cp_tags;

static inline unsigned cp_pattern_of(int source, uint64_t tag)
{
    return (source == CP_ANY_SOURCE ? CP_WILD_SOURCE : 0) | (tag == CP_ANY_TAG ? CP_WILD_TAG : 0);
}

/* match.c */
cp_receipt cp_tag_record_receive(cp_peer *peer, cp_record record, const char *body);
size_t cp_tag_run_receive(cp_peer *peer, cp_record record, const char *body, const char *last_body);
cp_unexpected *cp_unexpected_find(const cp_mailbox *mailbox, int source, uint64_t tag);
cp_event cp_unexpected_event(const cp_unexpected *message);
/* Matches the two, and frees the message. Runs no user code. */
void cp_unexpected_receive(cp_tags *tags, cp_mailbox *mailbox, cp_unexpected *message, cp_receive *receive);
void cp_receive_withdraw(cp_mailbox *mailbox, cp_bin *bin, cp_receive *receive);
/* Ends a receive that is in no queue. Its completion is signalled in a task. */
void cp_receive_end_later(cp_tags *tags, cp_receive *receive, cp_status status);
void cp_tags_drop_unmatched(cp_device *device);

/* Returns the bytes that the receive takes. */
CP_HOT_INLINE size_t cp_receive_describe(cp_receive *receive, const cp_peer *peer, cp_record record, uint64_t tag,
                                         size_t size)
{
    receive->stage = CP_RECEIVE_MATCHED;
    receive->event.status = size > receive->capacity ? CP_ERR_TRUNCATED : CP_OK;
    receive->event.rank = peer->rank;
    receive->event.size = size;
    receive->event.tag = tag;
    receive->event.source_endpoint = (int)cp_record_source(record);
    return cp_min(size, receive->capacity);
}

/* Ends a matched receive whose payload is in its buffer, or has failed. May run user code. */
void cp_receive_end(cp_peer *peer, cp_receive *receive, cp_status status);
/* The oldest receive that fits an offer, which is kept if there is none. */
cp_receive *cp_offer_match(cp_peer *peer, cp_record record, const cp_tag_header *offer, const char *payload);

/* payload.c */
void cp_tags_setup_payloads(cp_tags *tags);
/* Has the payload of an offer come to the receive that matched it. Runs no user code if `is_late`, which means that the
 * offer had to wait. */
void cp_offer_accept(cp_peer *peer, cp_receive *receive, cp_record record, cp_tag_header offer, const char *payload,
                     bool is_late);

/* send.c */
cp_receipt cp_tag_answer_receive(cp_peer *peer, cp_record record, const cp_tag_header *header);
void cp_tag_payload_sent(const cp_event *event, void *unused);
void cp_tag_offers_abandon(cp_tags *tags, cp_peer *peer);

#endif
