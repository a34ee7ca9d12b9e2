/* The public structures keep their released layout, and those with a struct_size may come from another version's
 * header. */
#include "../harness/tap.h"

#include <commparams/component.h>
#include <commparams/prepared.h>
#include <commparams/tag.h>
#include <commparams/window.h>

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The figures are those of a 64-bit machine. */
#define RELEASED(condition) static_assert(sizeof(void *) != 8 || (condition), "the ABI has changed")
/* The caller allocates it and says its size, so fields may follow the last one that was released. */
#define GROWS(type, last, offset) RELEASED(offsetof(type, struct_size) == 0 && offsetof(type, last) == (offset))
/* The library allocates it and lends one at a time, so the same holds. */
#define LENT(type, last, offset) RELEASED(offsetof(type, last) == (offset))
/* The caller allocates it, perhaps in an array. A new field can only take the place of a reserved one. */
#define FIXED(type, size) RELEASED(sizeof(type) == (size))

GROWS(cp_am, destination_offset, 128);
GROWS(cp_bootstrap, arg, 24);
GROWS(cp_device_options, user_context, 32);
GROWS(cp_job_options, bootstrap, 40);
GROWS(cp_member_info, exposure, 48);
GROWS(cp_region_options, memory_type, 12);
GROWS(cp_rma, context, 152);
GROWS(cp_tagged, context, 56);
GROWS(cp_window_info, segment, 96);
GROWS(cp_window_options, hints, 40);
LENT(cp_component_info, has_backend, 45);
LENT(cp_fact, number, 16);
LENT(cp_message, status, 52);
LENT(cp_param_file, read, 12);
LENT(cp_param_info, source, 48);
LENT(cp_param_problem, text, 8);
LENT(cp_param_source, shadows, 32);
FIXED(cp_event, 48);
FIXED(cp_param_spec, 96);
FIXED(cp_prepared, 32);
FIXED(cp_probe, 200);
FIXED(cp_route, 392);
FIXED(cp_totals, 24);

/* While these hold, components of plugin ABI 1 can be loaded. */
LENT(cp_context, thronged, 40 + CP_JOB_KEY_SIZE);
LENT(cp_services, lend_credit, 96);
FIXED(cp_access, 176);
FIXED(cp_census, 16);
FIXED(cp_component, 64);
FIXED(cp_component_ops, 200);
FIXED(cp_device_ops, 56);
FIXED(cp_endpoint_ops, 72);
FIXED(cp_link, 72);
FIXED(cp_operation, 144);
FIXED(cp_transfer, 200);
FIXED(cp_transport, 208);
FIXED(cp_window_ops, 72);

enum { HANDLER = 3, TAG = 7, FUTURE_BYTES = 24, FILLER = 0x55 };
#define UP_TO(type, field) offsetof(type, field)

static cp_job *job;
static cp_device *device;
static cp_endpoint *endpoint;
static cp_window *window;
static cp_remote *remote;
static uint64_t *word; /* The memory of both the window and the remote. */
static const uint64_t sent = 0x1122334455667788;
static uint64_t received;
static unsigned char *cliff; /* The first byte that cannot be touched. */

static void on_message(const cp_message *message, void *)
{
    CHECK_EQUAL(message->size, sizeof received);
    memcpy(&received, message->payload, sizeof received);
}

static bool has_come(void *arg)
{
    return *(const uint64_t *)arg == sent;
}

/* Passes the status on, and checks that a post that succeeded has had its effect. */
static cp_status awaited(cp_status status, uint64_t *place)
{
    if (status >= 0)
        CHECK_OK(cp_wait_until(device, has_come, place, CP_FOREVER));
    *place = 0;
    return status < 0 ? status : CP_OK;
}

static int gather_alone(const void *mine, void *all, size_t bytes, void *arg)
{
    CHECK(arg == nullptr);
    memcpy(all, mine, bytes);
    return 0;
}

static cp_status init(const void *options)
{
    cp_job *other;
    const cp_status status = cp_init(options, &other);
    return status < 0 ? status : cp_close(other);
}

static cp_status init_with_bootstrap(const void *bootstrap)
{
    return init(&(cp_job_options){CP_STRUCT(cp_job_options), .bootstrap = bootstrap});
}

static cp_status open_device(const void *options)
{
    cp_device *other;
    const cp_status status = cp_device_open(job, options, &other);
    if (status < 0)
        return status;
    CHECK_TEXT(cp_device_name(other), "other");
    CHECK(cp_device_user_context(other) == nullptr);
    return cp_device_close(other);
}

static cp_status post(const void *am)
{
    return awaited(cp_am_post(endpoint, am), &received);
}

static cp_status multicast(const void *am)
{
    return awaited(cp_am_multicast(endpoint, am, (const int[]){0}, 1), &received);
}

static cp_status hint(const void *am)
{
    size_t size;
    return cp_am_size_hint(endpoint, am, &size);
}

static cp_status prepare(const void *am)
{
    cp_prepared prepared;
    const cp_status status = cp_am_prepare(endpoint, am, &prepared);
    return status < 0 ? status : awaited(cp_am_commit(&prepared, sizeof sent), &received);
}

static cp_status post_tagged(const void *tagged)
{
    cp_status status = cp_tag_post(endpoint, tagged);
    if (status >= 0)
        status = cp_tag_receive(endpoint, 0, TAG, &received, sizeof received, nullptr, CP_FOREVER);
    return awaited(status, &received);
}

static cp_status register_region(const void *options)
{
    cp_region *region;
    const cp_status status = cp_region_register(device, &received, sizeof received, options, &region);
    return status < 0 ? status : cp_region_free(region);
}

static cp_status allocate_region(const void *options)
{
    cp_region *region;
    const cp_status status = cp_region_allocate(device, 1, options, &region);
    return status < 0 ? status : cp_region_free(region);
}

static cp_status post_rma(const void *rma)
{
    return awaited(cp_rma_post(rma), word);
}

static cp_status access_window(const void *rma)
{
    CHECK_OK(cp_window_lock_all(window, 0));
    const cp_status status = cp_window_access(window, 0, 0, rma);
    CHECK_OK(cp_window_unlock_all(window));
    return awaited(status, word);
}

static cp_status open_window(const void *options)
{
    cp_window *other;
    const cp_status status = cp_window_open(cp_device_group(device), options, &other);
    if (status < 0)
        return status;
    cp_window_info info = {CP_STRUCT(cp_window_info)};
    CHECK_OK(cp_window_query(other, &info));
    CHECK_EQUAL(info.size, sizeof sent);
    CHECK_EQUAL(info.disp_unit, 1);
    return cp_window_close(other);
}

static cp_status query(void *info)
{
    return cp_window_query(window, info);
}

static cp_status query_member(void *info)
{
    return cp_window_query_member(window, 0, info);
}

/* A structure of `size` bytes that ends at the cliff, so that the library cannot go past it unnoticed. */
static unsigned char *at_cliff(size_t size, int filler)
{
    unsigned char *structure = memset(cliff - size, filler, size);
    memcpy(structure, &size, sizeof size);
    return structure;
}

typedef struct input {
    const char *name;
    cp_status (*call)(const void *structure);
    const void *sample;
    size_t older_size; /* The sample's fields from here on are zero. */
} input;

static void input_may_be_older_or_newer(const void *argument)
{
    const input *taken = argument;
    const size_t size = *(const size_t *)taken->sample;
    const size_t sizes[] = {taken->older_size, size, size + FUTURE_BYTES};
    unsigned char *structure = nullptr;
    CHECK_COMPARE(taken->older_size, <, size);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        structure = at_cliff(sizes[i], 0);
        memcpy(structure + sizeof size, (const size_t *)taken->sample + 1, taken->older_size - sizeof size);
        CHECK_STATUS(taken->call(structure), CP_OK);
    }
    cliff[-1] = 1;
    CHECK_STATUS(taken->call(structure), CP_ERR_UNSUPPORTED);
    CHECK_CONTAINS(cp_last_error(), "this version");
    memset(structure, 0, sizeof size);
    CHECK_STATUS(taken->call(structure), CP_ERR_ARGUMENT);
    CHECK_CONTAINS(cp_last_error(), "struct_size");
}

typedef struct output {
    const char *name;
    cp_status (*call)(void *structure);
    size_t size, older_size;
    size_t size_field; /* The offset of the one that tells the window's size. */
} output;

static void output_may_be_older_or_newer(const void *argument)
{
    const output *filled = argument;
    const size_t sizes[] = {filled->older_size, filled->size, filled->size + FUTURE_BYTES};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        void *structure = at_cliff(sizes[i], FILLER);
        CHECK_STATUS(filled->call(structure), CP_OK);
        const size_t *words = structure;
        CHECK_EQUAL(words[0], sizes[i]);
        CHECK_EQUAL(words[filled->size_field / sizeof *words], sizeof *word);
    }
    CHECK_BYTES(cliff - FUTURE_BYTES, (const char[FUTURE_BYTES]){}, FUTURE_BYTES);
}

static void set_up(void)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char *pages = mmap(nullptr, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages, page, PROT_READ | PROT_WRITE) == 0);
    cliff = pages + page;

    CHECK_OK(cp_init(nullptr, &job));
    CHECK_OK(cp_device_open(job, nullptr, &device));
    endpoint = cp_device_endpoint(device, 0);
    CHECK_OK(cp_am_register(endpoint, HANDLER, on_message, nullptr));

    cp_region *region;
    unsigned char key[CP_KEY_MAX];
    size_t key_size = sizeof key;
    CHECK_OK(cp_region_allocate(device, sizeof *word, nullptr, &region));
    CHECK_OK(cp_region_key(region, key, &key_size));
    CHECK_OK(cp_remote_open(device, key, key_size, &remote));
    word = cp_region_base(region);
    const cp_window_options options = {CP_STRUCT(cp_window_options), .base = word, .size = sizeof *word};
    CHECK_OK(cp_window_open(cp_device_group(device), &options, &window));
}

int main(void)
{
    set_up();
    const cp_am am = {CP_STRUCT(cp_am), .handler = HANDLER, .payload = &sent, .size = sizeof sent};
    const cp_tagged tagged = {CP_STRUCT(cp_tagged), .tag = TAG, .payload = &sent, .size = sizeof sent};
    const cp_rma to_remote = {CP_STRUCT(cp_rma), .remote = remote, .source = &sent, .size = sizeof sent};
    const cp_rma to_window = {CP_STRUCT(cp_rma), .source = &sent, .size = sizeof sent};
    const cp_job_options job_options = {CP_STRUCT(cp_job_options)};
    const cp_bootstrap bootstrap = {CP_STRUCT(cp_bootstrap), .size = 1, .allgather = gather_alone};
    const cp_device_options device_options = {CP_STRUCT(cp_device_options), .name = "other"};
    const cp_region_options region = {CP_STRUCT(cp_region_options)};
    const cp_window_options part = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_ALLOCATE, .size = sizeof sent};
    const input inputs[] = {
        {"cp_init", init, &job_options, UP_TO(cp_job_options, settings)},
        {"cp_init with a bootstrap", init_with_bootstrap, &bootstrap, UP_TO(cp_bootstrap, arg)},
        {"cp_device_open", open_device, &device_options, UP_TO(cp_device_options, user_context)},
        {"cp_am_post", post, &am, UP_TO(cp_am, completion)},
        {"cp_am_multicast", multicast, &am, UP_TO(cp_am, completion)},
        {"cp_am_size_hint", hint, &am, UP_TO(cp_am, completion)},
        {"cp_am_prepare", prepare, &am, UP_TO(cp_am, completion)},
        {"cp_tag_post", post_tagged, &tagged, UP_TO(cp_tagged, completion)},
        {"cp_region_register", register_region, &region, UP_TO(cp_region_options, flags)},
        {"cp_region_allocate", allocate_region, &region, UP_TO(cp_region_options, flags)},
        {"cp_rma_post", post_rma, &to_remote, UP_TO(cp_rma, blocks)},
        {"cp_window_access", access_window, &to_window, UP_TO(cp_rma, blocks)},
        {"cp_window_open", open_window, &part, UP_TO(cp_window_options, disp_unit)},
    };
    const output outputs[] = {
        {"cp_window_query", query, sizeof(cp_window_info), UP_TO(cp_window_info, disp_unit),
         offsetof(cp_window_info, size)},
        {"cp_window_query_member", query_member, sizeof(cp_member_info), UP_TO(cp_member_info, disp_unit),
         offsetof(cp_member_info, size)},
    };
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        tap_case_with(input_may_be_older_or_newer, &inputs[i], "%s reads an older or newer structure", inputs[i].name);
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        tap_case_with(output_may_be_older_or_newer, &outputs[i], "%s fills an older or newer one", outputs[i].name);
    CHECK_OK(cp_close(job));
    return tap_done();
}
