/* The transport from a rank to itself. A task delivers its frames, so it costs nothing while unused. */
#include "channel/internal.h"

#include <stdlib.h>

typedef struct self_transport {
    cp_transport base;
    cp_link link;
    cp_device *device;
} self_transport;

typedef struct self_frame {
    cp_task delivery;
    cp_device *device;
    size_t size;
    alignas(8) char bytes[];
} self_frame;

cp_transport *cp_self_create(cp_device *device)
{
    self_transport *self = malloc(sizeof *self);
    if (!self)
        return nullptr;
    *self = (self_transport){
        .base = {.flags = CP_TRANSPORT_ORDERED, .wait_fd = -1},
        .link = {.frame_max = CP_FRAME_MAX, .batch_max = 4096, .gather_min = 1024, .rendezvous_min = 16 << 10},
        .device = device,
    };
    return &self->base;
}

static void self_close(cp_transport *transport)
{
    free(CP_CONTAINER(transport, self_transport, base));
}

static cp_status self_connect(cp_transport *transport, int, const void *, size_t, cp_link **link)
{
    *link = &CP_CONTAINER(transport, self_transport, base)->link;
    return CP_OK;
}

static void self_disconnect(cp_link *)
{
}

static void deliver(cp_task *task)
{
    self_frame *frame = CP_CONTAINER(task, self_frame, delivery);
    cp_channel_read_records(frame->device->channel->peers[frame->device->rank], frame->bytes, frame->size);
    free(frame);
}

static cp_status self_send(cp_link *link, const struct iovec *pieces, int count, cp_operation *)
{
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].iov_len;
    self_frame *frame = malloc(sizeof *frame + size);
    if (!frame)
        return cp_fail_memory("a message to this rank itself");
    *frame = (self_frame){.delivery.run = deliver, .device = CP_CONTAINER(link, self_transport, link)->device};
    for (int i = 0; i < count; i++) {
        memcpy(frame->bytes + frame->size, pieces[i].iov_base, pieces[i].iov_len);
        frame->size += pieces[i].iov_len;
    }
    cp_device_defer(frame->device, &frame->delivery);
    return CP_OK;
}

static cp_status self_transfer_in(cp_link *, cp_transfer *transfer)
{
    memmove(transfer->buffer, (const void *)(uintptr_t)transfer->remote_address, transfer->size);
    return CP_OK;
}

const cp_component_ops cp_self_ops = {
    .device = {.close = self_close},
    .endpoint = {.connect = self_connect,
                 .disconnect = self_disconnect,
                 .send = self_send,
                 .transfer_in = self_transfer_in},
};
