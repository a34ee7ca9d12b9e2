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
    FIRST_ALLGATHER_BYTES = 120,
    VOTES_ON_STACK = 16 << 10
};

/* A store's fences carry no name. So the steps of different jobs must not interleave, and after a step that broke off,
 * a later fence could pair with the wrong one of another rank. */
static struct {
    pthread_mutex_t lock;
    cp_outcome failure;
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
                           const cp_patience *patience, cp_exchange *exchange)
{
    *exchange = (cp_exchange){.size = 1, .patience = *patience};
    if (caller)
        return adopt_caller(exchange, caller);
    return ignore_launcher ? CP_OK : join_launcher(exchange, component_path);
}

void cp_exchange_close(cp_exchange *exchange)
{
    if (exchange->store)
        cp_launcher_leave();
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

static cp_status call_allgather(const cp_exchange *exchange, const void *mine, void *all, size_t bytes)
{
    const int result = exchange->caller.allgather(mine, all, bytes, exchange->caller.arg);
    return result ? cp_fail(CP_ERR_BOOTSTRAP, "the caller's allgather of %zu bytes returned %d", bytes, result) : CP_OK;
}

/* A vote is one byte, the negated status. */
static cp_status vote_by_caller(const cp_exchange *exchange, cp_status local)
{
    unsigned char few[VOTES_ON_STACK];
    unsigned char *votes = exchange->size <= VOTES_ON_STACK ? few : malloc((size_t)exchange->size);
    if (!votes)
        return cp_fail_memory("the ranks' votes");
    cp_status status = call_allgather(exchange, &(unsigned char){(unsigned char)-local}, votes, 1);
    for (int rank = 0; rank < exchange->size && status == CP_OK; rank++)
        if (votes[rank])
            status = cp_fail((cp_status)-votes[rank], "rank %d: %s", rank, cp_status_text((cp_status)-votes[rank]));
    if (votes != few)
        free(votes);
    return status;
}

/* Gathers the first `stride` bytes of each rank's record, which start with its whole size. Raises `needed` to the
 * stride that holds every record. */
static cp_status allgather_records(cp_exchange *exchange, const cp_writer *record, size_t stride, cp_writer *all,
                                   size_t *needed)
{
    cp_writer mine = {.failed = record->failed};
    cp_write_sized(&mine, cp_written(record));
    cp_write_space(&mine, stride);
    all->size = 0;
    cp_write_space(all, stride * (size_t)exchange->size);
    /* A rank without these buffers could not take part. */
    exchange->unconfirmed = true;
    cp_status status = cp_exchange_confirm(exchange, cp_writer_status(mine.failed ? &mine : all));
    if (status == CP_OK)
        status = call_allgather(exchange, mine.data, all->data, stride);
    exchange->unconfirmed = status == CP_OK;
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

static cp_status gather_by_caller(cp_exchange *exchange, const cp_writer *record, int count, cp_column *columns)
{
    cp_writer all = {};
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
    if (steps.failure.status == CP_OK)
        return CP_OK;
    return cp_fail(steps.failure.status, "the bootstrap failed earlier: %s", steps.failure.cause);
}

/* An error means that this rank has missed a fence. */
static cp_status end_step(cp_status status)
{
    cp_outcome_note(&steps.failure, status);
    pthread_mutex_unlock(&steps.lock);
    return status;
}

static cp_status fence_store(const cp_exchange *exchange)
{
    const cp_status status = exchange->store->fence_blocks_get ? cp_addresses_fetch_all(&exchange->patience) : CP_OK;
    /* An address for which there is no room now is fetched on first use. */
    return status < 0 && status != CP_ERR_MEMORY ? status : exchange->store->fence(&exchange->patience);
}

/* A rank that has failed publishes an empty value in the place of `value`. */
static cp_status publish(const cp_exchange *exchange, uint64_t key, const cp_writer *value, cp_outcome *own)
{
    const bool sound = cp_outcome_note(own, cp_writer_status(value)) && own->status == CP_OK;
    return exchange->store->put(key, sound ? cp_written(value) : (cp_bytes){"", 0}, exchange->patience.timeout);
}

static cp_status fetch(cp_exchange *exchange, int rank, uint64_t key, cp_writer *value)
{
    value->size = 0;
    const cp_status status = exchange->store->get(rank, key, value, exchange->patience.timeout);
    exchange->witness = status == CP_OK && !value->size;
    return exchange->witness ? cp_fail(CP_ERR_PEER, "rank %d has failed in the bootstrap", rank) : status;
}

/* Only a wait that is given up is returned. Other errors go to `own`. */
static cp_status fetch_records(cp_exchange *exchange, uint64_t key, cp_bytes mine, int count, cp_column *columns,
                               cp_outcome *own)
{
    cp_writer record = {};
    cp_status status = CP_OK;
    for (int rank = 0; rank < exchange->size && status == CP_OK && own->status == CP_OK; rank++) {
        if (rank == exchange->rank)
            cp_outcome_note(own, add_record(mine, count, columns));
        else if (cp_outcome_note(own, fetch(exchange, rank, key, &record)))
            cp_outcome_note(own, add_record(cp_written(&record), count, columns));
        status = cp_patience_idle(&exchange->patience);
    }
    cp_writer_free(&record);
    return status;
}

/* Rank 0 has the columns, and hands them to the others. */
static cp_status share_columns(cp_exchange *exchange, int count, cp_column *columns, cp_outcome *own)
{
    const uint64_t key = cp_exchange_new_key(exchange);
    cp_writer digest = {};
    cp_status status = CP_OK;
    if (exchange->rank == 0) {
        for (int i = 0; i < count && own->status == CP_OK; i++)
            cp_column_write(&columns[i], &digest);
        status = publish(exchange, key, &digest, own);
    }
    if (status == CP_OK)
        status = fence_store(exchange);
    if (status == CP_OK && exchange->rank != 0 && cp_outcome_note(own, fetch(exchange, 0, key, &digest))) {
        cp_reader reader = {.rest = cp_written(&digest)};
        for (int i = 0; i < count && own->status == CP_OK; i++)
            cp_outcome_note(own, cp_column_read(&columns[i], exchange->size, &reader));
    }
    cp_writer_free(&digest);
    return status;
}

/* A rank with an error of its own still attends every fence. */
static cp_status gather_by_store(cp_exchange *exchange, const cp_writer *record, int count, cp_column *columns)
{
    const bool direct = exchange->size <= DIRECT_RANKS_MAX;
    const uint64_t key = cp_exchange_new_key(exchange);
    cp_outcome own = {.status = CP_OK};
    cp_status status = begin_step();
    if (status == CP_OK)
        status = publish(exchange, key, record, &own);
    if (status == CP_OK)
        status = fence_store(exchange);
    if (status == CP_OK && (direct || exchange->rank == 0))
        status = fetch_records(exchange, key, cp_written(record), count, columns, &own);
    if (status == CP_OK && !direct)
        status = share_columns(exchange, count, columns, &own);
    exchange->unconfirmed = status == CP_OK;
    return end_step(status) < 0 ? status : cp_outcome_raise(&own);
}

/* Both ways to vote take this rank's objection, which may be empty, and leave one of any rank's in its place. */

static cp_status vote_under_one_key(cp_exchange *exchange, char objection[CP_OBJECTION_MAX])
{
    const uint64_t key = cp_exchange_new_key(exchange);
    cp_status status = *objection ? exchange->store->object(key, objection, exchange->patience.timeout) : CP_OK;
    if (status == CP_OK)
        status = fence_store(exchange);
    return status < 0 ? status : exchange->store->hear(key, objection, exchange->patience.timeout);
}

/* The lowest `speakers` ranks publish their votes, which a rank reads if it `listens`. */
static cp_status poll_ranks(cp_exchange *exchange, int speakers, bool listens, char objection[CP_OBJECTION_MAX])
{
    const uint64_t key = cp_exchange_new_key(exchange);
    const int64_t timeout = exchange->patience.timeout;
    const cp_bytes own = {objection, strlen(objection) + 1};
    cp_status status = exchange->rank < speakers ? exchange->store->put(key, own, timeout) : CP_OK;
    if (status == CP_OK)
        status = fence_store(exchange);
    cp_writer vote = {};
    for (int rank = 0; listens && rank < speakers && status == CP_OK && !*objection; rank++) {
        vote.size = 0;
        status = rank == exchange->rank ? CP_OK : exchange->store->get(rank, key, &vote, timeout);
        if (status == CP_OK && vote.size)
            snprintf(objection, CP_OBJECTION_MAX, "%.*s", (int)vote.size, (const char *)vote.data);
        if (status == CP_OK)
            status = cp_patience_idle(&exchange->patience);
    }
    cp_writer_free(&vote);
    return status;
}

static cp_status vote_rank_by_rank(cp_exchange *exchange, char objection[CP_OBJECTION_MAX])
{
    const bool direct = exchange->size <= DIRECT_RANKS_MAX;
    const cp_status status = poll_ranks(exchange, exchange->size, direct || exchange->rank == 0, objection);
    return status < 0 || direct ? status : poll_ranks(exchange, 1, true, objection);
}

/* An objection is one byte, the negated status, and then the cause. */
static cp_status vote_by_store(cp_exchange *exchange, const cp_outcome *own)
{
    char objection[CP_OBJECTION_MAX] = "";
    if (own->status < 0)
        snprintf(objection, sizeof objection, "%crank %d: %.200s", -own->status, exchange->rank, own->cause);
    cp_status status = begin_step();
    if (status == CP_OK)
        status = (exchange->store->object ? vote_under_one_key : vote_rank_by_rank)(exchange, objection);
    if (end_step(status) < 0 || !objection[0])
        return status;
    const int negated = objection[0] & INT8_MAX;
    return cp_fail((cp_status)-negated, "%s", objection + 1);
}

/* ---- Over either ---- */

cp_status cp_exchange_confirm(cp_exchange *exchange, cp_status local)
{
    if (!exchange->unconfirmed)
        return local;
    exchange->unconfirmed = false;
    cp_outcome first = {.status = CP_OK};
    cp_outcome own = {.status = CP_OK};
    cp_outcome_note(&own, local);
    if (!exchange->witness)
        cp_outcome_note(&first, local);
    exchange->witness = false;
    cp_outcome_note(&first, exchange->store ? vote_by_store(exchange, &first) : vote_by_caller(exchange, first.status));
    return cp_outcome_raise(first.status < 0 ? &first : &own);
}

cp_status cp_exchange_gather(cp_exchange *exchange, const cp_bytes *fields, int count, cp_column *columns)
{
    cp_writer record = {};
    for (int i = 0; i < count; i++) {
        columns[i] = (cp_column){};
        cp_write_sized(&record, fields[i]);
    }
    cp_status status = cp_exchange_confirm(exchange, CP_OK);
    if (status == CP_OK && exchange->size == 1)
        status = record.failed ? cp_writer_status(&record) : add_record(cp_written(&record), count, columns);
    else if (status == CP_OK)
        status = (exchange->store ? gather_by_store : gather_by_caller)(exchange, &record, count, columns);
    cp_writer_free(&record);
    if (status < 0)
        cp_columns_free(columns, count);
    return status;
}

cp_status cp_exchange_fence(cp_exchange *exchange)
{
    if (exchange->size == 1)
        return CP_OK;
    if (!exchange->store)
        return vote_by_caller(exchange, CP_OK);
    const cp_status status = begin_step();
    return end_step(status < 0 ? status : fence_store(exchange));
}
