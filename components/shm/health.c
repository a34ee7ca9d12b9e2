/* Noticing members that have died or dropped their link. */
#include "shm.h"

#include <time.h>

#define CHECK_INTERVAL (250 * SHM_MILLISECOND)

/* Reading even the coarse clock doubles the cost of an idle poll, so polls that come fast skip it. */
enum { UNCLOCKED_POLLS = 15 };

int64_t shm_coarse_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 * SHM_MILLISECOND + now.tv_nsec;
}

/* What a member sent before it went is delivered first. No ring or lane holds more than this many polls take,
 * provided that none stops at the end of a wait. */
static void deliver_last_frames(shm_transport *transport)
{
    const shm_geometry *geometry = &transport->geometry;
    const size_t frames_max = geometry->slot_count + geometry->lane_size / 16;
    size_t polls = 0;
    transport->takes_last_frames = true;
    while (polls < frames_max / transport->max_polls + 2 && shm_ring_poll(transport) + shm_lanes_poll(transport))
        polls++;
    transport->takes_last_frames = false;
}

bool shm_member_has_cut(const shm_transport *transport, unsigned member)
{
    return atomic_load_explicit(&transport->mailbox->cut[member / 64], memory_order_acquire) >> member % 64 & 1;
}

int shm_check_health(shm_transport *transport)
{
    const cp_context *context = transport->context;
    const int64_t now = shm_coarse_now();
    transport->polls_until_check = now == transport->last_clock ? UNCLOCKED_POLLS : 0;
    if (SHM_UNLIKELY(now != transport->last_clock))
        shm_pace_end_old_verdicts(transport);
    transport->last_clock = now;
    if (SHM_LIKELY(now < transport->next_health_check))
        return 0;
    transport->next_health_check = now + CHECK_INTERVAL;
    int work = 0;
    for (unsigned index = 0; index < (unsigned)context->neighbour_count; index++) {
        shm_member *member = &transport->members[index];
        if (index == transport->me || member->dead)
            continue;
        pid_t pid;
        member->dead = !shm_member_is_alive(transport, index, &pid);
        const bool cut = shm_member_has_cut(transport, index);
        if (member->reported || !(member->dead || cut))
            continue;
        member->reported = true;
        deliver_last_frames(transport);
        context->services->peer_failed(context, context->neighbours[index],
                                       cut ? "it has closed its link" : "its process has ended");
        work++;
    }
    return work;
}
