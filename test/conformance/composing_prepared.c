/* Prepare, commit and cancel, and payloads that are packed. */
#include "composing.h"

#include <stdlib.h>
#include <string.h>

static cp_prepared prepare_lent(size_t size, cp_completion *completion)
{
    const cp_am am = {CP_STRUCT(cp_am),  .rank = here.next,
                      .handler = LETTER, .header_size = sizeof(letter),
                      .size = size,      .remote_completion = completion};
    cp_prepared prepared;
    CHECK_STATUS(cp_am_prepare(here.endpoint, &am, &prepared), CP_OK);
    CHECK_EQUAL(prepared.payload != nullptr, size != 0);
    return prepared;
}

static void commit_new_letter(cp_prepared *prepared, size_t size)
{
    const letter text = letter_of(size);
    CHECK_STATUS(letter_commit(prepared, &text, here.next), CP_OK);
}

void check_strategy(const letter *text, bool is_lent, unsigned flags, cp_strategy expected)
{
    cp_am am = letter_message(text, here.next);
    am.flags = flags;
    am.payload = is_lent ? nullptr : am.payload;
    const uint64_t before = strategy_count(here.next, expected);
    cp_prepared prepared;
    CHECK_STATUS(cp_am_prepare(here.endpoint, &am, &prepared), CP_OK);
    CHECK_TEXT(cp_strategy_name(prepared.strategy), cp_strategy_name(expected));
    CHECK_EQUAL(prepared.payload != nullptr, is_lent);
    CHECK_STATUS(letter_commit(&prepared, text, here.next), CP_OK);
    CHECK_TEXT(cp_strategy_name(prepared.strategy), cp_strategy_name(expected));
    CHECK_EQUAL(strategy_count(here.next, expected) - before, 1);
}

static bool next_is_over_a_network(void)
{
    return !reaches_by(here.next, "shm");
}

static void each_strategy_without_a_destination_is_reached(void)
{
    const struct {
        size_t size;
        bool is_lent;
        unsigned flags;
        cp_strategy expected;
    } ways[] = {{0, false, 0, CP_STRATEGY_SHORT_IMMEDIATE},
                {0, false, CP_MORE, CP_STRATEGY_SHORT_PBUF},
                {100, false, 0, CP_STRATEGY_MEDIUM_IMMEDIATE},
                {100, false, CP_MORE, CP_STRATEGY_MEDIUM_PBUF},
                {100, true, 0, CP_STRATEGY_MEDIUM_PBUF},
                {2 * KIB, true, 0, next_is_over_a_network() ? CP_STRATEGY_MEDIUM_PREP : CP_STRATEGY_MEDIUM_PBUF},
                {9 * KIB, true, 0, CP_STRATEGY_MEDIUM_MALLOCSRC}};
    for (size_t i = 0; i < LENGTH(ways); i++) {
        const letter text = letter_of(ways[i].size);
        check_strategy(&text, ways[i].is_lent, ways[i].flags, ways[i].expected);
    }
    letters_settle();
}

static void commit_may_shrink_the_payload(void)
{
    static const size_t sizes[] = {0, 1, 1023, 1024, 2047, 2048, 8 * KIB, 8 * KIB + 1, LARGE};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        for (size_t halves = 0; halves <= 2; halves++) {
            cp_prepared prepared = prepare_lent(sizes[i], nullptr);
            CHECK_STATUS(cp_am_commit(&prepared, sizes[i] + 1), CP_ERR_ARGUMENT);
            commit_new_letter(&prepared, sizes[i] * halves / 2);
            if (halves && sizes[i] > parameter("pbuf_max_size"))
                CHECK_EQUAL(prepared.strategy, CP_STRATEGY_MEDIUM_MALLOCSRC);
            CHECK_STATUS(cp_am_commit(&prepared, 0), CP_ERR_STATE);
        }
    }
    letters_settle();
}

static void cancel_gives_everything_back(void)
{
    cp_completion *counter = new_counter();
    const uint64_t sent = totals().sent;
    cp_prepared open[] = {prepare_lent(0, counter), prepare_lent(100, counter), prepare_lent(2 * KIB, nullptr),
                          prepare_lent(LARGE, counter)};
    CHECK_EQUAL(statistic("borrowed_headers"), LENGTH(open));
    CHECK_EQUAL(statistic("borrowed_frames"), next_is_over_a_network());
    CHECK_EQUAL(statistic("borrowed_data"), 2 - next_is_over_a_network());
    CHECK_EQUAL(statistic("borrowed_heap"), 1);
    for (size_t i = 0; i < LENGTH(open); i++) {
        CHECK_STATUS(cp_am_cancel(&open[i]), CP_OK);
        CHECK_EQUAL(open[i].strategy, CP_STRATEGY_UNKNOWN);
        CHECK_STATUS(cp_am_cancel(&open[i]), CP_ERR_STATE);
    }
    CHECK_EQUAL(totals().sent, sent);
    letters_settle();
    CHECK_EQUAL(cp_counter_value(counter), 0);
    CHECK_STATUS(cp_completion_destroy(counter), CP_OK);
}

/* There are more of them than a network lends frames. */
static void open_messages_hold_up_no_other_and_are_ordered_by_commit(void)
{
    enum { COUNT = 80, SIZE = 1500 };
    cp_prepared open[COUNT];
    const uint64_t received = letters_received;
    for (int i = 0; i < COUNT; i++)
        open[i] = prepare_lent(SIZE, nullptr);
    CHECK_STATUS(letter_send(here.next, SIZE, 0), CP_OK);
    CHECK_STATUS(letter_send(here.next, LARGE, 0), CP_OK);
    await_count(&letters_received, received + 2);
    for (int i = COUNT - 1; i >= 0; i--) {
        commit_new_letter(&open[i], SIZE - (size_t)i);
        CHECK_STATUS(letter_send(here.next, 8, CP_MORE), CP_OK);
    }
    letters_settle();
}

enum { SOURCE_ENDPOINT = 5, TARGET_ENDPOINT = CP_ENDPOINTS_MAX - 1, LAST_HANDLER = 65535 };

static const size_t addressed_sizes[] = {0, 100, 2 * KIB, LARGE};

static void check_addressed(const cp_message *message, void *count)
{
    CHECK_EQUAL(message->source, here.previous);
    CHECK_EQUAL(message->source_endpoint, SOURCE_ENDPOINT);
    CHECK_EQUAL(message->header_size, CP_HEADER_MAX);
    CHECK_BYTES(message->header, sample_bytes(1), CP_HEADER_MAX);
    CHECK_EQUAL(message->size, addressed_sizes[*(const uint64_t *)count]);
    CHECK_BYTES(message->payload, sample_bytes(2), message->size);
    count_message(message, count);
}

static void prepare_takes_any_endpoints_and_handler_and_the_largest_header(void)
{
    static uint64_t handled;
    cp_endpoint *source;
    cp_endpoint *target;
    CHECK_OK(cp_endpoint_open(here.device, SOURCE_ENDPOINT, &source));
    CHECK_OK(cp_endpoint_open(here.device, TARGET_ENDPOINT, &target));
    CHECK_OK(cp_am_register(target, LAST_HANDLER, check_addressed, &handled));
    for (size_t i = 0; i < LENGTH(addressed_sizes); i++) {
        const cp_am am = {CP_STRUCT(cp_am),
                          .rank = here.next,
                          .endpoint = TARGET_ENDPOINT,
                          .handler = LAST_HANDLER,
                          .header_size = CP_HEADER_MAX,
                          .size = addressed_sizes[i]};
        cp_prepared prepared;
        CHECK_STATUS(cp_am_prepare(source, &am, &prepared), CP_OK);
        memcpy(prepared.header, sample_bytes(1), CP_HEADER_MAX);
        if (am.size)
            memcpy(prepared.payload, sample_bytes(2), am.size);
        CHECK_STATUS(cp_am_commit(&prepared, am.size), CP_OK);
    }
    await_count(&handled, LENGTH(addressed_sizes));
    letters_settle();
}

static void send_in_blocks(size_t blocks, size_t size, size_t committed)
{
    const size_t stride = size + 5;
    unsigned char *source = allocate(blocks * stride);
    const letter text = letter_of(committed);
    cp_am am = letter_message(&text, here.next);
    am.payload = source;
    am.size = size;
    am.blocks = blocks;
    am.stride = stride;
    cp_prepared prepared = {};
    if (committed < blocks * size)
        CHECK_STATUS(cp_am_prepare(here.endpoint, &am, &prepared), CP_OK);
    const cp_strategy expected = prepared.strategy;
    for (size_t i = 0; i < blocks; i++)
        memcpy(source + i * stride, sample_bytes(text.number) + i * size, size);
    CHECK_STATUS(prepared.state ? letter_commit(&prepared, &text, here.next) : letter_post(&am), CP_OK);
    CHECK_EQUAL(prepared.strategy, expected);
    memset(source, 0, blocks * stride);
    free(source);
}

static void strided_and_gathered_payloads_are_packed(void)
{
    send_in_blocks(2, 1, 2);
    for (size_t size = 16; size <= 64; size *= 2) {
        send_in_blocks(100, size, 100 * size);
        send_in_blocks(100, size + 1, 100 * (size + 1));
    }
    send_in_blocks(100, 33, 1000);
    send_in_blocks(300, KIB, 300 * KIB);
    send_in_blocks(300, KIB, 200 * KIB + 1);
    const letter text = letter_of(20 * KIB);
    unsigned char *bytes = (unsigned char *)sample_bytes(text.number);
    unsigned char middle[7];
    const struct iovec pieces[] = {
        {bytes, 3}, {nullptr, 0}, {memcpy(middle, bytes + 3, 7), 7}, {bytes + 10, text.size - 10}};
    cp_am am = letter_message(&text, here.next);
    am.pieces = pieces;
    am.piece_count = LENGTH(pieces);
    CHECK_STATUS(letter_post(&am), CP_ERR_ARGUMENT);
    am.payload = nullptr;
    am.size = 0;
    CHECK_STATUS(letter_post(&am), CP_OK);
    letters_settle();
}

void prepared_cases(void)
{
    TAP_CASE(each_strategy_without_a_destination_is_reached);
    TAP_CASE(commit_may_shrink_the_payload);
    TAP_CASE(cancel_gives_everything_back);
    TAP_CASE(open_messages_hold_up_no_other_and_are_ordered_by_commit);
    TAP_CASE(prepare_takes_any_endpoints_and_handler_and_the_largest_header);
    TAP_CASE(strided_and_gathered_payloads_are_packed);
}
