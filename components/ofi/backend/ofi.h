/* The ofi backend: one libfabric domain, RDM endpoint and completion queue for each device. */
#ifndef OFI_OFI_H
#define OFI_OFI_H

#include "../settings.h"

#include <commparams/component.h>

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define OFI_MILLISECOND INT64_C(1000000)
#define OFI_SECOND (1000 * OFI_MILLISECOND)

typedef struct ofi_transport ofi_transport;
typedef struct ofi_link ofi_link;
typedef struct ofi_lifeline ofi_lifeline;

typedef enum ofi_family {
    OFI_FAMILY_OTHER, /* Used only when named. */
    OFI_FAMILY_TCP,
    OFI_FAMILY_SHM,
    OFI_FAMILY_RDMA
} ofi_family;

/* How a peer names the start of a registered range. */
typedef struct ofi_target {
    uint64_t key, address;
} ofi_target;

typedef struct ofi_registration {
    struct fid_mr *region; /* NULL for a range that needed no registering. */
    void *descriptor;
    ofi_target target;
} ofi_registration;

/* What a rank publishes. Only as much of `name` as is used. */
typedef struct ofi_address {
    ofi_target doorstep; /* A word that a flush reads. */
    struct sockaddr_storage lifeline;
    uint64_t lifeline_size; /* 0 if the rank cannot be watched. */
    char name[256];
} ofi_address;

/* A message between backends is told from a frame by its size, which is no multiple of 8. */
typedef struct ofi_notice {
    uint64_t transfer; /* The one whose data has landed, or OFI_GREETING. */
    char odd;
} ofi_notice;
#define OFI_NOTICE_SIZE (offsetof(ofi_notice, odd) + 1)
#define OFI_GREETING 0 /* A link's first message. */

typedef enum ofi_step {
    OFI_STEP_RECEIVE,
    OFI_STEP_SEND,
    OFI_STEP_NOTIFY,
    OFI_STEP_WRITE, /* Followed by OFI_STEP_NOTIFY in a transfer. */
    OFI_STEP_READ,
    OFI_STEP_AWAIT_EARLIER /* A flush, until it is its link's oldest request. */
} ofi_step;

/* Holds one entry of the completion queue. Not the core's operation, which may end before the provider lets go. */
typedef struct ofi_request {
    struct fi_context2 provider_context;
    ofi_step step;
    bool stalled;                   /* The provider refused its next step. */
    TAILQ_ENTRY(ofi_request) node;  /* In its link's requests, or among the spares. */
    TAILQ_ENTRY(ofi_request) stall; /* In the transport's stalled ones. */
    ofi_link *link;                 /* NULL for a receive, and once the link is gone. */
    cp_operation *operation;        /* May be NULL. */
    char *buffer;
    size_t remaining;
    void *descriptor;
    ofi_registration own_registration;
    ofi_target target;
    ofi_notice notice;
} ofi_request;
TAILQ_HEAD(ofi_requests, ofi_request);

struct ofi_link {
    cp_link base;
    ofi_transport *transport;
    LIST_ENTRY(ofi_link) node;
    int rank;
    fi_addr_t address;
    struct sockaddr_in6 ip_address; /* The start of its name, which is all of it where that is an IP address. */
    ofi_target doorstep;
    ofi_lifeline *lifeline;       /* May be NULL. */
    struct ofi_requests requests; /* Oldest first. */
    size_t request_count;
    bool greeted;
    bool connected; /* The provider has accepted a call, and rejected none with an error since. */
    bool unflushed;
    bool refused;    /* The last call was refused, and came after the last health check. */
    int64_t strikes; /* Health checks in a row that found it so, with no excuse. */
};

typedef enum ofi_stat {
    OFI_STAT_INJECTED,
    OFI_STAT_REFUSED,
    OFI_STAT_TRANSFER_BYTES,
    OFI_STAT_REGISTRATIONS,
    OFI_STAT_REQUESTS_PEAK,
    OFI_STAT_COUNT
} ofi_stat;

struct ofi_transport {
    cp_transport base;
    const cp_context *context;
    const cp_services *services;
    int64_t peer_timeout;
    unsigned locked_calls;

    struct fi_info *info;
    ofi_family family;
    int mr_mode;
    bool strict_modes;
    bool one_stream;   /* The target takes everything from one link in the order of local completion. */
    size_t inject_max; /* 0 unless one_stream, since only order lets a flush cover what has no completion. */
    size_t frame_max, chunk_max;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    bool queue_has_descriptor;
    ofi_address address;
    size_t address_size;

    /* One mapping holds the requests, those of receives first, and then the receive buffers. */
    ofi_request *requests;
    size_t mapping_size;
    ofi_registration mapping_registration;
    size_t receive_count, request_max, requests_made, requests_in_use;
    struct ofi_requests spares, stalled;

    uint64_t doorstep;
    ofi_registration doorstep_registration;
    uint64_t last_key, last_transfer;
    LIST_HEAD(, ofi_link) links;
    LIST_HEAD(, ofi_arrival) arrivals;
    int greetings;

    int listener;
    LIST_HEAD(, ofi_lifeline) lifelines, broken_lifelines;
    int64_t next_check, next_link_check, idle_since;
    bool refused;         /* Some call was, since the last sleep. */
    bool new_connections; /* Their sockets are not yet close-on-exec. */
    uint64_t stats[OFI_STAT_COUNT];
};

/* Records that libfabric gave the negative `error`, and returns `status`. */
static inline cp_status ofi_fail(const ofi_transport *self, cp_status status, const char *action, ssize_t error)
{
    self->services->fail(status, "libfabric's provider %s cannot %s: %s", self->info->fabric_attr->prov_name, action,
                         fi_strerror((int)-error));
    return status;
}

/* ---- lock.c ---- */

void ofi_lock_process(void);
void ofi_unlock_process(void);

static inline void ofi_enter(const ofi_transport *self, ofi_call call)
{
    if (self->locked_calls & call)
        ofi_lock_process();
}

static inline void ofi_leave(const ofi_transport *self, ofi_call call)
{
    if (self->locked_calls & call)
        ofi_unlock_process();
}

/* ---- provider.c ---- */

/* Sets `info`, and all that follows from the provider alone. */
cp_status ofi_choose_provider(ofi_transport *self);

/* The provider's own address if that is an IP one, or NULL. */
const struct sockaddr *ofi_ip_address(const struct fi_info *info);

/* ---- link.c ---- */

/* A link with no doorstep yet. */
cp_status ofi_link_create(ofi_transport *self, int rank, const void *name, ofi_lifeline *line, ofi_link **link);
cp_status ofi_connect(cp_transport *transport, int rank, const void *address, size_t address_size, cp_link **link);
void ofi_disconnect(cp_link *base);

/* ---- request.c ---- */

/* Maps the requests and posts the receives. */
cp_status ofi_requests_open(ofi_transport *self);
/* Once the endpoint is closed. */
void ofi_requests_free(ofi_transport *self);

/* CP_OK once the link's greeting is on its way. */
cp_status ofi_greet(ofi_link *link);
cp_status ofi_send(cp_link *base, const struct iovec *pieces, int count, cp_operation *operation);
cp_status ofi_flush(cp_link *base, cp_operation *operation);

/* Starts a write or a read of any size. Unless `transfer` is 0, the peer is told when the write has landed. */
cp_status ofi_access(ofi_link *link, ofi_step step, cp_operation *operation, void *buffer, size_t size,
                     ofi_target target, uint64_t transfer);

/* Takes a request's completion. `error` is 0 or negative. */
void ofi_request_completed(ofi_transport *self, ofi_request *request, ssize_t error);
void ofi_requests_resume(ofi_transport *self);
void ofi_requests_abandon(ofi_link *link);

/* ---- transfer.c ---- */

cp_status ofi_transfer_in(cp_link *base, cp_transfer *transfer);
cp_status ofi_transfer_out(cp_link *base, cp_transfer *transfer);
void ofi_transfer_landed(ofi_transport *self, uint64_t number);
void ofi_transfers_abandon(ofi_link *link);

/* ---- window.c ---- */

/* Registers a range for libfabric's `access`, if the provider needs that. Returns 0 or libfabric's error. */
int ofi_register(ofi_transport *self, void *base, size_t size, uint64_t access, ofi_registration *registration);
void ofi_deregister(ofi_transport *self, ofi_registration *registration);

cp_status ofi_window_register(cp_transport *transport, void *base, size_t size, void **registration);
void ofi_window_deregister(cp_transport *transport, void *registration);
cp_status ofi_pack_key(cp_transport *transport, void *registration, void *key, size_t *size);
cp_status ofi_attach(cp_link *base, const void *key, size_t size, void **remote, void **mapped);
void ofi_detach(cp_link *base, void *remote);
cp_status ofi_put(cp_link *base, cp_access *access);
cp_status ofi_get(cp_link *base, cp_access *access);

/* ---- progress.c ---- */

/* Returns the number of completions handled. */
int ofi_read_completions(ofi_transport *self);
int ofi_progress(cp_transport *transport);
int64_t ofi_arm(cp_transport *transport);

/* ---- lifeline.c ---- */

/* Listens, and fills in the lifeline of the transport's address. */
cp_status ofi_lifelines_open(ofi_transport *self);
void ofi_lifelines_close(ofi_transport *self);

/* The lifeline address of a rank on the shm provider. */
void ofi_lifeline_of_neighbour(const ofi_transport *self, int rank, ofi_address *address);

/* Finds or starts a lifeline to a rank, or gives NULL if it has to go without. Returns 0 or an errno. */
int ofi_lifeline_open(ofi_transport *self, int rank, const ofi_address *address, ofi_lifeline **opened);
/* `line` may be NULL. */
void ofi_lifeline_attach(ofi_link *link, ofi_lifeline *line);
/* The peer thereby learns that it is given up. */
void ofi_lifeline_cut(ofi_link *link);

/* Handles what the sockets have, and returns the number of ranks reported as failed. */
int ofi_lifelines_poll(ofi_transport *self, int64_t now, bool queue_empty);

/* Whether the peer has made progress since it was last asked. Asks again. */
bool ofi_lifeline_answered(ofi_lifeline *line);

/* ---- health.c ---- */

/* Cheap unless a check is due. Returns the number of ranks reported as failed. */
int ofi_check_health(ofi_transport *self, bool queue_empty);

/* ---- neighbours.c: the shm provider ---- */

/* Before the endpoint is enabled. Returns 0 or libfabric's error. */
int ofi_name_endpoint(ofi_transport *self);

/* Makes a link to every neighbour, and removes this rank's file, whatever the result. */
cp_status ofi_meet_neighbours(ofi_transport *self);

/* ---- cloexec.c ---- */

/* Makes the sockets of the provider's connections close-on-exec. */
void ofi_seal_connections(ofi_transport *self);

#endif
