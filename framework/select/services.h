/* The core's side of the plugin ABI: the services, and opening a transport. */
#ifndef CP_SELECT_SERVICES_H
#define CP_SELECT_SERVICES_H

#include "plugin/plugin.h"
#include "select/select.h"
#include "topology/topology.h"

/* For contexts that are part of a cp_opened. */
cp_services cp_services_for(const cp_selection_owner *owner);

/* Opens a plugin whose backend is loaded, into `opened`, which is complete but for `ops` and `transport`. `score` has
 * NAME_priority and the distance to the interface applied. On failure nothing stays open. */
cp_status cp_opened_open(cp_opened *opened, const cp_plugin *plugin, cp_topology *topology, int *score);

/* Does nothing if it is not open. */
void cp_opened_close(cp_opened *opened);

#endif
