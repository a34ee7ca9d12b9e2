#include "select/services.h"

#include "param/registry.h"
#include "plugin/children.h"
#include "plugin/inheritable.h"
#include "select/presence.h"
#include "topology/room.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/error.h"

#include <isa-l/crc.h>
#include <limits.h>

/* What each step of cp_nic_distance costs. */
enum { NIC_DISTANCE_PENALTY = 5 };

/* A short peer_timeout must not fail a neighbour that only waits for a core. */
#define OPEN_PATIENCE_MIN (5 * CP_SECOND)

static const cp_opened *opened_of(const cp_context *context)
{
    return (const cp_opened *)context;
}

__attribute__((format(printf, 3, 4))) static void log_line(const cp_context *context, cp_log_level level,
                                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cp_vlog(opened_of(context)->logger, level, format, arguments);
    va_end(arguments);
}

static int64_t param_number(const cp_context *context, const char *name)
{
    return cp_param_number(opened_of(context)->params, name);
}

static double param_real(const cp_context *context, const char *name)
{
    return cp_param_real(opened_of(context)->params, name);
}

static const char *param_text(const cp_context *context, const char *name)
{
    return cp_param_text(opened_of(context)->params, name);
}

static void param_effective(const cp_context *context, const char *name, const char *value)
{
    const cp_opened *opened = opened_of(context);
    if (cp_params_set_effective(opened->params, name, value) < 0)
        cp_log(opened->logger, CP_LOG_WARNING, "%s cannot record that %s is %s: %s", opened->name, name, value,
               cp_last_error());
}

static uint32_t checksum(uint32_t so_far, const void *bytes, size_t size)
{
    uint32_t state = ~so_far;
    for (size_t done = 0; done < size; done += INT_MAX)
        state = crc32_iscsi((unsigned char *)bytes + done, (int)cp_min(size - done, INT_MAX), state);
    return ~state;
}

static cp_status take_memory(const cp_context *context, size_t size, cp_take_fn *take, void *arg)
{
    return cp_room_take(size, context->neighbour_count, param_number(context, "alloc_check"), take, arg);
}

static int64_t open_patience(const cp_context *context)
{
    const int64_t timeout = param_number(context, "peer_timeout");
    return timeout > OPEN_PATIENCE_MIN ? timeout : OPEN_PATIENCE_MIN;
}

cp_services cp_services_for(const cp_selection_owner *owner)
{
    return (cp_services){
        .deliver = owner->deliver,
        .peer_failed = owner->peer_failed,
        .fail = cp_fail,
        .log = log_line,
        .now = cp_now,
        .param_number = param_number,
        .param_real = param_real,
        .param_text = param_text,
        .param_effective = param_effective,
        .seal_descriptors = cp_seal_descriptors,
        .keep_from_children = cp_keep_from_children,
        .checksum = checksum,
        .census = owner->census,
        .lend_credit = owner->lend_credit,
        .take_memory = take_memory,
        .has_left = cp_presence_is_gone,
        .copy = cp_copy_long,
        .open_patience = open_patience,
    };
}

/* At max_score the result is the priority. Raising that adds to every score; lowering it scales them, so that they stay
 * in order and above zero. */
static int with_priority(int score, int max_score, int priority)
{
    return priority >= max_score ? score + priority - max_score : score * priority / max_score;
}

static cp_status rate(const cp_opened *opened, const cp_plugin *plugin, cp_topology *topology, int *score)
{
    const cp_transport *transport = opened->transport;
    const int max_score = plugin->descriptor->max_score;
    if (transport->score < 0 || transport->score > max_score)
        return cp_fail(CP_ERR_SYSTEM, "it reports the score %d, outside 0 to its max_score of %d", transport->score,
                       max_score);
    cp_nic_distance distance = CP_NIC_NEAR;
    if (transport->nic[0] && cp_topology_nic_distance(topology, transport->nic, &distance) < 0)
        cp_log(opened->logger, CP_LOG_INFO, "taking %s to be near: %s", transport->nic, cp_last_error());
    const int at_distance = transport->score - NIC_DISTANCE_PENALTY * (int)distance;
    *score = with_priority(at_distance > 0 ? at_distance : 0, max_score, cp_plugin_priority(plugin, opened->params));
    return CP_OK;
}

cp_status cp_opened_open(cp_opened *opened, const cp_plugin *plugin, cp_topology *topology, int *score)
{
    opened->ops = plugin->ops;
    cp_status status = cp_plugin_open(plugin, &opened->context, &opened->transport);
    if (status == CP_OK)
        status = rate(opened, plugin, topology, score);
    if (status < 0)
        cp_opened_close(opened);
    return status;
}

void cp_opened_close(cp_opened *opened)
{
    if (opened->transport)
        opened->ops->device.close(opened->transport);
    opened->transport = nullptr;
}
