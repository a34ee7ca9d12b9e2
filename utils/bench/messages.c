/* The msg suite: active messages between two ranks, from one's heap buffer into the other's. */
#include "bench.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { COPIED, PLACED };

/* Up to this size, copying in the handler costs less than being asked for a buffer. */
#define COPIED_MAX 1024

static uint64_t arrived, awaited;
static cp_completion *sends_ended;
static uint64_t sends_posted;

static void on_copied(const cp_message *message, void *buffer)
{
    memcpy(buffer, message->payload, message->size);
    arrived++;
}

static void *place(const cp_message *, void *buffer)
{
    return buffer;
}

static void on_placed(const cp_message *message, void *)
{
    arrived += message->status == CP_OK;
}

static bool have_arrived(void *)
{
    return arrived >= awaited;
}

static void receive(unsigned count)
{
    awaited += count;
    bench_check(cp_wait_until(bench.device, have_arrived, nullptr, CP_FOREVER));
}

static void send_to_peer(size_t size, unsigned flags)
{
    const unsigned handler = size <= COPIED_MAX ? COPIED : PLACED;
    bench_check(cp_am_send(bench.endpoint, bench.peer, handler, bench.outgoing, size, flags));
}

static void round_trip(size_t size)
{
    if (bench.rank == 0)
        send_to_peer(size, 0);
    receive(1);
    if (bench.rank == 1)
        send_to_peer(size, 0);
}

/* Both sides touch every byte, so the time includes moving the data into the cache of the core that uses it. */
static void used_round_trip(size_t size)
{
    static unsigned char value;
    value++;
    for (int sender = 0; sender < 2; sender++) {
        if (bench.rank == sender) {
            memset(bench.outgoing, value, size);
            send_to_peer(size, 0);
            continue;
        }
        receive(1);
        if (bench.incoming[0] != value || memcmp(bench.incoming, bench.incoming + 1, size - 1) != 0)
            errx(EXIT_FAILURE, "a message of %zu bytes reached rank %d wrong", size, bench.rank);
    }
}

static void acknowledge_burst(void)
{
    receive(BENCH_BURST);
    send_to_peer(0, 0);
}

static void sent_burst(size_t size)
{
    if (bench.rank == 1) {
        acknowledge_burst();
        return;
    }
    for (int left = BENCH_BURST; left > 1; left--)
        send_to_peer(size, CP_MORE);
    send_to_peer(size, 0);
    receive(1);
}

/* cp_am_send would wait for each large payload to be taken; a completion lets the transfers overlap. */
static void posted_burst(size_t size)
{
    if (bench.rank == 1) {
        acknowledge_burst();
        return;
    }
    cp_am am = {CP_STRUCT(cp_am),          .rank = bench.peer, .handler = PLACED,
                .payload = bench.outgoing, .size = size,       .completion = sends_ended};
    for (int left = BENCH_BURST; left > 0; left--) {
        am.flags = left > 1 ? CP_MORE : 0;
        sends_posted += bench_check(cp_am_post(bench.endpoint, &am)) == CP_POSTED;
    }
    bench_check(cp_counter_wait(sends_ended, sends_posted, CP_FOREVER));
    receive(1);
}

static void latency(const char *row, const char *description, size_t size)
{
    bench_prepare(size);
    const double seconds = bench_measure(round_trip, size) / 2;
    bench_verify(row, size);
    bench_report_time(row, description, seconds);
}

/* Seconds for one message of a stream. */
static double stream(const char *row, bench_step_fn *burst, size_t size)
{
    bench_prepare(size);
    const double seconds = bench_measure(burst, size) / BENCH_BURST;
    if (bench.rank == 1)
        bench_verify(row, size);
    return seconds;
}

static void bandwidth(const char *row, const char *description, bench_step_fn *burst, size_t size)
{
    bench_report_bandwidth(row, description, stream(row, burst, size), size);
}

void bench_messages(void)
{
    bench_prepare(BENCH_SIZE_MAX);
    bench_check(cp_am_register(bench.endpoint, COPIED, on_copied, bench.incoming));
    bench_check(cp_am_register_placed(bench.endpoint, PLACED, place, on_placed, bench.incoming));
    bench_check(cp_counter_create(bench.device, &sends_ended));
    sends_posted = 0;

    latency("lat_8B", "one-way latency, 8 bytes", 8);
    latency("lat_1K", "one-way latency, 1 KiB", 1 << 10);
    latency("lat_64K", "one-way latency, 64 KiB", 64 << 10);
    bench_report_rate("rate_8B", "messages a second, 8 bytes", stream("rate_8B", sent_burst, 8));
    bandwidth("bw_4K", "bandwidth, 4 KiB", sent_burst, 4 << 10);
    bandwidth("bw_64K", "bandwidth, 64 KiB", posted_burst, 64 << 10);
    bandwidth("bw_4M", "bandwidth, 4 MiB", posted_burst, BENCH_SIZE_MAX);
    bench_report_time("used_256K", "write 256 KiB, send it, read it all",
                      bench_measure(used_round_trip, 256 << 10) / 2);

    bench_check(cp_completion_destroy(sends_ended));
}
