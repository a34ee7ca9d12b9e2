/* Links, and frames as eager active messages. */
#include "ucx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* On tcp, UCX's headers leave a message three bytes short of alignment. Frames from this size are led by as many. */
enum { TCP_LEAD = 3, LEAD_FROM = 16 << 10 };

static void leave_list(ucx_link *link)
{
    if (link->listed)
        LIST_REMOVE(link, entry);
    link->listed = false;
}

static void join_list(struct ucx_links *list, ucx_link *link)
{
    leave_list(link);
    LIST_INSERT_HEAD(list, link, entry);
    link->listed = true;
}

static void endpoint_failed(void *link, ucp_ep_h endpoint, ucs_status_t status)
{
    (void)endpoint;
    ucx_link *broken = link;
    join_list(&broken->transport->broken, broken);
    broken->failure = status == UCS_OK ? UCS_ERR_CONNECTION_RESET : status;
}

void ucx_report_broken_links(ucx_transport *self)
{
    for (ucx_link *link; (link = LIST_FIRST(&self->broken));) {
        char reason[256];
        const int length = snprintf(reason, sizeof reason, "UCX lost the link: %s", ucs_status_string(link->failure));
        if (self->silent_host[0] && ucx_clock() - self->silenced_at < UCX_SECOND && length < (int)sizeof reason)
            snprintf(reason + length, sizeof reason - (size_t)length, ", after the host %s was silent for peer_timeout",
                     self->silent_host);
        leave_list(link);
        self->context->services->peer_failed(self->context, link->rank, reason);
    }
}

/* On tcp a system call costs more than copying 8 KiB, and a rendezvous more than framing 256 KiB. */
static cp_link advice_for(const ucx_transport *self)
{
    const bool tcp = self->base.score == UCX_SCORE_TCP;
    return (cp_link){.frame_max = self->frame_max,
                     .batch_max = self->frame_max,
                     .gather_min = tcp ? 16 << 10 : 4 << 10,
                     .rendezvous_min = tcp ? 512 << 10 : 64 << 10};
}

static ucs_status_t make_endpoint(ucx_link *link)
{
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                                    .address = (const ucp_address_t *)link->address,
                                    .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                    .err_handler = {endpoint_failed, link}};
    const ucs_status_t status = ucp_ep_create(link->transport->worker, &params, &link->endpoint);
    if (status != UCS_OK)
        link->endpoint = NULL;
    ucx_patrol_soon(link->transport);
    return status;
}

void ucx_make_postponed_endpoints(ucx_transport *self)
{
    for (ucx_link *link; (link = LIST_FIRST(&self->postponed));) {
        leave_list(link);
        const ucs_status_t status = make_endpoint(link);
        if (status != UCS_OK)
            endpoint_failed(link, NULL, status);
    }
}

cp_status ucx_connect(cp_transport *transport, int rank, const void *address, size_t address_size, cp_link **link)
{
    ucx_transport *self = (ucx_transport *)transport;
    if (!address_size)
        return self->context->services->fail(CP_ERR_PEER, "it published no UCX address");
    ucx_link *made = malloc(sizeof *made + address_size);
    if (!made)
        return self->context->services->fail(CP_ERR_MEMORY, "ucx has no memory for a link");
    *made = (ucx_link){.base = advice_for(self), .transport = self, .rank = rank};
    memcpy(made->address, address, address_size);
    /* A new endpoint takes over the socket that its peer opened, and with it the buffer that UCX may be reading. */
    ucs_status_t status = UCS_OK;
    if (self->polling)
        join_list(&self->postponed, made);
    else
        status = make_endpoint(made);
    if (status != UCS_OK) {
        ucx_disconnect(&made->base);
        return ucx_fail(self, CP_ERR_PEER, "connect", status);
    }
    *link = &made->base;
    return CP_OK;
}

void ucx_disconnect(cp_link *link)
{
    ucx_link *ended = (ucx_link *)link;
    ucx_cancel_awaited(ended);
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t request = ended->endpoint ? ucp_ep_close_nbx(ended->endpoint, &params) : NULL;
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    leave_list(ended);
    free(ended);
}

cp_status ucx_send(cp_link *link, const struct iovec *pieces, int count, cp_operation *operation)
{
    const ucx_link *to = (const ucx_link *)link;
    ucx_operation *send = ucx_operation_begin(to, operation, false);
    if (!send)
        return CP_RETRY;
    ucp_request_param_t params = ucx_request_for(send);
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_AM_SEND_FLAG_EAGER;
    const void *data = pieces[0].iov_base;
    size_t length = pieces[0].iov_len;
    /* The core copies a frame that arrives unaligned. */
    static const char lead[TCP_LEAD];
    int used = 0;
    if (to->transport->base.score == UCX_SCORE_TCP && (count > 1 || length >= LEAD_FROM))
        send->pieces[used++] = (ucp_dt_iov_t){(void *)lead, sizeof lead};
    if (used + count > 1) {
        for (int i = 0; i < count; i++)
            send->pieces[used++] = (ucp_dt_iov_t){pieces[i].iov_base, pieces[i].iov_len};
        params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        params.datatype = ucp_dt_make_iov();
        data = send->pieces;
        length = (size_t)used;
    }
    const ucx_sender *header = &to->transport->self;
    return ucx_operation_result(
        send, ucp_am_send_nbx(to->endpoint, UCX_AM_FRAME, header, sizeof *header, data, length, &params));
}

cp_status ucx_flush(cp_link *link, cp_operation *operation)
{
    const ucx_link *to = (const ucx_link *)link;
    ucx_operation *flush = ucx_operation_begin(to, operation, false);
    if (!flush)
        return CP_RETRY;
    const ucp_request_param_t params = ucx_request_for(flush);
    return ucx_operation_result(flush, ucp_ep_flush_nbx(to->endpoint, &params));
}

ucs_status_t ucx_frame_arrived(void *transport, const void *header, size_t header_size, void *frame, size_t size,
                               const ucp_am_recv_param_t *arrival)
{
    ucx_transport *self = transport;
    ucx_sender sender;
    if (header_size != sizeof sender || (arrival->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        return UCS_OK;
    memcpy(&sender, header, sizeof sender);
    if (!ucx_accepts(self, sender))
        return UCS_OK;
    const unsigned char bit = (unsigned char)(1 << sender.rank % 8);
    if (!(self->heard[sender.rank / 8] & bit)) {
        self->heard[sender.rank / 8] |= bit;
        ucx_patrol_soon(self);
    }
    const size_t lead = size % 8;
    self->context->services->deliver(self->context, (int)sender.rank, (const char *)frame + lead, size - lead);
    return UCS_OK;
}
