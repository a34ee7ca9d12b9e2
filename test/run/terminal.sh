#!/bin/bash
# commparams_run under an interactive shell on a pseudo-terminal.
# shellcheck disable=SC2016 # Quoted variables are for that shell to expand.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/run/processes.sh"

command -v script >/dev/null || skip 'needs script(1)'

open_terminal() {
    mkfifo keyboard
    HISTFILE=/dev/null SHELL=$BASH env --default-signal \
        script -qfc 'exec bash --norc --noediting -i' /dev/null <keyboard >screen &
    terminal=$!
    exec {keyboard}>keyboard
    trap 'kill -KILL "$terminal" 2>/dev/null || true; cat screen' EXIT
}

press() {
    printf '%b' "$1" >&"$keyboard"
}

shows() {
    eventually grep -q "$1" screen
}

start_two_ranks() {
    rank_command "$1"
    open_terminal
    press "commparams_run -n 2 --grace 100 ${ranks[*]}; touch carried_on\n"
    eventually exist 0.pid 1.pid
}

# A rank that is still bash drops a SIGINT that comes just as a command of its own ends, so this waits for the exec.
start_two_sleepers() {
    sleeper() {
        announce "$PMI_RANK"
        exec sleep 100
    }
    start_two_ranks sleeper
    eventually grep -qx sleep "/proc/$(<0.pid)/comm"
    eventually grep -qx sleep "/proc/$(<1.pid)/comm"
}

rank_zero_reads_the_keyboard() {
    open_terminal
    press 'commparams_run -n 2 sed -u "s/^/heard-/;q"; echo status=$?\nwords\n'
    shows heard-words
    shows status=0
}

control_c_ends_the_job_and_the_command_line() {
    start_two_sleepers
    press '\003'
    eventually all_ended
    press 'echo status=$?\n'
    shows status=130
    check test ! -e carried_on
    check_lacks "$(<screen)" 'commparams_run: rank'
}

control_c_arrives_once_and_a_second_kills() {
    stubborn() {
        trap 'echo INT >>"got.$PMI_RANK"' INT
        announce "$PMI_RANK"
        idle
    }
    start_two_ranks stubborn
    press '\003'
    shows 'ending the job on signal 2'
    eventually test -s got.0 -a -s got.1
    sleep 0.2
    check_equal "$(cat got.0 got.1 | xargs)" 'INT INT'
    press '\003'
    eventually all_ended
}

control_z_stops_the_ranks_and_fg_resumes_them() {
    start_two_sleepers
    press '\032'
    eventually has_state "$(<1.pid)" T
    shows Stopped
    press 'fg %1\n'
    eventually has_state "$(<1.pid)" S
}

closing_the_terminal_ends_the_job() {
    start_two_sleepers
    kill -KILL "$terminal"
    eventually all_ended
}

tap_case rank_zero_reads_the_keyboard
tap_case control_c_ends_the_job_and_the_command_line
tap_case control_c_arrives_once_and_a_second_kills
tap_case control_z_stops_the_ranks_and_fg_resumes_them
tap_case closing_the_terminal_ends_the_job
tap_done
