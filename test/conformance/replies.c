/* What a handler may and may not do: one reply of up to eager_max bytes, no reply to a reply, and nothing that blocks.
 */
#include "fixture.h"

#include <string.h>

enum { REQUEST, REPLY };

static uint64_t requests, replies;
static size_t eager_max;

static void start(const char *const *settings, cp_handler_fn *on_request, cp_handler_fn *on_reply)
{
    open_connected_device(settings);
    requests = replies = 0;
    eager_max = parameter("eager_max");
    CHECK_OK(cp_am_register(here.endpoint, REQUEST, on_request, &requests));
    CHECK_OK(cp_am_register(here.endpoint, REPLY, on_reply, &replies));
}

static void ask_once_and_close(size_t size)
{
    CHECK_OK(cp_am_send(here.endpoint, here.next, REQUEST, sample_bytes(0), size, 0));
    close_device();
    CHECK_EQUAL(requests, 1);
    CHECK_EQUAL(replies, 1);
}

static void reply_at_the_limits(const cp_message *message, void *count)
{
    static unsigned char copy[64 * KIB + 1];
    memcpy(copy, sample_bytes(requests), eager_max);
    CHECK_STATUS(cp_am_reply(message, REPLY, nullptr, 0, copy, eager_max + 1), CP_ERR_ARGUMENT);
    CHECK_CONTAINS(cp_last_error(), "eager_max");
    CHECK_STATUS(cp_am_reply(message, REPLY, copy, CP_HEADER_MAX + 1, nullptr, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_am_reply(message, 65536, nullptr, 0, nullptr, 0), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_am_reply(message, REPLY, sample_bytes(1), CP_HEADER_MAX, copy, eager_max), CP_OK);
    memset(copy, 0, eager_max);
    CHECK_STATUS(cp_am_reply(message, REPLY, nullptr, 0, nullptr, 0), CP_ERR_STATE);
    count_message(message, count);
}

static void on_largest_reply(const cp_message *message, void *count)
{
    CHECK_EQUAL(message->source, here.next);
    CHECK_EQUAL(message->header_size, CP_HEADER_MAX);
    CHECK_BYTES(message->header, sample_bytes(1), CP_HEADER_MAX);
    CHECK_EQUAL(message->size, eager_max);
    CHECK_BYTES(message->payload, sample_bytes(replies), eager_max);
    CHECK_STATUS(cp_am_reply(message, REPLY, nullptr, 0, nullptr, 0), CP_ERR_STATE);
    count_message(message, count);
}

static void one_reply_of_up_to_eager_max(void)
{
    static const char *const limits[] = {"eager_max=64", "eager_max=8K", "eager_max=64K"};
    for (size_t index = 0; index < LENGTH(limits); index++) {
        start(SETTINGS(limits[index]), reply_at_the_limits, on_largest_reply);
        ask_once_and_close(index * MIB);
    }
}

static void replies_need_no_room_and_keep_order(void)
{
    enum { QUESTIONS = 100 };
    start(SETTINGS(SMALLEST_QUEUES, "eager_max=64K", "credit_initial=16K", "backlog_max=1M"), reply_at_the_limits,
          on_largest_reply);
    for (int asked = 0; here.rank == 0 && asked < QUESTIONS; asked++)
        CHECK_OK(cp_am_send(here.endpoint, here.next, REQUEST, nullptr, 0, CP_MORE));
    CHECK_OK(cp_flush(here.device));
    meet_aside();
    if (here.previous == 0) /* The asker takes no reply meanwhile. */
        linger();
    meet_aside();
    close_device();
    CHECK_EQUAL(replies, here.rank == 0 ? QUESTIONS : 0);
}

static cp_message kept;

static void reply_and_keep(const cp_message *message, void *count)
{
    kept = *message;
    CHECK_STATUS(cp_am_reply(message, REPLY, nullptr, 0, "reply", sizeof "reply"), CP_OK);
    count_message(message, count);
}

static void no_reply_after_the_handler_returned(void)
{
    start(nullptr, reply_and_keep, count_message);
    CHECK_OK(cp_am_send(here.endpoint, here.next, REQUEST, nullptr, 0, 0));
    await_count(&requests, 1);
    CHECK_STATUS(cp_am_reply(&kept, REPLY, nullptr, 0, nullptr, 0), CP_ERR_STATE);
    close_device();
    CHECK_EQUAL(replies, 1);
}

static void *try_to_reply_in_place(const cp_message *message, void *)
{
    CHECK_STATUS(cp_am_reply(message, REPLY, nullptr, 0, nullptr, 0), CP_ERR_STATE);
    CHECK_STATUS(cp_barrier(here.device), CP_ERR_STATE);
    return nullptr;
}

static void no_reply_from_place(void)
{
    for (size_t size = 1; size <= MIB; size *= KIB) {
        start(nullptr, nullptr, count_message);
        CHECK_OK(cp_am_register_placed(here.endpoint, REQUEST, try_to_reply_in_place, reply_and_keep, &requests));
        ask_once_and_close(size);
    }
}

static void a_reply_waits_for_its_handler(void)
{
    start(nullptr, reply_and_keep, nullptr);
    CHECK_OK(cp_am_send(here.endpoint, here.next, REQUEST, nullptr, 0, 0));
    await_count(&requests, 1);
    CHECK_OK(cp_barrier(here.device));
    linger();
    CHECK_OK(cp_am_register(here.endpoint, REPLY, count_message, &replies));
    await_count(&replies, 1);
    close_device();
}

static cp_completion *counter, *queue;

static bool try_to_block(void *unused)
{
    int value = 0;
    int all[RANKS_MAX];
    cp_event event;
    cp_device *device;
    CHECK_STATUS(cp_wait_until(here.device, never, unused, CP_FOREVER), CP_ERR_STATE);
    CHECK_STATUS(cp_counter_wait(counter, 1, CP_FOREVER), CP_ERR_STATE);
    CHECK_STATUS(cp_queue_wait(queue, &event, CP_FOREVER), CP_ERR_STATE);
    CHECK_STATUS(cp_barrier(here.device), CP_ERR_STATE);
    CHECK_STATUS(cp_barrier(here.aside), CP_ERR_STATE);
    CHECK_STATUS(cp_broadcast(here.device, &value, sizeof value, 0), CP_ERR_STATE);
    CHECK_STATUS(cp_allgather(here.device, &value, all, sizeof value), CP_ERR_STATE);
    CHECK_STATUS(cp_allreduce(here.device, &value, all, 1, CP_INT32, CP_SUM), CP_ERR_STATE);
    CHECK_STATUS(cp_device_open(here.job, nullptr, &device), CP_ERR_STATE);
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_STATE);
    CHECK_STATUS(cp_close(here.job), CP_ERR_STATE);
    CHECK_COMPARE(cp_progress(here.device), <=, 0);
    return true;
}

static void block_then_reply(const cp_message *message, void *count)
{
    try_to_block(nullptr);
    reply_and_keep(message, count);
}

static void handlers_and_conditions_cannot_block(void)
{
    start(nullptr, block_then_reply, count_message);
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_OK(cp_queue_create(here.device, &queue));
    CHECK_OK(cp_wait_until(here.device, try_to_block, nullptr, PATIENCE));
    ask_once_and_close(0);
}

int main(void)
{
    fixture_join(1);
    CASE(one_reply_of_up_to_eager_max);
    CASE(replies_need_no_room_and_keep_order);
    CASE(no_reply_after_the_handler_returned);
    CASE(no_reply_from_place);
    CASE(a_reply_waits_for_its_handler);
    CASE(handlers_and_conditions_cannot_block);
    return fixture_leave();
}
