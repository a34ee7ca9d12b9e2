/* What a user sets on a window and asks about it. */
#include "window/internal.h"

#include "util/options.h"

#include <stdlib.h>

typedef struct hint {
    cp_chain chain;
    const char *value;
    char name[];
} hint;

typedef struct attribute {
    cp_chain chain;
    const void *key;
    void *value;
    cp_attribute_delete_fn *on_delete;
} attribute;

cp_status cp_window_raise(cp_window *window, cp_status status)
{
    if (window && window->on_error && status != CP_RETRY) {
        cp_outcome raised = {.status = CP_OK};
        cp_outcome_note(&raised, status);
        window->on_error(window, status, window->on_error_arg);
        cp_outcome_raise(&raised);
    }
    return status;
}

static cp_status set_error_handler(cp_window *window, cp_window_error_fn *handler, void *arg)
{
    window->on_error = handler;
    window->on_error_arg = arg;
    return CP_OK;
}

cp_status cp_window_on_error(cp_window *window, cp_window_error_fn *handler, void *arg)
{
    CP_WINDOW_RETURN(window, set_error_handler(window, handler, arg));
}

static cp_status set_name(cp_window *window, const char *name)
{
    char *copy = strdup(name ? name : "");
    if (!copy)
        return cp_fail_memory("a window's name");
    free(window->name);
    window->name = copy;
    return CP_OK;
}

cp_status cp_window_set_name(cp_window *window, const char *name)
{
    CP_WINDOW_RETURN(window, set_name(window, name));
}

/* ---- Hints ---- */

static hint *find_hint(const cp_window *window, const char *name)
{
    CP_CHAIN_EACH (member, window->hints)
        if (strcmp(CP_CONTAINER(member, hint, chain)->name, name) == 0)
            return CP_CONTAINER(member, hint, chain);
    return nullptr;
}

bool cp_window_hint_is_true(const cp_window *window, const char *name)
{
    const hint *found = find_hint(window, name);
    return found && strcmp(found->value, "true") == 0;
}

static cp_status set_hint(cp_window *window, const char *name, size_t length, const char *value)
{
    if (!length || !value)
        return cp_fail(CP_ERR_ARGUMENT, "a hint needs a name and a value");
    const size_t value_size = strlen(value) + 1;
    hint *made = malloc(sizeof *made + length + 1 + value_size);
    if (!made)
        return cp_fail_memory("a hint");
    *(char *)mempcpy(made->name, name, length) = '\0';
    made->value = memcpy(made->name + length + 1, value, value_size);
    hint *old = find_hint(window, made->name);
    if (old)
        cp_chain_remove(&old->chain);
    free(old);
    cp_chain_add(&window->hints, &made->chain);
    window->no_locks = cp_window_hint_is_true(window, "no_locks");
    window->ordered_lock_all = cp_window_hint_is_true(window, "ordered_lock_all");
    return CP_OK;
}

cp_status cp_window_add_hints(cp_window *window, const char *const *hints)
{
    cp_status status = CP_OK;
    for (; hints && *hints && status == CP_OK; hints++) {
        const char *equals = strchr(*hints, '=');
        status = equals ? set_hint(window, *hints, (size_t)(equals - *hints), equals + 1)
                        : cp_fail(CP_ERR_ARGUMENT, "the hint \"%s\" is not NAME=VALUE", *hints);
    }
    return status;
}

cp_status cp_window_set_hint(cp_window *window, const char *name, const char *value)
{
    CP_WINDOW_RETURN(window, set_hint(window, name, name ? strlen(name) : 0, value));
}

const char *cp_window_hint(cp_window *window, const char *name)
{
    if (!window || !name || cp_window_enter(window) != CP_OK)
        return nullptr;
    const hint *found = find_hint(window, name);
    cp_device_leave(window->device);
    return found ? found->value : nullptr;
}

/* ---- Attributes ---- */

static attribute *find_attribute(const cp_window *window, const void *key)
{
    CP_CHAIN_EACH (member, window->attributes)
        if (CP_CONTAINER(member, attribute, chain)->key == key)
            return CP_CONTAINER(member, attribute, chain);
    return nullptr;
}

static void delete_attribute(attribute *old)
{
    if (old && old->on_delete)
        old->on_delete(old->key, old->value);
    free(old);
}

/* Takes over `added`, which may be NULL. */
static cp_status replace_attribute(cp_window *window, const void *key, attribute *added)
{
    const cp_status status = cp_window_enter(window);
    if (status != CP_OK || !window) {
        free(added);
        return cp_window_raise(window, status);
    }
    attribute *old = find_attribute(window, key);
    if (old)
        cp_chain_remove(&old->chain);
    if (added)
        cp_chain_add(&window->attributes, &added->chain);
    const bool changed = old || added;
    cp_device_leave(window->device);
    delete_attribute(old);
    return changed ? CP_OK
                   : cp_window_raise(window, cp_fail(CP_ERR_ARGUMENT, "the window has no attribute of that key"));
}

cp_status cp_window_set_attribute(cp_window *window, const void *key, void *value, cp_attribute_delete_fn *on_delete)
{
    attribute *added = malloc(sizeof *added);
    if (!added)
        return cp_window_raise(window, cp_fail_memory("an attribute"));
    *added = (attribute){.key = key, .value = value, .on_delete = on_delete};
    return replace_attribute(window, key, added);
}

cp_status cp_window_delete_attribute(cp_window *window, const void *key)
{
    return replace_attribute(window, key, nullptr);
}

bool cp_window_attribute(cp_window *window, const void *key, void **value)
{
    if (!window || cp_window_enter(window) != CP_OK)
        return false;
    const attribute *found = find_attribute(window, key);
    if (found && value)
        *value = found->value;
    cp_device_leave(window->device);
    return found != nullptr;
}

void cp_window_free_properties(cp_window *window)
{
    CP_CHAIN_EACH (member, window->attributes)
        delete_attribute(CP_CONTAINER(member, attribute, chain));
    CP_CHAIN_EACH (member, window->hints)
        free(CP_CONTAINER(member, hint, chain));
    free(window->name);
    window->attributes = window->hints = nullptr;
    window->name = nullptr;
}

/* ---- Queries ---- */

static size_t size_of_part(const cp_window *window, int member)
{
    return window->flavor == CP_WINDOW_DYNAMIC ? 0 : window->parts[member].size;
}

static cp_status query(cp_window *window, cp_window_info *info)
{
    const int member = window->group->member;
    const cp_window_info ours = {
        .id = window->control_region->name >> CP_SLOT_BITS,
        .member = member,
        .members = window->members,
        .base = window->base,
        .size = size_of_part(window, member),
        .disp_unit = window->parts[member].disp_unit,
        .flavor = window->flavor,
        .model = CP_MODEL_UNIFIED,
        .asserts = window->asserts,
        .group = window->group,
        .post_group = window->post_group,
        .start_group = window->start_group,
        .name = window->name ? window->name : "",
        .segment = window->segment_label,
    };
    return cp_options_write(info, &ours, sizeof ours, "cp_window_info");
}

cp_status cp_window_query(cp_window *window, cp_window_info *info)
{
    CP_WINDOW_RETURN(window, query(window, info));
}

static cp_epoch exposure_to(const cp_window *window, const cp_window_target *origin)
{
    if (origin->exposed)
        return CP_EPOCH_GROUP;
    const cp_claim claim = cp_claims_held_by(&window->control->lock, origin->peer->rank);
    if (claim)
        return claim & CP_CLAIM_EXCLUSIVE ? CP_EPOCH_EXCLUSIVE : CP_EPOCH_SHARED;
    const cp_epoch by_proxy = cp_proxies_hold_of(window, origin->peer->rank);
    return by_proxy == CP_EPOCH_NONE && window->fenced ? CP_EPOCH_FENCE : by_proxy;
}

static cp_status query_member(cp_window *window, int member, cp_member_info *info)
{
    cp_window_target *target;
    const cp_status status = cp_window_target_of(window, member, &target);
    if (status != CP_OK)
        return status;
    const cp_member_info ours = {
        .rank = target->peer->rank,
        .size = size_of_part(window, member),
        .disp_unit = target->part.disp_unit,
        .base = member == window->group->member ? window->base : target->mapped,
        .needs_progress = !target->mapped || !target->lock,
        .access = window->locked_all ? CP_EPOCH_LOCK_ALL
                  : window->fenced   ? CP_EPOCH_FENCE
                                     : target->access,
        .exposure = exposure_to(window, target),
    };
    return cp_options_write(info, &ours, sizeof ours, "cp_member_info");
}

cp_status cp_window_query_member(cp_window *window, int member, cp_member_info *info)
{
    CP_WINDOW_RETURN(window, query_member(window, member, info));
}
