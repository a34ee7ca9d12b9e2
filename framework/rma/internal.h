/* What the one-sided layer's files share with each other.
 *
 * An operation that cannot be done through a mapping goes in one of three ways:
 *   records   ACCESS records that the target executes, in fragments if need be;
 *   large     a message by rendezvous, which the target places in the region, or sends from it;
 *   native    the component's put or get.
 * After a large or native put, a last record carries its signal, or asks for its remote completion. */
#ifndef CP_RMA_INTERNAL_H
#define CP_RMA_INTERNAL_H

#include "rma/rma.h"

typedef enum cp_rma_way { CP_WAY_RECORDS, CP_WAY_LARGE, CP_WAY_NATIVE } cp_rma_way;

typedef struct cp_rma_operation {
    cp_source source;
    cp_node node;         /* In the target's `operations`, or among the spares. */
    cp_node waiting_node; /* In one of the target's other lists. */
    cp_target *target;
    cp_rma rma;
    cp_access_header header;
    cp_rma_way way;
    size_t total, emitted, answered; /* Bytes of all blocks. */
    size_t event_size;
    cp_loan buffers;     /* Held while the caller's buffers are in use. */
    cp_loan whole;       /* Held until the remote completion is due. */
    bool in_last_record; /* The data has gone another way. */
    bool asked, settled;
    bool outside_flow;
    unsigned keepers; /* `whole` and the target's list. */
    uint64_t native_write;
    cp_access access;
} cp_rma_operation;

static inline cp_rma_operation *cp_waiting_operation(cp_node *node)
{
    return node ? CP_CONTAINER(node, cp_rma_operation, waiting_node) : nullptr;
}

static inline void cp_operation_release(cp_rma_operation *operation, cp_loan *loan, cp_status status)
{
    cp_loan_release(operation->target->peer->device, loan, status);
}

static inline void cp_target_note_error(cp_target *target, cp_status status)
{
    if (target->error == CP_OK)
        target->error = status;
}

/* brief.c */
static inline bool cp_brief_fetches_wait(const cp_target *target)
{
    return target->brief.asked != target->brief.answered;
}

/* For a checked fetch that fits one record and has no completion. Returns false, having done nothing, if it cannot. */
bool cp_brief_fetch_post(const cp_rma *rma);
/* Only while one waits. */
cp_receipt cp_brief_fetch_answer(cp_target *target, cp_status status, const char *data, uint64_t size);
void cp_brief_fetches_abandon(cp_target *target);

/* post.c */
cp_access_header cp_access_header_of(const cp_rma *rma);
unsigned cp_access_id_of(const cp_rma *rma);

/* operation.c */
/* `size` is for the events. */
cp_status cp_operation_start(const cp_rma *rma, size_t size);
void cp_operation_send_records(cp_rma_operation *operation, unsigned flags);
/* The data of a put that went outside the flow will be visible before any later record. */
void cp_operation_delivered(cp_rma_operation *operation, cp_status status);
/* Counts the settled operations that have nothing unsettled before them. */
void cp_operations_count_settled(cp_target *target);
cp_receipt cp_answer_receive(cp_peer *peer, cp_record record, const char *body);
void cp_operations_abandon(cp_target *target);
void cp_operations_free_spares(cp_one_sided *one_sided);

/* large.c */
cp_status cp_large_setup(cp_one_sided *one_sided);
void cp_large_put(cp_rma_operation *operation);
/* `from` is NULL to refuse. */
void cp_large_serve_get(cp_peer *peer, cp_region *region, const char *from, size_t size);

/* native.c */
void cp_native_start(cp_rma_operation *operation);
void cp_native_flush(cp_target *target);
/* After a put's local completion. cp_operation_delivered follows. */
void cp_native_await_delivery(cp_rma_operation *operation);

/* serve.c */
cp_receipt cp_access_receive(cp_peer *peer, cp_record record, const char *body);
size_t cp_access_receive_run(cp_peer *peer, cp_record record, const char *body, const char *last_body);

/* atomic.c: `target` is aligned, and the type and operation are checked. cp_atomic_apply takes NULL for `old`. */
void cp_atomic_apply(char *target, const char *operand, char *old, size_t size, cp_type type, cp_op op);
void cp_atomic_compare_swap(char *target, const char *compare, const char *value, char *old, size_t size);
void cp_atomic_signal(char *word, uint64_t value, cp_op op);

#endif
