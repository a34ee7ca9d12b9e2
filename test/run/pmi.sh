#!/bin/bash
# commparams_run: the PMI-1 server.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

client=(bash "$TEST_SOURCE_DIR/test/run/pmi_client.sh")

answers_as_hydra_does() {
    command -v mpiexec.mpich >/dev/null || skip "needs MPICH's mpiexec"
    mpiexec.mpich -launcher fork -iface lo -n 2 "${client[@]}" transcript >hydra </dev/null
    commparams_run -n 2 "${client[@]}" transcript >ours
    check_equal "$(wc -l <ours)" 9
    check diff hydra ours
}

# exchanges RANKS ROUNDS
exchanges() {
    ulimit -n 1024
    run commparams_run -n "$1" "${client[@]}" exchange "$2"
    check_status 0
    check_equal "$(grep -c finished <<<"$stdout")" "$1"
}

what_exceeds_a_limit_is_refused_and_not_cut() {
    check commparams_run -n 1 "${client[@]}" limits
}

lines_may_arrive_in_any_pieces() {
    run commparams_run -n 1 "${client[@]}" split_and_joined_lines
    check_equal "$stdout" $'cmd=appnum appnum=0\ncmd=universe_size size=1'
}

# barrier_fails_after HOW DELAY
barrier_fails_after() {
    run commparams_run -n 3 --keep-going "${client[@]}" desert "$@"
    check_equal "$(uniq -c <<<"$stdout" | xargs)" '4 cmd=barrier_out rc=-1 msg=rank_1_has_left_the_job'
}

a_crash_is_blamed_and_not_those_who_waited() {
    run commparams_run -n 3 "${client[@]}" desert crash 0.1
    check_status 137
    check_matches "$stderr" '^commparams_run: rank 1 [^:]*$'
    check_equal "$stdout" ''
}

# abort_gives CODE STATUS
abort_gives() {
    run commparams_run -n 3 --keep-going "${client[@]}" abort "$1"
    check_status "$2"
    check_contains "$stderr" "rank 1 aborted the job with status $2"
}

# violation_ends_the_job HOW MESSAGE
violation_ends_the_job() {
    run commparams_run -n 2 "${client[@]}" misbehave "$1"
    check_status 1
    check_contains "$stderr" "rank 0 broke the PMI-1 protocol: it $2"
}

tap_case answers_as_hydra_does
tap_case exchanges 1 3
tap_case exchanges 3 1000
tap_case exchanges 128 5
tap_case what_exceeds_a_limit_is_refused_and_not_cut
tap_case lines_may_arrive_in_any_pieces
for how in exit crash finalize close; do
    tap_case barrier_fails_after "$how" 0
    tap_case barrier_fails_after "$how" 0.1
done
tap_case a_crash_is_blamed_and_not_those_who_waited
tap_case abort_gives 7 7
tap_case abort_gives 256 1
tap_case violation_ends_the_job unknown "sent the unsupported request 'cmd=spawn?'"
tap_case violation_ends_the_job long 'sent a line that is too long'
tap_case violation_ends_the_job twice 'entered a barrier that it was already in'
tap_case violation_ends_the_job deaf 'does not read its replies'
tap_done
