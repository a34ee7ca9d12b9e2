/* Trying one component with no job. */
#include "param/registry.h"
#include "plugin/components.h"
#include "select/selection.h"
#include "util/base.h"
#include "util/error.h"

typedef struct trial {
    cp_plugin *plugin;
    cp_services services;
    cp_logger logger;
    cp_opened opened;
} trial;

static void deliver_nowhere(const cp_context *, int, const void *, size_t)
{
}

static void log_failure(const cp_context *context, int rank, const char *reason)
{
    context->services->log(context, CP_LOG_INFO, "rank %d failed: %s", rank, reason);
}

static cp_status prepare(trial *run, cp_components *components, const char *name, int ranks)
{
    run->plugin = cp_components_named(components, name, strlen(name));
    if (!run->plugin || run->plugin->info.state != CP_COMPONENT_AVAILABLE) {
        cp_fail(CP_ERR_ARGUMENT, "the component %s is not available: %s", name,
                run->plugin ? run->plugin->info.reason : "not installed");
        return CP_ERR_ARGUMENT;
    }
    run->services = cp_services_for(&(cp_selection_owner){.deliver = deliver_nowhere, .peer_failed = log_failure});
    run->logger = (cp_logger){.level = (cp_log_level)cp_param_number(components->params, "log_level"), .rank = -1};
    run->opened = (cp_opened){
        .context = {.services = &run->services, .size = ranks, .neighbour_count = ranks, .loopback_only = true},
        .name = run->plugin->name,
        .params = components->params,
        .logger = &run->logger,
    };
    return CP_OK;
}

cp_status cp_components_probe(cp_components *components, const char *name, cp_probe *probe)
{
    if (!components || !name || !probe)
        return cp_fail(CP_ERR_ARGUMENT, "cp_components_probe: an argument is NULL");
    *probe = (cp_probe){};
    trial run;
    cp_device_identity identity;
    cp_status status = prepare(&run, components, name, 1);
    if (status == CP_OK)
        status = cp_device_identity_draw(&identity);
    if (status == CP_OK)
        status = cp_plugin_load_backend(run.plugin);
    if (status < 0)
        return status;

    static const int only_rank = 0;
    run.opened.context.neighbours = &only_rank;
    cp_device_identity_apply(&identity, &run.opened.context);
    cp_topology topology = {};
    status = cp_opened_open(&run.opened, run.plugin, &topology, &probe->score);
    if (status == CP_OK) {
        const cp_transport *transport = run.opened.transport;
        memcpy(probe->fabric, transport->fabric, sizeof probe->fabric - 1);
        memcpy(probe->detail, transport->detail, sizeof probe->detail - 1);
        memcpy(probe->nic, transport->nic, sizeof probe->nic - 1);
    }
    cp_opened_close(&run.opened);
    cp_topology_free(&topology);
    return status;
}

cp_status cp_components_memory(cp_components *components, const char *name, int ranks, size_t *bytes)
{
    if (!components || !name || !bytes || ranks < 1)
        return cp_fail(CP_ERR_ARGUMENT, "cp_components_memory: an argument is NULL, or there are no ranks");
    trial run;
    const cp_status status = prepare(&run, components, name, ranks);
    if (status < 0)
        return status;
    if (!run.plugin->descriptor->memory_estimate)
        return cp_fail(CP_ERR_UNSUPPORTED, "the component %s gives no estimate of its memory", name);
    *bytes = run.plugin->descriptor->memory_estimate(&run.opened.context);
    return CP_OK;
}
