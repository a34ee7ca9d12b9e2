/* The grammar and the limits of parameter files. */
#include "fixture.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct sample {
    const char *name, *text;
} sample;

static const sample same_as_clean[] = {
    {"clean", "demo_size = 64k\ndemo_text = tcp;ofi_rxm\n"},
    {"CRLF", "demo_size = 64k\r\ndemo_text = tcp;ofi_rxm\r\n"},
    {"CR", "demo_size = 64k\rdemo_text = tcp;ofi_rxm\r"},
    {"BOM", "\xef\xbb\xbf"
            "demo_size = 64k\n\xef\xbb\xbf"
            "demo_text = tcp;ofi_rxm\n"},
    {"tabs and indentation", "\tdemo_size\t=\t64k\t\n    demo_text=tcp;ofi_rxm  \n"},
    {"upper case and dashes", "DEMO_SIZE = 64K\nDemo-Text = tcp;ofi_rxm\n"},
    {"no final newline", "demo_size = 64k\ndemo_text = tcp;ofi_rxm"},
    {"comments", "# a\n; b \xff\n\n  # c = d\ndemo_size = 64k # e\ndemo_text = tcp;ofi_rxm\t; it's f\n"},
    {"quotes", "demo_size = \"64 k\" # e\ndemo_text = 'tcp;ofi_rxm';f\n"},
    {"export", "[shm]\nexport COMMPARAMS_DEMO_SIZE=64k\nexport COMMPARAMS_DEMO_TEXT=\"tcp;ofi_rxm\"\n"},
    {"variables", "COMMPARAMS_DEMO_SIZE=64k\nCOMMPARAMS_DEMO_TEXT=tcp;ofi_rxm\n"},
    {"host sections with nothing in force",
     "[host n[!0-9a-f]?.x, 'b[12]']\n# size = 1M\n[demo]\nsize = 64k\n[host a]\n[]\ndemo_text = tcp;ofi_rxm\n"},
    {"sections",
     "[ DEMO ] # a\nsize = 64k\ndemo_text = tcp;ofi_rxm\n[core]\nstrict = on\n[demo]\n[]\nlog_level = info\n"},
};

static void reads_as_the_clean_file(const void *argument)
{
    CHECK_OK(read_text(((const sample *)argument)->text));
    CHECK(!cp_params_problem(params, 0));
    CHECK_TEXT(info_of("demo_size")->value, "64KiB");
    CHECK_TEXT(info_of("demo_text")->value, "tcp;ofi_rxm");
}

static const sample refusals[] = {
    {"f.conf:2: expected NAME = VALUE", "\ndemo_size 64k\n"},
    {"f.conf:3: expected NAME = VALUE", "\r\n\r\ndemo_size: 64k\r\n"},
    {"f.conf:1: expected NAME = VALUE", "= 64k\n"},
    {"f.conf:1: demo_share = \"0,5\" has a comma", "demo_share = 0,5\n"},
    {"f.conf:1: the closing quote is missing", "demo_text = \"a\nb\"\n"},
    {"f.conf:1: text follows the closing quote", "demo_text = \"a\" b\n"},
    {"f.conf:1: unknown escape", "demo_text = \"C:\\data\"\n"},
    {"f.conf:1: unknown escape", "demo_text = \"a\\x00\"\n"},
    {"f.conf:1: unknown escape", "demo_text = \"a\\"},
    {"f.conf:1: typographic quotes", "demo_text = \xe2\x80\x9ctcp\xe2\x80\x9d\n"},
    {"f.conf:1: a no-break space", "demo_text =\xc2\xa0tcp\n"},
    {"f.conf:1: a character that is not ASCII", "demo_text\xc2\xa0= tcp\n"},
    {"f.conf:1: a line cannot be continued", "demo_text = a \\\n"},
    {"f.conf:1: a shell would expand", "export COMMPARAMS_DEMO_TEXT=$HOME/a\n"},
    {"f.conf:1: a shell would end", "export COMMPARAMS_DEMO_TEXT=a COMMPARAMS_STRICT=1\n"},
    {"f.conf:1: the closing ] is missing", "[demo\n"},
    {"f.conf:1: text follows the closing ]", "[demo] size = 1\n"},
    {"f.conf:1: a section is", "[node*]\n"},
    {"f.conf:1: a host section needs a pattern", "[host]\n"},
    {"f.conf:1: a host section needs a pattern", "[host \"\"]\n"},
    {"f.conf:1: in a glob, [...] stands for one character", "[host node[01-16]]\n"},
    {"f.conf:1: in a glob, [...] stands for one character", "[demo host a[0-9] b[1-128]]\n"},
    {"f.conf:1: in a glob, [...] stands for one character", "[host node[1,3]]\n"},
    {"f.conf:1: a host pattern is a glob", "[host node{1..4}]\n"},
    {"f.conf:1: a host pattern is a glob", "[host !login*]\n"},
    {"f.conf:1: a host pattern is a glob", "[host gpu*|fat*]\n"},
    {"f.conf:3: sections do not nest", "[host gpu*]\n\n  [demo]\n  size = 1M\n"},
    {"f.conf:1: a second =", "demo_text == tcp\n"},
    {"f.conf:1: comments begin with", "demo_text = tcp // fast\n"},
    {"f.conf:1: comments begin with", "demo_paths = /a\t/* ours */\n"},
    {"f.conf:1: a shell would expand", "demo_paths = $HOME/a\n"},
    {"f.conf:1: include needs", "include # what\n"},
    {"f.conf:1: cannot include gone.conf: ", "include gone.conf\n"},
    {"f.conf:1: cannot include etc: it is a directory", "include etc\n"},
    {"f.conf:2: cannot include ./f.conf: it is already being read", "\ninclude ./f.conf\n"},
    {"f.conf:1: cannot include /dev/zero: it is larger than 1 MiB", "include /dev/zero\n"},
    {"f.conf:1: the file is UTF-16", "\xff\xfe"
                                     "d"},
};

static void unclear_lines_are_refused_with_file_line_and_cause(void)
{
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        CHECK_THAT(read_text(refusals[i].text) == CP_ERR_PARAMETER, "accepted: %s", refusals[i].text);
        CHECK_CONTAINS(cp_last_error(), refusals[i].name);
    }
}

static void check_file_refused(const char *path, const char *cause)
{
    renew();
    CHECK_OK(cp_params_load_file(params, path));
    CHECK_STATUS(cp_params_check(params), CP_ERR_PARAMETER);
    CHECK_CONTAINS(problems(CP_PROBLEM_ERROR), cause);
}

static void unreadable_files_are_refused(void)
{
    check_file_refused("gone.conf", "gone.conf: cannot read");
    check_file_refused("etc", "etc: cannot read the parameter file: it is a directory");
    write_bytes("f.conf", "s\0t\0", 4);
    check_file_refused("f.conf", "f.conf:1: the file is UTF-16");
    write_bytes("f.conf", "strict=1\ndemo_text=a\0b\n", 23);
    check_file_refused("f.conf", "f.conf:2: a NUL byte");
}

static void a_pipe_with_no_writer_is_refused_without_hanging(void)
{
    CHECK(!mkfifo("pipe", 0600));
    check_file_refused("pipe", "it is a pipe with nothing in it");
    unlink("pipe");
}

static void every_problem_is_listed(void)
{
    CHECK_STATUS(read_text("a\nb\nc\nd\ne\ndemo_size = x\nstrict = 3\n"), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "and 3 more");
    CHECK(cp_params_problem(params, 6) && !cp_params_problem(params, 7));
}

static void a_repeated_key_warns_and_the_last_wins(void)
{
    CHECK_OK(read_text("demo_count = 1\n\n[demo]\ncount = 2\n[]\ntally = 3\n"));
    CHECK_TEXT(info_of("demo_count")->value, "3");
    CHECK_TEXT(problems(CP_PROBLEM_WARNING), "f.conf:4: demo_count is set again; \"2\" replaces \"1\" from f.conf:1\n"
                                             "f.conf:6: demo_count is set again; \"3\" replaces \"2\" from f.conf:4\n");
    CHECK_OK(read_text("[host not-a]\ntally = 1\n[host not-b]\ntally = 2\nstrict = on\ndemo_count = 3\n"));
    CHECK_TEXT(problems(CP_PROBLEM_DORMANT), "f.conf:6: demo_count is set again; \"3\" replaces \"2\" from f.conf:4\n");
}

static void includes_are_relative_to_their_file_and_keep_their_own_sections(void)
{
    write_file("etc/a.conf", "demo_count = 1\ninclude = \"b c.conf\"\n");
    write_file("etc/b c.conf", "demo_size = 1M\n[shm]\n");
    CHECK_OK(read_text("[demo]\ninclude etc/a.conf # site\ncount = 2\n"));
    CHECK(!cp_params_problem(params, 0));
    CHECK_TEXT(info_of("demo_size")->source->origin, "etc/b c.conf:1");
    CHECK_TEXT(info_of("demo_count")->value, "2");
    CHECK_TEXT(info_of("demo_count")->source->shadows->origin, "etc/a.conf:1");
    CHECK_TEXT(cp_params_file(params, 2)->path, "etc/b c.conf");
}

static void host_sections_apply_only_where_they_match(void)
{
    char host[HOST_NAME_MAX + 1], text[1024];
    CHECK(!gethostname(host, sizeof host));
    snprintf(text, sizeof text,
             "demo_count = 1\n[host not-this-one, %c*]\ndemo_count = 2\n[demo host: ?%s]\nsize = 2M\n"
             "[host not-this-[0-9]*]\ndemo_count = 3\ndemo_ring = junk\ndemo_txet = a\ninclude gone.conf\n[demo]\nmode "
             "= inline\n",
             host[0], host + 1);
    CHECK_OK(read_text(text));
    CHECK_TEXT(info_of("demo_count")->value, "2");
    CHECK_TEXT(info_of("demo_size")->value, "2MiB");
    CHECK_TEXT(info_of("demo_mode")->value, "inline");
    CHECK_TEXT(problems(CP_PROBLEM_WARNING), "");
    CHECK_CONTAINS(problems(CP_PROBLEM_DORMANT), "f.conf:8: demo_ring = \"junk\"");
    CHECK_CONTAINS(problems(CP_PROBLEM_DORMANT), "f.conf:9: unknown parameter");
}

static void write_repeated(const char *head, const char *piece, size_t count)
{
    char *text = malloc(strlen(head) + strlen(piece) * count + 1);
    CHECK(text);
    char *end = stpcpy(text, head);
    while (count--)
        end = stpcpy(end, piece);
    write_bytes("long.conf", text, (size_t)(end - text));
    free(text);
}

static void check_limit(const char *head, const char *piece, size_t most, const char *cause)
{
    write_repeated(head, piece, most);
    CHECK_OK(read_text("include long.conf"));
    write_repeated(head, piece, most + 1);
    check_file_refused("f.conf", cause);
}

static void limits_are_exact(void)
{
    check_limit("demo_text=", "a", 8192, "is longer than 8192 bytes");
    check_limit("\n", "#", 65536, "long.conf:2: the line is longer than 64 KiB");
    check_limit("", "\n", 1 << 20, "larger than 1 MiB");
    check_limit("", "demo_count=1\n", 10000, "long.conf:10001: more than 10000 settings");
    check_limit("", "no_such_name=1\n", 10000, "more than 10000 settings");
    check_limit("", "include /dev/null\n", 126, "more than 128 parameter files");
    write_repeated("", "x\n", 500000);
    CHECK_STATUS(read_text("include long.conf"), CP_ERR_PARAMETER);
    CHECK_TEXT(cp_params_problem(params, 1000)->text, "stopped reading after 1000 errors");
}

static void includes_nest_eight_deep(void)
{
    char name[] = "0";
    for (; name[0] < '9'; name[0]++)
        write_file(name, "include %c\n", name[0] + 1);
    write_file("9", "demo_count = 9\n");
    CHECK_OK(read_text("include 2"));
    CHECK_TEXT(info_of("demo_count")->value, "9");
    check_file_refused("0", "8:1: cannot include 9: includes nest more than 8 deep");
}

static void quoted_values_reload_whatever_their_bytes(void)
{
    tap_generator generator = tap_generator_for(0);
    static char value[8193];
    for (int round = 0; round < 500; round++) {
        static const char awkward[] = " \t\r\n\"'\\#;=[]$x0a\xff";
        const size_t length = round ? tap_random_below(&generator, 12) : sizeof value - 1;
        for (size_t i = 0; i < length; i++)
            value[i] = (char)(round % 2 ? awkward[tap_random_below(&generator, sizeof awkward - 1)]
                                        : (char)(1 + tap_random_below(&generator, 255)));
        value[length] = '\0';
        char *quoted = cp_param_quote(value);
        write_file("quoted.conf", "demo_text = %s\n", quoted);
        free(quoted);
        CHECK_OK(read_text("include quoted.conf"));
        CHECK_TEXT(info_of("demo_text")->value, value);
    }
}

int main(void)
{
    fixture_open();
    for (size_t i = 0; i < sizeof same_as_clean / sizeof *same_as_clean; i++)
        tap_case_with(reads_as_the_clean_file, &same_as_clean[i], "reads_as_the_clean_file: %s", same_as_clean[i].name);
    TAP_CASE(unclear_lines_are_refused_with_file_line_and_cause);
    TAP_CASE(unreadable_files_are_refused);
    TAP_CASE(a_pipe_with_no_writer_is_refused_without_hanging);
    TAP_CASE(every_problem_is_listed);
    TAP_CASE(a_repeated_key_warns_and_the_last_wins);
    TAP_CASE(includes_are_relative_to_their_file_and_keep_their_own_sections);
    TAP_CASE(host_sections_apply_only_where_they_match);
    TAP_CASE(limits_are_exact);
    TAP_CASE(includes_nest_eight_deep);
    TAP_CASE(quoted_values_reload_whatever_their_bytes);
    return fixture_close();
}
