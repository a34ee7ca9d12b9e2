#!/bin/bash
# Checks the models beside this file with spin, over all their states. Then breaks each protocol in one place at a time,
# and expects the check to fail.
# test-timeout: 400
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

command -v spin >/dev/null || skip "spin is not installed"
[[ $TEST_CC != *-fsanitize* ]] || skip "the models do not depend on the build"

# search OPTIMIZATION MODEL [MACRO...]
search() {
    local -a macros=("${@:3}")
    cp "$TEST_SOURCE_DIR/test/models/$2.pml" .
    spin -a "${macros[@]/#/-D}" "$2.pml"
    "${TEST_CC%% -*}" "$1" -w -DSAFETY -DNOFAIR -DMEMLIM=6000 -o pan pan.c
    run ./pan -n -m10000 "-w$([[ $1 == -O0 ]] && echo 20 || echo 24)"
    check_status 0
    check_lacks "$stdout" 'max search depth too small'
}

# holds MODEL [MACRO...]
holds() {
    search -O1 "$@"
    check_contains "$stdout" 'errors: 0'
    check_lacks "$stdout" 'Search not completed'
    grep 'states, stored' <<<"$stdout"
}

# breaks MODEL SYMPTOM MACRO...
breaks() {
    search -O0 "$1" "${@:3}"
    check_contains "$stdout" "pan:1: $2"
}

declare -r wrong='assertion violated' stuck='invalid end state'

# With these, a producer is lapped, and the lap numbers wrap.
declare -ra lapping=(FRAMES=3 FRAMES_OF_FIRST=1) wrapping=(PRODUCERS=1 FRAMES=8 LAPS=4)

tap_case holds ring "${lapping[@]}"
tap_case holds ring "${wrapping[@]}"
tap_case breaks ring "$wrong" STORE_WITHOUT_COMPARING
tap_case breaks ring "$wrong" FOLLOW_A_LAPPED_HINT "${lapping[@]}"
tap_case breaks ring "$wrong" LEAVE_INNER_WORDS "${wrapping[@]}"

tap_case holds sleep
tap_case holds sleep FAULTS
tap_case breaks sleep "$stuck" NO_FIRST_SLEEP
tap_case breaks sleep "$stuck" READ_THE_CLOCK_FIRST

tap_case holds threads
tap_case breaks threads "$wrong" A_DOORBELL_IS_NO_WORK

if [[ -n ${TEST_THOROUGH:-} ]]; then
    tap_case holds ring
    for mutation in FORGET_THE_LAST_SLOTS PUBLISH_BEFORE_FILLING WAIT_FOR_THE_DEAD PASS_THE_LIVING; do
        tap_case breaks ring "$wrong" $mutation
    done
    for mutation in NO_LAST_LOOK DRAIN_AFTER_LOOKING CLEAR_THE_REQUEST_LAST; do
        tap_case breaks sleep "$stuck" $mutation
    done
    tap_case breaks sleep "$stuck" FAULTS NO_HEALTH_CHECK
    for mutation in IGNORE_THE_EPOCH NO_LAST_LOOK LEAVE_WITHOUT_ROUSING; do
        tap_case breaks threads "$wrong" $mutation
    done
fi
tap_done
