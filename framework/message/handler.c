/* Running the handler of a message that came whole. */
#include "message/internal.h"

CP_HOT_INLINE cp_message sized_message(const cp_messages *messages, const cp_peer *peer, cp_record record)
{
    cp_message message = cp_message_of(messages, peer, record);
    message.header_size = cp_record_header_size(record);
    message.size = cp_record_size(record);
    return message;
}

/* The handler is a copy, because `place` may register another. */
CP_HOT_INLINE bool deliver(cp_messages *messages, cp_peer *peer, cp_handler handler, cp_record record, const char *body)
{
    const char *const in_frame = body + cp_record_payload_offset(record);
    cp_message message = sized_message(messages, peer, record);
    message.header = body;
    void *buffer =
        handler.place && (message.size || !cp_is_counted(record)) ? handler.place(&message, handler.arg) : nullptr;
    if (buffer == &cp_place_later || buffer == &cp_place_nowhere)
        return buffer == &cp_place_nowhere;
    if (buffer)
        cp_copy(buffer, in_frame, message.size);
    message.payload = buffer ? buffer : in_frame;
    if (cp_is_counted(record))
        cp_count_handled(peer, message.size);
    messages->delivery = (cp_delivery){&message, record, !buffer, nullptr};
    cp_handler_run(messages, handler.function, handler.arg, &message, record);
    messages->delivery.message = nullptr;
    return true;
}

bool cp_message_deliver(cp_peer *peer, cp_record record, const char *body)
{
    cp_messages *messages = peer->device->messages;
    const cp_handler *handler = cp_handler_of(messages, record);
    return CP_LIKELY(handler) && deliver(messages, peer, *handler, record, body);
}

/* These two begin with a handler of their kind, and stop at any other, since a handler may change its own registration.
 */
CP_HOT_INLINE size_t run_in_frame(cp_messages *messages, const cp_handler *handler, cp_message *message,
                                  cp_record record, const char *body, const char *last_body)
{
    const cp_message *const answerable = cp_answerable(message, record);
    const size_t span = cp_record_span(record), payload_offset = cp_record_payload_offset(record);
    size_t done = 0;
    messages->delivery = (cp_delivery){message, record, true, nullptr};
    do {
        message->header = body;
        message->payload = body + payload_offset;
        messages->answerable = answerable;
        handler->function(message, handler->arg);
        body += span;
        done++;
    } while (CP_LIKELY(cp_run_reaches(record, body, last_body) && handler->function && !handler->place));
    messages->answerable = messages->delivery.message = nullptr;
    return done;
}

CP_HOT_INLINE size_t run_placed(cp_messages *messages, const cp_handler *registered, cp_message *message,
                                cp_record record, const char *body, const char *last_body)
{
    const size_t size = cp_record_size(record);
    size_t done = 0;
    messages->delivery = (cp_delivery){nullptr, record, true, nullptr};
    for (; cp_run_reaches(record, body, last_body) && registered->function && registered->place;
         done++, body += cp_record_span(record)) {
        const cp_handler handler = *registered;
        const char *payload = body + cp_record_payload_offset(record);
        message->header = body;
        message->payload = nullptr;
        void *buffer = CP_LIKELY(size) ? handler.place(message, handler.arg) : nullptr;
        if (CP_LIKELY(buffer))
            cp_copy(buffer, payload, size);
        message->payload = buffer ? buffer : payload;
        messages->delivery.in_frame = !buffer;
        messages->delivery.message = message;
        cp_handler_run(messages, handler.function, handler.arg, message, record);
        messages->delivery.message = nullptr;
    }
    return done;
}

static CP_NOINLINE cp_receipt receive_in_general(cp_peer *peer, cp_record record, const char *body)
{
    if (CP_LIKELY(!peer->streams.first && cp_message_deliver(peer, record, body)))
        return CP_CONSUMED;
    return cp_stream_receive(peer, record, body);
}

cp_receipt cp_message_receive(cp_peer *peer, cp_record record, const char *body)
{
    cp_messages *messages = peer->device->messages;
    const cp_handler *handler = cp_handler_of(messages, record);
    if (peer->streams.first || !handler || handler->place || !cp_is_counted(record))
        return receive_in_general(peer, record, body);
    deliver(messages, peer, *handler, record, body);
    return CP_CONSUMED;
}

size_t cp_message_receive_run(cp_peer *peer, cp_record record, const char *body, const char *last_body)
{
    cp_messages *messages = peer->device->messages;
    const cp_handler *handler = cp_handler_of(messages, record);
    if (peer->streams.first || !handler || !cp_is_counted(record))
        return 0;
    cp_message message = sized_message(messages, peer, record);
    const size_t done = handler->place ? run_placed(messages, handler, &message, record, body, last_body)
                                       : run_in_frame(messages, handler, &message, record, body, last_body);
    peer->stats.messages_handled += done;
    peer->stats.bytes_handled += done * cp_record_size(record);
    return done;
}
