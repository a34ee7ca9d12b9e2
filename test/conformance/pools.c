/* The parameters of the pools, and of what close prints, each have their effect. */
#include "letters.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* With CP_MORE, a network lends no frame in place of a buffer. */
static cp_status try_prepare(size_t size, unsigned flags, cp_prepared *prepared)
{
    const cp_am am = {
        CP_STRUCT(cp_am), .rank = here.next, .handler = LETTER, .flags = flags | CP_MORE, .header_size = sizeof(letter),
        .size = size};
    return cp_am_prepare(here.endpoint, &am, prepared);
}

static cp_prepared prepare(size_t size)
{
    cp_prepared prepared;
    CHECK_STATUS(try_prepare(size, 0, &prepared), CP_OK);
    memset(prepared.payload, 1, size);
    return prepared;
}

typedef enum origin { SMALL_OBJECTS, PAYLOAD_POOL, HEAP } origin;

static void check_origin(size_t size, origin expected)
{
    const uint64_t small = statistic("mmp_takes");
    const uint64_t pooled = statistic("pbuf_takes");
    cp_prepared prepared = prepare(size);
    CHECK_EQUAL(statistic("mmp_takes") - small, expected == SMALL_OBJECTS);
    CHECK_EQUAL(statistic("pbuf_takes") - pooled, expected == PAYLOAD_POOL);
    CHECK_EQUAL(statistic("borrowed_heap"), expected == HEAP);
    const letter text = letter_of(size);
    CHECK_STATUS(letter_commit(&prepared, &text, here.next), CP_OK);
    letters_settle();
}

static void pbuf_mp_thresh_and_pbuf_max_size_choose_the_pool(void)
{
    letters_open(SETTINGS("pbuf_mp_thresh=300", "pbuf_max_size=20000"));
    check_origin(299, SMALL_OBJECTS);
    check_origin(300, PAYLOAD_POOL);
    check_origin(20000, PAYLOAD_POOL);
    check_origin(20001, HEAP);
    CHECK_EQUAL(statistic("hbuf_takes"), 4);
    letters_close();
}

static void mmp_max_obj_size_bounds_the_small_objects(void)
{
    letters_open(SETTINGS("pbuf_mp_thresh=64K", "mmp_max_obj_size=5000"));
    check_origin(5000, SMALL_OBJECTS);
    check_origin(5001, PAYLOAD_POOL);
    letters_close();
}

static void hbuf_malloc_and_pbuf_malloc_leave_their_pools_unused(void)
{
    letters_open(SETTINGS("hbuf_malloc=true"));
    check_origin(8, SMALL_OBJECTS);
    CHECK_EQUAL(statistic("hbuf_takes"), 0);
    letters_close();
    letters_open(SETTINGS("pbuf_malloc=true"));
    check_origin(8, HEAP);
    check_origin(4 * KIB, HEAP);
    CHECK_EQUAL(statistic("hbuf_takes"), 2);
    CHECK_EQUAL(statistic("pbuf_buffers"), 0);
    letters_close();
}

static void the_pool_starts_at_pbuf_init_count_and_grows_by_chunks_to_pbuf_max_count(void)
{
    enum { MOST = 11 };
    static const uint64_t buffers[MOST] = {6, 6, 6, 6, 6, 6, 10, 10, 10, 10, 11};
    letters_open(SETTINGS("pbuf_init_count=6", "pbuf_max_chunk_size=32K", "pbuf_max_count=11"));
    CHECK_EQUAL(statistic("pbuf_buffers"), 0);
    cp_prepared open[MOST + 1];
    for (int i = 0; i < MOST; i++) {
        open[i] = prepare(8 * KIB);
        CHECK_EQUAL(statistic("pbuf_buffers"), buffers[i]);
    }
    CHECK_EQUAL(statistic("pbuf_chunks"), 4);
    CHECK_STATUS(try_prepare(8 * KIB, 0, &open[MOST]), CP_RETRY);
    CHECK_CONTAINS(cp_last_error(), "pbuf_max_count");
    CHECK_EQUAL(statistic("borrowed_headers"), MOST);
    CHECK_OK(cp_am_cancel(&open[0]));
    open[0] = prepare(8 * KIB);
    for (int i = 0; i < MOST; i++)
        CHECK_OK(cp_am_cancel(&open[i]));
    letters_close();
}

static void an_exhausted_pool_waits_for_sends_but_not_for_open_messages(void)
{
    enum { SIZE = 20000 };
    letters_open(SETTINGS("pbuf_max_count=1", "pbuf_max_size=32K", "rendezvous_min=1"));
    cp_prepared prepared = prepare(SIZE);
    letter text = letter_of(SIZE);
    cp_am am = letter_message(&text, here.next);
    am.blocks = 2;
    am.size = am.stride = SIZE / 2;
    CHECK_STATUS(letter_post(&am), CP_OK);
    text = letter_of(SIZE);
    CHECK_STATUS(letter_commit(&prepared, &text, here.next), CP_OK);
    CHECK_STATUS(try_prepare(SIZE, CP_TRY, &prepared), CP_RETRY);
    prepared = prepare(SIZE);
    CHECK_OK(cp_am_cancel(&prepared));
    CHECK_EQUAL(statistic("pbuf_buffers"), 1);
    letters_close();
}

static void *prepare_and_cancel(void *size)
{
    cp_prepared prepared = prepare(*(const size_t *)size);
    CHECK_OK(cp_am_cancel(&prepared));
    return nullptr;
}

/* The pool's other buffer is with a send that cannot end yet, and mocknet sets no timer that would end the sleep. */
static void cancel_wakes_a_thread_that_waits_for_a_buffer(void)
{
    size_t size = 20000;
    letters_open(SETTINGS("pbuf_max_count=2", "pbuf_max_size=32K", "rendezvous_min=1"));
    letters_accept(false);
    cp_prepared prepared = prepare(size);
    const letter text = letter_of(size);
    CHECK_STATUS(letter_commit(&prepared, &text, here.next), CP_OK);
    prepared = prepare(size);
    const uint64_t sleeps = statistic("sleeps");
    pthread_t waiter;
    CHECK_EQUAL(pthread_create(&waiter, nullptr, prepare_and_cancel, &size), 0);
    do
        pause_for(50 * MILLISECOND);
    while (statistic("sleeps") == sleeps);
    CHECK_OK(cp_am_cancel(&prepared));
    CHECK_EQUAL(pthread_join(waiter, nullptr), 0);
    meet_aside();
    letters_accept(true);
    letters_close();
}

/* Of a buffer that may have been unmapped. */
static bool has_page_at(const char *address)
{
    unsigned char state;
    return mincore((void *)(address - (uintptr_t)address % (size_t)getpagesize()), 1, &state) == 0 && state & 1;
}

static size_t heap_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void large_buffers_are_kept_within_a_bound_until_a_wait_is_idle(void)
{
    enum { COUNT = 10, SIZE = 2 << 20 };
    cp_prepared open[COUNT];
    letters_open(nullptr);
    const size_t before = heap_in_use();
    for (int i = 0; i < COUNT; i++)
        open[i] = prepare(SIZE);
    const char *newest = open[COUNT - 1].payload;
    for (int i = 0; i < COUNT; i++)
        CHECK_OK(cp_am_cancel(&open[i]));
    CHECK_COMPARE(heap_in_use(), <=, before + 17 * MIB);
    CHECK_STATUS(try_prepare(SIZE, 0, &open[0]), CP_OK);
    CHECK(open[0].payload == newest && newest[0] == 1);
    CHECK_OK(cp_am_cancel(&open[0]));
    for (const int64_t began = now(); has_page_at(newest + SIZE / 2); CHECK(now() - began < PATIENCE))
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, 50 * MILLISECOND), CP_ERR_TIMEOUT);
    CHECK_COMPARE(heap_in_use(), <, before + SIZE);
    letters_close();
}

static void keep_for_good(const cp_message *message, void *unused)
{
    const cp_message *kept;
    CHECK_OK(cp_message_keep(message, &kept));
    letter_receive(message, unused);
}

/* Leaves two messages open and one kept, and returns what close writes on standard error. */
static const char *words_at_close(const char *const *settings)
{
    letters_open(settings);
    CHECK_OK(cp_am_register(here.endpoint, LETTER, keep_for_good, nullptr));
    CHECK_OK(letter_send(here.next, 123, 0));
    letters_settle();
    prepare(8);
    prepare(MIB);
    const int capture = memfd_create("stderr", MFD_CLOEXEC);
    const int original = dup(STDERR_FILENO);
    CHECK(capture >= 0 && original >= 0 && dup2(capture, STDERR_FILENO) >= 0);
    const cp_status status = cp_device_close(here.device);
    CHECK(dup2(original, STDERR_FILENO) >= 0);
    CHECK_STATUS(status, CP_OK);
    static char words[16 * KIB];
    memset(words, 0, sizeof words);
    CHECK(pread(capture, words, sizeof words - 1, 0) >= 0);
    close(capture);
    close(original);
    return words;
}

static void mpool_leakcheck_reports_what_was_not_returned(void)
{
    CHECK_TEXT(words_at_close(nullptr), "");
    const char *words = words_at_close(SETTINGS("mpool_leakcheck=true"));
    CHECK_CONTAINS(words, "2 prepared messages were neither committed nor cancelled");
    CHECK_CONTAINS(words, "1 kept messages were never released");
}

static void print_stats_prints_the_device_and_its_peers(void)
{
    const char *words = words_at_close(SETTINGS("print_stats=device"));
    CHECK_CONTAINS(words, ": bytes_sent 123\n");
    CHECK(!strstr(words, ", peer ") && !strstr(words, " 0\n"));
    char line[64];
    snprintf(line, sizeof line, ", peer %d: bytes_sent 123\n", here.next);
    CHECK_CONTAINS(words_at_close(SETTINGS("print_stats=peers")), line);
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(pbuf_mp_thresh_and_pbuf_max_size_choose_the_pool);
    TAP_CASE(mmp_max_obj_size_bounds_the_small_objects);
    TAP_CASE(hbuf_malloc_and_pbuf_malloc_leave_their_pools_unused);
    TAP_CASE(the_pool_starts_at_pbuf_init_count_and_grows_by_chunks_to_pbuf_max_count);
    TAP_CASE(an_exhausted_pool_waits_for_sends_but_not_for_open_messages);
    TAP_CASE(cancel_wakes_a_thread_that_waits_for_a_buffer);
    TAP_CASE(large_buffers_are_kept_within_a_bound_until_a_wait_is_idle);
    TAP_CASE(mpool_leakcheck_reports_what_was_not_returned);
    TAP_CASE(print_stats_prints_the_device_and_its_peers);
    return fixture_leave();
}
