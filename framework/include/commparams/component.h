/* commparams: the plugin ABI.
 *
 * A component moves frames (runs of bytes) between ranks, and may do more. Fragmenting, ordering, batching, backlog,
 * credits, rendezvous and checksums belong to the core.
 *
 * The module NAME is the file commparams_NAME.so. It exports one symbol, `cp_component_descriptor`, and does not link
 * against the core, which it reaches through cp_services. Eight entries are required: open, close, address, progress,
 * arm, connect, disconnect and send. Any other may be NULL.
 *
 * - The core makes one call at a time on a transport and its links, from any thread. Transports of different devices
 *   run concurrently.
 * - Only open, confer, close and connect may block, and none for longer than peer_timeout, or open_patience in open.
 * - `deliver` and an operation's `complete` are called from `progress` only. From inside them the core may call any
 *   endpoint or window entry but disconnect.
 * - An entry that fails says why through `fail`, and returns what that returns. */
#ifndef COMMPARAMS_COMPONENT_H
#define COMMPARAMS_COMPONENT_H

#include <commparams/inspect.h>
#include <commparams/param.h>
#include <commparams/status.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises in each release that adds a service, or a field to cp_context. A library loads components of its own ABI and of
 * earlier ones. */
#define CP_COMPONENT_ABI 3

#define CP_FRAME_MIN 512        /* Every link carries frames of this size. */
#define CP_FRAME_MAX (65 << 10) /* No frame is larger: 64 KiB of data and its headers. */
#define CP_GATHER_MAX 3         /* Pieces in one send. */
#define CP_ADDRESS_MAX 4096
#define CP_COMPONENT_KEY_MAX 256
#define CP_JOB_KEY_SIZE 32
#define CP_SOURCE_UNKNOWN (-1)

/* ---- What the core gives a component ---- */

typedef enum cp_log_level { CP_LOG_ERROR, CP_LOG_WARNING, CP_LOG_INFO, CP_LOG_DEBUG } cp_log_level;

typedef struct cp_context cp_context;

/* The messages that begin in one frame. */
typedef struct cp_census {
    uint32_t unannounced, announced, pregranted; /* The user's: sent at once, asking first, and granted ahead. */
    uint32_t others;                             /* Collectives and one-sided operations. */
} cp_census;

typedef struct cp_services {
    /* Hands over one whole frame, which is borrowed for the call and is copied first unless aligned to 8 bytes. A
     * network transport that does not know the sender passes CP_SOURCE_UNKNOWN. */
    void (*deliver)(const cp_context *context, int source, const void *frame, size_t size);
    /* Reports a dead rank or a broken link, from any entry, any number of times. The core later disconnects. */
    void (*peer_failed)(const cp_context *context, int rank, const char *reason);

    /* Records the cause of an error and returns `status`. Formats are printf's, with %m. */
    cp_status (*fail)(cp_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
    void (*log)(const cp_context *context, cp_log_level level, const char *format, ...)
        __attribute__((format(printf, 3, 4)));
    int64_t (*now)(void); /* Monotonic nanoseconds. */

    /* This device's value of a parameter of the component's or the core's, as cp_param_type says. */
    int64_t (*param_number)(const cp_context *context, const char *name);
    double (*param_real)(const cp_context *context, const char *name);
    const char *(*param_text)(const cp_context *context, const char *name);
    /* In open: records the value really in use, after rounding or clamping, so that it reads back. */
    void (*param_effective)(const cp_context *context, const char *name, const char *value);

    /* For descriptors that a library opens after `open`: asks about each of the process's that would survive exec, and
     * makes it close-on-exec if the answer is true. Returns false, with errno, if they cannot be listed. */
    bool (*seal_descriptors)(bool (*wanted)(void *arg, int descriptor), void *arg);

    /* CRC32C, for what travels outside frames. `so_far` is 0, or the result for the bytes before these. */
    uint32_t (*checksum)(uint32_t so_far, const void *bytes, size_t size);
    /* Counts a network transport's frame, whatever its bytes. */
    cp_census (*census)(const void *frame, size_t size);
    /* Widens that rank's credit at priority 0, as far as credit_budget and held_max allow, or with negative `bytes`
     * takes back as much of the loan as has been repaid. Returns the change. Widening may call connect and send. */
    int64_t (*lend_credit)(const cp_context *context, int rank, int64_t bytes);

    /* For `allocate`: has `take` give pages to `size` bytes, a part at a time, for as long as the host and the cgroup
     * have room for the rest. `take` returns false with errno. The result is CP_OK or CP_ERR_MEMORY. */
    cp_status (*take_memory)(const cp_context *context, size_t size,
                             bool (*take)(void *arg, size_t offset, size_t size), void *arg);
    /* Has a child of fork start with this socket closed, so that a child which outlives the rank hides no death. */
    void (*keep_from_children)(int socket);
    /* In open, for a component that waits there for a neighbour: whether that rank has died or given up. */
    bool (*has_left)(const cp_context *context, int neighbour);
    /* For how many nanoseconds open waits for a neighbour that has not left: peer_timeout, and 5 s at the least. */
    int64_t (*open_patience)(const cp_context *context);

    /* memcpy, in the way that is fastest for memory that another core uses. Since ABI 3. */
    void (*copy)(void *to, const void *from, size_t size);
} cp_services;

/* Valid from open until close. */
struct cp_context {
    const cp_services *services;
    int rank, size;
    /* The ranks under this kernel and in this network namespace that offer the component, ascending, self included. */
    const int *neighbours;
    int neighbour_count;
    bool loopback_only; /* The whole job shares one network namespace, so nothing may listen beyond loopback. */
    /* The same on all ranks and different for each device: a name that may be shown, and a secret that may not. */
    uint64_t public_id;
    unsigned char key[CP_JOB_KEY_SIZE];
    bool thronged; /* Several ranks take turns on this host's cores, so a neighbour is slow to answer. Since ABI 3. */
};

/* ---- What a component gives the core ---- */

enum {
    CP_TRANSPORT_ORDERED = 1 << 0,    /* A link's frames arrive in the order sent. Otherwise the core sorts them. */
    CP_TRANSPORT_NETWORK = 1 << 1,    /* Frames carry their source and a checksum, and the net_* limits apply. */
    CP_TRANSPORT_LOCAL = 1 << 2,      /* Reaches neighbours only. */
    CP_TRANSPORT_REGISTERED = 1 << 3, /* `send` needs registered memory: it gets one piece, with its registration. */
    /* put and get finish without progress at the target, and end with CP_ERR_STALE once it has deregistered. */
    CP_TRANSPORT_PASSIVE_TARGET = 1 << 4,
    CP_TRANSPORT_CONFERS = 1 << 5, /* Asks for `confer`, on all ranks that have opened the component. */
    /* A rank's death can crash the target of its put or get, so only rma_mode=native uses them. */
    CP_TRANSPORT_FRAGILE_ACCESS = 1 << 6,
    /* put and get need no attachment and no progress at the target: `offset` is an address of the peer's. They finish
     * within the call, or return an error. What `reserve` lends holds nothing that the peer may not see, and a payload
     * from gather_min is copied straight into it. A piece may exceed fragment_max where that is faster. */
    CP_TRANSPORT_ADDRESSED = 1 << 7
};

/* The first member of a component's state for one device, filled in by open. */
typedef struct cp_transport {
    unsigned flags;
    /* Ranks with the same `fabric` text can reach each other. The pair's score is the lower of their two, after the
     * core has applied NAME_priority and the distance to `nic`. Zero to the descriptor's max_score. */
    int score;
    /* A pair whose sites differ, neither being 0, scores less by the penalty. `confer` may set both. */
    int site, distance_penalty;
    char fabric[CP_DETAIL_MAX];
    char detail[CP_DETAIL_MAX];    /* For people: what is underneath. */
    char nic[CP_NAME_MAX];         /* The operating system's name of the interface in use, or empty. */
    int wait_fd;                   /* Becomes readable when an armed transport has work; -1 if there is none. */
    const char *const *stat_names; /* NULL-terminated, each starting with "NAME_". May be NULL. */
    const uint64_t *stats;
    /* Tries that cp_progress makes at being the one thread that consumes, before it reports nothing. 0 means 1. */
    unsigned consumer_attempts;
    /* Set by `deliver` when a frame has ended a wait. `progress` may then clear it, and leave the sender's later frames
     * for its next call. */
    bool wait_is_over;
} cp_transport;

/* The first member of a component's state for one peer, filled in by connect. */
typedef struct cp_link {
    size_t frame_max;    /* CP_FRAME_MIN to CP_FRAME_MAX. Fixed. */
    size_t fragment_max; /* If not 0, payloads are cut into pieces of at most this size, from 256 bytes. Fixed. */
    /* Advice, which may change at any time: */
    size_t batch_max;  /* Small messages are batched up to this many bytes a frame. */
    size_t gather_min; /* A piece from this size is sent from the user's memory instead of being copied first. */
    /* A payload from this size asks the receiver first, and may then use a transfer. With CP_TRANSPORT_ADDRESSED the
     * core departs from this for some payloads, up to four times the value at connect. */
    size_t rendezvous_min;
    /* Zero, unless the component lets receivers grant buffers ahead. While `taken` is below `limit`, a payload of up to
     * `size` bytes need not ask, and the core adds 1 to `taken`; at the receiver it adds 1 to `freed` once that is
     * handled. */
    struct {
        size_t size;
        uint64_t limit, taken, freed;
    } pregranted;
} cp_link;

/* An operation that may outlast its call. If the entry returns CP_POSTED, the component calls `complete` exactly once,
 * and touches the operation and its memory no more. For any other result it never does. */
typedef struct cp_operation cp_operation;
struct cp_operation {
    void *scratch[16]; /* The component's until completion. First, and large enough for a struct fi_context2. */
    void (*complete)(cp_operation *operation, cp_status status);
    void *registration; /* Of the local memory, where the core has one. */
};

/* One large payload that goes from the sender's memory to the receiver's, outside frames. */
typedef struct cp_transfer {
    cp_operation operation;
    void *buffer;
    size_t size;
    uint64_t remote_address; /* The other side's buffer. */
    uint64_t ticket[4];      /* Set by transfer_in, and carried to transfer_out. */
} cp_transfer;

/* A put or a get. */
typedef struct cp_access {
    cp_operation operation;
    void *buffer;
    size_t size;
    void *remote;    /* From attach. */
    uint64_t offset; /* From the start of the registered range. The core has checked it. */
} cp_access;

typedef struct cp_device_ops {
    /* All ranks that offer the component call this together. */
    cp_status (*open)(const cp_context *context, cp_transport **transport);
    /* Every link is disconnected and every registration gone by now. */
    void (*close)(cp_transport *transport);
    /* What a peer needs to connect: at most CP_ADDRESS_MAX bytes, owned by the transport. */
    const void *(*address)(cp_transport *transport, size_t *size);
    /* Does a bounded amount of work, and returns 0 if it found none. */
    int (*progress)(cp_transport *transport);
    /* The core wants to sleep. Returns for how many nanoseconds it may, unless wait_fd wakes it: 0 if there is work,
     * INT64_MAX if wait_fd signals everything, room for a refused send included. `progress` is called afterwards. */
    int64_t (*arm)(cp_transport *transport);
    /* Rounds of exchange between open and the choice of components, counted from 0, until one in which all are silent.
     * `heard` has what each rank said in the round before, and is NULL in the first. `said` starts empty, and its bytes
     * stay the transport's. An error fails the device on all ranks. */
    cp_status (*confer)(cp_transport *transport, int round, const struct iovec *heard, struct iovec *said);
    /* For cp_peer_facts. There may be no link to that rank. */
    cp_status (*describe)(cp_transport *transport, int rank, cp_fact_fn *visit, void *arg);
} cp_device_ops;

/* The entries that start something return CP_OK (done), CP_POSTED, CP_RETRY (nothing happened; the core calls again
 * after progress) or an error, which fails the peer. */
typedef struct cp_endpoint_ops {
    /* Called before the first send to a rank. Does not wait for that rank. Frames may come from a rank before this. */
    cp_status (*connect)(cp_transport *transport, int rank, const void *address, size_t address_size, cp_link **link);
    /* Frees the link without waiting for the peer. Its pending operations are completed with an error, here or in a
     * later progress or close, once their memory is no longer touched. */
    void (*disconnect)(cp_link *link);
    /* Sends the pieces as one frame, whose size is a multiple of 8. The array is borrowed for the call. */
    cp_status (*send)(cp_link *link, const struct iovec *pieces, int count, cp_operation *operation);

    /* Lends `size` bytes, aligned to 8, in which the core builds the link's next frame, or refuses with NULL. Nothing
     * else is sent on the link until commit, which sends the first `size` bytes and cannot fail. Size 0 cancels. */
    void *(*reserve)(cp_link *link, size_t size);
    void (*commit)(cp_link *link, size_t size);

    /* Completes once earlier puts are visible at the target, and earlier frames would survive a disconnect. */
    cp_status (*flush)(cp_link *link, cp_operation *operation);

    /* The receiver calls transfer_in. Unless that is done at once, the sender then calls transfer_out. Each completes
     * when its side's buffer is no longer touched, the receiver's with all the data in it. CP_ERR_UNSUPPORTED from
     * transfer_in, as its result or its completion, makes the core send the payload in frames instead. */
    cp_status (*transfer_in)(cp_link *link, cp_transfer *transfer);
    cp_status (*transfer_out)(cp_link *link, cp_transfer *transfer);

    /* For cp_peer_promote. An error does not fail the peer. */
    cp_status (*promote)(cp_link *link);
} cp_endpoint_ops;

/* One-sided access. Whatever is missing or returns CP_ERR_UNSUPPORTED, the core can do with frames. */
typedef struct cp_window_ops {
    /* Zeroed, page-aligned, registered memory that peers can map. deregister frees it. */
    cp_status (*allocate)(cp_transport *transport, size_t size, void **base, void **registration);
    cp_status (*register_memory)(cp_transport *transport, void *base, size_t size, void **registration);
    void (*deregister)(cp_transport *transport, void *registration);
    /* Writes at most CP_COMPONENT_KEY_MAX bytes that let a peer attach. */
    cp_status (*pack_key)(cp_transport *transport, void *registration, void *key, size_t *size);
    /* Sets `mapped` to where the range now lies in this process, or to NULL. */
    cp_status (*attach)(cp_link *link, const void *key, size_t size, void **remote, void **mapped);
    /* Comes before the link's disconnect, unless the range is mapped: that may outlive the link, which is then NULL. */
    void (*detach)(cp_link *link, void *remote);
    /* Wakes the peer if it sleeps, after a store to its mapped memory. */
    void (*notify)(cp_link *link);
    /* A put completes when its buffer is free again, a get when the data is there. */
    cp_status (*put)(cp_link *link, cp_access *access);
    cp_status (*get)(cp_link *link, cp_access *access);
} cp_window_ops;

typedef struct cp_component_ops {
    cp_device_ops device;
    cp_endpoint_ops endpoint;
    cp_window_ops window;
} cp_component_ops;

typedef struct cp_component {
    uint32_t abi; /* CP_COMPONENT_ABI. Checked before anything else is read. */
    const char *name;
    const char *summary;
    /* Its parameters. The core adds NAME_priority. A boolean NAME_enable that is false withdraws the offer. */
    const cp_param_spec *params;
    int max_score; /* The highest that open can report, 1 to 100. */
    bool neighbours_only;
    /* NULL for a component whose library is costly to load or changes the process. Its tables are then the symbol
     * `cp_component_backend` of backends/commparams_NAME.so beside the module, which is loaded only when needed. */
    const cp_component_ops *ops;
    /* NULL-terminated "NAME=VALUE" texts that stand in the environment, unless the user set them, while the backend
     * loads and opens. The environment, signal actions and affinity are put back afterwards, and the descriptors that
     * have appeared are made close-on-exec. May be NULL. */
    const char *const *backend_environment;
    /* The bytes that one transport would need among `neighbour_count` ranks. Called with nothing open and no backend
     * loaded, and `neighbours` is NULL; the parameter services work. May be NULL. */
    size_t (*memory_estimate)(const cp_context *context);
} cp_component;

__attribute__((visibility("default"))) extern const cp_component cp_component_descriptor;
__attribute__((visibility("default"))) extern const cp_component_ops cp_component_backend;

#ifdef __cplusplus
}
#endif
#endif
