/* Large payloads, as rendezvous active messages, which UCX moves from buffer to buffer.
 *
 * A tagged receive would save nothing, and could not be taken back once half matched. Here UCX learns of the receiver's
 * buffer only when the sender's request comes, and ties it to the endpoint, whose failure then ends it. */
#include "ucx.h"

#include <string.h>

cp_status ucx_transfer_in(cp_link *link, cp_transfer *transfer)
{
    const ucx_link *from = (const ucx_link *)link;
    ucx_operation *receive = ucx_operation_begin(from, &transfer->operation, true);
    if (!receive)
        return CP_RETRY;
    transfer->ticket[0] = ++from->transport->last_ticket;
    TAILQ_INSERT_TAIL(&from->transport->awaited, receive, entry);
    return CP_POSTED;
}

cp_status ucx_transfer_out(cp_link *link, cp_transfer *transfer)
{
    const ucx_link *to = (const ucx_link *)link;
    ucx_operation *send = ucx_operation_begin(to, &transfer->operation, false);
    if (!send)
        return CP_RETRY;
    send->header = (ucx_payload_header){to->transport->self, transfer->ticket[0]};
    ucp_request_param_t params = ucx_request_for(send);
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_AM_SEND_FLAG_RNDV;
    return ucx_operation_result(send, ucp_am_send_nbx(to->endpoint, UCX_AM_PAYLOAD, &send->header, sizeof send->header,
                                                      transfer->buffer, transfer->size, &params));
}

static void payload_received(void *request, ucs_status_t status, size_t, void *operation)
{
    ucx_request_ended(request, status, operation);
}

static ucx_operation *take_awaited(ucx_transport *self, ucx_payload_header header)
{
    ucx_operation *receive;
    TAILQ_FOREACH(receive, &self->awaited, entry)
    {
        if (((const cp_transfer *)receive)->ticket[0] == header.ticket && receive->rank == (int)header.sender.rank) {
            TAILQ_REMOVE(&self->awaited, receive, entry);
            break;
        }
    }
    return receive;
}

ucs_status_t ucx_payload_arrived(void *transport, const void *header, size_t header_size, void *descriptor, size_t size,
                                 const ucp_am_recv_param_t *arrival)
{
    ucx_transport *self = transport;
    ucx_payload_header parsed;
    if (header_size != sizeof parsed)
        return UCS_OK;
    memcpy(&parsed, header, sizeof parsed);
    ucx_operation *receive = ucx_accepts(self, parsed.sender) ? take_awaited(self, parsed) : nullptr;
    if (!receive)
        return UCS_OK;
    const cp_transfer *transfer = (const cp_transfer *)receive;
    if (size != transfer->size || !(arrival->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        ucx_operation_finish(receive, UCS_ERR_MESSAGE_TRUNCATED);
        return UCS_OK;
    }
    /* With this flag the callback comes even if the receive ends within the call. */
    ucp_request_param_t params = ucx_request_for(receive);
    params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    params.cb.recv_am = payload_received;
    TAILQ_INSERT_TAIL(&self->posted, receive, entry);
    ucs_status_ptr_t request = ucp_am_recv_data_nbx(self->worker, descriptor, transfer->buffer, size, &params);
    if (!UCS_PTR_IS_PTR(request)) {
        TAILQ_REMOVE(&self->posted, receive, entry);
        ucx_operation_finish(receive, UCS_PTR_STATUS(request));
    }
    return UCS_OK;
}

void ucx_cancel_awaited(const ucx_link *link)
{
    struct ucx_queue *awaited = &link->transport->awaited;
    for (ucx_operation *receive = TAILQ_FIRST(awaited), *next; receive; receive = next) {
        next = TAILQ_NEXT(receive, entry);
        if (receive->rank == link->rank) {
            TAILQ_REMOVE(awaited, receive, entry);
            ucx_operation_finish(receive, UCS_ERR_CANCELED);
        }
    }
}
