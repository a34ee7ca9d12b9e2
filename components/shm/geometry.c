/* The sizes and offsets of an area, from the parameters. */
#include "shm.h"

#include <unistd.h>

/* A stream gains from a lane of up to 1 MiB, but a rank must not cost that for each of its senders. */
enum { ALL_LANES = 1 << 20, LANE_MIN = 4 << 10 };

static size_t power_of_two_within(size_t size)
{
    size_t power = 1;
    while (power <= size / 2)
        power *= 2;
    return power;
}

shm_geometry shm_geometry_for(const cp_context *context)
{
    int64_t (*const number)(const cp_context *, const char *) = context->services->param_number;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    shm_geometry geometry = {
        .slot_size = shm_round_up((size_t)number(context, "shm_slot_size"), 64),
        .lane_count = shm_min((size_t)number(context, "shm_lanes_max"), (size_t)context->neighbour_count - 1),
    };
    const size_t asked = (size_t)number(context, "shm_lane_size");
    const size_t lane_size = asked ? asked : ALL_LANES / (geometry.lane_count ? geometry.lane_count : 1);
    geometry.lane_size = power_of_two_within(lane_size < LANE_MIN ? LANE_MIN : lane_size);
    geometry.slot_count = power_of_two_within((size_t)number(context, "shm_ring_size") / geometry.slot_size);
    const size_t ring_size = geometry.slot_count * geometry.slot_size;
    geometry.frame_max = shm_min(CP_FRAME_MAX, shm_min(ring_size, geometry.lane_size) / 2);

    const size_t cut_size = ((size_t)context->neighbour_count + 63) / 64 * sizeof(uint64_t);
    geometry.claims_offset = shm_round_up(sizeof(shm_mailbox) + cut_size, 128);
    geometry.ring_offset = shm_round_up(geometry.claims_offset + geometry.slot_count * sizeof(uint64_t), 128);
    geometry.lanes_offset = shm_round_up(geometry.ring_offset + ring_size + geometry.frame_max, page);
    geometry.lane_stride = shm_round_up(sizeof(shm_lane) + geometry.lane_size + geometry.frame_max + 128, page);
    geometry.area_size = geometry.lanes_offset + geometry.lane_count * geometry.lane_stride;
    return geometry;
}

size_t shm_memory_estimate(const cp_context *context)
{
    if (context->neighbour_count < 2)
        return 0;
    return shm_geometry_for(context).area_size + sizeof(shm_transport) +
           (size_t)context->neighbour_count * (sizeof(shm_member) + sizeof(shm_link));
}
