#!/bin/bash
# commparams_run: which cores each rank gets.
# shellcheck disable=SC2016 # Quoted variables are for the ranks to expand.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

allowed=(awk '/^Cpus_allowed_list/ { print ENVIRON["PMI_RANK"], $2 }' /proc/self/status)

# affinities COMMAND...: the processors that each rank really has, a line for each, by rank.
affinities() {
    "$@" "${allowed[@]}" | sort -n | cut -d' ' -f2
}

# divides TOPOLOGY RANKS EXPECTED
divides() {
    HWLOC_SYNTHETIC=$1 run commparams_run -n "$2" --show-binding true
    check_status 0
    check_equal "$(awk '{ print $NF }' <<<"$stderr" | xargs)" "$3"
}

ranks_really_run_where_the_plan_says() {
    run commparams_run -n 2 --show-binding true
    [[ $stderr != *outnumber* ]] || skip 'needs two cores'
    affinities commparams_run -n 2 >seen
    check_equal "$(<seen)" "$(awk '{ print $NF }' <<<"$stderr")"
    check_equal "$(sort -u seen | wc -l)" 2
}

# stays_unbound OPTION...
stays_unbound() {
    check_equal "$(affinities commparams_run "$@" | sort -u)" "$(affinities env)"
}

ranks_stay_within_the_launchers_affinity() {
    local last
    last=$(affinities env | grep -oE '[0-9]+$')
    check_equal "$(affinities taskset -c "$last" commparams_run -n 2 | xargs)" "$last $last"
}

hwloc_loads_no_plugin() {
    run commparams_run -n 2 sh -c 'cat /proc/$PPID/maps'
    check_contains "$stdout" libhwloc
    check_lacks "$stdout" /hwloc_
    HWLOC_PLUGINS_VERBOSE=1 run commparams_run -n 2 true
    check_lacks "$stderr" 'Plugin descriptor'
}

tap_case divides 'package:1 core:4 pu:1' 4 '0 1 2 3'
tap_case divides 'package:1 core:2 pu:2' 2 '0-1 2-3'
tap_case divides 'package:2 core:4 pu:2' 2 '0-7 8-15'
tap_case divides 'package:2 core:3 pu:1' 4 '0 1 3 4'
tap_case divides 'package:1 core:7 pu:1' 3 '0-1 2-3 4-5'
tap_case divides 'package:1 core:2 pu:2(indexes=0,2,1,3)' 2 '0,2 1,3'
tap_case ranks_really_run_where_the_plan_says
tap_case stays_unbound -n 1
tap_case stays_unbound -n 2 --no-bind
tap_case stays_unbound -n $(($(nproc) + 1))
tap_case ranks_stay_within_the_launchers_affinity
tap_case hwloc_loads_no_plugin
tap_done
