/* How fast a lane is, and the advice that follows. It depends on the processor, and on whether the two ranks share a
 * cache, which a scheduler or hypervisor may change at any time. */
#include "shm.h"

enum {
    /* A line takes longer than this to come only from a core that shares no cache with this one. */
    FAR_NANOSECONDS = 70,
    /* A lane is slow if this many frames running were written at less than about the kernel's speed of copying. */
    SLOW_FRAMES = 4,
    SLOW_BYTES_PER_NANOSECOND = 11,
    SLOW_RENDEZVOUS_MIN = 24 << 10,
    FRAMES_BETWEEN_TIMINGS = 32
};

/* A slow lane carries few large frames, so it is tried again after this time. */
#define SLOW_TIME (50 * SHM_MILLISECOND)

void shm_pace_end_old_verdicts(shm_transport *transport)
{
    for (shm_link *link = transport->laned; link; link = link->next_laned)
        if (shm_pace_is_slow(link) && transport->context->services->now() > link->pace.slow_until) {
            link->pace.slow_until = 0;
            link->base.rendezvous_min = SHM_RENDEZVOUS_MIN;
        }
}

static bool is_far(const shm_link *link)
{
    return __builtin_popcount(link->pace.far_readings) > 4;
}

void shm_pace_note_reading(shm_link *link, int64_t took)
{
    link->pace.far_readings = (uint8_t)(link->pace.far_readings << 1 | (took > FAR_NANOSECONDS));
    link->base.gather_min = is_far(link) ? SHM_GATHER_MIN_FAR : SHM_GATHER_MIN_NEAR;
}

void shm_pace_begin_frame(shm_link *link)
{
    shm_pace *pace = &link->pace;
    const bool is_timed = !shm_pace_is_slow(link) && is_far(link) && !link->transport->context->thronged &&
                          link->transport->staging != SHM_STAGING_ALWAYS &&
                          (pace->slow_frames || ++pace->frames % FRAMES_BETWEEN_TIMINGS == 0);
    pace->began = is_timed ? link->transport->context->services->now() : 0;
}

void shm_pace_end_frame(shm_link *link, size_t size)
{
    shm_pace *pace = &link->pace;
    if (!pace->began)
        return;
    const int64_t now = link->transport->context->services->now();
    pace->slow_frames = (now - pace->began) * SLOW_BYTES_PER_NANOSECOND > (int64_t)size ? pace->slow_frames + 1 : 0;
    if (pace->slow_frames < SLOW_FRAMES)
        return;
    pace->slow_frames = 1;
    if (!shm_may_cross(link, false))
        return;
    link->transport->stats[SHM_STAT_found_slow]++;
    pace->slow_until = now + SLOW_TIME;
    link->base.rendezvous_min = SLOW_RENDEZVOUS_MIN;
}

/* A look for an answer that comes too early takes the line from its writer, and so delays the answer. The first look
 * therefore waits, for as long as lets about four in five succeed. A caller that does not poll again at once has better
 * uses for that time. */
enum { PARTS_OF_TURN = 4, TURNS_MAX = 1024, MISSES_BETWEEN_TIMINGS = 16, SPINNING_NANOSECONDS = 300 };

void shm_pace_before_look(shm_transport *transport)
{
    if (transport->look == SHM_LOOK_FIRST) {
        for (unsigned turns = transport->look_delay / PARTS_OF_TURN; turns; turns--)
            __asm__ volatile("");
        /* Counted as a success beforehand, so that an answer is handled the sooner. */
        transport->look_delay -= transport->look_delay != 0;
    } else if (transport->context->services->now() - transport->missed_at > SPINNING_NANOSECONDS) {
        transport->look_delay -= transport->look_delay / 8;
    }
    transport->look = SHM_LOOK_PLAIN;
}

void shm_pace_note_miss(shm_transport *transport)
{
    transport->look_delay = (unsigned)shm_min(transport->look_delay + 1 + PARTS_OF_TURN, TURNS_MAX * PARTS_OF_TURN);
    if (++transport->looks_missed % MISSES_BETWEEN_TIMINGS == 0) {
        transport->missed_at = transport->context->services->now();
        transport->look = SHM_LOOK_SECOND;
    }
}
