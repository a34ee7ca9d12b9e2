# shellcheck shell=bash
# What the tests of faults share: $components, those of this build, each an environment with default settings.
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

declare -r faults=$TEST_BUILD_DIR/test/faults
unset "${!UCX_@}" "${!FI_@}"

declare -a components=()
for route in shm vmi_compat ucx:tcp ofi:tcp; do
    [[ -e $TEST_LIBDIR/commparams/commparams_${route%:*}.so ]] || continue
    components+=("${route%:*}")
    define "${route%:*}" $route "COMMPARAMS_COMPONENTS=${route%:*}" UCX_TLS=tcp
done

# together COMMAND...: starts a check in a folder of its own. These jobs mostly sleep, so several run at once.
together() {
    local -r folder=$(mktemp -d)
    (
        cd "$folder"
        TMPDIR=$folder tap_folder=$folder "$@"
    ) &
    started+=("$! $*")
}

# all_pass: waits for what `together` has started.
all_pass() {
    local job failed=''
    for job in "${started[@]}"; do wait "${job%% *}" || failed+="${job#* }; "; done
    started=()
    [[ -z $failed ]] || fail "failed: $failed"
}
declare -a started=()

# is_survived COMPONENT PROGRAM ARGUMENT...: one of $ranks, or three, is killed, and the others pass.
is_survived() {
    run launch "$1" -n "${ranks:-3}" --keep-going "$faults/$2" "${@:3}"
    check_equal "$(grep -c survived <<<"$stdout")" $((${ranks:-3} - 1))
    check_equal "$(grep -c '^commparams_run: rank' <<<"$stderr")" 1
    check_status $((128 + 9))
    check_lacks "$stderr" Sanitizer
}

# is_passed_by_all COMPONENT RANKS PROGRAM ARGUMENT...
is_passed_by_all() {
    run launch "$1" -n "$2" "$faults/$3" "${@:4}"
    check_status 0
    check_equal "$(grep -c passed <<<"$stdout")" "$2"
}

# is_passed COMPONENT SCENE [INTERFACE]: of silence.
is_passed() {
    is_passed_by_all "$1" 3 silence "${@:2}"
}
