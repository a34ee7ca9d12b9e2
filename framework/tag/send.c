/* The calls that send, and large payloads from their offer until they have been taken. */
#include "tag/internal.h"

#include "device/completion.h"
#include "util/options.h"

#include <stdlib.h>

typedef struct offer {
    cp_place place;
    cp_chain chain;
    cp_peer *peer;
    cp_tag_header header;
    const void *payload;
    cp_completion *completion;
    void *context;
    size_t copy_charge;
    bool is_awaited; /* By its post, which then frees it. */
    cp_loan loan;
    cp_loan *earlier; /* If it went whole after all, the loan of an earlier one in the same frame. */
    unsigned holders; /* The wait for an answer, or the payload that was asked for; and a payload sent ahead. */
    cp_status status; /* The first error. */
    char copy[];
} offer;

static void release(offer *offered, cp_status status)
{
    if (offered->status == CP_OK)
        offered->status = status;
    if (--offered->holders)
        return;
    cp_peer *peer = offered->peer;
    cp_completion *completion = offered->completion;
    const cp_event event = {
        .status = offered->status, .rank = peer->rank, .size = offered->header.size, .context = offered->context};
    peer->device->outstanding--;
    peer->tagged_copies -= offered->copy_charge;
    if (!offered->is_awaited)
        free(offered);
    if (completion)
        cp_completion_signal(completion, &event);
}

static void loan_returned(cp_task *task)
{
    offer *offered = CP_CONTAINER(task, offer, loan.returned);
    if (offered->earlier)
        cp_loan_release(offered->peer->device, offered->earlier, offered->loan.status);
    offered->peer->operations--;
    release(offered, offered->loan.status);
}

/* One of the offer's holds becomes a loan, which the caller holds. It returns in a task. */
static void begin_loan(offer *offered)
{
    offered->peer->operations++;
    offered->loan = (cp_loan){.returned.run = loan_returned, .holders = 1};
}

/* A receiver that has the payload's address may read it until the link is gone, which an earlier task sees to. */
static void release_after_failure(offer *offered, cp_status status)
{
    begin_loan(offered);
    cp_loan_release(offered->peer->device, &offered->loan, status);
}

static void withdraw(cp_tags *tags, offer *offered)
{
    cp_chain_remove(&offered->chain);
    cp_bins_remove(&tags->offers, cp_bins_slot(&tags->offers, offered->peer->rank, offered->header.token),
                   &offered->place);
}

void cp_tag_offers_abandon(cp_tags *tags, cp_peer *peer)
{
    CP_CHAIN_EACH (member, peer->tagged_sends) {
        withdraw(tags, CP_CONTAINER(member, offer, chain));
        release_after_failure(CP_CONTAINER(member, offer, chain), CP_ERR_PEER);
    }
}

void cp_tag_payload_sent(const cp_event *event, void *)
{
    /* A payload that went ahead may be refused. Only an answer says what became of the message. */
    release(event->context, event->status == CP_ERR_UNDELIVERED ? CP_OK : event->status);
}

/* Takes over one of the offer's holds. */
static void post_payload(offer *offered, size_t size, bool is_fetched)
{
    cp_peer *peer = offered->peer;
    const cp_device *device = peer->device;
    const cp_am am = {.rank = peer->rank,
                      .endpoint = CP_INTERNAL_ENDPOINT,
                      .handler = CP_HANDLER_TAGGED_PAYLOAD,
                      .flags = CP_POST_ADMITTED | (is_fetched ? CP_POST_FETCHED | CP_POST_RENDEZVOUS : CP_POST_AT_ONCE),
                      .header = is_fetched ? (const void *)&offered->header.token : &offered->header,
                      .header_size = is_fetched ? sizeof offered->header.token : sizeof offered->header,
                      .payload = offered->payload,
                      .size = size,
                      .completion = device->tags->payload_sent,
                      .context = offered};
    const cp_status status = cp_message_post(device->messages->endpoints[CP_INTERNAL_ENDPOINT], &am, CP_LANE_GRANTED);
    if (status < 0) {
        cp_peer_fail(peer, cp_last_error());
        release_after_failure(offered, status);
    } else if (status != CP_POSTED) {
        release(offered, status);
    }
}

cp_receipt cp_tag_answer_receive(cp_peer *peer, cp_record record, const cp_tag_header *header)
{
    const unsigned answer = cp_record_id(record);
    if (answer == CP_TAG_ONLY_OFFERS || answer == CP_TAG_NOT_ONLY_OFFERS) {
        peer->must_offer = answer == CP_TAG_ONLY_OFFERS;
        return CP_CONSUMED;
    }
    cp_device *device = peer->device;
    const cp_bin *bin = cp_bins_find(&device->tags->offers, peer->rank, header->token);
    offer *offered = bin ? CP_CONTAINER(bin->first, offer, place) : nullptr;
    if (!offered || header->size > offered->header.size || (answer == CP_TAG_FETCH && !header->size))
        return CP_MALFORMED;
    withdraw(device->tags, offered);
    if (answer != CP_TAG_FETCH)
        peer->receives_late = answer == CP_TAG_ASK_LATE;
    if (answer == CP_TAG_ASK || answer == CP_TAG_ASK_LATE || answer == CP_TAG_FETCH)
        post_payload(offered, header->size, answer == CP_TAG_FETCH);
    else
        release(offered, answer == CP_TAG_TAKEN ? CP_OK : CP_ERR_UNDELIVERED);
    return CP_CONSUMED;
}

static bool has_ended(void *arg)
{
    const offer *offered = arg;
    return !offered->holders;
}

static cp_status await(offer *offered)
{
    cp_peer *peer = offered->peer;
    cp_device_wait(peer->device, has_ended, offered, INT64_MAX,
                   CP_AWAIT_RANK(peer->rank, "to receive a tagged message"));
    const cp_status status = offered->status;
    free(offered);
    if (status == CP_ERR_PEER)
        return cp_peer_error(peer);
    return status == CP_OK ? CP_OK : cp_fail(status, "rank %d closed without receiving the message", peer->rank);
}

/* Not if it would take the credit that later messages need. */
static bool may_go_ahead(const offer *offered, unsigned lane)
{
    const cp_peer *peer = offered->peer;
    return !peer->receives_late && peer->credit[lane] > 2 * (int64_t)offered->header.size;
}

/* A small crowd gains more from copying on two cores. So does a batch, whose receives are mostly posted in time, until
 * few of its payloads fit the receiver's ring. */
static bool is_left_for_crowd(const cp_peer *peer, size_t size, unsigned flags)
{
    enum { BATCHED_MAX = 24 << 10 };
    return flags & CP_MORE ? size > BATCHED_MAX && cp_waits_in_crowd(peer, size, CP_CROWD_FOR_STREAMS)
                           : cp_waits_in_crowd(peer, size, CP_CROWD_FOR_TAGS);
}

static bool put_medium(cp_peer *peer, cp_record record, uint64_t tag, const void *payload, size_t size, unsigned flags)
{
    return !peer->must_offer && !(size > CP_EARLY_MAX && is_left_for_crowd(peer, size, flags)) &&
           cp_put_medium(peer, cp_record_with_id(record, CP_TAG_MEDIUM), &tag, sizeof tag, payload, size, flags);
}

/* The send ends only once its frame has left, since its sender may then stop making progress. */
static bool send_whole(offer *offered, cp_record record, unsigned flags)
{
    cp_peer *peer = offered->peer;
    if (!put_medium(peer, record, offered->header.tag, offered->payload, offered->header.size, flags | CP_POST_HELD))
        return false;
    begin_loan(offered);
    offered->earlier = cp_channel_watch_frame(peer, &offered->loan);
    if (!cp_peer_holds(peer, flags))
        cp_channel_send_frame(peer);
    cp_loan_release(peer->device, &offered->loan, CP_OK);
    return true;
}

static cp_status post_offer(cp_endpoint *endpoint, offer *offered, cp_record record, unsigned flags)
{
    cp_peer *peer = offered->peer;
    flags = (flags & CP_MORE) | CP_POST_ADMITTED;
    const unsigned lane = cp_record_lane(record);
    if (cp_is_large(peer, offered->payload, offered->header.size, flags) ||
        is_left_for_crowd(peer, offered->header.size, flags))
        return cp_channel_post(peer, cp_record_with_id(record, CP_TAG_LARGE_OFFER), &offered->header,
                               sizeof offered->header, &(uint64_t){(uintptr_t)offered->payload}, sizeof(uint64_t),
                               flags);
    if (!may_go_ahead(offered, lane))
        return cp_channel_post(peer, record, &offered->header, sizeof offered->header, nullptr, 0, flags);
    const cp_ahead_header header = {offered->header, record};
    const cp_am am = {.rank = peer->rank,
                      .endpoint = CP_INTERNAL_ENDPOINT,
                      .handler = CP_HANDLER_TAGGED_AHEAD,
                      .flags = flags | CP_POST_AT_ONCE | CP_POST_NEVER_KEPT,
                      .header = &header,
                      .header_size = sizeof header,
                      .payload = offered->payload,
                      .size = offered->header.size,
                      .completion = peer->device->tags->payload_sent,
                      .context = offered};
    const cp_status status = cp_message_post(endpoint, &am, lane);
    peer->device->stats.tags_ahead += status >= 0;
    offered->holders += status == CP_POSTED;
    return status == CP_POSTED ? CP_OK : status;
}

static cp_status make_offer(cp_endpoint *endpoint, cp_peer *peer, cp_record record, const cp_tagged *tagged,
                            bool is_eager)
{
    /* Parting waits for offers, and so would never end if callbacks kept making them. */
    if (CP_UNLIKELY(peer->said_farewell))
        return cp_fail(CP_ERR_PEER, "the device is closing after a failure");
    cp_tags *tags = peer->device->tags;
    cp_flow *flow = cp_channel_flow(peer, cp_record_lane(record), cp_record_source(record));
    cp_status status = flow ? cp_channel_admit_operation(peer, flow, tagged->flags) : cp_fail_memory("a backlog");
    if (status != CP_OK)
        return status;
    /* A copy is an unmatched message that waits here instead of at its receiver, so it has the same bound. */
    const bool must_copy = !tagged->completion && ((tagged->flags & CP_TRY) || cp_in_callback());
    const bool is_copied = (is_eager || must_copy) && peer->tagged_copies <= peer->device->channel->held_max;
    if (must_copy && !is_copied) {
        peer->stats.retries++;
        return cp_fail(CP_RETRY, "rank %d has still to receive held_max bytes of tagged messages", peer->rank);
    }
    offer *offered =
        cp_bins_reserve(&tags->offers) ? malloc(sizeof *offered + (is_copied ? tagged->size : 0)) : nullptr;
    if (!offered)
        return cp_fail_memory("a tagged message");
    cp_completion *completion = is_copied ? nullptr : tagged->completion;
    *offered = (offer){.peer = peer,
                       .header = {tagged->tag, ++peer->last_token, tagged->size},
                       .completion = completion,
                       .context = tagged->context,
                       .copy_charge = is_copied ? sizeof *offered + tagged->size : 0,
                       .holders = 1,
                       .is_awaited = !is_copied && !completion};
    offered->payload = is_copied ? memcpy(offered->copy, tagged->payload, tagged->size) : tagged->payload;
    status = cp_completions_expect(completion, nullptr);
    const bool is_whole = status == CP_OK && send_whole(offered, record, tagged->flags);
    if (status == CP_OK && !is_whole) {
        status = post_offer(endpoint, offered, record, tagged->flags);
        if (status != CP_OK && completion)
            cp_completion_forget(completion);
    }
    if (status != CP_OK) {
        free(offered);
        return status;
    }
    cp_count_sent(peer, tagged->size);
    cp_device_count_outstanding(peer->device);
    peer->tagged_copies += offered->copy_charge;
    if (!is_whole) {
        cp_chain_add(&peer->tagged_sends, &offered->chain);
        cp_bins_append(&tags->offers, peer->rank, offered->header.token, &offered->place);
    }
    return offered->is_awaited ? await(offered) : completion ? CP_POSTED : CP_OK;
}

CP_HOT_INLINE cp_record tag_record(const cp_endpoint *endpoint, unsigned target, unsigned id, unsigned priority)
{
    return cp_record_between(cp_record_make(CP_RECORD_TAG, CP_LANE_USER + priority, id), endpoint->index, target);
}

/* A rank that does not wait for its send, and has receives posted, is mostly in an exchange. Both cores are then busy,
 * so fragments would not overlap. */
static bool seems_to_exchange(const cp_endpoint *endpoint, const cp_tagged *tagged)
{
    return tagged->completion && endpoint->device->tags->mailboxes[endpoint->index].receives.count;
}

static cp_status post_checked(cp_endpoint *endpoint, const cp_tagged *tagged)
{
    cp_peer *peer = cp_channel_peer(endpoint->device->channel, tagged->rank);
    cp_status status = cp_peer_ready(peer);
    if (status != CP_OK)
        return status;
    const unsigned target = (unsigned)tagged->endpoint;
    const bool is_eager = tagged->size <= endpoint->eager_max;
    const cp_record whole = tag_record(endpoint, target, CP_TAG_WHOLE, tagged->priority);
    if (is_eager && tagged->size <= peer->fragment_max)
        status = cp_channel_post(peer, whole, &tagged->tag, sizeof tagged->tag, tagged->payload, tagged->size,
                                 tagged->flags);
    else if (!cp_peer_takes_bulk(peer, tagged->size) ||
             !put_medium(peer, whole, tagged->tag, tagged->payload, tagged->size,
                         tagged->flags | (seems_to_exchange(endpoint, tagged) ? CP_POST_UNCUT : 0)))
        return make_offer(endpoint, peer, cp_record_with_id(whole, CP_TAG_OFFER), tagged, is_eager);
    if (status == CP_OK)
        cp_count_sent(peer, tagged->size);
    return status;
}

/* The fields that the two have in common. */
CP_HOT_INLINE cp_am as_message(const cp_tagged *tagged)
{
    return (cp_am){.endpoint = tagged->endpoint,
                   .flags = tagged->flags,
                   .priority = tagged->priority,
                   .payload = tagged->payload,
                   .size = tagged->size,
                   .completion = tagged->completion};
}

static cp_status check(const cp_device *device, const cp_tagged *tagged)
{
    if (tagged->tag == CP_ANY_TAG)
        return cp_fail(CP_ERR_ARGUMENT, "CP_ANY_TAG is not a tag to send");
    if (tagged->flags & CP_UNORDERED)
        return cp_fail(CP_ERR_ARGUMENT, "a tagged message does not take CP_UNORDERED");
    const cp_am am = as_message(tagged);
    const cp_status status = cp_device_check_rank(device, tagged->rank);
    return status == CP_OK ? cp_message_check(device, &am, false) : status;
}

static CP_NOINLINE cp_status post(cp_endpoint *endpoint, cp_tagged *tagged)
{
    if (!endpoint)
        return cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
    cp_device *device = endpoint->device;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    /* Whether or not a payload above eager_max can go whole, the caller sees it posted. */
    const bool promises = (tagged->flags & CP_SIGNAL) || (tagged->completion && tagged->size > endpoint->eager_max);
    status = check(device, tagged);
    tagged->flags |= endpoint->implied_flags;
    if (status == CP_OK && promises)
        status = cp_completion_promise(tagged->completion);
    if (status == CP_OK) {
        status = post_checked(endpoint, tagged);
        if (promises)
            status = cp_completion_keep_promise(
                tagged->completion, status,
                &(cp_event){.rank = tagged->rank, .size = tagged->size, .context = tagged->context});
    }
    cp_device_leave(device);
    return status;
}

CP_HOT_INLINE bool put_whole(const cp_endpoint *endpoint, cp_peer *peer, unsigned target, unsigned priority,
                             uint64_t tag, const void *payload, size_t size, unsigned flags)
{
    if (CP_UNLIKELY(!cp_channel_put(peer, CP_LANE_USER + priority, tag_record(endpoint, target, CP_TAG_WHOLE, priority),
                                    &tag, sizeof tag, payload, size, flags)))
        return false;
    cp_count_sent(peer, size);
    return true;
}

/* The short way of a small message, for a priority and a target that are good. Returns false, having done nothing, if
 * it is shut. */
CP_HOT_INLINE bool put_at_once(cp_endpoint *endpoint, const cp_tagged *tagged)
{
    cp_device *device = endpoint->device;
    if (CP_UNLIKELY((unsigned)tagged->rank >= (unsigned)device->size || tagged->tag == CP_ANY_TAG ||
                    tagged->flags > (CP_MORE | CP_TRY) || tagged->size > endpoint->eager_max ||
                    (tagged->size && !tagged->payload) || cp_device_enter(device) != CP_OK))
        return false;
    cp_peer *peer = endpoint->peers[tagged->rank];
    const bool sent = CP_LIKELY(peer && !peer->obstacles && tagged->size <= peer->fragment_max) &&
                      put_whole(endpoint, peer, (unsigned)tagged->endpoint, tagged->priority, tagged->tag,
                                tagged->payload, tagged->size, tagged->flags | endpoint->implied_flags);
    cp_device_leave(device);
    return sent;
}

static CP_NOINLINE cp_status read_and_post(cp_endpoint *endpoint, const cp_tagged *tagged)
{
    if (!tagged)
        return cp_fail(CP_ERR_ARGUMENT, "cp_tag_post needs a message");
    cp_tagged complete;
    const cp_status status = cp_options_read(&complete, sizeof complete, tagged, "cp_tagged");
    return status == CP_OK ? post(endpoint, &complete) : status;
}

cp_status cp_tag_post(cp_endpoint *endpoint, const cp_tagged *tagged)
{
    const cp_device *device = endpoint ? endpoint->device : nullptr;
    if (CP_LIKELY(device && tagged && tagged->struct_size == sizeof *tagged)) {
        const cp_am am = as_message(tagged);
        if (CP_LIKELY(!cp_message_flaw(device, &am, false) && put_at_once(endpoint, tagged)))
            return CP_OK;
    }
    return read_and_post(endpoint, tagged);
}

static CP_NOINLINE cp_status send_any(cp_endpoint *endpoint, int rank, uint64_t tag, const void *payload, size_t size,
                                      unsigned flags)
{
    const cp_tagged tagged = {.rank = rank,
                              .endpoint = endpoint ? (int)endpoint->index : 0,
                              .tag = tag,
                              .flags = flags,
                              .payload = payload,
                              .size = size};
    if (CP_LIKELY(endpoint && endpoint->device && put_at_once(endpoint, &tagged)))
        return CP_OK;
    cp_tagged copy = tagged;
    return post(endpoint, &copy);
}

/* The arguments are good, and the device has no lock. */
static CP_NOINLINE cp_status send_word(cp_endpoint *endpoint, int rank, uint64_t tag, const void *payload)
{
    cp_peer *peer = endpoint->peers[rank];
    if (CP_UNLIKELY(!peer || cp_peer_holds(peer, endpoint->implied_flags) ||
                    !cp_channel_put_alone(peer, CP_LANE_USER, tag_record(endpoint, endpoint->index, CP_TAG_WHOLE, 0),
                                          &tag, sizeof tag, payload, sizeof(uint64_t))))
        return send_any(endpoint, rank, tag, payload, sizeof(uint64_t), 0);
    cp_count_sent(peer, sizeof(uint64_t));
    return CP_OK;
}

cp_status cp_tag_send(cp_endpoint *endpoint, int rank, uint64_t tag, const void *payload, size_t size, unsigned flags)
{
    /* Adding a word to an open batch needs no call, and so saves no registers. */
    if (size == sizeof(uint64_t) && endpoint && (unsigned)rank < endpoint->word_ranks && tag != CP_ANY_TAG && payload) {
        if (!flags)
            return send_word(endpoint, rank, tag, payload);
        cp_peer *peer = endpoint->peers[rank];
        if (CP_LIKELY(flags == CP_MORE && peer && cp_channel_can_append(peer, sizeof tag, size) &&
                      put_whole(endpoint, peer, endpoint->index, 0, tag, payload, sizeof(uint64_t), CP_MORE)))
            return CP_OK;
    }
    return send_any(endpoint, rank, tag, payload, size, flags);
}
