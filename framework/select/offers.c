#include "select/offers.h"

#include "plugin/shortage.h"
#include "select/agree.h"
#include "topology/cpus.h"
#include "util/base.h"
#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { FIELD_NETWORK, FIELD_HOST, FIELD_CPUS, FIELD_COUNT };

/* The value of FIELD_NETWORK. */
typedef struct identity {
    uint64_t kernel, within;
} identity;

/* Changes whenever a rank would misread another's records. */
#define PROTOCOL "protocol 1"

/* The value of FIELD_HOST. Every release can exchange one of any size, so the protocol travels there. */
typedef struct host_record {
    identity host;
    char protocol[16];
} host_record;

/* Guessing where a rank is for a passing lack of resources would take it out of its neighbours' reach. */
static cp_status fail_unless_absent(const char *path)
{
    return cp_is_shortage(errno) ? cp_fail(CP_ERR_SYSTEM, "cannot read %s: %m", path) : CP_OK;
}

/* Without /proc the host name has to stand for both. A component's own attach has the last word on who is near. */
static cp_status identify(identity *network, identity *host)
{
    static const char boot_path[] = "/proc/sys/kernel/random/boot_id";
    static const char namespace_path[] = "/proc/thread-self/ns/net";
    struct utsname system;
    uname(&system);
    const uint64_t host_name = cp_bytes_hash((cp_bytes){system.nodename, strlen(system.nodename)});

    char boot_id[64];
    const int fd = open(boot_path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? -1 : read(fd, boot_id, sizeof boot_id);
    const cp_status status = length < 0 ? fail_unless_absent(boot_path) : CP_OK;
    if (fd >= 0)
        close(fd);
    const uint64_t kernel = length > 0 ? cp_bytes_hash((cp_bytes){boot_id, (size_t)length}) : host_name;

    struct stat namespace;
    const bool known = stat(namespace_path, &namespace) == 0;
    *network = (identity){kernel, known ? namespace.st_ino : 0};
    *host = (identity){kernel, host_name};
    return known || status < 0 ? status : fail_unless_absent(namespace_path);
}

static cp_bytes without_trailing_zeros(const cp_cpus *cpus)
{
    cp_bytes bytes = {cpus, sizeof *cpus};
    while (bytes.size && !((const char *)bytes.data)[bytes.size - 1])
        bytes.size--;
    return bytes;
}

static uint32_t shared_index(const cp_column *column, int rank)
{
    const uint32_t index = cp_column_index(column, rank);
    return column->distinct[index].ranks > 1 ? index : CP_ALONE;
}

static cp_status check_protocols(const cp_column *hosts, const host_record *own)
{
    for (uint32_t i = 0; i < hosts->count; i++) {
        const cp_bytes other = cp_column_value(hosts, i);
        if (other.size != sizeof *own || memcmp((const char *)other.data + offsetof(host_record, protocol),
                                                own->protocol, sizeof own->protocol) != 0)
            return cp_fail(CP_ERR_BOOTSTRAP, "rank %d has a version of commparams that cannot talk to this one, %s",
                           hosts->distinct[i].first_rank, PACKAGE_VERSION);
    }
    return CP_OK;
}

static cp_status find_places(cp_offers *offers, const cp_column *columns)
{
    const cp_column *networks = &columns[FIELD_NETWORK];
    const uint32_t own = cp_column_index(networks, offers->exchange->rank);
    offers->neighbours = calloc((size_t)networks->distinct[own].ranks, sizeof *offers->neighbours);
    if (!offers->neighbours)
        return cp_fail_memory("the list of neighbours");
    cp_status status = CP_OK;
    for (int rank = 0; rank < networks->ranks && status == CP_OK; rank++) {
        if (cp_column_index(networks, rank) == own)
            offers->neighbours[offers->neighbour_count++] = rank;
        const cp_place place = {shared_index(networks, rank), shared_index(&columns[FIELD_HOST], rank)};
        status = cp_column_add(&offers->places, (cp_bytes){&place, sizeof place});
    }
    cp_column_seal(&offers->places);
    return status;
}

static cp_status judge_crowding(cp_offers *offers, const cp_column *columns, uint64_t kernel)
{
    const cp_column *sets = &columns[FIELD_CPUS];
    cp_column nearby = {};
    int own_position = 0;
    cp_status status = CP_OK;
    for (int rank = 0; rank < sets->ranks && status == CP_OK; rank++) {
        const cp_bytes network = cp_column_of(&columns[FIELD_NETWORK], rank);
        if (rank == offers->exchange->rank)
            own_position = nearby.ranks;
        if (network.size != sizeof(identity) || cp_column_of(sets, rank).size > sizeof(cp_cpus))
            status = cp_fail_malformed();
        else if (!memcmp(network.data, &kernel, sizeof kernel))
            status = cp_column_add(&nearby, cp_column_of(sets, rank));
    }
    if (status == CP_OK && !nearby.count)
        status = cp_fail_malformed();
    cp_cpu_group *groups = status == CP_OK && nearby.count ? calloc(nearby.count, sizeof *groups) : nullptr;
    if (groups) {
        for (uint32_t i = 0; i < nearby.count; i++) {
            const cp_bytes set = cp_column_value(&nearby, i);
            memcpy(&groups[i].cpus, set.data, set.size);
            groups[i].ranks = nearby.distinct[i].ranks;
        }
        offers->crowded = cp_cpus_crowded(groups, nearby.count, cp_column_index(&nearby, own_position));
    } else if (status == CP_OK) {
        status = cp_fail_memory("the ranks' processor sets");
    }
    free(groups);
    cp_column_free(&nearby);
    return status;
}

static cp_status meet(cp_offers *offers, cp_status local)
{
    identity network = {};
    host_record host = {.protocol = PROTOCOL};
    cp_cpus cpus = {};
    if (local == CP_OK)
        local = identify(&network, &host.host);
    if (local == CP_OK)
        local = cp_cpus_allowed(&cpus);
    const cp_bytes fields[FIELD_COUNT] = {
        [FIELD_NETWORK] = {&network, sizeof network},
        [FIELD_HOST] = {&host, sizeof host},
        [FIELD_CPUS] = without_trailing_zeros(&cpus),
    };
    cp_column columns[FIELD_COUNT];
    const cp_params *params = offers->components ? offers->components->params : nullptr;
    cp_status status = cp_agree(offers, params, local, fields, FIELD_COUNT, columns);
    if (status < 0)
        return status;
    status = check_protocols(&columns[FIELD_HOST], &host);
    if (status == CP_OK)
        status = find_places(offers, columns);
    if (status == CP_OK)
        status = judge_crowding(offers, columns, network.kernel);
    cp_columns_free(columns, FIELD_COUNT);
    return status;
}

static void release(cp_offers *offers)
{
    cp_topology_free(&offers->topology);
    cp_column_free(&offers->places);
    cp_column_free(&offers->warned);
    free(offers->neighbours);
}

cp_status cp_offers_open(cp_exchange *exchange, cp_components *components, const cp_logger *logger, cp_status local,
                         cp_offers **offers)
{
    /* Even a rank with no memory for the result takes part, to tell the others. */
    cp_offers draft = {.exchange = exchange, .components = components, .logger = logger};
    cp_offers *made = malloc(sizeof *made);
    cp_status status = meet(&draft, local == CP_OK && !made ? cp_fail_memory("the job's offers") : local);
    status = cp_exchange_confirm(exchange, status);
    if (status < 0 || !made) {
        release(&draft);
        free(made);
        return status;
    }
    *made = draft;
    *offers = made;
    return CP_OK;
}

void cp_offers_close(cp_offers *offers)
{
    if (offers)
        release(offers);
    free(offers);
}

bool cp_offers_crowded(const cp_offers *offers)
{
    return offers->crowded;
}
