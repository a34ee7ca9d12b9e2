/* The core's counters. docs/statistics.md says what each one counts. */
#ifndef CP_DEVICE_STATS_H
#define CP_DEVICE_STATS_H

#include <commparams/prepared.h>

/* clang-format off */
#define CP_STATS(X) \
    X(messages_dropped) X(frames_refused) X(frames_reordered) X(frames_in_flight_peak) \
    X(sends_with_request) X(sends_fragmented) X(sends_rendezvous) X(sends_streamed) X(sends_expedited) \
    X(rendezvous_waits) X(records_held) X(held_bytes) X(messages_kept) X(tags_unexpected) X(tags_ahead) \
    X(backlog_entries) X(backlog_bytes_peak) X(outstanding_peak) X(credit_returns) X(credit_growth) \
    X(borrowed_headers) X(borrowed_heap) X(borrowed_data) X(borrowed_packets) X(borrowed_frames) X(borrowed_puts) \
    X(pbuf_buffers) X(pbuf_chunks) X(pbuf_takes) X(mmp_takes) X(hbuf_takes) \
    X(rma_emulated) X(rma_transfers) X(rma_native) X(rma_visits) X(rma_served) X(rma_refused) \
    X(registrations) X(reg_cache_hits) X(reg_cache_evictions) X(locks_direct) X(locks_requested) X(locks_joined) \
    X(barrier_rounds) X(barrier_marks) X(polls) X(yields) X(sleeps) X(peers_touched) X(peers_failed)

/* Kept for each peer. The device's figure is their sum. */
#define CP_PEER_STATS(X) \
    X(messages_sent) X(bytes_sent) X(messages_handled) X(bytes_handled) \
    X(frames_sent) X(frames_received) X(batches) X(retries)
/* clang-format on */

#define CP_STAT_FIELD(name) uint64_t name;
typedef struct cp_stats {
    CP_STATS(CP_STAT_FIELD)
} cp_stats;

typedef struct cp_peer_counts {
    CP_PEER_STATS(CP_STAT_FIELD)
    uint64_t strategies[CP_STRATEGIES];
} cp_peer_counts;
#undef CP_STAT_FIELD

static inline void cp_stat_raise(uint64_t *peak, uint64_t value)
{
    if (value > *peak)
        *peak = value;
}

#endif
