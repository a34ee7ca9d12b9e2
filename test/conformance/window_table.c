/* A component's window table, driven through component.h with this program in the core's place.
 * Usage: window_table COMPONENT [NAME=VALUE...]
 *
 * One process holds the transports of both ranks, so it decides exactly when each makes progress. */
#include "../harness/tap.h"
#include "plugin/children.h"
#include "plugin/inheritable.h"

#include <commparams/component.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SECOND INT64_C(1000000000)
#define PATIENCE (40 * SECOND)

enum { ORIGIN, TARGET, RANKS };
enum { REGION_SIZE = 5 << 20, IN_FLIGHT = 2000 };

typedef struct side {
    cp_context context;
    cp_transport *transport;
    cp_link *link;
    bool in_progress, saw_failure;
} side;

/* Memory of one rank. Once shared, the other rank has attached to it. */
typedef struct region {
    side *owner;
    unsigned char *base;
    void *registration, *remote;
} region;

typedef struct tracked {
    cp_access access;
    const side *poster;
    int completions;
    cp_status status;
} tracked;

typedef cp_status access_entry(cp_link *link, cp_access *access);

static const cp_component_ops *ops;
static cp_params *params;
static side sides[RANKS];
static thread_local char last_cause[1024];
static bool tearing_down;

#define CHECK_ENTRY(call) CHECK_THAT((call) == CP_OK, "%s failed: %s", #call, last_cause)

/* ---- The core's services ---- */

static void deliver(const cp_context *context, int source, const void *, size_t size)
{
    FAIL("rank %d got a frame of %zu bytes from %d that nobody sent", context->rank, size, source);
}

static void peer_failed(const cp_context *context, int rank, const char *reason)
{
    CHECK_EQUAL(rank, !context->rank);
    CHECK_THAT(tearing_down, "rank %d was given up: %s", rank, reason);
    sides[context->rank].saw_failure = true;
}

TAP_PRINTF(2) static cp_status fail(cp_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_cause, sizeof last_cause, format, arguments);
    va_end(arguments);
    return status;
}

TAP_PRINTF(3) static void log_line(const cp_context *context, cp_log_level level, const char *format, ...)
{
    if (level <= CP_LOG_WARNING)
        tap_note("rank %d logged: %s", context->rank, format);
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t param_number(const cp_context *, const char *name)
{
    int64_t value;
    CHECK_OK(cp_params_get_number(params, name, &value));
    return value;
}

static double param_real(const cp_context *, const char *name)
{
    double value;
    CHECK_OK(cp_params_get_real(params, name, &value));
    return value;
}

static const char *param_text(const cp_context *, const char *name)
{
    const char *value;
    CHECK_OK(cp_params_get_text(params, name, &value));
    return value;
}

static void param_effective(const cp_context *, const char *name, const char *)
{
    CHECK(cp_params_find(params, name));
}

static bool has_left(const cp_context *, int)
{
    return false;
}

static int64_t open_patience(const cp_context *context)
{
    return param_number(context, "peer_timeout");
}

static const cp_services services = {.deliver = deliver,
                                     .peer_failed = peer_failed,
                                     .fail = fail,
                                     .log = log_line,
                                     .now = now,
                                     .param_number = param_number,
                                     .param_real = param_real,
                                     .param_text = param_text,
                                     .param_effective = param_effective,
                                     .keep_from_children = cp_keep_from_children,
                                     .seal_descriptors = cp_seal_descriptors,
                                     .has_left = has_left,
                                     .open_patience = open_patience};

/* ---- Loading, opening and closing ---- */

static const void *load(const char *subfolder, const char *name, const char *symbol)
{
    const char *folders = getenv("COMMPARAMS_COMPONENT_PATH");
    CHECK_THAT(folders, "COMMPARAMS_COMPONENT_PATH is not set");
    for (size_t length; *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        char path[4096];
        snprintf(path, sizeof path, "%.*s/%scommparams_%s.so", (int)length, folders, subfolder, name);
        if (access(path, F_OK) != 0)
            continue;
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the harness names the folders. */
        void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        const void *address = module ? dlsym(module, symbol) : nullptr;
        CHECK_THAT(address, "%s", dlerror());
        return address;
    }
    FAIL("there is no %scommparams_%s.so", subfolder, name);
}

static void load_component(const char *name, const char *const *settings)
{
    const cp_component *component = load("", name, "cp_component_descriptor");
    CHECK_OK(cp_params_create(&params));
    if (component->params)
        CHECK_OK(cp_params_register(params, name, component->params));
    CHECK_OK(cp_params_apply(params, settings));
    CHECK_OK(cp_params_check(params));
    for (const char *const *variable = component->backend_environment; variable && *variable; variable++) {
        char *variable_name = strndup(*variable, strcspn(*variable, "="));
        CHECK_EQUAL(setenv(variable_name, strchr(*variable, '=') + 1, 0), 0);
        free(variable_name);
    }
    ops = component->ops ? component->ops : load("backends/", name, "cp_component_backend");
}

static void *open_side(void *arg)
{
    side *opening = arg;
    CHECK_ENTRY(ops->device.open(&opening->context, &opening->transport));
    return nullptr;
}

static void open_sides(void)
{
    static const int neighbours[RANKS] = {ORIGIN, TARGET};
    static uint64_t devices;
    devices++;
    tearing_down = false;
    for (int rank = 0; rank < RANKS; rank++) {
        sides[rank] = (side){.context = {.services = &services,
                                         .rank = rank,
                                         .size = RANKS,
                                         .neighbours = neighbours,
                                         .neighbour_count = RANKS,
                                         .loopback_only = true,
                                         .public_id = (uint64_t)getpid() << 32 | devices}};
    }
    /* Opening is collective, so each may wait for the other. */
    pthread_t target_thread;
    CHECK_EQUAL(pthread_create(&target_thread, nullptr, open_side, &sides[TARGET]), 0);
    open_side(&sides[ORIGIN]);
    CHECK_EQUAL(pthread_join(target_thread, nullptr), 0);
    for (int rank = 0; rank < RANKS; rank++) {
        size_t size;
        const void *address = ops->device.address(sides[!rank].transport, &size);
        CHECK_ENTRY(ops->endpoint.connect(sides[rank].transport, !rank, address, size, &sides[rank].link));
    }
}

static void disconnect_side(side *ending)
{
    tearing_down = true;
    if (ending->link)
        ops->endpoint.disconnect(ending->link);
    ending->link = nullptr;
}

static void close_side(side *ending)
{
    disconnect_side(ending);
    if (ending->transport)
        ops->device.close(ending->transport);
    ending->transport = nullptr;
}

static void close_sides(void)
{
    close_side(&sides[ORIGIN]);
    close_side(&sides[TARGET]);
}

static void progress_until(int64_t deadline)
{
    CHECK_THAT(now() < deadline, "it has hung");
    for (side *each = sides; each < sides + RANKS; each++) {
        each->in_progress = true;
        if (each->transport)
            ops->device.progress(each->transport);
        each->in_progress = false;
    }
}

/* ---- Regions and operations ---- */

static side *opposite(const side *one)
{
    return &sides[!one->context.rank];
}

static region enrol(int rank, void *base, size_t size)
{
    region made = {.owner = &sides[rank], .base = base};
    CHECK_ENTRY(ops->window.register_memory(made.owner->transport, base, size, &made.registration));
    return made;
}

/* The key arrives at an odd address, and does not outlive attach. */
static region share(region shared)
{
    unsigned char *bytes = malloc(1 + CP_COMPONENT_KEY_MAX);
    CHECK(bytes);
    size_t size = CP_COMPONENT_KEY_MAX;
    CHECK_ENTRY(ops->window.pack_key(shared.owner->transport, shared.registration, bytes + 1, &size));
    CHECK_COMPARE(size, <=, CP_COMPONENT_KEY_MAX);
    void *mapped;
    CHECK_ENTRY(ops->window.attach(opposite(shared.owner)->link, bytes + 1, size, &shared.remote, &mapped));
    free(bytes);
    return shared;
}

static void release(const region *ended)
{
    if (ended->remote)
        ops->window.detach(opposite(ended->owner)->link, ended->remote);
    if (ended->owner->transport)
        ops->window.deregister(ended->owner->transport, ended->registration);
}

static void completed(cp_operation *operation, cp_status status)
{
    tracked *ended = (tracked *)operation;
    CHECK_THAT(ended->poster->in_progress || tearing_down, "an operation was completed outside progress");
    CHECK_EQUAL(++ended->completions, 1);
    ended->status = status;
}

static cp_status try_start(tracked *operation, access_entry *entry)
{
    const cp_status status = entry(operation->poster->link, &operation->access);
    CHECK_EQUAL(operation->completions, 0);
    operation->completions = status != CP_POSTED && status != CP_RETRY;
    operation->status = status;
    return status;
}

static void start(tracked *operation, access_entry *entry)
{
    for (const int64_t deadline = now() + PATIENCE; try_start(operation, entry) == CP_RETRY;)
        progress_until(deadline);
}

static cp_status await(const tracked *operation)
{
    for (const int64_t deadline = now() + PATIENCE; !operation->completions;)
        progress_until(deadline);
    return operation->status;
}

static tracked between(const region *local, size_t local_offset, const region *remote, size_t offset, size_t size)
{
    return (tracked){.poster = local->owner,
                     .access = {.operation = {.complete = completed, .registration = local->registration},
                                .buffer = local->base + local_offset,
                                .size = size,
                                .remote = remote->remote,
                                .offset = offset}};
}

static void run(tracked operation, access_entry *entry)
{
    start(&operation, entry);
    CHECK_ENTRY(await(&operation));
}

static cp_status flush_entry(cp_link *link, cp_access *access)
{
    return ops->endpoint.flush(link, &access->operation);
}

static void flush(const side *poster)
{
    run((tracked){.poster = poster, .access.operation.complete = completed}, flush_entry);
}

/* ---- Cases ---- */

static unsigned char local_bytes[REGION_SIZE], target_bytes[REGION_SIZE], expected[REGION_SIZE];
static tracked many[IN_FLIGHT];
static tap_generator generator;
static region local, target;

static void set_up(void)
{
    open_sides();
    tap_random_fill(&generator, local_bytes, REGION_SIZE);
    tap_random_fill(&generator, target_bytes, REGION_SIZE);
    local = enrol(ORIGIN, local_bytes, REGION_SIZE);
    target = share(enrol(TARGET, target_bytes, REGION_SIZE));
}

static void tear_down(void)
{
    release(&local);
    release(&target);
    close_sides();
}

static size_t room_for(size_t size)
{
    return tap_random_below(&generator, REGION_SIZE - size + 1);
}

static void move_every_size(bool putting)
{
    set_up();
    const unsigned char *source = putting ? local_bytes : target_bytes;
    const unsigned char *destination = putting ? target_bytes : local_bytes;
    memcpy(expected, destination, REGION_SIZE);
    for (size_t size = 1, wanted = 1; size < REGION_SIZE; wanted += wanted / 2 + 1) {
        size = wanted < REGION_SIZE ? wanted : REGION_SIZE;
        const size_t from = room_for(size);
        const size_t to = room_for(size);
        memcpy(expected + to, source + from, size);
        if (putting) {
            run(between(&local, from, &target, to, size), ops->window.put);
            memset(local_bytes + from, (int)size, size); /* The buffer is free again. */
            flush(&sides[ORIGIN]);
        } else {
            run(between(&local, to, &target, from, size), ops->window.get);
        }
        CHECK_BYTES(destination, expected, REGION_SIZE);
    }
    tear_down();
}

static void a_flushed_put_changes_its_range_alone(void)
{
    move_every_size(true);
}

static void a_get_changes_its_range_alone(void)
{
    move_every_size(false);
}

static void move_many_at_once(access_entry *entry)
{
    enum { STRIDE = 24 };
    set_up();
    memcpy(expected, entry == ops->window.put ? local_bytes : target_bytes, REGION_SIZE);
    for (size_t index = 0; index < IN_FLIGHT; index++) {
        many[index] = between(&local, index * STRIDE, &target, index * STRIDE, STRIDE);
        start(&many[index], entry);
    }
    if (entry == ops->window.put) {
        flush(&sides[ORIGIN]); /* It covers puts that have not completed. */
        CHECK_BYTES(target_bytes, expected, (size_t)IN_FLIGHT * STRIDE);
    }
    for (size_t index = 0; index < IN_FLIGHT; index++)
        CHECK_ENTRY(await(&many[index]));
    CHECK_BYTES(local_bytes, expected, (size_t)IN_FLIGHT * STRIDE);
    tear_down();
}

static void one_flush_covers_many_puts(void)
{
    move_many_at_once(ops->window.put);
}

static void many_gets_each_bring_their_own(void)
{
    move_many_at_once(ops->window.get);
}

static void overlapping_regions_are_independent(void)
{
    enum { SKIPPED = 4099, SIZE = 777 };
    set_up();
    const region inner = share(enrol(TARGET, target_bytes + SKIPPED, SIZE));
    run(between(&local, 0, &inner, 0, SIZE), ops->window.put);
    flush(&sides[ORIGIN]);
    CHECK_BYTES(target_bytes + SKIPPED, local_bytes, SIZE);
    release(&inner);
    run(between(&local, SIZE, &target, SKIPPED, SIZE), ops->window.get);
    CHECK_BYTES(local_bytes + SIZE, local_bytes, SIZE);
    tear_down();
}

static void both_ranks_may_be_origins(void)
{
    enum { HALF = REGION_SIZE / 2 };
    set_up();
    local = share(local);
    many[0] = between(&local, 0, &target, 0, HALF);
    many[1] = between(&target, HALF, &local, HALF, HALF);
    for (int rank = 0; rank < RANKS; rank++)
        start(&many[rank], ops->window.put);
    for (int rank = 0; rank < RANKS; rank++) {
        CHECK_ENTRY(await(&many[rank]));
        flush(&sides[rank]);
    }
    CHECK_BYTES(target_bytes, local_bytes, REGION_SIZE);
    tear_down();
}

static void allocated_memory_is_zeroed_and_reachable(void)
{
    if (!ops->window.allocate)
        tap_skip("the component does not allocate");
    set_up();
    region allocated = {.owner = &sides[TARGET]};
    void *base;
    CHECK_ENTRY(ops->window.allocate(sides[TARGET].transport, REGION_SIZE, &base, &allocated.registration));
    allocated = share(allocated);
    memset(expected, 0, REGION_SIZE);
    CHECK_BYTES(base, expected, REGION_SIZE);
    run(between(&local, 0, &allocated, 0, REGION_SIZE), ops->window.put);
    flush(&sides[ORIGIN]);
    CHECK_BYTES(base, local_bytes, REGION_SIZE);
    release(&allocated);
    tear_down();
}

static void a_key_cut_short_is_refused(void)
{
    set_up();
    unsigned char key[CP_COMPONENT_KEY_MAX];
    size_t size = sizeof key;
    CHECK_ENTRY(ops->window.pack_key(sides[TARGET].transport, target.registration, key, &size));
    while (size-- > 0) {
        void *remote;
        void *mapped;
        CHECK_COMPARE(ops->window.attach(sides[ORIGIN].link, key, size, &remote, &mapped), <, 0);
    }
    tear_down();
}

/* Starts gets that the target has had no chance to answer, and returns how many. */
static size_t strand_gets(void)
{
    enum { WANTED = 8, SIZE = REGION_SIZE / WANTED };
    set_up();
    run(between(&local, 0, &target, 0, 1), ops->window.get);
    size_t count = 0;
    for (; count < WANTED; count++) {
        many[count] = between(&local, count * SIZE, &target, count * SIZE, SIZE);
        if (try_start(&many[count], ops->window.get) == CP_RETRY)
            break;
    }
    CHECK_COMPARE(count, >, 0);
    return count;
}

static void check_stranded_gets_end(size_t count)
{
    ops->window.detach(sides[ORIGIN].link, target.remote);
    target.remote = nullptr;
    disconnect_side(&sides[ORIGIN]);
    for (size_t index = 0; index < count; index++)
        if (await(&many[index]) == CP_OK)
            CHECK_BYTES(many[index].access.buffer, target_bytes + many[index].access.offset, many[index].access.size);
    tear_down();
}

static void disconnecting_ends_pending_gets(void)
{
    check_stranded_gets_end(strand_gets());
}

static void a_vanished_target_is_noticed(void)
{
    const size_t count = strand_gets();
    ops->window.deregister(sides[TARGET].transport, target.registration);
    close_side(&sides[TARGET]);
    for (const int64_t deadline = now() + PATIENCE; !sides[ORIGIN].saw_failure && !many[count - 1].completions;)
        progress_until(deadline);
    check_stranded_gets_end(count);
}

int main(int argc, char **argv)
{
    CHECK_THAT(argc >= 2, "usage: window_table COMPONENT [NAME=VALUE...]");
    load_component(argv[1], (const char *const *)argv + 2);
    generator = tap_generator_for(0);
    TAP_CASE(a_flushed_put_changes_its_range_alone);
    TAP_CASE(a_get_changes_its_range_alone);
    TAP_CASE(one_flush_covers_many_puts);
    TAP_CASE(many_gets_each_bring_their_own);
    TAP_CASE(overlapping_regions_are_independent);
    TAP_CASE(both_ranks_may_be_origins);
    TAP_CASE(allocated_memory_is_zeroed_and_reachable);
    TAP_CASE(a_key_cut_short_is_refused);
    TAP_CASE(disconnecting_ends_pending_gets);
    TAP_CASE(a_vanished_target_is_noticed);
    cp_params_destroy(params);
    return tap_done();
}
