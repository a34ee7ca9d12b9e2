/* Lets neighbours that wait for each other inside a component's open notice that one has died or given up. They have
 * no link yet, and a launcher tells only those who are in a fence. So meanwhile each holds an abstract socket name. */
#ifndef CP_SELECT_PRESENCE_H
#define CP_SELECT_PRESENCE_H

#include <commparams/component.h>

/* Fails only for lack of resources. Where Unix sockets are not allowed at all, `presence` is -1. */
cp_status cp_presence_show(uint64_t device, int rank, int *presence);

/* May be repeated. */
void cp_presence_hide(int *presence);

/* The service has_left. */
bool cp_presence_is_gone(const cp_context *context, int neighbour);

#endif
