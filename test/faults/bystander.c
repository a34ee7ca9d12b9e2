/* Ranks 0 and 1 run a barrier of their own while rank 3 is killed. Rank 2 makes no progress meanwhile, so news of the
 * death waits behind messages to it that have yet to leave. Each survivor that passes prints "survived". */
#include "death.h"

#include <stdio.h>

enum { FLOOD, OUT };
enum { BYSTANDER = 2, VICTIM = 3 };

static uint64_t flood, out;

static void meet_as_pair(void)
{
    cp_group *pair;
    if (here.rank == 1) {
        await_despite_failure(&failures, 1);
        linger(); /* For rank 0 to hear of it in the barrier. */
    }
    CHECK_OK(cp_group_create(here.device, (const int[]){0, 1}, 2, &pair));
    CHECK_OK(cp_group_barrier(pair));
    CHECK_OK(cp_am_send(cp_device_endpoint(here.aside, 0), BYSTANDER, OUT, nullptr, 0, 0));
}

static void stand_by(void)
{
    cp_device *device = here.device;
    CHECK_OK(cp_am_register(cp_device_endpoint(here.aside, 0), OUT, count_message, &out));
    here.device = here.aside;
    await_count_despite_failure(&out, BYSTANDER);
    here.device = device;
}

int main(void)
{
    fixture_join(4);
    open_connected_device(SETTINGS("credit_initial=32M")); /* More than a socket takes. */
    expect_failure_of(VICTIM);
    CHECK_OK(cp_am_register(here.endpoint, FLOOD, count_message, &flood));
    meet_aside();
    if (here.rank == 0)
        CHECK(send_until_refused(BYSTANDER, FLOOD, 4 * KIB) > 0);
    let_go_last(VICTIM);
    if (here.rank == VICTIM)
        die_now();
    if (here.rank == BYSTANDER)
        stand_by();
    else
        meet_as_pair();
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
    puts("survived");
    return 0;
}
