/* Three ranks, and silences longer than peer_timeout or bootstrap_timeout. Usage: silence SCENE
 * [INTERFACE_TO_TAKE_DOWN] Each rank that passes prints "passed". */
#include "death.h"

#include <net/if.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel's probes are a second apart at least, and no component judges before the third. */
#define PROBING (3 * SECOND)

enum { DATA, LARGE, STOPPED = 1, CUT_OFF = 2, ABSENT = 2, RTO_MAX_OPTION = 44 };

static unsigned char outgoing[64 * MIB], incoming[sizeof outgoing];
static const char *interface;
static int64_t peer_timeout;
static uint64_t handled;

/* With this much credit, it is the sockets that fill. */
static void open_roomy_device(void)
{
    open_connected_device(SETTINGS("credit_initial=64M"));
    peer_timeout = (int64_t)parameter("peer_timeout");
    CHECK_OK(cp_am_register(here.endpoint, DATA, count_message, &handled));
}

/* Keeps the links to these ranks full for that long, and returns how many messages that took. */
static uint64_t press(int first, int last, int64_t duration)
{
    uint64_t sent = 0;
    for (const int64_t began = now(); now() - began < duration;) {
        for (int rank = first; rank <= last; rank++)
            sent += send_until_refused(rank, DATA, 8 * KIB);
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, 50 * MILLISECOND), CP_ERR_TIMEOUT);
    }
    return sent;
}

/* Rank 1 is stopped and rank 2 computes. Rank 0 fills its links to both, and calls them for the first time on another
 * device, which a thread of its own keeps moving. */
static void stalled(void)
{
    fixture_join(3);
    cp_device *fresh = open_checked_device(here.job, 0, here.rank == 0 ? SETTINGS("progress_thread=true") : nullptr);
    cp_endpoint *first_call = cp_device_endpoint(fresh, 0);
    uint64_t calls = 0;
    CHECK_OK(cp_am_register(first_call, DATA, count_message, &calls));
    open_roomy_device();
    const int64_t duration = (peer_timeout > PROBING ? peer_timeout : PROBING) + SECOND / 2;
    const pid_t sleeper = (pid_t)sum_aside(here.rank == STOPPED ? (uint64_t)getpid() : 0);
    let_go_last(0);
    uint64_t sent = 0;
    if (here.rank == 0) {
        CHECK_EQUAL(kill(sleeper, SIGSTOP), 0);
        for (int rank = 1; rank < here.ranks; rank++)
            CHECK_OK(cp_am_send(first_call, rank, DATA, nullptr, 0, 0));
        sent = press(1, 2, duration);
        CHECK_COMPARE(sent * 8 * KIB, <, 64 * MIB);
        CHECK_EQUAL(kill(sleeper, SIGCONT), 0);
    } else if (here.rank != STOPPED) {
        pause_for(duration);
    }
    meet_aside();
    CHECK_STATUS(cp_device_close(fresh), CP_OK);
    close_device();
    CHECK_EQUAL(calls, here.rank != 0);
    CHECK_EQUAL(sum_aside(handled), sum_aside(sent));
    CHECK_STATUS(cp_close(here.job), CP_OK);
}

static void take_link_down(void)
{
    const int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_flags = 0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    note_fault();
    CHECK_EQUAL(ioctl(control, SIOCSIFFLAGS, &request), 0);
    close(control);
}

/* The last answer may lie a probe's interval back, and several probes must go unanswered. */
static void check_timely(void)
{
    CHECK_COMPARE(time_since_fault(), >, peer_timeout / 2);
    CHECK_COMPARE(time_since_fault(), <, peer_timeout + 2 * PROBING);
}

static void on_failure(int rank, const char *reason, void *)
{
    CHECK_THAT((rank == CUT_OFF) != (here.rank == CUT_OFF), "rank %d was given up: %s", rank, reason);
    CHECK_CONTAINS(reason, "silent for peer_timeout");
    check_timely();
    failures++;
}

static void outlive_the_link(void)
{
    await_despite_failure(&failures, here.rank == CUT_OFF ? 2 : 1);
    if (here.rank != CUT_OFF)
        talk_without(CUT_OFF);
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
}

/* The link of rank 2 goes down once a payload from rank 0 has begun to land. Rank 1 only waits. */
static void in_mid_transfer(void)
{
    fixture_join(3);
    open_roomy_device();
    CHECK_OK(cp_on_failure(here.device, on_failure, nullptr));
    expect_broken_payloads(LARGE, incoming);
    let_go_last(0);
    if (here.rank == 0) {
        outgoing[0] = 1;
        CHECK_STATUS(cp_am_send(here.endpoint, CUT_OFF, LARGE, outgoing, sizeof outgoing, 0), CP_ERR_PEER);
        check_error_names(CUT_OFF);
        check_timely();
    } else if (here.rank == CUT_OFF) {
        while (!incoming[0])
            CHECK_COMPARE(cp_progress(here.device), >=, 0);
        take_link_down();
    }
    outlive_the_link();
    CHECK_EQUAL(broken_payloads, here.rank == CUT_OFF);
}

static bool kernel_bounds_its_probes(void)
{
    const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool bounds = setsockopt(probe, IPPROTO_TCP, RTO_MAX_OPTION, &(int){1000}, sizeof(int)) == 0;
    close(probe);
    return bounds;
}

/* The link goes down after rank 2 has read nothing for so long that the kernel would probe its window but rarely. */
static void while_stalled(void)
{
    const int64_t stall = kernel_bounds_its_probes() ? 7 * SECOND : SECOND / 2;
    fixture_join(3);
    open_roomy_device();
    CHECK_OK(cp_on_failure(here.device, on_failure, nullptr));
    let_go_last(0);
    if (here.rank == 0) {
        press(CUT_OFF, CUT_OFF, stall);
    } else if (here.rank == CUT_OFF) {
        pause_for(stall);
        take_link_down();
    }
    outlive_the_link();
}

static const char *const gave_up[ABSENT] = {"rank_0_gave_up", "rank_1_gave_up"};

/* A rank that exited sooner would end the others' wait with another error. */
static void await_those_who_wait(void)
{
    for (size_t rank = 0; rank < LENGTH(gave_up); rank++)
        while (access(gave_up[rank], F_OK) != 0)
            pause_for(50 * MILLISECOND);
}

static cp_status open_a_device(void)
{
    return cp_device_open(here.job, nullptr, &here.device);
}

static cp_status start(void)
{
    return cp_init(nullptr, &here.job);
}

static void wait_in_vain(cp_status (*step)(void))
{
    if (tap_rank() == ABSENT) {
        await_those_who_wait();
        return;
    }
    const int64_t began = now();
    CHECK_STATUS(step(), CP_ERR_TIMEOUT);
    CHECK_CONTAINS(cp_last_error(), "not all 3 ranks reached the bootstrap");
    CHECK_COMPARE(now() - began, >, SECOND);
    CHECK_EQUAL(mknod(gave_up[tap_rank()], S_IFREG | S_IRUSR, 0), 0);
    await_those_who_wait();
}

static void never_starts(void)
{
    wait_in_vain(start);
}

static void never_opens(void)
{
    CHECK_OK(start());
    wait_in_vain(open_a_device);
    cp_close(here.job);
}

int main(int argc, char **argv)
{
    CHECK_COMPARE(argc, >=, 2);
    interface = argv[2];
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"stalled", stalled},
                  {"in_mid_transfer", in_mid_transfer},
                  {"while_stalled", while_stalled},
                  {"never_starts", never_starts},
                  {"never_opens", never_opens}};
    size_t scene = 0;
    while (strcmp(scenes[scene].name, argv[1]) != 0)
        CHECK_THAT(++scene < LENGTH(scenes), "%s is no scene", argv[1]);
    scenes[scene].play();
    puts("passed");
    return 0;
}
