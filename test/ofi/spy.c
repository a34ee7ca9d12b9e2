#include "spy.h"

#include "../harness/tap.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

spy_state spy;

/* The provider's tables, and our copies of them. A process uses one provider. */
static struct {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_cq queue;
    struct fi_ops_msg messages;
    struct fi_ops_rma rma;
} real, ours;
static char real_name[64];

/* What the backend gets in place of the provider's region. It is its own descriptor. */
typedef struct region {
    struct fid_mr base;
    struct fid_mr *real;
    const char *start;
    size_t size;
    uint64_t access;
    bool bound, enabled;
} region;

static void note(spy_call call)
{
    if (spy.on_call)
        spy.on_call(call);
}

/* An endpoint has a context if it was opened with extra_mr_modes. */
static void check_descriptor(const struct fid_ep *endpoint, const region *registered, const void *buffer, size_t size,
                             uint64_t access)
{
    if (!endpoint->fid.context || !(spy.extra_mr_modes & FI_MR_LOCAL))
        return;
    CHECK(registered && registered->access & access);
    CHECK(registered->enabled || !(spy.extra_mr_modes & FI_MR_ENDPOINT));
    CHECK((const char *)buffer >= registered->start &&
          (const char *)buffer + size <= registered->start + registered->size);
    spy.descriptors_checked++;
}

static ssize_t spy_sendmsg(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags)
{
    note(SPY_SEND);
    for (size_t i = 0; i < message->iov_count; i++)
        check_descriptor(endpoint, message->desc[i], message->msg_iov[i].iov_base, message->msg_iov[i].iov_len,
                         FI_SEND);
    struct fi_msg plain = *message;
    plain.desc = nullptr;
    return spy.refuses_sends ? -FI_EAGAIN : real.messages.sendmsg(endpoint, &plain, flags);
}

static ssize_t spy_inject(struct fid_ep *endpoint, const void *buffer, size_t size, fi_addr_t peer)
{
    note(SPY_SEND);
    return spy.refuses_sends ? -FI_EAGAIN : real.messages.inject(endpoint, buffer, size, peer);
}

static ssize_t spy_recv(struct fid_ep *endpoint, void *buffer, size_t size, void *descriptor, fi_addr_t peer,
                        void *context)
{
    note(SPY_RECV);
    check_descriptor(endpoint, descriptor, buffer, size, FI_RECV);
    spy.receives_posted++;
    return real.messages.recv(endpoint, buffer, size, nullptr, peer, context);
}

static ssize_t spy_writemsg(struct fid_ep *endpoint, const struct fi_msg_rma *access, uint64_t flags)
{
    note(SPY_SEND);
    check_descriptor(endpoint, access->desc[0], access->msg_iov->iov_base, access->msg_iov->iov_len, FI_WRITE);
    struct fi_msg_rma plain = *access;
    plain.desc = nullptr;
    return real.rma.writemsg(endpoint, &plain, flags);
}

static ssize_t spy_readmsg(struct fid_ep *endpoint, const struct fi_msg_rma *access, uint64_t flags)
{
    note(SPY_SEND);
    check_descriptor(endpoint, access->desc[0], access->msg_iov->iov_base, access->msg_iov->iov_len, FI_READ);
    struct fi_msg_rma plain = *access;
    plain.desc = nullptr;
    return real.rma.readmsg(endpoint, &plain, flags);
}

static ssize_t spy_read(struct fid_cq *queue, void *entries, size_t count)
{
    note(SPY_POLL);
    return real.queue.read(queue, entries, count);
}

static int close_region(struct fid *fid)
{
    const int error = fi_close(&((region *)fid)->real->fid);
    free(fid);
    return error;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    CHECK(endpoint->fclass == FI_CLASS_EP && !flags);
    ((region *)fid)->bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *)
{
    region *self = (region *)fid;
    CHECK(command == FI_ENABLE && self->bound);
    self->enabled = true;
    self->base.key = fi_mr_key(self->real);
    spy.regions_enabled++;
    return 0;
}

static int spy_register(struct fid *domain, const void *start, size_t size, uint64_t access, uint64_t offset,
                        uint64_t key, uint64_t flags, struct fid_mr **registered, void *context)
{
    static struct fi_ops ops = {
        .size = sizeof ops, .close = close_region, .bind = bind_region, .control = enable_region};
    note(SPY_MR);
    struct fid_mr *inner;
    const int error = real.mr.reg(domain, start, size, access, offset, key, flags, &inner, context);
    if (error)
        return error;
    region *made = malloc(sizeof *made);
    CHECK(made);
    *made = (region){.real = inner, .start = start, .size = size, .access = access};
    made->base = (struct fid_mr){.fid.ops = &ops,
                                 .mem_desc = made,
                                 .key = spy.extra_mr_modes & FI_MR_ENDPOINT ? FI_KEY_NOTAVAIL : fi_mr_key(inner)};
    *registered = &made->base;
    return 0;
}

static struct fi_info *undisguised(const struct fi_info *info)
{
    struct fi_info *copy = fi_dupinfo(info);
    CHECK(copy);
    free(copy->fabric_attr->prov_name);
    copy->fabric_attr->prov_name = strdup(real_name);
    copy->domain_attr->mr_mode &= ~spy.extra_mr_modes;
    return copy;
}

static int spy_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint, void *context)
{
    CHECK(!context);
    struct fi_info *plain = undisguised(info);
    CHECK_EQUAL(real.domain.endpoint(domain, plain, endpoint, spy.extra_mr_modes ? &spy : nullptr), 0);
    fi_freeinfo(plain);
    ours.messages = real.messages = *(*endpoint)->msg;
    ours.messages.sendmsg = spy_sendmsg;
    ours.messages.inject = spy_inject;
    ours.messages.recv = spy_recv;
    ours.rma = real.rma = *(*endpoint)->rma;
    ours.rma.writemsg = spy_writemsg;
    ours.rma.readmsg = spy_readmsg;
    (*endpoint)->msg = &ours.messages;
    (*endpoint)->rma = &ours.rma;
    return 0;
}

static int spy_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **queue, void *context)
{
    spy.queue_size = attributes->size;
    const int error = real.domain.cq_open(domain, attributes, queue, context);
    if (error)
        return error;
    ours.queue = real.queue = *(*queue)->ops;
    ours.queue.read = spy_read;
    (*queue)->ops = &ours.queue;
    return 0;
}

static int spy_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context)
{
    spy.provider_locks = info->domain_attr->threading == FI_THREAD_SAFE;
    struct fi_info *plain = undisguised(info);
    CHECK_EQUAL(real.fabric.domain(fabric, plain, domain, context), 0);
    fi_freeinfo(plain);
    ours.domain = real.domain = *(*domain)->ops;
    ours.domain.endpoint = spy_endpoint;
    ours.domain.cq_open = spy_queue;
    ours.mr = real.mr = *(*domain)->mr;
    ours.mr.reg = spy_register;
    (*domain)->ops = &ours.domain;
    (*domain)->mr = &ours.mr;
    return 0;
}

static void *in_libfabric(const char *name)
{
    void *function = dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    CHECK(function);
    return function;
}

EXPORTED struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return ((typeof(fi_dupinfo) *)in_libfabric("fi_dupinfo"))(info);
}

EXPORTED void fi_freeinfo(struct fi_info *info)
{
    ((typeof(fi_freeinfo) *)in_libfabric("fi_freeinfo"))(info);
}

/* A layered provider calls these two for the one below it, and that is left alone. */
static thread_local bool inside;

EXPORTED int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    typeof(fi_fabric) *function = in_libfabric("fi_fabric");
    if (inside)
        return function(attributes, fabric, context);
    struct fi_fabric_attr plain = *attributes;
    plain.prov_name = real_name;
    inside = true;
    CHECK_EQUAL(function(&plain, fabric, context), 0);
    inside = false;
    ours.fabric = real.fabric = *(*fabric)->ops;
    ours.fabric.domain = spy_domain;
    (*fabric)->ops = &ours.fabric;
    return 0;
}

EXPORTED int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **info)
{
    /* The backend asks with no flags, and the layered provider never does. */
    const int error = ((typeof(fi_getinfo) *)in_libfabric("fi_getinfo"))(version, node, service, flags, hints, info);
    if (error || flags)
        return error;
    snprintf(real_name, sizeof real_name, "%s", (*info)->fabric_attr->prov_name);
    for (struct fi_info *offer = *info; offer; offer = offer->next) {
        CHECK_EQUAL(spy.extra_mr_modes & ~hints->domain_attr->mr_mode, 0);
        offer->domain_attr->mr_mode |= spy.extra_mr_modes;
        if (spy.thread_unsafe)
            offer->domain_attr->threading = FI_THREAD_DOMAIN;
        if (!spy.alias)
            continue;
        free(offer->fabric_attr->prov_name);
        offer->fabric_attr->prov_name = strdup(spy.alias);
    }
    return 0;
}
