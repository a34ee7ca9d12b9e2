/* The backend: one UCP context and worker for each device, and one UCP endpoint for each link. */
#ifndef COMMPARAMS_UCX_H
#define COMMPARAMS_UCX_H

#include "score.h"

#include <commparams/component.h>

#include <netinet/in.h>
#include <sys/queue.h>
#include <ucp/api/ucp.h>

#define UCX_SECOND INT64_C(1000000000)

enum { UCX_AM_FRAME, UCX_AM_PAYLOAD };

/* The header of every active message. `device` keeps out a job that reaches us through a port that we inherited. */
typedef struct ucx_sender {
    uint32_t device, rank;
} ucx_sender;

typedef struct ucx_payload_header {
    ucx_sender sender;
    uint64_t ticket;
} ucx_payload_header;

typedef struct ucx_transport ucx_transport;
typedef struct ucx_remote ucx_remote;

/* Lies in the scratch space of a cp_operation. */
typedef struct __attribute__((may_alias)) ucx_operation {
    TAILQ_ENTRY(ucx_operation) entry; /* In one of the transport's queues. */
    ucx_transport *transport;
    ucx_remote *remote; /* Held by a put or a get. */
    int rank;
    ucs_status_t status;
    bool inbound; /* Counts against net_max_recvs rather than net_max_cqes. */
    union {
        ucp_dt_iov_t pieces[1 + CP_GATHER_MAX];
        ucx_payload_header header;
    };
} ucx_operation;
static_assert(sizeof(ucx_operation) <= sizeof((cp_operation *)0)->scratch, "the scratch space is too small");

TAILQ_HEAD(ucx_queue, ucx_operation);

/* Made at first contact, from either side. */
typedef struct ucx_link {
    cp_link base;
    ucx_transport *transport;
    ucp_ep_h endpoint; /* NULL while it is postponed, and if it could not be made. */
    int rank;
    ucs_status_t failure;
    void *hello;  /* UCX's request, until this side's has left. */
    bool claimed; /* By the core. */
    bool greeted; /* The peer's hello has come. */
    bool usable;
    bool listed; /* In `postponed` or `broken`. */
    LIST_ENTRY(ucx_link) entry;
    LIST_ENTRY(ucx_link) young_entry; /* Until it is both claimed and greeted. */
    unsigned char address[];
} ucx_link;

LIST_HEAD(ucx_links, ucx_link);

struct ucx_transport {
    cp_transport base;
    const cp_context *context;
    ucp_context_h library;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_size, frame_max;
    ucx_sender self;
    bool has_tcp, closing;

    struct ucx_queue awaited;  /* Inbound transfers that UCX does not know of yet. */
    struct ucx_queue posted;   /* In UCX's hands. */
    struct ucx_queue finished; /* UCX calls back from any of its functions, and we may only from progress. */
    size_t in_flight[2], in_flight_max[2]; /* By `inbound`. */
    uint64_t last_ticket;

    bool polling;               /* Inside ucp_worker_progress. */
    struct ucx_links postponed; /* Those whose next step waits for that to return. */
    struct ucx_links young;
    struct ucx_links broken; /* Not yet reported. */
    unsigned polls_since_break;

    unsigned char *met; /* A bit for each rank that has had a link. */
    void *next_hello;   /* The receive of a peer's address. NULL if it could not be posted. */
    unsigned char heard_address[CP_ADDRESS_MAX];

    int64_t peer_timeout;
    int64_t next_patrol, earliest_patrol; /* On ucx_clock. */
    int64_t silenced_at;
    char silent_host[INET6_ADDRSTRLEN];
};

/* ---- library.c ---- */

/* Makes `library`, and fills in has_tcp and the score, fabric, detail and nic. Changes the environment, which the core
 * puts back after open. */
cp_status ucx_library_open(ucx_transport *self);

/* ---- transport.c ---- */

cp_status ucx_fail(const ucx_transport *self, cp_status status, const char *action, ucs_status_t cause);

/* Readies an operation's scratch space. NULL if its limit is reached or the link is not usable. */
ucx_operation *ucx_operation_begin(const ucx_link *link, cp_operation *operation, bool inbound);

/* Parameters that have UCX report the end of an operation. */
ucp_request_param_t ucx_request_for(ucx_operation *operation);
void ucx_request_ended(void *request, ucs_status_t status, void *operation);

/* Turns what UCX returned for an outbound operation into an entry's result. */
cp_status ucx_operation_result(ucx_operation *operation, ucs_status_ptr_t request);

/* Queues the completion of an operation that is in no queue. */
void ucx_operation_finish(ucx_operation *operation, ucs_status_t status);

/* ---- link.c ---- */

cp_status ucx_connect(cp_transport *transport, int rank, const void *address, size_t address_size, cp_link **link);
void ucx_disconnect(cp_link *link);

/* Takes the hellos that have come, and posts a receive for the next. Returns how many there were. */
int ucx_hear_hellos(ucx_transport *self);
void ucx_advance_postponed_links(ucx_transport *self);
const char *ucx_describe_loss(const ucx_transport *self, ucs_status_t cause, char text[CP_REASON_MAX]);
void ucx_report_broken_links(ucx_transport *self);

/* Ends that receive, and the links that the core never asked for. */
void ucx_links_close(ucx_transport *self);

/* ---- frame.c ---- */

cp_status ucx_send(cp_link *link, const struct iovec *pieces, int count, cp_operation *operation);
cp_status ucx_flush(cp_link *link, cp_operation *operation);
ucs_status_t ucx_frame_arrived(void *transport, const void *header, size_t header_size, void *frame, size_t size,
                               const ucp_am_recv_param_t *arrival);

static inline bool ucx_accepts(const ucx_transport *self, ucx_sender sender)
{
    return sender.device == self->self.device && sender.rank < (uint32_t)self->context->size && !self->closing;
}

/* ---- transfer.c ---- */

cp_status ucx_transfer_in(cp_link *link, cp_transfer *transfer);
cp_status ucx_transfer_out(cp_link *link, cp_transfer *transfer);
ucs_status_t ucx_payload_arrived(void *transport, const void *header, size_t header_size, void *descriptor, size_t size,
                                 const ucp_am_recv_param_t *arrival);
void ucx_cancel_awaited(const ucx_link *link);

/* ---- window.c ---- */

cp_status ucx_register(cp_transport *transport, void *base, size_t size, void **registration);
void ucx_deregister(cp_transport *transport, void *registration);
cp_status ucx_pack_key(cp_transport *transport, void *registration, void *key, size_t *size);
cp_status ucx_attach(cp_link *link, const void *key, size_t size, void **remote, void **mapped);
void ucx_detach(cp_link *link, void *remote);
cp_status ucx_put(cp_link *link, cp_access *access);
cp_status ucx_get(cp_link *link, cp_access *access);
void ucx_remote_release(ucx_remote *remote); /* Takes NULL. */

/* ---- sockets.c ---- */

/* Monotonic nanoseconds, coarse and cheap enough for every poll. */
int64_t ucx_clock(void);

/* Visits the worker's sockets: makes them close-on-exec, and breaks those whose host is silent. Sets next_patrol. */
void ucx_patrol(ucx_transport *self);

/* There may be a new socket. */
static inline void ucx_patrol_soon(ucx_transport *self)
{
    if (self->has_tcp)
        self->next_patrol = self->earliest_patrol;
}

#endif
