#!/bin/bash
# The conformance suite on ucx.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/ucx/common.sh"

conform "${over_tcp[@]}"
tap_done
