#!/bin/bash
# Survivors part ways in a collective of a group that has lost a member. groups.c describes the ways.
# test-timeout: 1200
. "$TEST_SOURCE_DIR/test/faults/common.sh"

declare -ri small=8 fragmented=100000 large=1000000

# nobody_waits COMPONENT RANKS WAY COLLECTIVE:BYTES...
nobody_waits() {
    local call
    for call in "${@:4}"; do
        ranks=$2 together is_survived "$1" groups "${call%:*}" "${call#*:}" "$3"
    done
    all_pass
}

news_for_a_bystander_holds_nobody() {
    local component
    for component in "${components[@]}"; do
        ranks=4 together is_survived "$component" bystander
    done
    all_pass
}

a_cut_spares_a_third_ranks_groups() {
    define mocknet mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet"
    is_passed_by_all mocknet 4 cut
}

tap_case news_for_a_bystander_holds_nobody
tap_case a_cut_spares_a_third_ranks_groups
if [[ -n ${TEST_THOROUGH:-} ]]; then
    for component in "${components[@]}"; do
        for way in absent asleep ahead; do
            tap_case nobody_waits "$component" 5 $way {barrier,world_barrier,fence,window}:$small
            for collective in broadcast allgather allreduce; do
                tap_case nobody_waits "$component" 4 $way $collective:{$small,$fragmented,$large}
            done
        done
    done
else
    tap_case nobody_waits shm 5 absent world_barrier:$small
    tap_case nobody_waits shm 4 asleep allreduce:$large window:$small
    tap_case nobody_waits vmi_compat 4 asleep allgather:$fragmented
    tap_case nobody_waits vmi_compat 4 ahead broadcast:$small
    if [[ $TEST_CC != *-fsanitize* ]]; then
        tap_case nobody_waits shm 5 absent {barrier,fence,broadcast}:$small
        tap_case nobody_waits shm 5 ahead allgather:$small
        tap_case nobody_waits vmi_compat 4 asleep allreduce:$large
    fi
fi
tap_done
