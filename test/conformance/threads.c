/* Threads share one device, which runs one handler at a time, or have a device each. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { REQUEST, REPLY, THREADS = 4, MESSAGES = 1000, WINDOW = 50 };

typedef struct worker {
    uint64_t index;
    cp_device *device;
    cp_endpoint *endpoint;
    uint64_t asked, answered, served; /* `served` counts the requests of the same thread of the previous rank. */
} worker;

static worker workers[THREADS];
static atomic_int running_on_shared_device;

static void enter_alone(const worker *owner)
{
    if (owner->device == here.device)
        CHECK_EQUAL(atomic_fetch_add(&running_on_shared_device, 1), 0);
}

static void leave(const worker *owner)
{
    if (owner->device == here.device)
        atomic_fetch_sub(&running_on_shared_device, 1);
}

static size_t size_of_message(uint64_t sequence)
{
    return sequence % 100 == 99 ? 200 * KIB : sequence % 300;
}

static void on_request(const cp_message *message, void *unused)
{
    (void)unused;
    worker *owner = &workers[*(const uint64_t *)message->header];
    enter_alone(owner);
    CHECK_EQUAL(message->size, size_of_message(owner->served));
    CHECK_BYTES(message->payload, sample_bytes(owner->served), message->size);
    owner->served++;
    CHECK_OK(cp_am_reply(message, REPLY, message->header, message->header_size, NULL, 0));
    leave(owner);
}

static void on_reply(const cp_message *message, void *unused)
{
    (void)unused;
    worker *owner = &workers[*(const uint64_t *)message->header];
    enter_alone(owner);
    owner->answered++;
    leave(owner);
}

static bool is_answered(void *arg)
{
    const worker *owner = arg;
    enter_alone(owner);
    const bool answered = owner->answered == owner->asked;
    leave(owner);
    return answered;
}

static void *work(void *arg)
{
    worker *self = arg;
    cp_completion *counter;
    CHECK_OK(cp_counter_create(self->device, &counter));
    uint64_t posted = 0;
    while (self->asked < MESSAGES) {
        const cp_am am = {CP_STRUCT(cp_am),
                          .rank = here.next,
                          .handler = REQUEST,
                          .flags = self->asked % 3 ? CP_MORE : 0,
                          .header = &self->index,
                          .header_size = sizeof self->index,
                          .payload = sample_bytes(self->asked),
                          .size = size_of_message(self->asked),
                          .completion = self->index % 2 ? counter : NULL};
        const cp_status status = cp_am_post(self->endpoint, &am);
        CHECK(status == CP_OK || status == CP_POSTED);
        posted += status == CP_POSTED;
        if (++self->asked % WINDOW == 0)
            CHECK_OK(cp_wait_until(self->device, is_answered, self, PATIENCE));
        else if (self->asked % 7 == 0)
            CHECK_COMPARE(cp_progress(self->device), >=, 0);
    }
    CHECK_OK(cp_counter_wait(counter, posted, PATIENCE));
    CHECK_OK(cp_completion_destroy(counter));
    if (self->device != here.device)
        CHECK_OK(cp_barrier(self->device));
    return NULL;
}

static void employ(size_t index, cp_device *device, cp_endpoint *endpoint)
{
    workers[index] = (worker){.index = index, .device = device, .endpoint = endpoint};
    CHECK_OK(cp_am_register(endpoint, REQUEST, on_request, NULL));
    CHECK_OK(cp_am_register(endpoint, REPLY, on_reply, NULL));
}

static void run_workers(void)
{
    pthread_t threads[THREADS];
    for (size_t index = 0; index < THREADS; index++)
        CHECK_EQUAL(pthread_create(&threads[index], NULL, work, &workers[index]), 0);
    if (here.device)
        CHECK_OK(cp_barrier(here.device)); /* One thread may be in a collective while the others send. */
    for (size_t index = 0; index < THREADS; index++)
        CHECK_EQUAL(pthread_join(threads[index], NULL), 0);
    if (here.device)
        close_device();
    for (size_t index = 0; index < THREADS; index++)
        CHECK_EQUAL(workers[index].served, MESSAGES);
}

static void share_device(const char *const *settings, bool share_endpoint)
{
    open_device(settings);
    for (size_t index = 0; index < THREADS; index++) {
        cp_endpoint *endpoint = here.endpoint;
        if (index > 0 && !share_endpoint)
            CHECK_OK(cp_endpoint_open(here.device, (int)index, &endpoint));
        employ(index, here.device, endpoint);
    }
    run_workers();
}

static void on_one_endpoint(void)
{
    share_device(NULL, true);
}

static void on_an_endpoint_each(void)
{
    share_device(NULL, false);
}

static void sleeping_on_small_queues(void)
{
    share_device(SETTINGS(SMALLEST_QUEUES, "credit_initial=8K", "wait_spin=0", "wait_yield=0"), true);
}

static void on_a_device_each(void)
{
    for (size_t index = 0; index < THREADS; index++) {
        cp_device *device = open_checked_device(here.job, index % 2 ? CP_DEVICE_SINGLE_THREADED : 0, NULL);
        employ(index, device, cp_device_endpoint(device, 0));
    }
    run_workers();
    for (size_t index = 0; index < THREADS; index++)
        CHECK_OK(cp_device_close(workers[index].device));
}

static void opening_a_device_keeps_the_others_moving(void)
{
    open_device(NULL);
    uint64_t received = 0;
    CHECK_OK(cp_am_register(here.endpoint, REQUEST, count_message, &received));
    if (here.rank == 0)
        CHECK_OK(cp_am_send(here.endpoint, here.next, REQUEST, sample_bytes(0), MIB, 0));
    CHECK_OK(cp_device_close(open_checked_device(here.job, 0, NULL)));
    close_device();
    CHECK_EQUAL(received, here.previous == 0);
}

static void *await_one(void *counter)
{
    CHECK_OK(cp_counter_wait(counter, 1, PATIENCE));
    CHECK_OK(cp_counter_add(counter, 1));
    return NULL;
}

static bool add_and_await_answer(void *counter)
{
    if (cp_counter_value(counter) == 0)
        CHECK_OK(cp_counter_add(counter, 1));
    return cp_counter_value(counter) == 2;
}

static void a_condition_that_adds_to_a_counter_wakes_its_waiter(void)
{
    open_device(NULL);
    cp_completion *counter;
    pthread_t waiter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_EQUAL(pthread_create(&waiter, NULL, await_one, counter), 0);
    while (!statistic("sleeps"))
        pause_for(MILLISECOND);
    CHECK_OK(cp_wait_until(here.device, add_and_await_answer, counter, PATIENCE / 2));
    CHECK_EQUAL(pthread_join(waiter, NULL), 0);
    close_device();
}

int main(void)
{
    fixture_join(1);
    TAP_CASE(on_one_endpoint);
    TAP_CASE(on_an_endpoint_each);
    TAP_CASE(sleeping_on_small_queues);
    TAP_CASE(on_a_device_each);
    TAP_CASE(opening_a_device_keeps_the_others_moving);
    TAP_CASE(a_condition_that_adds_to_a_counter_wakes_its_waiter);
    return fixture_leave();
}
