/* A round of the bootstrap that also passes on errors and warnings. */
#ifndef CP_SELECT_AGREE_H
#define CP_SELECT_AGREE_H

#include "select/offers.h"

#define CP_AGREE_FIELDS_MAX 3

/* As cp_exchange_gather, but if `local` is an error on any rank, with its cause in cp_last_error, all fail with that
 * status and cause. Where `params` is not NULL, its new warnings and the plugins' are printed, once a job, and ranks
 * that differ on a wire parameter fail. Ranks without an error all pass `params`, or all pass NULL. */
cp_status cp_agree(cp_offers *offers, const cp_params *params, cp_status local, const cp_bytes *fields, int count,
                   cp_column *columns);

#endif
