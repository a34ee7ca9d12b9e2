#include "wordcount_input.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BYTES (128UL << 10U)
#define WHOLE_STREAM UINT64_MAX

typedef struct scanner {
    input_word_fn *visit;
    void *arg;
    char *buffer;
    size_t capacity;
} scanner;

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool means_standard_input(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
}

/* Returns 0 or an errno value. Opens nothing, since opening a named pipe would disturb its writer. */
static int survey_file(const char *path, uint64_t *size)
{
    struct stat status;
    *size = 0;
    if (means_standard_input(path))
        return 0;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return errno;
    if (S_ISREG(status.st_mode))
        *size = (uint64_t)status.st_size;
    return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

bool input_survey(char *const *paths, size_t files, uint64_t *sizes)
{
    bool readable = true;
    for (size_t file = 0; file < files; file++) {
        const int error = survey_file(paths[file], &sizes[file]);
        if (error) {
            warnx("%s: %s", paths[file], strerror(error));
            readable = false;
        }
    }
    return readable;
}

/* Reads more after the first `kept` bytes of the buffer, which grows so that a word of any length fits. */
static size_t read_more(scanner *scan, int descriptor, const char *path, size_t kept)
{
    if (kept + READ_BYTES > scan->capacity) {
        scan->capacity = 2 * (kept + READ_BYTES);
        char *grown = realloc(scan->buffer, scan->capacity);
        if (!grown)
            err(EXIT_FAILURE, "%s: cannot hold a word of over %zu bytes", path, kept);
        scan->buffer = grown;
    }
    const ssize_t bytes = read(descriptor, scan->buffer + kept, READ_BYTES);
    if (bytes < 0)
        err(EXIT_FAILURE, "%s", path);
    return (size_t)bytes;
}

/* Visits the words that start in the next `length` bytes, but for one at the very start if `skipping`. */
static void scan_words(scanner *scan, int descriptor, const char *path, uint64_t length, bool skipping)
{
    size_t unfinished = 0; /* The buffer starts with this much of a word. */
    for (size_t bytes; (bytes = read_more(scan, descriptor, path, unfinished)) > 0;) {
        char *const text = scan->buffer;
        const size_t filled = unfinished + bytes;
        size_t start = 0;
        for (size_t at = unfinished; at < filled && start < length; at++) {
            if (!is_space(text[at]))
                continue;
            if (at > start && !skipping)
                scan->visit(text + start, at - start, scan->arg);
            skipping = false;
            start = at + 1;
        }
        if (skipping)
            start = filled;
        if (start >= length)
            return;
        length -= start;
        unfinished = filled - start;
        if (start > 0)
            memmove(text, text + start, unfinished);
    }
    if (unfinished > 0)
        scan->visit(scan->buffer, unfinished, scan->arg);
}

/* Visits the words that start from `begin` to before `end`. */
static void scan_file(scanner *scan, const char *path, uint64_t begin, uint64_t end)
{
    if (means_standard_input(path)) {
        scan_words(scan, STDIN_FILENO, path, WHOLE_STREAM, false);
        return;
    }
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        err(EXIT_FAILURE, "%s", path);
    if (end != WHOLE_STREAM && (uint64_t)status.st_size < end)
        errx(EXIT_FAILURE, "%s: the file has shrunk, or is not the same on every rank", path);

    /* The byte before the share tells whether its first word is the previous reader's. */
    const bool follows_another = begin > 0;
    if (follows_another && lseek(descriptor, (off_t)--begin, SEEK_SET) < 0)
        err(EXIT_FAILURE, "%s", path);
    scan_words(scan, descriptor, path, end - begin, follows_another);
    close(descriptor);
}

void input_read_share(char *const *paths, size_t files, const uint64_t *sizes, int reader, int readers,
                      input_word_fn *visit, void *arg)
{
    uint64_t total = 0;
    for (size_t file = 0; file < files; file++)
        total += sizes[file];
    const uint64_t share = total / (uint64_t)readers + 1;
    const uint64_t share_begin = share * (uint64_t)reader;

    scanner scan = {.visit = visit, .arg = arg};
    uint64_t file_begin = 0;
    for (size_t file = 0; file < files; file_begin += sizes[file++]) {
        const uint64_t begin = MAX(share_begin, file_begin);
        const uint64_t end = MIN(share_begin + share, file_begin + sizes[file]);
        if (begin < end)
            scan_file(&scan, paths[file], begin - file_begin, end - file_begin);
        else if (sizes[file] == 0 && reader == 0)
            scan_file(&scan, paths[file], 0, WHOLE_STREAM);
    }
    free(scan.buffer);
}
