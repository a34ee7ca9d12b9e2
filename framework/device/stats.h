/* The core's counters. docs/statistics.md says what each one counts. */
#ifndef CP_DEVICE_STATS_H
#define CP_DEVICE_STATS_H

#include <stdint.h>

/* clang-format off */
#define CP_STATS(X) \
    X(messages_sent) X(messages_handled) X(messages_dropped) \
    X(frames_sent) X(frames_received) X(frames_refused) X(frames_reordered) X(frames_in_flight_peak) \
    X(sends_fragmented) X(sends_rendezvous) X(sends_streamed) X(rendezvous_waits) X(records_held) \
    X(backlog_entries) X(backlog_bytes_peak) X(retries) X(credit_returns) X(credit_growth) \
    X(rma_emulated) X(rma_transfers) X(rma_native) X(rma_served) X(rma_refused) \
    X(registrations) X(reg_cache_hits) X(reg_cache_evictions) X(locks_direct) X(locks_requested) X(locks_joined) \
    X(barrier_rounds) X(polls) X(yields) X(sleeps) X(peers_touched) X(peers_failed)
/* clang-format on */

typedef struct cp_stats {
#define CP_STAT_FIELD(name) uint64_t name;
    CP_STATS(CP_STAT_FIELD)
#undef CP_STAT_FIELD
} cp_stats;

static inline void cp_stat_raise(uint64_t *peak, uint64_t value)
{
    if (value > *peak)
        *peak = value;
}

#endif
