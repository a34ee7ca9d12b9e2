/* A component that opens, rounds a parameter and estimates its memory, but joins no ranks. */
#include <commparams/component.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const cp_param_spec params[] = {
    {.name = "gadget_ring",
     .type = CP_PARAM_SIZE,
     .level = CP_LEVEL_TUNER,
     .flags = CP_PARAM_WIRE,
     .default_value = "8k",
     .min = "1k",
     .max = "1G",
     .help = "Rounded down to a power of two."},
    {.name = "gadget_share",
     .type = CP_PARAM_FRACTION,
     .level = CP_LEVEL_DEVELOPER,
     .default_value = "0.5",
     .min = "0",
     .max = "1",
     .help = "For tests."},
    {.name = "gadget_label", .type = CP_PARAM_STRING, .help = "With \"refuse\", the component does not open."},
    {.name = nullptr},
};

static int64_t ring_size(const cp_context *context)
{
    const int64_t requested = context->services->param_number(context, "gadget_ring");
    return INT64_C(1) << (63 - __builtin_clzll((unsigned long long)requested));
}

static cp_status gadget_open(const cp_context *context, cp_transport **transport)
{
    const cp_services *services = context->services;
    if (!strcmp(services->param_text(context, "gadget_label"), "refuse"))
        return services->fail(CP_ERR_PARAMETER, "told to refuse");
    char rounded[32];
    snprintf(rounded, sizeof rounded, "%" PRId64, ring_size(context));
    services->param_effective(context, "gadget_ring", rounded);
    *transport = malloc(sizeof **transport);
    if (!*transport)
        return services->fail(CP_ERR_MEMORY, "out of memory");
    **transport = (cp_transport){.score = 7, .fabric = "none", .detail = "nothing", .wait_fd = -1};
    return CP_OK;
}

static void gadget_close(cp_transport *transport)
{
    free(transport);
}

static const void *gadget_address(cp_transport *transport, size_t *size)
{
    *size = 0;
    return transport;
}

static int gadget_progress(cp_transport *)
{
    return 0;
}

static int64_t gadget_arm(cp_transport *)
{
    return INT64_MAX;
}

static cp_status gadget_connect(cp_transport *, int, const void *, size_t, cp_link **)
{
    return CP_ERR_UNREACHABLE;
}

static void gadget_disconnect(cp_link *)
{
}

static cp_status gadget_send(cp_link *, const struct iovec *, int, cp_operation *)
{
    return CP_ERR_UNREACHABLE;
}

static size_t gadget_memory(const cp_context *context)
{
    return (size_t)(ring_size(context) * context->neighbour_count);
}

static const cp_component_ops ops = {
    .device = {.open = gadget_open,
               .close = gadget_close,
               .address = gadget_address,
               .progress = gadget_progress,
               .arm = gadget_arm},
    .endpoint = {.connect = gadget_connect, .disconnect = gadget_disconnect, .send = gadget_send},
};

const cp_component cp_component_descriptor = {.abi = CP_COMPONENT_ABI,
                                              .name = "gadget",
                                              .summary = "for tests",
                                              .params = params,
                                              .max_score = 7,
                                              .ops = &ops,
                                              .memory_estimate = gadget_memory};
