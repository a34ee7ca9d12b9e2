#!/bin/bash
# Selection among the components that this build installs, on one host, where they keep to loopback.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

unset "${!UCX_@}" "${!FI_@}"
declare -r heavy='lib(ucp|ucs|uct|fabric|pmix)\.so|/backends/|/bootstrap/commparams_'

require() {
    local name
    for name; do
        [[ -e $TEST_LIBDIR/commparams/commparams_$name.so ]] || skip "this build has no $name"
    done
}

# loaded_by COMMAND...: every file that its processes load, even for a moment.
loaded_by() {
    rm -f loader.*
    LD_DEBUG=files LD_DEBUG_OUTPUT=$PWD/loader "$@" >output
    sed -n 's/.*file=\([^ ]*\) .*generating link map/\1/p' loader.* | sort -u
}

loads_nothing_heavy() {
    run loaded_by "$@"
    check_status 0
    check_contains "$stdout" commparams_shm.so
    check_equal "$(grep -E "$heavy" <<<"$stdout" || true)" ''
}

# is_described_without_its_library COMPONENT LIBRARY
is_described_without_its_library() {
    require "$1"
    run loaded_by commparams_info --all
    check_contains "$(<output)" "$1_priority"
    check_lacks "$stdout" "$2"
    run loaded_by commparams_run -n 2 --param "components=$1" commparams_info --peers
    check_contains "$stdout" "$2"
}

# peers SETTINGS...: one text of NAME=VALUE words for each rank. Leaves the JSON in $stdout.
peers() {
    # shellcheck disable=SC2016 # The rank's shell expands it.
    run commparams_run -n $# bash -c 'shift "$PMI_RANK"; exec commparams_info --peers --json $(printf -- "--param %s " $1)' \
        rank "$@"
}

# check_pair A B FILTER EXPECTED: in both directions.
check_pair() {
    check_equal "$(jq -r "[.peers[] | select([.from, .to] | sort == [$1, $2]) | $3] | join(\";\")" <<<"$stdout")" "$4;$4"
}

different_sets_and_opposed_priorities_agree() {
    require ucx ofi
    local -ra settings=('components=shm,ucx ucx_priority=500' 'ucx_priority=8 ofi_priority=900 components=shm,ucx,ofi'
        'components=ucx,ofi ucx_priority=700 ofi_priority=35')
    peers "${settings[@]}"
    check_status 0
    check_pair 0 1 .component shm
    check_pair 0 2 .component ucx
    check_pair 1 2 .component ofi
    check_pair 1 2 '.provider | test("tcp")' true
    check_pair 1 2 '.score > (.losers[] | select(.component == "ucx").score)' true
    check_pair 0 2 '.losers[] | select(.component == "ofi").reason | startswith("rank 0 does not offer it")' true

    # Rank 0 alone has printed that. Messages arrive only if the other ends chose the same.
    local -ra texts=("$TEST_SOURCE_DIR"/framework/*/*.c)
    local -r wordcount=$TEST_LIBEXECDIR/commparams/wordcount
    "$wordcount" "${texts[@]}" | sort >expected
    printf '%s\n' "${settings[@]}" | awk '{ for (i = 1; i <= NF; i++) print $i >(NR - 1 ".conf") }'
    # shellcheck disable=SC2016 # The rank's shell expands it.
    commparams_run -n 3 sh -c 'COMMPARAMS_FILES=$PMI_RANK.conf exec "$@"' rank "$wordcount" "${texts[@]}" | sort >counted
    check cmp counted expected
}

no_common_component_lists_both_offers() {
    require "$1"
    peers components=shm "components=$1"
    check_status 1
    check_contains "$stderr" "no component joins ranks 0 and 1. Rank 0 offers shm. Rank 1 offers $1."
}

tap_case loads_nothing_heavy commparams_info
tap_case loads_nothing_heavy commparams_info --all --json
tap_case loads_nothing_heavy commparams_info --get components
tap_case loads_nothing_heavy commparams_run -n 3 commparams_info --peers
tap_case is_described_without_its_library ucx libucp.so
tap_case is_described_without_its_library ofi libfabric.so
tap_case different_sets_and_opposed_priorities_agree
tap_case no_common_component_lists_both_offers ucx
tap_case no_common_component_lists_both_offers ofi
tap_done
