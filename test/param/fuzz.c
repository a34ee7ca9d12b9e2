/* Feeds the file reader damaged input. With -DLIBFUZZER and -fsanitize=fuzzer it is a libFuzzer target instead. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whatever the bytes, each problem is one line that names its place, and the values that result can be written out
 * and read back. Returns whether the file was accepted. */
static bool try_bytes(const void *bytes, size_t size)
{
    write_bytes("fuzz.conf", bytes, size);
    renew();
    CHECK_OK(cp_params_load_file(params, "fuzz.conf"));
    const cp_status status = cp_params_check(params);
    CHECK_EQUAL(status, *problems(CP_PROBLEM_ERROR) ? CP_ERR_PARAMETER : CP_OK);
    const cp_param_problem *problem;
    for (size_t i = 0; (problem = cp_params_problem(params, i)); i++)
        CHECK(!strpbrk(problem->text, "\r\n\033") && (strchr(problem->text, ':') || i >= 1000));
    for (const cp_param_spec *row = demo_params; row->name; row++) {
        if (!info_of(row->name)->source->shadows)
            continue;
        char *value = strdup(info_of(row->name)->value), *quoted = cp_param_quote(value);
        write_file("again.conf", "%s = %s\n", row->name, quoted);
        CHECK_OK(cp_params_load_file(params, "again.conf"));
        CHECK_TEXT(info_of(row->name)->source->origin, "again.conf:1");
        CHECK_TEXT(info_of(row->name)->value, value);
        free(quoted);
        free(value);
    }
    return status == CP_OK;
}

#ifdef LIBFUZZER

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!params)
        fixture_open();
    /* An include must not lead out of the folder. */
    if (!memchr(bytes, '/', size) && !memmem(bytes, size, "\\x2", 3))
        try_bytes(bytes, size);
    return 0;
}

#else

static void damaged_files_are_read_or_refused(void)
{
    static const char *const lines[] = {"demo_size = 1.5M # a\n",
                                        "demo_share=12.5e0%\r\n",
                                        "[demo]\nwait = 500 ms\n",
                                        "[demo host *, n[0-9]]\n",
                                        "demo_locks = send,poll\n",
                                        "demo_text = \"a\\x41\\n\" ;\n",
                                        "export COMMPARAMS_DEMO_COUNT='-0x1f'\n",
                                        "demo_paths = a::b\n",
                                        "demo_mode = inline\n",
                                        "include fuzz.conf\n"};
    static const char bytes[] = "\0\n\r\t \"'\\#;=[]*,.-_%$019exk\xef\xbb\xbf\xff";
    tap_generator generator = tap_generator_for(0);
    int accepted = 0;
    const int rounds = 3000;
    for (int round = 0; round < rounds; round++) {
        char text[512], *end = text;
        for (uint64_t count = 1 + tap_random_below(&generator, 5); count--;)
            end = stpcpy(end, lines[tap_random_below(&generator, sizeof lines / sizeof *lines)]);
        for (uint64_t count = tap_random_below(&generator, 5); count--;) {
            char *place = text + tap_random_below(&generator, (uint64_t)(end - text));
            const uint64_t action = tap_random_below(&generator, 4);
            if (action == 0)
                end = place + 1;
            else if (action == 1)
                memmove(place + 1, place, (size_t)(end++ - place));
            *place = bytes[tap_random_below(&generator, sizeof bytes - 1)];
        }
        accepted += try_bytes(text, (size_t)(end - text));
    }
    CHECK(accepted > rounds / 10 && accepted < rounds - rounds / 10);
}

int main(void)
{
    fixture_open();
    TAP_CASE(damaged_files_are_read_or_refused);
    return fixture_close();
}

#endif
