/* The parameters that bound and order messages each have their effect. Every rank sends to the next. */
#include "letters.h"

enum { OTHER = FIRST_FREE_HANDLER, KEPT_MAX = 2000, CHAIN_LENGTH = 20 };

static uint64_t others, kept_count, released_count;
static const cp_message *kept[KEPT_MAX];

static void start(const char *const *settings)
{
    letters_open(settings);
    others = kept_count = released_count = 0;
    CHECK_OK(cp_am_register(here.endpoint, OTHER, count_message, &others));
}

/* No rank's handler runs before every rank has made its checks. */
static void accept_letters_and_close(void)
{
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
    letters_accept(true);
    letters_close();
}

static size_t hint(void)
{
    size_t size;
    CHECK_OK(cp_am_size_hint(here.endpoint, &(cp_am){CP_STRUCT(cp_am), .rank = here.next}, &size));
    return size;
}

/* Letters are not being accepted, so only credit and the backlog take them. */
static void fill_the_backlog(void)
{
    while (hint())
        CHECK_STATUS(letter_send(here.next, KIB, 0), CP_OK);
}

static bool send_from_a_callback(void *status)
{
    *(cp_status *)status = cp_am_send(here.endpoint, here.next, OTHER, nullptr, 0, 0);
    return true;
}

static void check_progress_endpoint(const char *setting, cp_status expected)
{
    start(SETTINGS(setting, "unhandled_max=0", "credit_initial=4K", "credit_max=0", "backlog_max=4K",
                   "handler_backlog_max=0"));
    letters_accept(false);
    fill_the_backlog();
    cp_status status;
    CHECK_OK(cp_wait_until(here.device, send_from_a_callback, &status, PATIENCE));
    CHECK_STATUS(status, expected);
    await_count(&others, expected == CP_OK);
    accept_letters_and_close();
}

static void alloc_progress_endpoint_lets_callbacks_pass_a_full_backlog(void)
{
    check_progress_endpoint("alloc_progress_endpoint=false", CP_RETRY);
    check_progress_endpoint("alloc_progress_endpoint=true", CP_OK);
}

static void priority_size_max_bounds_the_unordered_messages_that_pass(void)
{
    start(SETTINGS("priority_size_max=200"));
    letters_accept(false);
    CHECK_OK(letter_send(here.next, 0, 0));
    const cp_am small = {CP_STRUCT(cp_am), .rank = here.next, .handler = OTHER, .flags = CP_UNORDERED, .size = 4 * KIB};
    cp_prepared prepared;
    CHECK_OK(cp_am_send(here.endpoint, here.next, OTHER, sample_bytes(0), 201, CP_UNORDERED));
    CHECK_OK(cp_am_send(here.endpoint, here.next, OTHER, sample_bytes(0), 200, CP_UNORDERED));
    CHECK_OK(cp_am_prepare(here.endpoint, &small, &prepared));
    CHECK_OK(cp_am_commit(&prepared, 0));
    await_count(&others, 2);
    linger();
    CHECK_EQUAL(others, 2);
    CHECK_EQUAL(statistic("sends_expedited"), 2);
    accept_letters_and_close();
    CHECK_EQUAL(others, 3);
}

static void fp_max_bounds_the_sends_without_a_request(void)
{
    start(SETTINGS("fp_max=300"));
    const uint64_t before = statistic("sends_with_request");
    CHECK_OK(cp_am_send(here.endpoint, here.next, OTHER, sample_bytes(0), 300, 0));
    CHECK_EQUAL(statistic("sends_with_request"), before);
    CHECK_OK(cp_am_send(here.endpoint, here.next, OTHER, sample_bytes(0), 301, 0));
    CHECK_EQUAL(statistic("sends_with_request"), before + 1);
    letters_close();
}

static void outstanding_reqs_limit_refuses_and_blocks(void)
{
    enum { LIMIT = 16 };
    start(SETTINGS("outstanding_reqs_limit=16"));
    letters_accept(false);
    cp_am am = {CP_STRUCT(cp_am), .rank = here.next, .handler = OTHER, .remote_completion = new_counter()};
    CHECK_OK(letter_send(here.next, 0, 0));
    for (int i = 0; i < LIMIT; i++) {
        CHECK_COMPARE(hint(), >, 0);
        CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_POSTED);
    }
    linger();
    CHECK_EQUAL(hint(), 0);
    am.flags = CP_TRY;
    CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_RETRY);
    CHECK_CONTAINS(cp_last_error(), "outstanding_reqs_limit");
    meet_aside();
    letters_accept(true);
    am.flags = 0;
    for (int i = 0; i < 3 * LIMIT; i++)
        CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_POSTED);
    CHECK_STATUS(cp_counter_wait(am.remote_completion, UINT64_C(4) * LIMIT, PATIENCE), CP_OK);
    CHECK_EQUAL(statistic("outstanding_peak"), LIMIT);
    letters_close();
}

static void a_message_that_is_put_is_one_outstanding_request(void)
{
    enum { LIMIT = 16, COUNT = 2 * LIMIT };
    start(SETTINGS("outstanding_reqs_limit=16", "am_wra_mode=put"));
    cp_completion *handled = new_counter();
    for (int i = 0; i < COUNT; i++) {
        letter text = letter_of(20 * KIB);
        CHECK(letter_aim(&text, AREA_REGISTERED));
        cp_am am = letter_message(&text, here.next);
        am.completion = new_counter();
        am.remote_completion = handled;
        CHECK_STATUS(letter_post(&am), CP_POSTED);
        if (i == 0)
            CHECK_EQUAL(statistic("borrowed_puts"), 1);
    }
    CHECK_STATUS(cp_counter_wait(handled, COUNT, PATIENCE), CP_OK);
    CHECK_COMPARE(statistic("outstanding_peak"), <=, LIMIT);
    letters_close();
}

static void a_refused_commit_leaves_the_message_open(void)
{
    static const size_t sizes[] = {100, 2 * KIB, 100 * KIB};
    start(SETTINGS("unhandled_max=0", "credit_initial=4K", "credit_max=0", "backlog_max=4K"));
    letters_accept(false);
    fill_the_backlog();
    const cp_totals before = totals();
    cp_prepared open[LENGTH(sizes)];
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        const cp_am am = {
            CP_STRUCT(cp_am), .rank = here.next, .handler = LETTER, .flags = CP_TRY, .header_size = sizeof(letter),
            .size = sizes[i]};
        const letter text = letter_of(sizes[i]);
        CHECK_OK(cp_am_prepare(here.endpoint, &am, &open[i]));
        CHECK_STATUS(letter_commit(&open[i], &text, here.next), CP_RETRY);
    }
    CHECK_EQUAL(totals().sent, before.sent);
    CHECK_EQUAL(totals().pending, before.pending);
    meet_aside();
    letters_accept(true);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        const letter text = letter_of(sizes[i]);
        cp_status status;
        while ((status = letter_commit(&open[i], &text, here.next)) == CP_RETRY)
            CHECK_COMPARE(cp_progress(here.device), >=, 0);
        CHECK_STATUS(status, CP_OK);
    }
    letters_close();
}

static void check_lent_payload_fills_the_backlog(area target)
{
    start(SETTINGS("backlog_max=100K", "am_wra_mode=put"));
    letter text = letter_of(400 * KIB);
    CHECK(target == AREA_NONE || letter_aim(&text, target));
    cp_am am = letter_message(&text, here.next);
    am.payload = nullptr;
    cp_prepared prepared;
    CHECK_OK(cp_am_prepare(here.endpoint, &am, &prepared));
    CHECK_STATUS(letter_commit(&prepared, &text, here.next), CP_OK);
    CHECK_EQUAL(statistic("borrowed_puts"), target != AREA_NONE);
    CHECK_EQUAL(hint(), 0);
    letters_settle();
    CHECK_COMPARE(hint(), >, 0);
    letters_close();
}

static void lent_payloads_count_against_backlog_max(void)
{
    check_lent_payload_fills_the_backlog(AREA_NONE);
    check_lent_payload_fills_the_backlog(AREA_REGISTERED);
}

static void keep_letter(const cp_message *message, void *unused)
{
    CHECK_COMPARE(kept_count, <, KEPT_MAX);
    CHECK_OK(cp_message_keep(message, &kept[kept_count++]));
    letter_receive(message, unused);
}

static void release_until(uint64_t count)
{
    for (; released_count < count; released_count++) {
        letter_check(kept[released_count]);
        CHECK_OK(cp_message_release(kept[released_count]));
    }
}

static void send_to_be_kept(size_t size, unsigned count)
{
    CHECK_OK(cp_am_register(here.endpoint, LETTER, keep_letter, nullptr));
    for (unsigned i = 0; i < count; i++) {
        const letter text = letter_of(size);
        cp_am am = letter_message(&text, here.next);
        am.completion = new_counter();
        CHECK_OK(letter_post(&am));
    }
}

static void rdesc_rel_max_bounds_the_releases_of_one_call(void)
{
    start(SETTINGS("rdesc_rel_max=3"));
    send_to_be_kept(8, 7);
    letters_settle();
    release_until(7);
    for (int left = 7; left > 0; left -= 3) {
        CHECK_EQUAL(statistic("messages_kept"), left);
        CHECK_COMPARE(cp_progress(here.device), >, 0);
    }
    CHECK_EQUAL(statistic("messages_kept"), 0);
    letters_close();
}

static void send_to_self_again(const cp_message *message, void *count)
{
    count_message(message, count);
    if (others < CHAIN_LENGTH)
        CHECK_OK(cp_am_send(here.endpoint, here.rank, OTHER, nullptr, 0, 0));
}

/* Each poll finds one message, which leaves the next. */
static void prog_itr_max_bounds_the_polls_of_one_call(void)
{
    start(SETTINGS("prog_itr_max=5"));
    CHECK_OK(cp_am_register(here.endpoint, OTHER, send_to_self_again, &others));
    CHECK_OK(cp_am_send(here.endpoint, here.rank, OTHER, nullptr, 0, 0));
    const uint64_t before = statistic("polls");
    CHECK_COMPARE(cp_progress(here.device), >, 0);
    CHECK_EQUAL(statistic("polls") - before, 5);
    await_count(&others, CHAIN_LENGTH);
    letters_close();
}

static bool is_over_held_max(void *)
{
    return statistic("held_bytes") > parameter("held_max");
}

/* Only the oldest are released, which were not the ones to pass the bound. */
static void check_held_max(const char *setting, size_t size, unsigned count)
{
    start(SETTINGS(setting, "credit_initial=4K", "credit_max=0", "rendezvous_min=1", "rendezvous_buffer_max=0"));
    send_to_be_kept(size, count);
    CHECK_OK(cp_wait_until(here.device, is_over_held_max, nullptr, PATIENCE));
    linger();
    CHECK_COMPARE(statistic("held_bytes"), <=, parameter("held_max") + size + 8 * KIB);
    CHECK_COMPARE(kept_count, <, count);
    release_until(count / 2);
    await_count(&kept_count, count);
    letters_close();
}

static void held_max_stops_senders_until_enough_is_released(void)
{
    check_held_max("held_max=80K", KIB, 100);
    check_held_max("held_max=650K", 100 * KIB, 10);
}

static void close_frees_a_sender_that_kept_messages_have_stopped(void)
{
    start(SETTINGS("held_max=0", "credit_initial=4K", "rendezvous_min=1"));
    send_to_be_kept(100 * KIB, 3);
    send_to_be_kept(KIB, 20);
    close_device();
    CHECK_EQUAL(kept_count, 23);
}

static void count_undelivered(const cp_event *event, void *count)
{
    CHECK_EQUAL(event->status, CP_ERR_UNDELIVERED);
    ++*(uint64_t *)count;
}

static void close_signals_the_receipts_of_messages_that_it_drops(void)
{
    static const size_t sizes[] = {8, 4 * KIB, 300 * KIB};
    uint64_t dropped = 0;
    start(nullptr);
    letters_accept(false);
    for (size_t i = 0; i < AREAS * LENGTH(sizes); i++) {
        letter text = letter_of(sizes[i / AREAS]);
        CHECK(i % AREAS == AREA_NONE || letter_aim(&text, (area)(i % AREAS)));
        cp_am am = letter_message(&text, here.next);
        am.completion = new_counter();
        CHECK_OK(cp_callback_create(here.device, count_undelivered, &dropped, &am.remote_completion));
        CHECK_STATUS(letter_post(&am), CP_POSTED);
    }
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_UNDELIVERED);
    CHECK_EQUAL(dropped, AREAS * LENGTH(sizes));
}

static void a_random_mix_passes_the_smallest_queues(void)
{
    start(SETTINGS(SMALLEST_QUEUES, "outstanding_reqs_limit=16", "pbuf_max_count=1", "am_wra_mode=put",
                   "num_priorities=4"));
    letters_mix(300);
    letters_close();
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(alloc_progress_endpoint_lets_callbacks_pass_a_full_backlog);
    TAP_CASE(priority_size_max_bounds_the_unordered_messages_that_pass);
    TAP_CASE(fp_max_bounds_the_sends_without_a_request);
    TAP_CASE(outstanding_reqs_limit_refuses_and_blocks);
    TAP_CASE(a_message_that_is_put_is_one_outstanding_request);
    TAP_CASE(a_refused_commit_leaves_the_message_open);
    TAP_CASE(lent_payloads_count_against_backlog_max);
    TAP_CASE(rdesc_rel_max_bounds_the_releases_of_one_call);
    TAP_CASE(prog_itr_max_bounds_the_polls_of_one_call);
    TAP_CASE(held_max_stops_senders_until_enough_is_released);
    TAP_CASE(close_frees_a_sender_that_kept_messages_have_stopped);
    TAP_CASE(close_signals_the_receipts_of_messages_that_it_drops);
    TAP_CASE(a_random_mix_passes_the_smallest_queues);
    return fixture_leave();
}
