/* commparams_bench: the command line, and the table of suites. */
#include "curves/curves.h"
#include "tune/tune.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct suite {
    const char *name;
    void (*run)(void);
    bool needs_pair;
    const char *summary;
} suite;

static const suite suites[] = {
    {"msg", bench_messages, true, "latency, rate and bandwidth of active messages"},
    {"tag", bench_tags, true, "latency and rate of tagged messages"},
    {"threads", bench_threads, true, "the rate of active messages on a thread-safe device"},
    {"rma", bench_windows, true, "put, get, atomics, locks and fences on windows"},
    {"barrier", bench_barrier, false, "the time of a barrier"},
    {"init", bench_init, false, "start, one barrier, and close"},
};

typedef enum action { RUN_SUITES, SWEEP, TUNE, ACTIONS } action;

typedef struct command {
    action action;
    sweep_options options;
    const char *not_for[ACTIONS]; /* An option that was given, and that this action has no use for. */
} command;

static void print_help(void)
{
    puts("Usage: commparams_run -n RANKS commparams_bench [OPTION]... [SUITE]...\n"
         "       commparams_run -n RANKS commparams_bench --sweep [OPTION]... [CURVE]...\n"
         "       commparams_run -n 2 commparams_bench --tune [OPTION]... [FILE]\n"
         "Measures commparams. With no SUITE or CURVE, runs each one that suits the number of ranks.\n\nSuites:");
    for (size_t index = 0; index < SWEEP_COUNT(suites); index++)
        printf("  %-8s %s%s\n", suites[index].name, suites[index].summary,
               suites[index].needs_pair ? " (2 ranks)" : "");
    printf("\nOptions:\n"
           "  --brief                  print the suites as `NAME VALUE UNIT` rows\n"
           "  --sweep                  measure curves over sizes\n"
           "  --tune                   measure the thresholds, print them as a parameter file, and write FILE\n"
           "%s"
           "  --commparams NAME=VALUE  set a parameter\n"
           "  --help                   print this text\n"
           "  --version                print the version\n",
           sweep_options_help);
}

static const suite *find_suite(const char *name)
{
    for (size_t index = 0; index < SWEEP_COUNT(suites); index++)
        if (strcmp(suites[index].name, name) == 0)
            return &suites[index];
    errx(SWEEP_EXIT_USAGE, "there is no suite '%s'; --help lists them, and curves need --sweep", name);
}

static void choose_action(command *given, action wanted)
{
    if (given->action != RUN_SUITES && given->action != wanted)
        errx(SWEEP_EXIT_USAGE, "--tune does not go with --sweep, --list or --read");
    given->action = wanted;
}

static void note_option(command *given, int option, const char *name)
{
    if (option == SWEEP_OPTION_LIST || option == SWEEP_OPTION_READ)
        choose_action(given, SWEEP);
    if (option != SWEEP_OPTION_FORMAT)
        given->not_for[RUN_SUITES] = name;
    if (option != SWEEP_OPTION_TIME && option != SWEEP_OPTION_SAMPLES)
        given->not_for[TUNE] = name;
}

static void check_command(const command *given)
{
    const sweep_options *options = &given->options;
    if (bench.brief && (given->action != RUN_SUITES || options->format != SWEEP_TABLE))
        errx(SWEEP_EXIT_USAGE, "--brief is a format of its own, and only for suites");
    if (given->not_for[given->action])
        errx(SWEEP_EXIT_USAGE, "--%s %s", given->not_for[given->action],
             given->action == TUNE ? "does not go with --tune" : "needs --sweep");
    if (given->action == TUNE && options->word_count > 1)
        errx(SWEEP_EXIT_USAGE, "--tune writes one file, not also '%s'", options->words[1]);
    if (given->action == SWEEP)
        sweep_before_job(options);
    for (size_t index = 0; given->action == RUN_SUITES && index < options->word_count; index++)
        find_suite(options->words[index]);
}

static void parse_arguments(int argc, char **argv, command *given)
{
    enum { OPERAND = 1, BRIEF, SWEEP_CURVES, TUNE_THRESHOLDS, SETTING, HELP, SHOW_VERSION };
    static const struct option known[] = {SWEEP_LONG_OPTIONS,
                                          {"brief", no_argument, nullptr, BRIEF},
                                          {"sweep", no_argument, nullptr, SWEEP_CURVES},
                                          {"tune", no_argument, nullptr, TUNE_THRESHOLDS},
                                          {"commparams", required_argument, nullptr, SETTING},
                                          {"help", no_argument, nullptr, HELP},
                                          {"version", no_argument, nullptr, SHOW_VERSION},
                                          {0}};
    sweep_options *options = &given->options;
    *options = sweep_defaults;
    options->words = (char **)sweep_allocate((size_t)argc, sizeof(char *));

    /* The "-" keeps argv in order for cp_init, which applies the settings. */
    for (int option, index = 0; (option = getopt_long(argc, argv, "-", known, &index)) != -1;) {
        switch (option) {
        case OPERAND:
            options->words[options->word_count++] = optarg;
            break;
        case BRIEF:
            bench.brief = true;
            break;
        case SWEEP_CURVES:
            choose_action(given, SWEEP);
            break;
        case TUNE_THRESHOLDS:
            choose_action(given, TUNE);
            break;
        case SETTING:
            break;
        case HELP:
            print_help();
            exit(EXIT_SUCCESS);
        case SHOW_VERSION:
            printf("commparams_bench %s\n", cp_version());
            exit(EXIT_SUCCESS);
        default:
            sweep_take_option(options, option, optarg);
            note_option(given, option, known[index].name);
        }
    }
    for (int index = optind; index < argc; index++)
        options->words[options->word_count++] = argv[index];
    bench.format = options->format;
    check_command(given);
}

static int run_suites(const sweep_options *options, const sweep_results *job)
{
    /* A lone rank has nothing to measure, so it keeps the suites for two and is told how to start them. */
    const suite **chosen =
        (const suite **)sweep_allocate(options->word_count + SWEEP_COUNT(suites), sizeof(const suite *));
    size_t count = 0;
    for (; count < options->word_count; count++)
        chosen[count] = find_suite(options->words[count]);
    for (size_t index = 0; options->word_count == 0 && index < SWEEP_COUNT(suites); index++)
        if (!suites[index].needs_pair || bench.ranks <= 2)
            chosen[count++] = &suites[index];

    for (size_t index = 0; index < count; index++) {
        const char *name = chosen[index]->name;
        if (!chosen[index]->needs_pair || bench.ranks == 2)
            continue;
        if (bench.rank == 0)
            warnx("the suite '%s' needs 2 ranks, not %d: run `commparams_run -n 2 commparams_bench %s`", name,
                  bench.ranks, name);
        free((void *)chosen);
        return SWEEP_EXIT_USAGE;
    }

    if (bench.rank == 0)
        bench_report_begin(job);
    for (size_t index = 0; index < count; index++)
        chosen[index]->run();
    if (bench.rank == 0)
        bench_report_end(job);
    free((void *)chosen);
    return EXIT_SUCCESS;
}

static int run(const command *given)
{
    cp_route route;
    char library[64], way[sizeof route + 64];
    const int last = bench.ranks - 1;
    bench_check((cp_status)cp_device_routes(bench.device, 0, last, &route, 1));
    snprintf(library, sizeof library, "commparams %s", cp_version());
    snprintf(way, sizeof way, "rank 0 reaches rank %d over %s%s%s", last, route.component, *route.detail ? " " : "",
             route.detail);
    if (given->action == SWEEP)
        return sweep_run(&given->options, library, way);
    const sweep_results job = {.library = library, .route = way, .ranks = bench.ranks};
    return given->action == TUNE ? tune_run(&given->options, &job, route.component) : run_suites(&given->options, &job);
}

int main(int argc, char **argv)
{
    static command given;
    sweep.library = &curve_library;
    parse_arguments(argc, argv, &given);

    const cp_job_options job_options = {CP_STRUCT(cp_job_options), .argc = &argc, .argv = argv};
    const cp_device_options device_options = {CP_STRUCT(cp_device_options), .flags = CP_DEVICE_SINGLE_THREADED};
    const double began = sweep_now();
    bench_check(cp_init(&job_options, &bench.job));
    bench_check(cp_device_open(bench.job, &device_options, &bench.device));
    bench.start_seconds = sweep_now() - began;
    bench.endpoint = bench_first_endpoint(bench.device);
    sweep.rank = bench.rank = cp_rank(bench.job);
    sweep.ranks = bench.ranks = cp_size(bench.job);
    bench.peer = !bench.rank;

    const int status = run(&given);

    bench_check(cp_close(bench.job));
    free(bench.outgoing);
    free(bench.incoming);
    free((void *)given.options.words);
    return status;
}
