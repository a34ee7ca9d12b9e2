#!/bin/bash
# MPI's semantics on the BTL, and what the library's counters say of the ways that data took.
# test-timeout: 400
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/openmpi/common.sh"
isolate

declare -ra everything=(departure sizes types truncation flood windows dynamic atomics)

# plays COMPONENT RANKS SCENE...
plays() {
    over "$1" -n "$2" "$scenes" "${@:3}"
    check_played "${@:3}"
    check_equal "$stderr" ''
}

# plays_beside BTL
plays_beside() {
    OMPI_MCA_btl=self,commparams,$1 OMPI_MCA_btl_tcp_if_include=lo plays shm 2 large windows
}

# count COMPONENT SCENE [MPIRUN_ARGUMENT...]
count() {
    over "$1" -n 2 -x COMMPARAMS_PRINT_STATS=device --output-filename output "${@:3}" "$scenes" "$2"
    check_played "$2"
}

# counter RANK NAME: of the last `count`.
counter() {
    awk -v name="$2" '$(NF - 1) == name { value = $NF } END { print value + 0 }' output/*/"rank.$1/stderr"
}

# check_copies ORIGIN COUNT: that rank posted so many puts and gets, the other served them, and no data went in sends.
check_copies() {
    check_equal "$(($(counter "$1" rma_transfers) + $(counter "$1" rma_emulated)))" "$2"
    check_equal "$(($(counter $((!$1)) rma_transfers) + $(counter $((!$1)) rma_emulated)))" 0
    check test "$(counter $((!$1)) rma_served)" -ge "$2"
    check test "$(counter 0 bytes_sent)" -lt 100000 -a "$(counter 1 bytes_sent)" -lt 100000
}

receivers_get_large_messages() {
    count "$1" large
    check_copies 1 5
}

senders_put_large_messages_if_get_is_off() {
    count "$1" large --mca btl_commparams_flags send,put
    check_copies 0 5
}

# window_operations_reach_the_library COMPONENT SCENE
window_operations_reach_the_library() {
    count "$1" "$2"
    check_copies 0 7
}

bursts_share_frames_unless_told_not_to() {
    count vmi_compat burst
    check test "$(counter 0 messages_sent)" -ge 5000 -a "$(counter 0 frames_sent)" -lt 1000
    rm -r output
    count vmi_compat burst --mca btl_commparams_batch_after 0
    check test "$(counter 0 frames_sent)" -ge 4900
}

works_from_a_moved_prefix() {
    cp -a "$TEST_LIBDIR" moved
    # shellcheck disable=SC2016 # This is the loader's variable.
    check_contains "$(readelf -d moved/commparams/openmpi/mca_btl_commparams.so)" 'path: [$ORIGIN/'
    unset LD_LIBRARY_PATH COMMPARAMS_COMPONENT_PATH
    OMPI_MCA_mca_base_component_path=$own_components:$PWD/moved/commparams/openmpi \
        over shm -n 2 -x LD_DEBUG=libs -x "LD_DEBUG_OUTPUT=$PWD/loaded" "$scenes" large
    check_played large
    check_equal "$(grep -h 'calling init: .*commparams' loaded.* | grep -vc "init: $PWD/moved/" || true)" 0
    check grep -q 'calling init: .*commparams_shm.so' loaded.*
}

a_bad_setting_is_named() {
    over shm -n 2 -x COMMPARAMS_EAGER_MAX=plenty "$scenes" large
    check test "$status" -ne 0 -a "$status" -ne 124
    check_matches "$stderr" 'btl commparams: cannot start: .*eager_max.*plenty'
}

for component in shm vmi_compat; do
    tap_case plays $component 3 "${everything[@]}"
    tap_case plays $component 2 threads
    tap_case receivers_get_large_messages $component
    tap_case senders_put_large_messages_if_get_is_off $component
done
for component in ucx ofi; do
    tap_case plays $component 2 "${everything[@]}"
done
tap_case plays_beside vader
tap_case plays_beside tcp
tap_case window_operations_reach_the_library shm puts
tap_case window_operations_reach_the_library vmi_compat gets
tap_case bursts_share_frames_unless_told_not_to
tap_case works_from_a_moved_prefix
tap_case a_bad_setting_is_named
tap_done
