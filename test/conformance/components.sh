#!/bin/bash
# The conformance suite on each component. suite.sh says what a line means.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

conform shm shm COMMPARAMS_COMPONENTS=shm
conform shm_ring_only shm COMMPARAMS_COMPONENTS=shm COMMPARAMS_SHM_LANES_MAX=0 COMMPARAMS_SHM_CROSS_MEMORY=false
conform mocknet mocknet COMMPARAMS_COMPONENTS=mocknet "$with_mocknet"
conform mixed mocknet,shm COMMPARAMS_COMPONENTS=mocknet,shm "$with_mocknet" LAUNCHER=rank_zero_apart

tap_done
