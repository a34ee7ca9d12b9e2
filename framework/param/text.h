/* Text handling that ignores the locale, which is the host program's to set. */
#ifndef CP_PARAM_TEXT_H
#define CP_PARAM_TEXT_H

#include <stddef.h>

#define CP_BLANKS " \t\r\n\f\v"
#define CP_DIGITS "0123456789"
#define CP_LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define CP_UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static inline char cp_ascii_lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

/* A character as names are compared: lower case, with dashes and dots as underscores. */
static inline char cp_name_fold(char letter)
{
    return (char)(letter == '-' || letter == '.' ? '_' : cp_ascii_lower(letter));
}

bool cp_is_blank(char letter);

/* 0 to 15, or -1. */
int cp_hex_digit(char letter);

/* Cuts trailing white space in place, and returns the first character that is not white space. */
char *cp_trim(char *text);

/* Whether it begins and ends with the same quotation mark. */
bool cp_is_quoted(const char *text);

/* Whether the `length` characters at `a` and at `b` spell the same name. */
bool cp_same_name(const char *a, const char *b, size_t length);

/* What follows "PREFIX_" in `name`, in any spelling, or NULL if it begins otherwise. */
const char *cp_after_prefix(const char *name, const char *prefix);

/* Steps through a list, which may be NULL. Returns the next item that is not empty, or NULL, and moves the cursor. */
const char *cp_next_item(const char **cursor, const char *separators, size_t *length);

/* Where a word of `length` characters stands in a comma-separated list, or -1. */
int cp_find_item(const char *list, const char *word, size_t length);

/* Turns control characters into question marks, so that the text is one harmless line. */
void cp_make_printable(char *text);

/* A user's text for a message: quoted, escaped and cut short. */
typedef struct cp_excerpt {
    char text[112];
} cp_excerpt;
cp_excerpt cp_excerpt_of(const char *text);

#endif
