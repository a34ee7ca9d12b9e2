#include "fixture.h"

#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const cp_param_spec demo_params[] = {
    {.name = "demo_switch", .type = CP_PARAM_BOOLEAN, .default_value = "no"},
    {.name = "demo_count", .type = CP_PARAM_INTEGER, .default_value = "7", .synonyms = "tally,OLD_DEMO_COUNT"},
    {.name = "demo_size", .type = CP_PARAM_SIZE, .default_value = "4k"},
    {.name = "demo_ring",
     .type = CP_PARAM_SIZE,
     .flags = CP_PARAM_WIRE,
     .default_value = "8k",
     .min = "1k",
     .max = "1G"},
    {.name = "demo_share", .type = CP_PARAM_FRACTION, .default_value = "0.5", .min = "0", .max = "1"},
    {.name = "demo_wait", .type = CP_PARAM_DURATION, .default_value = "1s"},
    {.name = "demo_latency", .type = CP_PARAM_DURATION, .default_value = "1000", .unit = "us"},
    {.name = "demo_mode", .type = CP_PARAM_ENUM, .default_value = "auto", .choices = "auto,per_link,inline"},
    {.name = "demo_locks", .type = CP_PARAM_FLAGS, .default_value = "none", .choices = "send,recv,poll"},
    {.name = "demo_text", .type = CP_PARAM_STRING, .default_value = ""},
    {.name = "demo_paths", .type = CP_PARAM_PATHS, .default_value = ""},
    {.name = nullptr},
};

cp_params *params;

void fixture_open(void)
{
    CHECK(setlocale(LC_ALL, ""));
    const char *folder = getenv("TMPDIR");
    CHECK(folder && !chdir(folder));
    mkdir("etc", 0700);
    mkdir("commparams", 0700);
}

int fixture_close(void)
{
    cp_params_destroy(params);
    return tap_done();
}

void renew(void)
{
    cp_params_destroy(params);
    CHECK_OK(cp_params_create(&params));
    CHECK_OK(cp_params_register(params, "demo", demo_params));
}

void reset(void)
{
    char folder[PATH_MAX];
    CHECK(getcwd(folder, sizeof folder));
    clearenv();
    setenv("XDG_CONFIG_HOME", folder, 1);
    setenv("HOME", "/home/someone", 1);
    unlink(SYSTEM_FILE);
    unlink(OVERRIDE_FILE);
    unlink(USER_FILE);
    renew();
}

void write_bytes(const char *path, const void *bytes, size_t size)
{
    /* Some file systems flush a file that is truncated and written again. */
    unlink(path);
    FILE *file = fopen(path, "we");
    CHECK(file);
    CHECK_EQUAL(fwrite(bytes, 1, size, file), size);
    CHECK(!fclose(file));
}

void write_file(const char *path, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    CHECK(size >= 0);
    write_bytes(path, text, (size_t)size);
    free(text);
}

cp_status read_text(const char *text)
{
    write_bytes("f.conf", text, strlen(text));
    renew();
    CHECK_OK(cp_params_load_file(params, "f.conf"));
    return cp_params_check(params);
}

cp_status load(void)
{
    renew();
    CHECK_OK(cp_params_load(params));
    return cp_params_check(params);
}

const cp_param_info *info_of(const char *name)
{
    const cp_param_info *info = cp_params_find(params, name);
    CHECK_THAT(info, "%s", cp_last_error());
    return info;
}

const char *problems(cp_param_severity severity)
{
    static char text[1 << 14];
    size_t used = 0;
    text[0] = '\0';
    const cp_param_problem *problem;
    for (size_t i = 0; used < sizeof text && (problem = cp_params_problem(params, i)); i++)
        if (problem->severity == severity)
            used += (size_t)snprintf(text + used, sizeof text - used, "%s\n", problem->text);
    return text;
}
