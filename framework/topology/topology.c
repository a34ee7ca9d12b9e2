#include "topology/topology.h"

#include "util/base.h"
#include "util/error.h"

#include <hwloc.h>

static cp_status load(cp_topology *topology)
{
    /* x86 rebinds the thread, gl tries X displays, pci leaks and adds only names to what the linux component finds,
     * and the others start GPU drivers. */
    static const char *const unwanted[] = {"x86", "gl", "pci", "opencl", "cuda", "nvml", "rsmi", "levelzero"};
    hwloc_topology_t hwloc;
    if (hwloc_topology_init(&hwloc))
        return cp_fail(CP_ERR_SYSTEM, "cannot start hwloc: %m");
    for (size_t i = 0; i < CP_COUNT(unwanted); i++)
        hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[i]);
    /* An interface beside processors outside the cgroup is far, and must stay so. */
    if (hwloc_topology_set_flags(hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) ||
        hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) || hwloc_topology_load(hwloc)) {
        cp_fail(CP_ERR_SYSTEM, "hwloc cannot load the machine's topology: %m");
        hwloc_topology_destroy(hwloc);
        return CP_ERR_SYSTEM;
    }
    topology->hwloc = hwloc;
    return CP_OK;
}

static hwloc_obj_t find_interface(hwloc_topology_t hwloc, const char *nic)
{
    const size_t length = strcspn(nic, ":");
    hwloc_obj_t device = nullptr;
    while ((device = hwloc_get_next_osdev(hwloc, device)))
        if (device->name && !strncmp(device->name, nic, length) && !device->name[length])
            break;
    return device;
}

static bool holds_any(const struct hwloc_obj *object, const cp_cpus *cpus)
{
    for (unsigned cpu = 0; cpu < CP_CPUS_MAX; cpu++)
        if (CPU_ISSET_S(cpu, sizeof cpus->set, cpus->set) && hwloc_bitmap_isset(object->cpuset, cpu))
            return true;
    return false;
}

cp_status cp_topology_nic_distance(cp_topology *topology, const char *nic, cp_nic_distance *distance)
{
    *distance = CP_NIC_NEAR;
    cp_cpus allowed;
    cp_status status = cp_cpus_allowed(&allowed);
    if (status == CP_OK && !topology->hwloc)
        status = load(topology);
    hwloc_obj_t device = status == CP_OK ? find_interface(topology->hwloc, nic) : nullptr;
    if (!device)
        return status;
    hwloc_obj_t home = hwloc_get_non_io_ancestor_obj(topology->hwloc, device);
    if (!holds_any(home, &allowed)) {
        hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology->hwloc, HWLOC_OBJ_PACKAGE, home);
        *distance = package && holds_any(package, &allowed) ? CP_NIC_SAME_PACKAGE : CP_NIC_OTHER_PACKAGE;
    }
    return CP_OK;
}

cp_status cp_topology_core_from_end(cp_topology *topology, unsigned index, cp_cpus *cpus)
{
    cp_status status = cp_cpus_allowed(cpus);
    if (status == CP_OK && !topology->hwloc)
        status = load(topology);
    if (status != CP_OK)
        return status;
    const int depth = hwloc_get_type_or_below_depth(topology->hwloc, HWLOC_OBJ_CORE);
    unsigned usable = 0;
    for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology->hwloc, depth, core));)
        usable += holds_any(core, cpus);
    unsigned before = usable ? usable - 1 - index % usable : 0;
    for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology->hwloc, depth, core));) {
        if (!holds_any(core, cpus) || before-- != 0)
            continue;
        for (unsigned cpu = 0; cpu < CP_CPUS_MAX; cpu++)
            if (!hwloc_bitmap_isset(core->cpuset, cpu))
                CPU_CLR_S(cpu, sizeof cpus->set, cpus->set);
        break;
    }
    return CP_OK;
}

void cp_topology_free(cp_topology *topology)
{
    if (topology->hwloc)
        hwloc_topology_destroy(topology->hwloc);
    topology->hwloc = nullptr;
}
