#!/bin/bash
# The conformance suite on libfabric's tcp provider.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/ofi/common.sh"

conform_on ofi_tcp tcp false
tap_done
