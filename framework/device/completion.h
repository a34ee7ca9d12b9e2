/* Callbacks, counters and queues, as operations see them. */
#ifndef CP_DEVICE_COMPLETION_H
#define CP_DEVICE_COMPLETION_H

#include "device/device.h"

/* CP_ERR_ARGUMENT unless a post on this device may have that completion, or NULL, with those flags. */
cp_status cp_completion_check(const cp_device *device, const cp_completion *completion, unsigned flags);

/* Notes an operation that will signal the completion, and makes sure that signalling cannot fail. */
cp_status cp_completion_expect(cp_completion *completion);

/* The same for two, each of which may be NULL. */
cp_status cp_completions_expect(cp_completion *first, cp_completion *second);

/* Takes that back, for an operation that ended inside its post. */
void cp_completion_forget(cp_completion *completion);

/* Ends an expected operation. Runs user code, so only a task or a delivery calls it. */
void cp_completion_signal(cp_completion *completion, const cp_event *event);

/* These go before and after a post with CP_SIGNAL. The second takes the post's result and returns the user's: for
 * CP_OK, the event is signalled in a later poll. */
cp_status cp_completion_promise(cp_completion *completion);
cp_status cp_completion_keep_promise(cp_completion *completion, cp_status posted, const cp_event *event);

void cp_completions_free(cp_device *device);

#endif
