/* Drivers for active, prepared and tagged messages. No driver changes its calls with the size, so every step in a curve
 * is the library's. */
#include "curves.h"

#include <commparams/prepared.h>
#include <commparams/rma.h>
#include <commparams/tag.h>

#include <string.h>

#define DATA_TAG 1

static cp_completion *completion;
static curve_tally ended; /* Operations that signal the completion. */
static curve_tally arrivals;
static bool receiving; /* The next finish has arrivals to wait for. */

/* ---- Completions ---- */

static void on_ended(const cp_event *event, void *)
{
    bench_check(event->status);
    ended.happened++;
}

static void create_completion(void)
{
    ended = (curve_tally){};
    if (sweep_has(CURVE_CALLBACK))
        bench_check(cp_callback_create(curve.device, on_ended, nullptr, &completion));
    else if (sweep_has(CURVE_QUEUE))
        bench_check(cp_queue_create(curve.device, &completion));
    else
        bench_check(cp_counter_create(curve.device, &completion));
}

static void count_post(cp_status status)
{
    ended.awaited += bench_check(status) == CP_POSTED;
}

static void wait_for_completions(void)
{
    if (ended.happened == ended.awaited)
        return;
    if (sweep_has(CURVE_CALLBACK)) {
        curve_wait(&ended);
    } else if (sweep_has(CURVE_QUEUE)) {
        for (cp_event event; ended.happened < ended.awaited; on_ended(&event, nullptr))
            bench_check(cp_queue_wait(completion, &event, CP_FOREVER));
    } else {
        bench_check(cp_counter_wait(completion, ended.awaited, CP_FOREVER));
        ended.happened = ended.awaited;
    }
}

/* For a message of a burst in which this many are left to post, itself included. */
static unsigned flags_for(int left)
{
    return (left > 1 && !sweep_has(CURVE_NO_MORE) ? CP_MORE : 0) |
           (sweep_has(CURVE_COUNTER | CURVE_CALLBACK | CURVE_QUEUE) ? CP_SIGNAL : 0);
}

static unsigned char *open_buffers(unsigned char *heap, size_t bytes)
{
    curve_open(heap, bytes);
    create_completion();
    if (!sweep_has(SWEEP_ALLOCATED))
        return heap;
    cp_region *region;
    bench_check(cp_region_allocate(curve.device, bytes, nullptr, &region));
    return cp_region_base(region);
}

/* ---- Receiving active messages ---- */

static void *place(const cp_message *message, void *)
{
    return sweep_slot(message->source);
}

static void on_placed(const cp_message *message, void *)
{
    bench_check(message->status);
    arrivals.happened++;
}

static void on_copied(const cp_message *message, void *)
{
    if (message->size)
        memcpy(sweep_slot(message->source), message->payload, message->size);
    arrivals.happened++;
}

static unsigned char *open_placing(unsigned char *heap, size_t bytes)
{
    unsigned char *home = open_buffers(heap, bytes);
    bench_check(cp_am_register_placed(curve.endpoint, CURVE_DATA_HANDLER, place, on_placed, nullptr));
    return home;
}

static unsigned char *open_copying(unsigned char *heap, size_t bytes)
{
    unsigned char *home = open_buffers(heap, bytes);
    bench_check(cp_am_register(curve.endpoint, CURVE_DATA_HANDLER, on_copied, nullptr));
    return home;
}

static void expect_arrivals(int, int count)
{
    arrivals.awaited += (uint64_t)count;
    receiving = true;
}

static void finish_active(void)
{
    wait_for_completions();
    if (receiving)
        curve_wait(&arrivals);
    receiving = false;
}

static void receive_active(int rank)
{
    expect_arrivals(rank, 1);
    finish_active();
}

/* ---- Sending them ---- */

static void post_general(int rank, int count)
{
    cp_am am = {CP_STRUCT(cp_am), .rank = rank, .handler = CURVE_DATA_HANDLER, .payload = sweep.out,
                .size = sweep.size};
    *(sweep_has(CURVE_REMOTE) ? &am.remote_completion : &am.completion) = completion;
    if (sweep_has(SWEEP_STRIDED) && sweep.size) {
        am.size = SWEEP_BLOCK;
        am.blocks = sweep.size / SWEEP_BLOCK;
        am.stride = SWEEP_STRIDE;
    }
    for (int left = count; left > 0; left--) {
        am.flags = flags_for(left);
        count_post(cp_am_post(curve.endpoint, &am));
    }
}

static void post_plain(int rank, int count)
{
    for (int left = count; left > 0; left--)
        bench_check(cp_am_send(curve.endpoint, rank, CURVE_DATA_HANDLER, sweep.out, sweep.size, flags_for(left)));
}

static void post_prepared(int rank, int count)
{
    cp_am am = {CP_STRUCT(cp_am), .rank = rank, .handler = CURVE_DATA_HANDLER, .size = sweep.size};
    for (int left = count; left > 0; left--) {
        cp_prepared message;
        cp_status status;
        am.flags = flags_for(left);
        while ((status = cp_am_prepare(curve.endpoint, &am, &message)) == CP_RETRY)
            bench_check((cp_status)cp_progress(curve.device));
        bench_check(status);
        if (sweep.size)
            memcpy(message.payload, sweep.out, sweep.size);
        bench_check(cp_am_commit(&message, sweep.size));
    }
}

static void send_general(int rank)
{
    post_general(rank, 1);
    wait_for_completions();
}

/* The only one that several threads may call. */
static void send_plain(int rank)
{
    post_plain(rank, 1);
}

static void send_prepared(int rank)
{
    post_prepared(rank, 1);
}

/* ---- Tagged messages ---- */

static void send_tagged(int rank)
{
    bench_check(cp_tag_send(curve.endpoint, rank, DATA_TAG, sweep.out, sweep.size, 0));
}

static void receive_tagged(int rank)
{
    bench_check(cp_tag_receive(curve.endpoint, rank, DATA_TAG, sweep_slot(rank), sweep.size, nullptr, CP_FOREVER));
}

static void post_tagged(int rank, int count)
{
    cp_tagged tagged = {CP_STRUCT(cp_tagged), .rank = rank,       .tag = DATA_TAG,
                        .payload = sweep.out, .size = sweep.size, .completion = completion};
    for (int left = count; left > 0; left--) {
        tagged.flags = flags_for(left);
        count_post(cp_tag_post(curve.endpoint, &tagged));
    }
}

static void post_tagged_receives(int rank, int count)
{
    while (count--)
        count_post(
            cp_tag_post_receive(curve.endpoint, rank, DATA_TAG, sweep_slot(rank), sweep.size, completion, nullptr));
}

#define ACTIVE                                                                                                         \
    .close = curve_close, .receive = receive_active, .post_receives = expect_arrivals, .finish = finish_active

const sweep_driver curve_posted = {ACTIVE, .open = open_placing, .send = send_general, .post = post_general};
const sweep_driver curve_plain = {ACTIVE, .open = open_copying, .send = send_plain, .post = post_plain};
const sweep_driver curve_prepared = {ACTIVE, .open = open_placing, .send = send_prepared, .post = post_prepared};
const sweep_driver curve_tagged = {.open = open_buffers,
                                   .close = curve_close,
                                   .send = send_tagged,
                                   .receive = receive_tagged,
                                   .post = post_tagged,
                                   .post_receives = post_tagged_receives,
                                   .finish = wait_for_completions};
