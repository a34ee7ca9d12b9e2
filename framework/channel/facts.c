/* Asking a component about one peer. */
#include "channel/channel.h"

cp_status cp_peer_facts(cp_device *device, int rank, cp_fact_fn *visit, void *arg)
{
    if (!visit)
        return cp_fail(CP_ERR_ARGUMENT, "cp_peer_facts needs a function to call");
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_device_check_rank(device, rank);
    const cp_opened *opened =
        status == CP_OK && rank != device->rank ? cp_selection_choice(device->selection, rank) : nullptr;
    if (opened && opened->transport && opened->ops->device.describe)
        status = opened->ops->device.describe(opened->transport, rank, visit, arg);
    cp_device_leave(device);
    return status;
}

static cp_status promote(cp_peer *peer)
{
    if (!peer->failed && !peer->ops->promote)
        return cp_fail(CP_ERR_UNSUPPORTED, "the component that reaches rank %d promotes nobody on request", peer->rank);
    const cp_status status = cp_peer_ready(peer);
    return status == CP_OK ? peer->ops->promote(peer->link) : status;
}

cp_status cp_peer_promote(cp_device *device, int rank)
{
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_device_check_rank(device, rank);
    if (status == CP_OK)
        status = promote(cp_channel_peer(device->channel, rank));
    cp_device_rouse(device);
    cp_device_leave(device);
    return status;
}
