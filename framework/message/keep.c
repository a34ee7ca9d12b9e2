/* Messages that a handler keeps after it has returned. */
#include "message/internal.h"

#include "memory/pool.h"
#include "param/registry.h"

#include <stdlib.h>

/* What malloc adds to a block, and the user's pointer to it. */
enum { KEPT_OVERHEAD = 32 };

typedef struct kept_message {
    cp_message message;
    cp_chain chain;
    cp_node released_node;
    cp_messages *messages;
    cp_peer *peer;
    cp_hold hold;
    char *buffer; /* Taken over from a stream. */
    alignas(8) char bytes[];
} kept_message;

cp_status cp_message_keep(const cp_message *message, const cp_message **result)
{
    if (!message || !result)
        return cp_fail(CP_ERR_ARGUMENT, "cp_message_keep needs a message, and a place for the kept one");
    const cp_device *device = cp_this_thread.dispatching;
    if (!device || !device->open || device->messages->delivery.message != message)
        return cp_fail(CP_ERR_STATE, "only the running handler of a message can keep it");
    cp_messages *messages = device->messages;
    const cp_delivery *delivery = &messages->delivery;
    if (delivery->buffer && !*delivery->buffer)
        return cp_fail(CP_ERR_STATE, "the message has been kept already");
    const size_t header_room = cp_align8(message->header_size);
    const size_t own_size = sizeof(kept_message) + header_room + (delivery->in_frame ? message->size : 0);
    kept_message *kept = malloc(own_size);
    if (!kept)
        return cp_fail_memory("a kept message");
    *kept = (kept_message){.message = *message, .messages = messages, .peer = device->channel->peers[message->source]};
    cp_copy(kept->bytes, message->header, message->header_size);
    kept->message.header = kept->bytes;
    if (delivery->in_frame) {
        cp_copy(kept->bytes + header_room, message->payload, message->size);
        kept->message.payload = kept->bytes + header_room;
    } else if (delivery->buffer) {
        kept->buffer = *delivery->buffer;
        *delivery->buffer = nullptr;
    }
    kept->hold = cp_channel_hold(kept->peer, cp_record_lane(delivery->record),
                                 own_size + KEPT_OVERHEAD +
                                     (kept->buffer ? cp_heap_cost(device, kept->buffer, message->size) : 0));
    if (kept->hold.charged)
        cp_messages_is_out_of_patience(messages);
    messages->device->stats.messages_kept++;
    cp_chain_add(&messages->kept, &kept->chain);
    *result = &kept->message;
    return CP_OK;
}

cp_status cp_message_release(const cp_message *message)
{
    if (!message)
        return cp_fail(CP_ERR_ARGUMENT, "cp_message_release needs a kept message");
    kept_message *kept = CP_CONTAINER(message, kept_message, message);
    cp_messages *messages = kept->messages;
    cp_device *device = messages->device;
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    if (!messages->released.first)
        cp_device_defer(device, &messages->hand_back);
    cp_list_push(&messages->released, &kept->released_node);
    cp_device_leave(device);
    return CP_OK;
}

static void free_kept(kept_message *kept)
{
    cp_chain_remove(&kept->chain);
    free(kept->buffer);
    free(kept);
}

void cp_kept_hand_back(cp_task *task)
{
    cp_messages *messages = CP_CONTAINER(task, cp_messages, hand_back);
    if (!messages->device->repolling)
        messages->releases_left = messages->releases_max;
    for (; messages->releases_left && messages->released.first; messages->releases_left--) {
        kept_message *kept = CP_CONTAINER(cp_list_pop(&messages->released), kept_message, released_node);
        messages->device->stats.messages_kept--;
        cp_channel_unhold(kept->peer, kept->hold);
        free_kept(kept);
    }
    if (messages->released.first)
        cp_device_defer(messages->device, task);
}

void cp_kept_free_all(cp_messages *messages)
{
    const cp_device *device = messages->device;
    if (messages->kept && cp_param_number(device->params, "mpool_leakcheck"))
        cp_log(&device->logger, CP_LOG_WARNING, "%zu kept messages were never released",
               (size_t)device->stats.messages_kept);
    CP_CHAIN_EACH (member, messages->kept)
        free_kept(CP_CONTAINER(member, kept_message, chain));
}
