/* Everything that is posted to the provider, from the first step to the completion. */
#include "ofi.h"

#include <rdma/fi_rma.h>
#include <sys/mman.h>

/* ---- The pool ---- */

/* A link's share shrinks with the free requests, so that peers that take nothing do not use them all up. */
static ofi_request *new_request(ofi_link *link, ofi_step step, cp_operation *operation)
{
    ofi_transport *self = link->transport;
    if (self->request_max - self->requests_in_use <= link->request_count)
        return nullptr;
    ofi_request *request = TAILQ_FIRST(&self->spares);
    if (request)
        TAILQ_REMOVE(&self->spares, request, node);
    else
        request = &self->requests[self->requests_made++];
    request->step = step;
    request->link = link;
    request->operation = operation;
    request->notice.transfer = OFI_GREETING;
    TAILQ_INSERT_TAIL(&link->requests, request, node);
    link->request_count++;
    self->requests_in_use++;
    self->stats[OFI_STAT_REQUESTS_PEAK] = MAX(self->stats[OFI_STAT_REQUESTS_PEAK], self->requests_in_use);
    return request;
}

static void set_stalled(ofi_transport *self, ofi_request *request, bool stalled)
{
    if (stalled && !request->stalled)
        TAILQ_INSERT_TAIL(&self->stalled, request, stall);
    else if (!stalled && request->stalled)
        TAILQ_REMOVE(&self->stalled, request, stall);
    request->stalled = stalled;
}

static void leave_link(ofi_request *request)
{
    ofi_link *link = request->link;
    TAILQ_REMOVE(&link->requests, request, node);
    link->request_count--;
    request->link = nullptr;
    request->operation = nullptr;
    ofi_deregister(link->transport, &request->own_registration);
}

static void free_request(ofi_transport *self, ofi_request *request)
{
    if (request->link)
        leave_link(request);
    set_stalled(self, request, false);
    self->requests_in_use--;
    TAILQ_INSERT_HEAD(&self->spares, request, node);
}

/* ---- Steps ---- */

/* Turns the result of a call that posts to the link into CP_POSTED, CP_RETRY or an error. */
static cp_status outcome(ofi_link *link, ssize_t result)
{
    ofi_transport *self = link->transport;
    link->refused = result == -FI_EAGAIN;
    if (link->refused) {
        self->refused = true;
        self->stats[OFI_STAT_REFUSED]++;
        return CP_RETRY;
    }
    link->strikes = 0;
    link->connected = !result;
    return result ? ofi_fail(self, CP_ERR_PEER, "send to it", result) : CP_POSTED;
}

static cp_status post_message(ofi_request *request, const struct iovec *pieces, int count, void *descriptor)
{
    ofi_link *link = request->link;
    const ofi_transport *self = link->transport;
    void *descriptors[CP_GATHER_MAX] = {descriptor};
    const struct fi_msg message = {
        .msg_iov = pieces, .desc = descriptors, .iov_count = (size_t)count, .addr = link->address, .context = request};
    ofi_enter(self, OFI_CALL_SEND);
    const ssize_t result =
        fi_sendmsg(self->endpoint, &message, FI_COMPLETION | (self->one_stream ? 0 : FI_TRANSMIT_COMPLETE));
    ofi_leave(self, OFI_CALL_SEND);
    return outcome(link, result);
}

static cp_status post_chunk(ofi_request *request)
{
    ofi_link *link = request->link;
    const ofi_transport *self = link->transport;
    const size_t size = MIN(request->remaining, self->chunk_max);
    const struct fi_msg_rma access = {
        .msg_iov = &(struct iovec){request->buffer, size},
        .desc = &request->descriptor,
        .iov_count = 1,
        .addr = link->address,
        .rma_iov = &(struct fi_rma_iov){.addr = request->target.address, .len = size, .key = request->target.key},
        .rma_iov_count = 1,
        .context = request,
    };
    ofi_enter(self, OFI_CALL_SEND);
    const ssize_t result =
        request->step == OFI_STEP_READ
            ? fi_readmsg(self->endpoint, &access, FI_COMPLETION)
            : fi_writemsg(self->endpoint, &access, FI_COMPLETION | (self->one_stream ? 0 : FI_DELIVERY_COMPLETE));
    ofi_leave(self, OFI_CALL_SEND);
    return outcome(link, result);
}

static ssize_t post_receive(const ofi_transport *self, ofi_request *request)
{
    ofi_enter(self, OFI_CALL_RECV);
    const ssize_t result = fi_recv(self->endpoint, request->buffer, self->frame_max,
                                   self->mapping_registration.descriptor, FI_ADDR_UNSPEC, request);
    ofi_leave(self, OFI_CALL_RECV);
    return result;
}

/* With everything earlier complete, only a stream has anything left on its way, and a read comes back after that. */
static cp_status post_flush(ofi_request *request)
{
    const ofi_link *link = request->link;
    if (!link->transport->one_stream)
        return CP_OK;
    request->step = OFI_STEP_READ;
    request->buffer = (char *)&request->notice;
    request->remaining = sizeof link->transport->doorstep;
    request->descriptor = link->transport->mapping_registration.descriptor;
    request->target = link->doorstep;
    return post_chunk(request);
}

/* CP_OK means that nothing was left to do. */
static cp_status post_step(ofi_transport *self, ofi_request *request)
{
    switch (request->step) {
    case OFI_STEP_RECEIVE:
        return post_receive(self, request) ? CP_RETRY : CP_POSTED;
    case OFI_STEP_NOTIFY:
        return post_message(request, &(struct iovec){&request->notice, OFI_NOTICE_SIZE}, 1,
                            self->mapping_registration.descriptor);
    case OFI_STEP_AWAIT_EARLIER:
        return TAILQ_FIRST(&request->link->requests) == request ? post_flush(request) : CP_POSTED;
    default:
        return post_chunk(request);
    }
}

static void finish(ofi_transport *self, ofi_request *request, cp_status status)
{
    const ofi_link *link = request->link;
    cp_operation *operation = request->operation;
    free_request(self, request);
    ofi_request *oldest = TAILQ_FIRST(&link->requests);
    if (oldest && oldest->step == OFI_STEP_AWAIT_EARLIER)
        set_stalled(self, oldest, true);
    if (status != CP_OK && !operation)
        self->services->peer_failed(self->context, link->rank, "libfabric could not deliver the link's first message");
    if (operation)
        operation->complete(operation, status);
}

static void advance(ofi_transport *self, ofi_request *request)
{
    const cp_status status = post_step(self, request);
    set_stalled(self, request, status == CP_RETRY);
    if (status != CP_RETRY && status != CP_POSTED)
        finish(self, request, status);
}

/* Whether another step follows the one that has completed. */
static bool find_next_step(const ofi_transport *self, ofi_request *request)
{
    if (request->step != OFI_STEP_WRITE && request->step != OFI_STEP_READ)
        return false;
    const size_t size = MIN(request->remaining, self->chunk_max);
    request->buffer += size;
    request->target.address += size;
    request->remaining -= size;
    if (request->remaining)
        return true;
    if (request->step == OFI_STEP_READ || request->notice.transfer == OFI_GREETING)
        return false;
    request->step = OFI_STEP_NOTIFY;
    return true;
}

void ofi_request_completed(ofi_transport *self, ofi_request *request, ssize_t error)
{
    if (request->step == OFI_STEP_RECEIVE)
        set_stalled(self, request, post_receive(self, request) != 0);
    else if (!request->link)
        free_request(self, request);
    else if (error)
        finish(self, request, ofi_fail(self, CP_ERR_PEER, "complete an operation with it", error));
    else if (find_next_step(self, request))
        advance(self, request);
    else
        finish(self, request, CP_OK);
}

void ofi_requests_resume(ofi_transport *self)
{
    /* A callback cannot disconnect, so no request but the one in hand leaves the list. */
    const ofi_request *last = TAILQ_LAST(&self->stalled, ofi_requests);
    for (ofi_request *request = TAILQ_FIRST(&self->stalled), *next; request; request = next) {
        next = request == last ? nullptr : TAILQ_NEXT(request, stall);
        advance(self, request);
    }
}

void ofi_requests_abandon(ofi_link *link)
{
    ofi_transport *self = link->transport;
    for (ofi_request *request; (request = TAILQ_FIRST(&link->requests));) {
        cp_operation *operation = request->operation;
        if (request->stalled || request->step == OFI_STEP_AWAIT_EARLIER)
            free_request(self, request);
        else
            leave_link(request);
        if (operation)
            operation->complete(operation, self->services->fail(CP_ERR_PEER, "the link to it was closed"));
    }
}

/* ---- Starting ---- */

/* A request whose first step was not posted never existed. */
static cp_status keep_if_posted(ofi_request *request, cp_status status)
{
    if (status == CP_POSTED)
        request->link->unflushed = true;
    else
        free_request(request->link->transport, request);
    return status;
}

static cp_status injected(ofi_link *link, ssize_t result)
{
    const cp_status status = outcome(link, result);
    if (status != CP_POSTED)
        return status;
    link->unflushed = true;
    link->transport->stats[OFI_STAT_INJECTED]++;
    return CP_OK;
}

static cp_status inject_message(ofi_link *link, const void *message, size_t size)
{
    const ofi_transport *self = link->transport;
    ofi_enter(self, OFI_CALL_SEND);
    const ssize_t result = fi_inject(self->endpoint, message, size, link->address);
    ofi_leave(self, OFI_CALL_SEND);
    return injected(link, result);
}

cp_status ofi_greet(ofi_link *link)
{
    if (link->greeted)
        return CP_OK;
    ofi_transport *self = link->transport;
    cp_status status = CP_RETRY;
    if (OFI_NOTICE_SIZE <= self->inject_max) {
        status = inject_message(link, &(ofi_notice){.transfer = OFI_GREETING}, OFI_NOTICE_SIZE);
    } else {
        ofi_request *request = new_request(link, OFI_STEP_NOTIFY, nullptr);
        if (request)
            status = keep_if_posted(request, post_step(self, request));
    }
    if (status != CP_OK && status != CP_POSTED)
        return status;
    link->greeted = self->new_connections = true;
    return CP_OK;
}

cp_status ofi_send(cp_link *base, const struct iovec *pieces, int count, cp_operation *operation)
{
    ofi_link *link = (ofi_link *)base;
    const cp_status status = ofi_greet(link);
    if (status != CP_OK)
        return status;
    if (count == 1 && pieces->iov_len <= link->transport->inject_max)
        return inject_message(link, pieces->iov_base, pieces->iov_len);
    ofi_request *request = new_request(link, OFI_STEP_SEND, operation);
    if (!request)
        return CP_RETRY;
    const ofi_registration *registration = operation->registration;
    return keep_if_posted(request,
                          post_message(request, pieces, count, registration ? registration->descriptor : nullptr));
}

cp_status ofi_access(ofi_link *link, ofi_step step, cp_operation *operation, void *buffer, size_t size,
                     ofi_target target, uint64_t transfer)
{
    ofi_transport *self = link->transport;
    const cp_status status = ofi_greet(link);
    if (status != CP_OK)
        return status;
    if (step == OFI_STEP_WRITE && !transfer && size <= self->inject_max) {
        ofi_enter(self, OFI_CALL_SEND);
        const ssize_t result = fi_inject_write(self->endpoint, buffer, size, link->address, target.address, target.key);
        ofi_leave(self, OFI_CALL_SEND);
        return injected(link, result);
    }
    ofi_request *request = new_request(link, step, operation);
    if (!request)
        return CP_RETRY;
    const ofi_registration *registration = operation->registration;
    if (!registration) {
        registration = &request->own_registration;
        const int error =
            ofi_register(self, buffer, size, step == OFI_STEP_READ ? FI_READ : FI_WRITE, &request->own_registration);
        if (error)
            return keep_if_posted(request, ofi_fail(self, CP_ERR_SYSTEM, "register a buffer", error));
    }
    request->buffer = buffer;
    request->remaining = size;
    request->descriptor = registration->descriptor;
    request->target = target;
    request->notice.transfer = transfer;
    return keep_if_posted(request, post_chunk(request));
}

cp_status ofi_flush(cp_link *base, cp_operation *operation)
{
    ofi_link *link = (ofi_link *)base;
    if (!link->unflushed && !link->request_count)
        return CP_OK;
    ofi_request *request = new_request(link, OFI_STEP_AWAIT_EARLIER, operation);
    const cp_status status = request ? keep_if_posted(request, post_step(link->transport, request)) : CP_RETRY;
    if (status != CP_RETRY)
        link->unflushed = false;
    return status;
}

/* ---- Opening and closing ---- */

cp_status ofi_requests_open(ofi_transport *self)
{
    const size_t requests_size = roundup((self->receive_count + self->request_max) * sizeof(ofi_request), 64);
    self->mapping_size = requests_size + self->receive_count * self->frame_max;
    char *mapping = mmap(nullptr, self->mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return self->services->fail(CP_ERR_MEMORY, "ofi cannot map %zu bytes for net_max_recvs buffers: %m",
                                    self->mapping_size);
    self->requests = (void *)mapping;
    ssize_t error =
        ofi_register(self, mapping, self->mapping_size, FI_SEND | FI_RECV | FI_READ, &self->mapping_registration);
    for (; !error && self->requests_made < self->receive_count; self->requests_made++) {
        ofi_request *request = &self->requests[self->requests_made];
        request->step = OFI_STEP_RECEIVE;
        request->buffer = mapping + requests_size + self->requests_made * self->frame_max;
        error = post_receive(self, request);
    }
    return error ? ofi_fail(self, CP_ERR_SYSTEM, "post net_max_recvs receive buffers", error) : CP_OK;
}

void ofi_requests_free(ofi_transport *self)
{
    ofi_deregister(self, &self->mapping_registration);
    if (self->requests)
        munmap(self->requests, self->mapping_size);
}
