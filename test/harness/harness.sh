#!/bin/bash
# The harness must report failures, or no other test means anything.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

specimen=$TEST_BUILD_DIR/test/harness/specimen
run_test=$TEST_BUILD_DIR/run-test
unset TEST_CASE TEST_SEED TEST_TIMEOUT

c_failures_show_place_and_values() {
    run "$specimen"
    check_status 1
    check_contains "$stdout" $'ok 1 - passes\nnot ok 2 - wrong_number\nnot ok 3 - wrong_bytes'
    check_contains "$stdout" 'ok 4 - skips # SKIP no hardware'
    check_contains "$stdout" '1..6'
    check_matches "$stderr" 'specimen.c:[0-9]+: in wrong_number: .* 41 against 7'
    check_contains "$stderr" 'byte 2 of 3'
}

only_rank_zero_reports() {
    TEST_CASE=passes run "$run_test" -n 3 "$specimen"
    check_status 0
    check_matches "$stdout" $'^# TEST_SEED=[0-9]+, ranks: 3\nok 1 - passes\n1..1$'
}

a_failure_on_another_rank_fails_the_test() {
    TEST_CASE=fails_on_rank_one run "$run_test" -n 2 "$specimen"
    check_status 1
    check_matches "$stderr" 'rank 1: .*specimen.c:[0-9]+: in fails_on_rank_one'
}

seed_is_printed_and_decides_the_numbers() {
    export TEST_CASE=draws
    TEST_SEED=5 run "$specimen"
    check_contains "$stdout" TEST_SEED=5
    local first=$stderr
    TEST_SEED=5 run "$specimen"
    check_equal "$stderr" "$first"
    TEST_SEED=6 run "$specimen"
    check_lacks "$stderr" "$first"
}

shell_failures_end_the_case() {
    cat >inner.sh <<'END'
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
bad_command() { false; true; }
bad_check() { check_equal 1 2; true; }
tap_case bad_command
tap_case bad_check
tap_case skip not today
tap_done
END
    run "$run_test" inner.sh
    check_status 1
    [[ $stdout == $'not ok 1 - bad_command\nnot ok 2 - bad_check\nok 3 - skip not today # SKIP not today\n1..3' ]]
    check_contains "$stderr" "inner.sh:3: got '1', not '2'"
}

a_hang_is_cut_short() {
    run "$run_test" -t 0.1 sleep 100
    check_status 124
}

settings_of_the_user_are_removed() {
    COMMPARAMS_STRICT=1 run "$run_test" printenv COMMPARAMS_STRICT
    check_status 1
}

tap_case c_failures_show_place_and_values
tap_case only_rank_zero_reports
tap_case a_failure_on_another_rank_fails_the_test
tap_case seed_is_printed_and_decides_the_numbers
tap_case shell_failures_end_the_case
tap_case a_hang_is_cut_short
tap_case settings_of_the_user_are_removed
tap_done
