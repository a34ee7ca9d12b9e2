/* A device's transport: opening, closing, and finding work. */
#include "vmi.h"

#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 32, DIRECT_READS_AT_ONCE = 4, POLLS_BEFORE_UNWATCHING = 4096, SILENCE_CHECKS_PER_TIMEOUT = 8 };

/* While every connection is read directly, epoll has only new ones to tell of. */
#define EPOLL_PERIOD (VMI_MILLISECOND / 10)
#define LINGER_MAX VMI_SECOND

#define STAT_NAME(name) "vmi_compat_" #name,
static const char *const stat_names[] = {VMI_STATS(STAT_NAME) nullptr};

static int64_t number(const vmi_transport *self, const char *name)
{
    return self->services->param_number(self->context, name);
}

static void read_settings(vmi_transport *self)
{
    self->peer_timeout = number(self, "peer_timeout");
    self->connection_timeout = number(self, "vmi_connection_timeout");
    self->answer_timeout = number(self, "vmi_answer_timeout");
    self->checksums = number(self, "crc_check");
    self->small_boundary = (size_t)number(self, "vmi_small_message_boundary");
    self->medium_boundary = (size_t)number(self, "vmi_medium_message_boundary");
    self->may_promote = number(self, "vmi_eager_protocol");
    self->interval = (uint64_t)number(self, "vmi_eager_interval");
    self->threshold = (uint64_t)number(self, "vmi_eager_threshold");
    self->promoted_max = (unsigned)number(self, "vmi_eager_short_pollset_size_maximum");
    self->lendable = number(self, "credit_budget") / 2;
    self->ring_sizes[VMI_SHORT] = (unsigned)number(self, "vmi_eager_short_slots");
    self->ring_sizes[VMI_LONG] = (unsigned)number(self, "vmi_eager_long_buffers");
    self->long_buffer_size = (size_t)number(self, "vmi_eager_long_buffer_size");
    if (number(self, "vmi_probe_clusters") || number(self, "vmi_cluster") != VMI_NO_CLUSTER)
        self->base.flags |= CP_TRANSPORT_CONFERS;
}

cp_status vmi_open(const cp_context *context, cp_transport **transport)
{
    vmi_transport *self = malloc(sizeof *self);
    if (!self)
        return context->services->fail(CP_ERR_MEMORY, "out of memory for a transport");
    *self = (vmi_transport){.base = {.flags = CP_TRANSPORT_ORDERED | CP_TRANSPORT_NETWORK,
                                     .score = VMI_SCORE,
                                     .distance_penalty = VMI_WAN_PENALTY,
                                     .fabric = "ip",
                                     .wait_fd = epoll_create1(EPOLL_CLOEXEC),
                                     .stat_names = stat_names,
                                     .stats = self->stats},
                            .context = context,
                            .services = context->services,
                            .next_timer = INT64_MAX};
    STAILQ_INIT(&self->writers);
    TAILQ_INIT(&self->promoted);
    TAILQ_INIT(&self->strangers);
    TAILQ_INIT(&self->spent);
    read_settings(self);
    const cp_status status = self->base.wait_fd < 0
                                 ? context->services->fail(CP_ERR_SYSTEM, "cannot make an epoll descriptor: %m")
                                 : vmi_listen(self);
    if (status == CP_OK)
        *transport = &self->base;
    else
        vmi_close(&self->base);
    return status;
}

/* The goodbye and the end mark need not have been acknowledged. */
static bool all_data_has_arrived(const vmi_transport *self)
{
    const vmi_peer *peer;
    LIST_FOREACH (peer, &self->peers, node) {
        int unacknowledged = 0;
        if (peer->state == VMI_DISCONNECTING && ioctl(peer->socket.descriptor, SIOCOUTQ, &unacknowledged) == 0 &&
            unacknowledged > (int)sizeof(vmi_segment) + 1)
            return false;
    }
    return true;
}

void vmi_close(cp_transport *transport)
{
    vmi_transport *self = vmi_transport_of(transport);
    while (self->address_count)
        vmi_socket_close(self, &self->listeners[--self->address_count]);
    while (self->stranger_count)
        vmi_attempt_fail(self, TAILQ_FIRST(&self->strangers), 0);
    /* Those that the core never linked to. */
    vmi_peer *peer;
    LIST_FOREACH (peer, &self->peers, node)
        vmi_disconnect(&peer->link);
    vmi_wait(self, all_data_has_arrived, vmi_after(self, MIN(self->peer_timeout, LINGER_MAX)));
    vmi_peers_free(self);
    vmi_attempts_free_spent(self);
    vmi_cluster_map_free(self->map);
    if (self->base.wait_fd >= 0)
        close(self->base.wait_fd);
    free(self->interfaces);
    free(self->spare_buffer);
    free(self);
}

const void *vmi_own_address(cp_transport *transport, size_t *size)
{
    const vmi_transport *self = vmi_transport_of(transport);
    *size = (size_t)self->address_count * sizeof *self->addresses;
    return self->addresses;
}

void vmi_watch_lone_connection(vmi_transport *self)
{
    vmi_peer *lone = self->latest;
    self->lone_polls = 0;
    if (lone && !lone->socket.events && !vmi_socket_watch(self, &lone->socket, EPOLLIN))
        vmi_peer_end(lone, VMI_ERROR, "cannot watch its socket: %m");
}

/* Reads some promoted peers, or a lone connection, and returns how many connections that covered. */
static unsigned read_directly(vmi_transport *self)
{
    if (self->connected_count == 1 && self->latest) {
        self->stats[VMI_STAT_direct_reads]++;
        /* Each packet for a socket in an epoll set costs more, so while nobody sleeps it is left out. */
        if (++self->lone_polls % POLLS_BEFORE_UNWATCHING == 0 && !self->latest->blocked)
            vmi_socket_watch(self, &self->latest->socket, 0);
        vmi_read(self->latest);
        return 1;
    }
    unsigned covered = 0;
    for (unsigned turns = MIN(self->promoted_count, DIRECT_READS_AT_ONCE); turns && self->promoted_count; turns--) {
        vmi_peer *peer = TAILQ_FIRST(&self->promoted);
        TAILQ_REMOVE(&self->promoted, peer, promoted_node);
        TAILQ_INSERT_TAIL(&self->promoted, peer, promoted_node);
        if (peer->state == VMI_CONNECTED) {
            covered++;
            vmi_read(peer);
        }
    }
    self->stats[VMI_STAT_direct_reads] += covered;
    return covered;
}

static void serve_events(vmi_transport *self)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    const int count = epoll_wait(self->base.wait_fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        vmi_socket *socket = events[i].data.ptr;
        self->work++;
        if (socket->descriptor >= 0)
            socket->ready(self, socket, events[i].events);
    }
    self->next_epoll = self->now + EPOLL_PERIOD;
}

static void check_timers(vmi_transport *self)
{
    self->next_timer = INT64_MAX;
    vmi_listener_check_timers(self);
    vmi_dial_check_timers(self);
    if (self->now >= self->next_silence_check) {
        self->next_silence_check = vmi_after(self, self->peer_timeout / SILENCE_CHECKS_PER_TIMEOUT);
        vmi_peers_check_silence(self);
    }
    vmi_wake_at(self, self->next_silence_check);
}

int vmi_progress(cp_transport *transport)
{
    vmi_transport *self = vmi_transport_of(transport);
    self->work = 0;
    self->now = self->services->now();
    const bool covered = read_directly(self) >= self->connected_count && !self->attempt_count && !self->blocked_count;
    /* What has been read directly is answered first, but not for ever. */
    if (!covered || self->now >= self->next_epoll + (self->work ? EPOLL_PERIOD : 0))
        serve_events(self);
    if (self->now >= self->next_timer)
        check_timers(self);
    if (!STAILQ_EMPTY(&self->writers))
        vmi_writers_run(self);
    if (!TAILQ_EMPTY(&self->spent))
        vmi_attempts_free_spent(self);
    return self->work;
}

int64_t vmi_arm(cp_transport *transport)
{
    vmi_transport *self = vmi_transport_of(transport);
    self->next_epoll = 0;
    vmi_watch_lone_connection(self);
    if (!STAILQ_EMPTY(&self->writers))
        return 0;
    const int64_t now = self->services->now();
    return self->next_timer == INT64_MAX ? INT64_MAX : MAX(self->next_timer - now, 0);
}

void vmi_wait(vmi_transport *self, bool (*done)(const vmi_transport *self), int64_t deadline)
{
    while (!done(self) && self->services->now() < deadline) {
        /* An acknowledgement is no event, so sleeps are short. */
        if (vmi_arm(&self->base))
            poll(&(struct pollfd){.fd = self->base.wait_fd, .events = POLLIN}, 1, 1);
        vmi_progress(&self->base);
    }
}
