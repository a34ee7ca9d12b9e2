/* A dissemination barrier. In each round a rank signals radix - 1 others and waits for as many, so up to `radix` ranks
 * need one round, and one turn on a core each when they outnumber the cores.
 *
 * A signal is a bare control record whose id is the slot to count it in. It needs no credit, because no rank gets
 * more than one barrier ahead. Between the ranks of one host it is soon a mark on their board instead. */
#include "collective/internal.h"

/* A board costs as much to make as about this many barriers gain by it. */
enum { BARRIERS_BEFORE_BOARD = 256 };

typedef struct round_wait {
    cp_collectives *collectives;
    int64_t stride;
    size_t first_slot, first_entry;
    unsigned heard, count;
    cp_awaited awaited;
} round_wait;

static unsigned signals_in_round(int ranks, unsigned radix, int64_t stride)
{
    return stride * radix <= ranks ? radix - 1 : stride == 1 ? (unsigned)ranks - 1 : (unsigned)((ranks - 1) / stride);
}

size_t cp_barrier_round_count(int ranks, unsigned radix)
{
    size_t count = 0;
    for (int64_t stride = 1; stride < ranks; stride *= radix)
        count++;
    return count;
}

size_t cp_barrier_slot_count(int ranks, unsigned radix)
{
    size_t count = 0;
    for (int64_t stride = 1; stride < ranks; stride *= radix)
        count += signals_in_round(ranks, radix, stride);
    return count;
}

cp_receipt cp_barrier_receive(cp_peer *peer, cp_record record, const char *body)
{
    cp_collectives *collectives = peer->device->collectives;
    if (cp_record_id(record) >= collectives->slot_count)
        return CP_MALFORMED;
    cp_barrier_slot *slot = &collectives->slots[cp_record_id(record)];
    cp_trouble *trouble = &slot->trouble[++slot->arrivals % 2];
    *trouble = (cp_trouble){.status = CP_OK};
    if (cp_record_header_size(record) == sizeof *trouble)
        memcpy(trouble, body, sizeof *trouble);
    return CP_CONSUMED;
}

static int rank_at(const cp_device *device, int64_t distance)
{
    return cp_group_wrap(&device->collectives->world, device->rank + distance);
}

static bool has_signalled(const round_wait *wait, int rank, cp_trouble *trouble)
{
    const cp_collectives *collectives = wait->collectives;
    const cp_barrier_slot *slot = &collectives->slots[wait->first_slot + wait->heard];
    const cp_board *board = &collectives->board;
    if (slot->arrivals >= collectives->barriers) {
        *trouble = slot->trouble[collectives->barriers % 2];
        return true;
    }
    if (!board->marks)
        return false;
    const bool shown = cp_board_shows(board, wait->first_entry + (size_t)rank, collectives->barriers, trouble);
    if (CP_LIKELY(!cp_board_is_gone(board)))
        return shown;
    *trouble = (cp_trouble){CP_ERR_PEER, cp_remote_rank(board->remote)};
    return true;
}

static bool round_is_over(void *arg)
{
    round_wait *wait = arg;
    cp_collectives *collectives = wait->collectives;
    for (; wait->heard < wait->count; wait->heard++) {
        const int rank = rank_at(collectives->device, -wait->stride * (wait->heard + 1));
        cp_trouble trouble;
        if (!has_signalled(wait, rank, &trouble)) {
            cp_peer *peer = cp_channel_peer(collectives->device->channel, rank);
            wait->awaited.rank = rank;
            /* A link lets the component notice the peer's death. */
            if (cp_peer_ready(peer) == CP_OK && !cp_peer_is_gone(peer))
                return cp_collective_is_abandoned(collectives);
            cp_collective_lose(collectives, rank);
            return true;
        }
        if (CP_UNLIKELY(trouble.status != CP_OK))
            cp_collective_trouble(collectives, (cp_status)trouble.status, trouble.rank);
    }
    return true;
}

static void signal_round(const round_wait *round)
{
    cp_collectives *collectives = round->collectives;
    cp_device *device = collectives->device;
    const cp_board *board = &collectives->board;
    const cp_trouble *trouble = &collectives->trouble;
    if (board->marks)
        cp_board_mark(board, round->first_entry + (size_t)device->rank, collectives->barriers, *trouble);
    for (unsigned i = 0; i < round->count; i++) {
        const int rank = rank_at(device, (i + 1) * round->stride);
        cp_peer *peer = cp_channel_peer(device->channel, rank);
        bool *reads_board = &collectives->slots[round->first_slot + i].target_reads_board;
        if (!*reads_board && board->marks && cp_board_is_read_by(board, round->first_entry + (size_t)rank))
            *reads_board = cp_board_reaches(device, rank);
        device->stats.barrier_marks += *reads_board;
        if (*reads_board)
            cp_peer_notify(peer);
        else
            cp_channel_control(peer, CP_RECORD_BARRIER, (unsigned)round->first_slot + i, trouble,
                               trouble->status == CP_OK ? 0 : sizeof *trouble);
    }
    /* A rank that always came last would find every mark there, and never run a handler. */
    if (board->marks && round->stride == 1)
        cp_device_poll(device);
}

static inline void take_rounds(cp_collectives *collectives)
{
    cp_device *device = collectives->device;
    round_wait wait = {.collectives = collectives, .awaited.what = "to reach a barrier"};
    for (wait.stride = 1; wait.stride < device->size; wait.stride *= collectives->radix) {
        wait.count = signals_in_round(device->size, collectives->radix, wait.stride);
        wait.heard = 0;
        signal_round(&wait);
        device->stats.barrier_rounds++;
        cp_device_wait(device, round_is_over, &wait, INT64_MAX, &wait.awaited);
        wait.first_slot += wait.count;
        wait.first_entry += (size_t)device->size;
    }
}

static cp_status barrier_of_all(cp_collectives *collectives)
{
    if (!cp_collective_begin(collectives, &collectives->world))
        return cp_collective_result(collectives);
    if (CP_UNLIKELY(++collectives->barriers == BARRIERS_BEFORE_BOARD))
        cp_board_share(&collectives->board);
    take_rounds(collectives);
    cp_collective_wait_until_sent(collectives);
    return cp_collective_result(collectives);
}

cp_status cp_collective_barrier(cp_group *group)
{
    cp_collectives *collectives = cp_step_begin(group, CP_BARRIER, 0);
    for (int64_t span = 1; span < group->size; span *= 2) {
        cp_step_send(collectives, cp_group_wrap(group, group->member + span), nullptr, 0);
        cp_step_receive(collectives, cp_group_wrap(group, group->member - span), nullptr, 0);
    }
    return cp_step_end(collectives);
}

cp_status cp_group_barrier(cp_group *group)
{
    const cp_status status = cp_collective_enter(group, "a barrier");
    if (status != CP_OK)
        return status;
    /* Only the group of all ranks has slots. */
    return cp_collective_leave(group->device, group->ranks ? cp_collective_barrier(group)
                                                           : barrier_of_all(group->device->collectives));
}

cp_status cp_barrier(cp_device *device)
{
    return cp_group_barrier(cp_device_group(device));
}
