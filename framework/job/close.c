/* Closing devices together: wait until all is handled, get the last frames out, meet in the bootstrap, and free. */
#include "job/job.h"

#include "collective/collective.h"
#include "job/poller.h"
#include "param/registry.h"
#include "rma/rma.h"
#include "tag/tag.h"
#include "util/clock.h"
#include "util/pages.h"
#include "window/window.h"

#include <inttypes.h>
#include <sched.h>

#define SERVING_GAP (200 * CP_MICROSECOND)
#define SERVING_MAX (20 * CP_MILLISECOND)

/* A rank that has passed the last fence looks dead to one whose answer is still on its way, until its word of that
 * comes. */
#define FENCE_GRACE CP_SECOND

/* For how long nothing must have moved, in a job whose ranks are all closing, before a missing handler is given up. */
#define STANDSTILL (50 * CP_MILLISECOND)

enum { SENT, SETTLED, OPEN_REQUESTS, DROPPED, GRANTED, BYTES_IN_PARTS, FAILURES, TOTALS };

static cp_device *device_at(cp_node *node)
{
    return CP_CONTAINER(node, cp_device, job_node);
}

/* Between the naps of a wait for something else. One poll a nap would make a transfer of many steps crawl. */
static void serve_while_busy(bool (*finds_work)(void *arg), void *arg)
{
    if (!finds_work(arg))
        return;
    const int64_t start = cp_now();
    for (int64_t now = start, busy = start; now - busy < SERVING_GAP && now - start < SERVING_MAX; now = cp_now())
        if (finds_work(arg))
            busy = now;
        else
            sched_yield();
}

/* One device leads the close. A handler of any of them may post on any other, so the rest move whenever it is idle. */
static bool poll_others(void *arg)
{
    const cp_device *leader = arg;
    bool worked = false;
    CP_LIST_EACH (node, &leader->job->closing)
        if (device_at(node) != leader) {
            cp_device_check_alarm(device_at(node), cp_now());
            worked |= cp_device_poll(device_at(node)) > 0;
        }
    return worked;
}

/* The leader stands still meanwhile, so this lingers only when that has long had nothing to do. */
static void serve_others(void *leader, bool before_nap)
{
    if (before_nap)
        serve_while_busy(poll_others, leader);
    else
        poll_others(leader);
}

/* A single-threaded device may be in another thread's hands. */
static bool poll_shared(void *arg)
{
    const cp_job *job = arg;
    bool worked = false;
    CP_LIST_EACH (node, &job->devices)
        worked |= device_at(node)->shared && cp_progress(device_at(node)) > 0;
    return worked;
}

bool cp_job_idle(void *arg)
{
    cp_job *job = arg;
    serve_while_busy(poll_shared, job);
    CP_LIST_EACH (node, &job->closing) {
        cp_device *device = device_at(node);
        cp_device_poll(device);
        if (device->channel->all_have_met)
            return true;
        if (!job->trouble_since && (device->failures || device->channel->farewells))
            job->trouble_since = cp_now();
    }
    return !job->trouble_since || cp_now() - job->trouble_since < FENCE_GRACE;
}

static void drop_unhandled(const cp_job *job)
{
    CP_LIST_EACH (node, &job->closing)
        cp_messages_drop_unhandled(device_at(node)->messages);
}

/* A link can fail on one device while the leader's are whole. What was lost with it would never be handled. */
static cp_status fail_for_a_link(const cp_job *job)
{
    cp_device *leader = device_at(job->closing.first);
    int32_t lost = -1;
    CP_LIST_EACH (node, &job->closing)
        if (device_at(node)->failures)
            lost = device_at(node)->last_failed_rank;
    const cp_status status = cp_collective_allreduce(cp_device_group(leader), &lost, &lost, 1, CP_INT32, CP_MAX);
    return status == CP_OK ? cp_fail(CP_ERR_PEER, "rank %d failed: another rank has lost its link to it", lost)
                           : status;
}

/* Totals are read at different moments on different ranks, so they count only when two readings in a row agree. */
static cp_status wait_until_all_is_handled(const cp_job *job, uint64_t *dropped)
{
    cp_device *leader = device_at(job->closing.first);
    uint64_t before[TOTALS] = {[SENT] = UINT64_MAX};
    int64_t last_movement = 0;
    for (;;) {
        uint64_t totals[TOTALS] = {};
        CP_LIST_EACH (node, &job->closing)
            cp_device_poll(device_at(node));
        CP_LIST_EACH (node, &job->closing) {
            cp_device *device = device_at(node);
            const cp_totals own = cp_messages_totals(device);
            totals[SENT] += own.sent;
            totals[SETTLED] += own.settled;
            totals[OPEN_REQUESTS] += own.pending + cp_one_sided_unfinished(device);
            totals[DROPPED] += device->stats.messages_dropped;
            totals[GRANTED] += cp_messages_granted(device->messages);
            totals[BYTES_IN_PARTS] += device->messages->bytes_in_parts;
            totals[FAILURES] += device->failures;
        }
        const cp_status status =
            cp_collective_allreduce(cp_device_group(leader), totals, totals, TOTALS, CP_UINT64, CP_SUM);
        if (status != CP_OK)
            return status;
        if (totals[FAILURES])
            return fail_for_a_link(job);
        *dropped = totals[DROPPED];
        if (totals[GRANTED] || memcmp(totals, before, sizeof totals) != 0)
            last_movement = cp_now();
        else if (totals[SENT] == totals[SETTLED] && !totals[OPEN_REQUESTS])
            return CP_OK;
        else if (cp_now() - last_movement > STANDSTILL)
            drop_unhandled(job);
        memcpy(before, totals, sizeof before);
    }
}

static int64_t drain_deadline(const cp_job *job)
{
    return cp_deadline(cp_now(), cp_param_number(device_at(job->closing.first)->params, "peer_timeout"));
}

static cp_status leave_together(cp_job *job, uint64_t *dropped)
{
    const cp_status status = wait_until_all_is_handled(job, dropped);
    if (status != CP_OK)
        return status;
    const int64_t deadline = drain_deadline(job);
    CP_LIST_EACH (node, &job->closing)
        device_at(node)->channel->closing = true;
    CP_LIST_EACH (node, &job->closing)
        cp_channel_drain(device_at(node), deadline);
    CP_LIST_EACH (node, &job->closing)
        cp_selection_retire(device_at(node)->selection);
    const cp_status met = cp_session_fence(&job->session);
    if (met == CP_OK)
        CP_LIST_EACH (node, &job->closing)
            cp_channel_report_meeting(device_at(node));
    return met;
}

static cp_status fail_dropped(const cp_job *job, uint64_t dropped)
{
    const char *example = "";
    CP_LIST_EACH (node, &job->closing)
        if (!*example)
            example = device_at(node)->messages->unhandled.first_dropped;
    return cp_fail(CP_ERR_UNDELIVERED, "%" PRIu64 " messages of the job were dropped%s%s", dropped,
                   *example ? "; " : ", for want of a handler, a receive, their destination or memory", example);
}

/* Closes the devices in job->closing. No other thread uses them any more, but their locks are held as ever. */
static cp_status close_devices(cp_job *job)
{
    CP_LIST_EACH (node, &job->closing)
        cp_pollers_remove(job, device_at(node));
    CP_LIST_EACH (node, &job->closing) {
        cp_device *device = device_at(node);
        cp_device_enter(device);
        device->while_idle = job->closing.first->next ? serve_others : nullptr;
        device->while_idle_arg = device;
        cp_messages_begin_closing(device->messages);
        cp_collectives_begin_closing(device);
    }
    CP_LIST_EACH (node, &job->closing)
        cp_windows_begin_closing(device_at(node));
    uint64_t dropped = 0;
    cp_outcome first = {.status = CP_OK};
    if (!cp_outcome_note(&first, leave_together(job, &dropped))) {
        const int64_t deadline = drain_deadline(job);
        drop_unhandled(job);
        const int culprit = cp_collectives_culprit(device_at(job->closing.first));
        CP_LIST_EACH (node, &job->closing)
            cp_channel_start_parting(device_at(node), culprit);
        CP_LIST_EACH (node, &job->closing)
            cp_channel_part(device_at(node), deadline);
    } else if (dropped) {
        cp_outcome_note(&first, fail_dropped(job, dropped));
    }
    CP_LIST_EACH (node, &job->closing) {
        device_at(node)->while_idle = nullptr;
        cp_channel_print_stats(device_at(node));
        cp_channel_disconnect(device_at(node));
    }
    CP_LIST_EACH (node, &job->closing) {
        cp_tags_cancel_all(device_at(node));
        cp_one_sided_detach(device_at(node));
        cp_memory_withdraw(device_at(node));
        cp_channel_shut_down(device_at(node));
    }
    for (cp_node *node; (node = cp_list_pop(&job->closing));)
        cp_job_free_device(device_at(node));
    job->trouble_since = 0;
    return cp_outcome_raise(&first);
}

cp_status cp_device_close(cp_device *device)
{
    cp_job *job = device ? device->job : nullptr;
    const cp_status status = cp_job_check(job, "cp_device_close");
    if (status != CP_OK || !job)
        return status;
    cp_list_remove(&job->devices, &device->job_node);
    cp_list_push(&job->closing, &device->job_node);
    return close_devices(job);
}

cp_status cp_close(cp_job *job)
{
    cp_status status = cp_job_check(job, "cp_close");
    if (status != CP_OK)
        return status;
    job->closing = cp_list_take(&job->devices);
    if (job->closing.first)
        status = close_devices(job);
    cp_session_close(&job->session);
    cp_pages_free(job, sizeof *job);
    return status;
}
