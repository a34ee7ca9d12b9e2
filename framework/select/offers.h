/* What a job knows of its ranks before any device: where they run, and what this one can offer. */
#ifndef CP_SELECT_OFFERS_H
#define CP_SELECT_OFFERS_H

#include "bootstrap/exchange.h"
#include "plugin/components.h"
#include "select/select.h"
#include "topology/topology.h"

/* The place of a rank that shares neither its host nor its network namespace with any other. */
#define CP_ALONE UINT32_MAX

/* Equal numbers mean the same one, unless they are CP_ALONE. */
typedef struct cp_place {
    uint32_t network; /* A kernel and a network namespace, which neighbours share. */
    uint32_t host;    /* A kernel and a host name. */
} cp_place;

struct cp_offers {
    cp_exchange *exchange;
    cp_components *components;
    const cp_logger *logger;
    cp_topology topology;
    cp_column places; /* Of cp_place. */
    int *neighbours;  /* Ascending, self included. */
    int neighbour_count;
    bool crowded;
    cp_column warned; /* The warnings that some rank has printed. */
    bool warned_of_fallback;
};

/* Collective; fails on all ranks if `local` is an error on any, in which case that rank's `components` may be NULL.
 * The arguments outlive the offers. */
cp_status cp_offers_open(cp_exchange *exchange, cp_components *components, const cp_logger *logger, cp_status local,
                         cp_offers **offers);

/* Takes NULL. */
void cp_offers_close(cp_offers *offers);

static inline cp_place cp_offers_place(const cp_offers *offers, int rank)
{
    return *(const cp_place *)cp_column_of(&offers->places, rank).data;
}

#endif
