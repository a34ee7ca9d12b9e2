/* Loading shared objects with libltdl. From any thread. */
#ifndef CP_PLUGIN_MODULE_H
#define CP_PLUGIN_MODULE_H

#include <commparams/status.h>

typedef struct lt__handle cp_module;

/* Loads the file at an absolute path, with local scope and every reference bound, and finds `symbol` in it. A resident
 * module stays for the life of the process. On failure cp_last_error has the loader's own message.
 * CP_ERR_MEMORY means that memory or descriptors ran out, and says nothing about the file. */
cp_status cp_module_open(const char *path, const char *symbol, bool resident, cp_module **module, const void **address);

/* Takes NULL. */
void cp_module_close(cp_module *module);

#endif
