#!/bin/bash
# The conformance suite on ucx.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/ucx/common.sh"

conform ucx ucx:tcp/lo COMMPARAMS_COMPONENTS=ucx COMMPARAMS_UCX_TLS_HOST=tcp
tap_done
