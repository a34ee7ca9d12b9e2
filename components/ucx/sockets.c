/* What UCX leaves undone on its sockets. It makes none close-on-exec, and on tcp it waits for a silent host as long
 * as the kernel retransmits, which is a quarter of an hour. It does not hand them out, so we find them in /proc. */
#include "ucx.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define MILLISECOND (UCX_SECOND / 1000)
#define PATROL_PERIOD (250 * MILLISECOND)

enum {
    UNANSWERED_MIN = 3, /* Fewer prove nothing: a live kernel limits the rate at which it answers probes. */
    PROBES_MAX = 127,   /* The kernel's limits. */
    PROBE_SECONDS_MAX = 32767,
    RTO_SECONDS_MAX = 120,
    RTO_MAX_OPTION = 44, /* TCP_RTO_MAX_MS, which few C libraries know yet. */
    EPOLL_DEPTH_MAX = 4,
    FEW_DESCRIPTORS = 64
};

int64_t ucx_clock(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec * UCX_SECOND + time.tv_nsec;
}

/* The peer's kernel answers these, whatever its process does. */
static void start_probing(const ucx_transport *self, int connection)
{
    const int64_t wanted = self->peer_timeout / UCX_SECOND / (UNANSWERED_MIN + 1);
    const int seconds = wanted < 1 ? 1 : wanted < PROBE_SECONDS_MAX ? (int)wanted : PROBE_SECONDS_MAX;
    setsockopt(connection, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(connection, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(connection, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES_MAX}, sizeof(int));
    /* Probes of a full window would grow two minutes apart, and do before Linux 6.15. */
    setsockopt(connection, IPPROTO_TCP, RTO_MAX_OPTION, &(int){MIN(seconds, RTO_SECONDS_MAX) * 1000}, sizeof(int));
    setsockopt(connection, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

static bool is_silent(const ucx_transport *self, const struct tcp_info *state)
{
    return state->tcpi_state == TCP_ESTABLISHED &&
           (state->tcpi_probes >= UNANSWERED_MIN || state->tcpi_retransmits >= UNANSWERED_MIN) &&
           state->tcpi_last_ack_recv * MILLISECOND >= self->peer_timeout &&
           state->tcpi_last_data_recv * MILLISECOND >= self->peer_timeout;
}

/* UCX then finds the connection closed, and fails its endpoint. */
static void break_connection(ucx_transport *self, int connection)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = {.v6.sin6_family = AF_UNSPEC};
    if (getpeername(connection, &peer.any, &(socklen_t){sizeof peer}) == 0)
        inet_ntop(peer.any.sa_family, peer.any.sa_family == AF_INET ? (void *)&peer.v4.sin_addr : &peer.v6.sin6_addr,
                  self->silent_host, sizeof self->silent_host);
    self->silenced_at = ucx_clock();
    shutdown(connection, SHUT_RDWR);
}

/* Visits a descriptor, and if it is an epoll set, its members. Returns how many that were. */
static size_t visit(ucx_transport *self, int descriptor, int depth) // NOLINT(misc-no-recursion): bounded by `depth`.
{
    const bool is_new = fcntl(descriptor, F_GETFD) == 0;
    if (is_new)
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    struct tcp_info state;
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state}) == 0) {
        int probes = 0;
        getsockopt(descriptor, IPPROTO_TCP, TCP_KEEPCNT, &probes, &(socklen_t){sizeof probes});
        if (probes != PROBES_MAX) {
            self->context->services->keep_from_children(descriptor);
            start_probing(self, descriptor);
        }
        if (is_silent(self, &state))
            break_connection(self, descriptor);
        return 1;
    }
    char text[256];
    snprintf(text, sizeof text, "/proc/self/fdinfo/%d", descriptor);
    FILE *info = depth < EPOLL_DEPTH_MAX ? fopen(text, "re") : nullptr;
    size_t visited = 1;
    while (info && fgets(text, sizeof text, info))
        if (!strncmp(text, "tfd:", 4))
            visited += visit(self, (int)strtol(text + 4, nullptr, 10), depth + 1);
    if (info)
        fclose(info);
    return visited;
}

void ucx_patrol(ucx_transport *self)
{
    const size_t visited = visit(self, self->base.wait_fd, 0);
    /* Among many sockets, patrols are spaced so that they take a fixed small share of the time. */
    const int64_t now = ucx_clock();
    self->earliest_patrol = visited < FEW_DESCRIPTORS ? now : now + (int64_t)visited * MILLISECOND;
    self->next_patrol = self->earliest_patrol + PATROL_PERIOD;
}
