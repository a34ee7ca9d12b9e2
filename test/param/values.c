/* Every spelling of every type means the same in every layer, and junk is refused in every layer. */
#include "fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct spelling {
    const char *name, *written, *meaning; /* The standard spelling, or part of the refusal. */
} spelling;

static const spelling accepted[] = {
    {"demo_size", "64k", "64KiB"},
    {"demo_size", "64 KB", "64KiB"},
    {"demo_size", "64KiB", "64KiB"},
    {"demo_size", "64KIB", "64KiB"},
    {"demo_size", "1.5M", "1536KiB"},
    {"demo_size", "0x1000", "4KiB"},
    {"demo_size", "0X1B", "27"},
    {"demo_size", "INF", "inf"},
    {"demo_size", "unlimited", "inf"},
    {"demo_size", "1.1k", "1126"},
    {"demo_size", "100 bytes", "100"},
    {"demo_size", "\"2g\"", "2GiB"},
    {"demo_size", "0", "0"},
    {"demo_size", "8191P", "8191PiB"},
    {"demo_size", ".5T", "512GiB"},
    {"demo_size", "9007199254740993", "9007199254740993"},
    {"demo_size", " 12\r", "12"},
    {"demo_count", "010", "10"},
    {"demo_count", "-1", "-1"},
    {"demo_count", "+64k", "65536"},
    {"demo_count", "1e6", "1000000"},
    {"demo_count", "64.0", "64"},
    {"demo_count", "-9223372036854775808", "-9223372036854775808"},
    {"demo_share", "25%", "0.25"},
    {"demo_share", "33.3 %", "0.333"},
    {"demo_share", "0.125", "0.125"},
    {"demo_share", "1e-7", "1e-07"},
    {"demo_share", "1", "1"},
    {"demo_share", "-0", "0"},
    {"demo_wait", "2s", "2s"},
    {"demo_wait", "500ms", "500ms"},
    {"demo_wait", "0.25", "250ms"},
    {"demo_wait", "1.5 MIN", "90s"},
    {"demo_wait", "2h", "7200s"},
    {"demo_wait", "3\xc2\xb5s", "3us"},
    {"demo_wait", "inf", "inf"},
    {"demo_wait", "0", "0s"},
    {"demo_latency", "250", "250us"},
    {"demo_switch", "yes", "true"},
    {"demo_switch", "ON", "true"},
    {"demo_switch", "True", "true"},
    {"demo_switch", "1", "true"},
    {"demo_switch", "No", "false"},
    {"demo_switch", "oFF", "false"},
    {"demo_switch", "FALSE", "false"},
    {"demo_switch", "DISABLED", "false"},
    {"demo_mode", "Per-Link", "per_link"},
    {"demo_mode", "INLINE", "inline"},
    {"demo_locks", "poll, SEND", "send,poll"},
    {"demo_locks", "ALL", "all"},
    {"demo_locks", "recv|poll|send", "all"},
    {"demo_locks", "none", "none"},
    {"demo_text", "tcp;ofi_rxm", "tcp;ofi_rxm"},
    {"demo_text", "a=b #c", "a=b #c"},
    {"demo_text", "", ""},
    {"demo_paths", ":/a b::~/c:", "/a b:/home/someone/c"},
};

static const spelling refused[] = {
    {"demo_size", "abc", "not a number"},
    {"demo_size", "12abc", "unit"},
    {"demo_size", "", "empty"},
    {"demo_size", "1,5M", "comma"},
    {"demo_size", "1.000", "thousands"},
    {"demo_size", "1 000", "unit"},
    {"demo_size", "1.5", "whole"},
    {"demo_size", "-1", "out of range"},
    {"demo_size", "8192P", "too large"},
    {"demo_size", "9223372036854775808", "too large"},
    {"demo_size", "18446744073709551617", "too large"},
    {"demo_size", "0x10000000000000001", "too large"},
    {"demo_size", "1e99999999999999999999", "too large"},
    {"demo_size", "0x", "unit"},
    {"demo_size", "2s", "unit"},
    {"demo_size", "1k 2k", "unit"},
    {"demo_ring", "1023", "a size from 1KiB to 1GiB"},
    {"demo_ring", "inf", "a size from 1KiB to 1GiB"},
    {"demo_count", "1.1k", "whole"},
    {"demo_count", "1.00000000000000000000001", "whole"},
    {"demo_count", "--1", "not a number"},
    {"demo_share", "0,25", "comma"},
    {"demo_share", "25", "a fraction from 0 to 1"},
    {"demo_share", "nan", "number"},
    {"demo_share", "-1%", "out of range"},
    {"demo_share", "1e999", "too large"},
    {"demo_wait", "5 fortnights", "unit of time"},
    {"demo_wait", "300000d", "too large"},
    {"demo_wait", "1e-12s", "too small"},
    {"demo_wait", "-1s", "out of range"},
    {"demo_switch", "2", "true or false"},
    {"demo_switch", "yess", "true or false"},
    {"demo_mode", "per", "one of auto,per_link,inline"},
    {"demo_locks", "send,mr", "any of send,recv,poll"},
    {"demo_locks", "none,send", "both"},
};

/* Gives the setting in one layer, checks, and returns part of the origin to expect. */
static const char *give(cp_param_layer layer, const spelling *given, cp_status *status)
{
    static const char *const origins[] = {
        "the application's default",        SYSTEM_FILE ":1",         USER_FILE ":1", "f.conf:1",
        "environment variable COMMPARAMS_", "argument --param demo_", "the API",      OVERRIDE_FILE ":1"};
    static const char *const files[] = {nullptr, SYSTEM_FILE, USER_FILE, "f.conf",
                                        nullptr, nullptr,     nullptr,   OVERRIDE_FILE};
    char variable[64], setting[128];
    snprintf(variable, sizeof variable, "COMMPARAMS_%s", given->name);
    snprintf(setting, sizeof setting, "%s=%s", given->name, given->written);
    reset();
    if (files[layer]) {
        char *quoted = cp_param_quote(given->written);
        write_file(files[layer], "%s = %s\n", given->name, strpbrk(given->written, "#\r") ? quoted : given->written);
        free(quoted);
    }
    if (layer == CP_LAYER_NAMED_FILE)
        setenv("COMMPARAMS_FILES", "f.conf", 1);
    if (layer == CP_LAYER_ENVIRONMENT)
        setenv(variable, given->written, 1);
    if (layer == CP_LAYER_COMMAND_LINE)
        CHECK_OK(cp_params_export_setting(setting));
    CHECK_OK(cp_params_load(params));
    if (layer == CP_LAYER_API)
        CHECK_OK(cp_params_apply(params, (const char *const[]){setting, nullptr}));
    *status = layer == CP_LAYER_DEFAULT ? cp_params_set_default(params, given->name, given->written) : CP_OK;
    if (*status == CP_OK)
        *status = cp_params_check(params);
    return origins[layer];
}

static void spellings_mean_what_they_look_like(void)
{
    for (const spelling *given = accepted; given < accepted + sizeof accepted / sizeof *accepted; given++) {
        for (cp_param_layer layer = CP_LAYER_DEFAULT; layer <= CP_LAYER_OVERRIDE; layer++) {
            cp_status status;
            const char *origin = give(layer, given, &status);
            CHECK_OK(status);
            CHECK_TEXT(info_of(given->name)->value, given->meaning);
            CHECK_EQUAL(info_of(given->name)->source->layer, layer);
            CHECK_CONTAINS(info_of(given->name)->source->origin, origin);
        }
    }
}

static void junk_is_refused_with_name_value_origin_and_range(void)
{
    for (const spelling *given = refused; given < refused + sizeof refused / sizeof *refused; given++) {
        for (cp_param_layer layer = CP_LAYER_DEFAULT; layer <= CP_LAYER_OVERRIDE; layer++) {
            cp_status status;
            const char *origin = give(layer, given, &status);
            CHECK_THAT(status == CP_ERR_PARAMETER, "%s = %s was accepted", given->name, given->written);
            const char *const parts[] = {given->name, given->written, origin, given->meaning, "; it takes "};
            for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
                CHECK_CONTAINS(cp_last_error(), parts[i]);
        }
    }
}

static int64_t number_of(const char *name, const char *written)
{
    int64_t number;
    CHECK_OK(cp_params_set(params, name, written));
    CHECK_OK(cp_params_get_number(params, name, &number));
    return number;
}

static void getters_give_bytes_nanoseconds_and_bits(void)
{
    reset();
    CHECK_EQUAL(number_of("demo_size", "1.5M"), 1572864);
    CHECK_EQUAL(number_of("demo_size", "inf"), INT64_MAX);
    CHECK_EQUAL(number_of("demo_wait", "500ms"), 500000000);
    CHECK_EQUAL(number_of("demo_switch", "on"), 1);
    CHECK_EQUAL(number_of("demo_mode", "inline"), 2);
    CHECK_EQUAL(number_of("demo_locks", "send,poll"), 5);
    CHECK_EQUAL(number_of("demo_locks", "all"), 7);
    double real;
    int64_t number;
    CHECK_OK(cp_params_set(params, "demo_share", "12.5%"));
    CHECK_OK(cp_params_get_real(params, "demo_share", &real));
    CHECK(real == 0.125);
    CHECK_STATUS(cp_params_get_number(params, "demo_share", &number), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_params_get_real(params, "demo_size", &real), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_params_get_number(params, "demo_sise", &number), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "demo_size");
}

static void standard_spellings_parse_back_exactly(void)
{
    tap_generator generator = tap_generator_for(0);
    reset();
    for (int round = 0; round < 3000; round++) {
        const uint64_t bits = tap_random(&generator) >> tap_random_below(&generator, 64);
        const int64_t number = (int64_t)(bits << tap_random_below(&generator, 64) >> 1);
        const char *name = round % 2 ? "demo_size" : "demo_wait";
        char text[64];
        snprintf(text, sizeof text, "%" PRId64 "%s", number, round % 2 ? "" : "ns");
        CHECK_EQUAL(number_of(name, text), number);
        CHECK_EQUAL(number_of(name, info_of(name)->value), number);

        double real;
        snprintf(text, sizeof text, "%" PRIu64 "e-20", bits >> 1);
        CHECK_OK(cp_params_set(params, "demo_share", text));
        CHECK_OK(cp_params_set(params, "demo_share", info_of("demo_share")->value));
        CHECK_OK(cp_params_get_real(params, "demo_share", &real));
        CHECK(real == strtod(text, nullptr));
    }
}

int main(void)
{
    fixture_open();
    TAP_CASE(spellings_mean_what_they_look_like);
    TAP_CASE(junk_is_refused_with_name_value_origin_and_range);
    TAP_CASE(getters_give_bytes_nanoseconds_and_bits);
    TAP_CASE(standard_spellings_parse_back_exactly);
    return fixture_close();
}
