#!/bin/bash
# What is particular to one component, and what is too costly to run on every component.
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

define shm shm COMMPARAMS_COMPONENTS=shm
tap_case passes shm shm_tuning 4
tap_case passes shm shm_denied 2 parameter
for moment in before_init after_use; do
    tap_case passes shm shm_denied 2 $moment all
    tap_case passes shm shm_denied 2 $moment 0
done
tap_case passes shm shm_absence 2
tap_case passes_but_for_one shm shm_absence 2 killed
tap_case passes shm shm_payloads 2
for way in staged direct mapped; do
    tap_case passes_but_for_one shm shm_payloads 2 $way
done
tap_case passes_but_for_one shm shm_payloads 3 abandoned
tap_case passes shm shm_unhelped 2
tap_case passes_on_two_cores shm shm_unhelped 16
for ranks in 2 4 6 16; do
    tap_case passes_on_two_cores shm shm_ways $ranks
done
for ranks in 2 3 5 9; do
    tap_case passes shm collectives $ranks board
done
for victim in 0 3; do
    tap_case passes_but_for_one shm collectives 5 board_without $victim
done
tap_case passes shm one_sided 3 runs
for program in tag_limits contention host_loop; do
    tap_case passes shm $program 2
done
tap_case carries_past_4_gib shm
tap_case passes shm message_tuning 2
tap_case passes shm pools 2
tap_case passes shm short_ways 2
tap_case passes shm scattered 2
tap_case survives shm with_composed_messages_pending 3
tap_case survives shm with_tags_pending 3
tap_case passes_but_for_one shm last_tags 3 served
tap_case passes_but_for_one shm last_tags 3 abandoned
tap_case accesses_past_4_gib shm 1
tap_case accesses_past_4_gib shm 2
tap_case passes shm one_sided 7 groups

define emulated shm COMMPARAMS_COMPONENTS=shm COMMPARAMS_RMA_MODE=emulated
tap_case passes emulated one_sided 3
tap_case passes emulated one_sided 1
tap_case survives emulated in_one_sided_operations 3
tap_case windows_outlive_a_rank emulated

define mocknet mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet"
tap_case passes mocknet network 2
tap_case passes mocknet pools 2
tap_case passes mocknet short_ways 2
tap_case passes mocknet message_tuning 2
tap_case survives mocknet with_composed_messages_pending 3
tap_case survives mocknet with_tags_pending 3

unset "${!UCX_@}" "${!FI_@}"
for network in vmi_compat ucx ofi; do
    [[ -e $TEST_LIBDIR/commparams/commparams_$network.so ]] || continue
    define $network $network COMMPARAMS_COMPONENTS=$network COMMPARAMS_UCX_TLS_HOST=tcp COMMPARAMS_UCX_HOST_NICS=lo \
        COMMPARAMS_OFI_PROVIDER=tcp
    tap_case passes_in_part $network network 2 crc_check
    # The core does the work in these, and a sanitizer has seen it above.
    [[ $TEST_CC != *-fsanitize* ]] || continue
    tap_case passes_in_part $network network 2 fit_a_packet
    tap_case passes $network message_tuning 2
    tap_case passes $network pools 2
done
tap_case passes_in_part vmi_compat network 3 stalled_ranks
tap_case passes vmi_compat short_ways 2
tap_case passes_but_for_one vmi_compat last_tags 3 served

define mixed mocknet,shm COMMPARAMS_COMPONENTS=mocknet,shm "$with_mocknet" LAUNCHER=rank_zero_apart
tap_case passes mixed collectives 5 board
tap_case passes_but_for_one mixed collectives 4 board_without 1

# All ranks share memory with rank 0, but the others prefer the network among themselves.
rank_zero_without_network() {
    # shellcheck disable=SC2016 # Each rank's shell expands these.
    commparams_run "${@:1:2}" sh -c '[ "$PMI_RANK" != 0 ] || export COMMPARAMS_COMPONENTS=shm; exec "$@"' sh "${@:3}"
}
define star shm,mocknet COMMPARAMS_COMPONENTS=mocknet,shm "$with_mocknet" COMMPARAMS_SHM_PRIORITY=1 \
    LAUNCHER=rank_zero_without_network
tap_case passes star collectives 3 board

define passive mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet" COMMPARAMS_MOCKNET_PASSIVE=true
tap_case passes passive one_sided 3
tap_case passes passive windows 4
tap_case passes passive short_ways 2
tap_done
