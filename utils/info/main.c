/* commparams_info: the command line. */
#include "info.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define RANKS_MAX 1000000

static const char help[] =
    "Usage: commparams_info [OPTION...] [NAME...]\n"
    "Shows the components and settings that a job started here would have.\n"
    "\n"
    "With no NAME: the components, the files read, and the values that differ from the default.\n"
    "A NAME is a parameter, a component or a glob ('shm_*'), and gives type, range, help and layers.\n"
    "\n"
    "Views\n"
    "  -a, --all              every parameter\n"
    "  -l, --level LEVEL      parameters up to user, tuner or developer\n"
    "      --get NAME         the effective value alone; sizes in bytes\n"
    "      --list             the names alone\n"
    "      --dump             a commented parameter file that gives the same values\n"
    "      --check [FILE...]  every problem in these files and the other layers\n"
    "      --components       the components, with their files\n"
    "      --memory N         an estimate of memory for N ranks a host\n"
    "      --peers            under a launcher: who reaches whom over what, and why\n"
    "\n"
    "Options\n"
    "      --param NAME=VALUE  a setting, as commparams_run takes it\n"
    "      --param-file FILE   a parameter file, likewise\n"
    "      --probe             load and open each component, to see whether it works here\n"
    "      --json              JSON instead of text\n"
    "      --color WHEN        auto (on a terminal, unless NO_COLOR is set), always or never\n"
    "  -h, --help\n"
    "  -V, --version\n"
    "\n"
    "Exit status: 0; 1 if a job would not start, or --check finds any problem; 2 for a wrong command line.\n";

enum { OPTION_PARAM = 256, OPTION_PARAM_FILE, OPTION_PROBE, OPTION_JSON, OPTION_COLOR, OPTION_VIEW };

static const struct option options[] = {{"all", no_argument, nullptr, 'a'},
                                        {"level", required_argument, nullptr, 'l'},
                                        {"get", required_argument, nullptr, OPTION_VIEW + VIEW_GET},
                                        {"list", no_argument, nullptr, OPTION_VIEW + VIEW_LIST},
                                        {"dump", no_argument, nullptr, OPTION_VIEW + VIEW_DUMP},
                                        {"check", optional_argument, nullptr, OPTION_VIEW + VIEW_CHECK},
                                        {"components", no_argument, nullptr, OPTION_VIEW + VIEW_COMPONENTS},
                                        {"memory", required_argument, nullptr, OPTION_VIEW + VIEW_MEMORY},
                                        {"peers", no_argument, nullptr, OPTION_VIEW + VIEW_PEERS},
                                        {"param", required_argument, nullptr, OPTION_PARAM},
                                        {"param-file", required_argument, nullptr, OPTION_PARAM_FILE},
                                        {"probe", no_argument, nullptr, OPTION_PROBE},
                                        {"json", no_argument, nullptr, OPTION_JSON},
                                        {"color", required_argument, nullptr, OPTION_COLOR},
                                        {"help", no_argument, nullptr, 'h'},
                                        {"version", no_argument, nullptr, 'V'},
                                        {nullptr, 0, nullptr, 0}};

[[noreturn]] static void suggest_help(void)
{
    fputs("Try commparams_info --help.\n", stderr);
    exit(EXIT_USAGE);
}

[[noreturn]] __attribute__((format(printf, 1, 2))) static void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vwarnx(format, arguments);
    va_end(arguments);
    suggest_help();
}

static int finish(int status)
{
    if (fflush(stdout) || ferror(stdout))
        err(EXIT_PROBLEM, "cannot write the output");
    return status;
}

/* Settings travel as a launcher's do, so they get the layer and origin that they would have in a job. */
static void export_argument(cp_status (*export_one)(const char *), const char *argument)
{
    if (export_one(argument) < 0)
        refuse("%s", cp_last_error());
}

static cp_param_level parse_level(const char *text)
{
    for (cp_param_level level = CP_LEVEL_USER; level <= CP_LEVEL_DEVELOPER; level++)
        if (!strcasecmp(text, level_name(level)))
            return level;
    refuse("--level takes user, tuner or developer, not '%s'", text);
}

static int parse_ranks(const char *text)
{
    char *end;
    const long ranks = strtol(text, &end, 10);
    if (*end || ranks < 1 || ranks > RANKS_MAX)
        refuse("--memory takes a number of ranks from 1 to %d, not '%s'", RANKS_MAX, text);
    return (int)ranks;
}

static bool wants_colour(const char *when)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    if (!strcmp(when, "auto"))
        return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) && !(terminal && !strcmp(terminal, "dumb"));
    if (strcmp(when, "always") != 0 && strcmp(when, "never") != 0)
        refuse("--color takes auto, always or never, not '%s'", when);
    return !strcmp(when, "always");
}

static void choose_view(request *asked, view chosen, const char *argument)
{
    if (asked->view != VIEW_SUMMARY && (asked->view != chosen || chosen != VIEW_CHECK))
        refuse("give only one of --get, --list, --dump, --check, --components, --memory and --peers");
    asked->view = chosen;
    if (chosen == VIEW_GET)
        asked->name = argument;
    else if (chosen == VIEW_MEMORY)
        asked->ranks = parse_ranks(argument);
    else if (argument)
        export_argument(cp_params_export_file, argument);
}

static request parse_command_line(int argc, char **argv)
{
    request asked = {.level = CP_LEVEL_DEVELOPER};
    bool in_detail = false;
    const char *colour = "auto";
    for (int option; (option = getopt_long(argc, argv, "al:hV", options, nullptr)) != -1;) {
        switch (option) {
        case 'a':
        case 'l':
            in_detail = true;
            asked.level = option == 'l' ? parse_level(optarg) : asked.level;
            break;
        case OPTION_PARAM:
            export_argument(cp_params_export_setting, optarg);
            break;
        case OPTION_PARAM_FILE:
            export_argument(cp_params_export_file, optarg);
            break;
        case OPTION_PROBE:
            asked.probe = true;
            break;
        case OPTION_JSON:
            asked.json = true;
            break;
        case OPTION_COLOR:
            colour = optarg;
            break;
        case 'h':
            fputs(help, stdout);
            exit(finish(EXIT_SUCCESS));
        case 'V':
            printf("commparams_info %s\n", cp_version());
            exit(finish(EXIT_SUCCESS));
        case '?':
            suggest_help();
        default:
            choose_view(&asked, (view)(option - OPTION_VIEW), optarg);
        }
    }
    use_colour = wants_colour(colour);
    for (asked.patterns = argv + optind; asked.view == VIEW_CHECK && *asked.patterns; asked.patterns++)
        export_argument(cp_params_export_file, *asked.patterns);
    if (asked.view == VIEW_SUMMARY && (in_detail || *asked.patterns))
        asked.view = VIEW_PARAMETERS;
    if (*asked.patterns && asked.view != VIEW_PARAMETERS && asked.view != VIEW_DUMP && asked.view != VIEW_LIST)
        refuse("this view takes no name, such as '%s'", *asked.patterns);
    if (asked.json && (asked.view == VIEW_DUMP || asked.view == VIEW_LIST))
        refuse("--dump and --list have no JSON form");
    return asked;
}

static void show_value(const survey *found, const request *asked)
{
    const cp_param_info *info = cp_params_find(found->params, asked->name);
    int64_t bytes;
    if (!info)
        errx(EXIT_PROBLEM, "%s", cp_last_error());
    if (asked->json)
        print_json(json_value(found->params, info), 0);
    else if (info->spec->type == CP_PARAM_SIZE && cp_params_get_number(found->params, asked->name, &bytes) == CP_OK &&
             bytes != INT64_MAX)
        printf("%" PRId64, bytes);
    else
        fputs(info->value, stdout);
    putchar('\n');
}

static void show_check(const survey *found)
{
    for (size_t i = 0; i < found->problem_count; i++) {
        print_styled(STYLE_BAD, "%s: ", severity_name(found->problems[i].severity));
        print_plain("%s", found->problems[i].text);
        putchar('\n');
    }
    if (found->problem_count)
        printf("%zu problem%s\n", found->problem_count, found->problem_count == 1 ? "" : "s");
    else
        puts("no problems");
}

static void show(const survey *found, const request *asked)
{
    const view shown = asked->view;
    /* What these print is used as it stands, so they print nothing that a job would refuse. */
    if ((shown == VIEW_GET || shown == VIEW_DUMP || shown == VIEW_MEMORY) && survey_has(found, CP_PROBLEM_ERROR))
        return;
    if (shown == VIEW_GET)
        show_value(found, asked);
    else if (shown == VIEW_MEMORY)
        show_memory(found, asked->ranks, asked->json);
    else if (asked->json)
        show_json(found, shown);
    else if (shown == VIEW_DUMP)
        show_dump(found, !*asked->patterns);
    else if (shown == VIEW_CHECK)
        show_check(found);
    else if (shown == VIEW_COMPONENTS)
        show_components(found);
    else if (shown == VIEW_PARAMETERS)
        show_parameters(found);
    else if (shown == VIEW_LIST)
        for (const cp_param_info **next = found->selected; *next; next++)
            puts((*next)->spec->name);
    else
        show_summary(found);
}

static int run_alone(const request *asked)
{
    survey found;
    survey_open(&found, asked);
    show(&found, asked);
    fflush(stdout);
    for (size_t i = 0; i < found.problem_count && asked->view != VIEW_CHECK; i++)
        if (found.problems[i].severity != CP_PROBLEM_DORMANT)
            warnx("%s: %s", severity_name(found.problems[i].severity), found.problems[i].text);
    const bool failed = survey_has(&found, asked->view == VIEW_CHECK ? CP_PROBLEM_DORMANT : CP_PROBLEM_ERROR);
    survey_close(&found);
    return failed ? EXIT_PROBLEM : EXIT_SUCCESS;
}

static int run_as_job(const request *asked)
{
    cp_job *job;
    cp_device *device;
    must_succeed(cp_init(nullptr, &job));
    must_succeed(cp_device_open(job, nullptr, &device));
    /* So that there are connections to show. What comes with the second was sent in answer to the first. */
    for (int barriers = 0; barriers < 2; barriers++)
        must_succeed(cp_barrier(device));
    if (cp_rank(job) == 0)
        show_peers(device, cp_size(job), asked->json);
    must_succeed(cp_close(job));
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const request asked = parse_command_line(argc, argv);
    return finish(asked.view == VIEW_PEERS ? run_as_job(&asked) : run_alone(&asked));
}
