/* Large tagged payloads from rank 0 to rank 1, when rank 0 closes after rank 2's death.
 * Usage: last_tags served | abandoned, under a launcher that lets the others go on. */
#include "fixture.h"

#include <commparams/tag.h>

#include <string.h>

enum { SENDER, RECEIVER, VICTIM, NOTE = 1000 };

static unsigned char buffers[2][MIB];
static uint64_t ended;
static cp_completion *callback;

static void start(const char *const *settings, void (*on_end)(const cp_event *event, void *arg))
{
    open_connected_device(settings);
    CHECK_OK(cp_callback_create(here.device, on_end, nullptr, &callback));
}

static void post(uint64_t tag, const void *payload, size_t size, void *context)
{
    const cp_tagged tagged = {CP_STRUCT(cp_tagged), .rank = RECEIVER,       .tag = tag,        .payload = payload,
                              .size = size,         .completion = callback, .context = context};
    CHECK_STATUS(cp_tag_post(here.endpoint, &tagged), CP_POSTED);
}

static void lose_the_victim(void)
{
    kill_rank(VICTIM);
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, PATIENCE), CP_ERR_PEER);
}

/* One that was dropped is posted again until that is refused, which must not keep the close from ending. */
static void check_status(const cp_event *event, void *)
{
    CHECK_EQUAL(event->status, *(const cp_status *)event->context);
    if (event->status == CP_ERR_UNDELIVERED) {
        const cp_tagged again = {CP_STRUCT(cp_tagged),       .rank = RECEIVER, .tag = LENGTH(buffers),
                                 .payload = sample_bytes(0), .size = MIB,      .completion = callback,
                                 .context = event->context};
        const cp_status status = cp_tag_post(here.endpoint, &again);
        if (status == CP_POSTED)
            return;
        CHECK_STATUS(status, CP_ERR_PEER);
    }
    ended++;
}

/* The receiver is most likely closing by the time that they are sent. */
static void those_with_a_receive_arrive(void)
{
    static const size_t sizes[LENGTH(buffers)] = {MIB, 100 * KIB};
    cp_status fine = CP_OK, dropped = CP_ERR_UNDELIVERED;
    start(nullptr, check_status);
    for (uint64_t tag = 0; here.rank == RECEIVER && tag < LENGTH(sizes); tag++)
        CHECK_OK(cp_tag_post_receive(here.endpoint, SENDER, tag, buffers[tag], MIB, callback, &fine));
    lose_the_victim();
    if (here.rank == SENDER) {
        pause_for(500 * MILLISECOND);
        for (uint64_t tag = 0; tag < LENGTH(sizes); tag++)
            post(tag, sample_bytes(tag), sizes[tag], &fine);
        post(LENGTH(sizes), sample_bytes(0), MIB, &dropped);
    }
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_PEER);
    CHECK_EQUAL(ended, LENGTH(sizes) + (here.rank == SENDER));
    for (uint64_t tag = 0; here.rank == RECEIVER && tag < LENGTH(sizes); tag++)
        CHECK_BYTES(buffers[tag], sample_bytes(tag), sizes[tag]);
}

static void reuse_the_buffer_and_linger(const cp_event *event, void *)
{
    CHECK_EQUAL(event->status, CP_ERR_PEER);
    memset(buffers[0], 0, MIB);
    CHECK_OK(cp_am_send(cp_device_endpoint(here.aside, 0), RECEIVER, NOTE, nullptr, 0, 0));
    pause_for(300 * MILLISECOND);
    ended++;
}

/* The receiver matches the offer while the sender's callback runs. */
static void one_that_its_sender_gave_up_is_not_read(void)
{
    static uint64_t notes;
    CHECK_OK(cp_am_register(cp_device_endpoint(here.aside, 0), NOTE, count_message, &notes));
    start(SETTINGS("peer_timeout=100ms"), reuse_the_buffer_and_linger);
    if (here.rank == SENDER)
        post(0, memcpy(buffers[0], sample_bytes(0), MIB), MIB, nullptr);
    CHECK_OK(cp_barrier(here.device));
    lose_the_victim();
    if (here.rank == SENDER) {
        CHECK_STATUS(cp_device_close(here.device), CP_ERR_PEER);
        CHECK_EQUAL(ended, 1);
        return;
    }
    here.device = here.aside;
    await_count_despite_failure(&notes, 1);
    CHECK_STATUS(cp_tag_receive(here.endpoint, SENDER, 0, buffers[0], MIB, nullptr, PATIENCE), CP_ERR_PEER);
}

int main(int argc, char **argv)
{
    fixture_join(3);
    CHECK_EQUAL(argc, 2);
    if (strcmp(argv[1], "served") == 0)
        those_with_a_receive_arrive();
    else
        one_that_its_sender_gave_up_is_not_read();
    return fixture_survive();
}
