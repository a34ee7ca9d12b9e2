/* An active message of one or two words leaves alone, or joins a batch, with few checks. */
#include "cases.h"

enum { WORDS = 7, RELAY, HANDLER_MAX = 65535 };

static uint64_t sent, handled;

static size_t size_of(uint64_t number)
{
    return number % 5 == 4 ? 2 * WORD : WORD;
}

static void check_words(const cp_message *message, void *)
{
    const uint64_t words[] = {handled, ~handled};
    CHECK_EQUAL(message->size, size_of(handled));
    CHECK_BYTES(message->payload, words, message->size);
    handled++;
}

static void start(void)
{
    sent = handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, WORDS, check_words, nullptr));
    barrier();
}

static void send_words(unsigned flags)
{
    const uint64_t words[] = {sent, ~sent};
    CHECK_STATUS(cp_am_send(here.endpoint, here.next, WORDS, words, size_of(sent), flags), CP_OK);
    sent++;
}

/* More than the credit and a lane hold, so that words also meet a backlog. */
static void words_keep_their_order_alone_and_in_batches(void)
{
    enum { COUNT = 100'000 };
    tap_generator generator = tap_generator_for((uint64_t)here.rank);
    start();
    for (uint64_t burst = 0; sent < COUNT; send_words(burst-- > 1 && sent + 1 < COUNT ? CP_MORE : 0))
        burst = burst ? burst : 1 + tap_random_below(&generator, 2) * tap_random_below(&generator, 100);
    await_count(&handled, COUNT);
}

static void send_two(const cp_message *, void *frames)
{
    const uint64_t before = statistic("frames_sent");
    send_words(0);
    send_words(0);
    *(uint64_t *)frames = statistic("frames_sent") - before;
}

static void words_are_held_in_a_handler_and_on_an_aggregating_endpoint(void)
{
    uint64_t frames = 1;
    CHECK_OK(cp_am_register(here.endpoint, RELAY, send_two, &frames));
    start();
    CHECK_OK(cp_am_send(here.endpoint, here.rank, RELAY, nullptr, 0, 0));
    await_count(&sent, 2);
    await_count(&handled, 2);
    CHECK_EQUAL(frames, 0);
    barrier();
    CHECK_OK(cp_endpoint_aggregate(here.endpoint, true));
    send_two(nullptr, &frames);
    CHECK_OK(cp_endpoint_aggregate(here.endpoint, false));
    CHECK_EQUAL(frames, 0);
    await_count(&handled, 4);
}

static void check_child_is_refused(void *word)
{
    for (unsigned flags = 0; flags <= CP_MORE; flags += CP_MORE)
        CHECK_STATUS(cp_am_send(here.endpoint, here.next, WORDS, word, WORD, flags), CP_ERR_STATE);
}

static void bad_calls_and_a_forked_child_send_no_word(void)
{
    uint64_t word = 0;
    start();
    for (unsigned flags = 0; flags <= CP_MORE; flags += CP_MORE) {
        send_words(flags);
        CHECK_STATUS(cp_am_send(nullptr, here.next, WORDS, &word, WORD, flags), CP_ERR_ARGUMENT);
        CHECK_STATUS(cp_am_send(here.endpoint, -1, WORDS, &word, WORD, flags), CP_ERR_ARGUMENT);
        CHECK_STATUS(cp_am_send(here.endpoint, here.ranks, WORDS, &word, WORD, flags), CP_ERR_ARGUMENT);
        CHECK_STATUS(cp_am_send(here.endpoint, here.next, HANDLER_MAX + 1, &word, WORD, flags), CP_ERR_ARGUMENT);
        CHECK_STATUS(cp_am_send(here.endpoint, here.next, WORDS, nullptr, WORD, flags), CP_ERR_ARGUMENT);
        check_in_child(check_child_is_refused, &word);
    }
    send_words(0);
    await_count(&handled, sent);
}

void word_cases(void)
{
    SHORT_CASE(words_keep_their_order_alone_and_in_batches);
    SHORT_CASE(words_are_held_in_a_handler_and_on_an_aggregating_endpoint);
    SHORT_CASE(bad_calls_and_a_forked_child_send_no_word);
}
