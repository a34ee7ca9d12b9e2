/* Making and ending links.
 *
 * Before active messages, two endpoints exchange a request and a reply of UCX's own. UCX 1.13 aborts if the peer dies
 * while either is queued, as they are on tcp while the connection is incomplete or full. A tagged message needs no such
 * exchange. So each side first says hello with one, and once both have passed, starts the exchange ahead of all data.
 */
#include "ucx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static void endpoint_failed(void *link, ucp_ep_h, ucs_status_t status)
{
    ucx_link *broken = link;
    join_list(&broken->transport->broken, broken);
    broken->failure = status == UCS_OK ? UCS_ERR_CONNECTION_RESET : status;
}

const char *ucx_describe_loss(const ucx_transport *self, ucs_status_t cause, char text[CP_REASON_MAX])
{
    const bool silenced = self->silent_host[0] && ucx_clock() - self->silenced_at < UCX_SECOND;
    snprintf(text, CP_REASON_MAX, "UCX lost the link: %s%s%s%s", ucs_status_string(cause),
             silenced ? ", after the host " : "", silenced ? self->silent_host : "",
             silenced ? " was silent for peer_timeout" : "");
    return text;
}

void ucx_report_broken_links(ucx_transport *self)
{
    for (ucx_link *link; (link = LIST_FIRST(&self->broken));) {
        char reason[CP_REASON_MAX];
        leave_list(link);
        self->context->services->peer_failed(self->context, link->rank, ucx_describe_loss(self, link->failure, reason));
    }
}

/* On tcp a system call costs more than copying 16 KiB into a batch, and a rendezvous more than framing 256 KiB. */
static cp_link advice_for(const ucx_transport *self)
{
    const bool tcp = self->base.score == UCX_SCORE_TCP;
    return (cp_link){.frame_max = self->frame_max,
                     .batch_max = self->frame_max,
                     .gather_min = tcp ? 32 << 10 : 4 << 10,
                     .rendezvous_min = tcp ? 512 << 10 : 64 << 10};
}

static void hello_has_left(void *request, ucs_status_t status, void *link)
{
    ucx_link *said = link;
    said->hello = nullptr;
    ucp_request_free(request);
    if (status != UCS_OK)
        endpoint_failed(said, nullptr, status);
    else if (said->failure == UCS_OK)
        join_list(&said->transport->postponed, said);
}

static ucs_status_t say_hello(ucx_link *link)
{
    const ucx_transport *self = link->transport;
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                        .cb.send = hello_has_left,
                                        .user_data = link};
    const ucp_tag_t tag = (ucp_tag_t)self->self.device << 32 | self->self.rank;
    ucs_status_ptr_t request = ucp_tag_send_nbx(link->endpoint, self->address, self->address_size, tag, &params);
    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    link->hello = request;
    return UCS_OK;
}

/* The flag needs the exchange in every version, and later sends queue behind it. With no header this is no frame. */
static ucs_status_t start_exchange(ucx_link *link)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY};
    ucs_status_ptr_t request = ucp_am_send_nbx(link->endpoint, UCX_AM_FRAME, nullptr, 0, nullptr, 0, &params);
    link->usable = true;
    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    ucp_request_free(request);
    return UCS_OK;
}

static ucs_status_t make_endpoint(ucx_link *link)
{
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                                    .address = (const ucp_address_t *)link->address,
                                    .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                    .err_handler = {endpoint_failed, link}};
    const ucs_status_t status = ucp_ep_create(link->transport->worker, &params, &link->endpoint);
    if (status == UCS_OK)
        return say_hello(link);
    link->endpoint = nullptr;
    return status;
}

static void advance(ucx_link *link)
{
    if (link->failure != UCS_OK)
        return;
    /* A new endpoint takes over the socket that its peer opened, and with it the buffer that UCX may be reading. */
    if (link->transport->polling) {
        join_list(&link->transport->postponed, link);
        return;
    }
    ucx_patrol_soon(link->transport);
    ucs_status_t status = link->endpoint ? UCS_OK : make_endpoint(link);
    if (status == UCS_OK && link->greeted && !link->hello && !link->usable)
        status = start_exchange(link);
    if (status != UCS_OK)
        endpoint_failed(link, nullptr, status);
}

void ucx_advance_postponed_links(ucx_transport *self)
{
    for (ucx_link *link; (link = LIST_FIRST(&self->postponed));) {
        leave_list(link);
        advance(link);
    }
}

static bool is_young(const ucx_link *link)
{
    return !link->claimed || !link->greeted;
}

static bool has_met(const ucx_transport *self, int rank)
{
    return self->met[rank / 8] >> rank % 8 & 1;
}

static ucx_link *find_young(const ucx_transport *self, int rank)
{
    ucx_link *link = LIST_FIRST(&self->young);
    while (link && link->rank != rank)
        link = LIST_NEXT(link, young_entry);
    return link;
}

static ucx_link *meet(ucx_transport *self, int rank, const void *address, size_t size)
{
    ucx_link *link = malloc(sizeof *link + size);
    if (!link)
        return nullptr;
    *link = (ucx_link){.base = advice_for(self), .transport = self, .rank = rank};
    memcpy(link->address, address, size);
    self->met[rank / 8] |= (unsigned char)(1 << rank % 8);
    LIST_INSERT_HEAD(&self->young, link, young_entry);
    return link;
}

static void take_hello(ucx_transport *self, const ucp_tag_recv_info_t *hello)
{
    const ucx_sender sender = {(uint32_t)(hello->sender_tag >> 32), (uint32_t)hello->sender_tag};
    if (!ucx_accepts(self, sender) || !hello->length)
        return;
    const int rank = (int)sender.rank;
    ucx_link *link =
        has_met(self, rank) ? find_young(self, rank) : meet(self, rank, self->heard_address, hello->length);
    if (!has_met(self, rank))
        self->context->services->peer_failed(self->context, rank, "ucx has no memory for a link");
    if (!link || link->greeted)
        return;
    link->greeted = true;
    if (!is_young(link))
        LIST_REMOVE(link, young_entry);
    advance(link);
}

int ucx_hear_hellos(ucx_transport *self)
{
    for (int heard = 0;; heard++) {
        if (!self->next_hello) {
            const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
            ucs_status_ptr_t request =
                ucp_tag_recv_nbx(self->worker, self->heard_address, sizeof self->heard_address, 0, 0, &params);
            if (!UCS_PTR_IS_PTR(request))
                return heard;
            self->next_hello = request;
        }
        ucp_tag_recv_info_t hello;
        const ucs_status_t status = ucp_tag_recv_request_test(self->next_hello, &hello);
        if (status == UCS_INPROGRESS)
            return heard;
        ucp_request_free(self->next_hello);
        self->next_hello = nullptr;
        if (status == UCS_OK)
            take_hello(self, &hello);
    }
}

cp_status ucx_connect(cp_transport *transport, int rank, const void *address, size_t address_size, cp_link **link)
{
    ucx_transport *self = (ucx_transport *)transport;
    if (!address_size)
        return self->context->services->fail(CP_ERR_PEER, "it published no UCX address");
    ucx_link *made = find_young(self, rank);
    if (!made)
        made = meet(self, rank, address, address_size);
    if (!made)
        return self->context->services->fail(CP_ERR_MEMORY, "ucx has no memory for a link");
    made->claimed = true;
    if (is_young(made))
        advance(made);
    else
        LIST_REMOVE(made, young_entry);
    *link = &made->base;
    return CP_OK;
}

void ucx_disconnect(cp_link *link)
{
    ucx_link *ended = (ucx_link *)link;
    ucx_cancel_awaited(ended);
    if (ended->hello)
        ucp_request_free(ended->hello); /* Which cancels its callback. */
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t request = ended->endpoint ? ucp_ep_close_nbx(ended->endpoint, &params) : nullptr;
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    leave_list(ended);
    if (is_young(ended))
        LIST_REMOVE(ended, young_entry);
    free(ended);
}

void ucx_links_close(ucx_transport *self)
{
    if (self->next_hello) {
        ucp_request_cancel(self->worker, self->next_hello);
        ucp_request_free(self->next_hello);
    }
    for (ucx_link *link = LIST_FIRST(&self->young), *next; link; link = next) {
        next = LIST_NEXT(link, young_entry);
        ucx_disconnect(&link->base);
    }
}
