#include "death.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TALK = 60001, CONSENT };

uint64_t failures, broken_payloads;

static char path[PATH_MAX];
static unsigned char speech[MIB];

__attribute__((constructor)) static void name_the_file(void)
{
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/time_of_fault", folder ? folder : ".");
}

void note_fault(void)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const int64_t time = now();
    CHECK_EQUAL(write(file, &time, sizeof time), sizeof time);
    close(file);
}

void die_now(void)
{
    note_fault();
    raise(SIGKILL);
    abort();
}

int64_t time_since_fault(void)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    int64_t time;
    CHECK_THAT(read(file, &time, sizeof time) == sizeof time, "there has been no fault: %s", cp_last_error());
    close(file);
    return now() - time;
}

/* How long this thread has been ready to run and had no core. 0 if the kernel does not say. */
static int64_t time_kept_waiting(void)
{
    char text[96] = "";
    const int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const char *second_field = read(file, text, sizeof text - 1) > 0 ? strchr(text, ' ') : nullptr;
    close(file);
    return second_field ? strtoll(second_field, nullptr, 10) : 0;
}

void check_prompt(void)
{
    const int64_t delay = time_since_fault();
    CHECK_THAT(delay <= 2 * SECOND || delay - time_kept_waiting() <= 2 * SECOND, "the death lies %jd ms back: %s",
               (intmax_t)(delay / MILLISECOND), cp_last_error());
}

void check_error_names(int rank)
{
    char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    CHECK_CONTAINS(cp_last_error(), name);
}

void let_go_last(int rank)
{
    static uint64_t consents;
    cp_endpoint *aside = cp_device_endpoint(here.aside, 0);
    if (here.rank != rank) {
        CHECK_OK(cp_am_send(aside, rank, CONSENT, nullptr, 0, 0));
        return;
    }
    cp_device *device = here.device;
    CHECK_OK(cp_am_register(aside, CONSENT, count_message, &consents));
    here.device = here.aside;
    await_count(&consents, (uint64_t)here.ranks - 1);
    here.device = device;
}

static void on_failure(int rank, const char *reason, void *expected)
{
    CHECK_THAT(rank == *(const int *)expected, "rank %d was given up: %s", rank, reason);
    CHECK(*reason);
    check_prompt();
    failures++;
}

void expect_failure_of(int rank)
{
    static int expected;
    expected = rank;
    CHECK_OK(cp_on_failure(here.device, on_failure, &expected));
}

static void *place(const cp_message *, void *buffer)
{
    return buffer;
}

static void on_broken_payload(const cp_message *message, void *)
{
    CHECK_EQUAL(message->status, CP_ERR_PEER);
    CHECK_EQUAL(message->source, 0);
    broken_payloads++;
}

void expect_broken_payloads(unsigned handler, void *buffer)
{
    CHECK_OK(cp_am_register_placed(here.endpoint, handler, place, on_broken_payload, buffer));
}

void await_despite_failure(const uint64_t *count, uint64_t wanted)
{
    for (const int64_t began = now(); *count < wanted; CHECK(now() - began < PATIENCE)) {
        const cp_status status = cp_wait_until(here.device, never, nullptr, MILLISECOND);
        CHECK(status == CP_ERR_TIMEOUT || status == CP_ERR_PEER);
    }
}

static void check_talk(const cp_message *message, void *count)
{
    CHECK_EQUAL(message->size, MIB);
    CHECK_BYTES(message->payload, speech, MIB);
    count_message(message, count);
}

void talk_without(int lost)
{
    static uint64_t heard;
    tap_generator generator = tap_generator_for(0);
    tap_random_fill(&generator, speech, sizeof speech);
    CHECK_OK(cp_am_register(here.endpoint, TALK, check_talk, &heard));
    for (int rank = 0; rank < here.ranks; rank++)
        if (rank != lost)
            CHECK_STATUS(cp_am_send(here.endpoint, rank, TALK, speech, MIB, 0), CP_OK);
    await_despite_failure(&heard, (uint64_t)here.ranks - 1);
}
