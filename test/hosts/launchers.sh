#!/bin/bash
# The same programs under MPICH's, Open MPI's and Slurm's launchers, on two hosts.
# test-timeout: 300
# shellcheck disable=SC2016 # The ranks' shells expand what is in single quotes.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/hosts/rig.sh"
. "$TEST_SOURCE_DIR/test/plugin/mocks.sh"

add_hosts 2
start_slurm

declare -r reporter=$TEST_BUILD_DIR/test/select/reporter connection=$TEST_BUILD_DIR/test/bootstrap/connection
declare -r installed=$COMMPARAMS_COMPONENT_PATH
use_usual_mocks
declare -r mocks=$COMMPARAMS_COMPONENT_PATH
COMMPARAMS_COMPONENT_PATH=$mocks:$installed
export COMMPARAMS_COMPONENTS=near,slow

require_bootstrap() {
    require "$1"
    [[ $1 == @(mpirun|slurm_pmix) ]] || return 0
    require pmix
    # PMIx never frees some of what it allocates at its start. Only the slow unwinder sees through it to that call.
    echo leak:PMIx_Init >leaks
    export LSAN_OPTIONS=suppressions=$PWD/leaks:print_suppressions=0:fast_unwind_on_malloc=0
}

on_one_host() {
    job_hosts=(host1)
    "$@"
}

# ranks_meet LAUNCHER RANKS: an empty address and the largest are exchanged too.
ranks_meet() {
    require_bootstrap "$1"
    run "$1" -n "$2" "$reporter" all:near_address_size=0 all:slow_address_size=4096
    check_status 0
    check_count "$stdout" " of $2 is " "$2"
    check_count "$stdout" 'uses slow' $(($2 * $2 / 2))
    check_count "$stdout" 'uses near' $(($2 * $2 / 2 - $2))
    check_lacks "$stdout" fails
}

# connection_is_shared LAUNCHER RANKS [ARGUMENT]
connection_is_shared() {
    require_bootstrap "$1"
    # With the argument, a fence is abandoned. If it is still open at the exit, PMIx_Finalize drops its own record of it.
    (($# < 3)) || echo leak:PMIx_Fence_nb >>leaks
    "$1" -n "$2" "$connection" "${@:3}"
}

fence_waits_for_the_other_host() {
    require_bootstrap "$1"
    TEST_CASE=fence_waits_for_the_last_rank run "$1" -n 4 "$connection"
    check_status 0
    check test -e late
}

library_is_a_polite_guest() {
    require_bootstrap "$1"
    COMMPARAMS_COMPONENTS=shm "$1" -n 2 "$TEST_BUILD_DIR/test/conformance/process"
}

words_are_counted() {
    require_bootstrap "$1"
    unset COMMPARAMS_COMPONENTS
    COMMPARAMS_COMPONENT_PATH=$installed
    compgen -G "$installed/backends/*.so" >/dev/null || job_hosts=(host1)
    wordcount_agrees_with_one_rank "$1"
}

hydra_by_port() {
    require hydra
    run hydra -n 5 -pmi-port env -u PMI_FD "$reporter"
    check_status 0
    check_count "$stdout" 'uses near' 20
}

# check_all_refuse ADVICE: of two ranks.
check_all_refuse() {
    check_count "$(grep 'fails in init, bootstrap failed' <<<"$stdout")" "$1" 2
    check_lacks "$stdout" ' of 1 '
}

srun_without_a_protocol_is_an_error() {
    require slurm_pmi2
    run slurm none -n 2 "$reporter"
    check_all_refuse 'srun --mpi=pmix'
}

pmix_left_out_is_an_error_except_for_one_rank() {
    require "$1"
    COMMPARAMS_COMPONENT_PATH=$mocks
    run "$1" -n 2 "$reporter"
    check_all_refuse 'configure commparams --with-pmix'
    run "$1" -n 1 "$reporter"
    check_contains "$stdout" '0 of 1'
}

pmix_server_that_is_not_there_is_an_error() {
    require_bootstrap mpirun
    run mpirun -n 2 bash -c 'unset "${!PMIX_SERVER_URI@}"; exec "$0"' "$reporter"
    check_all_refuse 'no bootstrap answers: PMIx_Init failed'
}

# The rank's parent is Open MPI's daemon, which would hang at its exit if it were resumed.
pmix_server_that_stalls_is_a_timed_error() {
    require_bootstrap mpirun
    run mpirun -n 1 bash -c 'kill -STOP $PPID
        while grep -qv ") T " /proc/$PPID/task/*/stat; do sleep 0.01; done
        env -u OMPI_COMM_WORLD_SIZE "$@" >report; echo $? >status; kill -KILL $PPID' \
        rank "$reporter" all:bootstrap_timeout=200ms
    check_contains "$(<report)" 'the launcher did not answer PMIx_Init within bootstrap_timeout'
    check_equal "$(<status)" 0
}

pmix_rank_that_never_starts_is_a_timed_error() {
    require_bootstrap "$1"
    check_missing_rank_times_out PMIX_RANK "$1"
}

nearer_launcher_counts() {
    require_bootstrap mpirun
    run mpirun -n 2 commparams_run -n 3 "$reporter"
    check_count "$stdout" ' of 3 is ' 6
    run mpirun -n 2 env PMI_FD=200 PMI_RANK=0 PMI_SIZE=1 "$reporter"
    check_count "$stdout" ' of 2 is ' 2
}

for launcher in hydra mpirun slurm_pmix slurm_pmi2; do
    tap_case ranks_meet $launcher 2
    tap_case ranks_meet $launcher 6
    tap_case fence_waits_for_the_other_host $launcher
    tap_case words_are_counted $launcher
    tap_case on_one_host library_is_a_polite_guest $launcher
done
tap_case on_one_host connection_is_shared hydra 2
tap_case on_one_host connection_is_shared hydra 6
tap_case on_one_host connection_is_shared mpirun 2 in-barrier
tap_case on_one_host connection_is_shared slurm_pmix 6
tap_case on_one_host connection_is_shared slurm_pmi2 2
tap_case on_one_host hydra_by_port
tap_case srun_without_a_protocol_is_an_error
tap_case on_one_host pmix_left_out_is_an_error_except_for_one_rank mpirun
tap_case on_one_host pmix_left_out_is_an_error_except_for_one_rank slurm_pmix
tap_case pmix_server_that_is_not_there_is_an_error
tap_case on_one_host pmix_server_that_stalls_is_a_timed_error
tap_case pmix_rank_that_never_starts_is_a_timed_error mpirun
tap_case nearer_launcher_counts
tap_done
