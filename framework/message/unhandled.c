/* How long a message waits for a handler that is not registered. */
#include "message/internal.h"

#include "param/registry.h"
#include "util/clock.h"

#include <stdio.h>

void cp_messages_drop_unhandled(cp_messages *messages)
{
    messages->unhandled.fate = CP_UNHANDLED_DROPPED;
    cp_messages_resume(messages);
}

static void patience_ended(cp_task *task)
{
    cp_messages_drop_unhandled(CP_CONTAINER(task, cp_messages, unhandled.patience_ended));
}

void cp_messages_begin_closing(cp_messages *messages)
{
    messages->unhandled.fate = CP_UNHANDLED_KEPT_A_WHILE;
    messages->unhandled.patience_ended.run = patience_ended;
    cp_messages_resume(messages);
}

/* A message that still lacks its handler sets the alarm again. */
void cp_unhandled_reconsider(cp_messages *messages)
{
    messages->device->alarm = NULL;
    cp_messages_resume(messages);
}

bool cp_unhandled_is_dropped(cp_messages *messages, const cp_peer *peer, cp_record record)
{
    cp_device *device = messages->device;
    if (messages->unhandled.fate == CP_UNHANDLED_KEPT_A_WHILE && !device->alarm) {
        device->alarm = &messages->unhandled.patience_ended;
        device->alarm_time = cp_deadline(cp_now(), cp_param_number(device->params, "peer_timeout"));
    }
    if (messages->unhandled.fate != CP_UNHANDLED_DROPPED)
        return false;
    if (!messages->unhandled.first_dropped[0])
        snprintf(messages->unhandled.first_dropped, sizeof messages->unhandled.first_dropped,
                 "rank %d sent to handler %u of endpoint %u on rank %d", peer->rank, cp_record_id(record),
                 cp_record_target(record), device->rank);
    return true;
}
