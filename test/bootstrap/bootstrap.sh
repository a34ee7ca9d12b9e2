#!/bin/bash
# How ranks find each other, and what happens when they cannot.
# shellcheck disable=SC2016 # The ranks' shells expand what is in single quotes.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/plugin/mocks.sh"

use_usual_mocks
export COMMPARAMS_COMPONENTS=near,slow
reporter=$TEST_BUILD_DIR/test/select/reporter

hydra() {
    command -v mpiexec.mpich >/dev/null || skip 'MPICH is not installed'
    run mpiexec.mpich -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 "$@"
}

under_hydra() {
    hydra -n "$1" "$TEST_BUILD_DIR/test/bootstrap/pmi1"
    check_status 0
}

under_hydra_by_port() {
    hydra -pmi-port -n 5 bash -c 'unset PMI_FD; PMI_PORT=127.0.0.1:${PMI_PORT##*:} exec "$0"' "$reporter"
    check_status 0
    check_count "$stdout" 'uses near' 20
}

callers_allgather_comes_before_the_launcher() {
    PMI_FD=nonsense "$TEST_BUILD_DIR/test/bootstrap/allgather"
}

# Rank 1 is a shell that outlasts rank 0.
rank_that_never_starts_is_a_timed_error() {
    run commparams_run -n 2 --param bootstrap_timeout=200ms bash -c \
        'if ((PMI_RANK == 0)); then "$0"; : >ended; else until [[ -e ended ]]; do sleep 0.05; done; fi' "$reporter"
    check_contains "$stdout" '0 fails in init, timed out: not all 2 ranks reached the bootstrap within 0.2 s (bootstrap_timeout)'
}

rank_that_ends_first_is_a_prompt_error() {
    run commparams_run -n 3 --param bootstrap_timeout=inf bash -c '((PMI_RANK == 1)) || exec "$0"' "$reporter"
    check_count "$stdout" 'fails in init, peer failed' 2
}

# refused MESSAGE VARIABLE=VALUE...
refused() {
    run env "${@:2}" "$reporter"
    check_contains "$stdout" 'fails in init, bootstrap failed'
    check_contains "$stdout" "$1"
    run env "${@:2}" COMMPARAMS_BOOTSTRAP=single "$reporter"
    check_contains "$stdout" '0 of 1'
}

# alone VARIABLE=VALUE...
alone() {
    run env "$@" "$reporter"
    check_contains "$stdout" '0 of 1'
}

tap_case on_ranks 2 test/bootstrap/pmi1 in-barrier
tap_case on_ranks 12 test/bootstrap/pmi1 while-fetching
tap_case under_hydra 2
tap_case under_hydra 6
tap_case under_hydra_by_port
tap_case callers_allgather_comes_before_the_launcher
tap_case rank_that_never_starts_is_a_timed_error
tap_case rank_that_ends_first_is_a_prompt_error
tap_case refused 'OMPI_COMM_WORLD_SIZE says that there are 4 ranks' OMPI_COMM_WORLD_SIZE=4
tap_case refused 'srun --mpi=pmi2' SLURM_STEP_NUM_TASKS=2
tap_case refused 'Neither PMI_FD nor PMI_PORT' PMI_RANK=0 PMI_SIZE=2
tap_case refused 'PMIx launcher' PMIX_NAMESPACE=job
tap_case refused 'not an open socket' PMI_FD=200 PMI_RANK=0 PMI_SIZE=2
tap_case refused 'not an open socket' PMI_FD=1 PMI_RANK=0 PMI_SIZE=2
tap_case refused 'holds no number' PMI_FD=200
tap_case refused 'not HOST:PORT' PMI_PORT=nonsense PMI_ID=0
tap_case alone
tap_case alone SLURM_NTASKS=8
tap_case alone OMPI_COMM_WORLD_SIZE=1 PMIX_NAMESPACE=job
tap_done
