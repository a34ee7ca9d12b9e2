/* A launcher may let ranks out of close's last barrier long after one has left, to which not all have a link. */
#include "fixture.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DELAY (1500 * MILLISECOND) /* Longer than close waits after a death. */

enum { LIBRARY, LAUNCHER, SIDES };

static struct pollfd sides[SIDES];
static atomic_bool delays_next_barrier;

static void *relay(void *unused)
{
    while (poll(sides, SIDES, -1) > 0)
        for (int from = 0; from < SIDES; from++) {
            if (!sides[from].revents)
                continue;
            char bytes[4096] = "";
            const ssize_t size = read(sides[from].fd, bytes, sizeof bytes - 1);
            if (size <= 0)
                return unused;
            if (strstr(bytes, "barrier_out") && atomic_exchange(&delays_next_barrier, false))
                pause_for(DELAY);
            CHECK_EQUAL(write(sides[!from].fd, bytes, (size_t)size), size);
        }
    return unused;
}

static void stand_between_library_and_launcher(const char *descriptor)
{
    const int known = (int)strtol(descriptor, nullptr, 10);
    int pair[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
    sides[LIBRARY] = (struct pollfd){.fd = pair[0], .events = POLLIN};
    sides[LAUNCHER] = (struct pollfd){.fd = dup(known), .events = POLLIN};
    CHECK(dup2(pair[1], known) == known && !close(pair[1]));
    pthread_t thread;
    CHECK(!pthread_create(&thread, nullptr, relay, nullptr) && !pthread_detach(thread));
}

static void close_waits_for_an_answer_that_others_have_had(void)
{
    open_device(nullptr);
    delays_next_barrier = here.rank != here.ranks - 1;
    close_device();
    CHECK(!delays_next_barrier);
    meet_aside();
}

int main(void)
{
    const char *descriptor = getenv("PMI_FD");
    CHECK(descriptor);
    stand_between_library_and_launcher(descriptor);
    fixture_join(2);
    TAP_CASE(close_waits_for_an_answer_that_others_have_had);
    return fixture_leave();
}
