/* Rank 1 computes for longer than peer_timeout with its socket full, and is not given up. Its host then goes silent
 * through the command in the arguments, and is: by rank 0, which is sending, and by rank 2, which only waits. */
#include "../conformance/fixture.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DATA };

static void note_failure(int rank, const char *reason, void *count)
{
    if (rank != 1)
        return;
    CHECK_CONTAINS(reason, "silent for peer_timeout");
    ++*(uint64_t *)count;
}

int main(int argc, char **argv)
{
    CHECK_COMPARE(argc, >, 1);
    fixture_join(3);
    open_connected_device(SETTINGS("peer_timeout=200ms", "credit_initial=64M"));
    uint64_t handled = 0, failures = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
    CHECK_OK(cp_on_failure(here.device, note_failure, &failures));
    for (int i = 0; here.rank == 0 && i < 3; i++) {
        send_until_refused(1, DATA, 8 * KIB);
        CHECK_STATUS(cp_wait_until(here.device, never, NULL, 300 * MILLISECOND), CP_ERR_TIMEOUT);
    }
    meet_aside();
    CHECK_OK(cp_barrier(here.device));
    meet_aside();

    if (here.rank == 1) {
        pid_t child;
        pause_for(50 * MILLISECOND);
        CHECK_EQUAL(posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, environ), 0);
        CHECK_EQUAL(waitpid(child, NULL, 0), child);
        _exit(0);
    }
    for (const int64_t began = now(); !failures; CHECK(now() - began < PATIENCE)) {
        if (here.rank == 0)
            cp_am_send(here.endpoint, 1, DATA, NULL, 0, CP_TRY);
        cp_wait_until(here.device, never, NULL, here.rank == 0 ? 50 * MILLISECOND : PATIENCE);
    }
    puts("noticed");
    fflush(stdout);
    _exit(0); /* Closing would wait for the other device to notice too. */
}
