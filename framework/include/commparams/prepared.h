/* commparams: active messages that are built in place.
 *
 *     cp_prepared message;
 *     cp_am_prepare(endpoint, &(cp_am){CP_STRUCT(cp_am), .rank = 1, .handler = 7, .header_size = 16, .size = 4096},
 * &message); size_t used = serialise(message.header, message.payload); cp_am_commit(&message, used);
 *
 * A message takes its place in the order when it is committed. An open one holds up no other. */
#ifndef COMMPARAMS_PREPARED_H
#define COMMPARAMS_PREPARED_H

#include <commparams.h>

#ifdef __cplusplus
extern "C" {
#endif

/* IMMEDIATE goes straight to the transport. PBUF goes through a buffer of the library's, where neighbours are batched.
 */
typedef enum cp_strategy {
    CP_STRATEGY_UNKNOWN,         /* Cancelled, or never prepared. */
    CP_STRATEGY_SHORT_IMMEDIATE, /* A header only. */
    CP_STRATEGY_SHORT_PBUF,
    CP_STRATEGY_MEDIUM_PREP,      /* Built in the frame that a network component sends. */
    CP_STRATEGY_MEDIUM_IMMEDIATE, /* From the caller's memory. */
    CP_STRATEGY_MEDIUM_PBUF,      /* The same, or built in a buffer of the pools. */
    CP_STRATEGY_MEDIUM_MALLOCSRC, /* Built on the heap, being too large for the pools. */
    CP_STRATEGY_LONG_IMMEDIATE,   /* Travels with the message into its destination. */
    CP_STRATEGY_LONG_PBUF,
    CP_STRATEGY_PUT_IMMEDIATE, /* Put, and the handler runs once all of it is visible. */
    CP_STRATEGY_PUT_PBUF,
    CP_STRATEGY_RGET_IMMEDIATE, /* Fetched by the target, which then runs the handler. */
    CP_STRATEGY_RGET_PBUF,
    CP_STRATEGIES
} cp_strategy;

/* Such as "medium_prep". Never NULL. */
CP_API const char *cp_strategy_name(cp_strategy strategy);

typedef struct cp_prepared {
    void *header;         /* To fill in, until commit or cancel. Aligned to 8 bytes, as is the payload. */
    void *payload;        /* NULL if the message has a source of its own, or no size. */
    cp_strategy strategy; /* What is expected; after commit, what was done. */
    void *state;          /* The library's. */
} cp_prepared;

/* `am` is as for cp_am_post, and is copied. Its `size` is the largest payload. With no `payload` or `pieces`, memory is
 * lent for one; a source that is given is read at commit. A `header` that is given is the header's first content.
 * Blocks while the payload pool is exhausted and sends are about to return buffers. Otherwise, or with CP_TRY, or in a
 * handler, exhaustion is CP_RETRY. */
CP_API cp_status cp_am_prepare(cp_endpoint *endpoint, const cp_am *am, cp_prepared *prepared);

/* Sends the first `size` bytes of the payload, with the results of cp_am_post. After CP_RETRY or CP_ERR_ARGUMENT the
 * message is still open; after any other result it is gone. */
CP_API cp_status cp_am_commit(cp_prepared *prepared, size_t size);

/* Gives everything back. No completion is signalled. */
CP_API cp_status cp_am_cancel(cp_prepared *prepared);

#ifdef __cplusplus
}
#endif
#endif
