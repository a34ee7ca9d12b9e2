/* The inside of a cp_selection. */
#ifndef CP_SELECT_SELECTION_H
#define CP_SELECT_SELECTION_H

#include "bootstrap/addresses.h"
#include "select/services.h"
#include "select/verdict.h"

/* What rank 0 draws for a device. */
typedef struct cp_device_identity {
    uint64_t public_id;
    unsigned char key[CP_JOB_KEY_SIZE];
} cp_device_identity;

cp_status cp_device_identity_draw(cp_device_identity *identity);
void cp_device_identity_apply(const cp_device_identity *identity, cp_context *context);

/* A component that this rank offers on the device. */
typedef struct cp_candidate {
    cp_opened opened;
    cp_plugin *plugin;
    int row;
    int *neighbours;      /* NULL once the job's list serves. */
    cp_column addresses;  /* Where they came with the round, and until the selection is made. */
    uint64_t address_key; /* Where they did not. */
} cp_candidate;

struct cp_selection {
    cp_offers *offers;
    cp_params *params;
    cp_services services;
    cp_logger logger;
    cp_table table;
    uint64_t public_id;
    cp_addresses *addresses;
    cp_candidate candidates[CP_TRANSPORTS_MAX];
    int candidate_count;
    cp_opened *used[CP_TRANSPORTS_MAX];
    int used_count;
};

/* Collective. Exchanges offers, and opens components until no other could win a pair. Whatever it returns,
 * cp_exchange_confirm follows. */
cp_status cp_selection_negotiate(cp_selection *selection, cp_status local);

/* NULL if this rank does not offer the row's component. */
cp_candidate *cp_selection_candidate(cp_selection *selection, int row);

#endif
