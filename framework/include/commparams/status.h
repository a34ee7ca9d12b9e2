/* commparams: results and error texts. Included by commparams.h. */
#ifndef COMMPARAMS_STATUS_H
#define COMMPARAMS_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

#if __has_attribute(noplt)
#define CP_API __attribute__((visibility("default"), noplt))
#else
#define CP_API __attribute__((visibility("default")))
#endif

/* Whatever did not happen is negative, so `if (status < 0)` is the whole check. */
typedef enum cp_status {
    CP_OK = 0,               /* Done. For a post: the buffer is free again and no completion follows. */
    CP_POSTED = 1,           /* Under way. Exactly one completion follows. */
    CP_ABANDONED = 2,        /* A lock is held, but its last exclusive holder failed. */
    CP_ERR_ARGUMENT = -1,    /* An argument breaks the call's contract. */
    CP_ERR_PARAMETER = -2,   /* A setting is unknown, malformed, out of range, or differs between ranks. */
    CP_ERR_MEMORY = -3,      /* An allocation failed. */
    CP_ERR_SYSTEM = -4,      /* A system call, or a library below us, failed. */
    CP_ERR_BOOTSTRAP = -5,   /* The ranks could not find each other. */
    CP_ERR_UNREACHABLE = -6, /* No component joins two ranks. */
    CP_ERR_PEER = -7,        /* Another rank died, or the link to it failed. */
    CP_ERR_TIMEOUT = -8,     /* The time allowed has passed. */
    CP_ERR_STATE = -9,       /* Not allowed here: blocking in a handler, a second reply, a forked child. */
    CP_ERR_UNSUPPORTED = -10,
    CP_ERR_UNDELIVERED = -11, /* The target could not take a message. */
    CP_ERR_CANCELLED = -12,
    CP_RETRY = -13,        /* Nothing happened. Make progress and call again. */
    CP_ERR_STALE = -14,    /* The target no longer exposes that memory. */
    CP_ERR_TRUNCATED = -15 /* A message was longer than the buffer that received it. */
} cp_status;

/* A short fixed text for a status. Never NULL. */
CP_API const char *cp_status_text(cp_status status);

/* The cause of the last error that a call returned to this thread, naming the rank, value or file concerned.
 * Never NULL. Valid until the thread's next call into the library. */
CP_API const char *cp_last_error(void);

#ifdef __cplusplus
}
#endif
#endif
