/* The caller's allgather, with threads for ranks or with made-up ranks. bootstrap.sh runs this. */
#include "bootstrap/exchange.h"
#include "member.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 5, MANY_RANKS = 10000, FIELDS = 3, FIELD_MAX = 700 };

static pthread_barrier_t meeting;
static const void *contributions[RANKS];

static int allgather_among_threads(const void *mine, void *all, size_t bytes, void *rank)
{
    contributions[*(int *)rank] = mine;
    pthread_barrier_wait(&meeting);
    for (int i = 0; i < RANKS; i++)
        memcpy((char *)all + (size_t)i * bytes, contributions[i], bytes);
    pthread_barrier_wait(&meeting);
    return 0;
}

static void on_threads(void *(*body)(void *bootstrap))
{
    pthread_t threads[RANKS];
    cp_bootstrap bootstraps[RANKS];
    pthread_barrier_init(&meeting, nullptr, RANKS);
    for (int rank = 0; rank < RANKS; rank++) {
        bootstraps[rank] =
            (cp_bootstrap){CP_STRUCT(cp_bootstrap), rank, RANKS, allgather_among_threads, &bootstraps[rank].rank};
        CHECK(!pthread_create(&threads[rank], nullptr, body, &bootstraps[rank]));
    }
    for (int rank = 0; rank < RANKS; rank++)
        pthread_join(threads[rank], nullptr);
    pthread_barrier_destroy(&meeting);
}

static cp_status open_session(cp_session *session, const cp_bootstrap *bootstrap, const char *const *settings)
{
    const cp_job_options options = {CP_STRUCT(cp_job_options), .settings = settings, .bootstrap = bootstrap};
    return cp_session_open(session, &options, nullptr, nullptr);
}

static void *select_and_connect(void *arg)
{
    const cp_bootstrap *bootstrap = arg;
    const bool remote = bootstrap->rank == 3;
    member self;
    CHECK_OK(open_session(
        &self.session, bootstrap,
        (const char *[]){remote ? "components=slow" : "components=near,slow", "slow_address_size=4096", nullptr}));
    member_select(&self);
    CHECK_TEXT(cp_selection_choice(self.selection, remote ? 0 : 3)->name, "slow");
    CHECK_EQUAL(cp_selection_count(self.selection), remote ? 1 : 2);
    member_connect_to_all(&self);
    CHECK_OK(cp_session_fence(&self.session));
    member_close(&self);

    CHECK_STATUS(open_session(&self.session, bootstrap, (const char *[]){remote ? "eager_max=lots" : nullptr, nullptr}),
                 CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "lots");
    return nullptr;
}

static void ranks_select_connect_and_fail_together(void)
{
    on_threads(select_and_connect);
}

/* Ranks often draw the same one. */
static cp_bytes field_of(int round, int rank, int field, char *buffer)
{
    tap_generator choice = tap_generator_for((uint64_t)((round * RANKS + rank) * FIELDS) + (uint64_t)field);
    tap_generator content = tap_generator_for((uint64_t)round * 3 + tap_random_below(&choice, 3));
    const size_t size = tap_random_below(&content, round % 2 ? 60 : FIELD_MAX);
    tap_random_fill(&content, buffer, size);
    return (cp_bytes){buffer, size};
}

static void check_column(const cp_column *column, int round, int field)
{
    CHECK_COMPARE(column->count, <=, 3);
    for (int rank = 0; rank < RANKS; rank++) {
        char buffer[FIELD_MAX];
        const cp_bytes expected = field_of(round, rank, field, buffer);
        CHECK_EQUAL(cp_column_of(column, rank).size, expected.size);
        CHECK_BYTES(cp_column_of(column, rank).data, expected.data, expected.size);
    }
}

/* As rank 0 hands it on. Cut short, it must be refused. */
static void check_written_column(const cp_column *column, int round, int field)
{
    cp_writer written = {};
    cp_column read = {};
    cp_column_write(column, &written);
    CHECK_OK(cp_column_read(&read, RANKS, &(cp_reader){.rest = cp_written(&written)}));
    check_column(&read, round, field);
    cp_column_free(&read);
    CHECK_STATUS(cp_column_read(&read, RANKS, &(cp_reader){.rest = {written.data, (size_t)round % written.size}}),
                 CP_ERR_BOOTSTRAP);
    cp_column_free(&read);
    cp_writer_free(&written);
}

static void *gather_random_records(void *bootstrap)
{
    cp_exchange exchange;
    CHECK_OK(cp_exchange_open(bootstrap, false, "", &(cp_patience){}, &exchange));
    for (int round = 0; round < 300; round++) {
        char buffers[FIELDS][FIELD_MAX];
        cp_bytes fields[FIELDS];
        cp_column columns[FIELDS];
        for (int field = 0; field < FIELDS; field++)
            fields[field] = field_of(round, exchange.rank, field, buffers[field]);
        CHECK_OK(cp_exchange_gather(&exchange, fields, FIELDS, columns));
        for (int field = 0; field < FIELDS; field++) {
            check_column(&columns[field], round, field);
            check_written_column(&columns[field], round, field);
        }
        cp_columns_free(columns, FIELDS);
    }
    cp_exchange_close(&exchange);
    return nullptr;
}

static void records_of_any_size_arrive_and_fold(void)
{
    on_threads(gather_random_records);
}

static int allgather_of_echoes(const void *mine, void *all, size_t bytes, void *)
{
    for (size_t rank = 0; rank < MANY_RANKS; rank++)
        memcpy((char *)all + rank * bytes, mine, bytes);
    return 0;
}

static size_t heap_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void untouched_peer_costs_at_most_8_bytes(void)
{
    const cp_bootstrap bootstrap = {CP_STRUCT(cp_bootstrap), 0, MANY_RANKS, allgather_of_echoes, nullptr};
    member self;
    CHECK_OK(open_session(&self.session, &bootstrap, (const char *[]){"components=near,slow", nullptr}));
    CHECK_OK(cp_session_device_params(&self.session, nullptr, &self.params));
    const size_t before = heap_in_use();
    CHECK_OK(cp_selection_open(self.session.offers, self.params, CP_OK, &(cp_selection_owner){}, &self.selection));
    const size_t after = heap_in_use();
    CHECK_TEXT(cp_selection_choice(self.selection, MANY_RANKS - 1)->name, "near");
    member_close(&self);
    tap_note("a selection among %d ranks holds %zu bytes", MANY_RANKS, after - before);
    CHECK_COMPARE(after - before, <=, 8 * MANY_RANKS);
}

static int allgather_that_fails(const void *, void *, size_t, void *)
{
    return 17;
}

static int allgather_of_nonsense(const void *, void *all, size_t bytes, void *)
{
    memset(all, bytes == 1 ? 0 : 9, 2 * bytes); /* Single bytes are votes. */
    return 0;
}

static int allgather_with_another_version(const void *mine, void *all, size_t bytes, void *)
{
    static const char word[] = "protocol ";
    char *second = memcpy(mempcpy(all, mine, bytes), mine, bytes);
    char *found = memmem(second, bytes, word, strlen(word));
    if (found)
        found[strlen(word)]++;
    return 0;
}

static void bad_bootstraps_are_refused(void)
{
    const struct {
        cp_bootstrap bootstrap;
        cp_status status;
        const char *cause;
    } cases[] = {
        {{0, 0, 2, allgather_that_fails, nullptr}, CP_ERR_ARGUMENT, "struct_size"},
        {{sizeof(cp_bootstrap), 2, 2, allgather_that_fails, nullptr}, CP_ERR_ARGUMENT, "rank 2 of 2"},
        {{sizeof(cp_bootstrap), 0, 2, nullptr, nullptr}, CP_ERR_ARGUMENT, "no allgather"},
        {{sizeof(cp_bootstrap), 0, 2, allgather_that_fails, nullptr}, CP_ERR_BOOTSTRAP, "returned 17"},
        {{sizeof(cp_bootstrap), 0, 2, allgather_of_nonsense, nullptr}, CP_ERR_BOOTSTRAP, "makes no sense"},
        {{sizeof(cp_bootstrap), 0, 2, allgather_with_another_version, nullptr},
         CP_ERR_BOOTSTRAP,
         "rank 1 has a version"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        cp_session session;
        CHECK_STATUS(open_session(&session, &cases[i].bootstrap, nullptr), cases[i].status);
        CHECK_CONTAINS(cp_last_error(), cases[i].cause);
    }
}

int main(void)
{
    TAP_CASE(ranks_select_connect_and_fail_together);
    TAP_CASE(records_of_any_size_arrive_and_fold);
    TAP_CASE(untouched_peer_costs_at_most_8_bytes);
    TAP_CASE(bad_bootstraps_are_refused);
    return tap_done();
}
