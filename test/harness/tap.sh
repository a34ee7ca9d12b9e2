# shellcheck shell=bash
# Test cases in bash, reported in the Test Anything Protocol. Makefile.inc beside this file says how to add a test.
#
#     #!/bin/bash
#     . "$TEST_SOURCE_DIR/test/harness/tap.sh"
#
#     unknown_option_is_named() {
#         run commparams_info --frob
#         check_status 2
#         check_contains "$stderr" --frob
#     }
#
#     tap_case unknown_option_is_named
#     tap_done
#
# A case runs in a subshell, in an empty folder of its own, and fails at the first failed check or command.
# TEST_CASE=TEXT runs only the cases whose name contains TEXT.

set -u
declare -i tap_count=0 tap_failures=0
declare -i status=0
declare stdout='' stderr=''
declare -ri tap_skip_status=77

# tap_case FUNCTION [ARGUMENT...]: runs a case, named by these words.
tap_case() {
    [[ $* == *"${TEST_CASE:-}"* ]] || return 0
    local tap_folder tap_name=${*//[#$'\n']/ }
    tap_folder=$(mktemp -d)
    mkdir "$tap_folder/work"
    tap_count+=1
    (
        set -eE -o pipefail
        trap 'echo "# ${BASH_SOURCE[0]}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
        cd "$tap_folder/work"
        "$@"
    ) >&2
    local -i result=$?
    if ((result == 0)); then
        echo "ok $tap_count - $tap_name"
    elif ((result == tap_skip_status)) && [[ -e $tap_folder/skip ]]; then
        echo "ok $tap_count - $tap_name # SKIP $(<"$tap_folder/skip")"
    else
        echo "not ok $tap_count - $tap_name"
        tap_failures+=1
    fi
    rm -rf "$tap_folder"
}

# Prints the plan and ends the test.
tap_done() {
    echo "1..$tap_count"
    exit $((tap_failures > 0))
}

# skip REASON: leaves the current case as skipped; outside a case, before the first, skips the whole test.
skip() {
    if [[ -z ${tap_folder:-} ]]; then
        echo "1..0 # SKIP $*"
        exit 0
    fi
    echo "$*" >"$tap_folder/skip"
    exit "$tap_skip_status"
}

# fail MESSAGE: leaves the current case as failed, showing where, and what the last `run` printed.
fail() {
    local -i frame=1
    while [[ ${BASH_SOURCE[frame]} == "${BASH_SOURCE[0]}" ]]; do frame+=1; done
    printf '%s\n' "${BASH_SOURCE[frame]}:${BASH_LINENO[frame - 1]}: $*" "last status: $status" \
        "last stdout: ${stdout:0:4000}" "last stderr: ${stderr:0:4000}" | sed 's/^/# /' >&2
    exit 1
}

# run COMMAND...: sets $status, $stdout and $stderr. Never fails.
run() {
    status=0
    "$@" >"$tap_folder/stdout" 2>"$tap_folder/stderr" || status=$?
    stdout=$(<"$tap_folder/stdout")
    stderr=$(<"$tap_folder/stderr")
}

# check COMMAND...
check() {
    "$@" || fail "failed: $*"
}

# check_status EXPECTED: of the last `run`.
check_status() {
    ((status == $1)) || fail "the status is $status, not $1"
}

# check_equal ACTUAL EXPECTED
check_equal() {
    [[ $1 == "$2" ]] || fail "got '$1', not '$2'"
}

# check_contains TEXT PART
check_contains() {
    [[ $1 == *"$2"* ]] || fail "'$1' lacks '$2'"
}

# check_lacks TEXT PART
check_lacks() {
    [[ $1 != *"$2"* ]] || fail "'$1' contains '$2'"
}

# check_matches TEXT EXTENDED_REGULAR_EXPRESSION
check_matches() {
    [[ $1 =~ $2 ]] || fail "'$1' does not match '$2'"
}

# eventually COMMAND...: tries until it succeeds, and fails the case after 20 seconds.
eventually() {
    local -i deadline=$((SECONDS + 20))
    until "$@"; do
        ((SECONDS < deadline)) || fail "never came true: $*"
        sleep 0.02
    done
}

# on_ranks N PROGRAM [ARGUMENT...]: runs a C test, given relative to the build folder, in the case's environment.
# As `tap_case on_ranks ...` the whole program counts as one case.
on_ranks() {
    commparams_run -n "$1" "$TEST_BUILD_DIR/$2" "${@:3}"
}
