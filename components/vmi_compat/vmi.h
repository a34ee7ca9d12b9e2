/* vmi_compat: frames over TCP, one connection a pair. wire.h has the protocol. */
#ifndef COMMPARAMS_VMI_H
#define COMMPARAMS_VMI_H

#include "wire.h"

#include <commparams/component.h>

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/param.h>
#include <sys/queue.h>

#define VMI_MILLISECOND INT64_C(1000000)
#define VMI_SECOND (1000 * VMI_MILLISECOND)
#define VMI_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/* Above the TCP of the other networks even between clusters, and below all that is not TCP. */
enum { VMI_SCORE = 35, VMI_WAN_PENALTY = 3 };
enum { VMI_NO_CLUSTER = -1, VMI_ADDRESS_TEXT_MAX = INET6_ADDRSTRLEN + sizeof "[]:65535" };

#define VMI_STATS(X)                                                                                                   \
    X(dials)                                                                                                           \
    X(connections)                                                                                                     \
    X(strangers_dropped)                                                                                               \
    X(direct_reads)                                                                                                    \
    X(frames_gathered)                                                                                                 \
    X(bytes_read_in_place)                                                                                             \
    X(promotions)                                                                                                      \
    X(demotions)                                                                                                       \
    X(credits_sent_alone)

#define VMI_STAT_INDEX(name) VMI_STAT_##name,
enum { VMI_STATS(VMI_STAT_INDEX) VMI_STAT_COUNT };

typedef struct vmi_transport vmi_transport;
typedef struct vmi_peer vmi_peer;

/* What an epoll event points to. */
typedef struct vmi_socket {
    int descriptor; /* -1 once closed. */
    uint32_t events;
    void (*ready)(vmi_transport *self, struct vmi_socket *socket, uint32_t events);
} vmi_socket;

/* A socket in its handshake. */
typedef struct vmi_attempt {
    vmi_socket socket;
    TAILQ_ENTRY(vmi_attempt) node;
    vmi_peer *peer;                  /* NULL for a stranger: an accepted one that has proved nothing yet. */
    struct vmi_candidate *candidate; /* NULL for an accepted one. */
    int64_t deadline;                /* For a caller to prove itself, and for a dialled host to answer. */
    int64_t answer_deadline;         /* For the greeting that was last sent. */
    bool sending;
    size_t moved; /* Of `said` while sending, and otherwise of `heard`. */
    vmi_greeting said, heard;
} vmi_attempt;

typedef TAILQ_HEAD(vmi_attempts, vmi_attempt) vmi_attempts;

/* An address at which a peer may be. */
typedef struct vmi_candidate {
    vmi_address address;
    int64_t due;    /* When to dial it; INT64_MAX while that is under way, and after it has failed. */
    int64_t paused; /* Between redials, in all. */
    int error;      /* An errno. */
} vmi_candidate;

/* A segment on its way out. It lies in its operation's scratch space, or for control in the peer. */
typedef struct vmi_outgoing {
    STAILQ_ENTRY(vmi_outgoing) node;
    vmi_segment head;
    struct iovec pieces[CP_GATHER_MAX];
    int piece_count;
    size_t written; /* Of head and body. */
} vmi_outgoing;

/* A transfer that is awaited, in its operation's scratch space. */
typedef struct vmi_incoming {
    LIST_ENTRY(vmi_incoming) node;
    size_t received;
} vmi_incoming;

typedef enum vmi_ring_kind { VMI_SHORT, VMI_LONG, VMI_RING_KINDS } vmi_ring_kind;

/* Positions only ever grow, so the count may change while entries are in use. */
typedef struct vmi_ring {
    unsigned count;
    uint64_t taken;    /* By the sender; at the receiver, as far as they have arrived. */
    uint64_t freed;    /* At the receiver only. */
    uint64_t credited; /* Given back. */
} vmi_ring;

typedef enum vmi_state { VMI_DISCONNECTED, VMI_CONNECTING, VMI_CONNECTED, VMI_DISCONNECTING, VMI_ERROR } vmi_state;

/* Made at first contact, from either side, and kept until close. */
struct vmi_peer {
    cp_link link;
    vmi_transport *transport;
    LIST_ENTRY(vmi_peer) node;
    int rank;
    vmi_state state;
    bool ended;   /* It is never connected again. */
    char *reason; /* Why; may be NULL. */
    vmi_socket socket;
    vmi_address remote; /* Of the connection; zero before there is one. */

    int candidate_count;
    vmi_attempts attempts;
    vmi_candidate *candidates; /* While this side dials. */

    STAILQ_HEAD(, vmi_outgoing) queue;
    vmi_outgoing control;
    unsigned controls_wanted; /* A bit for each kind of segment. */
    bool control_queued, is_writer, blocked;
    int write_error;
    STAILQ_ENTRY(vmi_peer) writer_node;

    char *buffer; /* Held only while part of a segment waits in it. */
    size_t start, end, lacking;
    LIST_HEAD(, vmi_incoming) awaited;
    vmi_incoming *filling; /* The transfer that `bulk` belongs to, while that is incomplete. */
    vmi_segment bulk;
    size_t bulk_left;
    uint32_t bulk_checksum, last_ticket;
    bool heard_lately;

    bool promoted, promoted_by_request;
    TAILQ_ENTRY(vmi_peer) promoted_node;
    vmi_ring in[VMI_RING_KINDS], out[VMI_RING_KINDS];
    int64_t credit_lent;
    uint64_t receives; /* In this interval. */
    uint64_t normal_short, eager_short, normal_long;

    int64_t pinged_at;
    int pings;
    uint32_t latency; /* One way, in nanoseconds; 0 if unknown. */
    bool probed;
};

typedef struct vmi_subnet {
    struct in6_addr ip;
    unsigned prefix; /* Of the 128 bits. */
} vmi_subnet;

/* One address of this host's. */
typedef struct vmi_interface {
    vmi_subnet subnet;
    char name[IF_NAMESIZE];
    bool loopback, chosen;
} vmi_interface;

typedef struct vmi_cluster_map vmi_cluster_map;

struct vmi_transport {
    cp_transport base;
    const cp_context *context;
    const cp_services *services;
    int64_t peer_timeout, connection_timeout, answer_timeout;
    size_t small_boundary, medium_boundary, long_buffer_size;
    bool checksums, may_promote;
    uint64_t interval, threshold;
    unsigned ring_sizes[VMI_RING_KINDS], promoted_max;
    int64_t lendable; /* What is left of half of credit_budget. The other half is for windows to grow. */

    vmi_interface *interfaces;
    int interface_count, address_count;
    vmi_address addresses[VMI_ADDRESSES_MAX];
    vmi_socket listeners[VMI_ADDRESSES_MAX];
    bool warned_of_accept;

    void *peers_by_rank; /* For tsearch. */
    LIST_HEAD(, vmi_peer) peers;
    STAILQ_HEAD(, vmi_peer) writers; /* Those with something to write that have not met a full socket. */
    TAILQ_HEAD(, vmi_peer) promoted;
    vmi_attempts strangers, spent; /* A spent one may still have an event in the batch at hand. */
    unsigned stranger_count, attempt_count, connected_count, promoted_count, blocked_count;
    vmi_peer *latest; /* The last to be heard from. */
    unsigned lone_polls;
    char *spare_buffer;
    uint64_t receives;
    int work;
    int64_t now, next_epoll, next_timer, next_silence_check;

    vmi_cluster_map *map; /* NULL unless some rank declares or probes. */
    uint64_t stats[VMI_STAT_COUNT];
};

static inline vmi_transport *vmi_transport_of(cp_transport *transport)
{
    return (vmi_transport *)transport;
}

static inline vmi_peer *vmi_peer_of(cp_link *link)
{
    return (vmi_peer *)link;
}

static inline int64_t vmi_after(const vmi_transport *self, int64_t delay)
{
    const int64_t now = self->services->now();
    return delay > INT64_MAX - now ? INT64_MAX : now + delay;
}

/* Has the timers looked at again by then. */
static inline void vmi_wake_at(vmi_transport *self, int64_t time)
{
    self->next_timer = MIN(self->next_timer, time);
}

/* ---- transport.c ---- */

cp_status vmi_open(const cp_context *context, cp_transport **transport);
void vmi_close(cp_transport *transport);
const void *vmi_own_address(cp_transport *transport, size_t *size);
int vmi_progress(cp_transport *transport);
int64_t vmi_arm(cp_transport *transport);

/* Puts back into the epoll set a connection that was taken out as the only one. */
void vmi_watch_lone_connection(vmi_transport *self);

/* Makes progress and sleeps by turns, until `done` or the deadline. */
void vmi_wait(vmi_transport *self, bool (*done)(const vmi_transport *self), int64_t deadline);

/* ---- socket.c: those that can fail leave the cause in errno ---- */

typedef union vmi_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} vmi_sockaddr;

socklen_t vmi_to_sockaddr(const vmi_address *address, vmi_sockaddr *out);
vmi_address vmi_from_sockaddr(const struct sockaddr *address);
const char *vmi_address_text(const vmi_address *address, char text[VMI_ADDRESS_TEXT_MAX]);
int vmi_socket_for(const vmi_address *address);
bool vmi_is_shortage(int error); /* Of descriptors or memory, which may pass. */
bool vmi_socket_tune(const vmi_transport *self, int descriptor);

/* No events take it out of the epoll set. */
bool vmi_socket_watch(const vmi_transport *self, vmi_socket *socket, uint32_t events);
void vmi_socket_close(const vmi_transport *self, vmi_socket *socket);

/* Whether the other host's kernel has left ours without an answer for peer_timeout. */
bool vmi_socket_is_silent(const vmi_transport *self, const vmi_socket *socket);

/* ---- interfaces.c ---- */

cp_status vmi_interfaces_find(vmi_transport *self);
bool vmi_subnet_holds(const vmi_subnet *subnet, const struct in6_addr *ip);

/* ---- listener.c ---- */

cp_status vmi_listen(vmi_transport *self);
void vmi_listener_check_timers(vmi_transport *self);

/* ---- handshake.c ---- */

/* Takes over a socket: a dialled one for `peer` and `candidate`, or with NULL for both an accepted one. Returns false,
 * with errno, having closed it. */
bool vmi_attempt_start(vmi_transport *self, int descriptor, vmi_peer *peer, vmi_candidate *candidate);

/* `error` is an errno. EPROTO means a wrong greeting, and ECONNRESET a hang-up. */
void vmi_attempt_fail(vmi_transport *self, vmi_attempt *attempt, int error);
void vmi_attempts_cancel(vmi_peer *peer);
void vmi_attempts_free_spent(vmi_transport *self);

/* Whether the pair's socket has been picked, though its handshake may be unfinished. */
bool vmi_handshake_is_decided(const vmi_peer *peer);

/* siphash.c: SipHash-2-4. */
uint64_t vmi_siphash(const unsigned char key[16], const void *bytes, size_t size);

/* ---- dial.c ---- */

cp_status vmi_dial(vmi_peer *peer, const void *address, size_t size);

/* After an attempt has gone. `candidate` is NULL if the other side had dialled it. */
void vmi_dial_failed(vmi_peer *peer, vmi_candidate *candidate, int error, bool overdue);

/* The first starts no further attempt, and the second also ends those under way. */
void vmi_dial_hold(vmi_peer *peer);
void vmi_dial_stop(vmi_peer *peer);
void vmi_dial_check_timers(vmi_transport *self);

/* ---- peer.c ---- */

/* Each gives NULL: for a rank that has not been met, and for lack of memory. */
vmi_peer *vmi_peer_find(const vmi_transport *self, int rank);
vmi_peer *vmi_peer_meet(vmi_transport *self, int rank);

/* Takes over a proved socket as the pair's one connection. */
void vmi_peer_adopt(vmi_peer *peer, int descriptor);

/* Drops the connection, leaves the peer in `state` for good, and tells the core. */
__attribute__((format(printf, 3, 4))) void vmi_peer_end(vmi_peer *peer, vmi_state state, const char *format, ...);
cp_status vmi_peer_error(const vmi_peer *peer);
void vmi_peers_check_silence(vmi_transport *self);
void vmi_peers_free(vmi_transport *self);
cp_status vmi_connect(cp_transport *transport, int rank, const void *address, size_t size, cp_link **link);
void vmi_disconnect(cp_link *link);

/* ---- writer.c ---- */

cp_status vmi_send(cp_link *link, const struct iovec *pieces, int count, cp_operation *operation);
cp_status vmi_transfer_out(cp_link *link, cp_transfer *transfer);

/* Sends a segment with no body, with the values of the moment at which its turn comes. */
void vmi_send_control(vmi_peer *peer, vmi_segment_kind kind);
void vmi_writer_unblock(vmi_peer *peer);
void vmi_writers_run(vmi_transport *self);
void vmi_writer_abandon(vmi_peer *peer);

/* ---- reader.c ---- */

enum { VMI_READ_SIZE = 256 << 10 };

void vmi_read(vmi_peer *peer);
cp_status vmi_transfer_in(cp_link *link, cp_transfer *transfer);
void vmi_reader_abandon(vmi_peer *peer);

/* ---- promotion.c ---- */

/* Puts into a segment the credits that are owed, and takes a slot for a frame if there is one. */
void vmi_rings_stamp(vmi_peer *peer, vmi_segment *head);

/* Takes an arriving segment's credits, slot and offer. Returns false if they are impossible. */
bool vmi_rings_accept(vmi_peer *peer, const vmi_segment *head);

/* Counts a frame, hands it to the core, and frees its slot. */
void vmi_deliver(vmi_peer *peer, const vmi_segment *head, const void *frame);

/* Sends credits alone if too many are owed. */
void vmi_rings_settle(vmi_peer *peer);

/* The rings, with what the core has done to them meanwhile. */
vmi_ring vmi_ring_in(const vmi_peer *peer, vmi_ring_kind kind);
vmi_ring vmi_ring_out(const vmi_peer *peer, vmi_ring_kind kind);

void vmi_demote(vmi_peer *peer);
cp_status vmi_promote_on_request(cp_link *link);

/* ---- clusters.c ---- */

cp_status vmi_confer(cp_transport *transport, int round, const struct iovec *heard, struct iovec *said);
void vmi_probe_receive(vmi_peer *peer, const vmi_segment *head);
int vmi_cluster_of(const vmi_transport *self, int rank);
bool vmi_is_distant(const vmi_transport *self, int rank);

/* From that rank's host to each host, in nanoseconds, with 0 for unknown. NULL if nothing was probed. */
const uint32_t *vmi_latencies_of(const vmi_transport *self, int rank, int *host_count);
void vmi_cluster_map_free(vmi_cluster_map *map);

/* ---- facts.c ---- */

cp_status vmi_describe(cp_transport *transport, int rank, cp_fact_fn *visit, void *arg);

#endif
