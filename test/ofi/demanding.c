/* Linked into the test of the window table, so that the spy checks the descriptor of every put and get. */
#include "../harness/tap.h"
#include "spy.h"

#include <rdma/fabric.h>

__attribute__((constructor)) static void make_demands(void)
{
    spy.extra_mr_modes = FI_MR_LOCAL | FI_MR_ENDPOINT;
}

__attribute__((destructor)) static void check_that_the_spy_saw_them(void)
{
    CHECK_COMPARE(spy.descriptors_checked, >, 1000);
}
