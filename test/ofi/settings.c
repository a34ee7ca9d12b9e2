/* Each parameter reaches the provider, and each demand of a provider is met. Two ranks on tcp; rank 0 sends. */
#include "../conformance/fixture.h"
#include "spy.h"

#include <pthread.h>
#include <rdma/fabric.h>
#include <string.h>

enum { DATA, BURST };

static uint64_t handled;

static void on_data(const cp_message *message, void *count)
{
    CHECK_BYTES(message->payload, sample_bytes(0), message->size);
    count_message(message, count);
}

static void start(const char *const *settings)
{
    open_connected_device(settings);
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, on_data, &handled));
}

static void send_every_size(void)
{
    uint64_t sent = 0;
    for (size_t size = 1; size <= MIB; size *= 2)
        for (int count = 0; count < 4; count++, sent++)
            CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, sample_bytes(0), size, 0));
    await_count(&handled, sent);
}

static const char *text_of(const char *name)
{
    const cp_param_info *info = cp_params_find(cp_device_params(here.device), name);
    CHECK(info);
    return info->value;
}

static size_t count_receives_posted(const char *const *settings)
{
    const size_t before = spy.receives_posted;
    open_device(settings);
    const size_t posted = spy.receives_posted - before;
    CHECK_EQUAL(parameter("net_max_recvs"), posted);
    CHECK_OK(cp_am_register(here.endpoint, DATA, on_data, &handled));
    handled = 0;
    send_every_size();
    close_device();
    return posted;
}

static void net_max_recvs_buffers_are_posted(void)
{
    CHECK_EQUAL(count_receives_posted(SETTINGS("net_max_recvs=1")), 1);
    CHECK_EQUAL(count_receives_posted(SETTINGS("net_max_recvs=40")), 40);
    CHECK_EQUAL(count_receives_posted(SETTINGS("net_max_recvs=40", "net_max_cqes=6")), 3);
}

/* Sends complete only in progress, so a sender that makes none has them all in flight. */
static uint64_t peak_of_a_burst(const char *counter, const char *const *settings)
{
    start(settings);
    uint64_t received = 0;
    CHECK_OK(cp_am_register(here.endpoint, BURST, count_message, &received));
    const uint64_t sent = here.rank == 0 ? send_until_refused(1, BURST, 200) : 0;
    const uint64_t peak = here.rank == 0 ? statistic(counter) : 0;
    meet_aside();
    send_every_size();
    close_device();
    CHECK_EQUAL(sum_aside(received), sum_aside(sent));
    return sum_aside(peak);
}

static void net_max_cqes_sizes_the_queue_and_bounds_requests(void)
{
    CHECK_COMPARE(peak_of_a_burst("ofi_requests_peak", SETTINGS("net_max_cqes=4")), <=, 2);
    CHECK_EQUAL(spy.queue_size, 4);
    CHECK_COMPARE(peak_of_a_burst("ofi_requests_peak", SETTINGS("net_max_cqes=500")), >, 4);
    CHECK_EQUAL(spy.queue_size, 500);
}

static void net_max_sends_and_its_reserved_share_bound_the_sends(void)
{
    const char *const counter = "frames_in_flight_peak";
    const uint64_t few = peak_of_a_burst(counter, SETTINGS("net_max_sends=2"));
    const uint64_t unreserved = peak_of_a_burst(counter, SETTINGS("net_max_sends=64", "net_send_reserved_pct=0.75"));
    const uint64_t many = peak_of_a_burst(counter, SETTINGS("net_max_sends=64", "net_send_reserved_pct=0"));
    CHECK_COMPARE(few, <=, 2);
    CHECK_COMPARE(few, <, unreserved);
    CHECK_COMPARE(unreserved, <, many);
}

static void large_payloads_bypass_frames(void)
{
    start(nullptr);
    CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, sample_bytes(0), 4 * MIB, 0));
    await_count(&handled, 1);
    CHECK_EQUAL(statistic("ofi_transfer_bytes"), 4 * MIB);
    close_device();
}

static void local_buffers_are_registered_and_bound_on_demand(void)
{
    spy.extra_mr_modes = FI_MR_LOCAL | FI_MR_ENDPOINT;
    start(nullptr);
    send_every_size();
    CHECK_EQUAL(spy.regions_enabled, statistic("ofi_registrations"));
    close_device();
    spy.extra_mr_modes = 0;
    CHECK_COMPARE(spy.descriptors_checked, >, 100);
}

static void ofi_strict_modes_registers_and_never_injects(void)
{
    uint64_t registrations[2];
    for (int strict = 0; strict < 2; strict++) {
        start(SETTINGS(strict ? "ofi_strict_modes=true" : "ofi_strict_modes=false"));
        CHECK_EQUAL(statistic("ofi_injected") == 0, strict);
        registrations[strict] = statistic("ofi_registrations");
        close_device();
    }
    CHECK_COMPARE(registrations[true], >, registrations[false]);
}

static int score_as(const char *alias)
{
    spy.alias = alias;
    cp_device *device;
    CHECK_OK(cp_device_open(here.job, nullptr, &device));
    spy.alias = nullptr;
    cp_route route;
    CHECK_COMPARE(cp_device_routes(device, 0, 1, &route, 1), >=, 1);
    CHECK_CONTAINS(route.detail, alias);
    CHECK_OK(cp_device_close(device));
    return route.score;
}

static void the_score_follows_the_provider(void)
{
    CHECK_EQUAL(score_as("tcp"), 25);
    CHECK_COMPARE(score_as("unheard_of"), <, 25);
}

/* ---- ofi_lock_mode: one thread stays inside a call, while another polls a second device. ---- */

static spy_call held_call;
static thread_local bool holds;
static atomic_bool holding, polled_meanwhile;
static atomic_bool finished;
static int64_t hold_time;

static void hold_or_notice(spy_call call)
{
    if (!holds) {
        if (holding)
            polled_meanwhile = true;
        return;
    }
    if (call != held_call)
        return;
    holds = false;
    holding = true;
    for (const int64_t began = now(); !polled_meanwhile && now() - began < hold_time;)
        pause_for(MILLISECOND);
    holding = false;
}

static void *poll_until_finished(void *device)
{
    while (!finished) {
        CHECK_COMPARE(cp_progress(device), >=, 0);
        pause_for(MILLISECOND);
    }
    return nullptr;
}

static void check_exclusion(const char *setting, spy_call call, bool excludes)
{
    cp_device *other = open_checked_device(here.job, 0, SETTINGS("ofi_lock_mode=poll"));
    start(SETTINGS(setting));
    held_call = call;
    hold_time = excludes ? 30 * MILLISECOND : PATIENCE;
    polled_meanwhile = finished = false;
    holds = true;
    spy.on_call = hold_or_notice;
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, nullptr, poll_until_finished, other), 0);
    CHECK_OK(cp_am_send(here.endpoint, here.next, DATA, sample_bytes(0), MIB, 0));
    await_count(&handled, 1);
    finished = true;
    CHECK_EQUAL(pthread_join(thread, nullptr), 0);
    spy.on_call = nullptr;
    CHECK(!holds);
    CHECK_EQUAL(polled_meanwhile, !excludes);
    close_device();
    CHECK_OK(cp_device_close(other));
}

static void ofi_lock_mode_keeps_devices_apart(void)
{
    static const char *const settings[SPY_CALLS] = {"ofi_lock_mode=send", "ofi_lock_mode=recv", "ofi_lock_mode=poll",
                                                    "ofi_lock_mode=mr"};
    for (spy_call call = 0; call < SPY_CALLS; call++) {
        check_exclusion(settings[call], call, true);
        check_exclusion(settings[(call + 1) % SPY_CALLS], call, false);
    }
}

static void an_unsafe_provider_gets_every_lock(void)
{
    open_device(nullptr);
    CHECK_EQUAL(strcmp(text_of("ofi_lock_mode"), "none"), 0);
    close_device();
    spy.thread_unsafe = true;
    open_device(nullptr);
    CHECK_EQUAL(strcmp(text_of("ofi_lock_mode"), "all"), 0);
    close_device();
    check_exclusion("ofi_lock_mode=none", SPY_SEND, true);
    spy.thread_unsafe = false;
}

static void check_lock_scope(const char *setting, const char *effective)
{
    start(SETTINGS(setting));
    CHECK_EQUAL(strcmp(text_of("ibv_td_strategy"), effective), 0);
    CHECK_EQUAL(spy.provider_locks, strcmp(effective, "none") == 0);
    send_every_size();
    close_device();
}

static void ibv_td_strategy_decides_whether_the_provider_locks(void)
{
    check_lock_scope("ibv_td_strategy=none", "none");
    check_lock_scope("ibv_td_strategy=all_qp", "all_qp");
    check_lock_scope("ibv_td_strategy=per_qp", "all_qp");
    spy.thread_unsafe = true;
    check_lock_scope("ibv_td_strategy=none", "all_qp");
    spy.thread_unsafe = false;
}

/* ---- Refusals ---- */

static void a_rank_that_computes_is_not_dead(void)
{
    open_device(SETTINGS("peer_timeout=100ms"));
    handled = 0;
    CHECK_OK(cp_am_register(here.endpoint, DATA, on_data, &handled));
    if (here.rank == 1)
        pause_for(2600 * MILLISECOND); /* Longer than a refused link is ever given. */
    send_every_size();
    CHECK_COMPARE(sum_aside(statistic("ofi_refused")), >, 0);
    close_device();
}

static void endless_refusal_fails_the_peer_on_both_sides(void)
{
    start(SETTINGS("peer_timeout=100ms"));
    spy.refuses_sends = here.rank == 0;
    if (here.rank == 0)
        CHECK_OK(cp_am_send(here.endpoint, 1, DATA, nullptr, 0, 0));
    CHECK_STATUS(cp_wait_until(here.device, never, nullptr, PATIENCE), CP_ERR_PEER);
    CHECK_CONTAINS(cp_last_error(), here.rank == 0 ? "refused to send" : "closed the link");
    spy.refuses_sends = false;
    meet_aside();
    CHECK_STATUS(cp_device_close(here.device), CP_ERR_PEER);
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(net_max_recvs_buffers_are_posted);
    TAP_CASE(net_max_cqes_sizes_the_queue_and_bounds_requests);
    TAP_CASE(net_max_sends_and_its_reserved_share_bound_the_sends);
    TAP_CASE(large_payloads_bypass_frames);
    TAP_CASE(local_buffers_are_registered_and_bound_on_demand);
    TAP_CASE(ofi_strict_modes_registers_and_never_injects);
    TAP_CASE(the_score_follows_the_provider);
    TAP_CASE(ofi_lock_mode_keeps_devices_apart);
    TAP_CASE(an_unsafe_provider_gets_every_lock);
    TAP_CASE(ibv_td_strategy_decides_whether_the_provider_locks);
    TAP_CASE(a_rank_that_computes_is_not_dead);
    TAP_CASE(endless_refusal_fails_the_peer_on_both_sides);
    return fixture_leave();
}
