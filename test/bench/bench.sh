#!/bin/bash
# commparams_bench prints the rows that scripts rely on, and explains a wrong command. No figure is judged here.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

brief_rows_keep_their_names_and_units() {
    run commparams_run -n 2 commparams_bench --brief msg barrier init
    check_status 0
    check_equal "$(sed -E 's/ [0-9.]*[1-9][0-9.]*(e[+-][0-9]+)? / /' <<<"$stdout" | paste -sd,)" \
        'lat_8B ns,lat_1K ns,lat_64K ns,rate_8B M/s,bw_4K GB/s,bw_64K GB/s,bw_4M GB/s,used_256K ns,barrier ns'
}

rma_rows_cover_both_flavors() {
    run commparams_run -n 2 commparams_bench --brief rma
    check_status 0
    check_equal "$(sed -E 's/ [0-9.]*[1-9][0-9.]*(e[+-][0-9]+)? / /' <<<"$stdout")" "$(printf '%s\n' \
        {alloc,create}_{'put_8B ns','get_8B ns','fadd ns','put_rate_8B M/s','put_bw_4M GB/s','lock_put ns','fence_put ns'})"
}

the_table_names_the_route_and_suits_the_rank_count() {
    run commparams_run -n 3 commparams_bench
    check_status 0
    check_contains "$stdout" '3 ranks; rank 0 reaches rank 2 over shm'
    check_matches "$stdout" 'barrier +[0-9.]+ ns +one barrier'
    check_lacks "$stdout" lat_8B
}

a_wrong_rank_count_is_explained_once() {
    run commparams_run -n 3 commparams_bench barrier msg
    check_status 2
    check_equal "$stdout" ''
    check_equal "$(grep -c "'msg' needs 2 ranks, not 3" <<<"$stderr")" 1
    run commparams_bench
    check_status 2
    check_contains "$stderr" 'commparams_run -n 2 commparams_bench'
}

unknown_words_are_named() {
    local word
    for word in mgs --breef; do
        run commparams_bench "$word"
        check_status 2
        check_contains "$stderr" "'$word'"
    done
}

settings_reach_the_library() {
    run commparams_bench init --commparams eager_max=plenty
    check_status 1
    check_contains "$stderr" eager_max
}

help_and_version_need_no_job() {
    export COMMPARAMS_EAGER_MAX=plenty
    check_contains "$(commparams_bench --help)" barrier
    check_matches "$(commparams_bench --version)" '^commparams_bench [0-9]+\.[0-9]+'
}

tap_case brief_rows_keep_their_names_and_units
tap_case rma_rows_cover_both_flavors
tap_case the_table_names_the_route_and_suits_the_rank_count
tap_case a_wrong_rank_count_is_explained_once
tap_case unknown_words_are_named
tap_case settings_reach_the_library
tap_case help_and_version_need_no_job
tap_done
