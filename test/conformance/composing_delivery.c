/* Completions at both ends, multicast, keeping, priorities, and what a device tells about its messages. */
#include "composing.h"

enum { OTHER = FIRST_FREE_HANDLER };

static uint64_t local_ends, remote_ends, others;

static void on_local_end(const cp_event *event, void *)
{
    CHECK_EQUAL(event->status, CP_OK);
    ++*(uint64_t *)event->context;
    local_ends++;
}

static void on_remote_end(const cp_event *event, void *)
{
    CHECK_EQUAL(event->status, CP_OK);
    CHECK_EQUAL(*(uint64_t *)event->context, 1);
    remote_ends++;
}

static cp_am with_both_completions(const letter *text, uint64_t *own_local_ends)
{
    cp_am am = letter_message(text, here.next);
    CHECK_OK(cp_callback_create(here.device, on_local_end, nullptr, &am.completion));
    CHECK_OK(cp_callback_create(here.device, on_remote_end, nullptr, &am.remote_completion));
    am.context = own_local_ends;
    return am;
}

static void remote_completion_follows_the_handler_and_the_local_one(void)
{
    static const size_t sizes[] = {0, 100, 4 * KIB, 70 * KIB, LARGE};
    uint64_t ends[LENGTH(sizes)] = {};
    local_ends = remote_ends = 0;
    letters_accept(false);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        const letter text = letter_of(sizes[i]);
        const cp_am am = with_both_completions(&text, &ends[i]);
        CHECK_STATUS(letter_post(&am), CP_POSTED);
    }
    await_count(&local_ends, 3);
    linger();
    CHECK_EQUAL(remote_ends, 0);
    CHECK_EQUAL(totals().pending, LENGTH(sizes));
    meet_aside();
    letters_accept(true);
    letters_settle();
    CHECK_EQUAL(local_ends, LENGTH(sizes));
    CHECK_EQUAL(remote_ends, LENGTH(sizes));
}

static void a_multicast_completes_once_for_all(void)
{
    static const size_t sizes[] = {0, 100, LARGE};
    uint64_t ends[LENGTH(sizes)] = {};
    int ranks[RANKS_MAX];
    for (int rank = 0; rank < here.ranks; rank++)
        ranks[rank] = rank;
    local_ends = remote_ends = 0;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        letter text = letter_of(sizes[i]);
        cp_am am = with_both_completions(&text, &ends[i]);
        CHECK_STATUS(cp_am_multicast(here.endpoint, &am, (int[]){0, here.ranks}, 2), CP_ERR_ARGUMENT);
        CHECK_STATUS(cp_am_multicast(here.endpoint, &am, ranks, here.ranks), CP_POSTED);
        text = letter_of(sizes[i]);
        am = letter_message(&text, -1);
        CHECK_STATUS(cp_am_multicast(here.endpoint, &am, nullptr, 0), CP_OK);
        CHECK_STATUS(cp_am_multicast(here.endpoint, &am, ranks, here.ranks), CP_OK);
        for (int copy = 0; copy < 2 * here.ranks; copy++)
            letter_count(copy / 2);
    }
    letters_settle();
    CHECK_EQUAL(local_ends, LENGTH(sizes));
    CHECK_EQUAL(remote_ends, LENGTH(sizes));
}

static void keep_letter(const cp_message *message, void *kept)
{
    const cp_message **place = (const cp_message **)kept + others++;
    CHECK_STATUS(cp_message_keep(message, place), CP_OK);
    if (message->size == LARGE)
        CHECK((*place)->payload == message->payload);
    letter_receive(message, nullptr);
}

static void kept_messages_outlast_later_traffic(void)
{
    static const size_t sizes[] = {0, 8, 8, 8, 3000, 70 * KIB, LARGE};
    const cp_message *kept[LENGTH(sizes)];
    others = 0;
    CHECK_OK(cp_am_register(here.endpoint, LETTER, keep_letter, (void *)kept));
    for (size_t i = 0; i < LENGTH(sizes); i++)
        CHECK_STATUS(letter_send(here.next, sizes[i], CP_MORE), CP_OK);
    letters_settle();
    letters_accept(true);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        CHECK_STATUS(letter_send(here.next, sizes[i], 0), CP_OK);
    letters_settle();
    CHECK_EQUAL(statistic("messages_kept"), LENGTH(sizes));
    CHECK_COMPARE(statistic("held_bytes"), >, LARGE);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        CHECK_EQUAL(letter_check(kept[i])->size, sizes[i]);
        CHECK_EQUAL(kept[i]->source, here.previous);
        CHECK_STATUS(cp_message_keep(kept[i], &kept[i]), CP_ERR_STATE);
        CHECK_STATUS(cp_message_release(kept[i]), CP_OK);
    }
    letters_settle();
    CHECK_EQUAL(statistic("messages_kept") + statistic("held_bytes"), 0);
}

static uint64_t count_frames_of_a_burst(bool aggregating, uint64_t count)
{
    const uint64_t before = peer_statistic(here.next, "frames_sent");
    CHECK_OK(cp_endpoint_aggregate(here.endpoint, aggregating));
    for (uint64_t i = 0; i < count; i += 2) {
        CHECK_STATUS(letter_send(here.next, 8, 0), CP_OK);
        CHECK_STATUS(cp_am_send(here.endpoint, here.next, OTHER, "word", 4, 0), CP_OK);
    }
    const uint64_t frames = peer_statistic(here.next, "frames_sent") - before;
    letters_settle();
    return frames;
}

static void an_aggregating_endpoint_holds_its_messages(void)
{
    others = 0;
    CHECK_OK(cp_am_register(here.endpoint, OTHER, count_message, &others));
    CHECK_EQUAL(count_frames_of_a_burst(true, 4), 0);
    CHECK_EQUAL(count_frames_of_a_burst(false, 4), 4);
    CHECK_EQUAL(others, 4);
}

/* The bulk is held up both ways: one payload waits for its grant, and those behind it for credit. */
static void urgent_and_unordered_messages_pass_a_blocked_bulk_transfer(void)
{
    enum { FILLER = 8 * 1024 };
    const uint64_t received = letters_received;
    others = 0;
    CHECK_OK(cp_am_register(here.endpoint, OTHER, count_message, &others));
    letters_accept(false);
    const letter text = letter_of(2 * MIB);
    cp_am bulk = letter_message(&text, here.next);
    bulk.completion = new_counter();
    CHECK_STATUS(letter_post(&bulk), CP_POSTED);
    while (letter_send(here.next, FILLER, CP_TRY) == CP_OK)
        continue;
    CHECK_STATUS(letter_send(here.next, FILLER, 0), CP_OK);
    const cp_am urgent = {CP_STRUCT(cp_am), .rank = here.next,          .handler = OTHER,
                          .priority = 1,    .payload = sample_bytes(0), .size = LARGE};
    CHECK_STATUS(cp_am_post(here.endpoint, &urgent), CP_OK);
    CHECK_STATUS(cp_am_send(here.endpoint, here.next, OTHER, "word", 4, CP_UNORDERED), CP_OK);
    await_count(&others, 2);
    CHECK_EQUAL(letters_received, received);
    CHECK_EQUAL(cp_counter_value(bulk.completion), 0);
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
    letters_accept(true);
    letters_settle();
}

static void the_hinted_size_leaves_whole_and_at_once(void)
{
    const cp_am am = {CP_STRUCT(cp_am), .rank = here.next, .header_size = sizeof(letter)};
    const uint64_t in_steps = statistic("sends_fragmented") + statistic("sends_rendezvous");
    size_t size;
    CHECK_STATUS(cp_am_size_hint(here.endpoint, &am, &size), CP_OK);
    CHECK_COMPARE(size, >=, KIB);
    CHECK_COMPARE(size, <=, cp_eager_max(here.endpoint));
    CHECK_STATUS(letter_send(here.next, size, CP_TRY), CP_OK);
    CHECK_EQUAL(statistic("sends_fragmented") + statistic("sends_rendezvous"), in_steps);
    letters_settle();
}

static void totals_agree_only_when_all_is_handled(void)
{
    letters_accept(false);
    CHECK_STATUS(letter_send(here.next, 8, 0), CP_OK);
    CHECK_OK(cp_barrier(here.device));
    CHECK_EQUAL(sum_aside(totals().sent - totals().settled), here.ranks);
    letters_accept(true);
    letters_settle();
    CHECK_EQUAL(sum_aside(totals().sent - totals().settled), 0);
}

static void compare_with_the_device(const char *name, uint64_t, void *visited)
{
    uint64_t sum = 0;
    for (int rank = 0; rank < here.ranks; rank++)
        sum += peer_statistic(rank, name);
    CHECK_THAT(sum == statistic(name), "the peers' %s do not add up to the device's", name);
    ++*(int *)visited;
}

static void counters_are_kept_for_each_peer(void)
{
    const uint64_t sent = peer_statistic(here.next, "messages_sent");
    const uint64_t bytes_out = peer_statistic(here.next, "bytes_sent");
    const uint64_t bytes_in = peer_statistic(here.previous, "bytes_handled");
    const uint64_t to_self = peer_statistic(here.rank, "bytes_sent");
    CHECK_STATUS(letter_send(here.next, 100, 0), CP_OK);
    CHECK_STATUS(letter_send(here.next, LARGE, 0), CP_OK);
    CHECK_STATUS(letter_send(here.rank, 7, 0), CP_OK);
    CHECK_EQUAL(peer_statistic(here.next, "messages_sent") - sent, 2);
    letters_settle();
    CHECK_EQUAL(peer_statistic(here.next, "bytes_sent") - bytes_out, 100 + LARGE);
    CHECK_EQUAL(peer_statistic(here.previous, "bytes_handled") - bytes_in, 100 + LARGE);
    CHECK_EQUAL(peer_statistic(here.rank, "bytes_sent") - to_self, 7);
    int visited = 0;
    CHECK_OK(cp_peer_stats(here.device, here.next, compare_with_the_device, &visited));
    CHECK_COMPARE(visited, >, CP_STRATEGIES);
    uint64_t value;
    CHECK_STATUS(cp_peer_stat(here.device, here.next, "polls", &value), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_peer_stat(here.device, here.ranks, "bytes_sent", &value), CP_ERR_ARGUMENT);
}

void delivery_cases(void)
{
    TAP_CASE(remote_completion_follows_the_handler_and_the_local_one);
    TAP_CASE(a_multicast_completes_once_for_all);
    TAP_CASE(kept_messages_outlast_later_traffic);
    TAP_CASE(an_aggregating_endpoint_holds_its_messages);
    TAP_CASE(urgent_and_unordered_messages_pass_a_blocked_bulk_transfer);
    TAP_CASE(the_hinted_size_leaves_whole_and_at_once);
    TAP_CASE(totals_agree_only_when_all_is_handled);
    TAP_CASE(counters_are_kept_for_each_peer);
}
