/* Rank 0 receives, probes and cancels at random, with and without wildcards, while the ranks take turns at sending to
 * it. Two plain lists, searched from the oldest, say what each call must do. All ranks draw the same numbers. */
#include "tags.h"

#include <commparams/tag.h>

#include <stdlib.h>

enum { ROUNDS = 60, STEPS_MAX = 24, ENTRIES_MAX = 2 * ROUNDS * STEPS_MAX, TAGS = 5, NONE = -1, CANCELLED = -2 };

/* A message or a receive. */
typedef struct entry {
    int source;
    uint64_t tag;
    size_t size;
    int partner; /* The index of the one that matched it, NONE or CANCELLED. */
    unsigned char *buffer;
} entry;

typedef struct list {
    entry entries[ENTRIES_MAX];
    int length;
} list;

static list messages, receives;
static tap_generator generator;
static cp_completion *checker;
static uint64_t ended;

static uint64_t below(uint64_t bound)
{
    return tap_random_below(&generator, bound);
}

static size_t large_size(void)
{
    return cp_eager_max(here.endpoint) + 1;
}

/* They differ in their top bits or their bottom bits only. */
static uint64_t draw_tag(void)
{
    const uint64_t number = below(TAGS);
    return number % 2 ? number << 61 : number;
}

static entry draw_pattern(void)
{
    const int source = below(3) ? (int)below((uint64_t)here.ranks) : CP_ANY_SOURCE;
    return (entry){.source = source, .tag = below(4) ? draw_tag() : CP_ANY_TAG, .partner = NONE};
}

static bool fit(const entry *one, const entry *other)
{
    return (one->source == other->source || one->source == CP_ANY_SOURCE || other->source == CP_ANY_SOURCE) &&
           (one->tag == other->tag || one->tag == CP_ANY_TAG || other->tag == CP_ANY_TAG);
}

static int oldest_fitting(const list *among, const entry *wanted)
{
    for (int index = 0; index < among->length; index++)
        if (among->entries[index].partner == NONE && fit(&among->entries[index], wanted))
            return index;
    return NONE;
}

static entry *add(list *own, list *others, entry added)
{
    CHECK_COMPARE(own->length, <, ENTRIES_MAX);
    added.partner = oldest_fitting(others, &added);
    if (added.partner != NONE)
        others->entries[added.partner].partner = own->length;
    own->entries[own->length] = added;
    return &own->entries[own->length++];
}

static void check_describes(const cp_event *event, int index)
{
    CHECK_EQUAL(event->status, CP_OK);
    CHECK_EQUAL(event->rank, messages.entries[index].source);
    CHECK_EQUAL(event->tag, messages.entries[index].tag);
    CHECK_EQUAL(event->size, messages.entries[index].size);
}

static void check_receive(const cp_event *event, void *)
{
    entry *receive = event->context;
    CHECK(receive->buffer && receive->partner != NONE);
    if (receive->partner == CANCELLED) {
        CHECK_EQUAL(event->status, CP_ERR_CANCELLED);
    } else {
        check_describes(event, receive->partner);
        CHECK_BYTES(receive->buffer, sample_bytes((uint64_t)receive->partner), event->size);
    }
    free(receive->buffer);
    receive->buffer = nullptr;
    ended++;
}

static void receive_one(entry pattern)
{
    entry *receive = add(&receives, &messages, pattern);
    if (here.rank != 0)
        return;
    receive->buffer = allocate(large_size());
    CHECK_STATUS(cp_tag_post_receive(here.endpoint, pattern.source, pattern.tag, receive->buffer, large_size(), checker,
                                     receive),
                 CP_POSTED);
}

static void probe(entry pattern)
{
    const int index = oldest_fitting(&messages, &pattern);
    cp_event event;
    CHECK_STATUS(cp_tag_probe(here.endpoint, pattern.source, pattern.tag, &event), index == NONE ? CP_RETRY : CP_OK);
    if (index != NONE)
        check_describes(&event, index);
}

static void cancel(entry *receive)
{
    const bool is_waiting = receive->partner == NONE;
    if (is_waiting)
        receive->partner = CANCELLED;
    if (here.rank == 0)
        CHECK_STATUS(cp_tag_cancel(here.endpoint, receive->source, receive->tag, receive),
                     is_waiting ? CP_OK : CP_ERR_STATE);
}

static void take_step(void)
{
    const entry pattern = draw_pattern();
    if (here.rank == 0)
        probe(pattern);
    receive_one(pattern);
    if (below(4) == 0)
        cancel(&receives.entries[receives.length - 1 - (int)below(receives.length < 20 ? 1 : 20)]);
}

static void tell(int rank)
{
    const cp_tagged word = {CP_STRUCT(cp_tagged), .rank = rank, .endpoint = SECOND_ENDPOINT};
    CHECK_OK(cp_tag_post(here.endpoint, &word));
}

static void hear(int rank)
{
    CHECK_OK(cp_tag_receive(cp_device_endpoint(here.device, SECOND_ENDPOINT), rank, 0, nullptr, 0, nullptr, PATIENCE));
}

/* All of it has arrived before rank 0 goes on. Returns how many sends are still to complete. */
static uint64_t send_burst(int source, uint64_t count, cp_completion *sent)
{
    uint64_t posted = 0;
    if (here.rank == 0)
        tell(source);
    if (here.rank == source)
        hear(0);
    for (; count > 0; count--) {
        entry message = {.source = source, .tag = draw_tag()};
        message.size = below(5) ? 8 + below(2) : large_size();
        const cp_tagged tagged = {CP_STRUCT(cp_tagged), .tag = message.tag,
                                  .flags = CP_MORE,     .payload = sample_bytes((uint64_t)messages.length),
                                  .size = message.size, .completion = sent};
        add(&messages, &receives, message);
        const cp_status status = here.rank == source ? cp_tag_post(here.endpoint, &tagged) : CP_OK;
        CHECK_OK(status);
        posted += status == CP_POSTED;
    }
    if (here.rank == source)
        tell(0);
    if (here.rank == 0)
        hear(source);
    return posted;
}

void matching_follows_the_model(void)
{
    cp_completion *sent;
    uint64_t posted = 0;
    generator = tap_generator_for(1);
    CHECK_OK(cp_counter_create(here.device, &sent));
    CHECK_OK(cp_callback_create(here.device, check_receive, nullptr, &checker));
    for (int round = 0; round < ROUNDS; round++) {
        /* Messages and receives take turns at being the ones that pile up. */
        const bool messages_lead = round / 10 % 2;
        const int source = (int)below((uint64_t)here.ranks);
        posted += send_burst(source, below(messages_lead ? STEPS_MAX : STEPS_MAX / 3), sent);
        for (uint64_t steps = below(messages_lead ? STEPS_MAX / 3 : STEPS_MAX); steps > 0; steps--)
            take_step();
    }
    for (int index = 0; index < receives.length; index++)
        cancel(&receives.entries[index]);
    const entry anything = {.source = CP_ANY_SOURCE, .tag = CP_ANY_TAG};
    while (oldest_fitting(&messages, &anything) != NONE)
        receive_one(anything);
    if (here.rank == 0) {
        probe(anything);
        await_count(&ended, (uint64_t)receives.length);
    }
    CHECK_STATUS(cp_counter_wait(sent, posted, PATIENCE), CP_OK);
    CHECK_STATUS(cp_completion_destroy(checker), CP_OK);
    CHECK_OK(cp_barrier(here.device));
}
