#!/bin/bash
# The conformance suite on libfabric's shm provider.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/ofi/common.sh"

conform_on ofi_shm shm false
tap_done
