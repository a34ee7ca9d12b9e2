/* The checks that progress makes now and then. */
#include "ofi.h"

#include <time.h>

#define CHECK_INTERVAL (2 * OFI_MILLISECOND)
#define LINK_CHECK_INTERVAL (100 * OFI_MILLISECOND)
/* Even a sound link may lose the race for a busy peer's queue for a while. */
#define LEAST_PATIENCE (2 * OFI_SECOND)

/* The provider refuses a link that is full, one that is connecting and one that never will connect in the same words.
 * A peer that makes no progress is an excuse, so only the time in which it answers its lifeline counts. */
static int check_refused_links(ofi_transport *self)
{
    int failures = 0;
    ofi_link *link;
    LIST_FOREACH (link, &self->links, node) {
        if (!link->refused)
            continue;
        link->refused = false;
        link->strikes += !link->lifeline || ofi_lifeline_answered(link->lifeline);
        if (link->strikes <= MAX(self->peer_timeout, LEAST_PATIENCE) / LINK_CHECK_INTERVAL)
            continue;
        self->services->peer_failed(self->context, link->rank,
                                    "libfabric has refused to send to it for peer_timeout; check the route, any "
                                    "firewall, and ofi_domain");
        failures++;
    }
    return failures;
}

int ofi_check_health(ofi_transport *self, bool queue_empty)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const int64_t now = time.tv_sec * OFI_SECOND + time.tv_nsec;
    if (now < self->next_check)
        return 0;
    self->next_check = now + CHECK_INTERVAL;
    if (self->new_connections)
        ofi_seal_connections(self);
    self->new_connections = false;
    const int failures = ofi_lifelines_poll(self, now, queue_empty);
    if (now < self->next_link_check)
        return failures;
    self->next_link_check = now + LINK_CHECK_INTERVAL;
    return failures + check_refused_links(self);
}
