/* Barrier, broadcast and allgather give the right result at any size and rank count, and keep handlers running.
 * Usage: collectives [board | board_without RANK] */
#include "barriers.h"
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

enum { REQUEST, REPLY };

static const size_t sizes[] = {0, 1, 8, 1000, 8 * KIB, 8 * KIB + 1, 64 * KIB + 1};

static void check_broadcast(size_t size, int root)
{
    const unsigned char *expected = sample_bytes(size + (size_t)root);
    unsigned char *buffer = allocate(size + 2);
    if (here.rank == root)
        memcpy(buffer + 1, expected, size);
    CHECK_STATUS(cp_broadcast(here.device, buffer + 1, size, root), CP_OK);
    CHECK_BYTES(buffer + 1, expected, size);
    CHECK(buffer[0] == 0 && buffer[size + 1] == 0);
    memset(buffer, 0, size + 2);
    free(buffer);
}

static void check_allgather(size_t size, bool in_place)
{
    unsigned char *all = allocate(size * (size_t)here.ranks + 1);
    const unsigned char *mine = sample_bytes(size + (size_t)here.rank);
    if (in_place)
        mine = memcpy(all + size * (size_t)here.rank, mine, size);
    CHECK_STATUS(cp_allgather(here.device, mine, all, size), CP_OK);
    for (size_t rank = 0; rank < (size_t)here.ranks; rank++)
        CHECK_BYTES(all + size * rank, sample_bytes(size + rank), size);
    CHECK_EQUAL(all[size * (size_t)here.ranks], 0);
    free(all);
}

static void check_all_sizes(const char *const *settings, size_t largest)
{
    open_device(settings);
    for (size_t index = 0; index < LENGTH(sizes) && sizes[index] < largest; index++) {
        for (int root = 0; root < here.ranks; root++)
            check_broadcast(sizes[index], root);
        check_allgather(sizes[index], false);
        check_allgather(sizes[index], true);
    }
    check_broadcast(largest, here.ranks - 1);
    check_allgather(largest / (size_t)here.ranks, false);
    CHECK_EQUAL(statistic("messages_sent"), 0);
    close_device();
}

static void broadcast_and_allgather_at_every_size(void)
{
    check_all_sizes(nullptr, 3 * MIB + 1);
}

static void broadcast_and_allgather_on_the_smallest_queues(void)
{
    check_all_sizes(SETTINGS(SMALLEST_QUEUES), 50 * KIB);
}

static void a_root_may_run_far_ahead(void)
{
    open_device(nullptr);
    if (here.rank != 0)
        pause_for(5 * MILLISECOND);
    for (size_t round = 0; round < 1000; round++)
        check_broadcast(round, 0);
    close_device();
}

static void collectives_need_no_endpoint(void)
{
    check_all_sizes(SETTINGS("alloc_default_endpoint=false"), 2 * KIB);
}

static void answer(const cp_message *message, void *)
{
    CHECK_OK(cp_am_reply(message, REPLY, nullptr, 0, nullptr, 0));
}

/* Rank 0 joins the next collective only after the others, which are inside it, have answered. */
static void question_the_others(void)
{
    meet_aside();
    if (here.rank != 0)
        return;
    static uint64_t replies;
    replies = 0;
    CHECK_OK(cp_am_register(here.endpoint, REPLY, count_message, &replies));
    for (int rank = 0; rank < here.ranks; rank++)
        CHECK_OK(cp_am_send(here.endpoint, rank, REQUEST, sample_bytes(0), 200 * KIB, 0));
    await_count(&replies, (uint64_t)here.ranks);
}

static void handlers_run_inside_each_collective(void)
{
    open_connected_device(nullptr);
    CHECK_OK(cp_am_register(here.endpoint, REQUEST, answer, nullptr));
    question_the_others();
    CHECK_OK(cp_barrier(here.device));
    question_the_others();
    check_broadcast(8, 0);
    question_the_others();
    check_allgather(8, false);
    question_the_others();
    int total = 1;
    CHECK_OK(cp_allreduce(here.device, &total, &total, 1, CP_INT32, CP_SUM));
    CHECK_EQUAL(total, here.ranks);
    close_device();
}

static void collectives_pass_messages_that_wait(void)
{
    open_connected_device(SETTINGS("eager_max=8K", "backlog_max=1M", "unhandled_max=0"));
    const uint64_t sent = send_until_refused(here.next, REQUEST, KIB);
    CHECK_OK(cp_am_send(here.endpoint, here.next, REQUEST, sample_bytes(0), KIB, 0));
    CHECK_OK(cp_barrier(here.device));
    check_broadcast(100 * KIB, 0);
    check_allgather(KIB, false);
    uint64_t handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, REQUEST, count_message, &handled));
    close_device();
    CHECK_EQUAL(sum_aside(handled), sum_aside(sent + 1));
}

/* Rank 0's signal queues behind more than a link holds, while the signals that it waits for come at once. */
static void a_barrier_needs_no_progress_after_it_returns(void)
{
    open_connected_device(SETTINGS("credit_initial=8M"));
    uint64_t handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, REQUEST, count_message, &handled));
    const uint64_t sent = here.rank == 0 && here.ranks > 1 ? send_until_refused(1, REQUEST, 4 * KIB) : 0;
    meet_aside();
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
    close_device();
    CHECK_EQUAL(sum_aside(handled), sum_aside(sent));
}

int main(int argc, char **argv)
{
    fixture_join(1);
    if (argc == 3)
        return outlive_on_the_board((int)strtol(argv[2], nullptr, 10));
    if (argc == 2) {
        board_cases();
        return fixture_leave();
    }
    barrier_cases();
    TAP_CASE(broadcast_and_allgather_at_every_size);
    TAP_CASE(broadcast_and_allgather_on_the_smallest_queues);
    TAP_CASE(a_root_may_run_far_ahead);
    TAP_CASE(collectives_need_no_endpoint);
    CASE(handlers_run_inside_each_collective);
    TAP_CASE(collectives_pass_messages_that_wait);
    TAP_CASE(a_barrier_needs_no_progress_after_it_returns);
    return fixture_leave();
}
