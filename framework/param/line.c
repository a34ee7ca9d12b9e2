#include "param/line.h"

#include "param/text.h"

#include <string.h>

#define NAME_CHARACTERS CP_LOWER_CASE CP_UPPER_CASE CP_DIGITS "_-."

static char *skip_blanks(char *text)
{
    return text + strspn(text, CP_BLANKS);
}

static bool ends_line(char *text)
{
    text = skip_blanks(text);
    return !*text || *text == '#' || *text == ';';
}

/* What follows a keyword and the white space after it, or NULL. */
static char *after_keyword(char *text, const char *keyword)
{
    const size_t length = strlen(keyword);
    return cp_same_name(text, keyword, length) && cp_is_blank(text[length]) ? skip_blanks(text + length) : nullptr;
}

/* Returns the byte for the escape after a backslash, or 0, and moves to the escape's last character. */
static char unescape(char **cursor)
{
    static const char letters[] = "\"'\\$`nrt", bytes[] = "\"'\\$`\n\r\t";
    const char *escape = *cursor;
    if (escape[0] == 'x' && cp_hex_digit(escape[1]) >= 0 && cp_hex_digit(escape[2]) >= 0) {
        *cursor += 2;
        return (char)(cp_hex_digit(escape[1]) * 16 + cp_hex_digit(escape[2]));
    }
    const char *found = strchr(letters, *escape);
    return (char)(found ? bytes[found - letters] : '\0');
}

static const char *const needs_shell = "a shell would expand $ or ` here, but this file is not run by one";

static const char *parse_quoted(char *text, cp_line *line)
{
    const char quote = *text;
    char *in = text + 1, *out = text;
    for (; *in != quote; in++) {
        char byte = *in;
        if (!byte)
            return "the closing quote is missing";
        if (quote == '"' && line->exported && (byte == '$' || byte == '`'))
            return needs_shell;
        if (quote == '"' && byte == '\\') {
            in++;
            byte = unescape(&in);
            if (!byte)
                return "unknown escape (write \\\\ for a backslash, or use single quotes)";
        }
        *out++ = byte;
    }
    *out = '\0';
    line->value = text;
    return ends_line(in + 1) ? nullptr : "text follows the closing quote";
}

static bool has_c_comment(const char *value)
{
    for (; *value; value++)
        if (cp_is_blank(value[0]) && value[1] == '/' && (value[2] == '/' || value[2] == '*'))
            return true;
    return false;
}

static const char *parse_bare(char *text, cp_line *line)
{
    for (char *letter = text; *letter; letter++) {
        if (cp_is_blank(letter[0]) && (letter[1] == '#' || letter[1] == ';')) {
            *letter = '\0';
            break;
        }
    }
    char *value = cp_trim(text);
    line->value = value;
    if (!strncmp(value, "\xe2\x80", 2) && value[2] && strchr("\x98\x99\x9c\x9d\x9e", value[2]))
        return "typographic quotes (use \" or ')";
    if (strstr(value, "\xc2\xa0"))
        return "a no-break space (use a plain one, or quote the value)";
    if (*value && value[strlen(value) - 1] == '\\')
        return "a line cannot be continued with a backslash (quote the value to keep it)";
    if (*value == '=')
        return "a second = (quote the value to keep it)";
    if (has_c_comment(value))
        return "comments begin with # or ; (quote the value to keep // or /*)";
    if (*value == '$')
        return needs_shell;
    if (!line->exported)
        return nullptr;
    if (strpbrk(value, "$`"))
        return needs_shell;
    if (strchr(value, ';') || strchr(value + strcspn(value, CP_BLANKS), '='))
        return "a shell would end the value early (quote it, or write one variable a line)";
    return nullptr;
}

static const char *parse_value(char *text, cp_line *line)
{
    char *start = skip_blanks(text);
    return *start == '"' || *start == '\'' ? parse_quoted(start, line) : parse_bare(text, line);
}

/* What follows `host`, `host:` or `host =`, or NULL. */
static char *host_patterns(char *text)
{
    const size_t length = strlen("host");
    if (!cp_same_name(text, "host", length) || !strchr(":=" CP_BLANKS, text[length]))
        return nullptr;
    return text + length + strspn(text + length, ":=" CP_BLANKS);
}

/* Slurm's node[01-16] and node[1,3] are globs too, but ones that match other hosts. */
static bool is_host_list(const char *set, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (set[i] == ',' ||
            (set[i] == '-' && i && strspn(set + i - 1, CP_DIGITS) && strspn(set + i + 1, CP_DIGITS) > 1))
            return true;
    return false;
}

/* A pattern in another notation would match nothing, on any host, without a word. */
static const char *patterns_fault(const char *patterns)
{
    if (!patterns[strspn(patterns, CP_PATTERN_SEPARATORS)])
        return "a host section needs a pattern, as in [host node*]";
    while (*(patterns += strspn(patterns, NAME_CHARACTERS CP_PATTERN_SEPARATORS "*?]"))) {
        if (*patterns != '[')
            return "a host pattern is a glob: a name with *, ? and [...]";
        const size_t length = strcspn(patterns, "]");
        if (is_host_list(patterns, length))
            return "in a glob, [...] stands for one character (write node0[1-9] node1[0-6] for node[01-16])";
        patterns += length;
    }
    return nullptr;
}

static const char *parse_section(char *text, cp_line *line)
{
    /* A pattern may hold brackets of its own. */
    char *end = text;
    for (int depth = 1; depth; end++) {
        if (!*end)
            return "the closing ] is missing";
        depth += (*end == '[') - (*end == ']');
    }
    if (!ends_line(end))
        return "text follows the closing ]";
    end[-1] = '\0';
    text = cp_trim(text);
    char *name_end = host_patterns(text) ? text : text + strspn(text, NAME_CHARACTERS);
    char *rest = skip_blanks(name_end);
    line->value = host_patterns(rest);
    if (*rest && !line->value)
        return "a section is [PREFIX], [host PATTERN...] or [PREFIX host PATTERN...]";
    const char *fault = line->value ? patterns_fault(line->value) : nullptr;
    if (fault)
        return fault;
    *name_end = '\0';
    line->name = cp_find_item("core,global,commparams", text, strlen(text)) < 0 ? text : "";
    return nullptr;
}

const char *cp_line_parse(char *text, cp_line *line)
{
    *line = (cp_line){.kind = CP_LINE_BLANK};
    text = skip_blanks(text);
    if (ends_line(text))
        return nullptr;
    if (*text == '[') {
        line->kind = CP_LINE_SECTION;
        return parse_section(text + 1, line);
    }
    char *name_end = text + strspn(text, NAME_CHARACTERS);
    char *rest = skip_blanks(name_end);
    if (!cp_find_item("include", text, (size_t)(name_end - text))) {
        line->kind = CP_LINE_INCLUDE;
        const char *fault = parse_value(*rest == '=' ? rest + 1 : name_end, line);
        return fault || *line->value ? fault : "include needs the name of a file";
    }
    line->kind = CP_LINE_SETTING;
    char *variable = after_keyword(text, "export");
    if (variable && *variable != '=') {
        line->exported = true;
        text = variable;
        name_end = text + strspn(text, NAME_CHARACTERS);
        rest = skip_blanks(name_end);
    }
    if ((unsigned char)*rest > '~')
        return "a character that is not ASCII stands before the value";
    if (name_end == text || *rest != '=')
        return "expected NAME = VALUE";
    *name_end = '\0';
    line->name = text;
    return parse_value(rest + 1, line);
}
