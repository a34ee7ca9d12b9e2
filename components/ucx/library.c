/* Configuring and starting UCP, and finding out which transports it has. */
#include "ucx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES_TEXT_MAX = 2048, SYN_RETRIES_MAX = 6 };

/* Holds the largest frame and UCX's headers, so that a frame is one system call and is never reassembled.
 * A large payload gains from more, and from a size that just fits four of the kernel's packets. */
#define TCP_SEND_SEGMENT "255K"
/* Holds several, so that a stream is read in few system calls. */
#define TCP_RECEIVE_SEGMENT "510K"

typedef struct survey {
    int score;
    bool has_tcp, has_outside_tcp;
    char nic[CP_NAME_MAX];
    char resources[CP_DETAIL_MAX];
    char loopback_devices[DEVICES_TEXT_MAX]; /* Loopback and the RDMA devices. */
} survey;

static const struct {
    const char *param, *variable;
} passed_on[] = {{"ucx_tls_host", "UCX_TLS"},
                 {"ucx_host_nics", "UCX_NET_DEVICES"},
                 {"ucx_ib_seg_size", "UCX_IB_SEG_SIZE"},
                 {"ucx_zcopy_thresh_host", "UCX_ZCOPY_THRESH"}};

/* UCX connects with a blocking call. Linux gives up after 2^(retries + 1) - 1 seconds. */
static int syn_retries_within(int64_t timeout)
{
    int retries = 1;
    while (retries < SYN_RETRIES_MAX && ((4 << retries) - 2) * UCX_SECOND <= timeout)
        retries++;
    return retries;
}

/* The environment is the one way to a transport's own settings that is spelled alike in all versions of UCX. */
static bool set_variables(const ucx_transport *self)
{
    const cp_context *context = self->context;
    bool failed = false;
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++) {
        const char *value = context->services->param_text(context, passed_on[i].param);
        failed |= *value && setenv(passed_on[i].variable, value, 1);
        if ((value = getenv(passed_on[i].variable)))
            context->services->log(context, CP_LOG_DEBUG, "UCX is given %s=%s", passed_on[i].variable, value);
    }
    /* UCX relates the two, so the user's choice of either leaves both alone. */
    if (!getenv("UCX_TCP_TX_SEG_SIZE") && !getenv("UCX_TCP_RX_SEG_SIZE"))
        failed |=
            setenv("UCX_TCP_TX_SEG_SIZE", TCP_SEND_SEGMENT, 1) || setenv("UCX_TCP_RX_SEG_SIZE", TCP_RECEIVE_SEGMENT, 1);
    char retries[16];
    snprintf(retries, sizeof retries, "%d", syn_retries_within(self->peer_timeout));
    return !failed && !setenv("UCX_TCP_SYN_CNT", retries, 0);
}

/* Zero for what is no network. */
static int score_of(const char *transport)
{
    if (!strcmp(transport, "tcp"))
        return UCX_SCORE_TCP;
    if (!strncmp(transport, "ud_", 3) || !strcmp(transport, "srd"))
        return UCX_SCORE_DATAGRAM;
    return !strncmp(transport, "rc_", 3) || !strncmp(transport, "dc_", 3) || !strncmp(transport, "ugni_", 5)
               ? UCX_SCORE_RDMA
               : 0;
}

/* Keeps the list sorted. UCX's own order differs between equal hosts, which would then not publish the same. */
static void insert(char *list, size_t size, const char *item)
{
    const size_t used = strlen(list);
    const size_t length = strlen(item);
    if (used + 1 + length >= size)
        return;
    char *place = list;
    while (place < list + used && strcmp(place, item) < 0)
        place += strcspn(place, ",") + 1;
    if (place >= list + used) {
        snprintf(list + used, size - used, "%s%s", used ? "," : "", item);
        return;
    }
    memmove(place + length + 1, place, strlen(place) + 1);
    *(char *)mempcpy(place, item, length) = ',';
}

/* A resource is TRANSPORT/DEVICE. */
static void note_resource(survey *found, char *resource)
{
    char *slash = strchr(resource, '/');
    if (!slash)
        return;
    *slash = '\0';
    const int score = score_of(resource);
    *slash = '/';
    if (!score)
        return;
    const char *device = slash + 1;
    const bool tcp = score == UCX_SCORE_TCP;
    found->has_tcp |= tcp;
    found->has_outside_tcp |= tcp && strcmp(device, "lo") != 0;
    insert(found->resources, sizeof found->resources, resource);
    if (!tcp)
        insert(found->loopback_devices, sizeof found->loopback_devices, device);
    if (score > found->score || !strcmp(found->nic, "lo")) {
        found->score = score;
        snprintf(found->nic, sizeof found->nic, "%s", device);
    }
}

/* UCP tells its resources only in print, each as the last word of a line. */
static cp_status take_survey(const ucx_transport *self, survey *found)
{
    *found = (survey){.loopback_devices = "lo"};
    char *text = nullptr;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (stream)
        ucp_context_print_info(self->library, stream);
    if (!stream || fclose(stream)) {
        free(text);
        return self->context->services->fail(CP_ERR_MEMORY, "no memory to list UCX's transports");
    }
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " resource "))
            note_resource(found, strrchr(line, ' ') + 1);
    free(text);
    return CP_OK;
}

static cp_status start_ucp(ucx_transport *self, survey *found)
{
    const cp_context *context = self->context;
    /* Only with TAG does UCP insist that active messages can wake a sleeper. */
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                                 .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP | UCP_FEATURE_TAG,
                                 .estimated_num_eps = (size_t)context->size};
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(nullptr, nullptr, &config);
    if (status != UCS_OK)
        return ucx_fail(self, CP_ERR_PARAMETER, "read its settings (see ucx_* and UCX_*)", status);
    status = ucp_init(&params, config, &self->library);
    ucp_config_release(config);
    if (status == UCS_OK)
        return take_survey(self, found);
    self->library = nullptr;
    return ucx_fail(self, CP_ERR_SYSTEM, "start (see ucx_tls_host, ucx_host_nics and UCX_*)", status);
}

/* Nothing listens until there is a worker. */
static cp_status restart_with(ucx_transport *self, survey *found, const char *variable, const char *value)
{
    ucp_cleanup(self->library);
    self->library = nullptr;
    if (setenv(variable, value, 1))
        return self->context->services->fail(CP_ERR_MEMORY, "cannot set %s: %m", variable);
    return start_ucp(self, found);
}

static cp_status restart_on_loopback(ucx_transport *self, survey *found)
{
    const cp_context *context = self->context;
    context->services->log(context, CP_LOG_INFO, "the job is on one host, so UCX keeps to %s", found->loopback_devices);
    if (*context->services->param_text(context, "ucx_host_nics"))
        context->services->param_effective(context, "ucx_host_nics", found->loopback_devices);
    return restart_with(self, found, "UCX_NET_DEVICES", found->loopback_devices);
}

static void describe(ucx_transport *self, const survey *found)
{
    const cp_context *context = self->context;
    cp_transport *base = &self->base;
    self->has_tcp = found->has_tcp;
    base->score = found->score;
    if (strcmp(found->nic, "lo") != 0)
        memcpy(base->nic, found->nic, sizeof base->nic);
    snprintf(base->detail, sizeof base->detail, "%.*s, UCX %.16s", CP_DETAIL_MAX - 24, found->resources,
             ucp_get_version_string());
    if (found->has_outside_tcp || (found->has_tcp && context->loopback_only))
        strcpy(base->fabric, "ip");
    else if (found->score > UCX_SCORE_TCP)
        strcpy(base->fabric, "rdma");
    else
        snprintf(base->fabric, sizeof base->fabric, "the loopback of rank %d", context->neighbours[0]);
}

cp_status ucx_library_open(ucx_transport *self)
{
    const cp_context *context = self->context;
    /* Only RDMA needs keepalives to notice a death. UCX 1.13 answers one for a closed endpoint by calling its sender,
     * and on tcp can abort if that has gone. */
    const bool chooses_keepalive = !getenv("UCX_KEEPALIVE_INTERVAL");
    if (!set_variables(self) || setenv("UCX_KEEPALIVE_INTERVAL", "inf", 0))
        return context->services->fail(CP_ERR_MEMORY, "cannot pass settings to UCX: %m");
    survey found = {.score = 0};
    cp_status status = start_ucp(self, &found);
    if (status == CP_OK && context->loopback_only && found.has_outside_tcp)
        status = restart_on_loopback(self, &found);
    if (status == CP_OK && chooses_keepalive && found.score > UCX_SCORE_TCP)
        status = restart_with(self, &found, "UCX_KEEPALIVE_INTERVAL", "1s");
    if (status != CP_OK)
        return status;
    if (!found.score)
        return context->services->fail(CP_ERR_UNSUPPORTED,
                                       "UCX has no network transport (see ucx_tls_host, ucx_host_nics and UCX_*), "
                                       "and its shared memory cannot report a dead peer");
    describe(self, &found);
    return CP_OK;
}
