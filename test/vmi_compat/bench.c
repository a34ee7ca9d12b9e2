#include "bench.h"

#include "message/message.h"
#include "plugin/children.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

station stations[BENCH_RANKS];
tap_generator dice;
size_t bytes_at_once;
unsigned char recording[4096];
size_t recorded;

static int64_t skipped, give_up_at;
static char last_failure[512];

/* ---- Sockets, through the linker's --wrap ---- */

ssize_t real_sendmsg(int socket, const struct msghdr *message, int flags) __asm__("__real_sendmsg");
ssize_t real_recvmsg(int socket, struct msghdr *message, int flags) __asm__("__real_recvmsg");
ssize_t real_recv(int socket, void *bytes, size_t size, int flags) __asm__("__real_recv");
/* The linker also turns a sanitizer's library to these, and so wants them exported. */
#pragma GCC visibility push(default)
ssize_t short_sendmsg(int socket, const struct msghdr *message, int flags) __asm__("__wrap_sendmsg");
ssize_t short_recvmsg(int socket, struct msghdr *message, int flags) __asm__("__wrap_recvmsg");
ssize_t short_send(int socket, const void *bytes, size_t size, int flags) __asm__("__wrap_send");
ssize_t short_recv(int socket, void *bytes, size_t size, int flags) __asm__("__wrap_recv");
#pragma GCC visibility pop

enum { VECTORS_MAX = 64 };

static size_t allowance(void)
{
    return bytes_at_once ? 1 + tap_random_below(&dice, bytes_at_once) : SIZE_MAX;
}

static struct msghdr shortened(const struct msghdr *message, struct iovec vectors[VECTORS_MAX])
{
    CHECK_COMPARE(message->msg_iovlen, <=, VECTORS_MAX);
    size_t left = allowance();
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        vectors[i] = (struct iovec){message->msg_iov[i].iov_base, MIN(message->msg_iov[i].iov_len, left)};
        left -= vectors[i].iov_len;
    }
    return (struct msghdr){.msg_iov = vectors, .msg_iovlen = message->msg_iovlen};
}

ssize_t short_sendmsg(int socket, const struct msghdr *message, int flags)
{
    struct iovec vectors[VECTORS_MAX];
    const struct msghdr part = shortened(message, vectors);
    return real_sendmsg(socket, &part, flags);
}

ssize_t short_recvmsg(int socket, struct msghdr *message, int flags)
{
    struct iovec vectors[VECTORS_MAX];
    struct msghdr part = shortened(message, vectors);
    return real_recvmsg(socket, &part, flags);
}

ssize_t short_send(int socket, const void *bytes, size_t size, int flags)
{
    const ssize_t sent = short_sendmsg(
        socket, &(struct msghdr){.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1}, flags);
    const size_t kept = sent > 0 ? MIN((size_t)sent, sizeof recording - recorded) : 0;
    memcpy(recording + recorded, bytes, kept);
    recorded += kept;
    return sent;
}

ssize_t short_recv(int socket, void *bytes, size_t size, int flags)
{
    const size_t most = allowance();
    return real_recv(socket, bytes, MIN(size, most), flags);
}

/* ---- The core ---- */

static station *station_of(const cp_context *context)
{
    return &stations[context->rank];
}

uint32_t digest_of(uint32_t so_far, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        so_far = so_far * 16777619 + ((const unsigned char *)bytes)[i] + 1;
    return so_far;
}

static void deliver(const cp_context *context, int source, const void *frame, size_t size)
{
    station *at = station_of(context);
    CHECK(source >= 0 && source < BENCH_RANKS && source != context->rank);
    CHECK(size && size <= CP_FRAME_MAX && size % 8 == 0 && (uintptr_t)frame % 8 == 0);
    at->frames++;
    at->bytes += size;
    at->digest = digest_of(at->digest, frame, size);
}

static void peer_failed(const cp_context *context, int rank, const char *reason)
{
    snprintf(station_of(context)->failure, sizeof stations->failure, "%d: %s", rank, reason);
}

TAP_PRINTF(2) static cp_status fail(cp_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_failure, sizeof last_failure, format, arguments);
    va_end(arguments);
    return status;
}

TAP_PRINTF(3) static void log_line(const cp_context *context, cp_log_level level, const char *format, ...)
{
    tap_note("rank %d logs at level %d: %s", context->rank, (int)level, format);
}

static int64_t real_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * VMI_SECOND + time.tv_nsec;
}

static int64_t now(void)
{
    return real_time() + skipped;
}

static int64_t param_number(const cp_context *context, const char *name)
{
    int64_t value;
    CHECK_OK(cp_params_get_number(station_of(context)->params, name, &value));
    return value;
}

static const char *param_text(const cp_context *context, const char *name)
{
    const char *value;
    CHECK_OK(cp_params_get_text(station_of(context)->params, name, &value));
    return value;
}

static int64_t lend_credit(const cp_context *, int, int64_t bytes)
{
    return bytes;
}

static const cp_services services = {.deliver = deliver,
                                     .keep_from_children = cp_keep_from_children,
                                     .peer_failed = peer_failed,
                                     .fail = fail,
                                     .log = log_line,
                                     .now = now,
                                     .param_number = param_number,
                                     .param_text = param_text,
                                     .checksum = digest_of,
                                     .census = cp_message_census,
                                     .lend_credit = lend_credit};

/* ---- Stations ---- */

void bench_reset(void)
{
    static const int everyone[BENCH_RANKS] = {0, 1, 2};
    bytes_at_once = 0;
    for (int rank = 0; rank < BENCH_RANKS; rank++)
        station_close(rank);
    cp_context context = {.services = &services,
                          .size = BENCH_RANKS,
                          .neighbours = everyone,
                          .neighbour_count = BENCH_RANKS,
                          .loopback_only = true,
                          .public_id = tap_random(&dice)};
    tap_random_fill(&dice, context.key, sizeof context.key);
    for (; context.rank < BENCH_RANKS; context.rank++)
        stations[context.rank] = (station){.context = context};
    recorded = 0;
    give_up_at = real_time() + 30 * VMI_SECOND;
}

cp_status station_open(int rank, const char *setting)
{
    station *at = &stations[rank];
    CHECK_OK(cp_params_create(&at->params));
    CHECK_OK(cp_params_register(at->params, "vmi_compat", cp_component_descriptor.params));
    CHECK_OK(cp_params_apply(at->params, (const char *const[]){setting, nullptr}));
    cp_transport *transport = nullptr;
    const cp_status status = vmi_open(&at->context, &transport);
    at->transport = vmi_transport_of(transport);
    if (status != CP_OK)
        memcpy(at->failure, last_failure, sizeof at->failure);
    return status;
}

void station_close(int rank)
{
    station *at = &stations[rank];
    if (at->transport)
        vmi_close(&at->transport->base);
    cp_params_destroy(at->params);
    at->transport = nullptr;
    at->params = nullptr;
}

vmi_peer *link_to(int from, int to, int at)
{
    size_t size;
    const void *address = vmi_own_address(&stations[at].transport->base, &size);
    cp_link *link;
    CHECK_THAT(vmi_connect(&stations[from].transport->base, to, address, size, &link) == CP_OK, "%s", last_failure);
    return vmi_peer_of(link);
}

int state_of(int rank, int peer)
{
    const vmi_peer *found = vmi_peer_find(stations[rank].transport, peer);
    return found ? (int)found->state : -1;
}

void skip_time(int64_t nanoseconds)
{
    skipped += nanoseconds;
}

static int poll_station(station *at)
{
    if (!at->transport || at->away)
        return 0;
    vmi_arm(&at->transport->base);
    return vmi_progress(&at->transport->base);
}

void step(void)
{
    CHECK_THAT(real_time() < give_up_at, "the case hangs; failures: '%s' and '%s'", stations[0].failure,
               stations[1].failure);
    poll_station(&stations[tap_random_below(&dice, BENCH_RANKS)]);
}

void settle(void)
{
    for (int idle = 0; idle < 3 * BENCH_RANKS;)
        idle = poll_station(&stations[idle % BENCH_RANKS]) ? 0 : idle + 1;
}
