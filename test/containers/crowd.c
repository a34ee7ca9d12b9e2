/* Rank 0 of a job whose other ranks are made up. The launcher is played from inside `send`, and answers for each of
 * them with what rank 0 published, but for the host. Rank 0 is alone on its own, as a neighbour would have to answer.
 *
 * Usage: crowd RANKS RANKS_A_HOST. It prints the bytes that the job holds, the bytes and descriptors that a device
 * adds, the requests to the launcher, and the milliseconds of processor time. */
#include "../harness/tap.h"
#include "bootstrap/bytes.h"
#include "holdings.h"

#include <commparams.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

enum { ENTRIES_MAX = 64, TEXT_MAX = 1024, HASH_DIGITS = 16 };

static struct entry {
    char key[64], value[TEXT_MAX];
} entries[ENTRIES_MAX];

static int entry_count, ends[2] = {-1, -1};
static unsigned long ranks_a_host, requests;
static char own_kernel[HASH_DIGITS + 1];

static void learn_own_kernel(void)
{
    char boot_id[64];
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    CHECK(file && fgets(boot_id, sizeof boot_id, file));
    fclose(file);
    const uint64_t hash = cp_bytes_hash((cp_bytes){boot_id, strlen(boot_id)});
    for (size_t i = 0; i < sizeof hash; i++)
        snprintf(own_kernel + 2 * i, 3, "%02x", ((const unsigned char *)&hash)[i]);
}

/* A key is NAME-RANK-CHUNK. Objections are under no rank of the job, and there are none. */
static void answer_get(const char *key)
{
    char *rest;
    const char *dash = strchr(key, '-');
    const unsigned long rank = strtoul(dash + 1, &rest, 16);
    char own_key[64];
    snprintf(own_key, sizeof own_key, "%.*s-0%s", (int)(dash - key), key, rest);
    const struct entry *found = entries;
    while (found < entries + entry_count && strcmp(found->key, own_key) != 0)
        found++;
    if (found == entries + entry_count || rank == UINT32_MAX) {
        dprintf(ends[1], "cmd=get_result rc=-1\n");
        return;
    }
    struct entry copy = *found;
    char kernel[HASH_DIGITS + 1];
    snprintf(kernel, sizeof kernel, "%016lx", (rank - 1) / ranks_a_host);
    for (char *place; (place = strstr(copy.value, own_kernel));)
        memcpy(place, kernel, HASH_DIGITS);
    dprintf(ends[1], "cmd=get_result rc=0 value=%s\n", copy.value);
}

static void answer(const char *line)
{
    static const char *const fixed[][2] = {{"cmd=init", "response_to_init"},
                                           {"cmd=get_maxes", "maxes keylen_max=64 vallen_max=1024"},
                                           {"cmd=get_my_kvsname", "my_kvsname kvsname=crowd"},
                                           {"cmd=barrier_in", "barrier_out"},
                                           {"cmd=finalize", "finalize_ack"},
                                           {"cmd=put", "put_result"}};
    struct entry asked;
    requests++;
    if (sscanf(line, "cmd=get kvsname=crowd key=%63s", asked.key) == 1)
        answer_get(asked.key);
    /* The other ranks would fetch what rank 0 hands on, which is most of what it puts. */
    if (sscanf(line, "cmd=put kvsname=crowd key=%63s value=%1023s", asked.key, asked.value) == 2 &&
        strtoul(strrchr(asked.key, '-') + 1, nullptr, 16) < 2) {
        CHECK_COMPARE(entry_count, <, ENTRIES_MAX);
        entries[entry_count++] = asked;
    }
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++)
        if (!strncmp(line, fixed[i][0], strlen(fixed[i][0])))
            dprintf(ends[1], "cmd=%s\n", fixed[i][1]);
}

/* The linker sends the core's calls here. NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __wrap_send(int fd, const void *line, size_t size, int flags);

ssize_t __wrap_send(int fd, const void *line, size_t size, int)
{
    CHECK_EQUAL(fd, ends[0]);
    answer(line);
    return (ssize_t)size;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int64_t bytes_between(const holdings *before, const holdings *after)
{
    return after->heap - before->heap + after->mapped - before->mapped;
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 3);
    ranks_a_host = strtoul(argv[2], nullptr, 10);
    learn_own_kernel();
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    char descriptor[16];
    snprintf(descriptor, sizeof descriptor, "%d", ends[0]);
    CHECK(!setenv("PMI_FD", descriptor, 1) && !setenv("PMI_RANK", "0", 1) && !setenv("PMI_SIZE", argv[1], 1));

    cp_job *job;
    cp_device *device;
    const holdings at_first = holdings_now();
    CHECK_OK(cp_init(nullptr, &job));
    const holdings with_job = holdings_now();
    CHECK_OK(cp_device_open(job, nullptr, &device));
    for (int polls = 0; polls < 100; polls++)
        CHECK_OK(cp_progress(device));
    CHECK_OK(cp_flush(device));
    const holdings with_device = holdings_now();

    cp_route routes[8];
    const int last = cp_size(job) - 1;
    const int count = cp_device_routes(device, 0, last, routes, 8);
    CHECK_TEXT(routes[0].component, getenv("ROUTE"));
    CHECK(count == 2 && strstr(routes[1].reason, "on different hosts"));
    printf("%" PRId64 " %" PRId64 " %d %lu %ld\n", bytes_between(&at_first, &with_job),
           bytes_between(&with_job, &with_device), with_device.descriptors - with_job.descriptors, requests,
           clock() / (CLOCKS_PER_SEC / 1000));
    return 0; /* Closing would need the other ranks. */
}
