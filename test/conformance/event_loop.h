/* Ranks 0 and 1 answer each other from epoll loops of their own, after random gaps. */
#ifndef CONFORMANCE_EVENT_LOOP_H
#define CONFORMANCE_EVENT_LOOP_H

#include "fixture.h"

/* Makes that many round trips on here.device. Collective.
 *
 * Where a component bounds its sleeps, the device's timer hides a lost wake-up. With `witnessed`, a sender therefore
 * says through a pipe when each send began and ended, and by then the descriptor must be readable. That suits only a
 * component that wakes its peer inside the send. */
void exchange_in_event_loops(uint64_t exchanges, bool witnessed);

/* Whether the descriptor is readable, or becomes so in that time. */
bool is_readable(int descriptor, int milliseconds);

#endif
