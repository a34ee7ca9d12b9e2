#include "bootstrap/exchange.h"

#include "bootstrap/addresses.h"
#include "bootstrap/launcher.h"
#include "util/base.h"
#include "util/error.h"
#include "util/options.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* Up to this many ranks, each fetches every record itself, which costs less than a second fence. */
    DIRECT_RANKS_MAX = 4,
    /* Records up to this size take one call of the caller's allgather. */
    FIRST_ALLGATHER_BYTES = 120
};

/* A store's fences carry no name. So the steps of different jobs must not interleave, and after a step that failed, a
 * later fence could pair with the wrong one of another rank. */
static struct {
    pthread_mutex_t lock;
    cp_status failure;
    char failure_text[CP_ERROR_MAX / 2];
} steps = {.lock = PTHREAD_MUTEX_INITIALIZER};

static atomic_uint jobs_joined;

static cp_status adopt_caller(cp_exchange *exchange, const cp_bootstrap *given)
{
    const cp_bootstrap *caller = &exchange->caller;
    const cp_status status = cp_options_read(&exchange->caller, sizeof *caller, given, "cp_bootstrap");
    if (status < 0)
        return status;
    if (caller->rank < 0 || caller->rank >= caller->size)
        return cp_fail(CP_ERR_ARGUMENT, "the bootstrap gives rank %d of %d", caller->rank, caller->size);
    if (!caller->allgather)
        return cp_fail(CP_ERR_ARGUMENT, "the bootstrap has no allgather");
    exchange->rank = caller->rank;
    exchange->size = caller->size;
    return CP_OK;
}

static cp_status join_launcher(cp_exchange *exchange, const char *component_path)
{
    const cp_status status = cp_launcher_join(component_path, exchange->patience.timeout, &exchange->store,
                                              &exchange->rank, &exchange->size);
    if (exchange->store)
        exchange->job = atomic_fetch_add(&jobs_joined, 1);
    return status;
}

cp_status cp_exchange_open(const cp_bootstrap *caller, bool ignore_launcher, const char *component_path,
                           const cp_patience *patience, cp_exchange **exchange)
{
    cp_exchange *made = malloc(sizeof *made);
    if (!made)
        return cp_fail_memory("the bootstrap");
    *made = (cp_exchange){.size = 1, .patience = *patience};
    cp_status status = CP_OK;
    if (caller)
        status = adopt_caller(made, caller);
    else if (!ignore_launcher)
        status = join_launcher(made, component_path);
    if (status < 0) {
        free(made);
        return status;
    }
    *exchange = made;
    return CP_OK;
}

void cp_exchange_close(cp_exchange *exchange)
{
    if (exchange && exchange->store)
        cp_launcher_leave();
    free(exchange);
}

const char *cp_exchange_name(const cp_exchange *exchange)
{
    if (exchange->store)
        return exchange->store->name;
    return exchange->caller.allgather ? "the caller's allgather" : "single process";
}

uint64_t cp_exchange_new_key(cp_exchange *exchange)
{
    return (uint64_t)exchange->job << 32 | exchange->next_key++;
}

cp_status cp_patience_idle(const cp_patience *patience)
{
    if (!patience->idle || patience->idle(patience->idle_arg))
        return CP_OK;
    return cp_fail(CP_ERR_PEER, "a rank failed while this one waited for all ranks in the bootstrap");
}

static cp_status add_record(cp_bytes record, int count, cp_column *columns)
{
    cp_reader reader = {.rest = record};
    cp_status status = CP_OK;
    for (int i = 0; i < count && status == CP_OK; i++)
        status = cp_column_add(&columns[i], cp_read_sized(&reader));
    return status == CP_OK && (reader.failed || reader.rest.size) ? cp_fail_malformed() : status;
}

/* ---- Over the caller's allgather ---- */

static cp_status call_allgather(const cp_exchange *exchange, const void *mine, size_t bytes, cp_writer *all)
{
    all->size = 0;
    void *space = cp_write_space(all, bytes * (size_t)exchange->size);
    if (!space)
        return cp_writer_status(all);
    const int result = exchange->caller.allgather(mine, space, bytes, exchange->caller.arg);
    return result ? cp_fail(CP_ERR_BOOTSTRAP, "the caller's allgather of %zu bytes returned %d", bytes, result) : CP_OK;
}

/* Gathers the first `stride` bytes of each rank's record, which start with its whole size. Raises `needed` to the
 * stride that holds every record. */
static cp_status allgather_records(const cp_exchange *exchange, cp_bytes record, size_t stride, cp_writer *all,
                                   size_t *needed)
{
    cp_writer mine = {0};
    cp_write_sized(&mine, record);
    cp_write_space(&mine, stride);
    cp_status status = cp_writer_status(&mine);
    if (status == CP_OK)
        status = call_allgather(exchange, mine.data, stride, all);
    cp_writer_free(&mine);
    for (int rank = 0; rank < exchange->size && status == CP_OK; rank++) {
        cp_reader reader = {.rest = {all->data + (size_t)rank * stride, stride}};
        const uint64_t size = cp_read_number(&reader);
        if (reader.failed || size > INT32_MAX)
            return cp_fail_malformed();
        *needed = cp_max(*needed, stride - reader.rest.size + size);
    }
    return status;
}

static cp_status gather_by_caller(const cp_exchange *exchange, cp_bytes record, int count, cp_column *columns)
{
    cp_writer all = {0};
    size_t stride = FIRST_ALLGATHER_BYTES;
    size_t needed = stride;
    cp_status status = allgather_records(exchange, record, stride, &all, &needed);
    if (status == CP_OK && needed > stride) {
        stride = needed;
        status = allgather_records(exchange, record, stride, &all, &needed);
    }
    for (int rank = 0; rank < exchange->size && status == CP_OK; rank++) {
        cp_reader reader = {.rest = {all.data + (size_t)rank * stride, stride}};
        status = add_record(cp_read_sized(&reader), count, columns);
    }
    cp_writer_free(&all);
    return status;
}

/* ---- Over a launcher's store ---- */

/* Whatever this returns, end_step follows. */
static cp_status begin_step(void)
{
    pthread_mutex_lock(&steps.lock);
    return steps.failure < 0 ? cp_fail(steps.failure, "the bootstrap failed earlier: %s", steps.failure_text) : CP_OK;
}

static cp_status end_step(cp_status status)
{
    if (status < 0 && steps.failure == CP_OK) {
        steps.failure = status;
        snprintf(steps.failure_text, sizeof steps.failure_text, "%s", cp_last_error());
    }
    pthread_mutex_unlock(&steps.lock);
    return status;
}

static cp_status fence_store(const cp_exchange *exchange, bool publishes)
{
    const cp_status status = exchange->store->fence_blocks_get ? cp_addresses_fetch_all(&exchange->patience) : CP_OK;
    return status < 0 ? status : exchange->store->fence(publishes, &exchange->patience);
}

static cp_status fetch_records(const cp_exchange *exchange, uint64_t key, cp_bytes own, int count, cp_column *columns)
{
    cp_writer record = {0};
    cp_status status = CP_OK;
    for (int rank = 0; rank < exchange->size && status == CP_OK; rank++) {
        record.size = 0;
        if (rank != exchange->rank)
            status = exchange->store->get(rank, key, &record, exchange->patience.timeout);
        if (status == CP_OK)
            status = add_record(rank == exchange->rank ? own : cp_written(&record), count, columns);
        if (status == CP_OK)
            status = cp_patience_idle(&exchange->patience);
    }
    cp_writer_free(&record);
    return status;
}

/* Rank 0 has the columns, and hands them to the others. */
static cp_status share_columns(cp_exchange *exchange, int count, cp_column *columns)
{
    const uint64_t key = cp_exchange_new_key(exchange);
    cp_writer digest = {0};
    cp_status status = CP_OK;
    if (exchange->rank == 0) {
        for (int i = 0; i < count; i++)
            cp_column_write(&columns[i], &digest);
        status = cp_writer_status(&digest);
        if (status == CP_OK)
            status = exchange->store->put(key, cp_written(&digest), exchange->patience.timeout);
    }
    if (status == CP_OK)
        status = fence_store(exchange, true);
    if (status == CP_OK && exchange->rank != 0) {
        status = exchange->store->get(0, key, &digest, exchange->patience.timeout);
        cp_reader reader = {.rest = cp_written(&digest)};
        for (int i = 0; i < count && status == CP_OK; i++)
            status = cp_column_read(&columns[i], exchange->size, &reader);
    }
    cp_writer_free(&digest);
    return status;
}

static cp_status gather_by_store(cp_exchange *exchange, cp_bytes record, int count, cp_column *columns)
{
    const bool direct = exchange->size <= DIRECT_RANKS_MAX;
    const uint64_t key = cp_exchange_new_key(exchange);
    cp_status status = begin_step();
    if (status == CP_OK)
        status = exchange->store->put(key, record, exchange->patience.timeout);
    if (status == CP_OK)
        status = fence_store(exchange, true);
    if (status == CP_OK && (direct || exchange->rank == 0))
        status = fetch_records(exchange, key, record, count, columns);
    if (status == CP_OK && !direct)
        status = share_columns(exchange, count, columns);
    return end_step(status);
}

cp_status cp_exchange_gather(cp_exchange *exchange, const cp_bytes *fields, int count, cp_column *columns)
{
    cp_writer record = {0};
    for (int i = 0; i < count; i++) {
        columns[i] = (cp_column){0};
        cp_write_sized(&record, fields[i]);
    }
    cp_status status = cp_writer_status(&record);
    if (status == CP_OK && exchange->size == 1)
        status = add_record(cp_written(&record), count, columns);
    else if (status == CP_OK)
        status = (exchange->store ? gather_by_store(exchange, cp_written(&record), count, columns)
                                  : gather_by_caller(exchange, cp_written(&record), count, columns));
    cp_writer_free(&record);
    if (status < 0)
        cp_columns_free(columns, count);
    return status;
}

cp_status cp_exchange_fence(cp_exchange *exchange)
{
    cp_status status = CP_OK;
    if (exchange->size > 1 && exchange->store) {
        status = begin_step();
        status = end_step(status < 0 ? status : fence_store(exchange, false));
    } else if (exchange->size > 1) {
        cp_writer all = {0};
        status = call_allgather(exchange, "", 1, &all);
        cp_writer_free(&all);
    }
    return status;
}
