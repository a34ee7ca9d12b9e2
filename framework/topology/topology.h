/* Where a network interface sits in the machine. */
#ifndef CP_TOPOLOGY_TOPOLOGY_H
#define CP_TOPOLOGY_TOPOLOGY_H

#include "topology/cpus.h"

typedef enum cp_nic_distance { CP_NIC_NEAR, CP_NIC_SAME_PACKAGE, CP_NIC_OTHER_PACKAGE } cp_nic_distance;

/* Loaded on first use, which takes milliseconds. A zeroed one is ready. For one thread at a time. */
typedef struct cp_topology {
    struct hwloc_topology *hwloc;
} cp_topology;

/* From the nearest processor that this thread may run on to an interface such as "eth0", "mlx5_0" or "mlx5_0:1". One
 * that is no hardware, such as loopback, is near. */
cp_status cp_topology_nic_distance(cp_topology *topology, const char *nic, cp_nic_distance *distance);

/* The processors that this thread may run on of one core, counted from the last such core and round again. Programs
 * fill cores from the first. */
cp_status cp_topology_core_from_end(cp_topology *topology, unsigned index, cp_cpus *cpus);

void cp_topology_free(cp_topology *topology);

#endif
