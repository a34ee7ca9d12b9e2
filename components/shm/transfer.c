/* Large payloads, moved by both cores. The two sides claim units of a payload from opposite ends, so the receiver
 * finishes alone if the sender is busy elsewhere. The receiver chooses one of two ways:
 *   direct   each side copies its units once, between the two buffers;
 *   staged   the sender copies its units into its lane, and the receiver out of it. */
#include "shm.h"

#include <string.h>
#include <time.h>

enum { UNIT_INDEX_BITS = 20, UNITS_MAX = (1 << UNIT_INDEX_BITS) - 1, PAGE = 4096, LINE = 64 };
enum { CROSSING_MAX = 1 << 20, MAPPED_COPY_MAX = 256 << 10, PIECE_UNITS = 4, PIECES_AT_ONCE = 16 };
enum { TICKET_SLOT, TICKET_GENERATION, TICKET_STAGED };

/* For how many nanoseconds a receiver waits for the next piece, before it reads for itself. In an exchange the
 * sender is also busy with this side's pieces. */
enum { PATIENCE = 3000, PATIENCE_IN_EXCHANGE = 40000 };

/* One side's state. It lives in the operation's scratch space. */
typedef struct shm_copy {
    struct shm_copy *next;
    shm_link *link; /* NULL once cut. */
    shm_transfer_slot *slot;
    char *view; /* The other side's buffer, if it is mapped here. */
    size_t unit_size;
    int64_t began, quiet_since; /* The first is 0 unless the transfer is timed, the second just after a piece. */
    unsigned member;
    unsigned units; /* Lowered by those that nobody will copy. */
    unsigned units_at_once;
    unsigned mine;
    bool receiving, staged, failed, in_exchange;
} shm_copy;

static_assert(sizeof(shm_copy) <= sizeof(((cp_operation *)0)->scratch), "a copy fits an operation's scratch space");

/* Starts a frame of a lane. The bytes end it, and lie in their cache lines as those of the sender's buffer do. */
typedef struct piece_head {
    uint64_t generation;
    uint32_t first, count;
} piece_head;

enum { PIECE_FRAME_MAX = sizeof(piece_head) + LINE + PIECE_UNITS * PAGE };

static cp_transfer *transfer_of(shm_copy *copy)
{
    return (cp_transfer *)(void *)copy;
}

/* The units from `front` to before `back`. The generation's low bits make a late claim fail. */
static uint64_t make_range(uint64_t generation, unsigned front, unsigned back)
{
    return generation << 2 * UNIT_INDEX_BITS | (uint64_t)back << UNIT_INDEX_BITS | front;
}

static unsigned front_of(uint64_t range)
{
    return range & UNITS_MAX;
}

static unsigned back_of(uint64_t range)
{
    return range >> UNIT_INDEX_BITS & UNITS_MAX;
}

/* Claims up to `wanted` units from this side's end, and returns how many it got. */
static unsigned claim(shm_copy *copy, unsigned wanted, unsigned *first)
{
    const uint64_t generation = transfer_of(copy)->ticket[TICKET_GENERATION];
    const bool from_front = copy->receiving != copy->staged;
    uint64_t range = atomic_load_explicit(&copy->slot->unclaimed, memory_order_acquire);
    for (;;) {
        const unsigned front = front_of(range);
        const unsigned back = back_of(range);
        const unsigned count = (unsigned)shm_min(wanted, back - front);
        if (!count || range != make_range(generation, front, back) ||
            atomic_load_explicit(&copy->slot->generation, memory_order_relaxed) != generation)
            return 0;
        *first = from_front ? front : back - count;
        const uint64_t rest =
            from_front ? make_range(generation, front + count, back) : make_range(generation, front, back - count);
        if (atomic_compare_exchange_weak(&copy->slot->unclaimed, &range, rest))
            return count;
    }
}

static size_t bytes_in(shm_copy *copy, unsigned first, unsigned count)
{
    return shm_min(count * copy->unit_size, transfer_of(copy)->size - first * copy->unit_size);
}

static bool copy_range(shm_link *link, const cp_transfer *transfer, char *view, bool receiving, size_t at, size_t size)
{
    char *local = (char *)transfer->buffer + at;
    if (!view)
        return shm_cross(link, receiving, local, transfer->remote_address + at, size);
    shm_copy_part(receiving ? local : view + at, receiving ? view + at : local, size, transfer->size);
    link->transport->stats[SHM_STAT_bytes_mapped] += size;
    return true;
}

static bool copy_directly(shm_copy *copy, unsigned first, unsigned count)
{
    return copy_range(copy->link, transfer_of(copy), copy->view, copy->receiving, first * copy->unit_size,
                      bytes_in(copy, first, count));
}

/* One that has dropped its link may have freed or changed its buffer while this side was reading it. */
static bool sender_has_let_go(const shm_transport *transport, unsigned member)
{
    atomic_thread_fence(memory_order_acquire);
    return shm_member_has_cut(transport, member);
}

static cp_status receive_alone(shm_link *link, const cp_transfer *transfer, char *view)
{
    const shm_transport *transport = link->transport;
    return copy_range(link, transfer, view, true, 0, transfer->size) && !transport->members[link->member].dead &&
                   !sender_has_let_go(transport, link->member)
               ? CP_OK
               : CP_ERR_UNSUPPORTED;
}

static shm_copy *start(shm_link *link, cp_transfer *transfer, shm_mailbox *receiver, char *view)
{
    shm_transport *transport = link->transport;
    const size_t unit_size = PAGE * (1 + transfer->size / UNITS_MAX / PAGE);
    const size_t at_once = shm_min((transfer->size + 1) / 2, view ? MAPPED_COPY_MAX : CROSSING_MAX);
    shm_copy *copy = (shm_copy *)transfer->operation.scratch;
    *copy = (shm_copy){
        .next = transport->copies,
        .link = link,
        .slot = &receiver->transfers[transfer->ticket[TICKET_SLOT] % SHM_TRANSFERS_MAX],
        .unit_size = unit_size,
        .member = link->member,
        .units = (unsigned)((transfer->size + unit_size - 1) / unit_size),
        .units_at_once = (unsigned)((at_once + unit_size - 1) / unit_size),
        .receiving = receiver == transport->mailbox,
    };
    copy->view = view;
    for (shm_copy *other = transport->copies; other; other = other->next)
        if (other->link == link && other->receiving != copy->receiving)
            other->in_exchange = copy->in_exchange = true;
    transport->copies = copy;
    return copy;
}

static bool may_stage(shm_copy *copy)
{
    const shm_transport *transport = copy->link->transport;
    const cp_transfer *transfer = transfer_of(copy);
    return !copy->view && copy->unit_size == PAGE && transport->members[copy->member].has_lane &&
           transport->geometry.frame_max >= PIECE_FRAME_MAX &&
           !shm_directory_holds(transport->mailbox, (uintptr_t)transfer->buffer, transfer->size);
}

/* Staging needs both sides to be running, and costs a second copy. */
static bool never_stages(const shm_transport *transport)
{
    return transport->staging == SHM_STAGING_NEVER ||
           (transport->staging == SHM_STAGING_AUTO && transport->context->thronged);
}

static void choose_way(shm_copy *copy)
{
    const shm_transport *transport = copy->link->transport;
    if (never_stages(transport) || shm_pace_is_slow(copy->link) || !may_stage(copy))
        return;
    /* Timing one half of an exchange misleads: the direct way ends it sooner, and the other half later. */
    copy->staged = transport->staging == SHM_STAGING_ALWAYS || copy->link->exchanges;
    if (copy->staged)
        return;
    copy->began = transport->context->services->now();
    copy->staged = shm_trial_choose(copy->link, transfer_of(copy)->size, copy->began);
}

cp_status shm_transfer_in(cp_link *base, cp_transfer *transfer)
{
    shm_link *link = (shm_link *)base;
    shm_transport *transport = link->transport;
    const unsigned index = (unsigned)__builtin_ctz(~transport->busy_transfer_slots);
    char *view = shm_view_of(link, transfer->remote_address, transfer->size);
    if (!view && !shm_may_cross(link, true))
        return CP_ERR_UNSUPPORTED;
    /* In a throng, the sender's turn comes too late for it to help with a modest payload. */
    if (index == SHM_TRANSFERS_MAX || (transport->context->thronged && transfer->size < SHM_RENDEZVOUS_MIN))
        return transfer->size <= CROSSING_MAX ? receive_alone(link, transfer, view) : CP_ERR_UNSUPPORTED;
    transport->busy_transfer_slots |= 1U << index;
    shm_transfer_slot *slot = &transport->mailbox->transfers[index];
    const uint64_t generation = ++transport->last_generation;
    transfer->ticket[TICKET_SLOT] = index;
    transfer->ticket[TICKET_GENERATION] = generation;
    shm_copy *copy = start(link, transfer, transport->mailbox, view);
    choose_way(copy);
    transfer->ticket[TICKET_STAGED] = copy->staged;
    atomic_store_explicit(&slot->generation, generation, memory_order_relaxed);
    atomic_store_explicit(&slot->helped, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->given_up, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->unclaimed, make_range(generation, 0, copy->units), memory_order_release);
    return CP_POSTED;
}

cp_status shm_transfer_out(cp_link *base, cp_transfer *transfer)
{
    shm_link *link = (shm_link *)base;
    const bool staged = transfer->ticket[TICKET_STAGED];
    char *view = staged ? nullptr : shm_view_of(link, transfer->remote_address, transfer->size);
    if (!staged && !view && !shm_may_cross(link, false))
        return CP_OK;
    start(link, transfer, link->mailbox, view)->staged = staged;
    return CP_POSTED;
}

static bool has_unclaimed(shm_copy *copy)
{
    const uint64_t range = atomic_load_explicit(&copy->slot->unclaimed, memory_order_relaxed);
    return front_of(range) != back_of(range) && atomic_load_explicit(&copy->slot->generation, memory_order_relaxed) ==
                                                    transfer_of(copy)->ticket[TICKET_GENERATION];
}

/* Claims only what it can send at once, so that the receiver never depends on a later call of the sender's. This and
 * the next return whether the sender's part is over. */
static bool stage(shm_copy *copy, int *work)
{
    const cp_transfer *transfer = transfer_of(copy);
    for (int pieces = 0; pieces < PIECES_AT_ONCE; pieces++, ++*work) {
        char *frame = shm_lane_room_for_piece(copy->link, PIECE_FRAME_MAX);
        if (!frame)
            return !has_unclaimed(copy);
        piece_head head = {.generation = transfer->ticket[TICKET_GENERATION]};
        head.count = claim(copy, PIECE_UNITS, &head.first);
        if (!head.count)
            return true;
        const char *from = (const char *)transfer->buffer + head.first * copy->unit_size;
        char *to = mempcpy(frame, &head, sizeof head);
        to += ((uintptr_t)from - (uintptr_t)to) % LINE;
        to = mempcpy(to, from, bytes_in(copy, head.first, head.count));
        shm_lane_send_piece(copy->link, (size_t)(to - frame));
    }
    return false;
}

static bool write_directly(shm_copy *copy, int *work)
{
    unsigned first;
    const unsigned count = claim(copy, copy->units_at_once, &first);
    if (!count)
        return true;
    ++*work;
    const bool copied = copy_directly(copy, first, count);
    if (!copied)
        atomic_store_explicit(&copy->slot->given_up, make_range(0, first, first + count), memory_order_relaxed);
    atomic_fetch_add_explicit(&copy->slot->helped, count, memory_order_release);
    shm_wake(copy->link);
    return !copied;
}

void shm_transfer_take_piece(shm_transport *transport, const char *frame, size_t size)
{
    piece_head head;
    memcpy(&head, frame, sizeof head);
    shm_copy *copy = transport->copies;
    while (copy && !(copy->receiving && transfer_of(copy)->ticket[TICKET_GENERATION] == head.generation))
        copy = copy->next;
    if (!copy || copy->failed)
        return;
    const size_t bytes = bytes_in(copy, head.first, head.count);
    transport->context->services->copy((char *)transfer_of(copy)->buffer + head.first * copy->unit_size,
                                       frame + size - bytes, bytes);
    transport->stats[SHM_STAT_bytes_staged] += bytes;
    copy->mine += head.count;
    copy->quiet_since = 0;
}

static void stop_receiving(shm_copy *copy)
{
    unsigned first;
    copy->failed = true;
    copy->units -= claim(copy, UNITS_MAX, &first);
}

/* A sender that stages never touches the receiver's buffer. */
static bool sender_is_done(const shm_transport *transport, const shm_copy *copy)
{
    return (copy->staged
                ? copy->failed || copy->mine == copy->units
                : copy->mine + atomic_load_explicit(&copy->slot->helped, memory_order_acquire) == copy->units) ||
           transport->members[copy->member].dead;
}

static bool awaits_piece(const shm_transport *transport, shm_copy *copy)
{
    if (!copy->staged)
        return false;
    /* The clock is left alone while pieces keep coming. */
    if (copy->quiet_since == 0) {
        copy->quiet_since = -1;
        return true;
    }
    const int64_t now = transport->context->services->now();
    if (copy->quiet_since < 0)
        copy->quiet_since = now;
    return now - copy->quiet_since < (copy->in_exchange ? PATIENCE_IN_EXCHANGE : PATIENCE);
}

/* Copies some units if it is this side's turn. Returns whether nobody touches the buffer any more. */
static bool receive(shm_transport *transport, shm_copy *copy, int *work)
{
    unsigned first;
    const unsigned count = awaits_piece(transport, copy) ? 0 : claim(copy, copy->units_at_once, &first);
    if (count) {
        ++*work;
        copy->mine += count;
        if (!copy_directly(copy, first, count))
            stop_receiving(copy);
    }
    if (!sender_is_done(transport, copy))
        return false;
    const uint64_t given_up = copy->staged ? 0 : atomic_load_explicit(&copy->slot->given_up, memory_order_relaxed);
    if (transport->members[copy->member].dead ||
        (given_up && !copy->failed &&
         !copy_directly(copy, front_of(given_up), back_of(given_up) - front_of(given_up))) ||
        sender_has_let_go(transport, copy->member))
        stop_receiving(copy);
    if (!copy->failed)
        copy->link->exchanges = copy->in_exchange;
    if (copy->began && !copy->failed && !copy->in_exchange)
        shm_trial_record(copy->link, transfer_of(copy)->size, copy->staged, copy->began,
                         transport->context->services->now());
    transport->busy_transfer_slots &= ~(1U << transfer_of(copy)->ticket[TICKET_SLOT]);
    return true;
}

static bool advance(shm_transport *transport, shm_copy *copy, int *work)
{
    if (copy->receiving)
        return receive(transport, copy, work);
    return !copy->link || (copy->staged ? stage(copy, work) : write_directly(copy, work));
}

int shm_transfers_advance(shm_transport *transport)
{
    int work = 0;
    shm_copy *ended = nullptr;
    for (shm_copy **link = &transport->copies, *copy; (copy = *link);) {
        if (advance(transport, copy, &work)) {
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

/* A sender whose lane is full may sleep: the receiver can finish alone, and says so in a frame. */
bool shm_transfers_have_work(const shm_transport *transport)
{
    for (shm_copy *copy = transport->copies; copy; copy = copy->next) {
        const bool is_held_up =
            !copy->receiving && copy->staged && copy->link && !shm_lane_room_for_piece(copy->link, PIECE_FRAME_MAX);
        if (copy->receiving ? has_unclaimed(copy) || sender_is_done(transport, copy) : !is_held_up)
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
        copy->link = nullptr;
    }
}

/* A live sender may be in the middle of writing its units, into a buffer that is about to be given back. */
void shm_transfers_finish(shm_transport *transport)
{
    const cp_context *context = transport->context;
    const int64_t start_time = context->services->now();
    for (shm_transfers_advance(transport); transport->copies; shm_transfers_advance(transport)) {
        const unsigned member = transport->copies->member;
        pid_t pid;
        nanosleep(&(struct timespec){.tv_nsec = SHM_MILLISECOND}, nullptr);
        if (!shm_member_is_alive(transport, member, &pid) ||
            context->services->now() - start_time > context->services->param_number(context, "peer_timeout"))
            transport->members[member].dead = true;
    }
}
