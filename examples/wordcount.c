/* Counts words with all the ranks of a job:  commparams_run -n 4 wordcount FILE...
 *
 * Each rank reads an equal share of the bytes and sends every word to the rank that owns its hash, which counts it.
 * The owners then send their `COUNT WORD` lines to rank 0, the only one that prints, so that no launcher can mix two
 * lines. Each phase has a device of its own, because closing a device waits until all its messages are handled. */
#include "wordcount_input.h"
#include "wordcount_table.h"

#include <commparams.h>

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT };

#define EXIT_USAGE 2
#define WORDS_BETWEEN_PROGRESS 4096
#define LINES_BLOCK_BYTES (64 << 10)

typedef struct phase {
    cp_device *device;
    cp_endpoint *endpoint;
    int rank, ranks;
    word_table *counts;
    unsigned words_read;
} phase;

static void check(int status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", cp_last_error());
}

static phase begin_phase(cp_job *job, cp_handler_fn *on_text, word_table *counts)
{
    static const char *const settings[] = {"alloc_default_endpoint=true", nullptr};
    const cp_device_options options = {CP_STRUCT(cp_device_options), .flags = CP_DEVICE_SINGLE_THREADED,
                                       .settings = settings};
    phase begun = {.rank = cp_rank(job), .ranks = cp_size(job), .counts = counts};
    check(cp_device_open(job, &options, &begun.device));
    begun.endpoint = cp_device_endpoint(begun.device, 0);
    check(cp_am_register(begun.endpoint, TEXT, on_text, counts));
    return begun;
}

static void on_word(const cp_message *message, void *counts)
{
    word_table_add(counts, message->payload, message->size, word_hash(message->payload, message->size));
}

static void send_to_owner(const char *word, size_t size, void *arg)
{
    phase *counting = arg;
    const uint64_t hash = word_hash(word, size);
    /* The table uses the low half of the hash, so the high half picks the rank. */
    const int owner = (int)((hash >> 32U) * (uint64_t)counting->ranks >> 32U);
    if (owner == counting->rank)
        word_table_add(counting->counts, word, size, hash);
    else /* CP_MORE lets many words travel together. */
        check(cp_am_send(counting->endpoint, owner, TEXT, word, size, CP_MORE));

    /* Take in the others' words now and then, so that they need not wait for us. */
    if (++counting->words_read % WORDS_BETWEEN_PROGRESS == 0)
        check(cp_progress(counting->device));
}

/* Returns false on every rank if a file cannot be read. */
static bool count_words(cp_job *job, char *const *paths, size_t files, word_table *counts)
{
    phase counting = begin_phase(job, on_word, counts);
    uint64_t *sizes = calloc(files, sizeof *sizes);
    if (!sizes)
        err(EXIT_FAILURE, "cannot list %zu files", files);

    bool readable = counting.rank == 0 && input_survey(paths, files, sizes);
    check(cp_broadcast(counting.device, &readable, sizeof readable, 0));
    if (readable) {
        check(cp_broadcast(counting.device, sizes, files * sizeof *sizes, 0));
        input_read_share(paths, files, sizes, counting.rank, counting.ranks, send_to_owner, &counting);
    }
    free(sizes);
    check(cp_device_close(counting.device));
    return readable;
}

static void on_lines(const cp_message *message, void *)
{
    if (fwrite(message->payload, 1, message->size, stdout) != message->size)
        err(EXIT_FAILURE, "standard output");
}

static void print_counts(cp_job *job, word_table *counts)
{
    const phase printing = begin_phase(job, on_lines, counts);
    char *block = nullptr;
    size_t block_size = 0;
    FILE *lines = open_memstream(&block, &block_size);
    if (!lines)
        err(EXIT_FAILURE, "cannot format the counts");

    size_t cursor = 0;
    const word_count *entry = word_table_next(counts, &cursor);
    while (entry) {
        if (fseek(lines, 0, SEEK_SET) != 0)
            err(EXIT_FAILURE, "cannot format the counts");
        for (size_t bytes = 0; entry && bytes < LINES_BLOCK_BYTES; entry = word_table_next(counts, &cursor)) {
            const int prefix = fprintf(lines, "%" PRIu64 " ", entry->count);
            if (prefix < 0 || fwrite(entry->word, entry->size, 1, lines) != 1 || putc('\n', lines) == EOF)
                err(EXIT_FAILURE, "cannot format the counts");
            bytes += (size_t)prefix + entry->size + 1;
        }
        if (fflush(lines) != 0)
            err(EXIT_FAILURE, "cannot format the counts");
        check(cp_am_send(printing.endpoint, 0, TEXT, block, block_size, 0));
    }
    (void)fclose(lines);
    free(block);
    check(cp_device_close(printing.device));
}

static int print_usage(const cp_job *job, FILE *stream, int exit_status)
{
    if (cp_rank(job) == 0)
        (void)fputs("Usage: commparams_run -n RANKS wordcount [--commparams NAME=VALUE]... FILE...\n"
                    "Prints a `COUNT WORD` line for each different word, in no particular order.\n"
                    "A word is a run of bytes that are not ASCII white space. The FILE - is standard input.\n",
                    stream);
    return exit_status;
}

int main(int argc, char **argv)
{
    cp_job *job;
    check(cp_init(&(cp_job_options){CP_STRUCT(cp_job_options), .argc = &argc, .argv = argv}, &job));

    word_table counts = {};
    int exit_status = EXIT_SUCCESS;
    if (argc < 2)
        exit_status = print_usage(job, stderr, EXIT_USAGE);
    else if (strcmp(argv[1], "--help") == 0)
        exit_status = print_usage(job, stdout, EXIT_SUCCESS);
    else if (count_words(job, argv + 1, (size_t)argc - 1, &counts))
        print_counts(job, &counts);
    else
        exit_status = EXIT_FAILURE;

    word_table_clear(&counts);
    if (fflush(stdout) != 0)
        err(EXIT_FAILURE, "standard output");
    check(cp_close(job));
    return exit_status;
}
