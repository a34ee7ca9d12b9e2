#!/bin/bash
# The conformance suite on vmi_compat. The job lies in one network namespace, so the component keeps to loopback.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

conform vmi_compat vmi_compat COMMPARAMS_COMPONENTS=vmi_compat
tap_done
