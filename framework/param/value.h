/* Values of every parameter type. */
#ifndef CP_PARAM_VALUE_H
#define CP_PARAM_VALUE_H

#include <commparams/param.h>

#define CP_PARAM_VALUE_MAX 8192
#define CP_PARAM_FLAGS_MAX 63

typedef struct cp_value {
    int64_t number;
    double real;
    char *text; /* The standard spelling, which its holder frees. Equal values have equal texts. */
} cp_value;

/* Parses a value, and with `bounded` holds it to the row's range. CP_ERR_PARAMETER: *fault says what is wrong, as the
 * end of a sentence, and value->text is NULL. Leaves cp_last_error alone unless memory runs out. */
cp_status cp_value_parse(const cp_param_spec *spec, const char *text, bool bounded, cp_value *value,
                         const char **fault);

/* The standard spelling of a value that is not text. `size` is at least 32. */
void cp_value_format(const cp_param_spec *spec, const cp_value *value, char *text, size_t size);

/* What is wrong with a row's type, choices or bounds, or NULL. */
const char *cp_value_spec_fault(const cp_param_spec *spec);

static inline bool cp_type_is_text(cp_param_type type)
{
    return type == CP_PARAM_STRING || type == CP_PARAM_PATHS;
}

/* Writes the first `length` bytes of a path, with a leading "~/" as the home directory. False if it does not fit. */
bool cp_expand_home(const char *path, size_t length, char *expanded, size_t size);

#endif
