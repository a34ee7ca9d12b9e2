/* What the message layer's files share with each other.
 *
 * A payload travels in one of three ways:
 *   MESSAGE                                  it fits one record;
 *   FIRST, FRAGMENT...                       sent at once, under credit;
 *   ANNOUNCE, then GRANT back, then either   the component's transfer and FINISH back, or DATA records. */
#ifndef CP_MESSAGE_INTERNAL_H
#define CP_MESSAGE_INTERNAL_H

#include "message/sizes.h"

/* Set in the token of a FIRST record whose buffer the receiver granted ahead. */
#define CP_TOKEN_PREGRANTED (UINT64_C(1) << 63)

typedef enum cp_grant_kind { CP_GRANT_STREAM, CP_GRANT_TRANSFER } cp_grant_kind;

/* The header of a GRANT record, whose id is a cp_grant_kind. DATA and FINISH have the token alone for a header, and
 * the id of FINISH is 1 if the payload was dropped. */
typedef struct cp_grant {
    uint64_t token;
    uint64_t address;
    uint64_t ticket[4];
} cp_grant;

static_assert(sizeof(cp_envelope) + sizeof(cp_record) + sizeof(cp_announcement) + CP_HEADER_MAX <= CP_RECORD_OVERHEAD,
              "a record's headers fit the room kept for them");

/* unhandled.c: whether a record that has no handler is to be dropped now, rather than kept. */
bool cp_unhandled_is_dropped(cp_messages *messages, const cp_peer *peer, cp_record record);
void cp_unhandled_reconsider(cp_messages *messages);

/* send.c */
bool cp_seems_not_to_place(const cp_peer *peer, cp_record record);

/* request.c: sends whose payload does not fit one copied record. `packer` may be NULL. */
cp_status cp_request_post(cp_messages *messages, cp_peer *peer, cp_record record, const cp_am *am, cp_packer *packer);
cp_receipt cp_grant_receive(cp_peer *peer, cp_record record, const char *body);
cp_receipt cp_finish_receive(cp_peer *peer, cp_record record, const char *body);
void cp_requests_abandon(cp_peer *peer);
/* Whether a payload in the library's own memory is announced and has yet to be taken. */
bool cp_requests_hold_a_copy(const cp_peer *peer);
void cp_requests_free_spares(cp_messages *messages);

/* stream.c: messages that cannot be handled on arrival. */
cp_receipt cp_stream_receive(cp_peer *peer, cp_record record, const char *body);
cp_receipt cp_mark_receive(cp_peer *peer, cp_record record, const char *body);
cp_receipt cp_data_receive(cp_peer *peer, cp_record record, const char *body);
void cp_streams_resume(cp_task *task);
void cp_streams_abandon(cp_peer *peer);

/* handler.c */
cp_receipt cp_message_receive(cp_peer *peer, cp_record record, const char *body);
size_t cp_message_receive_run(cp_peer *peer, cp_record record, const char *body, const char *last_body);

/* Runs the handler of a whole MESSAGE record. Returns false, having done nothing, if it cannot run yet. */
bool cp_message_deliver(cp_peer *peer, cp_record record, const char *body);

/* The handler that the record is for, or NULL. */
CP_HOT_INLINE const cp_handler *cp_handler_of(const cp_messages *messages, cp_record record)
{
    const cp_endpoint *endpoint = messages->endpoints[cp_record_target(record)];
    const cp_handler *handler = endpoint ? &endpoint->handlers[cp_record_id(record)] : nullptr;
    return handler && handler->function ? handler : nullptr;
}

/* The message without its header and payload. */
CP_HOT_INLINE cp_message cp_message_of(const cp_messages *messages, const cp_peer *peer, cp_record record)
{
    return (cp_message){
        .endpoint = messages->endpoints[cp_record_target(record)],
        .source = peer->rank,
        .source_endpoint = (int)cp_record_source(record),
        .handler = cp_record_id(record),
    };
}

/* Collectives are left out of the totals by which close finds that all is handled, since close runs on them. */
static inline bool cp_is_counted(cp_record record)
{
    return cp_record_target(record) != CP_INTERNAL_ENDPOINT;
}

/* A reply cannot be answered. */
static inline const cp_message *cp_answerable(const cp_message *message, cp_record record)
{
    return cp_record_lane(record) == CP_LANE_EXPRESS ? nullptr : message;
}

/* The caller has set messages->delivery, and clears its `message` afterwards. */
CP_HOT_INLINE void cp_handler_run(cp_messages *messages, cp_handler_fn *function, void *arg, const cp_message *message,
                                  cp_record record)
{
    messages->answerable = cp_answerable(message, record);
    function(message, arg);
    messages->answerable = nullptr;
}

/* explain.c */
void cp_messages_explain_stall(const cp_device *device);

/* keep.c */
void cp_kept_hand_back(cp_task *task);
void cp_kept_free_all(cp_messages *messages);

#endif
