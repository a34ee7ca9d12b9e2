/* The grammar of one line of a parameter file. */
#ifndef CP_PARAM_LINE_H
#define CP_PARAM_LINE_H

#include "param/text.h"

/* Between the patterns of a host section. */
#define CP_PATTERN_SEPARATORS ",\"'" CP_BLANKS

typedef enum cp_line_kind { CP_LINE_BLANK, CP_LINE_SETTING, CP_LINE_SECTION, CP_LINE_INCLUDE } cp_line_kind;

typedef struct cp_line {
    cp_line_kind kind;
    const char *name;  /* A setting's name, or a section's prefix, which may be empty. */
    const char *value; /* A setting's value, an included path, or a section's host patterns (NULL for every host). */
    bool exported;     /* A pasted shell line, whose name no section changes. */
} cp_line;

/* Takes a line apart in place. Returns NULL, or what is wrong with it; `kind` is set either way. */
const char *cp_line_parse(char *text, cp_line *line);

#endif
