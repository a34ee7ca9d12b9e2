/* Large payloads in blocks or pieces, which may be packed on the way. Rank 0 sends to rank 1, and wipes its source as
 * soon as each post returns. */
#include "fixture.h"

#include <commparams/prepared.h>

#include <string.h>

enum { SENDER, RECEIVER, SCATTERED = 1000, TRIGGER, PIECES_MAX = 200, GAP_MAX = 9, MESSAGES = 40, BURST = 4 };

#define PAYLOAD_MAX (3 * MIB)

static unsigned char source[2 * PAYLOAD_MAX + (size_t)PIECES_MAX * GAP_MAX];
static struct iovec pieces[PIECES_MAX];
static uint64_t handled, sent;

typedef struct label {
    uint64_t number, size;
} label;

static void check_payload(const cp_message *message, void *)
{
    const label *said = message->header;
    CHECK_EQUAL(said->number, handled++);
    CHECK_EQUAL(message->size, said->size);
    CHECK_BYTES(message->payload, sample_bytes(said->number), message->size);
}

static size_t lay_out_blocks(cp_am *am, tap_generator *generator, size_t most)
{
    am->size = GAP_MAX + tap_random_below(generator, tap_random_below(generator, 2) ? 100 : most / 2 - GAP_MAX);
    am->stride = am->size + tap_random_below(generator, GAP_MAX);
    am->blocks = most / am->size;
    am->payload = source;
    for (size_t block = 0; block < am->blocks; block++)
        memcpy(source + block * am->stride, sample_bytes(sent) + block * am->size, am->size);
    return am->blocks * am->size;
}

static size_t lay_out_pieces(cp_am *am, tap_generator *generator, size_t most)
{
    size_t size = 0;
    am->pieces = pieces;
    am->piece_count = 1 + tap_random_below(generator, PIECES_MAX);
    for (size_t i = 0; i < am->piece_count; i++) {
        const size_t length = i % 5 == 3 ? 0 : 1 + tap_random_below(generator, most / am->piece_count);
        pieces[i] = (struct iovec){length ? source + size + i * GAP_MAX : nullptr, length};
        if (length)
            memcpy(pieces[i].iov_base, sample_bytes(sent) + size, length);
        size += length;
    }
    return size;
}

static void send_next(void)
{
    static const size_t scales[] = {40 * KIB, 150 * KIB, MIB, PAYLOAD_MAX};
    tap_generator generator = tap_generator_for(sent);
    const size_t scale = scales[tap_random_below(&generator, LENGTH(scales))];
    const size_t most = scale - tap_random_below(&generator, scale / 2);
    label header = {.number = sent};
    cp_am am = {CP_STRUCT(cp_am),
                .rank = RECEIVER,
                .handler = SCATTERED,
                .header = &header,
                .header_size = sizeof header,
                .flags = tap_random_below(&generator, 2) ? CP_MORE : 0};
    header.size = (tap_random_below(&generator, 2) ? lay_out_blocks : lay_out_pieces)(&am, &generator, most);
    if (tap_random_below(&generator, 4)) {
        CHECK_OK(cp_am_post(here.endpoint, &am));
    } else {
        cp_prepared prepared;
        header.size -= tap_random_below(&generator, header.size / 2 + 1);
        CHECK_OK(cp_am_prepare(here.endpoint, &am, &prepared));
        CHECK_OK(cp_am_commit(&prepared, header.size));
    }
    memset(source, 0, 2 * most + (size_t)PIECES_MAX * GAP_MAX);
    memset(pieces, 0, sizeof pieces);
    sent++;
}

static void send_in_handler(const cp_message *, void *)
{
    send_next();
}

static void start(const char *credit)
{
    open_connected_device(SETTINGS(credit, "backlog_max=16M", "handler_backlog_max=128M", "shm_lane_threshold=1"));
    CHECK_OK(cp_am_register(here.endpoint, SCATTERED, check_payload, nullptr));
    CHECK_OK(cp_am_register(here.endpoint, TRIGGER, send_in_handler, nullptr));
    meet_aside();
}

static void await_up_to(uint64_t count)
{
    if (here.rank == RECEIVER)
        await_count(&handled, count);
    CHECK_OK(cp_barrier(here.device));
    CHECK_EQUAL(here.rank == RECEIVER ? handled : sent, count);
}

static void to_a_receiver_that_polls(void)
{
    const uint64_t end = sent + handled + MESSAGES;
    start("credit_initial=64K");
    while (here.rank == SENDER && sent < end)
        send_next();
    await_up_to(end);
    close_device();
}

static void to_one_that_is_away(void)
{
    start("credit_initial=1M");
    for (int round = 0; round < MESSAGES / BURST; round++) {
        const uint64_t end = sent + handled + BURST;
        meet_aside();
        while (here.rank == SENDER && sent < end)
            send_next();
        meet_aside();
        await_up_to(end);
    }
    close_device();
}

static void wipe_the_list(const cp_message *, void *)
{
    memset(pieces, 0xff, sizeof pieces);
}

static void while_handlers_reuse_the_list(void)
{
    start("credit_initial=64K");
    CHECK_OK(cp_am_register(here.endpoint, TRIGGER, wipe_the_list, nullptr));
    for (int round = 0; round < MESSAGES / BURST; round++) {
        const uint64_t end = sent + handled + 1;
        meet_aside();
        if (here.rank == RECEIVER)
            CHECK_OK(cp_am_send(here.endpoint, SENDER, TRIGGER, nullptr, 0, 0));
        meet_aside();
        if (here.rank == SENDER)
            send_next();
        await_up_to(end);
    }
    close_device();
}

static void from_handlers(void)
{
    const uint64_t end = sent + handled + MESSAGES / 2;
    start("credit_initial=1M");
    for (int i = 0; here.rank == RECEIVER && i < MESSAGES / 2; i++)
        CHECK_OK(cp_am_send(here.endpoint, SENDER, TRIGGER, nullptr, 0, 0));
    await_up_to(end);
    close_device();
}

int main(void)
{
    fixture_join(2);
    CASE(to_a_receiver_that_polls);
    CASE(to_one_that_is_away);
    CASE(while_handlers_reuse_the_list);
    CASE(from_handlers);
    return fixture_leave();
}
