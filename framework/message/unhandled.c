/* How long a closing rank keeps what waits for the user: a handler, a tagged receive, or the release of a message. */
#include "message/internal.h"

#include "param/registry.h"
#include "util/clock.h"

#include <stdio.h>

void cp_messages_drop_unhandled(cp_messages *messages)
{
    messages->unhandled.fate = CP_UNHANDLED_DROPPED;
    cp_channel_stop_charging(messages->device->channel);
    messages->drop_unmatched(messages->device);
    cp_messages_resume(messages);
}

static void patience_ended(cp_task *task)
{
    cp_messages_drop_unhandled(CP_CONTAINER(task, cp_messages, unhandled.patience_ended));
}

/* A message that still lacks its handler sets the alarm again. */
void cp_unhandled_reconsider(cp_messages *messages)
{
    messages->device->alarm = nullptr;
    if (messages->device->stats.held_bytes)
        cp_messages_is_out_of_patience(messages);
    cp_messages_resume(messages);
}

void cp_messages_begin_closing(cp_messages *messages)
{
    messages->unhandled.fate = CP_UNHANDLED_KEPT_A_WHILE;
    messages->unhandled.patience_ended.run = patience_ended;
    cp_unhandled_reconsider(messages);
}

bool cp_messages_is_out_of_patience(cp_messages *messages)
{
    cp_device *device = messages->device;
    if (messages->unhandled.fate == CP_UNHANDLED_KEPT_A_WHILE && !device->alarm) {
        device->alarm = &messages->unhandled.patience_ended;
        device->alarm_time = cp_deadline(cp_now(), cp_param_number(device->params, "peer_timeout"));
    }
    return messages->unhandled.fate == CP_UNHANDLED_DROPPED;
}

void cp_messages_note_dropped(cp_messages *messages, const char *format, ...)
{
    if (messages->unhandled.first_dropped[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(messages->unhandled.first_dropped, sizeof messages->unhandled.first_dropped, format, arguments);
    va_end(arguments);
}

bool cp_unhandled_is_dropped(cp_messages *messages, const cp_peer *peer, cp_record record)
{
    if (!cp_messages_is_out_of_patience(messages))
        return false;
    cp_messages_note_dropped(messages,
                             "rank %d sent to handler %u of endpoint %u on rank %d, which was never registered",
                             peer->rank, cp_record_id(record), cp_record_target(record), messages->device->rank);
    return true;
}
