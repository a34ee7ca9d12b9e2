/* Sleeping and waking.
 *
 * A sender publishes a frame and then reads the receiver's sleep word with no fence between, so it can miss a receiver
 * that is just falling asleep. That costs time and never a message: the first sleep after the word is set is brief,
 * and the look that follows it sees the frame. Only a word that has stood for that long allows a long sleep.
 *
 * This assumes that a store is visible within FIRST_SLEEP. If one is not, or a doorbell is lost with its sender, the
 * frame waits for the next health check, past which no sleep lasts. test/models/sleep.pml checks both claims. */
#include "shm.h"

#include <errno.h>
#include <sys/socket.h>

#define FIRST_SLEEP SHM_MILLISECOND

enum { DOORBELLS_DRAINED_MAX = 64 };

void shm_ring_doorbell(shm_transport *transport, unsigned member)
{
    atomic_uint *sleep = &shm_mailbox_of(transport, member)->sleep;
    unsigned state = atomic_exchange(sleep, SHM_AWAKE);
    if (state == SHM_AWAKE)
        return;
    transport->stats[SHM_STAT_doorbells]++;
    /* If the kernel has no room for the datagram, leave the waking to the next sender. */
    if (!shm_socket_send(transport, member, &(shm_datagram){.fd = -1}) && errno != ECONNREFUSED)
        atomic_compare_exchange_strong(sleep, &(unsigned){SHM_AWAKE}, state);
}

void shm_wake_blocked_senders(shm_transport *transport)
{
    atomic_exchange(&transport->mailbox->room_wanted, 0);
    for (unsigned member = 0; member < (unsigned)transport->context->neighbour_count; member++)
        if (member != transport->me && !transport->members[member].dead &&
            atomic_load(&shm_mailbox_of(transport, member)->sleep) == SHM_ASLEEP_FOR_ROOM)
            shm_ring_doorbell(transport, member);
}

void shm_note_blocked(shm_link *link, size_t size)
{
    shm_transport *transport = link->transport;
    if (!link->refused_size) {
        link->next_blocked = transport->blocked;
        transport->blocked = link;
        transport->newly_blocked = true;
    }
    link->refused_size = size;
}

void shm_note_unblocked(shm_link *link)
{
    if (!link->refused_size)
        return;
    link->refused_size = 0;
    shm_link **place = &link->transport->blocked;
    while (*place != link)
        place = &(*place)->next_blocked;
    *place = link->next_blocked;
}

static bool has_work(shm_transport *transport)
{
    for (shm_link *link = transport->blocked; link; link = link->next_blocked)
        if (link->lane ? shm_lane_has_room(link, link->refused_size) : shm_ring_has_room(link, link->refused_size))
            return true;
    return shm_ring_has_work(transport) || shm_lanes_have_work(transport) || shm_transfers_have_work(transport);
}

int64_t shm_arm(cp_transport *base)
{
    shm_transport *transport = (shm_transport *)base;
    const shm_sleep state = transport->blocked ? SHM_ASLEEP_FOR_ROOM : SHM_ASLEEP;
    transport->armed = true;
    transport->polls_until_check = 0;
    const bool anew = atomic_exchange(&transport->mailbox->sleep, state) != state || transport->newly_blocked;
    transport->newly_blocked = false;
    for (const shm_link *link = transport->blocked; link; link = link->next_blocked)
        atomic_store(&link->mailbox->room_wanted, 1);
    atomic_thread_fence(memory_order_seq_cst);
    /* Not earlier: time that passed before the others could see those words must not count. */
    const int64_t now = transport->context->services->now();
    if (anew)
        transport->asleep_since = now;
    if (has_work(transport))
        return 0;
    if (now - transport->asleep_since < FIRST_SLEEP)
        return FIRST_SLEEP;
    const int64_t until_check = transport->next_health_check - shm_coarse_now();
    return until_check > FIRST_SLEEP ? until_check : FIRST_SLEEP;
}

bool shm_disarm(shm_transport *transport, bool found_work)
{
    if (found_work)
        atomic_store_explicit(&transport->mailbox->sleep, SHM_AWAKE, memory_order_relaxed);
    transport->armed = false;
    int doorbells = 0;
    while (doorbells < DOORBELLS_DRAINED_MAX && recv(transport->base.wait_fd, nullptr, 0, 0) >= 0)
        doorbells++;
    return doorbells > 0;
}
