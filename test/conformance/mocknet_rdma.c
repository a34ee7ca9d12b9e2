/* mocknet's put and get, which reach into the target's process as an RDMA adapter would. A put stays invisible until
 * the link is flushed, and every third call is refused. */
#include "mocknet.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A registration and its key. The key is good while the registration still holds the same serial. */
typedef struct mock_key {
    uint64_t serial;
    void *serial_address;
    char *base;
    pid_t process;
} mock_key;

typedef struct held_put {
    struct held_put *next;
    pid_t process;
    struct iovec there;
    char bytes[];
} held_put;

static cp_status fail(const mock_transport *self, const char *what)
{
    return self->context->services->fail(CP_ERR_SYSTEM, "mocknet cannot %s: %m", what);
}

cp_status mock_register(cp_transport *transport, void *base, size_t, void **registration)
{
    static _Atomic uint64_t last_serial = UINT64_C(0x5e71a1) << 32;
    const mock_transport *self = (const mock_transport *)transport;
    if (!(transport->flags & CP_TRANSPORT_PASSIVE_TARGET))
        return self->context->services->fail(CP_ERR_UNSUPPORTED, "mocknet_passive is false");
    mock_key *key = calloc(1, sizeof *key);
    if (!key)
        return fail(self, "register memory");
    prctl(PR_SET_PTRACER, getppid()); /* Under Yama, this admits the launcher's other children. */
    *key = (mock_key){++last_serial, &key->serial, base, getpid()};
    *registration = key;
    return CP_OK;
}

void mock_deregister(cp_transport *, void *registration)
{
    explicit_bzero(registration, sizeof(mock_key));
    free(registration);
}

cp_status mock_pack_key(cp_transport *, void *registration, void *key, size_t *size)
{
    *size = sizeof(mock_key);
    memcpy(key, registration, *size);
    return CP_OK;
}

cp_status mock_attach(cp_link *link, const void *key, size_t size, void **remote, void **mapped)
{
    *remote = malloc(size);
    *mapped = nullptr;
    if (!*remote)
        return fail(((mock_socket *)link)->transport, "keep a key");
    memcpy(*remote, key, size);
    return CP_OK;
}

void mock_detach(cp_link *, void *remote)
{
    free(remote);
}

static bool fetch(pid_t process, void *to, void *from, size_t size)
{
    return process_vm_readv(process, &(struct iovec){to, size}, 1, &(struct iovec){from, size}, 1, 0) == (ssize_t)size;
}

static bool refuses(mock_socket *outbound)
{
    return ++outbound->calls % 3 == 0;
}

static cp_status admit(mock_socket *outbound, const mock_key *key)
{
    uint64_t serial;
    if (refuses(outbound))
        return CP_RETRY;
    if (!fetch(key->process, &serial, key->serial_address, sizeof serial))
        return fail(outbound->transport, "check a key");
    return serial == key->serial ? CP_OK : CP_ERR_STALE;
}

cp_status mock_put(cp_link *link, cp_access *access)
{
    mock_socket *outbound = (mock_socket *)link;
    const mock_key *key = access->remote;
    const cp_status status = admit(outbound, key);
    if (status != CP_OK)
        return status;
    held_put *held = malloc(sizeof *held + access->size);
    if (!held)
        return fail(outbound->transport, "hold a put");
    *held = (held_put){outbound->held, key->process, {key->base + access->offset, access->size}};
    memcpy(held->bytes, access->buffer, access->size);
    outbound->held = held;
    return access->size % 2 ? CP_OK : mock_complete_later(outbound->transport, &access->operation);
}

cp_status mock_get(cp_link *link, cp_access *access)
{
    mock_socket *outbound = (mock_socket *)link;
    const mock_key *key = access->remote;
    const cp_status status = admit(outbound, key);
    if (status != CP_OK)
        return status;
    if (!fetch(key->process, access->buffer, key->base + access->offset, access->size))
        return fail(outbound->transport, "get");
    return access->size % 2 ? CP_OK : mock_complete_later(outbound->transport, &access->operation);
}

void mock_drop_held(mock_socket *outbound)
{
    for (held_put *next; outbound->held; outbound->held = next) {
        next = outbound->held->next;
        free(outbound->held);
    }
}

cp_status mock_flush(cp_link *link, cp_operation *operation)
{
    mock_socket *outbound = (mock_socket *)link;
    if (!outbound->held)
        return CP_OK;
    if (refuses(outbound))
        return CP_RETRY;
    for (held_put *held = outbound->held; held; held = held->next)
        if (process_vm_writev(held->process, &(struct iovec){held->bytes, held->there.iov_len}, 1, &held->there, 1,
                              0) != (ssize_t)held->there.iov_len)
            return fail(outbound->transport, "put");
    mock_drop_held(outbound);
    return mock_complete_later(outbound->transport, operation);
}
