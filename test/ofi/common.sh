# shellcheck shell=bash
# What the tests of ofi share. Their jobs lie in one network namespace, so the component keeps to loopback.
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

[[ -e $TEST_LIBDIR/commparams/commparams_ofi.so ]] || skip "this build has no libfabric"
unset "${!FI_@}"

# wordcount_agrees_with_one_rank NAME
wordcount_agrees_with_one_rank() {
    local -r wordcount=$TEST_LIBEXECDIR/commparams/wordcount
    local -ra texts=(/usr/include/*.h)
    "$wordcount" "${texts[@]}" | sort >expected
    launch "$1" -n 3 "$wordcount" "${texts[@]}" | sort >counted
    check test -s expected
    check cmp counted expected
}

# window_table NAME=VALUE...
window_table() {
    "$programs/window_table" ofi "$@"
}

# conform_on NAME PROVIDER STRICT_MODES
conform_on() {
    conform "$1" "ofi:$2" COMMPARAMS_COMPONENTS=ofi "COMMPARAMS_OFI_PROVIDER=$2" "COMMPARAMS_OFI_STRICT_MODES=$3"
    tap_case window_table "ofi_provider=$2" "ofi_strict_modes=$3"
    tap_case wordcount_agrees_with_one_rank "$1"
}
