#!/bin/bash
# Who reaches whom over what, among real processes with mock components.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/plugin/mocks.sh"

use_usual_mocks
export COMMPARAMS_COMPONENTS=near,fast,slow
reporter=$TEST_BUILD_DIR/test/select/reporter

# check_pair A B COMPONENT
check_pair() {
    check_contains "$stdout" "$1>$2 uses $3,"
    check_contains "$stdout" "$2>$1 uses $3,"
}

# report_through COMMAND... -- [SETTING]...: each rank runs under one COMMAND, a text of words.
report_through() {
    local -a wrappers=()
    while [[ $1 != -- ]]; do
        wrappers+=("$1")
        shift
    done
    printf '%s\n' "${wrappers[@]}" >wrappers
    # shellcheck disable=SC2016 # The rank's shell expands it.
    run commparams_run -n ${#wrappers[@]} bash -c 'mapfile -t wrappers <wrappers; exec ${wrappers[PMI_RANK]} "$@"' \
        rank "$reporter" "${@:2}"
    check_status 0
}

need_namespaces() {
    unshare --net --uts true || skip 'cannot make namespaces'
    # shellcheck disable=SC2016 # The script's own arguments.
    printf '%s\n' 'hostname "$1" && shift && exec "$@"' >rename
}

one_rank_opens_nothing() {
    report 1 all:log_level=info
    check_contains "$stdout" '0>0 uses self'
    check_equal "$stderr" ''
}

job_that_fits_on_one_host_opens_nothing_else() {
    report "$1" all:log_level=info
    check_count "$stdout" 'uses near, score 100' $(($1 * ($1 - 1)))
    check_contains "$stdout" '0>1 not fast: not opened, as its best possible score, 80, is below the 100 of near'
    check_count "$stderr" "near opens among $(seq -s ' ' 0 $(($1 - 1))); loopback only" $((2 * $1))
    check_count "$stderr" 'near closes' $((2 * $1))
    check_lacks "$stderr" fast
    check_lacks "$stderr" slow
    # One name for each of the two devices.
    check_equal "$(grep -o 'id .*' <<<"$stderr" | sort -u | wc -l)" 2
}

different_sets_and_opposed_priorities_agree() {
    report 3 0:components=near,fast 1:components=near,fast,slow 2:components=fast,slow \
        0:fast_priority=500 0:near_priority=60 1:fast_priority=50 1:slow_priority=300 2:slow_priority=70 2:fast_priority=200
    check_pair 0 1 near
    check_pair 0 2 fast
    check_pair 1 2 slow
    check_contains "$stdout" '1>2 uses slow, score 70'
    check_contains "$stdout" '1>0 not fast: its score, 50, is below the 60 of near'
    check_contains "$stdout" '2>0 not slow: rank 0 does not offer it: left out by'
    check_lacks "$stderr" warning
}

ties_go_by_name() {
    report 2 all:components=slow,fast all:fast_priority=40
    check_pair 0 1 fast
    check_contains "$stdout" '40, ties with that of fast'
}

what_is_really_there_decides_and_the_loser_closes() {
    report 2 all:components=fast,slow 1:fast_score=10 all:log_level=info
    check_pair 0 1 slow
    check_contains "$stdout" '0>1 not fast: its score, 10, is below the 40 of slow'
    check_lacks "$stdout" 'keeps fast'
    check_count "$stderr" 'fast closes' 4
}

device_settings_override_the_jobs() {
    report 3 device:2:near_enable=false device:1:fast_priority=1
    check_pair 0 1 near
    check_pair 0 2 fast
    check_pair 1 2 slow
    check_lacks "$stderr" warning
    report 2 all:near_enable=false device:all:near_enable=true
    check_pair 0 1 near
    report 2 all:near_enable=false 1:near_score=high device:all:near_enable=true
    check_count "$(grep 'fails on the device' <<<"$stdout")" near_score 2
}

lone_neighbour_is_not_opened() {
    report 2 1:near_enable=false all:log_level=info
    check_pair 0 1 fast
    check_lacks "$stderr" 'near opens'
}

falling_to_a_network_warns_once() {
    report 5 3:near_result=4 4:near_fabric=apart
    check_pair 0 1 near
    check_pair 0 3 fast
    check_pair 2 4 fast
    check_count "$stderr" warning 1
    check_contains "$stderr" 'ranks 0 and 3 are on one host but use fast, which is slower than near: rank 3 could not open it: told to fail'
    report 2 all:fast_priority=200
    check_pair 0 1 fast
    check_lacks "$stderr" warning
}

no_common_component_lists_both_offers() {
    report 3 0:components=near,fast 1:components=near,fast 2:components=slow all:log_level=info
    check_count "$stdout" 'no component joins ranks 0 and 2. Rank 0 offers fast, near. Rank 2 offers slow.' 3
    check_lacks "$stderr" opens
    report 2 all:components=fast 1:fast_fabric=other
    check_count "$stdout" 'fast: rank 0 is on the fabric "net", and rank 1 on "other"' 2
}

backend_that_does_not_load_is_fatal_only_if_named() {
    build_mock . fast -DTHIN -DMAX_SCORE=80
    unset COMMPARAMS_COMPONENTS
    local -a common=("2:component_path=$PWD:$COMMPARAMS_COMPONENT_PATH" all:log_level=info)
    report 3 "${common[@]}" 'all:components=^near,shm,ucx,ofi,vmi_compat'
    check_pair 0 1 fast
    check_pair 0 2 slow
    check_contains "$stdout" "0>2 not fast: rank 2 could not open it: $PWD/backends/commparams_fast.so"
    check_count "$stderr" 'fast opens among 0 1;' 4
    report 3 "${common[@]}" all:components=fast,slow
    check_count "$stdout" "cannot open the component fast: $PWD/backends/commparams_fast.so" 3
}

one_ranks_error_fails_all() {
    local last=$(($1 - 1))
    report "$1" "$last:eager_max=lots"
    check_count "$stdout" 'fails in init, invalid parameter' "$1"
    check_count "$stdout" lots "$1"
    check_count "$stdout" ": rank $last: " "$last"
    report "$1" "device:$last:eager_max=lots"
    check_count "$(grep 'fails on the device, invalid parameter' <<<"$stdout")" lots "$1"
    report "$1" 1:near_result=2
    check_count "$stdout" 'cannot open the component near: told to fail' "$1"
}

wire_values_must_agree() {
    report 5 3:barrier_radix=3
    check_count "$(grep 'fails in init' <<<"$stdout")" barrier_radix 5
    report 2 device:1:near_format=2
    check_count "$(grep 'fails on the device' <<<"$stdout")" near_format 2
    # Rank 0 agrees with both of the others, as it lacks the component.
    report 3 0:components=near 1:slow_format=2
    check_count "$(grep 'fails in init' <<<"$stdout")" slow_format 3
    report 3 0:components=near 1:slow_format=2 2:slow_format=2
    check_pair 1 2 near
}

each_warning_is_printed_once() {
    report "$1" all:common_typo=1 1:rare_typo=1 2:rare_typo=1 device:all:device_typo=1 0:log_level=error
    check_count "$stderr" common_typo 1
    check_count "$stderr" rare_typo 1
    check_count "$stderr" device_typo 1
    check_count "$stderr" warning 3
}

too_many_components_are_refused() {
    local name
    for name in a b c d e f g h i; do build_mock . "$name"; done
    report 2 "all:component_path=$PWD" all:components=a,b,c,d,e,f,g,h 1:components=a,b,c,d,e,f,g,h,i
    check_count "$stdout" 'at most 8 components' 2
}

addresses_of_any_size_arrive() {
    local size
    for size in 0 1 460 4096; do
        report 5 4:near_enable=false "all:near_address_size=$size" "all:fast_address_size=$size"
        check_count "$stdout" uses 25
        check_lacks "$stdout" fails
    done
}

hosts_use_a_network_between_them() {
    need_namespaces
    report_through env 'unshare --net --uts sh rename far' env -- all:log_level=info
    check_pair 0 2 near
    check_pair 0 1 fast
    check_contains "$stdout" '0>1 not near: it reaches neighbours only, and the ranks are on different hosts'
    check_count "$stderr" 'near opens' 4
    check_count "$stderr" 'fast opens among 0 2; loopback and beyond' 4
    check_count "$stderr" 'fast opens among 1; loopback and beyond' 2
    check_lacks "$stderr" warning
    report_through env 'unshare --net' --
    check_pair 0 1 fast
    check_count "$stderr" 'the ranks are in different network namespaces' 1
}

# crowding EXPECTED PROCESSORS...: one word for each rank.
crowding() {
    { taskset -c 0 true && taskset -c 1 true; } || skip 'processors 0 and 1 are not available'
    local -a wrappers=("${@:2}")
    report_through "${wrappers[@]/#/taskset -c }" --
    check_equal "$(sed -n 's/^\([0-9]\) of . is /\1 /p' <<<"$stdout" | sort | sed 's/^. //; s/at //' | paste -sd,)" "$1"
}

crowding_counts_across_network_namespaces() {
    need_namespaces
    crowding crowded,crowded 0 '0 unshare --net --uts sh rename far'
    crowding ease,ease 0 '1 unshare --net'
}

tap_case one_rank_opens_nothing
tap_case job_that_fits_on_one_host_opens_nothing_else 2
tap_case job_that_fits_on_one_host_opens_nothing_else 9
tap_case different_sets_and_opposed_priorities_agree
tap_case ties_go_by_name
tap_case what_is_really_there_decides_and_the_loser_closes
tap_case device_settings_override_the_jobs
tap_case lone_neighbour_is_not_opened
tap_case falling_to_a_network_warns_once
tap_case no_common_component_lists_both_offers
tap_case backend_that_does_not_load_is_fatal_only_if_named
tap_case one_ranks_error_fails_all 2
tap_case one_ranks_error_fails_all 6
tap_case wire_values_must_agree
tap_case each_warning_is_printed_once 3
tap_case each_warning_is_printed_once 6
tap_case too_many_components_are_refused
tap_case addresses_of_any_size_arrive
tap_case hosts_use_a_network_between_them
tap_case crowding ease,ease 0 1
tap_case crowding ease,ease 0,1 0,1
tap_case crowding ease,ease 0 0,1
tap_case crowding crowded,crowded 1 1
tap_case crowding crowded,crowded,crowded 0,1 0,1 0,1
tap_case crowding crowded,crowded,crowded 0 0,1 1
tap_case crowding crowded,crowded,ease 0 0 1
tap_case crowding_counts_across_network_namespaces
tap_done
