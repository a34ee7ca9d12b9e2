#include "topology/cpus.h"

#include "util/error.h"

cp_status cp_cpus_allowed(cp_cpus *cpus)
{
    if (sched_getaffinity(0, sizeof cpus->set, cpus->set))
        return cp_fail(CP_ERR_SYSTEM, "cannot read this thread's affinity: %m");
    return CP_OK;
}

static int count_cpus(const cp_cpus *cpus)
{
    return CPU_COUNT_S(sizeof cpus->set, cpus->set);
}

static int count_common(const cp_cpus *a, const cp_cpus *b)
{
    cp_cpus common;
    CPU_AND_S(sizeof common.set, common.set, a->set, b->set);
    return count_cpus(&common);
}

static bool overfull(const cp_cpu_group *groups, size_t count, const cp_cpus *cpus)
{
    int confined = 0;
    for (size_t i = 0; i < count; i++)
        if (count_common(&groups[i].cpus, cpus) == count_cpus(&groups[i].cpus))
            confined += groups[i].ranks;
    return confined > count_cpus(cpus);
}

/* Looks for processors, this rank's among them, to which more ranks are confined than they number. */
bool cp_cpus_crowded(const cp_cpu_group *groups, size_t count, size_t mine)
{
    const cp_cpus *own = &groups[mine].cpus;
    cp_cpus all_overlapping = *own;
    for (size_t i = 0; i < count; i++) {
        if (!count_common(&groups[i].cpus, own))
            continue;
        cp_cpus both;
        CPU_OR_S(sizeof both.set, both.set, own->set, groups[i].cpus.set);
        if (overfull(groups, count, &both))
            return true;
        CPU_OR_S(sizeof both.set, all_overlapping.set, all_overlapping.set, both.set);
    }
    return overfull(groups, count, &all_overlapping);
}
