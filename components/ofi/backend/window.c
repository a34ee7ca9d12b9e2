/* Registration under every mr_mode, keys, put and get. */
#include "ofi.h"

#include <stdlib.h>
#include <string.h>

/* Keys count up from a random start, so that a stale one names nothing. */
static uint64_t next_key(ofi_transport *self)
{
    const size_t size = self->info->domain_attr->mr_key_size;
    /* The key of all ones is FI_KEY_NOTAVAIL. */
    const size_t bits = size && size < sizeof(uint64_t) ? 8 * size : 63;
    return ++self->last_key & ((UINT64_C(1) << bits) - 1);
}

static int bind_to_endpoint(const ofi_transport *self, struct fid_mr *region)
{
    const int error = fi_mr_bind(region, &self->endpoint->fid, 0);
    if (error == -FI_ENOSYS && self->strict_modes)
        return 0;
    return error ? error : fi_mr_enable(region);
}

int ofi_register(ofi_transport *self, void *base, size_t size, uint64_t access, ofi_registration *registration)
{
    *registration = (ofi_registration){.region = nullptr};
    if (!size || !(self->mr_mode & FI_MR_LOCAL || access & (FI_REMOTE_READ | FI_REMOTE_WRITE)))
        return 0;
    struct fid_mr *region;
    int error;
    ofi_enter(self, OFI_CALL_MR);
    do
        error = fi_mr_reg(self->domain, base, size, access, 0, next_key(self), 0, &region, nullptr);
    while (error == -FI_ENOKEY && !(self->mr_mode & FI_MR_PROV_KEY));
    if (!error && self->mr_mode & FI_MR_ENDPOINT && (error = bind_to_endpoint(self, region)))
        fi_close(&region->fid);
    ofi_leave(self, OFI_CALL_MR);
    if (error)
        return error;
    *registration = (ofi_registration){
        .region = region,
        .descriptor = self->mr_mode & FI_MR_LOCAL ? fi_mr_desc(region) : nullptr,
        .target = {.key = fi_mr_key(region), .address = self->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)base : 0},
    };
    self->stats[OFI_STAT_REGISTRATIONS]++;
    return 0;
}

void ofi_deregister(ofi_transport *self, ofi_registration *registration)
{
    if (!registration->region)
        return;
    ofi_enter(self, OFI_CALL_MR);
    fi_close(&registration->region->fid);
    ofi_leave(self, OFI_CALL_MR);
    registration->region = nullptr;
}

cp_status ofi_window_register(cp_transport *transport, void *base, size_t size, void **registration)
{
    ofi_transport *self = (ofi_transport *)transport;
    ofi_registration *made = malloc(sizeof *made);
    if (!made)
        return self->services->fail(CP_ERR_MEMORY, "ofi has no memory for a registration");
    const int error =
        ofi_register(self, base, size, FI_SEND | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, made);
    if (error) {
        free(made);
        return ofi_fail(self, CP_ERR_SYSTEM, "register memory", error);
    }
    *registration = made;
    return CP_OK;
}

void ofi_window_deregister(cp_transport *transport, void *registration)
{
    ofi_deregister((ofi_transport *)transport, registration);
    free(registration);
}

cp_status ofi_pack_key(cp_transport *, void *registration, void *key, size_t *size)
{
    *size = sizeof(ofi_target);
    memcpy(key, &((const ofi_registration *)registration)->target, *size);
    return CP_OK;
}

cp_status ofi_attach(cp_link *base, const void *key, size_t size, void **remote, void **mapped)
{
    const cp_services *services = ((const ofi_link *)base)->transport->services;
    if (size != sizeof(ofi_target))
        return services->fail(CP_ERR_ARGUMENT, "an ofi key has %zu bytes, not %zu", sizeof(ofi_target), size);
    ofi_target *target = malloc(sizeof *target);
    if (!target)
        return services->fail(CP_ERR_MEMORY, "ofi has no memory for a key");
    *remote = memcpy(target, key, size);
    *mapped = nullptr;
    return CP_OK;
}

void ofi_detach(cp_link *, void *remote)
{
    free(remote);
}

static cp_status start_access(cp_link *base, ofi_step step, cp_access *access)
{
    if (!access->size)
        return CP_OK;
    ofi_target target = *(const ofi_target *)access->remote;
    target.address += access->offset;
    return ofi_access((ofi_link *)base, step, &access->operation, access->buffer, access->size, target, 0);
}

cp_status ofi_put(cp_link *base, cp_access *access)
{
    return start_access(base, OFI_STEP_WRITE, access);
}

cp_status ofi_get(cp_link *base, cp_access *access)
{
    return start_access(base, OFI_STEP_READ, access);
}
