#!/bin/bash
# commparams_run: failures, signals, and leaving nothing behind.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/run/processes.sh"

success_is_silent() {
    run commparams_run -n 3 true
    check_status 0
    check_equal "$stdout$stderr" ''
}

# Rank 1 runs $LAST_ACT once the others are ready for a SIGTERM.
one_of_three_fails() {
    if ((PMI_RANK == 1)); then
        wait_for 0.pid 2.pid
        eval "$LAST_ACT"
    fi
    trap 'touch "asked.$PMI_RANK"; exit 9' TERM
    announce "$PMI_RANK"
    idle
}

# failure_ends_the_job ACT STATUS MESSAGE
failure_ends_the_job() {
    rank_command one_of_three_fails
    LAST_ACT=$1 run commparams_run -n 3 --grace 100 "${ranks[@]}"
    check_status "$2"
    check_matches "$stderr" "rank 1 \\(pid [0-9]+\\) $3"
    check_equal "$(grep -c 'commparams_run: rank' <<<"$stderr")" 1
    check exist asked.0 asked.2
    check all_ended
}

ranks_that_ignore_the_request_are_killed() {
    stubborn() {
        trap '' TERM
        announce "$PMI_RANK"
        ((PMI_RANK == 1)) || idle
        wait_for 0.pid
        exit 3
    }
    rank_command stubborn
    run commparams_run -n 2 --grace 0.2 "${ranks[@]}"
    check_status 3
    check_contains "$stderr" 'killing what has not ended within 0.2 s'
    check all_ended
}

keep_going_spares_the_others() {
    survive() {
        announce "$PMI_RANK"
        ((PMI_RANK != 0)) || exit 5
        wait_for 0.pid
        while kill -0 "$(<0.pid)" 2>/dev/null; do sleep 0.01; done
        echo survived
        ((PMI_RANK == 1)) || exit 6
    }
    rank_command survive
    run commparams_run -n 3 --keep-going "${ranks[@]}"
    check_status 5
    check_equal "$stdout" $'survived\nsurvived'
    check_matches "$stderr" 'rank 0 .* status 5; the other ranks go on.*rank 2 .* status 6'
}

the_first_to_fail_is_blamed_even_if_seen_late() {
    fail_in_turn() {
        ((PMI_RANK != 0)) || announce supervisor "$PPID"
        announce "$PMI_RANK"
        wait_for "go.$PMI_RANK"
        exit $((10 + PMI_RANK))
    }
    rank_command fail_in_turn
    commparams_run -n 2 "${ranks[@]}" &
    eventually exist 0.pid 1.pid
    kill -STOP "$(<supervisor.pid)"
    eventually has_state "$(<supervisor.pid)" T
    for rank in 1 0; do
        touch "go.$rank"
        eventually has_state "$(<"$rank.pid")" Z
    done
    kill -CONT "$(<supervisor.pid)"
    run wait $!
    check_status 11
}

record_signals() {
    local signal
    for signal in HUP INT QUIT TERM; do
        # shellcheck disable=SC2064 # The name is wanted now.
        trap "echo $signal >>got.$PMI_RANK; exit" "$signal"
    done
    trap 'echo USR1 >>"got.$PMI_RANK"' USR1
    announce "$PMI_RANK"
    idle
}

# start_recorders [ENV_OPTION...]: bash has what it starts in the background ignore SIGINT, which env undoes.
start_recorders() {
    rank_command record_signals
    env --default-signal "$@" commparams_run -n 2 --grace 100 "${ranks[@]}" &
    eventually exist 0.pid 1.pid
}

# signal_is_forwarded NAME
signal_is_forwarded() {
    ulimit -c 0
    start_recorders
    kill "-$1" $!
    run wait $!
    check_status $((128 + $(kill -l "$1")))
    check_equal "$(cat got.0 got.1 | xargs)" "$1 $1"
    check all_ended
}

user_signals_and_ignored_ones_do_not_end_the_job() {
    start_recorders --ignore-signal=HUP
    kill -HUP $!
    kill -USR1 $!
    eventually exist got.0 got.1
    kill -TERM $!
    run wait $!
    check_status 143
    check_equal "$(cat got.0 got.1 | xargs)" 'USR1 TERM USR1 TERM'
}

a_stopped_rank_still_gets_the_signal() {
    start_recorders
    kill -STOP "$(<1.pid)"
    eventually has_state "$(<1.pid)" T
    kill -TERM $!
    run wait $!
    check_equal "$(<got.1)" TERM
}

# A wrapper script with a child, and an orphan in a session of its own. All of them ignore SIGTERM.
wrapper_with_offspring() {
    trap '' TERM
    (
        setsid sleep 100 &
        announce "daemon$PMI_RANK" $!
    )
    sleep 100 &
    announce "child$PMI_RANK" $!
    ((PMI_RANK != 0)) || announce supervisor "$PPID"
    announce "$PMI_RANK"
    wait
}

# nothing_outlives SIGNAL launcher|supervisor
nothing_outlives() {
    rank_command wrapper_with_offspring
    commparams_run -n 2 --grace 0.1 "${ranks[@]}" &
    announce launcher $!
    eventually exist 0.pid 1.pid
    kill "-$1" "$(<"$2.pid")"
    eventually all_ended
    run wait $!
    check test "$status" -ne 0
}

ranks_die_even_if_both_launcher_processes_are_killed() {
    sleeper() {
        ((PMI_RANK != 0)) || announce supervisor "$PPID"
        announce "$PMI_RANK"
        exec sleep 100
    }
    rank_command sleeper
    commparams_run -n 2 "${ranks[@]}" &
    eventually exist 0.pid 1.pid
    kill -STOP $! "$(<supervisor.pid)"
    kill -KILL "$(<supervisor.pid)" $!
    eventually all_ended
}

what_ranks_leave_behind_may_finish_and_is_then_ended() {
    leave() {
        sleep 100 &
        announce left $!
        {
            trap 'echo $((${EPOCHREALTIME/./} - $(<left_at))); exit' TERM
            announce late "$BASHPID"
            idle
        } &
        wait_for late.pid
        echo "${EPOCHREALTIME/./}" >left_at
    }
    rank_command leave
    run commparams_run -n 1 --grace 100 "${ranks[@]}"
    check_status 0
    check test "$stdout" -ge 990000 # The microseconds for which it was left alone.
    check_contains "$stderr" 'left behind'
    check all_ended
}

children_from_before_the_launcher_are_spared() {
    bash -c 'sleep 100 & echo $! >bystander; exec commparams_run -n 2 false' || true
    check has_state "$(<bystander)" RSD
    kill "$(<bystander)"
}

# shellcheck disable=SC2016 # The variable is for the ranks to expand.
ranks_are_ended_where_proc_shows_another_namespace() {
    unshare --pid --fork true 2>/dev/null || skip 'needs the right to make a PID namespace'
    # LeakSanitizer cannot work without a /proc of its own.
    ASAN_OPTIONS=detect_leaks=0 run unshare --pid --fork \
        commparams_run -n 2 --grace 100 sh -c '[ $PMI_RANK = 0 ] && exit 3; exec sleep 1000'
    check_status 3
}

statuses_survive_an_ignored_sigchld() {
    run env --ignore-signal=CHLD commparams_run -n 2 sh -c 'exit 4'
    check_status 4
}

tap_case success_is_silent
tap_case failure_ends_the_job 'exit 42' 42 'exited with status 42; ending the other ranks'
tap_case failure_ends_the_job 'kill -KILL $$' 137 'was killed by signal 9 .Killed.'
tap_case ranks_that_ignore_the_request_are_killed
tap_case keep_going_spares_the_others
tap_case the_first_to_fail_is_blamed_even_if_seen_late
for name in HUP INT QUIT TERM; do
    tap_case signal_is_forwarded "$name"
done
tap_case user_signals_and_ignored_ones_do_not_end_the_job
tap_case a_stopped_rank_still_gets_the_signal
tap_case nothing_outlives TERM launcher
tap_case nothing_outlives KILL launcher
tap_case nothing_outlives KILL supervisor
tap_case ranks_die_even_if_both_launcher_processes_are_killed
tap_case what_ranks_leave_behind_may_finish_and_is_then_ended
tap_case children_from_before_the_launcher_are_spared
tap_case ranks_are_ended_where_proc_shows_another_namespace
tap_case statuses_survive_an_ignored_sigchld
tap_done
