/* A peer's five states, and the ways between them. */
#include "vmi.h"

#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { BATCH_MAX = 64 << 10, DISCARD_MAX = 1 << 20 };

static int compare_ranks(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

vmi_peer *vmi_peer_find(const vmi_transport *self, int rank)
{
    int *const *found = tfind(&rank, &self->peers_by_rank, compare_ranks);
    return found ? VMI_CONTAINER(*found, vmi_peer, rank) : nullptr;
}

static void let_go(vmi_peer *peer, vmi_state state)
{
    vmi_transport *self = peer->transport;
    self->connected_count -= peer->state == VMI_CONNECTED;
    self->blocked_count -= peer->blocked;
    peer->blocked = false;
    if (self->latest == peer)
        self->latest = nullptr;
    peer->state = state;
    peer->ended = true;
    vmi_dial_stop(peer);
    vmi_demote(peer);
    if (state != VMI_DISCONNECTING)
        vmi_socket_close(self, &peer->socket);
}

/* Closing with bytes unread would reset the connection, and so drop what this side has not yet sent. */
static void discard_until_end(vmi_peer *peer)
{
    const ssize_t size = recv(peer->socket.descriptor, nullptr, DISCARD_MAX, MSG_TRUNC);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        let_go(peer, VMI_DISCONNECTED);
}

static void serve(vmi_transport *, vmi_socket *socket, uint32_t events)
{
    vmi_peer *peer = VMI_CONTAINER(socket, vmi_peer, socket);
    if (peer->state == VMI_DISCONNECTING) {
        discard_until_end(peer);
        return;
    }
    if (events & EPOLLOUT)
        vmi_writer_unblock(peer);
    if (events & ~(uint32_t)EPOLLOUT)
        vmi_read(peer);
}

vmi_peer *vmi_peer_meet(vmi_transport *self, int rank)
{
    vmi_peer *peer = vmi_peer_find(self, rank);
    if (peer)
        return peer;
    peer = malloc(sizeof *peer);
    if (!peer)
        return nullptr;
    *peer = (vmi_peer){.link = {.frame_max = CP_FRAME_MAX,
                                .batch_max = BATCH_MAX,
                                .gather_min = self->small_boundary,
                                .rendezvous_min = self->medium_boundary},
                       .transport = self,
                       .rank = rank,
                       .socket = {.descriptor = -1, .ready = serve}};
    if (!tsearch(&peer->rank, &self->peers_by_rank, compare_ranks)) {
        free(peer);
        return nullptr;
    }
    TAILQ_INIT(&peer->attempts);
    STAILQ_INIT(&peer->queue);
    LIST_INSERT_HEAD(&self->peers, peer, node);
    return peer;
}

void vmi_peer_adopt(vmi_peer *peer, int descriptor)
{
    vmi_transport *self = peer->transport;
    vmi_dial_stop(peer);
    vmi_watch_lone_connection(self);
    peer->socket.descriptor = descriptor;
    peer->state = VMI_CONNECTED;
    self->connected_count++;
    self->latest = peer;
    self->stats[VMI_STAT_connections]++;
    vmi_sockaddr name = {.any.sa_family = AF_UNSPEC};
    if (getpeername(descriptor, &name.any, &(socklen_t){sizeof name}) == 0)
        peer->remote = vmi_from_sockaddr(&name.any);
    if (vmi_socket_watch(self, &peer->socket, EPOLLIN))
        vmi_writer_unblock(peer);
    else
        vmi_peer_end(peer, VMI_ERROR, "cannot watch its socket: %m");
}

static const char *reason_of(const vmi_peer *peer)
{
    return peer->reason ? peer->reason : "the link is closed";
}

void vmi_peer_end(vmi_peer *peer, vmi_state state, const char *format, ...)
{
    if (peer->ended)
        return;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&peer->reason, format, arguments) < 0)
        peer->reason = nullptr;
    va_end(arguments);
    let_go(peer, state);
    vmi_transport *self = peer->transport;
    self->work++;
    self->services->peer_failed(self->context, peer->rank, reason_of(peer));
}

cp_status vmi_peer_error(const vmi_peer *peer)
{
    return peer->transport->services->fail(CP_ERR_PEER, "%s", reason_of(peer));
}

static void check_silence(vmi_transport *self, vmi_peer *peer)
{
    for (vmi_attempt *attempt = TAILQ_FIRST(&peer->attempts); attempt;) {
        const bool silent = vmi_socket_is_silent(self, &attempt->socket);
        if (silent)
            vmi_attempt_fail(self, attempt, ETIMEDOUT);
        attempt = silent ? TAILQ_FIRST(&peer->attempts) : TAILQ_NEXT(attempt, node);
    }
    const bool heard = peer->heard_lately;
    peer->heard_lately = false;
    if (heard || peer->socket.descriptor < 0 || !vmi_socket_is_silent(self, &peer->socket))
        return;
    if (peer->ended)
        let_go(peer, VMI_ERROR);
    else
        vmi_peer_end(peer, VMI_ERROR, "its host was silent for peer_timeout");
}

void vmi_peers_check_silence(vmi_transport *self)
{
    vmi_peer *peer;
    LIST_FOREACH (peer, &self->peers, node)
        check_silence(self, peer);
}

cp_status vmi_connect(cp_transport *transport, int rank, const void *address, size_t size, cp_link **link)
{
    vmi_transport *self = vmi_transport_of(transport);
    vmi_peer *peer = vmi_peer_meet(self, rank);
    if (!peer)
        return self->services->fail(CP_ERR_MEMORY, "out of memory for a link");
    *link = &peer->link;
    const cp_status status =
        peer->ended || peer->state == VMI_CONNECTED || peer->candidates ? CP_OK : vmi_dial(peer, address, size);
    return peer->ended ? vmi_peer_error(peer) : status;
}

void vmi_disconnect(cp_link *link)
{
    vmi_peer *peer = vmi_peer_of(link);
    if (peer->state == VMI_CONNECTED) {
        if (STAILQ_EMPTY(&peer->queue))
            send(peer->socket.descriptor, &(vmi_segment){.kind = VMI_GOODBYE}, sizeof(vmi_segment), MSG_NOSIGNAL);
        shutdown(peer->socket.descriptor, SHUT_WR);
        let_go(peer, vmi_socket_watch(peer->transport, &peer->socket, EPOLLIN) ? VMI_DISCONNECTING : VMI_ERROR);
    } else if (!peer->ended) {
        let_go(peer, VMI_DISCONNECTED);
    }
    vmi_writer_abandon(peer);
    vmi_reader_abandon(peer);
}

static void keep_key(void *)
{
}

void vmi_peers_free(vmi_transport *self)
{
    tdestroy(self->peers_by_rank, keep_key);
    for (vmi_peer *peer = LIST_FIRST(&self->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, node);
        if (peer->state == VMI_DISCONNECTING)
            discard_until_end(peer);
        let_go(peer, VMI_DISCONNECTED);
        vmi_reader_abandon(peer);
        free(peer->reason);
        free(peer);
    }
}
