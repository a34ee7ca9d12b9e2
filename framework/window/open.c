/* Making and freeing windows, and opening a member's regions on first use. */
#include "window/internal.h"

#include "util/options.h"
#include "util/pages.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Every member's figures, of which all learn the largest. */
enum { AGREED_ERROR, AGREED_FLAVOR, AGREED_INVERSE_FLAVOR, AGREED_KEY_SIZE, AGREED_COUNT };

typedef struct own_keys {
    char control[CP_KEY_MAX], data[CP_KEY_MAX];
    size_t size; /* The larger. */
} own_keys;

/* Only now may its locks pass on, since nothing that it did under them can reach the next holder any more. */
static void peer_settled(cp_peer *peer)
{
    CP_CHAIN_EACH (member, peer->device->windows) {
        cp_window *window = CP_CONTAINER(member, cp_window, chain);
        cp_proxies_forget_peer(window, peer);
        const int failed = cp_group_member(window->group, peer->rank);
        if (failed < 0 || !window->control || peer->device->memory->withdrawn || peer->device->channel->closing)
            continue;
        atomic_store(&window->control->from[failed].is_given_up, true);
        cp_claims_settle(&window->control->lock, peer->rank, peer->device);
    }
}

void cp_windows_setup(cp_device *device)
{
    device->channel->receivers[CP_RECORD_LOCK] = cp_lock_receive;
    device->one_sided->window_watcher.settled = peer_settled;
    cp_list_push(&device->channel->watchers, &device->one_sided->window_watcher.node);
}

static void free_own_memory(cp_window *window)
{
    cp_window_free_properties(window);
    for (int member = 0; window->targets && member < window->members; member++)
        free(window->targets[member]);
    free(window->targets);
    free(window->parts);
    free(window->keys);
    free(window->attached);
    free(window);
}

void cp_windows_destroy(cp_device *device)
{
    CP_CHAIN_EACH (member, device->windows) {
        cp_proxies_free(CP_CONTAINER(member, cp_window, chain));
        free_own_memory(CP_CONTAINER(member, cp_window, chain));
    }
}

static void let_go_of_remotes(cp_window_target *target)
{
    if (target->data && target->data != &target->segment)
        cp_remote_let_go(target->data);
    if (target->control)
        cp_remote_let_go(target->control);
}

static void destroy(cp_window *window)
{
    if (window->data)
        cp_region_end(window->data);
    cp_chain_remove(&window->chain);
    cp_proxies_free(window);
    if (window->control_region)
        cp_region_end(window->control_region);
    for (int member = 0; window->targets && member < window->members; member++)
        if (window->targets[member])
            let_go_of_remotes(window->targets[member]);
    if (window->segment)
        cp_remote_let_go(window->segment);
    cp_group_let_go(window->post_group);
    cp_group_let_go(window->start_group);
    cp_group_let_go(window->group);
    free_own_memory(window);
}

cp_status cp_window_check_member(const cp_window *window, int member)
{
    if (member < 0 || member >= window->members)
        return cp_fail(CP_ERR_ARGUMENT, "there is no member %d in a window of %d", member, window->members);
    return CP_OK;
}

static cp_status open_remote(const cp_window *window, int member, bool data, unsigned flags, cp_remote **remote)
{
    return cp_remote_make(window->device, window->keys + (2 * (size_t)member + data) * window->key_stride,
                          window->key_stride, CP_REMOTE_OUTLIVES_USE | flags, remote);
}

cp_status cp_window_touch(cp_window *window, int member, cp_window_target **target)
{
    cp_status status = cp_window_check_member(window, member);
    if (status != CP_OK)
        return status;
    cp_window_target *made = malloc(sizeof *made);
    if (!made)
        return cp_fail_memory("a window's target");
    *made = (cp_window_target){.part = window->parts[member], .member = member};
    if (!window->segment)
        status = open_remote(window, member, true, 0, &made->data);
    if (status == CP_OK)
        status = open_remote(window, member, false, 0, &made->control);
    if (status != CP_OK) {
        let_go_of_remotes(made);
        free(made);
        return status;
    }
    if (window->segment) {
        made->segment = *window->segment;
        made->segment.target = made->control->target;
        made->data = &made->segment;
    }
    made->mapped = made->data->mapped ? made->data->mapped + made->part.start : nullptr;
    made->entry.target = made->control->target;
    made->peer = made->control->target->peer;
    if (member == window->group->member) {
        made->lock = &window->control->lock;
        made->seat = &made->lock->seats[CP_OWNER_SEAT];
    } else if (made->control->mapped) {
        made->lock = &((cp_control *)(void *)made->control->mapped)->lock;
    }
    *target = window->targets[member] = made;
    return CP_OK;
}

/* Makes any member's error every member's. */
static cp_status agree(cp_group *group, cp_status local, cp_window_flavor flavor, size_t *key_size)
{
    cp_outcome first = {.status = CP_OK};
    cp_outcome_note(&first, local);
    int64_t figures[AGREED_COUNT] = {
        [AGREED_ERROR] = local == CP_OK ? 0 : (int64_t)-local << 32 | group->device->rank,
        [AGREED_FLAVOR] = flavor,
        [AGREED_INVERSE_FLAVOR] = -(int64_t)flavor,
        [AGREED_KEY_SIZE] = key_size ? (int64_t)*key_size : 0,
    };
    cp_outcome_note(&first, cp_collective_allreduce(group, figures, figures, AGREED_COUNT, CP_INT64, CP_MAX));
    if (first.status != CP_OK)
        return cp_outcome_raise(&first);
    const cp_status theirs = (cp_status) - (figures[AGREED_ERROR] >> 32);
    if (theirs != CP_OK)
        return cp_fail(theirs, "rank %d cannot make its part of the window: %s",
                       (int)(figures[AGREED_ERROR] & INT32_MAX), cp_status_text(theirs));
    if (figures[AGREED_FLAVOR] != -figures[AGREED_INVERSE_FLAVOR])
        return cp_fail(CP_ERR_ARGUMENT, "the members ask for windows of different flavors");
    if (key_size)
        *key_size = (size_t)figures[AGREED_KEY_SIZE];
    return CP_OK;
}

static cp_status check_options(const cp_window_options *options)
{
    if ((unsigned)options->flavor > CP_WINDOW_DYNAMIC)
        return cp_fail(CP_ERR_ARGUMENT, "%d is not a cp_window_flavor", (int)options->flavor);
    if (options->base && options->flavor != CP_WINDOW_CREATE)
        return cp_fail(CP_ERR_ARGUMENT, "only a window of the flavor CP_WINDOW_CREATE takes a base");
    if (options->flavor == CP_WINDOW_DYNAMIC && (options->size || options->disp_unit > 1))
        return cp_fail(CP_ERR_ARGUMENT, "a dynamic window has no size, and a disp_unit of 1");
    return CP_OK;
}

/* `*made` may be set, for freeing, on failure too. */
static cp_status make_locally(cp_group *group, const cp_window_options *options, cp_window **made)
{
    cp_device *device = group->device;
    const size_t members = (size_t)group->size;
    cp_window *window = cp_lines_allocate(sizeof *window);
    if (!window)
        return cp_fail_memory("a window");
    *window = (cp_window){.device = device,
                          .targets = calloc(members, sizeof(cp_window_target *)),
                          .members = group->size,
                          .group = cp_group_hold(group),
                          .flavor = options->flavor,
                          .parts = calloc(members, sizeof(cp_part))};
    cp_chain_add(&device->windows, &window->chain);
    *made = window;
    if (!window->targets || !window->parts)
        return cp_fail_memory("a window");
    cp_status status = cp_window_add_hints(window, options->hints);
    if (status == CP_OK)
        status = cp_region_make(device, true, nullptr, sizeof(cp_control) + members * sizeof(cp_signals), 0,
                                &window->control_region);
    if (status != CP_OK)
        return status;
    window->control_region->owner = window;
    window->control = (cp_control *)(void *)window->control_region->base;
    cp_claims_init(&window->control->lock, device->rank);
    atomic_init(&window->control->takes_visits, options->flavor == CP_WINDOW_CREATE);
    const bool on_a_page =
        options->flavor == CP_WINDOW_SHARED && cp_window_hint_is_true(window, "alloc_shared_noncontig");
    window->parts[group->member] = (cp_part){
        .size = options->flavor == CP_WINDOW_DYNAMIC ? UINT64_MAX : options->size,
        .disp_unit = cp_max(options->disp_unit, 1),
        .start = on_a_page ? device->memory->page_size : 1, /* Its alignment, until the parts are laid out. */
    };
    return CP_OK;
}

/* Sets where each part starts, and returns the bytes of all, or more than can be had. */
static uint64_t lay_out(cp_window *window)
{
    uint64_t end = 0;
    for (int member = 0; member < window->members; member++) {
        cp_part *part = &window->parts[member];
        if (window->flavor != CP_WINDOW_SHARED) {
            part->start = 0;
            continue;
        }
        part->start = (end + part->start - 1) / part->start * part->start;
        if (!cp_range_fits(part->start, part->size, PTRDIFF_MAX))
            return UINT64_MAX;
        end = part->start + part->size;
    }
    return end;
}

static cp_status make_data_region(cp_window *window, const cp_window_options *options, own_keys *keys)
{
    const bool shared = window->flavor == CP_WINDOW_SHARED;
    const uint64_t segment_size = lay_out(window);
    keys->size = cp_key_pack(window->control_region, keys->control);
    if (shared && window->group->member != 0)
        return CP_OK;
    const cp_status status = cp_region_make(window->device, shared || window->flavor == CP_WINDOW_ALLOCATE,
                                            options->base, shared ? segment_size : options->size, 0, &window->data);
    if (status != CP_OK)
        return status;
    window->base = window->data->base;
    if (window->flavor == CP_WINDOW_DYNAMIC) {
        window->data->covers = cp_window_covers;
        window->data->owner = window;
    }
    keys->size = cp_max(keys->size, cp_key_pack(window->data, keys->data));
    return CP_OK;
}

static cp_status share_keys(cp_window *window, const own_keys *keys)
{
    const size_t stride = window->key_stride = keys->size;
    window->keys = malloc(2 * stride * (size_t)window->members);
    const cp_status status =
        agree(window->group, window->keys ? CP_OK : cp_fail_memory("a window's keys"), window->flavor, nullptr);
    if (status != CP_OK || !window->keys)
        return status;
    char *own = window->keys + 2 * stride * (size_t)window->group->member;
    memcpy(mempcpy(own, keys->control, stride), keys->data, stride);
    return cp_collective_allgather(window->group, own, window->keys, 2 * stride);
}

static cp_status map_segment(cp_window *window)
{
    const cp_status status = open_remote(window, 0, true, CP_REMOTE_MAP_ALWAYS, &window->segment);
    if (status != CP_OK)
        return status;
    const int owner = cp_group_rank_at(window->group, 0);
    if (!window->segment->mapped)
        return cp_fail(CP_ERR_UNSUPPORTED, "a shared window needs shm, but rank %d cannot map the memory of rank %d",
                       window->device->rank, owner);
    window->base = window->segment->mapped + window->parts[window->group->member].start;
    snprintf(window->segment_label, sizeof window->segment_label, "region %" PRIx64 " of rank %d",
             window->segment->name, owner);
    return CP_OK;
}

static cp_status make_together(cp_group *group, const cp_window_options *given, cp_window **made)
{
    cp_window_options options = {};
    cp_status status = made ? cp_options_read(&options, sizeof options, given, "cp_window_options")
                            : cp_fail(CP_ERR_ARGUMENT, "a new window needs a place to be stored");
    if (status == CP_OK)
        status = check_options(&options);
    if (status == CP_OK && made)
        status = make_locally(group, &options, made);
    status = agree(group, status, options.flavor, nullptr);
    if (status != CP_OK || !made || !*made)
        return status;
    cp_window *window = *made;
    own_keys keys = {.size = 1};
    status = cp_collective_allgather(group, &window->parts[group->member], window->parts, sizeof(cp_part));
    if (status == CP_OK)
        status = make_data_region(window, &options, &keys);
    status = agree(group, status, window->flavor, &keys.size);
    if (status == CP_OK)
        status = share_keys(window, &keys);
    if (status == CP_OK && window->flavor == CP_WINDOW_SHARED)
        status = agree(group, map_segment(window), window->flavor, nullptr);
    return status;
}

cp_status cp_window_open(cp_group *group, const cp_window_options *options, cp_window **window)
{
    if (window)
        *window = nullptr;
    cp_status status = cp_collective_enter(group, "cp_window_open");
    if (status != CP_OK)
        return status;
    cp_device *device = group->device;
    status = make_together(group, options, window);
    if (status != CP_OK && window && *window) {
        cp_window_end_visits(*window);
        destroy(*window);
        *window = nullptr;
    }
    return cp_collective_leave(device, status);
}

static cp_status close_together(cp_window *window)
{
    cp_window_end_visits(window);
    /* Signals and knocks are writes too, and none may come after its region has gone. */
    for (int member = 0; member < window->members; member++) {
        cp_window_target *target = window->targets[member];
        if (target && target->knocks)
            cp_target_note_write(target->entry.target);
        if (target)
            cp_flush_set_add(&window->used, &target->entry);
    }
    cp_outcome flushed = {.status = CP_OK};
    cp_outcome_note(&flushed, cp_flush_set_flush(window->device, &window->used, CP_FLUSH_REMOTE));
    const cp_status met = cp_collective_barrier(window->group);
    return met != CP_OK ? met : cp_outcome_raise(&flushed);
}

cp_status cp_window_close(cp_window *window)
{
    if (!window)
        return cp_fail(CP_ERR_ARGUMENT, "the window is NULL");
    cp_device *device = window->device;
    cp_status status = cp_collective_enter(window->group, "cp_window_close");
    if (status != CP_OK)
        return cp_window_raise(window, status);
    if (window->fence_used || window->started || window->posted || window->locked_all || window->locks) {
        status = cp_fail(CP_ERR_STATE, "the window cannot be closed inside an epoch");
        return cp_window_raise(window, cp_collective_leave(device, status));
    }
    status = cp_window_result(window, cp_collective_leave(device, close_together(window)));
    /* The user's callbacks run with no lock held. */
    cp_window_free_properties(window);
    cp_device_enter(device);
    destroy(window);
    cp_device_leave(device);
    return status;
}
