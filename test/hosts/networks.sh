#!/bin/bash
# Jobs on two hosts, where neighbours use shm and the other pairs a real network component.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"
. "$TEST_SOURCE_DIR/test/hosts/rig.sh"

require hydra
declare -A route_of=([ucx]=ucx:tcp/eth0 [ofi]='ofi:on eth0')
declare -a networks=()
for network in ucx ofi; do
    [[ ! -e $TEST_LIBDIR/commparams/commparams_$network.so ]] || networks+=("$network")
done
((${#networks[@]})) || skip 'this build has neither UCX nor libfabric'
add_hosts 2

# Gives each host two ranks at least, so that every program meets both components. Scenes of failure keep their cast.
two_by_two() {
    if [[ $3 == --keep-going ]] || (($2 >= 4)); then hydra "$@"; else hydra -n 4 "${@:3}"; fi
}

peers_shows_who_reaches_whom() {
    run launch "$1" -n 4 commparams_info --peers
    check_status 0
    check_matches "$stdout" " 0 +self +$1\[1\] +shm\[2\] +$1\[1\]"$'\n'" +1 +$1\[1\] +self +$1\[1\] +shm\[2\]"
    check_matches "$stdout" "\[1\] $1 over tcp.*, score [0-9]+, for 8 ordered pairs"
    check_contains "$stdout" 'not shm over memfd: it reaches neighbours only, and the ranks are on different hosts'
    check_matches "$stdout" "not $1 over tcp.*, score [0-9]+: its score, [0-9]+, is below the 100 of shm"
    check_equal "$stderr" ''
}

large_job_is_folded() {
    run hydra -n 14 -ppn 7 commparams_info --peers --param "components=shm,$1"
    check_contains "$stdout" "  0-6 -> 0-6: shm[1]
  0-6 -> 7-13: $1[2]
  7-13 -> 7-13: shm[1]
  7-13 -> 0-6: $1[2]"
}

shm_alone_is_an_error() {
    run hydra -n 2 commparams_info --peers --param components=shm
    check test "$status" != 0
    check_contains "$stderr" 'no component joins ranks 0 and 1. Rank 0 offers shm. Rank 1 offers shm.'
}

# Like containers on one machine, which have its name but networks of their own.
falling_to_a_network_on_one_host_warns_once() {
    run hydra -n 4 unshare --uts sh -c 'hostname shared && exec commparams_info --peers'
    check_status 0
    check_equal "$(grep -c warning <<<"$stderr")" 1
    check_matches "$stderr" 'ranks 0 and 1 are on one host but use (ucx|ofi|vmi_compat), which is slower than shm'
}

for network in "${networks[@]}"; do
    environment=("$network" "${route_of[$network]},shm" "COMMPARAMS_COMPONENTS=shm,$network" LAUNCHER=two_by_two)
    if [[ $network == "${networks[0]}" ]]; then
        conform "${environment[@]}"
    else
        define "${environment[@]}"
        for program in sizes order collectives; do tap_case passes "$network" $program 4; done
        tap_case survives "$network" sleeping 4
        tap_case passes "$network" windows 4
    fi
    tap_case wordcount_agrees_with_one_rank launch "$network"
    tap_case peers_shows_who_reaches_whom "$network"
done
tap_case large_job_is_folded "${networks[0]}"
tap_case shm_alone_is_an_error
tap_case falling_to_a_network_on_one_host_warns_once
tap_done
