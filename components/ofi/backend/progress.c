/* Reading the completion queue, and sleeping. */
#include "ofi.h"

#include <stdlib.h>
#include <string.h>

/* Each read makes ofi_rxm take up to 32 messages off the wire, and it keeps those that find no receive in buffers of
 * its own. Reading more than that, with more than that posted, keeps them from piling up. */
enum { COMPLETIONS_AT_ONCE = 64 };

/* Where no descriptor tells of work, a sleep is this share of the time already spent idle, within bounds. */
enum { IDLE_TIME_PER_NAP = 16 };
#define SHORTEST_NAP (OFI_MILLISECOND / 20)
#define LONGEST_NAP (40 * OFI_MILLISECOND)

static void receive(ofi_transport *self, const char *message, size_t size)
{
    if (size != OFI_NOTICE_SIZE) {
        self->services->deliver(self->context, CP_SOURCE_UNKNOWN, message, size);
        return;
    }
    ofi_notice notice;
    memcpy(&notice, message, OFI_NOTICE_SIZE);
    if (notice.transfer == OFI_GREETING) {
        self->greetings++;
        self->new_connections = true;
    } else {
        ofi_transfer_landed(self, notice.transfer);
    }
}

static void fail_all_links(ofi_transport *self, ssize_t error)
{
    self->services->log(self->context, CP_LOG_DEBUG, "libfabric's completion queue failed: %s",
                        fi_strerror((int)-error));
    const ofi_link *link;
    LIST_FOREACH (link, &self->links, node)
        self->services->peer_failed(self->context, link->rank, "libfabric's completion queue failed on this rank");
}

static int read_error(ofi_transport *self)
{
    struct fi_cq_err_entry entry = {};
    ofi_enter(self, OFI_CALL_POLL);
    const ssize_t count = fi_cq_readerr(self->queue, &entry, 0);
    ofi_leave(self, OFI_CALL_POLL);
    if (count != 1)
        return 0;
    /* An injected operation has no request, and the context that some providers then give is their own. */
    const uintptr_t offset = (uintptr_t)entry.op_context - (uintptr_t)self->requests;
    if (offset < self->requests_made * sizeof(ofi_request))
        ofi_request_completed(self, entry.op_context, entry.err ? -abs(entry.err) : -FI_EOTHER);
    else
        self->services->log(self->context, CP_LOG_INFO, "libfabric reports an error and names no peer: %s",
                            fi_strerror(entry.err));
    return 1;
}

int ofi_read_completions(ofi_transport *self)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_AT_ONCE];
    ofi_enter(self, OFI_CALL_POLL);
    const ssize_t count = fi_cq_read(self->queue, entries, COMPLETIONS_AT_ONCE);
    ofi_leave(self, OFI_CALL_POLL);
    if (count == -FI_EAVAIL)
        return read_error(self);
    if (count < 0 && count != -FI_EAGAIN && count != -FI_EINTR)
        fail_all_links(self, count);
    for (ssize_t i = 0; i < count; i++) {
        ofi_request *request = entries[i].op_context;
        if (request->step == OFI_STEP_RECEIVE)
            receive(self, request->buffer, entries[i].len);
        ofi_request_completed(self, request, 0);
    }
    return (int)MAX(count, 0);
}

int ofi_progress(cp_transport *transport)
{
    ofi_transport *self = (ofi_transport *)transport;
    int work = ofi_read_completions(self);
    if (!TAILQ_EMPTY(&self->stalled)) {
        const size_t in_use = self->requests_in_use;
        ofi_requests_resume(self);
        work += in_use != self->requests_in_use;
    }
    if (work)
        self->idle_since = 0;
    return work + ofi_check_health(self, !work);
}

int64_t ofi_arm(cp_transport *transport)
{
    ofi_transport *self = (ofi_transport *)transport;
    self->next_check = 0; /* A lifeline may be what ends the sleep. */
    if (self->queue_has_descriptor) {
        struct fid *queue = &self->queue->fid;
        ofi_enter(self, OFI_CALL_POLL);
        const int error = fi_trywait(self->fabric, &queue, 1);
        ofi_leave(self, OFI_CALL_POLL);
        if (error == -FI_EAGAIN)
            return 0;
        self->queue_has_descriptor = !error;
    }
    const bool expecting =
        self->refused || self->new_connections || !TAILQ_EMPTY(&self->stalled) || !LIST_EMPTY(&self->broken_lifelines);
    self->refused = false;
    if (self->queue_has_descriptor && !expecting)
        return INT64_MAX;
    const int64_t now = self->services->now();
    if (!self->idle_since)
        self->idle_since = now;
    return MIN(MAX((now - self->idle_since) / IDLE_TIME_PER_NAP, SHORTEST_NAP), LONGEST_NAP);
}
