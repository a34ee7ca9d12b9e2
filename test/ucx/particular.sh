#!/bin/bash
# What is particular to ucx: its manners, its parameters, its window table and its view of a peer's health.
# test-timeout: 300
. "$TEST_SOURCE_DIR/test/ucx/common.sh"

declare -r guest=$TEST_BUILD_DIR/test/ucx/guest peers=$TEST_BUILD_DIR/test/ucx/peers
export COMMPARAMS_COMPONENTS=ucx

# isolated COMMAND...: in a network of its own, with an interface besides loopback that leads nowhere.
# UCX finds interfaces in /sys, which shows the network of whoever mounted it.
isolated() {
    unshare --map-root-user --net --mount sh -ec 'mount -t sysfs sysfs /sys; ip link set lo up
        ip link add near type veth peer name far
        ip address add 10.9.0.1/24 dev near; ip link set near up; ip link set far up; exec "$@"' sh "$@"
}

require_isolation() {
    isolated true || skip "a network namespace with a veth pair cannot be made"
}

# visit [VARIABLE=VALUE...]
visit() {
    run env UCX_TLS=tcp "$@" commparams_run -n 2 "$guest"
}

the_process_is_left_as_it_was() {
    visit UCX_LOG_LEVEL=info
    check_status 0
    check_matches "$stdout" '^ucx 30 mapped \[tcp/lo, UCX [0-9.]+\]$'
    check_contains "$stderr" 'UCX  INFO'
}

a_job_that_fits_on_shm_never_maps_ucx() {
    visit COMMPARAMS_COMPONENTS=shm,ucx
    check_matches "$stdout" '^shm [0-9]+ unmapped'
}

# a_job_on_one_host_keeps_to_loopback VARIABLE=VALUE
a_job_on_one_host_keeps_to_loopback() {
    require_isolation
    run isolated env "$1" commparams_run -n 2 "$guest"
    check_status 0
    check_contains "$stdout" '[tcp/lo, UCX'
}

# ucx_refuses_a_bad_value PARAMETER VARIABLE GOOD BAD: UCX's own complaint shows that the value reached it.
ucx_refuses_a_bad_value() {
    local setting
    for setting in "COMMPARAMS_UCX_$1" "COMMPARAMS_$1" "$2"; do
        visit "$setting=$4"
        check_status 1
        check_matches "$stderr" "UCX  (ERROR|WARN) [^
]*$4"
    done
    visit "$2=$4" "COMMPARAMS_UCX_$1=$3"
    check_status 0
}

# Without InfiniBand, UCX can only say that it was given the variable.
ib_seg_size_is_passed_on() {
    local setting
    for setting in COMMPARAMS_UCX_IB_SEG_SIZE COMMPARAMS_IB_SEG_SIZE UCX_IB_SEG_SIZE; do
        visit UCX_WARN_UNUSED_ENV_VARS=y UCX_LOG_LEVEL=info COMMPARAMS_LOG_LEVEL=debug "$setting=12K"
        check_status 0
        check_contains "$stderr" 'UCX is given UCX_IB_SEG_SIZE=12K'
        check_contains "$(grep 'UCX  [IW]' <<<"$stderr")" UCX_IB_SEG_SIZE
    done
    visit UCX_WARN_UNUSED_ENV_VARS=y UCX_LOG_LEVEL=info
    check_lacks "$stderr" UCX_IB_SEG_SIZE
}

# One that comes for a closed endpoint makes UCX 1.13 call a rank that may have gone, and abort.
tcp_has_no_keepalives_unless_asked() {
    visit UCX_LOG_LEVEL=info
    check_contains "$stderr" UCX_KEEPALIVE_INTERVAL=inf
    visit UCX_LOG_LEVEL=info UCX_KEEPALIVE_INTERVAL=7s
    check_contains "$stderr" UCX_KEEPALIVE_INTERVAL=7s
}

shared_memory_alone_is_refused_with_the_reason() {
    visit UCX_TLS=posix,self
    check_status 1
    check_contains "$stderr" 'UCX has no network transport'
}

net_parameters_have_their_effect() {
    launch ucx -n 2 "$TEST_BUILD_DIR/test/ucx/limits"
}

window_table() {
    "$programs/window_table" ucx ucx_tls_host=tcp "$@"
}

define ucx_small ucx:tcp/lo COMMPARAMS_UCX_TLS_HOST=tcp COMMPARAMS_NET_MAX_RECVS=1 COMMPARAMS_NET_MAX_CQES=4 \
    UCX_TCP_TX_SEG_SIZE=2K UCX_TCP_RX_SEG_SIZE=4K
define ucx_without_put ucx:tcp/lo COMMPARAMS_UCX_TLS_HOST=tcp UCX_TCP_PUT_ENABLE=n

# plays SCENE SURVIVORS [RANKS]
plays() {
    run launch ucx -n "${3:-2}" --keep-going "$peers" "$1"
    check_equal "$(grep -c passed <<<"$stdout")" "$2"
    check_lacks "$stderr" Sanitizer
}

wordcount_agrees_with_itself_on_one_rank() {
    local -r wordcount=$TEST_LIBEXECDIR/commparams/wordcount
    local -ra texts=("$TEST_SOURCE_DIR"/framework/*/*.c)
    "$wordcount" "${texts[@]}" | sort >expected
    launch ucx -n 4 "$wordcount" "${texts[@]}" | sort >counted
    check test -s expected
    check cmp counted expected
}

tap_case the_process_is_left_as_it_was
tap_case a_job_that_fits_on_shm_never_maps_ucx
tap_case a_job_on_one_host_keeps_to_loopback UCX_TLS=tcp
tap_case a_job_on_one_host_keeps_to_loopback UCX_NET_DEVICES=near
tap_case ucx_refuses_a_bad_value TLS_HOST UCX_TLS tcp pigeon
tap_case ucx_refuses_a_bad_value HOST_NICS UCX_NET_DEVICES lo absent0
tap_case ucx_refuses_a_bad_value ZCOPY_THRESH_HOST UCX_ZCOPY_THRESH 4K plenty
tap_case ib_seg_size_is_passed_on
tap_case tcp_has_no_keepalives_unless_asked
tap_case shared_memory_alone_is_refused_with_the_reason
tap_case net_parameters_have_their_effect
tap_case window_table
tap_case window_table net_max_cqes=4
tap_case passes ucx_small sizes 2
tap_case passes ucx_small order 3
tap_case passes ucx_without_put sizes 2
tap_case accesses_past_4_gib ucx 2
tap_case plays sender_killed 1
tap_case plays receiver_killed 1
tap_case plays killed_in_a_flood 5 6
tap_case wordcount_agrees_with_itself_on_one_rank
tap_done
