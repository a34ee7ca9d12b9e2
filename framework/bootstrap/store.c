#include "bootstrap/store.h"

#include "util/clock.h"
#include "util/error.h"

cp_status cp_fail_late_fence(int size, int64_t timeout)
{
    return cp_fail(CP_ERR_TIMEOUT,
                   "not all %d ranks reached the bootstrap within %g s (bootstrap_timeout): "
                   "one never started, has ended, or has not made this collective call",
                   size, (double)timeout / (double)CP_SECOND);
}

cp_status cp_fail_unpublished(int rank)
{
    return cp_fail(CP_ERR_BOOTSTRAP,
                   "rank %d has published no record; it has failed, or makes collective calls in another order (%s)",
                   rank, cp_last_error());
}
