/* The transport and its links: opening, closing, and choosing between ring and lane. */
#include "shm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A batch is published in pieces of this size, so that the receiver works while the sender still writes. */
    BATCH_MAX = 504,
    FRAGMENT_MAX = 16 << 10 /* Small enough that the two sides' copies of one payload overlap. */
};

#define STAT_NAME(name) "shm_" #name,
static const char *const stat_names[] = {SHM_STATS(STAT_NAME) nullptr};
#undef STAT_NAME

/* On cache lines that no other device's thread writes. */
static void *allocate_apart(size_t size)
{
    return aligned_alloc(SHM_LINE_PAIR, shm_round_up(size, SHM_LINE_PAIR));
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The rank is one of the neighbours. */
static unsigned member_of(const cp_context *context, int rank)
{
    const int *found =
        bsearch(&rank, context->neighbours, (size_t)context->neighbour_count, sizeof rank, compare_ranks);
    return (unsigned)(found - context->neighbours);
}

static void report_effective(const cp_context *context, const char *name, size_t value)
{
    char text[32];
    snprintf(text, sizeof text, "%zu", value);
    context->services->param_effective(context, name, text);
}

cp_status shm_device_open(const cp_context *context, cp_transport **opened)
{
    const cp_services *services = context->services;
    if (context->neighbour_count > SHM_MEMBERS_MAX)
        return services->fail(CP_ERR_UNSUPPORTED, "more than %d ranks share this host", SHM_MEMBERS_MAX);
    /* A rank with no memory still joins, since the others wait for it. */
    shm_transport stand_in;
    shm_transport *allocated = allocate_apart(sizeof *allocated);
    shm_transport *transport = allocated ? allocated : &stand_in;
    *transport = (shm_transport){
        .base = {.flags = CP_TRANSPORT_ORDERED | CP_TRANSPORT_LOCAL | CP_TRANSPORT_ADDRESSED,
                 .score = SHM_SCORE,
                 .fabric = "the host's segment",
                 .detail = "memfd",
                 .wait_fd = -1,
                 .stat_names = stat_names,
                 .stats = transport->stats,
                 .consumer_attempts = (unsigned)services->param_number(context, "shm_consumer_cas_attempts")},
        .context = context,
        .deliver = services->deliver,
        .geometry = shm_geometry_for(context),
        .max_polls = (size_t)services->param_number(context, "shm_max_polls"),
        .me = member_of(context, context->rank),
        .segment_fd = -1,
        .members = calloc((size_t)context->neighbour_count, sizeof(shm_member)),
        .lane_threshold = (uint64_t)services->param_number(context, "shm_lane_threshold"),
        .claim_attempts = (uint64_t)services->param_number(context, "shm_producer_cas_attempts"),
        .staging = (shm_staging)services->param_number(context, "shm_staging"),
        .cross_memory = services->param_number(context, "shm_cross_memory"),
    };
    cp_status status = shm_domain_join(transport);
    if (status == CP_OK && (!allocated || !transport->members))
        status = services->fail(CP_ERR_MEMORY, "out of memory");
    if (status != CP_OK || !allocated) {
        shm_domain_leave(transport);
        free(transport->members);
        free(allocated);
        return status;
    }
    report_effective(context, "shm_slot_size", transport->geometry.slot_size);
    report_effective(context, "shm_ring_size", transport->geometry.slot_size * transport->geometry.slot_count);
    report_effective(context, "shm_lane_size", transport->geometry.lane_size);
    *opened = &transport->base;
    return CP_OK;
}

void shm_device_close(cp_transport *base)
{
    shm_transport *transport = (shm_transport *)base;
    shm_transfers_finish(transport);
    shm_domain_leave(transport);
    free(transport->members);
    free(transport);
}

/* A rank's place in the segment follows from its rank. */
const void *shm_address(cp_transport *, size_t *size)
{
    *size = 0;
    return "";
}

cp_status shm_connect(cp_transport *base, int rank, const void *, size_t, cp_link **connected)
{
    shm_transport *transport = (shm_transport *)base;
    shm_link *link = allocate_apart(sizeof *link);
    if (!link)
        return transport->context->services->fail(CP_ERR_MEMORY, "out of memory for a link");
    const unsigned member = member_of(transport->context, rank);
    *link = (shm_link){
        .base = {.frame_max = transport->geometry.frame_max,
                 .fragment_max = FRAGMENT_MAX,
                 .batch_max = BATCH_MAX,
                 .gather_min = SHM_GATHER_MIN_FAR,
                 .rendezvous_min = SHM_RENDEZVOUS_MIN},
        .transport = transport,
        .mailbox = shm_mailbox_of(transport, member),
        .member = member,
    };
    *connected = &link->base;
    return CP_OK;
}

void shm_disconnect(cp_link *base)
{
    shm_link *link = (shm_link *)base;
    const unsigned me = link->transport->me;
    shm_transfers_cut(link);
    shm_note_unblocked(link);
    shm_lane_forget(link);
    shm_views_free(link);
    free(link->trials);
    atomic_fetch_or(&link->mailbox->cut[me / 64], UINT64_C(1) << me % 64);
    /* Before any change to a payload that the peer may still be reading. */
    atomic_thread_fence(memory_order_release);
    free(link);
}

void shm_gather(char *to, const struct iovec *pieces, int count)
{
    for (int i = 0; i < count; i++)
        to = mempcpy(to, pieces[i].iov_base, pieces[i].iov_len);
}

cp_status shm_send(cp_link *base, const struct iovec *pieces, int count, cp_operation *)
{
    shm_link *link = (shm_link *)base;
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].iov_len;
    char *room = shm_reserve(base, size);
    if (room) {
        shm_gather(room, pieces, count);
        shm_commit(base, size);
    } else if (link->lane || shm_ring_send(link, pieces, count, size) != CP_OK) {
        link->transport->stats[SHM_STAT_full] += link->lane != nullptr;
        shm_note_blocked(link, size);
        return CP_RETRY;
    }
    shm_note_unblocked(link);
    return CP_OK;
}

int shm_progress(cp_transport *base)
{
    shm_transport *transport = (shm_transport *)base;
    /* Before the frames: a transfer that one of them starts must wait until its grant has left. */
    int work = SHM_UNLIKELY(transport->copies) ? shm_transfers_advance(transport) : 0;
    work += shm_ring_poll(transport);
    work += shm_lanes_poll(transport);
    if (SHM_UNLIKELY(transport->armed))
        work += shm_disarm(transport, work != 0);
    if (SHM_UNLIKELY(--transport->polls_until_check < 0))
        work += shm_check_health(transport);
    return work;
}
