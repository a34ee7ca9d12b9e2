#!/bin/bash
# How ranks find each other, and what happens when they cannot. Other launchers are in ../hosts/launchers.sh.
# shellcheck disable=SC2016 # The ranks' shells expand what is in single quotes.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/plugin/mocks.sh"

use_usual_mocks
export COMMPARAMS_COMPONENTS=near,slow
reporter=$TEST_BUILD_DIR/test/select/reporter

callers_allgather_comes_before_the_launcher() {
    PMI_FD=nonsense "$TEST_BUILD_DIR/test/bootstrap/allgather"
}

rank_that_never_starts_is_a_timed_error() {
    check_missing_rank_times_out PMI_RANK commparams_run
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

broken_pmix_module_is_explained() {
    compile bootstrap/commparams_pmix.so -x c - <<<'const int cp_pmix_entries = -1;'
    local -ra variables=(PMIX_NAMESPACE=job "COMMPARAMS_COMPONENT_PATH=$COMMPARAMS_COMPONENT_PATH:$PWD")
    refused 'belongs to another version' "${variables[@]}"
    : >bootstrap/commparams_pmix.so
    refused 'file too short' "${variables[@]}"
}

# alone VARIABLE=VALUE...
alone() {
    run env "$@" "$reporter"
    check_contains "$stdout" '0 of 1'
}

tap_case on_ranks 2 test/bootstrap/connection in-barrier
tap_case on_ranks 12 test/bootstrap/connection while-fetching
tap_case callers_allgather_comes_before_the_launcher
tap_case rank_that_never_starts_is_a_timed_error
tap_case rank_that_ends_first_is_a_prompt_error
tap_case refused 'OMPI_COMM_WORLD_SIZE says that there are 4 ranks' OMPI_COMM_WORLD_SIZE=4
tap_case refused 'srun --mpi=pmi2' SLURM_STEP_NUM_TASKS=2
tap_case refused 'Neither PMI_FD nor PMI_PORT' PMI_RANK=0 PMI_SIZE=2
# The mocks' folder has no PMIx module, like an installation that was built without one.
tap_case refused 'configure commparams --with-pmix' PMIX_NAMESPACE=job
tap_case refused 'PMIx launcher' PMIX_NAMESPACE=job SLURM_STEP_NUM_TASKS=1
tap_case refused 'PMIx launcher' PMIX_NAMESPACE=slurm.pmix.1.0 SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=1
tap_case broken_pmix_module_is_explained
tap_case refused 'not an open socket' PMI_FD=200 PMI_RANK=0 PMI_SIZE=2
tap_case refused 'not an open socket' PMI_FD=1 PMI_RANK=0 PMI_SIZE=2
tap_case refused 'holds no number' PMI_FD=200
tap_case refused 'not HOST:PORT' PMI_PORT=nonsense PMI_ID=0
tap_case alone
tap_case alone SLURM_NTASKS=8
tap_case alone OMPI_COMM_WORLD_SIZE=1 PMIX_NAMESPACE=job
tap_case alone SLURM_STEP_NUM_TASKS=1 PMIX_NAMESPACE=slurm.pmix.1.0
tap_done
