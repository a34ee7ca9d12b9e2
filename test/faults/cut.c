/* One of four ranks gives up another that lives, and a third keeps its group with that one. Runs on mocknet. Each rank
 * that passes prints "passed". */
#include "../conformance/window/common.h"

#include <stdio.h>
#include <stdlib.h>

enum { WITNESS, BLAMED, THIRD, LEAVER, RANKS };
enum { DAMAGED };

/* The leaver closes for the loss, and so refuses a payload. That fails a collective whose group the loss has spared. */
static void fail_for_the_leaver(void)
{
    cp_group *group = GROUP(THIRD, BLAMED, LEAVER);
    unsigned char *buffer = allocate(MIB);
    const cp_status status = cp_group_broadcast(group, buffer, MIB, 0);
    CHECK(status == CP_ERR_PEER || (status == CP_OK && here.rank == BLAMED));
    CHECK_STATUS(cp_group_broadcast(group, buffer, 1, 0), CP_ERR_PEER);
    free(buffer);
}

int main(void)
{
    fixture_join(RANKS);
    CHECK_EQUAL(here.ranks, RANKS);
    open_connected_device(here.rank == WITNESS ? SETTINGS("mocknet_damage_from=2K") : nullptr);
    if (here.rank == BLAMED)
        CHECK_OK(cp_am_send(here.endpoint, WITNESS, DAMAGED, sample_bytes(0), 2 * KIB, 0));
    if (here.rank == WITNESS)
        CHECK_STATUS(cp_wait_until(here.device, never, nullptr, PATIENCE), CP_ERR_PEER);
    CHECK_STATUS(cp_barrier(here.device), CP_ERR_PEER);
    if (here.rank == BLAMED || here.rank == THIRD) {
        fail_for_the_leaver();
        CHECK_OK(cp_group_barrier(GROUP(THIRD, BLAMED)));
    }
    /* The device that leads the close is whole, and the damaged message is never handled. */
    CHECK_STATUS(cp_close(here.job), CP_ERR_PEER);
    CHECK_CONTAINS(cp_last_error(), "rank 1");
    puts("passed");
    return 0;
}
