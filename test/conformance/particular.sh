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

define mocknet mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet"
tap_case passes mocknet network 2
tap_done
