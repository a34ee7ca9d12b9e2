/* The shm provider keeps each endpoint in a file under /dev/shm, which a killed process would leave behind. So
 * neighbours all greet each other while they open, and a rank removes its file once all have mapped it. */
#include "ofi.h"

#include <errno.h>
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PREFIX "fi_ns://"

typedef struct endpoint_name {
    char text[sizeof((ofi_address *)nullptr)->name];
} endpoint_name;

static endpoint_name name_of(const ofi_transport *self, int rank)
{
    endpoint_name name = {{0}};
    snprintf(name.text, sizeof name.text, PREFIX "commparams.%016" PRIx64 ".%d", self->context->public_id, rank);
    return name;
}

int ofi_name_endpoint(ofi_transport *self)
{
    endpoint_name name = name_of(self, self->context->rank);
    return fi_setname(&self->endpoint->fid, name.text, strlen(name.text) + 1);
}

/* Serves the others for a moment. False once the time is up, or a neighbour has left. They are looked at in turn. */
static bool keep_waiting(ofi_transport *self, int64_t began)
{
    const cp_context *context = self->context;
    if (!ofi_read_completions(self))
        nanosleep(&(struct timespec){.tv_nsec = OFI_MILLISECOND / 10}, nullptr);
    const int64_t waited = self->services->now() - began;
    return waited < self->services->open_patience(context) &&
           !self->services->has_left(context, context->neighbours[waited / OFI_MILLISECOND % context->neighbour_count]);
}

static cp_status link_to(ofi_transport *self, int rank, int64_t began)
{
    /* A rank listens only once its file is complete. */
    ofi_address address;
    ofi_lifeline_of_neighbour(self, rank, &address);
    ofi_lifeline *line;
    int error;
    while ((error = ofi_lifeline_open(self, rank, &address, &line)) == ECONNREFUSED && keep_waiting(self, began))
        continue;
    errno = error;
    if (error)
        return self->services->fail(CP_ERR_SYSTEM, "rank %d did not open libfabric's provider shm too: %m", rank);
    ofi_link *link;
    return ofi_link_create(self, rank, name_of(self, rank).text, line, &link);
}

static cp_status exchange_greetings(ofi_transport *self, int64_t began)
{
    do {
        bool done = self->greetings == self->context->neighbour_count - 1;
        ofi_link *link;
        LIST_FOREACH (link, &self->links, node) {
            const cp_status status = ofi_greet(link);
            if (status != CP_OK && status != CP_RETRY)
                return status;
            done &= status == CP_OK;
        }
        if (done)
            return CP_OK;
    } while (keep_waiting(self, began));
    return self->services->fail(CP_ERR_TIMEOUT,
                                "libfabric's provider shm did not join all ranks of the host within peer_timeout; they "
                                "must share /dev/shm");
}

cp_status ofi_meet_neighbours(ofi_transport *self)
{
    const cp_context *context = self->context;
    const int64_t began = self->services->now();
    cp_status status = CP_OK;
    for (int i = 0; i < context->neighbour_count && status == CP_OK; i++)
        if (context->neighbours[i] != context->rank)
            status = link_to(self, context->neighbours[i], began);
    if (status == CP_OK)
        status = exchange_greetings(self, began);
    shm_unlink(name_of(self, context->rank).text + strlen(PREFIX));
    return status;
}
