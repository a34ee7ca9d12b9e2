/* This host's addresses, and which of them vmi_interfaces chooses. */
#include "vmi.h"

#include <ctype.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

enum { IP_BITS = 128, IPV4_BITS = 32, ITEM_MAX = 64 };

bool vmi_subnet_holds(const vmi_subnet *subnet, const struct in6_addr *ip)
{
    const unsigned whole = subnet->prefix / 8;
    const unsigned rest = subnet->prefix % 8;
    return IN6_IS_ADDR_V4MAPPED(&subnet->ip) == IN6_IS_ADDR_V4MAPPED(ip) && memcmp(&subnet->ip, ip, whole) == 0 &&
           (!rest || (subnet->ip.s6_addr[whole] ^ ip->s6_addr[whole]) >> (8 - rest) == 0);
}

static bool parse_subnet(char *item, vmi_subnet *subnet)
{
    const char *ip = strsep(&item, "/");
    vmi_sockaddr parsed = {.v6 = {.sin6_family = AF_INET6}};
    unsigned long bits = IP_BITS;
    if (inet_pton(AF_INET, ip, &parsed.v4.sin_addr) == 1) {
        parsed.any.sa_family = AF_INET;
        bits = IPV4_BITS;
    } else if (inet_pton(AF_INET6, ip, &parsed.v6.sin6_addr) != 1) {
        return false;
    }
    char *end = nullptr;
    const unsigned long prefix = item ? strtoul(item, &end, 10) : bits;
    *subnet = (vmi_subnet){vmi_from_sockaddr(&parsed.any).ip, (unsigned)(prefix + IP_BITS - bits)};
    return !item || (isdigit((unsigned char)*item) && !*end && prefix <= bits);
}

/* Sets `chosen` to `wanted` on the addresses that one item of the list matches. */
static bool apply_item(vmi_transport *self, const char *text, size_t length, bool wanted)
{
    char item[ITEM_MAX] = "";
    if (length >= sizeof item)
        return false;
    memcpy(item, text, length);
    const bool has_prefix = strchr(item, '/');
    vmi_subnet subnet;
    const bool is_subnet = parse_subnet(item, &subnet);
    if (!is_subnet && (has_prefix || strchr(item, '^')))
        return false;
    for (int i = 0; i < self->interface_count; i++) {
        vmi_interface *one = &self->interfaces[i];
        if (is_subnet ? vmi_subnet_holds(&subnet, &one->subnet.ip) : fnmatch(item, one->name, 0) == 0)
            one->chosen = wanted;
    }
    return true;
}

static cp_status apply_list(vmi_transport *self, const char *list)
{
    const bool excludes = *list == '^';
    for (int i = 0; i < self->interface_count; i++)
        self->interfaces[i].chosen = excludes || !*list;
    for (list += excludes; *(list += strspn(list, ", "));) {
        const size_t length = strcspn(list, ", ");
        if (!apply_item(self, list, length, !excludes))
            return self->services->fail(CP_ERR_PARAMETER,
                                        "vmi_interfaces: '%.*s' is neither an interface's name nor a subnet such as "
                                        "10.1.0.0/16, and ^ may only start the list",
                                        (int)length, list);
        list += length;
    }
    return CP_OK;
}

/* A link-local address would need the name of the dialler's interface. */
static bool is_usable(const struct ifaddrs *one)
{
    if (!one->ifa_addr || !one->ifa_netmask || !(one->ifa_flags & IFF_RUNNING) ||
        (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6))
        return false;
    const vmi_address address = vmi_from_sockaddr(one->ifa_addr);
    return !IN6_IS_ADDR_LINKLOCAL(&address.ip);
}

static vmi_interface describe(const struct ifaddrs *one)
{
    vmi_interface result = {.subnet.ip = vmi_from_sockaddr(one->ifa_addr).ip,
                            .loopback = one->ifa_flags & IFF_LOOPBACK};
    memcpy(result.name, one->ifa_name, strnlen(one->ifa_name, sizeof result.name - 1));
    const vmi_address mask = vmi_from_sockaddr(one->ifa_netmask);
    const unsigned skipped = one->ifa_addr->sa_family == AF_INET ? IP_BITS - IPV4_BITS : 0;
    result.subnet.prefix = skipped;
    for (unsigned byte = skipped / 8; byte < sizeof mask.ip; byte++)
        result.subnet.prefix += (unsigned)__builtin_popcount(mask.ip.s6_addr[byte]);
    return result;
}

static cp_status list_interfaces(vmi_transport *self)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return self->services->fail(CP_ERR_SYSTEM, "cannot list the network interfaces: %m");
    size_t room = 1;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        room++;
    self->interfaces = calloc(room, sizeof *self->interfaces);
    for (const struct ifaddrs *one = all; one && self->interfaces; one = one->ifa_next)
        if (is_usable(one))
            self->interfaces[self->interface_count++] = describe(one);
    freeifaddrs(all);
    return self->interfaces ? CP_OK : self->services->fail(CP_ERR_MEMORY, "out of memory for the interfaces");
}

static vmi_interface *first_of(const vmi_transport *self, bool loopback, bool must_be_chosen)
{
    for (int i = 0; i < self->interface_count; i++)
        if (self->interfaces[i].loopback == loopback && (self->interfaces[i].chosen || !must_be_chosen))
            return &self->interfaces[i];
    return nullptr;
}

cp_status vmi_interfaces_find(vmi_transport *self)
{
    const char *list = self->services->param_text(self->context, "vmi_interfaces");
    cp_status status = list_interfaces(self);
    if (status == CP_OK)
        status = apply_list(self, list);
    if (status != CP_OK)
        return status;
    const bool alone = self->context->loopback_only;
    const bool outward = !alone && first_of(self, false, true);
    const vmi_interface *loopback = first_of(self, true, true);
    if (!loopback && alone)
        loopback = first_of(self, true, false);
    if (!outward && !loopback)
        return self->services->fail(CP_ERR_SYSTEM, "no %sinterface that is up fits vmi_interfaces='%s'",
                                    alone ? "loopback " : "", list);
    for (int i = 0; i < self->interface_count; i++) {
        vmi_interface *one = &self->interfaces[i];
        one->chosen = outward ? one->chosen && !one->loopback : one == loopback;
    }
    if (!outward && !alone)
        self->base.flags |= CP_TRANSPORT_LOCAL;
    return CP_OK;
}
