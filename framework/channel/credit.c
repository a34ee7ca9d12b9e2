/* Credit bounds what a receiver may have to keep for one sender and lane. */
#include "channel/internal.h"

/* More than can ever be sent, and far from overflow. */
#define UNLIMITED (INT64_MAX / 2)

/* Credit goes back at the latest when half of the window has been consumed, so a steady sender never runs dry. */
static int64_t return_threshold(uint32_t window)
{
    return window / 2;
}

static bool needs_credit(unsigned lane)
{
    return lane != CP_LANE_GRANTED && lane != CP_LANE_EXPRESS;
}

void cp_credit_start(cp_peer *peer)
{
    const uint32_t window = (uint32_t)peer->port->channel->credit_initial;
    for (unsigned lane = 0; lane < CP_LANES; lane++) {
        peer->window[lane] = window;
        peer->credit[lane] = needs_credit(lane) ? window : UNLIMITED;
        peer->until_return[lane] = needs_credit(lane) ? return_threshold(window) : UNLIMITED;
    }
}

static int64_t next_growth(const cp_channel *channel, uint32_t window)
{
    const size_t headroom = channel->credit_max > window ? (size_t)(channel->credit_max - window) : 0;
    return (int64_t)cp_min(cp_min(window, headroom), (size_t)channel->credit_budget);
}

static void return_credit(cp_peer *peer, unsigned lane, unsigned flags)
{
    cp_channel *channel = peer->port->channel;
    const uint32_t window = peer->window[lane];
    const int64_t growth = next_growth(channel, window);
    const int64_t amount = return_threshold(window) - peer->until_return[lane] + growth;
    channel->credit_budget -= growth;
    peer->window[lane] += (uint32_t)growth;
    peer->until_return[lane] = return_threshold(peer->window[lane]);
    peer->device->stats.credit_returns++;
    peer->device->stats.credit_growth += (uint64_t)growth;
    cp_channel_control_with(peer, CP_RECORD_CREDIT, lane, &amount, sizeof amount, flags);
}

void cp_channel_return_credit(cp_peer *peer, unsigned lane)
{
    return_credit(peer, lane, 0);
}

void cp_channel_send_credit_along(cp_peer *peer, unsigned lane)
{
    if ((peer->port->transport->flags & CP_TRANSPORT_NETWORK) && !peer->obstacles &&
        peer->until_return[lane] < return_threshold(peer->window[lane]) / 4 * 3)
        return_credit(peer, lane, CP_MORE);
}

/* What the sender holds beyond its window. Negative for what it has used and not yet had again. */
static int64_t debt_of(const cp_peer *peer, unsigned lane)
{
    return peer->until_return[lane] - peer->withheld[lane] - return_threshold(peer->window[lane]);
}

void cp_channel_widen_for(cp_peer *peer, unsigned lane, size_t size)
{
    const uint32_t window = peer->window[lane];
    if (needs_credit(lane) && (size_t)return_threshold(window) <= 2 * size && !peer->withheld[lane] &&
        debt_of(peer, lane) <= 0 && next_growth(peer->port->channel, window))
        return_credit(peer, lane, 0);
}

static int64_t within(int64_t value, int64_t most)
{
    return value < 0 ? 0 : value < most ? value : most;
}

/* Credit cannot be recalled, so what is taken back is withheld from the next returns. A live sender's debt is kept to
 * one frame, which lets the lender ask for more between frames before any has gone back. */
int64_t cp_credit_lend(const cp_context *context, int rank, int64_t bytes)
{
    cp_channel *channel = ((const cp_port *)((const cp_opened *)context)->channel)->channel;
    /* What one sender repays would otherwise let the next send on, however much is held. */
    if (!bytes || (bytes > 0 && channel->device->stats.held_bytes > channel->held_max))
        return 0;
    cp_peer *peer = cp_channel_peer(channel, rank);
    const unsigned lane = CP_LANE_USER;
    const uint32_t window = peer->window[lane];
    const int64_t debt = debt_of(peer, lane);
    if (bytes > 0)
        bytes = (int64_t)cp_min(cp_min((size_t)bytes, INT32_MAX - window), (size_t)channel->credit_budget);
    else if (!peer->failed)
        bytes = -within((int64_t)CP_FRAME_MAX - debt, -bytes);
    channel->credit_budget -= bytes;
    peer->window[lane] = (uint32_t)(window + bytes);
    peer->until_return[lane] += return_threshold(peer->window[lane]) - return_threshold(window);
    const int64_t repaid = bytes > 0 ? within(debt, bytes) : bytes, fresh = bytes - repaid;
    peer->until_return[lane] -= repaid;
    if (fresh)
        cp_channel_control(peer, CP_RECORD_CREDIT, lane, &fresh, sizeof fresh);
    return bytes;
}

cp_receipt cp_credit_receive(cp_peer *peer, cp_record record, const char *body)
{
    const unsigned lane = cp_record_id(record);
    int64_t amount;
    if (record == cp_filler(cp_record_span(record)))
        return CP_CONSUMED;
    if (cp_record_header_size(record) != sizeof amount || lane >= CP_LANES || !needs_credit(lane))
        return CP_MALFORMED;
    memcpy(&amount, body, sizeof amount);
    if (amount < 0 || amount > UINT32_MAX || peer->credit[lane] > UNLIMITED)
        return CP_MALFORMED;
    peer->credit[lane] += amount;
    return CP_CONSUMED;
}

cp_hold cp_channel_hold(cp_peer *peer, unsigned lane, size_t bytes)
{
    uint64_t *held = &peer->device->stats.held_bytes;
    *held += bytes;
    const cp_hold hold = {bytes, lane, *held > peer->port->channel->held_max && needs_credit(lane)};
    if (hold.charged) {
        peer->withheld[lane] += (int64_t)bytes;
        peer->until_return[lane] += (int64_t)bytes;
    }
    return hold;
}

static void give_back(cp_peer *peer, unsigned lane, size_t bytes)
{
    const int64_t amount = (int64_t)cp_min(bytes, (size_t)peer->withheld[lane]);
    if (!amount)
        return;
    peer->withheld[lane] -= amount;
    peer->until_return[lane] -= amount;
    if (peer->until_return[lane] <= 0)
        cp_channel_return_credit(peer, lane);
    if (!peer->withheld[lane])
        peer->port->channel->uncharged(peer->device);
}

static void give_all_back(const cp_channel *channel)
{
    CP_LIST_EACH (node, &channel->touched)
        for (unsigned lane = 0; lane < CP_LANES; lane++)
            give_back(CP_CONTAINER(node, cp_peer, node), lane, SIZE_MAX);
}

void cp_channel_unhold(cp_peer *peer, cp_hold hold)
{
    const cp_channel *channel = peer->port->channel;
    uint64_t *held = &peer->device->stats.held_bytes;
    const bool was_over = *held > channel->held_max;
    *held -= hold.bytes;
    if (was_over && *held <= channel->held_max)
        give_all_back(channel);
    else if (hold.charged)
        give_back(peer, hold.lane, hold.bytes);
}

void cp_channel_stop_charging(cp_channel *channel)
{
    channel->held_max = SIZE_MAX;
    give_all_back(channel);
}
