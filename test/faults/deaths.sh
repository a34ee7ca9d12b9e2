#!/bin/bash
# One of three ranks is killed in the middle of things, on each component with default settings.
# test-timeout: 1200
. "$TEST_SOURCE_DIR/test/faults/common.sh"

declare -ri first_seed=${TEST_SEED:-1} rounds=${TEST_THOROUGH:+20}

# streams_end COMPONENT KIND...: the seed sets the victim and the moment of its death.
streams_end() {
    local kind
    local -i round seed
    for ((round = 0; round == 0 || round < rounds; round++)); do
        for kind in "${@:2}"; do
            seed=$((first_seed + 100 * round + ${#started[@]}))
            TEST_SEED=$seed together is_survived "$1" streams "$kind" $((seed % 3))
        done
        all_pass
    done
}

define staging shm COMMPARAMS_COMPONENTS=shm COMMPARAMS_SHM_STAGING=always
define passive mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet" COMMPARAMS_MOCKNET_PASSIVE=true

for component in "${components[@]}"; do
    tap_case streams_end "$component" eager rendezvous get put barrier lock
    [[ $component != ucx && $component != ofi ]] || tap_case streams_end "$component" window_get window_put
    tap_case is_survived "$component" remains forked_child
done
tap_case streams_end passive native_get native_put
# Three in a row have each rank for a victim. Rank 0 owns the board.
tap_case streams_end shm board board board new_board new_board new_board
tap_case streams_end shm staged mapped
tap_case streams_end staging staged
for scene in half_written_slot unwanted_payload unserved_put_of_a_{writer,reader} lock_of_a_rank_given_up; do
    tap_case is_survived shm remains "$scene"
done
tap_done
