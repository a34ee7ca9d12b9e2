/* A component whose backend is not installed, so that any attempt to load it shows. */
#include <commparams/component.h>

static const cp_param_spec params[] = {
    {.name = "heavy_depth", .type = CP_PARAM_INTEGER, .default_value = "1", .help = "For tests."},
    {.name = nullptr},
};

const cp_component cp_component_descriptor = {
    .abi = CP_COMPONENT_ABI, .name = "heavy", .summary = "costly to load", .params = params, .max_score = 1};
