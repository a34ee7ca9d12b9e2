/* Listening on the chosen addresses, and bounding those who connect and prove nothing. */
#include "vmi.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Beyond one for each rank, since all may dial at once. */
enum { STRANGERS_MAX = 32, ACCEPTS_AT_ONCE = 16 };

#define ACCEPT_PAUSE (100 * VMI_MILLISECOND)

typedef struct port_range {
    unsigned long first, last;
} port_range;

static cp_status read_port_range(const vmi_transport *self, port_range *range)
{
    const char *text = self->services->param_text(self->context, "vmi_port_range");
    char *end;
    range->first = range->last = strtoul(text, &end, 10);
    if (*end == '-' && isdigit((unsigned char)end[1]))
        range->last = strtoul(end + 1, &end, 10);
    if (*text && (!isdigit((unsigned char)*text) || *end || !range->first || range->first > range->last ||
                  range->last > UINT16_MAX))
        return self->services->fail(CP_ERR_PARAMETER,
                                    "vmi_port_range: '%s' is not FIRST-LAST with ports from 1 to 65535", text);
    return CP_OK;
}

static void pause_accepting(vmi_transport *self, vmi_socket *listener)
{
    if (!self->warned_of_accept)
        self->services->log(self->context, CP_LOG_WARNING, "vmi_compat cannot accept connections for now: %m");
    self->warned_of_accept = true;
    vmi_socket_watch(self, listener, 0);
    vmi_wake_at(self, vmi_after(self, ACCEPT_PAUSE));
}

static void accept_waiting(vmi_transport *self, vmi_socket *listener, uint32_t)
{
    for (int count = 0; count < ACCEPTS_AT_ONCE; count++) {
        const int descriptor = accept4(listener->descriptor, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        const int error = errno;
        const bool exhausted = descriptor < 0 && vmi_is_shortage(error);
        /* The kernel reports a shortage even when nobody is calling. */
        if (exhausted && poll(&(struct pollfd){.fd = listener->descriptor, .events = POLLIN}, 1, 0) == 0)
            return;
        if (exhausted && !self->stranger_count) {
            errno = error;
            pause_accepting(self, listener);
            return;
        }
        if (descriptor >= 0)
            vmi_attempt_start(self, descriptor, nullptr, nullptr);
        else if (!exhausted)
            return;
        /* A rank that is taken for a stranger dials again. */
        if (exhausted || self->stranger_count > STRANGERS_MAX + (unsigned)self->context->size)
            vmi_attempt_fail(self, TAILQ_FIRST(&self->strangers), EMFILE);
    }
}

void vmi_listener_check_timers(vmi_transport *self)
{
    for (vmi_attempt *oldest; (oldest = TAILQ_FIRST(&self->strangers));) {
        if (oldest->deadline > self->now) {
            vmi_wake_at(self, oldest->deadline);
            break;
        }
        vmi_attempt_fail(self, oldest, ETIMEDOUT);
    }
    for (int i = 0; i < self->address_count; i++)
        if (!vmi_socket_watch(self, &self->listeners[i], EPOLLIN))
            pause_accepting(self, &self->listeners[i]);
}

/* Returns 0 or an errno. Port 0 is replaced by the kernel's choice. */
static int listen_at(vmi_transport *self, vmi_address address)
{
    vmi_socket *listener = &self->listeners[self->address_count];
    *listener = (vmi_socket){.descriptor = vmi_socket_for(&address), .ready = accept_waiting};
    const int descriptor = listener->descriptor;
    vmi_sockaddr name;
    socklen_t size = vmi_to_sockaddr(&address, &name);
    /* The connections of an earlier job may linger on a fixed port. */
    const int reuse = address.port != 0;
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) != 0 ||
        bind(descriptor, &name.any, size) != 0 || listen(descriptor, INT_MAX) != 0 ||
        getsockname(descriptor, &name.any, &size) != 0 || !vmi_socket_watch(self, listener, EPOLLIN)) {
        const int error = errno;
        vmi_socket_close(self, listener);
        return error;
    }
    self->services->keep_from_children(descriptor);
    self->addresses[self->address_count].ip = address.ip;
    self->addresses[self->address_count++].port = vmi_from_sockaddr(&name.any).port;
    return 0;
}

static int listen_in_range(vmi_transport *self, const vmi_interface *interface, port_range range)
{
    const unsigned long count = range.last - range.first + 1;
    int error = EADDRINUSE;
    /* Neighbours start at different ports. */
    for (unsigned long step = 0; step < count && error == EADDRINUSE; step++) {
        const unsigned long port = range.first + ((unsigned long)self->context->rank + step) % count;
        error = listen_at(self, (vmi_address){interface->subnet.ip, htons((uint16_t)port)});
    }
    return error;
}

static void add_to_detail(vmi_transport *self, const char *name, const char *previous)
{
    char *detail = self->base.detail;
    const size_t used = strlen(detail);
    if (!previous || strcmp(name, previous) != 0)
        snprintf(detail + used, sizeof self->base.detail - used, "%s%s", previous ? "," : "tcp on ", name);
}

cp_status vmi_listen(vmi_transport *self)
{
    port_range range;
    cp_status status = read_port_range(self, &range);
    if (status == CP_OK)
        status = vmi_interfaces_find(self);
    if (status != CP_OK)
        return status;
    const char *previous = nullptr;
    for (int i = 0; i < self->interface_count && self->address_count < VMI_ADDRESSES_MAX; i++) {
        const vmi_interface *one = &self->interfaces[i];
        if (!one->chosen)
            continue;
        errno = listen_in_range(self, one, range);
        if (!errno) {
            add_to_detail(self, one->name, previous);
            previous = one->name;
            continue;
        }
        /* An IPv6 address cannot be used until the kernel has found it to be unique. */
        const bool tentative = errno == EADDRNOTAVAIL;
        status = self->services->fail(CP_ERR_SYSTEM, "cannot listen on %s%s: %m", one->name,
                                      range.first ? " within vmi_port_range" : "");
        if (!tentative)
            return status;
    }
    return self->address_count ? CP_OK : status;
}
