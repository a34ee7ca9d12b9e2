/* Turning a socket into a pair's connection. Each end proves its job and rank by signing both ends' fresh nonces with
 * the job's key. A pair may have several sockets at this stage, from both sides, and its lower rank picks one. */
#include "vmi.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

static void compute_proof(const vmi_transport *self, const vmi_greeting *greeting, uint64_t proof[2])
{
    for (size_t half = 0; half < 2; half++)
        proof[half] =
            vmi_siphash(self->context->key + half * CP_JOB_KEY_SIZE / 2, greeting, offsetof(vmi_greeting, proof));
}

static bool is_last(const vmi_greeting *greeting)
{
    return greeting->step == 4;
}

static bool is_on_picked_socket(const vmi_greeting *greeting)
{
    return is_last(greeting) || (greeting->step == 3 && greeting->dialler < greeting->listener);
}

static void unlist(vmi_transport *self, vmi_attempt *attempt)
{
    TAILQ_REMOVE(attempt->peer ? &attempt->peer->attempts : &self->strangers, attempt, node);
    self->stranger_count -= !attempt->peer;
}

static void spend(vmi_transport *self, vmi_attempt *attempt)
{
    unlist(self, attempt);
    vmi_socket_close(self, &attempt->socket);
    TAILQ_INSERT_TAIL(&self->spent, attempt, node);
    self->attempt_count--;
}

void vmi_attempt_fail(vmi_transport *self, vmi_attempt *attempt, int error)
{
    spend(self, attempt);
    if (attempt->peer)
        vmi_dial_failed(attempt->peer, attempt->candidate, error, self->services->now() >= attempt->deadline);
    else
        self->stats[VMI_STAT_strangers_dropped]++;
}

static void cancel_all_but(vmi_peer *peer, const vmi_attempt *kept)
{
    for (vmi_attempt *attempt = TAILQ_FIRST(&peer->attempts), *next; attempt; attempt = next) {
        next = TAILQ_NEXT(attempt, node);
        if (attempt != kept)
            spend(peer->transport, attempt);
    }
}

void vmi_attempts_cancel(vmi_peer *peer)
{
    cancel_all_but(peer, nullptr);
}

void vmi_attempts_free_spent(vmi_transport *self)
{
    for (vmi_attempt *attempt = TAILQ_FIRST(&self->spent), *next; attempt; attempt = next) {
        next = TAILQ_NEXT(attempt, node);
        free(attempt);
    }
    TAILQ_INIT(&self->spent);
}

static void succeed(vmi_transport *self, vmi_attempt *attempt)
{
    const int descriptor = attempt->socket.descriptor;
    vmi_socket_watch(self, &attempt->socket, 0);
    attempt->socket.descriptor = -1;
    vmi_peer_adopt(attempt->peer, descriptor);
}

/* Signs `said` and starts to send it. Returns 0 or an errno. */
static int speak(const vmi_transport *self, vmi_attempt *attempt)
{
    vmi_greeting *said = &attempt->said;
    if (said->step <= 2 && getentropy(said->nonces[said->step - 1], sizeof said->nonces[0]) != 0)
        return errno;
    compute_proof(self, said, said->proof);
    attempt->sending = true;
    attempt->moved = 0;
    return 0;
}

static bool is_genuine(const vmi_transport *self, const vmi_attempt *attempt)
{
    const vmi_greeting *heard = &attempt->heard, *said = &attempt->said;
    const cp_context *context = self->context;
    uint64_t proof[2];
    compute_proof(self, heard, proof);
    if (((proof[0] ^ heard->proof[0]) | (proof[1] ^ heard->proof[1])) || heard->magic != VMI_MAGIC ||
        heard->device != context->public_id || heard->step != said->step + 1)
        return false;
    if (heard->step == 1)
        return heard->listener == context->rank && heard->dialler >= 0 && heard->dialler < context->size &&
               heard->dialler != context->rank;
    const size_t nonces_known = heard->step == 2 ? sizeof said->nonces[0] : sizeof said->nonces;
    return heard->dialler == said->dialler && heard->listener == said->listener &&
           memcmp(heard->nonces, said->nonces, nonces_known) == 0;
}

bool vmi_handshake_is_decided(const vmi_peer *peer)
{
    const vmi_attempt *first = TAILQ_FIRST(&peer->attempts);
    return peer->state == VMI_CONNECTED || (first && is_on_picked_socket(&first->said));
}

/* A first greeting may be a recording, so those that go no further are bounded too, and keep their deadline. */
static int introduce(vmi_transport *self, vmi_attempt *attempt)
{
    vmi_peer *peer = vmi_peer_meet(self, attempt->heard.dialler);
    if (!peer || vmi_handshake_is_decided(peer))
        return peer ? EISCONN : ENOMEM;
    int accepted = 0;
    vmi_attempt *other, *oldest = nullptr;
    TAILQ_FOREACH(other, &peer->attempts, node)
    if (!other->candidate && !accepted++)
        oldest = other;
    if (accepted >= VMI_ADDRESSES_MAX)
        spend(self, oldest);
    unlist(self, attempt);
    attempt->peer = peer;
    TAILQ_INSERT_TAIL(&peer->attempts, attempt, node);
    if (!peer->ended)
        peer->state = VMI_CONNECTING;
    return 0;
}

static int answer(vmi_transport *self, vmi_attempt *attempt)
{
    if (!is_genuine(self, attempt))
        return EPROTO;
    const int error = attempt->peer ? 0 : introduce(self, attempt);
    if (error)
        return error;
    vmi_peer *peer = attempt->peer;
    if (attempt->heard.refused) {
        vmi_peer_end(peer, VMI_ERROR, "it has given this rank up");
        return 0;
    }
    if (is_last(&attempt->heard)) {
        succeed(self, attempt);
        return 0;
    }
    attempt->said = attempt->heard;
    attempt->said.step++;
    attempt->said.refused = peer->ended;
    if (is_on_picked_socket(&attempt->said)) {
        cancel_all_but(peer, attempt);
        vmi_dial_hold(peer);
    }
    return speak(self, attempt);
}

/* Moves bytes of one greeting, and never any that follow it. Returns 0 or an errno. */
static int take_step(vmi_transport *self, vmi_attempt *attempt)
{
    const int descriptor = attempt->socket.descriptor;
    const size_t left = sizeof(vmi_greeting) - attempt->moved;
    const ssize_t moved = attempt->sending
                              ? send(descriptor, (char *)&attempt->said + attempt->moved, left, MSG_NOSIGNAL)
                              : recv(descriptor, (char *)&attempt->heard + attempt->moved, left, 0);
    if (moved <= 0)
        return !moved || errno == EPIPE ? ECONNRESET : errno;
    attempt->moved += (size_t)moved;
    if ((size_t)moved < left)
        return 0;
    if (!attempt->sending)
        return answer(self, attempt);
    attempt->sending = false;
    attempt->moved = 0;
    attempt->answer_deadline = vmi_after(self, self->answer_timeout);
    vmi_wake_at(self, attempt->answer_deadline);
    if (attempt->said.refused)
        return ECANCELED;
    if (is_last(&attempt->said))
        succeed(self, attempt);
    return 0;
}

static void advance(vmi_transport *self, vmi_socket *socket, uint32_t)
{
    vmi_attempt *attempt = VMI_CONTAINER(socket, vmi_attempt, socket);
    int error = 0;
    while (!error && socket->descriptor >= 0)
        error = take_step(self, attempt);
    if (error == EAGAIN)
        error = vmi_socket_watch(self, socket, attempt->sending ? EPOLLOUT : EPOLLIN) ? 0 : errno;
    if (error)
        vmi_attempt_fail(self, attempt, error);
}

bool vmi_attempt_start(vmi_transport *self, int descriptor, vmi_peer *peer, vmi_candidate *candidate)
{
    self->services->keep_from_children(descriptor);
    vmi_attempt *attempt = malloc(sizeof *attempt);
    int error = attempt && vmi_socket_tune(self, descriptor) ? 0 : errno;
    if (attempt)
        *attempt = (vmi_attempt){.socket = {.descriptor = descriptor, .ready = advance},
                                 .peer = peer,
                                 .candidate = candidate,
                                 .deadline = vmi_after(self, self->connection_timeout)};
    if (attempt && !error && peer) {
        attempt->said = (vmi_greeting){.magic = VMI_MAGIC,
                                       .device = self->context->public_id,
                                       .dialler = self->context->rank,
                                       .listener = peer->rank,
                                       .step = 1};
        error = speak(self, attempt);
    }
    if (!attempt || error || !vmi_socket_watch(self, &attempt->socket, peer ? EPOLLOUT : EPOLLIN)) {
        error = error ? error : errno;
        free(attempt);
        close(descriptor);
        errno = error;
        return false;
    }
    TAILQ_INSERT_TAIL(peer ? &peer->attempts : &self->strangers, attempt, node);
    self->stranger_count += !peer;
    self->attempt_count++;
    vmi_wake_at(self, MIN(attempt->deadline, self->next_silence_check));
    if (!peer)
        advance(self, &attempt->socket, 0);
    return true;
}
