/* A post that returns CP_POSTED signals its callback, counter or queue exactly once, and any other post never does. */
#include "fixture.h"

#include <string.h>

enum { DATA, POSTS = 600 };

typedef struct operation {
    size_t size;
    cp_status result;
    int signals;
} operation;

static operation operations[POSTS];
static uint64_t posted, signalled, handled;

static void start(void)
{
    open_device(SETTINGS("rendezvous_min=30K", "backlog_max=1G", "eager_max=8K", "outstanding_reqs_limit=10000"));
    memset(operations, 0, sizeof operations);
    posted = signalled = handled = 0;
}

static void post_one(size_t index, cp_completion *completion)
{
    static const size_t sizes[] = {40 * KIB, 0, 20 * KIB, 8, 100 * KIB};
    operation *posting = &operations[index];
    posting->size = sizes[index % LENGTH(sizes)];
    const cp_am am = {CP_STRUCT(cp_am),      .rank = here.next,        .handler = DATA,   .payload = sample_bytes(0),
                      .size = posting->size, .completion = completion, .context = posting};
    posting->result = cp_am_post(here.endpoint, &am);
    CHECK(posting->result == CP_OK || posting->result == CP_POSTED);
    posted += posting->result == CP_POSTED;
}

/* With no handler registered yet, a large payload cannot have been taken. */
static void post_all_unhandled(cp_completion *completion)
{
    for (size_t index = 0; index < POSTS; index++)
        post_one(index, completion);
    CHECK_COMPARE(posted, >=, POSTS / 5);
    CHECK_STATUS(cp_completion_destroy(completion), CP_ERR_STATE);
    meet_aside();
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
}

static void record(const cp_event *event, void *count)
{
    operation *ended = event->context;
    CHECK_EQUAL(event->status, CP_OK);
    CHECK_EQUAL(event->rank, here.next);
    CHECK_EQUAL(event->size, ended->size);
    CHECK_EQUAL(ended->result, CP_POSTED);
    CHECK_EQUAL(++ended->signals, 1);
    ++*(uint64_t *)count;
}

static void settle(void)
{
    await_count(&handled, POSTS);
    CHECK_OK(cp_barrier(here.device));
    linger();
}

static void a_callback_runs_once_for_each(void)
{
    start();
    cp_completion *callback;
    CHECK_OK(cp_callback_create(here.device, record, &signalled, &callback));
    post_all_unhandled(callback);
    await_count(&signalled, posted);
    settle();
    CHECK_STATUS(cp_completion_destroy(callback), CP_OK);
    close_device();
    CHECK_EQUAL(signalled, posted);
}

static void a_counter_adds_one_for_each(void)
{
    start();
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_EQUAL(cp_counter_value(counter), 0);
    CHECK_STATUS(cp_counter_wait(counter, 0, 0), CP_OK);
    post_all_unhandled(counter);
    CHECK_STATUS(cp_counter_wait(counter, posted, PATIENCE), CP_OK);
    settle();
    CHECK_EQUAL(cp_counter_value(counter), posted);
    CHECK_STATUS(cp_counter_wait(counter, posted + 1, MILLISECOND), CP_ERR_TIMEOUT);
    CHECK_OK(cp_counter_add(counter, 1ULL << 40U));
    CHECK_STATUS(cp_counter_wait(counter, posted + (1ULL << 40U), 0), CP_OK);
    CHECK_STATUS(cp_completion_destroy(counter), CP_OK);
    close_device();
}

static void a_queue_grows_and_loses_nothing(void)
{
    start();
    cp_completion *queue;
    cp_event event;
    CHECK_OK(cp_queue_create(here.device, &queue));
    CHECK_STATUS(cp_queue_pop(queue, &event), CP_RETRY);
    post_all_unhandled(queue);
    CHECK_STATUS(cp_queue_wait(queue, &event, PATIENCE), CP_OK);
    record(&event, &signalled);
    settle();
    while (signalled < posted) {
        if (cp_queue_pop(queue, &event) == CP_RETRY)
            CHECK_STATUS(cp_queue_wait(queue, &event, PATIENCE), CP_OK);
        record(&event, &signalled);
    }
    CHECK_STATUS(cp_queue_wait(queue, &event, MILLISECOND), CP_ERR_TIMEOUT);
    CHECK_STATUS(cp_completion_destroy(queue), CP_OK);
    close_device();
}

static size_t chained;
static cp_completion *chain;

static void post_until_one_is_pending(void)
{
    while (chained < POSTS && posted == signalled)
        post_one(chained++, chain);
}

static void record_and_post(const cp_event *event, void *count)
{
    record(event, count);
    CHECK_STATUS(cp_barrier(here.device), CP_ERR_STATE);
    post_until_one_is_pending();
}

static void callbacks_may_post_and_close_waits_for_them(void)
{
    start();
    chained = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    CHECK_OK(cp_callback_create(here.device, record_and_post, &signalled, &chain));
    post_until_one_is_pending();
    close_device();
    CHECK_EQUAL(handled, POSTS);
    CHECK_EQUAL(signalled, posted);
}

static void post_again(const cp_event *event, void *completion)
{
    CHECK(event->status == CP_OK && event->rank == here.next && event->context == operations);
    if (++signalled > POSTS)
        return;
    const cp_am am = {CP_STRUCT(cp_am),
                      .rank = here.next,
                      .handler = DATA,
                      .flags = CP_SIGNAL,
                      .payload = sample_bytes(0),
                      .size = signalled % 7 ? 8 : 40 * KIB,
                      .completion = *(cp_completion **)completion,
                      .context = operations};
    CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_POSTED);
}

static void signal_makes_every_post_signal(void)
{
    enum { CHAINS = 40 };
    start();
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    cp_am am = {CP_STRUCT(cp_am), .rank = here.next, .handler = DATA, .flags = CP_SIGNAL, .context = operations};
    CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_ERR_ARGUMENT);
    CHECK_OK(cp_callback_create(here.device, post_again, &am.completion, &am.completion));
    for (int started = 0; started < CHAINS; started++)
        CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_POSTED);
    await_count(&signalled, POSTS + CHAINS);
    close_device();
    CHECK_EQUAL(signalled, POSTS + CHAINS);
    CHECK_EQUAL(handled, POSTS + CHAINS);
}

/* No handler is registered, so a send that waited for its payload to be taken would never return. */
static void a_try_of_any_size_returns_at_once(void)
{
    start();
    CHECK_COMPARE(cp_eager_max(here.endpoint), <, MIB);
    CHECK_OK(cp_barrier(here.device));
    while (cp_am_send(here.endpoint, here.next, DATA, sample_bytes(0), MIB, CP_TRY) == CP_RETRY)
        CHECK_OK(cp_progress(here.device));
    meet_aside();
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    close_device();
    CHECK_EQUAL(handled, 1);
}

int main(void)
{
    fixture_join(1);
    CASE(a_callback_runs_once_for_each);
    CASE(a_counter_adds_one_for_each);
    CASE(a_queue_grows_and_loses_nothing);
    CASE(callbacks_may_post_and_close_waits_for_them);
    CASE(signal_makes_every_post_signal);
    TAP_CASE(a_try_of_any_size_returns_at_once);
    return fixture_leave();
}
