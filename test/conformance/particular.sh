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
tap_case carries_past_4_gib shm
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

define passive mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet" COMMPARAMS_MOCKNET_PASSIVE=true
tap_case passes passive one_sided 3
tap_case passes passive windows 4
tap_done
