/* Connections, byte by byte: their states, the handshake, strangers, and a reader that is fed rubbish. */
#include "bench.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SAMPLE_SIZE = 3 * VMI_BULK_MAX, MINUTE = 60 };

static unsigned char sample[SAMPLE_SIZE], landed[SAMPLE_SIZE];
static int completions, errors;

static void count_completion(cp_operation *, cp_status status)
{
    completions++;
    errors += status != CP_OK;
}

static void open_pair(const char *setting)
{
    bench_reset();
    completions = errors = 0;
    CHECK_EQUAL(station_open(0, setting), CP_OK);
    CHECK_EQUAL(station_open(1, setting), CP_OK);
}

static void await_connection(void)
{
    RUN_UNTIL(state_of(0, 1) == VMI_CONNECTED && state_of(1, 0) == VMI_CONNECTED);
}

static vmi_peer *connect_pair(int from)
{
    vmi_peer *peer = link_to(from, !from, !from);
    await_connection();
    return peer;
}

/* Sends a frame in three pieces, and returns once its memory is free. */
static void send_frame(vmi_peer *peer, const unsigned char *bytes, size_t size)
{
    const size_t cut = tap_random_below(&dice, size / 2);
    const struct iovec pieces[] = {
        {(void *)bytes, cut}, {(void *)(bytes + cut), cut}, {(void *)(bytes + 2 * cut), size - 2 * cut}};
    static cp_operation operation;
    operation.complete = count_completion;
    cp_status status;
    RUN_UNTIL((status = vmi_send(&peer->link, pieces, 3, &operation)) != CP_RETRY);
    CHECK_COMPARE(status, >=, CP_OK);
    RUN_UNTIL(STAILQ_EMPTY(&peer->queue) || status == CP_OK);
}

static void check_frames_pass_both_ways(void)
{
    for (int from = 0; from < 2; from++) {
        const size_t before = stations[!from].frames;
        send_frame(link_to(from, !from, !from), sample, 64);
        RUN_UNTIL(stations[!from].frames > before);
        CHECK_TEXT(stations[from].failure, "");
    }
}

static uint64_t stat_of(int rank, int index)
{
    return stations[rank].transport->stats[index];
}

/* The vectors of the function's authors, for the key 00 01 .. 0f and messages that begin 00 01 02. */
static void siphash_is_siphash(void)
{
    static const unsigned char counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    CHECK(vmi_siphash(counting, counting, 0) == UINT64_C(0x726fdb47dd0e0e31));
    CHECK(vmi_siphash(counting, counting, 15) == UINT64_C(0xa129ca6149be45e5));
}

static void a_connection_goes_through_its_states_and_closes_in_order(void)
{
    for (int from = 0; from < 2; from++) {
        open_pair(nullptr);
        CHECK_EQUAL(state_of(from, !from), -1);
        vmi_peer *peer = link_to(from, !from, !from);
        CHECK_EQUAL(peer->state, VMI_CONNECTING);
        await_connection();
        /* Unread bytes on the closing side must not cost the other its last frame. */
        stations[0].away = stations[1].away = true;
        send_frame(link_to(!from, from, from), sample, 64);
        send_frame(peer, sample, 1024);
        vmi_disconnect(&peer->link);
        CHECK_EQUAL(peer->state, VMI_DISCONNECTING);
        stations[0].away = stations[1].away = false;
        RUN_UNTIL(peer->state == VMI_DISCONNECTED);
        CHECK_EQUAL(state_of(!from, from), VMI_DISCONNECTED);
        CHECK_EQUAL(stations[!from].bytes, 1024);
        CHECK_CONTAINS(stations[!from].failure, "it closed the link");
    }
}

static void a_connection_that_breaks_is_an_error_after_its_last_frame(void)
{
    open_pair(nullptr);
    vmi_peer *peer = connect_pair(0);
    send_frame(peer, sample, 64);
    vmi_socket_close(peer->transport, &peer->socket);
    stations[0].away = true;
    RUN_UNTIL(state_of(1, 0) == VMI_ERROR);
    CHECK_EQUAL(stations[1].frames, 1);
    CHECK_CONTAINS(stations[1].failure, "its process ended");
}

static void both_sides_dialling_make_one_connection(void)
{
    for (int trial = 0; trial < 200; trial++) {
        open_pair(nullptr);
        bytes_at_once = trial % 2 ? 0 : 40;
        const int first = trial / 2 % 2;
        link_to(first, !first, !first);
        for (int head_start = trial / 4 % 10; head_start; head_start--)
            step();
        link_to(!first, first, first);
        await_connection();
        check_frames_pass_both_ways();
        skip_time(MINUTE * VMI_SECOND);
        settle();
        for (int rank = 0; rank < 2; rank++) {
            CHECK_EQUAL(stat_of(rank, VMI_STAT_connections), 1);
            CHECK_EQUAL(stations[rank].transport->attempt_count, 0);
            CHECK_EQUAL(state_of(rank, !rank), VMI_CONNECTED);
        }
    }
}

static void start_transfer(vmi_peer *sender, cp_transfer *in, cp_transfer *out, size_t size)
{
    memset(landed, 0, size);
    *in = (cp_transfer){.operation.complete = count_completion, .buffer = landed, .size = size};
    CHECK_EQUAL(vmi_transfer_in(&link_to(1, 0, 0)->link, in), CP_POSTED);
    *out = *in;
    out->buffer = sample;
    CHECK_EQUAL(vmi_transfer_out(&sender->link, out), CP_POSTED);
}

static void move_traffic(size_t at_once, size_t frame_max, size_t transfer_max, int rounds)
{
    static cp_transfer in, out;
    open_pair("vmi_eager_short_slots=2");
    bytes_at_once = at_once;
    vmi_peer *peer = connect_pair(0);
    CHECK_EQUAL(vmi_promote_on_request(&link_to(1, 0, 0)->link), CP_OK);
    uint32_t digest = 0;
    size_t frames = 0;
    while (rounds--) {
        const size_t size = transfer_max - tap_random_below(&dice, 16);
        start_transfer(peer, &in, &out, size);
        for (int i = 0; i < 8; i++, frames++) {
            const size_t frame_size = frame_max - 8 * tap_random_below(&dice, frame_max / 16);
            send_frame(peer, sample + frames, frame_size);
            digest = digest_of(digest, sample + frames, frame_size);
        }
        RUN_UNTIL(stations[1].frames == frames && LIST_EMPTY(&link_to(1, 0, 0)->awaited));
        CHECK_BYTES(landed, sample, size);
    }
    CHECK_EQUAL(stations[1].digest, digest);
    CHECK_EQUAL(errors, 0);
    CHECK_COMPARE(stat_of(1, VMI_STAT_bytes_read_in_place), >, 0);
}

static void reads_and_writes_may_stop_at_any_byte(void)
{
    move_traffic(1, 48, 40, 4);
    move_traffic(23, 200, 300, 20);
    move_traffic(100000, CP_FRAME_MAX, SAMPLE_SIZE, 3);
}

static void one_read_takes_many_frames(void)
{
    open_pair(nullptr);
    vmi_peer *peer = connect_pair(0);
    stations[1].away = true;
    for (int i = 0; i < 8; i++)
        send_frame(peer, sample, 64);
    vmi_read(link_to(1, 0, 0));
    CHECK_COMPARE(stations[1].frames, >, 1);
}

static void a_damaged_payload_fails_the_peer(void)
{
    static cp_transfer in, out;
    open_pair(nullptr);
    start_transfer(connect_pair(0), &in, &out, 1000);
    sample[999]++;
    RUN_UNTIL(state_of(1, 0) == VMI_ERROR);
    CHECK_CONTAINS(stations[1].failure, "checksum");
    vmi_disconnect(&vmi_peer_find(stations[0].transport, 1)->link);
    vmi_disconnect(&vmi_peer_find(stations[1].transport, 0)->link);
    CHECK_EQUAL(completions, 2);
    CHECK_EQUAL(errors, 1);
}

/* The socket leaves the epoll set while it is polled hard, and has to be back for a sleep. */
static void a_frame_wakes_a_rank_that_had_been_spinning(void)
{
    open_pair(nullptr);
    vmi_peer *sender = connect_pair(0);
    cp_transport *receiver = &stations[1].transport->base;
    for (int polls = 0; polls < 5000; polls++)
        vmi_progress(receiver);
    CHECK_EQUAL(link_to(1, 0, 0)->socket.events, 0);
    vmi_arm(receiver);
    send_frame(sender, sample, 64);
    CHECK_EQUAL(poll(&(struct pollfd){.fd = receiver->wait_fd, .events = POLLIN}, 1, 20000), 1);
}

static void ipv6_works(void)
{
    open_pair("vmi_interfaces=::1");
    if (IN6_IS_ADDR_V4MAPPED(&stations[0].transport->addresses[0].ip))
        tap_skip("loopback has no IPv6 address");
    char text[VMI_ADDRESS_TEXT_MAX];
    CHECK_CONTAINS(vmi_address_text(&connect_pair(0)->remote, text), "[::1]:");
    check_frames_pass_both_ways();
}

static void bad_lists_and_ranges_are_named(void)
{
    static const char *const settings[] = {
        "vmi_interfaces=10.0.0.0/33", "vmi_interfaces=eth0/8",  "vmi_interfaces=::/", "vmi_interfaces=lo,^eth0",
        "vmi_port_range=9-8",         "vmi_port_range=1-65536", "vmi_port_range=0-9", "vmi_port_range=5000-",
        "vmi_port_range=-5",          "vmi_port_range=many"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        bench_reset();
        CHECK_EQUAL(station_open(0, settings[i]), CP_ERR_PARAMETER);
        CHECK_BYTES(stations[0].failure, settings[i], strcspn(settings[i], "="));
    }
}

static void the_key_is_never_sent(void)
{
    open_pair(nullptr);
    connect_pair(1);
    CHECK_EQUAL(recorded, 4 * sizeof(vmi_greeting));
    for (size_t at = 0; at + 6 <= CP_JOB_KEY_SIZE; at++)
        CHECK(!memmem(recording, recorded, stations[0].context.key + at, 6));
}

/* Station 2 dials what it takes for rank `wanted`, at station 1. */
static void check_turned_away(int wanted)
{
    CHECK_EQUAL(station_open(2, nullptr), CP_OK);
    const vmi_peer *peer = link_to(2, wanted, 1);
    while (peer->state == VMI_CONNECTING) {
        skip_time(VMI_MILLISECOND);
        step();
    }
    char address[VMI_ADDRESS_TEXT_MAX];
    CHECK_EQUAL(peer->state, VMI_ERROR);
    CHECK_CONTAINS(stations[2].failure, vmi_address_text(stations[1].transport->addresses, address));
    CHECK_EQUAL(state_of(1, 2), -1);
    CHECK_COMPARE(stat_of(1, VMI_STAT_strangers_dropped), >, 0);
    check_frames_pass_both_ways();
}

static void another_job_and_a_wrong_rank_are_turned_away(void)
{
    for (size_t byte = 0; byte < CP_JOB_KEY_SIZE; byte += CP_JOB_KEY_SIZE - 1) {
        open_pair(nullptr);
        stations[2].context.key[byte] ^= 1;
        check_turned_away(1);
    }
    open_pair(nullptr);
    stations[2].context.public_id++;
    check_turned_away(1);
    open_pair(nullptr);
    check_turned_away(0);
}

static int call(int rank, const void *bytes, size_t size)
{
    vmi_sockaddr name;
    const socklen_t length = vmi_to_sockaddr(stations[rank].transport->addresses, &name);
    const int descriptor = socket(name.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(descriptor >= 0);
    CHECK_EQUAL(connect(descriptor, &name.any, length), 0);
    CHECK_EQUAL(write(descriptor, bytes, size), size);
    return descriptor;
}

static bool is_hung_up(int descriptor)
{
    char ignored[256];
    const ssize_t size = recv(descriptor, ignored, sizeof ignored, MSG_DONTWAIT);
    return size == 0 || (size < 0 && errno != EAGAIN);
}

static void strangers_are_bounded_in_number_and_time(void)
{
    enum { CALLS = 100, KEPT_MAX = 32 + BENCH_RANKS };
    int callers[CALLS];
    open_pair("vmi_connection_timeout=100s");
    const int junk = call(1, sample, 1000);
    RUN_UNTIL(is_hung_up(junk));
    close(junk);
    for (size_t i = 0; i < CALLS; i++)
        callers[i] = call(1, sample, i % 2 ? 0 : i % sizeof(vmi_greeting));
    check_frames_pass_both_ways();
    skip_time(MINUTE * VMI_SECOND);
    settle();
    CHECK_COMPARE(stations[1].transport->attempt_count, <=, KEPT_MAX);
    CHECK(!is_hung_up(callers[CALLS - 1]));
    skip_time(MINUTE * VMI_SECOND);
    for (int i = 0; i < CALLS; i++) {
        RUN_UNTIL(is_hung_up(callers[i]));
        close(callers[i]);
    }
    CHECK_EQUAL(stat_of(1, VMI_STAT_strangers_dropped), CALLS + 1);
    check_frames_pass_both_ways();
}

/* Returns the former limit. */
static rlim_t limit_descriptors(rlim_t most)
{
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, limit.rlim_max}), 0);
    return limit.rlim_cur;
}

static void lack_of_descriptors_only_delays_a_caller(void)
{
    open_pair(nullptr);
    link_to(0, 1, 1);
    const rlim_t usual = limit_descriptors(0);
    RUN_UNTIL(!stations[1].transport->listeners[0].events);
    limit_descriptors(usual);
    skip_time(VMI_SECOND);
    check_frames_pass_both_ways();
}

static void a_dialler_that_is_crowded_out_keeps_trying(void)
{
    open_pair(nullptr);
    const vmi_peer *peer = link_to(0, 1, 1);
    vmi_transport *listener = stations[1].transport;
    for (int evictions = 0; evictions < 12; evictions++) {
        stations[0].away = true;
        stations[1].away = false;
        RUN_UNTIL(listener->stranger_count);
        vmi_attempt_fail(listener, TAILQ_FIRST(&listener->strangers), EMFILE);
        stations[0].away = false;
        stations[1].away = true;
        RUN_UNTIL(TAILQ_EMPTY(&peer->attempts));
        CHECK_EQUAL(peer->state, VMI_CONNECTING);
        skip_time(VMI_SECOND);
        vmi_dial_check_timers(stations[0].transport);
    }
    stations[1].away = false;
    check_frames_pass_both_ways();
}

static void the_last_descriptor_is_not_taken_from_a_caller_for_nobody(void)
{
    open_pair(nullptr);
    const int caller = call(1, sample, 0), last = dup(caller);
    close(last);
    const rlim_t usual = limit_descriptors((rlim_t)last + 1);
    RUN_UNTIL(stations[1].transport->stranger_count || stat_of(1, VMI_STAT_strangers_dropped));
    limit_descriptors(usual);
    CHECK(!is_hung_up(caller));
    close(caller);
}

static void lack_of_descriptors_delays_a_dialler_until_the_timeout(void)
{
    for (int lasting = 0; lasting < 2; lasting++) {
        open_pair(nullptr);
        const int stranger = call(0, sample, 0);
        RUN_UNTIL(stations[0].transport->stranger_count);
        const rlim_t usual = limit_descriptors(0);
        const vmi_peer *peer = link_to(0, 1, 1);
        const uint64_t dropped = stat_of(0, VMI_STAT_strangers_dropped);
        for (int halves = lasting ? 60 : 10; halves; halves--) {
            skip_time(VMI_SECOND / 2);
            settle();
        }
        limit_descriptors(usual);
        close(stranger);
        CHECK_EQUAL(dropped, 1);
        CHECK_EQUAL(peer->state, lasting ? VMI_ERROR : VMI_CONNECTING);
        if (lasting)
            CHECK_CONTAINS(stations[0].failure, strerror(EMFILE));
        else
            check_frames_pass_both_ways();
    }
}

static void an_earlier_handshake_proves_nothing(void)
{
    open_pair(nullptr);
    connect_pair(0);
    vmi_greeting old[3];
    memcpy(old, recording, sizeof old);
    for (int rank = 0; rank < 2; rank++)
        station_close(rank);
    for (int rank = 0; rank < 2; rank++)
        CHECK_EQUAL(station_open(rank, nullptr), CP_OK);
    old[1] = old[2];
    const int caller = call(1, old, 2 * sizeof *old);
    RUN_UNTIL(is_hung_up(caller));
    close(caller);
    CHECK_EQUAL(state_of(1, 0), VMI_DISCONNECTED);
    check_frames_pass_both_ways();
}

/* Greets a new rank 1 with what rank 0 said to the old one, and returns the caller's socket. */
static int replay_greeting(void)
{
    open_pair(nullptr);
    connect_pair(0);
    station_close(1);
    CHECK_EQUAL(station_open(1, nullptr), CP_OK);
    const int caller = call(1, recording, sizeof(vmi_greeting));
    RUN_UNTIL(state_of(1, 0) == VMI_CONNECTING);
    return caller;
}

static void a_recorded_greeting_does_not_hide_a_death(void)
{
    const int caller = replay_greeting();
    const vmi_peer *peer = link_to(1, 0, 0);
    station_close(0);
    RUN_UNTIL(peer->candidates[0].error == ECONNREFUSED);
    CHECK_EQUAL(peer->state, VMI_CONNECTING);
    skip_time(MINUTE * VMI_SECOND);
    RUN_UNTIL(peer->state == VMI_ERROR);
    CHECK_CONTAINS(stations[1].failure, "cannot connect");
    close(caller);
}

static void a_recorded_greeting_is_dropped_in_time(void)
{
    const int caller = replay_greeting();
    skip_time(MINUTE * VMI_SECOND);
    RUN_UNTIL(is_hung_up(caller));
    close(caller);
    CHECK_EQUAL(stations[1].transport->attempt_count, 0);
    CHECK_EQUAL(state_of(1, 0), VMI_DISCONNECTED);
}

static void an_address_that_never_answers_is_given_up_on_request(void)
{
    open_pair("vmi_answer_timeout=90s");
    stations[1].away = true;
    const vmi_peer *peer = link_to(0, 1, 1);
    settle();
    skip_time(MINUTE * VMI_SECOND);
    settle();
    CHECK_EQUAL(peer->state, VMI_CONNECTING);
    skip_time(MINUTE * VMI_SECOND);
    RUN_UNTIL(peer->state == VMI_ERROR);
    CHECK_CONTAINS(stations[0].failure, "silent for vmi_answer_timeout");
}

static void either_rank_may_compute_in_mid_handshake(void)
{
    for (int trial = 0; trial < 40; trial++) {
        open_pair(nullptr);
        const int from = trial % 2;
        link_to(from, !from, !from);
        for (int steps = trial / 4; steps; steps--)
            step();
        station *busy = &stations[trial / 2 % 2];
        busy->away = true;
        for (int minutes = 0; minutes < 10; minutes++) {
            settle();
            skip_time(MINUTE * VMI_SECOND);
        }
        busy->away = false;
        check_frames_pass_both_ways();
    }
}

static void a_rank_that_was_given_up_is_told(void)
{
    for (int from = 0; from < 2; from++) {
        open_pair(nullptr);
        vmi_disconnect(&vmi_peer_meet(stations[!from].transport, from)->link);
        const vmi_peer *peer = link_to(from, !from, !from);
        RUN_UNTIL(peer->state == VMI_ERROR);
        CHECK_CONTAINS(stations[from].failure, "given this rank up");
    }
}

/* Mostly sound segments, so that the reader gets far before it meets the flaw. */
static size_t make_segment(unsigned char *out, uint32_t ticket)
{
    static const uint32_t odd_sizes[] = {0, 7, CP_FRAME_MAX + 8, VMI_BULK_MAX + 1, UINT32_MAX - 15, UINT32_MAX};
    vmi_segment head = {.kind = (uint8_t)tap_random_below(&dice, VMI_GOODBYE)};
    if (tap_random_below(&dice, 2))
        head.kind = (uint8_t)tap_random_below(&dice, 2);
    const size_t size = head.kind > VMI_BULK ? 0 : (1 + tap_random_below(&dice, 20)) * (head.kind == VMI_BULK ? 3 : 8);
    unsigned char *body = out + sizeof head;
    for (size_t i = 0; i < size; i++)
        body[i] = tap_random_below(&dice, 3) ? 0 : (unsigned char)tap_random(&dice);
    head.size = (uint32_t)size;
    head.value = head.kind == VMI_BULK ? ticket : (uint32_t)tap_random(&dice);
    head.extra = digest_of(0, body, size);
    const uint64_t flaw = tap_random_below(&dice, 30);
    if (flaw == 0)
        head.size = odd_sizes[tap_random_below(&dice, sizeof odd_sizes / sizeof *odd_sizes)];
    memcpy(out, &head, sizeof head);
    if (flaw < 3)
        out[tap_random_below(&dice, sizeof head + size)] ^= (unsigned char)(1U << tap_random_below(&dice, 8));
    return sizeof head + size;
}

static void feed(int descriptor, const unsigned char *bytes, size_t *written, size_t until)
{
    for (; *written < until; step()) {
        const ssize_t size = write(descriptor, bytes + *written, until - *written);
        CHECK(size > 0 || errno == EAGAIN);
        *written += size > 0 ? (size_t)size : 0;
    }
}

/* Sound frames lead up to a full-size one that starts about as late in the buffer as one can. */
static void the_reader_survives_rubbish_at_the_edge_of_its_buffer(void)
{
    enum { TRIALS = 24, SHORT_BY = 8, HEAD = sizeof(vmi_segment), SPAN_MAX = HEAD + CP_FRAME_MAX, SPAN_MIN = 64 };
    static unsigned char bytes[VMI_READ_SIZE + 2 * SPAN_MAX];
    size_t farthest = 0;
    for (size_t trial = 0; trial < TRIALS; trial++) {
        open_pair(nullptr);
        const int descriptor = connect_pair(0)->socket.descriptor;
        const vmi_peer *reader = link_to(1, 0, 0);
        stations[0].away = true;
        const size_t last = VMI_READ_SIZE - 8 * (trial % 6);
        size_t size = 0, written = 0, frames = 0;
        uint32_t digest = 0;
        while (size <= last) {
            size_t span = size == last || tap_random_below(&dice, 2) ? SPAN_MAX : 1024 * (1 + trial);
            if (size < last && size + span + SPAN_MIN > last)
                span = last - size > SPAN_MAX ? SPAN_MAX / 16 * 8 : last - size;
            memcpy(bytes + size, &(vmi_segment){.kind = VMI_FRAME, .size = (uint32_t)(span - HEAD)}, HEAD);
            memcpy(bytes + size + HEAD, sample + size, span - HEAD);
            digest = digest_of(digest, sample + size, span - HEAD);
            size += span;
            /* A read that ends between frames would let the reader start over at the front. */
            feed(descriptor, bytes, &written, size - SHORT_BY);
            RUN_UNTIL(stations[1].frames == frames && reader->lacking == SHORT_BY);
            farthest = MAX(farthest, reader->end + SHORT_BY);
            frames++;
        }
        const bool sound = trial < TRIALS / 2;
        for (int i = 0; i < 30 && !sound; i++)
            size += make_segment(bytes + size, 0);
        feed(descriptor, bytes, &written, size);
        shutdown(descriptor, SHUT_WR);
        RUN_UNTIL(reader->ended);
        CHECK_COMPARE(stations[1].frames, >=, frames);
        CHECK(!sound || stations[1].digest == digest);
    }
    CHECK_COMPARE(farthest, >=, VMI_READ_SIZE + CP_FRAME_MAX - 8);
}

static void the_reader_survives_whatever_it_is_sent(void)
{
    enum { TRIALS = 500, SEGMENTS = 30, SEGMENT_MAX = 200, GUARD = 0x5a, ROOM = 300 };
    int malformed = 0, transferred = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        open_pair("vmi_eager_interval=5");
        const int descriptor = connect_pair(0)->socket.descriptor;
        vmi_peer *reader = link_to(1, 0, 0);
        static cp_transfer in;
        in = (cp_transfer){.operation.complete = count_completion, .buffer = landed + ROOM};
        in.size = 3 * (1 + tap_random_below(&dice, ROOM / 3));
        memset(landed, GUARD, 3 * ROOM);
        CHECK_EQUAL(vmi_transfer_in(&reader->link, &in), CP_POSTED);
        unsigned char bytes[SEGMENTS * SEGMENT_MAX];
        size_t size = 0;
        for (int i = 0; i < SEGMENTS; i++)
            size += make_segment(bytes + size, (uint32_t)in.ticket[0]);
        CHECK_EQUAL(write(descriptor, bytes, size), size);
        shutdown(descriptor, SHUT_WR);
        stations[0].away = true;
        bytes_at_once = trial % 2 ? 0 : 100;
        RUN_UNTIL(reader->ended);
        vmi_disconnect(&reader->link);
        CHECK_EQUAL(completions, 1);
        for (size_t i = 0; i < 3 * ROOM; i++)
            CHECK(landed[i] == GUARD || (i >= ROOM && i < ROOM + in.size));
        malformed += strstr(stations[1].failure, "malformed") != nullptr;
        transferred += !errors;
    }
    CHECK(malformed > 0 && transferred > 0);
}

int main(void)
{
    dice = tap_generator_for(0);
    tap_random_fill(&dice, sample, sizeof sample);
    TAP_CASE(siphash_is_siphash);
    TAP_CASE(a_connection_goes_through_its_states_and_closes_in_order);
    TAP_CASE(a_connection_that_breaks_is_an_error_after_its_last_frame);
    TAP_CASE(both_sides_dialling_make_one_connection);
    TAP_CASE(reads_and_writes_may_stop_at_any_byte);
    TAP_CASE(one_read_takes_many_frames);
    TAP_CASE(a_damaged_payload_fails_the_peer);
    TAP_CASE(a_frame_wakes_a_rank_that_had_been_spinning);
    TAP_CASE(ipv6_works);
    TAP_CASE(bad_lists_and_ranges_are_named);
    TAP_CASE(the_key_is_never_sent);
    TAP_CASE(another_job_and_a_wrong_rank_are_turned_away);
    TAP_CASE(strangers_are_bounded_in_number_and_time);
    TAP_CASE(lack_of_descriptors_only_delays_a_caller);
    TAP_CASE(a_dialler_that_is_crowded_out_keeps_trying);
    TAP_CASE(the_last_descriptor_is_not_taken_from_a_caller_for_nobody);
    TAP_CASE(lack_of_descriptors_delays_a_dialler_until_the_timeout);
    TAP_CASE(an_earlier_handshake_proves_nothing);
    TAP_CASE(a_recorded_greeting_does_not_hide_a_death);
    TAP_CASE(a_recorded_greeting_is_dropped_in_time);
    TAP_CASE(an_address_that_never_answers_is_given_up_on_request);
    TAP_CASE(either_rank_may_compute_in_mid_handshake);
    TAP_CASE(a_rank_that_was_given_up_is_told);
    TAP_CASE(the_reader_survives_rubbish_at_the_edge_of_its_buffer);
    TAP_CASE(the_reader_survives_whatever_it_is_sent);
    bench_reset();
    return tap_done();
}
