/* Opens a device, talks to every rank, and checks that the process is as it was. Prints nothing unless a check fails.
 * Usage: guest loaded|unloaded [COMMAND]. Each rank runs the shell command while all are connected, with its own
 * process as $PPID. */
#include "../conformance/fixture.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct process_state {
    void (*handlers[NSIG])(int);
    cpu_set_t affinity;
    unsigned char allocator_code[16]; /* A memory hook overwrites the start of munmap. */
    size_t variable_count;
    uint64_t variable_hash;
} process_state;

static void observe(process_state *state)
{
    memset(state, 0, sizeof *state);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, nullptr, &action) == 0)
            state->handlers[number] = action.sa_handler;
    }
    CHECK_EQUAL(sched_getaffinity(0, sizeof state->affinity, &state->affinity), 0);
    memcpy(state->allocator_code, dlsym(RTLD_DEFAULT, "munmap"), sizeof state->allocator_code);
    for (char **variable = environ; *variable; variable++, state->variable_count++)
        for (const char *letter = *variable; *letter; letter++)
            state->variable_hash = state->variable_hash * 31 + (unsigned char)*letter;
}

int main(int argc, char **argv)
{
    CHECK_COMPARE(argc, >=, 2);
    process_state before;
    process_state after;
    observe(&before);
    fixture_join(2);
    open_connected_device(nullptr);
    observe(&after);
    CHECK_BYTES(&after, &before, sizeof before);
    CHECK_EQUAL(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr, strcmp(argv[1], "loaded") == 0);
    if (argc > 2)
        CHECK_EQUAL(system(argv[2]), 0); /* NOLINT(bugprone-command-processor,cert-env33-c): the test's own command. */
    if (cp_close(here.job) == CP_OK)
        return 0;
    fprintf(stderr, "%s\n", cp_last_error());
    return 3;
}
