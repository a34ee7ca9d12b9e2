/* The threads suite: threads of rank 0 stream 8-byte messages through one device, and rank 1 handles them. */
#include "bench.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { DATA, THREADS_MAX = 8, MESSAGES = 1 << 23 };

static cp_endpoint *endpoint;
static uint64_t arrived;

static void on_data(const cp_message *message, void *buffer)
{
    memcpy(buffer, message->payload, message->size);
    arrived++;
}

static bool all_have_arrived(void *)
{
    return arrived == MESSAGES;
}

static void *send_share(void *threads)
{
    for (int left = MESSAGES / *(const int *)threads; left > 0; left--)
        bench_check(cp_am_send(endpoint, bench.peer, DATA, bench.outgoing, 8, left % BENCH_BURST == 1 ? 0 : CP_MORE));
    return nullptr;
}

static void stream(const char *row, const char *description, unsigned flags, int threads)
{
    cp_device *device;
    bench_prepare(8);
    bench_check(cp_device_open(bench.job, &(cp_device_options){CP_STRUCT(cp_device_options), .flags = flags}, &device));
    endpoint = bench_first_endpoint(device);
    arrived = 0;
    bench_check(cp_am_register(endpoint, DATA, on_data, bench.incoming));
    bench_check(cp_barrier(device));
    const double began = sweep_now();
    pthread_t senders[THREADS_MAX];
    const int started = bench.rank == 0 ? threads : 0;
    for (int i = 0; i < started; i++)
        if (pthread_create(&senders[i], nullptr, send_share, &threads) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    for (int i = 0; i < started; i++)
        pthread_join(senders[i], nullptr);
    if (bench.rank == 1)
        bench_check(cp_wait_until(device, all_have_arrived, nullptr, CP_FOREVER));
    bench_check(cp_barrier(device));
    const double seconds = sweep_now() - began;
    if (bench.rank == 1)
        bench_verify(row, 8);
    bench_report_rate(row, description, seconds / MESSAGES);
    bench_check(cp_device_close(device));
}

void bench_threads(void)
{
    stream("unlocked_rate_8B", "a stream on a single-threaded device", CP_DEVICE_SINGLE_THREADED, 1);
    stream("locked_rate_8B", "the same on a thread-safe device", 0, 1);
    stream("threads_rate_8B", "the same from 8 threads", 0, THREADS_MAX);
}
