/* Large payloads, copied once by both cores: the receiver reads chunks from the front with process_vm_readv while the
 * sender writes chunks from the back with process_vm_writev. Either finishes alone if the other is busy elsewhere. */
#include "shm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CHUNK_INDEX_BITS = 20, CHUNKS_MAX = (1 << CHUNK_INDEX_BITS) - 1, CHUNK_MAX = 1 << 20, PAGE = 4096 };
enum { TICKET_SLOT, TICKET_GENERATION };

/* A pid is trusted for this long after its process was seen alive, which is far less than it takes to be reused. */
#define PID_LIFETIME (10 * SHM_MILLISECOND)

/* One side's state. It lives in the operation's scratch space. */
typedef struct shm_copy {
    struct shm_copy *next;
    shm_link *link; /* NULL once cut. */
    shm_transfer_slot *slot;
    size_t chunk_size;
    unsigned member;
    unsigned chunks; /* Lowered by those that nobody will copy. */
    unsigned mine;
    bool receiving;
    bool failed;
} shm_copy;

_Static_assert(sizeof(shm_copy) <= sizeof(((cp_operation *)0)->scratch), "a copy fits an operation's scratch space");

static cp_transfer *transfer_of(shm_copy *copy)
{
    return (cp_transfer *)(void *)copy;
}

/* The unclaimed chunks are those from `front` to before `back`. The generation's low bits make a late claim fail. */
static uint64_t make_range(uint64_t generation, unsigned front, unsigned back)
{
    return generation << 2 * CHUNK_INDEX_BITS | (uint64_t)back << CHUNK_INDEX_BITS | front;
}

static unsigned front_of(uint64_t range)
{
    return range & CHUNKS_MAX;
}

static unsigned back_of(uint64_t range)
{
    return range >> CHUNK_INDEX_BITS & CHUNKS_MAX;
}

/* Claims up to `wanted` chunks from this side's end, and returns how many it got. */
static unsigned claim(shm_copy *copy, unsigned wanted, unsigned *first)
{
    const uint64_t generation = transfer_of(copy)->ticket[TICKET_GENERATION];
    uint64_t range = atomic_load_explicit(&copy->slot->unclaimed, memory_order_acquire);
    for (;;) {
        const unsigned front = front_of(range);
        const unsigned back = back_of(range);
        const unsigned count = (unsigned)shm_min(wanted, back - front);
        if (!count || range != make_range(generation, front, back) ||
            atomic_load_explicit(&copy->slot->generation, memory_order_relaxed) != generation)
            return 0;
        *first = copy->receiving ? front : back - count;
        const uint64_t rest =
            copy->receiving ? make_range(generation, front + count, back) : make_range(generation, front, back - count);
        if (atomic_compare_exchange_weak(&copy->slot->unclaimed, &range, rest))
            return count;
    }
}

static pid_t pid_of(shm_link *link)
{
    const int64_t now = shm_coarse_now();
    if (now - link->pid_seen_at > PID_LIFETIME) {
        shm_member_is_alive(link->transport, link->member, &link->pid);
        link->pid_seen_at = now;
    }
    return link->pid;
}

static bool copy_chunk(shm_copy *copy, unsigned index)
{
    const cp_transfer *transfer = transfer_of(copy);
    shm_link *link = copy->link;
    const size_t end = shm_min((index + 1) * copy->chunk_size, transfer->size);
    const pid_t pid = pid_of(link);
    for (size_t at = index * copy->chunk_size; at < end;) {
        const struct iovec local = {(char *)transfer->buffer + at, end - at};
        const struct iovec remote = {(void *)(uintptr_t)(transfer->remote_address + at), end - at};
        const ssize_t moved = copy->receiving ? process_vm_readv(pid, &local, 1, &remote, 1, 0)
                                              : process_vm_writev(pid, &local, 1, &remote, 1, 0);
        if (moved <= 0) {
            /* A fault concerns this buffer alone: device memory, for one, cannot be reached this way. */
            if (errno != EFAULT)
                *(copy->receiving ? &link->cannot_read : &link->cannot_write) = true;
            const cp_context *context = link->transport->context;
            context->services->log(context, CP_LOG_INFO, "shm: %s on rank %d failed: %m",
                                   copy->receiving ? "process_vm_readv" : "process_vm_writev",
                                   context->neighbours[link->member]);
            return false;
        }
        at += (size_t)moved;
        link->transport->stats[copy->receiving ? SHM_STAT_bytes_read : SHM_STAT_bytes_written] += (uint64_t)moved;
    }
    return true;
}

static shm_copy *start(shm_link *link, cp_transfer *transfer, shm_mailbox *receiver)
{
    shm_transport *transport = link->transport;
    const size_t even_half = shm_round_up((transfer->size + 1) / 2, PAGE);
    const size_t chunk_size =
        shm_round_up(shm_min(even_half, CHUNK_MAX) + transfer->size / CHUNKS_MAX / PAGE * 2 * PAGE, PAGE);
    shm_copy *copy = (shm_copy *)transfer->operation.scratch;
    *copy = (shm_copy){
        .next = transport->copies,
        .link = link,
        .slot = &receiver->transfers[transfer->ticket[TICKET_SLOT] % SHM_TRANSFERS_MAX],
        .chunk_size = chunk_size,
        .member = link->member,
        .chunks = (unsigned)((transfer->size + chunk_size - 1) / chunk_size),
        .receiving = receiver == transport->mailbox,
    };
    transport->copies = copy;
    return copy;
}

cp_status shm_transfer_in(cp_link *base, cp_transfer *transfer)
{
    shm_link *link = (shm_link *)base;
    shm_transport *transport = link->transport;
    const unsigned index = (unsigned)__builtin_ctz(~transport->busy_transfer_slots);
    if (!transport->cross_memory || link->cannot_read || index == SHM_TRANSFERS_MAX || !pid_of(link))
        return CP_ERR_UNSUPPORTED;
    transport->busy_transfer_slots |= 1U << index;
    shm_transfer_slot *slot = &transport->mailbox->transfers[index];
    const uint64_t generation = ++transport->last_generation;
    transfer->ticket[TICKET_SLOT] = index;
    transfer->ticket[TICKET_GENERATION] = generation;
    const shm_copy *copy = start(link, transfer, transport->mailbox);
    atomic_store_explicit(&slot->generation, generation, memory_order_relaxed);
    atomic_store_explicit(&slot->helped, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->given_up, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->unclaimed, make_range(generation, 0, copy->chunks), memory_order_release);
    return CP_POSTED;
}

cp_status shm_transfer_out(cp_link *base, cp_transfer *transfer)
{
    shm_link *link = (shm_link *)base;
    if (!link->transport->cross_memory || link->cannot_write || !pid_of(link))
        return CP_OK;
    start(link, transfer, link->mailbox);
    return CP_POSTED;
}

/* Returns whether the sender's part is over. */
static bool help(shm_copy *copy)
{
    unsigned index;
    if (!copy->link || !claim(copy, 1, &index))
        return true;
    const bool copied = copy_chunk(copy, index);
    if (!copied)
        atomic_store_explicit(&copy->slot->given_up, index + 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&copy->slot->helped, 1, memory_order_release);
    shm_wake(copy->link);
    return !copied;
}

static void stop_receiving(shm_copy *copy)
{
    unsigned first;
    copy->failed = true;
    copy->chunks -= claim(copy, CHUNKS_MAX, &first);
}

static bool sender_is_done(const shm_transport *transport, const shm_copy *copy)
{
    return copy->mine + atomic_load_explicit(&copy->slot->helped, memory_order_acquire) == copy->chunks ||
           transport->members[copy->member].dead;
}

/* Copies one chunk if there is any. Returns whether nobody touches the buffer any more. */
static bool receive(shm_transport *transport, shm_copy *copy, int *work)
{
    unsigned index;
    if (claim(copy, 1, &index)) {
        ++*work;
        copy->mine++;
        if (!copy_chunk(copy, index))
            stop_receiving(copy);
    }
    if (!sender_is_done(transport, copy))
        return false;
    const unsigned given_up = atomic_load_explicit(&copy->slot->given_up, memory_order_relaxed);
    if (transport->members[copy->member].dead || (given_up && !copy->failed && !copy_chunk(copy, given_up - 1)))
        stop_receiving(copy);
    transport->busy_transfer_slots &= ~(1U << transfer_of(copy)->ticket[TICKET_SLOT]);
    return true;
}

int shm_transfers_advance(shm_transport *transport)
{
    int work = 0;
    shm_copy *ended = NULL;
    for (shm_copy **link = &transport->copies, *copy; (copy = *link);) {
        work += !copy->receiving;
        if (copy->receiving ? receive(transport, copy, &work) : help(copy)) {
            *link = copy->next;
            copy->next = ended;
            ended = copy;
        } else {
            link = &copy->next;
        }
    }
    /* Only now, since a completion may start another transfer. */
    for (shm_copy *copy; (copy = ended); work++) {
        ended = copy->next;
        cp_operation *operation = &transfer_of(copy)->operation;
        operation->complete(operation, copy->failed ? CP_ERR_UNSUPPORTED : CP_OK);
    }
    return work;
}

bool shm_transfers_have_work(const shm_transport *transport)
{
    for (const shm_copy *copy = transport->copies; copy; copy = copy->next) {
        const uint64_t range = atomic_load_explicit(&copy->slot->unclaimed, memory_order_relaxed);
        if (!copy->receiving || front_of(range) != back_of(range) || sender_is_done(transport, copy))
            return true;
    }
    return false;
}

void shm_transfers_cut(shm_link *link)
{
    for (shm_copy *copy = link->transport->copies; copy; copy = copy->next) {
        if (copy->link != link)
            continue;
        if (copy->receiving)
            stop_receiving(copy);
        copy->link = NULL;
    }
}

/* A live sender may be in the middle of writing a chunk, into a buffer that is about to be given back. */
void shm_transfers_finish(shm_transport *transport)
{
    const cp_context *context = transport->context;
    const int64_t start_time = context->services->now();
    for (shm_transfers_advance(transport); transport->copies; shm_transfers_advance(transport)) {
        const unsigned member = transport->copies->member;
        pid_t pid;
        nanosleep(&(struct timespec){.tv_nsec = SHM_MILLISECOND}, NULL);
        if (!shm_member_is_alive(transport, member, &pid) ||
            context->services->now() - start_time > context->services->param_number(context, "peer_timeout"))
            transport->members[member].dead = true;
    }
}
