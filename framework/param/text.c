#include "param/text.h"

#include <commparams/param.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ESCAPE_MAX 4

bool cp_is_blank(char letter)
{
    return letter && strchr(CP_BLANKS, letter);
}

int cp_hex_digit(char letter)
{
    static const char digits[] = CP_DIGITS "abcdef";
    const char *found = letter ? strchr(digits, cp_ascii_lower(letter)) : nullptr;
    return found ? (int)(found - digits) : -1;
}

char *cp_trim(char *text)
{
    size_t length = strlen(text);
    while (length && cp_is_blank(text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, CP_BLANKS);
}

bool cp_is_quoted(const char *text)
{
    const size_t length = strlen(text);
    return length >= 2 && (text[0] == '"' || text[0] == '\'') && text[length - 1] == text[0];
}

bool cp_same_name(const char *a, const char *b, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (cp_name_fold(a[i]) != cp_name_fold(b[i]))
            return false;
    return true;
}

const char *cp_after_prefix(const char *name, const char *prefix)
{
    const size_t length = strlen(prefix);
    return cp_same_name(name, prefix, length) && cp_name_fold(name[length]) == '_' ? name + length + 1 : nullptr;
}

const char *cp_next_item(const char **cursor, const char *separators, size_t *length)
{
    if (!*cursor)
        return nullptr;
    const char *item = *cursor + strspn(*cursor, separators);
    *length = strcspn(item, separators);
    *cursor = item + *length;
    return *length ? item : nullptr;
}

int cp_find_item(const char *list, const char *word, size_t length)
{
    size_t item_length;
    const char *item;
    for (int index = 0; (item = cp_next_item(&list, ", ", &item_length)); index++)
        if (item_length == length && cp_same_name(item, word, length))
            return index;
    return -1;
}

void cp_make_printable(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}

/* Writes one byte as it stands between double quotes, and returns the end. */
static char *escape(char *out, unsigned char byte)
{
    static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    const char *found = strchr(special, byte);
    if (found) {
        *out++ = '\\';
        *out++ = letters[found - special];
    } else if (byte < ' ' || byte > '~') {
        out += snprintf(out, ESCAPE_MAX + 1, "\\x%02x", byte);
    } else {
        *out++ = (char)byte;
    }
    return out;
}

static void quote(const char *value, char *out, size_t size)
{
    const char *last = out + size - ESCAPE_MAX - sizeof "...\"";
    *out++ = '"';
    while (*value && out <= last)
        out = escape(out, (unsigned char)*value++);
    stpcpy(out, *value ? "...\"" : "\"");
}

cp_excerpt cp_excerpt_of(const char *text)
{
    cp_excerpt excerpt;
    quote(text, excerpt.text, sizeof excerpt.text);
    return excerpt;
}

char *cp_param_quote(const char *value)
{
    if (*value && !value[strspn(value, CP_LOWER_CASE CP_UPPER_CASE CP_DIGITS "_-+.,:/%^@")])
        return strdup(value);
    const size_t size = strlen(value) * ESCAPE_MAX + sizeof "\"...\"" + ESCAPE_MAX;
    char *quoted = malloc(size);
    if (quoted)
        quote(value, quoted, size);
    return quoted;
}
