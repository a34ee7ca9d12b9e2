/* The calls that receive, and the ends of receives that no message will match. */
#include "tag/internal.h"

#include "device/completion.h"
#include "util/pages.h"

#include <stdlib.h>

/* Ends the waiting receives that name the source, or all of them if it is CP_ANY_SOURCE. */
static void end_receives(cp_tags *tags, int source, cp_status status)
{
    for (size_t endpoint = 0; endpoint < CP_ENDPOINTS_MAX; endpoint++) {
        cp_mailbox *mailbox = &tags->mailboxes[endpoint];
        for (size_t i = 0; i < mailbox->receives.capacity; i++) {
            cp_bin *bin = &mailbox->receives.slots[i];
            while (bin->first && (source == CP_ANY_SOURCE || bin->source == source)) {
                cp_receive *receive = CP_CONTAINER(bin->first, cp_receive, place);
                cp_receive_withdraw(mailbox, bin, receive);
                cp_receive_end_later(tags, receive, status);
            }
        }
    }
}

static void peer_failed(cp_peer *peer)
{
    cp_tags *tags = peer->device->tags;
    cp_tag_offers_abandon(tags, peer);
    for (cp_node *node; (node = cp_list_pop(&peer->tagged_receives));)
        cp_receive_end_later(tags, CP_CONTAINER(node, cp_receive, node), CP_ERR_PEER);
    if (!peer->device->channel->closing)
        end_receives(tags, peer->rank, CP_ERR_PEER);
}

cp_status cp_tags_create(cp_device *device)
{
    cp_tags *tags = cp_lines_allocate(sizeof *tags);
    if (!tags)
        return cp_fail_memory("the tables of tags");
    device->tags = tags;
    tags->device = device;
    tags->receives = cp_pool_of_small_objects(sizeof(cp_receive));
    tags->watcher.failed = peer_failed;
    cp_list_push(&device->channel->watchers, &tags->watcher.node);
    device->channel->receivers[CP_RECORD_TAG] = cp_tag_record_receive;
    device->channel->run_receivers[CP_RECORD_TAG] = cp_tag_run_receive;
    device->messages->drop_unmatched = cp_tags_drop_unmatched;
    cp_tags_setup_payloads(tags);
    return cp_callback_create(device, cp_tag_payload_sent, nullptr, &tags->payload_sent);
}

void cp_tags_cancel_all(cp_device *device)
{
    device->tags->closed = true;
    end_receives(device->tags, CP_ANY_SOURCE, CP_ERR_CANCELLED);
    cp_tags_drop_unmatched(device);
    cp_device_finish_tasks(device);
}

void cp_tags_destroy(cp_device *device)
{
    cp_tags *tags = device->tags;
    if (!tags)
        return;
    for (size_t endpoint = 0; endpoint < CP_ENDPOINTS_MAX; endpoint++) {
        free(tags->mailboxes[endpoint].receives.slots);
        free(tags->mailboxes[endpoint].messages.slots);
    }
    free(tags->offers.slots);
    cp_pool_free(&tags->receives);
    free(tags);
}

CP_HOT_INLINE cp_status check_source(const cp_device *device, int source)
{
    return CP_LIKELY(source >= CP_ANY_SOURCE && source < device->size) ? CP_OK : cp_device_check_rank(device, source);
}

/* Everything that can fail comes here, so that `start` cannot. */
CP_HOT_INLINE cp_status check_receive(const cp_endpoint *endpoint, int source, const void *buffer, size_t capacity)
{
    cp_device *device = endpoint->device;
    if (check_source(device, source) != CP_OK)
        return CP_ERR_ARGUMENT;
    if (CP_UNLIKELY(capacity && !buffer))
        return cp_fail(CP_ERR_ARGUMENT, "the buffer is NULL but has a capacity");
    if (CP_UNLIKELY(device->tags->closed))
        return cp_fail(CP_ERR_STATE, "the device is closing");
    return cp_bins_reserve(&device->tags->mailboxes[endpoint->index].receives) ? CP_OK : cp_fail_memory("a receive");
}

CP_HOT_INLINE void describe_wanted(cp_tags *tags, cp_receive *receive, int source, uint64_t tag, void *context)
{
    receive->tags = tags;
    receive->stage = CP_RECEIVE_WAITING;
    receive->event = (cp_event){.rank = source, .context = context, .tag = tag};
}

CP_HOT_INLINE void enqueue(cp_tags *tags, cp_mailbox *mailbox, cp_receive *receive, int source, uint64_t tag)
{
    receive->number = ++tags->last_number;
    mailbox->wild_receives += cp_pattern_of(source, tag) != 0;
    cp_bins_append(&mailbox->receives, source, tag, &receive->place);
}

CP_HOT_INLINE void start(const cp_endpoint *endpoint, cp_receive *receive, int source, uint64_t tag, void *context)
{
    cp_device *device = endpoint->device;
    cp_tags *tags = device->tags;
    cp_mailbox *mailbox = &tags->mailboxes[endpoint->index];
    describe_wanted(tags, receive, source, tag, context);
    cp_unexpected *message = CP_UNLIKELY(mailbox->messages.count) ? cp_unexpected_find(mailbox, source, tag) : nullptr;
    if (message) {
        cp_unexpected_receive(tags, mailbox, message, receive);
        return;
    }
    /* A link lets the component notice the source's death. */
    if (source != CP_ANY_SOURCE && CP_UNLIKELY(cp_peer_ready(cp_channel_peer(device->channel, source)) != CP_OK)) {
        cp_receive_end_later(tags, receive, CP_ERR_PEER);
        return;
    }
    enqueue(tags, mailbox, receive, source, tag);
}

static inline cp_status enter(const cp_endpoint *endpoint)
{
    if (CP_LIKELY(endpoint))
        return cp_device_enter(endpoint->device);
    cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
    return CP_ERR_ARGUMENT;
}

CP_HOT_INLINE cp_receive *receive_in(cp_buffer memory, void *buffer, size_t capacity, cp_completion *completion)
{
    cp_receive *receive = (cp_receive *)(void *)memory.bytes;
    receive->buffer = buffer;
    receive->capacity = capacity;
    receive->completion = completion;
    return receive;
}

static CP_NOINLINE cp_status post_in_general(cp_endpoint *endpoint, int source, uint64_t tag, void *buffer,
                                             size_t capacity, cp_completion *completion, void *context)
{
    cp_status status = enter(endpoint);
    if (status != CP_OK)
        return status;
    cp_device *device = endpoint->device;
    cp_buffer memory = {};
    if (CP_UNLIKELY(!completion)) {
        cp_device_leave(device);
        return cp_fail(CP_ERR_ARGUMENT, "cp_tag_post_receive needs a completion");
    }
    status = cp_completion_check(device, completion, 0);
    if (status == CP_OK)
        status = check_receive(endpoint, source, buffer, capacity);
    if (status == CP_OK)
        status = cp_pool_take(device, &device->tags->receives, sizeof(cp_receive), &memory);
    if (status == CP_OK && (status = cp_completion_expect(completion)) != CP_OK)
        cp_pool_give(&memory);
    if (status == CP_OK && memory.bytes) {
        start(endpoint, receive_in(memory, buffer, capacity, completion), source, tag, context);
        status = CP_POSTED;
    }
    cp_device_leave(device);
    return status;
}

/* The short way calls nothing. It is open while nothing has to be made, and no message waits. */
cp_status cp_tag_post_receive(cp_endpoint *endpoint, int source, uint64_t tag, void *buffer, size_t capacity,
                              cp_completion *completion, void *context)
{
    cp_device *device = endpoint ? endpoint->device : nullptr;
    if (CP_UNLIKELY(!cp_device_is_unguarded(device) || (unsigned)source >= (unsigned)device->size || !buffer ||
                    !completion || completion->device != device || completion->kind == CP_COMPLETION_QUEUE))
        return post_in_general(endpoint, source, tag, buffer, capacity, completion, context);
    cp_tags *tags = device->tags;
    cp_mailbox *mailbox = &tags->mailboxes[endpoint->index];
    const cp_peer *peer = endpoint->peers[source];
    if (CP_UNLIKELY(!peer || peer->obstacles || tags->closed || !tags->receives.free || mailbox->messages.count ||
                    !cp_bins_have_room(&mailbox->receives)))
        return post_in_general(endpoint, source, tag, buffer, capacity, completion, context);
    cp_buffer memory;
    cp_pool_take(device, &tags->receives, sizeof(cp_receive), &memory);
    cp_completion_expect(completion);
    cp_receive *receive = receive_in(memory, buffer, capacity, completion);
    describe_wanted(tags, receive, source, tag, context);
    enqueue(tags, mailbox, receive, source, tag);
    return CP_POSTED;
}

static bool is_done(void *arg)
{
    const cp_receive *receive = arg;
    return receive->stage == CP_RECEIVE_DONE;
}

static cp_status await(const cp_endpoint *endpoint, cp_receive *receive, int source, uint64_t tag, int64_t timeout)
{
    cp_device *device = endpoint->device;
    const uint64_t failures_reported = device->failures_reported;
    const cp_status waited =
        cp_device_wait_for_user(device, is_done, receive, timeout,
                                source == CP_ANY_SOURCE ? CP_AWAIT("a tagged message from any rank")
                                                        : CP_AWAIT_RANK(source, "to send a tagged message"));
    if (receive->stage == CP_RECEIVE_WAITING) {
        cp_mailbox *mailbox = &device->tags->mailboxes[endpoint->index];
        cp_receive_withdraw(mailbox, cp_bins_slot(&mailbox->receives, source, tag), receive);
        return waited;
    }
    if (receive->stage == CP_RECEIVE_MATCHED) {
        /* The failure that ended the wait is left for the next. */
        if (waited == CP_ERR_PEER)
            device->failures_reported = failures_reported;
        cp_device_wait(device, is_done, receive, INT64_MAX,
                       CP_AWAIT_RANK(receive->event.rank, "to send the payload of a tagged message"));
    }
    const cp_event *event = &receive->event;
    if (event->status == CP_ERR_TRUNCATED)
        return cp_fail(CP_ERR_TRUNCATED, "a message of %zu bytes from rank %d does not fit a buffer of %zu",
                       event->size, event->rank, receive->capacity);
    return event->status == CP_OK ? CP_OK : cp_peer_error(device->channel->peers[event->rank]);
}

cp_status cp_tag_receive(cp_endpoint *endpoint, int source, uint64_t tag, void *buffer, size_t capacity,
                         cp_event *event, int64_t timeout)
{
    if (!endpoint)
        return cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
    cp_status status = cp_device_enter_to_block(endpoint->device, "cp_tag_receive");
    if (status != CP_OK)
        return status;
    status = cp_check_timeout(timeout);
    if (status == CP_OK)
        status = check_receive(endpoint, source, buffer, capacity);
    if (status == CP_OK) {
        cp_receive receive;
        receive.buffer = buffer;
        receive.capacity = capacity;
        receive.completion = nullptr;
        start(endpoint, &receive, source, tag, nullptr);
        status = await(endpoint, &receive, source, tag, timeout);
        receive.event.status = status;
        if (event)
            *event = receive.event;
    }
    cp_device_leave(endpoint->device);
    return status;
}

cp_status cp_tag_probe(cp_endpoint *endpoint, int source, uint64_t tag, cp_event *event)
{
    cp_status status = enter(endpoint);
    if (status != CP_OK)
        return status;
    cp_device *device = endpoint->device;
    status = check_source(device, source);
    const cp_unexpected *message =
        status == CP_OK ? cp_unexpected_find(&device->tags->mailboxes[endpoint->index], source, tag) : nullptr;
    if (message && event)
        *event = cp_unexpected_event(message);
    if (status == CP_OK && !message)
        status = source == CP_ANY_SOURCE || cp_peer_ready(cp_channel_peer(device->channel, source)) == CP_OK
                     ? CP_RETRY
                     : CP_ERR_PEER;
    cp_device_leave(device);
    return status;
}

static cp_status cancel(cp_tags *tags, cp_mailbox *mailbox, cp_bin *bin, const void *context)
{
    for (cp_place *place = bin ? bin->first : nullptr; place;
         place = place->next == bin->first ? nullptr : place->next) {
        cp_receive *receive = CP_CONTAINER(place, cp_receive, place);
        if (receive->completion && receive->event.context == context) {
            cp_receive_withdraw(mailbox, bin, receive);
            cp_receive_end_later(tags, receive, CP_ERR_CANCELLED);
            return CP_OK;
        }
    }
    return cp_fail(CP_ERR_STATE, "no unmatched receive has that source, tag and context");
}

cp_status cp_tag_cancel(cp_endpoint *endpoint, int source, uint64_t tag, const void *context)
{
    cp_status status = enter(endpoint);
    if (status != CP_OK)
        return status;
    cp_tags *tags = endpoint->device->tags;
    cp_mailbox *mailbox = &tags->mailboxes[endpoint->index];
    status = check_source(endpoint->device, source);
    if (status == CP_OK)
        status = cancel(tags, mailbox, cp_bins_find(&mailbox->receives, source, tag), context);
    cp_device_leave(endpoint->device);
    return status;
}
