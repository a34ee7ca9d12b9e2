#include "letters.h"

#include <stdio.h>
#include <string.h>

enum { PRIORITIES_MAX = 4 };

uint64_t letters_received;

static struct {
    uint64_t written, sent[RANKS_MAX], latest[RANKS_MAX][PRIORITIES_MAX];
    uint64_t meetings, met[RANKS_MAX];
    unsigned char *bases[AREAS];
    cp_remote *remotes[AREAS];
    size_t used[AREAS];
} post;

const letter *letter_check(const cp_message *message)
{
    const letter *text = message->header;
    CHECK_EQUAL(message->status, CP_OK);
    CHECK_EQUAL(message->header_size, sizeof *text);
    CHECK_EQUAL(message->size, text->size);
    if (text->area != AREA_NONE && text->size)
        CHECK(message->payload == post.bases[text->area] + text->offset);
    CHECK_BYTES(message->payload, sample_bytes(text->number), message->size);
    return text;
}

void letter_receive(const cp_message *message, void *)
{
    const letter *text = letter_check(message);
    uint64_t *latest = &post.latest[message->source][text->priority];
    CHECK_COMPARE(text->number, >, *latest);
    *latest = text->number;
    letters_received++;
}

void letters_accept(bool accepting)
{
    CHECK_OK(cp_am_register(here.endpoint, LETTER, accepting ? letter_receive : nullptr, nullptr));
}

static void on_meeting(const cp_message *message, void *)
{
    post.met[message->source]++;
}

cp_remote *exchange_regions(cp_region *own)
{
    static char keys[RANKS_MAX][CP_KEY_MAX];
    size_t size;
    cp_remote *remote;
    CHECK_OK(cp_region_key(own, keys[here.rank], &size));
    CHECK_OK(cp_allgather(here.device, keys[here.rank], keys, CP_KEY_MAX));
    CHECK_OK(cp_remote_open(here.device, keys[here.next], CP_KEY_MAX, &remote));
    return remote;
}

void letters_open(const char *const *settings)
{
    static unsigned char own_memory[AREA_SIZE];
    memset(&post, 0, sizeof post);
    memset(own_memory, 0, sizeof own_memory);
    letters_received = 0;
    open_device(settings);
    letters_accept(true);
    CHECK_OK(cp_am_register(here.endpoint, LETTERS_MEETING, on_meeting, nullptr));
    cp_region *regions[AREAS];
    CHECK_OK(cp_region_allocate(here.device, AREA_SIZE, nullptr, &regions[AREA_ALLOCATED]));
    CHECK_OK(cp_region_register(here.device, own_memory, AREA_SIZE, nullptr, &regions[AREA_REGISTERED]));
    for (area each = AREA_ALLOCATED; each < AREAS; each++) {
        post.bases[each] = cp_region_base(regions[each]);
        post.remotes[each] = exchange_regions(regions[each]);
    }
    letters_settle();
}

void letters_close(void)
{
    letters_settle();
    const bool dropped = sum_aside(statistic("messages_dropped"));
    CHECK_STATUS(cp_device_close(here.device), dropped ? CP_ERR_UNDELIVERED : CP_OK);
}

letter letter_of(size_t size)
{
    return (letter){.number = ++post.written, .size = size};
}

bool letter_aim(letter *text, area target)
{
    if (text->size > AREA_SIZE - post.used[target])
        return false;
    text->area = target;
    text->offset = post.used[target];
    post.used[target] += text->size;
    return true;
}

cp_am letter_message(const letter *text, int rank)
{
    return (cp_am){CP_STRUCT(cp_am),
                   .rank = rank,
                   .handler = LETTER,
                   .priority = text->priority,
                   .header = text,
                   .header_size = sizeof *text,
                   .payload = sample_bytes(text->number),
                   .size = text->size,
                   .destination = post.remotes[text->area],
                   .destination_offset = text->offset};
}

void letter_count(int rank)
{
    post.sent[rank]++;
}

static cp_status count_if_sent(cp_status status, int rank)
{
    if (status >= 0)
        letter_count(rank);
    return status;
}

cp_status letter_post(const cp_am *am)
{
    return count_if_sent(cp_am_post(here.endpoint, am), am->rank);
}

cp_status letter_send(int rank, size_t size, unsigned flags)
{
    const letter text = letter_of(size);
    cp_am am = letter_message(&text, rank);
    am.flags = flags;
    return letter_post(&am);
}

cp_status letter_commit(cp_prepared *prepared, const letter *text, int rank)
{
    CHECK_EQUAL(((uintptr_t)prepared->header | (uintptr_t)prepared->payload) % 8, 0);
    memcpy(prepared->header, text, sizeof *text);
    if (prepared->payload)
        memcpy(prepared->payload, sample_bytes(text->number), text->size);
    return count_if_sent(cp_am_commit(prepared, text->size), rank);
}

static void note_borrowed(const char *name, uint64_t value, void *culprit)
{
    if (value && strstr(name, "borrowed_") == name)
        *(const char **)culprit = name;
}

static bool has_all_back(void *culprit)
{
    *(const char **)culprit = totals().pending ? "pending" : nullptr;
    CHECK_OK(cp_device_stats(here.device, note_borrowed, culprit));
    return !*(const char **)culprit;
}

void await_all_back(void)
{
    const char *culprit = "";
    CHECK_THAT(cp_wait_until(here.device, has_all_back, (void *)&culprit, PATIENCE) == CP_OK, "%s is not 0", culprit);
}

void letters_settle(void)
{
    uint64_t due[RANKS_MAX];
    CHECK_OK(cp_allreduce(here.device, post.sent, due, RANKS_MAX, CP_UINT64, CP_SUM));
    await_count(&letters_received, due[here.rank]);
    await_all_back();
    /* These come behind the credit that each rank has returned. */
    post.meetings++;
    for (int rank = 0; rank < here.ranks; rank++)
        CHECK_OK(cp_am_send(here.endpoint, rank, LETTERS_MEETING, nullptr, 0, 0));
    CHECK_OK(cp_flush(here.device));
    for (int rank = 0; rank < here.ranks; rank++)
        await_count(&post.met[rank], post.meetings);
    CHECK_EQUAL(letters_received, due[here.rank]);
    CHECK_OK(cp_barrier(here.device));
    memset(post.used, 0, sizeof post.used);
    meet_aside();
}

uint64_t peer_statistic(int rank, const char *name)
{
    uint64_t value;
    CHECK_OK(cp_peer_stat(here.device, rank, name, &value));
    return value;
}

uint64_t strategy_count(int rank, cp_strategy strategy)
{
    char name[CP_NAME_MAX];
    snprintf(name, sizeof name, "strategy_%s", cp_strategy_name(strategy));
    return peer_statistic(rank, name);
}

cp_completion *new_counter(void)
{
    cp_completion *counter;
    CHECK_OK(cp_counter_create(here.device, &counter));
    return counter;
}

cp_totals totals(void)
{
    cp_totals own;
    CHECK_OK(cp_device_totals(here.device, &own));
    return own;
}
