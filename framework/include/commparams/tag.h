/* commparams: tagged send and receive.
 *
 * A message matches the oldest receive on its endpoint whose source and tag fit, and a receive the oldest such message.
 * Messages from one source endpoint at one priority are matched in the order sent, and may complete in any. Matching
 * takes constant time. Unmatched messages wait at the receiver; past held_max bytes of them, their senders wait.
 *
 * Closing the device cancels the receives that are left, and reports unmatched messages as CP_ERR_UNDELIVERED. */
#ifndef COMMPARAMS_TAG_H
#define COMMPARAMS_TAG_H

#include <commparams.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CP_ANY_SOURCE (-1)
#define CP_ANY_TAG UINT64_MAX /* Not a tag to send. */

/* To the endpoint of the same index on `rank`. As cp_am_send, but a payload above eager_max may be taken only once a
 * receive has matched it, and one above fp_max too always is. Where it is copied instead, the result is CP_RETRY past
 * held_max bytes of such copies for that rank. The flags are CP_MORE, CP_TRY and CP_SIGNAL. */
CP_API cp_status cp_tag_send(cp_endpoint *endpoint, int rank, uint64_t tag, const void *payload, size_t size,
                             unsigned flags);

/* The fields are those of cp_am. */
typedef struct cp_tagged {
    size_t struct_size;
    int rank;
    int endpoint;
    uint64_t tag;
    unsigned flags;
    unsigned priority;
    const void *payload;
    size_t size;
    cp_completion *completion;
    void *context;
} cp_tagged;

CP_API cp_status cp_tag_post(cp_endpoint *endpoint, const cp_tagged *tagged);

/* Returns CP_POSTED or an error. The event has the message's rank, endpoint, tag and whole size. Its status is
 * CP_ERR_TRUNCATED if only the first `capacity` bytes fitted, and CP_ERR_PEER if the source failed. */
CP_API cp_status cp_tag_post_receive(cp_endpoint *endpoint, int source, uint64_t tag, void *buffer, size_t capacity,
                                     cp_completion *completion, void *context);

/* The same, but blocks and returns the event's status. `event` may be NULL. If it returns as any wait may, with
 * CP_ERR_TIMEOUT or another rank's failure, nothing has been received. Once a message has matched, it waits for the
 * payload whatever the timeout. */
CP_API cp_status cp_tag_receive(cp_endpoint *endpoint, int source, uint64_t tag, void *buffer, size_t capacity,
                                cp_event *event, int64_t timeout);

/* Describes the message that a receive would match now, or returns CP_RETRY; CP_ERR_PEER if there is none and the
 * source has failed. Makes no progress. */
CP_API cp_status cp_tag_probe(cp_endpoint *endpoint, int source, uint64_t tag, cp_event *event);

/* Ends, with CP_ERR_CANCELLED, the oldest unmatched receive that was posted with this source, tag and context.
 * CP_ERR_STATE: there is none, so it has been matched and completes as usual. */
CP_API cp_status cp_tag_cancel(cp_endpoint *endpoint, int source, uint64_t tag, const void *context);

#ifdef __cplusplus
}
#endif
#endif
