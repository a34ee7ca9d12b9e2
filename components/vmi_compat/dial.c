/* Trying a peer's addresses. The likeliest goes first, and the others join it one by one, since an address that has not
 * answered may lead nowhere, or to a rank that computes. */
#include "vmi.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STAGGER (200 * VMI_MILLISECOND)
#define REDIAL_PAUSE (10 * VMI_MILLISECOND)
#define REDIAL_PAUSE_MAX (500 * VMI_MILLISECOND)

typedef enum promise { ON_OUR_SUBNET, ELSEWHERE, OUR_OWN, PROMISES } promise;

static bool is_neighbour(const cp_context *context, int rank)
{
    for (int i = 0; i < context->neighbour_count; i++)
        if (context->neighbours[i] == rank)
            return true;
    return false;
}

/* An address that this host has too, like a container bridge's, cannot lead to another host. */
static promise promise_of(const vmi_transport *self, const vmi_address *address, bool neighbour)
{
    promise found = ELSEWHERE;
    for (int i = 0; i < self->interface_count; i++) {
        const vmi_interface *own = &self->interfaces[i];
        if (!neighbour && IN6_ARE_ADDR_EQUAL(&own->subnet.ip, &address->ip))
            return OUR_OWN;
        if (own->chosen && vmi_subnet_holds(&own->subnet, &address->ip))
            found = ON_OUR_SUBNET;
    }
    return found;
}

static const char *error_text(int error, char *buffer, size_t size)
{
    switch (error) {
    case ELOOP:
        return "this host's own address";
    case EPROTO:
        return "not that rank";
    case ECONNRESET:
        return "hung up in the handshake";
    case ETIMEDOUT:
        return "no answer in time";
    case ETIME:
        return "accepted, but silent for vmi_answer_timeout";
    default:
        return strerror_r(error, buffer, size);
    }
}

static void give_up(vmi_peer *peer)
{
    char tried[VMI_ADDRESSES_MAX * 128] = "";
    for (int i = 0; i < peer->candidate_count; i++) {
        const vmi_candidate *candidate = &peer->candidates[i];
        char address[VMI_ADDRESS_TEXT_MAX], buffer[64];
        const size_t used = strlen(tried);
        snprintf(tried + used, sizeof tried - used, "%s%s (%s)", i ? ", " : "",
                 vmi_address_text(&candidate->address, address), error_text(candidate->error, buffer, sizeof buffer));
    }
    vmi_peer_end(peer, VMI_ERROR, "cannot connect to it at %s", tried);
}

/* Only the pauses count against the timeout, so that this rank may compute meanwhile. */
static void redial_later(const vmi_transport *self, vmi_candidate *candidate)
{
    const int64_t left = self->connection_timeout - candidate->paused;
    const int64_t pause = MIN(MIN(REDIAL_PAUSE + candidate->paused, REDIAL_PAUSE_MAX), left);
    candidate->paused += pause;
    if (pause)
        candidate->due = vmi_after(self, pause);
}

static void note_failure(vmi_transport *self, vmi_candidate *candidate, int error)
{
    candidate->error = error;
    if (vmi_is_shortage(error) && self->stranger_count)
        vmi_attempt_fail(self, TAILQ_FIRST(&self->strangers), error);
    /* A rank hangs up on a socket that it did not pick, was slow to prove itself, or was crowded out. */
    if (error == ECONNRESET || vmi_is_shortage(error))
        redial_later(self, candidate);
}

static int start(vmi_peer *peer, vmi_candidate *candidate)
{
    vmi_sockaddr name;
    const socklen_t size = vmi_to_sockaddr(&candidate->address, &name);
    const int descriptor = vmi_socket_for(&candidate->address);
    if (descriptor < 0)
        return errno;
    peer->transport->stats[VMI_STAT_dials]++;
    if (connect(descriptor, &name.any, size) == 0 || errno == EINPROGRESS)
        return vmi_attempt_start(peer->transport, descriptor, peer, candidate) ? 0 : errno;
    const int error = errno;
    close(descriptor);
    return error;
}

/* Dials what is due. With nothing under way, an untried address is due at once. */
static void proceed(vmi_peer *peer)
{
    vmi_transport *self = peer->transport;
    const int64_t now = self->services->now();
    int64_t next = INT64_MAX;
    for (int i = 0; i < peer->candidate_count; i++) {
        vmi_candidate *candidate = &peer->candidates[i];
        if (candidate->due <= now ||
            (!candidate->error && candidate->due != INT64_MAX && TAILQ_EMPTY(&peer->attempts))) {
            candidate->due = INT64_MAX;
            note_failure(self, candidate, start(peer, candidate));
        }
        next = MIN(next, candidate->due);
    }
    if (next == INT64_MAX && TAILQ_EMPTY(&peer->attempts))
        give_up(peer);
    else
        vmi_wake_at(self, next);
}

cp_status vmi_dial(vmi_peer *peer, const void *address, size_t size)
{
    vmi_transport *self = peer->transport;
    vmi_address addresses[VMI_ADDRESSES_MAX];
    const size_t count = size / sizeof *addresses;
    if (!count || size % sizeof *addresses || size > sizeof addresses)
        return self->services->fail(CP_ERR_PEER, "its address is malformed");
    memcpy(addresses, address, size);
    peer->candidates = calloc(count, sizeof *peer->candidates);
    if (!peer->candidates)
        return self->services->fail(CP_ERR_MEMORY, "out of memory for a peer's addresses");
    const bool neighbour = is_neighbour(self->context, peer->rank);
    for (promise wanted = 0; wanted < PROMISES; wanted++)
        for (size_t i = 0; i < count; i++) {
            if (promise_of(self, &addresses[i], neighbour) != wanted)
                continue;
            const int64_t due = wanted == OUR_OWN ? INT64_MAX : vmi_after(self, peer->candidate_count * STAGGER);
            peer->candidates[peer->candidate_count++] =
                (vmi_candidate){.address = addresses[i], .due = due, .error = wanted == OUR_OWN ? ELOOP : 0};
        }
    peer->state = VMI_CONNECTING;
    if (vmi_handshake_is_decided(peer))
        vmi_dial_hold(peer);
    proceed(peer);
    return CP_OK;
}

void vmi_dial_hold(vmi_peer *peer)
{
    for (int i = 0; i < peer->candidate_count; i++)
        peer->candidates[i] = (vmi_candidate){peer->candidates[i].address, .due = INT64_MAX, .error = ECONNRESET};
}

void vmi_dial_failed(vmi_peer *peer, vmi_candidate *candidate, int error, bool overdue)
{
    if (candidate) {
        if (overdue)
            candidate->paused = 0;
        note_failure(peer->transport, candidate, error);
    }
    if (peer->candidates)
        proceed(peer);
    else if (peer->state == VMI_CONNECTING && TAILQ_EMPTY(&peer->attempts))
        peer->state = VMI_DISCONNECTED;
}

void vmi_dial_stop(vmi_peer *peer)
{
    vmi_attempts_cancel(peer);
    free(peer->candidates);
    peer->candidates = nullptr;
    peer->candidate_count = 0;
}

static bool has_passed(vmi_transport *self, int64_t deadline)
{
    if (deadline > self->now)
        vmi_wake_at(self, deadline);
    return deadline <= self->now;
}

/* Returns 0, or the errno for which the attempt is to be dropped. */
static int check_deadlines(vmi_transport *self, const vmi_attempt *attempt)
{
    const int descriptor = attempt->socket.descriptor;
    const bool overdue = has_passed(self, attempt->deadline);
    if (!attempt->candidate)
        return overdue ? ETIMEDOUT : 0;
    vmi_sockaddr name;
    if (overdue && getpeername(descriptor, &name.any, &(socklen_t){sizeof name}) != 0) {
        int error = 0;
        getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        return error == EPIPE ? ECONNRESET : error ? error : ETIMEDOUT;
    }
    /* The host has answered. What listens there is either a rank that computes or a stranger, and they look alike. */
    return attempt->said.step == 1 && !attempt->sending && has_passed(self, attempt->answer_deadline) ? ETIME : 0;
}

void vmi_dial_check_timers(vmi_transport *self)
{
    vmi_peer *peer;
    LIST_FOREACH (peer, &self->peers, node) {
        for (vmi_attempt *attempt = TAILQ_FIRST(&peer->attempts); attempt;) {
            const int error = check_deadlines(self, attempt);
            if (error)
                vmi_attempt_fail(self, attempt, error);
            attempt = error ? TAILQ_FIRST(&peer->attempts) : TAILQ_NEXT(attempt, node);
        }
        if (peer->candidates)
            proceed(peer);
    }
}
