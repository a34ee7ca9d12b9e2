/* A component for tests that treats the core as badly as a network may. It completes sends late, delivers frames
 * out of order, unaligned and with no source, and can damage them. Underneath, each link is a one-way Unix socket.
 * Unless mocknet_passive is set, it does only what a component must. */
#include "mocknet.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

enum { SCORE = 1, EVENTS_AT_ONCE = 16 };

static bool watch(mock_socket *watched, uint32_t events)
{
    return watched->descriptor >= 0 && epoll_ctl(watched->transport->base.wait_fd, EPOLL_CTL_ADD, watched->descriptor,
                                                 &(struct epoll_event){events, {.ptr = watched}}) == 0;
}

static int new_descriptor(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* A forked child may hold the descriptor too, so closing it would not end the watch. */
static void unwatch(mock_socket *watched)
{
    epoll_ctl(watched->transport->base.wait_fd, EPOLL_CTL_DEL, watched->descriptor, nullptr);
}

static void free_socket(mock_socket *ended)
{
    unwatch(ended);
    close(ended->descriptor);
    free(ended);
}

cp_status mock_complete_later(mock_transport *self, cp_operation *operation)
{
    operation->scratch[0] = self->sent;
    self->sent = operation;
    return CP_POSTED;
}

static int complete_sends(mock_transport *self)
{
    int count = 0;
    cp_operation *operation = self->sent;
    self->sent = nullptr;
    for (cp_operation *next; operation; operation = next, count++) {
        next = operation->scratch[0];
        operation->complete(operation, CP_OK);
    }
    return count;
}

static void mock_close(cp_transport *transport)
{
    mock_transport *self = (mock_transport *)transport;
    complete_sends(self);
    for (mock_socket *next; self->inbound; self->inbound = next) {
        next = self->inbound->next_inbound;
        free_socket(self->inbound);
    }
    close(self->listener.descriptor);
    close(transport->wait_fd);
    free(self);
}

static cp_status mock_open(const cp_context *context, cp_transport **transport)
{
    mock_transport *self = calloc(1, sizeof *self);
    if (!self)
        return context->services->fail(CP_ERR_MEMORY, "mocknet has no memory for a transport");
    self->base = (cp_transport){
        .flags = CP_TRANSPORT_NETWORK, .score = SCORE, .fabric = "unix", .wait_fd = epoll_create1(EPOLL_CLOEXEC)};
    self->context = context;
    self->damage_from = (size_t)context->services->param_number(context, "mocknet_damage_from");
    self->frame_max = context->services->param_number(context, "mocknet_small_frames") ? CP_FRAME_MIN : CP_FRAME_MAX;
    if (context->services->param_number(context, "mocknet_passive"))
        self->base.flags |= CP_TRANSPORT_PASSIVE_TARGET;
    self->listener = (mock_socket){.transport = self, .descriptor = new_descriptor(), .rank = CP_SOURCE_UNKNOWN};
    self->address.sun_family = AF_UNIX;
    self->address_size = sizeof self->address;

    /* Binding to no name makes the kernel choose an abstract one. */
    struct sockaddr *address = (struct sockaddr *)&self->address;
    const int listener = self->listener.descriptor;
    if (listener < 0 || bind(listener, address, sizeof(sa_family_t)) != 0 ||
        getsockname(listener, address, &self->address_size) != 0 || listen(listener, context->size) != 0 ||
        !watch(&self->listener, EPOLLIN)) {
        const cp_status status = context->services->fail(CP_ERR_SYSTEM, "mocknet cannot listen: %m");
        mock_close(&self->base);
        return status;
    }
    *transport = &self->base;
    return CP_OK;
}

static const void *mock_address(cp_transport *transport, size_t *size)
{
    const mock_transport *self = (const mock_transport *)transport;
    *size = self->address_size;
    return &self->address;
}

static mock_socket *adopt(mock_transport *self, int descriptor, int rank, uint32_t events)
{
    mock_socket *adopted = malloc(sizeof *adopted);
    if (adopted) {
        *adopted = (mock_socket){.transport = self, .descriptor = descriptor, .rank = rank};
        if (watch(adopted, events))
            return adopted;
    }
    free(adopted);
    close(descriptor);
    return nullptr;
}

static void accept_inbound(mock_transport *self)
{
    const int descriptor = accept4(self->listener.descriptor, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    mock_socket *inbound = adopt(self, descriptor, CP_SOURCE_UNKNOWN, EPOLLIN);
    if (!inbound) {
        self->context->services->log(self->context, CP_LOG_ERROR, "mocknet cannot accept a link: %m");
        return;
    }
    inbound->next_inbound = self->inbound;
    self->inbound = inbound;
}

static void receive_backwards(mock_transport *self, mock_socket *inbound)
{
    size_t sizes[FRAMES_AT_ONCE];
    int count = 0;
    for (; count < FRAMES_AT_ONCE; count++) {
        const ssize_t size = recv(inbound->descriptor, self->frames[count], CP_FRAME_MAX, 0);
        if (size == 0)
            unwatch(inbound);
        if (size <= 0)
            break;
        sizes[count] = (size_t)size;
    }
    while (count-- > 0) {
        if (sizes[count] >= self->damage_from)
            self->frames[count][sizes[count] / 2] ^= 1;
        self->context->services->deliver(self->context, CP_SOURCE_UNKNOWN, self->frames[count], sizes[count]);
    }
}

/* What a rank sent before it died is delivered before its death is reported. */
static int mock_progress(cp_transport *transport)
{
    mock_transport *self = (mock_transport *)transport;
    const int completed = complete_sends(self);
    struct epoll_event events[EVENTS_AT_ONCE];
    const int count = epoll_wait(transport->wait_fd, events, EVENTS_AT_ONCE, 0);
    bool drained = true;
    for (int index = 0; index < count; index++) {
        mock_socket *ready = events[index].data.ptr;
        if (ready == &self->listener)
            accept_inbound(self);
        else if (ready->rank == CP_SOURCE_UNKNOWN)
            receive_backwards(self, ready);
        drained &= ready->rank != CP_SOURCE_UNKNOWN;
    }
    for (int index = 0; drained && index < count; index++) {
        const mock_socket *ready = events[index].data.ptr;
        if (events[index].events & (EPOLLHUP | EPOLLERR))
            self->context->services->peer_failed(self->context, ready->rank, "its socket closed");
        else
            epoll_ctl(transport->wait_fd, EPOLL_CTL_MOD, ready->descriptor,
                      &(struct epoll_event){0, events[index].data});
    }
    return completed + (count > 0 ? count : 0);
}

static int64_t mock_arm(cp_transport *transport)
{
    return ((const mock_transport *)transport)->sent ? 0 : INT64_MAX;
}

static cp_status mock_connect(cp_transport *transport, int rank, const void *address, size_t address_size,
                              cp_link **link)
{
    mock_transport *self = (mock_transport *)transport;
    mock_socket *outbound = adopt(self, new_descriptor(), rank, 0);
    if (!outbound || connect(outbound->descriptor, (const struct sockaddr *)address, (socklen_t)address_size) != 0) {
        const cp_status status = self->context->services->fail(CP_ERR_PEER, "mocknet cannot connect: %m");
        if (outbound)
            free_socket(outbound);
        return status;
    }
    outbound->link = (cp_link){.frame_max = self->frame_max,
                               .batch_max = MIN(16 << 10, self->frame_max),
                               .gather_min = 2 << 10,
                               .rendezvous_min = 128 << 10};
    *link = &outbound->link;
    return CP_OK;
}

static void mock_disconnect(cp_link *link)
{
    mock_drop_held((mock_socket *)link);
    free_socket((mock_socket *)link);
}

static cp_status mock_send(cp_link *link, const struct iovec *pieces, int count, cp_operation *operation)
{
    mock_socket *outbound = (mock_socket *)link;
    mock_transport *self = outbound->transport;
    const struct msghdr frame = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (size_t)count};
    if (sendmsg(outbound->descriptor, &frame, MSG_NOSIGNAL) >= 0)
        return mock_complete_later(self, operation);
    if (errno != EAGAIN)
        return self->context->services->fail(CP_ERR_PEER, "mocknet cannot send: %m");
    epoll_ctl(self->base.wait_fd, EPOLL_CTL_MOD, outbound->descriptor,
              &(struct epoll_event){EPOLLOUT, {.ptr = outbound}});
    return CP_RETRY;
}

static const cp_param_spec params[] = {
    {.name = "mocknet_damage_from",
     .type = CP_PARAM_SIZE,
     .level = CP_LEVEL_DEVELOPER,
     .default_value = "inf",
     .help = "Frames of this size or more arrive with one bit wrong."},
    {.name = "mocknet_small_frames",
     .type = CP_PARAM_BOOLEAN,
     .level = CP_LEVEL_DEVELOPER,
     .default_value = "false",
     .help = "This rank sends frames of the least size that is legal."},
    {.name = "mocknet_passive",
     .type = CP_PARAM_BOOLEAN,
     .level = CP_LEVEL_DEVELOPER,
     .default_value = "false",
     .help = "Has a put and a get that need no progress at the target."},
    {.name = nullptr},
};

static const cp_component_ops ops = {
    .device =
        {.open = mock_open, .close = mock_close, .address = mock_address, .progress = mock_progress, .arm = mock_arm},
    .endpoint = {.connect = mock_connect, .disconnect = mock_disconnect, .send = mock_send, .flush = mock_flush},
    .window = {.register_memory = mock_register,
               .deregister = mock_deregister,
               .pack_key = mock_pack_key,
               .attach = mock_attach,
               .detach = mock_detach,
               .put = mock_put,
               .get = mock_get},
};

const cp_component cp_component_descriptor = {
    .abi = CP_COMPONENT_ABI,
    .name = "mocknet",
    .summary = "an unkind network, for tests",
    .params = params,
    .max_score = SCORE,
    .ops = &ops,
};
