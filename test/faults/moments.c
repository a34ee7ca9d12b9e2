/* A rank is killed at a chosen moment of starting, connecting, a barrier or closing. Usage: moments VICTIM STAGE MOMENT
 *
 * The others learn how far it has come only from its calls on sockets, so each such call has two moments: before it,
 * once the others have had time to do all they can, and straight after it. A MOMENT past the stage's last is the end of
 * the stage, and the victim then prints how many there were. Each survivor that passes prints "survived". */
#include "death.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HEAD_START (10 * MILLISECOND)

enum { GREETING };

static int victim;
static const char *fatal_stage;
static long fatal_moment;
static atomic_bool counting, dawdling;
static atomic_long moments;

static void pass_moment(int64_t pause)
{
    if (!counting || moments++ != fatal_moment)
        return;
    pause_for(pause);
    die_now();
}

/* Stands in for the C library's function in all of the process. */
#define COUNTED(type, name, parameters, ...)                                                                           \
    __attribute__((visibility("default"))) type name parameters                                                        \
    {                                                                                                                  \
        pass_moment(HEAD_START);                                                                                       \
        const long result = syscall(__VA_ARGS__);                                                                      \
        const int error = errno;                                                                                       \
        pass_moment(0);                                                                                                \
        if (dawdling && strcmp(#name, "connect") == 0)                                                                 \
            pause_for(10 * HEAD_START);                                                                                \
        errno = error;                                                                                                 \
        return (type)result;                                                                                           \
    }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
COUNTED(ssize_t, send, (int fd, const void *bytes, size_t size, int flags), SYS_sendto, fd, bytes, size, flags, nullptr,
        0)
COUNTED(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags), SYS_sendmsg, fd, message, flags)
COUNTED(int, bind, (int fd, __CONST_SOCKADDR_ARG address, socklen_t size), SYS_bind, fd, address, size)
COUNTED(int, connect, (int fd, __CONST_SOCKADDR_ARG address, socklen_t size), SYS_connect, fd, address, size)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static bool is_fatal(const char *stage)
{
    return strcmp(stage, fatal_stage) == 0;
}

static void begin_stage(const char *stage)
{
    counting = tap_rank() == victim && is_fatal(stage);
}

static void end_stage(void)
{
    if (!counting)
        return;
    printf("moments: %ld\n", moments);
    fflush(stdout);
    die_now();
}

/* A rank that dies late in a collective call may have done its part. */
static bool has_succeeded(cp_status status)
{
    end_stage();
    if (status != CP_OK)
        CHECK_BLAMES(status, victim);
    return status == CP_OK;
}

static bool is_greeted(void *count)
{
    return *(const uint64_t *)count > 0;
}

static void greet(int rank, cp_completion *handled)
{
    const cp_status status = cp_am_post(
        here.endpoint, &(cp_am){CP_STRUCT(cp_am), .rank = rank, .handler = GREETING, .remote_completion = handled});
    if (status == CP_POSTED)
        return;
    CHECK_BLAMES(status, victim);
    CHECK_OK(cp_counter_add(handled, 1));
}

/* The victim's first contact with the others: it calls, is called, or both at once. */
static void make_contact(void)
{
    static uint64_t greetings;
    cp_completion *handled;
    CHECK_OK(cp_counter_create(here.device, &handled));
    CHECK_OK(cp_am_register(here.endpoint, GREETING, count_message, &greetings));
    begin_stage(is_fatal("calling") ? "calling" : is_fatal("called") ? "called" : "crossing");
    if (is_fatal(here.rank == victim ? "called" : "calling"))
        cp_wait_until(here.device, is_greeted, &greetings, 5 * HEAD_START);
    for (int rank = 0; rank < here.ranks; rank++)
        if ((rank == victim) != (here.rank == victim))
            greet(rank, handled);
    const uint64_t posted = here.rank == victim ? (uint64_t)here.ranks - 1 : 1;
    const cp_status status = cp_counter_wait(handled, posted, PATIENCE);
    if (status != CP_OK)
        CHECK_BLAMES(status, victim);
    CHECK_EQUAL(cp_counter_value(handled), posted);
    has_succeeded(cp_barrier(here.device));
}

/* The victim's kernel takes the others' calls, and resets them before they have said anything. */
static void be_slow_to_speak(void)
{
    if (here.rank == victim) {
        timer_t timer;
        struct sigevent end = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
        CHECK_EQUAL(timer_create(CLOCK_MONOTONIC, &end, &timer), 0);
        note_fault();
        CHECK_EQUAL(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 7 * HEAD_START}, nullptr), 0);
        raise(SIGSTOP); /* Which stops a library's threads too. */
    }
    pause_for(HEAD_START);
    dawdling = true;
    const cp_status status = cp_am_send(here.endpoint, victim, GREETING, nullptr, 0, 0);
    dawdling = false;
    if (status != CP_OK)
        CHECK_BLAMES(status, victim);
}

/* The victim may signal one rank and not the other. The first is then in a barrier that the second never calls. */
static void meet_until_it_fails(void)
{
    begin_stage("barrier");
    while (has_succeeded(cp_barrier(here.device)))
        continue;
}

static void outlive_the_victim(void)
{
    await_despite_failure(&failures, 1);
    talk_without(victim);
    CHECK_EQUAL(failures, 1);
    CHECK_BLAMES(cp_close(here.job), victim);
}

static void play(void)
{
    begin_stage("init");
    if (!has_succeeded(cp_init(nullptr, &here.job)))
        return;
    here.rank = cp_rank(here.job);
    here.ranks = cp_size(here.job);
    begin_stage("open");
    if (!has_succeeded(cp_device_open(here.job, nullptr, &here.device))) {
        CHECK_STATUS(cp_close(here.job), CP_OK);
        return;
    }
    here.endpoint = cp_device_endpoint(here.device, 0);
    expect_failure_of(victim);
    if (is_fatal("accepted"))
        be_slow_to_speak();
    else
        make_contact();
    if (is_fatal("barrier"))
        meet_until_it_fails();
    if (is_fatal("second_open")) {
        cp_device *second;
        begin_stage("second_open");
        has_succeeded(cp_device_open(here.job, nullptr, &second));
    }
    if (!is_fatal("close")) {
        outlive_the_victim();
        return;
    }
    begin_stage("close");
    has_succeeded(cp_close(here.job));
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 4);
    victim = (int)strtol(argv[1], nullptr, 10);
    fatal_stage = argv[2];
    fatal_moment = strtol(argv[3], nullptr, 10);
    play();
    puts("survived");
    return 0;
}
