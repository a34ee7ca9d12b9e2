/* What can be said of the component without loading UCX. */
#include "score.h"

#include <commparams/component.h>

static const cp_param_spec params[] = {
    {.name = "ucx_tls_host",
     .type = CP_PARAM_STRING,
     .level = CP_LEVEL_USER,
     .default_value = "",
     .synonyms = "tls_host",
     .help = "The transports that UCX may use, such as rc,tcp. Empty leaves UCX_TLS in force."},
    {.name = "ucx_host_nics",
     .type = CP_PARAM_STRING,
     .level = CP_LEVEL_USER,
     .default_value = "",
     .synonyms = "host_nics",
     .help = "The network devices that UCX may use, such as mlx5_0:1,eth0. Empty leaves UCX_NET_DEVICES in force."},
    {.name = "ucx_ib_seg_size",
     .type = CP_PARAM_STRING,
     .level = CP_LEVEL_TUNER,
     .default_value = "",
     .synonyms = "ib_seg_size",
     .help = "The size of UCX's InfiniBand buffers, such as 16K. Empty leaves UCX_IB_SEG_SIZE in force."},
    {.name = "ucx_zcopy_thresh_host",
     .type = CP_PARAM_STRING,
     .level = CP_LEVEL_TUNER,
     .default_value = "",
     .synonyms = "zcopy_thresh_host",
     .help = "The size from which UCX sends without copying, or auto or inf. Empty leaves UCX_ZCOPY_THRESH in force."},
    {.name = nullptr},
};

static const char *const environment[] = {
    "UCX_ERROR_SIGNALS=",
    "UCX_DEBUG_SIGNO=0",
    "UCX_LOG_FILE=stderr",
    "UCX_MEM_EVENTS=no",
    "UCX_MEMTYPE_CACHE=no",
    "UCX_VFS_ENABLE=no",
    "UCX_WARN_UNUSED_ENV_VARS=no", /* It would name those of ours that are for a transport not in use. */
    "UCX_TLS=^sm",                 /* No link could use it, yet a worker would make files and SysV segments. */
    "UCX_TCP_MAX_NUM_EPS=inf",     /* Otherwise a job of over 256 ranks loses tcp. */
    "UCX_TCP_CONN_NB=y",           /* UCX 1.13 aborts if a peer dies just after a blocking connect. */
    "UCX_TCP_TX_MAX_BUFS=-1",      /* The default, which UCX 1.13 loses when UCX_TCP_SYN_CNT is set. */
    "UCX_ZCOPY_THRESH=inf",        /* UCX 1.13 aborts if a TCP peer dies while an uncopied frame is half sent. */
    nullptr,
};

const cp_component cp_component_descriptor = {
    .abi = CP_COMPONENT_ABI,
    .name = "ucx",
    .summary = "InfiniBand, RoCE and TCP through UCX",
    .params = params,
    .max_score = UCX_SCORE_RDMA,
    .backend_environment = environment,
};
