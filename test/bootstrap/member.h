/* One rank's session with one device's selection, over the mock components. */
#ifndef COMMPARAMS_TEST_MEMBER_H
#define COMMPARAMS_TEST_MEMBER_H

#include "../harness/tap.h"
#include "job/session.h"

typedef struct member {
    cp_session session;
    cp_params *params;
    cp_selection *selection;
} member;

static inline void member_select(member *self)
{
    CHECK_OK(cp_session_device_params(&self->session, nullptr, &self->params));
    CHECK_OK(cp_selection_open(self->session.offers, self->params, CP_OK, &(cp_selection_owner){}, &self->selection));
}

/* The mock refuses an address that is not that rank's, on this very device. */
static inline void member_connect_to_all(member *self)
{
    cp_link *link;
    for (int rank = 0; rank < self->session.size; rank++)
        if (rank != self->session.rank)
            CHECK_OK(cp_selection_connect(self->selection, rank, &link));
}

static inline void member_close(member *self)
{
    cp_selection_close(self->selection);
    cp_params_destroy(self->params);
    cp_session_close(&self->session);
}

#endif
