/* Which cores each rank runs on. */
#ifndef COMMPARAMS_RUN_BINDING_H
#define COMMPARAMS_RUN_BINDING_H

#include "options.h"

struct binding;

/* Divides the cores that this process may use equally among the ranks. NULL if the ranks are to stay unbound, which
 * the other calls accept. */
struct binding *binding_plan(const struct options *options);

/* Binds the calling process. A refusal is only a warning, since the job is still correct. */
void binding_apply(const struct binding *binding, int rank);

void binding_destroy(struct binding *binding);

#endif
