#include "bootstrap/pmi1_wire.h"

#include "bootstrap/launcher.h"
#include "util/clock.h"
#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

bool cp_pmi1_await(int fd, short events, int64_t deadline)
{
    const int64_t left = deadline - cp_now();
    if (left <= 0)
        return false;
    const struct timespec timeout = cp_timespec(left);
    ppoll(&(struct pollfd){.fd = fd, .events = events}, 1, &timeout, nullptr);
    return true;
}

cp_status cp_pmi1_adopt(cp_pmi1_wire *wire, const char *descriptor)
{
    int fd;
    struct stat file;
    if (!cp_launcher_number(descriptor, &fd) || fstat(fd, &file) || !S_ISSOCK(file.st_mode))
        return cp_fail(CP_ERR_BOOTSTRAP,
                       "PMI_FD is \"%s\", which is not an open socket. A wrapper must leave it open, and only one "
                       "program of each rank can use it. To run this process as a job of its own, set "
                       "COMMPARAMS_BOOTSTRAP=single",
                       descriptor);
    if (fcntl(fd, F_SETFD, FD_CLOEXEC))
        return cp_fail(CP_ERR_SYSTEM, "cannot make PMI_FD close-on-exec: %m");
    wire->fd = fd;
    return CP_OK;
}

/* The socket, or -1 with errno. */
static int connect_by(const struct addrinfo *address, int64_t deadline)
{
    const int fd = socket(address->ai_family, address->ai_socktype | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    /* Asking again gives the outcome of the attempt under way. */
    while (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EISCONN) {
        const bool under_way = errno == EINPROGRESS || errno == EALREADY;
        const int cause = under_way ? ETIMEDOUT : errno;
        if (!under_way || !cp_pmi1_await(fd, POLLOUT, deadline)) {
            close(fd);
            errno = cause;
            return -1;
        }
    }
    return fd;
}

cp_status cp_pmi1_dial(cp_pmi1_wire *wire, const char *host_and_port, int64_t deadline)
{
    const char *colon = strrchr(host_and_port, ':');
    if (!colon)
        return cp_fail(CP_ERR_BOOTSTRAP, "PMI_PORT is \"%s\", which is not HOST:PORT", host_and_port);
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - host_and_port), host_and_port);
    struct addrinfo *addresses;
    const int result = getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (result)
        return cp_fail(CP_ERR_BOOTSTRAP, "cannot resolve PMI_PORT \"%s\": %s", host_and_port, gai_strerror(result));
    wire->fd = -1;
    for (const struct addrinfo *address = addresses; address && wire->fd < 0; address = address->ai_next)
        wire->fd = connect_by(address, deadline);
    const cp_status status =
        wire->fd < 0 ? cp_fail(CP_ERR_BOOTSTRAP, "cannot reach the launcher at PMI_PORT %s: %m", host_and_port) : CP_OK;
    freeaddrinfo(addresses);
    return status;
}

static bool may_pass(int error)
{
    return error == EAGAIN || error == EINTR || error == ENOMEM || error == ENOBUFS;
}

cp_status cp_pmi1_send(cp_pmi1_wire *wire, const char *line, int64_t deadline)
{
    for (size_t left = strlen(line); left;) {
        const ssize_t sent = send(wire->fd, line, left, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            line += sent;
            left -= (size_t)sent;
        } else if (!may_pass(errno)) {
            return cp_fail(CP_ERR_BOOTSTRAP, "cannot write to the launcher: %m");
        } else if (!cp_pmi1_await(wire->fd, POLLOUT, deadline)) {
            return cp_fail(CP_ERR_TIMEOUT, "the launcher took no request within bootstrap_timeout");
        }
    }
    return CP_OK;
}

cp_status cp_pmi1_receive(cp_pmi1_wire *wire, const char *command, int64_t deadline)
{
    const char *newline;
    while (!(newline = memchr(wire->buffer, '\n', wire->buffered))) {
        if (wire->buffered == sizeof wire->buffer)
            return cp_fail(CP_ERR_BOOTSTRAP, "the launcher sent a line of more than %zu bytes", sizeof wire->buffer);
        const bool in_time = cp_pmi1_await(wire->fd, POLLIN, deadline);
        const ssize_t got =
            recv(wire->fd, wire->buffer + wire->buffered, sizeof wire->buffer - wire->buffered, MSG_DONTWAIT);
        if (got > 0)
            wire->buffered += (size_t)got;
        else if (got == 0)
            return cp_fail(CP_ERR_BOOTSTRAP, "the launcher closed its connection; it or another rank has ended");
        else if (!may_pass(errno))
            return cp_fail(CP_ERR_BOOTSTRAP, "cannot read from the launcher: %m");
        else if (!in_time)
            return CP_RETRY;
    }
    const size_t length = (size_t)(newline - wire->buffer);
    memcpy(wire->reply, wire->buffer, length);
    wire->reply[length] = '\0';
    wire->buffered -= length + 1;
    memmove(wire->buffer, newline + 1, wire->buffered);

    char received[32];
    if (!cp_pmi1_field(wire, "cmd", received, sizeof received) || strcmp(received, command) != 0)
        return cp_fail(CP_ERR_BOOTSTRAP, "the launcher sent \"%.200s\" where PMI-1 has %s", wire->reply, command);
    return CP_OK;
}

bool cp_pmi1_field(const cp_pmi1_wire *wire, const char *key, char *value, size_t capacity)
{
    const size_t key_length = strlen(key);
    for (const char *word = wire->reply; *word; word += strspn(word, " ")) {
        const size_t length = strcspn(word, " ");
        if (!strncmp(word, key, key_length) && word[key_length] == '=') {
            const size_t value_length = length - key_length - 1;
            snprintf(value, capacity, "%.*s", (int)value_length, word + key_length + 1);
            return value_length < capacity;
        }
        word += length;
    }
    return false;
}
