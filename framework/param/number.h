/* Numbers with units, read and written the same way in every locale. */
#ifndef CP_PARAM_NUMBER_H
#define CP_PARAM_NUMBER_H

#include <commparams/param.h>

#define CP_NUMBER_TEXT_MAX 32

/* These take trimmed text, and return NULL or what is wrong with it, as the end of a sentence: "is too large". */
const char *cp_number_parse(const cp_param_spec *spec, const char *text, int64_t *number);
const char *cp_real_parse(const char *text, double *real);

/* The shortest text that parses back exactly. */
void cp_number_format(cp_param_type type, int64_t number, char text[CP_NUMBER_TEXT_MAX]);
void cp_real_format(double real, char text[CP_NUMBER_TEXT_MAX]);

bool cp_is_time_unit(const char *name);

#endif
