#!/bin/bash
# The conformance suite on each component. suite.sh says what a line means.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

# Rank 0 does without shm, as if it were on a host of its own.
rank_zero_apart() {
    local -a options=("${@:1:2}")
    [[ $3 != --keep-going ]] || options+=("$3")
    # shellcheck disable=SC2016 # Each rank's shell expands these.
    commparams_run "${options[@]}" sh -c '[ "$PMI_RANK" != 0 ] || export COMMPARAMS_SHM_ENABLE=false; exec "$@"' \
        sh "${@:${#options[@]}+1}"
}

conform shm shm COMMPARAMS_COMPONENTS=shm
conform shm_ring_only shm COMMPARAMS_COMPONENTS=shm COMMPARAMS_SHM_LANES_MAX=0 COMMPARAMS_SHM_CROSS_MEMORY=false
conform mocknet mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet"
conform mixed mocknet,shm COMMPARAMS_COMPONENTS=mocknet,shm "$with_mocknet" LAUNCHER=rank_zero_apart

tap_done
