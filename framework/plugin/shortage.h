#ifndef CP_PLUGIN_SHORTAGE_H
#define CP_PLUGIN_SHORTAGE_H

#include <errno.h>

/* Whether a call failed for lack of memory or descriptors, and so says nothing about what it was asked for. */
static inline bool cp_is_shortage(int error)
{
    return error == ENOMEM || error == ENOBUFS || error == EMFILE || error == ENFILE;
}

#endif
