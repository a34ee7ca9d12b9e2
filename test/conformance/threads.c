/* Threads share one device, which runs one handler at a time, or have a device each. Each thread sends
 * active, prepared and tagged messages to its like on the next rank, and works on a word of that one's memory. */
#include "event_loop.h"

#include <commparams/prepared.h>
#include <commparams/rma.h>
#include <commparams/tag.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { REQUEST, REPLY, THREADS = 8, MESSAGES = 300, WINDOW = 50, TAGGED_EVERY = 3, ONE_SIDED_EVERY = 20 };

/* A thread that receives by blocking lets its messages come unexpected. */
#define ROOM "held_max=32M"

typedef struct worker {
    uint64_t index;
    cp_device *device;
    cp_endpoint *endpoint;
    int endpoint_index;
    uint64_t asked, answered, served; /* `served` counts the requests of the same thread of the previous rank. */
    cp_completion *sent, *received;
    uint64_t posted;
    unsigned char *tagged[MESSAGES / TAGGED_EVERY];
    uint64_t own_word, *word;
    cp_remote *remote;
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

static void on_request(const cp_message *message, void *)
{
    worker *owner = &workers[*(const uint64_t *)message->header];
    enter_alone(owner);
    CHECK_EQUAL(message->size, size_of_message(owner->served));
    CHECK_BYTES(message->payload, sample_bytes(owner->served), message->size);
    owner->served++;
    CHECK_OK(cp_am_reply(message, REPLY, message->header, message->header_size, nullptr, 0));
    leave(owner);
}

static void on_reply(const cp_message *message, void *)
{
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

static void note_post(worker *self, cp_status status)
{
    CHECK_OK(status);
    self->posted += status == CP_POSTED;
}

static void ask(worker *self)
{
    cp_am am = {CP_STRUCT(cp_am),
                .rank = here.next,
                .endpoint = self->endpoint_index,
                .handler = REQUEST,
                .flags = self->asked % 3 ? CP_MORE : 0,
                .header = &self->index,
                .header_size = sizeof self->index,
                .size = size_of_message(self->asked),
                .completion = self->index % 2 ? self->sent : nullptr};
    if ((self->asked + self->index / 2) % 2) {
        am.payload = sample_bytes(self->asked);
        note_post(self, cp_am_post(self->endpoint, &am));
        return;
    }
    cp_prepared prepared;
    cp_status status;
    /* Other threads may have all the buffers of a small pool open. */
    while ((status = cp_am_prepare(self->endpoint, &am, &prepared)) == CP_RETRY)
        sched_yield();
    CHECK_OK(status);
    if (am.size)
        memcpy(prepared.payload, sample_bytes(self->asked), am.size);
    note_post(self, cp_am_commit(&prepared, am.size));
}

static bool receives_by_blocking(const worker *self)
{
    return self->index % 4 == 0;
}

static size_t size_of_tagged(uint64_t number)
{
    return size_of_message(number * TAGGED_EVERY) + 8;
}

/* A thread's messages all have one tag, so each lands in the right buffer only if they keep their order. */
static void exchange_tagged(worker *self, uint64_t number)
{
    const cp_tagged tagged = {CP_STRUCT(cp_tagged),
                              .rank = here.next,
                              .endpoint = self->endpoint_index,
                              .tag = self->index,
                              .payload = sample_bytes(number + self->index * MESSAGES),
                              .size = size_of_tagged(number),
                              .completion = receives_by_blocking(self) || self->index % 2 ? self->sent : nullptr};
    note_post(self, cp_tag_post(self->endpoint, &tagged));
    if (receives_by_blocking(self))
        CHECK_OK(cp_tag_receive(self->endpoint, here.previous, self->index, self->tagged[number], tagged.size, nullptr,
                                PATIENCE));
}

static void check_tagged(worker *self)
{
    CHECK_OK(cp_counter_wait(self->received, receives_by_blocking(self) ? 0 : LENGTH(self->tagged), PATIENCE));
    for (uint64_t number = 0; number < LENGTH(self->tagged); number++) {
        CHECK_BYTES(self->tagged[number], sample_bytes(number + self->index * MESSAGES), size_of_tagged(number));
        free(self->tagged[number]);
    }
}

/* Each turn adds one to the word, by an atomic or by a get and a put. */
static void count_remotely(const worker *self, uint64_t turn)
{
    uint64_t before = UINT64_MAX;
    const uint64_t operand = turn % 2 ? turn + 1 : 1;
    CHECK_OK(turn % 2 ? cp_get(self->remote, 0, &before, sizeof before, 0)
                      : cp_fetch_op(self->remote, 0, &operand, &before, CP_UINT64, CP_SUM, 0));
    CHECK_OK(cp_rma_flush(self->device, here.next));
    CHECK_EQUAL(before, turn);
    if (turn % 2) {
        CHECK_OK(cp_put(self->remote, 0, &operand, sizeof operand, 0));
        CHECK_OK(cp_rma_flush(self->device, here.next));
    }
}

static void *work(void *arg)
{
    worker *self = arg;
    CHECK_OK(cp_counter_create(self->device, &self->sent));
    while (self->asked < MESSAGES) {
        ask(self);
        if (self->asked % TAGGED_EVERY == 0)
            exchange_tagged(self, self->asked / TAGGED_EVERY);
        if (self->asked % ONE_SIDED_EVERY == 0)
            count_remotely(self, self->asked / ONE_SIDED_EVERY);
        if (++self->asked % WINDOW == 0)
            CHECK_OK(cp_wait_until(self->device, is_answered, self, PATIENCE));
        else if (self->asked % 7 == 0)
            CHECK_COMPARE(cp_progress(self->device), >=, 0);
    }
    check_tagged(self);
    CHECK_OK(cp_counter_wait(self->sent, self->posted, PATIENCE));
    CHECK_OK(cp_completion_destroy(self->sent));
    if (self->device != here.device)
        CHECK_OK(cp_barrier(self->device));
    return nullptr;
}

static void post_receives(worker *self)
{
    CHECK_OK(cp_counter_create(self->device, &self->received));
    for (uint64_t number = 0; number < LENGTH(self->tagged); number++) {
        self->tagged[number] = allocate(size_of_tagged(number));
        if (!receives_by_blocking(self))
            CHECK_OK(cp_tag_post_receive(self->endpoint, number % 2 ? here.previous : CP_ANY_SOURCE, self->index,
                                         self->tagged[number], size_of_tagged(number), self->received, nullptr));
    }
}

/* Half the words are in memory that shm maps. */
static void share_words(void)
{
    static char keys[RANKS_MAX][THREADS][CP_KEY_MAX];
    for (worker *self = workers; self < workers + THREADS; self++) {
        cp_region *region;
        size_t size;
        CHECK_OK(self->index < THREADS / 2
                     ? cp_region_allocate(self->device, sizeof self->own_word, nullptr, &region)
                     : cp_region_register(self->device, &self->own_word, sizeof self->own_word, nullptr, &region));
        CHECK_OK(cp_region_key(region, keys[here.rank][self->index], &size));
        self->word = cp_region_base(region);
    }
    CHECK_OK(cp_allgather(here.aside, keys[here.rank], keys, sizeof *keys));
    for (worker *self = workers; self < workers + THREADS; self++)
        CHECK_OK(cp_remote_open(self->device, keys[here.next][self->index], CP_KEY_MAX, &self->remote));
}

static void employ(size_t index, cp_device *device, int endpoint_index)
{
    cp_endpoint *endpoint = cp_device_endpoint(device, endpoint_index);
    if (!endpoint)
        CHECK_OK(cp_endpoint_open(device, endpoint_index, &endpoint));
    workers[index] = (worker){.index = index, .device = device, .endpoint = endpoint, .endpoint_index = endpoint_index};
    CHECK_OK(cp_am_register(endpoint, REQUEST, on_request, nullptr));
    CHECK_OK(cp_am_register(endpoint, REPLY, on_reply, nullptr));
    post_receives(&workers[index]);
}

static void run_workers(void)
{
    pthread_t threads[THREADS];
    share_words();
    for (size_t index = 0; index < THREADS; index++)
        CHECK_EQUAL(pthread_create(&threads[index], nullptr, work, &workers[index]), 0);
    if (here.device)
        CHECK_OK(cp_barrier(here.device)); /* One thread may be in a collective while the others send. */
    for (size_t index = 0; index < THREADS; index++)
        CHECK_EQUAL(pthread_join(threads[index], nullptr), 0);
    if (here.device)
        CHECK_OK(cp_barrier(here.device));
    for (size_t index = 0; index < THREADS; index++) {
        CHECK_EQUAL(workers[index].served, MESSAGES);
        CHECK_EQUAL(*workers[index].word, MESSAGES / ONE_SIDED_EVERY);
    }
    if (here.device)
        close_device();
}

static void share_device(const char *const *settings, bool share_endpoint)
{
    open_device(settings);
    for (size_t index = 0; index < THREADS; index++)
        employ(index, here.device, share_endpoint ? 0 : (int)index);
    run_workers();
}

static void on_one_endpoint(void)
{
    share_device(SETTINGS(ROOM), true);
}

static void on_an_endpoint_each_beside_a_progress_thread(void)
{
    share_device(SETTINGS(ROOM, "progress_thread=true"), false);
}

static void sleeping_on_small_queues(void)
{
    share_device(SETTINGS(ROOM, SMALLEST_QUEUES, "credit_initial=8K", "wait_spin=0", "wait_yield=0"), true);
}

static void on_a_device_each(void)
{
    for (size_t index = 0; index < THREADS; index++) {
        cp_device *device = open_checked_device(here.job, index % 2 ? CP_DEVICE_SINGLE_THREADED : 0, SETTINGS(ROOM));
        employ(index, device, 0);
    }
    run_workers();
    for (size_t index = 0; index < THREADS; index++)
        CHECK_OK(cp_device_close(workers[index].device));
}

static void opening_a_device_keeps_the_others_moving(void)
{
    open_device(nullptr);
    uint64_t received = 0;
    CHECK_OK(cp_am_register(here.endpoint, REQUEST, count_message, &received));
    if (here.rank == 0)
        CHECK_OK(cp_am_send(here.endpoint, here.next, REQUEST, sample_bytes(0), MIB, 0));
    CHECK_OK(cp_device_close(open_checked_device(here.job, 0, nullptr)));
    close_device();
    CHECK_EQUAL(received, here.previous == 0);
}

static void *await_one(void *counter)
{
    CHECK_OK(cp_counter_wait(counter, 1, PATIENCE));
    CHECK_OK(cp_counter_add(counter, 1));
    return nullptr;
}

static bool add_and_await_answer(void *counter)
{
    if (cp_counter_value(counter) == 0)
        CHECK_OK(cp_counter_add(counter, 1));
    return cp_counter_value(counter) == 2;
}

static void a_condition_that_adds_to_a_counter_wakes_its_waiter(void)
{
    open_device(SETTINGS("use_wakeup=true", "wait_spin=0", "wait_yield=0", "progress_thread=false"));
    cp_completion *counter;
    pthread_t waiter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_EQUAL(pthread_create(&waiter, nullptr, await_one, counter), 0);
    while (!statistic("sleeps"))
        pause_for(MILLISECOND);
    CHECK_OK(cp_wait_until(here.device, add_and_await_answer, counter, PATIENCE / 2));
    CHECK_EQUAL(pthread_join(waiter, nullptr), 0);
    close_device();
}

static void a_host_sleeps_in_its_own_loop(void)
{
    if (here.ranks == 1)
        tap_skip("it takes two ranks");
    open_device(SETTINGS("progress_thread=false"));
    exchange_in_event_loops(300, false);
    close_device();
}

int main(void)
{
    fixture_join(1);
    here.takes_progress_thread = true;
    TAP_CASE(on_one_endpoint);
    TAP_CASE(on_an_endpoint_each_beside_a_progress_thread);
    TAP_CASE(sleeping_on_small_queues);
    TAP_CASE(on_a_device_each);
    TAP_CASE(opening_a_device_keeps_the_others_moving);
    TAP_CASE(a_condition_that_adds_to_a_counter_wakes_its_waiter);
    TAP_CASE(a_host_sleeps_in_its_own_loop);
    return fixture_leave();
}
