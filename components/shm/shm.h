/* The shm component: one member's state, and what its files share. docs/shm.md describes the protocols. */
#ifndef SHM_H
#define SHM_H

#include "layout.h"

#include <commparams/component.h>

#include <sys/mman.h>
#include <sys/types.h>

/* glibc names these only from 2.35. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#define SHM_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SHM_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define SHM_MILLISECOND INT64_C(1000000)

enum { SHM_SCORE = 100 };

/* Of a ring or a lane, before its pages are used. */
enum { SHM_MAPPED_AHEAD_MAX = 1 << 20 };

/* Each copy into a lane waits once for the consumer's core. Below these sizes, building a batch apart costs less. */
enum { SHM_GATHER_MIN_NEAR = 1536, SHM_GATHER_MIN_FAR = 8 << 10 };

/* Between the sizes from which it pays for a lone payload and for a stream. Smaller ones fit a lane or the ring. */
enum { SHM_RENDEZVOUS_MIN = 224 << 10 };

/* clang-format off */
#define SHM_STATS(X) \
    X(ring_frames) X(lane_frames) X(ring_slots) X(lanes) X(found_slow) X(full) X(claims_lost) X(claims_given_up) \
    X(slots_reclaimed) X(bytes_read) X(bytes_written) X(bytes_mapped) X(bytes_staged) X(doorbells)
/* clang-format on */

#define SHM_STAT_INDEX(name) SHM_STAT_##name,
enum { SHM_STATS(SHM_STAT_INDEX) SHM_STAT_COUNT };
#undef SHM_STAT_INDEX

typedef enum shm_staging { SHM_STAGING_AUTO, SHM_STAGING_NEVER, SHM_STAGING_ALWAYS } shm_staging;

/* What is kept about every member, touched or not. */
typedef struct shm_member {
    uint32_t ring_slots : 29; /* Used towards shm_lane_threshold. */
    uint32_t has_lane : 1;
    uint32_t dead : 1;
    uint32_t reported : 1;
} shm_member;

typedef struct shm_inbound_lane {
    const _Atomic uint64_t *next_mark; /* At `position`. */
    shm_lane *lane;
    uint64_t position;
    uint64_t publish_at; /* The position from which the producer is to be told again. */
    int rank;
    struct shm_link *way_back; /* Or NULL. */
} shm_inbound_lane;

/* The first look for an answer to a small frame, the one after a first look that was timed, or any other. */
typedef enum shm_look : uint8_t { SHM_LOOK_PLAIN, SHM_LOOK_FIRST, SHM_LOOK_SECOND } shm_look;

typedef struct shm_transport {
    cp_transport base;
    const cp_context *context;
    void (*deliver)(const cp_context *context, int source, const void *frame, size_t size);
    shm_geometry geometry;
    shm_mailbox *mailbox;
    uint64_t ring_head;
    size_t max_polls;
    unsigned open_lanes, offered_lanes; /* The open ones come first in `lanes`. */
    int polls_until_check;
    shm_look look;       /* What the next poll of the lanes is. */
    unsigned look_delay; /* Before a first look, in parts of a turn of an empty loop. */
    unsigned looks_missed;
    int64_t missed_at;
    bool armed, takes_last_frames;
    struct shm_copy *copies; /* Transfers under way, in both directions. */
    int64_t next_health_check, last_clock;
    uint64_t stats[SHM_STAT_COUNT];

    unsigned me;
    int segment_fd;
    char *segment;
    size_t segment_size;
    shm_member *members;
    struct shm_link *blocked; /* Links whose last send found no room. */
    bool newly_blocked;
    struct shm_link *laned; /* Links that have a lane. */
    int64_t asleep_since;
    uint64_t lane_threshold, claim_attempts;
    bool cross_memory;
    shm_staging staging;
    unsigned busy_transfer_slots; /* A bit each. */
    uint64_t last_generation;
    shm_inbound_lane lanes[SHM_LANES_MAX];
} shm_transport;

typedef struct shm_pace {
    uint8_t far_readings; /* A bit for each of the last readings of the consumer's position: whether it was slow. */
    unsigned frames, slow_frames;
    int64_t slow_until; /* 0 unless the lane counts as slow. */
    int64_t began;      /* 0 unless the large frame that was last lent is timed. */
} shm_pace;

typedef struct shm_link {
    cp_link base;
    shm_transport *transport;
    shm_mailbox *mailbox;

    shm_lane *lane; /* NULL until promoted. The positions are in bytes. */
    uint64_t lane_tail;
    uint64_t lane_cleared; /* Every place where a frame could start, from the tail up to here, reads as empty. */
    uint64_t lane_limit;   /* The consumer's position as last seen, plus the lane's size. */
    size_t lane_mask;
    uint32_t seen_of_peer; /* The low bits of this member's position in the lane from the peer. */
    unsigned frames_since_seen;
    bool lane_is_lent; /* The core is building a frame at the tail. */
    struct shm_link *next_laned;

    uint64_t ring_limit; /* The same for the ring, in slots. */
    uint64_t ring_end;   /* Of this member's last frame there. */
    unsigned lanes_seen;

    unsigned member;
    size_t refused_size; /* Not 0 while in the `blocked` list. */
    struct shm_link *next_blocked;
    pid_t pid;
    int64_t pid_seen_at;
    bool cannot_read, cannot_write;
    struct shm_view *views;   /* Of the peer's listed allocations, by entry. Made on first use, as is the next. */
    struct shm_trial *trials; /* How fast payloads from the peer have come. */
    bool exchanges;           /* The last large payload from the peer came while one went to it. */
    shm_pace pace;
} shm_link;

static inline size_t shm_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* `unit` is a power of two. */
static inline size_t shm_round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

static inline shm_mailbox *shm_mailbox_of(const shm_transport *transport, unsigned member)
{
    return (shm_mailbox *)(void *)(transport->segment + member * transport->geometry.area_size);
}

static inline shm_lane *shm_lane_of(const shm_geometry *geometry, shm_mailbox *mailbox, unsigned index)
{
    return (shm_lane *)(void *)((char *)mailbox + geometry->lanes_offset + index * geometry->lane_stride);
}

/* transport.c */
cp_status shm_device_open(const cp_context *context, cp_transport **opened);
void shm_device_close(cp_transport *base);
const void *shm_address(cp_transport *base, size_t *size);
int shm_progress(cp_transport *base);
cp_status shm_connect(cp_transport *base, int rank, const void *address, size_t address_size, cp_link **connected);
void shm_disconnect(cp_link *base);
cp_status shm_send(cp_link *base, const struct iovec *pieces, int count, cp_operation *operation);
void shm_gather(char *to, const struct iovec *pieces, int count);

/* geometry.c */
shm_geometry shm_geometry_for(const cp_context *context);
size_t shm_memory_estimate(const cp_context *context);

/* domain.c: getting the segment, and knowing who is still there. */
cp_status shm_domain_join(shm_transport *transport);
void shm_domain_leave(shm_transport *transport);
/* Gives pages to a range of the segment, so that touching it cannot fault. */
bool shm_domain_reserve(const shm_transport *transport, const void *start, size_t size);
bool shm_file_reserve(const shm_transport *transport, uint64_t offset, uint64_t size);
/* Growing a file past the process's limit raises a signal. */
bool shm_file_may_grow_to(uint64_t size);
/* Whether the member is alive. `pid` is its id in this process's namespace, or 0 if it has none there. */
bool shm_member_is_alive(const shm_transport *transport, unsigned member, pid_t *pid);

/* socket.c: each member's datagram socket, which takes the segment at first and is its doorbell afterwards. */
typedef struct shm_datagram {
    void *bytes;
    size_t size;
    int fd;         /* Passed along with it, or -1. */
    bool same_user; /* On receipt. */
} shm_datagram;

cp_status shm_socket_open(shm_transport *transport);
/* Neither blocks. Both return false with errno set. */
bool shm_socket_send(const shm_transport *transport, unsigned member, const shm_datagram *datagram);
bool shm_socket_receive(const shm_transport *transport, shm_datagram *datagram);

/* ring.c */
/* Starts to fetch what a send will need. */
void shm_ring_prefetch(const shm_link *link);
cp_status shm_ring_send(shm_link *link, const struct iovec *pieces, int count, size_t size);
bool shm_ring_has_room(shm_link *link, size_t size);
bool shm_ring_has_work(const shm_transport *transport);
int shm_ring_poll(shm_transport *transport);

/* lane.c */
void *shm_reserve(cp_link *base, size_t size);
void shm_commit(cp_link *base, size_t size);
/* For a piece of a transfer: where a frame of that size would go now, or NULL; and sending it. */
char *shm_lane_room_for_piece(shm_link *link, size_t size);
void shm_lane_send_piece(shm_link *link, size_t size);
bool shm_lane_has_room(shm_link *link, size_t size);
void shm_lane_offer(shm_transport *transport, unsigned member);
void shm_lane_forget(shm_link *link);
bool shm_lanes_have_work(shm_transport *transport);
int shm_lanes_poll(shm_transport *transport);

/* transfer.c */
cp_status shm_transfer_in(cp_link *base, cp_transfer *transfer);
cp_status shm_transfer_out(cp_link *base, cp_transfer *transfer);
void shm_transfer_take_piece(shm_transport *transport, const char *frame, size_t size);
int shm_transfers_advance(shm_transport *transport);
bool shm_transfers_have_work(const shm_transport *transport);
/* Stops the link's transfers. They end in later progress, or in shm_transfers_finish. */
void shm_transfers_cut(shm_link *link);
void shm_transfers_finish(shm_transport *transport);

/* copy.c */
void shm_copy_part(char *to, const char *from, size_t size, size_t whole_size);

/* reach.c: a peer's own memory. */
/* Lists an allocation of this member's, if there is room, so that peers can copy payloads through a mapping. */
void shm_directory_add(shm_transport *transport, const void *base, size_t size, uint64_t offset);
void shm_directory_remove(shm_transport *transport, const void *base);
bool shm_directory_holds(const shm_mailbox *owner, uint64_t address, size_t size);
/* Where that range of the peer's lies in this process, or NULL. Good until the peer frees it or the link goes. */
char *shm_view_of(shm_link *link, uint64_t address, size_t size);
void shm_views_free(shm_link *link);
/* Whether process_vm_readv, or else process_vm_writev, is worth trying; and the copy by it. */
bool shm_may_cross(shm_link *link, bool reading);
bool shm_cross(shm_link *link, bool reading, void *local, uint64_t remote, size_t size);
cp_status shm_put(cp_link *base, cp_access *access);
cp_status shm_get(cp_link *base, cp_access *access);

/* pace.c: told of each reading of a consumer's position, and of each frame from SHM_PACED_FRAME. */
enum { SHM_PACED_FRAME = 16 << 10 };
void shm_pace_note_reading(shm_link *link, int64_t took);
void shm_pace_begin_frame(shm_link *link);
void shm_pace_end_frame(shm_link *link, size_t size);

/* Whether the lane to the peer is slower than the kernel's copy. */
static inline bool shm_pace_is_slow(const shm_link *link)
{
    return link->pace.slow_until;
}

/* For each tick of the coarse clock. */
void shm_pace_end_old_verdicts(shm_transport *transport);

/* Before a poll of the lanes that is not a plain look, and after a first look that found nothing. */
void shm_pace_before_look(shm_transport *transport);
void shm_pace_note_miss(shm_transport *transport);

/* trial.c: whether the next payload of that size from the peer is to be staged, and what came of it. */
bool shm_trial_choose(shm_link *link, size_t size, int64_t now);
void shm_trial_record(shm_link *link, size_t size, bool staged, int64_t began, int64_t now);

/* memory.c */
cp_status shm_allocate(cp_transport *base, size_t size, void **memory, void **registration);
void shm_deregister(cp_transport *base, void *registration);
cp_status shm_pack_key(cp_transport *base, void *registration, void *key, size_t *size);
cp_status shm_attach(cp_link *base, const void *key, size_t size, void **remote, void **mapped);
void shm_detach(cp_link *link, void *remote);
void shm_notify(cp_link *base);

/* sleep.c */
int64_t shm_arm(cp_transport *base);
/* Returns whether a doorbell rang. That counts as work: it may tell of mapped memory that another thread waits on. */
bool shm_disarm(shm_transport *transport, bool found_work);
void shm_ring_doorbell(shm_transport *transport, unsigned member);
void shm_wake_blocked_senders(shm_transport *transport);
void shm_note_blocked(shm_link *link, size_t size);
void shm_note_unblocked(shm_link *link);

/* These two follow a store with no fence between, and may so miss a member that is just falling asleep. shm_arm
 * makes up for it, provided that the compiler keeps the load after the store. */
static inline void shm_wake(shm_link *link)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (SHM_UNLIKELY(atomic_load_explicit(&link->mailbox->sleep, memory_order_relaxed) != SHM_AWAKE))
        shm_ring_doorbell(link->transport, link->member);
}

static inline void shm_made_room(shm_transport *transport)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (SHM_UNLIKELY(atomic_load_explicit(&transport->mailbox->room_wanted, memory_order_relaxed)))
        shm_wake_blocked_senders(transport);
}

/* health.c */
int64_t shm_coarse_now(void);
bool shm_member_has_cut(const shm_transport *transport, unsigned member); /* Its link to this rank. */
int shm_check_health(shm_transport *transport);

#endif
