/* Reads parameter files: bytes into lines, sections and includes. */
#include "param/line.h"
#include "param/store.h"
#include "param/text.h"
#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_SIZE_MAX (1 << 20)
#define LINE_SIZE_MAX (1 << 16)
#define NESTING_MAX 8
#define FILES_MAX 128
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct reader {
    cp_params *params;
    const struct reader *includer;
    int depth;
    const char *path;
    struct stat identity;
    unsigned line;
    const char *prefix;
    cp_place place;
    bool after_host_heading; /* Only empty lines have followed it. */
} reader;

static cp_status read_file(reader *file, bool required);

static cp_status refuse_file(const reader *file, const char *cause)
{
    if (file->includer)
        return cp_params_add_fault(file->params, "%s:%u: cannot include %s: %s", file->includer->path,
                                   file->includer->line, file->path, cause);
    return cp_params_add_fault(file->params, "%s: cannot read the parameter file: %s", file->path, cause);
}

static cp_status refuse_line(const reader *file, const char *cause)
{
    return cp_params_add_fault(file->params, "%s:%u: %s", file->path, file->line, cause);
}

static void copy_lower(char *to, size_t size, const char *from, size_t length)
{
    snprintf(to, size, "%.*s", (int)length, from);
    for (; *to; to++)
        *to = cp_ascii_lower(*to);
}

/* By the whole name, or by its part before the first dot. */
static bool matches_this_host(const char *patterns)
{
    char whole[HOST_NAME_MAX + 1] = "", host[sizeof whole], short_host[sizeof whole], pattern[PATH_MAX];
    gethostname(whole, sizeof whole);
    copy_lower(host, sizeof host, whole, strlen(whole));
    copy_lower(short_host, sizeof short_host, whole, strcspn(whole, "."));
    size_t length;
    for (const char *item; (item = cp_next_item(&patterns, CP_PATTERN_SEPARATORS, &length));) {
        copy_lower(pattern, sizeof pattern, item, length);
        if (!fnmatch(pattern, host, 0) || !fnmatch(pattern, short_host, 0))
            return true;
    }
    return false;
}

// NOLINTBEGIN(misc-no-recursion): includes nest at most NESTING_MAX deep.
static cp_status include(const reader *file, const char *name)
{
    char expanded[PATH_MAX], *path;
    if (!cp_expand_home(name, strlen(name), expanded, sizeof expanded))
        return refuse_line(file, "the path to include is too long");
    const char *slash = strrchr(file->path, '/');
    const int directory_length = expanded[0] != '/' && slash ? (int)(slash + 1 - file->path) : 0;
    if (asprintf(&path, "%.*s%s", directory_length, file->path, expanded) < 0)
        return cp_fail_memory("a file name");
    reader included = {.params = file->params, .includer = file, .depth = file->depth + 1, .path = path};
    included.place = (cp_place){.layer = file->place.layer, .upper = file->place.upper};
    const cp_status status = read_file(&included, true);
    free(path);
    return status;
}

static cp_status assign(const reader *file, const cp_line *line)
{
    const bool whole = !*file->prefix || line->exported || cp_after_prefix(line->name, file->prefix) ||
                       cp_after_prefix(line->name, CP_PARAM_PREFIX);
    char name[4 * CP_PARAM_NAME_MAX], origin[PATH_MAX + 16];
    snprintf(name, sizeof name, "%s%s%s", whole ? "" : file->prefix, whole ? "" : "_", line->name);
    snprintf(origin, sizeof origin, "%s:%u", file->path, file->line);
    return cp_params_add_setting(file->params, name, line->value, origin, file->place);
}

static cp_status read_line(reader *file, char *text)
{
    /* Files that were joined with cat have the mark in the middle too. */
    if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    text += strspn(text, CP_BLANKS);
    if (!*text)
        return CP_OK;
    const cp_excerpt written = cp_excerpt_of(text);
    cp_line line;
    const char *fault = cp_line_parse(text, &line);
    const bool heading = !fault && line.kind == CP_LINE_SECTION;
    if (heading && file->after_host_heading && *line.name && !line.value)
        fault = "sections do not nest, so this one would hold on every host (write [PREFIX host PATTERN...])";
    file->after_host_heading = heading && line.value;
    if (fault) {
        /* What stands under a broken heading is not known to be for this host. */
        file->place.other_host |= line.kind == CP_LINE_SECTION;
        return cp_params_add_fault(file->params, "%s:%u: %s, in %s", file->path, file->line, fault, written.text);
    }
    switch (line.kind) {
    case CP_LINE_SECTION:
        file->prefix = line.name;
        file->place.section = line.value ? file->line : 0;
        file->place.other_host = line.value && !matches_this_host(line.value);
        return CP_OK;
    case CP_LINE_INCLUDE:
        return file->place.other_host ? CP_OK : include(file, line.value);
    case CP_LINE_SETTING:
        return assign(file, &line);
    default:
        return CP_OK;
    }
}

static cp_status read_lines(reader *file, char *text, size_t size)
{
    file->line = 1;
    file->prefix = "";
    if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2) || !text[0] || !text[1]))
        return refuse_line(file, "the file is UTF-16, UTF-32 or binary; save it as UTF-8");
    cp_status status = CP_OK;
    for (const char *end = text + size; text < end && status == CP_OK; file->line++) {
        const size_t length = strcspn(text, "\r\n");
        if (text + length < end && !text[length])
            return refuse_line(file, "a NUL byte, so the file is UTF-16 or binary; save it as UTF-8");
        char *next = text + length + 1 + (text[length] == '\r' && text[length + 1] == '\n');
        text[length] = '\0';
        status = length > LINE_SIZE_MAX ? refuse_line(file, "the line is longer than 64 KiB") : read_line(file, text);
        if (cp_params_is_full(file->params))
            break;
        text = next;
    }
    return status;
}

static bool includes_itself(const reader *file)
{
    for (const reader *outer = file->includer; outer; outer = outer->includer)
        if (outer->identity.st_dev == file->identity.st_dev && outer->identity.st_ino == file->identity.st_ino)
            return true;
    return false;
}

/* Returns why it failed, or NULL. `text` has room for FILE_SIZE_MAX + 1 bytes. */
static const char *read_bytes(reader *file, int descriptor, char *text, size_t *size)
{
    if (fstat(descriptor, &file->identity) || fcntl(descriptor, F_SETFL, 0))
        return strerror(errno);
    if (S_ISDIR(file->identity.st_mode))
        return "it is a directory";
    if (includes_itself(file))
        return "it is already being read, so this is an include loop";
    for (*size = 0; *size <= FILE_SIZE_MAX;) {
        const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, text + *size, FILE_SIZE_MAX + 1 - *size));
        if (count < 0)
            return strerror(errno);
        if (!count && !*size && S_ISFIFO(file->identity.st_mode))
            return "it is a pipe with nothing in it, and only one process can read a pipe (use a regular file)";
        if (!count) {
            text[*size] = '\0';
            return nullptr;
        }
        *size += (size_t)count;
    }
    return "it is larger than 1 MiB";
}

/* Under sudo or a batch system, HOME may be closed to us. The administrator's files get no such allowance. */
static bool is_absent(const reader *file, int error)
{
    return error == ENOENT || error == ENOTDIR ||
           (file->place.layer == CP_LAYER_USER_FILE && access(file->path, F_OK) != 0);
}

static cp_status read_file(reader *file, bool required)
{
    cp_params *params = file->params;
    if (file->depth > NESTING_MAX)
        return refuse_file(file, "includes nest more than 8 deep");
    if (params->files.count >= FILES_MAX)
        return refuse_file(file, "more than 128 parameter files");
    cp_status status = cp_params_add_file(params, (cp_param_file){file->path, file->place.layer, false});
    if (status < 0)
        return status;
    file->place.file = (unsigned)params->files.count;
    /* Opening a pipe that nobody writes would otherwise block for good. */
    const int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        const int error = errno;
        return !required && is_absent(file, error) ? CP_OK : refuse_file(file, strerror(error));
    }
    size_t size = 0;
    char *text = malloc(FILE_SIZE_MAX + 1);
    const char *fault = text ? read_bytes(file, descriptor, text, &size) : nullptr;
    close(descriptor);
    if (!text)
        return cp_fail_memory("a parameter file");
    ((cp_param_file *)params->files.items[file->place.file - 1])->read = !fault;
    status = fault ? refuse_file(file, fault) : read_lines(file, text, size);
    free(text);
    return status;
}
// NOLINTEND(misc-no-recursion)

cp_status cp_file_read(cp_params *params, const char *path, cp_place place, bool required)
{
    return read_file(&(reader){.params = params, .path = path, .place = place}, required);
}
