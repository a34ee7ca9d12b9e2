/* The device table, and the life of an operation. */
#include "ucx.h"

#include <signal.h>
#include <stdlib.h>

/* A sleep ends now and then, since not every transport of UCX signals everything. */
#define LONGEST_SLEEP UCX_SECOND

/* What a peer sent before it died is delivered first, unless others keep the worker busy for this long. */
enum { POLLS_BEFORE_REPORT = 256 };

cp_status ucx_fail(const ucx_transport *self, cp_status status, const char *action, ucs_status_t cause)
{
    return self->context->services->fail(cause == UCS_ERR_NO_MEMORY ? CP_ERR_MEMORY : status, "UCX cannot %s: %s",
                                         action, ucs_status_string(cause));
}

ucx_operation *ucx_operation_begin(const ucx_link *link, cp_operation *operation, bool inbound)
{
    ucx_transport *self = link->transport;
    if (!link->usable || link->failure != UCS_OK || self->in_flight[inbound] >= self->in_flight_max[inbound])
        return nullptr;
    self->in_flight[inbound]++;
    ucx_operation *begun = (ucx_operation *)operation->scratch;
    begun->transport = self;
    begun->remote = nullptr;
    begun->rank = link->rank;
    begun->inbound = inbound;
    return begun;
}

static cp_status end_operation(ucx_operation *operation, ucs_status_t status)
{
    ucx_transport *self = operation->transport;
    self->in_flight[operation->inbound]--;
    ucx_remote_release(operation->remote);
    if (status == UCS_OK)
        return CP_OK;
    char reason[CP_REASON_MAX];
    return self->context->services->fail(status == UCS_ERR_NO_MEMORY ? CP_ERR_MEMORY : CP_ERR_PEER, "%s",
                                         ucx_describe_loss(self, status, reason));
}

void ucx_operation_finish(ucx_operation *operation, ucs_status_t status)
{
    operation->status = status;
    TAILQ_INSERT_TAIL(&operation->transport->finished, operation, entry);
}

void ucx_request_ended(void *request, ucs_status_t status, void *operation)
{
    ucx_operation *ended = operation;
    TAILQ_REMOVE(&ended->transport->posted, ended, entry);
    ucx_operation_finish(ended, status);
    ucp_request_free(request);
}

ucp_request_param_t ucx_request_for(ucx_operation *operation)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = ucx_request_ended,
                                 .user_data = operation};
}

cp_status ucx_operation_result(ucx_operation *operation, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request))
        return end_operation(operation, UCS_PTR_STATUS(request));
    TAILQ_INSERT_TAIL(&operation->transport->posted, operation, entry);
    return CP_POSTED;
}

static int complete_all(struct ucx_queue *queue, bool cancelled)
{
    int count = 0;
    for (ucx_operation *first; (first = TAILQ_FIRST(queue)); count++) {
        TAILQ_REMOVE(queue, first, entry);
        const cp_status status = end_operation(first, cancelled ? UCS_ERR_CANCELED : first->status);
        cp_operation *operation = (cp_operation *)first;
        operation->complete(operation, status);
    }
    return count;
}

static void ucx_close(cp_transport *transport)
{
    ucx_transport *self = (ucx_transport *)transport;
    self->closing = true;
    if (self->worker) {
        ucx_links_close(self);
        /* Closed endpoints are freed by progress. */
        for (int polls = 0; polls < POLLS_BEFORE_REPORT && ucp_worker_progress(self->worker); polls++)
            continue;
        complete_all(&self->finished, false);
        if (self->address)
            ucp_worker_release_address(self->worker, self->address);
        ucp_worker_destroy(self->worker);
        complete_all(&self->finished, false);
        complete_all(&self->posted, true);
    }
    if (self->library)
        ucp_cleanup(self->library);
    free(self->met);
    free(self);
}

static ucs_status_t set_handler(ucx_transport *self, unsigned id, ucp_am_recv_callback_t handler)
{
    const ucp_am_handler_param_t params = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                         UCP_AM_HANDLER_PARAM_FIELD_ARG |
                                                         UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                           .id = id,
                                           .cb = handler,
                                           .arg = self,
                                           .flags = UCP_AM_FLAG_WHOLE_MSG};
    return ucp_worker_set_am_recv_handler(self->worker, &params);
}

static cp_status make_worker(ucx_transport *self)
{
    const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t status = ucp_worker_create(self->library, &params, &self->worker);
    if (status != UCS_OK) {
        self->worker = nullptr;
        return ucx_fail(self, CP_ERR_SYSTEM, "make a worker", status);
    }
    /* The largest header is what one segment holds. */
    ucp_worker_attr_t worker = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE | UCP_WORKER_ATTR_FIELD_ADDRESS |
                                              UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS | UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER,
                                .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
    if ((status = set_handler(self, UCX_AM_FRAME, ucx_frame_arrived)) != UCS_OK ||
        (status = set_handler(self, UCX_AM_PAYLOAD, ucx_payload_arrived)) != UCS_OK ||
        (status = ucp_worker_get_efd(self->worker, &self->base.wait_fd)) != UCS_OK ||
        (status = ucp_worker_query(self->worker, &worker)) != UCS_OK)
        return ucx_fail(self, CP_ERR_SYSTEM, "set up its worker", status);
    self->address = worker.address;
    self->address_size = worker.address_length;
    /* Its handlers of put and get abort if they cannot answer. */
    if (self->base.score == UCX_SCORE_TCP)
        self->base.flags |= CP_TRANSPORT_FRAGILE_ACCESS;
    const size_t segment = worker.max_am_header & ~(size_t)7;
    self->frame_max = self->base.score == UCX_SCORE_TCP ? CP_FRAME_MAX : segment;
    if (self->frame_max < CP_FRAME_MIN || self->frame_max > CP_FRAME_MAX)
        self->frame_max = self->frame_max < CP_FRAME_MIN ? CP_FRAME_MIN : CP_FRAME_MAX;

    const cp_services *services = self->context->services;
    if (worker.thread_mode == UCS_THREAD_MODE_SINGLE)
        return services->fail(CP_ERR_UNSUPPORTED, "this UCX lets only one thread use a worker");
    if (self->address_size > CP_ADDRESS_MAX)
        return services->fail(CP_ERR_UNSUPPORTED, "UCX's address has %zu bytes, over %d; name fewer ucx_host_nics",
                              self->address_size, CP_ADDRESS_MAX);
    return CP_OK;
}

/* UCX's thread inherits the mask, and so never takes a signal that is meant for the program. */
static cp_status start(ucx_transport *self)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    cp_status status = ucx_library_open(self);
    if (status == CP_OK)
        status = make_worker(self);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return status;
}

static cp_status ucx_open(const cp_context *context, cp_transport **transport)
{
    const cp_services *services = context->services;
    ucx_transport *self = malloc(sizeof *self);
    unsigned char *met = calloc((size_t)context->size / 8 + 1, 1);
    if (!self || !met) {
        free(self);
        free(met);
        return services->fail(CP_ERR_MEMORY, "ucx has no memory for a transport");
    }
    *self = (ucx_transport){
        .base.flags = CP_TRANSPORT_NETWORK,
        .context = context,
        .self = {(uint32_t)(context->public_id ^ context->public_id >> 32), (uint32_t)context->rank},
        .in_flight_max = {(size_t)services->param_number(context, "net_max_cqes"),
                          (size_t)services->param_number(context, "net_max_recvs")},
        .met = met,
        .peer_timeout = services->param_number(context, "peer_timeout"),
        .next_patrol = INT64_MAX,
    };
    TAILQ_INIT(&self->awaited);
    TAILQ_INIT(&self->posted);
    TAILQ_INIT(&self->finished);
    const cp_status status = start(self);
    if (status == CP_OK)
        *transport = &self->base;
    else
        ucx_close(&self->base);
    return status;
}

static const void *ucx_address(cp_transport *transport, size_t *size)
{
    const ucx_transport *self = (const ucx_transport *)transport;
    *size = self->address_size;
    return self->address;
}

static int ucx_progress(cp_transport *transport)
{
    ucx_transport *self = (ucx_transport *)transport;
    self->polling = true;
    int work = (int)ucp_worker_progress(self->worker);
    self->polling = false;
    work += ucx_hear_hellos(self);
    if (!LIST_EMPTY(&self->postponed)) {
        ucx_advance_postponed_links(self);
        work++;
    }
    if (!LIST_EMPTY(&self->broken) && (!work || ++self->polls_since_break >= POLLS_BEFORE_REPORT)) {
        self->polls_since_break = 0;
        ucx_report_broken_links(self);
        work++;
    }
    work += complete_all(&self->finished, false);
    if (self->next_patrol != INT64_MAX && ucx_clock() >= self->next_patrol)
        ucx_patrol(self);
    return work;
}

static int64_t ucx_arm(cp_transport *transport)
{
    const ucx_transport *self = (const ucx_transport *)transport;
    if (!TAILQ_EMPTY(&self->finished) || !LIST_EMPTY(&self->broken) || !LIST_EMPTY(&self->postponed) ||
        ucp_worker_arm(self->worker) != UCS_OK)
        return 0;
    const int64_t until_patrol = self->next_patrol - ucx_clock();
    return until_patrol < 0 ? 0 : until_patrol < LONGEST_SLEEP ? until_patrol : LONGEST_SLEEP;
}

const cp_component_ops cp_component_backend = {
    .device = {.open = ucx_open, .close = ucx_close, .address = ucx_address, .progress = ucx_progress, .arm = ucx_arm},
    .endpoint = {.connect = ucx_connect,
                 .disconnect = ucx_disconnect,
                 .send = ucx_send,
                 .flush = ucx_flush,
                 .transfer_in = ucx_transfer_in,
                 .transfer_out = ucx_transfer_out},
    .window = {.register_memory = ucx_register,
               .deregister = ucx_deregister,
               .pack_key = ucx_pack_key,
               .attach = ucx_attach,
               .detach = ucx_detach,
               .put = ucx_put,
               .get = ucx_get},
};
