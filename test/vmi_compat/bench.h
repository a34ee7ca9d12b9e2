/* Transports of vmi_compat in one process, on loopback, with a core that only records, a clock that can jump, and
 * sockets that can be made to move a few bytes at a time. */
#ifndef TEST_VMI_BENCH_H
#define TEST_VMI_BENCH_H

#include "../../components/vmi_compat/vmi.h"
#include "../harness/tap.h"

enum { BENCH_RANKS = 3 };

typedef struct station {
    cp_context context; /* May be changed before station_open. */
    cp_params *params;
    vmi_transport *transport; /* NULL while closed. */
    bool away;                /* run_until makes no progress on it. */
    size_t frames, bytes;     /* Delivered. */
    uint32_t digest;          /* Of those bytes. */
    char failure[512];
} station;

extern station stations[BENCH_RANKS];
extern tap_generator dice;

/* The most bytes that one call moves, drawn anew each time; 0 for no limit. */
extern size_t bytes_at_once;

/* The first bytes that were sent since bench_reset. */
extern unsigned char recording[4096];
extern size_t recorded;

/* Closes what is open, and starts afresh. */
void bench_reset(void);

/* `setting` may be NULL. */
cp_status station_open(int rank, const char *setting);
void station_close(int rank);

/* Connects to the rank `to` at the address of the station `at`. */
vmi_peer *link_to(int from, int to, int at);

/* -1 before the first contact. */
int state_of(int rank, int peer);

uint32_t digest_of(uint32_t so_far, const void *bytes, size_t size);
void skip_time(int64_t nanoseconds);

/* Makes progress on one station, drawn at random. Fails once a case has hung. */
void step(void);
#define RUN_UNTIL(condition)                                                                                           \
    while (!(condition))                                                                                               \
    step()

/* Makes progress until nothing more happens. */
void settle(void);

#endif
