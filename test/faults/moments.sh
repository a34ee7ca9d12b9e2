#!/bin/bash
# One of three ranks is killed while the job starts, connects or closes, on each component with default settings.
# The long form tries every moment with the first and the last rank as the victim, and the short one draws some.
# test-timeout: 1800
. "$TEST_SOURCE_DIR/test/faults/common.sh"

declare -ra stages=(init open calling called crossing barrier second_open close)
declare -ri beyond_the_last=1000000

# every_moment COMPONENT STAGE VICTIM
every_moment() {
    is_survived "$1" moments "$3" "$2" "$beyond_the_last"
    local -ri count=$(sed -n 's/^moments: //p' <<<"$stdout")
    local -i moment
    for ((moment = 0; moment < count; moment++)); do
        together is_survived "$1" moments "$3" "$2" "$moment"
        ((${#started[@]} < 4)) || all_pass
    done
    all_pass
}

# some_moments COMPONENT: one in each stage. Most stages have about as many as `span`.
some_moments() {
    local -ri span=24
    local stage
    RANDOM=$((${TEST_SEED:-1} + ${#1}))
    for stage in "${stages[@]}"; do
        together is_survived "$1" moments $((RANDOM % 3)) "$stage" $((RANDOM % (span / 2) + RANDOM % (span / 2)))
    done
    all_pass
}

# The first moments of shm's hand-over, at which the leader, or a follower, has yet to show itself.
the_hand_over_of_shm_is_not_waited_for() {
    local -i moment
    for moment in {8..12}; do
        together is_survived shm moments 0 open "$moment"
        together is_survived shm moments 2 open "$moment"
    done
    all_pass
}

a_barrier_that_one_rank_passes_strands_nobody() {
    local -i moment
    for moment in 1 2; do together is_survived vmi_compat moments 2 barrier "$moment"; done
    all_pass
}

# UCX would be left with its own reply queued, and abort.
ucx_outlives_a_caller() {
    local -i moment
    for moment in {13..18}; do together is_survived ucx moments 2 calling "$moment"; done
    all_pass
}

for component in "${components[@]}"; do
    tap_case is_survived "$component" moments 2 accepted 0
    if [[ -z ${TEST_THOROUGH:-} ]]; then
        tap_case some_moments "$component"
        continue
    fi
    for stage in "${stages[@]}"; do
        tap_case every_moment "$component" "$stage" 0
        tap_case every_moment "$component" "$stage" 2
    done
done
tap_case a_barrier_that_one_rank_passes_strands_nobody
tap_case the_hand_over_of_shm_is_not_waited_for
[[ ${components[*]} != *ucx* ]] || tap_case ucx_outlives_a_caller
tap_done
