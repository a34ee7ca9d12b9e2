/* Letters of every kind, drawn at random and sent from the program and from callbacks. */
#include "letters.h"

#include <string.h>

enum { SIZE_MOST = 200 * 1024 };

static tap_generator generator;
static cp_completion *local, *remote;
static uint64_t local_due, remote_due;

static bool one_in(uint64_t odds)
{
    return tap_random_below(&generator, odds) == 0;
}

static size_t random_size(void)
{
    return tap_random_below(&generator, one_in(16) ? SIZE_MOST : one_in(3) ? 12 * KIB : 100);
}

/* Returns the result of the commit. Another message is open meanwhile. */
static cp_status prepare_and_commit(cp_am *am, const letter *text)
{
    if (!am->piece_count && one_in(2)) {
        am->payload = nullptr;
        am->size += am->destination ? 0 : random_size();
    }
    cp_prepared prepared;
    cp_prepared idle;
    cp_status status = cp_am_prepare(here.endpoint, am, &prepared);
    if (status != CP_OK)
        return status;
    const bool has_idle = cp_am_prepare(here.endpoint, am, &idle) == CP_OK;
    status = letter_commit(&prepared, text, am->rank);
    if (status == CP_RETRY)
        CHECK_STATUS(cp_am_cancel(&prepared), CP_OK);
    if (has_idle)
        CHECK_STATUS(cp_am_cancel(&idle), CP_OK);
    return status;
}

static cp_status multicast(const cp_am *am)
{
    int ranks[RANKS_MAX];
    int count = 0;
    for (int rank = 0; rank < here.ranks; rank++)
        if (!one_in(3))
            ranks[count++] = rank;
    const cp_status status = cp_am_multicast(here.endpoint, am, ranks, count);
    for (int i = 0; status >= 0 && i < count; i++)
        letter_count(ranks[i]);
    return status;
}

static void send_one(bool may_block)
{
    static unsigned char scratch[SIZE_MOST];
    letter text = letter_of(random_size());
    text.priority = (unsigned)tap_random_below(&generator, parameter("num_priorities"));
    const bool is_aimed = one_in(3) && letter_aim(&text, one_in(2) ? AREA_ALLOCATED : AREA_REGISTERED);
    cp_am am = letter_message(&text, is_aimed ? here.next : (int)tap_random_below(&generator, (uint64_t)here.ranks));
    am.completion = one_in(3) ? local : nullptr;
    am.remote_completion = one_in(4) ? remote : nullptr;
    am.flags = (one_in(3) ? CP_MORE : 0) | (one_in(6) ? CP_TRY : 0) | (am.completion && one_in(2) ? CP_SIGNAL : 0);
    unsigned char *source = am.completion ? (unsigned char *)am.payload : memcpy(scratch, am.payload, am.size);
    const size_t cut = tap_random_below(&generator, text.size + 1);
    const struct iovec pieces[] = {{source, cut}, {source + cut, text.size - cut}};
    am.payload = source;
    if (one_in(5)) {
        am.pieces = pieces;
        am.piece_count = LENGTH(pieces);
        am.payload = nullptr;
        am.size = 0;
    }
    const cp_status status = one_in(3)                ? prepare_and_commit(&am, &text)
                             : !is_aimed && one_in(5) ? multicast(&am)
                                                      : letter_post(&am);
    if (status != CP_RETRY || (may_block && !(am.flags & CP_TRY)))
        CHECK_OK(status);
    local_due += status == CP_POSTED && am.completion;
    remote_due += status == CP_POSTED && am.remote_completion;
    if (!am.completion)
        memset(source, 0, text.size);
}

static bool send_from_a_callback(void *)
{
    send_one(false);
    return true;
}

void letters_mix(unsigned count)
{
    static uint64_t mixes;
    generator = tap_generator_for(++mixes * RANKS_MAX + (uint64_t)here.rank);
    local = new_counter();
    remote = new_counter();
    local_due = remote_due = 0;
    for (unsigned i = 0; i < count; i++) {
        if (one_in(8))
            CHECK_OK(cp_wait_until(here.device, send_from_a_callback, nullptr, PATIENCE));
        else
            send_one(true);
    }
    letters_settle();
    CHECK_STATUS(cp_counter_wait(local, local_due, PATIENCE), CP_OK);
    CHECK_STATUS(cp_counter_wait(remote, remote_due, PATIENCE), CP_OK);
    CHECK_EQUAL(cp_counter_value(local), local_due);
    CHECK_EQUAL(cp_counter_value(remote), remote_due);
    CHECK_STATUS(cp_completion_destroy(local), CP_OK);
    CHECK_STATUS(cp_completion_destroy(remote), CP_OK);
}
