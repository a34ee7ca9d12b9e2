# shellcheck shell=bash
# What the tests of bounds share. A job is told which component to use, and has default settings otherwise.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

unset "${!UCX_@}" "${!FI_@}"
# shellcheck disable=SC2034 # For the scripts that read this one.
declare -ra components=(shm ucx ofi vmi_compat)

is_thorough() {
    [[ -n ${TEST_THOROUGH:-} ]]
}

# sized SHORT FULL: prints the one that applies.
sized() {
    if is_thorough; then echo "$2"; else echo "$1"; fi
}

is_sanitized() {
    [[ $TEST_CC == *-fsanitize* ]]
}

# holds COMPONENT RANKS PROGRAM [ARGUMENT...]
holds() {
    [[ -e $TEST_LIBDIR/commparams/commparams_$1.so ]] || skip "this build has no $1"
    # Ranks find their board in TMPDIR.
    env -u TEST_CASE "TMPDIR=$PWD" "COMMPARAMS_COMPONENTS=$1" \
        commparams_run -n "$2" "$TEST_BUILD_DIR/test/bounds/$3" "${@:4}"
}
