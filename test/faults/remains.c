/* The last of three ranks is killed, and leaves something behind. Usage: remains SCENE
 * Each survivor that passes prints "survived". */
#include "death.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DATA, VICTIM = 2 };

static void on_page_fault(int unused)
{
    (void)unused;
    die_now(); // NOLINT(bugprone-signal-handler,cert-sig30-c): it makes system calls only.
}

static void refuse_message(const cp_message *message, void *unused)
{
    (void)unused;
    FAIL("%zu bytes came from rank %d, which never finished sending them", message->size, message->source);
}

/* shm copies a payload above eager_max straight into the slots that it has claimed. Half of this one cannot be read. */
static void send_half(void)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t half = (parameter("eager_max") + KIB) / 2;
    const size_t side = (half + page - 1) / page * page;
    char *pages = mmap(NULL, 2 * side, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    CHECK_EQUAL(mprotect(pages + side, side, PROT_NONE), 0);
    CHECK(signal(SIGSEGV, on_page_fault) != SIG_ERR);
    cp_am_send(here.endpoint, 0, DATA, pages + side - half, 2 * half, 0);
    FAIL("the payload has not been read");
}

static void half_written_slot(void)
{
    open_connected_device(NULL);
    expect_failure_of(VICTIM);
    CHECK_OK(cp_am_register(here.endpoint, DATA, refuse_message, NULL));
    let_go_last(VICTIM);
    if (here.rank == VICTIM)
        send_half();
    CHECK_BLAMES(cp_wait_until(here.device, never, NULL, PATIENCE), VICTIM);
    talk_without(VICTIM);
    CHECK_EQUAL(statistic("shm_slots_reclaimed") > 0, here.rank == 0);
}

/* The child lives as long as rank 0. */
static void fork_and_die(pid_t rank_zero)
{
    const int watched = (int)syscall(SYS_pidfd_open, rank_zero, 0);
    CHECK_COMPARE(watched, >=, 0);
    const pid_t child = fork();
    CHECK_COMPARE(child, >=, 0);
    if (child > 0)
        die_now();
    poll(&(struct pollfd){.fd = watched, .events = POLLIN}, 1, -1);
    _exit(0);
}

/* One device has a link to the victim, and the other first calls it after its death. */
static void forked_child(void)
{
    cp_device *unused = open_checked_device(here.job, 0, NULL);
    open_connected_device(NULL);
    expect_failure_of(VICTIM);
    const pid_t rank_zero = (pid_t)sum_aside(here.rank == 0 ? (uint64_t)getpid() : 0);
    let_go_last(VICTIM);
    if (here.rank == VICTIM)
        fork_and_die(rank_zero);
    CHECK_BLAMES(cp_wait_until(here.device, never, NULL, PATIENCE), VICTIM);
    CHECK_BLAMES(cp_am_send(cp_device_endpoint(unused, 0), VICTIM, DATA, sample_bytes(0), MIB, 0), VICTIM);
    talk_without(VICTIM);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    fixture_join(VICTIM + 1);
    if (strcmp(argv[1], "half_written_slot") == 0) {
        half_written_slot();
    } else {
        CHECK_TEXT(argv[1], "forked_child");
        forked_child();
    }
    CHECK_EQUAL(failures, 1);
    CHECK_BLAMES(cp_close(here.job), VICTIM);
    puts("survived");
    return 0;
}
