/* The socket to a PMI-1 server: one line of `key=value` words each way. The caller serialises all calls. */
#ifndef CP_BOOTSTRAP_PMI1_WIRE_H
#define CP_BOOTSTRAP_PMI1_WIRE_H

#include <commparams/status.h>

#include <stddef.h>
#include <stdint.h>

#define CP_PMI1_REQUEST_MAX 1024 /* With the newline and a NUL: what MPICH's own client keeps to. */
#define CP_PMI1_REPLY_MAX 2048

typedef struct cp_pmi1_wire {
    int fd;
    size_t buffered;
    char buffer[CP_PMI1_REPLY_MAX];
    char reply[CP_PMI1_REPLY_MAX]; /* The last one received. */
} cp_pmi1_wire;

/* Over the value of PMI_FD, or to that of PMI_PORT. */
cp_status cp_pmi1_adopt(cp_pmi1_wire *wire, const char *descriptor);
cp_status cp_pmi1_dial(cp_pmi1_wire *wire, const char *host_and_port, int64_t deadline);

/* Sends a line that ends in a newline. */
cp_status cp_pmi1_send(cp_pmi1_wire *wire, const char *line, int64_t deadline);

/* Takes the next reply, which must be `command`. CP_RETRY, with nothing lost, if the deadline passes first. */
cp_status cp_pmi1_receive(cp_pmi1_wire *wire, const char *command, int64_t deadline);

/* Copies the value of `key` in the last reply. False if there is none, or it does not fit. */
bool cp_pmi1_field(const cp_pmi1_wire *wire, const char *key, char *value, size_t capacity);

/* Sleeps until `fd` has one of poll's `events`, a signal comes, or the deadline passes. False if it had passed. */
bool cp_pmi1_await(int fd, short events, int64_t deadline);

#endif
