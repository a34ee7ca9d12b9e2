/* Tagged messages arrive whole at every size, whether or not their receive came first, and end as tag.h says.
 * Usage: tags [killed] */
#include "tags.h"

#include <commparams/tag.h>

#include <stdlib.h>
#include <string.h>

enum { PLAN_MAX = 1024, EVERY_SIZE_TO = 130, GUARD_BYTES = 16, GUARD = 0xa5 };

typedef struct planned {
    size_t size, capacity;
    unsigned char *allocation;
    bool received;
} planned;

static planned plan[PLAN_MAX];
static size_t plan_length;

static void plan_one(size_t size, size_t capacity)
{
    CHECK_COMPARE(plan_length, <, PLAN_MAX);
    plan[plan_length++] = (planned){.size = size, .capacity = capacity};
}

static void plan_around(size_t threshold)
{
    for (size_t size = threshold - 1; size <= threshold + 1; size++)
        plan_one(size, size + size % 2);
}

static void plan_truncated(size_t size)
{
    const size_t capacities[] = {0, 1, size / 2, size - 1};
    for (size_t index = 0; index < LENGTH(capacities); index++)
        plan_one(size, capacities[index]);
}

static void make_plan(void)
{
    plan_length = 0;
    for (size_t size = 0; size <= EVERY_SIZE_TO; size++)
        plan_one(size, size);
    /* A link starts a rendezvous at a power of two, and cuts a payload a few cache lines below one. */
    for (size_t power = 256; power <= 256 * KIB; power *= 2) {
        plan_around(power);
        for (size_t lines = 1; power >= KIB && power <= 64 * KIB && lines <= 5; lines++)
            plan_around(power - 64 * lines);
    }
    plan_around(parameter("eager_max"));
    plan_truncated(8);
    plan_truncated(parameter("eager_max"));
    plan_truncated(parameter("eager_max") + 1);
    plan_truncated(600 * KIB);
}

static unsigned char *buffer_of(const planned *message)
{
    return message->allocation + GUARD_BYTES + (size_t)(message - plan) % 8;
}

static void check_planned(const cp_event *event, void *count)
{
    planned *message = event->context;
    const size_t index = (size_t)(message - plan);
    const size_t taken = message->size < message->capacity ? message->size : message->capacity;
    CHECK(!message->received);
    CHECK_EQUAL(event->status, taken < message->size ? CP_ERR_TRUNCATED : CP_OK);
    CHECK_EQUAL(event->rank, here.previous);
    CHECK_EQUAL(event->tag, index);
    CHECK_EQUAL(event->size, message->size);
    const unsigned char *buffer = buffer_of(message);
    CHECK_BYTES(buffer, sample_bytes(index), taken);
    for (size_t offset = 0; offset < GUARD_BYTES; offset++)
        CHECK(*(buffer - 1 - offset) == GUARD && buffer[taken + offset] == GUARD);
    free(message->allocation);
    message->received = true;
    ++*(uint64_t *)count;
}

static void post_receives(cp_completion *completion)
{
    for (size_t index = plan_length; index-- > 0;) {
        planned *message = &plan[index];
        const size_t guarded = message->capacity + 3 * (size_t)GUARD_BYTES;
        message->allocation = memset(allocate(guarded), GUARD, guarded);
        CHECK_STATUS(cp_tag_post_receive(here.endpoint, here.previous, index,
                                         message->capacity ? buffer_of(message) : nullptr, message->capacity,
                                         completion, message),
                     CP_POSTED);
    }
}

static bool has_come(void *tag)
{
    return cp_tag_probe(here.endpoint, here.previous, *(const uint64_t *)tag, nullptr) == CP_OK;
}

static void await_unexpected(uint64_t tag)
{
    CHECK_STATUS(cp_wait_until(here.device, has_come, &tag, PATIENCE), CP_OK);
}

static void send_plan(bool expected)
{
    make_plan();
    uint64_t received = 0;
    cp_completion *checker;
    cp_completion *sent;
    CHECK_OK(cp_callback_create(here.device, check_planned, &received, &checker));
    CHECK_OK(cp_counter_create(here.device, &sent));
    if (expected)
        post_receives(checker);
    CHECK_OK(cp_barrier(here.device));
    uint64_t posted = 0, medium = 0;
    for (size_t index = 0; index < plan_length; index++) {
        const cp_tagged tagged = {CP_STRUCT(cp_tagged),
                                  .rank = here.next,
                                  .tag = index,
                                  .flags = index % 3 ? CP_MORE : 0,
                                  .size = plan[index].size,
                                  .payload = sample_bytes(index),
                                  .completion = sent};
        const bool is_eager = tagged.size <= cp_eager_max(here.endpoint);
        if (is_eager && index % 2)
            CHECK_STATUS(cp_tag_send(here.endpoint, here.next, index, tagged.payload, tagged.size, tagged.flags),
                         CP_OK);
        else
            CHECK_STATUS(cp_tag_post(here.endpoint, &tagged), is_eager ? CP_OK : CP_POSTED);
        posted += !is_eager;
        medium += !is_eager && tagged.size <= parameter("fp_max");
    }
    if (!expected) {
        await_unexpected(plan_length - 1);
        CHECK_EQUAL(statistic("tags_unexpected"), plan_length);
        CHECK_COMPARE(cp_counter_value(sent), <=, medium);
        CHECK_OK(cp_barrier(here.device));
        post_receives(checker);
    }
    await_count(&received, plan_length);
    CHECK_STATUS(cp_counter_wait(sent, posted, PATIENCE), CP_OK);
    CHECK_EQUAL(statistic("tags_unexpected"), 0);
    CHECK_STATUS(cp_completion_destroy(checker), CP_OK);
    CHECK_STATUS(cp_completion_destroy(sent), CP_OK);
    CHECK_OK(cp_barrier(here.device));
}

static void every_size_expected(void)
{
    send_plan(true);
}

static void every_size_unexpected(void)
{
    send_plan(false);
}

static void a_receive_that_times_out_takes_nothing(void)
{
    char buffer[8] = "";
    cp_event event;
    const int64_t began = now();
    CHECK_STATUS(cp_tag_receive(here.endpoint, here.previous, 1, buffer, sizeof buffer, &event, MILLISECOND),
                 CP_ERR_TIMEOUT);
    CHECK_COMPARE(now() - began, >=, MILLISECOND);
    CHECK_EQUAL(event.status, CP_ERR_TIMEOUT);
    CHECK_STATUS(cp_tag_receive(here.endpoint, CP_ANY_SOURCE, CP_ANY_TAG, buffer, sizeof buffer, nullptr, 0),
                 CP_ERR_TIMEOUT);
    CHECK_OK(cp_barrier(here.device));
    CHECK_OK(cp_tag_send(here.endpoint, here.next, 1, "too long", 9, 0));
    await_unexpected(1);
    CHECK_TEXT(buffer, "");
    CHECK_STATUS(cp_tag_receive(here.endpoint, here.previous, 1, buffer, 3, &event, 0), CP_ERR_TRUNCATED);
    CHECK_CONTAINS(cp_last_error(), "9 bytes");
    CHECK_TEXT(buffer, "too");
    CHECK_EQUAL(event.size, 9);
    CHECK_OK(cp_barrier(here.device));
}

/* The source is overwritten as soon as each send returns. */
static void blocking_and_copying_sends_free_the_buffer(void)
{
    const size_t size = 300 * KIB;
    unsigned char *source = allocate(size);
    unsigned char *target = allocate(size);
    if (here.rank == 0) {
        CHECK_STATUS(cp_tag_send(here.endpoint, 1, 2, memcpy(source, sample_bytes(2), size), size, 0), CP_OK);
        memcpy(source, sample_bytes(3), size);
        cp_status status;
        while ((status = cp_tag_send(here.endpoint, 1, 3, source, size, CP_TRY)) == CP_RETRY)
            CHECK_COMPARE(cp_progress(here.device), >=, 0);
        CHECK_STATUS(status, CP_OK);
        memset(source, 0, size);
    }
    for (uint64_t tag = 2; here.rank == 1 && tag <= 3; tag++) {
        await_unexpected(tag);
        /* A receive that has matched outlasts its timeout. */
        CHECK_STATUS(cp_tag_receive(here.endpoint, 0, tag, target, size, nullptr, 0), CP_OK);
        CHECK_BYTES(target, sample_bytes(tag), size);
    }
    CHECK_OK(cp_barrier(here.device));
    free(source);
    free(target);
}

static void endpoints_match_apart_at_every_priority(void)
{
    cp_endpoint *other = cp_device_endpoint(here.device, SECOND_ENDPOINT);
    cp_completion *queue;
    CHECK_OK(cp_queue_create(here.device, &queue));
    CHECK_OK(cp_tag_post_receive(here.endpoint, CP_ANY_SOURCE, CP_ANY_TAG, nullptr, 0, queue, nullptr));
    cp_event event;
    for (unsigned priority = 0; priority < parameter("num_priorities"); priority++) {
        const cp_tagged tagged = {CP_STRUCT(cp_tagged),  .rank = here.next,   .endpoint = SECOND_ENDPOINT,
                                  .tag = CP_ANY_TAG - 1, .flags = CP_SIGNAL,  .completion = queue,
                                  .context = &here,      .priority = priority};
        CHECK_STATUS(cp_tag_post(here.endpoint, &tagged), CP_POSTED);
        CHECK_OK(cp_queue_wait(queue, &event, PATIENCE));
        CHECK(event.status == CP_OK && event.context == &here && event.rank == here.next);
        CHECK_STATUS(cp_tag_receive(other, CP_ANY_SOURCE, CP_ANY_TAG, nullptr, 0, &event, PATIENCE), CP_OK);
        CHECK(event.rank == here.previous && event.tag == CP_ANY_TAG - 1 && event.source_endpoint == 0);
    }
    CHECK_STATUS(cp_tag_cancel(other, CP_ANY_SOURCE, CP_ANY_TAG, nullptr), CP_ERR_STATE);
    CHECK_STATUS(cp_tag_cancel(here.endpoint, CP_ANY_SOURCE, CP_ANY_TAG, nullptr), CP_OK);
    CHECK_OK(cp_queue_wait(queue, &event, PATIENCE));
    CHECK_EQUAL(event.status, CP_ERR_CANCELLED);
    CHECK_OK(cp_barrier(here.device));
}

static void count_cancelled(const cp_event *event, void *count)
{
    CHECK_EQUAL(event->status, CP_ERR_CANCELLED);
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, CP_ANY_SOURCE, 0, nullptr, 0, event->context, nullptr),
                 CP_ERR_STATE);
    ++*(uint64_t *)count;
}

static void count_undelivered(const cp_event *event, void *count)
{
    CHECK_EQUAL(event->status, CP_ERR_UNDELIVERED);
    ++*(uint64_t *)count;
}

static void close_ends_what_is_left(void)
{
    uint64_t cancelled = 0;
    uint64_t undelivered = 0;
    cp_completion *on_receive;
    cp_tagged large = {CP_STRUCT(cp_tagged), .rank = here.next, .tag = 6, .payload = sample_bytes(0), .size = MIB};
    CHECK_OK(cp_callback_create(here.device, count_cancelled, &cancelled, &on_receive));
    CHECK_OK(cp_callback_create(here.device, count_undelivered, &undelivered, &large.completion));
    CHECK_OK(cp_tag_post_receive(here.endpoint, here.previous, 4, nullptr, 0, on_receive, on_receive));
    CHECK_OK(cp_tag_post_receive(here.endpoint, CP_ANY_SOURCE, 4, nullptr, 0, on_receive, on_receive));
    CHECK_OK(cp_tag_send(here.endpoint, here.next, 5, nullptr, 0, 0));
    CHECK_STATUS(cp_tag_post(here.endpoint, &large), CP_POSTED);
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_UNDELIVERED);
    CHECK_CONTAINS(cp_last_error(), "sent tag 5");
    CHECK_EQUAL(cancelled, 2);
    CHECK_EQUAL(undelivered, 1);
}

/* Senders here run ahead of their receivers. */
#define ROOM "held_max=32M", "outstanding_reqs_limit=10000"

/* These are larger than a frame, and so are copied and offered. */
static void every_size_with_the_largest_eager_size(void)
{
    open_device(SETTINGS(ROOM, "eager_max=64K", "shm_ring_size=16K"));
    send_plan(false);
    close_device();
}

/* The cases share a device, since a network component is slow to open one. */
int main(int argc, char **argv)
{
    fixture_join(2);
    if (argc == 2 && strcmp(argv[1], "killed") == 0)
        return outlive_payloads_sent_ahead();
    ahead_cases();
    medium_cases();
    cp_endpoint *second;
    open_device(SETTINGS(ROOM));
    CHECK_OK(cp_endpoint_open(here.device, SECOND_ENDPOINT, &second));
    TAP_CASE(every_size_expected);
    TAP_CASE(every_size_unexpected);
    TAP_CASE(matching_follows_the_model);
    TAP_CASE(a_receive_that_times_out_takes_nothing);
    TAP_CASE(blocking_and_copying_sends_free_the_buffer);
    TAP_CASE(endpoints_match_apart_at_every_priority);
    TAP_CASE(close_ends_what_is_left);
    here.device_flags = CP_DEVICE_SINGLE_THREADED;
    TAP_CASE(every_size_with_the_largest_eager_size);
    return fixture_leave();
}
