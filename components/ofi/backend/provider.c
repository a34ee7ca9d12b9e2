/* Choosing a provider and a domain, and what follows from the choice. */
#include "ofi.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define API_VERSION FI_VERSION(1, 17)
#define BASIC_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define HONOURED_MR_MODES (BASIC_MR_MODES | FI_MR_LOCAL | FI_MR_ENDPOINT)
/* FI_MR_BASIC, whose name is deprecated. Unlike the separate bits, it binds a provider that does not need them. */
#define DEMAND_BASIC_MR_MODES 1
/* Below what one system call, or one RDMA operation, moves. */
#define CHUNK_MAX ((size_t)1 << 30)

static const int scores[] = {[OFI_FAMILY_OTHER] = OFI_SCORE_OTHER,
                             [OFI_FAMILY_TCP] = OFI_SCORE_TCP,
                             [OFI_FAMILY_SHM] = OFI_SCORE_SHM,
                             [OFI_FAMILY_RDMA] = OFI_SCORE_RDMA};

static ofi_family family_of(const struct fi_info *info)
{
    static const struct {
        const char *name;
        ofi_family family;
    } known[] = {{"tcp", OFI_FAMILY_TCP},   {"tcp;ofi_rxm", OFI_FAMILY_TCP},
                 {"shm", OFI_FAMILY_SHM},   {"verbs;ofi_rxm", OFI_FAMILY_RDMA},
                 {"efa", OFI_FAMILY_RDMA},  {"cxi", OFI_FAMILY_RDMA},
                 {"psm2", OFI_FAMILY_RDMA}, {"opx", OFI_FAMILY_RDMA}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(known[i].name, info->fabric_attr->prov_name) == 0)
            return known[i].family;
    return OFI_FAMILY_OTHER;
}

const struct sockaddr *ofi_ip_address(const struct fi_info *info)
{
    const struct sockaddr *address = info->src_addr;
    const bool is_socket_address =
        info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN || info->addr_format == FI_SOCKADDR_IN6;
    return address && is_socket_address && (address->sa_family == AF_INET || address->sa_family == AF_INET6) ? address
                                                                                                             : nullptr;
}

static bool has_scope(const struct sockaddr *address, bool loopback)
{
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const void *)address;
        return loopback == (ntohl(ipv4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
    }
    const struct sockaddr_in6 *ipv6 = (const void *)address;
    return !IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr) && loopback == (IN6_IS_ADDR_LOOPBACK(&ipv6->sin6_addr) != 0);
}

/* Higher is better, and 0 rules it out. */
static int merit(const ofi_transport *self, const struct fi_info *info, bool named)
{
    const ofi_family family = family_of(info);
    const bool loopback_only = self->context->loopback_only;
    if (!named && family != OFI_FAMILY_TCP && (family != OFI_FAMILY_RDMA || loopback_only))
        return 0;
    const struct sockaddr *address = ofi_ip_address(info);
    /* An RDMA adapter that was asked for has no loopback address, and opens no IP socket. */
    if (address && !has_scope(address, loopback_only && family != OFI_FAMILY_RDMA))
        return 0;
    return 2 * scores[family] + (!address || address->sa_family == AF_INET);
}

static struct fi_info *make_hints(const ofi_transport *self, const char *provider)
{
    struct fi_info *hints = fi_allocinfo();
    if (!hints)
        return nullptr;
    hints->caps = FI_MSG | FI_RMA;
    /* No operation carries completion data, so FI_RX_CQ_DATA asks nothing of us. */
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = self->strict_modes ? DEMAND_BASIC_MR_MODES : HONOURED_MR_MODES;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->fabric_attr->prov_name = *provider ? strdup(provider) : nullptr;
    if (!*provider || hints->fabric_attr->prov_name)
        return hints;
    fi_freeinfo(hints);
    return nullptr;
}

/* Sets `info` unless it fails. */
static cp_status find_best(ofi_transport *self)
{
    const char *provider = self->services->param_text(self->context, "ofi_provider");
    const char *domain = self->services->param_text(self->context, "ofi_domain");
    /* ofi_rxm clears 2048 bounce buffers for each endpoint, which tcp hardly uses but verbs needs whole. It reads this
     * once, in the first fi_getinfo, and the core takes it out of the environment again. */
    if (*provider ? strcmp(provider, "tcp") == 0 : self->context->loopback_only)
        setenv("FI_OFI_RXM_BUFFER_SIZE", "1024", false);
    struct fi_info *hints = make_hints(self, provider);
    struct fi_info *offers = nullptr;
    const int error = hints ? fi_getinfo(API_VERSION, nullptr, nullptr, 0, hints, &offers) : -FI_ENOMEM;
    fi_freeinfo(hints);
    if (error && error != -FI_ENODATA)
        return self->services->fail(CP_ERR_SYSTEM, "libfabric cannot list its providers: %s", fi_strerror(-error));

    const struct fi_info *best = nullptr;
    int best_merit = 0;
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        const int its_merit = merit(self, offer, *provider);
        if (its_merit > best_merit && (!*domain || strcmp(domain, offer->domain_attr->name) == 0)) {
            best = offer;
            best_merit = its_merit;
        }
    }
    self->info = best ? fi_dupinfo(best) : nullptr;
    fi_freeinfo(offers);
    if (self->info)
        return CP_OK;
    if (best_merit)
        return self->services->fail(CP_ERR_MEMORY, "ofi has no memory for a provider's description");
    return self->services->fail(
        CP_ERR_UNSUPPORTED,
        "libfabric has no RDM endpoint %s for ofi_provider=\"%s\" and ofi_domain=\"%s\"; see fi_info",
        self->context->loopback_only ? "on loopback" : "beyond loopback", provider, domain);
}

static void describe(ofi_transport *self)
{
    const struct fi_info *info = self->info;
    const char *provider = info->fabric_attr->prov_name;
    const char *domain = info->domain_attr->name;
    const struct sockaddr *address = ofi_ip_address(info);
    const char *version = !address ? "" : address->sa_family == AF_INET ? " IPv4" : " IPv6";
    cp_transport *base = &self->base;
    base->score = scores[self->family];
    base->flags = CP_TRANSPORT_NETWORK | (self->family == OFI_FAMILY_SHM ? CP_TRANSPORT_LOCAL : 0) |
                  (self->mr_mode & FI_MR_LOCAL ? CP_TRANSPORT_REGISTERED : 0);
    /* libfabric 1.17 can crash as it closes a connection that has large reads under way. */
    if (self->family == OFI_FAMILY_TCP)
        base->flags |= CP_TRANSPORT_FRAGILE_ACCESS;
    snprintf(base->fabric, sizeof base->fabric, "%s%s protocol %u.%u", provider, version, info->ep_attr->protocol,
             info->ep_attr->protocol_version);
    snprintf(base->detail, sizeof base->detail, "%s on %s", provider, domain);
    const bool names_device = info->nic && info->nic->device_attr && info->nic->device_attr->name;
    if (self->family != OFI_FAMILY_SHM && (self->family == OFI_FAMILY_RDMA || !self->context->loopback_only))
        snprintf(base->nic, sizeof base->nic, "%s", names_device ? info->nic->device_attr->name : domain);
}

static void choose_locks(ofi_transport *self)
{
    const cp_services *services = self->services;
    enum fi_threading *threading = &self->info->domain_attr->threading;
    const bool thread_safe = *threading == FI_THREAD_SAFE;
    self->locked_calls = thread_safe ? (unsigned)services->param_number(self->context, "ofi_lock_mode") : OFI_CALL_ANY;
    if (!thread_safe)
        services->param_effective(self->context, "ofi_lock_mode", "all");
    else if (services->param_number(self->context, "ibv_td_strategy") == OFI_SCOPE_PROVIDER)
        return;
    else
        *threading = FI_THREAD_DOMAIN; /* The core keeps the calls on a domain apart. */
    services->param_effective(self->context, "ibv_td_strategy", "all_qp");
}

cp_status ofi_choose_provider(ofi_transport *self)
{
    self->strict_modes = self->services->param_number(self->context, "ofi_strict_modes");
    const cp_status status = find_best(self);
    const struct fi_info *info = self->info;
    if (!info)
        return status;
    self->family = family_of(info);
    self->mr_mode = self->strict_modes ? HONOURED_MR_MODES : info->domain_attr->mr_mode;
    self->one_stream = self->family == OFI_FAMILY_SHM || (self->family == OFI_FAMILY_TCP && !self->strict_modes);
    self->inject_max = self->one_stream ? info->tx_attr->inject_size : 0;
    self->chunk_max = MIN(info->ep_attr->max_msg_size, CHUNK_MAX);
    /* The shm provider completes larger sends in one order for all peers, so that one that stalls would block all. */
    self->frame_max = MIN(self->family == OFI_FAMILY_SHM ? self->inject_max : self->chunk_max, CP_FRAME_MAX) & ~7U;
    if (self->frame_max < CP_FRAME_MIN)
        return ofi_fail(self, CP_ERR_UNSUPPORTED, "carry the smallest frame", -FI_EMSGSIZE);

    choose_locks(self);
    describe(self);
    return CP_OK;
}
