/* The tag suite: the latency and rate rows of the msg suite, by tagged send and receive. */
#include "bench.h"

#include <commparams/tag.h>

enum { PING, STREAM, ACKNOWLEDGEMENT };

static cp_completion *received;
static uint64_t awaited;

static void send_to_peer(uint64_t tag, size_t size, unsigned flags)
{
    bench_check(cp_tag_send(bench.endpoint, bench.peer, tag, bench.outgoing, size, flags));
}

static void receive_from_peer(uint64_t tag, size_t size)
{
    bench_check(cp_tag_receive(bench.endpoint, bench.peer, tag, bench.incoming, size, nullptr, CP_FOREVER));
}

static void round_trip(size_t size)
{
    if (bench.rank == 0)
        send_to_peer(PING, size, 0);
    receive_from_peer(PING, size);
    if (bench.rank == 1)
        send_to_peer(PING, size, 0);
}

static void burst(size_t size)
{
    if (bench.rank == 0) {
        for (int left = BENCH_BURST; left > 0; left--)
            send_to_peer(STREAM, size, left > 1 ? CP_MORE : 0);
        receive_from_peer(ACKNOWLEDGEMENT, 0);
        return;
    }
    for (int posted = 0; posted < BENCH_BURST; posted++)
        bench_check(cp_tag_post_receive(bench.endpoint, bench.peer, STREAM, bench.incoming, size, received, nullptr));
    awaited += BENCH_BURST;
    bench_check(cp_counter_wait(received, awaited, CP_FOREVER));
    send_to_peer(ACKNOWLEDGEMENT, 0, 0);
}

void bench_tags(void)
{
    bench_check(cp_counter_create(bench.device, &received));
    awaited = 0;

    bench_prepare(8);
    double seconds = bench_measure(round_trip, 8) / 2;
    bench_verify("tag_lat_8B", 8);
    bench_report_time("tag_lat_8B", "one-way latency, 8 bytes, tagged", seconds);

    bench_prepare(8);
    seconds = bench_measure(burst, 8) / BENCH_BURST;
    if (bench.rank == 1)
        bench_verify("tag_rate_8B", 8);
    bench_report_rate("tag_rate_8B", "messages a second, 8 bytes, tagged", seconds);

    bench_check(cp_completion_destroy(received));
}
