#!/bin/bash
# The conformance suite on the tcp provider, under the rules of RDMA providers.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/ofi/common.sh"

conform_on ofi_strict tcp true
tap_done
