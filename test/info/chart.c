/* Prints the view of --peers for a job of several hosts, made up from the command line.
 *
 * usage: chart RANKS HOSTS block|cyclic [--json] */
#include "../../utils/info/info.h"

#include <stdlib.h>
#include <string.h>

static int size, hosts;
static bool cyclic;

static int host_of(int rank)
{
    return cyclic ? rank % hosts : rank * hosts / size;
}

int cp_device_routes(cp_device *, int from, int to, cp_route *routes, int)
{
    if (host_of(from) == host_of(to)) {
        routes[0] = (cp_route){.component = "shm", .score = 100, .chosen = true};
        routes[1] = (cp_route){.component = "ofi", .detail = "tcp", .reason = "a \"lower\" score", .score = 20};
    } else {
        routes[0] = (cp_route){.component = "ofi", .detail = "tcp", .score = 20, .chosen = true};
        routes[1] = (cp_route){.component = "shm", .reason = "different hosts", .score = -1};
    }
    return 2;
}

cp_status cp_peer_facts(cp_device *, int, cp_fact_fn *, void *)
{
    return CP_OK;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return EXIT_USAGE;
    size = (int)strtol(argv[1], nullptr, 10);
    hosts = (int)strtol(argv[2], nullptr, 10);
    cyclic = !strcmp(argv[3], "cyclic");
    show_peers(nullptr, size, argc > 4);
    return EXIT_SUCCESS;
}
