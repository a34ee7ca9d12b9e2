/* All ranks flood all ranks, with handlers that reply, and nothing is lost or stuck however small the queues are. */
#include "traffic.h"

enum { MESSAGES_IN_ALL = 8000 };

static parcel small_request(uint64_t sequence, tap_generator *generator)
{
    parcel request = mixed_parcel(sequence, generator);
    request.size %= 200;
    request.answered = true;
    return request;
}

static parcel any_request(uint64_t sequence, tap_generator *generator)
{
    parcel request = mixed_parcel(sequence, generator);
    request.size %= 40 * KIB;
    request.answered = true;
    return request;
}

static void flood(parcel_fn *describe, const char *const *settings)
{
    open_device(settings);
    traffic_start(describe);
    traffic_scatter(MESSAGES_IN_ALL / (unsigned)here.ranks);
    traffic_finish();
    CHECK_EQUAL(sum_aside(statistic("messages_handled")), sum_aside(statistic("messages_sent")));
    CHECK_EQUAL(statistic("messages_dropped"), 0);
    close_device();
}

static void on_the_default_queues(void)
{
    flood(any_request, nullptr);
}

static void small_messages_on_the_smallest_queues(void)
{
    flood(small_request, SETTINGS(SMALLEST_QUEUES));
}

static void any_messages_on_the_smallest_queues(void)
{
    flood(any_request, SETTINGS(SMALLEST_QUEUES));
}

static void replies_larger_than_any_queue(void)
{
    flood(any_request, SETTINGS(SMALLEST_QUEUES, "eager_max=64K", "shm_slot_size=1K"));
}

static void ample_credit_on_the_smallest_links(void)
{
    flood(any_request, SETTINGS(SMALLEST_QUEUES, "credit_initial=64M", "backlog_max=1M"));
}

static void sleeping_at_every_chance(void)
{
    flood(small_request, SETTINGS(SMALLEST_QUEUES, "wait_spin=0", "wait_yield=0"));
}

int main(void)
{
    fixture_join(1);
    TAP_CASE(on_the_default_queues);
    CASE(small_messages_on_the_smallest_queues);
    TAP_CASE(any_messages_on_the_smallest_queues);
    TAP_CASE(replies_larger_than_any_queue);
    TAP_CASE(ample_credit_on_the_smallest_links);
    TAP_CASE(sleeping_at_every_chance);
    return fixture_leave();
}
