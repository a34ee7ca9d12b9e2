# shellcheck shell=bash disable=SC2034,SC2154 # The tests use its variables, and the harness sets others.
# What the tests of the BTL share. Source it after the harness.

[[ $TEST_CC != *-fsanitize* ]] || skip 'Open MPI and its programs are not built with the sanitizer'
[[ -e $TEST_LIBDIR/commparams/openmpi/mca_btl_commparams.so ]] || skip 'this build has no BTL'
command -v mpirun.openmpi >/dev/null || skip 'Open MPI is not installed'

unset "${!UCX_@}" "${!FI_@}"
export HWLOC_COMPONENTS=-gl,-opencl # mpirun would look for X displays and GPUs.
declare -r scenes=$TEST_BUILD_DIR/test/openmpi/scenes
own_components=$(ompi_info --path pkglibdir --parsable)
declare -r own_components=${own_components#path:pkglibdir:}
export OMPI_MCA_mca_base_component_path=$own_components:$TEST_LIBDIR/commparams/openmpi
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,commparams
# Ranks share their cores with other tests, whatever mpirun thinks.
export OMPI_MCA_mpi_yield_when_idle=1

# Starts the test again in a network namespace that holds only loopback.
isolate() {
    [[ -z ${BTL_ISOLATED:-} ]] || return 0
    local -a unshare=(unshare --net)
    ((EUID == 0)) || unshare+=(--map-root-user)
    "${unshare[@]}" ip link set lo up || skip 'a network namespace cannot be made here'
    # shellcheck disable=SC2016 # The new shell expands it.
    BTL_ISOLATED=1 exec "${unshare[@]}" bash -c 'ip link set lo up && exec bash "$0"' "$0"
}

# over COMPONENT MPIRUN_ARGUMENT...: as `run`, with that component alone.
over() {
    [[ -e $TEST_LIBDIR/commparams/commparams_$1.so ]] || skip "this build has no $1"
    COMMPARAMS_COMPONENTS=$1 COMMPARAMS_UCX_TLS_HOST=tcp COMMPARAMS_OFI_PROVIDER=tcp \
        run timeout 100 mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none "${@:2}" </dev/null
}

# check_played SCENE...: of the last `run`.
check_played() {
    check_status 0
    check_equal "$stdout" "$(printf '%s\n' "$@")"
}
