/* Large payloads arrive whole where process_vm_readv and process_vm_writev are switched off or denied.
 * Usage: shm_denied parameter | before_init RANK | after_use RANK, where RANK, or `all`, gets the seccomp filter. */
#include "traffic.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MESSAGES = 24 };

static bool filtered;

static bool can_read(pid_t process, void *address)
{
    char byte;
    return process_vm_readv(process, &(struct iovec){&byte, 1}, 1, &(struct iovec){address, 1}, 1, 0) == 1;
}

static void install_filter(void)
{
    if (!filtered)
        return;
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
    CHECK_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}), 0);
    CHECK(!can_read(getpid(), &filtered));
}

static bool system_allows_cross_memory(void)
{
    typedef struct target {
        intptr_t process;
        void *address;
    } target;
    target all[RANKS_MAX];
    CHECK_OK(cp_allgather(here.aside, &(target){getpid(), &filtered}, all, sizeof(target)));
    return sum_aside(!can_read((pid_t)all[here.next].process, all[here.next].address)) == 0;
}

static parcel large_parcel(uint64_t sequence, tap_generator *generator)
{
    parcel large = mixed_parcel(sequence, generator);
    large.size = sequence % 2 ? large.size : 100 * KIB + tap_random_below(generator, 4 * MIB);
    return large;
}

static void start(const char *setting)
{
    open_device(SETTINGS(setting));
    traffic_start(large_parcel);
}

/* Returns the bytes that this rank copied across processes. */
static uint64_t exchange(void)
{
    const uint64_t before = statistic("shm_bytes_read") + statistic("shm_bytes_written");
    for (int sender = 0; sender < here.ranks; sender++) {
        for (int sent = 0; here.rank == sender && sent < MESSAGES; sent++)
            traffic_send((stream){.peer = here.next});
        traffic_finish();
    }
    return statistic("shm_bytes_read") + statistic("shm_bytes_written") - before;
}

static void start_with_cross_memory(void)
{
    const bool allowed = system_allows_cross_memory();
    start("shm_cross_memory=true");
    CHECK_EQUAL(sum_aside(exchange()) > 0, allowed);
}

static void switched_off_by_the_parameter(void)
{
    start_with_cross_memory();
    close_device();

    start("shm_cross_memory=false");
    CHECK_EQUAL(exchange(), 0);
    CHECK_COMPARE(statistic("sends_rendezvous"), >, 0);
    close_device();
}

static void check_fallback(void)
{
    const uint64_t copied = exchange();
    if (filtered)
        CHECK_EQUAL(copied, 0);
    close_device();
}

static void denied_before_init(void)
{
    start("shm_cross_memory=true");
    check_fallback();
}

static void denied_after_use(void)
{
    start_with_cross_memory();
    install_filter();
    check_fallback();
}

int main(int argc, char **argv)
{
    CHECK_COMPARE(argc, >=, 2);
    filtered = argc > 2 && (strcmp(argv[2], "all") == 0 || strtol(argv[2], NULL, 10) == tap_rank());
    const bool before_init = strcmp(argv[1], "before_init") == 0;
    if (before_init)
        install_filter();

    fixture_join(2);
    if (before_init)
        TAP_CASE(denied_before_init);
    else if (strcmp(argv[1], "after_use") == 0)
        TAP_CASE(denied_after_use);
    else
        TAP_CASE(switched_off_by_the_parameter);
    return fixture_leave();
}
