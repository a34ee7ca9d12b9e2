/* Each rank keeps operations of one kind under way to both others, and one is killed by a timer, at whatever
 * instruction. Each operation ends exactly once: in a counter, a queue or a callback, by turns.
 * Usage: streams KIND VICTIM. Each survivor that passes prints "survived". */
#include "../conformance/exposed.h"
#include "death.h"

#include <commparams/window.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { DATA, RANKS = 3, DEPTH = 6, LIFE_MAX_MICROSECONDS = 20000, BARRIERS_BEFORE_BOARD = 256 };

typedef enum way { BY_CALLBACK, BY_QUEUE, BY_COUNTER, WAYS } way;

/* The place of one operation after another. */
typedef struct slot {
    int rank;
    cp_completion *completion;
    way way;
    uint64_t posted, ended;
    bool broken;
    unsigned char *result;
} slot;

typedef struct kind {
    const char *name;
    void (*stream)(void);
    cp_status (*post)(slot *place);
    size_t size;
    const char *proof; /* A counter of the path under test. The victim lives until it has moved. */
    bool in_window;    /* Only there could ucx and ofi use their own put and get. */
    bool allocated;    /* The payload lies in memory that neighbours map. */
} kind;

static const kind *chosen;
static int victim;
static const unsigned char *payload;
static exposed memory;
static cp_window *memory_window, *locked;
static slot slots[RANKS - 1][DEPTH];

static cp_status post_message(slot *place)
{
    return cp_am_post(here.endpoint,
                      &(cp_am){CP_STRUCT(cp_am), .rank = place->rank, .handler = DATA, .payload = payload,
                               .size = chosen->size, .remote_completion = place->completion, .context = place});
}

static cp_status post_access(slot *place, cp_rma rma)
{
    rma.struct_size = sizeof rma;
    rma.flags = CP_SIGNAL;
    rma.remote = chosen->in_window ? nullptr : memory.of[place->rank];
    rma.size = chosen->size;
    rma.remote_completion = place->completion;
    rma.context = place;
    return chosen->in_window ? cp_window_access(memory_window, place->rank, 0, &rma) : cp_rma_post(&rma);
}

static cp_status post_get(slot *place)
{
    memset(place->result, 0, chosen->size);
    return post_access(place, (cp_rma){.kind = CP_GET, .result = place->result});
}

static cp_status post_put(slot *place)
{
    return post_access(place, (cp_rma){.kind = CP_PUT, .source = payload});
}

static void check_payload(const cp_message *message, void *)
{
    CHECK_EQUAL(message->size, chosen->size);
    CHECK_BYTES(message->payload, sample_bytes(0), chosen->size);
}

static void end(slot *place, cp_status status)
{
    CHECK_EQUAL(++place->ended, place->posted);
    if (status == CP_OK && chosen->post == post_get)
        CHECK_BYTES(place->result, sample_bytes(0), chosen->size);
    if (status == CP_OK)
        return;
    CHECK_EQUAL(status, CP_ERR_PEER);
    CHECK_EQUAL(place->rank, victim);
    check_prompt();
    place->broken = true;
}

static void take_event(const cp_event *event, void *place)
{
    CHECK(event->context == place);
    CHECK_EQUAL(event->rank, ((slot *)place)->rank);
    end(place, event->status);
}

static void collect(slot *place)
{
    cp_event event;
    while (place->way == BY_QUEUE && cp_queue_pop(place->completion, &event) == CP_OK)
        take_event(&event, place);
    while (place->way == BY_COUNTER && cp_counter_value(place->completion) > place->ended) {
        const cp_status status = cp_counter_wait(place->completion, place->ended + 1, 0);
        if (status != CP_OK)
            check_error_names(victim);
        end(place, status);
    }
}

static void refill(slot *place)
{
    const cp_status status = chosen->post(place);
    place->posted += status == CP_POSTED;
    if (status == CP_POSTED)
        return;
    CHECK_EQUAL(place->rank, victim);
    CHECK_BLAMES(status, victim);
    place->broken = true;
}

/* Returns whether any operation is under way. */
static bool take_turn(bool posting)
{
    bool busy = false;
    const cp_status status = cp_wait_until(here.device, never, nullptr, MILLISECOND / 10);
    CHECK(status == CP_ERR_TIMEOUT || status == CP_ERR_PEER);
    for (int i = 0; i < (RANKS - 1) * DEPTH; i++) {
        slot *place = &slots[i / DEPTH][i % DEPTH];
        collect(place);
        if (posting && !place->broken && place->ended == place->posted)
            refill(place);
        busy |= place->ended < place->posted;
    }
    return busy;
}

static void make_slots(void)
{
    static unsigned char results[(RANKS - 1) * DEPTH][MIB];
    for (int i = 0; i < (RANKS - 1) * DEPTH; i++) {
        slot *place = &slots[i / DEPTH][i % DEPTH];
        *place = (slot){.rank = (here.rank + 1 + i / DEPTH) % RANKS, .way = (way)(i % WAYS), .result = results[i]};
        CHECK_OK(place->way == BY_CALLBACK ? cp_callback_create(here.device, take_event, place, &place->completion)
                 : place->way == BY_QUEUE  ? cp_queue_create(here.device, &place->completion)
                                           : cp_counter_create(here.device, &place->completion));
    }
}

static cp_window *open_window(cp_window_flavor flavor, void *base, size_t size)
{
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = flavor, .base = base, .size = size};
    cp_window *window;
    CHECK_OK(cp_window_open(cp_device_group(here.device), &options, &window));
    return window;
}

static void expose_samples(void)
{
    static unsigned char bytes[MIB];
    memcpy(bytes, sample_bytes(0), MIB);
    cp_region *region;
    CHECK_OK(cp_region_register(here.device, bytes, MIB, nullptr, &region));
    memory = expose_region(region);
    memory_window = open_window(CP_WINDOW_CREATE, bytes, MIB);
    CHECK_OK(cp_window_lock_all(memory_window, CP_NO_CHECK));
    payload = chosen->allocated ? memcpy(expose(ALLOCATED, MIB).base, bytes, MIB) : sample_bytes(0);
}

static void on_alarm(int)
{
    die_now(); // NOLINT(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): it makes system calls only.
}

static void light_the_fuse(void)
{
    static bool lit;
    if (lit || here.rank != victim || (chosen->proof && !statistic(chosen->proof)))
        return;
    lit = true;
    tap_generator generator = tap_generator_for(0);
    const suseconds_t life = 1 + (suseconds_t)tap_random_below(&generator, LIFE_MAX_MICROSECONDS);
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    CHECK_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = life}, nullptr), 0);
}

static void stream_operations(void)
{
    for (const int64_t began = now(); !failures; CHECK(now() - began < PATIENCE)) {
        light_the_fuse();
        take_turn(true);
    }
    for (const int64_t began = now(); take_turn(false); CHECK(now() - began < PATIENCE))
        continue;
}

static void stream_barriers(void)
{
    cp_status status;
    do
        light_the_fuse();
    while ((status = cp_barrier(here.device)) == CP_OK);
    CHECK_BLAMES(status, victim);
}

/* The victim's last barrier is the one that makes shm's board, or one next to that. */
static void stream_up_to_the_board(void)
{
    if (here.rank != victim) {
        stream_barriers();
        return;
    }
    tap_generator generator = tap_generator_for(0);
    const uint64_t last = BARRIERS_BEFORE_BOARD - 1 + tap_random_below(&generator, 3);
    while (statistic("barrier_rounds") < last)
        CHECK_OK(cp_barrier(here.device));
    die_now();
}

/* The lock is a survivor's. Its holders make two words equal again, which only the victim may leave undone. */
static void stream_locks(void)
{
    const int owner = (victim + 1) % RANKS;
    light_the_fuse();
    for (bool last = false; !last;) {
        last = failures;
        uint64_t words[2];
        const cp_status status = cp_window_lock(locked, owner, CP_LOCK_EXCLUSIVE, 0);
        CHECK_OK(status);
        if (status == CP_ABANDONED)
            check_prompt();
        CHECK_OK(cp_window_get(locked, owner, 0, words, sizeof words));
        CHECK_OK(cp_window_flush(locked, owner));
        CHECK(words[0] == words[1] || status == CP_ABANDONED);
        words[0]++;
        for (size_t i = 0; i < LENGTH(words); i++) {
            CHECK_OK(cp_window_put(locked, owner, i * sizeof *words, words, sizeof *words));
            CHECK_OK(cp_window_flush(locked, owner));
        }
        CHECK_OK(cp_window_unlock(locked, owner));
    }
    check_prompt();
}

static const kind kinds[] = {
    {"eager", stream_operations, post_message, .size = 200},
    {"rendezvous", stream_operations, post_message, MIB, .proof = "sends_rendezvous"},
    {"staged", stream_operations, post_message, MIB, .proof = "shm_bytes_staged"},
    {"mapped", stream_operations, post_message, MIB, .proof = "shm_bytes_mapped", .allocated = true},
    {"get", stream_operations, post_get, .size = MIB},
    {"put", stream_operations, post_put, .size = MIB},
    {"window_get", stream_operations, post_get, MIB, .in_window = true},
    {"window_put", stream_operations, post_put, MIB, .in_window = true},
    {"native_get", stream_operations, post_get, MIB, .proof = "rma_native"},
    {"native_put", stream_operations, post_put, MIB, .proof = "rma_native"},
    {"barrier", .stream = stream_barriers},
    {"board", stream_barriers, .proof = "barrier_marks"},
    {"new_board", .stream = stream_up_to_the_board},
    {"lock", .stream = stream_locks},
};

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 3);
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (strcmp(kinds[i].name, argv[1]) == 0)
            chosen = &kinds[i];
    CHECK_THAT(chosen, "%s is not a kind of operation", argv[1]);
    victim = (int)strtol(argv[2], nullptr, 10);

    fixture_join(RANKS);
    CHECK_EQUAL(here.ranks, RANKS);
    open_connected_device(nullptr);
    expect_failure_of(victim);
    CHECK_OK(cp_am_register(here.endpoint, DATA, check_payload, nullptr));
    expose_samples();
    locked = open_window(CP_WINDOW_ALLOCATE, nullptr, KIB);
    make_slots();
    let_go_last(victim);
    chosen->stream();
    await_despite_failure(&failures, 1);
    talk_without(victim);
    take_turn(false); /* Nothing ends a second time. */
    CHECK_EQUAL(failures, 1);
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
    check_error_names(victim);
    puts("survived");
    return 0;
}
