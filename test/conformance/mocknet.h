/* What the two parts of mocknet share. */
#ifndef CONFORMANCE_MOCKNET_H
#define CONFORMANCE_MOCKNET_H

#include <commparams/component.h>

#include <sys/socket.h>
#include <sys/un.h>

enum { FRAMES_AT_ONCE = 4 };

typedef struct mock_socket {
    cp_link link;
    struct mock_transport *transport;
    struct mock_socket *next_inbound;
    int descriptor;
    int rank; /* CP_SOURCE_UNKNOWN for the listener and the inbound ones. */
    struct held_put *held;
    unsigned calls;
} mock_socket;

typedef struct mock_transport {
    cp_transport base;
    const cp_context *context;
    mock_socket listener;
    mock_socket *inbound;
    struct sockaddr_un address;
    socklen_t address_size;
    size_t damage_from, frame_max;
    cp_operation *sent; /* Linked through scratch[0], newest first. */
    char frames[FRAMES_AT_ONCE][CP_FRAME_MAX + 3];
} mock_transport;

/* Completes the operation in a later progress. */
cp_status mock_complete_later(mock_transport *self, cp_operation *operation);

/* mocknet_rdma.c */
cp_status mock_register(cp_transport *transport, void *base, size_t size, void **registration);
void mock_deregister(cp_transport *transport, void *registration);
cp_status mock_pack_key(cp_transport *transport, void *registration, void *key, size_t *size);
cp_status mock_attach(cp_link *link, const void *key, size_t size, void **remote, void **mapped);
void mock_detach(cp_link *link, void *remote);
cp_status mock_put(cp_link *link, cp_access *access);
cp_status mock_get(cp_link *link, cp_access *access);
cp_status mock_flush(cp_link *link, cp_operation *operation);
void mock_drop_held(mock_socket *outbound);

#endif
