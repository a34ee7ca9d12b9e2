/* Sets of processors, by the kernel's numbers, which mean the same in every cgroup and namespace. */
#ifndef CP_TOPOLOGY_CPUS_H
#define CP_TOPOLOGY_CPUS_H

#include <commparams/status.h>

#include <sched.h>
#include <stddef.h>

#define CP_CPUS_MAX 8192 /* The most that Linux can be built for. */

typedef struct cp_cpus {
    cpu_set_t set[CP_CPUS_MAX / CPU_SETSIZE];
} cp_cpus;

/* Where the calling thread may run. */
cp_status cp_cpus_allowed(cp_cpus *cpus);

typedef struct cp_cpu_group {
    cp_cpus cpus;
    int ranks; /* How many ranks may run on exactly these. */
} cp_cpu_group;

/* Whether a rank of groups[mine] competes with more ranks than there are processors for them. */
bool cp_cpus_crowded(const cp_cpu_group *groups, size_t count, size_t mine);

#endif
