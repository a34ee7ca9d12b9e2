/* Each of two ranks in turn is ten times peer_timeout late inside a component's open, where the other waits for it.
 * Each rank that passes prints "passed". */
#include "death.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static bool dawdles;

/* The core binds a socket of its own before the ranks meet in the bootstrap, which would make up for a delay. */
static bool is_of_a_component(const struct sockaddr_un *name, socklen_t size)
{
    return name->sun_family == AF_UNIX && !memmem(name, size, ".opening.", strlen(".opening."));
}

/* Stands in for the C library's function in all of the process. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    if (dawdles && is_of_a_component(address.__sockaddr_un__, size)) {
        dawdles = false;
        pause_for(SECOND);
    }
    return (int)syscall(SYS_bind, socket, address.__sockaddr__, size);
}

int main(void)
{
    fixture_join(2);
    for (int late = 0; late < 2; late++) {
        dawdles = here.rank == late;
        open_connected_device(SETTINGS("peer_timeout=100ms"));
        CHECK(!dawdles);
    }
    CHECK_OK(cp_close(here.job));
    puts("passed");
    return 0;
}
