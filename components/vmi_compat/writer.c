/* Segments into a socket: at once if it takes them, and otherwise from a queue, many in one call. */
#include "vmi.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

enum { VECTORS_MAX = 64, FLAT_MAX = 2048 };

static_assert(sizeof(vmi_outgoing) <= sizeof((cp_operation *)nullptr)->scratch, "a segment fits an operation");

static vmi_outgoing *outgoing_of(cp_operation *operation)
{
    return (vmi_outgoing *)(void *)operation->scratch;
}

static cp_operation *operation_of(vmi_outgoing *segment)
{
    return VMI_CONTAINER(segment, cp_operation, scratch);
}

static size_t bytes_left(const vmi_outgoing *segment)
{
    return sizeof segment->head + segment->head.size - segment->written;
}

/* Appends what is unwritten of a segment, and returns the new end. */
static struct iovec *list_unwritten(vmi_outgoing *segment, struct iovec *vectors)
{
    size_t skipped = segment->written;
    for (int i = -1; i < segment->piece_count; i++) {
        const struct iovec piece = i < 0 ? (struct iovec){&segment->head, sizeof segment->head} : segment->pieces[i];
        if (skipped < piece.iov_len)
            *vectors++ = (struct iovec){(char *)piece.iov_base + skipped, piece.iov_len - skipped};
        skipped -= MIN(skipped, piece.iov_len);
    }
    return vectors;
}

static void block(vmi_peer *peer)
{
    peer->blocked = true;
    peer->transport->blocked_count++;
    if (!peer->write_error && !vmi_socket_watch(peer->transport, &peer->socket, EPOLLIN | EPOLLOUT))
        vmi_peer_end(peer, VMI_ERROR, "cannot watch its socket: %m");
}

/* Returns the bytes written, and blocks the peer unless that is all. An error is left for the reader to report, after
 * it has delivered what the peer sent before. */
static size_t write_vectors(vmi_peer *peer, struct iovec *vectors, size_t count, size_t size)
{
    ssize_t written;
    if (size <= FLAT_MAX) {
        /* The kernel takes one small buffer faster than several. */
        char flat[FLAT_MAX], *end = flat;
        for (size_t i = 0; i < count; i++)
            end = mempcpy(end, vectors[i].iov_base, vectors[i].iov_len);
        written = send(peer->socket.descriptor, flat, size, MSG_NOSIGNAL);
    } else {
        written =
            sendmsg(peer->socket.descriptor, &(struct msghdr){.msg_iov = vectors, .msg_iovlen = count}, MSG_NOSIGNAL);
    }
    if (written < 0 && errno != EAGAIN) {
        peer->write_error = errno;
        shutdown(peer->socket.descriptor, SHUT_RD);
    }
    if (written != (ssize_t)size)
        block(peer);
    return written < 0 ? 0 : (size_t)written;
}

static void schedule(vmi_peer *peer)
{
    if (peer->is_writer || peer->blocked || peer->state != VMI_CONNECTED || STAILQ_EMPTY(&peer->queue))
        return;
    peer->is_writer = true;
    STAILQ_INSERT_TAIL(&peer->transport->writers, peer, writer_node);
}

static void enqueue(vmi_peer *peer, vmi_outgoing *segment)
{
    STAILQ_INSERT_TAIL(&peer->queue, segment, node);
    schedule(peer);
}

/* Returns whether the whole segment has been written; otherwise it is queued. */
static bool write_or_enqueue(vmi_peer *peer, vmi_outgoing *segment)
{
    if (STAILQ_EMPTY(&peer->queue) && peer->state == VMI_CONNECTED) {
        struct iovec vectors[1 + CP_GATHER_MAX];
        const struct iovec *end = list_unwritten(segment, vectors);
        segment->written = write_vectors(peer, vectors, (size_t)(end - vectors), bytes_left(segment));
        if (!bytes_left(segment))
            return true;
    }
    enqueue(peer, segment);
    return false;
}

cp_status vmi_send(cp_link *link, const struct iovec *pieces, int count, cp_operation *operation)
{
    vmi_peer *peer = vmi_peer_of(link);
    /* While the socket is full or missing, the core batches and lets higher priorities pass. */
    if (peer->state != VMI_CONNECTED || peer->blocked)
        return peer->ended ? vmi_peer_error(peer) : CP_RETRY;
    vmi_outgoing *segment = outgoing_of(operation);
    *segment = (vmi_outgoing){.head.kind = VMI_FRAME, .piece_count = count};
    for (int i = 0; i < count; i++) {
        segment->pieces[i] = pieces[i];
        segment->head.size += (uint32_t)pieces[i].iov_len;
    }
    peer->transport->stats[VMI_STAT_frames_gathered] += count > 1;
    vmi_rings_stamp(peer, &segment->head);
    return write_or_enqueue(peer, segment) ? CP_OK : CP_POSTED;
}

/* Each part goes to the back of the queue, so that frames pass between them. */
static void enqueue_bulk(vmi_peer *peer, cp_transfer *transfer, char *from)
{
    const vmi_transport *self = peer->transport;
    const size_t size = MIN((size_t)((char *)transfer->buffer + transfer->size - from), VMI_BULK_MAX);
    vmi_outgoing *segment = outgoing_of(&transfer->operation);
    *segment = (vmi_outgoing){.head = {.size = (uint32_t)size,
                                       .kind = VMI_BULK,
                                       .value = (uint32_t)transfer->ticket[0],
                                       .extra = self->checksums ? self->services->checksum(0, from, size) : 0},
                              .pieces = {{from, size}},
                              .piece_count = 1};
    vmi_rings_stamp(peer, &segment->head);
    enqueue(peer, segment);
}

cp_status vmi_transfer_out(cp_link *link, cp_transfer *transfer)
{
    vmi_peer *peer = vmi_peer_of(link);
    if (peer->ended)
        return vmi_peer_error(peer);
    enqueue_bulk(peer, transfer, transfer->buffer);
    return CP_POSTED;
}

static void send_wanted_controls(vmi_peer *peer)
{
    while (peer->controls_wanted && !peer->control_queued && !peer->ended) {
        vmi_segment *head = &peer->control.head;
        peer->control = (vmi_outgoing){.head.kind = (uint8_t)__builtin_ctz(peer->controls_wanted)};
        peer->controls_wanted &= ~(1U << head->kind);
        if (head->kind == VMI_LATENCY)
            head->value = peer->latency;
        vmi_rings_stamp(peer, head);
        peer->control_queued = !write_or_enqueue(peer, &peer->control);
    }
}

void vmi_send_control(vmi_peer *peer, vmi_segment_kind kind)
{
    peer->controls_wanted |= 1U << kind;
    send_wanted_controls(peer);
}

static void finish(vmi_peer *peer, vmi_outgoing *segment)
{
    if (segment == &peer->control) {
        peer->control_queued = false;
        send_wanted_controls(peer);
        return;
    }
    cp_operation *operation = operation_of(segment);
    if (segment->head.kind == VMI_BULK) {
        cp_transfer *transfer = VMI_CONTAINER(operation, cp_transfer, operation);
        char *next = (char *)segment->pieces[0].iov_base + segment->head.size;
        if (next != (char *)transfer->buffer + transfer->size) {
            enqueue_bulk(peer, transfer, next);
            return;
        }
    }
    operation->complete(operation, CP_OK);
}

static void write_queue(vmi_peer *peer)
{
    struct iovec vectors[VECTORS_MAX], *end = vectors;
    size_t size = 0;
    vmi_outgoing *segment = STAILQ_FIRST(&peer->queue);
    for (; segment && end + 1 + CP_GATHER_MAX <= vectors + VECTORS_MAX; segment = STAILQ_NEXT(segment, node)) {
        end = list_unwritten(segment, end);
        size += bytes_left(segment);
    }
    size_t written = write_vectors(peer, vectors, (size_t)(end - vectors), size);
    peer->transport->work += written != 0;
    while (written && (segment = STAILQ_FIRST(&peer->queue))) {
        const size_t share = MIN(written, bytes_left(segment));
        segment->written += share;
        written -= share;
        if (bytes_left(segment))
            break;
        STAILQ_REMOVE_HEAD(&peer->queue, node);
        finish(peer, segment);
    }
    schedule(peer);
}

void vmi_writer_unblock(vmi_peer *peer)
{
    if (!vmi_socket_watch(peer->transport, &peer->socket, EPOLLIN))
        vmi_peer_end(peer, VMI_ERROR, "cannot watch its socket: %m");
    if (peer->write_error)
        return;
    peer->transport->blocked_count -= peer->blocked;
    peer->blocked = false;
    schedule(peer);
}

void vmi_writers_run(vmi_transport *self)
{
    /* Those that are scheduled meanwhile wait for the next round. */
    vmi_peer *next = STAILQ_FIRST(&self->writers);
    STAILQ_INIT(&self->writers);
    for (vmi_peer *peer; (peer = next);) {
        next = STAILQ_NEXT(peer, writer_node);
        peer->is_writer = false;
        if (peer->state == VMI_CONNECTED && !peer->blocked && !STAILQ_EMPTY(&peer->queue))
            write_queue(peer);
    }
}

void vmi_writer_abandon(vmi_peer *peer)
{
    for (vmi_outgoing *segment; (segment = STAILQ_FIRST(&peer->queue));) {
        STAILQ_REMOVE_HEAD(&peer->queue, node);
        if (segment != &peer->control)
            operation_of(segment)->complete(operation_of(segment), vmi_peer_error(peer));
    }
}
