/* Segments out of a socket: many frames in one read, and bulk straight into its destination. */
#include "vmi.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Whatever is read ahead of a payload's head has to be copied to its place. */
    READ_SIZE_BEFORE_BULK = 4 << 10,
    /* A frame that starts within VMI_READ_SIZE is finished where it lies, together with the next head. */
    BUFFER_SIZE = VMI_READ_SIZE + CP_FRAME_MAX + 2 * sizeof(vmi_segment),
    /* The kernel's bytes often start a page. Some processors copy ten times slower to a place just after that. */
    PAGE = 4096
};

static_assert(sizeof(vmi_incoming) <= sizeof((cp_operation *)nullptr)->scratch, "its state fits a transfer");

static cp_transfer *transfer_of(vmi_incoming *incoming)
{
    return VMI_CONTAINER(incoming, cp_transfer, operation.scratch);
}

cp_status vmi_transfer_in(cp_link *link, cp_transfer *transfer)
{
    vmi_peer *peer = vmi_peer_of(link);
    if (peer->ended)
        return vmi_peer_error(peer);
    vmi_incoming *incoming = (vmi_incoming *)(void *)transfer->operation.scratch;
    incoming->received = 0;
    LIST_INSERT_HEAD(&peer->awaited, incoming, node);
    transfer->ticket[0] = ++peer->last_ticket;
    return CP_POSTED;
}

static char *destination(const vmi_peer *peer)
{
    return (char *)transfer_of(peer->filling)->buffer + peer->filling->received;
}

static bool begin_bulk(vmi_peer *peer, const vmi_segment *head)
{
    vmi_incoming *incoming;
    LIST_FOREACH (incoming, &peer->awaited, node)
        if (transfer_of(incoming)->ticket[0] == head->value)
            break;
    if (!incoming || head->size > transfer_of(incoming)->size - incoming->received)
        return false;
    peer->filling = incoming;
    peer->bulk = *head;
    peer->bulk_left = head->size;
    peer->bulk_checksum = 0;
    return true;
}

/* After `size` more bytes have been put at the destination. */
static void advance_bulk(vmi_peer *peer, size_t size)
{
    const vmi_transport *self = peer->transport;
    vmi_incoming *incoming = peer->filling;
    if (self->checksums)
        peer->bulk_checksum = self->services->checksum(peer->bulk_checksum, destination(peer), size);
    incoming->received += size;
    peer->bulk_left -= size;
    if (peer->bulk_left)
        return;
    peer->filling = nullptr;
    cp_transfer *transfer = transfer_of(incoming);
    if (peer->bulk_checksum != peer->bulk.extra) {
        vmi_peer_end(peer, VMI_ERROR, "a payload failed its checksum");
    } else if (incoming->received == transfer->size) {
        LIST_REMOVE(incoming, node);
        transfer->operation.complete(&transfer->operation, CP_OK);
    }
}

static bool has_possible_size(const vmi_segment *head)
{
    if (head->kind == VMI_FRAME)
        return head->size && head->size <= CP_FRAME_MAX && head->size % 8 == 0;
    if (head->kind == VMI_BULK)
        return head->size && head->size <= VMI_BULK_MAX;
    return head->kind <= VMI_GOODBYE && !head->size;
}

static bool take_segment(vmi_peer *peer, const vmi_segment *head, const char *body)
{
    if (!vmi_rings_accept(peer, head))
        return false;
    switch (head->kind) {
    case VMI_FRAME:
        vmi_deliver(peer, head, body);
        return true;
    case VMI_BULK:
        return begin_bulk(peer, head);
    case VMI_GOODBYE:
        vmi_peer_end(peer, VMI_DISCONNECTED, "it closed the link");
        return true;
    default:
        vmi_probe_receive(peer, head);
        return true;
    }
}

static void move_to_front(vmi_peer *peer)
{
    memmove(peer->buffer, peer->buffer + peer->start, peer->end - peer->start);
    peer->end -= peer->start;
    peer->start = 0;
}

/* Uses what is whole in the buffer, and notes how much the first segment that is not still lacks. */
static void parse(vmi_peer *peer)
{
    peer->lacking = 0;
    while (peer->start < peer->end && !peer->ended) {
        const size_t available = peer->end - peer->start;
        const char *at = peer->buffer + peer->start;
        if (peer->filling) {
            const size_t size = MIN(available, peer->bulk_left);
            memcpy(destination(peer), at, size);
            peer->start += size;
            advance_bulk(peer, size);
            if (peer->start % 8)
                move_to_front(peer);
            continue;
        }
        vmi_segment head;
        if (available < sizeof head)
            break;
        memcpy(&head, at, sizeof head);
        const size_t span = sizeof head + (head.kind == VMI_FRAME ? head.size : 0);
        const bool possible = has_possible_size(&head);
        if (possible && available < span) {
            peer->lacking = span - available;
            break;
        }
        if (possible && take_segment(peer, &head, at + sizeof head))
            peer->start += span;
        else
            vmi_peer_end(peer, VMI_ERROR, "it sent a malformed segment");
    }
    if (peer->end - peer->start <= sizeof(vmi_segment) || peer->start >= VMI_READ_SIZE)
        move_to_front(peer);
}

static size_t read_ahead(const vmi_peer *peer)
{
    const size_t limit = LIST_EMPTY(&peer->awaited) ? VMI_READ_SIZE : READ_SIZE_BEFORE_BULK;
    return MAX(limit, peer->end + peer->lacking + sizeof(vmi_segment)) - peer->end;
}

static ssize_t receive(vmi_peer *peer)
{
    const int descriptor = peer->socket.descriptor;
    if (!peer->filling)
        return recv(descriptor, peer->buffer + peer->end, read_ahead(peer), 0);
    struct iovec vectors[] = {{destination(peer), peer->bulk_left}, {peer->buffer, sizeof(vmi_segment)}};
    return recvmsg(descriptor, &(struct msghdr){.msg_iov = vectors, .msg_iovlen = 2}, 0);
}

static void report_end(vmi_peer *peer, int error)
{
    errno = peer->write_error ? peer->write_error : error;
    if (!errno || errno == ECONNRESET || errno == EPIPE)
        vmi_peer_end(peer, VMI_ERROR, "its process ended, or it dropped the link");
    else
        vmi_peer_end(peer, VMI_ERROR, "its connection broke: %m");
}

static void release_buffer(vmi_peer *peer)
{
    vmi_transport *self = peer->transport;
    if (self->spare_buffer)
        free(peer->buffer);
    else
        self->spare_buffer = peer->buffer;
    peer->buffer = nullptr;
    peer->start = peer->end = 0;
}

static void take_bytes(vmi_peer *peer, size_t size)
{
    vmi_transport *self = peer->transport;
    self->work++;
    self->latest = peer;
    peer->heard_lately = true;
    const size_t in_place = peer->filling ? MIN(size, peer->bulk_left) : 0;
    self->stats[VMI_STAT_bytes_read_in_place] += in_place;
    if (in_place)
        advance_bulk(peer, in_place);
    peer->end += size - in_place;
    parse(peer);
    vmi_rings_settle(peer);
}

void vmi_read(vmi_peer *peer)
{
    vmi_transport *self = peer->transport;
    if (peer->ended)
        return;
    if (!peer->buffer) {
        peer->buffer = self->spare_buffer ? self->spare_buffer : aligned_alloc(PAGE, roundup(BUFFER_SIZE, PAGE));
        self->spare_buffer = nullptr;
    }
    if (!peer->buffer) {
        vmi_peer_end(peer, VMI_ERROR, "this rank ran out of memory for a receive buffer");
        return;
    }
    const ssize_t size = receive(peer);
    if (size > 0)
        take_bytes(peer, (size_t)size);
    else if (size == 0 || errno != EAGAIN)
        report_end(peer, size ? errno : 0);
    if (!peer->end || peer->ended)
        release_buffer(peer);
}

void vmi_reader_abandon(vmi_peer *peer)
{
    release_buffer(peer);
    peer->filling = nullptr;
    for (vmi_incoming *incoming; (incoming = LIST_FIRST(&peer->awaited));) {
        LIST_REMOVE(incoming, node);
        cp_operation *operation = &transfer_of(incoming)->operation;
        operation->complete(operation, vmi_peer_error(peer));
    }
}
