#!/bin/bash
# commparams_run: its command line, and what a rank starts with.
# shellcheck disable=SC2016 # Quoted variables are for the ranks to expand.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

help_and_version() {
    run commparams_run --help
    check_status 0
    check_contains "$stdout" --keep-going
    run commparams_run --version
    check_status 0
    check_matches "$stdout" '^commparams_run [0-9]+\.[0-9]+\.[0-9]+$'
}

# refuses MESSAGE ARGUMENT...
refuses() {
    run commparams_run "${@:2}"
    check_status 2
    check_contains "$stderr" "$1"
    check_equal "$stdout" ''
}

missing_program_is_named_once() {
    run commparams_run -n 16 --keep-going ./absent
    check_status 127
    check_equal "$stderr" "commparams_run: cannot run './absent': No such file or directory"
}

program_that_cannot_be_executed() {
    touch plain
    run commparams_run -n 2 ./plain
    check_status 126
    check_contains "$stderr" "cannot run './plain': Permission denied"
    run commparams_run -n 2 plain
    check_status 127
    check_contains "$stderr" 'put ./ before'
}

ranks_learn_their_place() {
    check_equal "$(commparams_run -np 3 sh -c 'echo $PMI_RANK/$PMI_SIZE' | sort | xargs)" '0/3 1/3 2/3'
}

arguments_after_the_program_are_its_own() {
    run commparams_run -n 1 printf '[%s]' -n --help 'a b' ''
    check_equal "$stdout" '[-n][--help][a b][]'
}

only_rank_zero_reads_standard_input() {
    run commparams_run -n 3 sh -c '[ $PMI_RANK != 0 ] || sleep 0.1; echo "$PMI_RANK:$(cat)"' <<<text
    check_equal "$(sort <<<"$stdout" | xargs)" '0:text 1: 2:'
}

closed_standard_streams_are_not_reused() {
    commparams_run -n 2 sh -c 'echo "$(readlink /proc/$$/fd/0) $PMI_FD" >>seen' <&- >&- 2>&-
    check_equal "$(grep -cE '^/dev/null ([3-9]|[0-9]{2})$' seen)" 2
}

ranks_inherit_one_socket_and_nothing_else() {
    local -i alone
    alone=$(sh -c 'ls /proc/self/fd' | wc -l)
    check_equal "$(commparams_run -n 4 sh -c 'ls /proc/self/fd | wc -l' | sort -u)" $((alone + 1))
}

ranks_inherit_signal_state_and_limits() {
    local -a show=(grep -hE '^(SigBlk|SigIgn|Max open files)' /proc/self/status /proc/self/limits)
    ulimit -Sn 200
    trap '' HUP
    check_equal "$(commparams_run -n 1 "${show[@]}")" "$("${show[@]}")"
}

environment_gains_only_the_pmi_variables() {
    export PMIX_NAMESPACE=outer PMI_PORT=outer
    env | sort >before
    commparams_run -n 2 sh -c '[ $PMI_RANK = 1 ] || exec env' | sort >after
    check_equal "$(comm -13 before after | cut -d= -f1 | grep -vxE '_|SHLVL' | xargs)" 'PMI_FD PMI_RANK PMI_SIZE'
    check_lacks "$(<after)" =outer
}

parameters_reach_the_ranks_in_their_layers() {
    echo 'shm_max_polls = 7' >'my settings'
    COMMPARAMS_SHM_MAX_POLLS=8 run commparams_run -n 2 --param shm_max_polls=9 commparams_info --get shm_max_polls
    check_equal "$stdout" $'9\n9'
    run commparams_run -n 1 --param-file 'my settings' env -C / commparams_info --get shm_max_polls
    check_equal "$stdout" 7
    COMMPARAMS_SHM_MAX_POLLS=8 run commparams_run -n 1 --param-file 'my settings' commparams_info --get shm_max_polls
    check_equal "$stdout" 8
}

more_ranks_than_the_soft_file_limit() {
    ulimit -Sn 32
    check_equal "$(commparams_run -n 64 echo | wc -l)" 64
}

more_ranks_than_the_hard_file_limit() {
    ulimit -n 32
    run commparams_run -n 64 echo started
    check_status 125
    check_contains "$stderr" 'ulimit -n'
    check_equal "$stdout" ''
}

tap_case help_and_version
tap_case refuses 'how many ranks' echo
tap_case refuses 'no program' -n 2
tap_case refuses 'requires an argument' -n
for count in 0 -1 two 2x '' 65537 99999999999999999999; do
    tap_case refuses "not '$count'" -n "$count" echo
done
tap_case refuses --frob -n 1 --frob echo
tap_case refuses "not 'nan'" -n 1 --grace nan echo
tap_case refuses NAME=VALUE -n 1 --param strict echo
tap_case refuses "cannot read 'absent'" -n 1 --param-file absent echo
tap_case missing_program_is_named_once
tap_case program_that_cannot_be_executed
tap_case ranks_learn_their_place
tap_case arguments_after_the_program_are_its_own
tap_case only_rank_zero_reads_standard_input
tap_case closed_standard_streams_are_not_reused
tap_case ranks_inherit_one_socket_and_nothing_else
tap_case ranks_inherit_signal_state_and_limits
tap_case environment_gains_only_the_pmi_variables
tap_case parameters_reach_the_ranks_in_their_layers
tap_case more_ranks_than_the_soft_file_limit
tap_case more_ranks_than_the_hard_file_limit
tap_done
