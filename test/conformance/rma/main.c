/* Regions, one-sided operations and groups. Usage: one_sided [groups | runs] */
#include "cases.h"

#include <stdio.h>
#include <string.h>

stage now_playing;

void play(const char *name, void (*body)(void), bool on_each_kind)
{
    static const char *const kinds[] = {[REGISTERED] = ", registered", [ALLOCATED] = ", allocated"};
    for (memory_kind kind = REGISTERED; kind <= (on_each_kind ? ALLOCATED : REGISTERED); kind++) {
        char full_name[160];
        snprintf(full_name, sizeof full_name, "%s%s, %s", name, on_each_kind ? kinds[kind] : "", now_playing.name);
        now_playing.kind = kind;
        tap_case(full_name, body);
    }
}

static void on_any_device(void)
{
    region_cases();
    way_cases();
    transfer_cases();
    atomic_cases();
    ordering_cases();
    completion_cases();
    error_cases();
    model_cases();
    ONCE(close_completes_unflushed_operations);
    if (here.device)
        close_device();
}

static void with_defaults(void)
{
    now_playing = (stage){.name = "defaults", .large = 520 * KIB};
    open_connected_device(nullptr);
    group_cases();
    thread_cases();
    on_any_device();
}

static void with_every_setting_changed(void)
{
    int64_t number;
    const cp_params *params = cp_job_params(here.job);
    const bool has_mocknet = cp_params_get_number(params, "mocknet_small_frames", &number) == CP_OK;
    CHECK_OK(cp_params_get_number(params, "rma_mode", &number));
    now_playing = (stage){.name = "smallest queues", .large = 6 * KIB};
    here.device_flags = CP_DEVICE_SINGLE_THREADED;
    open_connected_device(SETTINGS(SMALLEST_QUEUES, "rendezvous_min=5K", "bind_hostmem=false", "use_reg_cache=true",
                                   "reg_cache_max=10K", number ? "rma_mode=emulated" : "rma_mode=native",
                                   has_mocknet && here.rank == 1 ? "mocknet_small_frames=true" : nullptr));
    on_any_device();
}

int main(int argc, char **argv)
{
    fixture_join(1);
    if (argc == 2) {
        now_playing.name = "alone";
        open_device(nullptr);
        (strcmp(argv[1], "groups") == 0 ? group_cases : run_cases)();
    } else {
        with_defaults();
        with_every_setting_changed();
    }
    return fixture_leave();
}
