#include "traffic.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The id of a handler below ANSWER tells the receiver the priority and the landing. */
enum { ANSWER = TRAFFIC_PRIORITIES * LANDINGS, GUARD_BYTES = 16, GUARD = 0xa5 };

typedef struct stream_state {
    uint64_t sent, answerable_from; /* From this rank to the peer. */
    uint64_t received;              /* From the peer to this rank. */
    unsigned char *placed;          /* The allocation behind the buffer that `place` last gave. */
    bool asked;
} stream_state;

typedef struct drawn_parcel {
    parcel shape;
    const unsigned char *header, *payload;
    size_t source_shift, target_shift; /* Of the buffers from their alignment. */
} drawn_parcel;

typedef struct answer_header {
    uint64_t sequence;
    uint64_t priority;
} answer_header;

typedef struct source_buffer {
    size_t size;
    unsigned char bytes[];
} source_buffer;

static struct {
    parcel_fn *describe;
    cp_endpoint *endpoints[TRAFFIC_ENDPOINTS];
    cp_completion *completion;
    size_t eager_max;
    stream_state streams[RANKS_MAX][TRAFFIC_ENDPOINTS][TRAFFIC_ENDPOINTS][TRAFFIC_PRIORITIES];
    uint64_t sent_to[RANKS_MAX];
    uint64_t received, questions, answers, posted, completed;
} traffic;

parcel mixed_parcel(uint64_t, tap_generator *generator)
{
    const uint64_t rarity = tap_random_below(generator, 200);
    const size_t bound = rarity == 0 ? 600 * KIB : rarity < 8 ? 80 * KIB : rarity < 40 ? 2 * traffic.eager_max : 130;
    parcel mixed = {.size = tap_random_below(generator, bound)};
    mixed.header_size = tap_random_below(generator, 2) ? tap_random_below(generator, CP_HEADER_MAX + 1) : 0;
    mixed.landing = (landing)tap_random_below(generator, LANDINGS);
    mixed.flags = tap_random_below(generator, 2) ? CP_MORE : 0;
    mixed.with_completion = tap_random_below(generator, 2);
    mixed.answered = tap_random_below(generator, 2);
    return mixed;
}

static stream_state *state_of(stream route)
{
    return &traffic.streams[route.peer][route.source_endpoint][route.target_endpoint][route.priority];
}

static drawn_parcel draw(int source, int target, stream route, uint64_t sequence)
{
    const int parts[] = {source, target, route.source_endpoint, route.target_endpoint, (int)route.priority};
    uint64_t identity = sequence;
    for (size_t part = 0; part < LENGTH(parts); part++)
        identity = identity * RANKS_MAX + (uint64_t)parts[part];

    tap_generator generator = tap_generator_for(identity);
    drawn_parcel drawn = {.shape = traffic.describe(sequence, &generator)};
    drawn.header = sample_bytes(tap_random(&generator));
    drawn.payload = sample_bytes(tap_random(&generator));
    drawn.source_shift = tap_random_below(&generator, 8);
    drawn.target_shift = tap_random_below(&generator, 8);
    return drawn;
}

static int index_of(const cp_endpoint *endpoint)
{
    for (int index = 0; index < TRAFFIC_ENDPOINTS; index++)
        if (traffic.endpoints[index] == endpoint)
            return index;
    FAIL("a message names an unknown endpoint");
}

/* Checks all but the payload against the stream's next message. */
static drawn_parcel check_envelope(const cp_message *message, stream_state **state)
{
    const stream route = {message->source, message->source_endpoint, index_of(message->endpoint),
                          message->handler / LANDINGS};
    *state = state_of(route);
    const drawn_parcel due = draw(message->source, here.rank, route, (*state)->received);
    CHECK_THAT(message->size == due.shape.size && message->header_size == due.shape.header_size,
               "message %ju from rank %d has %zu + %zu bytes, not %zu + %zu", (uintmax_t)(*state)->received,
               message->source, message->header_size, message->size, due.shape.header_size, due.shape.size);
    CHECK_EQUAL(message->handler % LANDINGS, due.shape.landing);
    CHECK_EQUAL(message->status, CP_OK);
    CHECK_BYTES(message->header, due.header, due.shape.header_size);
    CHECK_EQUAL((uintptr_t)message->header % 8, 0);
    return due;
}

static void *place(const cp_message *message, void *)
{
    stream_state *state;
    const drawn_parcel due = check_envelope(message, &state);
    CHECK(!state->asked);
    state->asked = true;
    if (due.shape.landing == LANDS_DECLINED)
        return nullptr;
    const size_t guarded = GUARD_BYTES + due.target_shift + message->size + GUARD_BYTES;
    state->placed = memset(allocate(guarded), GUARD, guarded);
    return state->placed + GUARD_BYTES + due.target_shift;
}

static void check_placement(const cp_message *message, const stream_state *state, const drawn_parcel *due)
{
    CHECK_EQUAL(state->asked, due->shape.landing != LANDS_UNPLACED && message->size > 0);
    if (!state->placed) {
        CHECK_EQUAL((uintptr_t)message->payload % 8, 0);
        return;
    }
    const unsigned char *buffer = state->placed + GUARD_BYTES + due->target_shift;
    CHECK(message->payload == buffer);
    for (size_t offset = 0; offset < GUARD_BYTES; offset++)
        CHECK(*(buffer - 1 - offset) == GUARD && buffer[message->size + offset] == GUARD);
}

static void on_parcel(const cp_message *message, void *)
{
    stream_state *state;
    const drawn_parcel due = check_envelope(message, &state);
    check_placement(message, state, &due);
    CHECK_BYTES(message->payload, due.payload, message->size);
    if (due.shape.answered) {
        const answer_header header = {state->received, message->handler / LANDINGS};
        const size_t size = MIN(message->size, traffic.eager_max);
        CHECK_STATUS(cp_am_reply(message, ANSWER, &header, sizeof header, message->payload, size), CP_OK);
    }
    if (state->placed)
        explicit_bzero(state->placed, GUARD_BYTES + message->size);
    free(state->placed);
    state->placed = nullptr;
    state->asked = false;
    state->received++;
    traffic.received++;
}

static void on_answer(const cp_message *message, void *)
{
    CHECK_EQUAL(message->header_size, sizeof(answer_header));
    const answer_header *header = message->header;
    const stream route = {message->source, index_of(message->endpoint), message->source_endpoint,
                          (unsigned)header->priority};
    CHECK_COMPARE(header->sequence, >=, state_of(route)->answerable_from);
    state_of(route)->answerable_from = header->sequence + 1;

    const drawn_parcel asked = draw(here.rank, message->source, route, header->sequence);
    CHECK(asked.shape.answered);
    CHECK_EQUAL(message->size, MIN(asked.shape.size, traffic.eager_max));
    CHECK_BYTES(message->payload, asked.payload, message->size);
    traffic.answers++;
}

static void release(source_buffer *source)
{
    explicit_bzero(source->bytes, source->size);
    free(source);
}

static void on_completed(const cp_event *event, void *)
{
    CHECK_EQUAL(event->status, CP_OK);
    release(event->context);
    traffic.completed++;
}

void traffic_start(parcel_fn *describe)
{
    memset(&traffic, 0, sizeof traffic);
    traffic.describe = describe;
    traffic.eager_max = parameter("eager_max");
    CHECK_OK(cp_callback_create(here.device, on_completed, nullptr, &traffic.completion));
    traffic.endpoints[0] = here.endpoint;
    for (int index = 0; index < TRAFFIC_ENDPOINTS; index++) {
        if (index > 0)
            CHECK_OK(cp_endpoint_open(here.device, index, &traffic.endpoints[index]));
        cp_endpoint *endpoint = traffic.endpoints[index];
        CHECK_OK(cp_am_register(endpoint, ANSWER, on_answer, nullptr));
        for (unsigned id = 0; id < ANSWER; id++)
            CHECK_OK(id % LANDINGS == LANDS_UNPLACED ? cp_am_register(endpoint, id, on_parcel, nullptr)
                                                     : cp_am_register_placed(endpoint, id, place, on_parcel, nullptr));
    }
}

void traffic_send(stream route)
{
    const drawn_parcel drawn = draw(here.rank, route.peer, route, state_of(route)->sent++);
    const parcel *shape = &drawn.shape;
    source_buffer *source = allocate(sizeof *source + drawn.source_shift + shape->size);
    source->size = drawn.source_shift + shape->size;
    unsigned char header[CP_HEADER_MAX + 1];
    const cp_am am = {CP_STRUCT(cp_am),
                      .rank = route.peer,
                      .endpoint = route.target_endpoint,
                      .handler = route.priority * LANDINGS + shape->landing,
                      .flags = shape->flags,
                      .priority = route.priority,
                      .header = memcpy(header + 1, drawn.header, shape->header_size),
                      .header_size = shape->header_size,
                      .payload = memcpy(source->bytes + drawn.source_shift, drawn.payload, shape->size),
                      .size = shape->size,
                      .completion = shape->with_completion ? traffic.completion : nullptr,
                      .context = source};

    cp_endpoint *endpoint = traffic.endpoints[route.source_endpoint];
    const bool plain = am.endpoint == route.source_endpoint && !am.priority && !am.header_size && !am.completion;
    const cp_status status =
        plain ? cp_am_send(endpoint, am.rank, am.handler, am.payload, am.size, am.flags) : cp_am_post(endpoint, &am);
    explicit_bzero(header, sizeof header);
    traffic.sent_to[route.peer]++;
    traffic.questions += shape->answered;
    if (status == CP_POSTED && am.completion) {
        traffic.posted++;
        return;
    }
    CHECK_STATUS(status, CP_OK);
    release(source);
}

void traffic_scatter(unsigned count)
{
    tap_generator generator = tap_generator_for(UINT64_MAX - (uint64_t)here.rank);
    const size_t priorities = parameter("num_priorities");
    while (count > 0) {
        stream route = {.peer = (int)tap_random_below(&generator, (uint64_t)here.ranks)};
        if (tap_random_below(&generator, 2)) {
            route.source_endpoint = (int)tap_random_below(&generator, TRAFFIC_ENDPOINTS);
            route.target_endpoint = (int)tap_random_below(&generator, TRAFFIC_ENDPOINTS);
            route.priority = (unsigned)tap_random_below(&generator, priorities);
        }
        for (uint64_t run = 1 + tap_random_below(&generator, 8); run > 0 && count > 0; run--, count--)
            traffic_send(route);
    }
}

void traffic_finish(void)
{
    uint64_t totals[RANKS_MAX];
    CHECK_OK(cp_allreduce(here.device, traffic.sent_to, totals, RANKS_MAX, CP_UINT64, CP_SUM));
    await_count(&traffic.received, totals[here.rank]);
    await_count(&traffic.answers, traffic.questions);
    await_count(&traffic.completed, traffic.posted);
    CHECK_OK(cp_barrier(here.device));
    CHECK_EQUAL(traffic.received, totals[here.rank]);
    CHECK_EQUAL(traffic.answers, traffic.questions);
    CHECK_EQUAL(traffic.completed, traffic.posted);
}
