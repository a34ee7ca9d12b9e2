/* Describes the component without loading libfabric. */
#include "settings.h"

#include <commparams/component.h>

static const cp_param_spec params[] = {
    {.name = "ofi_enable",
     .type = CP_PARAM_BOOLEAN,
     .level = CP_LEVEL_USER,
     .default_value = "true",
     .help = "Offers libfabric to other ranks."},
    {.name = "ofi_provider",
     .type = CP_PARAM_STRING,
     .level = CP_LEVEL_USER,
     .default_value = "",
     .help = "The libfabric provider, such as verbs, efa, cxi, tcp or shm. Nothing takes an RDMA provider if there is "
             "one, and otherwise tcp."},
    {.name = "ofi_domain",
     .type = CP_PARAM_STRING,
     .level = CP_LEVEL_USER,
     .default_value = "",
     .help = "The interface or adapter, as fi_info names its domain. Nothing takes the provider's first."},
    {.name = "ofi_lock_mode",
     .type = CP_PARAM_FLAGS,
     .level = CP_LEVEL_TUNER,
     .default_value = "none",
     .choices = OFI_CALL_NAMES,
     .help = "Kinds of provider call that take one lock, shared by all devices of the process. Reads back as all where "
             "the provider is not thread-safe."},
    {.name = "ibv_td_strategy",
     .type = CP_PARAM_ENUM,
     .level = CP_LEVEL_TUNER,
     .default_value = "per_qp",
     .choices = OFI_LOCK_SCOPE_NAMES,
     .help = "What guards libfabric's sends. With all_qp it is the device's lock alone, and with none the provider "
             "keeps its own locks too. Reads back as all_qp where the provider is not thread-safe, and for per_qp, one "
             "lock a peer, since all peers share an endpoint."},
    {.name = "ofi_strict_modes",
     .type = CP_PARAM_BOOLEAN,
     .level = CP_LEVEL_DEVELOPER,
     .flags = CP_PARAM_WIRE,
     .default_value = "false",
     .help = "Treats the provider as an RDMA one: local buffers are registered and bound to the endpoint, keys are the "
             "provider's, targets are virtual addresses, and no order is assumed."},
    {.name = nullptr},
};

static const char *const environment[] = {
    /* The PSM libraries would take signals, and pin the process to a core. */
    "IPATH_NO_BACKTRACE=1",
    "HFI_NO_BACKTRACE=1",
    "IPATH_NO_CPUAFFINITY=1",
    "HFI_NO_CPUAFFINITY=1",
    /* The registration cache would patch libc's memory calls. */
    "FI_MR_CACHE_MONITOR=disabled",
    /* Removing a peer's address closes its connection, which is what stops transfers to a silent host. */
    "FI_AV_REMOVE_CLEANUP=1",
    /* Over TCP, a whole frame goes without a rendezvous of the provider's own. */
    "FI_OFI_RXM_EAGER_LIMIT=66560",
    /* The default takes 64 MiB a device. */
    "FI_OFI_RXM_MSG_RX_SIZE=128",
    /* Microseconds. The default adds 10 ms to each step of making a connection. */
    "FI_OFI_RXM_CM_PROGRESS_INTERVAL=500",
    nullptr,
};

const cp_component cp_component_descriptor = {
    .abi = CP_COMPONENT_ABI,
    .name = "ofi",
    .summary = "networks through libfabric",
    .params = params,
    .max_score = OFI_SCORE_RDMA,
    .backend_environment = environment,
};
