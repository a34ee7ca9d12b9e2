/* The payloads of offers, from their match until they are in the receive's buffer. */
#include "tag/internal.h"

/* Returns false, having ended the receive, if the peer has failed. */
static bool answer(cp_peer *peer, cp_receive *receive, unsigned id, cp_tag_header *header)
{
    if (peer->failed) {
        cp_receive_end_later(receive->tags, receive, CP_ERR_PEER);
        return false;
    }
    *header = (cp_tag_header){receive->event.tag, receive->token, cp_min(receive->event.size, receive->capacity)};
    cp_list_push(&peer->tagged_receives, &receive->node);
    cp_channel_control(peer, CP_RECORD_TAG, id, header, sizeof *header);
    return true;
}

static void fetch(cp_peer *peer, cp_receive *receive)
{
    cp_tag_header header;
    if (answer(peer, receive, CP_TAG_FETCH, &header) && !peer->failed)
        cp_message_fetch(peer, CP_HANDLER_TAGGED_FETCHED,
                         (cp_announcement){header.size, header.token, receive->address}, &header, sizeof header);
}

static void fetch_in_task(cp_task *task)
{
    cp_receive *receive = CP_CONTAINER(task, cp_receive, task);
    fetch(receive->tags->device->channel->peers[receive->event.rank], receive);
}

void cp_offer_accept(cp_peer *peer, cp_receive *receive, cp_record record, cp_tag_header offer, const char *payload,
                     bool is_late)
{
    const size_t size = cp_receive_describe(receive, peer, record, offer.tag, offer.size);
    receive->token = offer.token;
    if (cp_record_id(record) != CP_TAG_LARGE_OFFER || !size) {
        answer(peer, receive, is_late ? CP_TAG_ASK_LATE : CP_TAG_ASK, &offer);
        return;
    }
    memcpy(&receive->address, payload, sizeof receive->address);
    receive->task.run = fetch_in_task;
    if (is_late)
        cp_device_defer(peer->device, &receive->task);
    else
        fetch(peer, receive);
}

static cp_peer *source_of(const cp_message *message, const cp_tags *tags)
{
    return tags->device->channel->peers[message->source];
}

/* The receive that matched the offer with which the message's header starts, or NULL. It is mostly the first. */
static cp_receive *receive_for(const cp_list *matched, const cp_message *message)
{
    const cp_tag_header *offer = message->header;
    CP_LIST_EACH (node, matched)
        if (CP_CONTAINER(node, cp_receive, node)->token == offer->token)
            return CP_CONTAINER(node, cp_receive, node);
    return nullptr;
}

static void *hand_out_buffer(cp_peer *peer, cp_receive *receive)
{
    cp_list_push(&peer->tagged_landing, &receive->node);
    return receive->buffer;
}

static void *place_asked(const cp_message *message, void *tags)
{
    cp_peer *peer = source_of(message, tags);
    cp_receive *receive =
        message->header_size == sizeof(cp_tag_header) ? receive_for(&peer->tagged_receives, message) : nullptr;
    if (!receive || message->size != cp_min(receive->event.size, receive->capacity))
        return &cp_place_nowhere;
    cp_list_remove(&peer->tagged_receives, &receive->node);
    return hand_out_buffer(peer, receive);
}

static void landed(const cp_message *message, void *tags)
{
    cp_peer *peer = source_of(message, tags);
    cp_receive *receive = receive_for(&peer->tagged_landing, message);
    cp_list_remove(&peer->tagged_landing, &receive->node);
    cp_receive_end(peer, receive, message->status);
}

static void *place_ahead(const cp_message *message, void *tags)
{
    cp_peer *peer = source_of(message, tags);
    const cp_ahead_header *header = message->header;
    if (message->header_size != sizeof *header || !header->offer.token || !message->size ||
        header->offer.size != message->size || cp_record_size(header->record) ||
        cp_record_id(header->record) != CP_TAG_OFFER || cp_record_target(header->record) >= CP_ENDPOINTS_MAX) {
        cp_peer_fail(peer, "it sent a malformed message");
        return &cp_place_nowhere;
    }
    cp_receive *receive = cp_offer_match(peer, header->record, &header->offer, nullptr);
    if (!receive)
        return &cp_place_nowhere;
    if (receive->capacity < message->size) {
        cp_offer_accept(peer, receive, header->record, header->offer, nullptr, false);
        return &cp_place_nowhere;
    }
    cp_receive_describe(receive, peer, header->record, header->offer.tag, message->size);
    receive->token = header->offer.token;
    return hand_out_buffer(peer, receive);
}

static void landed_ahead(const cp_message *message, void *tags)
{
    cp_channel_control(source_of(message, tags), CP_RECORD_TAG, CP_TAG_TAKEN, message->header, sizeof(cp_tag_header));
    landed(message, tags);
}

void cp_tags_setup_payloads(cp_tags *tags)
{
    cp_handler *handlers = tags->device->messages->endpoints[CP_INTERNAL_ENDPOINT]->handlers;
    /* Apart, so that a fetch never falls among the fragments of another payload. */
    handlers[CP_HANDLER_TAGGED_PAYLOAD] = handlers[CP_HANDLER_TAGGED_FETCHED] = (cp_handler){landed, place_asked, tags};
    handlers[CP_HANDLER_TAGGED_AHEAD] = (cp_handler){landed_ahead, place_ahead, tags};
}
