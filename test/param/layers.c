/* Precedence, locks, unknown and inactive names, devices, and agreement between ranks. */
#include "fixture.h"
#include "param/registry.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, nullptr})

enum { STEPS = 13 };

/* Step i sets demo_count to i + 1. The calls come in the opposite order to their precedence. */
static void take_steps(unsigned steps)
{
    static const char *const files[STEPS] = {[1] = SYSTEM_FILE, [2] = USER_FILE, [3] = "a.conf",      [4] = "b.conf",
                                             [5] = "c.conf",    [6] = "d.conf",  [12] = OVERRIDE_FILE};
    reset();
    for (int step = 0; step < STEPS; step++)
        if (files[step])
            write_file(files[step], "%sdemo_count = %d\n", steps >> step & 1 ? "" : "#", step + 1);
    setenv("COMMPARAMS_FILES", "a.conf::b.conf", 1);
    CHECK_OK(cp_params_export_file("c.conf"));
    if (steps >> 11 & 1)
        CHECK_OK(cp_params_set(params, "demo_count", "12"));
    char program[] = "program", option[] = "--commparams=demo_count=11", *argv[] = {program, option, nullptr};
    CHECK_OK(cp_params_parse_arguments(params, &(int){steps >> 10 & 1 ? 2 : 1}, argv));
    if (steps >> 9 & 1)
        CHECK_OK(cp_params_export_setting("demo_count=10"));
    if (steps >> 8 & 1)
        setenv("COMMPARAMS_DEMO_COUNT", "9", 1);
    if (steps >> 7 & 1)
        setenv("OLD_DEMO_COUNT", "8", 1);
    CHECK_OK(cp_params_load_file(params, "d.conf"));
    CHECK_OK(cp_params_load(params));
    if (steps & 1)
        CHECK_OK(cp_params_set_default(params, "demo_count", "1"));
    CHECK_OK(cp_params_check(params));
}

static void any_mix_of_layers_gives_the_whole_chain_in_order(void)
{
    tap_generator generator = tap_generator_for(0);
    for (int round = 0; round < 200; round++) {
        const unsigned steps = round ? (unsigned)tap_random(&generator) : ~0U;
        take_steps(steps);
        const cp_param_source *source = info_of("demo_count")->source;
        CHECK_EQUAL(cp_param_number(params, "demo_count"), strtol(source->value, nullptr, 10));
        for (int step = STEPS; step--;) {
            if (steps >> step & 1) {
                CHECK_EQUAL(strtol(source->value, nullptr, 10), step + 1);
                source = source->shadows;
            }
        }
        CHECK_TEXT(source->origin, "default");
        CHECK(!source->shadows);
    }
}

static void a_lock_holds_and_is_told_once(void)
{
    take_steps(~0U);
    CHECK_EQUAL(cp_param_number(params, "demo_count"), 13);
    const char *told = strstr(problems(CP_PROBLEM_WARNING), "the API: demo_count = \"12\" is ignored");
    CHECK(told);
    CHECK_TEXT(strchr(told, ';'), "; the administrator locked it to \"13\" at " OVERRIDE_FILE ":1\n");
    cp_params *device;
    CHECK_OK(cp_params_for_device(params, SETTINGS("demo_count=99"), &device));
    CHECK_EQUAL(cp_param_number(device, "demo_count"), 13);
    CHECK(!cp_params_problem(device, 0));
    cp_params_destroy(device);

    reset();
    write_file(OVERRIDE_FILE, "demo_size = 1M\n");
    setenv("COMMPARAMS_DEMO_SIZE", "1024k", 1);
    CHECK_OK(load());
    CHECK(!cp_params_problem(params, 0));
    CHECK_OK(cp_params_for_device(params, SETTINGS("demo_size=2M"), &device));
    CHECK_CONTAINS(cp_params_problem(device, 0)->text, "locked");
    cp_params_destroy(device);
}

static void a_broken_override_file_stops_the_job(void)
{
    reset();
    CHECK(!symlink("commparams-override.conf", OVERRIDE_FILE));
    CHECK_STATUS(load(), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), OVERRIDE_FILE);
}

static void the_users_file_is_under_home_and_never_relative(void)
{
    char folder[PATH_MAX];
    reset();
    CHECK(getcwd(folder, sizeof folder));
    mkdir(".config", 0700);
    mkdir(".config/commparams", 0700);
    write_file(".config/" USER_FILE, "demo_count = 1\n");
    write_file(USER_FILE, "demo_count = 2\n");
    setenv("XDG_CONFIG_HOME", ".", 1);
    setenv("HOME", folder, 1);
    CHECK_OK(load());
    CHECK_TEXT(info_of("demo_count")->value, "1");
    setenv("HOME", ".", 1);
    CHECK_OK(load());
    CHECK_TEXT(info_of("demo_count")->value, "7");
}

static void unknown_names_warn_in_every_layer_and_strict_refuses_them(void)
{
    reset();
    write_file(SYSTEM_FILE, "\npeer_timeuot = 1s\n");
    setenv("COMMPARAMS_DEMO_SIZ", "1", 1);
    setenv("commparams_folder", "a script's own", 1);
    CHECK_OK(cp_params_export_setting("latency=1"));
    CHECK_OK(load());
    CHECK_TEXT(problems(CP_PROBLEM_WARNING), SYSTEM_FILE
               ":2: unknown parameter \"peer_timeuot\"; the nearest valid name is peer_timeout\n"
               "environment variable COMMPARAMS_DEMO_SIZ: unknown parameter \"demo_siz\"; the nearest valid name is "
               "demo_size\n"
               "argument --param latency: unknown parameter \"latency\"; the nearest valid name is demo_latency\n");
    CHECK_OK(cp_params_set(params, "strict", "yes"));
    CHECK_STATUS(cp_params_check(params), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "peer_timeuot");
}

static void a_module_systems_variables_are_not_typos(void)
{
    reset();
    setenv("COMMPARAMS_ROOT", "/opt/commparams", 1);
    setenv("COMMPARAMS_STRICT", "on", 1);
    CHECK_OK(load());
    CHECK_STATUS(read_text("strict = on\nroot = /opt\n"), CP_ERR_PARAMETER);
    setenv("COMMPARAMS_FILE", "site.conf", 1);
    CHECK_STATUS(load(), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "the nearest valid name is the environment variable COMMPARAMS_FILES");
}

static void what_a_script_leaves_in_a_string_is_told(void)
{
    reset();
    setenv("COMMPARAMS_DEMO_TEXT", "tcp\r", 1);
    setenv("COMMPARAMS_DEMO_SIZE", "'1k'\r", 1);
    CHECK_OK(cp_params_export_setting("demo_paths='/a'"));
    CHECK_OK(load());
    CHECK_TEXT(problems(CP_PROBLEM_WARNING),
               "environment variable COMMPARAMS_DEMO_TEXT: demo_text = \"tcp\\r\" keeps its carriage return as part of "
               "the value\n"
               "argument --param demo_paths: demo_paths = \"'/a'\" keeps its quotes as part of the value\n");
}

static void names_of_absent_components_are_inactive_but_their_typos_are_not(void)
{
    reset();
    CHECK_OK(read_text("strict = on\nshm_ring_size = 1M\nofi_provider = tcp\ntls_host = rc\nCMI_VMI_CLUSTER = 2\n"));
    CHECK(!cp_params_problem(params, 0));
    CHECK_TEXT(cp_params_absent_setting(params, 1)->name, "ofi_provider");
    CHECK(!cp_params_find(params, "ofi_provider"));
    CHECK_CONTAINS(cp_last_error(), "inactive");
    CHECK(!cp_params_find(params, "ucx"));
    CHECK_CONTAINS(cp_last_error(), "the component ucx is not loaded");
    CHECK_OK(read_text("ofi_provder = tcp\n"));
    CHECK_CONTAINS(problems(CP_PROBLEM_WARNING), "the nearest valid name is ofi_provider");
}

static void deactivated_owners_cause_no_complaint(void)
{
    reset();
    CHECK_STATUS(read_text("strict = on\nacme_depth = 3\ndemo_size = junk\n"), CP_ERR_PARAMETER);
    CHECK_OK(cp_params_deactivate(params, "acme", "it did not load"));
    CHECK_OK(cp_params_deactivate(params, "demo", "excluded"));
    CHECK_OK(cp_params_check(params));
    CHECK_TEXT(info_of("demo_size")->inactive, "excluded");
    CHECK_CONTAINS(problems(CP_PROBLEM_DORMANT), "junk");
    CHECK_OK(cp_params_deactivate(params, "demo", nullptr));
    CHECK_STATUS(cp_params_check(params), CP_ERR_PARAMETER);
}

static void a_shadowed_mistake_still_counts(void)
{
    int64_t number;
    reset();
    write_file(USER_FILE, "demo_size = junk\n");
    setenv("COMMPARAMS_DEMO_SIZE", "1k", 1);
    CHECK_STATUS(load(), CP_ERR_PARAMETER);
    CHECK_STATUS(cp_params_get_number(params, "demo_size", &number), CP_ERR_PARAMETER);
}

static void the_launchers_variable_carries_any_bytes(void)
{
    reset();
    CHECK_STATUS(cp_params_export_setting("demo_text"), CP_ERR_PARAMETER);
    CHECK_OK(cp_params_export_setting("demo_text= p3:a=b\n\xff:"));
    write_file("a:b.conf", "demo_count = 5\n");
    CHECK_OK(cp_params_export_file("a:b.conf"));
    CHECK(!chdir("etc"));
    const cp_status status = load();
    CHECK(!chdir(".."));
    CHECK_OK(status);
    CHECK_TEXT(info_of("demo_text")->value, " p3:a=b\n\xff:");
    CHECK_TEXT(info_of("demo_count")->value, "5");
    for (const char *const *damaged = SETTINGS("strict=1", "p99:strict=1", "p-1:a", "p"); *damaged; damaged++) {
        setenv(CP_LAUNCHER_VARIABLE, *damaged, 1);
        CHECK_STATUS(load(), CP_ERR_PARAMETER);
        CHECK_CONTAINS(cp_last_error(), "is damaged");
    }
}

static void a_device_has_its_own_copy(void)
{
    cp_params *device;
    reset();
    CHECK_OK(read_text("demo_size = 1M\ntypo = 1\n"));
    CHECK_OK(cp_params_for_device(params, SETTINGS("demo_size=2M", "demo_cont=1"), &device));
    CHECK_EQUAL(cp_param_number(device, "demo_size"), 2 << 20);
    CHECK_EQUAL(cp_param_number(params, "demo_size"), 1 << 20);
    CHECK_CONTAINS(cp_params_problem(device, 0)->text, "demo_count");
    CHECK(!cp_params_problem(device, 1));
    cp_params_destroy(device);
    CHECK_STATUS(cp_params_for_device(params, SETTINGS("component_path=/a"), &device), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "whole job");
    CHECK_STATUS(cp_params_for_device(params, SETTINGS("demo_size"), &device), CP_ERR_PARAMETER);
    CHECK(!device);
}

static void a_rounded_value_shows_as_requested_and_effective(void)
{
    reset();
    CHECK_OK(cp_params_set(params, "demo_ring", "100k"));
    CHECK_OK(cp_params_set_effective_number(params, "demo_ring", 65536));
    CHECK_OK(cp_params_set_effective_number(params, "demo_locks", 7));
    CHECK_TEXT(info_of("demo_ring")->requested, "100KiB");
    CHECK_TEXT(info_of("demo_ring")->value, "64KiB");
    CHECK_EQUAL(cp_param_number(params, "demo_ring"), 65536);
    CHECK_TEXT(info_of("demo_locks")->value, "all");
    CHECK_OK(cp_params_set(params, "demo_ring", "2k"));
    CHECK_TEXT(info_of("demo_ring")->value, "2KiB");
}

static cp_status compare_with(const char *first)
{
    char *second;
    CHECK_OK(cp_params_wire_pack(params, &second));
    const cp_status status = cp_params_wire_compare(0, first, 3, second);
    free(second);
    return status;
}

static void ranks_disagree_only_on_wire_values_that_both_have(void)
{
    static char *first;
    reset();
    CHECK_OK(read_text("demo_ring = 16k\n"));
    const uint64_t hash = cp_params_wire_hash(params);
    CHECK_OK(cp_params_wire_pack(params, &first));
    renew();
    CHECK_OK(cp_params_apply(params, SETTINGS("demo_ring=0x4000", "demo_size=1")));
    CHECK(cp_params_wire_hash(params) == hash);
    CHECK_OK(compare_with(first));
    CHECK_OK(cp_params_set(params, "demo_ring", "32k"));
    CHECK(cp_params_wire_hash(params) != hash);
    CHECK_STATUS(compare_with(first), CP_ERR_PARAMETER);
    CHECK_TEXT(cp_last_error(),
               "ranks must agree on demo_ring, but rank 0 has 16KiB (f.conf:1) and rank 3 has 32KiB (the API)");
    CHECK_OK(cp_params_deactivate(params, "demo", "excluded"));
    CHECK_OK(compare_with(first));
    free(first);
}

int main(void)
{
    fixture_open();
    TAP_CASE(any_mix_of_layers_gives_the_whole_chain_in_order);
    TAP_CASE(a_lock_holds_and_is_told_once);
    TAP_CASE(a_broken_override_file_stops_the_job);
    TAP_CASE(the_users_file_is_under_home_and_never_relative);
    TAP_CASE(unknown_names_warn_in_every_layer_and_strict_refuses_them);
    TAP_CASE(a_module_systems_variables_are_not_typos);
    TAP_CASE(what_a_script_leaves_in_a_string_is_told);
    TAP_CASE(names_of_absent_components_are_inactive_but_their_typos_are_not);
    TAP_CASE(deactivated_owners_cause_no_complaint);
    TAP_CASE(a_shadowed_mistake_still_counts);
    TAP_CASE(the_launchers_variable_carries_any_bytes);
    TAP_CASE(a_device_has_its_own_copy);
    TAP_CASE(a_rounded_value_shows_as_requested_and_effective);
    TAP_CASE(ranks_disagree_only_on_wire_values_that_both_have);
    return fixture_close();
}
