/* The domain's segment: the leader, member 0, makes a sealed memfd and passes it to each member that asks.
 *
 * Each member then holds a record lock on its own byte of that file. The kernel drops the lock when the process dies
 * and names the holder in the asker's own pid namespace, so liveness costs no descriptor and works across containers.
 */
#include "shm.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LEADER = 0, TOKEN_SIZE = 8, PROBE_INTERVAL_MS = 100 };

/* A member's request and the leader's answer. The token, a part of the device's key, keeps strangers from being
 * counted as members. The user id decides who gets the segment. */
typedef struct greeting {
    unsigned char token[TOKEN_SIZE];
    uint32_t member;
    char refusal[CP_REASON_MAX / 2];
} greeting;

static bool is_late(const shm_transport *transport, int64_t start)
{
    const cp_context *context = transport->context;
    return context->services->now() - start > context->services->open_patience(context);
}

static bool has_left(const shm_transport *transport, unsigned member)
{
    return transport->context->services->has_left(transport->context, transport->context->neighbours[member]);
}

/* Whether a send to the member that has just failed is worth repeating. Keeps errno. */
static bool may_pass(const shm_transport *transport, unsigned member)
{
    const int error = errno;
    const bool unbound = error == ECONNREFUSED && member == LEADER && !has_left(transport, LEADER);
    errno = error;
    return unbound || error == EAGAIN || error == ENOMEM || error == ENOBUFS || error == ETOOMANYREFS;
}

/* Repeats while the member has no socket yet, or a full one. */
static bool send_greeting(const shm_transport *transport, unsigned member, greeting *text, int fd, int64_t start)
{
    memcpy(text->token, transport->context->key, TOKEN_SIZE);
    text->member = transport->me;
    for (long nap = 20000;
         !shm_socket_send(transport, member, &(shm_datagram){.bytes = text, .size = sizeof *text, .fd = fd});
         nap += nap < 4000000 ? nap / 2 : 0) {
        if (!may_pass(transport, member) || is_late(transport, start))
            return false;
        nanosleep(&(struct timespec){.tv_nsec = nap}, nullptr);
    }
    return true;
}

/* Waits briefly for a greeting of this job. The caller closes datagram->fd. */
static bool receive_greeting(const shm_transport *transport, greeting *text, shm_datagram *datagram)
{
    *datagram = (shm_datagram){.bytes = text, .size = sizeof *text};
    poll(&(struct pollfd){.fd = transport->base.wait_fd, .events = POLLIN}, 1, PROBE_INTERVAL_MS);
    if (!shm_socket_receive(transport, datagram))
        return false;
    if (datagram->size == sizeof *text && memcmp(text->token, transport->context->key, TOKEN_SIZE) == 0 &&
        text->member < (uint32_t)transport->context->neighbour_count) {
        text->refusal[sizeof text->refusal - 1] = '\0';
        return true;
    }
    if (datagram->fd >= 0)
        close(datagram->fd);
    return false;
}

bool shm_file_may_grow_to(uint64_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size;
}

static bool make_segment(shm_transport *transport)
{
    if (!shm_file_may_grow_to(transport->segment_size)) {
        errno = EFBIG;
        return false;
    }
    transport->segment_fd = memfd_create("commparams", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return transport->segment_fd >= 0 && ftruncate(transport->segment_fd, (off_t)transport->segment_size) == 0 &&
           fcntl(transport->segment_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
}

typedef struct roll {
    int waiting;
    unsigned char ticked[SHM_MEMBERS_MAX / CHAR_BIT];
} roll;

static bool is_ticked(const roll *members, unsigned member)
{
    return members->ticked[member / CHAR_BIT] >> member % CHAR_BIT & 1;
}

static void tick(roll *members, unsigned member)
{
    members->waiting -= !is_ticked(members, member);
    members->ticked[member / CHAR_BIT] |= (unsigned char)(1 << member % CHAR_BIT);
}

static void tick_those_who_left(const shm_transport *transport, roll *members)
{
    for (unsigned member = LEADER + 1; member < (unsigned)transport->context->neighbour_count; member++)
        if (!is_ticked(members, member) && has_left(transport, member))
            tick(members, member);
}

/* Answers every member, with a refusal if need be, so that none waits for long. One that has left, or does not
 * come in time, is left out of the domain. */
static cp_status lead(shm_transport *transport)
{
    const cp_services *services = transport->context->services;
    greeting answer = {.refusal = ""};
    const bool made = make_segment(transport);
    if (!made)
        snprintf(answer.refusal, sizeof answer.refusal, "cannot make a memfd of %zu bytes: %s", transport->segment_size,
                 strerror(errno));
    const int64_t start = services->now();
    roll members = {.waiting = transport->context->neighbour_count - 1};
    while (members.waiting > 0 && !is_late(transport, start)) {
        greeting request;
        shm_datagram datagram;
        if (!receive_greeting(transport, &request, &datagram)) {
            tick_those_who_left(transport, &members);
            continue;
        }
        if (datagram.fd >= 0)
            close(datagram.fd);
        if (datagram.same_user)
            send_greeting(transport, request.member, &answer, made ? transport->segment_fd : -1, start);
        else
            send_greeting(transport, request.member, &(greeting){.refusal = "it belongs to another user"}, -1, start);
        tick(&members, request.member);
    }
    return made ? CP_OK : services->fail(CP_ERR_SYSTEM, "%s", answer.refusal);
}

static cp_status follow(shm_transport *transport)
{
    const cp_services *services = transport->context->services;
    const int leader = transport->context->neighbours[LEADER];
    const int64_t start = services->now();
    if (!send_greeting(transport, LEADER, &(greeting){.refusal = ""}, -1, start))
        return services->fail(CP_ERR_UNREACHABLE, "cannot reach the socket of rank %d: %m", leader);
    greeting answer;
    shm_datagram datagram;
    for (bool leader_left = false; !receive_greeting(transport, &answer, &datagram);) {
        if (leader_left || is_late(transport, start))
            return services->fail(CP_ERR_UNREACHABLE, "rank %d did not hand over its segment", leader);
        leader_left = !shm_socket_send(transport, LEADER, &(shm_datagram){.fd = -1}) && errno == ECONNREFUSED;
    }
    transport->segment_fd = datagram.fd;
    if (answer.refusal[0])
        return services->fail(CP_ERR_UNREACHABLE, "rank %d has no segment to share: %s", leader, answer.refusal);
    if (!datagram.same_user)
        return services->fail(CP_ERR_UNREACHABLE, "rank %d belongs to another user", leader);
    struct stat file;
    if (datagram.fd < 0 || fstat(datagram.fd, &file) != 0)
        return services->fail(CP_ERR_SYSTEM, "no descriptor is left for the segment of rank %d", leader);
    if ((size_t)file.st_size < transport->segment_size)
        return services->fail(CP_ERR_PARAMETER, "the segment of rank %d has another size", leader);
    return CP_OK;
}

static struct flock lock_of(unsigned member)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = member, .l_len = 1};
}

cp_status shm_domain_join(shm_transport *transport)
{
    const cp_services *services = transport->context->services;
    transport->segment_size = transport->geometry.area_size * (size_t)transport->context->neighbour_count;
    cp_status status = shm_socket_open(transport);
    if (status == CP_OK)
        status = transport->me == LEADER ? lead(transport) : follow(transport);
    if (status != CP_OK)
        return status;
    void *segment =
        mmap(nullptr, transport->segment_size, PROT_READ | PROT_WRITE, MAP_SHARED, transport->segment_fd, 0);
    if (segment == MAP_FAILED)
        return services->fail(CP_ERR_MEMORY, "cannot map a segment of %zu bytes: %m", transport->segment_size);
    transport->segment = segment;
    /* A child has no use for the segment, and a core dump would give pages to all of it. */
    (void)madvise(segment, transport->segment_size, MADV_DONTFORK);
    (void)madvise(segment, transport->segment_size, MADV_DONTDUMP);
    transport->mailbox = shm_mailbox_of(transport, transport->me);
    if (!shm_domain_reserve(transport, transport->mailbox, transport->geometry.lanes_offset))
        return services->fail(CP_ERR_MEMORY, "cannot reserve %zu bytes of shared memory: %m",
                              transport->geometry.lanes_offset);
    struct flock lock = lock_of(transport->me);
    if (fcntl(transport->segment_fd, F_SETLK, &lock) != 0)
        return services->fail(CP_ERR_SYSTEM, "cannot lock this rank's byte of the segment: %m");
    return CP_OK;
}

void shm_domain_leave(shm_transport *transport)
{
    if (transport->segment)
        munmap(transport->segment, transport->segment_size);
    if (transport->segment_fd >= 0)
        close(transport->segment_fd);
    if (transport->base.wait_fd >= 0)
        close(transport->base.wait_fd);
}

bool shm_file_reserve(const shm_transport *transport, uint64_t offset, uint64_t size)
{
    /* A signal undoes the whole call, so a large one might never finish under a profiler's timer. */
    const uint64_t step = 2 << 20;
    for (uint64_t done = 0; done < size; done += step)
        if (TEMP_FAILURE_RETRY(
                fallocate(transport->segment_fd, 0, (off_t)(offset + done), (off_t)shm_min(step, size - done))) != 0)
            return false;
    return true;
}

bool shm_domain_reserve(const shm_transport *transport, const void *start, size_t size)
{
    return shm_file_reserve(transport, (uint64_t)((const char *)start - transport->segment), size);
}

bool shm_member_is_alive(const shm_transport *transport, unsigned member, pid_t *pid)
{
    /* The open-file form of the query also sees a member that is another thread of this process. */
    struct flock lock = lock_of(member);
    const bool answered = fcntl(transport->segment_fd, F_OFD_GETLK, &lock) == 0;
    *pid = answered && lock.l_type != F_UNLCK && lock.l_pid > 0 ? lock.l_pid : 0;
    return !answered || lock.l_type != F_UNLCK;
}
