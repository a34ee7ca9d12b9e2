/* A tagged word joins an open batch without a call, and a receive needs none while a freed one is at hand. */
#include "cases.h"

#include <commparams/tag.h>

enum { STREAM = 100, OTHER_ENDPOINT = 3 };

static cp_completion *new_counter(cp_device *device)
{
    cp_completion *counter;
    CHECK_OK(cp_counter_create(device, &counter));
    return counter;
}

static void send_word(cp_endpoint *endpoint, uint64_t tag, uint64_t word)
{
    CHECK_STATUS(cp_tag_send(endpoint, here.next, tag, &word, WORD, CP_MORE), CP_OK);
}

static void expect_word(cp_endpoint *endpoint, uint64_t tag, uint64_t *word, cp_completion *counter)
{
    CHECK_STATUS(cp_tag_post_receive(endpoint, here.previous, tag, word, WORD, counter, nullptr), CP_POSTED);
}

/* Every third receive takes any tag. The first round leaves freed receives for the others. */
static void streams_of_words_match_in_order_on_their_own_endpoint(void)
{
    cp_endpoint *endpoints[2] = {here.endpoint};
    CHECK_OK(cp_endpoint_open(here.device, OTHER_ENDPOINT, &endpoints[1]));
    cp_completion *counter = new_counter(here.device);
    for (uint64_t round = 1; round <= 3; round++) {
        uint64_t words[STREAM] = {};
        for (size_t i = 0; i < STREAM; i++)
            expect_word(endpoints[i / (STREAM / 2)], i % 3 ? i % 5 : CP_ANY_TAG, &words[i], counter);
        CHECK_STATUS(cp_completion_destroy(counter), CP_ERR_STATE);
        barrier();
        const uint64_t frames = statistic("frames_sent"), sent = statistic("messages_sent");
        for (size_t turn = 0; turn < STREAM; turn++) {
            const size_t i = (turn + STREAM / 2) % STREAM;
            send_word(endpoints[i / (STREAM / 2)], i % 5, round * STREAM + i);
        }
        CHECK_COMPARE(statistic("frames_sent") - frames, <, STREAM / 2);
        CHECK_EQUAL(statistic("messages_sent") - sent, STREAM);
        CHECK_STATUS(cp_counter_wait(counter, round * STREAM, PATIENCE), CP_OK);
        for (size_t i = 0; i < STREAM; i++)
            CHECK_EQUAL(words[i], round * STREAM + i);
    }
    CHECK_STATUS(cp_completion_destroy(counter), CP_OK);
}

static bool a_message_waits(void *)
{
    return statistic("tags_unexpected") > 0;
}

static void a_receive_finds_a_waiting_message_and_can_be_cut_short_or_cancelled(void)
{
    cp_completion *counter = new_counter(here.device);
    uint64_t word = 0;
    send_word(here.endpoint, 1, 11);
    CHECK_OK(cp_wait_until(here.device, a_message_waits, nullptr, PATIENCE));
    expect_word(here.endpoint, 1, &word, counter);
    CHECK_STATUS(cp_counter_wait(counter, 1, PATIENCE), CP_OK);
    CHECK_EQUAL(word, 11);
    unsigned char bytes[2] = {};
    CHECK_OK(cp_tag_post_receive(here.endpoint, here.previous, 2, bytes, 1, counter, nullptr));
    barrier();
    send_word(here.endpoint, 2, UINT64_MAX);
    CHECK_STATUS(cp_counter_wait(counter, 2, PATIENCE), CP_ERR_TRUNCATED);
    CHECK(bytes[0] == UINT8_MAX && bytes[1] == 0);
    CHECK_OK(cp_tag_post_receive(here.endpoint, here.previous, 3, &word, WORD, counter, &word));
    CHECK_STATUS(cp_tag_cancel(here.endpoint, here.previous, 3, &word), CP_OK);
    CHECK_STATUS(cp_counter_wait(counter, 3, PATIENCE), CP_ERR_CANCELLED);
    CHECK_STATUS(cp_completion_destroy(counter), CP_OK);
}

static void check_child_is_refused(void *counter)
{
    uint64_t word = 0;
    CHECK_STATUS(cp_tag_send(here.endpoint, here.next, 1, &word, WORD, CP_MORE), CP_ERR_STATE);
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, here.previous, 1, &word, WORD, counter, nullptr), CP_ERR_STATE);
}

static void bad_calls_and_a_forked_child_add_nothing_to_a_batch(void)
{
    cp_completion *counter = new_counter(here.device), *foreign = new_counter(here.aside);
    uint64_t words[2] = {};
    for (size_t i = 0; i < LENGTH(words); i++)
        expect_word(here.endpoint, CP_ANY_TAG, &words[i], counter);
    barrier();
    send_word(here.endpoint, 1, 11);
    CHECK_STATUS(cp_tag_send(nullptr, here.next, 1, words, WORD, CP_MORE), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_send(here.endpoint, -1, 1, words, WORD, CP_MORE), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_send(here.endpoint, here.ranks, 1, words, WORD, CP_MORE), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_send(here.endpoint, here.next, CP_ANY_TAG, words, WORD, CP_MORE), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_send(here.endpoint, here.next, 1, nullptr, WORD, CP_MORE), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_post_receive(nullptr, here.previous, 1, words, WORD, counter, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, -2, 1, words, WORD, counter, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, here.ranks, 1, words, WORD, counter, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, here.previous, 1, nullptr, WORD, counter, nullptr),
                 CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, here.previous, 1, words, WORD, nullptr, nullptr), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, here.previous, 1, words, WORD, foreign, nullptr), CP_ERR_ARGUMENT);
    check_in_child(check_child_is_refused, counter);
    send_word(here.endpoint, 1, 22);
    CHECK_STATUS(cp_counter_wait(counter, LENGTH(words), PATIENCE), CP_OK);
    CHECK(words[0] == 11 && words[1] == 22);
    CHECK_STATUS(cp_completion_destroy(counter), CP_OK);
    CHECK_STATUS(cp_completion_destroy(foreign), CP_OK);
}

void tag_cases(void)
{
    SHORT_CASE(streams_of_words_match_in_order_on_their_own_endpoint);
    SHORT_CASE(a_receive_finds_a_waiting_message_and_can_be_cut_short_or_cancelled);
    SHORT_CASE(bad_calls_and_a_forked_child_add_nothing_to_a_batch);
}
