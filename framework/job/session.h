/* The part of a job that exists before any device: parameters, plugins, the bootstrap and the ranks' offers. */
#ifndef CP_JOB_SESSION_H
#define CP_JOB_SESSION_H

#include "bootstrap/exchange.h"
#include "select/select.h"

#include <commparams.h>

typedef struct cp_session {
    int rank, size;
    cp_logger logger;
    cp_params *params;
    cp_exchange exchange;
    cp_offers *offers;
    cp_components *components;
} cp_session;

/* Runs while a collective step of the bootstrap waits, between naps of 1 to 10 ms. Returns false to give up, after
 * which the step fails with CP_ERR_PEER. */
typedef bool cp_idle_fn(void *arg);

/* Collective. `options` is complete and not NULL. The session must not move. */
cp_status cp_session_open(cp_session *session, const cp_job_options *options, cp_idle_fn *idle, void *idle_arg);

/* Takes the place of cp_session_open on a rank that has failed already, so that the others fail too. */
cp_status cp_session_decline(const cp_job_options *options, cp_status failure);

/* The job's parameters with one device's settings on top. The caller frees them with cp_params_destroy. */
cp_status cp_session_device_params(const cp_session *session, const char *const *settings, cp_params **params);

/* Returns once every rank has called it. */
cp_status cp_session_fence(cp_session *session);

/* Local. */
void cp_session_close(cp_session *session);

#endif
