#include "fixture.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SETTINGS_MAX = 32, ROUTES_MAX = 4, SAMPLE_VARIANTS = 65521, GREETING = 60000 };

fixture here;

static unsigned char samples[SAMPLE_SIZE_MAX + SAMPLE_VARIANTS];

void fixture_join(int ranks_min)
{
    CHECK_OK(cp_init(nullptr, &here.job));
    here.rank = cp_rank(here.job);
    here.ranks = cp_size(here.job);
    CHECK_THAT(here.ranks >= ranks_min && here.ranks <= RANKS_MAX, "run this on %d to %d ranks", ranks_min, RANKS_MAX);
    here.next = (here.rank + 1) % here.ranks;
    here.previous = (here.rank + here.ranks - 1) % here.ranks;
    here.aside = open_checked_device(here.job, CP_DEVICE_SINGLE_THREADED, nullptr);

    tap_generator generator = tap_generator_for(0);
    tap_random_fill(&generator, samples, sizeof samples);
}

int fixture_leave(void)
{
    CHECK_OK(cp_close(here.job));
    return tap_done();
}

void kill_rank(int victim)
{
    const cp_status status = cp_barrier(here.aside);
    CHECK(status == CP_OK || status == CP_ERR_PEER);
    if (here.rank == victim)
        raise(SIGKILL);
}

int fixture_survive(void)
{
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
    puts("survived");
    return 0;
}

void fixture_case(const char *name, void (*body)(void))
{
    tap_case(name, body);
    char second_name[128];
    snprintf(second_name, sizeof second_name, "%s, single-threaded", name);
    here.device_flags = CP_DEVICE_SINGLE_THREADED;
    tap_case(second_name, body);
    here.device_flags = 0;
}

/* `wanted` is COMPONENT or COMPONENT:DETAIL. */
static bool route_matches(const cp_route *route, const char *wanted)
{
    const size_t length = strcspn(wanted, ":");
    return strlen(route->component) == length && strncmp(route->component, wanted, length) == 0 &&
           (!wanted[length] || strstr(route->detail, wanted + length + 1));
}

static int count_pairs_using(cp_device *device, int ranks, const char *wanted)
{
    int pairs = 0;
    for (int from = 0; from < ranks; from++) {
        for (int to = 0; to < ranks; to++) {
            cp_route route;
            CHECK_COMPARE(cp_device_routes(device, from, to, &route, 1), >=, 1);
            CHECK(route.chosen);
            pairs += route_matches(&route, wanted);
        }
    }
    return pairs;
}

static void check_routes(cp_device *device, int ranks)
{
    CHECK_EQUAL(count_pairs_using(device, ranks, "self"), ranks);
    const char *intended = getenv("CONFORMANCE_ROUTES");
    if (!intended || ranks == 1)
        return;

    char list[ROUTES_MAX * (CP_NAME_MAX + CP_DETAIL_MAX)];
    snprintf(list, sizeof list, "%s", intended);
    int covered = ranks;
    char *rest = list;
    for (int position = 0; rest; position++) {
        const char *wanted = strsep(&rest, ",");
        const int pairs = count_pairs_using(device, ranks, wanted);
        CHECK_THAT(pairs > 0 || ranks < position + 2, "no pair of ranks uses %s", wanted);
        covered += pairs;
    }
    CHECK_THAT(covered == ranks * ranks, "%d pairs of ranks do not use %s", ranks * ranks - covered, intended);
}

static bool applies(const cp_job *job, const char *setting)
{
    int64_t enabled;
    return strncmp(setting, "shm_", strlen("shm_")) != 0 ||
           cp_params_get_number(cp_job_params(job), "shm_enable", &enabled) == CP_OK;
}

cp_device *open_checked_device(cp_job *job, unsigned flags, const char *const *settings)
{
    const char *kept[SETTINGS_MAX] = {here.takes_progress_thread ? nullptr : "progress_thread=false"};
    for (size_t count = !here.takes_progress_thread; settings && *settings; settings++) {
        CHECK_COMPARE(count + 1, <, SETTINGS_MAX);
        if (applies(job, *settings))
            kept[count++] = *settings;
    }
    const cp_device_options options = {CP_STRUCT(cp_device_options), .flags = flags, .settings = kept};
    cp_device *device;
    CHECK_OK(cp_device_open(job, &options, &device));
    check_routes(device, cp_size(job));
    int64_t has_endpoint;
    cp_endpoint *endpoint;
    CHECK_OK(cp_params_get_number(cp_job_params(job), "alloc_default_endpoint", &has_endpoint));
    if (!has_endpoint && !cp_device_endpoint(device, 0))
        CHECK_OK(cp_endpoint_open(device, 0, &endpoint));
    return device;
}

void open_device(const char *const *settings)
{
    here.device = open_checked_device(here.job, here.device_flags, settings);
    here.endpoint = cp_device_endpoint(here.device, 0);
}

void open_connected_device(const char *const *settings)
{
    open_device(settings);
    uint64_t greetings = 0;
    CHECK_OK(cp_am_register(here.endpoint, GREETING, count_message, &greetings));
    for (int rank = 0; rank < here.ranks; rank++)
        CHECK_OK(cp_am_send(here.endpoint, rank, GREETING, nullptr, 0, 0));
    await_count(&greetings, (uint64_t)here.ranks);
    CHECK_OK(cp_am_register(here.endpoint, GREETING, nullptr, nullptr));
    CHECK_OK(cp_barrier(here.device));
    meet_aside();
}

void close_device(void)
{
    CHECK_STATUS(cp_device_close(here.device), CP_OK);
    here.device = nullptr;
    here.endpoint = nullptr;
}

void meet_aside(void)
{
    CHECK_OK(cp_barrier(here.aside));
}

uint64_t sum_aside(uint64_t mine)
{
    CHECK_OK(cp_allreduce(here.aside, &mine, &mine, 1, CP_UINT64, CP_SUM));
    return mine;
}

uint64_t statistic(const char *name)
{
    uint64_t value;
    CHECK_OK(cp_device_stat(here.device, name, &value));
    return value;
}

size_t parameter(const char *name)
{
    int64_t value;
    CHECK_OK(cp_params_get_number(cp_device_params(here.device), name, &value));
    return (size_t)value;
}

bool reaches_by(int rank, const char *component)
{
    cp_route route;
    CHECK_COMPARE(cp_device_routes(here.device, here.rank, rank, &route, 1), >=, 1);
    return strcmp(route.component, component) == 0;
}

bool is_known_to_transfer(int rank)
{
    return reaches_by(rank, "self") || reaches_by(rank, "shm") || reaches_by(rank, "ucx") || reaches_by(rank, "ofi") ||
           reaches_by(rank, "vmi_compat");
}

void count_message(const cp_message *message, void *count)
{
    CHECK_EQUAL(message->status, CP_OK);
    ++*(uint64_t *)count;
}

typedef struct goal {
    const uint64_t *count;
    uint64_t wanted;
} goal;

static bool is_reached(void *arg)
{
    const goal *awaited = arg;
    return *awaited->count >= awaited->wanted;
}

void await_count(const uint64_t *count, uint64_t wanted)
{
    const cp_status status = cp_wait_until(here.device, is_reached, &(goal){count, wanted}, PATIENCE);
    CHECK_THAT(status == CP_OK, "the count is %ju of %ju: %s", (uintmax_t)*count, (uintmax_t)wanted, cp_last_error());
}

void await_count_despite_failure(const uint64_t *count, uint64_t wanted)
{
    if (cp_wait_until(here.device, is_reached, &(goal){count, wanted}, PATIENCE) != CP_OK)
        await_count(count, wanted);
}

bool never(void *)
{
    return false;
}

void linger(void)
{
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, 10 * MILLISECOND), CP_ERR_TIMEOUT);
}

void await_standstill(void)
{
    enum { QUIET_ROUNDS = 3 };
    uint64_t before = 0;
    for (int quiet = 0; quiet < QUIET_ROUNDS;) {
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, MILLISECOND / 4), CP_ERR_TIMEOUT);
        const uint64_t frames = sum_aside(statistic("frames_sent") + statistic("frames_received"));
        quiet = frames == before ? quiet + 1 : 0;
        before = frames;
    }
}

uint64_t send_until_refused(int rank, unsigned handler, size_t size)
{
    for (uint64_t accepted = 0;; accepted++) {
        const cp_status status = cp_am_send(here.endpoint, rank, handler, sample_bytes(accepted), size, CP_TRY);
        if (status == CP_RETRY)
            return accepted;
        CHECK_STATUS(status, CP_OK);
        CHECK_THAT(accepted * size < 256 * MIB, "nothing bounds what a stalled rank is sent");
    }
}

const unsigned char *sample_bytes(uint64_t variant)
{
    return samples + variant % SAMPLE_VARIANTS;
}

void *allocate(size_t size)
{
    void *memory = calloc(size ? size : 1, 1);
    CHECK_THAT(memory, "cannot allocate %zu bytes", size);
    return memory;
}

int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

void pause_for(int64_t nanoseconds)
{
    const int64_t second = 1000 * MILLISECOND;
    nanosleep(&(struct timespec){.tv_sec = nanoseconds / second, .tv_nsec = nanoseconds % second}, nullptr);
}

void check_in_child(void (*body)(void *arg), void *arg)
{
    const pid_t child = fork();
    CHECK_COMPARE(child, >=, 0);
    if (child == 0) {
        body(arg);
        _exit(0);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}
