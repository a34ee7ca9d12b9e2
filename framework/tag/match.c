/* Arrivals: matching them, and keeping those that no receive fits. */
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
    signal_and_free(CP_CONTAINER(task, cp_receive, task));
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
    receive->task.run = signal_in_task;
    if (receive->completion)
        cp_device_defer(tags->device, &receive->task);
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

void cp_receive_end(cp_peer *peer, cp_receive *receive, cp_status status)
{
    if (status != CP_OK)
        receive->event.status = status;
    end_now(peer, receive);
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

static size_t medium_size_of(cp_record record)
{
    return cp_record_id(record) == CP_TAG_MEDIUM ? cp_record_size(record) : 0;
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
    message->record = record;
    message->hold =
        cp_channel_hold(peer, cp_record_lane(record), sizeof *message + size - medium_size_of(record) + TABLE_CHARGE);
    set_medium_kept(peer, peer->medium_kept + medium_size_of(record));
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
    cp_copy(receive->buffer, body + sizeof tag, cp_receive_describe(receive, peer, record, tag, size));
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

cp_receive *cp_offer_match(cp_peer *peer, cp_record record, const cp_tag_header *offer, const char *payload)
{
    cp_receive *receive =
        take_oldest_receive(&peer->device->tags->mailboxes[cp_record_target(record)], peer->rank, offer->tag);
    if (!receive)
        keep(peer, record, offer, payload);
    return receive;
}

static CP_NOINLINE cp_receipt receive_offer_or_answer(cp_peer *peer, cp_record record, const char *body)
{
    cp_tag_header header;
    const bool is_large = cp_record_id(record) == CP_TAG_LARGE_OFFER;
    if (cp_record_header_size(record) != sizeof header || cp_record_size(record) != (is_large ? sizeof(uint64_t) : 0) ||
        cp_record_target(record) >= CP_ENDPOINTS_MAX)
        return CP_MALFORMED;
    memcpy(&header, body, sizeof header);
    if (cp_record_id(record) != CP_TAG_OFFER && !is_large)
        return cp_tag_answer_receive(peer, record, &header);
    if (!header.token)
        return CP_MALFORMED;
    cp_receive *receive = cp_offer_match(peer, record, &header, body + sizeof header);
    if (!receive)
        return CP_CONSUMED;
    if (!is_large && cp_peer_ready(peer) == CP_OK && header.size < cp_large_min(peer))
        cp_channel_widen_for(peer, cp_record_lane(record), header.size);
    cp_offer_accept(peer, receive, record, header, body + sizeof header, false);
    return CP_CONSUMED;
}

cp_receipt cp_tag_record_receive(cp_peer *peer, cp_record record, const char *body)
{
    if (!is_whole(record))
        return receive_offer_or_answer(peer, record, body);
    receive_whole(peer, &peer->device->tags->mailboxes[cp_record_target(record)], record, body);
    return CP_CONSUMED;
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
                      .source_endpoint = (int)cp_record_source(message->record)};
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
    set_medium_kept(message->peer, message->peer->medium_kept - medium_size_of(message->record));
    free(message);
}

void cp_unexpected_receive(cp_tags *tags, cp_mailbox *mailbox, cp_unexpected *message, cp_receive *receive)
{
    const cp_tag_header *header = &message->header;
    if (header->token) {
        cp_offer_accept(message->peer, receive, message->record, *header, message->payload, true);
    } else {
        cp_copy(receive->buffer, message->payload,
                cp_receive_describe(receive, message->peer, message->record, header->tag, header->size));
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
