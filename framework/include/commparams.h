/* commparams: active messages between the processes of a parallel job. The headers prepared.h, tag.h, rma.h
 * and window.h, in commparams/, add to it.
 *
 *     static void greet(const cp_message *message, void *arg)
 *     {
 *         printf("rank %d says %s\n", message->source, (const char *)message->payload);
 *     }
 *
 *     cp_job *job;
 *     cp_device *device;
 *     if (cp_init(NULL, &job) < 0 || cp_device_open(job, NULL, &device) < 0)
 *         errx(1, "%s", cp_last_error());
 *     cp_endpoint *endpoint = cp_device_endpoint(device, 0);
 *     cp_am_register(endpoint, 1, greet, NULL);
 *     cp_am_send(endpoint, (cp_rank(job) + 1) % cp_size(job), 1, "hello", 6, 0);
 *     cp_close(job);
 *
 * Rules for every call:
 * - Progress. Nothing moves unless some thread calls the device. Handlers and callbacks run only inside cp_progress
 *   and inside calls that are said to block. With progress_thread, a thread of the library's also does both for each
 *   device that is not CP_DEVICE_SINGLE_THREADED.
 * - Handlers and callbacks never block or nest: a blocking call made from one returns CP_ERR_STATE. They may post.
 * - Threads. Any thread may make any call, except that a device opened with CP_DEVICE_SINGLE_THREADED is used by one
 *   thread at a time, and that nothing is used while it is being closed. A device runs one handler at a time.
 * - Collective calls are made by all ranks in the same order, and by one thread at a time on a device.
 * - Structures that the caller fills begin with struct_size, so that they can grow. Start them with CP_STRUCT. A field
 *   left zero has its default.
 * - In a forked child, calls on the parent's objects return CP_ERR_STATE. */
#ifndef COMMPARAMS_H
#define COMMPARAMS_H

#include <commparams/inspect.h>
#include <commparams/param.h>
#include <commparams/status.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In C and from C++20: `cp_am am = {CP_STRUCT(cp_am), .rank = 1};`. Otherwise zero the structure and set struct_size.
 */
#define CP_STRUCT(type) .struct_size = sizeof(type)

/* Timeouts are in nanoseconds. */
#define CP_FOREVER INT64_MAX

typedef struct cp_job cp_job;
typedef struct cp_device cp_device;
typedef struct cp_endpoint cp_endpoint;
typedef struct cp_completion cp_completion;
typedef struct cp_group cp_group;
typedef struct cp_remote cp_remote; /* A region of any rank's, as an origin sees it. See commparams/rma.h. */

/* The library's version, such as "0.2.0". */
CP_API const char *cp_version(void);

/* ---- Jobs ---- */

/* Lets a host that already has ranks, such as an MPI program, introduce them to each other. */
typedef struct cp_bootstrap {
    size_t struct_size;
    int rank, size;
    /* Gathers `bytes` from every rank into `all`, in rank order, and returns 0. Called by all ranks together, from
     * cp_init, cp_device_open, cp_device_close and cp_close only. */
    int (*allgather)(const void *mine, void *all, size_t bytes, void *arg);
    void *arg;
} cp_bootstrap;

typedef struct cp_job_options {
    size_t struct_size;
    /* The program's command line. Each `--commparams NAME=VALUE` is applied and removed. */
    int *argc;
    char **argv;
    const char *const *settings;   /* NULL-terminated "NAME=VALUE" texts, applied in the API layer. */
    const cp_params *params;       /* A registry to start from, which is copied. Default: the usual layers. */
    const cp_bootstrap *bootstrap; /* Default: the launcher's, or a job of one rank where there is none. */
} cp_job_options;

/* Joins the job. Collective; blocks. `options` may be NULL. A process may have several jobs, in turn or at once. */
CP_API cp_status cp_init(const cp_job_options *options, cp_job **job);

/* Closes the job's devices together, as cp_device_close does, and frees the job, whatever it returns. */
CP_API cp_status cp_close(cp_job *job);

CP_API int cp_rank(const cp_job *job);
CP_API int cp_size(const cp_job *job);
CP_API const cp_params *cp_job_params(const cp_job *job);

/* ---- Devices and endpoints ---- */

enum {
    CP_DEVICE_SINGLE_THREADED = 1 << 0 /* One thread at a time uses the device, which then takes no lock. */
};

typedef struct cp_device_options {
    size_t struct_size;
    unsigned flags;
    const char *const *settings; /* NULL-terminated "NAME=VALUE" texts for this device alone. */
    const char *name;            /* A label, which is copied. */
    void *user_context;
} cp_device_options;

/* Opens an independent set of transport resources, and chooses a component for every peer. Collective; blocks, and
 * keeps the job's thread-safe devices moving meanwhile. Fails on all ranks or none. `options` may be NULL. */
CP_API cp_status cp_device_open(cp_job *job, const cp_device_options *options, cp_device **device);

/* Runs handlers until every message sent on the device, by any rank, has been handled, those that handlers send
 * included; then frees the device with its endpoints and completions, whatever it returns. Collective; blocks.
 * CP_ERR_PEER: a rank had failed. CP_ERR_UNDELIVERED: messages came for a handler that was never registered. They
 * are dropped once all ranks are closing, or after peer_timeout, which frees a sender that is blocked on one. */
CP_API cp_status cp_device_close(cp_device *device);

CP_API uint64_t cp_device_uid(const cp_device *device); /* Unique in the process, and never reused. */
CP_API const char *cp_device_name(const cp_device *device);
CP_API void *cp_device_user_context(const cp_device *device);
CP_API const cp_params *cp_device_params(const cp_device *device);

#define CP_ENDPOINTS_MAX 255 /* Indices run from 0 to one below this. */

/* Opens the mailbox (own rank, index), which has its own handlers, backlog and order. Local: messages that come for
 * it earlier wait. Endpoint 0 comes with the device unless alloc_default_endpoint is false. */
CP_API cp_status cp_endpoint_open(cp_device *device, int index, cp_endpoint **endpoint);

/* The open endpoint of that index, or NULL. */
CP_API cp_endpoint *cp_device_endpoint(cp_device *device, int index);

/* While this is on, every message that the endpoint sends is as if it had CP_MORE. */
CP_API cp_status cp_endpoint_aggregate(cp_endpoint *endpoint, bool aggregating);

/* ---- Progress and waiting ---- */

/* Moves data, runs handlers and callbacks, and sends whatever was held for batching. Returns how much it found to do
 * (0 for nothing), or a negative cp_status. If another thread is using the device it returns 0 at once, but after
 * prog_boff_max times running it waits for its turn. It waits for nothing else. */
CP_API int cp_progress(cp_device *device);

/* Sends whatever was held for batching, as far as the links take it. Runs no handler. */
CP_API cp_status cp_flush(cp_device *device);

/* Makes progress until `ready(arg)` is true: spins briefly, yields, then sleeps. `ready` runs as a callback does.
 * Like every wait it may also return CP_ERR_TIMEOUT, or CP_ERR_PEER when a rank fails: to every thread that is waiting
 * then, or else to the next that waits. The caller may then wait again. */
CP_API cp_status cp_wait_until(cp_device *device, bool (*ready)(void *arg), void *arg, int64_t timeout);

/* Makes threads in cp_wait_until look again, after a change that no handler or callback of the device made. */
CP_API cp_status cp_wake(cp_device *device);

/* For a host's own event loop:
 *
 *     while (cp_progress(device) > 0) continue;
 *     if (cp_device_arm(device) == CP_OK && !my_condition()) epoll_wait(...);
 *
 * After CP_OK the descriptor becomes readable when the device has work, when another thread makes progress on it or
 * wakes it, and now and then for no reason. CP_RETRY: there is work already, or held messages have just been sent. One
 * thread at a time runs such a loop. The device owns the descriptor; do not read it. */
CP_API cp_status cp_device_descriptor(cp_device *device, int *descriptor);
CP_API cp_status cp_device_arm(cp_device *device);

/* ---- Failure ---- */

/* Runs once for each rank that fails, after that rank's operations have ended. Replaces the earlier callback. */
typedef void cp_failure_fn(int rank, const char *reason, void *arg);
CP_API cp_status cp_on_failure(cp_device *device, cp_failure_fn *callback, void *arg);

/* CP_OK, or CP_ERR_PEER with the reason in cp_last_error. */
CP_API cp_status cp_peer_status(cp_device *device, int rank);

/* ---- Completions ----
 * A post that returns CP_POSTED signals its completion exactly once, inside progress. A post that returns anything
 * else never does. A completion serves any number of operations on the device that it was made for. */

typedef struct cp_event {
    cp_status status; /* CP_OK or an error. */
    int rank;         /* The peer. */
    size_t size;      /* Payload bytes. */
    void *context;    /* As given to the post. */
    uint64_t tag;     /* Of a tagged receive, as is the next. */
    int source_endpoint;
    int reserved[3];
} cp_event;

typedef void cp_callback_fn(const cp_event *event, void *arg);

CP_API cp_status cp_callback_create(cp_device *device, cp_callback_fn *callback, void *arg, cp_completion **completion);
CP_API cp_status cp_counter_create(cp_device *device, cp_completion **counter);
CP_API cp_status cp_queue_create(cp_device *device, cp_completion **queue);

/* CP_ERR_STATE while an operation is still to signal it. */
CP_API cp_status cp_completion_destroy(cp_completion *completion);

/* A counter starts at 0, and each operation adds 1 when it ends, in error or not. */
CP_API uint64_t cp_counter_value(const cp_completion *counter);
CP_API cp_status cp_counter_add(cp_completion *counter, uint64_t amount);

/* Blocks until the counter is at least `value`. Then returns the first error among the operations that it counted
 * since the last such report, or CP_OK. */
CP_API cp_status cp_counter_wait(cp_completion *counter, uint64_t value, int64_t timeout);

/* Takes the oldest event. cp_queue_pop makes no progress and returns CP_RETRY if there is none; cp_queue_wait blocks.
 * A queue grows as needed and loses nothing. */
CP_API cp_status cp_queue_pop(cp_completion *queue, cp_event *event);
CP_API cp_status cp_queue_wait(cp_completion *queue, cp_event *event, int64_t timeout);

/* ---- Active messages ----
 * A message runs a handler on its target, which may be the sender. Handlers run in posting order for each (source
 * endpoint, target endpoint, priority), at every size. A message that comes before its handler is registered waits,
 * and those behind it wait too. Replies keep order among themselves, and may pass other messages. With
 * alloc_progress_endpoint, so do the messages that handlers and callbacks send. */

#define CP_HEADER_MAX 192

/* What a handler sees. It, the header and a payload that the handler did not place are valid until the handler
 * returns. Both are aligned to 8 bytes. */
typedef struct cp_message {
    const void *payload;
    size_t size;
    const void *header;
    size_t header_size;
    cp_endpoint *endpoint; /* Where it arrived. */
    int source;            /* The sender's rank. */
    int source_endpoint;
    unsigned handler;
    cp_status status; /* CP_OK, except as cp_am_register_placed says. */
} cp_message;

typedef void cp_handler_fn(const cp_message *message, void *arg);

/* Returns where the payload is to land: `message->size` bytes, or NULL for a buffer of the library's. Runs as a
 * handler does, with no payload yet, and cannot reply. */
typedef void *cp_place_fn(const cp_message *message, void *arg);

/* Sets the handler of an id from 0 to 65535. NULL removes it, so that messages for it wait. */
CP_API cp_status cp_am_register(cp_endpoint *endpoint, unsigned id, cp_handler_fn *handler, void *arg);

/* The same, but the receiver chooses the buffer, and large payloads go there directly. For each message that has a
 * payload, `place` runs after the handler of the message before it has returned. Once it has returned a buffer, the
 * handler that was registered with it runs exactly once: with an error in `status` and an incomplete payload if the
 * sender failed meanwhile. */
CP_API cp_status cp_am_register_placed(cp_endpoint *endpoint, unsigned id, cp_place_fn *place, cp_handler_fn *handler,
                                       void *arg);

enum {
    /* More posts follow at once, so this one may be held and travel with them. It leaves with the next post to that
     * rank that lacks the flag, or on any flush, progress, wait or close. */
    CP_MORE = 1 << 0,
    /* Never block, and return CP_RETRY instead of queueing when the message cannot start to leave now. With no
     * completion, a payload of any size is copied. */
    CP_TRY = 1 << 1,
    /* Return CP_POSTED and signal the completion even if the operation is done at once. */
    CP_SIGNAL = 1 << 2,
    /* An active message need not keep its order. Up to priority_size_max bytes, it then takes the top priority. */
    CP_UNORDERED = 1 << 3
};

/* Sends a payload of any size to the endpoint of the same index on `rank`. On CP_OK the buffer is free again.
 *
 * A message that cannot leave at once joins a backlog, which later progress sends. The call blocks while that backlog
 * holds backlog_max bytes, and, for a payload above eager_max, until the payload has been taken. Either may need
 * the target to have registered the handler, and to make progress on this same device. From a handler or callback it
 * never blocks: it copies the payload, and returns CP_RETRY once the backlog is handler_backlog_max bytes over its
 * bound, or if it posts on another device that is in use. */
CP_API cp_status cp_am_send(cp_endpoint *endpoint, int rank, unsigned handler, const void *payload, size_t size,
                            unsigned flags);

typedef struct cp_am {
    size_t struct_size;
    int rank;
    int endpoint; /* The target's index. Unlike cp_am_send's, it is 0 unless set. */
    unsigned handler;
    unsigned flags;
    unsigned priority;  /* Below num_priorities. A higher one passes a blocked lower one. */
    const void *header; /* Up to CP_HEADER_MAX bytes, copied before the call returns. */
    size_t header_size;
    const void *payload;
    size_t size;
    /* With a completion the call does not wait for the payload to be taken. It may return CP_POSTED, and the payload
     * then stays untouched until the completion is signalled. */
    cp_completion *completion;
    void *context;

    /* Signalled once the handler has returned, or the message has been dropped. The post then returns CP_POSTED, and
     * `completion`, if there is one, is signalled first. */
    cp_completion *remote_completion;

    /* A payload that is not contiguous is packed before the call returns. Either it is `blocks` blocks of `size` bytes
     * that start `stride` bytes apart, or it is these pieces, and `payload` and `size` are left zero. Handlers and
     * callbacks that run during the call must leave it unchanged. */
    size_t blocks, stride;
    const struct iovec *pieces;
    size_t piece_count;

    /* The payload lands in this region of the target's, where the handler finds it, by the way that am_wra_mode
     * names. It may be written before earlier handlers have run. If the region has been freed, the message is dropped.
     */
    cp_remote *destination;
    uint64_t destination_offset;
} cp_am;

/* The general form of cp_am_send. */
CP_API cp_status cp_am_post(cp_endpoint *endpoint, const cp_am *am);

/* CP_OK frees the buffer, but the message may still wait here for later progress. These two calls are for a host that
 * may not make any for a long time once it has reported a send as complete. Neither blocks or runs a handler.
 *
 * cp_am_send_now is all or nothing. After CP_OK the message has left, with the pieces joined as its payload, in the
 * order of cp_am_send. CP_RETRY: not now, or not at this size. It may never succeed, so fall back to a post.
 * CP_ERR_UNSUPPORTED: the component that reaches the rank never can. */
CP_API cp_status cp_am_send_now(cp_endpoint *endpoint, int rank, unsigned handler, const struct iovec *pieces,
                                size_t count);

/* CP_OK if all that the device has for that rank has left, except payloads whose completion or flush is still due.
 * CP_RETRY while anything is held, queued or in a component's hands, or the library's copy of a large payload waits for
 * its receiver. CP_ERR_PEER if the rank has failed. */
CP_API cp_status cp_peer_sent(cp_device *device, int rank);

/* Posts one message to each of the ranks, instead of `am->rank`, with no destination. Each completion is signalled
 * once, for all. A rank that has failed makes the result an error, and the others still get the message. */
CP_API cp_status cp_am_multicast(cp_endpoint *endpoint, const cp_am *am, const int *ranks, int count);

/* The largest payload with which this message is now sure to leave with no waiting and no fragments; with a
 * destination, a size that is efficient. 0 while the backlog is full or the device is at outstanding_reqs_limit. */
CP_API cp_status cp_am_size_hint(cp_endpoint *endpoint, const cp_am *am, size_t *size);

/* The device's eager_max: the largest reply, and the largest payload that a send never waits for. */
CP_API size_t cp_eager_max(const cp_endpoint *endpoint);

/* Answers the message whose handler is running, once, with up to eager_max bytes of payload, which are copied. Never
 * blocks or fails for lack of room. The handler of a reply cannot reply. */
CP_API cp_status cp_am_reply(const cp_message *request, unsigned handler, const void *header, size_t header_size,
                             const void *payload, size_t size);

/* Called by a running handler, to have its message after it returns: `*kept` holds until cp_message_release, or until
 * the device closes. A large payload is not copied. Past held_max bytes of kept messages, their senders wait. */
CP_API cp_status cp_message_keep(const cp_message *message, const cp_message **kept);
CP_API cp_status cp_message_release(const cp_message *kept);

/* For detecting quiescence: the job is quiet once the sums of `sent` and `settled` over all ranks are equal, and the
 * same twice running. They count active and tagged messages, replies included. */
typedef struct cp_totals {
    uint64_t sent;
    uint64_t settled; /* Handled, received or dropped. */
    uint64_t pending; /* This rank's sends and one-sided operations that have not ended. */
} cp_totals;

CP_API cp_status cp_device_totals(cp_device *device, cp_totals *totals);

/* ---- Collectives ----
 * Over all ranks of the job. They block and keep handlers running. They do not wait for earlier messages to be handled.
 * If a rank has failed, every rank whose result depends on it gets CP_ERR_PEER, and any other may. */

typedef enum cp_type {
    CP_INT8,
    CP_UINT8,
    CP_INT16,
    CP_UINT16,
    CP_INT32,
    CP_UINT32,
    CP_INT64,
    CP_UINT64,
    CP_FLOAT,
    CP_DOUBLE
} cp_type;

/* Integer sums and products wrap. CP_AND, CP_OR and CP_XOR are bitwise and take integers only. CP_REPLACE and CP_NO_OP
 * are for one-sided access only. */
typedef enum cp_op { CP_SUM, CP_PROD, CP_MIN, CP_MAX, CP_AND, CP_OR, CP_XOR, CP_REPLACE, CP_NO_OP } cp_op;

CP_API cp_status cp_barrier(cp_device *device);
CP_API cp_status cp_broadcast(cp_device *device, void *buffer, size_t size, int root);

/* `all` takes `size` bytes from each rank, in rank order. `mine` may be this rank's own part of it. */
CP_API cp_status cp_allgather(cp_device *device, const void *mine, void *all, size_t size);

/* Every rank gets the same bits, in floating point too. `in` may equal `out`. */
CP_API cp_status cp_allreduce(cp_device *device, const void *in, void *out, size_t count, cp_type type, cp_op op);

/* ---- Groups ----
 * An ordered list of distinct ranks, whose positions are its members. Making one is local, and it need not hold the
 * caller. Its collectives count among the device's: any two ranks call those that they share in the same order. */

/* All ranks, in order. The device owns it. */
CP_API cp_group *cp_device_group(cp_device *device);

CP_API cp_status cp_group_create(cp_device *device, const int *ranks, int count, cp_group **group);

/* A window or an epoch that uses the group keeps it. Closing the device frees its groups. Takes NULL. */
CP_API cp_status cp_group_free(cp_group *group);

CP_API int cp_group_size(const cp_group *group);
CP_API int cp_group_rank(const cp_group *group, int member); /* The job's rank at that position, or -1. */
CP_API int cp_group_member(const cp_group *group, int rank); /* The position of that rank of the job, or -1. */

/* As the collectives above, with members in the place of ranks. The caller is a member. */
CP_API cp_status cp_group_barrier(cp_group *group);
CP_API cp_status cp_group_broadcast(cp_group *group, void *buffer, size_t size, int root);
CP_API cp_status cp_group_allgather(cp_group *group, const void *mine, void *all, size_t size);
CP_API cp_status cp_group_allreduce(cp_group *group, const void *in, void *out, size_t count, cp_type type, cp_op op);

/* ---- Looking inside ---- */

/* Calls `visit` for each of the device's counters, its components' included. docs/statistics.md lists them. */
typedef void cp_stat_fn(const char *name, uint64_t value, void *arg);
CP_API cp_status cp_device_stats(cp_device *device, cp_stat_fn *visit, void *arg);
CP_API cp_status cp_device_stat(cp_device *device, const char *name, uint64_t *value);

/* The same for the counters that are kept for each rank. */
CP_API cp_status cp_peer_stats(cp_device *device, int rank, cp_stat_fn *visit, void *arg);
CP_API cp_status cp_peer_stat(cp_device *device, int rank, const char *name, uint64_t *value);

/* How `from` reaches `to`, for any two ranks: one entry for each component that either offers, the chosen one first.
 * Fills at most `capacity` entries and returns how many there are, or a negative cp_status. Local. */
CP_API int cp_device_routes(cp_device *device, int from, int to, cp_route *routes, int capacity);

#ifdef __cplusplus
}
#endif
#endif
