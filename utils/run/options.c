#include "options.h"

#include "report.h"

#include <commparams/param.h>

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RANKS = 65536, DEFAULT_GRACE_SECONDS = 3, MAX_GRACE_SECONDS = 86400 };

static const char help[] = "usage: commparams_run -n RANKS [OPTION...] PROGRAM [ARGUMENT...]\n"
                           "\n"
                           "Starts RANKS copies of PROGRAM on this host as one job.\n"
                           "\n"
                           "  -n, -np RANKS       how many ranks to start\n"
                           "  --param NAME=VALUE  set a parameter in every rank (commparams_info lists them)\n"
                           "  --param-file FILE   have every rank read parameters from FILE\n"
                           "  --keep-going        let the other ranks go on when one fails\n"
                           "  --grace SECONDS     how long ranks may take to end before they are killed (default 3)\n"
                           "  --no-bind           do not bind ranks to cores\n"
                           "  --show-binding      say on standard error where each rank is bound\n"
                           "  -h, --help          show this text\n"
                           "  --version           show the version\n"
                           "\n"
                           "The exit status is 0 if every rank succeeds, and otherwise that of the first to fail, or\n"
                           "128 plus the number of the signal that killed it.\n";

[[noreturn]] static void refuse(void)
{
    report("see commparams_run --help");
    exit(STATUS_USAGE);
}

[[noreturn]] static void print_and_exit(const char *text)
{
    if (fputs(text, stdout) == EOF || fflush(stdout) == EOF)
        give_up("write to standard output");
    exit(EXIT_SUCCESS);
}

static int parse_ranks(const char *text)
{
    char *end;
    const long ranks = strtol(text, &end, 10);
    if (*end || ranks < 1 || ranks > MAX_RANKS) {
        report("-n takes a whole number from 1 to %d, not '%s'", MAX_RANKS, text);
        refuse();
    }
    return (int)ranks;
}

static int parse_grace(const char *text)
{
    char *end;
    const double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= MAX_GRACE_SECONDS)) {
        report("--grace takes a number of seconds from 0 to %d, not '%s'", MAX_GRACE_SECONDS, text);
        refuse();
    }
    return (int)(seconds * 1000);
}

static void check_export(const char *option, cp_status status)
{
    if (status < 0) {
        report("%s: %s", option, cp_last_error());
        refuse();
    }
}

/* Checked here so that the user gets one message, rather than one from each rank. */
static void export_file(const char *path)
{
    if (access(path, R_OK) != 0) {
        report("--param-file: cannot read '%s': %s", path, strerror(errno));
        exit(STATUS_USAGE);
    }
    check_export("--param-file", cp_params_export_file(path));
}

struct options options_parse(int argc, char **argv)
{
    enum { PARAM = 256, PARAM_FILE, KEEP_GOING, GRACE, NO_BIND, SHOW_BINDING, SHOW_VERSION };
    static const struct option known[] = {
        {"np", required_argument, nullptr, 'n'},
        {"param", required_argument, nullptr, PARAM},
        {"param-file", required_argument, nullptr, PARAM_FILE},
        {"keep-going", no_argument, nullptr, KEEP_GOING},
        {"grace", required_argument, nullptr, GRACE},
        {"no-bind", no_argument, nullptr, NO_BIND},
        {"show-binding", no_argument, nullptr, SHOW_BINDING},
        {"help", no_argument, nullptr, 'h'},
        {"version", no_argument, nullptr, SHOW_VERSION},
        {0},
    };
    struct options options = {.grace_milliseconds = DEFAULT_GRACE_SECONDS * 1000, .bind = true};
    int option;
    while ((option = getopt_long_only(argc, argv, "+n:h", known, nullptr)) != -1) {
        switch (option) {
        case 'n':
            options.ranks = parse_ranks(optarg);
            break;
        case PARAM:
            check_export("--param", cp_params_export_setting(optarg));
            break;
        case PARAM_FILE:
            export_file(optarg);
            break;
        case KEEP_GOING:
            options.keep_going = true;
            break;
        case GRACE:
            options.grace_milliseconds = parse_grace(optarg);
            break;
        case NO_BIND:
            options.bind = false;
            break;
        case SHOW_BINDING:
            options.show_binding = true;
            break;
        case 'h':
            print_and_exit(help);
        case SHOW_VERSION:
            print_and_exit("commparams_run " PACKAGE_VERSION "\n");
        default:
            refuse();
        }
    }
    if (options.ranks == 0) {
        report("say how many ranks to start, as in: commparams_run -n 4 PROGRAM");
        refuse();
    }
    if (optind == argc) {
        report("no program to run");
        refuse();
    }
    options.command = argv + optind;
    return options;
}
