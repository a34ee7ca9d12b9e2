/* stall_report: rank 0 waits for another, which holds back until it has read rank 0's report. */
#include "fixture.h"

#include <commparams/tag.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PERIOD (20 * MILLISECOND)
#define HEADLINE "rank 0: warning: no progress for "

enum { ID = 7 };

static char path[4096], report[8192];
static int own_stderr;
static uint64_t handled;

static void start_with(const char *period, const char *timeout)
{
    open_connected_device(SETTINGS(period, "unhandled_max=0", "backlog_max=4K", "log_level=warning", timeout));
    handled = 0;
    if (here.rank == 0) {
        const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        CHECK(file >= 0 && dup2(file, STDERR_FILENO) == STDERR_FILENO && !close(file));
    }
    meet_aside();
}

static void start(void)
{
    start_with("stall_report=20ms", nullptr);
}

static void read_report(void)
{
    FILE *file = fopen(path, "re");
    CHECK_THAT(file != nullptr, "cannot open %s", path);
    report[fread(report, 1, sizeof report - 1, file)] = '\0';
    fclose(file);
}

/* The other's part: `polls` says whether it makes progress meanwhile. */
static void expect(const char *awaited, const char *reason, bool polls)
{
    const int64_t deadline = now() + PATIENCE;
    for (read_report(); !(strstr(report, awaited) && strstr(report, reason)) && now() < deadline; read_report()) {
        CHECK_OK(polls ? cp_progress(here.device) : 0);
        pause_for(MILLISECOND);
    }
    pause_for(3 * PERIOD);
    read_report();
    CHECK_CONTAINS(report, HEADLINE);
    CHECK_CONTAINS(report, awaited);
    CHECK_CONTAINS(report, reason);
}

static void finish(void)
{
    close_device();
    dup2(own_stderr, STDERR_FILENO);
}

static void a_barrier_names_the_missing_rank_once(void)
{
    char awaited[64];
    snprintf(awaited, sizeof awaited, "for 0.02 s while waiting for rank %d to reach a barrier", here.rank);
    start();
    if (here.rank == here.ranks - 1) {
        expect(awaited, "", false);
        CHECK_THAT(!strstr(strstr(report, HEADLINE) + 1, HEADLINE), "it was printed twice: %s", report);
    }
    CHECK_OK(cp_barrier(here.device));
    finish();
}

static void a_full_backlog_names_its_rank_and_the_credit(void)
{
    enum { COUNT = 2000 };
    start();
    for (int i = 0; here.rank == 0 && i < COUNT; i++)
        CHECK_OK(cp_am_send(here.endpoint, 1, ID, sample_bytes(0), 64, 0));
    if (here.rank == 1) {
        expect("rank 1 to take from a backlog", "rank 1 returns no credit", true);
        CHECK_OK(cp_am_register(here.endpoint, ID, count_message, &handled));
        await_count(&handled, COUNT);
    }
    finish();
}

static void a_receive_names_its_source_and_a_missing_handler(void)
{
    start();
    if (here.rank == 0) {
        while (!statistic("records_held"))
            CHECK_OK(cp_progress(here.device));
        CHECK_OK(cp_tag_receive(here.endpoint, 1, 5, nullptr, 0, nullptr, PATIENCE));
        CHECK_OK(cp_am_register(here.endpoint, ID, count_message, &handled));
    } else if (here.rank == 1) {
        CHECK_OK(cp_am_send(here.endpoint, 0, ID, nullptr, 0, 0));
        expect("rank 1 to send a tagged message", "from rank 1 waits for handler 7 of endpoint 0", true);
        CHECK_OK(cp_tag_send(here.endpoint, 0, 5, nullptr, 0, 0));
    }
    finish();
}

/* A component looks after its links several times in peer_timeout. Kernels and UCX probe once a second at most. */
static void upkeep_of_links_is_not_progress(void)
{
    start_with(getenv("TEST_THOROUGH") ? "stall_report=3s" : "stall_report=120ms", "peer_timeout=200ms");
    if (here.rank == 0)
        CHECK_OK(cp_tag_receive(here.endpoint, 1, 5, nullptr, 0, nullptr, PATIENCE));
    if (here.rank == 1) {
        expect("rank 1 to send a tagged message", "", true);
        CHECK_OK(cp_tag_send(here.endpoint, 0, 5, nullptr, 0, 0));
    }
    finish();
}

int main(void)
{
    fixture_join(2);
    own_stderr = dup(STDERR_FILENO);
    snprintf(path, sizeof path, "%s/stall-report", getenv("TMPDIR"));
    TAP_CASE(a_barrier_names_the_missing_rank_once);
    TAP_CASE(a_full_backlog_names_its_rank_and_the_credit);
    TAP_CASE(a_receive_names_its_source_and_a_missing_handler);
    TAP_CASE(upkeep_of_links_is_not_progress);
    return fixture_leave();
}
