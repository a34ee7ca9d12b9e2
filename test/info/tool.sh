#!/bin/bash
# commparams_info, with no job.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/info/site.sh"

# check_json FILTER: of the last `run`.
check_json() {
    jq -e "$1" <<<"$stdout" >/dev/null || fail "false: $1"
}

the_summary_is_one_screen() {
    enter_site
    echo 'not a library' >plugins/commparams_junk.so
    printf 'peer_timeout = 5s\nofi_provider = tcp\njunk_depth = 1\n' >etc/commparams.conf
    echo 'strict = on' >etc/commparams-override.conf
    run commparams_info
    check_status 0
    check_matches "$stdout" '^commparams [0-9]+\.'
    check_matches "$stdout" 'gadget +available'
    check_matches "$stdout" 'junk +broken +[^ ]*commparams_junk.so.*(short|ELF)'
    check_matches "$stdout" 'system file +read +etc/commparams.conf'
    check_contains "$stdout" 'peer_timeout = 5s  (etc/commparams.conf:1)'
    check_contains "$stdout" 'strict = true, locked'
    check_contains "$stdout" 'ofi_provider = tcp, inactive'
    check_lacks "$stdout" eager_max
    check test "$(wc -l <<<"$stdout")" -le 24
}

a_name_gives_range_help_and_every_layer() {
    enter_site
    echo 'gadget_ring = 2k' >config/commparams/commparams.conf
    COMMPARAMS_GADGET_RING=3k run commparams_info --param gadget-ring=100k GADGET-RING
    check_status 0
    check_contains "$stdout" 'gadget_ring = 64KiB, requested 100KiB'
    check_contains "$stdout" 'Rounded down'
    check_contains "$stdout" 'a size from 1KiB to 1GiB'
    check_matches "$stdout" 'in force +command line +100k.*environment +3k.*user file +2k.*commparams.conf:1.*default +8k'
}

globs_owners_and_levels_select() {
    enter_site
    check_equal "$(commparams_info --list 'gadget_[r-s]*' strict)" $'strict\ngadget_ring\ngadget_share'
    check_equal "$(commparams_info --list gadget)" "$(commparams_info --list 'gadget_*')"
    check_lacks "$(commparams_info --level user)" gadget_ring
    check_contains "$(commparams_info --level tuner)" gadget_ring
    check_lacks "$(commparams_info --level tuner)" gadget_share
    check_contains "$(commparams_info --all)" gadget_share
    run commparams_info gadget_rnig
    check_status 1
    check_contains "$stderr" 'the nearest valid name is gadget_ring'
    run commparams_info 'zz*'
    check_status 1
}

get_prints_the_value_alone() {
    enter_site
    check_equal "$(commparams_info --param backlog_max=1.5M --get backlog_max)" 1572864
    check_equal "$(commparams_info --param backlog_max=inf --get backlog_max)" inf
    check_equal "$(commparams_info --param gadget_ring=100k --get gadget_ring)" 65536
    check_equal "$(COMMPARAMS_STRICT=On commparams_info --get strict)" true
    check_equal "$(commparams_info --param gadget_share=25% --get gadget_share)" 0.25
    check_equal "$(commparams_info --param-file <(echo 'gadget_label = "a # b"') --get gadget_label)" 'a # b'
    run commparams_info --param backlog_max=12abc --get backlog_max
    check_status 1
    check_equal "$stdout" ''
    check_contains "$stderr" 'argument --param backlog_max: backlog_max = "12abc"'
}

check_lists_every_problem() {
    enter_site
    printf '%s\n' 'strct = 1' 'backlog_max = big' 'oops' 'crc_check = 1' 'crc_check = 0' '[host not-this-one]' \
        'gadget_share = 2' >bad.conf
    run commparams_info --check bad.conf
    check_status 1
    local line
    for line in 1 2 3 5 7; do
        check_contains "$stdout" "bad.conf:$line: "
    done
    check_contains "$stdout" '5 problems'
    run commparams_info --check bad.conf --json
    check_json '[.problems[].severity] | sort == ["dormant", "error", "error", "warning", "warning"]'
    for line in 'strct = 1' 'components = nosuch' $'[host not-this-one]\nstrict = 9' 'gadget_label = refuse'; do
        echo "$line" >one.conf
        run commparams_info --check one.conf
        check_status 1
    done
    run commparams_info --check gone.conf
    check_status 1
    printf 'strict = on\nucx_tls_host = rc\n' >good.conf
    run commparams_info --check good.conf
    check_status 0
}

a_dump_reloads_to_the_same_values() {
    enter_site
    local -r bytes=$' "a\\b\' #\n\xff\e[1m ; \r'
    local -ra settings=(--param "gadget_label=$bytes" --param gadget_share=33.3% --param gadget_ring=100k
        --param "ofi_provider=$bytes")
    local -r values='[.parameters[] | [.name, .text, .requested]], .inactive_settings[-1].value'
    COMMPARAMS_OFI_PROVIDER=lower commparams_info "${settings[@]}" --dump >dump.conf
    check commparams_info --check dump.conf
    check_equal "$(commparams_info --param-file dump.conf --get gadget_label)" "$bytes"
    check_equal "$(commparams_info --param-file dump.conf --json | jq "$values")" \
        "$(commparams_info "${settings[@]}" --json | jq "$values")"
    check_contains "$(<dump.conf)" $'\n#strict = false'
    check_lacks "$(commparams_info "${settings[@]}")$(commparams_info "${settings[@]}" --all)" $'\e'
}

json_has_typed_values_and_chains() {
    enter_site
    run commparams_info --json --param 'gadget_label="é"\n' --param peer_timeout=2s --param gadget_ring=3k
    check_json '.parameters | INDEX(.name) | .gadget_label.value == "\"é\"\\n" and .peer_timeout.value == 2000000000
        and .strict.value == false and .gadget_share.value == 0.5 and .gadget_ring.value == 2048
        and .gadget_ring.requested == "3KiB" and .gadget_ring.wire
        and [.gadget_ring.chain[].layer] == ["command line", "default"]'
    check_json '[.components[].name] == ["gadget", "heavy"] and (.files | length) == 3'
}

backends_load_only_when_probed() {
    enter_site
    run commparams_info --components --param heavy_depth=2
    check_matches "$stdout" 'heavy +available'
    check_equal "$stderr" ''
    run commparams_info --components --probe
    check_matches "$stdout" 'heavy +unusable.*backends/commparams_heavy.so'
    check_contains "$stdout" 'opens with score 7, over nothing'
}

the_installed_components_load_no_network_library() {
    run env LD_DEBUG=files commparams_info --all
    check_status 0
    check_contains "$stderr" libcommparams
    check_lacks "$stderr" libfabric.so
    check_lacks "$stderr" libucp.so
}

memory_follows_ranks_and_parameters() {
    enter_site
    run commparams_info --memory 4 --json --param gadget_ring=2k --param num_priorities=1 --param credit_initial=1k \
        --param credit_budget=100 --param backlog_max=inf
    check_json '.memory | INDEX(.name) | .gadget.rank_bytes == 8192 and .gadget.host_bytes == 32768
        and .heavy.rank_bytes == null and .credit.rank_bytes == 4196 and .worst_case.host_bytes == "inf"'
    check_matches "$(commparams_info --memory 128)" 'gadget +1.0 MiB +128.0 MiB'
}

large_jobs_fold_into_ranges() {
    local -r chart=$TEST_BUILD_DIR/test/info/chart
    run "$chart" 4 2 block
    check_matches "$stdout" ' 2 +ofi\[2\] +ofi\[2\] +self +shm\[1\]'
    check_contains "$stdout" $'[2] ofi over tcp, score 20, for 8 ordered pairs\n      not shm: different hosts'
    run "$chart" 384 3 block
    check_contains "$stdout" $'  128-255 -> 128-255: shm[1]\n  128-255 -> 0-127,256-383: ofi[2]\n'
    check test "$(wc -l <<<"$stdout")" -le 14
    run "$chart" 14 2 cyclic
    check_contains "$stdout" '  1,3,5,7,9,11,13 -> 0,2,4,6,8,10,12: ofi[1]'
    run "$chart" 64 64 block
    check_contains "$stdout" '  0-63 -> 0-63: ofi[1]'
    run "$chart" 4 2 block --json
    check_json '(.peers | length) == 12 and (.peers[0] | .from == 0 and .to == 1 and .component == "shm"
        and .losers == [{component: "ofi", provider: "tcp", score: 20, reason: "a \"lower\" score"}])'
}

colour_is_only_for_a_terminal() {
    export TERM=xterm NO_COLOR=
    check_lacks "$(commparams_info)" $'\e'
    check_contains "$(script -qec commparams_info /dev/null </dev/null)" $'\e['
    check_lacks "$(NO_COLOR=1 script -qec commparams_info /dev/null </dev/null)" $'\e'
}

wrong_command_lines_are_named() {
    local arguments
    for arguments in --frob '--level 9' '--memory 0' '--param x' '--dump --list' '--dump --json' '--get a b' '--color x'; do
        # shellcheck disable=SC2086 # Split into words.
        run commparams_info $arguments
        check_status 2
        check_contains "$stderr" --help
    done
    check_contains "$(commparams_info --help)" --param-file
    check_matches "$(commparams_info --version)" '^commparams_info [0-9]'
    run sh -c 'commparams_info --dump >/dev/full'
    check_status 1
}

bash_completes_names() {
    . "$TEST_SOURCE_DIR/utils/info/completion/commparams_run"
    _commparams_complete commparams_info peer_t commparams_info
    check_equal "${COMPREPLY[*]}" peer_timeout
    _commparams_complete commparams_run stri --param
    check_equal "${COMPREPLY[*]}" strict=
    _commparams_complete commparams_info --param- commparams_info
    check_equal "${COMPREPLY[*]}" --param-file
}

generated_files_are_current() {
    "$TEST_SOURCE_DIR/utils/info/generate.sh" "$TEST_SOURCE_DIR" fresh
    local file
    for file in docs/parameters.md docs/commparams.conf framework/param/shipped_names.inc; do
        diff -u "$TEST_SOURCE_DIR/$file" "fresh/$file" || fail "$file is stale: run make parameter-docs"
    done
}

generating_keeps_components_that_were_not_built() {
    enter_site
    rm plugins/*
    "$TEST_SOURCE_DIR/utils/info/generate.sh" "$TEST_SOURCE_DIR" fresh
    check_contains "$(<fresh/docs/parameters.md)" shm_ring_size
    check diff "$TEST_SOURCE_DIR/framework/param/shipped_names.inc" fresh/framework/param/shipped_names.inc
}

the_sample_file_holds_the_defaults() {
    sed 's/^#\([a-z]\)/\1/' "$TEST_SOURCE_DIR/docs/commparams.conf" >sample.conf
    check commparams_info --check sample.conf
    run commparams_info --param-file sample.conf --json
    check_json '[.parameters[] | select(.name != "component_path" and (.changed or .layer != "named file"))] == []'
}

tap_case the_summary_is_one_screen
tap_case a_name_gives_range_help_and_every_layer
tap_case globs_owners_and_levels_select
tap_case get_prints_the_value_alone
tap_case check_lists_every_problem
tap_case a_dump_reloads_to_the_same_values
tap_case json_has_typed_values_and_chains
tap_case backends_load_only_when_probed
tap_case the_installed_components_load_no_network_library
tap_case memory_follows_ranks_and_parameters
tap_case large_jobs_fold_into_ranges
tap_case colour_is_only_for_a_terminal
tap_case wrong_command_lines_are_named
tap_case bash_completes_names
tap_case generated_files_are_current
tap_case generating_keeps_components_that_were_not_built
tap_case the_sample_file_holds_the_defaults
tap_done
