#!/bin/bash
# Parameters in a running job, and commparams_info beside it.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/info/site.sh"

declare -r job_values=$TEST_BUILD_DIR/test/info/job_values

# check_count TEXT PART EXPECTED: in how many lines.
check_count() {
    check_equal "$(grep -cF -e "$2" <<<"$1")" "$3"
}

# with_one_rank_apart RANK VARIABLE=VALUE [LAUNCHER_OPTION...]: a job of four.
with_one_rank_apart() {
    # shellcheck disable=SC2016 # For the ranks' shell.
    run commparams_run -n 4 --keep-going "${@:3}" \
        sh -c '[ "$PMI_RANK" != "$1" ] || export "$2"; exec "$0"' "$job_values" "$1" "$2"
}

ranks_that_disagree_all_fail_and_name_both_origins() {
    enter_site
    echo 'gadget_ring = 16k' >etc/commparams.conf
    with_one_rank_apart 2 COMMPARAMS_GADGET_RING=32k
    check_status 1
    local -r others='rank 0 has 16KiB (etc/commparams.conf:1)'
    check_count "$stderr" "gadget_ring, but $others and rank 2 has 32KiB (environment variable COMMPARAMS_GADGET_RING)" 4
}

ranks_may_differ_in_spelling_local_values_and_components() {
    enter_site
    local setting
    for setting in GADGET_RING=0x2000 BACKLOG_MAX=2M COMPONENTS=^gadget; do
        with_one_rank_apart 0 "COMMPARAMS_$setting"
        check_status 0
    done
}

junk_on_one_rank_fails_all() {
    with_one_rank_apart 3 COMMPARAMS_EAGER_MAX=1G
    check_status 1
    check_count "$stderr" 'COMMPARAMS_EAGER_MAX: eager_max = "1G" is out of range; it takes a size from' 4
}

a_pipe_that_only_one_rank_gets_fails_all() {
    run commparams_run -n 3 --keep-going --param-file <(echo 'peer_timeout = 7s') "$job_values"
    check_status 1
    check_count "$stderr" 'only one process can read a pipe' 3
}

a_typo_is_told_once_a_job() {
    run commparams_run -n 4 --param peer_timout=1s "$job_values"
    check_status 0
    check_count "$stderr" 'unknown parameter "peer_timout"; the nearest valid name is peer_timeout' 1
    with_one_rank_apart 3 COMMPARAMS_STRCT=1
    check_count "$stderr" 'COMMPARAMS_STRCT: unknown parameter' 1
    with_one_rank_apart 3 COMMPARAMS_STRCT=1 --param strict=on
    check_count "$stderr" 'init failed' 4
}

a_lock_is_told_once_a_job() {
    enter_site
    echo 'peer_timeout = 9s' >etc/commparams-override.conf
    COMMPARAMS_FILES='' COMMPARAMS_PEER_TIMEOUT=1s run commparams_run -n 4 --param peer_timeout=2s "$job_values" \
        --commparams peer_timeout=3s
    check_status 0
    check_contains "$stdout" $'peer_timeout\t9s\t9s\tetc/commparams-override.conf:1\t3s\targument --commparams'
    check_count "$stderr" 'locked it to "9s" at etc/commparams-override.conf:1' 1
}

# Sets $drawn to a random "NAME=VALUE", now and then misspelt or junk.
draw_setting() {
    local -ra choices=("gadget_ring=$((1 + RANDOM % 99))k" "gadget_share=$((RANDOM % 101))%" "gadget_label=a $RANDOM;b"
        "peer_timeout=$((1 + RANDOM % 9)).5 s" "backlog_max=0x1$((RANDOM % 999))" crc_check=Off crc_check=YES
        components=^heavy "heavy_depth=$RANDOM" ofi_provider=tcp)
    local -ra mistakes=(gadget_rng=1 strict=on gadget_share=2 "backlog_max=1,5M")
    drawn=${choices[RANDOM % ${#choices[@]}]}
    ((RANDOM % 30)) || drawn=${mistakes[RANDOM % ${#mistakes[@]}]}
}

tool_and_job_agree_on_random_layers() {
    enter_site
    RANDOM=${TEST_SEED:-1}
    local -i round count started=0
    local drawn file name
    export COMMPARAMS_FILES=listed.conf
    for ((round = 0; round < 30; round++)); do
        local -a variables=() arguments=(--param-file named.conf)
        for file in etc/commparams{,-override}.conf config/commparams/commparams.conf listed.conf named.conf; do
            : >"$file"
            for ((count = RANDOM % 3; count > 0; count--)); do
                draw_setting
                echo "$drawn" >>"$file"
            done
        done
        for ((count = RANDOM % 3; count > 0; count--)); do
            draw_setting
            name=${drawn%%=*}
            variables+=("COMMPARAMS_${name^^}=${drawn#*=}")
            draw_setting
            arguments+=(--param "$drawn")
        done
        run env "${variables[@]}" commparams_info "${arguments[@]}" --json
        local tool=$stdout tool_status=$status problem
        run env "${variables[@]}" commparams_run -n 2 "${arguments[@]}" "$job_values"
        check_status "$tool_status"
        while read -r problem; do
            check_contains "$stderr" "$problem"
        done < <(jq -r --arg severity "$( ((status)) && echo error || echo warning)" \
            'limit(4; .problems[] | select(.severity == $severity).text)' <<<"$tool")
        ((status == 0)) || continue
        started+=1
        check_equal "$stdout" "$(jq -r '.parameters[] | [.name, .requested, (.chain[] | .value, .origin)] | join("\t")' <<<"$tool")"
    done
    check test "$started" -ge 10
}

peers_shows_the_choice_for_every_pair() {
    run commparams_run -n 3 commparams_info --peers --json
    check_status 0
    check_equal "$(jq -c '[.peers[] | [.from, .to, .component]]' <<<"$stdout")" \
        '[[0,1,"shm"],[0,2,"shm"],[1,0,"shm"],[1,2,"shm"],[2,0,"shm"],[2,1,"shm"]]'
    run commparams_run -n 2 commparams_info --peers --param shm_priority=99
    check_matches "$stdout" ' 0 +self +shm\[1\]'
    check_matches "$stdout" '\[1\] shm[^'$'\n'']*score 99'
    run commparams_run -n 13 commparams_info --peers
    check_count "$stdout" '0-12 -> 0-12: shm[1]' 1
    check commparams_info --peers
}

tap_case ranks_that_disagree_all_fail_and_name_both_origins
tap_case ranks_may_differ_in_spelling_local_values_and_components
tap_case junk_on_one_rank_fails_all
tap_case a_pipe_that_only_one_rank_gets_fails_all
tap_case a_typo_is_told_once_a_job
tap_case a_lock_is_told_once_a_job
tap_case tool_and_job_agree_on_random_layers
tap_case peers_shows_the_choice_for_every_pair
tap_done
