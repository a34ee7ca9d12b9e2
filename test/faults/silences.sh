#!/bin/bash
# A host that falls silent is given up after peer_timeout, and a rank that merely stands still is not. Each network
# component runs on three hosts. The short form lowers the timeouts, and the long one keeps the defaults.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/faults/common.sh"
. "$TEST_SOURCE_DIR/test/hosts/rig.sh"

[[ -n ${TEST_THOROUGH:-} ]] || export COMMPARAMS_PEER_TIMEOUT=2s
declare -a scenes=(in_mid_transfer)
[[ $TEST_CC == *-fsanitize* ]] || scenes+=(stalled)
[[ -z ${TEST_THOROUGH:-} ]] || scenes+=(while_stalled)
declare -ra networks=("${components[@]:1}")
add_hosts $((2 + ${#networks[@]} * ${#scenes[@]}))

# A LAUNCHER, whose own connections are no network's. Rank 2 is on $last_host.
on_three_hosts() {
    # shellcheck disable=SC2016 # Each rank's shell expands these.
    commparams_run "${@:1:2}" bash -c 'hosts=(host1 host2 "$1"); exec "$0" "${hosts[PMI_RANK]}" "exec ${*:2}"' \
        "$RIG_FOLDER/rsh" "${last_host:?}" "${@:3}"
}

only_silent_hosts_are_given_up() {
    local network scene
    local -i taken=2
    for scene in "${scenes[@]}"; do
        [[ $scene != stalled ]] || together is_passed shm stalled
        for network in "${networks[@]}"; do
            LAUNCHER=on_three_hosts last_host=${hosts[taken++]} together is_passed "$network" "$scene" eth0
        done
    done
    all_pass
}

an_absent_rank_is_a_timed_error() {
    local component
    [[ -n ${TEST_THOROUGH:-} ]] || export COMMPARAMS_BOOTSTRAP_TIMEOUT=3s
    for component in "${components[@]}"; do
        together is_passed "$component" never_starts
        together is_passed "$component" never_opens
    done
    all_pass
}

a_short_peer_timeout_fails_no_opening() {
    define ofi_shm ofi:shm COMMPARAMS_COMPONENTS=ofi COMMPARAMS_OFI_PROVIDER=shm
    together is_passed_by_all shm 2 latecomer
    [[ ${components[*]} != *ofi* ]] || together is_passed_by_all ofi_shm 2 latecomer
    all_pass
}

tap_case a_short_peer_timeout_fails_no_opening
tap_case an_absent_rank_is_a_timed_error
tap_case only_silent_hosts_are_given_up
tap_done
