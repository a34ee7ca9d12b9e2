/* Addresses, socket options and the epoll set. */
#include "vmi.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { KEEPALIVES_PER_TIMEOUT = 4, KEEPALIVE_SECONDS_MAX = 3600, KEEPALIVE_COUNT_MAX = 127, MAPPED_PREFIX = 12 };
enum { RTO_MAX_OPTION = 44, RTO_SECONDS_MAX = 120 }; /* TCP_RTO_MAX_MS, which few C libraries know yet. */

socklen_t vmi_to_sockaddr(const vmi_address *address, vmi_sockaddr *out)
{
    if (!IN6_IS_ADDR_V4MAPPED(&address->ip)) {
        out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = address->port, .sin6_addr = address->ip};
        return sizeof out->v6;
    }
    out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = address->port};
    memcpy(&out->v4.sin_addr, address->ip.s6_addr + MAPPED_PREFIX, sizeof out->v4.sin_addr);
    return sizeof out->v4;
}

vmi_address vmi_from_sockaddr(const struct sockaddr *address)
{
    vmi_address result;
    memset(&result, 0, sizeof result); /* The padding is published too. */
    if (address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const void *)address;
        result.ip = v6->sin6_addr;
        result.port = v6->sin6_port;
    } else {
        const struct sockaddr_in *v4 = (const void *)address;
        memset(result.ip.s6_addr + MAPPED_PREFIX - 2, 0xff, 2);
        memcpy(result.ip.s6_addr + MAPPED_PREFIX, &v4->sin_addr, sizeof v4->sin_addr);
        result.port = v4->sin_port;
    }
    return result;
}

const char *vmi_address_text(const vmi_address *address, char text[VMI_ADDRESS_TEXT_MAX])
{
    const bool v4 = IN6_IS_ADDR_V4MAPPED(&address->ip);
    char ip[INET6_ADDRSTRLEN];
    inet_ntop(v4 ? AF_INET : AF_INET6, address->ip.s6_addr + (v4 ? MAPPED_PREFIX : 0), ip, sizeof ip);
    snprintf(text, VMI_ADDRESS_TEXT_MAX, "%s%s%s:%d", v4 ? "" : "[", ip, v4 ? "" : "]", ntohs(address->port));
    return text;
}

bool vmi_is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

int vmi_socket_for(const vmi_address *address)
{
    const int family = IN6_IS_ADDR_V4MAPPED(&address->ip) ? AF_INET : AF_INET6;
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool set_option(int descriptor, int level, int name, int value)
{
    return setsockopt(descriptor, level, name, &value, sizeof value) == 0;
}

/* Keepalives only ask; vmi_socket_is_silent judges. TCP_USER_TIMEOUT would also end a connection whose receiver merely
 * computes while its window is full. */
bool vmi_socket_tune(const vmi_transport *self, int descriptor)
{
    const int interval =
        (int)MIN(MAX(self->peer_timeout / VMI_SECOND / KEEPALIVES_PER_TIMEOUT, 1), KEEPALIVE_SECONDS_MAX);
    /* Probes of a full window would grow two minutes apart, and do before Linux 6.15. */
    set_option(descriptor, IPPROTO_TCP, RTO_MAX_OPTION, MIN(interval, RTO_SECONDS_MAX) * 1000);
    return set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
           set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, interval) &&
           set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, interval) &&
           set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_COUNT_MAX) &&
           set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, self->peer_timeout != INT64_MAX);
}

bool vmi_socket_is_silent(const vmi_transport *self, const vmi_socket *socket)
{
    struct tcp_info info;
    if (getsockopt(socket->descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
        return false;
    /* A live kernel limits the rate of its answers to probes, so one that goes unanswered means nothing. */
    const bool unanswered = info.tcpi_retransmits >= 2 || info.tcpi_probes >= 2;
    return info.tcpi_state != TCP_SYN_SENT && unanswered &&
           MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * VMI_MILLISECOND >= self->peer_timeout;
}

bool vmi_socket_watch(const vmi_transport *self, vmi_socket *socket, uint32_t events)
{
    if (events == socket->events)
        return true;
    const int change = !events ? EPOLL_CTL_DEL : socket->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(self->base.wait_fd, change, socket->descriptor, &(struct epoll_event){events, {.ptr = socket}}) != 0)
        return false;
    socket->events = events;
    return true;
}

/* A child that has yet to run may hold the socket too, so closing alone would end neither the watch nor the connection.
 */
void vmi_socket_close(const vmi_transport *self, vmi_socket *socket)
{
    if (socket->descriptor < 0)
        return;
    vmi_socket_watch(self, socket, 0);
    shutdown(socket->descriptor, SHUT_RDWR);
    close(socket->descriptor);
    socket->descriptor = -1;
}
