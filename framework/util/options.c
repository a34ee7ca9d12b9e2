#include "util/options.h"

#include "util/base.h"
#include "util/error.h"

enum { STRUCT_SIZE_MAX = 4096 };

cp_status cp_options_read(void *ours, size_t our_size, const void *theirs, const char *type_name)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return CP_OK;
    const size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof(size_t) || their_size > STRUCT_SIZE_MAX)
        return cp_fail(CP_ERR_ARGUMENT, "struct_size of a %s is %zu; start it with CP_STRUCT(%s)", type_name,
                       their_size, type_name);
    for (size_t i = our_size; i < their_size; i++)
        if (((const unsigned char *)theirs)[i])
            return cp_fail(CP_ERR_UNSUPPORTED, "a %s sets a field that this version of commparams lacks", type_name);
    memcpy(ours, theirs, cp_min(our_size, their_size));
    return CP_OK;
}

cp_status cp_options_write(void *theirs, const void *ours, size_t our_size, const char *type_name)
{
    const size_t size = theirs ? *(const size_t *)theirs : 0;
    if (size < sizeof size || size > STRUCT_SIZE_MAX)
        return cp_fail(CP_ERR_ARGUMENT, "there is no %s with its struct_size set; start it with CP_STRUCT", type_name);
    memset((char *)theirs + sizeof size, 0, size - sizeof size);
    memcpy((char *)theirs + sizeof size, (const char *)ours + sizeof size, cp_min(size, our_size) - sizeof size);
    return CP_OK;
}
