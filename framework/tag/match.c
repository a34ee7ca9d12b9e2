/* Arrivals: matching them, keeping them, and fetching the payloads that are offered. */
#include "tag/internal.h"

#include "device/completion.h"

#include <inttypes.h>
#include <stdlib.h>

/* What a waiting message's share of the tables may come to: two bins, with four slots each while a large table grows.
 */
enum { TABLE_CHARGE = 8 * sizeof(cp_bin) };

static int source_in(unsigned pattern, int source)
{
    return pattern & CP_WILD_SOURCE ? CP_ANY_SOURCE : source;
}

static uint64_t tag_in(unsigned pattern, uint64_t tag)
{
    return pattern & CP_WILD_TAG ? CP_ANY_TAG : tag;
}

static inline cp_receive *first_in(const cp_bin *bin)
{
    return CP_CONTAINER(bin->first, cp_receive, place);
}

CP_HOT_INLINE void signal_and_free(cp_receive *receive)
{
    cp_completion_signal(receive->completion, &receive->event);
    cp_pool_give(&(cp_buffer){(char *)receive, &receive->tags->receives, nullptr});
}

static void signal_in_task(cp_task *task)
{
    signal_and_free(CP_CONTAINER(task, cp_receive, signal));
}

CP_HOT_INLINE void end_now(cp_peer *peer, cp_receive *receive)
{
    cp_count_handled(peer, receive->event.size);
    receive->stage = CP_RECEIVE_DONE;
    if (receive->completion)
        signal_and_free(receive);
    else
        cp_peer_ended_wait(peer);
}

void cp_receive_end_later(cp_tags *tags, cp_receive *receive, cp_status status)
{
    if (status != CP_OK)
        receive->event.status = status;
    receive->stage = CP_RECEIVE_DONE;
    receive->signal.run = signal_in_task;
    if (receive->completion)
        cp_device_defer(tags->device, &receive->signal);
}

CP_HOT_INLINE void withdraw(cp_mailbox *mailbox, cp_bin *bin, cp_receive *receive)
{
    mailbox->wild_receives -= cp_pattern_of((int)bin->source, bin->tag) != 0;
    cp_bins_remove(&mailbox->receives, bin, &receive->place);
}

void cp_receive_withdraw(cp_mailbox *mailbox, cp_bin *bin, cp_receive *receive)
{
    withdraw(mailbox, bin, receive);
}

CP_HOT_INLINE cp_receive *take_oldest_receive(cp_mailbox *mailbox, int source, uint64_t tag)
{
    cp_bin *oldest = cp_bins_find(&mailbox->receives, source, tag);
    for (unsigned pattern = 1; CP_UNLIKELY(mailbox->wild_receives) && pattern < CP_PATTERNS; pattern++) {
        cp_bin *bin = cp_bins_find(&mailbox->receives, source_in(pattern, source), tag_in(pattern, tag));
        if (bin && (!oldest || first_in(bin)->number < first_in(oldest)->number))
            oldest = bin;
    }
    if (!oldest)
        return nullptr;
    cp_receive *receive = first_in(oldest);
    withdraw(mailbox, oldest, receive);
    return receive;
}

/* Returns the bytes that the receive takes. */
CP_HOT_INLINE size_t describe(cp_receive *receive, const cp_peer *peer, int source_endpoint, uint64_t tag, size_t size)
{
    receive->stage = CP_RECEIVE_MATCHED;
    receive->event.status = size > receive->capacity ? CP_ERR_TRUNCATED : CP_OK;
    receive->event.rank = peer->rank;
    receive->event.size = size;
    receive->event.tag = tag;
    receive->event.source_endpoint = source_endpoint;
    return cp_min(size, receive->capacity);
}

static void ask_for_payload(cp_peer *peer, cp_receive *receive, int source_endpoint, cp_tag_header header, unsigned id)
{
    header.size = describe(receive, peer, source_endpoint, header.tag, header.size);
    if (peer->failed) {
        cp_receive_end_later(receive->tags, receive, CP_ERR_PEER);
        return;
    }
    receive->token = header.token;
    cp_list_push(&peer->tagged_receives, &receive->node);
    cp_channel_control(peer, CP_RECORD_TAG, id, &header, sizeof header);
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

static void *place_payload(const cp_message *message, void *arg)
{
    const cp_tags *tags = arg;
    cp_peer *peer = tags->device->channel->peers[message->source];
    cp_receive *receive =
        message->header_size == sizeof(cp_tag_header) ? receive_for(&peer->tagged_receives, message) : nullptr;
    if (!receive || message->size != cp_min(receive->event.size, receive->capacity))
        return &cp_place_nowhere;
    cp_list_remove(&peer->tagged_receives, &receive->node);
    peer->receiving = receive;
    return receive->buffer;
}

static void end_with_payload(cp_peer *peer, cp_receive *receive, cp_status status)
{
    if (status != CP_OK)
        receive->event.status = status;
    end_now(peer, receive);
}

static void payload_landed(const cp_message *message, void *arg)
{
    const cp_tags *tags = arg;
    cp_peer *peer = tags->device->channel->peers[message->source];
    end_with_payload(peer, peer->receiving, message->status);
}

static void drop(cp_peer *peer, unsigned endpoint, const cp_tag_header *header)
{
    cp_device *device = peer->device;
    device->stats.messages_dropped++;
    cp_messages_note_dropped(device->messages,
                             "rank %d sent tag %" PRIu64 " to endpoint %u on rank %d, which never received it",
                             peer->rank, header->tag, endpoint, device->rank);
    if (header->token)
        cp_channel_control(peer, CP_RECORD_TAG, CP_TAG_DECLINE, header, sizeof *header);
}

static void set_medium_kept(cp_peer *peer, size_t bytes)
{
    peer->medium_kept = bytes;
    const bool must_offer = bytes > (peer->was_told_to_offer ? 0 : CP_FRAME_MAX);
    if (must_offer == peer->was_told_to_offer || peer->failed)
        return;
    peer->was_told_to_offer = must_offer;
    cp_channel_control(peer, CP_RECORD_TAG, must_offer ? CP_TAG_ONLY_OFFERS : CP_TAG_NOT_ONLY_OFFERS,
                       &(cp_tag_header){}, sizeof(cp_tag_header));
}

static CP_NOINLINE void keep(cp_peer *peer, cp_record record, const cp_tag_header *header, const char *payload)
{
    cp_device *device = peer->device;
    cp_mailbox *mailbox = &device->tags->mailboxes[cp_record_target(record)];
    if (cp_messages_is_out_of_patience(device->messages)) {
        drop(peer, cp_record_target(record), header);
        return;
    }
    const size_t size = cp_record_size(record);
    cp_unexpected *message = cp_bins_reserve(&mailbox->messages) ? malloc(sizeof *message + size) : nullptr;
    if (!message) {
        cp_peer_fail(peer, "this rank ran out of memory for a message that had to wait");
        return;
    }
    message->peer = peer;
    message->header = *header;
    message->medium_size = cp_record_id(record) == CP_TAG_MEDIUM ? (uint32_t)size : 0;
    message->hold =
        cp_channel_hold(peer, cp_record_lane(record), sizeof *message + size - message->medium_size + TABLE_CHARGE);
    set_medium_kept(peer, peer->medium_kept + message->medium_size);
    message->source_endpoint = (int)cp_record_source(record);
    cp_copy(message->payload, payload, size);
    for (unsigned pattern = 0; pattern < CP_PATTERNS; pattern++)
        cp_bins_append(&mailbox->messages, source_in(pattern, peer->rank), tag_in(pattern, header->tag),
                       &message->places[pattern]);
    device->stats.tags_unexpected++;
}

/* The record is checked. */
CP_HOT_INLINE void receive_whole(cp_peer *peer, cp_mailbox *mailbox, cp_record record, const char *body)
{
    uint64_t tag;
    memcpy(&tag, body, sizeof tag);
    const size_t size = cp_record_size(record);
    cp_receive *receive = take_oldest_receive(mailbox, peer->rank, tag);
    if (CP_UNLIKELY(!receive)) {
        keep(peer, record, &(cp_tag_header){.tag = tag, .size = size}, body + sizeof tag);
        return;
    }
    cp_copy(receive->buffer, body + sizeof tag, describe(receive, peer, (int)cp_record_source(record), tag, size));
    end_now(peer, receive);
}

static inline bool is_whole(cp_record record)
{
    return cp_record_id(record) <= CP_TAG_MEDIUM && cp_record_header_size(record) == sizeof(uint64_t) &&
           cp_record_target(record) < CP_ENDPOINTS_MAX;
}

size_t cp_tag_run_receive(cp_peer *peer, cp_record record, const char *body, const char *last_body)
{
    if (!is_whole(record))
        return 0;
    cp_mailbox *mailbox = &peer->device->tags->mailboxes[cp_record_target(record)];
    size_t done = 0;
    for (; cp_run_reaches(record, body, last_body); done++, body += cp_record_span(record))
        receive_whole(peer, mailbox, record, body);
    return done;
}

static CP_NOINLINE cp_receipt receive_offer_or_answer(cp_peer *peer, cp_record record, const char *body)
{
    cp_tag_header header;
    if (cp_record_header_size(record) != sizeof header || cp_record_size(record) ||
        cp_record_target(record) >= CP_ENDPOINTS_MAX)
        return CP_MALFORMED;
    memcpy(&header, body, sizeof header);
    const bool is_announced = cp_record_id(record) == CP_TAG_OFFER_ANNOUNCED;
    if (cp_record_id(record) != CP_TAG_OFFER && !is_announced)
        return cp_tag_answer_receive(peer, record, &header);
    if (!header.token)
        return CP_MALFORMED;
    cp_receive *receive =
        take_oldest_receive(&peer->device->tags->mailboxes[cp_record_target(record)], peer->rank, header.tag);
    if (!receive) {
        keep(peer, record, &header, nullptr);
        return CP_CONSUMED;
    }
    if (!is_announced && cp_peer_ready(peer) == CP_OK && header.size < cp_large_min(peer))
        cp_channel_widen_for(peer, cp_record_lane(record), header.size);
    ask_for_payload(peer, receive, (int)cp_record_source(record), header,
                    is_announced && header.size <= receive->capacity ? CP_TAG_TAKEN : CP_TAG_ASK);
    return CP_CONSUMED;
}

cp_receipt cp_tag_record_receive(cp_peer *peer, cp_record record, const char *body)
{
    if (!is_whole(record))
        return receive_offer_or_answer(peer, record, body);
    receive_whole(peer, &peer->device->tags->mailboxes[cp_record_target(record)], record, body);
    return CP_CONSUMED;
}

static void *place_ahead(const cp_message *message, void *arg)
{
    cp_tags *tags = arg;
    cp_peer *peer = tags->device->channel->peers[message->source];
    const cp_ahead_header *header = message->header;
    if (message->header_size != sizeof *header || !header->offer.token || !message->size ||
        header->offer.size != message->size || cp_record_size(header->record) ||
        cp_record_target(header->record) >= CP_ENDPOINTS_MAX) {
        cp_peer_fail(peer, "it sent a malformed message");
        return &cp_place_nowhere;
    }
    cp_receive *receive =
        take_oldest_receive(&tags->mailboxes[cp_record_target(header->record)], peer->rank, header->offer.tag);
    if (!receive) {
        keep(peer, header->record, &header->offer, nullptr);
    } else if (receive->capacity < message->size) {
        ask_for_payload(peer, receive, message->source_endpoint, header->offer, CP_TAG_ASK);
    } else {
        describe(receive, peer, message->source_endpoint, header->offer.tag, message->size);
        receive->token = header->offer.token;
        cp_list_push(&peer->tagged_ahead, &receive->node);
        return receive->buffer;
    }
    return &cp_place_nowhere;
}

static void landed_ahead(const cp_message *message, void *arg)
{
    const cp_tags *tags = arg;
    cp_peer *peer = tags->device->channel->peers[message->source];
    cp_receive *receive = receive_for(&peer->tagged_ahead, message);
    cp_list_remove(&peer->tagged_ahead, &receive->node);
    cp_channel_control(peer, CP_RECORD_TAG, CP_TAG_TAKEN, message->header, sizeof(cp_tag_header));
    end_with_payload(peer, receive, message->status);
}

void cp_tags_setup_payloads(cp_tags *tags)
{
    cp_handler *handlers = tags->device->messages->endpoints[CP_INTERNAL_ENDPOINT]->handlers;
    handlers[CP_HANDLER_TAGGED_PAYLOAD] = (cp_handler){payload_landed, place_payload, tags};
    handlers[CP_HANDLER_TAGGED_AHEAD] = (cp_handler){landed_ahead, place_ahead, tags};
}

cp_unexpected *cp_unexpected_find(const cp_mailbox *mailbox, int source, uint64_t tag)
{
    const cp_bin *bin = cp_bins_find(&mailbox->messages, source, tag);
    return bin ? CP_CONTAINER(bin->first - cp_pattern_of(source, tag), cp_unexpected, places) : nullptr;
}

cp_event cp_unexpected_event(const cp_unexpected *message)
{
    return (cp_event){.rank = message->peer->rank,
                      .size = message->header.size,
                      .tag = message->header.tag,
                      .source_endpoint = message->source_endpoint};
}

static void forget(cp_mailbox *mailbox, cp_unexpected *message)
{
    for (unsigned pattern = 0; pattern < CP_PATTERNS; pattern++)
        cp_bins_remove(&mailbox->messages,
                       cp_bins_slot(&mailbox->messages, source_in(pattern, message->peer->rank),
                                    tag_in(pattern, message->header.tag)),
                       &message->places[pattern]);
    message->peer->device->stats.tags_unexpected--;
    cp_channel_unhold(message->peer, message->hold);
    set_medium_kept(message->peer, message->peer->medium_kept - message->medium_size);
    free(message);
}

void cp_unexpected_receive(cp_tags *tags, cp_mailbox *mailbox, cp_unexpected *message, cp_receive *receive)
{
    const cp_tag_header *header = &message->header;
    if (header->token) {
        ask_for_payload(message->peer, receive, message->source_endpoint, *header, CP_TAG_ASK_LATE);
    } else {
        cp_copy(receive->buffer, message->payload,
                describe(receive, message->peer, message->source_endpoint, header->tag, header->size));
        cp_count_handled(message->peer, header->size);
        cp_receive_end_later(tags, receive, CP_OK);
    }
    forget(mailbox, message);
}

void cp_tags_drop_unmatched(cp_device *device)
{
    for (unsigned endpoint = 0; endpoint < CP_ENDPOINTS_MAX; endpoint++) {
        cp_mailbox *mailbox = &device->tags->mailboxes[endpoint];
        for (cp_unexpected *message; (message = cp_unexpected_find(mailbox, CP_ANY_SOURCE, CP_ANY_TAG));) {
            drop(message->peer, endpoint, &message->header);
            forget(mailbox, message);
        }
    }
}
