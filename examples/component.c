/* The least that a component does: frames between the ranks of one host, over Unix sockets that keep their boundaries.
 * Each link is a socket of its own, used in one direction. docs/writing-a-component.md explains it.
 *
 *     cc -std=gnu23 -shared -fPIC -D_GNU_SOURCE $(pkg-config --cflags commparams) component.c -o commparams_minimal.so
 */
#include <commparams/component.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { SCORE = 20, EVENTS_AT_ONCE = 64, NAP = 200000, LISTENING = -1, INCOMING = -2 };

typedef struct line {
    cp_link link; /* First, so that the core's pointer is ours. */
    struct transport *owner;
    LIST_ENTRY(line) node;
    int socket;
    int rank; /* Or LISTENING, or INCOMING. */
} line;

typedef struct transport {
    cp_transport base; /* First, likewise. */
    const cp_context *context;
    LIST_HEAD(, line) lines;
    struct sockaddr_un name;
    socklen_t name_size;
    bool refused;
    alignas(8) char frame[CP_FRAME_MAX];
} transport;

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

/* Takes over the socket. Nothing comes in on a link, so its only event is the hang-up. NULL leaves errno. */
static line *add_line(transport *self, int socket, int rank)
{
    line *added = socket < 0 ? nullptr : malloc(sizeof *added);
    if (!added || epoll_ctl(self->base.wait_fd, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {added}}) != 0) {
        free(added);
        if (socket >= 0)
            close(socket);
        return nullptr;
    }
    *added = (line){
        .link = {.frame_max = CP_FRAME_MAX, .batch_max = 16 << 10, .gather_min = 8 << 10, .rendezvous_min = 256 << 10},
        .owner = self,
        .socket = socket,
        .rank = rank};
    LIST_INSERT_HEAD(&self->lines, added, node);
    return added;
}

/* A forked child may hold the socket too, so closing alone would end neither the watch nor the connection. */
static void disconnect(cp_link *link)
{
    line *gone = (line *)link;
    epoll_ctl(gone->owner->base.wait_fd, EPOLL_CTL_DEL, gone->socket, nullptr);
    shutdown(gone->socket, SHUT_RDWR);
    close(gone->socket);
    LIST_REMOVE(gone, node);
    free(gone);
}

static void close_transport(cp_transport *base)
{
    transport *self = (transport *)base;
    for (line *one = LIST_FIRST(&self->lines), *next; one; one = next) {
        next = LIST_NEXT(one, node);
        disconnect(&one->link);
    }
    if (base->wait_fd >= 0)
        close(base->wait_fd);
    free(self);
}

static cp_status open_transport(const cp_context *context, cp_transport **opened)
{
    transport *self = calloc(1, sizeof *self);
    if (!self)
        return context->services->fail(CP_ERR_MEMORY, "out of memory for a transport");
    self->base = (cp_transport){.flags = CP_TRANSPORT_ORDERED | CP_TRANSPORT_NETWORK,
                                .score = SCORE,
                                .detail = "Unix sockets",
                                .wait_fd = epoll_create1(EPOLL_CLOEXEC)};
    self->context = context;
    self->name.sun_family = AF_UNIX;
    self->name_size = sizeof self->name;
    /* Bound to a family alone, a socket gets a name from the kernel. */
    struct sockaddr *name = (struct sockaddr *)&self->name;
    const line *listener = self->base.wait_fd < 0 ? nullptr : add_line(self, new_socket(), LISTENING);
    if (!listener || bind(listener->socket, name, sizeof(sa_family_t)) != 0 ||
        listen(listener->socket, SOMAXCONN) != 0 || getsockname(listener->socket, name, &self->name_size) != 0) {
        const cp_status status = context->services->fail(CP_ERR_SYSTEM, "cannot listen on a Unix socket: %m");
        close_transport(&self->base);
        return status;
    }
    *opened = &self->base;
    return CP_OK;
}

static const void *own_address(cp_transport *base, size_t *size)
{
    const transport *self = (transport *)base;
    *size = self->name_size;
    return &self->name;
}

static cp_status connect_to(cp_transport *base, int rank, const void *address, size_t size, cp_link **link)
{
    transport *self = (transport *)base;
    line *added = add_line(self, new_socket(), rank);
    if (added && connect(added->socket, address, (socklen_t)size) == 0) {
        *link = &added->link;
        return CP_OK;
    }
    const cp_status status = self->context->services->fail(CP_ERR_PEER, "cannot reach its socket: %m");
    if (added)
        disconnect(&added->link);
    return status;
}

/* The kernel takes a frame whole or not at all, so no operation outlasts the call. A hang-up is progress's to tell. */
static cp_status send_frame(cp_link *link, const struct iovec *pieces, int count, cp_operation *)
{
    const line *to = (line *)link;
    const struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (size_t)count};
    if (sendmsg(to->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return CP_OK;
    if (errno != EAGAIN && errno != EPIPE && errno != ECONNRESET)
        return to->owner->context->services->fail(CP_ERR_SYSTEM, "cannot send: %m");
    to->owner->refused = true;
    return CP_RETRY;
}

/* Any user can connect to an abstract socket. */
static void admit(transport *self, int listener)
{
    const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    struct ucred peer;
    if (socket >= 0 &&
        (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 || peer.uid != geteuid()))
        close(socket);
    else if (!add_line(self, socket, INCOMING))
        self->context->services->log(self->context, CP_LOG_ERROR, "cannot accept a connection: %m");
}

static void receive(transport *self, line *from)
{
    const ssize_t size = recv(from->socket, self->frame, sizeof self->frame, MSG_DONTWAIT);
    if (size > 0)
        self->context->services->deliver(self->context, CP_SOURCE_UNKNOWN, self->frame, (size_t)size);
    else if (size == 0 || errno != EAGAIN)
        disconnect(&from->link);
}

static int progress(cp_transport *base)
{
    transport *self = (transport *)base;
    struct epoll_event events[EVENTS_AT_ONCE];
    const int count = epoll_wait(base->wait_fd, events, EVENTS_AT_ONCE, 0);
    int dead_rank = -1, arrivals = 0;
    for (int i = 0; i < count; i++) {
        line *ready = events[i].data.ptr;
        arrivals += ready->rank < 0;
        if (ready->rank == LISTENING)
            admit(self, ready->socket);
        else if (ready->rank == INCOMING)
            receive(self, ready);
        else
            dead_rank = ready->rank;
    }
    /* What a rank sent before it went is delivered first. */
    if (dead_rank >= 0 && !arrivals)
        self->context->services->peer_failed(self->context, dead_rank, "its socket is closed");
    return count > 0 ? count : 0;
}

/* The descriptor does not tell of room for a refused frame, so the core may then only nap. */
static int64_t arm(cp_transport *base)
{
    transport *self = (transport *)base;
    const bool refused = self->refused;
    self->refused = false;
    return refused ? NAP : INT64_MAX;
}

static const cp_component_ops ops = {
    .device =
        {.open = open_transport, .close = close_transport, .address = own_address, .progress = progress, .arm = arm},
    .endpoint = {.connect = connect_to, .disconnect = disconnect, .send = send_frame},
};

const cp_component cp_component_descriptor = {
    .abi = CP_COMPONENT_ABI,
    .name = "minimal",
    .summary = "an example: Unix sockets between the ranks of one host",
    .max_score = SCORE,
    .neighbours_only = true,
    .ops = &ops,
};
