/* The store of commparams_run, MPICH's mpiexec and `srun --mpi=pmi2`.
 *
 * A value travels in hexadecimal, cut into chunks, each with a leading '+' if another follows and '.' if not. */
#include "bootstrap/launcher.h"
#include "bootstrap/pmi1_wire.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/error.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define KEY_FORMAT "cp%" PRIx64 "-%x-%x"

enum {
    KEY_MAX = 40,
    SPACE_NAME_MAX = 256,
    PUT_WORDS_MAX = 32, /* A put's line without its name, key and value. */
    VALUE_MIN = 16
};

/* Stands for the rank in the key of an objection. */
#define ANY_RANK UINT32_MAX

static const char hex_digits[] = "0123456789abcdef";

static struct {
    pthread_mutex_t lock; /* Held from a request to its reply, but not while a barrier waits. */
    cp_pmi1_wire wire;
    int rank, size;
    char space[SPACE_NAME_MAX];
    size_t chunk_bytes;
    bool in_barrier;
    char barrier_refusal[256]; /* The last barrier's reply, if it failed. */
    cp_outcome failure;        /* Once requests and replies may be out of step, for good. */
} server = {.lock = PTHREAD_MUTEX_INITIALIZER};

static cp_status remember_failure(cp_status status)
{
    if (status != CP_RETRY)
        cp_outcome_note(&server.failure, status);
    return status;
}

static cp_status earlier_failure(void)
{
    if (server.failure.status == CP_OK)
        return CP_OK;
    return cp_fail(server.failure.status, "the connection to the launcher failed earlier: %s", server.failure.cause);
}

static bool refused(void)
{
    char code[16];
    return cp_pmi1_field(&server.wire, "rc", code, sizeof code) && strcmp(code, "0") != 0;
}

/* The protocol has no room for spaces, so launchers write underscores. */
static void note_barrier_refusal(void)
{
    char *text = server.barrier_refusal;
    if (!refused() || !cp_pmi1_field(&server.wire, "msg", text, sizeof server.barrier_refusal) || !*text)
        snprintf(text, sizeof server.barrier_refusal, "%.200s", refused() ? server.wire.reply : "");
    else
        while ((text = strchr(text, '_')))
            *text = ' ';
}

/* Any thread may take the barrier's reply. CP_RETRY while it has not come. */
static cp_status leave_barrier(int64_t deadline)
{
    cp_status status = earlier_failure();
    if (status < 0 || !server.in_barrier)
        return status;
    status = cp_pmi1_receive(&server.wire, "barrier_out", deadline);
    if (status == CP_OK) {
        server.in_barrier = false;
        note_barrier_refusal();
    }
    return remember_failure(status);
}

static cp_status receive(const char *command, int64_t deadline)
{
    cp_status status = cp_pmi1_receive(&server.wire, command, deadline);
    if (status == CP_RETRY)
        status = cp_fail(CP_ERR_TIMEOUT, "the launcher sent no PMI-1 %s within bootstrap_timeout", command);
    if (remember_failure(status) == CP_OK && refused())
        return cp_fail(CP_ERR_BOOTSTRAP, "the launcher refused a request: \"%.200s\"", server.wire.reply);
    return status;
}

/* Sends a line and, unless `reply` is NULL, waits for that reply. */
__attribute__((format(printf, 3, 4))) static cp_status request(const char *reply, int64_t timeout, const char *format,
                                                               ...)
{
    char line[CP_PMI1_REQUEST_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    const int64_t deadline = cp_deadline(cp_now(), timeout);
    cp_status status = leave_barrier(deadline);
    if (status == CP_RETRY)
        return cp_fail(CP_ERR_TIMEOUT, "the launcher's barrier did not end within bootstrap_timeout");
    if (status == CP_OK)
        status = remember_failure(cp_pmi1_send(&server.wire, line, deadline));
    return status == CP_OK && reply ? receive(reply, deadline) : status;
}

static bool number_field(const char *key, int *number)
{
    char text[16];
    return cp_pmi1_field(&server.wire, key, text, sizeof text) && cp_launcher_number(text, number);
}

static cp_status introduce_by_port(const char *port, int64_t timeout)
{
    int id;
    if (!cp_launcher_number(getenv("PMI_ID"), &id))
        return cp_fail(CP_ERR_BOOTSTRAP, "PMI_PORT is set, but PMI_ID holds no number");
    cp_status status = cp_pmi1_dial(&server.wire, port, cp_deadline(cp_now(), timeout));
    if (status == CP_OK)
        status = request("initack", timeout, "cmd=initack pmiid=%d\n", id);
    /* The size, the rank and a debug level follow, a line each. */
    for (int line = 0; line < 3 && status == CP_OK; line++) {
        status = receive("set", cp_deadline(cp_now(), timeout));
        number_field("size", &server.size);
        number_field("rank", &server.rank);
    }
    return status;
}

static cp_status introduce_by_descriptor(const char *descriptor)
{
    if (!cp_launcher_number(getenv("PMI_RANK"), &server.rank) || !cp_launcher_number(getenv("PMI_SIZE"), &server.size))
        return cp_fail(CP_ERR_BOOTSTRAP, "PMI_FD is set, but PMI_RANK or PMI_SIZE holds no number");
    return cp_pmi1_adopt(&server.wire, descriptor);
}

static cp_status learn_limits(int64_t timeout)
{
    int key_max;
    int value_max;
    cp_status status = request("maxes", timeout, "cmd=get_maxes\n");
    if (status < 0)
        return status;
    if (!number_field("keylen_max", &key_max) || !number_field("vallen_max", &value_max) || key_max < KEY_MAX ||
        value_max < VALUE_MIN)
        return cp_fail(CP_ERR_BOOTSTRAP, "the launcher's limits are too small: \"%.200s\"", server.wire.reply);
    status = request("my_kvsname", timeout, "cmd=get_my_kvsname\n");
    if (status < 0)
        return status;
    if (!cp_pmi1_field(&server.wire, "kvsname", server.space, sizeof server.space))
        return cp_fail(CP_ERR_BOOTSTRAP, "the launcher names no key-value space: \"%.200s\"", server.wire.reply);
    const size_t room = CP_PMI1_REQUEST_MAX - PUT_WORDS_MAX - KEY_MAX - strlen(server.space);
    server.chunk_bytes = (cp_min(room, (size_t)value_max) - sizeof "+") / 2;
    return CP_OK;
}

static void finalize(int exit_status)
{
    if (pthread_mutex_trylock(&server.lock))
        return;
    if (!server.in_barrier && server.failure.status == CP_OK)
        request("finalize_ack", CP_FINALIZE_TIMEOUT, "cmd=finalize\n");
    else if (!exit_status)
        cp_pmi1_send(&server.wire, "cmd=finalize\n", 0);
    remember_failure(cp_fail(CP_ERR_STATE, "the process is exiting"));
    pthread_mutex_unlock(&server.lock);
}

static cp_status connect_to_launcher(const char *, int64_t timeout, int *rank, int *size)
{
    const char *descriptor = getenv("PMI_FD");
    server.rank = -1;
    cp_status status =
        descriptor ? introduce_by_descriptor(descriptor) : introduce_by_port(getenv("PMI_PORT"), timeout);
    if (status == CP_OK && (server.rank < 0 || server.rank >= server.size))
        status = cp_fail(CP_ERR_BOOTSTRAP, "the launcher gives rank %d of %d", server.rank, server.size);
    if (status == CP_OK)
        status = request("response_to_init", timeout, "cmd=init pmi_version=1 pmi_subversion=1\n");
    if (status == CP_OK)
        status = learn_limits(timeout);
    *rank = server.rank;
    *size = server.size;
    return status;
}

static cp_status put_as(unsigned rank, uint64_t key, cp_bytes value, int64_t timeout)
{
    const unsigned char *next = value.data;
    size_t left = value.size;
    unsigned chunk = 0;
    cp_status status;
    pthread_mutex_lock(&server.lock);
    do {
        char text[CP_PMI1_REQUEST_MAX];
        char *end = text;
        for (size_t room = server.chunk_bytes; room && left; room--, left--, next++) {
            *end++ = hex_digits[*next >> 4];
            *end++ = hex_digits[*next & 0xf];
        }
        *end = '\0';
        status = request("put_result", timeout, "cmd=put kvsname=%s key=" KEY_FORMAT " value=%c%s\n", server.space, key,
                         rank, chunk++, left ? '+' : '.', text);
    } while (status == CP_OK && left);
    pthread_mutex_unlock(&server.lock);
    return status;
}

static cp_status put(uint64_t key, cp_bytes value, int64_t timeout)
{
    return put_as((unsigned)server.rank, key, value, timeout);
}

typedef struct chunk {
    unsigned char bytes[CP_PMI1_REPLY_MAX / 2];
    size_t size;
    bool more;
} chunk;

static cp_status get_chunk(unsigned rank, uint64_t key, unsigned index, chunk *got, int64_t timeout)
{
    got->size = 0;
    const cp_status status =
        request("get_result", timeout, "cmd=get kvsname=%s key=" KEY_FORMAT "\n", server.space, key, rank, index);
    if (status < 0)
        return status;
    char text[CP_PMI1_REPLY_MAX];
    if (!cp_pmi1_field(&server.wire, "value", text, sizeof text) || (text[0] != '+' && text[0] != '.'))
        return cp_fail_malformed();
    got->more = text[0] == '+';
    for (const char *pair = text + 1; *pair; pair += 2) {
        const char *high = strchr(hex_digits, pair[0]);
        const char *low = pair[1] ? strchr(hex_digits, pair[1]) : nullptr;
        if (!high || !low)
            return cp_fail_malformed();
        got->bytes[got->size++] = (unsigned char)((high - hex_digits) << 4 | (low - hex_digits));
    }
    return CP_OK;
}

static bool key_was_missing(void)
{
    return server.failure.status == CP_OK && !server.in_barrier && refused();
}

static cp_status get(int rank, uint64_t key, cp_writer *value, int64_t timeout)
{
    cp_status status = CP_OK;
    chunk got = {.more = true};
    pthread_mutex_lock(&server.lock);
    for (unsigned index = 0; got.more && status == CP_OK; index++) {
        status = get_chunk((unsigned)rank, key, index, &got, timeout);
        cp_write_raw(value, got.bytes, got.size);
    }
    if (status < 0 && key_was_missing())
        cp_fail_unpublished(rank);
    pthread_mutex_unlock(&server.lock);
    return status < 0 ? status : cp_writer_status(value);
}

/* In one chunk, so that the texts of several ranks cannot mix. A launcher may refuse all but the first. */
static cp_status object(uint64_t key, const char *text, int64_t timeout)
{
    const cp_status status = put_as(ANY_RANK, key, (cp_bytes){text, cp_min(strlen(text), server.chunk_bytes)}, timeout);
    return status == CP_ERR_BOOTSTRAP ? CP_OK : status;
}

static cp_status hear(uint64_t key, char text[CP_OBJECTION_MAX], int64_t timeout)
{
    chunk got;
    pthread_mutex_lock(&server.lock);
    cp_status status = get_chunk(ANY_RANK, key, 0, &got, timeout);
    if (status < 0 && key_was_missing())
        status = CP_OK;
    pthread_mutex_unlock(&server.lock);
    *(char *)mempcpy(text, got.bytes, cp_min(got.size, CP_OBJECTION_MAX - 1)) = '\0';
    return status;
}

static cp_status fence(const cp_patience *patience)
{
    const int64_t start = cp_now(), deadline = cp_deadline(start, patience->timeout);
    pthread_mutex_lock(&server.lock);
    cp_status status = request(nullptr, patience->timeout, "cmd=barrier_in\n");
    if (status == CP_OK) {
        server.in_barrier = true;
        status = CP_RETRY;
    }
    while (status == CP_RETRY) {
        pthread_mutex_unlock(&server.lock);
        cp_status waited = cp_patience_idle(patience);
        const int64_t wake = cp_now() + cp_nap_after(cp_now() - start);
        if (waited == CP_OK && !cp_pmi1_await(server.wire.fd, POLLIN, wake < deadline ? wake : deadline))
            waited = wake < deadline ? CP_OK : cp_fail_late_fence(server.size, patience->timeout);
        pthread_mutex_lock(&server.lock);
        status = leave_barrier(0);
        if (status == CP_RETRY && waited < 0)
            status = remember_failure(waited);
    }
    if (status == CP_OK && server.barrier_refusal[0])
        status = cp_fail(CP_ERR_PEER, "not all ranks can meet in the bootstrap; the launcher says \"%s\"",
                         server.barrier_refusal);
    pthread_mutex_unlock(&server.lock);
    return status;
}

const cp_store cp_pmi1_store = {
    .name = "PMI-1",
    .fence_blocks_get = true,
    .connect = connect_to_launcher,
    .finalize = finalize,
    .put = put,
    .get = get,
    .fence = fence,
    .object = object,
    .hear = hear,
};
