#!/bin/bash
# The BTL on two hosts: shm within each and a network between them. Open MPI's window locks then use our atomics too.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/hosts/rig.sh"
. "$TEST_SOURCE_DIR/test/openmpi/common.sh"

add_hosts 2

# plays_on_two_hosts ONE_SIDED_COMPONENT SCENE...
plays_on_two_hosts() {
    OMPI_MCA_osc=$1 run mpirun -n 4 -x COMMPARAMS_COMPONENTS=shm,vmi_compat "$scenes" "${@:2}"
    check_played "${@:2}"
}

plays_with_vader_inside_each_host() {
    OMPI_MCA_btl=self,vader,commparams plays_on_two_hosts rdma large windows atomics
}

tap_case plays_on_two_hosts rdma sizes types windows atomics
tap_case plays_with_vader_inside_each_host
# Between hosts, Open MPI 4.1.4's rdma component deadlocks on a lock of its own in a dynamic window.
tap_case plays_on_two_hosts pt2pt dynamic
tap_done
