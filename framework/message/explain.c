/* What is stuck on a device, for stall_report. */
#include "message/stream.h"

#include <inttypes.h>

enum { LINES_MAX = 12 };

typedef struct explanation {
    const cp_logger *logger;
    size_t lines;
} explanation;

static __attribute__((format(printf, 2, 3))) void say(explanation *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (++text->lines <= LINES_MAX)
        cp_vlog(text->logger, CP_LOG_WARNING, format, arguments);
    va_end(arguments);
}

static bool lacks_credit(const cp_peer *peer)
{
    CP_LIST_EACH (node, &peer->flows) {
        const cp_flow *flow = CP_CONTAINER(node, cp_flow, node);
        if (flow->sources.first && peer->credit[flow->lane] <= 0)
            return true;
    }
    return false;
}

static void explain_sending(explanation *text, const cp_peer *peer)
{
    if (peer->refused)
        say(text, "  rank %d takes no more frames: it is making no progress on this device", peer->rank);
    else if (lacks_credit(peer))
        say(text, "  rank %d returns no credit: it has not handled, received or released earlier messages", peer->rank);
    if (peer->announced.first)
        say(text, "  rank %d has not taken a large payload: it makes no progress, or lacks the handler", peer->rank);
    if (peer->tagged_sends)
        say(text, "  rank %d has posted no receive for a large tagged message", peer->rank);
    if (peer->receipts.first)
        say(text, "  rank %d has not handled a message that has a remote completion", peer->rank);
}

static void explain_receiving(explanation *text, const cp_stream *in)
{
    const int rank = in->peer->rank;
    const cp_record record = in->state == CP_BETWEEN_MESSAGES ? cp_stream_next_record(in) : in->record;
    if (cp_stream_lacks_handler(in))
        say(text, "  a message from rank %d waits for handler %u of endpoint %u to be registered here", rank,
            cp_record_id(record), cp_record_target(record));
    else if (in->state == CP_AWAITING_BUFFER)
        say(text, "  a payload from rank %d waits for room under rendezvous_buffer_max or held_max", rank);
    else if (in->state != CP_BETWEEN_MESSAGES)
        say(text, "  rank %d has sent only part of a payload: it is making no progress on this device", rank);
    else if (in->stalled)
        say(text, "  rank %d is in a collective that this rank has not called", rank);
}

void cp_messages_explain_stall(const cp_device *device)
{
    explanation text = {.logger = &device->logger};
    if (device->stats.tags_unexpected)
        say(&text, "  %" PRIu64 " tagged messages here match no receive", device->stats.tags_unexpected);
    if (device->stats.held_bytes > device->channel->held_max)
        say(&text, "  kept and unmatched messages here exceed held_max, so their senders wait");
    CP_LIST_EACH (node, &device->channel->touched) {
        const cp_peer *peer = CP_CONTAINER(node, cp_peer, node);
        if (peer->failed)
            continue;
        explain_sending(&text, peer);
        CP_LIST_EACH (stream, &peer->streams)
            explain_receiving(&text, CP_CONTAINER(stream, cp_stream, node));
    }
    if (text.lines > LINES_MAX)
        cp_log(text.logger, CP_LOG_WARNING, "  and %zu more", text.lines - LINES_MAX);
}
