#include "select/presence.h"

#include "plugin/children.h"
#include "plugin/shortage.h"
#include "util/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct socket_name {
    struct sockaddr_un address;
    socklen_t size;
} socket_name;

static socket_name name_of(uint64_t device, int rank)
{
    socket_name name = {.address.sun_family = AF_UNIX};
    const int length = snprintf(name.address.sun_path + 1, sizeof name.address.sun_path - 1,
                                "commparams.opening.%016" PRIx64 ".%d", device, rank);
    name.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return name;
}

cp_status cp_presence_show(uint64_t device, int rank, int *presence)
{
    const socket_name name = name_of(device, rank);
    *presence = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (*presence >= 0 && bind(*presence, (const struct sockaddr *)&name.address, name.size) == 0) {
        cp_keep_from_children(*presence);
        return CP_OK;
    }
    const cp_status status = cp_is_shortage(errno) ? cp_fail(CP_ERR_SYSTEM, "cannot make a Unix socket: %m") : CP_OK;
    cp_presence_hide(presence);
    return status;
}

void cp_presence_hide(int *presence)
{
    if (*presence >= 0)
        close(*presence);
    *presence = -1;
}

bool cp_presence_is_gone(const cp_context *context, int neighbour)
{
    const int probe = neighbour == context->rank ? -1 : socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    const socket_name name = name_of(context->public_id, neighbour);
    const bool gone = connect(probe, (const struct sockaddr *)&name.address, name.size) != 0 && errno == ECONNREFUSED;
    close(probe);
    return gone;
}
