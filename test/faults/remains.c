/* The last of three ranks is killed, and leaves something behind. Usage: remains SCENE
 * Each survivor that passes prints "survived". */
#include "../conformance/window/common.h"
#include "death.h"

#include <commparams/tag.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DATA, OUT, VICTIM = 2 };

static void on_page_fault(int)
{
    die_now(); // NOLINT(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): it makes system calls only.
}

static void refuse_message(const cp_message *message, void *)
{
    FAIL("%zu bytes came from rank %d, which never finished sending them", message->size, message->source);
}

/* shm copies a payload above eager_max straight into the slots that it has claimed. Half of this one cannot be read. */
static void send_half(void)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t half = (parameter("eager_max") + KIB) / 2;
    const size_t side = (half + page - 1) / page * page;
    char *pages = mmap(nullptr, 2 * side, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    CHECK_EQUAL(mprotect(pages + side, side, PROT_NONE), 0);
    CHECK(signal(SIGSEGV, on_page_fault) != SIG_ERR);
    cp_am_send(here.endpoint, 0, DATA, pages + side - half, 2 * half, 0);
    FAIL("the payload has not been read");
}

static void half_written_slot(void)
{
    open_connected_device(nullptr);
    expect_failure_of(VICTIM);
    CHECK_OK(cp_am_register(here.endpoint, DATA, refuse_message, nullptr));
    let_go_last(VICTIM);
    if (here.rank == VICTIM)
        send_half();
    CHECK_BLAMES(cp_wait_until(here.device, never, nullptr, PATIENCE), VICTIM);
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
    cp_device *unused = open_checked_device(here.job, 0, nullptr);
    open_connected_device(nullptr);
    expect_failure_of(VICTIM);
    const pid_t rank_zero = (pid_t)sum_aside(here.rank == 0 ? (uint64_t)getpid() : 0);
    let_go_last(VICTIM);
    if (here.rank == VICTIM)
        fork_and_die(rank_zero);
    CHECK_BLAMES(cp_wait_until(here.device, never, nullptr, PATIENCE), VICTIM);
    CHECK_BLAMES(cp_am_send(cp_device_endpoint(unused, 0), VICTIM, DATA, sample_bytes(0), MIB, 0), VICTIM);
    talk_without(VICTIM);
}

static void *remove_handler(const cp_message *message, void *count)
{
    CHECK_OK(cp_am_register(message->endpoint, DATA, nullptr, nullptr));
    count_message(message, count);
    return nullptr;
}

/* Rank 0 calls a broadcast with the wrong size, while a payload that has lost its handler takes all its room for
 * rendezvous. It gets that back only after the death has ended the root's call, and the root's buffer has gone. */
static void unwanted_payload(void)
{
    enum { ROOT = 1 };
    static uint64_t hoarded, out;
    cp_endpoint *other;
    open_connected_device(SETTINGS("rendezvous_buffer_max=0", "shm_cross_memory=false"));
    expect_failure_of(VICTIM);
    CHECK_OK(cp_endpoint_open(here.device, 1, &other));
    CHECK_OK(cp_am_register_placed(other, DATA, remove_handler, count_message, &hoarded));
    CHECK_OK(cp_am_register(here.endpoint, OUT, count_message, &out));
    void *buffer = mmap(nullptr, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    if (here.rank == 0) {
        await_count(&hoarded, 1);
        CHECK_STATUS(cp_broadcast(here.device, buffer, 1, ROOT), CP_ERR_ARGUMENT);
    }
    let_go_last(VICTIM);
    if (here.rank == VICTIM)
        die_now();
    if (here.rank == ROOT) {
        CHECK_OK(cp_am_send(other, 0, DATA, buffer, MIB, 0));
        CHECK_BLAMES(cp_broadcast(here.device, buffer, MIB, ROOT), VICTIM);
        CHECK_EQUAL(mprotect(buffer, MIB, PROT_NONE), 0);
        CHECK_OK(cp_am_send(here.endpoint, 0, OUT, nullptr, 0, 0));
    } else {
        await_despite_failure(&out, 1);
        CHECK_EQUAL(hoarded, 1);
        CHECK_OK(cp_am_register(other, DATA, count_message, &hoarded));
        await_despite_failure(&hoarded, 2);
    }
    CHECK_OK(cp_group_barrier(GROUP(0, ROOT)));
    await_despite_failure(&failures, 1);
}

static cp_window *open_window_in_the_board(void)
{
    cp_window *window;
    open_board();
    open_connected_device(nullptr);
    expect_failure_of(VICTIM);
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_CREATE,
                                       .base = (void *)&board->step[here.rank], .size = WORD};
    CHECK_OK(cp_window_open(cp_device_group(here.device), &options, &window));
    return window;
}

/* The victim holds a lock on rank 0, which has yet to serve its put when rank 1 has heard of the death and asks for
 * the lock. The window lies in the board, where rank 1 sees what has been served. */
static void unserved_put(cp_lock_mode mode)
{
    const uint64_t damage = 1, repair = 2;
    cp_window *window = open_window_in_the_board();
    let_go_last(VICTIM);
    if (here.rank == VICTIM) {
        CHECK_STATUS(cp_window_lock(window, 0, mode, 0), CP_OK);
        CHECK_OK(cp_window_put(window, 0, 0, &damage, WORD));
        CHECK_OK(cp_flush(here.device));
        die_now();
    }
    if (here.rank == 0) {
        compute_until(&board->turn, 1);
        pause_for(20 * MILLISECOND); /* For rank 1 to get the lock, if it can. */
        await_board(&board->done, 1);
    } else {
        await_despite_failure(&failures, 1);
        board->turn = 1;
        CHECK_STATUS(cp_window_lock(window, 0, CP_LOCK_EXCLUSIVE, 0), mode == CP_LOCK_EXCLUSIVE ? CP_ABANDONED : CP_OK);
        CHECK_EQUAL(board->step[0], damage);
        CHECK_OK(cp_window_put(window, 0, 0, &repair, WORD));
        CHECK_OK(cp_window_unlock(window, 0));
        board->done = 1;
    }
    CHECK_EQUAL(board->step[0], repair);
}

static bool refuses_memory_once;

/* Stands in for the C library's function in all of the process. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) void *aligned_alloc(size_t alignment, size_t size)
{
    void *memory = nullptr;
    const bool refuses = refuses_memory_once;
    refuses_memory_once = false;
    return !refuses && posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}

/* Rank 0 gives the victim up, having no memory for its message. Only then does that take its first lock there. */
static void lock_of_a_rank_given_up(void)
{
    cp_window *window = open_window_in_the_board();
    let_go_last(VICTIM);
    if (here.rank == VICTIM) {
        note_fault();
        CHECK_OK(cp_tag_send(here.endpoint, 0, DATA, nullptr, 0, 0));
        compute_until(&board->turn, 1);
        CHECK_STATUS(cp_window_lock(window, 0, CP_LOCK_EXCLUSIVE, 0), CP_OK);
        die_now();
    }
    refuses_memory_once = here.rank == 0;
    await_despite_failure(&failures, 1);
    if (here.rank == 0) {
        board->turn = 1;
        await_board(&board->done, 1);
    } else {
        CHECK_STATUS(cp_window_lock(window, 0, CP_LOCK_EXCLUSIVE, 0), CP_ABANDONED);
        CHECK_OK(cp_window_unlock(window, 0));
        board->done = 1;
    }
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    fixture_join(VICTIM + 1);
    if (strcmp(argv[1], "half_written_slot") == 0) {
        half_written_slot();
    } else if (strcmp(argv[1], "unwanted_payload") == 0) {
        unwanted_payload();
    } else if (strcmp(argv[1], "unserved_put_of_a_writer") == 0) {
        unserved_put(CP_LOCK_EXCLUSIVE);
    } else if (strcmp(argv[1], "unserved_put_of_a_reader") == 0) {
        unserved_put(CP_LOCK_SHARED);
    } else if (strcmp(argv[1], "lock_of_a_rank_given_up") == 0) {
        lock_of_a_rank_given_up();
    } else {
        CHECK_TEXT(argv[1], "forked_child");
        forked_child();
    }
    CHECK_EQUAL(failures, 1);
    CHECK_BLAMES(cp_close(here.job), VICTIM);
    puts("survived");
    return 0;
}
