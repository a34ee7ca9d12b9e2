/* Loading UCX leaves the process as it was. Prints how rank 0 reaches rank 1, and whether UCX is mapped. */
#include "../conformance/fixture.h"

#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DESCRIPTORS_MAX = 1024, CODE_BYTES = 16 };

typedef struct surroundings {
    void (*handlers[NSIG])(int);
    void *alternate_stack;
    sigset_t mask;
    cpu_set_t affinity;
    unsigned char mmap_code[CODE_BYTES]; /* UCX's memory hooks overwrite it. */
    char environment[1 << 17];
} surroundings;

static void observe(surroundings *seen)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, nullptr, &action) == 0)
            seen->handlers[number] = action.sa_handler;
    }
    stack_t stack;
    CHECK_EQUAL(sigaltstack(nullptr, &stack), 0);
    seen->alternate_stack = stack.ss_sp;
    CHECK_EQUAL(sigprocmask(SIG_SETMASK, nullptr, &seen->mask), 0);
    CHECK_EQUAL(sched_getaffinity(0, sizeof seen->affinity, &seen->affinity), 0);
    memcpy(seen->mmap_code, (const void *)mmap, CODE_BYTES);
    size_t used = 0;
    for (char **variable = environ; *variable; variable++) {
        used += (size_t)snprintf(seen->environment + used, sizeof seen->environment - used, "%s\n", *variable);
        CHECK_COMPARE(used, <, sizeof seen->environment);
    }
}

static bool is_mapped(const char *library)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    bool found = false;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        found |= strstr(line, library) != nullptr;
    fclose(maps);
    return found;
}

static void check_sockets_are_on_loopback(void)
{
    for (int descriptor = 0; descriptor < DESCRIPTORS_MAX; descriptor++) {
        struct sockaddr_in address = {.sin_family = AF_UNSPEC};
        if (getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
            address.sin_family == AF_INET)
            CHECK_EQUAL(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
    }
}

int main(void)
{
    static surroundings before;
    static surroundings after;
    observe(&before);
    fixture_join(2);
    open_connected_device(nullptr);
    observe(&after);
    CHECK_TEXT(after.environment, before.environment);
    CHECK_BYTES(&after, &before, sizeof before);
    check_sockets_are_on_loopback();

    cp_route route;
    CHECK_COMPARE(cp_device_routes(here.device, 0, 1, &route, 1), >=, 1);
    if (here.rank == 0)
        printf("%s %d %s [%s]\n", route.component, route.score, is_mapped("/libucp.so") ? "mapped" : "unmapped",
               route.detail);
    CHECK_OK(cp_close(here.job));
    return 0;
}
