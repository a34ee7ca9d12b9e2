/* A process that is no part of a job, and knows what anyone on the host can see. separation.sh runs it as another user.
 * Usage: outsider PID|@SOCKET..., which are the job's. It prints what it tried, and fails if anything gave access. */
#include "../harness/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

enum { DESCRIPTORS_MAX = 64, REQUEST_MAX = 256, ANSWER_WAIT_MS = 100 };

static void try_process(const char *pid)
{
    char path[64];
    for (int descriptor = 0; descriptor < DESCRIPTORS_MAX; descriptor++) {
        snprintf(path, sizeof path, "/proc/%s/fd/%d", pid, descriptor);
        CHECK_THAT(open(path, O_RDONLY) < 0 && errno == EACCES, "%s: %s", path, strerror(errno));
    }
    const struct iovec byte = {path, 1};
    CHECK(process_vm_readv((pid_t)strtol(pid, nullptr, 10), &byte, 1, &byte, 1, 0) < 0 && errno == EPERM);
    printf("tried process %s\n", pid);
}

/* Requests of every length, none with the job's secret. */
static void ask_for_the_segment(int own, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t length = strlen(name);
    CHECK_COMPARE(length, <, sizeof address.sun_path);
    memcpy(address.sun_path + 1, name, length);
    static const char request[REQUEST_MAX];
    for (size_t size = 0; size <= sizeof request; size += 4)
        CHECK_EQUAL(sendto(own, request, size, 0, (const struct sockaddr *)&address,
                           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)),
                    size);
    printf("tried socket %s\n", name);
}

int main(int argc, char **argv)
{
    const int own = socket(AF_UNIX, SOCK_DGRAM, 0);
    CHECK(own >= 0);
    CHECK_EQUAL(bind(own, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)), 0);
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] == '@')
            ask_for_the_segment(own, argv[i] + 1);
        else
            try_process(argv[i]);
    }
    CHECK_EQUAL(poll(&(struct pollfd){.fd = own, .events = POLLIN}, 1, ANSWER_WAIT_MS), 0);
    return 0;
}
