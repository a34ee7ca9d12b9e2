/* The core's own parameters. */
#ifndef CP_PARAM_CORE_PARAMS_H
#define CP_PARAM_CORE_PARAMS_H

#include <commparams/param.h>

extern const cp_param_spec cp_core_params[];

#endif
