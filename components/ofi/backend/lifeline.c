/* An RDM endpoint does not tell when a peer dies, and cannot tell a dead peer from one that computes. So ranks that
 * talk also hold an idle socket. The peer's kernel answers for it while the process lives, and closes it after. */
#include "ofi.h"

#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 32, UNKNOWN_RANK = -1, KEEPALIVES_PER_TIMEOUT = 4, KEEPALIVE_SECONDS_MAX = 3600 };
enum { QUESTION = '?', ANSWER = '!' };

/* What a rank sent before it died travels apart from the lifeline, and is given this long to be delivered first. */
#define QUIET_GRACE (10 * OFI_MILLISECOND)
#define BUSY_GRACE (500 * OFI_MILLISECOND)

typedef struct introduction {
    uint64_t device;
    int64_t rank;
} introduction;

struct ofi_lifeline {
    LIST_ENTRY(ofi_lifeline) node;
    int socket;
    int rank;       /* Unknown until an accepted one is introduced. */
    ofi_link *link; /* May be NULL. */
    bool connecting, asking;
    int error; /* Why it broke: an errno, or 0 if the peer closed it. */
    int64_t broken_at;
    introduction heard;
    size_t heard_size;
};

/* ---- Listening ---- */

void ofi_lifeline_of_neighbour(const ofi_transport *self, int rank, ofi_address *address)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "commparams.ofi.%016" PRIx64 ".%d",
                                self->context->public_id, rank);
    address->lifeline_size = offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length;
    memcpy(&address->lifeline, &name, address->lifeline_size);
}

static void use_ip_address(ofi_address *own, const struct sockaddr *address)
{
    own->lifeline_size = address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    memcpy(&own->lifeline, address, own->lifeline_size);
    /* The port lies at the same place in both kinds of address. */
    memset((char *)&own->lifeline + offsetof(struct sockaddr_in, sin_port), 0, sizeof(in_port_t));
}

/* For a provider with addresses of its own kind. Whether peers reach this one is a guess. */
static void use_first_interface(ofi_address *own)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return;
    for (const struct ifaddrs *one = interfaces; one && !own->lifeline_size; one = one->ifa_next)
        if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET &&
            (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)
            use_ip_address(own, one->ifa_addr);
    freeifaddrs(interfaces);
}

static bool is_guessed(const ofi_transport *self)
{
    return self->family != OFI_FAMILY_SHM && !self->context->loopback_only && !ofi_ip_address(self->info);
}

static int new_socket(const ofi_address *address)
{
    return socket(address->lifeline.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool watch(const ofi_transport *self, int change, int descriptor, uint32_t events, void *owner)
{
    return epoll_ctl(self->base.wait_fd, change, descriptor, &(struct epoll_event){events, {.ptr = owner}}) == 0;
}

cp_status ofi_lifelines_open(ofi_transport *self)
{
    ofi_address *own = &self->address;
    if (self->family == OFI_FAMILY_SHM || self->context->loopback_only)
        ofi_lifeline_of_neighbour(self, self->context->rank, own);
    else if (is_guessed(self))
        use_first_interface(own);
    else
        use_ip_address(own, ofi_ip_address(self->info));
    if (!own->lifeline_size)
        return CP_OK;
    struct sockaddr *address = (struct sockaddr *)&own->lifeline;
    socklen_t size = (socklen_t)own->lifeline_size;
    self->listener = new_socket(own);
    if (self->listener < 0 || bind(self->listener, address, size) != 0 || listen(self->listener, INT_MAX) != 0 ||
        getsockname(self->listener, address, &size) != 0 ||
        !watch(self, EPOLL_CTL_ADD, self->listener, EPOLLIN, &self->listener))
        return self->services->fail(CP_ERR_SYSTEM, "ofi cannot listen for lifelines: %m");
    self->services->keep_from_children(self->listener);
    return CP_OK;
}

/* ---- Making and cutting ---- */

static bool set_option(int descriptor, int level, int name, int64_t value)
{
    const int narrowed = (int)MIN(value, INT_MAX);
    return setsockopt(descriptor, level, name, &narrowed, sizeof narrowed) == 0;
}

static bool time_out_on_silence(const ofi_transport *self, int descriptor)
{
    if (self->address.lifeline.ss_family == AF_UNIX || self->peer_timeout == INT64_MAX)
        return true;
    const int64_t interval =
        MIN(MAX(self->peer_timeout / OFI_SECOND / KEEPALIVES_PER_TIMEOUT, 1), KEEPALIVE_SECONDS_MAX);
    return set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1) &&
           set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, interval) &&
           set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, interval) &&
           set_option(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, self->peer_timeout / OFI_MILLISECOND);
}

/* Takes over the socket. NULL leaves the cause in errno. */
static ofi_lifeline *adopt(ofi_transport *self, int descriptor, int rank)
{
    if (descriptor < 0)
        return nullptr;
    self->services->keep_from_children(descriptor);
    ofi_lifeline *line = malloc(sizeof *line);
    if (!line || !time_out_on_silence(self, descriptor) ||
        !watch(self, EPOLL_CTL_ADD, descriptor, rank == UNKNOWN_RANK ? EPOLLIN : EPOLLOUT, line)) {
        free(line);
        close(descriptor);
        return nullptr;
    }
    *line = (ofi_lifeline){.socket = descriptor, .rank = rank, .connecting = rank != UNKNOWN_RANK};
    LIST_INSERT_HEAD(&self->lifelines, line, node);
    return line;
}

/* A child that has yet to run may hold the socket too, so closing alone would not end the watch or the connection. */
static void close_socket(const ofi_transport *self, int descriptor)
{
    watch(self, EPOLL_CTL_DEL, descriptor, 0, nullptr);
    shutdown(descriptor, SHUT_RDWR);
    close(descriptor);
}

static void cut(const ofi_transport *self, ofi_lifeline *line)
{
    if (line->link)
        line->link->lifeline = nullptr;
    LIST_REMOVE(line, node);
    close_socket(self, line->socket);
    free(line);
}

/* Returns 0, or the errno of the connection. */
static int introduce(const ofi_transport *self, ofi_lifeline *line)
{
    const introduction own = {.device = self->context->public_id, .rank = self->context->rank};
    if (send(line->socket, &own, sizeof own, MSG_NOSIGNAL) < 0)
        return errno == EAGAIN ? 0 : errno;
    line->connecting = false;
    return watch(self, EPOLL_CTL_MOD, line->socket, EPOLLIN, line) ? 0 : errno;
}

static void go_without(const ofi_transport *self, int rank, int error)
{
    errno = error;
    self->services->log(self->context, CP_LOG_WARNING,
                        "ofi has no IP route to rank %d (%m), so only the provider can notice if it dies", rank);
}

int ofi_lifeline_open(ofi_transport *self, int rank, const ofi_address *address, ofi_lifeline **opened)
{
    ofi_lifeline *line = LIST_FIRST(&self->lifelines);
    while (line && line->rank != rank)
        line = LIST_NEXT(line, node);
    int error = 0;
    if (!line && !address->lifeline_size) {
        error = EADDRNOTAVAIL;
    } else if (!line) {
        line = adopt(self, new_socket(address), rank);
        if (!line)
            return errno;
        const struct sockaddr *remote = (const struct sockaddr *)&address->lifeline;
        const bool begun =
            connect(line->socket, remote, (socklen_t)address->lifeline_size) == 0 || errno == EINPROGRESS;
        error = begun ? introduce(self, line) : errno;
    }
    *opened = error ? nullptr : line;
    if (!error)
        return 0;
    if (line)
        cut(self, line);
    if (!is_guessed(self))
        return error;
    go_without(self, rank, error);
    return 0;
}

void ofi_lifeline_attach(ofi_link *link, ofi_lifeline *line)
{
    link->lifeline = line;
    if (line)
        line->link = link;
}

void ofi_lifeline_cut(ofi_link *link)
{
    if (link->lifeline)
        cut(link->transport, link->lifeline);
}

void ofi_lifelines_close(ofi_transport *self)
{
    for (ofi_lifeline *line = LIST_FIRST(&self->lifelines), *next; line; line = next) {
        next = LIST_NEXT(line, node);
        cut(self, line);
    }
    for (ofi_lifeline *line = LIST_FIRST(&self->broken_lifelines), *next; line; line = next) {
        next = LIST_NEXT(line, node);
        cut(self, line);
    }
    if (self->listener >= 0)
        close_socket(self, self->listener);
}

/* ---- Watching ---- */

/* Any user can connect to an abstract socket, and could then feign a rank's death. */
static bool is_stranger(const ofi_transport *self, int descriptor)
{
    struct ucred peer;
    return self->address.lifeline.ss_family == AF_UNIX &&
           getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid != geteuid();
}

static void accept_waiting(ofi_transport *self)
{
    for (int count = 0; count < EVENTS_AT_ONCE; count++) {
        const int descriptor = accept4(self->listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (descriptor < 0 && (errno == EAGAIN || errno == ECONNABORTED))
            return;
        if (is_stranger(self, descriptor)) {
            close(descriptor);
            continue;
        }
        if (adopt(self, descriptor, UNKNOWN_RANK))
            continue;
        /* Those that stay in the listener's queue still show our death to their makers. */
        self->services->log(self->context, CP_LOG_WARNING, "ofi stops accepting lifelines: %m");
        watch(self, EPOLL_CTL_DEL, self->listener, 0, nullptr);
        return;
    }
}

static void tell(const ofi_lifeline *line, char word)
{
    send(line->socket, &word, sizeof word, MSG_NOSIGNAL);
}

bool ofi_lifeline_answered(ofi_lifeline *line)
{
    if (line->asking || line->connecting)
        return false;
    line->asking = true;
    tell(line, QUESTION);
    return true;
}

static bool hear(const ofi_transport *self, ofi_lifeline *line, char byte)
{
    if (line->rank == UNKNOWN_RANK) {
        ((char *)&line->heard)[line->heard_size++] = byte;
        if (line->heard_size < sizeof line->heard)
            return true;
        if (line->heard.device != self->context->public_id || line->heard.rank < 0 ||
            line->heard.rank >= self->context->size)
            return false;
        line->rank = (int)line->heard.rank;
    } else if (byte == QUESTION) {
        tell(line, ANSWER);
    } else {
        line->asking = false;
    }
    return true;
}

/* Returns whether the line is still whole. */
static bool serve(const ofi_transport *self, ofi_lifeline *line)
{
    if (line->connecting) {
        line->error = introduce(self, line);
        return !line->error;
    }
    char bytes[2 * sizeof(introduction)];
    const ssize_t size = recv(line->socket, bytes, sizeof bytes, 0);
    if (size < 0 && errno == EAGAIN)
        return true;
    line->error = size < 0 ? errno : 0;
    for (ssize_t i = 0; i < size; i++)
        if (!hear(self, line, bytes[i]))
            return false;
    return size > 0;
}

static void note_break(ofi_transport *self, ofi_lifeline *line, int64_t now)
{
    const bool never_reached = line->connecting && is_guessed(self);
    if (never_reached)
        go_without(self, line->rank, line->error);
    if (never_reached || line->rank == UNKNOWN_RANK) {
        cut(self, line);
        return;
    }
    watch(self, EPOLL_CTL_DEL, line->socket, 0, nullptr);
    line->broken_at = now;
    LIST_REMOVE(line, node);
    LIST_INSERT_HEAD(&self->broken_lifelines, line, node);
}

static const char *reason_for(int error)
{
    return !error || error == ECONNRESET || error == ECONNREFUSED || error == EPIPE
               ? "its process ended, or it closed the link"
               : "its host is unreachable, or was silent for peer_timeout";
}

int ofi_lifelines_poll(ofi_transport *self, int64_t now, bool queue_empty)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    const int count = epoll_wait(self->base.wait_fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        void *owner = events[i].data.ptr; /* NULL for the completion queue. */
        if (owner == &self->listener)
            accept_waiting(self);
        else if (owner && !serve(self, owner))
            note_break(self, owner, now);
    }
    int failures = 0;
    for (ofi_lifeline *line = LIST_FIRST(&self->broken_lifelines), *next; line; line = next) {
        next = LIST_NEXT(line, node);
        if (now - line->broken_at < (queue_empty ? QUIET_GRACE : BUSY_GRACE))
            continue;
        self->services->peer_failed(self->context, line->rank, reason_for(line->error));
        cut(self, line);
        failures++;
    }
    return failures;
}
