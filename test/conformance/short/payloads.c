/* Payloads of some KiB: those copied straight into a lane, those from allocated memory, packed ones, and the credit
 * that goes along with them. Also runs of placed words. */
#include "cases.h"

#include <commparams/tag.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBERED, LINE = 64, FRAGMENT = 16 << 10 };

/* The header of a message whose payload is sample_bytes(variant). */
typedef struct label {
    uint64_t number, variant, size;
} label;

static uint64_t sent, handled;
static uintptr_t last_payload;

static void check_numbered(const cp_message *message, void *)
{
    const label *header = message->header;
    CHECK_EQUAL(header->number, handled++);
    CHECK_EQUAL(message->size, header->size);
    CHECK_BYTES(message->payload, sample_bytes(header->variant), message->size);
    last_payload = (uintptr_t)message->payload;
    CHECK_EQUAL(last_payload % WORD, 0);
}

static void start_numbering(void)
{
    sent = handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, NUMBERED, check_numbered, nullptr));
    barrier();
    meet_aside();
}

static cp_status send_numbered(uint64_t variant, cp_am am)
{
    const label header = {sent++, variant, am.size * (am.blocks ? am.blocks : 1)};
    am.struct_size = sizeof am;
    am.rank = here.next;
    am.handler = NUMBERED;
    am.header = &header;
    am.header_size = sizeof header;
    am.payload = am.payload ? am.payload : sample_bytes(variant);
    const cp_status status = cp_am_post(here.endpoint, &am);
    CHECK_OK(status);
    return status;
}

static void exchange(uint64_t variant, cp_am am)
{
    if (here.rank == 1)
        await_count(&handled, sent + 1);
    send_numbered(variant, am);
    await_count(&handled, sent);
}

/* Rank 0 looks, since no later message can have come there. */
static void a_payload_lies_in_a_lane_as_it_did_in_its_source(void)
{
    start_numbering();
    for (uint64_t variant = 0; variant < LINE; variant++) {
        exchange(variant, (cp_am){.size = 8 * KIB});
        if (here.rank == 0 && reaches_by(here.next, "shm"))
            CHECK_EQUAL(last_payload % LINE, (uintptr_t)sample_bytes(variant) % LINE / WORD * WORD);
    }
}

/* Large payloads are under way meanwhile, whose pieces share the lane with the frames that are held in it. */
static void held_payloads_of_any_size_and_alignment_keep_their_order(void)
{
    enum { MESSAGES = 1000 };
    tap_generator random = tap_generator_for(300 + (uint64_t)here.rank);
    cp_completion *ended;
    uint64_t posted = 0;
    CHECK_OK(cp_counter_create(here.device, &ended));
    start_numbering();
    while (sent < MESSAGES) {
        const size_t limits[] = {32, 32, 4 * KIB, 10 * KIB, 18 * KIB, sent % 8 ? 40 * KIB : 600 * KIB};
        const cp_am am = {.size = tap_random_below(&random, limits[tap_random_below(&random, LENGTH(limits))]),
                          .flags = tap_random_below(&random, 8) ? CP_MORE : 0,
                          .completion = ended};
        posted += send_numbered(tap_random(&random), am) == CP_POSTED;
        if (tap_random_below(&random, 8) == 0)
            CHECK_OK(cp_progress(here.device));
    }
    CHECK_STATUS(cp_counter_wait(ended, posted, PATIENCE), CP_OK);
    await_count(&handled, MESSAGES);
    CHECK_STATUS(cp_completion_destroy(ended), CP_OK);
}

/* After the one call under test, the sender leaves its device alone. The first batches of a device are one line. */
static void a_frame_that_is_held_in_a_lane_leaves_as_any_other(void)
{
    enum { FLUSH, PROGRESS, ARM, UNFLAGGED, SEND_NOW, WAYS };
    int descriptor;
    uint64_t others = 0;
    CHECK_OK(cp_device_descriptor(here.device, &descriptor));
    CHECK_OK(cp_am_register(here.endpoint, NUMBERED + 1, count_message, &others));
    start_numbering();
    for (uint64_t round = 0; round < 2 * (uint64_t)WAYS; round++) {
        const uint64_t way = round / 2;
        if (here.rank == 0) {
            send_numbered(round, (cp_am){.size = round % 2 ? 8 * KIB : WORD, .flags = CP_MORE});
            CHECK_STATUS(cp_peer_sent(here.device, 1), CP_RETRY);
            const int result = way == FLUSH       ? cp_flush(here.device)
                               : way == PROGRESS  ? cp_progress(here.device)
                               : way == ARM       ? cp_device_arm(here.device)
                               : way == UNFLAGGED ? cp_am_send(here.endpoint, 1, NUMBERED + 1, nullptr, 0, 0)
                                                  : cp_am_send_now(here.endpoint, 1, NUMBERED + 1, nullptr, 0);
            CHECK(way == ARM ? result == CP_RETRY : result >= 0);
        } else {
            await_count(&handled, round + 1);
        }
        meet_aside();
        barrier();
    }
    await_count(&others, here.rank == 1 ? 4 : 0);
}

enum { RUN = 60, PLACED_BEFORE = 40 };

static uint64_t places[RUN];
static const cp_message *kept[RUN];

/* Leaves every other payload to the library. */
static void *place_word(const cp_message *message, void *)
{
    CHECK(!message->payload && message->size == WORD && handled < PLACED_BEFORE);
    return handled % 2 ? nullptr : &places[handled];
}

static void keep_word(const cp_message *message, void *)
{
    CHECK_EQUAL(message->payload == &places[handled], handled < PLACED_BEFORE && handled % 2 == 0);
    CHECK_OK(cp_message_keep(message, &kept[handled]));
    if (++handled == PLACED_BEFORE)
        CHECK_OK(cp_am_register(message->endpoint, NUMBERED, keep_word, nullptr));
}

static void a_run_of_like_messages_is_placed_and_kept_until_its_handler_changes(void)
{
    start_numbering();
    CHECK_OK(cp_am_register_placed(here.endpoint, NUMBERED, place_word, keep_word, nullptr));
    meet_aside();
    for (uint64_t word = 0; word < RUN; word++)
        CHECK_OK(cp_am_send(here.endpoint, here.next, NUMBERED, &word, WORD, CP_MORE));
    await_count(&handled, RUN);
    for (uint64_t word = 0; word < RUN; word++) {
        CHECK_BYTES(kept[word]->payload, &word, WORD);
        CHECK_OK(cp_message_release(kept[word]));
    }
}

static void check_way(cp_am am, bool asks)
{
    const uint64_t before = statistic("sends_rendezvous");
    exchange(0, am);
    CHECK_EQUAL(statistic("sends_rendezvous") - before, asks);
}

static unsigned char *allocate_samples(size_t size, cp_region **region)
{
    CHECK_OK(cp_region_allocate(here.device, size, nullptr, region));
    return memcpy(cp_region_base(*region), sample_bytes(0), size);
}

static void allocated_payloads_ask_early(void)
{
    cp_region *region;
    const unsigned char *allocated = allocate_samples(24 * KIB, &region);
    start_numbering();
    check_way((cp_am){.payload = allocated, .size = 12 * KIB - 1}, false);
    check_way((cp_am){.payload = allocated, .size = 12 * KIB}, true);
    check_way((cp_am){.payload = allocated, .size = 24 * KIB - 1, .flags = CP_MORE}, false);
    check_way((cp_am){.payload = allocated, .size = 24 * KIB, .flags = CP_MORE}, true);
    check_way((cp_am){.size = FRAGMENT + 1}, false);
    check_way((cp_am){.size = KIB, .stride = KIB, .blocks = 895}, false);
    check_way((cp_am){.size = KIB, .stride = KIB, .blocks = 896}, true);
    barrier();
    CHECK_OK(cp_region_free(region));
    check_way((cp_am){.size = FRAGMENT + 1}, false);
}

static void check_cut(cp_am am, bool is_cut)
{
    const uint64_t before = statistic("sends_fragmented");
    exchange(0, am);
    CHECK_EQUAL(statistic("sends_fragmented") - before, is_cut);
}

static void *place_apart(const cp_message *, void *)
{
    static uint64_t target[64 * KIB / WORD];
    return target;
}

static void a_lone_payload_for_a_handler_that_does_not_place_is_cut_late(void)
{
    start_numbering();
    await_standstill();
    check_cut((cp_am){.size = 24 * KIB + 1}, false);
    check_cut((cp_am){.size = 64 * KIB}, false);
    check_cut((cp_am){.size = 65 * KIB}, true);
}

static void a_lone_payload_is_cut_and_one_in_a_stream_is_not(void)
{
    start_numbering();
    CHECK_OK(cp_am_register_placed(here.endpoint, NUMBERED, place_apart, check_numbered, nullptr));
    await_standstill();
    check_cut((cp_am){.size = 24 * KIB}, false);
    check_cut((cp_am){.size = 24 * KIB + 1}, true);
    check_cut((cp_am){.size = 64 * KIB, .flags = CP_MORE}, false);
    barrier();
    /* Nothing comes from the peer between these two. */
    await_standstill();
    const uint64_t before = statistic("sends_fragmented");
    for (int i = 0; here.rank == 0 && i < 2; i++)
        send_numbered(0, (cp_am){.size = 24 * KIB + 1});
    CHECK_EQUAL(statistic("sends_fragmented") - before, here.rank == 0);
    meet_aside();
    await_count(&handled, here.rank == 1 ? sent + 2 : 0);
}

/* A receive comes in time, late, and in time but too short. */
static void tags_and_collectives_take_allocated_payloads(void)
{
    enum { SIZE = 70 * KIB };
    cp_region *region;
    cp_completion *ended;
    unsigned char *allocated = allocate_samples(SIZE, &region);
    CHECK_OK(cp_counter_create(here.device, &ended));
    for (uint64_t tag = 0; tag < 3; tag++) {
        const size_t capacity = tag == 2 ? SIZE - 1 : SIZE;
        unsigned char *result = allocate(capacity);
        if (tag != 1)
            CHECK_OK(cp_tag_post_receive(here.endpoint, here.previous, tag, result, capacity, ended, nullptr));
        barrier();
        CHECK_STATUS(cp_tag_post(here.endpoint, &(cp_tagged){CP_STRUCT(cp_tagged), .rank = here.next, .tag = tag,
                                                             .payload = allocated, .size = SIZE, .completion = ended}),
                     CP_POSTED);
        barrier();
        if (tag == 1)
            CHECK_OK(cp_tag_post_receive(here.endpoint, here.previous, tag, result, capacity, ended, nullptr));
        CHECK_STATUS(cp_counter_wait(ended, 2 * tag + 2, PATIENCE), tag == 2 ? CP_ERR_TRUNCATED : CP_OK);
        CHECK_BYTES(result, sample_bytes(0), capacity);
        free(result);
    }
    memcpy(allocated, sample_bytes((uint64_t)here.rank), SIZE);
    CHECK_OK(cp_allreduce(here.device, allocated, allocated, SIZE, CP_UINT8, CP_XOR));
    for (size_t at = 0; at < SIZE; at++)
        CHECK_EQUAL(allocated[at], sample_bytes(0)[at] ^ sample_bytes(1)[at]);
    memcpy(allocated, sample_bytes((uint64_t)here.rank), SIZE);
    CHECK_OK(cp_broadcast(here.device, allocated, SIZE, 1));
    CHECK_BYTES(allocated, sample_bytes(1), SIZE);
    CHECK_STATUS(cp_completion_destroy(ended), CP_OK);
    CHECK_OK(cp_region_free(region));
}

/* Each payload takes between a sixth and a quarter of the credit. */
static void credit_goes_back_at_half_or_on_a_network_with_each_payload(void)
{
    enum { ROUNDS = 30 };
    start_numbering();
    const uint64_t before = statistic("credit_returns");
    for (uint64_t round = 0; round < ROUNDS; round++)
        exchange(round, (cp_am){.size = 11 * KIB});
    const uint64_t returns = statistic("credit_returns") - before;
    const uint64_t expected = reaches_by(here.next, "shm") ? ROUNDS / 3 : ROUNDS;
    CHECK_THAT(returns + 1 >= expected && returns <= expected + 1, "credit went back %ju times", (uintmax_t)returns);
}

void payload_cases(void)
{
    SHORT_CASE(a_payload_lies_in_a_lane_as_it_did_in_its_source);
    SHORT_CASE(held_payloads_of_any_size_and_alignment_keep_their_order);
    SHORT_CASE(a_run_of_like_messages_is_placed_and_kept_until_its_handler_changes);
    SHORT_CASE(tags_and_collectives_take_allocated_payloads);
    if (!reaches_by(here.next, "shm"))
        return;
    SHORT_CASE(allocated_payloads_ask_early);
    SHORT_CASE(a_lone_payload_for_a_handler_that_does_not_place_is_cut_late);
    SHORT_CASE(a_lone_payload_is_cut_and_one_in_a_stream_is_not);
}

void lane_cases(void)
{
    if (reaches_by(here.next, "shm"))
        SHORT_CASE(a_frame_that_is_held_in_a_lane_leaves_as_any_other);
}

void cramped_payload_cases(void)
{
    SHORT_CASE(credit_goes_back_at_half_or_on_a_network_with_each_payload);
    SHORT_CASE(held_payloads_of_any_size_and_alignment_keep_their_order);
}
