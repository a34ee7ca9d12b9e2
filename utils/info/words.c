/* Names of things, and safe ways to print and to give up. */
#include "info.h"

#include <err.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define WRAP_WIDTH 96

bool use_colour;

void *must_have(void *allocated)
{
    if (!allocated)
        errx(EXIT_PROBLEM, "out of memory");
    return allocated;
}

void must_succeed(cp_status status)
{
    if (status < 0)
        errx(EXIT_PROBLEM, "%s", cp_last_error());
}

__attribute__((format(printf, 1, 0))) static void print_safely(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        text = must_have(nullptr);
    for (const char *letter = text; *letter; letter++)
        putchar((unsigned char)*letter < ' ' || *letter == '\x7f' ? '?' : *letter);
    free(text);
}

void print_plain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_safely(format, arguments);
    va_end(arguments);
}

void print_styled(style chosen, const char *format, ...)
{
    static const int codes[] = {[STYLE_HEADING] = 1, [STYLE_GOOD] = 32, [STYLE_BAD] = 31, [STYLE_FAINT] = 2};
    if (use_colour)
        printf("\033[%dm", codes[chosen]);
    va_list arguments;
    va_start(arguments, format);
    print_safely(format, arguments);
    va_end(arguments);
    if (use_colour)
        fputs("\033[0m", stdout);
}

void print_value(const char *value)
{
    char *quoted = must_have(cp_param_quote(value));
    fputs(quoted, stdout);
    free(quoted);
}

void print_wrapped(const char *indent, const char *text)
{
    while (*text) {
        size_t length = strnlen(text, WRAP_WIDTH + 1);
        const char *space = length > WRAP_WIDTH ? memrchr(text, ' ', length) : nullptr;
        if (space)
            length = (size_t)(space - text);
        print_plain("%s%.*s", indent, (int)length, text);
        putchar('\n');
        text += length + strspn(text + length, " ");
    }
}

const char *type_name(cp_param_type type)
{
    static const char *const names[] = {"boolean", "integer", "size",   "fraction", "duration",
                                        "enum",    "flags",   "string", "paths"};
    return names[type];
}

const char *level_name(cp_param_level level)
{
    static const char *const names[] = {"user", "tuner", "developer"};
    return names[level];
}

const char *layer_name(cp_param_layer layer)
{
    static const char *const names[] = {"default",     "system file",  "user file", "named file",
                                        "environment", "command line", "API",       "override file"};
    return names[layer];
}

const char *severity_name(cp_param_severity severity)
{
    static const char *const names[] = {"dormant", "warning", "error"};
    return names[severity];
}

json_t *json_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (string)
        return string;
    char *quoted = must_have(cp_param_quote(text));
    string = json_string(quoted);
    free(quoted);
    return string;
}

void print_json(json_t *document, size_t flags)
{
    json_dumpf(must_have(document), stdout, flags | JSON_ENCODE_ANY);
    json_decref(document);
}
