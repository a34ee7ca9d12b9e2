/* commparams_bench: the command line, and the table of suites. */
#include "bench.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_USAGE 2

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
#define SUITE_COUNT (sizeof suites / sizeof *suites)

typedef struct plan {
    const suite **suites;
    size_t count;
} plan;

static void print_help(void)
{
    puts("Usage: commparams_run -n RANKS commparams_bench [OPTION]... [SUITE]...\n"
         "Measures commparams. With no SUITE, runs each one that suits the number of ranks.\n\nSuites:");
    for (size_t index = 0; index < SUITE_COUNT; index++)
        printf("  %-8s %s%s\n", suites[index].name, suites[index].summary,
               suites[index].needs_pair ? " (2 ranks)" : "");
    puts("\nOptions:\n"
         "  --brief                  print only `NAME VALUE UNIT` rows\n"
         "  --commparams NAME=VALUE  set a parameter\n"
         "  --help                   print this text\n"
         "  --version                print the version");
}

static const suite *find_suite(const char *name)
{
    for (size_t index = 0; index < SUITE_COUNT; index++)
        if (strcmp(suites[index].name, name) == 0)
            return &suites[index];
    errx(EXIT_USAGE, "there is no suite '%s'; --help lists them", name);
}

static plan parse_arguments(int argc, char **argv)
{
    enum { OPERAND = 1, BRIEF, SETTING, HELP, SHOW_VERSION };
    static const struct option options[] = {{"brief", no_argument, NULL, BRIEF},
                                            {"commparams", required_argument, NULL, SETTING},
                                            {"help", no_argument, NULL, HELP},
                                            {"version", no_argument, NULL, SHOW_VERSION},
                                            {0}};
    plan chosen = {.suites = (const suite **)calloc((size_t)argc + SUITE_COUNT, sizeof(const suite *))};
    if (!chosen.suites)
        err(EXIT_FAILURE, "cannot allocate the list of suites");

    /* The "-" keeps argv in order for cp_init, which applies the settings. */
    for (int option; (option = getopt_long(argc, argv, "-", options, NULL)) != -1;) {
        switch (option) {
        case OPERAND:
            chosen.suites[chosen.count++] = find_suite(optarg);
            break;
        case BRIEF:
            bench.brief = true;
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
            errx(EXIT_USAGE, "--help lists the options");
        }
    }
    for (int index = optind; index < argc; index++)
        chosen.suites[chosen.count++] = find_suite(argv[index]);
    return chosen;
}

/* A lone rank has nothing to measure, so it keeps the suites for two and is told how to start them. */
static void choose_default_suites(plan *chosen)
{
    for (size_t index = 0; index < SUITE_COUNT; index++)
        if (!suites[index].needs_pair || bench.ranks <= 2)
            chosen->suites[chosen->count++] = &suites[index];
}

static bool suits_rank_count(const plan *chosen)
{
    for (size_t index = 0; index < chosen->count; index++) {
        const char *name = chosen->suites[index]->name;
        if (!chosen->suites[index]->needs_pair || bench.ranks == 2)
            continue;
        if (bench.rank == 0)
            warnx("the suite '%s' needs 2 ranks, not %d: run `commparams_run -n 2 commparams_bench %s`", name,
                  bench.ranks, name);
        return false;
    }
    return true;
}

static void print_heading(void)
{
    cp_route route;
    const int last = bench.ranks - 1;
    bench_check((cp_status)cp_device_routes(bench.device, 0, last, &route, 1));
    printf("commparams %s, %d rank%s; rank 0 reaches rank %d over %s%s%s\n\n", cp_version(), bench.ranks,
           last ? "s" : "", last, route.component, *route.detail ? " " : "", route.detail);
}

int main(int argc, char **argv)
{
    plan chosen = parse_arguments(argc, argv);

    const cp_job_options job_options = {CP_STRUCT(cp_job_options), .argc = &argc, .argv = argv};
    const cp_device_options device_options = {CP_STRUCT(cp_device_options), .flags = CP_DEVICE_SINGLE_THREADED};
    const double began = bench_now();
    bench_check(cp_init(&job_options, &bench.job));
    bench_check(cp_device_open(bench.job, &device_options, &bench.device));
    bench.start_seconds = bench_now() - began;
    bench.endpoint = cp_device_endpoint(bench.device, 0);
    if (!bench.endpoint)
        bench_check(cp_endpoint_open(bench.device, 0, &bench.endpoint));
    bench.rank = cp_rank(bench.job);
    bench.ranks = cp_size(bench.job);
    bench.peer = !bench.rank;

    if (chosen.count == 0)
        choose_default_suites(&chosen);
    const bool runnable = suits_rank_count(&chosen);
    if (runnable && !bench.brief && bench.rank == 0)
        print_heading();
    for (size_t index = 0; runnable && index < chosen.count; index++)
        chosen.suites[index]->run();

    bench_check(cp_close(bench.job));
    free(bench.outgoing);
    free(bench.incoming);
    free((void *)chosen.suites);
    return runnable ? EXIT_SUCCESS : EXIT_USAGE;
}
