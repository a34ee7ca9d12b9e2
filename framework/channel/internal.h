/* What the channel's files share with each other. */
#ifndef CP_CHANNEL_INTERNAL_H
#define CP_CHANNEL_INTERNAL_H

#include "channel/channel.h"

/* frame.c */
void cp_port_open(cp_port *port, cp_channel *channel, cp_transport *transport, const cp_component_ops *ops);
void cp_port_deregister(cp_port *port);
void cp_port_free(cp_port *port);
/* Offers the refused frame again, and returns whether it has gone. */
bool cp_frame_resend(cp_peer *peer);
void cp_frames_abandon(cp_peer *peer);
uint32_t cp_frame_checksum(const struct iovec *pieces, int count);

/* backlog.c */
int cp_backlog_send_unsent(cp_device *device);
void cp_backlog_abandon(cp_peer *peer);

static inline void cp_peer_mark_unsent(cp_peer *peer)
{
    if (!peer->is_unsent) {
        peer->is_unsent = true;
        cp_list_push(&peer->device->unsent, &peer->unsent_node);
    }
}

/* receive.c */
void cp_channel_deliver(const cp_context *context, int source, const void *frame, size_t size);
void cp_channel_read_records(cp_peer *peer, const char *records, size_t size);
void cp_early_frames_free(cp_peer *peer);

/* credit.c */
void cp_credit_start(cp_peer *peer);
int64_t cp_credit_lend(const cp_context *context, int rank, int64_t bytes);
cp_receipt cp_credit_receive(cp_peer *peer, cp_record record, const char *body);

/* self.c: the transport from a rank to itself. */
extern const cp_component_ops cp_self_ops;
cp_transport *cp_self_create(cp_device *device);

/* drain.c */
cp_receipt cp_farewell_receive(cp_peer *peer, cp_record record, const char *body);

#endif
