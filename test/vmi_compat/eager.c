/* The boundaries, promotion, and declared clusters, seen through the API. Rank 0 receives.
 * test-ranks: 3 */
#include "../conformance/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DATA, LATE, LONG = 400 << 10 };

/* The payload that takes so much, with the head of its record and the charge for keeping it. */
#define KIB_OF_CREDIT (KIB - 8 - 128)

static uint64_t handled;

typedef struct query {
    const char *name;
    int64_t number;
    char text[64];
    bool found;
} query;

static void match(const cp_fact *fact, void *arg)
{
    query *asked = arg;
    if (strcmp(fact->name, asked->name) != 0)
        return;
    asked->found = true;
    asked->number = fact->number;
    snprintf(asked->text, sizeof asked->text, "%s", fact->text ? fact->text : "");
}

static query ask(int rank, const char *name)
{
    query asked = {.name = name};
    CHECK_OK(cp_peer_facts(here.device, rank, match, &asked));
    CHECK_THAT(asked.found, "there is no fact named %s", name);
    return asked;
}

static int64_t fact(int rank, const char *name)
{
    return ask(rank, name).number;
}

static void await_fact(int rank, const char *name, int64_t wanted)
{
    for (const int64_t began = now(); fact(rank, name) != wanted;) {
        CHECK_THAT(now() - began < PATIENCE, "%s is %jd, not %jd", name, (intmax_t)fact(rank, name), (intmax_t)wanted);
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, MILLISECOND / 10), CP_ERR_TIMEOUT);
    }
}

static void on_data(const cp_message *message, void *count)
{
    CHECK_BYTES(message->payload, sample_bytes(message->size), message->size);
    count_message(message, count);
}

/* Connects rank 0 to the others with no message. */
static void start(const char *const *settings)
{
    open_device(settings);
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, on_data, &handled));
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
}

/* Closing sends frames, which must not reach a rank that is still counting. */
static void finish(void)
{
    meet_aside();
    close_device();
}

static void post(unsigned handler, size_t size, int count)
{
    cp_am am = {CP_STRUCT(cp_am), .handler = handler, .payload = sample_bytes(size), .size = size};
    CHECK_OK(cp_counter_create(here.device, &am.completion));
    while (count--)
        CHECK_OK(cp_am_post(here.endpoint, &am));
}

/* Rank 0 makes no progress until all has been posted. */
static void send_from(int sender, size_t size, int count)
{
    const uint64_t wanted = handled + (uint64_t)count;
    if (here.rank == sender)
        post(DATA, size, count);
    meet_aside();
    do
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
    while (sum_aside(here.rank == 0 && handled < wanted));
}

static void promote(int rank, const char *ring, int count)
{
    if (here.rank == 0)
        CHECK_OK(cp_peer_promote(here.device, rank));
    if (here.rank == rank)
        await_fact(0, ring, count);
    meet_aside();
}

static void check_counters(int rank, int normal_short, int normal_long, int eager_short, int eager_long)
{
    if (here.rank != 0)
        return;
    CHECK_EQUAL(fact(rank, "normal_short"), normal_short);
    CHECK_EQUAL(fact(rank, "normal_long"), normal_long);
    CHECK_EQUAL(fact(rank, "eager_short"), eager_short);
    CHECK_EQUAL(fact(rank, "eager_long"), eager_long);
}

static void a_connection_is_made_on_first_use(void)
{
    open_device(nullptr);
    CHECK_TEXT(ask(here.next, "state").text, "disconnected");
    CHECK_EQUAL(fact(here.next, "rank"), here.next);
    CHECK_EQUAL(fact(here.next, "cluster"), -1);
    CHECK_EQUAL(statistic("vmi_compat_dials"), 0);
    CHECK_OK(cp_barrier(here.device));
    CHECK_TEXT(ask(here.next, "state").text, "connected");
    CHECK_CONTAINS(ask(here.next, "address").text, "127.0.0.1:");
    CHECK_EQUAL(statistic("vmi_compat_connections"), here.ranks - 1);
    CHECK_STATUS(cp_peer_facts(here.device, here.ranks, match, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_peer_facts(here.device, 0, nullptr, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_peer_promote(here.device, -1), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_peer_promote(here.device, here.rank), CP_ERR_UNSUPPORTED);
    finish();
}

static void the_boundaries_choose_the_way(void)
{
    start(SETTINGS("eager_max=64", "vmi_small_message_boundary=2048", "vmi_medium_message_boundary=16384"));
    send_from(1, 2047, 1);
    CHECK_EQUAL(statistic("vmi_compat_frames_gathered"), 0);
    send_from(1, 2048, 1);
    CHECK_EQUAL(statistic("vmi_compat_frames_gathered"), here.rank == 1);
    send_from(1, 16383, 1);
    check_counters(1, 3, 0, 0, 0);
    send_from(1, 16384, 1);
    check_counters(1, 3, 1, 0, 0);
    finish();
}

static void check_promoted(bool first, bool second)
{
    if (here.rank == 0)
        CHECK(fact(1, "promoted") == first && fact(2, "promoted") == second);
}

/* The barrier at the start counts as one receive from each. */
static void the_busy_are_promoted_and_the_quiet_demoted(void)
{
    start(SETTINGS("vmi_eager_interval=40", "vmi_eager_threshold=10"));
    send_from(1, 8, 9);
    send_from(2, 8, 28);
    check_promoted(false, false);
    send_from(2, 8, 1);
    check_promoted(false, true);
    if (here.rank == 2)
        await_fact(0, "short_out_count", 16);
    send_from(1, 8, 11);
    send_from(2, 8, 29);
    check_promoted(true, true);
    send_from(1, 8, 40);
    check_promoted(true, false);
    if (here.rank == 2)
        await_fact(0, "long_out_count", 0);
    send_from(2, 60 * KIB, 100); /* Its credit still comes back. */
    finish();
}

static void promotion_can_be_forbidden_and_is_capped(void)
{
    start(SETTINGS("vmi_eager_protocol=false", "vmi_eager_interval=1", "vmi_eager_threshold=0"));
    send_from(1, 8, 5);
    check_promoted(false, false);
    CHECK_STATUS(cp_peer_promote(here.device, here.next), CP_ERR_UNSUPPORTED);
    finish();

    start(SETTINGS("vmi_eager_short_pollset_size_maximum=1", "vmi_eager_interval=10", "vmi_eager_threshold=1"));
    promote(1, "short_out_count", 16);
    send_from(2, 8, 30);
    check_promoted(true, false);
    if (here.rank == 0)
        CHECK_STATUS(cp_peer_promote(here.device, 2), CP_ERR_STATE);
    finish();
}

static void only_the_promoted_are_read_directly(void)
{
    start(nullptr);
    promote(1, "short_out_count", 16);
    const uint64_t before = statistic("vmi_compat_direct_reads");
    CHECK_COMPARE(cp_progress(here.device), >=, 0);
    CHECK_EQUAL(statistic("vmi_compat_direct_reads") > before, here.rank == 0);
    finish();
}

static void slots_run_out_and_come_back(void)
{
    enum { SLOTS = 40 };
    start(SETTINGS("vmi_eager_short_slots=40"));
    promote(1, "short_out_count", SLOTS);
    send_from(1, 8, 29);
    if (here.rank == 0)
        CHECK(fact(1, "short_in_owed") == 29 && fact(1, "short_in_next") == 29 && fact(1, "short_in_in_use") == 0);
    if (here.rank == 1)
        CHECK(fact(0, "short_out_available") == 11 && fact(0, "short_out_in_use") == 29);
    CHECK_EQUAL(statistic("vmi_compat_credits_sent_alone"), 0);
    send_from(1, 8, 1);
    CHECK_EQUAL(statistic("vmi_compat_credits_sent_alone"), here.rank == 0);
    if (here.rank == 1)
        await_fact(0, "short_out_oldest", 30);

    send_from(1, 8, 5);
    if (here.rank == 0)
        CHECK_OK(cp_am_send(here.endpoint, 1, DATA, nullptr, 0, 0));
    if (here.rank == 1)
        await_fact(0, "short_out_available", SLOTS);
    CHECK_EQUAL(statistic("vmi_compat_credits_sent_alone"), here.rank == 0);

    meet_aside();
    send_from(1, 8, SLOTS + 7);
    check_counters(1, 7, 0, 35 + SLOTS, 0);
    finish();
}

static void promotion_lends_up_to_half_the_budget(void)
{
    start(SETTINGS("vmi_eager_short_slots=2", "vmi_medium_message_boundary=16K", "vmi_eager_long_buffers=1",
                   "vmi_eager_long_buffer_size=20K", "credit_initial=4K", "credit_max=0", "credit_budget=120K"));
    promote(1, "short_out_count", 2);
    promote(2, "short_out_count", 2);
    if (here.rank == 0) {
        CHECK_EQUAL(fact(1, "credit_lent"), 52 * KIB);
        CHECK_EQUAL(fact(2, "credit_lent"), 8 * KIB);
        CHECK(fact(1, "long_in_count") == 1 && fact(2, "long_in_count") == 0);
    }
    meet_aside();
    if (here.rank != 0) {
        const uint64_t kib = send_until_refused(0, LATE, KIB_OF_CREDIT);
        CHECK_EQUAL(kib, here.rank == 1 ? 56 : 12);
    }
    meet_aside();
    CHECK_OK(cp_am_register(here.endpoint, LATE, count_message, &handled));
    finish();
}

/* A loan is 232 KiB. */
#define SMALL_LOANS                                                                                                    \
    "vmi_eager_short_slots=2", "vmi_medium_message_boundary=16K", "vmi_eager_long_buffers=1",                          \
        "vmi_eager_long_buffer_size=200K", "credit_initial=4K", "credit_max=0", "vmi_eager_interval=20",               \
        "vmi_eager_threshold=10"

static void promotion_again_and_again_adds_no_credit(void)
{
    start(SETTINGS(SMALL_LOANS, "credit_budget=1M"));
    for (int cycle = 0; cycle < 5; cycle++) {
        send_from(1, 8, 40);
        check_promoted(true, false);
        send_from(2, 8, 40);
        check_promoted(false, true);
    }
    if (here.rank == 1) {
        await_fact(0, "long_out_count", 0);
        CHECK_COMPARE(send_until_refused(0, LATE, KIB_OF_CREDIT), <=, 4 + 232);
    }
    meet_aside();
    CHECK_OK(cp_am_register(here.endpoint, LATE, count_message, &handled));
    finish();
}

static void repaid_credit_goes_to_a_peer_that_lacks_buffers(void)
{
    start(SETTINGS(SMALL_LOANS, "credit_budget=464K"));
    send_from(1, 8, 40);
    send_from(2, 8, 40);
    check_promoted(false, true);
    if (here.rank == 0)
        CHECK(fact(1, "credit_lent") > (int64_t)(32 * KIB) && fact(2, "long_in_count") == 0);
    for (int round = 0; round < 20; round++) {
        send_from(1, 12 * KIB, 1);
        send_from(2, 8, 19);
    }
    if (here.rank == 0)
        CHECK(fact(1, "credit_lent") == 0 && fact(2, "credit_lent") == 232 * KIB);
    if (here.rank == 2)
        await_fact(0, "long_out_count", 1);
    finish();
}

static void long_buffers_are_for_priority_zero(void)
{
    start(SETTINGS("num_priorities=2"));
    promote(1, "long_out_count", 3);
    if (here.rank == 1) {
        cp_am am = {CP_STRUCT(cp_am), .handler = DATA, .payload = sample_bytes(LONG), .size = LONG, .priority = 1};
        CHECK_OK(cp_counter_create(here.device, &am.completion));
        CHECK_OK(cp_am_post(here.endpoint, &am));
    }
    do
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
    while (sum_aside(here.rank == 0 && !handled));
    check_counters(1, 0, 1, 0, 0);
    finish();
}

static void long_buffers_spare_the_handshake(void)
{
    enum { BUFFERS = 5 };
    start(SETTINGS("vmi_eager_long_buffers=5", "vmi_eager_long_buffer_size=400K"));
    send_from(1, LONG, 1);
    promote(1, "long_out_count", BUFFERS);
    send_from(1, LONG + 1, 1);
    check_counters(1, 0, 2, 0, 0);
    send_from(1, LONG, BUFFERS + 2);
    check_counters(1, 0, 4, 0, BUFFERS);
    if (here.rank == 1) {
        CHECK_EQUAL(statistic("sends_rendezvous"), 4);
        await_fact(0, "long_out_available", BUFFERS);
        post(LATE, LONG, 2);
        CHECK_EQUAL(fact(0, "long_out_next"), 2);
    }
    /* A buffer is in use until its handler has run. */
    if (here.rank == 0)
        await_fact(1, "long_in_in_use", 2);
    CHECK_OK(cp_barrier(here.device));
    CHECK_OK(cp_am_register(here.endpoint, LATE, on_data, &handled));
    if (here.rank == 0)
        await_fact(1, "long_in_in_use", 0);
    CHECK_OK(cp_barrier(here.device));
    finish();
}

static int score(int from, int to)
{
    cp_route route;
    CHECK_COMPARE(cp_device_routes(here.device, from, to, &route, 1), >=, 1);
    return route.score;
}

static void a_distant_peer_gets_no_slots_and_a_lower_score(void)
{
    start(SETTINGS(here.rank == 2 ? "vmi_cluster=7" : "vmi_cluster=0"));
    CHECK_COMPARE(score(0, 2), <, score(0, 1));
    CHECK_EQUAL(fact(here.next, "cluster"), here.next == 2 ? 7 : 0);
    promote(1, "long_out_count", 3);
    promote(2, "long_out_count", 3);
    if (here.rank != 0)
        CHECK_EQUAL(fact(0, "short_out_count"), here.rank == 1 ? 16 : 0);
    finish();

    start(here.rank == 2 ? SETTINGS("vmi_cluster=7") : nullptr);
    CHECK_EQUAL(score(0, 2), score(0, 1));
    finish();
}

int main(void)
{
    CHECK_EQUAL(setenv("COMMPARAMS_COMPONENTS", "vmi_compat", 1), 0);
    fixture_join(3);
    TAP_CASE(a_connection_is_made_on_first_use);
    TAP_CASE(the_boundaries_choose_the_way);
    TAP_CASE(the_busy_are_promoted_and_the_quiet_demoted);
    TAP_CASE(promotion_can_be_forbidden_and_is_capped);
    TAP_CASE(only_the_promoted_are_read_directly);
    TAP_CASE(slots_run_out_and_come_back);
    TAP_CASE(promotion_lends_up_to_half_the_budget);
    TAP_CASE(promotion_again_and_again_adds_no_credit);
    TAP_CASE(repaid_credit_goes_to_a_peer_that_lacks_buffers);
    TAP_CASE(long_buffers_are_for_priority_zero);
    TAP_CASE(long_buffers_spare_the_handshake);
    TAP_CASE(a_distant_peer_gets_no_slots_and_a_lower_score);
    return fixture_leave();
}
