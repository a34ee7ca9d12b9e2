#include "device/device.h"

typedef struct stat_query {
    const char *name;
    uint64_t value;
    bool found;
} stat_query;

cp_status cp_device_stats(cp_device *device, cp_stat_fn *visit, void *arg)
{
    if (!visit)
        return cp_fail(CP_ERR_ARGUMENT, "cp_device_stats needs a function to call");
    const cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
#define VISIT(name) visit(#name, device->stats.name, arg);
    CP_STATS(VISIT)
#undef VISIT
    for (int i = 0; i < device->transport_count; i++) {
        const cp_transport *transport = device->transports[i].transport;
        for (size_t stat = 0; transport->stat_names && transport->stat_names[stat]; stat++)
            visit(transport->stat_names[stat], transport->stats[stat], arg);
    }
    cp_device_leave(device);
    return CP_OK;
}

static void match(const char *name, uint64_t value, void *arg)
{
    stat_query *query = arg;
    if (strcmp(name, query->name) == 0) {
        query->value = value;
        query->found = true;
    }
}

cp_status cp_device_stat(cp_device *device, const char *name, uint64_t *value)
{
    if (!name || !value)
        return cp_fail(CP_ERR_ARGUMENT, "cp_device_stat needs a name and a place for the value");
    stat_query query = {.name = name};
    const cp_status status = cp_device_stats(device, match, &query);
    if (status != CP_OK)
        return status;
    if (!query.found)
        return cp_fail(CP_ERR_ARGUMENT, "this device has no counter named '%s'", name);
    *value = query.value;
    return CP_OK;
}
