#!/bin/bash
# Many ranks on one host, in descriptors and in memory.
# test-timeout: 400
. "$TEST_SOURCE_DIR/test/bounds/common.sh"

declare -ri pss_max=2048 heavy_kib=64
declare -A pss=() own=()

# all_to_all_within_1024_descriptors COMPONENT RANKS [KIB_FOR_EACH_PEER]
all_to_all_within_1024_descriptors() {
    ulimit -n 1024
    holds "$1" "$2" scale "${@:3}"
}

# measure COMPONENT RANKS: fills the two tables in KiB a rank, by "RANKS PHASE". `own` leaves out the files, whose
# share shrinks as ranks are added and would hide growth.
measure() {
    local phase total heap shared
    holds "$1" "$2" scale "$heavy_kib" | tee figures
    while read -r phase _ total _ heap _ shared _; do
        pss["$2 $phase"]=$total
        own["$2 $phase"]=$((heap + shared))
    done < <(grep ' pss ' figures)
}

# With four times the ranks, a sum that grew with their square would give each rank four times as much.
memory_is_small_and_linear() {
    ! is_sanitized || skip "a sanitizer's own memory would count"
    measure "$1" 16
    measure "$1" 64
    local phase
    for phase in light rested; do
        check test "${pss[64 $phase]}" -le "$pss_max"
        check test "${own[64 $phase]}" -le $((2 * ${own[16 $phase]}))
    done
}

tap_case memory_is_small_and_linear shm
if is_thorough; then
    tap_case memory_is_small_and_linear vmi_compat
    tap_case all_to_all_within_1024_descriptors shm 128 "$heavy_kib"
    for component in ucx ofi vmi_compat; do tap_case all_to_all_within_1024_descriptors $component 128 2; done
elif is_sanitized; then
    tap_case all_to_all_within_1024_descriptors shm 16 $heavy_kib
    tap_case all_to_all_within_1024_descriptors vmi_compat 16 $heavy_kib
else
    tap_case all_to_all_within_1024_descriptors shm 128
    tap_case all_to_all_within_1024_descriptors vmi_compat 32
fi
tap_done
