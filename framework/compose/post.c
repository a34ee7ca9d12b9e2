/* cp_am_post and its relatives: checks, and packing. */
#include "compose/internal.h"

#include "device/completion.h"
#include "param/registry.h"
#include "util/options.h"
#include "util/pages.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>

/* A destination takes any size, but higher priorities and other peers get their turn between messages of this one. */
enum { EFFICIENT_SIZE = 4 << 20 };

enum { PACKED_ON_THE_WAY_MIN = 16 << 10 };

cp_status cp_composer_create(cp_device *device)
{
    cp_composer *composer = cp_lines_allocate(sizeof *composer);
    if (!composer)
        return cp_fail_memory("a composer");
    *composer = (cp_composer){
        .device = device,
        .wra_mode = (cp_wra_mode)cp_param_number(device->params, "am_wra_mode"),
        .headers = cp_pool_of_small_objects(cp_open_message_size()),
        .headers_use_malloc = cp_param_number(device->params, "hbuf_malloc"),
    };
    device->composer = composer;
    const cp_status status = cp_pools_create(device);
    return status == CP_OK ? cp_outgoing_setup(composer) : status;
}

void cp_composer_destroy(cp_device *device)
{
    cp_composer *composer = device->composer;
    if (!composer)
        return;
    cp_open_messages_free(composer);
    cp_pool_free(&composer->headers);
    cp_pools_destroy(device);
    free(composer);
}

static cp_status measure_scattered(const cp_am *am, size_t *size)
{
    bool overflows = false;
    if (am->piece_count) {
        if (!am->pieces || am->payload || am->size || am->blocks)
            return cp_fail(CP_ERR_ARGUMENT, "a message in pieces needs their list, and has no payload, size or blocks");
        *size = 0;
        for (size_t i = 0; i < am->piece_count; i++) {
            if (am->pieces[i].iov_len && !am->pieces[i].iov_base)
                return cp_fail(CP_ERR_ARGUMENT, "piece %zu is NULL but has a size", i);
            overflows |= ckd_add(size, *size, am->pieces[i].iov_len);
        }
    } else {
        size_t extent;
        if (am->stride < am->size || (am->size && !am->payload))
            return cp_fail(CP_ERR_ARGUMENT, "a message in blocks needs a payload, and a stride of at least their size");
        overflows = ckd_mul(&extent, am->blocks, am->stride) || extent > PTRDIFF_MAX;
        *size = am->blocks * am->size;
    }
    return overflows || *size > PTRDIFF_MAX ? cp_fail(CP_ERR_ARGUMENT, "the payload is larger than any object") : CP_OK;
}

static cp_status check_destination(const cp_device *device, const cp_am *am, size_t size)
{
    const cp_remote *remote = am->destination;
    if (remote->device != device || cp_remote_rank(remote) != am->rank)
        return cp_fail(CP_ERR_ARGUMENT, "the destination is not a region of rank %d on this device", am->rank);
    if (!cp_range_fits(am->destination_offset, size, remote->size))
        return cp_fail(CP_ERR_ARGUMENT, "%zu bytes at offset %" PRIu64 " overflow a destination of %" PRIu64 " bytes",
                       size, am->destination_offset, remote->size);
    return CP_OK;
}

cp_status cp_compose_check(const cp_device *device, const cp_am *am, bool is_lent, size_t *size)
{
    *size = am->size;
    cp_status status = cp_message_check(device, am, is_lent);
    if (status == CP_OK && am->remote_completion)
        status = cp_completion_check(device, am->remote_completion, 0);
    if (status == CP_OK && cp_am_is_scattered(am))
        status = measure_scattered(am, size);
    return status == CP_OK && am->destination ? check_destination(device, am, *size) : status;
}

static bool buffer_may_be_free(void *arg)
{
    const cp_composer *composer = arg;
    return composer->device->pools->payloads.free || !composer->pooled_in_flight;
}

cp_status cp_compose_take_buffer(cp_composer *composer, size_t size, unsigned flags, cp_buffer *buffer)
{
    cp_status status;
    while ((status = cp_payload_take(composer->device, size, buffer)) == CP_RETRY && composer->pooled_in_flight &&
           !(flags & CP_TRY) && !cp_in_callback())
        cp_device_wait(composer->device, buffer_may_be_free, composer, INT64_MAX,
                       CP_AWAIT("a pooled buffer that is still being sent"));
    return status;
}

cp_status cp_compose_take_for_copy(cp_parcel *parcel, size_t size)
{
    cp_composer *composer = parcel->endpoint->device->composer;
    const cp_status status = cp_compose_take_buffer(composer, size, parcel->am.flags, &parcel->buffer);
    if (status == CP_RETRY && !composer->pooled_in_flight)
        return cp_payload_take_from_heap(composer->device, size, &parcel->buffer);
    return status;
}

/* A neighbour can copy one part out while the next is packed, if it has a core to itself and this post may poll. */
static bool is_packed_on_the_way(const cp_parcel *parcel, size_t size)
{
    cp_device *device = parcel->endpoint->device;
    if (size < PACKED_ON_THE_WAY_MIN || size <= parcel->endpoint->eager_max || parcel->count != 1 ||
        (parcel->am.flags & CP_TRY) || cp_in_callback() || parcel->am.destination || parcel->am.remote_completion ||
        parcel->ranks[0] == device->rank || cp_selection_crowd(device->selection) >= CP_CROWD_FOR_STEPS)
        return false;
    cp_peer *peer = cp_channel_peer(device->channel, parcel->ranks[0]);
    return cp_peer_ready(peer) == CP_OK && (peer->port->transport->flags & CP_TRANSPORT_ADDRESSED);
}

cp_status cp_compose_pack_and_post(cp_parcel *parcel, size_t size)
{
    cp_am *am = &parcel->am;
    if (!cp_am_is_scattered(am) || !size) {
        am->size = size;
        return cp_parcel_post(parcel);
    }
    cp_status status = cp_compose_take_for_copy(parcel, size);
    if (status != CP_OK)
        return status;
    cp_am source = *am;
    cp_packer packer = {.source = &source};
    const bool on_the_way = is_packed_on_the_way(parcel, size);
    /* A callback may use the caller's list for a post of its own. */
    struct iovec *list = on_the_way && am->piece_count ? calloc(am->piece_count, sizeof *list) : nullptr;
    if (list)
        source.pieces = memcpy(list, am->pieces, am->piece_count * sizeof *list);
    if (on_the_way && (list || !am->piece_count))
        parcel->packer = &packer;
    else
        cp_pack_next(&packer, parcel->buffer.bytes, size);
    am->payload = parcel->buffer.bytes;
    am->size = size;
    status = cp_parcel_post(parcel);
    parcel->packer = nullptr;
    free(list);
    return status;
}

cp_status cp_compose_read(const cp_am *given, cp_am *am)
{
    if (!given) {
        cp_fail(CP_ERR_ARGUMENT, "the message is NULL");
        return CP_ERR_ARGUMENT;
    }
    if (CP_UNLIKELY(given->struct_size != sizeof *am))
        return cp_options_read(am, sizeof *am, given, "cp_am");
    *am = *given;
    return CP_OK;
}

/* Reads the message and enters the device. */
static cp_status begin(cp_endpoint *endpoint, const cp_am *given, cp_parcel *parcel)
{
    if (!endpoint) {
        cp_fail(CP_ERR_ARGUMENT, "the endpoint is NULL");
        return CP_ERR_ARGUMENT;
    }
    parcel->endpoint = endpoint;
    parcel->buffer = (cp_buffer){};
    parcel->ranks = &parcel->am.rank;
    parcel->count = 1;
    parcel->packer = nullptr;
    const cp_status status = cp_compose_read(given, &parcel->am);
    return status == CP_OK ? cp_device_enter(endpoint->device) : status;
}

static cp_status check_and_post(cp_parcel *parcel)
{
    cp_device *device = parcel->endpoint->device;
    cp_status status = CP_OK;
    size_t size = 0;
    for (int i = 0; i < parcel->count && status == CP_OK; i++)
        status = cp_device_check_rank(device, parcel->ranks[i]);
    if (status == CP_OK)
        status = cp_compose_check(device, &parcel->am, false, &size);
    if (status == CP_OK)
        status = cp_compose_pack_and_post(parcel, size);
    cp_payload_give(device, &parcel->buffer);
    cp_device_leave(device);
    return status;
}

static CP_NOINLINE cp_status post_in_general(cp_endpoint *endpoint, const cp_am *am)
{
    cp_parcel parcel;
    const cp_status status = begin(endpoint, am, &parcel);
    return status == CP_OK ? check_and_post(&parcel) : status;
}

CP_HOT_INLINE bool is_good(const cp_endpoint *endpoint, const cp_am *am)
{
    const cp_device *device = endpoint ? endpoint->device : nullptr;
    return device && am && am->struct_size == sizeof *am && (unsigned)am->rank < (unsigned)device->size &&
           !cp_message_flaw(device, am, false);
}

/* The short way makes no copy of the structure. A load that spans two of the caller's fresh stores has to wait for
 * all earlier ones, and so for the last message's cache line to come from the peer. */
cp_status cp_am_post(cp_endpoint *endpoint, const cp_am *am)
{
    if (!is_good(endpoint, am) || cp_device_enter(endpoint->device) != CP_OK)
        return post_in_general(endpoint, am);
    const bool sent = cp_compose_put_at_once(endpoint, am, am->size);
    if (CP_LIKELY(sent)) {
        cp_peer *peer = endpoint->peers[am->rank];
        peer->stats
            .strategies[cp_strategy_carried(am->size) + cp_peer_holds(peer, am->flags | endpoint->implied_flags)]++;
    }
    cp_device_leave(endpoint->device);
    return CP_LIKELY(sent) ? CP_OK : post_in_general(endpoint, am);
}

cp_status cp_am_multicast(cp_endpoint *endpoint, const cp_am *am, const int *ranks, int count)
{
    if (count < 0 || (count && !ranks))
        return cp_fail(CP_ERR_ARGUMENT, "cp_am_multicast has no list of %d ranks", count);
    cp_parcel parcel;
    const cp_status status = begin(endpoint, am, &parcel);
    if (status != CP_OK)
        return status;
    if (parcel.am.destination) {
        cp_device_leave(endpoint->device);
        return cp_fail(CP_ERR_ARGUMENT, "a multicast has no destination");
    }
    parcel.ranks = ranks;
    parcel.count = count;
    return check_and_post(&parcel);
}

static cp_status give_hint(const cp_endpoint *endpoint, const cp_am *am, size_t *size)
{
    cp_device *device = endpoint->device;
    cp_status status = cp_device_check_rank(device, am->rank);
    if (status == CP_OK)
        status = cp_message_check(device, am, true);
    if (status != CP_OK)
        return status;
    cp_peer *peer = cp_channel_peer(device->channel, am->rank);
    if (cp_peer_ready(peer) != CP_OK)
        return CP_ERR_PEER;
    const cp_flow *flow = cp_channel_flow(peer, cp_message_lane(device->messages, am), endpoint->index);
    if (!flow)
        return cp_fail_memory("a backlog");
    if (device->outstanding >= device->outstanding_max || flow->bytes >= device->channel->backlog_max)
        *size = 0;
    else
        *size = am->destination ? EFFICIENT_SIZE : cp_min(endpoint->eager_max, peer->fragment_max);
    return CP_OK;
}

cp_status cp_am_size_hint(cp_endpoint *endpoint, const cp_am *am, size_t *size)
{
    if (!size)
        return cp_fail(CP_ERR_ARGUMENT, "cp_am_size_hint needs a place for the size");
    cp_parcel parcel;
    cp_status status = begin(endpoint, am, &parcel);
    if (status != CP_OK)
        return status;
    status = give_hint(endpoint, &parcel.am, size);
    cp_device_leave(endpoint->device);
    return status;
}
