# shellcheck shell=bash
# Builds mock components for the tests of plugins, bootstrap and selection. Source it after the harness.

# compile OUTPUT ARGUMENT...: a shared object. It is not instrumented, which would only take time.
compile() {
    local -a compiler
    read -ra compiler <<<"${TEST_CC%% -*}"
    mkdir -p "$(dirname "$1")"
    "${compiler[@]}" -shared -fPIC -D_GNU_SOURCE -I"$TEST_SOURCE_DIR/framework/include" -o "$@"
}

# build_mock FOLDER NAME [ARGUMENT...]
build_mock() {
    compile "$1/commparams_$2.so" "-DNAME=\"$2\"" "$TEST_SOURCE_DIR/test/plugin/mock.c" "${@:3}"
}

# build_mock_with_backend FOLDER NAME [ARGUMENT...]
build_mock_with_backend() {
    build_mock "$@" -DTHIN
    build_mock "$1/backends" "${@:2}" -DBACKEND
}

# `near` stands for shared memory, and `fast` and `slow` for networks. They are used through COMMPARAMS_COMPONENT_PATH.
use_usual_mocks() {
    export COMMPARAMS_COMPONENT_PATH=$TMPDIR/mocks
    build_mock "$COMMPARAMS_COMPONENT_PATH" near -DMAX_SCORE=100 -DNEIGHBOURS_ONLY=true
    build_mock_with_backend "$COMMPARAMS_COMPONENT_PATH" fast -DMAX_SCORE=80
    build_mock "$COMMPARAMS_COMPONENT_PATH" slow -DMAX_SCORE=40
}

# report RANKS [WHO:NAME=VALUE]...: runs test/select/reporter.c.
report() {
    run commparams_run -n "$1" "$TEST_BUILD_DIR/test/select/reporter" "${@:2}"
    check_status 0
}

# check_missing_rank_times_out RANK_VARIABLE LAUNCHER: rank 1 is a shell that outlasts rank 0. The timeout also bounds
# the launcher's answers, so a run in which one of those was late is repeated with a longer one.
check_missing_rank_times_out() {
    local seconds
    for seconds in 0.2 1 5 25; do
        rm -f ended
        # shellcheck disable=SC2016 # The ranks' shells expand it.
        run "$2" -n 2 bash -c 'if (($0 == 0)); then "$@"; : >ended; else until [[ -e ended ]]; do sleep 0.05; done; fi' \
            "$1" "$TEST_BUILD_DIR/test/select/reporter" "all:bootstrap_timeout=${seconds}s"
        # shellcheck disable=SC2154 # The harness sets it.
        [[ $stdout == *'the launcher '*' within bootstrap_timeout'* ]] || break
    done
    check_contains "$stdout" \
        "0 fails in init, timed out: not all 2 ranks reached the bootstrap within $seconds s (bootstrap_timeout)"
}

# check_count TEXT PART COUNT: of the lines that contain PART.
check_count() {
    local -i found
    found=$(grep -cF -- "$2" <<<"$1" || true)
    ((found == $3)) || fail "$found lines, not $3, contain '$2'"
}
