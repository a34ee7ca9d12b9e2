/* Frames, as eager active messages. */
#include "ucx.h"

#include <string.h>

/* On tcp, UCX's headers leave a message three bytes short of alignment. Frames from this size are led by as many. */
enum { TCP_LEAD = 3, LEAD_FROM = 16 << 10 };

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
    const ucx_transport *self = transport;
    ucx_sender sender;
    if (header_size != sizeof sender || (arrival->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        return UCS_OK;
    memcpy(&sender, header, sizeof sender);
    const size_t lead = size % 8;
    if (ucx_accepts(self, sender))
        self->context->services->deliver(self->context, (int)sender.rank, (const char *)frame + lead, size - lead);
    return UCS_OK;
}
