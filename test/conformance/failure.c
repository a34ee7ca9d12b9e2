/* The last rank is killed. Whatever the others were doing with it ends once with CP_ERR_PEER, within 2 s, and they
 * keep talking. Usage: failure SCENE, under a launcher that lets the others go on. Each that passes prints "survived".
 */
#include "../faults/death.h"
#include "exposed.h"
#include "letters.h"

#include <commparams/tag.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DATA, CONSENT, CHAT, CAST };

static int victim;

/* The victim dies when all the others have come this far, and makes no progress on here.device until then. */
static void kill_victim(void)
{
    let_go_last(victim);
    if (here.rank != victim)
        return;
    pause_for(20 * MILLISECOND); /* For the others to fall asleep. */
    die_now();
}

static void start(const char *const *settings)
{
    open_connected_device(settings);
    expect_failure_of(victim);
    CHECK_STATUS(cp_peer_status(here.device, victim), CP_OK);
}

static void wait_through_the_failure(const char *const *settings)
{
    start(settings);
    kill_victim();
    CHECK_BLAMES(cp_wait_until(here.device, never, nullptr, CP_FOREVER), victim);
    linger(); /* The failure is reported once. */
}

static void sleeping(void)
{
    wait_through_the_failure(nullptr);
}

static void spinning(void)
{
    wait_through_the_failure(SETTINGS("use_wakeup=false"));
}

static void blocked_on_backlog(void)
{
    start(SETTINGS("backlog_max=4K"));
    kill_victim();
    cp_status status;
    do
        status = cp_am_send(here.endpoint, victim, DATA, sample_bytes(0), KIB, 0);
    while (status == CP_OK);
    CHECK_BLAMES(status, victim);
}

static void blocked_on_rendezvous(void)
{
    start(nullptr);
    kill_victim();
    CHECK_BLAMES(cp_am_send(here.endpoint, victim, DATA, sample_bytes(0), 4 * MIB, 0), victim);
}

static void count_failed_event(const cp_event *event, void *count)
{
    CHECK_EQUAL(event->status, CP_ERR_PEER);
    CHECK_EQUAL(event->rank, victim);
    CHECK_EQUAL(failures, 0); /* The rank's operations end first. */
    ++*(uint64_t *)count;
}

static void post_large(int rank, cp_completion *completion)
{
    const cp_am am = {CP_STRUCT(cp_am),           .rank = rank,    .handler = DATA,
                      .payload = sample_bytes(0), .size = 4 * MIB, .completion = completion};
    CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_POSTED);
}

static void with_posts_pending(void)
{
    enum { POSTS = 5 };
    static uint64_t ended;
    start(SETTINGS("backlog_max=1G"));
    cp_completion *callback;
    cp_completion *counter;
    cp_completion *queue;
    CHECK_OK(cp_callback_create(here.device, count_failed_event, &ended, &callback));
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_OK(cp_queue_create(here.device, &queue));
    for (int post = 0; here.rank != victim && post < POSTS; post++) {
        post_large(victim, callback);
        post_large(victim, counter);
        post_large(victim, queue);
    }
    kill_victim();
    CHECK_BLAMES(cp_counter_wait(counter, POSTS, CP_FOREVER), victim);
    while (!failures)
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
    CHECK_EQUAL(ended, POSTS);
    CHECK_EQUAL(cp_counter_value(counter), POSTS);
    cp_event event;
    for (int post = 0; post < POSTS; post++) {
        CHECK_STATUS(cp_queue_wait(queue, &event, 0), CP_OK);
        CHECK(event.status == CP_ERR_PEER && event.rank == victim);
    }
    CHECK_STATUS(cp_queue_pop(queue, &event), CP_RETRY);
    CHECK_STATUS(cp_completion_destroy(queue), CP_OK);
    CHECK_STATUS(cp_completion_destroy(callback), CP_OK);
    CHECK_STATUS(cp_completion_destroy(counter), CP_OK);
}

static cp_status multicast(size_t size, cp_completion *remote_completion)
{
    const cp_am am = {CP_STRUCT(cp_am), .handler = CAST, .payload = sample_bytes(0), .size = size,
                      .remote_completion = remote_completion};
    return cp_am_multicast(here.endpoint, &am, (int[]){victim, here.rank}, 2);
}

static void with_composed_messages_pending(void)
{
    static uint64_t ended, casts;
    static unsigned char memory[MIB];
    start(SETTINGS("am_wra_mode=put", "backlog_max=1G"));
    cp_region *region;
    cp_completion *counter = new_counter();
    cp_am am = {CP_STRUCT(cp_am), .rank = victim, .handler = DATA, .size = 2 * KIB};
    cp_prepared open;
    CHECK_OK(cp_am_register(here.endpoint, CAST, count_message, &casts));
    CHECK_OK(cp_am_prepare(here.endpoint, &am, &open));
    CHECK_OK(cp_callback_create(here.device, count_failed_event, &ended, &am.remote_completion));
    CHECK_OK(cp_region_register(here.device, memory, sizeof memory, nullptr, &region));
    cp_remote *remote = exchange_regions(region);
    meet_aside();
    uint64_t posts = 0;
    for (; here.rank != victim && posts < 3; posts++) {
        cp_prepared prepared;
        am.size = posts == 1 ? 8 : MIB;
        am.destination = posts && here.next == victim ? remote : nullptr;
        CHECK_OK(cp_am_prepare(here.endpoint, &am, &prepared));
        memset(prepared.payload, 0, am.size);
        CHECK_STATUS(cp_am_commit(&prepared, am.size), CP_POSTED);
    }
    if (here.rank != victim)
        CHECK_STATUS(multicast(8, counter), CP_POSTED);
    kill_victim();
    while (!failures || !cp_counter_value(counter))
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
    CHECK_EQUAL(ended, posts);
    CHECK_BLAMES(cp_counter_wait(counter, 1, 0), victim);
    CHECK_BLAMES(cp_am_commit(&open, 0), victim);
    CHECK_BLAMES(multicast(MIB, nullptr), victim);
    CHECK_EQUAL(casts, 2);
    CHECK_EQUAL(cp_counter_value(counter), 1);
    await_all_back();
}

enum { TAG_LEFT, TAG_OFFERED, TAG_MATCHED, TAG_LAST, TAG_NEVER };

/* The victim leaves a whole message and two offers at each rank, and then makes no more progress. */
static void leave_tags(cp_completion *counter)
{
    for (int rank = 0; rank < victim; rank++)
        for (uint64_t tag = TAG_LEFT; tag <= TAG_LAST; tag++) {
            const size_t size = tag == TAG_OFFERED || tag == TAG_MATCHED ? MIB : 8;
            CHECK_OK(cp_tag_post(here.endpoint,
                                 &(cp_tagged){CP_STRUCT(cp_tagged), .rank = rank, .tag = tag,
                                              .payload = sample_bytes(0), .size = size, .completion = counter}));
        }
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
    kill_victim();
}

static void with_tags_pending(void)
{
    static unsigned char buffer[MIB];
    static uint64_t ended;
    /* With cross-memory attach, TAG_MATCHED could be fetched in the moment before its sender dies. */
    start(SETTINGS("held_max=32M", "shm_cross_memory=false"));
    cp_completion *callback;
    cp_completion *counter;
    CHECK_OK(cp_callback_create(here.device, count_failed_event, &ended, &callback));
    CHECK_OK(cp_counter_create(here.device, &counter));
    if (here.rank == victim)
        leave_tags(counter);
    CHECK_OK(cp_tag_receive(here.endpoint, victim, TAG_LAST, buffer, MIB, nullptr, PATIENCE));
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
    CHECK_OK(cp_tag_post_receive(here.endpoint, victim, TAG_MATCHED, buffer, MIB, callback, nullptr));
    CHECK_OK(cp_tag_post_receive(here.endpoint, victim, TAG_NEVER, nullptr, 0, callback, nullptr));
    CHECK_OK(cp_tag_post_receive(here.endpoint, CP_ANY_SOURCE, TAG_NEVER, nullptr, 0, counter, nullptr));
    CHECK_OK(cp_tag_post(here.endpoint, &(cp_tagged){CP_STRUCT(cp_tagged), .rank = victim, .payload = sample_bytes(0),
                                                     .size = MIB, .completion = callback}));
    kill_victim();
    CHECK_BLAMES(here.rank == 0 ? cp_tag_send(here.endpoint, victim, 0, sample_bytes(0), MIB, 0)
                                : cp_tag_receive(here.endpoint, victim, TAG_NEVER, nullptr, 0, nullptr, CP_FOREVER),
                 victim);
    while (!failures)
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
    CHECK_EQUAL(ended, 3);
    CHECK_STATUS(cp_tag_cancel(here.endpoint, CP_ANY_SOURCE, TAG_NEVER, nullptr), CP_OK);
    CHECK_STATUS(cp_tag_receive(here.endpoint, victim, TAG_LEFT, buffer, MIB, nullptr, 0), CP_OK);
    CHECK_BYTES(buffer, sample_bytes(0), 8);
    CHECK_BLAMES(cp_tag_receive(here.endpoint, CP_ANY_SOURCE, TAG_OFFERED, buffer, MIB, nullptr, 0), victim);
    CHECK_BLAMES(cp_tag_receive(here.endpoint, victim, CP_ANY_TAG, nullptr, 0, nullptr, CP_FOREVER), victim);
    CHECK_BLAMES(cp_tag_probe(here.endpoint, victim, CP_ANY_TAG, nullptr), victim);
    CHECK_BLAMES(cp_tag_send(here.endpoint, victim, 0, nullptr, 0, 0), victim);
}

static uint64_t placed, landed;

static void *place(const cp_message *message, void *buffer)
{
    count_message(message, &placed);
    return buffer;
}

static void count_landing(const cp_message *, void *)
{
    CHECK_EQUAL(failures, 0); /* The rank's operations end first. */
    landed++;
}

static void die(const cp_message *, void *)
{
    die_now();
}

/* A component that fetches the payload itself may have all of it. */
static void on_placed(const cp_message *message, void *buffer)
{
    if (message->status == CP_OK)
        CHECK_BYTES(buffer, sample_bytes(0), message->size);
    else
        CHECK_EQUAL(message->status, CP_ERR_PEER);
    count_landing(message, buffer);
}

static void while_sending_to_us(void)
{
    static unsigned char buffer[4 * MIB];
    start(SETTINGS("shm_cross_memory=false"));
    if (here.rank == victim) {
        cp_completion *counter;
        CHECK_OK(cp_counter_create(here.device, &counter));
        for (int rank = 0; rank < victim; rank++)
            post_large(rank, counter);
    } else {
        CHECK_OK(cp_am_register_placed(here.endpoint, DATA, place, on_placed, buffer));
        await_count(&placed, 1);
    }
    kill_victim();
    CHECK_BLAMES(cp_wait_until(here.device, never, nullptr, CP_FOREVER), victim);
    CHECK_EQUAL(landed, 1);
}

/* The victim dies in its own progress, while it helps to move the payload. */
static void in_mid_transfer(void)
{
    const size_t size = 256 * MIB;
    unsigned char *buffer = allocate(size);
    start(nullptr);
    if (here.rank == victim) {
        cp_am am = {CP_STRUCT(cp_am), .handler = DATA, .payload = buffer, .size = size};
        CHECK_OK(cp_counter_create(here.device, &am.completion));
        CHECK_OK(cp_am_post(here.endpoint, &am));
        CHECK_OK(cp_am_register(here.endpoint, CONSENT, die, nullptr));
        cp_wait_until(here.device, never, nullptr, CP_FOREVER);
    }
    CHECK_OK(cp_am_register_placed(here.endpoint, DATA, place, count_landing, buffer));
    await_count(&placed, 1);
    CHECK_OK(cp_am_send(here.endpoint, victim, CONSENT, nullptr, 0, 0));
    CHECK_BLAMES(cp_wait_until(here.device, never, nullptr, CP_FOREVER), victim);
    CHECK_EQUAL(landed, 1);
    free(buffer);
}

static void check_collectives_fail(void)
{
    int value = 0;
    int all[RANKS_MAX];
    CHECK_BLAMES(cp_barrier(here.device), victim);
    CHECK_BLAMES(cp_allreduce(here.device, &value, all, 1, CP_INT32, CP_SUM), victim);
    CHECK_BLAMES(cp_allgather(here.device, &value, all, sizeof value), victim);
    CHECK_BLAMES(cp_broadcast(here.device, &value, sizeof value, victim), victim);
    CHECK_BLAMES(cp_barrier(here.device), victim);
}

static void in_collectives(void)
{
    start(SETTINGS("barrier_radix=2"));
    kill_victim();
    check_collectives_fail();
}

static void before_any_contact(void)
{
    open_device(SETTINGS("barrier_radix=2"));
    meet_aside(); /* Connecting may need progress, and none follows the consent. */
    kill_victim();
    check_collectives_fail();
}

/* A broadcast fails only below the victim, so some ranks go on to a barrier while others close. */
static void while_others_are_in_a_barrier(void)
{
    start(SETTINGS("barrier_radix=2"));
    kill_victim();
    int value = 0;
    if (cp_broadcast(here.device, &value, sizeof value, victim - 2) == CP_OK)
        CHECK_BLAMES(cp_barrier(here.device), victim);
}

static void in_close(void)
{
    start(nullptr);
    kill_victim();
}

static void beside_a_stalled_rank(void)
{
    static uint64_t releases;
    start(SETTINGS("peer_timeout=100ms"));
    if (here.rank == 0) {
        send_until_refused(1, DATA, KIB);
        CHECK_OK(cp_am_send(here.endpoint, 1, DATA, sample_bytes(0), KIB, 0));
    }
    kill_victim();
    cp_endpoint *aside = cp_device_endpoint(here.aside, 0);
    if (here.rank == 0) {
        const int64_t began = now();
        CHECK_BLAMES(cp_device_close(here.device), victim);
        CHECK_COMPARE(now() - began, <, PATIENCE / 4); /* Far below the default peer_timeout. */
        CHECK_OK(cp_am_send(aside, 1, CHAT, nullptr, 0, 0));
    } else {
        CHECK_OK(cp_on_failure(here.device, nullptr, nullptr)); /* Rank 0 leaves too, without waiting for this one. */
        CHECK_OK(cp_am_register(aside, CHAT, count_message, &releases));
        here.device = here.aside;
        await_despite_failure(&releases, 1);
    }
}

enum { OPERATION_KINDS = 5 };

static void post_every_kind(cp_remote *remote, cp_remote *signals, unsigned char *result, cp_completion *completion)
{
    const cp_rma operations[OPERATION_KINDS] = {
        {.kind = CP_GET, .result = result + KIB, .size = MIB},
        {.size = MIB, .signal.remote = signals},
        {.size = 8},
        {.kind = CP_ACCUMULATE, .result = result, .size = 8},
        {.kind = CP_GET, .result = result + 8, .size = 8, .blocks = 3, .remote_stride = 16},
    };
    for (size_t i = 0; i < LENGTH(operations); i++) {
        cp_rma rma = operations[i];
        rma.struct_size = sizeof rma;
        rma.remote = remote;
        rma.source = sample_bytes(0);
        rma.remote_completion = completion;
        CHECK_STATUS(cp_rma_post(&rma), CP_POSTED);
    }
}

static bool has_served(void *)
{
    return statistic("rma_served") > 0;
}

/* The victim is the origin of operations that hold the others' regions, and the target of theirs. */
static void in_one_sided_operations(void)
{
    static unsigned char result[KIB + MIB];
    static uint64_t ended, unanswered[3];
    const uint64_t one = 1;
    start(SETTINGS("backlog_max=1G", "shm_cross_memory=false"));
    exposed heap = expose(REGISTERED, MIB);
    const exposed allocated = expose(ALLOCATED, 8);
    cp_completion *callback;
    CHECK_OK(cp_callback_create(here.device, count_failed_event, &ended, &callback));
    meet_aside();
    for (int rank = 0; here.rank == victim && rank < victim; rank++)
        CHECK_STATUS(rank % 2 ? cp_get(heap.of[rank], 0, result, MIB, 0) : cp_put(heap.of[rank], 0, result, MIB, 0),
                     CP_POSTED);
    meet_aside();
    if (here.rank != victim) {
        CHECK_OK(cp_wait_until(here.device, has_served, nullptr, PATIENCE));
        for (size_t i = 0; i < LENGTH(unanswered); i++)
            CHECK_STATUS(cp_fetch_op(heap.of[victim], 0, &one, &unanswered[i], CP_UINT64, CP_SUM, 0), CP_POSTED);
        post_every_kind(heap.of[victim], allocated.of[victim], result, callback);
    }
    kill_victim();
    CHECK_STATUS(cp_region_free(heap.region), CP_OK);
    CHECK_BLAMES(cp_rma_flush(here.device, CP_ALL_RANKS), victim);
    CHECK_STATUS(cp_rma_flush(here.device, CP_ALL_RANKS), CP_OK);
    CHECK_BLAMES(cp_rma_flush(here.device, victim), victim);
    CHECK_BLAMES(cp_put(heap.of[victim], 0, result, 8, 0), victim);
    CHECK_BLAMES(cp_get(heap.of[victim], 0, result, MIB, 0), victim);
    CHECK_STATUS(cp_put(allocated.of[victim], 0, result, 8, 0),
                 cp_remote_pointer(allocated.of[victim]) ? CP_OK : CP_ERR_PEER);
    await_despite_failure(&failures, 1);
    CHECK_EQUAL(ended, OPERATION_KINDS);
    CHECK_EQUAL(statistic("outstanding"), 0);
    CHECK_OK(cp_remote_close(allocated.of[victim]));
    free(heap.heap);

    int survivors[RANKS_MAX];
    for (int rank = 0; rank < victim; rank++) {
        survivors[rank] = rank;
        CHECK_OK(cp_fetch_op(allocated.of[rank], 0, &one, nullptr, CP_UINT64, CP_SUM, 0));
    }
    cp_group *group;
    CHECK_OK(cp_group_create(here.device, survivors, victim, &group));
    CHECK_STATUS(cp_rma_flush(here.device, CP_ALL_RANKS), CP_OK);
    CHECK_STATUS(cp_group_barrier(group), CP_OK);
    CHECK_BYTES(allocated.base, &(uint64_t){(uint64_t)victim}, sizeof one);
}

static void check_aftermath(void)
{
    await_despite_failure(&failures, 1);
    CHECK_BLAMES(cp_peer_status(here.device, victim), victim);
    CHECK_BLAMES(cp_am_send(here.endpoint, victim, DATA, nullptr, 0, 0), victim);
    CHECK_EQUAL(statistic("peers_failed"), 1);
    talk_without(victim);
    CHECK_EQUAL(failures, 1);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
        bool has_aftermath;
    } scenes[] = {{"sleeping", sleeping, true},
                  {"spinning", spinning, true},
                  {"blocked_on_backlog", blocked_on_backlog, true},
                  {"blocked_on_rendezvous", blocked_on_rendezvous, true},
                  {"with_posts_pending", with_posts_pending, true},
                  {"with_composed_messages_pending", with_composed_messages_pending, true},
                  {"with_tags_pending", with_tags_pending, true},
                  {"while_sending_to_us", while_sending_to_us, true},
                  {"in_mid_transfer", in_mid_transfer, true},
                  {"in_one_sided_operations", in_one_sided_operations, true},
                  {"in_collectives", in_collectives, true},
                  {"before_any_contact", before_any_contact, false},
                  {"while_others_are_in_a_barrier", while_others_are_in_a_barrier, false},
                  {"in_close", in_close, false},
                  {"beside_a_stalled_rank", beside_a_stalled_rank, false}};
    size_t scene = 0;
    while (scene < LENGTH(scenes) && (argc != 2 || strcmp(scenes[scene].name, argv[1]) != 0))
        scene++;
    CHECK_THAT(scene < LENGTH(scenes), "the argument is not the name of a scene");

    fixture_join(2);
    victim = here.ranks - 1;
    scenes[scene].play();
    if (scenes[scene].has_aftermath)
        check_aftermath();
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
    check_error_names(victim);
    if (scenes[scene].play == in_close)
        check_prompt();
    puts("survived");
    return 0;
}
