/* Registration, keys, put and get. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

typedef struct ucx_registration {
    ucp_mem_h memory;
    uint64_t base;
} ucx_registration;

/* UCX's own key follows. UCX unpacks it without a size, so we check that. */
typedef struct key_header {
    uint64_t base, size;
} key_header;

struct ucx_remote {
    ucp_rkey_h key; /* Unpacked on first use, since the link may have no endpoint before. */
    uint64_t base;
    size_t holders; /* The attachment, and each operation in flight. */
    unsigned char packed[];
};

cp_status ucx_register(cp_transport *transport, void *base, size_t size, void **registration)
{
    const ucx_transport *self = (const ucx_transport *)transport;
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                       UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                         .address = base,
                                         .length = size,
                                         .memory_type = UCS_MEMORY_TYPE_HOST};
    ucx_registration *made = malloc(sizeof *made);
    const ucs_status_t status = made ? ucp_mem_map(self->library, &params, &made->memory) : UCS_ERR_NO_MEMORY;
    if (status != UCS_OK) {
        free(made);
        return ucx_fail(self, CP_ERR_SYSTEM, "register memory", status);
    }
    made->base = (uintptr_t)base;
    *registration = made;
    return CP_OK;
}

void ucx_deregister(cp_transport *transport, void *registration)
{
    ucp_mem_unmap(((ucx_transport *)transport)->library, ((ucx_registration *)registration)->memory);
    free(registration);
}

cp_status ucx_pack_key(cp_transport *transport, void *registration, void *key, size_t *size)
{
    const ucx_transport *self = (const ucx_transport *)transport;
    const ucx_registration *registered = registration;
    void *packed;
    size_t packed_size;
    /* Its successor is not in UCX 1.13. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    const ucs_status_t status = ucp_rkey_pack(self->library, registered->memory, &packed, &packed_size);
    if (status != UCS_OK)
        return ucx_fail(self, CP_ERR_SYSTEM, "pack a key", status);
    const key_header header = {registered->base, sizeof header + packed_size};
    const bool fits = header.size <= CP_COMPONENT_KEY_MAX;
    if (fits) {
        memcpy(key, &header, sizeof header);
        memcpy((char *)key + sizeof header, packed, packed_size);
        *size = header.size;
    }
    ucp_rkey_buffer_release(packed);
    return fits ? CP_OK
                : self->context->services->fail(
                      CP_ERR_UNSUPPORTED, "UCX's key of %zu bytes is too long; name fewer ucx_host_nics", packed_size);
}

cp_status ucx_attach(cp_link *link, const void *key, size_t size, void **remote, void **mapped)
{
    const ucx_link *to = (const ucx_link *)link;
    key_header header = {.size = UINT64_MAX};
    if (size > sizeof header)
        memcpy(&header, key, sizeof header);
    if (header.size != size)
        return to->transport->context->services->fail(CP_ERR_ARGUMENT, "these %zu bytes are not a key of ucx", size);
    ucx_remote *made = malloc(sizeof *made + size - sizeof header);
    if (!made)
        return ucx_fail(to->transport, CP_ERR_SYSTEM, "keep a key", UCS_ERR_NO_MEMORY);
    *made = (ucx_remote){.base = header.base, .holders = 1};
    memcpy(made->packed, (const char *)key + sizeof header, size - sizeof header);
    *remote = made;
    *mapped = nullptr;
    return CP_OK;
}

void ucx_remote_release(ucx_remote *remote)
{
    if (!remote || --remote->holders)
        return;
    if (remote->key)
        ucp_rkey_destroy(remote->key);
    free(remote);
}

void ucx_detach(cp_link *, void *remote)
{
    ucx_remote_release(remote);
}

static cp_status start_access(const ucx_link *link, cp_access *access, bool putting)
{
    ucx_operation *operation = ucx_operation_begin(link, &access->operation, false);
    if (!operation)
        return CP_RETRY;
    ucx_remote *remote = operation->remote = access->remote;
    remote->holders++;
    const ucs_status_t status = remote->key ? UCS_OK : ucp_ep_rkey_unpack(link->endpoint, remote->packed, &remote->key);
    if (status != UCS_OK) {
        remote->key = nullptr;
        return ucx_operation_result(operation, UCS_STATUS_PTR(status));
    }
    ucp_request_param_t params = ucx_request_for(operation);
    const ucx_registration *local = access->operation.registration;
    if (local) {
        params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        params.memh = local->memory;
    }
    const uint64_t address = remote->base + access->offset;
    return ucx_operation_result(
        operation, putting ? ucp_put_nbx(link->endpoint, access->buffer, access->size, address, remote->key, &params)
                           : ucp_get_nbx(link->endpoint, access->buffer, access->size, address, remote->key, &params));
}

cp_status ucx_put(cp_link *link, cp_access *access)
{
    return start_access((const ucx_link *)link, access, true);
}

cp_status ucx_get(cp_link *link, cp_access *access)
{
    return start_access((const ucx_link *)link, access, false);
}
