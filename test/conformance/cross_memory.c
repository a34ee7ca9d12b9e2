#include "cross_memory.h"

#include "fixture.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static bool can_read(pid_t process, void *address)
{
    char byte;
    return process_vm_readv(process, &(struct iovec){&byte, 1}, 1, &(struct iovec){address, 1}, 1, 0) == 1;
}

void deny_cross_memory(void)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
    CHECK_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}), 0);
    CHECK(!can_read(getpid(), &here));
}

bool system_allows_cross_memory(void)
{
    typedef struct target {
        intptr_t process;
        void *address;
    } target;
    target all[RANKS_MAX];
    CHECK_OK(cp_allgather(here.aside, &(target){getpid(), &here}, all, sizeof(target)));
    return sum_aside(!can_read((pid_t)all[here.next].process, all[here.next].address)) == 0;
}
