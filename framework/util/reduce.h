/* Arithmetic on arrays of the public types. */
#ifndef CP_UTIL_REDUCE_H
#define CP_UTIL_REDUCE_H

#include <commparams.h>

/* 0 for a value that is no type. */
size_t cp_type_size(cp_type type);

/* CP_OK if the operation exists for the type, and comes no later than `last`. */
cp_status cp_reduce_check(cp_type type, cp_op op, cp_op last);

/* out[i] = left[i] op right[i], for a checked pair up to CP_XOR. `out` may be either input, and none need be aligned.
 */
void cp_reduce(void *out, const void *left, const void *right, size_t count, cp_type type, cp_op op);

#endif
