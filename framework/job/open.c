/* Starting a job and opening devices. */
#include "job/job.h"

#include "collective/collective.h"
#include "compose/compose.h"
#include "job/poller.h"
#include "rma/rma.h"
#include "tag/tag.h"
#include "util/options.h"
#include "util/pages.h"
#include "window/window.h"

const char *cp_version(void)
{
    return PACKAGE_VERSION;
}

cp_status cp_init(const cp_job_options *options, cp_job **created)
{
    if (!created)
        return cp_fail(CP_ERR_ARGUMENT, "cp_init needs a place for the job");
    *created = nullptr;
    if (cp_in_callback())
        return cp_fail(CP_ERR_STATE, "cp_init was called from a handler or callback");
    cp_job_options complete;
    cp_status status = cp_options_read(&complete, sizeof complete, options, "cp_job_options");
    if (status != CP_OK)
        return status;
    cp_job *job = cp_pages_allocate(sizeof *job);
    if (!job)
        return cp_session_decline(&complete, cp_fail_memory("a job"));
    status = cp_session_open(&job->session, &complete, cp_job_idle, job);
    if (status != CP_OK) {
        cp_pages_free(job, sizeof *job);
        return status;
    }
    job->open = true;
    *created = job;
    return CP_OK;
}

int cp_rank(const cp_job *job)
{
    return job->session.rank;
}

int cp_size(const cp_job *job)
{
    return job->session.size;
}

const cp_params *cp_job_params(const cp_job *job)
{
    return job->session.params;
}

cp_status cp_job_check(const cp_job *job, const char *call)
{
    if (!job || !job->open)
        return cp_fail(CP_ERR_STATE, "%s: the handle is NULL, or was made by the parent of this forked process", call);
    if (cp_in_callback())
        return cp_fail(CP_ERR_STATE, "%s was called from a handler or callback", call);
    return CP_OK;
}

void cp_job_free_device(cp_device *device)
{
    cp_windows_destroy(device);
    cp_collectives_destroy(device);
    cp_tags_destroy(device);
    cp_composer_destroy(device);
    cp_one_sided_destroy(device);
    cp_messages_destroy(device);
    cp_channel_destroy(device);
    cp_memory_destroy(device);
    cp_device_destroy(device);
}

/* Everything but the transports. `*device` may be set, for freeing, on failure too. */
static cp_status build_device(cp_job *job, const cp_device_options *given, cp_device **device)
{
    const cp_session *session = &job->session;
    cp_device_options options;
    cp_params *params = nullptr;
    cp_status status = cp_options_read(&options, sizeof options, given, "cp_device_options");
    if (status == CP_OK && (options.flags & ~(unsigned)CP_DEVICE_SINGLE_THREADED))
        status = cp_fail(CP_ERR_ARGUMENT, "unknown device flags 0x%x", options.flags);
    if (status == CP_OK)
        status = cp_session_device_params(session, options.settings, &params);
    if (status == CP_OK)
        status = cp_device_create(&options, params, session->rank, session->size, cp_offers_crowded(session->offers),
                                  device);
    if (status == CP_OK)
        status = cp_memory_create(*device);
    if (status == CP_OK)
        status = cp_channel_create(*device);
    if (status == CP_OK)
        status = cp_messages_create(*device);
    if (status == CP_OK)
        status = cp_one_sided_create(*device);
    if (status == CP_OK)
        status = cp_composer_create(*device);
    if (status == CP_OK)
        status = cp_tags_create(*device);
    if (status == CP_OK)
        status = cp_collectives_create(*device);
    if (status == CP_OK)
        cp_windows_setup(*device);
    return status;
}

cp_status cp_device_open(cp_job *job, const cp_device_options *options, cp_device **opened)
{
    cp_status status = cp_job_check(job, "cp_device_open");
    if (status != CP_OK)
        return status;
    if (!opened)
        return cp_fail(CP_ERR_ARGUMENT, "cp_device_open needs a place for the device");
    *opened = nullptr;
    cp_device *device = nullptr;
    cp_selection *selection = nullptr;
    status = build_device(job, options, &device);
    /* The thread starts while a failure can still reach all ranks, and waits for the lock until the device is whole. */
    const bool entered = status == CP_OK && cp_device_enter(device) == CP_OK;
    if (entered)
        status = cp_pollers_add(job, device);
    cp_selection_owner owner = cp_channel_owner(device);
    owner.census = cp_message_census;
    status =
        cp_selection_open(job->session.offers, status == CP_OK ? device->params : nullptr, status, &owner, &selection);
    if (status != CP_OK || !device) {
        if (entered) {
            cp_device_leave(device);
            cp_pollers_remove(job, device);
        }
        if (device)
            cp_job_free_device(device);
        return status;
    }
    cp_device_attach(device, selection);
    cp_channel_attach(device);
    device->job = job;
    cp_list_push(&job->devices, &device->job_node);
    cp_device_leave(device);
    *opened = device;
    return CP_OK;
}
