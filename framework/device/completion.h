/* Callbacks, counters and queues, as operations see them. */
#ifndef CP_DEVICE_COMPLETION_H
#define CP_DEVICE_COMPLETION_H

#include "device/device.h"

typedef enum cp_completion_kind {
    CP_COMPLETION_CALLBACK,
    CP_COMPLETION_COUNTER,
    CP_COMPLETION_QUEUE
} cp_completion_kind;

/* A ring whose capacity is a power of two. */
typedef struct cp_event_ring {
    cp_event *events;
    size_t capacity, oldest, count;
} cp_event_ring;

struct cp_completion {
    cp_device *device;
    cp_completion_kind kind;
    size_t expected;
    cp_chain chain;
    /* Operations that were done at once, and are signalled by the task. */
    cp_event_ring promised;
    size_t open_promises;
    cp_task keep_promises;
    union {
        struct {
            cp_callback_fn *function;
            void *arg;
        } callback;
        struct {
            _Atomic uint64_t value;
            cp_event first_error;
        } counter;
        cp_event_ring queue;
    };
};

/* Whether a post on this device may have that completion, or NULL, with those flags. */
static inline bool cp_completion_suits(const cp_device *device, const cp_completion *completion, unsigned flags)
{
    return completion ? completion->device == device : !(flags & CP_SIGNAL);
}

static inline cp_status cp_completion_check(const cp_device *device, const cp_completion *completion, unsigned flags)
{
    if (cp_completion_suits(device, completion, flags))
        return CP_OK;
    return cp_fail(CP_ERR_ARGUMENT, "%s",
                   completion ? "the completion was made for another device" : "CP_SIGNAL needs a completion");
}

/* Makes room for one more event than are expected. */
cp_status cp_queue_reserve(cp_completion *queue);

/* Notes an operation that will signal the completion, and makes sure that signalling cannot fail. */
static inline cp_status cp_completion_expect(cp_completion *completion)
{
    const cp_status status = completion->kind == CP_COMPLETION_QUEUE ? cp_queue_reserve(completion) : CP_OK;
    completion->expected += status == CP_OK;
    return status;
}

/* The same for two, each of which may be NULL. */
cp_status cp_completions_expect(cp_completion *first, cp_completion *second);

/* Takes that back, for an operation that ended inside its post. */
void cp_completion_forget(cp_completion *completion);

static inline void cp_counter_advance(cp_completion *counter, uint64_t amount)
{
    _Atomic uint64_t *value = &counter->counter.value;
    if (counter->device->shared)
        atomic_fetch_add_explicit(value, amount, memory_order_release);
    else
        atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + amount, memory_order_release);
}

void cp_completion_signal_slowly(cp_completion *completion, const cp_event *event);

/* Ends an expected operation. Runs user code, so only a task or a delivery calls it. */
CP_HOT_INLINE void cp_completion_signal(cp_completion *completion, const cp_event *event)
{
    completion->expected--;
    if (completion->kind == CP_COMPLETION_COUNTER && CP_LIKELY(event->status == CP_OK))
        cp_counter_advance(completion, 1);
    else
        cp_completion_signal_slowly(completion, event);
}

/* These go before and after a post with CP_SIGNAL. The second takes the post's result and returns the user's: for
 * CP_OK, the event is signalled in a later poll. */
cp_status cp_completion_promise(cp_completion *completion);
cp_status cp_completion_keep_promise(cp_completion *completion, cp_status posted, const cp_event *event);

void cp_completions_free(cp_device *device);

#endif
