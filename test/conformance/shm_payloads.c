/* The ways of a large payload over shm. Ranks poll in turn, so that who copies which part is no matter of timing.
 * Usage: shm_payloads [staged | direct | mapped], where a way names the one in which rank 1 is to be killed;
 * or shm_payloads abandoned, on three ranks. */
#include "cross_memory.h"
#include "traffic.h"

#include <commparams/rma.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALWAYS "shm_staging=always"
#define NEVER "shm_staging=never"
#define SHARED_LANES "shm_lane_size=0"
#define SHORT_LANE "shm_lane_size=64K"

enum { PAYLOAD = 1000, SENDER = 0, RECEIVER = 1, GUARD_BYTES = 64, GUARD = 0xa5, LISTED_MAX = 64 };

/* Bytes, summed over both ranks. */
typedef struct copies {
    uint64_t read, written, staged, mapped;
} copies;

/* A rank's buffers have GUARD_BYTES on either side. */
static struct {
    unsigned char *target;
    size_t size;
    uint64_t variant, placed, ended;
    cp_status sent, received;
    cp_completion *completion;
    copies counted;
} job;

static alignas(64) unsigned char heap[SAMPLE_SIZE_MAX + 4 * GUARD_BYTES];

static void *place(const cp_message *, void *)
{
    job.placed++;
    return job.target;
}

static void landed(const cp_message *message, void *)
{
    job.received = message->status;
    job.ended++;
}

static void left(const cp_event *event, void *)
{
    job.sent = event->status;
    job.ended++;
}

/* What has been copied since the last call. Collective. */
static copies new_copies(void)
{
    const copies old = job.counted;
    job.counted = (copies){statistic("shm_bytes_read"), statistic("shm_bytes_written"), statistic("shm_bytes_staged"),
                           statistic("shm_bytes_mapped")};
    CHECK_OK(cp_allreduce(here.aside, &job.counted, &job.counted, sizeof old / sizeof old.read, CP_UINT64, CP_SUM));
    return (copies){job.counted.read - old.read, job.counted.written - old.written, job.counted.staged - old.staged,
                    job.counted.mapped - old.mapped};
}

#define CHECK_COPIES(made, ...)                                                                                        \
    do {                                                                                                               \
        const copies actual = (made), expected = {__VA_ARGS__};                                                        \
        CHECK_THAT(memcmp(&actual, &expected, sizeof actual) == 0, "read %ju, written %ju, staged %ju, mapped %ju",    \
                   (uintmax_t)actual.read, (uintmax_t)actual.written, (uintmax_t)actual.staged,                        \
                   (uintmax_t)actual.mapped);                                                                          \
    } while (0)

static void start(const char *staging, const char *lane)
{
    open_connected_device(SETTINGS(staging, lane, "shm_lane_threshold=1", "prog_itr_max=1", "rendezvous_min=9K"));
    job.counted = (copies){};
    CHECK_OK(cp_am_register_placed(here.endpoint, PAYLOAD, place, landed, nullptr));
    CHECK_OK(cp_callback_create(here.device, left, nullptr, &job.completion));
}

static void post(const void *source)
{
    const cp_am am = {CP_STRUCT(cp_am),  .rank = here.next, .handler = PAYLOAD,
                      .payload = source, .size = job.size,  .completion = job.completion};
    CHECK_STATUS(cp_am_post(here.endpoint, &am), CP_POSTED);
}

static void prepare(unsigned char *target, size_t size)
{
    job.target = target;
    job.size = size;
    job.variant++;
    job.placed = job.ended = 0;
    memset(target - GUARD_BYTES, GUARD, size + (size_t)2 * GUARD_BYTES);
}

/* The poll that places a payload grants it, and copies nothing yet. */
static void grant(void)
{
    for (const int64_t deadline = now() + PATIENCE; !job.placed; CHECK(now() < deadline))
        CHECK_OK(cp_progress(here.device));
}

/* `buffer` is the sender's source and the receiver's target. */
static void begin(unsigned char *buffer, size_t size)
{
    prepare(buffer, size);
    if (here.rank == SENDER)
        post(memcpy(buffer, sample_bytes(job.variant), size));
    meet_aside();
    if (here.rank == RECEIVER)
        grant();
    meet_aside();
}

static void let_the_sender_do_all_it_can(void)
{
    while (here.rank == SENDER && cp_progress(here.device) > 0)
        continue;
    meet_aside();
}

static void check_buffer(void)
{
    CHECK_BYTES(job.target, sample_bytes(job.variant), job.size);
    for (size_t offset = 0; offset < GUARD_BYTES; offset++)
        CHECK(*(job.target - 1 - offset) == GUARD && job.target[job.size + offset] == GUARD);
}

static void await_the_end(void)
{
    await_count(&job.ended, 1);
    CHECK_EQUAL(here.rank == SENDER ? job.sent : job.received, CP_OK);
    check_buffer();
}

/* The sender makes no more progress until the receiver has the payload. */
static copies let_the_receiver_finish(void)
{
    for (int rank = RECEIVER; rank >= SENDER; rank--) {
        if (here.rank == rank)
            await_the_end();
        meet_aside();
    }
    return new_copies();
}

static copies move_with_help(unsigned char *buffer, size_t size)
{
    begin(buffer, size);
    let_the_sender_do_all_it_can();
    return let_the_receiver_finish();
}

static copies move_without_help(unsigned char *buffer, size_t size)
{
    begin(buffer, size);
    return let_the_receiver_finish();
}

/* The two ranks' buffers lie differently in their cache lines. */
static unsigned char *unaligned(unsigned char *memory)
{
    return memory + GUARD_BYTES + job.variant * (here.rank == SENDER ? 7 : 13) % 64;
}

static const size_t sizes[] = {9 * KIB,      16 * KIB - 1, 16 * KIB,      16 * KIB + 1,
                               20 * KIB + 7, 128 * KIB,    300 * KIB - 3, 700 * KIB + 4097};

static void never_staged_either_side_copies_directly(void)
{
    start(NEVER, SHARED_LANES);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        CHECK_COPIES(move_with_help(unaligned(heap), sizes[i]), .written = sizes[i]);
        CHECK_COPIES(move_without_help(unaligned(heap), sizes[i]), .read = sizes[i]);
    }
    close_device();
}

static void always_staged_unless_the_sender_is_away(void)
{
    start(ALWAYS, SHARED_LANES);
    CHECK_EQUAL(parameter("shm_lane_size"), MIB);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        CHECK_COPIES(move_with_help(unaligned(heap), sizes[i]), .staged = sizes[i]);
        CHECK_COPIES(move_without_help(unaligned(heap), sizes[i]), .read = sizes[i]);
    }
    close_device();
}

static void the_receiver_reads_what_a_full_lane_did_not_take(void)
{
    start(ALWAYS, SHORT_LANE);
    for (size_t size = 100 * KIB + 1; size < 3 * MIB; size *= 3) {
        const copies made = move_with_help(unaligned(heap), size);
        CHECK(made.staged > 0 && made.staged < 64 * KIB);
        CHECK_COPIES(made, .staged = made.staged, .read = size - made.staged);
    }
    close_device();
}

static void nothing_is_staged_without_a_lane_that_holds_a_piece(void)
{
    static const char *const lanes[] = {"shm_lane_size=32K", "shm_lanes_max=0"};
    for (size_t i = 0; i < LENGTH(lanes); i++) {
        start(ALWAYS, lanes[i]);
        CHECK_COPIES(move_with_help(unaligned(heap), MIB), .written = MIB);
        close_device();
    }
}

/* The sender dawdles whenever the payload goes the other way. A trial of that is shorter than SETTLED payloads. */
static void check_auto_settles_on(bool staged)
{
    enum { SETTLED = 12, TRIES = 500 };
    start("shm_staging=auto", SHARED_LANES);
    for (int tries = 0, in_a_row = 0; in_a_row < SETTLED; tries++) {
        CHECK_COMPARE(tries, <, TRIES);
        const uint64_t written = statistic("shm_bytes_written");
        begin(unaligned(heap), 40 * KIB);
        let_the_sender_do_all_it_can();
        const bool was_staged = !sum_aside(statistic("shm_bytes_written") - written);
        pause_for(was_staged == staged ? 0 : (5 + tries) * MILLISECOND);
        CHECK_EQUAL(let_the_receiver_finish().staged > 0, was_staged);
        in_a_row = was_staged == staged ? in_a_row + 1 : 0;
    }
    close_device();
}

static void auto_takes_the_faster_way(void)
{
    check_auto_settles_on(true);
    check_auto_settles_on(false);
}

static parcel often_large(uint64_t sequence, tap_generator *generator)
{
    parcel drawn = mixed_parcel(sequence, generator);
    drawn.size = sequence % 3 ? drawn.size % KIB : 9 * KIB + tap_random_below(generator, 300 * KIB);
    drawn.with_completion = true;
    return drawn;
}

static void send_on_every_stream(int count)
{
    for (int i = 0; i < count; i++)
        traffic_send((stream){here.next, i % TRAFFIC_ENDPOINTS, i % 2, (unsigned)i / 6 % 2});
}

/* First in turns, and then at full speed. */
static copies mix_both_ways(const char *staging, const char *lane)
{
    start(staging, lane);
    traffic_start(often_large);
    for (int turn = 0; turn < 40; turn++) {
        send_on_every_stream(turn % 8 ? 0 : 12);
        if (turn % 2 == here.rank)
            CHECK_OK(cp_progress(here.device));
        meet_aside();
    }
    send_on_every_stream(150);
    traffic_finish();
    const copies made = new_copies();
    close_device();
    return made;
}

static void payloads_cross_among_small_messages_and_replies(void)
{
    CHECK_COMPARE(mix_both_ways(ALWAYS, SHARED_LANES).staged, >, 0);
    CHECK_COMPARE(mix_both_ways(ALWAYS, SHORT_LANE).staged, >, 0);
    CHECK_COMPARE(mix_both_ways("shm_staging=auto", SHARED_LANES).staged, >, 0);
    CHECK_EQUAL(mix_both_ways(NEVER, SHARED_LANES).staged, 0);
}

static cp_region *allocate_for(size_t size)
{
    cp_region *region;
    CHECK_OK(cp_region_allocate(here.device, size + (size_t)3 * GUARD_BYTES, nullptr, &region));
    return region;
}

/* Each round's memory is likely to have the last one's address. */
static void allocated_memory_is_copied_through_a_mapping(void)
{
    start(ALWAYS, SHARED_LANES);
    for (size_t i = 0; i < 2 * LENGTH(sizes); i++) {
        const size_t size = sizes[i / 2];
        cp_region *region = allocate_for(size);
        unsigned char *mapped = cp_region_base(region);
        unsigned char *source_only = here.rank == SENDER ? mapped : heap;
        unsigned char *target_only = here.rank == RECEIVER ? mapped : heap;
        CHECK_COPIES(move_with_help(unaligned(mapped), size), .mapped = size);
        CHECK_COPIES(move_without_help(unaligned(mapped), size), .mapped = size);
        CHECK_COPIES(move_with_help(unaligned(source_only), size), .written = size);
        CHECK_COPIES(move_with_help(unaligned(target_only), size), .mapped = size);
        CHECK_OK(cp_region_free(region));
    }
    close_device();
}

static void allocations_beyond_the_list_are_reached_as_other_memory(void)
{
    const size_t size = 10 * KIB;
    enum { COUNT = LISTED_MAX + 2 };
    cp_region *regions[COUNT];
    start(NEVER, SHARED_LANES);
    for (size_t i = 0; i < COUNT; i++)
        regions[i] = allocate_for(size);
    for (size_t i = 0; i < COUNT; i++)
        CHECK_COPIES(move_without_help(unaligned(cp_region_base(regions[i])), size), .read = i < LISTED_MAX ? 0 : size,
                     .mapped = i < LISTED_MAX ? size : 0);
    CHECK_OK(cp_region_free(regions[LISTED_MAX / 2]));
    CHECK_COPIES(move_without_help(unaligned(cp_region_base(allocate_for(MIB))), MIB), .mapped = MIB);
    close_device();
}

/* The last case, since the denial stays. */
static void denied_while_staging_the_payload_comes_in_frames(void)
{
    start(ALWAYS, SHORT_LANE);
    begin(unaligned(heap), MIB + 1);
    let_the_sender_do_all_it_can();
    deny_cross_memory();
    while (here.rank == RECEIVER && !statistic("shm_bytes_staged"))
        CHECK_OK(cp_progress(here.device));
    meet_aside();
    let_the_sender_do_all_it_can();
    if (here.rank == RECEIVER)
        linger();
    meet_aside();
    await_the_end();
    CHECK_EQUAL(sum_aside(statistic("sends_streamed")), 1);
    CHECK_EQUAL(new_copies().read, 0);
    begin(unaligned(heap), MIB);
    await_the_end();
    CHECK_COPIES(move_without_help(unaligned(cp_region_base(allocate_for(MIB))), MIB), .mapped = MIB);
    close_device();
}

static void die(int)
{
    raise(SIGKILL);
}

/* Has a page missing near either end, so that a rank that copies from it dies with those parts claimed. */
static void *fatal_source(size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *source = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(source != MAP_FAILED && signal(SIGSEGV, die) != SIG_ERR);
    CHECK_EQUAL(mprotect(source + 64 * KIB, page, PROT_NONE), 0);
    CHECK_EQUAL(mprotect(source + size - page, page, PROT_NONE), 0);
    return source;
}

/* A payload is under way in each direction. */
static int outlive_rank_one(const char *way)
{
    const size_t size = SAMPLE_SIZE_MAX;
    const bool mapped = strcmp(way, "mapped") == 0;
    start(strcmp(way, "staged") == 0 ? ALWAYS : NEVER, SHARED_LANES);
    prepare(unaligned(mapped ? cp_region_base(allocate_for(size)) : heap), size);
    post(here.rank == 1 ? fatal_source(size) : mapped ? cp_region_base(allocate_for(size)) : sample_bytes(0));
    meet_aside();
    for (int rank = 0; rank < here.ranks; rank++) {
        if (here.rank == rank)
            grant();
        meet_aside();
    }
    for (int polls = 0; here.rank == 1 && polls < 2; polls++)
        CHECK_OK(cp_progress(here.device));
    if (here.rank == 1)
        raise(SIGKILL);
    CHECK_STATUS(cp_barrier(here.aside), CP_ERR_PEER);
    await_count_despite_failure(&job.ended, 2);
    CHECK_EQUAL(job.sent, CP_ERR_PEER);
    CHECK_EQUAL(job.received, CP_ERR_PEER);
    const int status = fixture_survive();
    CHECK_EQUAL(job.ended, 2);
    return status;
}

/* The sender closes after rank 2's death, while the receiver has half of the payload. That wipes the source. */
static int outlive_a_sender_that_gives_up(void)
{
    const size_t size = 40 * KIB;
    cp_endpoint *aside = cp_device_endpoint(here.aside, 0);
    uint64_t notes = 0;
    CHECK_OK(cp_am_register(aside, PAYLOAD, count_message, &notes));
    start(NEVER, "peer_timeout=100ms");
    begin(unaligned(here.rank == SENDER ? cp_region_base(allocate_for(size)) : heap), size);
    if (here.rank == SENDER)
        deny_cross_memory();
    else
        CHECK_OK(cp_progress(here.device));
    kill_rank(2);
    cp_device *device = here.device;
    here.device = here.aside;
    if (here.rank == SENDER) {
        CHECK_STATUS(cp_device_close(device), CP_ERR_PEER);
        CHECK_OK(cp_am_send(aside, RECEIVER, PAYLOAD, nullptr, 0, 0));
    }
    await_count_despite_failure(&notes, 1);
    if (here.rank == RECEIVER) {
        for (const int64_t deadline = now() + PATIENCE; !job.ended; CHECK(now() < deadline))
            CHECK_OK(cp_progress(device));
        CHECK_EQUAL(job.received, CP_ERR_PEER);
        CHECK_OK(cp_am_send(aside, SENDER, PAYLOAD, nullptr, 0, 0));
    }
    return fixture_survive();
}

int main(int argc, char **argv)
{
    fixture_join(2);
    if (argc == 2)
        return strcmp(argv[1], "abandoned") == 0 ? outlive_a_sender_that_gives_up() : outlive_rank_one(argv[1]);
    if (!system_allows_cross_memory()) {
        CHECK_OK(cp_close(here.job));
        tap_skip("this system denies process_vm_readv");
    }
    TAP_CASE(never_staged_either_side_copies_directly);
    CASE(always_staged_unless_the_sender_is_away);
    TAP_CASE(the_receiver_reads_what_a_full_lane_did_not_take);
    TAP_CASE(nothing_is_staged_without_a_lane_that_holds_a_piece);
    TAP_CASE(auto_takes_the_faster_way);
    TAP_CASE(payloads_cross_among_small_messages_and_replies);
    TAP_CASE(allocated_memory_is_copied_through_a_mapping);
    TAP_CASE(allocations_beyond_the_list_are_reached_as_other_memory);
    TAP_CASE(denied_while_staging_the_payload_comes_in_frames);
    return fixture_leave();
}
