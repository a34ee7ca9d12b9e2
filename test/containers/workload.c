#include "workload.h"

#include <commparams/window.h>

#include <stdlib.h>
#include <string.h>

enum { HANDLER = 1, SIZE_MAX_SENT = 1 << 20, VARIANTS = 4093 };

#define PATIENCE INT64_C(40000000000)

static unsigned char pattern[SIZE_MAX_SENT + VARIANTS];
static uint64_t salt;

static const unsigned char *bytes_of(int source, size_t size)
{
    return pattern + ((size_t)source * 131 + size) % VARIANTS;
}

static void receive(const cp_message *message, void *arg)
{
    workload *self = arg;
    CHECK_EQUAL(message->header_size, sizeof salt);
    CHECK_BYTES(message->header, &salt, sizeof salt);
    CHECK_BYTES(message->payload, bytes_of(message->source, message->size), message->size);
    self->received++;
}

static void check_routes(const workload *self, const char *wanted)
{
    for (int rank = 0; wanted && rank < self->ranks; rank++) {
        cp_route route;
        CHECK_COMPARE(cp_device_routes(self->device, self->rank, rank, &route, 1), >=, 1);
        CHECK_TEXT(route.component, rank == self->rank ? "self" : wanted);
    }
}

void workload_start(workload *self, const cp_job *job, cp_device *device)
{
    if (!salt) {
        const char *text = getenv("WORKLOAD_SALT");
        salt = text ? strtoull(text, nullptr, 10) : 1;
        tap_generator generator = tap_generator_for(salt);
        tap_random_fill(&generator, pattern, sizeof pattern);
    }
    *self = (workload){.device = device, .rank = cp_rank(job), .ranks = cp_size(job)};
    check_routes(self, getenv("ROUTE"));
    CHECK_OK(cp_counter_create(device, &self->sends));
    CHECK_OK(cp_am_register(cp_device_endpoint(device, 0), HANDLER, receive, self));
}

void workload_post(workload *self, size_t size)
{
    CHECK_COMPARE(size, <=, SIZE_MAX_SENT);
    cp_am am = {CP_STRUCT(cp_am), .handler = HANDLER,         .flags = CP_SIGNAL,
                .header = &salt,  .header_size = sizeof salt, .payload = bytes_of(self->rank, size),
                .size = size,     .completion = self->sends};
    for (am.rank = 0; am.rank < self->ranks; am.rank++)
        if (am.rank != self->rank)
            CHECK_OK(cp_am_post(cp_device_endpoint(self->device, 0), &am));
    self->sent++;
}

static uint64_t expected(const workload *self)
{
    return self->sent * (uint64_t)(self->ranks - 1);
}

static bool has_received_all(void *arg)
{
    const workload *self = arg;
    return self->received >= expected(self);
}

void workload_finish(workload *self)
{
    CHECK_OK(cp_counter_wait(self->sends, expected(self), PATIENCE));
    CHECK_OK(cp_wait_until(self->device, has_received_all, self, PATIENCE));
    CHECK_EQUAL(self->received, expected(self));
    CHECK_OK(cp_barrier(self->device));
}

void workload_exchange(workload *self)
{
    for (size_t size = 4; size <= SIZE_MAX_SENT; size *= 8)
        workload_post(self, size);
    workload_finish(self);
}

cp_status workload_window(const workload *self, size_t size)
{
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_ALLOCATE, .size = size};
    cp_window *window;
    const cp_status status = cp_window_open(cp_device_group(self->device), &options, &window);
    if (status < 0)
        return status;
    cp_window_info info = {CP_STRUCT(cp_window_info)};
    CHECK_OK(cp_window_query(window, &info));
    memset(info.base, 1, size);
    const size_t part = size < SIZE_MAX_SENT ? size : SIZE_MAX_SENT;
    CHECK_OK(cp_window_fence(window, 0));
    CHECK_OK(cp_window_put(window, (self->rank + 1) % self->ranks, 0, bytes_of(self->rank, part), part));
    CHECK_OK(cp_window_fence(window, CP_NO_SUCCEED));
    CHECK_BYTES(info.base, bytes_of((self->rank + self->ranks - 1) % self->ranks, part), part);
    CHECK_OK(cp_window_close(window));
    return CP_OK;
}
