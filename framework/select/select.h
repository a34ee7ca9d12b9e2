/* Collective choice of a component for every pair of ranks. */
#ifndef CP_SELECT_SELECT_H
#define CP_SELECT_SELECT_H

#include "util/log.h"

#include <commparams/component.h>

#define CP_TRANSPORTS_MAX 8

/* What the job's ranks offered. One a job. */
typedef struct cp_offers cp_offers;

/* What they opened. One a device. */
typedef struct cp_selection cp_selection;

/* The part of cp_services that belongs to the device. */
typedef struct cp_selection_owner {
    void *device;
    void (*deliver)(const cp_context *context, int source, const void *frame, size_t size);
    void (*peer_failed)(const cp_context *context, int rank, const char *reason);
    cp_census (*census)(const void *frame, size_t size);
    int64_t (*lend_credit)(const cp_context *context, int rank, int64_t bytes);
} cp_selection_owner;

/* A component that is open on a device. Its address is stable until the selection is closed. */
typedef struct cp_opened {
    cp_context context; /* First, so that a service finds the rest. */
    void *device;
    void *channel; /* The channel's state for this transport. */
    const char *name;
    const cp_component_ops *ops;
    cp_transport *transport;
    cp_params *params;
    const cp_logger *logger;
} cp_opened;

/* Whether ranks outnumber the cores that this one may run on. */
bool cp_offers_crowded(const cp_offers *offers);

/* Collective; fails on all ranks or none. A rank whose `local` status is an error, with the cause in cp_last_error,
 * takes part only to make the others fail too, and may pass NULL for `params`. `params` outlives the selection. */
cp_status cp_selection_open(cp_offers *offers, cp_params *params, cp_status local, const cp_selection_owner *owner,
                            cp_selection **selection);

/* Closes the transports. Local. */
void cp_selection_close(cp_selection *selection);

/* The transports that join this rank to at least one other: at most CP_TRANSPORTS_MAX. */
int cp_selection_count(const cp_selection *selection);
cp_opened *cp_selection_at(cp_selection *selection, int index);

/* The ranks under this kernel and in this network namespace, self included. */
int cp_selection_neighbour_count(const cp_selection *selection);

/* How many neighbours this rank has, itself included, if ranks outnumber its cores. Otherwise 0. */
int cp_selection_crowd(const cp_selection *selection);

/* The crowds from which a peer is taken not to be running: by components and collectives, for lone tagged payloads, and
 * for batches and streams. */
enum { CP_CROWD_FOR_STEPS = 4, CP_CROWD_FOR_TAGS = 6, CP_CROWD_FOR_STREAMS = 16 };

/* The same on all ranks, and different for each device. */
uint64_t cp_selection_id(const cp_selection *selection);

/* The transport for another rank. Never NULL. */
cp_opened *cp_selection_choice(cp_selection *selection, int rank);

/* Fetches that rank's address and connects over its transport. */
cp_status cp_selection_connect(cp_selection *selection, int rank, cp_link **link);

/* Before a fence, PMI-1 fetches every network address that is still missing, so that cp_selection_connect need not
 * wait for the fence. Calling this first saves that work, at the price that a later first connect may wait. For the
 * fence that ends a device. Local. */
void cp_selection_retire(cp_selection *selection);

/* As cp_device_routes, for ranks that are in range. */
int cp_selection_routes(const cp_selection *selection, int from, int to, cp_route *routes, int capacity);

#endif
