/* Opening and closing a device's libfabric objects. */
#include "ofi.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* The shm provider sizes a rank's inbound queue by its receives, at 4 KiB an entry. */
enum { SHM_QUEUE_MIN = 256 };

static const char *const stat_names[OFI_STAT_COUNT + 1] = {
    [OFI_STAT_INJECTED] = "ofi_injected",
    [OFI_STAT_REFUSED] = "ofi_refused",
    [OFI_STAT_TRANSFER_BYTES] = "ofi_transfer_bytes",
    [OFI_STAT_REGISTRATIONS] = "ofi_registrations",
    [OFI_STAT_REQUESTS_PEAK] = "ofi_requests_peak",
};

/* Receives and requests together never outnumber the entries of the completion queue. */
static void share_queue(ofi_transport *self)
{
    const size_t entries = (size_t)self->services->param_number(self->context, "net_max_cqes");
    const size_t wanted = (size_t)self->services->param_number(self->context, "net_max_recvs");
    size_t *receive_max = &self->info->rx_attr->size;
    self->receive_count = MIN(wanted, MIN(entries / 2, *receive_max));
    self->request_max = MIN(entries - self->receive_count, self->info->tx_attr->size);
    if (self->family == OFI_FAMILY_SHM)
        *receive_max = MIN(*receive_max, MAX(self->receive_count, SHM_QUEUE_MIN));
    if (self->receive_count == wanted)
        return;
    char text[24];
    snprintf(text, sizeof text, "%zu", self->receive_count);
    self->services->param_effective(self->context, "net_max_recvs", text);
}

static int open_queue(ofi_transport *self)
{
    struct fi_cq_attr attributes = {.size = (size_t)self->services->param_number(self->context, "net_max_cqes"),
                                    .format = FI_CQ_FORMAT_MSG,
                                    .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(self->domain, &attributes, &self->queue, nullptr) != 0) {
        self->queue = nullptr;
        attributes.wait_obj = FI_WAIT_NONE;
        return fi_cq_open(self->domain, &attributes, &self->queue, nullptr);
    }
    int descriptor;
    self->queue_has_descriptor =
        fi_control(&self->queue->fid, FI_GETWAIT, &descriptor) == 0 &&
        epoll_ctl(self->base.wait_fd, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN}) == 0;
    return 0;
}

static cp_status open_endpoint(ofi_transport *self)
{
    int error = fi_fabric(self->info->fabric_attr, &self->fabric, nullptr);
    if (!error)
        error = fi_domain(self->fabric, self->info, &self->domain, nullptr);
    if (error)
        return ofi_fail(self, CP_ERR_SYSTEM, "open its domain", error);
    error = open_queue(self);
    if (error)
        return ofi_fail(self, CP_ERR_SYSTEM, "open a completion queue of net_max_cqes entries", error);
    /* The table of a network provider grows with the peers that are really used. */
    struct fi_av_attr table = {.type = FI_AV_TABLE, .count = (size_t)self->context->neighbour_count};
    error = fi_av_open(self->domain, &table, &self->addresses, nullptr);
    if (error)
        return ofi_fail(self, CP_ERR_SYSTEM, "open a table of addresses", error);

    error = fi_endpoint(self->domain, self->info, &self->endpoint, nullptr);
    if (!error && self->family == OFI_FAMILY_SHM)
        error = ofi_name_endpoint(self);
    if (!error)
        error = fi_ep_bind(self->endpoint, &self->addresses->fid, 0);
    if (!error)
        error = fi_ep_bind(self->endpoint, &self->queue->fid, FI_TRANSMIT | FI_RECV);
    if (!error)
        error = fi_enable(self->endpoint);
    size_t name_size = sizeof self->address.name;
    if (!error)
        error = fi_getname(&self->endpoint->fid, self->address.name, &name_size);
    if (!error)
        error =
            ofi_register(self, &self->doorstep, sizeof self->doorstep, FI_REMOTE_READ, &self->doorstep_registration);
    if (error)
        return ofi_fail(self, CP_ERR_SYSTEM, "open an endpoint", error);
    self->address.doorstep = self->doorstep_registration.target;
    self->address_size = offsetof(ofi_address, name) + name_size;
    return ofi_requests_open(self);
}

static cp_status open_provider(ofi_transport *self)
{
    ofi_lock_process();
    cp_status status = ofi_choose_provider(self);
    if (status == CP_OK) {
        share_queue(self);
        status = open_endpoint(self);
    }
    ofi_unlock_process();
    return status;
}

static void close_provider(ofi_transport *self)
{
    ofi_lock_process();
    /* A range that is bound to the endpoint may only be closed after it. */
    if (self->endpoint)
        fi_close(&self->endpoint->fid);
    ofi_deregister(self, &self->doorstep_registration);
    ofi_requests_free(self);
    if (self->addresses)
        fi_close(&self->addresses->fid);
    if (self->queue)
        fi_close(&self->queue->fid);
    if (self->domain)
        fi_close(&self->domain->fid);
    if (self->fabric)
        fi_close(&self->fabric->fid);
    fi_freeinfo(self->info);
    ofi_unlock_process();
}

static void ofi_close(cp_transport *transport)
{
    ofi_transport *self = (ofi_transport *)transport;
    /* Links to neighbours that the core never asked for. */
    while (!LIST_EMPTY(&self->links))
        ofi_disconnect(&LIST_FIRST(&self->links)->base);
    ofi_lifelines_close(self);
    close_provider(self);
    if (transport->wait_fd >= 0)
        close(transport->wait_fd);
    free(self);
}

static cp_status ofi_open(const cp_context *context, cp_transport **transport)
{
    const cp_services *services = context->services;
    ofi_transport *self = calloc(1, sizeof *self);
    if (!self)
        return services->fail(CP_ERR_MEMORY, "ofi has no memory for a transport");
    self->context = context;
    self->services = services;
    self->peer_timeout = services->param_number(context, "peer_timeout");
    self->listener = -1;
    TAILQ_INIT(&self->spares);
    TAILQ_INIT(&self->stalled);
    self->base =
        (cp_transport){.wait_fd = epoll_create1(EPOLL_CLOEXEC), .stat_names = stat_names, .stats = self->stats};

    cp_status status = self->base.wait_fd < 0 || getentropy(&self->last_key, sizeof self->last_key) != 0
                           ? services->fail(CP_ERR_SYSTEM, "ofi cannot make its epoll descriptor or its keys: %m")
                           : open_provider(self);
    if (status == CP_OK)
        status = ofi_lifelines_open(self);
    if (status == CP_OK && self->family == OFI_FAMILY_SHM)
        status = ofi_meet_neighbours(self);
    if (status != CP_OK) {
        ofi_close(&self->base);
        return status;
    }
    *transport = &self->base;
    return CP_OK;
}

static const void *ofi_own_address(cp_transport *transport, size_t *size)
{
    const ofi_transport *self = (const ofi_transport *)transport;
    *size = self->address_size;
    return &self->address;
}

const cp_component_ops cp_component_backend = {
    .device =
        {.open = ofi_open, .close = ofi_close, .address = ofi_own_address, .progress = ofi_progress, .arm = ofi_arm},
    .endpoint = {.connect = ofi_connect,
                 .disconnect = ofi_disconnect,
                 .send = ofi_send,
                 .flush = ofi_flush,
                 .transfer_in = ofi_transfer_in,
                 .transfer_out = ofi_transfer_out},
    .window = {.register_memory = ofi_window_register,
               .deregister = ofi_window_deregister,
               .pack_key = ofi_pack_key,
               .attach = ofi_attach,
               .detach = ofi_detach,
               .put = ofi_put,
               .get = ofi_get},
};
