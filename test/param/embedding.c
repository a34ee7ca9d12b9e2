/* A runtime that uses the registry for its own parameters, with no job. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

static const cp_param_spec runtime_params[] = {
    {.name = "myrt_threads", .type = CP_PARAM_INTEGER, .default_value = "1", .min = "1", .synonyms = "NUM_WORKERS"},
    {.name = "myrt_stack", .type = CP_PARAM_SIZE, .default_value = "1M"},
    {.name = nullptr},
};

static void settings_wait_for_their_table(void)
{
    reset();
    write_file(USER_FILE, "[myrt]\nstack = 2M\n");
    setenv("NUM_WORKERS", "6", 1);
    CHECK_OK(load());
    CHECK_CONTAINS(problems(CP_PROBLEM_WARNING), "myrt_stack");
    CHECK_OK(cp_params_register(params, "myrt", runtime_params));
    CHECK_OK(cp_params_register(params, "myrt", runtime_params));
    CHECK_OK(cp_params_check(params));
    CHECK(!cp_params_problem(params, 0));
    CHECK_TEXT(info_of("myrt_stack")->value, "2MiB");
    CHECK_TEXT(info_of("myrt_threads")->source->origin, "environment variable NUM_WORKERS");
}

static void a_prefix_reaches_own_and_library_parameters(void)
{
    for (int prefix_first = 0; prefix_first < 2; prefix_first++) {
        reset();
        setenv("MYRT_THREADS", "4", 1);
        setenv("MYRT_PEER_TIMEOUT", "5s", 1);
        setenv("MYRT_STAKC", "1", 1);
        setenv("MYRT_HOME", "/opt/myrt", 1);
        if (prefix_first)
            CHECK_OK(cp_params_add_prefix(params, "myrt"));
        CHECK_OK(cp_params_load(params));
        CHECK_OK(cp_params_add_prefix(params, "MYRT"));
        CHECK_OK(cp_params_register(params, "myrt", runtime_params));
        CHECK_OK(cp_params_check(params));
        CHECK_TEXT(info_of("myrt_threads")->value, "4");
        CHECK_TEXT(info_of("peer_timeout")->value, "5s");
        CHECK_TEXT(problems(CP_PROBLEM_WARNING), "environment variable MYRT_STAKC: unknown parameter \"myrt_stakc\"; "
                                                 "the nearest valid name is myrt_stack\n");
    }
    CHECK_STATUS(cp_params_add_prefix(params, "my rt"), CP_ERR_ARGUMENT);
}

static void arguments_are_taken_out_of_the_command_line(void)
{
    char line[] = "program --commparams demo_count=1 in --myrt=demo_size=2k --commparams-x -- --commparams a=b";
    char *argv[10] = {}, *cursor = line;
    int argc = 0;
    while (cursor)
        argv[argc++] = strsep(&cursor, " ");
    reset();
    CHECK_OK(cp_params_add_prefix(params, "myrt"));
    CHECK_OK(cp_params_parse_arguments(params, &argc, argv));
    CHECK_OK(cp_params_check(params));
    CHECK_EQUAL(argc, 6);
    CHECK_TEXT(argv[1], "in");
    CHECK_TEXT(argv[2], "--commparams-x");
    CHECK_TEXT(argv[5], "a=b");
    CHECK(!argv[6]);
    CHECK_TEXT(info_of("demo_count")->source->origin, "argument --commparams demo_count");
    CHECK_TEXT(info_of("demo_size")->value, "2KiB");
    CHECK_OK(cp_params_parse_arguments(params, &(int){2}, (char *[]){argv[0], argv[4], nullptr}));
    CHECK_STATUS(cp_params_check(params), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "NAME=VALUE must follow");
}

static void a_replaced_default_yields_to_the_user(void)
{
    reset();
    CHECK_OK(read_text("demo_count = 2\n"));
    CHECK_OK(cp_params_set_default(params, "demo_count", "1"));
    CHECK_OK(cp_params_set_default(params, "demo_size", "1k"));
    CHECK_TEXT(info_of("demo_count")->value, "2");
    CHECK_TEXT(info_of("demo_count")->default_value, "1");
    CHECK_TEXT(info_of("demo_size")->value, "1KiB");
    CHECK_STATUS(cp_params_set(params, "demo_size", "junk"), CP_ERR_PARAMETER);
    CHECK_OK(cp_params_check(params));
}

static void setting_one_name_often_reaches_no_limit(void)
{
    reset();
    for (int round = 0; round < 10100; round++)
        CHECK_OK(cp_params_set(params, "demo_count", round % 2 ? "1" : "2"));
    CHECK_OK(cp_params_check(params));
    CHECK_TEXT(info_of("demo_count")->value, "1");
    CHECK_TEXT(info_of("demo_count")->source->shadows->origin, "default");
}

static void a_copy_outlives_the_original_and_its_tables(void)
{
    char name[] = "brief_name";
    cp_params *copy;
    reset();
    CHECK_OK(read_text("brief_name = a\n"));
    CHECK_OK(cp_params_register(params, name, (cp_param_spec[]){{.name = name, .type = CP_PARAM_STRING}, {0}}));
    memset(name, 'x', strlen(name));
    CHECK_OK(cp_params_copy(params, &copy));
    cp_params_destroy(params);
    params = copy;
    size_t last = 0;
    while (cp_params_at(params, last + 1))
        last++;
    CHECK_TEXT(cp_params_at(params, 0)->owner, "core");
    CHECK_TEXT(cp_params_at(params, last)->spec->name, "brief_name");
    CHECK_TEXT(cp_params_at(params, last)->source->origin, "f.conf:1");
    CHECK_TEXT(cp_params_file(params, 0)->path, "f.conf");
}

static void malformed_rows_are_refused_and_leave_nothing(void)
{
    static const cp_param_spec rows[] = {
        {.name = "Bad Name", .type = CP_PARAM_STRING},
        {.name = "strict", .type = CP_PARAM_STRING},
        {.name = "row", .type = CP_PARAM_STRING, .synonyms = "fresh,tally"},
        {.name = "row", .type = (cp_param_type)99},
        {.name = "row", .type = CP_PARAM_STRING, .flags = 1U << 30},
        {.name = "row", .type = CP_PARAM_DURATION, .default_value = "1", .unit = "millis"},
        {.name = "row", .type = CP_PARAM_ENUM, .default_value = "a"},
        {.name = "row", .type = CP_PARAM_SIZE},
        {.name = "row", .type = CP_PARAM_SIZE, .default_value = "1", .min = "2"},
        {.name = "row", .type = CP_PARAM_SIZE, .default_value = "1", .max = "big"},
    };
    reset();
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        CHECK_STATUS(cp_params_register(params, "myrt", (cp_param_spec[]){rows[i], {0}}), CP_ERR_ARGUMENT);
        CHECK(!cp_params_find(params, "row") && !cp_params_find(params, "fresh"));
    }
}

int main(void)
{
    fixture_open();
    TAP_CASE(settings_wait_for_their_table);
    TAP_CASE(a_prefix_reaches_own_and_library_parameters);
    TAP_CASE(arguments_are_taken_out_of_the_command_line);
    TAP_CASE(a_replaced_default_yields_to_the_user);
    TAP_CASE(setting_one_name_often_reaches_no_limit);
    TAP_CASE(a_copy_outlives_the_original_and_its_tables);
    TAP_CASE(malformed_rows_are_refused_and_leave_nothing);
    return fixture_close();
}
