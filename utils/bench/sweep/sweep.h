/* Sweeps over sizes, as far as they do not depend on the library that is measured. commparams_bench and its MPI twin
 * each link this folder and supply a sweep_library.
 *
 * A curve is a pattern, which says who sends when and is written here, run over a driver, which makes the calls. */
#ifndef SWEEP_H
#define SWEEP_H

#include <getopt.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define SWEEP_EXIT_USAGE 2
#define SWEEP_EXIT_FINDINGS 3
#define SWEEP_COUNT(array) (sizeof(array) / sizeof *(array))

#define SWEEP_BURST_MAX 64
#define SWEEP_WORD sizeof(uint64_t) /* The element of sums. */
#define SWEEP_BLOCK 64UL            /* Strided data is blocks of this size, */
#define SWEEP_STRIDE 128UL          /* which start this far apart. */

/* ---- Curves ---- */

/* A driver has the entries that its patterns use. They move sweep.size bytes from sweep.out to sweep_slot(source), or
 * for one-sided access between those of rank 0 and the same offsets in rank 1's buffers. */
typedef struct sweep_driver {
    /* Collective. Returns the page-aligned home of both buffers: `heap`, or as much memory of the library's. */
    unsigned char *(*open)(unsigned char *heap, size_t bytes);
    void (*close)(void);

    void (*send)(int rank); /* These two block. A collective is a send, with its root. */
    void (*receive)(int rank);
    void (*post)(int rank, int count); /* Sends, or one-sided operations. */
    void (*post_receives)(int rank, int count);
    void (*finish)(void); /* Waits for all that was posted. */
} sweep_driver;

typedef struct sweep_pattern {
    /* Runs this many steps. Returns the seconds that count on this rank, or SWEEP_ALL_OF_IT. */
    double (*run)(uint64_t steps);
    double (*operations)(void); /* In a step. NULL for one. */
    void (*verify)(void);
    bool any_ranks; /* Otherwise exactly two. */
    bool gathers;   /* Each source has its own part of the incoming buffer. */
    bool sparse;    /* Steps are so slow that only a few sizes are measured by default. */
    bool sizeless;
} sweep_pattern;

#define SWEEP_ALL_OF_IT (-1.0)

enum {
    SWEEP_ALLOCATED = 1 << 0, /* The buffers, or the target's, are the library's memory. */
    SWEEP_STRIDED = 1 << 1,
    SWEEP_GET = 1 << 2,
    SWEEP_SUM = 1 << 3,      /* Accumulate, or allreduce. */
    SWEEP_OWN_TRAIT = 1 << 4 /* This and higher bits are a library's to define. */
};

typedef struct sweep_curve {
    const char *name;
    const char *twin; /* The MPI twin's curve for the same work, or NULL. */
    const sweep_pattern *pattern;
    const sweep_driver *driver;
    unsigned traits;
    const char *summary;
} sweep_curve;

typedef struct sweep_library {
    const sweep_curve *curves;
    size_t curve_count;

    /* These run while a driver is open, and keep its operations moving. */
    void (*barrier)(void);
    void (*maximum)(double *values, int count); /* Of each value over all ranks, in place. */
    void (*notify)(int rank);                   /* Sends an empty message, */
    void (*await)(int rank);                    /* and waits for one. */
} sweep_library;

/* What is being measured now. The program sets the first three. */
typedef struct sweep_state {
    const sweep_library *library;
    int rank, ranks;
    const sweep_curve *curve;
    size_t size;
    unsigned char *home, *out, *in;
    size_t slot;    /* Bytes between the parts of `in`, or 0 if all sources share it. */
    uint64_t steps; /* Run since `in` was cleared. */
} sweep_state;

extern sweep_state sweep;

static inline bool sweep_has(unsigned trait)
{
    return sweep.curve->traits & trait;
}

static inline unsigned char *sweep_slot(int source)
{
    return sweep.in + (size_t)source * sweep.slot;
}

/* ---- patterns.c ---- */

extern const sweep_pattern sweep_round_trips, sweep_bursts, sweep_many_to_one, sweep_all_to_all, sweep_busy_sender,
    sweep_wake_up, sweep_threads, sweep_accesses, sweep_access_bursts, sweep_busy_target, sweep_barriers,
    sweep_broadcasts, sweep_allgathers, sweep_allreduces;

/* ---- data.c ---- */

void *sweep_allocate(size_t count, size_t size);   /* Zeroed. Never NULL. */
unsigned char *sweep_allocate_pages(size_t bytes); /* Untouched. Never NULL. */

/* Gives `out` contents that no other rank and no recent call had, and clears `in`. All ranks call it equally often. */
void sweep_renew(unsigned char *out, size_t out_size, unsigned char *in, size_t in_size);

/* The offset of the first byte that differs from what `source` had in its `out`, or `size`. */
size_t sweep_mismatch(const unsigned char *data, size_t size, int source);

/* These end the process unless the incoming buffer holds, and holds no more than, the data of `source`; or that of the
 * first `sources` ranks added as words, `times` over. */
void sweep_expect(int source, bool strided_here);
void sweep_expect_sum(int sources, uint64_t times);

/* ---- sizes.c ---- */

typedef struct sweep_point {
    size_t size;
    bool unaligned;
    double median, best; /* Seconds for one operation. */
} sweep_point;

typedef struct sweep_series {
    const char *name, *twin;
    sweep_point *points; /* By rising size. The holder frees them. */
    size_t count;
} sweep_series;

/* Reads a size such as 64K, and moves `*text` past it. */
bool sweep_parse_size(const char **text, size_t *size);

/* Ends the process with the reason if `list` is not one that --sizes takes. */
void sweep_check_sizes(const char *list);

/* The points of `list` that suit the curve and whose buffers fit into `memory` on all ranks together. */
sweep_series sweep_plan(const sweep_curve *curve, const char *list, size_t memory);

/* The bytes that the larger of a rank's two buffers spans at this size. */
size_t sweep_span(const sweep_curve *curve, size_t size);

/* ---- options.c ---- */

typedef enum sweep_format { SWEEP_TABLE, SWEEP_CSV, SWEEP_JSON } sweep_format;

typedef struct sweep_options {
    const char *sizes;
    double seconds; /* For one point. */
    int samples;
    size_t memory;
    sweep_format format;
    bool check;
    double noise;      /* A fraction. */
    const char *saved; /* A file to read in the place of measuring, or NULL. */
    bool list;
    char **words; /* The operands. */
    size_t word_count;
} sweep_options;

extern const sweep_options sweep_defaults;
extern const char sweep_options_help[];

enum {
    SWEEP_OPTION_FORMAT = 256,
    SWEEP_OPTION_SIZES,
    SWEEP_OPTION_TIME,
    SWEEP_OPTION_SAMPLES,
    SWEEP_OPTION_MEMORY,
    SWEEP_OPTION_CHECK,
    SWEEP_OPTION_NOISE,
    SWEEP_OPTION_READ,
    SWEEP_OPTION_LIST
};

/* Rows for a program's table of long options. */
// clang-format off
#define SWEEP_LONG_OPTIONS \
    {"format", required_argument, nullptr, SWEEP_OPTION_FORMAT}, \
    {"sizes", required_argument, nullptr, SWEEP_OPTION_SIZES}, \
    {"time", required_argument, nullptr, SWEEP_OPTION_TIME}, \
    {"samples", required_argument, nullptr, SWEEP_OPTION_SAMPLES}, \
    {"memory", required_argument, nullptr, SWEEP_OPTION_MEMORY}, \
    {"check", no_argument, nullptr, SWEEP_OPTION_CHECK}, \
    {"noise", required_argument, nullptr, SWEEP_OPTION_NOISE}, \
    {"read", required_argument, nullptr, SWEEP_OPTION_READ}, \
    {"list", no_argument, nullptr, SWEEP_OPTION_LIST}
// clang-format on

/* Applies what getopt_long returned. Ends the process on a bad value, and on any other option. */
void sweep_take_option(sweep_options *options, int option, const char *value);

/* ---- timing.c ---- */

double sweep_now(void);
double sweep_median(double *values, size_t count); /* Sorts them. */

/* Fills in the times, the same on all ranks, and verifies the data. Collective. */
void sweep_measure(const sweep_curve *curve, sweep_series *series, const sweep_options *options);

/* ---- progress.c ---- A line on rank 0's standard error, if that is a terminal. */

void sweep_progress(const char *what, size_t done, size_t total);
void sweep_progress_clear(void);

/* ---- check.c ---- */

typedef enum sweep_flaw { SWEEP_INVERSION, SWEEP_DROP } sweep_flaw;

typedef struct sweep_finding {
    const char *curve;
    sweep_flaw flaw;
    sweep_point smaller, larger;
    double fraction; /* Of the time that the larger saves, or of the throughput that it loses. */
} sweep_finding;

typedef struct sweep_results {
    const char *library, *route;
    int ranks;
    sweep_series *series;
    size_t count;
    sweep_finding *findings; /* NULL unless they were looked for. The holder frees them. */
    size_t finding_count;
} sweep_results;

void sweep_check(sweep_results *results, double noise);

/* ---- text.c and json.c ---- */

void sweep_print_heading(const sweep_results *results, sweep_format format);
void sweep_print_series(const sweep_results *results, const sweep_series *series, sweep_format format);
void sweep_print_findings(const sweep_results *results, FILE *stream);
void sweep_flush(void); /* Ends the process if standard output has failed. */

struct json_t;
void sweep_dump(const struct json_t *value);

/* Prints the library, route and ranks of `job` and then the members of `body`, which it releases. */
void sweep_print_document(const sweep_results *job, struct json_t *body);
void sweep_print_json(const sweep_results *results);

/* Reads what sweep_print_json wrote. The texts live until the returned document is released. */
struct json_t *sweep_read_json(const char *path, sweep_results *results);

/* ---- command.c ---- */

/* Ends the process if an operand names no curve. Then does --list or --read, which need no job, and exits. */
void sweep_before_job(const sweep_options *options);

/* Measures and prints the curves that the operands choose, and returns the exit status. Collective. */
int sweep_run(const sweep_options *options, const char *library, const char *route);

#endif
