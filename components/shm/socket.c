/* A member's datagram socket. Its name is abstract, so it leaves nothing behind, and any member can send to any other
 * without a descriptor for each. */
#include "shm.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef union control_buffer {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
} control_buffer;

static socklen_t name_of(const shm_transport *transport, unsigned member, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "commparams.%016" PRIx64 ".%d",
                                transport->context->public_id, transport->context->neighbours[member]);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

cp_status shm_socket_open(shm_transport *transport)
{
    struct sockaddr_un name;
    const socklen_t length = name_of(transport, transport->me, &name);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    transport->base.wait_fd = fd;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (const struct sockaddr *)&name, length) != 0)
        return transport->context->services->fail(CP_ERR_SYSTEM, "cannot make a Unix socket: %m");
    return CP_OK;
}

bool shm_socket_send(const shm_transport *transport, unsigned member, const shm_datagram *datagram)
{
    struct sockaddr_un name;
    struct iovec data = {datagram->bytes, datagram->size};
    control_buffer control = {.bytes = {}};
    struct msghdr message = {
        .msg_name = &name, .msg_namelen = name_of(transport, member, &name), .msg_iov = &data, .msg_iovlen = 1};
    if (datagram->fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof(int));
        control.alignment =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &datagram->fd, sizeof(int));
    }
    return sendmsg(transport->base.wait_fd, &message, MSG_NOSIGNAL) >= 0;
}

/* Keeps the first descriptor and closes any more. */
static void take_descriptors(const struct cmsghdr *part, shm_datagram *datagram)
{
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
        if (datagram->fd < 0)
            datagram->fd = fd;
        else
            close(fd);
    }
}

bool shm_socket_receive(const shm_transport *transport, shm_datagram *datagram)
{
    struct iovec data = {datagram->bytes, datagram->size};
    control_buffer control;
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    const ssize_t size = recvmsg(transport->base.wait_fd, &message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return false;
    *datagram = (shm_datagram){.bytes = datagram->bytes, .size = (size_t)size, .fd = -1};
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type == SCM_RIGHTS) {
            take_descriptors(part, datagram);
        } else if (part->cmsg_type == SCM_CREDENTIALS) {
            struct ucred sender;
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
            datagram->same_user = sender.uid == getuid();
        }
    }
    return true;
}
