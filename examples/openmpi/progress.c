/* Work on its way: refused by the library, about to leave, or over and waiting for its callback. */
#include "btl.h"

static STAILQ_HEAD(, mca_btl_base_endpoint_t) busy_peers = STAILQ_HEAD_INITIALIZER(busy_peers);
static btl_queue over = STAILQ_HEAD_INITIALIZER(over);

static void mark_busy(btl_peer *peer)
{
    if (!peer->is_busy)
        STAILQ_INSERT_TAIL(&busy_peers, peer, next_busy);
    peer->is_busy = true;
}

static cp_status checked(cp_status status)
{
    if (status < 0 && status != CP_RETRY)
        btl_abort("a transfer failed", cp_last_error());
    return status;
}

/* The library has finished with the work's memory. Returns whether that is the end of it. */
static bool is_over(btl_work *work)
{
    btl_peer *peer = work->peer;
    if (!work->must_leave || checked(cp_peer_sent(btl.device, peer->rank)) == CP_OK)
        return true;
    STAILQ_INSERT_TAIL(&peer->leaving, work, next);
    mark_busy(peer);
    return false;
}

void btl_work_completed(const cp_event *event, void *)
{
    btl_work *work = event->context;
    if (btl.closing)
        return;
    if (event->status != CP_OK)
        btl_abort("a transfer failed", cp_peer_status(btl.device, event->rank) == CP_ERR_PEER
                                           ? cp_last_error()
                                           : cp_status_text(event->status));
    if (is_over(work))
        work->finish(work);
}

bool btl_submit(btl_work *work)
{
    btl_peer *peer = work->peer;
    const cp_status status = peer->refused_count ? CP_RETRY : checked(work->post(work));
    if (status != CP_RETRY)
        return status == CP_OK && is_over(work);
    STAILQ_INSERT_TAIL(&peer->refused, work, next);
    peer->refused_count++;
    mark_busy(peer);
    return false;
}

void btl_finish_later(btl_work *work)
{
    STAILQ_INSERT_TAIL(&over, work, next);
}

static int post_refused(btl_peer *peer)
{
    int posted = 0;
    for (btl_work *work; (work = STAILQ_FIRST(&peer->refused)); posted++) {
        const cp_status status = checked(work->post(work));
        if (status == CP_RETRY)
            break;
        btl_take_first(&peer->refused);
        peer->refused_count--;
        if (status == CP_OK && is_over(work))
            btl_finish_later(work);
    }
    return posted;
}

static int serve_busy_peers(void)
{
    int posted = 0;
    STAILQ_HEAD(, mca_btl_base_endpoint_t) due = STAILQ_HEAD_INITIALIZER(due);
    STAILQ_CONCAT(&due, &busy_peers);
    for (btl_peer *peer; (peer = STAILQ_FIRST(&due));) {
        STAILQ_REMOVE_HEAD(&due, next_busy);
        peer->is_busy = false;
        if (checked(cp_peer_sent(btl.device, peer->rank)) == CP_OK)
            STAILQ_CONCAT(&over, &peer->leaving);
        posted += post_refused(peer);
        if (peer->refused_count || !STAILQ_EMPTY(&peer->leaving))
            mark_busy(peer);
    }
    return posted;
}

/* Work that these callbacks add waits for the next call, which keeps a call bounded. */
static int finish_what_is_over(void)
{
    int finished = 0;
    btl_queue due = STAILQ_HEAD_INITIALIZER(due);
    STAILQ_CONCAT(&due, &over);
    for (btl_work *work; (work = btl_take_first(&due)); finished++)
        work->finish(work);
    return finished;
}

static int make_progress(void)
{
    int events = checked(cp_progress(btl.device));
    if (btl.retired)
        btl_rma_free_retired();
    if (STAILQ_EMPTY(&busy_peers) && STAILQ_EMPTY(&over))
        return events;
    events += serve_busy_peers();
    events += finish_what_is_over();
    checked(cp_flush(btl.device));
    return events;
}

int btl_progress(void)
{
    if (btl.threaded && pthread_mutex_trylock(&btl.lock) != 0)
        return 0;
    int events = 0;
    /* A callback may come back here through opal_progress, and the library's handlers do not nest. */
    if (!btl.in_progress) {
        btl.in_progress = true;
        btl.progress_calls++;
        events = make_progress();
        btl.in_progress = false;
    }
    btl_unlock();
    return events;
}
