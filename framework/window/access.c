/* Operations on a window: the check of epoch and range, then the one-sided layer. */
#include "window/internal.h"

#include "util/options.h"
#include "util/reduce.h"

#include <inttypes.h>
#include <stdckdint.h>

/* Up to this size a copy through a mapping is made under the device's lock. */
enum { BRIEF_COPY_MAX = 4096 };

static cp_status enter_epoch(cp_window *window, int member, cp_window_target **target)
{
    const cp_status status = cp_window_target_of(window, member, target);
    if (status != CP_OK || (*target)->access != CP_EPOCH_NONE)
        return status;
    if (window->locked_all)
        return cp_window_lock_lazily(window, *target);
    if (!window->fenced)
        return cp_fail(CP_ERR_STATE, "an operation on member %d is outside any epoch that covers it", member);
    window->fence_used = true;
    return CP_OK;
}

static inline bool locate(const cp_window_target *target, uint64_t displacement, uint64_t extent, uint64_t *offset)
{
    return !ckd_mul(offset, displacement, target->part.disp_unit) && cp_range_fits(*offset, extent, target->part.size);
}

static CP_NOINLINE cp_status access_in_general(cp_window *window, int member, uint64_t displacement, cp_rma *rma)
{
    cp_status status = cp_window_enter(window);
    if (status != CP_OK || !window)
        return cp_window_raise(window, status);
    cp_window_target *target = nullptr;
    uint64_t extent = 0;
    status = cp_rma_prepare(rma, window->device, &extent);
    if (status == CP_OK)
        status = enter_epoch(window, member, &target);
    if (status != CP_OK || !target)
        return cp_window_leave(window, status);
    if (!locate(target, displacement, extent, &rma->offset))
        return cp_window_leave(window,
                               cp_fail(CP_ERR_ARGUMENT,
                                       "%" PRIu64 " bytes at displacement %" PRIu64 ", in units of %" PRIu64
                                       ", overflow the %" PRIu64 " bytes of member %d",
                                       extent, displacement, target->part.disp_unit, target->part.size, member));
    rma->remote = target->data;
    rma->offset += target->part.start;
    if (cp_rma_is_direct(rma)) {
        cp_device_leave(window->device);
        return cp_window_result(window, cp_rma_run_direct(rma));
    }
    if (target->entry.target->is_away && cp_window_visit(window, target, rma))
        return cp_window_leave(window, CP_OK);
    status = cp_rma_submit(rma);
    if (!target->mapped)
        cp_flush_set_add(&window->used, &target->entry);
    return cp_window_leave(window, status);
}

/* The target, if the epoch covers it and the range is good. The device is entered. */
CP_HOT_INLINE cp_window_target *aim(cp_window *window, int member, uint64_t displacement, const void *buffer,
                                    size_t size, uint64_t *offset)
{
    cp_window_target *target =
        buffer && (unsigned)member < (unsigned)window->members ? window->targets[member] : nullptr;
    if (CP_UNLIKELY(!target || !locate(target, displacement, size, offset)))
        return nullptr;
    if (CP_LIKELY(target->access != CP_EPOCH_NONE))
        return target;
    if (!window->fenced)
        return nullptr;
    window->fence_used = true;
    return target;
}

/* The shortest way, which calls nothing: one word, on a device that has no lock. */
CP_HOT_INLINE cp_window_target *aim_at_word(cp_window *window, int member, uint64_t displacement, const void *buffer,
                                            size_t size, uint64_t *offset)
{
    return size == sizeof(uint64_t) && window && cp_device_is_unguarded(window->device)
               ? aim(window, member, displacement, buffer, sizeof(uint64_t), offset)
               : nullptr;
}

/* The short way. If it returns a target, the device is entered. */
CP_HOT_INLINE cp_window_target *enter_and_aim(cp_window *window, int member, uint64_t displacement, const void *buffer,
                                              size_t size, uint64_t *offset)
{
    if (CP_UNLIKELY(!window || size > BRIEF_COPY_MAX || cp_device_enter(window->device) != CP_OK))
        return nullptr;
    cp_window_target *target = aim(window, member, displacement, buffer, size, offset);
    if (CP_UNLIKELY(!target))
        cp_device_leave(window->device);
    return target;
}

/* Whether an operation on a member that is not mapped goes as a record, which the window's next flush then covers. */
CP_HOT_INLINE bool takes_record(cp_window *window, cp_window_target *target)
{
    cp_flush_set_add(&window->used, &target->entry);
    return !target->entry.target->is_away;
}

static CP_NOINLINE cp_status put_in_general(cp_window *window, int member, uint64_t displacement, const void *source,
                                            size_t size)
{
    return access_in_general(window, member, displacement,
                             &(cp_rma){.kind = CP_PUT, .flags = CP_MORE, .source = source, .size = size});
}

static CP_NOINLINE cp_status put(cp_window *window, int member, uint64_t displacement, const void *source, size_t size)
{
    uint64_t offset;
    cp_window_target *target = enter_and_aim(window, member, displacement, source, size, &offset);
    if (CP_LIKELY(target)) {
        bool done = true;
        if (target->mapped)
            cp_move(target->mapped + offset, source, size);
        else
            done = takes_record(window, target) && cp_put_at_once(target->data, offset, source, size, CP_MORE);
        cp_device_leave(window->device);
        if (CP_LIKELY(done))
            return CP_OK;
    }
    return put_in_general(window, member, displacement, source, size);
}

static CP_NOINLINE cp_status put_first_word(cp_window *window, cp_window_target *target, uint64_t displacement,
                                            const void *source, uint64_t offset)
{
    if (CP_LIKELY(takes_record(window, target) &&
                  cp_put_at_once(target->data, offset, source, sizeof(uint64_t), CP_MORE)))
        return CP_OK;
    return put_in_general(window, target->member, displacement, source, sizeof(uint64_t));
}

static CP_NOINLINE cp_status put_word(cp_window *window, cp_window_target *target, uint64_t displacement,
                                      const void *source, uint64_t offset)
{
    if (CP_LIKELY(target->entry.listed && !target->entry.target->is_away &&
                  cp_put_word_in_batch(target->data, offset, source)))
        return CP_OK;
    return put_first_word(window, target, displacement, source, offset);
}

cp_status cp_window_put(cp_window *window, int member, uint64_t displacement, const void *source, size_t size)
{
    uint64_t offset;
    cp_window_target *target = aim_at_word(window, member, displacement, source, size, &offset);
    if (CP_UNLIKELY(!target))
        return put(window, member, displacement, source, size);
    if (!target->mapped)
        return put_word(window, target, displacement, source, offset);
    cp_move(target->mapped + offset, source, sizeof(uint64_t));
    return CP_OK;
}

static CP_NOINLINE cp_status get(cp_window *window, int member, uint64_t displacement, void *result, size_t size)
{
    uint64_t offset;
    cp_window_target *target = enter_and_aim(window, member, displacement, result, size, &offset);
    if (CP_LIKELY(target)) {
        cp_status status = CP_OK;
        if (target->mapped)
            cp_move(result, target->mapped + offset, size);
        else
            status = takes_record(window, target) && cp_get_at_once(target->data, offset, result, size, CP_MORE)
                         ? CP_POSTED
                         : CP_RETRY;
        cp_device_leave(window->device);
        if (CP_LIKELY(status != CP_RETRY))
            return status;
    }
    return access_in_general(window, member, displacement,
                             &(cp_rma){.kind = CP_GET, .flags = CP_MORE, .result = result, .size = size});
}

cp_status cp_window_get(cp_window *window, int member, uint64_t displacement, void *result, size_t size)
{
    uint64_t offset;
    const cp_window_target *target = aim_at_word(window, member, displacement, result, size, &offset);
    if (CP_UNLIKELY(!target || !target->mapped))
        return get(window, member, displacement, result, size);
    cp_move(result, target->mapped + offset, sizeof(uint64_t));
    return CP_OK;
}

CP_NOINLINE cp_status cp_window_accumulate(cp_window *window, int member, uint64_t displacement, const void *source,
                                           void *result, size_t count, cp_type type, cp_op op)
{
    return access_in_general(window, member, displacement,
                             &(cp_rma){.kind = CP_ACCUMULATE,
                                       .flags = CP_MORE,
                                       .source = source,
                                       .result = result,
                                       .size = count ? cp_type_size(type) : 0,
                                       .blocks = count,
                                       .type = type,
                                       .op = op});
}

CP_HOT_INLINE bool add_directly(const cp_window_target *target, uint64_t offset, const void *operand, void *result)
{
    if (CP_UNLIKELY(!target->mapped || (uintptr_t)(target->mapped + offset) % sizeof(uint64_t)))
        return false;
    cp_atomic_add_word(target->mapped + offset, operand, result);
    return true;
}

static CP_NOINLINE cp_status add(cp_window *window, int member, uint64_t displacement, const void *operand,
                                 void *result, cp_type type)
{
    uint64_t offset;
    cp_window_target *target = enter_and_aim(window, member, displacement, operand, sizeof(uint64_t), &offset);
    if (CP_LIKELY(target)) {
        cp_status status = CP_RETRY;
        if (add_directly(target, offset, operand, result))
            status = CP_OK;
        else if (!target->mapped && takes_record(window, target) &&
                 cp_fetch_add_at_once(target->data, offset, operand, result, CP_MORE))
            status = CP_POSTED;
        cp_device_leave(window->device);
        if (CP_LIKELY(status != CP_RETRY))
            return status;
    }
    return cp_window_accumulate(window, member, displacement, operand, result, 1, type, CP_SUM);
}

/* Has the arguments of cp_window_fetch_op, which can so jump here and needs no stack frame. */
static CP_NOINLINE cp_status fetch_op_in_general(cp_window *window, int member, uint64_t displacement,
                                                 const void *operand, void *result, cp_type type, cp_op op)
{
    return cp_window_accumulate(window, member, displacement, operand, result, 1, type, op);
}

cp_status cp_window_fetch_op(cp_window *window, int member, uint64_t displacement, const void *operand, void *result,
                             cp_type type, cp_op op)
{
    if (CP_UNLIKELY(!cp_is_word_sum(type, op)))
        return fetch_op_in_general(window, member, displacement, operand, result, type, op);
    uint64_t offset;
    const cp_window_target *target = aim_at_word(window, member, displacement, operand, sizeof(uint64_t), &offset);
    if (CP_LIKELY(target && add_directly(target, offset, operand, result)))
        return CP_OK;
    return add(window, member, displacement, operand, result, type);
}

cp_status cp_window_compare_swap(cp_window *window, int member, uint64_t displacement, const void *compare,
                                 const void *value, void *result, cp_type type)
{
    return access_in_general(window, member, displacement,
                             &(cp_rma){.kind = CP_COMPARE_SWAP,
                                       .flags = CP_MORE,
                                       .source = value,
                                       .result = result,
                                       .size = cp_type_size(type),
                                       .type = type,
                                       .compare = compare});
}

cp_status cp_window_access(cp_window *window, int member, uint64_t displacement, const cp_rma *rma)
{
    cp_rma complete;
    cp_status status = cp_options_read(&complete, sizeof complete, rma, "cp_rma");
    if (status == CP_OK && (!rma || complete.remote || complete.offset || complete.signal.remote))
        status = cp_fail(CP_ERR_ARGUMENT, "cp_window_access needs an operation with no remote, offset or signal");
    return status == CP_OK ? access_in_general(window, member, displacement, &complete)
                           : cp_window_raise(window, status);
}
