/* The collectives that move data. Each takes a number of steps that grows with the logarithm of the ranks. */
#include "collective/internal.h"

#include "util/reduce.h"

static cp_status check_buffer(const void *buffer, size_t count, size_t element_size)
{
    if (count && element_size > PTRDIFF_MAX / count)
        return cp_fail(CP_ERR_ARGUMENT, "%zu elements of %zu bytes are larger than any object", count, element_size);
    if (!buffer && count && element_size)
        return cp_fail(CP_ERR_ARGUMENT, "a collective's buffer is NULL but has a size");
    return CP_OK;
}

/* Down a binomial tree. */
static cp_status broadcast(cp_group *group, void *buffer, size_t size, int root)
{
    cp_collectives *collectives = group->device->collectives;
    const int64_t position = cp_group_wrap(group, (int64_t)group->member - root);
    cp_step_begin(group, CP_BROADCAST, (unsigned)root);
    int64_t span = 1;
    while (span < group->size && !(position & span))
        span *= 2;
    if (position)
        cp_step_receive(collectives, cp_group_wrap(group, group->member - span), buffer, size);
    for (span /= 2; span > 0; span /= 2)
        if (position + span < group->size)
            cp_step_send(collectives, cp_group_wrap(group, group->member + span), buffer, size);
    return cp_step_end(collectives);
}

cp_status cp_group_broadcast(cp_group *group, void *buffer, size_t size, int root)
{
    cp_status status = cp_collective_enter(group, "a broadcast");
    if (status != CP_OK)
        return status;
    if (root < 0 || root >= group->size)
        status = cp_fail(CP_ERR_ARGUMENT, "there is no rank %d among %d to be the root", root, group->size);
    else
        status = check_buffer(buffer, 1, size);
    return cp_collective_leave(group->device, status == CP_OK ? broadcast(group, buffer, size, root) : status);
}

/* Each step doubles the run of parts that a rank has, starting with its own. A run that passes the last rank goes in
 * two messages, which spares a rotation at the end. */
cp_status cp_collective_allgather(cp_group *group, const void *mine, void *gathered, size_t size)
{
    char *all = gathered;
    cp_collectives *collectives = group->device->collectives;
    const size_t ranks = (size_t)group->size;
    const size_t rank = (size_t)group->member;
    char nothing;
    if (size)
        memmove(all + rank * size, mine, size);
    else
        all = &nothing;
    cp_step_begin(group, CP_ALLGATHER, 0);
    for (size_t have = 1; have < ranks; have *= 2) {
        const size_t count = cp_min(have, ranks - have);
        const size_t to = (rank + ranks - have) % ranks;
        const size_t from = (rank + have) % ranks;
        const size_t sent_first = cp_min(count, ranks - rank);
        const size_t received_first = cp_min(count, ranks - from);
        cp_step_send(collectives, (int)to, all + rank * size, sent_first * size);
        if (sent_first < count)
            cp_step_send(collectives, (int)to, all, (count - sent_first) * size);
        cp_step_receive(collectives, (int)from, all + from * size, received_first * size);
        if (received_first < count)
            cp_step_receive(collectives, (int)from, all, (count - received_first) * size);
    }
    return cp_step_end(collectives);
}

cp_status cp_group_allgather(cp_group *group, const void *mine, void *all, size_t size)
{
    cp_status status = cp_collective_enter(group, "an allgather");
    if (status != CP_OK)
        return status;
    status = check_buffer(mine, 1, size);
    if (status == CP_OK)
        status = check_buffer(all, (size_t)group->size, size);
    return cp_collective_leave(group->device,
                               status == CP_OK ? cp_collective_allgather(group, mine, all, size) : status);
}

cp_status cp_group_allreduce(cp_group *group, const void *in, void *out, size_t count, cp_type type, cp_op op)
{
    cp_status status = cp_collective_enter(group, "an allreduce");
    if (status != CP_OK)
        return status;
    status = cp_reduce_check(type, op, CP_XOR);
    if (status == CP_OK)
        status = check_buffer(in, count, cp_type_size(type));
    if (status == CP_OK)
        status = check_buffer(out, count, cp_type_size(type));
    return cp_collective_leave(group->device,
                               status == CP_OK ? cp_collective_allreduce(group, in, out, count, type, op) : status);
}

cp_status cp_broadcast(cp_device *device, void *buffer, size_t size, int root)
{
    return cp_group_broadcast(cp_device_group(device), buffer, size, root);
}

cp_status cp_allgather(cp_device *device, const void *mine, void *all, size_t size)
{
    return cp_group_allgather(cp_device_group(device), mine, all, size);
}

cp_status cp_allreduce(cp_device *device, const void *in, void *out, size_t count, cp_type type, cp_op op)
{
    return cp_group_allreduce(cp_device_group(device), in, out, count, type, op);
}
