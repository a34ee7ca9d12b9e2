#include "binding.h"

#include "report.h"

#include <errno.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

struct binding {
    hwloc_topology_t topology;
    int ranks;
    hwloc_cpuset_t shares[];
};

/* hwloc's plugins pull in X11, OpenCL and libxml2, and only the environment can keep them from being loaded. */
static int create_topology_without_plugins(hwloc_topology_t *topology)
{
    static const char variable[] = "HWLOC_PLUGINS_PATH";
    const bool set_by_user = getenv(variable) != nullptr;
    setenv(variable, "/dev/null", false);
    const int result = hwloc_topology_init(topology);
    if (!set_by_user)
        unsetenv(variable);
    return result;
}

/* Loads only cores and their hardware threads, and only those that this process may run on. */
static bool load_allowed_cores(hwloc_topology_t topology)
{
    /* Linux already says all that we need, and CPUID is slow in a virtual machine. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                                           HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    const bool loaded = allowed && hwloc_topology_load(topology) == 0 &&
                        hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0 &&
                        hwloc_topology_restrict(topology, allowed, 0) == 0;
    hwloc_bitmap_free(allowed);
    return loaded;
}

/* Cores left over from the division lie between the shares, so that the ranks spread over all packages. */
static hwloc_cpuset_t share_of(hwloc_topology_t topology, int core_depth, int rank, int ranks)
{
    const size_t cores = hwloc_get_nbobjs_by_depth(topology, core_depth);
    const size_t first = (size_t)rank * cores / (size_t)ranks;
    hwloc_cpuset_t share = hwloc_bitmap_alloc();
    for (size_t core = first; core < first + cores / (size_t)ranks; core++)
        if (!share ||
            hwloc_bitmap_or(share, share, hwloc_get_obj_by_depth(topology, core_depth, (unsigned)core)->cpuset))
            give_up("allocate memory");
    return share;
}

static void show_share(int rank, hwloc_const_cpuset_t share)
{
    char processors[1024];
    hwloc_bitmap_list_snprintf(processors, sizeof processors, share);
    report("rank %d is bound to processors %s", rank, processors);
}

static struct binding *leave_unbound(const struct options *options, const char *reason)
{
    if (options->show_binding)
        report("ranks are not bound: %s", reason);
    return nullptr;
}

struct binding *binding_plan(const struct options *options)
{
    if (!options->bind)
        return leave_unbound(options, "--no-bind was given");
    if (options->ranks == 1)
        return leave_unbound(options, "a single rank has every core");

    hwloc_topology_t topology;
    if (create_topology_without_plugins(&topology) != 0)
        give_up("start hwloc");
    if (!load_allowed_cores(topology)) {
        report("ranks are not bound: hwloc cannot find this host's cores: %s", strerror(errno));
        hwloc_topology_destroy(topology);
        return nullptr;
    }
    const int core_depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    if ((unsigned)options->ranks > hwloc_get_nbobjs_by_depth(topology, core_depth)) {
        hwloc_topology_destroy(topology);
        return leave_unbound(options, "they outnumber the cores allowed");
    }

    struct binding *binding = allocate(1, sizeof *binding + (size_t)options->ranks * sizeof(hwloc_cpuset_t));
    binding->topology = topology;
    binding->ranks = options->ranks;
    for (int rank = 0; rank < options->ranks; rank++) {
        binding->shares[rank] = share_of(topology, core_depth, rank, options->ranks);
        if (options->show_binding)
            show_share(rank, binding->shares[rank]);
    }
    return binding;
}

void binding_apply(const struct binding *binding, int rank)
{
    if (binding && hwloc_set_cpubind(binding->topology, binding->shares[rank], HWLOC_CPUBIND_THREAD) != 0)
        report("rank %d runs unbound: %s", rank, strerror(errno));
}

void binding_destroy(struct binding *binding)
{
    if (!binding)
        return;
    for (int rank = 0; rank < binding->ranks; rank++)
        hwloc_bitmap_free(binding->shares[rank]);
    hwloc_topology_destroy(binding->topology);
    free(binding);
}
