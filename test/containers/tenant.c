/* A job that takes the steps on its command line in order, and says on standard output what it found.
 *
 *   open            init and a device
 *   close
 *   talk=N          N rounds of messages
 *   window=MIB      an allocated window; `window=MIB,MIB...` gives each rank its own size
 *   deny            a seccomp filter under which process_vm_readv and process_vm_writev fail
 *   forbid          one under which they kill the process
 *   say=TEXT        prints the text
 *   await=FILE      talks until rank 0 sees the file
 *   report          prints this rank's process id, routes and bytes copied across processes */
#include "workload.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROUTES_MAX = 8 };

static cp_job *job;
static workload work;

static void open_job(const char *)
{
    cp_device *device;
    CHECK_OK(cp_init(nullptr, &job));
    CHECK_OK(cp_device_open(job, nullptr, &device));
    workload_start(&work, job, device);
}

static void close_job(const char *)
{
    CHECK_STATUS(cp_close(job), CP_OK);
}

static void talk(const char *rounds)
{
    for (long left = strtol(rounds, nullptr, 10); left > 0; left--)
        workload_exchange(&work);
}

static void use_window(const char *sizes)
{
    const char *own = sizes;
    for (int rank = 0; rank < work.rank && strchr(own, ','); rank++)
        own = strchr(own, ',') + 1;
    const cp_status status = workload_window(&work, strtoull(own, nullptr, 10) << 20);
    printf("%d window=%s: %s: %s\n", work.rank, sizes, cp_status_text(status), status < 0 ? cp_last_error() : "");
}

static void filter_cross_memory(unsigned action)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, action), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQUAL(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter), 0);
}

static void deny(const char *)
{
    filter_cross_memory(SECCOMP_RET_ERRNO | EPERM);
}

static void forbid(const char *)
{
    filter_cross_memory(SECCOMP_RET_KILL_PROCESS);
}

static void say(const char *text)
{
    puts(text);
}

static void await(const char *file)
{
    for (bool seen = false; !seen; usleep(2000)) {
        seen = access(file, F_OK) == 0;
        workload_exchange(&work);
        CHECK_OK(cp_broadcast(work.device, &seen, sizeof seen, 0));
    }
}

static void add_copied(const char *name, uint64_t value, void *total)
{
    if (!strcmp(name, "shm_bytes_read") || !strcmp(name, "shm_bytes_written"))
        *(uint64_t *)total += value;
}

static void report(const char *)
{
    uint64_t copied = 0;
    CHECK_OK(cp_device_stats(work.device, add_copied, &copied));
    printf("%d is process %d of user %d, and copied %ju\n", work.rank, getpid(), (int)getuid(), (uintmax_t)copied);
    for (int rank = 0; rank < work.ranks; rank++) {
        cp_route routes[ROUTES_MAX];
        const int count = cp_device_routes(work.device, work.rank, rank, routes, ROUTES_MAX);
        for (const cp_route *route = routes; route < routes + count; route++)
            printf("%d>%d %s %s: %s\n", work.rank, rank, route->chosen ? "uses" : "rejects", route->component,
                   route->reason);
    }
}

static const struct {
    const char *name;
    void (*take)(const char *value);
} steps[] = {{"open", open_job}, {"close", close_job}, {"talk=", talk},   {"window=", use_window}, {"deny", deny},
             {"forbid", forbid}, {"say=", say},        {"await=", await}, {"report", report}};

int main(int argc, char **argv)
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        size_t step = 0;
        while (strncmp(argv[i], steps[step].name, strlen(steps[step].name)) != 0)
            CHECK_THAT(++step < sizeof steps / sizeof *steps, "no such step: %s", argv[i]);
        steps[step].take(argv[i] + strlen(steps[step].name));
    }
    return 0;
}
