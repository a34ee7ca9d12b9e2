#include "device/completion.h"

#include "util/pages.h"

#include <stdlib.h>

typedef struct counter_goal {
    const cp_completion *counter;
    uint64_t value;
} counter_goal;

static cp_status create(cp_device *device, const cp_completion *model, cp_completion **created)
{
    if (!created)
        return cp_fail(CP_ERR_ARGUMENT, "a new completion needs a place to be stored");
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    cp_completion *completion = cp_lines_allocate(sizeof *completion);
    if (completion) {
        memcpy(completion, model, sizeof *completion);
        completion->device = device;
        cp_chain_add(&device->completions, &completion->chain);
        *created = completion;
    }
    cp_device_leave(device);
    return completion ? CP_OK : cp_fail_memory("a completion");
}

cp_status cp_callback_create(cp_device *device, cp_callback_fn *callback, void *arg, cp_completion **completion)
{
    if (!callback)
        return cp_fail(CP_ERR_ARGUMENT, "cp_callback_create needs a function");
    return create(device, &(cp_completion){.kind = CP_COMPLETION_CALLBACK, .callback = {callback, arg}}, completion);
}

cp_status cp_counter_create(cp_device *device, cp_completion **counter)
{
    return create(device, &(cp_completion){.kind = CP_COMPLETION_COUNTER, .counter.value = 0}, counter);
}

cp_status cp_queue_create(cp_device *device, cp_completion **queue)
{
    return create(device, &(cp_completion){.kind = CP_COMPLETION_QUEUE, .queue.events = nullptr}, queue);
}

static void free_completion(cp_completion *completion)
{
    if (completion->kind == CP_COMPLETION_QUEUE)
        free(completion->queue.events);
    free(completion->promised.events);
    free(completion);
}

void cp_completions_free(cp_device *device)
{
    CP_CHAIN_EACH (member, device->completions)
        free_completion(CP_CONTAINER(member, cp_completion, chain));
}

cp_status cp_completion_destroy(cp_completion *completion)
{
    if (!completion)
        return CP_OK;
    cp_device *device = completion->device;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    if (completion->expected) {
        status = cp_fail(CP_ERR_STATE, "%zu operations are still to signal this completion", completion->expected);
    } else {
        cp_chain_remove(&completion->chain);
        free_completion(completion);
    }
    cp_device_leave(device);
    return status;
}

static cp_event *ring_slot(const cp_event_ring *ring, size_t position)
{
    return &ring->events[(ring->oldest + position) & (ring->capacity - 1)];
}

static cp_event ring_take(cp_event_ring *ring)
{
    const cp_event event = *ring_slot(ring, 0);
    ring->oldest++;
    ring->count--;
    return event;
}

/* Makes room for one event beyond those in the ring and `coming` others. */
static cp_status ring_reserve(cp_event_ring *ring, size_t coming)
{
    if (ring->count + coming < ring->capacity)
        return CP_OK;
    const size_t capacity = cp_max(16, 2 * ring->capacity);
    cp_event *events = cp_lines_allocate(capacity * sizeof *events);
    if (!events)
        return cp_fail_memory("a completion's events");
    for (size_t i = 0; i < ring->count; i++)
        events[i] = *ring_slot(ring, i);
    free(ring->events);
    *ring = (cp_event_ring){.events = events, .capacity = capacity, .count = ring->count};
    return CP_OK;
}

cp_status cp_queue_reserve(cp_completion *queue)
{
    return ring_reserve(&queue->queue, queue->expected);
}

cp_status cp_completions_expect(cp_completion *first, cp_completion *second)
{
    cp_status status = first ? cp_completion_expect(first) : CP_OK;
    if (status != CP_OK || !second)
        return status;
    status = cp_completion_expect(second);
    if (status != CP_OK && first)
        cp_completion_forget(first);
    return status;
}

/* The task is pending while the ring holds anything. The last callback may destroy the completion. */
static void keep_promises(cp_task *task)
{
    cp_completion *completion = CP_CONTAINER(task, cp_completion, keep_promises);
    for (size_t due = completion->promised.count; due > 0; due--) {
        const cp_event event = ring_take(&completion->promised);
        if (due == 1 && completion->promised.count)
            cp_device_defer(completion->device, task);
        cp_completion_signal(completion, &event);
    }
}

cp_status cp_completion_promise(cp_completion *completion)
{
    cp_status status = ring_reserve(&completion->promised, completion->open_promises);
    if (status == CP_OK)
        status = cp_completion_expect(completion);
    completion->open_promises += status == CP_OK;
    return status;
}

cp_status cp_completion_keep_promise(cp_completion *completion, cp_status posted, const cp_event *event)
{
    completion->open_promises--;
    if (posted != CP_OK) {
        cp_completion_forget(completion);
        return posted;
    }
    *ring_slot(&completion->promised, completion->promised.count++) = *event;
    if (completion->promised.count == 1) {
        completion->keep_promises.run = keep_promises;
        cp_device_defer(completion->device, &completion->keep_promises);
    }
    return CP_POSTED;
}

void cp_completion_forget(cp_completion *completion)
{
    completion->expected--;
}

void cp_completion_signal_slowly(cp_completion *completion, const cp_event *event)
{
    switch (completion->kind) {
    case CP_COMPLETION_CALLBACK:
        completion->callback.function(event, completion->callback.arg);
        break;
    case CP_COMPLETION_COUNTER:
        if (completion->counter.first_error.status == CP_OK)
            completion->counter.first_error = *event;
        cp_counter_advance(completion, 1);
        break;
    case CP_COMPLETION_QUEUE:
        *ring_slot(&completion->queue, completion->queue.count++) = *event;
        break;
    }
}

static inline bool is_a(const cp_completion *completion, cp_completion_kind kind)
{
    return completion && completion->kind == kind;
}

uint64_t cp_counter_value(const cp_completion *counter)
{
    return is_a(counter, CP_COMPLETION_COUNTER) ? atomic_load_explicit(&counter->counter.value, memory_order_acquire)
                                                : 0;
}

/* Takes no lock, so that a callback of another device never gets retry here. */
cp_status cp_counter_add(cp_completion *counter, uint64_t amount)
{
    if (!is_a(counter, CP_COMPLETION_COUNTER))
        return cp_fail(CP_ERR_ARGUMENT, "cp_counter_add needs a counter");
    /* A waiter may destroy the counter as soon as it has grown. */
    cp_device *device = counter->device;
    cp_counter_advance(counter, amount);
    if (cp_this_thread.dispatching != device)
        return cp_wake(device);
    cp_device_rouse(device);
    return CP_OK;
}

static bool counter_reached(void *arg)
{
    const counter_goal *goal = arg;
    return atomic_load_explicit(&goal->counter->counter.value, memory_order_acquire) >= goal->value;
}

cp_status cp_counter_wait(cp_completion *counter, uint64_t value, int64_t timeout)
{
    if (!is_a(counter, CP_COMPLETION_COUNTER))
        return cp_fail(CP_ERR_ARGUMENT, "cp_counter_wait needs a counter");
    cp_device *device = counter->device;
    cp_status status = cp_device_enter_to_block(device, "cp_counter_wait");
    if (status != CP_OK)
        return status;
    status = cp_device_wait_for_user(device, counter_reached, &(counter_goal){counter, value}, timeout,
                                     CP_AWAIT("a counter"));
    cp_event *error = &counter->counter.first_error;
    if (status == CP_OK && error->status != CP_OK) {
        status = error->rank < 0
                     ? cp_fail(error->status, "a multicast ended with: %s", cp_device_explain(device, error->status))
                     : cp_fail(error->status, "an operation on rank %d ended with: %s", error->rank,
                               cp_status_text(error->status));
        error->status = CP_OK;
    }
    cp_device_leave(device);
    return status;
}

static bool queue_has_event(void *arg)
{
    const cp_completion *queue = arg;
    return queue->queue.count != 0;
}

static cp_status take_event(cp_completion *queue, cp_event *event)
{
    if (!queue_has_event(queue))
        return CP_RETRY;
    *event = ring_take(&queue->queue);
    return CP_OK;
}

cp_status cp_queue_pop(cp_completion *queue, cp_event *event)
{
    if (!is_a(queue, CP_COMPLETION_QUEUE) || !event)
        return cp_fail(CP_ERR_ARGUMENT, "cp_queue_pop needs a queue and a place for the event");
    cp_status status = cp_device_enter(queue->device);
    if (status != CP_OK)
        return status;
    status = take_event(queue, event);
    cp_device_leave(queue->device);
    return status;
}

cp_status cp_queue_wait(cp_completion *queue, cp_event *event, int64_t timeout)
{
    if (!is_a(queue, CP_COMPLETION_QUEUE) || !event)
        return cp_fail(CP_ERR_ARGUMENT, "cp_queue_wait needs a queue and a place for the event");
    cp_status status = cp_device_enter_to_block(queue->device, "cp_queue_wait");
    if (status != CP_OK)
        return status;
    status = cp_device_wait_for_user(queue->device, queue_has_event, queue, timeout, CP_AWAIT("an event in a queue"));
    if (status == CP_OK)
        status = take_event(queue, event);
    cp_device_leave(queue->device);
    return status;
}
