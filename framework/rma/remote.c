/* The layer's life cycle, its targets, and the remotes that keys open. */
#include "rma/internal.h"

#include "message/sizes.h"
#include "param/registry.h"
#include "util/pages.h"

#include <stdlib.h>

static void detach(cp_remote *remote)
{
    const cp_peer *peer = remote->target->peer;
    if (remote->attachment)
        peer->port->ops->window.detach(peer->link, remote->attachment);
    remote->attachment = nullptr;
    remote->native_min = SIZE_MAX;
}

/* A mapping stays, since the user may hold pointers into it. */
static void peer_failed(cp_peer *peer)
{
    if (!peer->target)
        return;
    cp_operations_abandon(peer->target);
    CP_CHAIN_EACH (member, peer->target->remotes)
        if (!CP_CONTAINER(member, cp_remote, chain)->mapped)
            detach(CP_CONTAINER(member, cp_remote, chain));
}

cp_status cp_one_sided_create(cp_device *device)
{
    cp_one_sided *one_sided = cp_lines_allocate(sizeof *one_sided);
    if (!one_sided)
        return cp_fail_memory("the one-sided layer");
    *one_sided = (cp_one_sided){
        .device = device,
        .mode = (cp_rma_mode)cp_param_number(device->params, "rma_mode"),
        .watcher.failed = peer_failed,
    };
    device->one_sided = one_sided;
    device->channel->receivers[CP_RECORD_ACCESS] = cp_access_receive;
    device->channel->run_receivers[CP_RECORD_ACCESS] = cp_access_receive_run;
    device->channel->receivers[CP_RECORD_ANSWER] = cp_answer_receive;
    cp_list_push(&device->channel->watchers, &one_sided->watcher.node);
    return cp_large_setup(one_sided);
}

static void each_remote(cp_device *device, void (*visit)(cp_remote *remote))
{
    CP_LIST_EACH (node, &device->channel->touched) {
        const cp_target *target = CP_CONTAINER(node, cp_peer, node)->target;
        CP_CHAIN_EACH (member, target ? target->remotes : nullptr)
            visit(CP_CONTAINER(member, cp_remote, chain));
    }
}

static void unmap(cp_remote *remote)
{
    detach(remote);
    remote->mapped = nullptr;
}

void cp_one_sided_detach(cp_device *device)
{
    each_remote(device, unmap);
}

static void free_remote(cp_remote *remote)
{
    detach(remote);
    if (remote->own)
        cp_region_let_go(remote->own);
    cp_chain_remove(&remote->chain);
    free(remote);
}

void cp_one_sided_destroy(cp_device *device)
{
    if (!device->one_sided)
        return;
    each_remote(device, free_remote);
    CP_LIST_EACH (node, &device->channel->touched) {
        cp_target *target = CP_CONTAINER(node, cp_peer, node)->target;
        if (target)
            free(target->brief.ring);
        free(target);
    }
    cp_operations_free_spares(device->one_sided);
    free(device->one_sided);
}

static cp_status make_target(cp_peer *peer)
{
    cp_flow *flow = cp_channel_flow(peer, CP_LANE_ONE_SIDED, 0);
    peer->target = flow ? cp_lines_allocate(sizeof *peer->target) : nullptr;
    if (!peer->target)
        return cp_fail_memory("a target");
    *peer->target = (cp_target){.peer = peer, .flow = flow, .entry.target = peer->target};
    return CP_OK;
}

static cp_status open_own(cp_remote *remote, const cp_key_head *head)
{
    cp_region *region = cp_region_named(remote->device->memory, head->name);
    if (!region)
        return cp_fail(CP_ERR_STALE, "the key is of a region of this rank that has been freed");
    if (region->covers || !region->base)
        return CP_OK;
    region->holders++;
    remote->own = region;
    remote->mapped = region->base;
    remote->label = &region->live_name;
    return CP_OK;
}

/* A library that emulates put in software may write wherever a stale key points, so it is trusted only with regions
 * that cannot go stale. It is no faster than our records either, until a payload is large. */
static size_t native_min_for(const cp_peer *peer, const cp_key_head *head, unsigned flags)
{
    const cp_component_ops *ops = peer->port->ops;
    const bool in_hardware = peer->port->transport->flags & CP_TRANSPORT_PASSIVE_TARGET;
    const bool safe = (flags & CP_REMOTE_OUTLIVES_USE) || (in_hardware && (head->flags & CP_KEY_OWN_BINDING));
    if (!safe || !ops->window.put || !ops->window.get || !ops->endpoint.flush)
        return SIZE_MAX;
    if (in_hardware || peer->device->one_sided->mode == CP_RMA_NATIVE)
        return 1;
    return peer->port->transport->flags & CP_TRANSPORT_FRAGILE_ACCESS ? SIZE_MAX : cp_large_min(peer);
}

/* Where this fails, emulation serves. */
static void attach(cp_remote *remote, const char *key, const cp_key_head *head, unsigned flags)
{
    cp_device *device = remote->device;
    const cp_peer *peer = remote->target->peer;
    const cp_opened *opened = cp_selection_choice(device->selection, peer->rank);
    size_t size = 0;
    const char *part = cp_key_part(key, head, opened->name, &size);
    alignas(8) char aligned[CP_COMPONENT_KEY_MAX];
    void *mapped = nullptr;
    if (!part || size > sizeof aligned || !opened->ops->window.attach)
        return;
    if (opened->ops->window.attach(peer->link, memcpy(aligned, part, size), size, &remote->attachment, &mapped) !=
        CP_OK) {
        remote->attachment = nullptr;
        cp_log(&device->logger, CP_LOG_INFO, "a region of rank %d is reached by emulation: %s", peer->rank,
               cp_last_error());
        return;
    }
    if (mapped && (head->flags & CP_KEY_LABELLED)) {
        remote->label = mapped;
        remote->mapped = (char *)mapped + head->offset_in_binding;
        return;
    }
    remote->offset_in_attachment = head->offset_in_binding;
    remote->native_min = native_min_for(peer, head, flags);
    if (remote->native_min == SIZE_MAX)
        detach(remote);
}

cp_status cp_remote_make(cp_device *device, const char *key, size_t size, unsigned flags, cp_remote **made)
{
    cp_key_head head;
    cp_status status = cp_key_read(device, key, size, &head);
    if (status != CP_OK)
        return status;
    cp_peer *peer = cp_channel_peer(device->channel, head.rank);
    status = cp_peer_ready(peer);
    if (status == CP_OK && !peer->target)
        status = make_target(peer);
    if (status != CP_OK)
        return status;
    cp_remote *remote = malloc(sizeof *remote);
    if (!remote)
        return cp_fail_memory("a remote");
    *remote = (cp_remote){.device = device,
                          .size = head.flags & CP_KEY_ADDRESSES ? UINT64_MAX : head.size,
                          .name = head.name,
                          .address = head.address,
                          .target = peer->target,
                          .native_min = SIZE_MAX,
                          .holders = 1};
    cp_chain_add(&peer->target->remotes, &remote->chain);
    if (device->one_sided->mode != CP_RMA_EMULATED || (flags & CP_REMOTE_MAP_ALWAYS)) {
        if (head.rank == device->rank)
            status = open_own(remote, &head);
        else
            attach(remote, key, &head, flags);
    }
    if (status != CP_OK) {
        free_remote(remote);
        return status;
    }
    *made = remote;
    return CP_OK;
}

void cp_remote_let_go(cp_remote *remote)
{
    if (--remote->holders == 0)
        free_remote(remote);
}

cp_status cp_remote_open(cp_device *device, const void *key, size_t size, cp_remote **remote)
{
    if (!remote)
        return cp_fail(CP_ERR_ARGUMENT, "a new remote needs a place to be stored");
    *remote = nullptr;
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = cp_remote_make(device, key, size, 0, remote);
    cp_device_leave(device);
    return status;
}

cp_status cp_remote_close(cp_remote *remote)
{
    if (!remote)
        return CP_OK;
    cp_device *device = remote->device;
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    cp_remote_let_go(remote);
    cp_device_leave(device);
    return CP_OK;
}

int cp_remote_rank(const cp_remote *remote)
{
    return remote->target->peer->rank;
}

uint64_t cp_remote_size(const cp_remote *remote)
{
    return remote->size;
}

void *cp_remote_pointer(const cp_remote *remote)
{
    return remote->mapped;
}

/* Whatever a network does in hardware, atomics are the owner's to run. */
bool cp_remote_needs_progress(const cp_remote *remote)
{
    return !remote->mapped;
}
