/* A call that breaks its contract is refused with a cause, and has no effect. Attributes read back as they were set. */
#include "fixture.h"

#include <limits.h>
#include <string.h>

#define CHECK_REFUSED(call, cause)                                                                                     \
    do {                                                                                                               \
        CHECK_STATUS(call, CP_ERR_ARGUMENT);                                                                           \
        CHECK_CONTAINS(cp_last_error(), cause);                                                                        \
    } while (0)
#define POST(...) cp_am_post(here.endpoint, &(cp_am){CP_STRUCT(cp_am), __VA_ARGS__})

static void bad_sends(void)
{
    open_device(nullptr);
    uint64_t handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, 0, count_message, &handled));
    CHECK_OK(cp_am_send(here.endpoint, here.next, 0, nullptr, 0, CP_MORE)); /* So that any fast path is open. */

    CHECK_REFUSED(cp_am_send(here.endpoint, -1, 0, nullptr, 0, 0), "-1");
    CHECK_REFUSED(cp_am_send(here.endpoint, here.ranks, 0, nullptr, 0, 0), "rank");
    CHECK_REFUSED(cp_am_send(here.endpoint, INT_MAX, 0, nullptr, 0, 0), "2147483647");
    CHECK_REFUSED(cp_am_send(here.endpoint, here.next, 65536, nullptr, 0, 0), "65536");
    CHECK_REFUSED(cp_am_send(here.endpoint, here.next, 0, nullptr, 8, CP_MORE), "payload");
    CHECK_REFUSED(cp_am_send(here.endpoint, here.next, 0, "", SIZE_MAX, 0), "");
    CHECK_REFUSED(cp_am_send(here.endpoint, here.next, 0, nullptr, 0, 1U << 30U), "flag");
    CHECK_REFUSED(cp_am_send(nullptr, here.next, 0, nullptr, 0, 0), "");

    CHECK_REFUSED(POST(.endpoint = -1), "endpoint");
    CHECK_REFUSED(POST(.endpoint = CP_ENDPOINTS_MAX), "endpoint");
    CHECK_REFUSED(POST(.header = sample_bytes(0), .header_size = CP_HEADER_MAX + 1), "header");
    CHECK_REFUSED(POST(.header_size = 1), "header");
    CHECK_REFUSED(cp_am_post(here.endpoint, &(cp_am){}), "struct_size");
    CHECK_REFUSED(cp_am_post(here.endpoint, nullptr), "");
    cp_completion *foreign;
    CHECK_OK(cp_counter_create(here.aside, &foreign));
    CHECK_REFUSED(POST(.completion = foreign), "device");
    CHECK_OK(cp_completion_destroy(foreign));
    close_device();
    CHECK_EQUAL(handled, 1);
}

static void priorities_stop_at_num_priorities(void)
{
    static const char *const settings[] = {"num_priorities=1", "num_priorities=2", "num_priorities=4"};
    for (unsigned index = 0; index < LENGTH(settings); index++) {
        open_device(SETTINGS(settings[index]));
        const unsigned priorities = 1U << index;
        uint64_t handled = 0;
        CHECK_OK(cp_am_register(here.endpoint, 0, count_message, &handled));
        for (unsigned priority = 0; priority < priorities; priority++)
            CHECK_OK(POST(.rank = here.next, .priority = priority));
        CHECK_REFUSED(POST(.rank = here.next, .priority = priorities), "priorit");
        close_device();
        CHECK_EQUAL(handled, priorities);
    }
}

static void bad_endpoints_and_handlers(void)
{
    open_device(SETTINGS("alloc_default_endpoint=false"));
    CHECK(!cp_device_endpoint(here.device, 0));
    CHECK(!cp_device_endpoint(here.device, -1));
    CHECK(!cp_device_endpoint(here.device, CP_ENDPOINTS_MAX));
    cp_endpoint *endpoint;
    cp_endpoint *again;
    CHECK_REFUSED(cp_endpoint_open(here.device, -1, &endpoint), "-1");
    CHECK_REFUSED(cp_endpoint_open(here.device, CP_ENDPOINTS_MAX, &endpoint), "255");
    CHECK_OK(cp_endpoint_open(here.device, 0, &endpoint));
    CHECK_COMPARE(cp_endpoint_open(here.device, 0, &again), <, 0);
    CHECK(cp_device_endpoint(here.device, 0) == endpoint);
    CHECK_REFUSED(cp_am_register(endpoint, 65536, count_message, nullptr), "65536");
    CHECK_REFUSED(cp_am_register(nullptr, 0, count_message, nullptr), "");
    close_device();
}

static void bad_completions(void)
{
    open_device(nullptr);
    cp_completion *counter;
    cp_completion *queue;
    cp_event event;
    CHECK_REFUSED(cp_callback_create(here.device, nullptr, nullptr, &counter), "");
    CHECK_OK(cp_counter_create(here.device, &counter));
    CHECK_OK(cp_queue_create(here.device, &queue));
    CHECK_REFUSED(cp_counter_add(queue, 1), "counter");
    CHECK_REFUSED(cp_counter_wait(queue, 1, 0), "counter");
    CHECK_REFUSED(cp_queue_pop(counter, &event), "queue");
    CHECK_REFUSED(cp_queue_wait(counter, &event, 0), "queue");
    CHECK_REFUSED(cp_wait_until(here.device, nullptr, nullptr, 0), "");
    close_device();
}

static void bad_collectives(void)
{
    open_device(nullptr);
    double value = 0;
    CHECK_REFUSED(cp_broadcast(here.device, &value, sizeof value, -1), "-1");
    CHECK_REFUSED(cp_broadcast(here.device, &value, sizeof value, here.ranks), "");
    CHECK_REFUSED(cp_broadcast(here.device, nullptr, 1, 0), "");
    CHECK_REFUSED(cp_allgather(here.device, &value, nullptr, sizeof value), "");
    CHECK_REFUSED(cp_allgather(here.device, &value, &value, SIZE_MAX / 2 + 2), "");
    CHECK_REFUSED(cp_allreduce(here.device, &value, &value, 1, CP_DOUBLE, CP_XOR), "integer");
    CHECK_REFUSED(cp_allreduce(here.device, &value, &value, 1, (cp_type)99, CP_SUM), "99");
    CHECK_REFUSED(cp_allreduce(here.device, &value, &value, 1, CP_DOUBLE, (cp_op)99), "99");
    CHECK_REFUSED(cp_allreduce(here.device, &value, &value, SIZE_MAX / 4, CP_DOUBLE, CP_SUM), "");
    CHECK_STATUS(cp_barrier(here.device), CP_OK);
    close_device();
}

static void bad_queries(void)
{
    uint64_t value;
    cp_route route;
    CHECK_REFUSED(cp_device_stat(here.aside, "no_such_counter", &value), "no_such_counter");
    CHECK_REFUSED(cp_peer_status(here.aside, here.ranks), "rank");
    CHECK_REFUSED((cp_status)cp_device_routes(here.aside, 0, here.ranks, &route, 1), "rank");
    CHECK_COMPARE(cp_device_routes(here.aside, 0, 1, nullptr, 0), >=, 1);
}

static void check_open_fails(const char *on_rank_zero, const char *elsewhere, const char *cause)
{
    const cp_device_options options = {CP_STRUCT(cp_device_options),
                                       .settings = SETTINGS(here.rank == 0 ? on_rank_zero : elsewhere)};
    cp_device *device;
    CHECK_STATUS(cp_device_open(here.job, &options, &device), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), cause);
}

static void a_bad_setting_on_one_rank_fails_the_device_on_all(void)
{
    check_open_fails("eager_max=63", "eager_max=63", "eager_max");
    check_open_fails("eager_max=many", "eager_max=1K", "eager_max");
    check_open_fails("credit_initial=1K", "credit_initial=2K", "credit_initial");
    open_connected_device(nullptr);
    close_device();
}

static void compare_statistic(const char *name, uint64_t value, void *visited)
{
    CHECK_EQUAL(value, statistic(name));
    ++*(int *)visited;
}

static void attributes_read_back(void)
{
    char name[] = "label";
    const cp_device_options options = {CP_STRUCT(cp_device_options), .name = name, .user_context = name,
                                       .settings = SETTINGS("eager_max=2k")};
    uint64_t earlier_uid = cp_device_uid(here.aside);
    for (int round = 0; round < 2; round++) {
        name[0] = 'l';
        CHECK_OK(cp_device_open(here.job, &options, &here.device));
        name[0] = 't';
        CHECK_TEXT(cp_device_name(here.device), "label");
        CHECK(cp_device_user_context(here.device) == name);
        CHECK_COMPARE(cp_device_uid(here.device), !=, earlier_uid);
        earlier_uid = cp_device_uid(here.device);
        CHECK_EQUAL(parameter("eager_max"), 2 * KIB);
        int visited = 0;
        CHECK_OK(cp_device_stats(here.device, compare_statistic, &visited));
        CHECK_COMPARE(visited, >, 0);
        close_device();
    }
    open_device(nullptr);
    CHECK_COMPARE(parameter("eager_max"), !=, 2 * KIB);
    close_device();
}

int main(void)
{
    fixture_join(2);
    CASE(bad_sends);
    TAP_CASE(priorities_stop_at_num_priorities);
    TAP_CASE(bad_endpoints_and_handlers);
    TAP_CASE(bad_completions);
    TAP_CASE(bad_collectives);
    TAP_CASE(bad_queries);
    TAP_CASE(a_bad_setting_on_one_rank_fails_the_device_on_all);
    TAP_CASE(attributes_read_back);
    return fixture_leave();
}
