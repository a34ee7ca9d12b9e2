#include "job/session.h"

#include "param/registry.h"
#include "select/offers.h"
#include "util/clock.h"
#include "util/error.h"

#include <string.h>

/* How long a rank that could not even make a registry waits to tell the others. */
#define TIMEOUT_WITHOUT_PARAMETERS (10 * CP_SECOND)

static cp_status read_parameters(cp_session *session, const cp_job_options *options)
{
    cp_status status =
        options->params ? cp_params_copy(options->params, &session->params) : cp_params_create(&session->params);
    if (status < 0) {
        session->params = nullptr;
        return status;
    }
    if (options->argc && options->argv)
        status = cp_params_parse_arguments(session->params, options->argc, options->argv);
    if (status == CP_OK)
        status = cp_params_apply(session->params, options->settings);
    if (status == CP_OK)
        status = cp_components_load(session->params, &session->components);
    return status < 0 ? status : cp_components_check(session->components);
}

static cp_status join(cp_session *session, const cp_bootstrap *caller, cp_idle_fn *idle, void *idle_arg)
{
    const cp_params *params = session->params;
    const cp_patience patience = {
        .timeout = params ? cp_param_number(params, "bootstrap_timeout") : TIMEOUT_WITHOUT_PARAMETERS,
        .idle = idle,
        .idle_arg = idle_arg,
    };
    const bool single = params && !strcmp(cp_param_text(params, "bootstrap"), "single");
    const char *component_path = params ? cp_param_text(params, "component_path") : "";
    const cp_status status = cp_exchange_open(caller, single, component_path, &patience, &session->exchange);
    if (status < 0)
        return status;
    session->rank = session->exchange.rank;
    session->size = session->exchange.size;
    session->logger = (cp_logger){
        .level = params ? (cp_log_level)cp_param_number(params, "log_level") : CP_LOG_WARNING,
        .rank = session->rank,
    };
    cp_log(&session->logger, CP_LOG_DEBUG, "one of %d ranks; bootstrap: %s", session->size,
           cp_exchange_name(&session->exchange));
    return CP_OK;
}

static cp_status open_after(cp_outcome *local, cp_session *session, const cp_job_options *options, cp_idle_fn *idle,
                            void *idle_arg)
{
    *session = (cp_session){};
    /* A rank with bad settings still joins, so that the others fail at once and with its message. */
    cp_outcome_note(local, read_parameters(session, options));
    cp_status status = join(session, options->bootstrap, idle, idle_arg);
    if (status == CP_OK)
        status = cp_offers_open(&session->exchange, session->components, &session->logger, cp_outcome_raise(local),
                                &session->offers);
    else if (local->status < 0)
        status = cp_fail(local->status, "%s; also, %s", local->cause, cp_last_error());
    if (status < 0)
        cp_session_close(session);
    return status;
}

cp_status cp_session_open(cp_session *session, const cp_job_options *options, cp_idle_fn *idle, void *idle_arg)
{
    return open_after(&(cp_outcome){.status = CP_OK}, session, options, idle, idle_arg);
}

cp_status cp_session_decline(const cp_job_options *options, cp_status failure)
{
    cp_session session;
    cp_outcome local = {.status = CP_OK};
    cp_outcome_note(&local, failure);
    return open_after(&local, &session, options, nullptr, nullptr);
}

cp_status cp_session_device_params(const cp_session *session, const char *const *settings, cp_params **params)
{
    return cp_params_for_device(session->params, settings, params);
}

cp_status cp_session_fence(cp_session *session)
{
    return cp_exchange_fence(&session->exchange);
}

void cp_session_close(cp_session *session)
{
    cp_offers_close(session->offers);
    cp_exchange_close(&session->exchange);
    cp_components_destroy(session->components);
    cp_params_destroy(session->params);
    *session = (cp_session){};
}
