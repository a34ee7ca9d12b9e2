/* One rank that opens a session and a selection, connects to every peer, and prints what it saw.
 *
 * usage: reporter [WHO:NAME=VALUE]...
 *
 * WHO is a rank or `all`. The setting is the job's, or with `device:` in front the device's. Two devices are opened. */
#include "../harness/tap.h"
#include "job/session.h"
#include "util/base.h"

#include <stdio.h>
#include <stdlib.h>

enum { SETTINGS_MAX = 32, ROUTES_MAX = 16 };

static void collect_settings(char **arguments, const char *prefix, const char **settings)
{
    char mine[32];
    char all[32];
    snprintf(mine, sizeof mine, "%s%d:", prefix, tap_rank());
    snprintf(all, sizeof all, "%sall:", prefix);
    for (int count = 0; *arguments && count < SETTINGS_MAX - 1; arguments++) {
        if (!strncmp(*arguments, mine, strlen(mine)))
            settings[count++] = *arguments + strlen(mine);
        else if (!strncmp(*arguments, all, strlen(all)))
            settings[count++] = *arguments + strlen(all);
    }
}

static cp_status report_peer(const cp_session *session, cp_selection *selection, int peer)
{
    cp_route routes[ROUTES_MAX];
    const int count = cp_selection_routes(selection, session->rank, peer, routes, ROUTES_MAX);
    CHECK(count >= 1 && count <= ROUTES_MAX && routes[0].chosen);
    printf("%d>%d uses %s, score %d\n", session->rank, peer, routes[0].component, routes[0].score);
    for (int i = 1; i < count; i++)
        printf("%d>%d not %s: %s\n", session->rank, peer, routes[i].component, routes[i].reason);
    if (peer == session->rank)
        return CP_OK;
    const cp_opened *opened = cp_selection_choice(selection, peer);
    CHECK_TEXT(opened->name, routes[0].component);
    cp_link *link;
    const cp_status status = cp_selection_connect(selection, peer, &link);
    if (status == CP_OK)
        opened->ops->endpoint.disconnect(link);
    return status;
}

static cp_status report(const cp_session *session, cp_selection *selection)
{
    printf("%d of %d is %s\n", session->rank, session->size,
           cp_offers_crowded(session->offers) ? "crowded" : "at ease");
    for (int i = 0; i < cp_selection_count(selection); i++)
        printf("%d keeps %s\n", session->rank, cp_selection_at(selection, i)->name);
    cp_status status = CP_OK;
    for (int peer = 0; peer < session->size && status == CP_OK; peer++)
        status = report_peer(session, selection, peer);
    return status;
}

static cp_status use_device(cp_session *session, const char *const *settings, bool quiet)
{
    cp_params *params;
    cp_selection *selection;
    cp_status status = cp_session_device_params(session, settings, &params);
    status = cp_selection_open(session->offers, params, status, &(cp_selection_owner){}, &selection);
    if (status == CP_OK) {
        status = quiet ? CP_OK : report(session, selection);
        cp_selection_retire(selection);
        if (status == CP_OK)
            status = cp_session_fence(session);
        cp_selection_close(selection);
    }
    cp_params_destroy(params);
    return status;
}

/* Exits with 0 after an error too, so that the launcher lets every rank have its say. */
int main(int, char **argv)
{
    setvbuf(stdout, nullptr, _IOLBF, 2 * (size_t)BUFSIZ);
    const char *job_settings[SETTINGS_MAX] = {nullptr};
    const char *device_settings[SETTINGS_MAX] = {nullptr};
    collect_settings(argv + 1, "", job_settings);
    collect_settings(argv + 1, "device:", device_settings);

    cp_session session;
    const cp_job_options options = {CP_STRUCT(cp_job_options), .settings = job_settings};
    cp_status status = cp_session_open(&session, &options, nullptr, nullptr);
    if (status < 0) {
        printf("%d fails in init, %s: %s\n", tap_rank(), cp_status_text(status), cp_last_error());
        return 0;
    }
    status = use_device(&session, device_settings, false);
    if (status == CP_OK)
        status = use_device(&session, device_settings, true);
    if (status < 0)
        printf("%d fails on the device, %s: %s\n", session.rank, cp_status_text(status), cp_last_error());
    cp_session_close(&session);
    return 0;
}
