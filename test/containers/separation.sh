#!/bin/bash
# Jobs keep apart from each other and from other users. ../vmi_compat/connections.c has strangers at that one's port.
# shellcheck disable=SC2016 # The ranks' shells expand what is in single quotes.
. "$TEST_SOURCE_DIR/test/containers/common.sh"

! is_sanitized || skip 'a sanitizer adds nothing to this'

has_lines() {
    (($(grep -c "$1" "$2" || true) == $3))
}

# two_jobs_at_once COMPONENT: their processes have the same ids, and a message of the other job's fails a check.
two_jobs_at_once() {
    use "$1"
    local -a jobs
    local salt
    for salt in 1 2; do
        : >"said$salt"
        WORKLOAD_SALT=$salt unshare --pid --fork --mount-proc commparams_run -n 2 --no-bind "$programs/tenant" \
            open talk=1 say=talking await=both talk=10 window=1 close >>"said$salt" &
        jobs+=($!)
    done
    eventually has_lines talking said1 2
    eventually has_lines talking said2 2
    : >both
    wait "${jobs[0]}"
    wait "${jobs[1]}"
}

outsider_gets_nothing() {
    local -r said=$PWD/said over=$PWD/over
    admit_other_users
    use default
    : >"$said"
    commparams_run -n 2 "$programs/tenant" open window=1 report "await=$over" talk=1 close >>"$said" &
    eventually has_lines 'is process' "$said" 2
    local -a pids sockets
    mapfile -t pids < <(awk '/is process/ { print $4 }' "$said")
    mapfile -t sockets < <(ss --unix --all --processes | grep -E "pid=(${pids[0]}|${pids[1]})," | grep -o '@commparams[^ ]*')
    run "${as_nobody[@]}" "$programs/outsider" "${pids[@]}" "${sockets[@]}"
    : >"$over"
    wait $!
    check_status 0
    check_equal "$(grep -c 'tried process' <<<"$stdout")" 2
    check_equal "$(grep -c 'tried socket' <<<"$stdout")" 2
}

# with_stranger RANK: that rank of three belongs to another user, and knows the job's secret.
with_stranger() {
    run commparams_run -n 3 bash -c '((PMI_RANK == $0)) || shift '${#as_nobody[@]}'; exec "$@"' "$1" "${as_nobody[@]}" \
        "$programs/tenant" open talk=1 window=1 report close
}

rank_of_another_user_is_refused_the_segment() {
    admit_other_users
    with_stranger 2
    check_status 0
    check_contains "$stdout" '0>1 uses shm'
    check_contains "$stdout" '0>2 uses vmi_compat'
    check_matches "$stdout" '0>2 rejects shm: rank 2 could not open it: [^>]*it belongs to another user'
    check_matches "$stderr" 'ranks 0 and 2 are on one host but use vmi_compat, .*another user'

    COMMPARAMS_COMPONENTS=shm with_stranger 2
    check_matches "$stdout$stderr" 'no component joins ranks 0 and 2.*another user'
}

segment_of_another_user_is_not_joined() {
    admit_other_users
    with_stranger 0
    check_status 0
    check_lacks "$stdout" 'uses shm'
    check_contains "$stderr" 'another user'
}

for component in "${components[@]}"; do tap_case two_jobs_at_once "$component"; done
tap_case outsider_gets_nothing
tap_case rank_of_another_user_is_refused_the_segment
tap_case segment_of_another_user_is_not_joined
tap_done
